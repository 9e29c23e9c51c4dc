import { randomUUID } from 'node:crypto';
import { once } from 'node:events';
import { createServer, request } from 'node:http';
import { buffer } from 'node:stream/consumers';
import { ListMultipartUploadsCommand, S3Client } from '@aws-sdk/client-s3';
import { setting } from './pylance';

export const { config, storageOptions, bucket, name: serverName } = JSON.parse(setting('TEST_S3'));
/** A second server, with other credentials. */
export const other = JSON.parse(setting('TEST_OTHER_S3'));
export const s3 = new S3Client(config);

export const freshUrl = () => `s3://${bucket}/${randomUUID()}/data.lance`;

/** The keys of unfinished uploads under a URL. MinIO cannot list them by a folder's prefix. */
export async function openUploads(url: string) {
  const { Uploads = [] } = await s3.send(new ListMultipartUploadsCommand({ Bucket: bucket }));
  return Uploads.map(({ Key }) => Key).filter((key) => `s3://${bucket}/${key}`.startsWith(url));
}

const proxies = [];

/**
 * A proxy before the real server, and a configuration that uses it. `meddle` sees each request. It
 * may call `forward`, and may return a status or `{ status, code, headers }` to answer with, or 'drop' or 'cut' to break the
 * connection before or during the answer.
 */
export async function faultyS3(meddle: (request, forward: () => Promise<void>) => unknown = () => {}) {
  const requests = [];
  const server = createServer(async (incoming, outgoing) => {
    const { method, url, headers } = incoming;
    const seen = {
      method,
      url,
      headers,
      port: incoming.socket.remotePort,
      body: await buffer(incoming).catch(() => undefined),
    };
    if (!seen.body) return;
    requests.push(seen);
    let answer;
    const forward = async () => {
      const { expect: _, ...passed } = headers;
      const [response] = await once(
        // The server hangs up on a part whose upload has been aborted, even after it has answered.
        request(config.endpoint, { method, path: url, headers: passed, agent: false })
          .on('error', () => {})
          .end(seen.body),
        'response',
      );
      answer = { status: response.statusCode, headers: response.headers, body: await buffer(response) };
    };

    const fault = await meddle(seen, forward);
    if (fault === 'drop') return void incoming.socket.destroy();
    if (typeof fault === 'number' || fault?.['status']) {
      const { status = fault, code: given, headers: extra } = Object(fault);
      const code = given ?? { 403: 'AccessDenied', 412: 'PreconditionFailed' }[status] ?? 'InternalError';
      return void outgoing
        .writeHead(status, extra)
        .end(`<Error><Code>${code}</Code><Message>injected</Message></Error>`);
    }
    if (!answer) await forward().catch(() => {});
    if (!answer) return void incoming.socket.destroy();
    outgoing.writeHead(answer.status, { ...answer.headers, connection: 'keep-alive' });
    if (fault === 'cut')
      outgoing.write(answer.body.subarray(0, answer.body.length / 2), () => incoming.socket.destroy());
    else outgoing.end(answer.body);
  });
  proxies.push(server);
  await once(server.listen(0, '127.0.0.1'), 'listening');
  return { s3: { ...config, endpoint: `http://127.0.0.1:${(server.address() as { port }).port}` }, requests };
}

afterAll(() => {
  s3.destroy();
  for (const server of proxies) server.close().closeAllConnections();
});
