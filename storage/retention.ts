/** Removes history and records that have passed their time. */

import { quoteRow, quoteValue } from '../parser/quote.ts';
import { isFork } from './catalog/catalog.ts';
import { isBranched } from './catalog/forks.ts';
import type { StoredTable } from './catalog/objects.ts';
import { DELETED_BY, dropTables, historyTable, META } from './layout/layout.ts';
import { moveEntries } from './layout/log-entries.ts';
import { keepExpiringRejects } from './records/warnings.ts';
import { horizonOf, positionOf, RETENTION, type Snapshot, slowestConsumer } from './transactions/snapshot.ts';
import type { Store } from './transactions/store.ts';
import { redefining, transact } from './transactions/transaction.ts';

export const DEFAULT_RETENTION_DAYS = 7;
export const DAY_MS = 86_400_000;
const DEFAULT_REJECT_DAYS = 30;
/** Loads and refreshes are remembered this long, and each object's last runs up to this number. */
const RECORD_DAYS = 7;
const RUNS_KEPT = 1000;
const SAMPLE_DAYS = 1;
/** Changes that Iceberg lacks outlast a shorter retention by this long. After that, the table is published whole. */
const UNPUBLISHED_MS = DAY_MS;

export function retentionMs(table: StoredTable): number {
  return (table.retentionDays ?? DEFAULT_RETENTION_DAYS) * DAY_MS;
}

/** The version since which a table's history is kept whatever its retention: for a fork's merge, or for a branch to read. */
function heldByBranches(snapshot: Snapshot, table: StoredTable): number {
  const { catalog } = snapshot;
  if (isFork(table)) return positionOf(snapshot, table.id, 'stream')?.feed.version ?? 0;
  const reading =
    table.kind === 'table' && catalog.find(table.id) && isBranched(catalog, table) ? catalog.all('branch') : [];
  return Math.min(snapshot.version, ...reading.filter(({ id }) => !catalog.fork(id, table.id)).map(({ base }) => base));
}

function publishedUpTo(snapshot: Snapshot, table: StoredTable): number {
  const origin = isFork(table) ? snapshot.catalog.stored(table.fork.tableId) : table;
  const lines = positionOf(snapshot, origin.iceberg?.id, 'iceberg')?.lines ?? [];
  return Math.min(
    snapshot.version,
    ...lines.filter(({ tableId }) => tableId === table.id).map(({ version }) => version),
  );
}

/** A dynamic table with no retention of its own keeps only what a consumer still needs. */
function expiry(snapshot: Snapshot, table: StoredTable, now: number): string {
  const before = new Date(now - retentionMs(table));
  const onDemand = table.kind === 'dynamic table' && table.retentionDays === undefined;
  const consumed = onDemand ? Math.min(slowestConsumer(snapshot, table.id), snapshot.version) : -1;
  return quoteRow([table.id, before, consumed, heldByBranches(snapshot, table), publishedUpTo(snapshot, table)]);
}

function trimRecords(snapshot: Snapshot, now: number): string {
  const daysAgo = (days: number): string => quoteValue(new Date(now - days * DAY_MS));
  const old = daysAgo(RECORD_DAYS);
  const tables = snapshot.catalog.physical;
  const own = tables
    .filter((table) => table.kind === 'table')
    .flatMap(({ id, rejectRetentionDays: days }) =>
      days === undefined ? [] : [`WHEN table_id = ${id} THEN ${daysAgo(days)}`],
    );
  const oldRejects = `CASE ${own.join(' ')} WHEN true THEN ${daysAgo(DEFAULT_REJECT_DAYS)} END`;
  const gone = (column: string): string =>
    `${column} NOT IN (SELECT id FROM ${META.objects} UNION ALL SELECT unnest([${tables.map(({ id }) => id)}]))`;
  return `DELETE FROM ${META.commits} WHERE version < ${snapshot.version} AND (table_id IS NULL OR ${gone('table_id')});
    DELETE FROM ${META.loads} WHERE time < ${old} OR ${gone('table_id')};
    ${keepExpiringRejects(`time < ${oldRejects}`)};
    DELETE FROM ${META.warnings} WHERE ${gone('object_id')};
    DELETE FROM ${META.rejects} WHERE time < ${oldRejects} OR ${gone('table_id')};
    DELETE FROM ${META.missedKeys} WHERE ${gone('table_id')};
    DELETE FROM ${META.samples} WHERE time < ${daysAgo(SAMPLE_DAYS)};
    DELETE FROM ${META.seenFiles} WHERE ${gone('pipe_id')};
    DELETE FROM ${META.runs} WHERE start_time < ${old} OR ${gone('object_id')} OR run_id IN (
      SELECT run_id FROM ${META.runs} QUALIFY row_number() OVER (PARTITION BY object_id ORDER BY start_time DESC) > ${RUNS_KEPT})`;
}

