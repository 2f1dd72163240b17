/** The `sys` views of connections, volumes, pipes, loads and rejects. */
import { META } from '../../storage/layout.ts';
import { positionOf } from '../../storage/moment.ts';
import type { CatalogObject, Pipe, Tally } from '../../storage/objects.ts';
import { listView, NAME, nameOf, type Observed, PROVENANCE, rowsOf, SCHEMA_NAME, storedView, timeOf } from './view.ts';

export const connections = listView((catalog) => catalog.all('connection'), {
  name: NAME,
  type: ['VARCHAR', ({ endpoint }) => endpoint.type],
  endpoint: ['VARCHAR', ({ endpoint }) => (endpoint.type === 'KAFKA' ? endpoint.brokers.join(',') : endpoint.url)],
  region: ['VARCHAR', ({ endpoint }) => (endpoint.type === 'S3' ? endpoint.region : null)],
  ...PROVENANCE,
});

export const volumes = listView((catalog) => catalog.all('volume'), {
  schema_name: SCHEMA_NAME,
  name: NAME,
  url: ['VARCHAR', (volume) => volume.url],
  recursive: ['BOOLEAN', (volume) => volume.recursive],
  connection: ['VARCHAR', (volume, observed) => nameOf(volume.connectionId, observed)],
  ...PROVENANCE,
});

function tallyOf({ id }: Pipe, { moment }: Observed): (Tally & { tombstones?: number }) | undefined {
  return (positionOf(moment, id, 'kafka') ?? positionOf(moment, id, 'files'))?.tally;
}

function offsetLag(pipe: Pipe, { job }: Observed): number | undefined {
  const lags = [...(job(pipe.id)?.lags?.values() ?? [])];
  return lags.length > 0 ? lags.reduce((sum, lag) => sum + Number(lag), 0) : undefined;
}

function latency(pipe: Pipe, observed: Observed): string | undefined {
  if (pipe.source.kind !== 'kafka') return undefined;
  const lags = Object.fromEntries(
    [...(observed.job(pipe.id)?.lags ?? [])].map(([partition, lag]) => [partition, Number(lag)]),
  );
  return JSON.stringify({
    kafka: {
      lags,
      lastConsumeTimestamp: tallyOf(pipe, observed)?.at ?? -1,
      offsetLag: offsetLag(pipe, observed) ?? -1,
    },
  });
}

export function pipeProperties({ source, cluster, intervalSeconds }: Pipe): [string, unknown][] {
  const own =
    source.kind === 'kafka'
      ? { batch_size_per_kafka_partition: source.batchSize }
      : { ingest_mode: source.purge ? 'LIST_PURGE' : 'LIST' };
  return Object.entries({ virtual_cluster: cluster, batch_interval_in_seconds: intervalSeconds, ...own }).filter(
    ([, value]) => value !== undefined,
  );
}

