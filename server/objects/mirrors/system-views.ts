import { isMirrored, type MirroredTable } from '../../../storage/catalog/catalog.ts';
import { sourceName } from '../../../storage/connectors/postgres/source-tables.ts';
import type { ReplicationStatus } from '../../scheduler/scheduler.ts';
import { listView, NAME, nameOf, SCHEMA_NAME, timeOf, type ViewContext, visible } from '../system-view.ts';

function progressOf(
  { id, mirror }: MirroredTable,
  { job }: ViewContext,
): { rows: number; estimatedRows: number } | undefined {
  return job(mirror.pipeId)?.replication?.copy?.tables.get(id);
}

/** Says what a copy is doing, and how many rows it has fetched. The total is the source's own estimate. */
export function copyText({ activity, tables }: NonNullable<ReplicationStatus['copy']>): string {
  const all = [...tables.values()];
  const rows = all.reduce((sum, each) => sum + each.rows, 0);
  const total = all.reduce((sum, each) => sum + Math.max(each.rows, each.estimatedRows), 0);
  return all.length > 0 ? `${activity}: ${rows} of about ${Math.round(total)} rows fetched` : activity;
}

export const mirroredTables = listView((context) => visible(context, 'table').filter(isMirrored), {
  schema_name: SCHEMA_NAME,
  table_name: NAME,
  pipe_name: ['VARCHAR', ({ mirror }, context) => nameOf(mirror.pipeId, context)],
  source_table: ['VARCHAR', ({ mirror }) => sourceName(mirror.source)],
  state: [
    'VARCHAR',
    (table, context) => (progressOf(table, context) ? 'COPYING' : table.mirror.copied ? 'COPIED' : 'WAITING'),
  ],
  rows_fetched: ['BIGINT', (table, context) => progressOf(table, context)?.rows],
  rows_estimated: ['BIGINT', (table, context) => progressOf(table, context)?.estimatedRows],
  last_copy_time: ['TIMESTAMPTZ', ({ mirror }) => timeOf(mirror.copied?.at)],
  last_copy_reason: ['VARCHAR', ({ mirror }) => mirror.copied?.reason],
});
