/** Whether a dynamic table is behind, told from memory alone. */

import type { DynamicTable } from '../../../storage/catalog/objects.ts';
import { positionOf, type Snapshot } from '../../../storage/transactions/snapshot.ts';
import { isSuspended } from '../ddl/background.ts';

function parentsOf(snapshot: Snapshot, tableId: number): DynamicTable[] {
  const sources = Object.keys(positionOf(snapshot, tableId, 'refresh')?.sources ?? {}).map((id) =>
    snapshot.catalog.find(Number(id)),
  );
  return sources.filter((source) => source?.kind === 'dynamic table');
}

/** The dynamic tables among `tables` and above them, each after all that it reads. */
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

/** Whether it, or any dynamic table above it, is behind. */
export function isStale(snapshot: Snapshot, table: DynamicTable): boolean {
  return isBehind(snapshot, table) || upstreamOf(snapshot, table).some((above) => isBehind(snapshot, above));
}

/** The latest time at which the table is known to have matched its base tables, or undefined if it matches them now. */
export function currentUntil(snapshot: Snapshot, table: DynamicTable): number | undefined {
  const position = positionOf(snapshot, table.id, 'refresh');
  if (!position || !isStale(snapshot, table)) return undefined;
  const chain = withUpstream(snapshot, [table]);
  const bases = chain.flatMap((each) => snapshot.catalog.sources(each)).filter((source) => source.kind === 'table');
  // It stayed right until the first write since its refresh, if the writes in memory reach back that far.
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

/** A suspended table above this one that has changes waiting. Refreshing past it could mix two moments of a source. */
export function heldBackBy(snapshot: Snapshot, table: DynamicTable): DynamicTable | undefined {
  return upstreamOf(snapshot, table).find((above) => isSuspended(snapshot.catalog, above) && isStale(snapshot, above));
}
