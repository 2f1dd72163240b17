/** Whether a dynamic table is behind, told from memory alone. */

import type { DynamicTable } from '../../../storage/catalog/objects.ts';
import { type Moment, positionOf } from '../../../storage/transactions/snapshot.ts';

function parentsOf(moment: Moment, tableId: number): DynamicTable[] {
  const sources = Object.keys(positionOf(moment, tableId, 'refresh')?.sources ?? {}).map((id) =>
    moment.catalog.find(Number(id)),
  );
  return sources.filter((source) => source?.kind === 'dynamic table');
}

/** The dynamic tables among `tables` and above them, each after all that it reads. */
export function lineage(
  moment: Moment,
  tables: readonly DynamicTable[],
  found = new Set<DynamicTable>(),
): DynamicTable[] {
  for (const table of tables) {
    if (found.has(table)) continue;
    lineage(moment, parentsOf(moment, table.id), found);
    found.add(table);
  }
  return [...found];
}

export function upstreamOf(moment: Moment, table: DynamicTable): DynamicTable[] {
  return lineage(moment, parentsOf(moment, table.id));
}

/** Whether a refresh of this table alone could change it. */
export function isBehind(moment: Moment, table: DynamicTable): boolean {
  const position = positionOf(moment, table.id, 'refresh');
  if (!position || position.volatile) return position !== undefined;
  return Object.entries(position.sources).some(
    ([id, { version }]) => (moment.lastChange.get(Number(id)) ?? 0) > version,
  );
}

/** Whether it, or any dynamic table above it, is behind. */
export function isStale(moment: Moment, table: DynamicTable): boolean {
  return isBehind(moment, table) || upstreamOf(moment, table).some((above) => isBehind(moment, above));
}

export function isSuspended({ catalog }: Moment, table: DynamicTable): boolean {
  return table.suspended || catalog.clusterOf(table).suspended;
}

/** The latest time at which the table is known to have matched its base tables, or undefined if it matches them now. */
export function currentUntil(moment: Moment, table: DynamicTable): number | undefined {
  const position = positionOf(moment, table.id, 'refresh');
  if (!position || !isStale(moment, table)) return undefined;
  const chain = lineage(moment, [table]);
  const bases = chain.flatMap((each) => moment.catalog.sources(each)).filter((source) => source.kind === 'table');
  // It stayed right until the first write since its refresh, if the writes in memory reach back that far.
  const firsts = bases.map(({ id }) => {
    const { since = moment.version, writes = [] } = moment.recent.get(id) ?? {};
    const isComplete = since <= (position.sources[id]?.version ?? -1) || (writes[0]?.time ?? Infinity) < position.asOf;
    return isComplete ? (writes.find(({ time }) => time >= position.asOf)?.time ?? Infinity) : position.asOf;
  });
  const first = Math.min(...firsts);
  return first === Infinity || chain.some(({ id }) => positionOf(moment, id, 'refresh')?.volatile)
    ? position.asOf
    : first;
}

/** A suspended table above this one that has changes waiting. Refreshing past it could mix two moments of a source. */
export function heldBackBy(moment: Moment, table: DynamicTable): DynamicTable | undefined {
  return upstreamOf(moment, table).find((above) => isSuspended(moment, above) && isStale(moment, above));
}
