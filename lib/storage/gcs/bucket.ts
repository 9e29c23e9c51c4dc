import { randomUUID } from 'node:crypto';
import type * as Sdk from '@google-cloud/storage';
import type { Bucket, ListPage, ListQuery, PartedUpload, ReadQuery } from '../cloud/bucket.js';
import { checkReply, checkStored } from '../cloud/reply.js';
import type { ListedObject, ObjectInfo } from '../object-store.js';
import { type GcsRequest, type GcsResponse, endpointOf, send } from './client.js';
import { ResponseError, checked, explain, membersOf, noSuchBucket } from './failure.js';
import { ResumableUpload } from './resumable.js';

/** The fields of an object's resource that a store needs. */
interface Resource {
  readonly name: string;
  readonly size?: string;
  readonly updated: string;
  readonly generation: string;
}

const FIELDS = 'name,size,updated,generation';
const BINARY = { 'content-type': 'application/octet-stream' };

/** A bucket of Google Cloud Storage. An object's `etag` is its generation, which changes only with its content. */
export class GcsBucket implements Bucket {
  readonly concurrentRequests = 128;
  readonly maxDeletes = 100;
  readonly explain = explain;
  readonly #name: string;

  constructor(
    readonly service: Sdk.Storage,
    name: string,
  ) {
    this.#name = name;
  }

  async get(name: string, { range, ifMatch }: ReadQuery, signal: AbortSignal): Promise<Uint8Array> {
    const path = this.#pathOf(name) + queryOf({ alt: 'media', ifGenerationMatch: ifMatch });
    // A client that does not accept gzip gets an object with that encoding decompressed, and its range is ignored.
    const headers = {
      'accept-encoding': 'gzip',
      ...(range && { range: `bytes=${range.start}-${range.end - 1}` }),
    };
    const response = checked(await send(this.service, { method: 'GET', path, headers }, signal));
    const generation = response.headers['x-goog-generation'];
    checkReply(generation, 'an object');
    if (ifMatch !== undefined && generation !== ifMatch)
      throw new ResponseError({
        status: 412,
        name: 'Precondition Failed',
        message: 'The object has changed',
      });
    return range && response.status === 200 ? response.body.subarray(range.start) : response.body;
  }

  async head(name: string, signal: AbortSignal): Promise<ObjectInfo> {
    const path = this.#pathOf(name) + queryOf({ fields: FIELDS });
    const found = membersOf<Resource>(checked(await send(this.service, { method: 'GET', path }, signal)));
    checkReply(found.generation, 'the description of an object');
    return infoOf(found as Resource);
  }

  async list({ prefix, delimiter, limit, token }: ListQuery, signal: AbortSignal): Promise<ListPage> {
    const fields = `kind,items(${FIELDS}),prefixes,nextPageToken`;
    const path = this.#pathOf() + queryOf({ prefix, delimiter, maxResults: limit, pageToken: token, fields });
    const page = membersOf<{ kind: string; items?: Resource[]; prefixes?: string[]; nextPageToken?: string }>(
      await this.#toBucket({ method: 'GET', path }, signal),
    );
    checkReply(page.kind === 'storage#objects', 'a listing');
    const objects = (page.items ?? []).map((item): ListedObject => ({ key: item.name, ...infoOf(item) }));
    return { objects, folders: page.prefixes ?? [], next: page.nextPageToken || undefined };
  }

  async put(name: string, body: Uint8Array, signal: AbortSignal): Promise<void> {
    const response = await this.#toBucket(this.#upload({ uploadType: 'media', name }, body), signal);
    checkStored(membersOf<Resource>(response).generation);
  }

  async create(name: string, body: Uint8Array, signal: AbortSignal): Promise<boolean> {
    const call = this.#upload({ uploadType: 'media', name, ifGenerationMatch: 0 }, body);
    const response = await this.#toBucket(call, signal, 412);
    if (response.status === 412) return false;
    checkStored(membersOf<Resource>(response).generation);
    return true;
  }

  async checksConditions(name: string, signal: AbortSignal): Promise<boolean> {
    const call = this.#upload({ uploadType: 'media', name, ifGenerationMatch: 1 }, new Uint8Array());
    return (await send(this.service, call, signal)).status === 412;
  }

  async startUpload(name: string, signal: AbortSignal): Promise<PartedUpload> {
    const path = `/upload${this.#pathOf()}${queryOf({ uploadType: 'resumable', name })}`;
    const { headers } = await this.#toBucket({ method: 'POST', path }, signal);
    checkReply(headers.location, 'the start of an upload');
    // Only the session's query is taken, so that the credentials go to no other host than the endpoint.
    const session = `/upload${this.#pathOf()}${new URL(headers.location, endpointOf(this.service)).search}`;
    return new ResumableUpload(this, name, (call, stop) =>
      send(this.service, { ...call, path: session }, stop),
    );
  }

  async delete(name: string, signal: AbortSignal): Promise<void> {
    const call = { method: 'DELETE', path: this.#pathOf(name) } as const;
    const { status, headers } = checked(await send(this.service, call, signal));
    checkReply(status === 204 || headers['content-type']?.includes('json'), 'a confirmation of the delete');
  }

  async deleteMany(names: readonly string[], signal: AbortSignal): Promise<string[]> {
    const boundary = randomUUID();
    const parts = names.map(
      (name, index) =>
        `--${boundary}\r\nContent-Type: application/http\r\nContent-ID: <${index}>\r\n\r\n` +
        `DELETE ${this.#pathOf(name)} HTTP/1.1\r\n\r\n\r\n`,
    );
    const headers = { 'content-type': `multipart/mixed; boundary=${boundary}` };
    const body = Buffer.from(`${parts.join('')}--${boundary}--\r\n`);
    const response = await send(
      this.service,
      { method: 'POST', path: '/batch/storage/v1', headers, body },
      signal,
    );
    const answers = String(checked(response).body).matchAll(/<response-(\d+)>.*?^HTTP\/1\.1 (\d+)/gms);
    const statuses = new Map([...answers].map(([, index, status]) => [Number(index), status]));
    return names.filter((_, index) => !/^(2..|404)$/.test(statuses.get(index) ?? ''));
  }

  /** The path of an object, or of the collection of all objects. */
  #pathOf(name?: string): string {
    return `/storage/v1/b/${this.#name}/o${name === undefined ? '' : `/${encodeURIComponent(name)}`}`;
  }

  #upload(parameters: Parameters<typeof queryOf>[0], body: Uint8Array): GcsRequest {
    return { method: 'POST', path: `/upload${this.#pathOf()}${queryOf(parameters)}`, headers: BINARY, body };
  }

  /** Sends a request that needs no object to exist, so that a 404 can only be about the bucket. */
  async #toBucket(call: GcsRequest, signal: AbortSignal, ...expected: number[]): Promise<GcsResponse> {
    const response = await send(this.service, call, signal);
    if (response.status === 404) throw noSuchBucket(this.#name);
    return checked(response, ...expected);
  }
}

function queryOf(parameters: Readonly<Record<string, string | number | undefined>>): string {
  const pairs = Object.entries(parameters).flatMap(([name, value]) =>
    value === undefined ? [] : `${name}=${encodeURIComponent(value)}`,
  );
  return `?${pairs.join('&')}`;
}

function infoOf({ size = '0', updated, generation }: Resource): ObjectInfo {
  return { size: Number(size), modified: new Date(updated), etag: String(generation) };
}
