import type * as Sdk from '@aws-sdk/client-s3';
import type * as SharedConfig from '@smithy/core/config';
import { ClientCache } from '../cloud/client-cache.js';
import { sendDirectly } from './direct.js';

/** An `S3Client` of the AWS SDK, or the configuration for one. */
export type S3Access =
  | Sdk.S3Client
  | { [Name in keyof Sdk.S3ClientConfig]?: Sdk.S3ClientConfig[Name] | undefined };

/** What sends the requests for one bucket. */
export type BucketClient = Pick<Sdk.S3Client, 'send' | 'config'>;

const DEFAULTS: Sdk.S3ClientConfig = {};

/** The size of the connection pool of our own clients, and the SDK's default. */
const [OUR_SOCKETS, SDK_SOCKETS] = [128, 50];

/**
 * `request` does the retrying, so the SDK's own retries are off unless the configuration asks for them. With
 * `Expect: 100-continue`, the SDK would open a new connection for each part of an upload.
 */
const OUR_SETTINGS: Sdk.S3ClientConfig = {
  maxAttempts: 1,
  expectContinueHeader: false,
  requestHandler: { httpAgent: { maxSockets: OUR_SOCKETS }, httpsAgent: { maxSockets: OUR_SOCKETS } },
};

const MAX_CORRECTIONS = 3;
const MIN_CLOCK_SKEW_MS = 60_000;

let loaded: typeof Sdk | undefined;

const clients = new ClientCache<Sdk.S3Client>(/^AWS_/);

/** For each client of ours, the clients for those buckets that have proved to be in other regions. */
const redirects = new WeakMap<Sdk.S3Client, Map<string, Sdk.S3Client>>();

/** Loads the AWS SDK on first use, because it takes many times as long to load as the rest of this package. */
export function sdk(): typeof Sdk {
  return (loaded ??= require('@aws-sdk/client-s3') as typeof Sdk);
}

/** Gives the caller's own client, or makes one from a configuration and keeps it while that is unchanged. */
export function clientOf(access: S3Access = DEFAULTS): Sdk.S3Client {
  if ('send' in access && typeof access.send === 'function') return access;
  return clients.get(access, () => {
    const client = newClient(access as Sdk.S3ClientConfig);
    redirects.set(client, new Map());
    return client;
  });
}

function newClient(config: Sdk.S3ClientConfig): Sdk.S3Client {
  const forcePathStyle = config.forcePathStyle ?? pathStyleOfProfile(config.profile);
  const given = Object.fromEntries(Object.entries(config).filter(([, value]) => value !== undefined));
  // The client's endpoint rules also take a provider here, which its type does not say.
  return new (sdk().S3Client)({ ...OUR_SETTINGS, ...given, forcePathStyle: forcePathStyle as boolean });
}

/** A provider of whether a profile has `addressing_style = path`. The AWS CLI heeds that setting, and the SDK does not. */
function pathStyleOfProfile(profile: string | undefined): () => Promise<boolean> {
  const { loadConfig } = require('@smithy/core/config') as typeof SharedConfig;
  return loadConfig<boolean>(
    {
      environmentVariableSelector: () => undefined,
      configFileSelector: (settings) =>
        (settings['s3.addressing_style'] ?? settings.addressing_style) === 'path',
      default: false,
    },
    { profile },
  );
}

/** The connections that the client of `access` may open. One with the caller's own handler is taken to have the default. */
export function socketsOf(access: S3Access = DEFAULTS): number {
  return 'send' in access || access.requestHandler ? SDK_SOCKETS : OUR_SOCKETS;
}

/**
 * Wraps the client of `access`, so that a refused request is sent again at once if its cause has been put right: the
 * region, the clock or expired credentials. That is safe for any request, since a refused one has had no effect.
 * An error has `wasRepeated` if the client has retried by itself.
 */
export function bucketClientOf(access: S3Access | undefined, bucket: string): BucketClient {
  const client = clientOf(access);
  const byBucket = redirects.get(client);
  const config = byBucket && { ...(access as Sdk.S3ClientConfig) };
  async function send(...call: Parameters<Sdk.S3Client['send']>): Promise<unknown> {
    for (let corrections = 0, wasRepeated = false; ; corrections++) {
      const used = byBucket?.get(bucket) ?? client;
      const clockOffset = used.config.systemClockOffset;
      try {
        return await (byBucket ? sendDirectly(sdk(), used, ...call) : used.send(...call));
      } catch (error) {
        wasRepeated ||= ((error as Refusal | undefined)?.$metadata?.attempts ?? 1) > 1;
        const region = byBucket && regionOf(error);
        if (corrections === MAX_CORRECTIONS || !(region || (await correct(used, error, clockOffset))))
          throw wasRepeated ? Object.assign(error as Error, { wasRepeated }) : error;
        if (region && (byBucket.get(bucket) ?? client) === used)
          byBucket.set(bucket, newClient({ ...config, region }));
      }
    }
  }
  return { send: send as Sdk.S3Client['send'], config: client.config };
}

interface Refusal {
  readonly name?: string;
  readonly $metadata?: {
    readonly httpStatusCode?: number;
    readonly attempts?: number;
    readonly credentialsInvalidated?: boolean;
  };
  readonly $response?: { readonly headers?: Readonly<Record<string, string>> };
}

/** The bucket's real region, if `error` is a redirect to it. */
export function regionOf(error: unknown): string | undefined {
  const { $metadata, $response } = (error ?? {}) as Refusal;
  const region = $metadata?.httpStatusCode === 301 ? $response?.headers?.['x-amz-bucket-region'] : undefined;
  return /^[a-z\d-]+$/.test(region ?? '') ? region : undefined;
}

/** Gives whether `error` is a refusal whose cause is gone. `clockOffset` is the one that the request was signed with. */
async function correct({ config }: Sdk.S3Client, error: unknown, clockOffset: number): Promise<boolean> {
  const { name, $metadata: { httpStatusCode: status, credentialsInvalidated } = {} } = (error ??
    {}) as Refusal;
  // The SDK sets its clock by every answer.
  if (status === 403) return Math.abs(config.systemClockOffset - clockOffset) > MIN_CLOCK_SKEW_MS;
  if (status !== 400 || name !== 'ExpiredToken') return false;
  // The SDK drops only the credentials of its own chain.
  if (!credentialsInvalidated) await config.credentials({ forceRefresh: true });
  return true;
}

/**
 * Makes `command` skip the SHA-256 of its body if TLS or a checksum protects the body already. Hashing a part of a
 * file would be the longest stall of the event loop in a write.
 */
export function withoutPayloadHash<Command extends Sdk.PutObjectCommand | Sdk.UploadPartCommand>(
  command: Command,
): Command {
  (command as Sdk.PutObjectCommand).middlewareStack.add(
    (next) => (args) => {
      const { protocol, headers } = args.request as { protocol: string; headers: Record<string, string> };
      if (protocol === 'https:' || Object.keys(headers).some((name) => name.startsWith('x-amz-checksum-'))) {
        headers['x-amz-content-sha256'] ??= 'UNSIGNED-PAYLOAD';
      }
      return next(args);
    },
    { step: 'build', priority: 'low' },
  );
  return command;
}
