/** Connections. */

import { listView, NAME, PROVENANCE, visible } from '../system-view.ts';

/** Secret settings are sealed apart, and so cannot show here. */
export const connections = listView((observed) => visible(observed, 'connection'), {
  name: NAME,
  type: ['VARCHAR', ({ endpoint }) => endpoint.type],
  endpoint: [
    'VARCHAR',
    ({ endpoint: { settings } }) => settings.bootstrap_servers ?? settings.endpoint ?? settings.base_url,
  ],
  region: ['VARCHAR', ({ endpoint }) => endpoint.settings.region],
  settings: ['JSON', ({ endpoint }) => JSON.stringify(endpoint.settings)],
  ...PROVENANCE,
});
