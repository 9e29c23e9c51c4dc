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
  readonly kind: 'shard';
  readonly format: number;
  readonly location: string;
  readonly version: number;
  /** Tells that version from another dataset's. */
  readonly commit: string;
  /** Its rows lie among `limit` rows from number `offset` on, in the order of a scan. */
  readonly offset: number;
  readonly limit: number;
  /** With this, it is only those of them in a range. The range without `gte` also has the nulls. */
  readonly key?: { readonly column: string; readonly gte?: Bound; readonly lt?: Bound };
};

/** A 64-bit integer or a decimal is text, bytes are hex, and a date or time is the count of its unit. */
export type Bound = string | number;

export const SHARD_FORMAT = 1;

export function checkShard(shard: unknown): asserts shard is Shard {
  checkFormat(shard, 'shard', 'a shard', SHARD_FORMAT);
  const { location, version, offset, limit, key } = shard;
  const isWhole = [version, offset, limit].every(aWholeNumber(0).accepts) && typeof location === 'string';
  if (!isWhole || (key !== undefined && !(isRecord(key) && typeof key.column === 'string')))
    throw invalidArgument(`This shard has been changed since it was made: ${show(shard)}.`);
}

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

/** The condition that a range shard puts on the rows of its window. */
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
