/** The `sys` views of Iceberg tables and of branches. */
import { partitionsText } from '../../../planner/iceberg/partitions.ts';
import { MAIN } from '../../../storage/catalog/catalog.ts';
import type { IcebergSnapshot, Publication } from '../../../storage/catalog/iceberg.ts';
import type { StoredTable } from '../../../storage/catalog/objects.ts';
import { mainLineage } from '../../../storage/iceberg/metadata.ts';
import { META } from '../../../storage/layout/layout.ts';
import { positionOf } from '../../../storage/transactions/snapshot.ts';
import { waitingSince } from '../node-figures.ts';
import {
  ID,
  listView,
  NAME,
  rowsOf,
  rowsOfOwners,
  SCHEMA_NAME,
  type SystemView,
  storedView,
  timeOf,
  typesOf,
  type ViewColumns,
  type ViewContext,
  visible,
} from '../system-view.ts';
import { isCurrent } from './lag.ts';

function icebergTablesIn(observed: ViewContext, only?: Pick<StoredTable, 'id'>): StoredTable[] {
  return visible(observed, 'table', 'dynamic table').filter(
    (table) => table.iceberg && observed.access.holds(table, 'SELECT') && table.id === (only ?? table).id,
  );
}

function publicationOf({ iceberg }: StoredTable, { snapshot }: ViewContext): Publication | undefined {
  return positionOf(snapshot, iceberg?.id, 'iceberg');
}

function headSnapshot(table: StoredTable, observed: ViewContext): IcebergSnapshot | undefined {
  const publication = publicationOf(table, observed);
  return publication?.snapshots.find(({ id }) => id === mainLineage(publication)?.snapshotId);
}

function total(key: string): ViewColumns<StoredTable>[string] {
  return ['BIGINT', (table, observed) => headSnapshot(table, observed)?.summary[`total-${key}`]];
}

const TABLE: ViewColumns<StoredTable> = {
  schema_name: SCHEMA_NAME,
  table_name: NAME,
  metadata_location: ['VARCHAR', (table, observed) => publicationOf(table, observed)?.metadata.at(-1)?.path],
  state: [
    'VARCHAR',
    (table, observed) => {
      if (table.iceberg?.paused) return 'PAUSED';
      if (observed.job(table.iceberg?.id)?.error) return 'FAILING';
      return isCurrent(observed.snapshot, table, publicationOf(table, observed)) ? 'CURRENT' : 'BEHIND';
    },
  ],
  last_error: ['VARCHAR', ({ iceberg }, { job }) => job(iceberg?.id)?.error],
  snapshot_id: ['BIGINT', (table, observed) => headSnapshot(table, observed)?.id],
  published_version: ['BIGINT', (table, observed) => headSnapshot(table, observed)?.version],
  published_at: ['TIMESTAMPTZ', (table, observed) => timeOf(headSnapshot(table, observed)?.time)],
  partitioned_by: ['VARCHAR', (table) => partitionsText(table) || null],
  data_files: total('data-files'),
  delete_files: total('delete-files'),
  size_bytes: total('files-size'),
};

/** The lag is the age of the oldest commit that Iceberg lacks. */
export const icebergTables = storedView(
  { ...typesOf(TABLE), lag: ['INTERVAL', waitingSince('oldest')] },
  (observed) => `(${rowsOf(icebergTablesIn(observed), { ...TABLE, own_table: ID }, observed)}),
    LATERAL (SELECT min(time) AS oldest FROM ${META.commits} WHERE table_id = own_table AND version > coalesce(published_version, 0))`,
);

const OF_TABLE: ViewColumns<{ readonly table: StoredTable }> = {
  schema_name: ['VARCHAR', ({ table }, { catalog }) => catalog.schemaName(table)],
  table_name: ['VARCHAR', ({ table }) => table.name],
};
const BRANCH: ViewColumns<{ readonly branchId: number }>[string] = [
  'VARCHAR',
  ({ branchId }, { catalog }) => (branchId === 0 ? MAIN : catalog.find(branchId)?.name),
];

export function snapshotsOf(only?: Pick<StoredTable, 'id'>): SystemView {
  return listView<IcebergSnapshot & { table: StoredTable }>(
    (observed) =>
      icebergTablesIn(observed, only).flatMap((table) =>
        (publicationOf(table, observed)?.snapshots ?? []).map((published) => ({ table, ...published })),
      ),
    {
      ...OF_TABLE,
      committed_at: ['TIMESTAMPTZ', ({ time }) => timeOf(time)],
      snapshot_id: ID,
      parent_id: ['BIGINT', ({ parentId }) => parentId],
      operation: ['VARCHAR', ({ summary }) => summary.operation],
      branch: BRANCH,
      version: ['BIGINT', ({ version }) => version],
      manifest_list: ['VARCHAR', ({ list }) => list],
      summary: ['JSON', ({ summary }) => JSON.stringify(summary)],
    },
  );
}

/** The files of each ref's newest snapshot that has files of its own. */
export function filesOf(only?: Pick<StoredTable, 'id'>): SystemView {
  return storedView(
    {
      schema_name: 'VARCHAR',
      table_name: 'VARCHAR',
      branch: 'VARCHAR',
      content: ['VARCHAR', "CASE content WHEN 'deletes' THEN 'POSITION_DELETES' ELSE upper(content) END"],
      file_path: ['VARCHAR', 'path'],
      partition: ['VARCHAR', "nullif(details ->> 'shownPartition', '')"],
      record_count: ['BIGINT', 'records'],
      file_size_in_bytes: ['BIGINT', 'size'],
      snapshot_id: ['BIGINT', "details ->> 'snapshotId'"],
    },
    (observed) => {
      const lines = icebergTablesIn(observed, only).flatMap((table) =>
        (publicationOf(table, observed)?.lines ?? []).map((line) => ({ table, ...line })),
      );
      const names = rowsOf(lines, { line: ID, ...OF_TABLE, branch: BRANCH }, observed);
      return `${rowsOfOwners(META.icebergFiles, 'line', lines)} JOIN (${names}) USING (line) WHERE removed IS NULL AND content <> 'list' ORDER BY file`;
    },
  );
}
