/** What an upsert by `id` makes of `stored`, event by event. An event whose `op` is `'delete'` deletes its key. */
export function merged(stored, events, { onMatch, orderBy = undefined, blank }) {
  const rows = new Map<unknown, object>(stored.map((row) => [row.id, row]));
  // A row that a source has deleted is not brought back by an event that is no newer.
  const newest = new Map(stored.map((row) => [row.id, row[orderBy] ?? -Infinity]));
  for (const { op, ...event } of orderBy ? events.toSorted((a, b) => a[orderBy] - b[orderBy]) : events) {
    const { id } = event;
    if (orderBy && event[orderBy] <= newest.get(id)) continue;
    if (op !== 'delete' && onMatch === 'keep' && rows.has(id)) continue;
    newest.set(id, event[orderBy]);
    const given = Object.fromEntries(Object.entries(event).filter(([, value]) => value !== undefined));
    if (op === 'delete') rows.delete(id);
    else rows.set(id, { ...blank, ...(onMatch === 'patch' && rows.get(id)), ...given });
  }
  return [...rows.values()];
}
