// Sends ranged reads and small writes past the SDK's middleware, which takes most of a request's CPU time. An
// operation on many small files would otherwise wait for the JavaScript thread, and not for the bucket.
//
// The SDK still decides everything. The address is that of a request which it has sent, the signer, the credentials
// and the connections are its own, and it gets every response that is not a success, to make the error from.
import { crc32 } from 'node:zlib';
import type * as Sdk from '@aws-sdk/client-s3';

type Call = Parameters<Sdk.S3Client['send']>;
type Signer = Awaited<ReturnType<Sdk.S3Client['config']['signer']>>;
type HttpRequest = Parameters<Signer['sign']>[0];
type Command = Pick<Sdk.GetObjectCommand, 'middlewareStack'> & { readonly input: Input };
type Input = Pick<Sdk.GetObjectCommandInput, 'Bucket' | 'Key' | 'Range' | 'IfMatch'> &
  Pick<Sdk.PutObjectCommandInput, 'Body' | 'IfNoneMatch'>;

/** Where a bucket's requests go, and how they are signed. The path of `base` ends with `/`, which a key follows. */
interface Route {
  readonly base: HttpRequest;
  readonly signer: Signer;
  readonly signingRegion: string;
}

const MAX_BODY_BYTES = 1 << 20;
const SHARED_HEADERS = new Set(['host', 'user-agent', 'x-amz-user-agent']);
const SIGNING_SCOPE = /^AWS4-HMAC-SHA256 Credential=[^,]*\/\d{8}\/([^/]+)\/s3\/aws4_request,/;

/** For each client, the route to each bucket that has answered it. */
const routes = new WeakMap<Sdk.S3Client, Map<string | undefined, Route>>();

/** Sends a command by the shortest way. The client must be our own, since a caller's may have middleware that must run. */
export async function sendDirectly(sdk: typeof Sdk, client: Sdk.S3Client, ...call: Call): Promise<unknown> {
  const [command, options] = call as unknown as [Command, object];
  const route = routes.get(client)?.get(command.input.Bucket);
  if (!route) learnRoute(client, command);
  const request = route && (await requestFor(sdk, client, route, command));
  if (!request) return client.send(...call);

  const { signer, signingRegion } = route;
  const signingDate = new Date(Date.now() + client.config.systemClockOffset);
  const signed = await signer.sign(request, { signingDate, signingRegion, signingService: 's3' });
  const { response } = (await client.config.requestHandler.handle(signed, options)) as {
    response: { statusCode: number; headers: Record<string, string>; body: NodeJS.ReadableStream };
  };
  if (response.statusCode !== 200 && response.statusCode !== 206) {
    answerOnceWith(command, response);
    return client.send(...call);
  }
  if (request.method === 'GET') return { Body: response.body, ETag: response.headers.etag };
  // The connection is free for the next request only once the response has been read.
  for await (const _ of response.body);
  return { ETag: response.headers.etag };
}

/** The unsigned request for a ranged read or a small write. Any other command gives `undefined`. */
async function requestFor(
  sdk: typeof Sdk,
  { config }: Sdk.S3Client,
  { base }: Route,
  command: Command,
): Promise<HttpRequest | undefined> {
  const { Bucket: _, Key = '', Range, IfMatch, IfNoneMatch, Body, ...others } = command.input;
  if (Object.keys(others).length > 0) return undefined;
  const to = (method: string, headers: object, body?: Uint8Array): HttpRequest => ({
    ...base,
    method,
    path: base.path + escapeKey(Key),
    headers: { ...base.headers, ...headers },
    body,
  });
  if (command instanceof sdk.GetObjectCommand && Range && !IfNoneMatch)
    return to('GET', { range: Range, ...(IfMatch && { 'if-match': IfMatch }) });
  const isSmall = Buffer.isBuffer(Body) && Body.length <= MAX_BODY_BYTES;
  if (!(command instanceof sdk.PutObjectCommand) || !isSmall || IfMatch) return undefined;

  const headers = {
    'content-type': 'application/octet-stream',
    'content-length': String(Body.length),
    ...(IfNoneMatch && { 'if-none-match': IfNoneMatch }),
  };
  if ((await config.requestChecksumCalculation()) !== 'WHEN_SUPPORTED') return to('PUT', headers, Body);
  const checksum = Buffer.alloc(4);
  checksum.writeUInt32BE(crc32(Body));
  const integrity = {
    'x-amz-sdk-checksum-algorithm': 'CRC32',
    'x-amz-checksum-crc32': checksum.toString('base64'),
    'x-amz-content-sha256': 'UNSIGNED-PAYLOAD',
  };
  return to('PUT', { ...headers, ...integrity }, Body);
}

/** Notes the route that `command` takes, if it succeeds with an ordinary signature. */
function learnRoute(client: Sdk.S3Client, command: Command): void {
  const { Bucket, Key = '' } = command.input;
  command.middlewareStack.add(
    (next) => async (args) => {
      const result = await next(args);
      const { protocol, hostname, port, path, headers, query = {} } = args.request as HttpRequest;
      const signingRegion = SIGNING_SCOPE.exec(headers.authorization ?? '')?.[1];
      const suffix = `/${escapeKey(Key)}`;
      // The query of a custom endpoint could not be told from the command's own.
      const hasOwnQuery = Object.keys((await client.config.endpoint?.())?.query ?? {}).some(
        (name) => name in query,
      );
      if (!signingRegion || !path.endsWith(suffix) || hasOwnQuery) return result;
      const base = {
        method: 'GET',
        protocol,
        hostname,
        port,
        path: `${path.slice(0, -suffix.length)}/`,
        query: {},
        headers: Object.fromEntries(Object.entries(headers).filter(([name]) => SHARED_HEADERS.has(name))),
      };
      const route = { base, signingRegion, signer: await client.config.signer() };
      routes.set(client, (routes.get(client) ?? new Map<string | undefined, Route>()).set(Bucket, route));
      return result;
    },
    { step: 'deserialize', priority: 'high' },
  );
}

/** Makes the SDK take `response` for the answer to its next request for `command`, without sending that. */
function answerOnceWith(command: Command, response: object): void {
  let isUsed = false;
  command.middlewareStack.add(
    (next) => async (args) => {
      if (isUsed) return next(args);
      isUsed = true;
      return { response };
    },
    { step: 'deserialize', priority: 'low' },
  );
}

/** Percent-encodes all but the unreserved characters of RFC 3986 and `/`, as a signature needs. */
function escapeKey(key: string): string {
  return encodeURIComponent(key)
    .replaceAll(/[!'()*]/g, (character) => `%${character.charCodeAt(0).toString(16).toUpperCase()}`)
    .replaceAll('%2F', '/');
}
