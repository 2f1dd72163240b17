/** Tells whether a table's published Iceberg form is behind the table. */

import { fileLayout } from '../../../planner/iceberg/schema.ts';
import type { BranchLineage, IcebergSchema, IcebergSnapshot, Publication } from '../../../storage/catalog/iceberg.ts';
import type { StoredTable } from '../../../storage/catalog/objects.ts';
import { fitsPresentColumns } from '../../../storage/layout/past-values.ts';
import { isExpired, readWindow } from '../../../storage/transactions/commit-log.ts';
import { horizonOf, type Snapshot } from '../../../storage/transactions/snapshot.ts';
import type { Transaction } from '../../../storage/transactions/transaction.ts';

/** What a ref should show: a table or its fork, at `version` or else as it is now. */
export interface RefTarget {
  readonly branchId: number;
  readonly name: string;
  readonly tableId: number;
  readonly version?: number;
}

/** The refs that a table's branches need. A branch whose values may not fit the table's current schema gets none. */
export function branchTargets({ catalog }: Snapshot, table: StoredTable): RefTarget[] {
  return (table.kind === 'table' ? catalog.all('branch') : []).flatMap(({ id, name, base }) => {
    const fork = catalog.fork(id, table.id);
    if (!fork && !fitsPresentColumns(table, base)) return [];
    return { branchId: id, name, tableId: fork?.id ?? table.id, version: fork ? undefined : base };
  });
}

const schemas = new WeakMap<
  StoredTable,
  { readonly known: IcebergSchema | undefined; readonly wanted: IcebergSchema }
>();

/** The current schema if the table still has it, and otherwise the next one. */
export function schemaOf(
  table: StoredTable,
  publication: Pick<Publication, 'schemas' | 'fieldIds' | 'lastFieldId'>,
): IcebergSchema {
  const [known, cached] = [publication.schemas.at(-1), schemas.get(table)];
  if (cached && cached.known === known) return cached.wanted;
  const fields = fileLayout(table, publication).columns.map(({ field }) => field);
  const isSame = known && JSON.stringify(known.fields) === JSON.stringify(fields);
  const wanted: IcebergSchema = isSame
    ? known
    : { type: 'struct', 'schema-id': (known?.['schema-id'] ?? -1) + 1, fields };
  schemas.set(table, { known, wanted });
  return wanted;
}

export function lineageOf(
  { lines }: Publication,
  { branchId, tableId }: Pick<RefTarget, 'branchId' | 'tableId'>,
): BranchLineage | undefined {
  return lines.find((lineage) => lineage.branchId === branchId && lineage.tableId === tableId);
}

export function isReached(
  snapshot: Snapshot,
  table: StoredTable,
  publication: Publication,
  target: Omit<RefTarget, 'name'>,
): boolean {
  const { branchId, tableId, version } = target;
  const id =
    branchId === 0
      ? lineageOf(publication, target)?.snapshotId
      : publication.refs.find((ref) => ref.branchId === branchId)?.snapshotId;
  const published = publication.snapshots.find((each) => each.id === id);
  if (published?.tableId !== tableId || published.schemaId !== schemaOf(table, publication)['schema-id']) return false;
  return (
    version !== undefined || (snapshot.lastChange.get(tableId) ?? 0) <= (lineageOf(publication, target)?.version ?? 0)
  );
}

/** Whether main and the branches are fully published. A branch older than the table's history is left out. */
export function isCurrent(snapshot: Snapshot, table: StoredTable, publication: Publication | undefined): boolean {
  const targets = branchTargets(snapshot, table);
  const readable = targets.filter(({ version = Infinity }) => version >= horizonOf(snapshot, table.id).version);
  return (
    publication?.refs.every((ref) => targets.some(({ branchId }) => branchId === ref.branchId)) === true &&
    [{ branchId: 0, tableId: table.id }, ...readable].every((target) => isReached(snapshot, table, publication, target))
  );
}

/** A snapshot of main's that shows the table at a version, with the columns that it has now. */
export async function snapshotShowing(
  transaction: Transaction,
  table: StoredTable,
  publication: Publication,
  version: number,
): Promise<IcebergSnapshot | undefined> {
  const published = publication.snapshots.findLast((each) => each.branchId === 0 && each.version <= version);
  if (published?.schemaId !== schemaOf(table, publication)['schema-id'] || isExpired(transaction, table, published))
    return undefined;
  const { changed } = await readWindow(transaction, { table, from: { version: published.version }, to: { version } });
  return changed ? undefined : published;
}
