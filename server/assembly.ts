/** Builds the parts that run statements and jobs over an open store. Nothing runs until the scheduler is woken. */

import type { Logger } from 'pino';
import type { Connectors } from '../storage/connectors/connectors.ts';
import type { Store } from '../storage/transactions/store.ts';
import type { SessionOptions } from './execution/context.ts';
import { SnapshotLeases } from './objects/clusters/snapshot-leases.ts';
import { TrinoClient } from './objects/clusters/trino-client.ts';
import { Refresher } from './objects/dynamic-tables/refresher.ts';
import { type ObjectTypes, objectTypes } from './objects/registry.ts';
import { jobDefinitions } from './objects/system/jobs.ts';
import { Scheduler } from './scheduler/scheduler.ts';
import type { Activity } from './session/activity.ts';
import { Dispatcher } from './session/dispatch.ts';
import { InsertGroups } from './session/insert-groups.ts';
import { Session } from './session/session.ts';

interface Assembly {
  readonly types: ObjectTypes;
  readonly scheduler: Scheduler;
  readonly trinoClient: TrinoClient;
  /** By process id, every client that has logged in. */
  readonly sessions: Map<number, Activity>;
  readonly openSession: (options: SessionOptions) => Session;
}

export function assemble(store: Store, connectors: Connectors, maintenanceMs: number, log: Logger): Assembly {
  // Jobs open sessions, and sessions use the scheduler. These two closures break the cycle, and are called only later.
  const scheduler: Scheduler = new Scheduler(
    () => definitions(),
    () => new Map(store.locks.waits.map(({ locker, since }) => [locker.objectId, since])),
    log,
  );
  const openSession = (options: SessionOptions): Session =>
    new Session(store, dispatcher, insertGroups, trinoClient, options);

  const insertGroups = new InsertGroups();
  const sessions = new Map<number, Activity>();
  const trinoClient = new TrinoClient(connectors, new SnapshotLeases(store, scheduler));
  const refresher = new Refresher(store, trinoClient);
  const types = objectTypes(store, connectors, refresher, { openSession, sessions, maintenanceMs });
  const definitions = jobDefinitions(store, scheduler, types);
  const dispatcher = new Dispatcher(store, connectors, scheduler, refresher, types);
  return { types, scheduler, trinoClient, sessions, openSession };
}
