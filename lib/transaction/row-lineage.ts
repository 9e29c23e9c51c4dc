// In a table with stable row ids, gives rows their ids and the versions in which they were created and last updated.
// Upstream's change feed is computed from these alone.
import { isYieldDue, yieldToEventLoop } from '../async/yielding.js';
import { FeatureFlag, refuseFeature } from '../table/features.js';
import type { Fragment } from '../table/generated/messages.js';
import { amend, toNumber } from '../table/messages.js';
import { RowSequence } from '../table/row-sequence.js';
import type { Snapshot } from '../table/snapshot.js';
import { type FragmentUpdate, NEW_ROW, type RowOrigins } from './manifest-update.js';

/** Upstream takes a row without recorded versions to be as old as the table. */
const FIRST_VERSION = 1;
const ROWS_PER_CLOCK_CHECK = 1 << 14;

interface Sequences {
  readonly ids: RowSequence;
  readonly createdAt: RowSequence;
  readonly updatedAt: RowSequence;
}

export function hasStableRowIds(snapshot: Snapshot | undefined): boolean {
  return (toNumber(snapshot?.manifest.writerFeatureFlags) & FeatureFlag.stableRowIds) !== 0;
}

/** Works out the sequences of the fragments that the version after `latest` changes or adds. */
export class RowLineage {
  nextRowId: number;
  readonly #latest: Snapshot;
  readonly #version: number;
  readonly #decoded = new Map<Fragment.$Properties, Sequences>();

  constructor(latest: Snapshot) {
    this.#latest = latest;
    this.#version = latest.version + 1;
    this.nextRowId = toNumber(latest.manifest.nextRowId);
  }

  /** `fragment`, which is that of `update` with its id and deletion file, with its sequences. */
  async apply(
    fragment: Fragment.$Properties,
    { origins, updatedRows }: FragmentUpdate,
    isNew: boolean,
  ): Promise<Fragment.$Properties> {
    const rows = toNumber(fragment.physicalRows);
    if (updatedRows) {
      const [before, after] = [this.#sequencesOf(fragment).updatedAt, RowSequence.ofVersions()];
      const updated = updatedRows.toArray();
      for (let row = 0, next = 0; row < rows; row++) {
        const isUpdated = next < updated.length && updated[next] === row;
        after.push(isUpdated ? this.#version : before.at(row));
        if (isUpdated) next++;
        if (row % ROWS_PER_CLOCK_CHECK === 0 && isYieldDue()) await yieldToEventLoop();
      }
      return amend(fragment, { inlineLastUpdatedAtVersions: after.encode() });
    }
    // A fragment that only gets a new id keeps its sequences.
    if (!isNew || fragment.inlineRowIds) return fragment;
    const sequences = {
      ids: RowSequence.ofIds(),
      createdAt: RowSequence.ofVersions(),
      updatedAt: RowSequence.ofVersions(),
    };
    if (origins) await this.#pushMoved(sequences, origins);
    else this.#pushNew(sequences, rows);
    return amend(fragment, {
      inlineRowIds: sequences.ids.encode(),
      inlineCreatedAtVersions: sequences.createdAt.encode(),
      inlineLastUpdatedAtVersions: sequences.updatedAt.encode(),
    });
  }

  #pushNew({ ids, createdAt, updatedAt }: Sequences, rows: number): void {
    ids.push(this.nextRowId, rows);
    createdAt.push(this.#version, rows);
    updatedAt.push(this.#version, rows);
    this.nextRowId += rows;
  }

  async #pushMoved(sequences: Sequences, { fragments, addresses, isUpdate }: RowOrigins): Promise<void> {
    const pairs = addresses();
    for (let at = 0; at < pairs.length; at += 2) {
      if (at % ROWS_PER_CLOCK_CHECK === 0 && isYieldDue()) await yieldToEventLoop();
      const [row, id] = [pairs[at]!, pairs[at + 1]!];
      if (id === NEW_ROW) {
        this.#pushNew(sequences, 1);
        continue;
      }
      const { ids, createdAt, updatedAt } = this.#sequencesOf(fragments.get(id)!);
      sequences.ids.push(ids.at(row));
      sequences.createdAt.push(createdAt.at(row));
      sequences.updatedAt.push(isUpdate ? this.#version : updatedAt.at(row));
    }
  }

  #sequencesOf(fragment: Fragment.$Properties): Sequences {
    const known = this.#decoded.get(fragment);
    if (known) return known;
    const rows = toNumber(fragment.physicalRows);
    const sequences = this.#latest.decoding(() => {
      const [createdAt, updatedAt] = [
        fragment.inlineCreatedAtVersions,
        fragment.inlineLastUpdatedAtVersions,
      ].map((bytes) => {
        const versions = RowSequence.ofVersions(bytes);
        versions.push(FIRST_VERSION, Math.max(0, rows - versions.length));
        return versions;
      }) as [RowSequence, RowSequence];
      return { ids: RowSequence.ofIds(fragment.inlineRowIds), createdAt, updatedAt };
    });
    if (sequences.ids.length !== rows)
      refuseFeature(this.#latest.label, 'change rows of', 'row ids that are kept outside the manifest');
    this.#decoded.set(fragment, sequences);
    return sequences;
  }
}
