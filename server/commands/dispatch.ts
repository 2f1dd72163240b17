import type { SessionStatement, Statement } from '../../parser/statement.ts';
import { allParts } from '../../parser/walk.ts';
import { UTC } from '../../storage/engine.ts';
import { createBranch, dropBranch, mergeBranch } from '../branches/commands.ts';
import type { ScanReader } from '../ingest/scan-reader.ts';
import type { Refresher } from '../refresh/refresher.ts';
import { alter, drop } from './alter.ts';
import type { Call, Completion } from './call.ts';
import { createCluster } from './clusters.ts';
import { createConnection } from './connections.ts';
import { copyInto } from './copy.ts';
import { copyIn } from './copy-in.ts';
import { createDynamicTable } from './dynamic-tables.ts';
import { createFunction } from './functions.ts';
import { grant } from './grants.ts';
import { restore, undrop } from './history.ts';
import { createPipe } from './pipes.ts';
import { alterRole, changeMembership, createRole, dropRoles } from './roles.ts';
import { createSink, createStream } from './streams.ts';
import { createSchema, createTable, createTableAs, createView } from './tables.ts';
import { createTask } from './tasks.ts';
import { unload } from './unload.ts';
import { createVolume, volumeCommand } from './volumes.ts';
import { truncate, write } from './write.ts';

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
