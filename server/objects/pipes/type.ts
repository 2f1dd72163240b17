import { SqlError } from '../../../parser/error.ts';
import { quoteText } from '../../../parser/quote.ts';
import { isMirror, tableIdsOf } from '../../../storage/catalog/catalog.ts';
import type { Connectors } from '../../../storage/connectors/connectors.ts';
import type { Store } from '../../../storage/transactions/store.ts';
import { forgetTrouble, movePipe } from '../../load/loader/pipe-stats.ts';
import { sourceOf } from '../../load/sources.ts';
import type { JobDefinition } from '../../scheduler/scheduler.ts';
import { jobOf } from '../ddl/background.ts';
import { commentText } from '../ddl/definition-text.ts';
import { tablesOf } from '../ddl/dependents.ts';
import { dropMirror } from '../mirrors/dropped.ts';
import { MirrorJob } from '../mirrors/job.ts';
import { mirroredTables } from '../mirrors/system-views.ts';
import { newSlotName } from '../mirrors/tables.ts';
import { rateOf, waitingSince } from '../node-figures.ts';
import type { DdlContext, ObjectListing, ObjectType, StateQuery } from '../object-type.ts';
import { createPipe, resumed, withCopy, withPipeOptions } from './commands.ts';
import { copyErrorsHistory, copyErrorsOf, copyFileHistory, loadHistory, loadHistoryOf, rejects } from './load-views.ts';
import {
  dependencyOf,
  isPipeSuspended,
  ONLY_REJECTING,
  pipeSourceOf,
  requireRunnable,
  sourceIdOf,
  stopReason,
} from './state.ts';
import { pipeProperties, pipeSummary, pipes } from './system-views.ts';

const STATE: StateQuery = [
  pipes,
  `pipe_name AS name, pipe_status AS state, CASE WHEN NOT starts_with(error_message, ${quoteText(ONLY_REJECTING)}) THEN error_message END AS cause,
    warnings, last_warning, offset_lag AS backlog_rows, pending_files AS backlog_files,
    CASE WHEN offset_lag IS NOT NULL THEN to_milliseconds(greatest(CAST(pipe_latency ->> '$.kafka.timeLag' AS BIGINT), 0))
      WHEN pending_files IS NOT NULL THEN ${waitingSince('oldest_pending_time')} ELSE source_lag END AS lag`,
];

const LISTING: ObjectListing = {
  from: 'sys.pipes',
  name: 'pipe_name',
  show: 'pipe_name, pipe_kind, pipe_status AS status, copy_statement',
  provenance: 'created_by AS creator, created_at AS created_time, last_updated_at AS last_modified_time, comment',
  facts: `properties, copy_statement, pipe_status, target_table AS output_name, source_path AS input_name, error_message AS invalid_reason, pipe_latency,
    rows_loaded, rows_rejected, tombstones, unknown_fields, warnings, last_warning, copy_progress, source_lag, replication_slot, wal_held_bytes`,
  describe: `pipe_name, pipe_id, source_path, target_table, target_branch, dedup_lookback_period_days, file_format, format_options, copy_options,
    pipe_status, error_message, created_at, last_updated_at, created_by, last_updated_by, notification_provider, notification_queue_ref`,
};

export function pipeType(store: Store, connectors: Connectors, typeOf: DdlContext['typeOf']): ObjectType<'pipe'> {
  return {
    create: (context, statement) => createPipe(context, statement, connectors),
    setOptions: (context, pipe, options) => withPipeOptions(context, pipe, options, connectors),
    alter: (context, pipe, alteration) =>
      alteration.kind === 'copy' ? withCopy(context, pipe, alteration.copy, alteration.options, connectors) : undefined,
    suspend: (context, pipe, paused) => (paused ? { ...pipe, paused } : resumed(context, pipe, connectors)),
    survivesForce: true,
    dropped: (context, pipe, drop) => (isMirror(pipe) ? dropMirror(context, connectors, pipe, drop) : undefined),
    definition(pipe, catalog) {
      const properties = pipeProperties(pipe, catalog).map(
        ([key, value]) => `${key.toUpperCase()} = ${quoteText(String(value))}`,
      );
      return `CREATE PIPE ${catalog.sqlName(pipe)} ${properties.join(' ')}${commentText(pipe)} AS ${pipe.statement}`;
    },
    listing: LISTING,
    views: {
      pipes,
      rejects,
      mirrored_tables: mirroredTables,
      pipe_summary: pipeSummary,
      load_history: loadHistory,
      copy_file_history: copyFileHistory,
      copy_errors_history: copyErrorsHistory,
    },
    functions: {
      load_history: { kind: 'table', maxArguments: 1, view: (table) => loadHistoryOf(table?.id ?? 0) },
      copy_errors: {
        kind: 'table',
        maxArguments: 2,
        view: (table, user, job) => copyErrorsOf(table?.id ?? 0, user, job),
      },
    },
    nodes(object, { snapshot }) {
      const inputs = [sourceIdOf(object) ?? [], tablesOf({ query: object.load?.transform?.query })].flat();
      const outputs = tableIdsOf(object);
      const rate = outputs.reduce((sum, id) => sum + rateOf(snapshot, id, object.id), 0);
      return [{ object, subkind: pipeSourceOf(object.source).terms.pipeKind, inputs, outputs, rate, state: STATE }];
    },
    uses: dependencyOf,
    runsAsOwner: false,
    background: {
      jobs(pipe, catalog) {
        const isStopped = stopReason(catalog, pipe) !== undefined;
        const create: JobDefinition['create'] = (wake, waitAside) => {
          const runtime = {
            store,
            connectors,
            wake,
            waitAside,
            isSuspended: isStopped || isPipeSuspended(catalog, pipe),
          };
          return isMirror(pipe)
            ? new MirrorJob({ store, pipe, typeOf }, runtime)
            : sourceOf(pipe.source).follow(pipe, runtime);
        };
        // A mirror that has stopped still measures the WAL that its source holds for it.
        if (isStopped && (!isMirror(pipe) || !catalog.find(sourceIdOf(pipe)))) return [];
        const job = jobOf(pipe, catalog, { on: pipe, reads: sourceIdOf(pipe), create });
        return [{ ...job, versions: [...job.versions, isStopped] }];
      },
      quiesce(pipe, transaction) {
        const resume = pipe.paused ? undefined : 'RESUME';
        if (!isMirror(pipe)) return { object: { ...pipe, paused: true }, resume };
        // The slot stays the original's. With no position, the mirror makes its own and compares all its rows.
        movePipe(transaction, pipe.id, undefined, { wal: undefined });
        return { object: { ...pipe, paused: true, source: { ...pipe.source, slot: newSlotName() } }, resume };
      },
      checkRequest(pipe, { catalog }, statement) {
        requireRunnable(catalog, pipe);
        if (statement.action === 'resync' && !isMirror(pipe))
          throw new SqlError('wrong_object_type', 'only a pipe that mirrors PostgreSQL can RESYNC', {
            at: statement.name.at,
          });
        pipeSourceOf(pipe.source).checkRequest?.(statement);
      },
      dismissed: ({ id }, transaction) => forgetTrouble(transaction, id),
    },
  };
}
