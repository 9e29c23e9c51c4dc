// Sends requests of Cloud Storage's JSON API with the endpoint, credentials and proxy of an SDK client. The SDK's own
// methods are not used, because they cannot be aborted, so that a stalled request would keep its connection for good.
import {
  type Agent,
  type IncomingHttpHeaders,
  type IncomingMessage,
  request as httpRequest,
} from 'node:http';
import { request as httpsRequest } from 'node:https';
import { createRequire } from 'node:module';
import type * as Sdk from '@google-cloud/storage';
import { invalidArgument } from '../../errors.js';
import { VERSION } from '../../version.js';
import { readBody } from '../cloud/body.js';
import { ClientCache } from '../cloud/client-cache.js';
import { requirePeer } from '../cloud/peer.js';
import type { GcsAccess } from './access.js';

export interface GcsRequest {
  readonly method: 'GET' | 'POST' | 'PUT' | 'DELETE';
  /** The path and query below the endpoint. */
  readonly path: string;
  readonly headers?: Readonly<Record<string, string>>;
  readonly body?: Uint8Array;
}

export interface GcsResponse {
  readonly status: number;
  readonly headers: IncomingHttpHeaders;
  readonly body: Buffer;
}

/** The SDK could not get credentials for a request, so the request was not sent. */
export class CredentialsError extends Error {}

/** The part of `google-auth-library` that signs a request, and then has `adapter` send it. */
interface Authoriser {
  request(options: {
    url: string;
    method: string;
    adapter(prepared: { headers: Record<string, string> | Headers; agent?: Agent }): Promise<object>;
  }): Promise<unknown>;
}

/** An access token and its expiry, as `google-auth-library` takes them. */
interface AccessToken {
  readonly access_token: string;
  readonly expiry_date: number;
}

const SDK = '@google-cloud/storage';
const DEFAULTS: GcsAccess = {};

const clients = new ClientCache<Sdk.Storage>(/^(GOOGLE_|GCLOUD_|STORAGE_EMULATOR_HOST$)/);

function sdk(): typeof Sdk {
  return requirePeer(SDK, 'Google Cloud Storage');
}

function isGcsClient(access: GcsAccess): boolean {
  return 'bucket' in access && typeof access.bucket === 'function';
}

/** Gives the caller's own client, or makes one from a configuration and keeps it while that is unchanged. */
export function clientOf(access: GcsAccess = DEFAULTS): Sdk.Storage {
  if (isGcsClient(access)) return access as Sdk.Storage;
  // A `Bucket` would pass for a configuration, and its credentials would give way to the default ones.
  if ('file' in access)
    throw invalidArgument('Expected a Storage client or its configuration, received a Bucket.', {
      remedy: 'pass its storage property',
    });
  return clients.get(access, () => new (sdk().Storage)({ ...(access as Sdk.StorageOptions) }));
}

/** Makes an `authClient` that asks `refreshHandler` for a token whenever its last one is about to expire. */
export function tokenClient(refreshHandler: () => Promise<AccessToken>): object {
  sdk();
  // It must come from the SDK's own copy of the library.
  const { OAuth2Client } = createRequire(require.resolve(SDK))('google-auth-library') as {
    OAuth2Client: new () => object;
  };
  return Object.assign(new OAuth2Client(), { refreshHandler });
}

/** Sends a request and reads its whole response, whatever the status. */
export async function send(client: Sdk.Storage, call: GcsRequest, signal: AbortSignal): Promise<GcsResponse> {
  const url = endpointOf(client) + call.path;
  if (client.customEndpoint && !client.useAuthWithCustomEndpoint) return exchange(url, call, signal);

  // Version 9 of the SDK has moved `authClient` into its transport.
  const { authClient } = ('storageTransport' in client ? client.storageTransport : client) as {
    authClient: Authoriser;
  };
  let latest: Promise<GcsResponse> | undefined;
  const sending = authClient.request({
    url,
    method: call.method,
    async adapter(prepared) {
      const headers = { ...Object.fromEntries(new Headers(prepared.headers)), ...call.headers };
      latest = exchange(url, { ...call, headers }, signal, prepared.agent);
      // The library sees only a 401, after which it renews its token and calls again. So it repeats no request that
      // could have taken effect.
      const isRefused = (await latest.catch(() => undefined))?.status === 401;
      return { status: isRefused ? 401 : 200, headers: new Headers(), data: '', config: prepared };
    },
  });
  await sending.catch((cause: unknown) => {
    if (!latest) throw new CredentialsError('The SDK has no credentials.', { cause });
  });
  return latest!;
}

/** The endpoint without the path of the API, which `STORAGE_EMULATOR_HOST` may include. */
export function endpointOf({ apiEndpoint }: Sdk.Storage): string {
  return apiEndpoint.replace(/\/storage\/v1$/, '');
}

async function exchange(
  url: string,
  { method, headers, body }: GcsRequest,
  signal: AbortSignal,
  agent?: Agent,
): Promise<GcsResponse> {
  signal.throwIfAborted();
  const response = await new Promise<IncomingMessage>((resolve, reject) => {
    const options = {
      method,
      headers: { ...headers, 'user-agent': `lancewright/${VERSION}` },
      agent,
      signal,
    };
    (url.startsWith('https:') ? httpsRequest : httpRequest)(url, options, resolve)
      .on('error', reject)
      .end(body);
  });
  return { status: response.statusCode!, headers: response.headers, body: await readBody(response, signal) };
}
