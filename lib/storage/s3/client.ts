import type * as Sdk from '@aws-sdk/client-s3';
import { isRecord } from '../../options.js';

/** An `S3Client` of the AWS SDK, or the configuration for one. */
export type S3Access = Sdk.S3Client | Sdk.S3ClientConfig;

const DEFAULTS: Sdk.S3ClientConfig = {};
const clients = new WeakMap<object, Sdk.S3Client>();

/** Loaded on first use, because it takes many times as long as the rest of this package. */
export function sdk(): typeof Sdk {
  return require('@aws-sdk/client-s3') as typeof Sdk;
}

/** The caller's own client, or one that is kept for as long as its configuration object is. */
export function clientOf(access: S3Access = DEFAULTS): Sdk.S3Client {
  if (isRecord(access) && typeof access.send === 'function') return access as unknown as Sdk.S3Client;
  // Requests are retried here, so the SDK need not do so as well.
  if (!clients.has(access))
    clients.set(access, new (sdk().S3Client)({ maxAttempts: 1, ...(access as Sdk.S3ClientConfig) }));
  return clients.get(access)!;
}

/**
 * Spares the event loop a SHA-256 of the body where TLS or a checksum protects it already. For a
 * part of a file that would be the longest stall of a write.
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
