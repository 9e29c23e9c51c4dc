// The exports of native/sql, and the JSON that crosses to and from it.
import type * as sql from '../binding/generated/lancewright-sql.js';
import { loadAddon, threadCount } from '../binding/index.js';
import type { ErrorCode } from '../errors.js';
import { parseJson } from '../json.js';
import type { DataType, Field } from '../schema/index.js';
import type { Phrase } from '../wording.js';

/** The exports of the SQL addon, whose types the build generates from native/sql. */
export type Engine = typeof sql;
export type NativeStatement = sql.Statement;
export type Reply = sql.Reply;

export interface Script {
  /** Each with its semicolon, and with the comments before it. */
  readonly statements: readonly string[];
  readonly rest: string;
  /** Whether `rest` has more than white space and comments. */
  readonly hasRest: boolean;
}

export interface Failure {
  readonly code: ErrorCode;
  readonly message: string;
  readonly remedy: readonly Phrase[];
  readonly at: readonly [line: number, column: number] | null;
  readonly unknown: readonly [name: string, known: readonly string[]] | null;
}

export interface Name {
  readonly namespace: readonly string[];
  readonly name: string;
  /** It was quoted, so its case matters. */
  readonly isExact: boolean;
}

export type At = { readonly version: number } | { readonly tag: string } | { readonly time: number };

/** See `Purpose` in host.rs. */
export type Purpose = 'read' | 'saved' | 'saving' | 'write' | 'list';

export type Request =
  | { readonly op: 'find'; readonly name: Name; readonly at: At | null; readonly purpose: Purpose }
  | { readonly op: 'open'; readonly files: NamedFiles; readonly purpose: Purpose }
  | { readonly op: 'list' }
  | { readonly op: 'read'; readonly cursor: number; readonly scan: TableScan | null }
  | { readonly op: 'close'; readonly cursor: number }
  | { readonly op: 'call'; readonly function: string };

/** See `Files` in host.rs. */
export interface NamedFiles {
  readonly locations: readonly string[];
  readonly format: string | null;
  readonly options: readonly Setting[];
  readonly columns: readonly Field[];
}

export interface TableScan {
  readonly table: number;
  readonly columns: readonly number[];
  readonly withAddresses: boolean;
  readonly filter: { readonly program: unknown; readonly columns: readonly string[] } | null;
  readonly limit: number | null;
  readonly part: number;
  readonly parts: number;
}

/** A key, and its value unless it stands alone. */
export type Setting = readonly [string, string | null];

export type IfExists = 'refuse' | 'keep' | 'replace';

interface Files {
  readonly location: string;
  readonly partitionBy: readonly string[];
  readonly options: readonly Setting[];
}

interface Creation {
  readonly name: Name;
  readonly ifExists: IfExists;
}

/** See `Alteration` in plan/alter.rs. */
export type Alteration =
  | { readonly kind: 'add'; readonly columns: readonly Field[] }
  | { readonly kind: 'drop'; readonly columns: readonly string[] }
  | {
      readonly kind: 'alter';
      readonly column: string;
      readonly name: string | null;
      readonly ty: DataType | null;
      readonly nullable: boolean | null;
    };

interface Commands {
  query: object;
  describe: { readonly nullable: readonly boolean[]; readonly isTable: boolean };
  insert: { readonly table: number; readonly overwrite: boolean };
  delete: { readonly table: number };
  insertNew: { readonly table: number };
  update: { readonly table: number };
  merge: { readonly table: number };
  alterTable: { readonly table: number; readonly change: Alteration };
  createIndex: {
    readonly table: number;
    readonly name: string | null;
    readonly column: readonly string[];
    readonly method: string | null;
    readonly options: readonly Setting[];
    readonly mayExist: boolean;
  };
  dropIndex: { readonly table: number; readonly name: string; readonly mayBeMissing: boolean };
  copy: Files & { readonly isDuckDb: boolean };
  createTable: Creation & { readonly columns: readonly Field[] | null; readonly key: readonly string[] };
  createExternalTable: Creation &
    Files & { readonly columns: readonly Field[]; readonly format: string | null };
  createView: Creation & {
    readonly sql: string;
    readonly columns: readonly string[];
    readonly isTemporary: boolean;
  };
  createSchema: { readonly namespace: readonly string[]; readonly ifExists: IfExists };
  drop: { readonly name: Name; readonly isView: boolean; readonly mayBeMissing: boolean };
  dropSchema: { readonly namespace: readonly string[]; readonly mayBeMissing: boolean };
}

export type Command<Kind extends keyof Commands = keyof Commands> = {
  [K in Kind]: Commands[K] & { readonly kind: K };
}[Kind];

let loaded: Engine | undefined;

export function engine(): Engine {
  if (loaded) return loaded;
  const addon = loadAddon<Engine>('lancewright-sql');
  addon.configure(threadCount());
  return (loaded = addon);
}

export function splitScript(text: string): Script {
  return parseJson(engine().splitScript(text)) as Script;
}
