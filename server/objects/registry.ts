/** Every kind of object. A kind that the catalog has, and that is missing here or incomplete, fails to compile. */

import type { Kind } from '../../storage/catalog/objects.ts';
import type { Connectors } from '../../storage/connectors/connectors.ts';
import type { Store } from '../../storage/transactions/store.ts';
import type { OpenSession } from '../execution/context.ts';
import { branchType } from './branches/type.ts';
import { clusterType } from './clusters/type.ts';
import { connectionType } from './connections/type.ts';
import { databaseType } from './database/type.ts';
import type { Refresher } from './dynamic-tables/refresher.ts';
import { dynamicTableType } from './dynamic-tables/type.ts';
import { functionType } from './functions/type.ts';
import { droppedMirrorType } from './mirrors/dropped.ts';
import type { ObjectType } from './object-type.ts';
import { pipeType } from './pipes/type.ts';
import { roleType } from './roles/type.ts';
import { schemaType } from './schemas/type.ts';
import { sinkType } from './sinks/type.ts';
import { streamType } from './streams/type.ts';
import { droppedTableType } from './tables/dropped.ts';
import { tableType } from './tables/type.ts';
import { taskType } from './tasks/type.ts';
import { viewType } from './views/type.ts';
import { volumeType } from './volumes/type.ts';

export type ObjectTypes = { readonly [K in Kind]: ObjectType<K> };

export function objectTypes(
  store: Store,
  connectors: Connectors,
  refresher: Refresher,
  server: {
    readonly openSession: OpenSession;
    readonly sessions: { readonly size: number };
    readonly maintenanceMs: number;
  },
): ObjectTypes {
  const types: ObjectTypes = {
    database: databaseType(store, connectors, server.sessions, server.maintenanceMs),
    schema: schemaType,
    role: roleType,
    vcluster: clusterType(refresher.trinoClient, connectors),
    connection: connectionType(connectors),
    volume: volumeType(store, connectors),
    table: tableType(store, connectors),
    'dropped table': droppedTableType,
    view: viewType,
    'dynamic table': dynamicTableType(store, connectors, refresher),
    stream: streamType,
    pipe: pipeType(store, connectors, (object) => typeOf(types, object)),
    'dropped mirror': droppedMirrorType(store, connectors),
    sink: sinkType(store, connectors),
    task: taskType(store, server.openSession),
    function: functionType,
    branch: branchType,
  };
  return types;
}

/** A kind's type, for use on an object or a statement of that kind. The compiler cannot pair the two by itself. */
export function typeOf(types: ObjectTypes, { kind }: { readonly kind: Kind }): ObjectType {
  return types[kind] as ObjectType;
}

export function kindsIn(types: ObjectTypes): Kind[] {
  return Object.keys(types) as Kind[];
}
