// A bucket that is far away: a proxy on loopback, in a thread of its own, that delays each request.
import { once } from 'node:events';
import { Agent, createServer, request } from 'node:http';
import { setTimeout } from 'node:timers/promises';
import { Worker, isMainThread, parentPort, workerData } from 'node:worker_threads';

const DELAY_MS = 30;

/** The access settings of `server` by way of the proxy, which runs until `close`. */
export async function farFrom(server) {
  const worker = new Worker(new URL(import.meta.url), { workerData: server.config.endpoint });
  const [port] = await once(worker, 'message');
  const endpoint = `http://127.0.0.1:${port}`;
  return {
    ...server,
    config: { ...server.config, endpoint },
    storageOptions: { ...server.storageOptions, endpoint },
    close: () => worker.terminate(),
  };
}

if (!isMainThread) {
  const agent = new Agent({ keepAlive: true });
  const proxy = createServer(async (incoming, outgoing) => {
    await setTimeout(DELAY_MS);
    const { expect: _, ...headers } = incoming.headers;
    // MinIO closes a connection after it has refused a conditional write, without saying so.
    const options = {
      method: incoming.method,
      path: incoming.url,
      headers,
      agent: !headers['if-none-match'] && agent,
    };
    const forwarded = request(workerData, options, (response) =>
      response.pipe(
        outgoing.writeHead(response.statusCode, { ...response.headers, connection: 'keep-alive' }),
      ),
    );
    incoming.pipe(forwarded.on('error', () => outgoing.destroy()));
  });
  await once(proxy.listen(0, '127.0.0.1'), 'listening');
  parentPort.postMessage(proxy.address().port);
}
