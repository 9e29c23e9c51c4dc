import type { BucketClient } from './client.js';

/** Matches the regions of AWS's other partitions, each of which has its own buckets. */
const PARTITION = /^(cn|us-gov|(us|eu)-iso[a-z]?|eusc)-/;

/**
 * The URL of the service that a client reaches, by its configuration, the environment or its profile. All regions of
 * one partition of AWS give the same, because they share their buckets' names.
 */
export async function endpointOf({ config }: BucketClient): Promise<string> {
  const own = await config.endpoint?.();
  if (own) return `${own.protocol}//${own.hostname}${own.port ? `:${own.port}` : ''}${own.path ?? ''}`;
  const configured = !config.ignoreConfiguredEndpointUrls && (await config.serviceConfiguredEndpoint?.());
  if (configured) return configured;
  const region = await config.region().catch(() => '');
  return `https://s3.amazonaws.com/${PARTITION.exec(region)?.[1] ?? ''}`;
}
