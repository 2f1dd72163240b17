/** A table's Iceberg metadata as the catalog gives it to a role, which may know the past only from version `since`. */

import type { IcebergSnapshot, Publication } from '../../../storage/catalog/iceberg.ts';
import { mainLineage } from '../../../storage/iceberg/metadata.ts';
import type { Snapshot } from '../../../storage/transactions/snapshot.ts';

/** Returns undefined if even the current snapshot is from before `since`. */
export function grantedSnapshots(
  { catalog, lastChange }: Snapshot,
  publication: Publication,
  since: number,
): Publication | undefined {
  const isOpen = (tableId: number, version: number): boolean =>
    version >= Math.min(since, lastChange.get(tableId) ?? 0);
  const isShown = ({ tableId, version }: IcebergSnapshot): boolean => {
    const table = catalog.find(tableId);
    const fork = table?.kind === 'table' ? table.fork : undefined;
    return isOpen(tableId, version) && (!fork || isOpen(fork.tableId, catalog.get(fork.branchId, 'branch').base));
  };
  const main = mainLineage(publication);
  if (main && !isOpen(main.tableId, main.version)) return undefined;
  const snapshots = publication.snapshots.filter((each) => each.id === main?.snapshotId || isShown(each));
  if (snapshots.length === publication.snapshots.length) return publication;
  const refs = publication.refs.filter(({ snapshotId }) => snapshots.some(({ id }) => id === snapshotId));
  return { ...publication, snapshots, refs, metadata: publication.metadata.slice(-1) };
}
