/** Creating, replacing and altering dynamic tables. */

import { present, SqlError, unsupported } from '../../../parser/error.ts';
import { printQuery } from '../../../parser/printing/printer.ts';
import { parseStoredExpr } from '../../../parser/queries/queries.ts';
import { call as callOf, cast, select } from '../../../parser/tree/build.ts';
import type { Option } from '../../../parser/tree/clauses.ts';
import type { CreateDynamicTable } from '../../../parser/tree/ddl.ts';
import type { Name, Query } from '../../../parser/tree/query.ts';
import { storedQuery } from '../../../planner/binder/binder.ts';
import { creationTarget, type NameScope, resolve } from '../../../planner/catalog/names.ts';
import { Options, readDuration } from '../../../planner/catalog/options.ts';
import { explainRefresh } from '../../../planner/incremental/explain.ts';
import { planRefresh, type RefreshPlan } from '../../../planner/incremental/refresh.ts';
import { columnsFromQuery } from '../../../planner/writes/columns.ts';
import type { DynamicTable, Schedule, StoredTable } from '../../../storage/catalog/objects.ts';
import type { FeedPosition } from '../../../storage/catalog/positions.ts';
import { UTC } from '../../../storage/engine/engine.ts';
import { createTables } from '../../../storage/layout/layout.ts';
import { DAY_MS } from '../../../storage/retention.ts';
import { currentPosition } from '../../../storage/transactions/commit-log.ts';
import { ALL_HISTORY } from '../../../storage/transactions/overwrites.ts';
import { positionOf, type Snapshot } from '../../../storage/transactions/snapshot.ts';
import type { Completion } from '../../execution/context.ts';
import { planRows } from '../../execution/explain.ts';
import { engineZone } from '../../execution/time-zone.ts';
import { create } from '../ddl/create.ts';
import { clusterName, impliedZone, zoneOption } from '../ddl/options.ts';
import { definitionBinder } from '../ddl/stored-expressions.ts';
import { withFormat } from '../iceberg/properties.ts';
import type { DdlContext } from '../object-type.ts';
import { TABLE_PROPERTIES, tableProperties } from '../tables/commands.ts';
import { targetIn } from './refresh-group.ts';
import { planInUse, refreshTable } from './refresh-table.ts';
import type { Refresher } from './refresher.ts';
import { hasSameQuery, replacing, reshaped } from './replace.ts';
import { isStale, withUpstream } from './staleness.ts';

const SHORTEST_PERIOD_MS = 100;
const RULES = {
  ...TABLE_PROPERTIES,
  known: [
    ...TABLE_PROPERTIES.known,
    'target_lag',
    'refresh_interval',
    'refresh_start',
    'refresh_mode',
    'vcluster',
    'time_zone',
  ],
} as const;
type RefreshOptions = Options<(typeof RULES.known)[number]>;
type RefreshSettings = Pick<DynamicTable, 'schedule' | 'refreshMode' | 'cluster' | 'comment' | 'retentionDays'>;

async function startOf(context: DdlContext, options: RefreshOptions): Promise<number | undefined> {
  const text = options.text('refresh_start');
  if (text === undefined) return undefined;
  const binder = definitionBinder(context, context.transaction.catalog);
  const query = await binder.query(select([callOf('epoch_ms', cast(await parseStoredExpr(text), 'TIMESTAMPTZ'))]));
  const [row] = binder.sources.length > 0 ? [] : await context.transaction.rows(printQuery(query));
  if (typeof row?.epoch_ms !== 'bigint') throw options.invalid('refresh_start', 'must be a time that reads no table');
  return Number(row.epoch_ms);
}

