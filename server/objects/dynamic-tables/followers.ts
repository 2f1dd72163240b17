/** Which tables move with a table that is refreshed, so that readers see them all at one moment. */

import type { DynamicTable } from '../../../storage/catalog/objects.ts';
import { positionOf, type Snapshot } from '../../../storage/transactions/snapshot.ts';
import { isSuspended } from '../ddl/background.ts';
import { heldBackBy, parentsOf, perCatalog, withUpstream } from './staleness.ts';

interface Descent {
  readonly lagMs: number;
  /** The tables with a TARGET_LAG of their own that read it, directly or through tables with none. */
  readonly readers: readonly DynamicTable[];
}

const descents = perCatalog((snapshot): ReadonlyMap<number, Descent> => {
  const { catalog } = snapshot;
  const [readersOf, all] = [new Map<number, Set<DynamicTable>>(), new Map<number, Descent>()];
  for (const table of withUpstream(snapshot, catalog.all('dynamic table')).reverse()) {
    const { schedule } = table;
    const readers = [...(readersOf.get(table.id) ?? [])];
    const own = schedule.kind === 'lag' ? [table] : readers;
    const lags = own.map((each) => (each.schedule.kind === 'lag' ? each.schedule.milliseconds : Infinity));
    // A table on its own clock does not wait for its readers, and they do not move with it.
    const period = schedule.kind === 'interval' ? schedule.milliseconds : Infinity;
    const hasClock = schedule.kind === 'interval' || schedule.kind === 'once';
    all.set(table.id, { lagMs: Math.min(period, ...lags), readers: hasClock ? [] : readers });
    if (isSuspended(catalog, table)) continue;
    for (const { id } of parentsOf(snapshot, table.id))
      readersOf.set(id, new Set([...(readersOf.get(id) ?? []), ...own]));
  }
  return all;
});

/** A table's TARGET_LAG. One that has none is on the shortest lag of those that read it, or else on Infinity. */
export function lagMsOf(snapshot: Snapshot, tableId: number): number {
  return descents(snapshot).get(tableId)?.lagMs ?? Infinity;
}

/** The tables that run on a TARGET_LAG, read no dynamic table, and have no follower. */
export const unchained = perCatalog((snapshot): readonly DynamicTable[] =>
  snapshot.catalog
    .all('dynamic table')
    .filter((table) => table.schedule.kind === 'lag' && !isSuspended(snapshot.catalog, table))
    .filter(({ id }) => parentsOf(snapshot, id).length === 0 && descents(snapshot).get(id)?.readers.length === 0),
);

/** Whether a parent that the table should move with has been refreshed without it. */
export function isLeftBehind(snapshot: Snapshot, table: DynamicTable): boolean {
  const sources = positionOf(snapshot, table.id, 'refresh')?.sources ?? {};
  return parentsOf(snapshot, table.id).some(
    ({ id }) =>
      descents(snapshot).get(id)?.readers.includes(table) &&
      lagMsOf(snapshot, id) >= lagMsOf(snapshot, table.id) &&
      (snapshot.lastChange.get(id) ?? 0) > (sources[id]?.version ?? Infinity),
  );
}

/**
 * The readers of a table that are on its lag or a shorter one, with all that they read, and so on. Each is listed after
 * those that it reads. Tables in `taken` are left out, and those found are added to it.
 */
export function followersOf(
  snapshot: Snapshot,
  table: DynamicTable,
  taken: Set<DynamicTable>,
  canFollow: (table: DynamicTable) => boolean,
): DynamicTable[] {
  const [before, pending] = [taken.size, [table]];
  for (const { id } of pending) {
    for (const reader of descents(snapshot).get(id)?.readers ?? []) {
      if (taken.has(reader) || lagMsOf(snapshot, reader.id) > lagMsOf(snapshot, id)) continue;
      const chain = withUpstream(snapshot, [reader]).filter((each) => !taken.has(each));
      if (heldBackBy(snapshot, reader) || !chain.every(canFollow)) continue;
      for (const each of chain) taken.add(each);
      pending.push(...chain);
    }
  }
  return [...taken].slice(before);
}
