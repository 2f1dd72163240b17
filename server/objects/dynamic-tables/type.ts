import { quoteText } from '../../../parser/quote.ts';
import { dropState } from '../../../planner/incremental/refresh.ts';
import type { Schedule } from '../../../storage/catalog/objects.ts';
import type { Connectors } from '../../../storage/connectors/connectors.ts';
import { dropTables } from '../../../storage/layout/layout.ts';
import type { Store } from '../../../storage/transactions/store.ts';
import { runSteps } from '../../execution/run-steps.ts';
import { engineZone } from '../../execution/time-zone.ts';
import { isSuspended, jobOf, withSuspended } from '../ddl/background.ts';
import { columnListText, indexesText, queryText } from '../ddl/definition-text.ts';
import { publishingJobs, quiescePublishing, tableNodes } from '../iceberg/publishing.ts';
import type { ObjectType, StateQuery } from '../object-type.ts';
import { alteredColumns, isColumnChange } from '../tables/columns.ts';
import { propertiesText } from '../tables/type.ts';
import { createDynamicTable, withTableOptions } from './commands.ts';
import { RefreshJob } from './job.ts';
import type { Refresher } from './refresher.ts';
import { refit } from './replace.ts';
import { dynamicTablesView, refreshHistory } from './system-views.ts';

function scheduleText(schedule: Schedule): string {
  if (schedule.kind === 'manual') return '';
  if (schedule.kind === 'downstream' || schedule.kind === 'lag')
    return ` TARGET_LAG = ${schedule.kind === 'lag' ? quoteText(schedule.text) : 'DOWNSTREAM'}`;
  const start =
    schedule.startAt === undefined ? '' : ` START WITH ${quoteText(new Date(schedule.startAt).toISOString())}`;
  return ` REFRESH${start}${schedule.kind === 'interval' ? ` INTERVAL ${quoteText(schedule.text)}` : ''}`;
}

export function dynamicTableType(
  store: Store,
  connectors: Connectors,
  refresher: Refresher,
): ObjectType<'dynamic table'> {
  const view = dynamicTablesView(refresher);
  const state: StateQuery = [
    view,
    `name, state, lag, NOT within_target_lag AS is_late, late_cause,
      CASE state WHEN 'BLOCKED' THEN 'held back by ' || held_back_by WHEN 'FAILING' THEN last_error END AS cause`,
  ];
  return {
    create: (context, statement) => createDynamicTable(context, statement, refresher),
    setOptions: (context, table, options) => withTableOptions(context, table, options, refresher),
    unsettable: { data_retention_days: 'retentionDays' },
    alter: (context, table, alteration) =>
      isColumnChange(alteration) ? alteredColumns(context, table, alteration) : undefined,
    refit: (context, table) => refit(context, table, refresher.trinoClient),
    suspend: withSuspended,
    async dropped({ transaction }, table) {
      await transaction.run(dropTables(table));
      await runSteps(transaction, dropState(table.id));
    },
    definition: (table, catalog) =>
      `CREATE DYNAMIC TABLE ${catalog.sqlName(table)} ${columnListText(table.columns)}${scheduleText(table.schedule)} REFRESH_MODE = ${table.refreshMode} VCLUSTER = ${quoteText(table.cluster)} TIME_ZONE = ${quoteText(engineZone(table.timeZone).postgres)}${propertiesText(table, catalog)} AS ${queryText(catalog, table.query)}${indexesText(table, catalog)}`,
    listing: {
      from: 'sys.dynamic_tables',
      show: 'schema_name, name, target_lag, refresh_interval, refresh_mode, state, lag, last_error',
      facts:
        'target_lag, refresh_interval, refresh_mode, virtual_cluster, time_zone, state, data_as_of, lag, next_run, held_back_by, last_error, query',
    },
    views: { dynamic_tables: view, refresh_history: refreshHistory },
    nodes: (table, context) => tableNodes(table, context, state),
    uses: ({ query }) => ({ query, needsPrimaryKey: true }),
    runsAsOwner: false,
    background: {
      jobs(table, catalog) {
        const refreshing = {
          ...jobOf(table, catalog, { on: table, create: (wake) => new RefreshJob(store, refresher, table, wake) }),
          isDeferrable: true,
        };
        return [
          ...(isSuspended(catalog, table) ? [] : [refreshing]),
          ...publishingJobs(store, connectors, table, catalog),
        ];
      },
      quiesce: quiescePublishing,
    },
  };
}
