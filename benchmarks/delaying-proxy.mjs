// A bucket that is far away: a proxy on loopback, in a thread of its own, that delays each request.
import { once } from 'node:events';
import { Agent, createServer, request } from 'node:http';
import { setTimeout } from 'node:timers/promises';
import { Worker, isMainThread, parentPort, workerData } from 'node:worker_threads';

const DELAY_MS = 30;

/** The access settings of `server` by way of the proxy, which counts its `requests` and runs until `close`. */
export async function farFrom(server) {
  const count = new Int32Array(new SharedArrayBuffer(4));
  const worker = new Worker(new URL(import.meta.url), {
    workerData: { target: server.config.endpoint, count },
  });
  const [port] = await once(worker, 'message');
  const endpoint = `http://127.0.0.1:${port}`;
  return {
    ...server,
    config: { ...server.config, endpoint },
    storageOptions: { ...server.storageOptions, endpoint },
    requests: () => Atomics.load(count, 0),
    close: () => worker.terminate(),
  };
}

if (!isMainThread) {
  const agent = new Agent({ keepAlive: true });
  const proxy = createServer(async (incoming, outgoing) => {
    Atomics.add(workerData.count, 0, 1);
    await setTimeout(DELAY_MS);
    const { expect: _, ...headers } = incoming.headers;
    // MinIO closes a connection after it has refused a conditional write, without saying so.
    const options = {
      method: incoming.method,
      path: incoming.url,
      headers,
      agent: !headers['if-none-match'] && agent,
    };
    const forwarded = request(workerData.target, options, (response) =>
      response.pipe(
        outgoing.writeHead(response.statusCode, { ...response.headers, connection: 'keep-alive' }),
      ),
    );
    incoming.pipe(forwarded.on('error', () => outgoing.destroy()));
  });
  await once(proxy.listen(0, '127.0.0.1'), 'listening');
  parentPort.postMessage(proxy.address().port);
}
