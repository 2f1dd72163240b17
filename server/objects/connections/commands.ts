/** CREATE STORAGE CONNECTION, and changing one's settings. */
import { SqlError } from '../../../parser/error.ts';
import type { Option } from '../../../parser/tree/clauses.ts';
import type { CreateConnection } from '../../../parser/tree/ddl.ts';
import { endpointType, readSettings } from '../../../planner/catalog/endpoints.ts';
import { lookUp } from '../../../planner/catalog/names.ts';
import { Options } from '../../../planner/catalog/options.ts';
import type { Connection, Endpoint } from '../../../storage/catalog/objects.ts';
import type { Connectors } from '../../../storage/connectors/connectors.ts';
import type { Completion, StatementContext } from '../../execution/context.ts';
import { create, stillNeeded } from '../ddl/create.ts';

const OWN = ['comment', 'validate'] as const;

async function described(
  context: StatementContext,
  type: Endpoint['type'],
  given: readonly Option[],
  connectors: Connectors,
  old?: Connection,
  isNeeded = true,
): Promise<Pick<Connection, 'endpoint' | 'comment'>> {
  const isOwn = ({ name }: Option): boolean => OWN.some((each) => each === name);
  const own = new Options(given.filter(isOwn), { known: OWN }, context.notice);
  const changes = given.filter((option) => !isOwn(option));
  const endpoint = connectors.seal({
    type,
    settings: readSettings(type, changes, old ? connectors.unseal(old.endpoint).settings : {}, context.notice),
  });
  if (own.boolean('validate') ?? (isNeeded && (!old || changes.length > 0))) {
    await connectors.test(endpoint, context.transaction.signal).catch((error: unknown) => {
      if (!(error instanceof SqlError) || error.condition === 'query_canceled') throw error;
      const advice = error.fields.hint?.includes('ALTER CONNECTION') ? 'Check the keys.' : error.fields.hint;
      throw new SqlError(error.condition, error.message, {
        hint: [advice, 'VALIDATE = false skips this test.'].filter(Boolean).join(' '),
      });
    });
  }
  return { endpoint, comment: own.text('comment') ?? old?.comment };
}

export async function createConnection(
  context: StatementContext,
  statement: CreateConnection,
  connectors: Connectors,
): Promise<Completion> {
  context.names(context.transaction.catalog).access.requireSuperuser('create a connection');
  const type = endpointType(statement.type);
  const isNeeded =
    statement.orReplace || !lookUp(context.names(context.transaction.catalog), statement.name, 'connection');
  const fields = await described(context, type, statement.options, connectors, undefined, isNeeded);
  await create(context, statement, 'connection', (catalog, identity, replaced) => {
    const users = replaced && replaced.endpoint.type !== type ? catalog.dependents(replaced.id) : [];
    if (users.length > 0)
      throw stillNeeded(catalog, `change the type of connection ${identity.name}`, users, 'Drop those first.');
    return { object: { kind: 'connection', ...identity, ...fields, dependsOn: [] } as const };
  });
  return { tag: 'CREATE CONNECTION' };
}

/** Pipes keep their positions, and go on with the new settings. */
export async function withConnectionOptions(
  context: StatementContext,
  connection: Connection,
  given: readonly Option[],
  connectors: Connectors,
): Promise<Connection> {
  // Its settings can name any host, and borrow the server's own credentials.
  context.names(context.transaction.catalog).access.requireSuperuser("change a connection's settings");
  return { ...connection, ...(await described(context, connection.endpoint.type, given, connectors, connection)) };
}
