// What a staged write is: files that exist, and all that their commit must check.
import { createHash } from 'node:crypto';
import { invalidArgument, show } from '../../errors.js';
import type { WrittenFile } from '../../fragments/file-set.js';
import { parseJson } from '../../json.js';
import { checkFormat } from '../../parts/shard.js';
import type { Base } from '../../table/bases.js';
import type { FileVersion } from '../../table/features.js';
import { type StoredField, encodeFields, treeOf } from '../../table/fields.js';
import { isOurFileName } from '../../table/file-names.js';
import { FieldList } from '../../table/generated/messages.js';
import { decode } from '../../table/messages.js';
import type { Places } from '../../table/places.js';
import { countsOf } from '../result.js';

/** Files that wait for their commit, as plain JSON that holds no secret. Pass it on unchanged. */
export type Staged = {
  readonly kind: 'staged';
  readonly format: number;
  /** Also a checksum of the rest. */
  readonly id: string;
  readonly location: string;
  readonly rowsWritten: number;
  readonly rowsRejected: number;
  readonly bytesWritten: number;
  /** JSON for lancewright alone. */
  readonly content: string;
};

/** A staged write, unpacked. */
export interface Staging {
  /** The latest version when it began. No earlier one can have its files. */
  readonly since: number;
  readonly fields: readonly StoredField[];
  /** The ids of the top-level fields that were the dataset's, and the names of those that its source never had. */
  readonly known: readonly number[];
  readonly unseen: readonly string[];
  readonly metadata: Readonly<Record<string, string>> | undefined;
  readonly fileVersion: FileVersion;
  readonly newBases: readonly Base[];
  readonly mark: string | undefined;
  /** What `stage` was told, which the commit must then have too. */
  readonly meant: { readonly mode?: 'upsert' | 'overwrite'; readonly key?: readonly string[] };
  readonly files: readonly WrittenFile[];
}

/** Lists of fields are stored once each, and files refer to them by number. */
type Content = Omit<Staging, 'fields' | 'files'> & {
  readonly nonce: string;
  readonly schemas: string[];
  readonly files: (Pick<WrittenFile, 'entry' | 'rows'> & { readonly schema: number; readonly base?: Base })[];
};

const STAGED_FORMAT = 1;

export function pack(
  { fields, files, ...rest }: Staging,
  location: string,
  rowsRejected: number,
  nonce: string,
): Staged {
  const lists = [...new Set([fields, ...files.map((file) => file.fields)])];
  const content = JSON.stringify({
    ...rest,
    nonce,
    schemas: lists.map((list) => Buffer.from(encodeFields(list)).toString('base64')),
    files: files.map(({ entry, rows, fields: own, site }) => ({
      entry,
      rows,
      schema: lists.indexOf(own),
      base: site.base,
    })),
  } satisfies Content);
  const { rowsWritten, bytesWritten } = countsOf(files);
  return {
    kind: 'staged',
    format: STAGED_FORMAT,
    id: idOf(location, content),
    location,
    rowsWritten,
    rowsRejected,
    bytesWritten,
    content,
  };
}

/** Refuses what is no staged write of this dataset. One that is listed twice counts once. */
export function unpackAll(given: readonly Staged[], places: Places): Map<Staged, Staging> {
  if (!Array.isArray(given))
    throw invalidArgument(`Expected an array of staged writes, received ${show(given)}.`);
  const decoded = new Map<string, StoredField[]>();
  const fieldsOf = (text: string): StoredField[] => {
    if (!decoded.has(text)) decoded.set(text, treeOf(decode(FieldList, Buffer.from(text, 'base64')).fields));
    return decoded.get(text)!;
  };
  const unpacked = new Map<string, [Staged, Staging]>();
  for (const staged of given as readonly Staged[]) {
    checkFormat(staged, 'staged', 'a staged write', STAGED_FORMAT);
    const { id, location, content } = staged;
    if (location !== places.root.uri)
      throw invalidArgument(
        `Staged write ${show(id)} is of another dataset: ${show(location)}, not ${places.root.uri}.`,
      );
    const { schemas, files, ...rest } = (id === idOf(location, content) ? parseJson(content) : {}) as Content;
    if (!files?.every(({ entry }) => isOurFileName(entry.path)))
      throw invalidArgument(`Staged write ${show(id)} has been changed since it was made.`);
    const written = files.map(({ entry, rows, schema, base }) => ({
      entry,
      rows,
      fields: fieldsOf(schemas[schema]!),
      site: places.siteOf(base),
    }));
    if (!unpacked.has(id))
      unpacked.set(id, [staged, { ...rest, fields: fieldsOf(schemas[0]!), files: written }]);
  }
  return new Map(unpacked.values());
}

function idOf(location: string, content: string): string {
  return createHash('sha256').update(`${location}\n${content}`).digest('hex').slice(0, 32);
}
