import { SqlError } from '../../../parser/error.ts';
import { displayType, engineType, JSONB } from '../../../parser/syntax/types.ts';
import type { Option } from '../../../parser/tree/clauses.ts';
import type { CreateSink } from '../../../parser/tree/ddl.ts';
import { nameInText, resolveSpelled } from '../../../planner/catalog/names.ts';
import { Options } from '../../../planner/catalog/options.ts';
import { type Catalog, columnById } from '../../../storage/catalog/catalog.ts';
import type { Connection, PostgresSink, Sink, SinkFields, StoredTable } from '../../../storage/catalog/objects.ts';
import type { StreamPosition } from '../../../storage/catalog/positions.ts';
import type { Connectors } from '../../../storage/connectors/connectors.ts';
import type { Completion, StatementContext } from '../../execution/context.ts';
import { create } from '../ddl/create.ts';
import { clusterName } from '../ddl/options.ts';
import type { DdlContext } from '../object-type.ts';
import { followedTable, fromNow, keyOf } from '../streams/commands.ts';
import { shapeOf } from './postgres/baseline.ts';
import { checkConflicts } from './postgres/conflicts.ts';
import { tryTarget } from './postgres/preparation.ts';
import { NAME_BYTES } from './postgres/target-plan.ts';

const ON_ERROR = ['abort', 'continue'] as const;
const SHARED = ['key', 'show_initial_rows', 'on_error', 'vcluster', 'comment'] as const;
/** For each destination, its own option, and the type of its connection as stored and as written. */
const DESTINATIONS = {
  kafka: { option: 'topic', type: 'KAFKA', written: 'KAFKA' },
  postgres: { option: 'table', type: 'POSTGRES', written: 'POSTGRES' },
  webhook: { option: 'body', type: 'API', written: 'HTTP' },
} as const;

type SinkOptions = Options<'connection' | 'topic' | 'table' | 'body' | (typeof SHARED)[number]>;

function topicOf(options: SinkOptions): string {
  const topic = options.required('topic');
  if (/^[\w.-]{1,249}$/.test(topic)) return topic;
  throw options.invalid('topic', 'may hold only letters, digits, dots, dashes and underscores');
}

function pathIn(text: string): readonly string[] {
  try {
    return nameInText(text, undefined).path;
  } catch (error) {
    if (error instanceof SqlError) return [];
    throw error;
  }
}

function targetIn(options: SinkOptions): PostgresSink['target'] {
  const [name, schema = 'public', ...rest] = pathIn(options.required('table')).toReversed();
  if (!name || rest.length > 0)
    throw options.invalid('table', `must be a name such as 'public.totals' or 'public."Daily totals"'`);
  if ([schema, name].some((part) => Buffer.byteLength(part) > NAME_BYTES))
    throw options.invalid('table', `has a name of over ${NAME_BYTES} bytes, which PostgreSQL would cut`);
  if (schema.startsWith('pg_')) throw options.invalid('table', "cannot be in one of PostgreSQL's own schemas");
  return { schema, name };
}

function bodyOf(table: StoredTable, options: SinkOptions): number | undefined {
  const name = options.text('body');
  if (name === undefined) return undefined;
  const [id = 0] = keyOf(table, { list: () => [name], invalid: (_, rule) => options.invalid('body', rule) }) ?? [];
  const { type } = columnById(table, id);
  if (['VARCHAR', 'JSON', JSONB].includes(engineType(type))) return id;
  throw new SqlError('datatype_mismatch', `BODY names a column of type ${displayType(type)}`, {
    hint: 'It takes json, jsonb or text. A dynamic table can build one, with json_build_object for example.',
  });
}

function withDestination(catalog: Catalog, fields: SinkFields, { into }: CreateSink, options: SinkOptions): Sink {
  switch (into) {
    case 'kafka':
      return { ...fields, topic: topicOf(options) };
    case 'postgres': {
      const changesOnly = options.boolean('show_initial_rows') === false || undefined;
      const sink = { ...fields, into, target: targetIn(options), changesOnly };
      checkConflicts(catalog, sink);
      return sink;
    }
    case 'webhook':
      return { ...fields, into, body: bodyOf(catalog.stored(fields.tableId), options) };
  }
}

function adviseOnWebhook(
  { notice }: StatementContext,
  connectors: Connectors,
  { name, endpoint }: Connection,
  hasBody: boolean,
): void {
  const { base_url, signing_secret } = connectors.unseal(endpoint).settings;
  // A chat service checks no signature, and its URL is the secret.
  if (!signing_secret && !hasBody)
    notice({
      severity: 'NOTICE',
      message: `the requests will not be signed, as connection ${name} has no SIGNING_SECRET`,
    });
  if (base_url && !signing_secret && new URL(base_url).pathname !== '/')
    notice({
      severity: 'NOTICE',
      message: `the BASE_URL of connection ${name} shows in sys.connections`,
      hint: 'If its path is a secret, give it as WEBHOOK_URL instead.',
    });
}

export async function createSink(
  context: DdlContext,
  statement: CreateSink,
  connectors: Connectors,
): Promise<Completion> {
  const { transaction } = context;
  const destination = DESTINATIONS[statement.into];
  const options: SinkOptions = new Options(
    statement.options,
    { known: ['connection', destination.option, ...SHARED] },
    context.notice,
  );
  const created = await create(context, statement, 'sink', (catalog, identity) => {
    const names = context.names(catalog);
    const table = followedTable(names, statement.table);
    const connection = names.access.require(
      resolveSpelled(names, options.required('connection'), 'connection'),
      'USAGE',
    );
    if (connection.endpoint.type !== destination.type)
      throw new SqlError('wrong_object_type', `connection ${connection.name} is not of TYPE ${destination.written}`);
    const fields: SinkFields = {
      kind: 'sink',
      ...identity,
      comment: options.text('comment'),
      tableId: table.id,
      connectionId: connection.id,
      key: keyOf(table, options),
      onError: options.choice('on_error', ON_ERROR),
      cluster: clusterName(names, options.text('vcluster'), context.cluster),
      suspended: false,
      dependsOn: [table.id, connection.id],
    };
    return { object: withDestination(catalog, fields, statement, options), table, connection };
  });
  if (!created) return { tag: 'CREATE SINK' };
  const { object: sink, table, connection } = created;
  const initial = options.boolean('show_initial_rows');
  let position: StreamPosition;
  if (sink.into === 'postgres') {
    await tryTarget(transaction, connectors, { sink, table, endpoint: connection.endpoint }, initial !== undefined);
    position = { ...(await fromNow(context, table, initial ?? true, 'sink')), baseline: shapeOf(sink, table) };
  } else position = await fromNow(context, table, initial, 'sink');
  if (sink.into === 'webhook') adviseOnWebhook(context, connectors, connection, sink.body !== undefined);
  transaction.setPosition(sink.id, position);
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
