/** /healthz, /readyz, and /metrics, which gives Prometheus the `sys` views as its role sees them. */
import { Counter, Gauge, Registry } from 'prom-client';
import { failedWith } from '../../parser/error.ts';
import { diskUse } from '../../storage/engine/data-directory.ts';
import type { Store } from '../../storage/transactions/store.ts';
import { transact } from '../../storage/transactions/transaction.ts';
import type { OpenLocalConnection } from '../wire/listener.ts';
import type { HttpRequest, HttpResponse, Route } from './exchange.ts';
import type { Logins } from './logins.ts';
import { runScript } from './sql.ts';

/** With less than this, a checkpoint is likely to fail. */
const LEAST_FREE_BYTES = 16 * 2 ** 20;

interface MetricFamily {
  readonly from: string;
  /** By name, each label's SQL. */
  readonly labels: Readonly<Record<string, string>>;
  /** By name, each metric's SQL and its meaning. */
  readonly metrics: Readonly<Record<string, readonly [sql: string, help: string]>>;
}

const OBJECT = { schema: "coalesce(schema_name, '')", name: 'name' };
const FAMILIES: readonly MetricFamily[] = [
  {
    from: 'sys.pipeline',
    labels: { kind: 'kind', ...OBJECT },
    metrics: {
      stalled: ["(health = 'stalled')::int", '1 if the object cannot go on'],
      paused: ["(health = 'paused')::int", '1 if the object is paused or suspended'],
      warnings: [
        'warnings',
        'Files, records and columns that a pipe or a sink has passed over, and nobody has dealt with',
      ],
      lag_seconds: ['epoch(lag)', 'The age of the oldest change that the object lacks'],
      backlog_rows: ['backlog_rows', 'Rows that wait for a Kafka pipe or a sink, or in a stream'],
      backlog_files: ['backlog_files', 'Files that wait for a pipe'],
      rows_per_second: ['rows_per_second', 'Rows written, over the last 30 seconds'],
    },
  },
  {
    from: 'sys.pipes',
    labels: { ...OBJECT, name: 'pipe_name' },
    metrics: {
      pipe_loaded_rows_total: ['rows_loaded', 'Rows that the pipe has loaded'],
      pipe_rejected_rows_total: ['rows_rejected', 'Records that the pipe has kept as rejects'],
      pipe_wal_held_bytes: ['wal_held_bytes', 'WAL that PostgreSQL keeps for a mirror'],
    },
  },
  {
    from: `sys.dynamic_tables LEFT JOIN (SELECT schema_name, name, arg_max(duration, start_time) AS took FROM sys.refresh_history
      WHERE state = 'SUCCEED' AND refresh_mode <> 'NO_DATA' GROUP BY 1, 2) AS last USING (schema_name, name)`,
    labels: { kind: "'dynamic table'", ...OBJECT },
    metrics: {
      target_lag_seconds: ['target_lag_seconds', "The dynamic table's TARGET_LAG"],
      refresh_duration_seconds: ['epoch(took)', 'The time of the last refresh that had work to do'],
    },
  },
  {
    from: `(SELECT 'stream' AS kind, schema_name, name, is_stale, stale_after FROM sys.streams
      UNION ALL SELECT 'sink', schema_name, name, is_stale, stale_after FROM sys.sinks) AS consumers`,
    labels: { kind: 'kind', ...OBJECT },
    metrics: {
      expires_in_seconds: [
        'CASE WHEN is_stale OR stale_after < now() THEN 0 ELSE epoch(stale_after - now()) END',
        'Time until the oldest change that waits for a stream or a sink expires',
      ],
    },
  },
  {
    from: 'sys.server',
    labels: {},
    metrics: {
      commits_total: ['version', 'Transactions committed'],
      sessions: ['sessions', 'Open sessions'],
      oldest_transaction_seconds: ['epoch(oldest_transaction)', 'The age of the oldest open transaction'],
      memory_bytes: ['memory_bytes', 'Resident memory'],
      database_bytes: ['database_bytes', 'The size of the database and its log'],
      disk_free_bytes: ['disk_free_bytes', "Free space on the data directory's disk"],
      disk_total_bytes: ['disk_total_bytes', 'The size of that disk'],
    },
  },
];

function plain(text: string, status = 200): HttpResponse {
  return { status, type: 'text/plain', body: `${text}\n` };
}

async function metrics(attach: OpenLocalConnection, user: string, request: HttpRequest): Promise<HttpResponse> {
  const queries = FAMILIES.map(
    ({ from, labels, metrics }) =>
      `SELECT ${[...Object.values(labels), ...Object.values(metrics).map(([sql]) => sql)]} FROM ${from}`,
  );
  const { results, error } = await runScript(attach, user, { sql: queries.join(';') }, request, 1_000_000);
  if (error) return plain(error.message, 503);
  const registry = new Registry();
  for (const [i, family] of FAMILIES.entries()) {
    const labelNames = Object.keys(family.labels);
    for (const [j, [name, [, help]]] of Object.entries(family.metrics).entries()) {
      const settings = { name: `penstock_${name}`, help, labelNames, registers: [registry] };
      const metric = name.endsWith('_total') ? new Counter(settings) : new Gauge(settings);
      for (const row of results[i]?.rows ?? []) {
        const value = row[labelNames.length + j];
        if (value) metric.inc(Object.fromEntries(labelNames.map((label, k) => [label, row[k] ?? ''])), Number(value));
      }
    }
  }
  return { type: 'text/plain; version=0.0.4', body: await registry.metrics() };
}

/** /readyz needs no login, so its answers name no path. The log has the details. */
async function readiness(store: Store, { signal }: HttpRequest): Promise<HttpResponse> {
  if (store.fault) return plain('the database is being opened again after a storage failure', 503);
  try {
    if (diskUse(store.options.dataDir).free < LEAST_FREE_BYTES) return plain('the disk is full', 503);
    // A server that is not ready gets no writes, so it has to find out for itself that there is room again.
    if (store.isFull) await transact(store, { signal }, (transaction) => transaction.prepare(() => ({ locks: [] })));
    else await store.rows('SELECT 1');
    return plain('ready');
  } catch (error) {
    return plain(failedWith(error, 'disk_full') ? 'the disk is full' : 'the database does not answer', 503);
  }
}

export function monitoring(store: Store, attach: OpenLocalConnection, logins: Logins): Route {
  return async (request) => {
    const path = ['GET', 'HEAD'].includes(request.method) && request.path.join('/');
    if (path === 'healthz') return plain('ok');
    if (path === 'readyz') return readiness(store, request);
    return path === 'metrics' ? metrics(attach, (await logins.of(request.message)).user, request) : undefined;
  };
}
