/** Tells whether a dynamic table is behind its sources, without running a query. */

import type { Catalog } from '../../../storage/catalog/catalog.ts';
import type { DynamicTable } from '../../../storage/catalog/objects.ts';
import { positionOf, type Snapshot } from '../../../storage/transactions/snapshot.ts';
import { isSuspended } from '../ddl/background.ts';

/** Remembers what follows from a snapshot's catalog alone, as the scheduler asks for it after every commit. */
export function perCatalog<T>(compute: (snapshot: Snapshot) => T): (snapshot: Snapshot) => T {
  const known = new WeakMap<Catalog, T>();
  return (snapshot) => {
    const value = known.get(snapshot.catalog) ?? compute(snapshot);
    known.set(snapshot.catalog, value);
    return value;
  };
}

const parents = perCatalog(({ catalog }) => {
  const of = (table: DynamicTable): DynamicTable[] =>
    catalog.sources(table).filter((source) => source.kind === 'dynamic table');
  return new Map(catalog.all('dynamic table').map((table) => [table.id, of(table)]));
});

export function parentsOf(snapshot: Snapshot, tableId: number): readonly DynamicTable[] {
  return parents(snapshot).get(tableId) ?? [];
}

/** `tables` and all the dynamic tables upstream of them, each listed after those that it reads. */
export function withUpstream(
  snapshot: Snapshot,
  tables: readonly DynamicTable[],
  found = new Set<DynamicTable>(),
): DynamicTable[] {
  for (const table of tables) {
    if (found.has(table)) continue;
    withUpstream(snapshot, parentsOf(snapshot, table.id), found);
    found.add(table);
  }
  return [...found];
}

export function upstreamOf(snapshot: Snapshot, table: DynamicTable): DynamicTable[] {
  return withUpstream(snapshot, parentsOf(snapshot, table.id));
}

/** Whether a refresh of this table alone could change it. */
export function isBehind(snapshot: Snapshot, table: DynamicTable): boolean {
  const position = positionOf(snapshot, table.id, 'refresh');
  if (!position || position.volatile) return position !== undefined;
  return Object.entries(position.sources).some(
    ([id, { version }]) => (snapshot.lastChange.get(Number(id)) ?? 0) > version,
  );
}

/** Whether the table, or any dynamic table upstream of it, is behind. */
export function isStale(snapshot: Snapshot, table: DynamicTable): boolean {
  return isBehind(snapshot, table) || upstreamOf(snapshot, table).some((above) => isBehind(snapshot, above));
}

/** The latest time at which the table is known to have matched its base tables, or undefined if it matches them now. */
export function currentUntil(snapshot: Snapshot, table: DynamicTable): number | undefined {
  const position = positionOf(snapshot, table.id, 'refresh');
  if (!position || !isStale(snapshot, table)) return undefined;
  const chain = withUpstream(snapshot, [table]);
  const bases = chain.flatMap((each) => snapshot.catalog.sources(each)).filter((source) => source.kind === 'table');
  // The table was current until the first write since its refresh, if the writes in memory reach back that far.
  const firsts = bases.map(({ id }) => {
    const { since = snapshot.version, writes = [] } = snapshot.recent.get(id) ?? {};
    const isComplete = since <= (position.sources[id]?.version ?? -1) || (writes[0]?.time ?? Infinity) < position.asOf;
    return isComplete ? (writes.find(({ time }) => time >= position.asOf)?.time ?? Infinity) : position.asOf;
  });
  const first = Math.min(...firsts);
  return first === Infinity || chain.some(({ id }) => positionOf(snapshot, id, 'refresh')?.volatile)
    ? position.asOf
    : first;
}

/** A suspended upstream table that is stale. Refreshing past it could mix two snapshots of a source. */
export function heldBackBy(snapshot: Snapshot, table: DynamicTable): DynamicTable | undefined {
  return upstreamOf(snapshot, table).find((above) => isSuspended(snapshot.catalog, above) && isStale(snapshot, above));
}
