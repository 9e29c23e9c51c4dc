import { LanceError, showPath } from '../../errors.js';
import { scanFragments } from '../../fragments/scan.js';
import { followField, matchFields } from '../../table/field-ids.js';
import { type StoredField, allFieldsOf, encodeFields } from '../../table/fields.js';
import type { DataFile, Fragment } from '../../table/generated/messages.js';
import { amend } from '../../table/messages.js';
import type { BasePaths } from '../../table/base-path-resolver.js';
import { type Snapshot, dataFilesKeyOf } from '../../table/snapshot.js';
import type { RebaseTools } from './rebaser.js';

/** What a manifest lists in place of the id of a column that nothing reads any more. */
const REPLACED = -2;

/** The version that a fragment's bases are those of, and whose file version a new file takes. */
type FileScope = BasePaths & Pick<Snapshot, 'fileVersion'>;

const ONE_FILE = { maxRows: Number.MAX_SAFE_INTEGER, maxBytes: Number.MAX_SAFE_INTEGER };

/** Moves fragments to a schema that has grown. Nearly always that changes no file. */
export class FieldIdRemapper {
  readonly #tools: RebaseTools;
  /** The files that it has written, by what they hold, for the next attempt. They lie in the dataset's root. */
  readonly #rewritten = new Map<string, DataFile.$Properties>();

  constructor(tools: RebaseTools) {
    this.#tools = tools;
  }

  /**
   * `fragment`, whose files have the ids of `before`, with those of `after`. It is the same object
   * if they agree. `known` tells which ids mean the same in both.
   */
  async remap(
    fragment: Fragment.$Properties,
    schemas: {
      before: readonly StoredField[];
      after: readonly StoredField[];
      known: ReadonlySet<number>;
      scope: FileScope;
    },
  ): Promise<Fragment.$Properties> {
    const { before, after, known, scope } = schemas;
    const held = new Set(fragment.files?.flatMap((file) => file.fields ?? []));
    const { ids, lost } = followField(before, after, known, (id) => held.has(id));
    const rewritten = after.filter(({ id }) => lost.has(id));
    const superseded = new Set(allFieldsOf(rewritten).map(({ id }) => id));
    const current = new Set(allFieldsOf(before).map(({ id }) => id));
    const idAfter = (id: number): number => {
      // The id of a column that was dropped earlier stays, so that it is not given out again.
      if (!current.has(id)) return id;
      const later = ids.get(id);
      return later === undefined || superseded.has(later) ? REPLACED : later;
    };
    if (rewritten.length === 0 && [...held].every((id) => idAfter(id) === id)) return fragment;

    const live = new Set(allFieldsOf(after).map(({ id }) => id));
    const files = (fragment.files ?? [])
      .map((file) => amend(file, { fields: file.fields?.map(idAfter) }))
      .filter((file) => file.fields?.some((id) => live.has(id)));
    if (rewritten.length > 0) {
      const matches = matchFields(before, after, undefined, known);
      const sources = before.flatMap((field, index) =>
        lost.has(matches[index]?.id ?? -1) ? [{ ...field, name: matches[index]!.name }] : [],
      );
      files.push(await this.rewrite(fragment, sources, rewritten, scope));
    }
    return amend(fragment, { files });
  }

  /** One new file with these columns of all the fragment's rows, the deleted ones too. */
  async rewrite(
    fragment: Fragment.$Properties,
    sources: readonly StoredField[],
    targets: readonly StoredField[],
    scope: FileScope,
  ): Promise<DataFile.$Properties> {
    const schemas = Buffer.concat([encodeFields(sources), encodeFields(targets)]).toString('base64');
    const content = `${dataFilesKeyOf(fragment)} ${schemas}`;
    const known = this.#rewritten.get(content);
    if (known) return known;

    const files = this.#tools.files.newWriter(scope.fileVersion, undefined, ONE_FILE);
    const fragments = [amend(fragment, { deletionFile: null })];
    for await (const batch of scanFragments({
      resolver: this.#tools.context.resolver,
      scope,
      asStored: true,
      fragments,
      fields: sources,
      outputs: sources.length,
    })) {
      const [fault] = await files.write(batch, targets, false);
      if (fault) {
        const problem = `Column ${showPath(fault.path)} cannot become a struct: file version 2.0 cannot store its earlier nulls.`;
        throw new LanceError('UNSUPPORTED', `${problem} Use a later fileVersion.`, { path: fault.path });
      }
    }
    const { entry } = (await files.finish())[0]!;
    this.#rewritten.set(content, entry);
    return entry;
  }
}
