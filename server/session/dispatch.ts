import type { SessionStatement } from '../../parser/tree/clauses.ts';
import type { Statement } from '../../parser/tree/statement.ts';
import { allParts } from '../../parser/tree/walk.ts';
import { UTC } from '../../storage/engine/engine.ts';
import type { Call, Completion } from '../execution/context.ts';
import { write } from '../execution/write.ts';
import { copyInto } from '../load/copy.ts';
import { copyIn } from '../load/copy-in.ts';
import type { ScanReader } from '../load/scan.ts';
import { createBranch, dropBranch, mergeBranch } from '../objects/branches/commands.ts';
import { createCluster } from '../objects/clusters/commands.ts';
import { createConnection } from '../objects/connections/commands.ts';
import { createDynamicTable } from '../objects/dynamic-tables/commands.ts';
import type { Refresher } from '../objects/dynamic-tables/refresher.ts';
import { createFunction } from '../objects/functions/commands.ts';
import { createPipe } from '../objects/pipes/commands.ts';
import { alterRole, changeMembership, createRole, dropRoles } from '../objects/roles/commands.ts';
import { grant } from '../objects/roles/grants.ts';
import { createSchema } from '../objects/schemas/type.ts';
import { createSink } from '../objects/sinks/commands.ts';
import { alter } from '../objects/statements/alter.ts';
import { drop } from '../objects/statements/drop.ts';
import { createStream } from '../objects/streams/commands.ts';
import { createTable, createTableAs, truncate } from '../objects/tables/commands.ts';
import { undrop } from '../objects/tables/dropped.ts';
import { restore } from '../objects/tables/history.ts';
import { createTask } from '../objects/tasks/commands.ts';
import { createView } from '../objects/views/type.ts';
import { createVolume, volumeCommand } from '../objects/volumes/commands.ts';
import { unload } from '../objects/volumes/unload.ts';

export type Reading = Extract<
  Statement,
  { kind: 'query' | 'explain' | 'show' | 'describe' | 'show setting' | 'show create' | 'explain refresh' }
>;
export type Writing = Exclude<
  Statement,
  Reading | SessionStatement | { kind: 'refresh' | 'run job' | 'upkeep' | 'backup' }
>;
export type RunWriting = (call: Call, statement: Writing) => Promise<Completion>;

/** Whether it runs a query of its own, now or later. */
function computes(statement: Writing): boolean {
  if (statement.kind === 'insert')
    return statement.source !== undefined && allParts(statement.source).some(({ kind }) => kind === 'table');
  return ['merge', 'create table as', 'unload', 'create task'].includes(statement.kind);
}

/** Runs each statement that writes, inside the transaction that it is given. */
export function writingCommands(reader: ScanReader, refresher: Refresher): RunWriting {
  const { outside } = reader;
  return (call, statement) => {
    if (call.transaction.catalog.clusterOf(call).trino && computes(statement))
      call.notice(`this runs on this machine, as vcluster ${call.cluster} takes only queries and FULL refreshes`);
    switch (statement.kind) {
      case 'insert':
      case 'modify':
      case 'merge':
        return write(call, statement);
      case 'truncate':
        return truncate(call, statement);
      case 'copy':
        // A load's own options say which zone its times are in.
        return call.transaction.inZone(UTC, () => copyInto(call, statement, reader));
      case 'copy in':
        return copyIn(call, statement);
      case 'unload':
        return unload(call, statement, outside);
      case 'volume command':
        return volumeCommand(call, statement, outside);
      case 'create schema':
        return createSchema(call, statement);
      case 'create table':
        return createTable(call, statement);
      case 'create table as':
        return createTableAs(call, statement);
      case 'create view':
        return createView(call, statement);
      case 'create dynamic table':
        return createDynamicTable(call, statement, refresher);
      case 'create stream':
        return createStream(call, statement);
      case 'create connection':
        return createConnection(call, statement, outside);
      case 'create volume':
        return createVolume(call, statement, outside);
      case 'create pipe':
        return createPipe(call, statement, reader);
      case 'create vcluster':
        return createCluster(call, statement, refresher.remote, outside);
      case 'create task':
        return createTask(call, statement);
      case 'create sink':
        return createSink(call, statement);
      case 'create function':
        return createFunction(call, statement);
      case 'create branch':
        return createBranch(call, statement);
      case 'merge branch':
        return mergeBranch(call, statement);
      case 'drop branch':
        return dropBranch(call, statement, outside);
      case 'restore':
        return restore(call, statement);
      case 'undrop':
        return undrop(call, statement);
      case 'create role':
        return createRole(call, statement);
      case 'alter role':
        return alterRole(call, statement);
      case 'drop role':
        return dropRoles(call, statement);
      case 'membership':
        return changeMembership(call, statement);
      case 'grant':
        return grant(call, statement);
      case 'alter':
        return alter(call, statement, { refresher, reader });
      case 'drop':
        return drop(call, statement, outside);
    }
  };
}
