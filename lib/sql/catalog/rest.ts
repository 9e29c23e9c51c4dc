import type { S3ClientConfig } from '@aws-sdk/client-s3';
import { retry } from '../../async/retry.js';
import { LanceError, hasCode, show } from '../../errors.js';
import { isRecord } from '../../options.js';
import { type StorageOptions, schemeOf } from '../../storage/location.js';
import { ifFound } from '../../storage/object-store.js';
import { type OpenTable, openTable } from '../../table/open.js';
import { type Id, type Located, type Namespaces, labelOf, noSchema, notEmpty, taken } from './namespaces.js';
import { type RestClient, isAddressable } from './rest-client.js';

type Described = Readonly<Record<string, unknown>>;

const MAX_TRIES = 5;

/** A Lance REST namespace. It says where tables are, and they are then read and written directly. */
export class Rest implements Namespaces {
  readonly uri: string;
  readonly #client: RestClient;
  readonly #storage: StorageOptions;
  /** By table. A client is kept for each, with its connections, while its settings stay the same. */
  readonly #vended = new Map<string, { readonly settings: string; readonly config: S3ClientConfig }>();

  constructor(client: RestClient, storage: StorageOptions) {
    this.uri = client.uri;
    this.#client = client;
    this.#storage = storage;
  }

  async locate(table: Id, signal: AbortSignal): Promise<Located | undefined> {
    const described = isAddressable(table) ? await ifFound(this.#describe(table, signal)) : undefined;
    return described && this.#located(table, described);
  }

  tablesIn(namespace: Id, signal: AbortSignal): Promise<string[] | undefined> {
    const checking =
      namespace.length > 0
        ? this.#client.post('namespace', namespace, 'describe', signal)
        : Promise.resolve();
    return ifFound(checking.then(() => this.#client.list('tables', namespace, signal)));
  }

  async childrenOf(namespace: Id, signal: AbortSignal): Promise<string[]> {
    return (await ifFound(this.#client.list('namespaces', namespace, signal))) ?? [];
  }

  async createTable<T>(table: Id, write: (open: OpenTable) => Promise<T>, signal: AbortSignal): Promise<T> {
    let isOurs = true;
    const declared = await this.#declare(table, signal).catch((error: unknown) => {
      if (hasCode(error, 'NOT_FOUND') && table.length > 1) throw noSchema(table.slice(0, -1));
      if (!hasCode(error, 'ALREADY_EXISTS')) throw error;
      // Its maker may have died before the first version. If not, the write finds that out.
      isOurs = false;
      return this.#describe(table, signal);
    });
    const { open, checkWritable } = this.#located(table, declared);
    try {
      checkWritable();
      return await write(open);
    } catch (error) {
      const isUnused =
        isOurs && !hasCode(error, 'COMMIT_UNKNOWN') && !(await open.table.latest().catch(() => true));
      if (isUnused) await this.#client.post('table', table, 'drop', undefined).catch(() => {});
      throw hasCode(error, 'ALREADY_EXISTS') ? taken('table', table) : error;
    }
  }

  async dropTable(table: Id, signal: AbortSignal): Promise<void> {
    await ifFound(this.#client.post('table', table, 'drop', signal));
  }

  async createNamespace(namespace: Id, signal: AbortSignal): Promise<boolean> {
    try {
      await this.#client.post('namespace', namespace, 'create', signal);
      return true;
    } catch (error) {
      if (hasCode(error, 'ALREADY_EXISTS')) return false;
      throw hasCode(error, 'NOT_FOUND') ? noSchema(namespace.slice(0, -1)) : error;
    }
  }

  async dropNamespace(namespace: Id, signal: AbortSignal): Promise<boolean> {
    if ((await this.tablesIn(namespace, signal))?.length) throw notEmpty(namespace);
    return (await ifFound(this.#client.post('namespace', namespace, 'drop', signal))) !== undefined;
  }

  /** A server may give up on a change that races with another, and then it has made none. */
  async #declare(table: Id, signal: AbortSignal): Promise<Described> {
    const policy = { attempts: MAX_TRIES, when: (error: unknown) => hasCode(error, 'CONFLICT') };
    return retry(policy, () => this.#client.post('table', table, 'declare', signal));
  }

  #describe(table: Id, signal: AbortSignal | undefined): Promise<Described> {
    return this.#client.post('table', table, 'describe', signal, { vend_credentials: true });
  }

  #located(table: Id, described: Described): Located {
    const { location, managed_versioning: isManaged } = described;
    if (typeof location !== 'string')
      throw new LanceError('STORAGE', `${this.uri} gave no location for ${show(labelOf(table))}.`);
    const s3 = (schemeOf(location) === 's3' && this.#s3Of(table, described)) || this.#storage.s3;
    const checkWritable = (): void => {
      if (isManaged)
        throw new LanceError(
          'UNSUPPORTED',
          `${this.uri} manages the versions of ${show(labelOf(table))} itself, so lancewright cannot write to it.`,
        );
    };
    return { open: openTable(location, { ...this.#storage, s3 }), checkWritable };
  }

  /** The access that the namespace hands out, if it does. The SDK asks again before it expires. */
  #s3Of(table: Id, described: Described): S3ClientConfig | undefined {
    const option = (from: Described, name: string): string | undefined => {
      const options = isRecord(from.storage_options) ? from.storage_options : {};
      return (options[`aws_${name}`] ?? options[name]) as string | undefined;
    };
    const [accessKeyId, endpoint] = [
      option(described, 'access_key_id'),
      option(described, 'endpoint') ?? option(described, 'endpoint_url'),
    ];
    if (!accessKeyId && (!endpoint || this.#storage.s3)) return undefined;
    const settings = JSON.stringify(described.storage_options);
    if (this.#vended.get(labelOf(table))?.settings === settings)
      return this.#vended.get(labelOf(table))!.config;

    let unused: Described | undefined = described;
    const credentials: S3ClientConfig['credentials'] = async () => {
      const latest = unused ?? (await this.#describe(table, undefined));
      unused = undefined;
      const expiry = option(latest, 'expires_at_millis');
      return {
        accessKeyId: option(latest, 'access_key_id')!,
        secretAccessKey: option(latest, 'secret_access_key')!,
        sessionToken: option(latest, 'session_token'),
        expiration: expiry ? new Date(Number(expiry)) : undefined,
      };
    };
    const given = this.#storage.s3 && !('send' in this.#storage.s3) ? this.#storage.s3 : {};
    const region = option(described, 'region');
    const config = {
      ...given,
      ...(region && { region }),
      ...(endpoint && {
        endpoint,
        forcePathStyle: option(described, 'virtual_hosted_style_request') !== 'true',
      }),
      ...(accessKeyId && { credentials }),
    };
    this.#vended.set(labelOf(table), { settings, config });
    return config;
  }
}
