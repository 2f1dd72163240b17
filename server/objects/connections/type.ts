import { SqlError } from '../../../parser/error.ts';
import type { Option } from '../../../parser/tree/clauses.ts';
import { endpointType, readSettings } from '../../../planner/catalog/endpoints.ts';
import { lookUp } from '../../../planner/catalog/names.ts';
import { Options } from '../../../planner/catalog/options.ts';
import type { Connection, Endpoint } from '../../../storage/catalog/objects.ts';
import type { Connectors } from '../../../storage/connectors/connectors.ts';
import type { StatementContext } from '../../execution/context.ts';
import { create } from '../ddl/create.ts';
import { checkNoDependents } from '../ddl/dependents.ts';
import type { ObjectType } from '../object-type.ts';
import { NAME, objectView } from '../system-view.ts';

const OWN = ['comment', 'validate'] as const;

async function fieldsOf(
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

/** Secret settings are stored encrypted in another field, so this view cannot show them. */
const connections = objectView('connection', {
  name: NAME,
  type: ['VARCHAR', ({ endpoint }) => endpoint.type],
  endpoint: [
    'VARCHAR',
    ({ endpoint: { settings } }) =>
      settings.bootstrap_servers ?? settings.host ?? settings.endpoint ?? settings.base_url,
  ],
  region: ['VARCHAR', ({ endpoint }) => endpoint.settings.region],
  settings: ['JSON', ({ endpoint }) => JSON.stringify(endpoint.settings)],
});

export function connectionType(connectors: Connectors): ObjectType<'connection'> {
  return {
    async create(context, statement) {
      const names = context.names(context.transaction.catalog);
      names.access.requireSuperuser('create a connection');
      const type = endpointType(statement.type);
      const isNeeded = statement.orReplace || !lookUp(names, statement.name, 'connection');
      const fields = await fieldsOf(context, type, statement.options, connectors, undefined, isNeeded);
      await create(context, statement, 'connection', (catalog, identity, replaced) => {
        const users = replaced && replaced.endpoint.type !== type ? catalog.dependents(replaced.id) : [];
        checkNoDependents(catalog, `change the type of connection ${identity.name}`, users, 'Drop those first.');
        return { object: { kind: 'connection', ...identity, ...fields, dependsOn: [] } as const };
      });
      return { tag: 'CREATE CONNECTION' };
    },
    /** Pipes keep their positions, and go on with the new settings. */
    async setOptions(context, connection, options) {
      // The settings can name any host, and borrow the server's own credentials.
      context.names(context.transaction.catalog).access.requireSuperuser("change a connection's settings");
      return {
        ...connection,
        ...(await fieldsOf(context, connection.endpoint.type, options, connectors, connection)),
      };
    },
    suspend: undefined,
    definition: undefined,
    listing: {
      from: 'sys.connections',
      show: 'name, type, endpoint, created_time',
      facts: 'type, endpoint, region, settings',
      order: 'name',
    },
    views: { connections },
    nodes: (object) => [{ object, inputs: [], isOptional: true }],
    uses: undefined,
    runsAsOwner: false,
    background: undefined,
  };
}
