/** The `sys` views of connections, volumes and pipes. */

import { type Fork, isFork } from '../../../storage/catalog/catalog.ts';
import type { Format, Pipe } from '../../../storage/catalog/objects.ts';
import type { PipeStats } from '../../../storage/catalog/positions.ts';
import { splitTopicPartition } from '../../../storage/connectors/kafka/topic.ts';
import { openWarnings } from '../../../storage/records/warnings.ts';
import { positionOf } from '../../../storage/transactions/snapshot.ts';
import { EMPTY_STATS, hasStopped } from '../../load/loader/pipe-stats.ts';
import {
  asStored,
  listView,
  NAME,
  nameOf,
  rowsOf,
  SCHEMA_NAME,
  storedView,
  timeOf,
  type ViewColumns,
  type ViewContext,
  visible,
} from '../system-view.ts';
import { type PipeState, pipeState } from './state.ts';

function statsOf({ id }: Pipe, { snapshot }: ViewContext): PipeStats {
  return positionOf(snapshot, id, 'pipe')?.tally ?? EMPTY_STATS;
}

function stateOf(pipe: Pipe, observed: ViewContext): PipeState {
  return pipeState(observed.catalog, pipe, observed.job(pipe.id), statsOf(pipe, observed));
}

function lagsOf({ id }: Pipe, { job }: ViewContext): ReadonlyMap<string, number> {
  return job(id)?.lags ?? new Map();
}

function offsetLag(pipe: Pipe, observed: ViewContext): number | undefined {
  const lags = [...lagsOf(pipe, observed).values()];
  return lags.length > 0 ? lags.reduce((sum, lag) => sum + lag, 0) : undefined;
}

/** `timeLag` is the age of the last record loaded from any partition that has more waiting. */
function latency(pipe: Pipe, observed: ViewContext): string | undefined {
  const { source } = pipe;
  if (source.kind !== 'kafka') return undefined;
  const [lags, marks] = [[...lagsOf(pipe, observed)], positionOf(observed.snapshot, pipe.id, 'pipe')?.marks];
  const ages = lags.map(([tp, lag]) => (lag > 0 ? Date.now() - (marks?.[tp]?.[1] ?? pipe.createdAt) : 0));
  return JSON.stringify({
    kafka: {
      lags: Object.fromEntries(
        lags.map(([tp, lag]) => [source.topics.length > 1 ? tp : splitTopicPartition(tp).partition, lag]),
      ),
      lastConsumeTimestamp: statsOf(pipe, observed).at ?? -1,
      offsetLag: offsetLag(pipe, observed) ?? -1,
      timeLag: Math.max(-1, ...ages),
    },
  });
}

export function pipeProperties({ source, cluster, intervalSeconds, delaySeconds }: Pipe): [string, unknown][] {
  const own =
    source.kind === 'kafka'
      ? { batch_size_per_kafka_partition: source.batchSize }
      : {
          ingest_mode: source.queue ? 'EVENT_NOTIFICATION' : source.purge ? 'LIST_PURGE' : 'LIST',
          [`${source.queue?.provider.toLowerCase()}_queue`]: source.queue?.name,
          listing_interval_in_seconds: source.listingSeconds,
          dedupe_lookback_period: source.lookbackDays,
        };
  return Object.entries({
    virtual_cluster: cluster,
    batch_interval_in_seconds: intervalSeconds,
    initial_delay_in_seconds: delaySeconds,
    ...own,
  }).filter(([, value]) => value !== undefined);
}

function formatOptions({ type, dialect, ...options }: Format): string {
  return JSON.stringify(
    Object.fromEntries(
      Object.entries(options).map(([name, value]) => [
        name.replace(/[A-Z]/g, (letter) => `_${letter.toLowerCase()}`),
        value,
      ]),
    ),
  );
}

const ID = ['VARCHAR', (pipe: Pipe) => String(pipe.id)] as const;
const STATE: ViewColumns<Pipe> = {
  pipe_status: ['VARCHAR', (pipe, observed) => stateOf(pipe, observed).status],
  error_message: ['VARCHAR', (pipe, observed) => stateOf(pipe, observed).message],
};

function counted(
  part: { [K in keyof PipeStats]-?: PipeStats[K] extends number ? K : never }[keyof PipeStats],
): ViewColumns<Pipe>[string] {
  return ['BIGINT', (pipe, observed) => statsOf(pipe, observed)[part]];
}

