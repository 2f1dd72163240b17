/** Whether a pipe is running, and if not, why and what to do about it. */

import { explain, failedWith, SqlError } from '../../../parser/error.ts';
import { AccessControl } from '../../../planner/catalog/access-control.ts';
import { privilegesOf } from '../../../planner/loads/write-mode.ts';
import { type Catalog, isMirror, type PipeEnds, tableIdsOf } from '../../../storage/catalog/catalog.ts';
import type { AnyPipe, CatalogObject, Privilege } from '../../../storage/catalog/objects.ts';
import type { PipeStats } from '../../../storage/catalog/positions.ts';
import { DAY_MS } from '../../../storage/retention.ts';
import type { PipeSource } from '../../load/source.ts';
import { sourceOf } from '../../load/sources.ts';
import type { JobStatus } from '../../scheduler/scheduler.ts';
import { isSuspended } from '../ddl/background.ts';
import { tablesOf } from '../ddl/dependents.ts';
import { mirrorSource } from '../mirrors/source.ts';
import { MirrorStop } from '../mirrors/stops.ts';
import type { TableDependency } from '../object-type.ts';

export interface PipeState {
  readonly status: string;
  readonly message?: string;
}

/** Starts the message of a pipe that still runs, but has rejected all of its latest input. */
export const ONLY_REJECTING = 'it has rejected its last';
const FAILING_LIMIT_MS = 5 * DAY_MS;

export function pipeSourceOf(settings: AnyPipe['source']): PipeSource {
  return settings.kind === 'postgres' ? mirrorSource : sourceOf(settings);
}

/** The id of the volume or the connection that a pipe reads, if it has one. */
export function sourceIdOf({ source }: Pick<AnyPipe, 'source'>): number | undefined {
  return pipeSourceOf(source).objectId(source);
}

/** The error for the first privilege that a pipe needs and `access` lacks. Binding checks its query's tables. */
export function missingPrivilege(catalog: Catalog, access: AccessControl, pipe: PipeEnds): SqlError | undefined {
  const { source, load } = pipe;
  const writes = load ? privilegesOf(load) : (['INSERT'] as const);
  const read = catalog.find(sourceIdOf(pipe));
  const needs: [CatalogObject | undefined, Privilege][] = [
    ...tableIdsOf(pipe).flatMap((id) => writes.map((each): (typeof needs)[number] => [catalog.find(id), each])),
    ...(read ? pipeSourceOf(source).privileges(source, read, catalog) : []),
  ];
  return needs.map(([object, privilege]) => object && access.lacks(object, privilege)).find(Boolean);
}

/** Why a pipe cannot run until it is planned again, or its owner is granted what it lacks. */
export function stopReason(catalog: Catalog, pipe: AnyPipe): PipeState | undefined {
  const resume = `ALTER PIPE ${catalog.sqlName(pipe)} RESUME`;
  if (tablesOf(dependencyOf(pipe)).some((id) => !catalog.find(id)))
    return {
      status: 'STOPPED_MISSING_TABLE_OR_BRANCH',
      message: `a table or branch that it needs was dropped. ${isMirror(pipe) ? 'To copy it again, run' : 'Create it again, then run'} ${resume}.`,
    };
  const id = sourceIdOf(pipe);
  const [source, read] = [pipeSourceOf(pipe.source), catalog.find(id)];
  if (id !== undefined && !read)
    return {
      status: 'STOPPED_MISSING_DREMIO_SOURCE',
      message: `its ${source.terms.object} was dropped. Create it again, then run ${resume}.`,
    };
  const denied = missingPrivilege(catalog, new AccessControl(catalog, pipe.owner), pipe);
  if (denied) return { status: 'STOPPED_ACCESS_DENIED', message: explain(denied) };
  if (!read || !source.hasMoved?.(pipe.source, read)) return undefined;
  return {
    status: 'STOPPED_STORAGE_LOCATION_ALTERED',
    message: `${read.kind} ${catalog.fullName(read)} has another location now. Put it back, or run ${resume} to load every ${source.terms.unit} in the new one.`,
  };
}

/** A pipe that is stopped by its source goes on trying, and runs again once the source lets it. */
export function pipeState(catalog: Catalog, pipe: AnyPipe, job: JobStatus | undefined, stats: PipeStats): PipeState {
  const stopped = stopReason(catalog, pipe);
  if (stopped) return stopped;
  if (isPipeSuspended(catalog, pipe)) {
    const lost = `its replication slot is lost. Run ALTER PIPE ${catalog.sqlName(pipe)} RESYNC.`;
    return { status: 'PAUSED', message: job?.replication?.isSlotLost ? lost : undefined };
  }
  if (job?.failure) {
    const { error, since } = job.failure;
    if (error instanceof MirrorStop) return { status: error.status, message: job.error };
    const status = failedWith(error, 'insufficient_privilege')
      ? 'STOPPED_ACCESS_DENIED'
      : failedWith(error, 'snapshot_too_old')
        ? 'STOPPED_OFFSET_OUT_OF_RANGE'
        : Date.now() - since > FAILING_LIMIT_MS
          ? 'STOPPED_INTERNAL_ERROR'
          : 'UNHEALTHY';
    return { status, message: job.error };
  }
  if (job?.replication?.copy) return { status: 'COPYING' };
  const { rejectStreak, terms } = pipeSourceOf(pipe.source);
  if (stats.streak < (stats.loaded > 0 ? rejectStreak : 1)) return { status: 'RUNNING' };
  const remedy = pipe.load?.writeMode
    ? `load its ${terms.unit}s again from the first that was rejected`
    : `run ALTER PIPE ${catalog.sqlName(pipe)} REPLAY REJECTS`;
  const what = `${terms.unit}${stats.streak === 1 ? '' : 's'}`;
  return {
    status: 'UNHEALTHY',
    message: `${ONLY_REJECTING} ${stats.streak} ${what}, such as ${stats.lastReject}. See sys.rejects, and after a fix ${remedy}.`,
  };
}

export function requireRunnable(catalog: Catalog, pipe: AnyPipe): void {
  const stopped = stopReason(catalog, pipe);
  if (stopped) throw new SqlError('object_not_in_prerequisite_state', `the pipe has stopped: ${stopped.message}`);
}

/** A pipe's stored key for being suspended is `paused`, as its statements and views call it. */
export function isPipeSuspended(catalog: Catalog, { cluster, paused }: AnyPipe): boolean {
  return isSuspended(catalog, { cluster, suspended: paused });
}

/** A pipe converts to whatever type a column has, so retyping one is a way to mend its rejects. */
export function dependencyOf(pipe: AnyPipe): TableDependency {
  if (isMirror(pipe)) return { mirrored: pipe.source.tableIds };
  const { tableId, transform, fills, writeMode } = pipe.load;
  return { tableId, query: transform?.query, filled: fills.map(({ id }) => id), writesByKey: writeMode !== undefined };
}
