/** Connections. */

import type { Connectors } from '../../../storage/connectors/connectors.ts';
import type { ObjectType } from '../object-type.ts';
import { NAME, objectView } from '../system-view.ts';
import { createConnection, withConnectionOptions } from './commands.ts';

/** Secret settings are sealed apart, and so cannot show here. */
const connections = objectView('connection', {
  name: NAME,
  type: ['VARCHAR', ({ endpoint }) => endpoint.type],
  endpoint: [
    'VARCHAR',
    ({ endpoint: { settings } }) => settings.bootstrap_servers ?? settings.endpoint ?? settings.base_url,
  ],
  region: ['VARCHAR', ({ endpoint }) => endpoint.settings.region],
  settings: ['JSON', ({ endpoint }) => JSON.stringify(endpoint.settings)],
});

export function connectionType(connectors: Connectors): ObjectType<'connection'> {
  return {
    create: (context, statement) => createConnection(context, statement, connectors),
    setOptions: (context, connection, options) => withConnectionOptions(context, connection, options, connectors),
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
    background: undefined,
  };
}
