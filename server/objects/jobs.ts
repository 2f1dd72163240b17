/** Which jobs a catalog calls for. */

import type { Catalog } from '../../storage/catalog/catalog.ts';
import type { CatalogObject, ObjectOf } from '../../storage/catalog/objects.ts';
import { FilePipeJob } from '../load/files/job.ts';
import { KafkaPipeJob } from '../load/kafka/job.ts';
import type { JobDefinition } from '../scheduler/scheduler.ts';
import type { Backend } from '../session/session.ts';
import { MaintenanceJob } from './database/maintenance.ts';
import { RefreshJob } from './dynamic-tables/job.ts';
import { IcebergJob } from './iceberg/job.ts';
import { isSuspended, sourceIdOf, stoppage } from './pipes/state.ts';
import { SinkJob } from './sinks/job.ts';
import { SamplerJob } from './system/sampler.ts';
import { TaskJob } from './tasks/job.ts';
import { DirectoryJob } from './volumes/directory.ts';

const KINDS = ['pipe', 'dynamic table', 'task', 'sink', 'volume'] as const;

/** `reads` is the volume or the connection with whose new settings the job starts afresh. */
type Work = Pick<JobDefinition, 'create'> & { readonly reads?: number };

/** A job that a user can give a turn exists even while it is held. */
function workFor(
  backend: Backend,
  catalog: Catalog,
  object: ObjectOf<(typeof KINDS)[number]>,
  isClusterHeld: boolean,
): Work | undefined {
  const {
    store,
    refresher,
    reader: { connectors },
  } = backend;
  const isHeld = isClusterHeld || ('suspended' in object && object.suspended === true);
  switch (object.kind) {
    case 'dynamic table':
      return isHeld ? undefined : { create: () => new RefreshJob(store, refresher, object) };
    case 'sink':
      return isHeld
        ? undefined
        : { reads: object.connectionId, create: (_, waitAside) => new SinkJob(store, connectors, object, waitAside) };
    case 'task':
      return { create: () => new TaskJob(backend, object, isHeld) };
    case 'volume':
      return (
        object.directory && {
          reads: object.connectionId,
          create: (wake) => new DirectoryJob(store, connectors, object, isHeld, wake),
        }
      );
    case 'pipe': {
      const [{ source }, held] = [object, isSuspended(catalog, object)];
      const create: Work['create'] = (wake, waitAside) =>
        source.kind === 'kafka'
          ? new KafkaPipeJob(store, connectors, object, source, held, wake, waitAside)
          : new FilePipeJob(store, connectors, object, source, held, wake);
      return stoppage(catalog, object) ? undefined : { reads: sourceIdOf(object), create };
    }
  }
}

function definitionsIn(backend: Backend, catalog: Catalog): JobDefinition[] {
  return catalog.all(...KINDS).flatMap((object) => {
    const cluster = catalog.clusterOf(object.kind === 'volume' ? (object.directory ?? { cluster: '' }) : object);
    const work = workFor(backend, catalog, object, cluster.suspended);
    const read: CatalogObject | undefined = catalog.find(work?.reads);
    const versions = [object, cluster, read, catalog.connectionOf(read)];
    return work
      ? { id: object.id, name: `${object.kind} ${catalog.fullName(object)}`, versions, cluster, create: work.create }
      : [];
  });
}

/** Publishing waits on buckets, so it has places of its own and holds up no refresh. */
const PUBLISHING = { maxConcurrency: 4 };

function publishersIn({ store, reader }: Backend, catalog: Catalog): JobDefinition[] {
  return catalog.all('table', 'dynamic table').flatMap((table) => {
    const { iceberg } = table;
    const volume = catalog.find(iceberg?.home?.volumeId);
    const versions = [table, volume, catalog.connectionOf(volume)];
    if (!iceberg) return [];
    const create = (): IcebergJob => new IcebergJob(store, reader.connectors, table, iceberg);
    return { id: iceberg.id, name: `publishing ${catalog.fullName(table)}`, versions, cluster: PUBLISHING, create };
  });
}

/** `backend` is asked for only once jobs are wanted, as the scheduler is a part of it. */
export function jobDefinitions(backend: () => Backend, maintenanceMs: number): () => readonly JobDefinition[] {
  const maintenance: JobDefinition = {
    id: 0,
    name: 'maintenance',
    versions: [],
    cluster: { maxConcurrency: 1 },
    create: () => new MaintenanceJob(backend().store, backend().reader.connectors, maintenanceMs),
  };
  const sampler: JobDefinition = {
    ...maintenance,
    id: -2,
    name: 'sampling',
    cluster: { maxConcurrency: 1 },
    create: () => new SamplerJob(backend()),
  };
  let last: { catalog: Catalog; jobs: JobDefinition[] } | undefined;
  return () => {
    const { catalog } = backend().store.head;
    if (last?.catalog !== catalog)
      last = {
        catalog,
        jobs: [maintenance, sampler, ...definitionsIn(backend(), catalog), ...publishersIn(backend(), catalog)],
      };
    return last.jobs;
  };
}
