import { once } from 'node:events';
import { createServer, request } from 'node:http';
import { buffer } from 'node:stream/consumers';

/**
 * Sees each request, and may change it or call `forward`. It may return a status or `{ status, code, headers, body }`
 * to answer with, 'drop' or 'cut' to break the connection before or during the answer, or 'stall' to stop halfway.
 */
export type Meddler = (request, forward: () => Promise<void>) => unknown;

const proxies = [];

/** A proxy before the server at `target`. It gives the URL to use instead, and the requests so far. */
export async function faultyProxy(
  target: string,
  errorBody: (status: number, code?: string) => string,
  meddle: Meddler = () => {},
) {
  const requests = [];
  const server = createServer(async (incoming, outgoing) => {
    const { method, url, headers } = incoming;
    const seen = {
      method,
      url,
      headers,
      port: incoming.socket.remotePort,
      socket: incoming.socket,
      body: await buffer(incoming).catch(() => undefined),
    };
    if (!seen.body) return;
    requests.push(seen);
    let answer;
    const forward = async () => {
      const { expect: _, ...passed } = headers;
      const [response] = await once(
        // The server hangs up on a part whose upload has been aborted, even after it has answered.
        request(target, { method, path: seen.url, headers: passed, agent: false })
          .on('error', () => {})
          .end(seen.body),
        'response',
      );
      answer = { status: response.statusCode, headers: response.headers, body: await buffer(response) };
    };

    const fault = await meddle(seen, forward);
    if (fault === 'drop') return void incoming.socket.destroy();
    if (typeof fault === 'number' || fault?.['status']) {
      const { status = fault, code, headers: extra, body } = Object(fault);
      return void outgoing.writeHead(status, extra).end(body ?? errorBody(status, code));
    }
    if (!answer) await forward().catch(() => {});
    if (!answer) return void incoming.socket.destroy();
    outgoing.writeHead(answer.status, { ...answer.headers, connection: 'keep-alive' });
    const half = answer.body.subarray(0, answer.body.length / 2);
    if (fault === 'cut') outgoing.write(half, () => incoming.socket.destroy());
    else if (fault === 'stall') outgoing.write(half);
    else outgoing.end(answer.body);
  });
  proxies.push(server);
  await once(server.listen(0, '127.0.0.1'), 'listening');
  const endpoint = target.replace(/:\d+/, `:${(server.address() as { port }).port}`);
  return { endpoint, requests };
}

afterAll(() => {
  for (const server of proxies) server.close().closeAllConnections();
});