function forkLoaded({ tableId }: Pipe['load'], { catalog }: ViewContext): Fork['fork'] | undefined {
  const table = catalog.find(tableId);
  return isFork(table) ? table.fork : undefined;
}

/** The columns up to `last_updated_by` are Dremio's, in its order. */
const PIPE: ViewColumns<Pipe> = {
  pipe_id: ID,
  pipe_name: NAME,
  source_path: [
    'VARCHAR',
    ({ source }, observed) =>
      source.kind === 'kafka'
        ? source.topics.join(',')
        : (source.volumeUrl ?? `@${nameOf(source.volumeId, observed) ?? ''}/`) + source.folder,
  ],
  target_table: [
    'VARCHAR',
    ({ load }, observed) => nameOf(forkLoaded(load, observed)?.tableId ?? load.tableId, observed),
  ],
  target_branch: ['VARCHAR', ({ load }, observed) => observed.catalog.find(forkLoaded(load, observed)?.branchId)?.name],
  dedup_lookback_period_days: ['INTEGER', ({ source }) => (source.kind === 'files' ? source.lookbackDays : null)],
  file_format: ['VARCHAR', ({ load }) => load.format.type?.toUpperCase()],
  format_options: ['VARCHAR', ({ load }) => formatOptions(load.format)],
  ...STATE,
  notification_provider: ['VARCHAR', ({ source }) => (source.kind === 'files' ? source.queue?.provider : null)],
  notification_queue_ref: ['VARCHAR', ({ source }) => (source.kind === 'files' ? source.queue?.name : null)],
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
  rows_loaded: counted('loaded'),
  rows_rejected: counted('rejected'),
  tombstones: counted('tombstones'),
  unknown_fields: [
    'JSON',
    (pipe, observed) => JSON.stringify(Object.fromEntries(statsOf(pipe, observed).unknownFields)),
  ],
  last_load_time: ['TIMESTAMPTZ', (pipe, observed) => timeOf(statsOf(pipe, observed).at)],
  offset_lag: ['BIGINT', offsetLag],
  pipe_latency: ['JSON', latency],
  comment: ['VARCHAR', (pipe) => pipe.comment],
  pending_files: ['BIGINT', ({ id }, { job }) => job(id)?.pendingFiles?.count],
  oldest_pending_time: ['TIMESTAMPTZ', ({ id }, { job }) => timeOf(job(id)?.pendingFiles?.since)],
};

/** Why each column that the pipe used to fill is no longer filled. */
function stoppedFields(pipe: Pipe, { snapshot, catalog }: ViewContext): string[] {
  const [table, arrivals] = [catalog.find(pipe.load.tableId), positionOf(snapshot, pipe.id, 'pipe')?.arrivals];
  return (table?.kind === 'table' ? table.columns : []).flatMap(({ id, name }) => {
    const own = arrivals?.[id];
    return own && hasStopped(own)
      ? `column "${name}" is no longer filled: its field was absent from the last ${own.gap === 1 ? 'row' : `${own.gap} rows`}`
      : [];
  });
}

const UNSTORED: ViewColumns<Pipe> = {
  object_id: ['BIGINT', ({ id }) => id],
  stopped_fields: ['BIGINT', (pipe, observed) => stoppedFields(pipe, observed).length],
  stopped_field: ['VARCHAR', (pipe, observed) => stoppedFields(pipe, observed)[0]],
};

export const pipes = storedView(
  {
    ...asStored(PIPE),
    warnings: ['BIGINT', 'coalesce(warnings, 0) + stopped_fields'],
    last_warning: ['VARCHAR', 'coalesce(stopped_field, last_warning)'],
  },
  (observed) => {
    const all = visible(observed, 'pipe');
    return `(${rowsOf(all, { ...PIPE, ...UNSTORED }, observed)}) LEFT JOIN (${openWarnings(all)}) USING (object_id) ORDER BY object_id`;
  },
);

export const pipeSummary = listView((observed) => visible(observed, 'pipe'), {
  pipe_name: NAME,
  pipe_id: ID,
  jobs_count: counted('batches'),
  files_loaded_count: counted('filesLoaded'),
  files_skipped_count: counted('filesSkipped'),
  files_partially_loaded_count: counted('filesPartlyLoaded'),
  ...STATE,
  last_updated_at: ['TIMESTAMPTZ', (pipe, observed) => timeOf(statsOf(pipe, observed).at ?? pipe.modifiedAt)],
  total_records_count: counted('loaded'),
});
