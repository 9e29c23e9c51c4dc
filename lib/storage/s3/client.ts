import type * as Sdk from '@aws-sdk/client-s3';
import { isRecord } from '../../options.js';

/** An `S3Client` of the AWS SDK, or the configuration for one. */
export type S3Access = Sdk.S3Client | Sdk.S3ClientConfig;

const DEFAULTS: Sdk.S3ClientConfig = {};
const clients = new WeakMap<object, Sdk.S3Client>();

/** Loads the AWS SDK on first use, because it takes many times as long to load as the rest of this package. */
export function sdk(): typeof Sdk {
  return require('@aws-sdk/client-s3') as typeof Sdk;
}

/** Gives the caller's own client, or makes one from a configuration and caches it by that object. */
export function clientOf(access: S3Access = DEFAULTS): Sdk.S3Client {
  if (isRecord(access) && typeof access.send === 'function') return access as unknown as Sdk.S3Client;
  // `request` does the retrying, so the SDK's own retries are off unless the configuration asks for them.
  if (!clients.has(access))
    clients.set(access, new (sdk().S3Client)({ maxAttempts: 1, ...(access as Sdk.S3ClientConfig) }));
  return clients.get(access)!;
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
    { step: 'finalizeRequest', priority: 'high' },
  );
  return command;
}
