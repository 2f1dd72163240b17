/** Creating and altering dynamic tables. */
import { present, SqlError, unsupported } from '../../parser/error.ts';
import type { Alteration, CreateDynamicTable } from '../../parser/statement.ts';
import { columnsFromQuery } from '../../planner/columns.ts';
import { planRefresh } from '../../planner/incremental/refresh.ts';
import { Options, readDuration } from '../../planner/options.ts';
import { currentPosition } from '../../storage/commit-log.ts';
import { createTables } from '../../storage/layout.ts';
import type { DynamicTable, Schedule } from '../../storage/objects.ts';
import { refreshTable } from '../refresh/refresh-table.ts';
import type { Call, Completion } from './call.ts';
import { create } from './create.ts';
import { definitionBinder, storedQuery, TABLE_PROPERTIES, tableProperties } from './tables.ts';

const SHORTEST_PERIOD_MS = 100;
const RULES = {
  ...TABLE_PROPERTIES,
  known: [...TABLE_PROPERTIES.known, 'target_lag', 'refresh_interval', 'refresh_mode', 'vcluster'],
} as const;
type TableOptions = Options<(typeof RULES.known)[number]>;

function scheduleOf(options: TableOptions): Schedule | undefined {
  const [lag, interval] = [options.text('target_lag'), options.text('refresh_interval')];
  if (lag !== undefined && interval !== undefined)
    throw options.invalid('target_lag', 'and REFRESH INTERVAL exclude each other');
  const text = lag ?? interval;
  if (text === undefined) return undefined;
  if (lag?.toLowerCase() === 'downstream') return { kind: 'downstream' };
  const milliseconds = readDuration(text) ?? 0;
  if (milliseconds < SHORTEST_PERIOD_MS) {
    throw options.invalid(
      lag === undefined ? 'refresh_interval' : 'target_lag',
      `must be a time of ${SHORTEST_PERIOD_MS} milliseconds or more, such as '1 minute'`,
    );
  }
  return { kind: lag === undefined ? 'interval' : 'lag', milliseconds, text };
}

export async function createDynamicTable(call: Call, statement: CreateDynamicTable): Promise<Completion> {
  const { transaction } = call;
  const startedAt = Date.now();
  const options = new Options(statement.options, RULES, call.notice);
  const settings = {
    ...tableProperties(options),
    schedule: scheduleOf(options) ?? { kind: 'manual' },
    refreshMode: options.choice('refresh_mode', ['AUTO', 'INCREMENTAL', 'FULL']) ?? 'AUTO',
    cluster: options.cluster('vcluster'),
    suspended: false,
  } as const;
  const created = await create(call, statement, 'dynamic table', async (catalog, place) => {
    const binder = definitionBinder(call, catalog);
    const plan = await planRefresh(binder, await binder.query(statement.query), place.id);
    const { incremental } = plan;
    if (typeof incremental === 'string' && settings.refreshMode === 'INCREMENTAL') {
      throw new SqlError(
        'feature_not_supported',
        `the query cannot be refreshed incrementally: it uses ${incremental}`,
        { hint: 'Use REFRESH_MODE = AUTO.' },
      );
    }
    const columns = columnsFromQuery(plan.columns, statement.columns);
    const key = typeof incremental === 'string' ? [] : incremental.key.map((index) => present(columns[index]).id);
    return {
      object: {
        kind: 'dynamic table',
        ...place,
        ...settings,
        columns,
        key,
        ...storedQuery(statement, binder),
      } as const,
      plan,
    };
  });
  if (created) {
    const { object: table, plan } = created;
    if (typeof plan.incremental === 'string' && table.refreshMode === 'AUTO')
      call.notice(`every refresh will be FULL, because the query uses ${plan.incremental}`);
    await transaction.run(createTables(table));
    await refreshTable(transaction, {
      table,
      plan,
      target: (source) => currentPosition(transaction, source),
      asOf: startedAt,
      run: { startedAt, trigger: 'MANUAL' },
    });
  }
  return { tag: 'CREATE DYNAMIC TABLE' };
}

export function alteredDynamicTable(call: Call, table: DynamicTable, alteration: Alteration): DynamicTable {
  if (alteration.kind !== 'set') return { ...table, suspended: alteration.kind === 'suspend' };
  const options: TableOptions = new Options(alteration.options, RULES, call.notice);
  if (options.text('refresh_mode')) throw unsupported('changing REFRESH_MODE');
  return {
    ...table,
    ...tableProperties(options, table),
    schedule: scheduleOf(options) ?? table.schedule,
    cluster: options.cluster('vcluster'),
  };
}
