/** The part of a table's or a dynamic table's type that comes from its being published as Iceberg. */

import { randomUUID } from 'node:crypto';
import type { Catalog } from '../../../storage/catalog/catalog.ts';
import type { StoredTable } from '../../../storage/catalog/objects.ts';
import type { Connectors } from '../../../storage/connectors/connectors.ts';
import type { Store } from '../../../storage/transactions/store.ts';
import type { Transaction } from '../../../storage/transactions/transaction.ts';
import type { JobDefinition } from '../../scheduler/scheduler.ts';
import { rateOf } from '../node-figures.ts';
import type { PipelineNode, Quiesced, StateQuery } from '../object-type.ts';
import type { ViewContext } from '../system-view.ts';
import { IcebergJob } from './job.ts';
import { icebergTables } from './system-views.ts';

/** Publishing waits on buckets, so it has slots of its own and holds up no refresh. */
const PUBLISHING = { maxConcurrency: 4 };
const STATE: StateQuery = [icebergTables, 'table_name AS name, state, last_error AS cause, lag'];

export function publishingJobs(
  store: Store,
  connectors: Connectors,
  table: StoredTable,
  catalog: Catalog,
): JobDefinition[] {
  const { iceberg } = table;
  if (!iceberg) return [];
  const volume = catalog.find(iceberg.home?.volumeId);
  const versions = [table, volume, catalog.connectionOf(volume)];
  const create = (): IcebergJob => new IcebergJob(store, connectors, table, iceberg);
  return [{ id: iceberg.id, name: `publishing ${catalog.fullName(table)}`, versions, cluster: PUBLISHING, create }];
}

/** A restored table gets a new Iceberg id, so that it never replaces or deletes the original's files. */
export async function quiescePublishing<T extends StoredTable>(
  table: T,
  transaction: Transaction,
): Promise<Quiesced<T>> {
  const { iceberg } = table;
  if (!iceberg) return { object: table };
  return {
    object: {
      ...table,
      iceberg: { ...iceberg, id: await transaction.newObjectId(), uuid: randomUUID(), paused: true },
    },
    resume: iceberg.paused ? undefined : "SET PROPERTIES ('publish_paused' = 'false')",
  };
}

/** A table's node, followed by that of its Iceberg form if the role can read one. */
export function tableNodes(object: StoredTable, { snapshot, access }: ViewContext, state?: StateQuery): PipelineNode[] {
  const [{ id, iceberg, dependsOn }, rate] = [object, rateOf(snapshot, object.id)];
  const own = { object, inputs: dependsOn, rate, state };
  if (!iceberg || !access.holds(object, 'SELECT')) return [own];
  return [own, { object, id: iceberg.id, kind: 'iceberg', inputs: [id], rate, state: STATE }];
}
