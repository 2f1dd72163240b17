import type { SessionStatement } from '../../parser/tree/clauses.ts';
import type { Statement } from '../../parser/tree/statement.ts';
import { allParts } from '../../parser/tree/walk.ts';
import { UTC } from '../../storage/engine/engine.ts';
import type { Completion, StatementContext } from '../execution/context.ts';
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

export type ReadStatement = Extract<
  Statement,
  { kind: 'query' | 'explain' | 'show' | 'describe' | 'show setting' | 'show create' | 'explain refresh' }
>;
export type WriteStatement = Exclude<
  Statement,
  ReadStatement | SessionStatement | { kind: 'refresh' | 'run job' | 'iceberg maintenance' | 'backup' }
>;
export type RunWriting = (context: StatementContext, statement: WriteStatement) => Promise<Completion>;

/** Whether it runs a query of its own, now or later. */
function computes(statement: WriteStatement): boolean {
  if (statement.kind === 'insert')
    return statement.source !== undefined && allParts(statement.source).some(({ kind }) => kind === 'table');
  return ['merge', 'create table as', 'unload', 'create task'].includes(statement.kind);
}

/** Runs each statement that writes, inside the transaction that it is given. */
export function writingCommands(reader: ScanReader, refresher: Refresher): RunWriting {
  const { connectors } = reader;
  return (context, statement) => {
    if (context.transaction.catalog.clusterOf(context).trino && computes(statement))
      context.notice(`this runs on this machine, as vcluster ${context.cluster} takes only queries and FULL refreshes`);
    switch (statement.kind) {
      case 'insert':
      case 'modify':
      case 'merge':
        return write(context, statement);
      case 'truncate':
        return truncate(context, statement);
      case 'copy':
        // A load's own options say which zone its times are in.
        return context.transaction.inZone(UTC, () => copyInto(context, statement, reader));
      case 'copy in':
        return copyIn(context, statement);
      case 'unload':
        return unload(context, statement, connectors);
      case 'volume command':
        return volumeCommand(context, statement, connectors);
      case 'create schema':
        return createSchema(context, statement);
      case 'create table':
        return createTable(context, statement);
      case 'create table as':
        return createTableAs(context, statement);
      case 'create view':
        return createView(context, statement);
      case 'create dynamic table':
        return createDynamicTable(context, statement, refresher);
      case 'create stream':
        return createStream(context, statement);
      case 'create connection':
        return createConnection(context, statement, connectors);
      case 'create volume':
        return createVolume(context, statement, connectors);
      case 'create pipe':
        return createPipe(context, statement, reader);
      case 'create vcluster':
        return createCluster(context, statement, refresher.trinoClient, connectors);
      case 'create task':
        return createTask(context, statement);
      case 'create sink':
        return createSink(context, statement);
      case 'create function':
        return createFunction(context, statement);
      case 'create branch':
        return createBranch(context, statement);
      case 'merge branch':
        return mergeBranch(context, statement);
      case 'drop branch':
        return dropBranch(context, statement, connectors);
      case 'restore':
        return restore(context, statement);
      case 'undrop':
        return undrop(context, statement);
      case 'create role':
        return createRole(context, statement);
      case 'alter role':
        return alterRole(context, statement);
      case 'drop role':
        return dropRoles(context, statement);
      case 'membership':
        return changeMembership(context, statement);
      case 'grant':
        return grant(context, statement);
      case 'alter':
        return alter(context, statement, { refresher, reader });
      case 'drop':
        return drop(context, statement, connectors);
    }
  };
}