async function scheduleOf(context: DdlContext, options: RefreshOptions): Promise<Schedule | undefined> {
  const [lag, interval, startAt] = [
    options.text('target_lag'),
    options.text('refresh_interval'),
    await startOf(context, options),
  ];
  if (lag !== undefined && (interval ?? startAt) !== undefined)
    throw options.invalid('target_lag', 'and a REFRESH clause exclude each other');
  const text = lag ?? interval;
  if (text === undefined) return startAt === undefined ? undefined : { kind: 'once', startAt };
  if (text.toLowerCase() === 'none' && startAt === undefined) return { kind: 'manual' };
  if (lag?.toLowerCase() === 'downstream') return { kind: 'downstream' };
  const milliseconds = readDuration(text) ?? 0;
  if (milliseconds < SHORTEST_PERIOD_MS || milliseconds > 366 * DAY_MS) {
    throw options.invalid(
      lag === undefined ? 'refresh_interval' : 'target_lag',
      `must be a time from ${SHORTEST_PERIOD_MS} milliseconds to 366 days, such as '1 minute'`,
    );
  }
  return lag === undefined ? { kind: 'interval', milliseconds, text, startAt } : { kind: 'lag', milliseconds, text };
}

async function settingsOf(
  context: DdlContext,
  options: RefreshOptions,
  old: RefreshSettings,
): Promise<RefreshSettings> {
  return {
    ...tableProperties(options, old),
    schedule: (await scheduleOf(context, options)) ?? old.schedule,
    refreshMode: options.choice('refresh_mode', ['AUTO', 'INCREMENTAL', 'FULL']) ?? old.refreshMode,
    cluster: clusterName(context.names(context.transaction.catalog), options.text('vcluster'), old.cluster),
  };
}

function checkMode({ refreshMode }: RefreshSettings, { incremental }: RefreshPlan): void {
  if (typeof incremental !== 'string' || refreshMode !== 'INCREMENTAL') return;
  throw new SqlError('feature_not_supported', `the query cannot be refreshed incrementally: it uses ${incremental}`, {
    hint: 'Use REFRESH_MODE = AUTO.',
  });
}