/** A dropped table goes for good once its retention has passed, unless an open transaction is bringing it back. */
async function purgeDropped(store: Store, signal?: AbortSignal): Promise<void> {
  const due = store.head.catalog
    .all('dropped table')
    .filter(({ id, createdAt, table }) => createdAt + retentionMs(table) <= Date.now() && !store.locks.isExclusive(id));
  if (due.length === 0) return;
  await transact(store, { signal }, async (transaction) => {
    const { doomed } = await transaction.prepare((catalog) => {
      const doomed = catalog.all('dropped table').filter(({ id }) => due.some((each) => each.id === id));
      return { doomed, locks: doomed.map(redefining) };
    });
    for (const { id, table } of doomed) {
      await transaction.run(dropTables(table));
      transaction.define(id, undefined);
    }
  });
}

/**
 * Removes expired history and records. It locks no table, so no write waits for it, but it may conflict with an ALTER
 * or a DROP. A retry leaves each table that may have been the cause to the next clean-up.
 */
export async function enforceRetention(store: Store, signal?: AbortSignal): Promise<void> {
  await purgeDropped(store, signal);
  const atStart = store.head.catalog;
  const isContested = (id: number): boolean =>
    store.locks.isExclusive(id) || store.head.catalog.find(id) !== atStart.find(id);
  let attempts = 0;
  await transact(store, { signal }, async (transaction) => {
    const isRetry = attempts++ > 0;
    await transaction.prepare(() => ({ locks: [{ id: RETENTION, mode: 'exclusive' }] }));
    await transaction.run(moveEntries(transaction.snapshot.version));
    // These are read together, as a consumer that is not yet in the head is still pinned by its transaction.
    const [head, pinned, now] = [store.head, store.oldestPinned, Date.now()];
    const tables = transaction.catalog.physical;
    const limits = tables.map((table) => expiry(head, table, now)).join(', ') || '(0, now(), 0, 0, 0)';
    const expired = await transaction.rows(`SELECT table_id, max(version) AS version, epoch_ms(max(time)) AS time
      FROM ${META.commits} JOIN (VALUES ${limits}) AS limits(table_id, before, consumed, held, published) USING (table_id)
      WHERE write_id IS NOT NULL AND version <= least(held, ${pinned}) AND (time < before OR version <= consumed)
        AND (version <= published OR time < ${quoteValue(new Date(now - UNPUBLISHED_MS))}) GROUP BY 1`);
    const horizons = Object.fromEntries(tables.map((table) => [table.id, horizonOf(transaction.snapshot, table.id)]));
    for (const row of expired) {
      const [id, version] = [Number(row.table_id), Number(row.version)];
      if (isRetry && isContested(id)) continue;
      const writes = `FROM ${META.commits} WHERE table_id = ${id} AND version <= ${version} AND write_id IS NOT NULL`;
      await transaction.run(
        `DELETE FROM ${historyTable({ id })} WHERE ${DELETED_BY} IN (SELECT write_id ${writes}); DELETE ${writes}`,
      );
      horizons[id] = { version, time: Number(row.time) };
    }
    if (expired.length > 0 || !positionOf(head, RETENTION, 'retention'))
      transaction.setPosition(RETENTION, { kind: 'retention', horizons });
    await transaction.run(trimRecords(transaction.snapshot, now));
  });
}
