/** What the kinds of object that run on a cluster share. */

import type { Catalog } from '../../../storage/catalog/catalog.ts';
import type { CatalogObject } from '../../../storage/catalog/objects.ts';
import { describeWait } from '../../execution/lock-waits.ts';
import type { JobDefinition, JobWait } from '../../scheduler/scheduler.ts';
import type { Quiesced } from '../object-type.ts';
import type { ViewContext } from '../system-view.ts';

const MOST_NAMED = 8;

export function withSuspended<T extends { readonly suspended?: boolean }>(
  _: unknown,
  object: T,
  suspended: boolean,
): T {
  return { ...object, suspended };
}

export function quiesceBySuspending<T extends { readonly suspended?: boolean }>(object: T): Quiesced<T> {
  return { object: { ...object, suspended: true }, resume: object.suspended ? undefined : 'RESUME' };
}

export function isSuspended(
  catalog: Catalog,
  object: { readonly cluster: string; readonly suspended?: boolean },
): boolean {
  return object.suspended === true || catalog.clusterOf(object).suspended;
}

/** An object's job. It restarts when the object, its cluster, or the volume or connection that it `reads` changes. */
export function jobOf(
  object: CatalogObject,
  catalog: Catalog,
  { on, reads, create }: { on: { readonly cluster: string }; reads?: number; create: JobDefinition['create'] },
): JobDefinition {
  const [cluster, read] = [catalog.clusterOf(on), catalog.find(reads)];
  const versions = [object, cluster, read, catalog.connectionOf(read)];
  return { id: object.id, name: `${object.kind} ${catalog.fullName(object)}`, versions, cluster, create };
}

/** What a job has waited for since `leastMs` ago or earlier. Holders that the reader may not see are only counted. */
export function waitText(id: number, context: ViewContext, leastMs = 0): string | undefined {
  const { job, lockWaits, catalog, access } = context;
  const lock = lockWaits.find(({ locker }) => locker.objectId === id);
  const waiting: JobWait | undefined = lock
    ? { reason: `waits for a lock on ${describeWait(lock, catalog, access)}`, since: lock.since }
    : job(id)?.waiting;
  if (!waiting || Date.now() - waiting.since < leastMs) return undefined;
  const { reason, holders = [] } = waiting;
  if (holders.length === 0) return reason;
  const named = holders
    .flatMap((holder) => catalog.find(holder) ?? [])
    .filter((object) => access.sees(object))
    .slice(0, MOST_NAMED)
    .map((object) => `${object.kind} ${catalog.fullName(object)}`);
  const others = holders.length - named.length;
  const rest = others > 0 ? [`${others} other ${others === 1 ? 'job' : 'jobs'}`] : [];
  return `${reason}, held by ${[...named, ...rest].join(', ')}`;
}
