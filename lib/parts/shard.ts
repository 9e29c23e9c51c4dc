// What a shard is, and which rows it selects.
import { MS_PER_DAY } from '../columns/values/time.js';
import { invalidArgument, show } from '../errors.js';
import { aWholeNumber, checkFormat, isRecord } from '../options.js';
import { type Literal, type Predicate, and, gte, isNull, lt, or } from '../schema/predicate.js';
import type { DataType } from '../schema/types.js';
import type { Snapshot } from '../table/snapshot.js';
import { method, phrase } from '../wording.js';

/** Some rows of one version of a dataset, as plain JSON that holds no secret. */
export type Shard = {
  /** Tells a shard from other JSON. */
  readonly kind: 'shard';
  /** The version of this JSON's layout. A release refuses a later format than it knows. */
  readonly format: number;
  /** The dataset's path or URL. */
  readonly location: string;
  /** The version of the dataset that the shard was cut from. */
  readonly version: number;
  /** The id of the commit that made the version, which tells it from the same number in another dataset. */
  readonly commit: string;
  /** The number of the first row that the shard may hold, from 0, in the order of a scan. */
  readonly offset: number;
  /** How many rows, from `offset` on, the shard spans. */
  readonly limit: number;
  /**
   * For a shard by key: of the rows that it spans, it holds those in this range. The range without `gte` also
   * has the nulls.
   */
  readonly key?: { readonly column: string; readonly gte?: Bound; readonly lt?: Bound };
};

/**
 * A bound of a shard's key range, as JSON. A 64-bit integer or a decimal is text, bytes are hex, and a date
 * or time is the count of its unit.
 */
export type Bound = string | number;

export const SHARD_FORMAT = 1;

export function checkShard(shard: unknown): asserts shard is Shard {
  checkFormat(shard, 'shard', 'a shard', SHARD_FORMAT);
  const { location, version, offset, limit, key } = shard;
  const isWhole = [version, offset, limit].every(aWholeNumber(0).accepts) && typeof location === 'string';
  if (!isWhole || (key !== undefined && !(isRecord(key) && typeof key.column === 'string')))
    throw invalidArgument(`This shard has been changed since it was made: ${show(shard)}.`);
}

/** Throws `INVALID_ARGUMENT` unless the shard was cut from `snapshot`, a version of the dataset at `uri`. */
export function checkBelongs(shard: Shard, snapshot: Snapshot, uri: string): void {
  if (shard.version === snapshot.version && shard.commit === snapshot.commitId) return;
  const isOtherVersion = shard.location === uri && shard.version !== snapshot.version;
  const [theirs, ours] = [
    `version ${shard.version} of ${shard.location}`,
    `version ${snapshot.version} of ${uri}`,
  ];
  if (isOtherVersion) {
    throw invalidArgument(`The shard is of ${theirs}, but this is version ${snapshot.version}.`, {
      remedy: phrase`read it with ${method('scanPart')}`,
    });
  }
  const contrast = theirs === ours ? 'which has since been made anew' : `not ${ours}`;
  throw invalidArgument(`The shard is of another dataset: ${theirs}, ${contrast}.`);
}

/** The predicate for a shard's key range; `undefined` if it has none. */
export function rangeOf({ key }: Shard, snapshot: Snapshot): Predicate | undefined {
  if (!key) return undefined;
  const { column } = key;
  const type = snapshot.schema.fields.find(({ name }) => name === column)?.type ?? { kind: 'null' };
  const below = key.lt === undefined ? undefined : lt(column, literalOf(key.lt, type));
  if (key.gte === undefined) return below && or(isNull(column), below);
  return and(gte(column, literalOf(key.gte, type)), below ?? and());
}

function literalOf(bound: Bound, type: DataType): Literal {
  if (type.kind === 'date') return new Date(Number(bound) * (type.large ? 1 : MS_PER_DAY));
  if (type.kind === 'binary' || type.kind === 'fixedBinary') return Buffer.from(String(bound), 'hex');
  if (type.kind === 'bool') return Boolean(bound);
  if (type.kind.startsWith('float')) return Number(bound);
  return type.kind === 'string' || type.kind === 'decimal' || !/^-?\d+$/.test(String(bound))
    ? bound
    : BigInt(bound);
}