/** A replacement is built inside the transaction, so readers see the old rows until it commits, and if it fails. */
export async function createDynamicTable(
  context: DdlContext,
  statement: CreateDynamicTable,
  refresher: Refresher,
): Promise<Completion> {
  const { transaction } = context;
  const run = { startedAt: Date.now(), trigger: 'MANUAL' as const, waitedMs: 0, remoteIds: [] };
  const options: RefreshOptions = new Options(statement.options, RULES, context.notice);
  const zone = zoneOption(options);
  const settings = await settingsOf(context, options, {
    schedule: { kind: 'manual' },
    refreshMode: 'AUTO',
    cluster: context.cluster,
  });
  // A bad name or a missing privilege is refused before any upstream table is refreshed.
  creationTarget(context.names(transaction.catalog), statement, 'dynamic table');
  let upstream: DynamicTable[] = [];
  if (!transaction.started) {
    const binder = definitionBinder(context, transaction.catalog);
    await binder.query(statement.query).catch(() => {});
    upstream = withUpstream(
      transaction.snapshot,
      binder.sources.flatMap((source) =>
        source.kind === 'table' && source.table.kind === 'dynamic table' ? [source.table] : [],
      ),
    );
  }
  // Upstream tables are first refreshed to one snapshot, unless one is suspended or the transaction has its snapshot.
  const pulled = upstream.some((table) => table.suspended) ? [] : upstream;
  const usesTrino = transaction.catalog.clusterOf(settings).trino !== undefined;
  if (usesTrino) transaction.configure({ isPublishBarrier: true });
  const how = { trigger: run.trigger, signal: transaction.signal, usesTrino };
  await transaction.acquire(ALL_HISTORY, 'shared');
  await refresher.atOneSnapshot(pulled, how, async (cut) => {
    const created = await create(context, statement, 'dynamic table', async (catalog, identity, old) => {
      const binder = definitionBinder(context, catalog, 'a dynamic table');
      const plan = await planRefresh(binder, await binder.query(statement.query), identity.id);
      checkMode(settings, plan);
      const columns = columnsFromQuery(await binder.declaredColumnsOf(plan.bound.query), statement.columns);
      const key =
        typeof plan.incremental === 'string' ? [] : plan.incremental.key.map((index) => present(columns[index]).id);
      const { engine } = zone ?? impliedZone(context, old && engineZone(old.timeZone));
      const fresh: DynamicTable = {
        kind: 'dynamic table',
        ...identity,
        ...settings,
        suspended: false,
        timeZone: engine === UTC ? undefined : engine,
        materialized: statement.materialized || undefined,
        columns,
        key,
        ...storedQuery(statement, binder),
      };
      const object = await withFormat(
        context,
        catalog,
        old ? await replacing(context, old, fresh) : fresh,
        statement.options,
        old,
      );
      const unchanged = old !== undefined && hasSameQuery(old, object);
      return { object: unchanged ? { ...object, query: old.query, key: old.key } : object, plan, old, unchanged };
    });
    if (!created || created.unchanged) return;
    const { object, plan, old } = created;
    if (typeof plan.incremental === 'string' && object.refreshMode === 'AUTO')
      context.notice(`every refresh will be FULL, because the query uses ${plan.incremental}`);
    const stale =
      pulled.length > 0
        ? undefined
        : plan.sourceIds
            .map((id) => transaction.catalog.stored(id))
            .find((source) => source.kind === 'dynamic table' && isStale(transaction.snapshot, source));
    if (stale && plan.sourceIds.length > 1) {
      const message = `${transaction.catalog.fullName(stale)} could not be refreshed first, so the new table shows it at an earlier moment than its other sources`;
      context.notice({ severity: 'WARNING', message, hint: 'The next refresh that includes it puts that right.' });
    }
    for (const index of old?.indexes ?? [])
      if (!object.indexes?.includes(index))
        context.notice(`index "${index.name}" is dropped, as a column of it is gone or can no longer be indexed`);
    if (!old) await transaction.run(createTables(object));
    const table = old ? await reshaped(transaction, old, object) : object;
    const target = (source: StoredTable): FeedPosition =>
      pulled.length > 0 ? targetIn(cut, source) : currentPosition(transaction, source);
    await refreshTable(transaction, {
      table,
      plan,
      target,
      asOf: cut.time,
      run,
      trinoClient: refresher.trinoClient,
      force: old && 'the query was replaced',
    });
  });
  return { tag: statement.materialized ? 'CREATE MATERIALIZED VIEW' : 'CREATE DYNAMIC TABLE' };
}

export async function withTableOptions(
  context: DdlContext,
  table: DynamicTable,
  given: readonly Option[],
  refresher: Refresher,
): Promise<DynamicTable> {
  const options: RefreshOptions = new Options(given, RULES, context.notice);
  const zone = zoneOption(options);
  if (zone && zone.engine !== (table.timeZone ?? UTC))
    throw unsupported("changing a dynamic table's time zone with ALTER", {
      hint: 'Use CREATE OR REPLACE with TIME_ZONE, which computes its rows again.',
    });
  const settings = await settingsOf(context, options, table);
  checkMode(settings, await refresher.plan(context.transaction.catalog, table));
  return withFormat(context, context.transaction.catalog, { ...table, ...settings }, given, table);
}

export async function explainQuery(
  names: NameScope,
  name: Name,
  verbose: boolean,
  refresher: Refresher,
  snapshot: Snapshot,
): Promise<Query> {
  const { catalog } = names;
  const table = names.access.requireOwner(resolve(names, name, 'dynamic table'));
  const plan = await refresher.plan(catalog, table);
  const lines = explainRefresh(
    table,
    plan,
    planInUse(table, plan, positionOf(snapshot, table.id, 'refresh')?.costs),
    catalog.sources(table),
    verbose,
  );
  return planRows(lines);
}
