import { type Catalog, type Fork, isFork, isMirror, tableIdsOf } from '../../../storage/catalog/catalog.ts';
import type { AnyPipe, Format } from '../../../storage/catalog/objects.ts';
import type { PipeStats } from '../../../storage/catalog/positions.ts';
import { openWarnings } from '../../../storage/records/warnings.ts';
import { positionOf } from '../../../storage/transactions/snapshot.ts';
import { EMPTY_STATS, hasStopped } from '../../load/loader/pipe-stats.ts';
import type { SourceSummary } from '../../load/source.ts';
import { copyText } from '../mirrors/system-views.ts';
import {
  listView,
  NAME,
  nameOf,
  rowsOf,
  SCHEMA_NAME,
  storedView,
  timeOf,
  typesOf,
  type ViewColumns,
  type ViewContext,
  visible,
} from '../system-view.ts';
import { type PipeState, pipeSourceOf, pipeState } from './state.ts';

function statsOf({ id }: AnyPipe, { snapshot }: ViewContext): PipeStats {
  return positionOf(snapshot, id, 'pipe')?.tally ?? EMPTY_STATS;
}

function stateOf(pipe: AnyPipe, context: ViewContext): PipeState {
  return pipeState(context.catalog, pipe, context.job(pipe.id), statsOf(pipe, context));
}

function lagsOf({ id }: AnyPipe, { job }: ViewContext): ReadonlyMap<string, number> {
  return job(id)?.lags ?? new Map();
}

function offsetLag(pipe: AnyPipe, context: ViewContext): number | undefined {
  const lags = [...lagsOf(pipe, context).values()];
  return lags.length > 0 ? lags.reduce((sum, lag) => sum + lag, 0) : undefined;
}

function latency(pipe: AnyPipe, context: ViewContext): string | undefined {
  const position = positionOf(context.snapshot, pipe.id, 'pipe');
  return JSON.stringify(pipeSourceOf(pipe.source).latency?.(pipe, position, lagsOf(pipe, context)));
}

function summaryOf({ source }: AnyPipe, { catalog }: Pick<ViewContext, 'catalog'>): SourceSummary {
  return pipeSourceOf(source).summary(source, catalog);
}

