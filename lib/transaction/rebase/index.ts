import { commitRecordOf } from '../../table/commit-record.js';
import type { Snapshot } from '../../table/snapshot.js';
import type { Fence, Operation } from '../operation.js';
import { AddRowsRebaser } from './add-rows.js';
import { schemaRebaser } from './alter-schema.js';
import { rebaseAddBases, rebaseRemoveUnusedBases } from './bases.js';
import { deleteRebaser } from './delete.js';
import { FillRebaser } from './fill.js';
import { rebaseDropIndex, rebaseRestatedSegments, rebaseSegments } from './indices.js';
import type { RebaseTools, Rebased, Rebaser } from './rebaser.js';
import { rebaseClone, rebaseRestore } from './restore.js';
import { rebaseRewrite } from './rewrite.js';

export function rebaserFor(operation: Operation, tools: RebaseTools): Rebaser {
  const { table } = tools.context;
  switch (operation.kind) {
    case 'append':
    case 'create':
    case 'overwrite':
    case 'upsert':
    case 'replace':
    case 'update':
      return new AddRowsRebaser(operation, tools);
    case 'delete':
      return deleteRebaser(operation.rows, tools);
    case 'rewrite':
      return { rebase: (latest) => rebaseRewrite(operation, latest!, tools) };
    case 'alterSchema':
      return schemaRebaser(operation.change, tools);
    case 'fill':
      return new FillRebaser(operation, tools);
    case 'reserveFragments':
      return { rebase: () => ({ update: { recordedAs: 'reserveFragments', reservedIds: operation.count } }) };
    case 'addSegments':
      return { rebase: (latest) => rebaseSegments(operation.segments, latest!, tools) };
    case 'restateSegments':
      return { rebase: (latest) => rebaseRestatedSegments(operation.ids, latest!) };
    case 'dropIndex':
      return { rebase: (latest) => rebaseDropIndex(operation, latest!, tools) };
    case 'setMetadata':
      return { rebase: (latest) => rebaseMetadata(operation.entries, latest!) };
    case 'addBases':
      return { rebase: (latest) => rebaseAddBases(operation.bases, latest!, table) };
    case 'removeUnusedBases':
      return { rebase: (latest) => rebaseRemoveUnusedBases(operation.removal, latest!, table) };
    case 'restore':
      return { rebase: (latest) => rebaseRestore(operation.source, latest!, table) };
    case 'clone':
      return { rebase: () => rebaseClone(operation.source, operation.path) };
    case 'restateDeletions':
      return { rebase: (latest) => rebaseRestatement(latest!) };
    case 'fence':
      return { rebase: (latest) => rebaseFence(operation, latest!) };
  }
}

/**
 * A version holds only one fence. So a new fence takes over the previous one's writes, whose files may still
 * be being deleted.
 */
function rebaseFence({ writeIds, finished }: Fence, latest: Snapshot): Rebased {
  const { version = 0, writeIds: earlier = [] } = commitRecordOf(latest).fence ?? {};
  const unfinished = earlier.filter((id) => version > finished.version || finished.except.has(id));
  return {
    update: { recordedAs: 'updateConfig', fencedWriteIds: [...new Set([...writeIds, ...unfinished])] },
  };
}

function rebaseRestatement({ fragments }: Snapshot): Rebased {
  const withDeletions = fragments.filter(({ deletionFile }) => deletionFile);
  const changed = new Map(withDeletions.map((fragment) => [fragment, { fragment }]));
  return changed.size > 0 ? { update: { recordedAs: 'delete', changed, restatesDeletions: true } } : {};
}

function rebaseMetadata(entries: Readonly<Record<string, string | null>>, latest: Snapshot): Rebased {
  const stored = new Map(Object.entries(latest.metadata));
  const changed = Object.entries(entries).filter(([key, value]) => (stored.get(key) ?? null) !== value);
  const metadata = Object.fromEntries(changed.map(([key, value]) => [key, value ?? undefined]));
  return changed.length > 0 ? { update: { recordedAs: 'updateConfig', metadata } } : {};
}
