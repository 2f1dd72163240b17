/** What the mirror cannot know by itself: sizes, row counts and sessions. Each is gathered only for a query that names it. */

import { stat } from 'node:fs/promises';
import { quoteText } from '../../parser/quote.ts';
import type { CatalogQuery } from '../../parser/tree/statement.ts';
import type { AccessControl } from '../../planner/catalog/access-control.ts';
import { type Catalog, DATABASE } from '../../storage/catalog/catalog.ts';
import { databasePath } from '../../storage/engine/engine.ts';
import { historyTable, liveTable } from '../../storage/layout/layout.ts';
import type { LockWait } from '../../storage/transactions/locks.ts';
import type { Transaction } from '../../storage/transactions/transaction.ts';
import { describeWait } from '../execution/lock-waits.ts';
import { type Activity, shownQuery } from '../session/activity.ts';
import { oidOf, roleOid } from './mirror.ts';

const BLOCK_BYTES = 262_144;
const DATABASE_OID = 5;

export interface TableSize {
  readonly rows: number;
  readonly bytes?: number;
  /** The bytes of the table together with its history. */
  readonly total?: number;
}

/** SQL for a table's size: the blocks that it uses, plus eight bytes for each value that is not yet in a block. */
function bytesOf(physical: string): string {
  return `(SELECT ${BLOCK_BYTES} * len(list_distinct(flatten(coalesce(list(list_append(additional_block_ids, block_id)) FILTER (WHERE block_id >= 0), []))))
    + 8 * coalesce(sum(count) FILTER (WHERE NOT persistent AND segment_type <> 'VALIDITY'), 0) FROM pragma_storage_info(${quoteText(physical)}))`;
}

/** The sizes of tables by OID, if the query asks for sizes or row counts. */
export async function measureTables(
  transaction: Transaction,
  { names, text }: CatalogQuery,
): Promise<Record<number, TableSize>> {
  const wantsSizes = names.some((name) => /^pg_\w*(relation|table)_size$|^relpages$/.test(name));
  const wantsRows =
    names.some((name) => /^reltuples$|^pg_stat_\w+_tables$/.test(name)) ||
    (names.includes('pg_class') && text.includes('*'));
  const measures: Record<number, TableSize> = {};
  if (!wantsSizes && !wantsRows) return measures;
  await transaction.start();
  for (const table of transaction.catalog.all('table', 'dynamic table')) {
    const sizes = wantsSizes
      ? `, ${bytesOf(liveTable(table))} AS live, ${bytesOf(historyTable(table))} AS history`
      : '';
    const [{ n, live = 0, history = 0 } = {}] = await transaction.rows(
      `SELECT (SELECT count(*) FROM ${liveTable(table)}) AS n${sizes}`,
    );
    measures[oidOf(table)] = { rows: Number(n), bytes: Number(live), total: Number(live) + Number(history) };
  }
  return measures;
}

export async function databaseBytes(dataDir: string, { names }: CatalogQuery): Promise<number | undefined> {
  if (!names.includes('pg_database_size')) return undefined;
  const files = await Promise.allSettled(['', '.wal'].map((suffix) => stat(databasePath(dataDir) + suffix)));
  return files.reduce((sum, file) => sum + (file.status === 'fulfilled' ? file.value.size : 0), 0);
}

/** Only a superuser may stop a superuser's session. */
export function mayStop(catalog: Catalog, access: AccessControl, { user }: Activity): boolean {
  return access.isSuperuser || (access.actsAs(user) && !catalog.role(user)?.superuser);
}

/** The rows of pg_stat_activity. What another role is doing is hidden, as in Postgres. */
export function sessionFacts(
  catalog: Catalog,
  access: AccessControl,
  sessions: readonly Activity[],
  waits: readonly LockWait[],
  { names }: CatalogQuery,
): object {
  const wanted = names.some((name) => /^pg_(stat_activity|cancel_backend|terminate_backend)$/.test(name))
    ? sessions
    : [];
  const time = (at: number | undefined): Date | undefined => (at === undefined ? undefined : new Date(at));
  const activity = wanted.map((session) => {
    const [role, wait] = [catalog.role(session.user), waits.find(({ locker }) => locker.pid === session.pid)];
    const open = {
      datid: DATABASE_OID,
      datname: DATABASE,
      pid: session.pid,
      usesysid: role && roleOid(role),
      usename: session.user,
      application_name: session.application,
    };
    if (!access.actsAs(session.user)) return { ...open, query: '<insufficient privilege>' };
    return {
      ...open,
      client_addr: session.address,
      client_port: session.port,
      backend_start: time(session.startedAt),
      xact_start: time(session.transactionAt),
      query_start: time(session.queryAt),
      state_change: time(session.changedAt),
      wait_event_type: wait ? 'Lock' : session.remote && 'Trino',
      wait_event: wait ? describeWait(wait, catalog, access) : session.remote,
      state: session.state,
      query: shownQuery(session.query),
      backend_type: 'client backend',
    };
  });
  return {
    activity,
    blockers: Object.fromEntries(
      waits.map(({ locker, blockers }) => [locker.pid, `{${blockers.map(({ pid = 0 }) => pid)}}`]),
    ),
    stoppable: Object.fromEntries(wanted.map((session) => [session.pid, mayStop(catalog, access, session)])),
  };
}
