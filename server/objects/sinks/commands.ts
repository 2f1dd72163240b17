import { SqlError } from '../../../parser/error.ts';
import type { Option } from '../../../parser/tree/clauses.ts';
import type { CreateSink } from '../../../parser/tree/ddl.ts';
import { resolveSpelled } from '../../../planner/catalog/names.ts';
import { Options } from '../../../planner/catalog/options.ts';
import type { Sink } from '../../../storage/catalog/objects.ts';
import type { Completion, StatementContext } from '../../execution/context.ts';
import { create } from '../ddl/create.ts';
import { clusterName } from '../ddl/options.ts';
import type { DdlContext } from '../object-type.ts';
import { followedTable, fromNow, keyOf } from '../streams/commands.ts';

const ON_ERROR = ['abort', 'continue'] as const;

export async function createSink(context: DdlContext, statement: CreateSink): Promise<Completion> {
  const options = new Options(
    statement.options,
    { known: ['connection', 'topic', 'key', 'show_initial_rows', 'on_error', 'vcluster', 'comment'] },
    context.notice,
  );
  const topic = options.required('topic');
  if (!/^[\w.-]{1,249}$/.test(topic))
    throw options.invalid('topic', 'may hold only letters, digits, dots, dashes and underscores');
  const created = await create(context, statement, 'sink', (catalog, identity) => {
    const names = context.names(catalog);
    const table = followedTable(names, statement.table);
    const connection = names.access.require(
      resolveSpelled(names, options.required('connection'), 'connection'),
      'USAGE',
    );
    if (connection.endpoint.type !== 'KAFKA')
      throw new SqlError('wrong_object_type', `connection ${connection.name} is not of TYPE KAFKA`);
    const object: Sink = {
      kind: 'sink',
      ...identity,
      comment: options.text('comment'),
      tableId: table.id,
      connectionId: connection.id,
      topic,
      key: keyOf(table, options),
      onError: options.choice('on_error', ON_ERROR),
      cluster: clusterName(names, options.text('vcluster'), context.cluster),
      suspended: false,
      dependsOn: [table.id, connection.id],
    };
    return { object, table };
  });
  if (created)
    context.transaction.setPosition(
      created.object.id,
      await fromNow(context, created.table, options.boolean('show_initial_rows'), 'sink'),
    );
  return { tag: 'CREATE SINK' };
}

export function withSinkOptions(context: StatementContext, sink: Sink, given: readonly Option[]): Sink {
  const options = new Options(given, { known: ['on_error', 'vcluster', 'comment'] }, context.notice);
  return {
    ...sink,
    onError: options.choice('on_error', ON_ERROR) ?? sink.onError,
    cluster: clusterName(context.names(context.transaction.catalog), options.text('vcluster'), sink.cluster),
    comment: options.text('comment') ?? sink.comment,
  };
}
