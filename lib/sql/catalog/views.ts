// Saved views: one row each, in a Lance table of the catalog's own.
import { LanceError, show } from '../../errors.js';
import type { DataType, Schema } from '../../schema/types.js';
import type { OpenTable } from '../../table/open.js';
import { type Id, type Namespaces, VIEWS, labelOf } from './namespaces.js';
import { rewrite, rowsOf } from './small-table.js';

export interface View {
  readonly sql: string;
  /** New names for its first columns. */
  readonly columns: readonly string[];
}

export interface SavedView extends View {
  readonly id: Id;
  readonly format: number;
}

const VIEW_FORMAT = 1;

const NAMES: DataType = { kind: 'list', item: { kind: 'string' } };

const SCHEMA: Schema = {
  fields: [
    { name: 'id', type: NAMES },
    { name: 'format', type: { kind: 'int32' } },
    { name: 'sql', type: { kind: 'string' } },
    { name: 'columns', type: NAMES },
  ],
};

export class Views {
  constructor(readonly namespaces: Namespaces) {}

  async all(signal: AbortSignal): Promise<readonly SavedView[]> {
    const located = await this.namespaces.locate([VIEWS], signal);
    return located ? rowsOf(located.open, await located.open.table.latest(signal), signal) : [];
  }

  async find(id: Id, signal: AbortSignal): Promise<View | undefined> {
    const saved = (await this.all(signal)).find(hasId(id));
    if (!saved || saved.format <= VIEW_FORMAT) return saved && { sql: saved.sql, columns: saved.columns };
    throw new LanceError(
      'UNSUPPORTED',
      `The view ${show(labelOf(id))} has the format ${saved.format}. Upgrade lancewright to read it.`,
    );
  }

  /** False if there is one of that name, and it is not to be replaced. */
  save(id: Id, view: View, replaces: boolean, signal: AbortSignal): Promise<boolean> {
    const isIt = hasId(id);
    return this.#change(
      (all) =>
        all.some(isIt) && !replaces
          ? undefined
          : [...all.filter((other) => !isIt(other)), { id, format: VIEW_FORMAT, ...view }],
      signal,
    );
  }

  async drop(id: Id, signal: AbortSignal): Promise<void> {
    await this.#change((all) => all.filter((view) => !hasId(id)(view)), signal);
  }

  async #change(
    change: (all: readonly SavedView[]) => readonly SavedView[] | undefined,
    signal: AbortSignal,
  ): Promise<boolean> {
    const write = (open: OpenTable): Promise<boolean> => rewrite(open, SCHEMA, change, signal);
    const located = await this.namespaces.locate([VIEWS], signal);
    located?.checkWritable();
    return located ? write(located.open) : this.namespaces.createTable([VIEWS], write, signal);
  }
}

function hasId(id: Id): (view: SavedView) => boolean {
  return (view) => JSON.stringify(view.id) === JSON.stringify(id);
}
