/** CREATE STORAGE CONNECTION, and changing one's settings. */
import { SqlError } from '../../../parser/error.ts';
import type { Option } from '../../../parser/tree/clauses.ts';
import type { CreateConnection } from '../../../parser/tree/ddl.ts';
import { endpointType, readSettings } from '../../../planner/catalog/endpoints.ts';
import { lookUp } from '../../../planner/catalog/names.ts';
import { Options } from '../../../planner/catalog/options.ts';
import type { Connection, Endpoint } from '../../../storage/catalog/objects.ts';
import type { Outside } from '../../../storage/connectors/connectors.ts';
import type { Call, Completion } from '../../execution/context.ts';
import { create, stillNeeded } from '../ddl/create.ts';

const OWN = ['comment', 'validate'] as const;

async function described(
  call: Call,
  type: Endpoint['type'],
  given: readonly Option[],
  outside: Outside,
  old?: Connection,
  isNeeded = true,
): Promise<Pick<Connection, 'endpoint' | 'comment'>> {
  const isOwn = ({ name }: Option): boolean => OWN.some((each) => each === name);
  const own = new Options(given.filter(isOwn), { known: OWN }, call.notice);
  const changes = given.filter((option) => !isOwn(option));
  const endpoint = outside.seal({
    type,
    settings: readSettings(type, changes, old ? outside.unseal(old.endpoint).settings : {}, call.notice),
  });
  if (own.boolean('validate') ?? (isNeeded && (!old || changes.length > 0))) {
    await outside.test(endpoint, call.transaction.signal).catch((error: unknown) => {
      if (!(error instanceof SqlError) || error.condition === 'query_canceled') throw error;
      const advice = error.fields.hint?.includes('ALTER CONNECTION') ? 'Check the keys.' : error.fields.hint;
      throw new SqlError(error.condition, error.message, {
        hint: [advice, 'VALIDATE = false skips this test.'].filter(Boolean).join(' '),
      });
    });
  }
  return { endpoint, comment: own.text('comment') ?? old?.comment };
}

export async function createConnection(call: Call, statement: CreateConnection, outside: Outside): Promise<Completion> {
  call.names(call.transaction.catalog).rights.requireSuperuser('create a connection');
  const type = endpointType(statement.type);
  const isNeeded = statement.orReplace || !lookUp(call.names(call.transaction.catalog), statement.name, 'connection');
  const fields = await described(call, type, statement.options, outside, undefined, isNeeded);
  await create(call, statement, 'connection', (catalog, place, replaced) => {
    const users = replaced && replaced.endpoint.type !== type ? catalog.dependents(replaced.id) : [];
    if (users.length > 0)
      throw stillNeeded(catalog, `change the type of connection ${place.name}`, users, 'Drop those first.');
    return { object: { kind: 'connection', ...place, ...fields, dependsOn: [] } as const };
  });
  return { tag: 'CREATE CONNECTION' };
}

/** Pipes keep their positions, and go on with the new settings. */
export async function withConnectionOptions(
  call: Call,
  connection: Connection,
  given: readonly Option[],
  outside: Outside,
): Promise<Connection> {
  // Its settings can name any host, and borrow the server's own credentials.
  call.names(call.transaction.catalog).rights.requireSuperuser("change a connection's settings");
  return { ...connection, ...(await described(call, connection.endpoint.type, given, outside, connection)) };
}
