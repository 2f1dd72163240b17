/** Whether a dynamic table is behind, told from memory alone. */
import { type Moment, positionOf } from '../../storage/moment.ts';
import type { DynamicTable } from '../../storage/objects.ts';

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

/** A suspended table above this one that has changes waiting. Refreshing past it could mix two moments of a source. */
export function heldBackBy(moment: Moment, table: DynamicTable): DynamicTable | undefined {
  return upstreamOf(moment, table).find((above) => above.suspended && isStale(moment, above));
}
