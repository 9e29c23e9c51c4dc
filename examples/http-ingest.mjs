// An HTTP service that stores events, and loses none that it has answered with 204.
//
//   node examples/http-ingest.mjs events.lance ./ingest-log 8080
//   curl -d '{"user":"ada","name":"login","at":"2030-01-31T12:00:00Z"}' localhost:8080/events
//   curl localhost:8080/metrics
import { once } from 'node:events';
import { createServer } from 'node:http';
import { openWriter, t } from 'lancewright';

const [dataset = 'events.lance', log = 'ingest-log', port = '8080'] = process.argv.slice(2);
const MAX_BODY_BYTES = 1 << 20;

const Event = t.schema({
  user: t.string(),
  name: t.string(),
  at: t.timestamp(),
  properties: t.nullable(t.json()),
});

const writer = await openWriter(dataset, { schema: Event });
// Whatever the last run had acknowledged and not committed is in the dataset once this resolves.
const appender = await writer.openAppender({
  log,
  retainMs: 24 * 3_600_000,
  onError: (error) => console.error(error.message),
});

/** Gives the status and the body of the answer. */
async function answer(request) {
  if (request.method === 'GET' && request.url === '/metrics') return [200, appender.stats()];
  if (request.method !== 'POST' || request.url !== '/events')
    return [404, { error: 'POST /events, or GET /metrics' }];

  const chunks = [];
  let size = 0;
  for await (const chunk of request) if ((size += chunk.length) <= MAX_BODY_BYTES) chunks.push(chunk);
  if (size > MAX_BODY_BYTES) return [413, { error: `A body holds up to ${MAX_BODY_BYTES} bytes.` }];

  try {
    // One event or an array of them, which then lands whole or not at all.
    await appender.append(JSON.parse(Buffer.concat(chunks)));
    return [204];
  } catch (error) {
    const isBadInput = error instanceof SyntaxError || error.row !== undefined;
    return isBadInput ? [400, { error: error.message }] : [503, { error: 'Try again later.' }];
  }
}

const server = createServer(async (request, response) => {
  const [status, body] = await answer(request).catch(() => [400]);
  // A connection that is kept alive would hold up the shutdown.
  response.writeHead(status, {
    'content-type': 'application/json',
    ...(!server.listening && { connection: 'close' }),
  });
  response.end(JSON.stringify(body));
});
await once(server.listen(Number(port), '127.0.0.1'), 'listening');
const stopped = Promise.race([once(process, 'SIGTERM'), once(process, 'SIGINT')]);
console.log(`Listening on http://127.0.0.1:${server.address().port}`);

await stopped;
// First answer the requests that have begun, then commit what they brought.
await once(server.close(), 'close');
const { rowsWritten, version } = await appender.close();
await writer.close();
console.log(`Stored ${rowsWritten} events. The dataset is at version ${version}.`);