/** The columns up to `last_updated_by` are Dremio's, in its order. */
export const pipes = listView((catalog) => catalog.all('pipe'), {
  pipe_id: ['VARCHAR', (pipe) => String(pipe.id)],
  pipe_name: NAME,
  source_path: [
    'VARCHAR',
    ({ source }, { catalog }) => (source.kind === 'kafka' ? source.topic : catalog.get(source.volumeId, 'volume').url),
  ],
  target_table: ['VARCHAR', (pipe, observed) => nameOf(pipe.load.tableId, observed)],
  target_branch: ['VARCHAR', () => null],
  dedup_lookback_period_days: ['INTEGER', ({ source }) => (source.kind === 'files' ? source.lookbackDays : null)],
  file_format: ['VARCHAR', ({ load }) => load.format.type.toUpperCase()],
  format_options: ['VARCHAR', ({ load }) => JSON.stringify({ ...load.format, type: undefined })],
  pipe_status: [
    'VARCHAR',
    (pipe, { job, catalog }) =>
      pipe.paused || catalog.clusterOf(pipe).suspended ? 'PAUSED' : job(pipe.id)?.error ? 'UNHEALTHY' : 'RUNNING',
  ],
  error_message: ['VARCHAR', (pipe, { job }) => job(pipe.id)?.error],
  notification_provider: ['VARCHAR', () => null],
  notification_queue_ref: ['VARCHAR', () => null],
  created_at: ['TIMESTAMPTZ', (pipe) => timeOf(pipe.createdAt)],
  last_updated_at: ['TIMESTAMPTZ', (pipe) => timeOf(pipe.modifiedAt)],
  created_by: ['VARCHAR', (pipe) => pipe.owner],
  last_updated_by: ['VARCHAR', (pipe) => pipe.owner],
  schema_name: SCHEMA_NAME,
  pipe_kind: ['VARCHAR', ({ source }) => (source.kind === 'kafka' ? 'KAFKA' : 'VOLUME')],
  copy_statement: ['VARCHAR', (pipe) => pipe.statement],
  copy_options: [
    'VARCHAR',
    ({ load, source }) =>
      JSON.stringify({ on_error: load.onError, purge: source.kind === 'files' ? source.purge : undefined }),
  ],
  properties: [
    'VARCHAR',
    (pipe) =>
      `(${pipeProperties(pipe)
        .map((pair) => `(${pair.join(',')})`)
        .join(',')})`,
  ],
  rows_loaded: ['BIGINT', (pipe, observed) => tallyOf(pipe, observed)?.loaded ?? 0],
  rows_rejected: ['BIGINT', (pipe, observed) => tallyOf(pipe, observed)?.rejected ?? 0],
  tombstones: ['BIGINT', (pipe, observed) => tallyOf(pipe, observed)?.tombstones ?? 0],
  last_load_time: ['TIMESTAMPTZ', (pipe, observed) => timeOf(tallyOf(pipe, observed)?.at)],
  offset_lag: ['BIGINT', offsetLag],
  pipe_latency: ['JSON', latency],
  comment: ['VARCHAR', (pipe) => pipe.comment],
});

/** Joins a table of load records to the names of their tables and pipes. */
function withNames(table: string, observed: Observed): string {
  const names = (objects: readonly CatalogObject[], prefix: string): string =>
    rowsOf(
      objects,
      {
        [`${prefix}_id`]: ['BIGINT', (object) => object.id],
        [`${prefix}_name`]: ['VARCHAR', (object) => nameOf(object.id, observed)],
      },
      observed,
    );
  const { catalog } = observed;
  return `${table} JOIN (${names(catalog.all('table'), 'table')}) USING (table_id) LEFT JOIN (${names(catalog.all('pipe'), 'pipe')}) USING (pipe_id)`;
}

const FILE_COLUMNS = {
  file_path: ['VARCHAR', 'url'],
  last_copy_time: ['TIMESTAMP', 'time'],
  file_size: ['BIGINT', 'size'],
  status: ['VARCHAR', 'status'],
  first_error_message: ['VARCHAR', 'error'],
} as const;

export function loadHistoryOf(tableId: number): ReturnType<typeof storedView> {
  return storedView(FILE_COLUMNS, () => `${META.loads} WHERE table_id = ${tableId} ORDER BY time, url`);
}

const OWNERS = { table_name: ['VARCHAR', 'table_name'], pipe_name: ['VARCHAR', 'pipe_name'] } as const;

export const loadHistory = storedView(
  { ...OWNERS, ...FILE_COLUMNS, rows_loaded: ['BIGINT', 'loaded'], rows_rejected: ['BIGINT', 'rejected'] },
  (observed) => withNames(META.loads, observed),
);

export const rejects = storedView(
  {
    rejected_at: ['TIMESTAMPTZ', 'time'],
    ...OWNERS,
    source: ['VARCHAR', 'source'],
    kafka_partition: ['INTEGER', 'kafka_partition'],
    kafka_offset: ['BIGINT', 'kafka_offset'],
    record: ['BIGINT', 'record'],
    column_name: ['VARCHAR', 'column_name'],
    reason: ['VARCHAR', 'reason'],
    raw: ['BLOB', 'raw'],
    raw_text: ['VARCHAR', 'CASE WHEN NOT contains(TRY(decode(raw)), chr(0)) THEN TRY(decode(raw)) END'],
  },
  (observed) => withNames(META.rejects, observed),
);
