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

function icebergTablesIn(context: ViewContext, only?: Pick<StoredTable, 'id'>): StoredTable[] {
  return visible(context, 'table', 'dynamic table').filter(
    (table) => table.iceberg && context.access.holds(table, 'SELECT') && table.id === (only ?? table).id,
  );
}

function publicationOf({ iceberg }: StoredTable, { snapshot }: ViewContext): Publication | undefined {
  return positionOf(snapshot, iceberg?.id, 'iceberg');
}

function headSnapshot(table: StoredTable, context: ViewContext): IcebergSnapshot | undefined {
  const publication = publicationOf(table, context);
  return publication?.snapshots.find(({ id }) => id === mainLineage(publication)?.snapshotId);
}

function total(key: string): ViewColumns<StoredTable>[string] {
  return ['BIGINT', (table, context) => headSnapshot(table, context)?.summary[`total-${key}`]];
}

const TABLE: ViewColumns<StoredTable> = {
  schema_name: SCHEMA_NAME,
  table_name: NAME,
  metadata_location: ['VARCHAR', (table, context) => publicationOf(table, context)?.metadata.at(-1)?.path],
  state: [
    'VARCHAR',
    (table, context) => {
      if (table.iceberg?.paused) return 'PAUSED';
      if (context.job(table.iceberg?.id)?.error) return 'FAILING';
      return isCurrent(context.snapshot, table, publicationOf(table, context)) ? 'CURRENT' : 'BEHIND';
    },
  ],
  last_error: ['VARCHAR', ({ iceberg }, { job }) => job(iceberg?.id)?.error],
  snapshot_id: ['BIGINT', (table, context) => headSnapshot(table, context)?.id],
  published_version: ['BIGINT', (table, context) => headSnapshot(table, context)?.version],
  published_at: ['TIMESTAMPTZ', (table, context) => timeOf(headSnapshot(table, context)?.time)],
  partitioned_by: ['VARCHAR', (table) => partitionsText(table) || null],
  data_files: total('data-files'),
  delete_files: total('delete-files'),
  size_bytes: total('files-size'),
};

/** The lag is the age of the oldest commit that Iceberg lacks. */
export const icebergTables = storedView(
  { ...typesOf(TABLE), lag: ['INTERVAL', waitingSince('oldest')] },
  (context) => `(${rowsOf(icebergTablesIn(context), { ...TABLE, own_table: ID }, context)}),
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
    (context) =>
      icebergTablesIn(context, only).flatMap((table) =>
        (publicationOf(table, context)?.snapshots ?? []).map((published) => ({ table, ...published })),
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
    (context) => {
      const lineages = icebergTablesIn(context, only).flatMap((table) =>
        (publicationOf(table, context)?.lines ?? []).map((lineage) => ({ table, ...lineage })),
      );
      const names = rowsOf(lineages, { line: ID, ...OF_TABLE, branch: BRANCH }, context);
      return `${rowsOfOwners(META.icebergFiles, 'line', lineages)} JOIN (${names}) USING (line) WHERE removed IS NULL AND content <> 'list' ORDER BY file`;
    },
  );
}
