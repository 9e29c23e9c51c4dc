// Saved views. Each is a row of a Lance table that the catalog keeps for itself.
import { LanceError, show } from '../../errors.js';
import type { DataType, Schema } from '../../schema/index.js';
import type { OpenTable } from '../../table/index.js';
import { type Id, type Namespaces, VIEWS, labelOf } from './namespaces.js';
import { replaceRows, readRows } from './small-table.js';

export interface View {
  readonly sql: string;
  /** The names that `CREATE VIEW v (a, b)` gives to the query's first columns. */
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
    return located ? readRows(located.open, await located.open.table.latest(signal), signal) : [];
  }

  async find(id: Id, signal: AbortSignal): Promise<View | undefined> {
    const saved = (await this.all(signal)).find(hasId(id));
    if (!saved || saved.format <= VIEW_FORMAT) return saved && { sql: saved.sql, columns: saved.columns };
    throw new LanceError('UNSUPPORTED', `The view ${show(labelOf(id))} has the format ${saved.format}.`, {
      remedy: 'upgrade lancewright to read it',
    });
  }

  /** Saves a view. Gives false, and saves nothing, if a view has that id and `replaces` is false. */
  save(id: Id, view: View, replaces: boolean, signal: AbortSignal): Promise<boolean> {
    const isSameView = hasId(id);
    return this.#change(
      (all) =>
        all.some(isSameView) && !replaces
          ? undefined
          : [...all.filter((other) => !isSameView(other)), { id, format: VIEW_FORMAT, ...view }],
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
    const write = (open: OpenTable): Promise<boolean> => replaceRows(open, SCHEMA, change, signal);
    const located = await this.namespaces.locate([VIEWS], signal);
    located?.checkWritable();
    return located ? write(located.open) : this.namespaces.createTable([VIEWS], write, signal);
  }
}

function hasId(id: Id): (view: SavedView) => boolean {
  return (view) => JSON.stringify(view.id) === JSON.stringify(id);
}
