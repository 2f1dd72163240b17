/** The `sys` views of dynamic tables and their refreshes. */
import { quoteText } from '../../parser/quote.ts';
import { DATABASE } from '../../storage/catalog.ts';
import { META } from '../../storage/layout.ts';
import { positionOf } from '../../storage/moment.ts';
import type { DynamicTable } from '../../storage/objects.ts';
import { isStale } from '../refresh/staleness.ts';
import { listView, NAME, type Observed, PROVENANCE, rowsOf, SCHEMA_NAME, storedView, timeOf } from './view.ts';

function dataAsOf(table: DynamicTable, { moment }: Observed): number | undefined {
  return isStale(moment, table) ? positionOf(moment, table.id, 'refresh')?.asOf : Date.now();
}

export const dynamicTables = listView((catalog) => catalog.all('dynamic table'), {
  schema_name: SCHEMA_NAME,
  name: NAME,
  target_lag: [
    'VARCHAR',
    ({ schedule }) => (schedule.kind === 'lag' ? schedule.text : schedule.kind === 'downstream' ? 'DOWNSTREAM' : null),
  ],
  refresh_interval: ['VARCHAR', ({ schedule }) => (schedule.kind === 'interval' ? schedule.text : null)],
  refresh_mode: ['VARCHAR', (table) => table.refreshMode],
  virtual_cluster: ['VARCHAR', (table) => table.cluster],
  is_suspended: ['BOOLEAN', (table) => table.suspended],
  data_as_of: ['TIMESTAMPTZ', (table, observed) => timeOf(dataAsOf(table, observed))],
  last_error: ['VARCHAR', (table, { job }) => job(table.id)?.error],
  query: ['VARCHAR', (table) => table.query.text],
  ...PROVENANCE,
});

function sourceTables(table: DynamicTable, { catalog }: Observed): string {
  return JSON.stringify(
    catalog
      .sources(table)
      .map((source) => ({ workspace: DATABASE, schema: catalog.schemaName(source), table_name: source.name })),
  );
}

/** Singdata's columns, in its order, and then the reason for the mode. */
export const refreshHistory = storedView(
  {
    workspace_name: ['VARCHAR', quoteText(DATABASE)],
    schema_name: ['VARCHAR', 'schema_name'],
    name: ['VARCHAR', 'name'],
    virtual_cluster: ['VARCHAR', 'cluster'],
    start_time: ['TIMESTAMPTZ', 'start_time'],
    end_time: ['TIMESTAMPTZ', 'end_time'],
    duration: ['INTERVAL', 'end_time - start_time'],
    state: ['VARCHAR', "CASE WHEN error IS NULL THEN 'SUCCEED' ELSE 'FAILED' END"],
    refresh_trigger: ['VARCHAR', 'trigger'],
    suspended_reason: ['VARCHAR', 'NULL'],
    refresh_mode: ['VARCHAR', 'mode'],
    error_message: ['VARCHAR', 'error'],
    source_tables: ['MAP(VARCHAR, VARCHAR)[]', 'sources'],
    stats: ['MAP(VARCHAR, VARCHAR)', "MAP {'rows_inserted': inserted, 'rows_deleted': deleted}"],
    completion_target: ['VARCHAR', 'NULL'],
    job_id: ['VARCHAR', 'run_id'],
    refresh_mode_reason: ['VARCHAR', 'reason'],
  },
  (observed) => {
    const tables = rowsOf(
      observed.catalog.all('dynamic table'),
      {
        object_id: ['BIGINT', (table) => table.id],
        schema_name: SCHEMA_NAME,
        name: NAME,
        cluster: ['VARCHAR', (table) => table.cluster],
        sources: ['JSON', sourceTables],
      },
      observed,
    );
    return `${META.runs} JOIN (${tables}) USING (object_id)`;
  },
);