export function pipeProperties(pipe: AnyPipe, catalog: Catalog): [string, unknown][] {
  return Object.entries({
    virtual_cluster: pipe.cluster,
    batch_interval_in_seconds: pipe.intervalSeconds,
    initial_delay_in_seconds: pipe.delaySeconds,
    ...summaryOf(pipe, { catalog }).properties,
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

const ID = ['VARCHAR', (pipe: AnyPipe) => String(pipe.id)] as const;
const STATE: ViewColumns<AnyPipe> = {
  pipe_status: ['VARCHAR', (pipe, context) => stateOf(pipe, context).status],
  error_message: ['VARCHAR', (pipe, context) => stateOf(pipe, context).message],
};

function counted(
  part: { [K in keyof PipeStats]-?: PipeStats[K] extends number ? K : never }[keyof PipeStats],
): ViewColumns<AnyPipe>[string] {
  return ['BIGINT', (pipe, context) => statsOf(pipe, context)[part]];
}

function forkLoaded(id: number | undefined, { catalog }: ViewContext): Fork['fork'] | undefined {
  const table = catalog.find(id);
  return isFork(table) ? table.fork : undefined;
}

function targetsOf(pipe: AnyPipe, context: ViewContext): string | undefined {
  return (
    tableIdsOf(pipe)
      .flatMap((id) => nameOf(forkLoaded(id, context)?.tableId ?? id, context) ?? [])
      .join(',') || undefined
  );
}

function sourceLag({ id }: AnyPipe, { job }: ViewContext): string | undefined {
  const [status, now] = [job(id)?.replication, Date.now()];
  return status && `${Math.max(0, Math.round(now - (status.behindSince ?? now)))} milliseconds`;
}

/** The columns up to `last_updated_by` are Dremio's, in its order. */
const PIPE: ViewColumns<AnyPipe> = {
  pipe_id: ID,
  pipe_name: NAME,
  source_path: ['VARCHAR', (pipe, context) => summaryOf(pipe, context).path],
  target_table: ['VARCHAR', targetsOf],
  target_branch: [
    'VARCHAR',
    ({ load }, context) => context.catalog.find(forkLoaded(load?.tableId, context)?.branchId)?.name,
  ],
  dedup_lookback_period_days: ['INTEGER', (pipe, context) => summaryOf(pipe, context).lookbackDays],
  file_format: ['VARCHAR', ({ load }) => load?.format.type?.toUpperCase()],
  format_options: ['VARCHAR', ({ load }) => load && formatOptions(load.format)],
  ...STATE,
  notification_provider: ['VARCHAR', (pipe, context) => summaryOf(pipe, context).queue?.provider],
  notification_queue_ref: ['VARCHAR', (pipe, context) => summaryOf(pipe, context).queue?.name],
  created_at: ['TIMESTAMPTZ', (pipe) => timeOf(pipe.createdAt)],
  last_updated_at: ['TIMESTAMPTZ', (pipe) => timeOf(pipe.modifiedAt)],
  created_by: ['VARCHAR', (pipe) => pipe.owner],
  last_updated_by: ['VARCHAR', (pipe) => pipe.owner],
  schema_name: SCHEMA_NAME,
  pipe_kind: ['VARCHAR', ({ source }) => pipeSourceOf(source).terms.pipeKind],
  copy_statement: ['VARCHAR', (pipe) => pipe.statement],
  copy_options: [
    'VARCHAR',
    (pipe, context) =>
      JSON.stringify({
        on_error: pipe.load?.onError,
        purge: summaryOf(pipe, context).purge,
        write_mode: pipe.load?.writeMode,
        envelope: pipe.load?.envelope,
        decimal_handling_mode: pipe.load?.decimalHandling,
        unavailable_value_placeholder: pipe.load?.placeholder,
      }),
  ],
  properties: [
    'VARCHAR',
    (pipe, { catalog }) =>
      `(${pipeProperties(pipe, catalog)
        .map((pair) => `(${pair.join(',')})`)
        .join(',')})`,
  ],
  rows_loaded: counted('loaded'),
  rows_rejected: counted('rejected'),
  tombstones: counted('tombstones'),
  unknown_fields: ['JSON', (pipe, context) => JSON.stringify(Object.fromEntries(statsOf(pipe, context).unknownFields))],
  last_load_time: ['TIMESTAMPTZ', (pipe, context) => timeOf(statsOf(pipe, context).at)],
  offset_lag: ['BIGINT', offsetLag],
  pipe_latency: ['JSON', latency],
  comment: ['VARCHAR', (pipe) => pipe.comment],
  pending_files: ['BIGINT', ({ id }, { job }) => job(id)?.pendingFiles?.count],
  oldest_pending_time: ['TIMESTAMPTZ', ({ id }, { job }) => timeOf(job(id)?.pendingFiles?.since)],
  copy_progress: [
    'VARCHAR',
    ({ id }, { job }) => {
      const copy = job(id)?.replication?.copy;
      return copy && copyText(copy);
    },
  ],
  source_lag: ['INTERVAL', sourceLag],
  replication_slot: ['VARCHAR', (pipe) => (isMirror(pipe) ? pipe.source.slot : undefined)],
  wal_held_bytes: ['BIGINT', ({ id }, { job }) => job(id)?.replication?.walBytes],
};

/** Why each column that the pipe used to fill is no longer filled. */
function stoppedFields(pipe: AnyPipe, { snapshot, catalog }: ViewContext): string[] {
  const [table, arrivals] = [catalog.find(pipe.load?.tableId), positionOf(snapshot, pipe.id, 'pipe')?.arrivals];
  return (table?.kind === 'table' ? table.columns : []).flatMap(({ id, name }) => {
    const own = arrivals?.[id];
    return own && hasStopped(own)
      ? `column "${name}" is no longer filled: its field was absent from the last ${own.gap === 1 ? 'row' : `${own.gap} rows`}`
      : [];
  });
}

const JOINED: ViewColumns<AnyPipe> = {
  object_id: ['BIGINT', ({ id }) => id],
  stopped_fields: ['BIGINT', (pipe, context) => stoppedFields(pipe, context).length],
  stopped_field: ['VARCHAR', (pipe, context) => stoppedFields(pipe, context)[0]],
};

export const pipes = storedView(
  {
    ...typesOf(PIPE),
    warnings: ['BIGINT', 'coalesce(warnings, 0) + stopped_fields'],
    last_warning: ['VARCHAR', 'coalesce(stopped_field, last_warning)'],
  },
  (context) => {
    const all = visible(context, 'pipe');
    return `(${rowsOf(all, { ...PIPE, ...JOINED }, context)}) LEFT JOIN (${openWarnings(all)}) USING (object_id) ORDER BY object_id`;
  },
);

export const pipeSummary = listView((context) => visible(context, 'pipe'), {
  pipe_name: NAME,
  pipe_id: ID,
  jobs_count: counted('batches'),
  files_loaded_count: counted('filesLoaded'),
  files_skipped_count: counted('filesSkipped'),
  files_partially_loaded_count: counted('filesPartlyLoaded'),
  ...STATE,
  last_updated_at: ['TIMESTAMPTZ', (pipe, context) => timeOf(statsOf(pipe, context).at ?? pipe.modifiedAt)],
  total_records_count: counted('loaded'),
});
