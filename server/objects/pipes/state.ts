/** Whether a pipe is running, and if not, why and what to do about it. */
import { explain, failedWith, type SqlError } from '../../../parser/error.ts';
import { AccessControl } from '../../../planner/catalog/access-control.ts';
import type { Catalog } from '../../../storage/catalog/catalog.ts';
import type { CatalogObject, Pipe, Privilege } from '../../../storage/catalog/objects.ts';
import type { PipeStats } from '../../../storage/catalog/positions.ts';
import { DAY_MS } from '../../../storage/retention.ts';
import type { JobStatus } from '../../scheduler/scheduler.ts';

export interface PipeState {
  readonly status: string;
  readonly message?: string;
}

/** A pipe that has loaded rows before is unhealthy after this many rejects in a row. */
const STREAK = { kafka: 10, files: 3 };
/** Starts the message of such a pipe, which still runs. */
export const ONLY_REJECTING = 'it has rejected its last';
const HOPELESS_MS = 5 * DAY_MS;

export function firstRunOf({ createdAt, delaySeconds = 0 }: Pipe): number {
  return createdAt + delaySeconds * 1000;
}

/** The id of the volume or the connection that it reads, if it has one. */
export function sourceIdOf({ source }: Pick<Pipe, 'source'>): number | undefined {
  return source.kind === 'files' ? source.volumeId : typeof source.via === 'number' ? source.via : undefined;
}

/** The first right that `access` lacks of those that a pipe needs. Binding checks the tables that its query reads. */
export function lackingRight(
  catalog: Catalog,
  access: AccessControl,
  pipe: Pick<Pipe, 'source' | 'load'>,
): SqlError | undefined {
  const { source, load } = pipe;
  const read = catalog.find(sourceIdOf(pipe));
  const needs: [CatalogObject | undefined, Privilege][] = [
    [catalog.find(load.tableId), 'INSERT'],
    [read, source.kind === 'kafka' ? 'USAGE' : 'READ'],
  ];
  if (source.kind === 'files' && source.purge) needs.push([read, 'WRITE']);
  // A queue is reached with the connection's keys, and is no part of the volume.
  if (source.kind === 'files' && source.queue) needs.push([catalog.connectionOf(read), 'USAGE']);
  return needs.map(([object, privilege]) => object && access.lacks(object, privilege)).find(Boolean);
}

/** Why a pipe cannot run until it is planned again, or its owner is granted what it lacks. */
export function stoppage(catalog: Catalog, pipe: Pipe): PipeState | undefined {
  const resume = `ALTER PIPE ${catalog.fullName(pipe)} RESUME`;
  const tables = [pipe.load.tableId, ...(pipe.load.transform?.query.bindings ?? []).map(({ id }) => id)];
  if (tables.some((id) => !catalog.find(id)))
    return {
      status: 'STOPPED_MISSING_TABLE_OR_BRANCH',
      message: `a table or branch that it needs was dropped. Create it again, then run ${resume}.`,
    };
  const id = sourceIdOf(pipe);
  const source = id === undefined ? undefined : catalog.find(id);
  if (id !== undefined && !source)
    return {
      status: 'STOPPED_MISSING_DREMIO_SOURCE',
      message: `its ${pipe.source.kind === 'files' ? 'volume' : 'connection'} was dropped. Create it again, then run ${resume}.`,
    };
  const denied = lackingRight(catalog, new AccessControl(catalog, pipe.owner), pipe);
  if (denied) return { status: 'STOPPED_ACCESS_DENIED', message: explain(denied) };
  if (source?.kind !== 'volume' || pipe.source.kind !== 'files' || source.url === pipe.source.volumeUrl)
    return undefined;
  return {
    status: 'STOPPED_STORAGE_LOCATION_ALTERED',
    message: `volume ${catalog.fullName(source)} has another location now. Put it back, or run ${resume} to load every file in the new one.`,
  };
}

export function isSuspended(catalog: Catalog, pipe: Pipe): boolean {
  return pipe.paused || catalog.clusterOf(pipe).suspended;
}

/** A pipe that is stopped by its source goes on trying, and runs again once the source lets it. */
export function pipeState(catalog: Catalog, pipe: Pipe, job: JobStatus | undefined, tally: PipeStats): PipeState {
  const stopped = stoppage(catalog, pipe);
  if (stopped) return stopped;
  if (isSuspended(catalog, pipe)) return { status: 'PAUSED' };
  if (job?.failure) {
    const { error, since } = job.failure;
    const status = failedWith(error, 'insufficient_privilege')
      ? 'STOPPED_ACCESS_DENIED'
      : failedWith(error, 'snapshot_too_old')
        ? 'STOPPED_OFFSET_OUT_OF_RANGE'
        : Date.now() - since > HOPELESS_MS
          ? 'STOPPED_INTERNAL_ERROR'
          : 'UNHEALTHY';
    return { status, message: job.error };
  }
  if (tally.streak < (tally.loaded > 0 ? STREAK[pipe.source.kind] : 1)) return { status: 'RUNNING' };
  const what = `${pipe.source.kind === 'kafka' ? 'record' : 'file'}${tally.streak === 1 ? '' : 's'}`;
  return {
    status: 'UNHEALTHY',
    message: `${ONLY_REJECTING} ${tally.streak} ${what}, such as ${tally.lastReject}. See sys.rejects, and after a fix run ALTER PIPE ${catalog.fullName(pipe)} REPLAY REJECTS.`,
  };
}
