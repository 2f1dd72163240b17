/** Volumes. */

import { listView, NAME, nameOf, PROVENANCE, SCHEMA_NAME, visible } from '../system-view.ts';

export const volumes = listView((observed) => visible(observed, 'volume'), {
  schema_name: SCHEMA_NAME,
  name: NAME,
  url: ['VARCHAR', (volume) => volume.url],
  recursive: ['BOOLEAN', (volume) => volume.recursive],
  connection: ['VARCHAR', (volume, observed) => nameOf(volume.connectionId, observed)],
  directory: [
    'VARCHAR',
    ({ directory }) => directory && (directory.queue ? 'EVENTS' : directory.listingSeconds ? 'LISTING' : 'MANUAL'),
  ],
  is_suspended: ['BOOLEAN', ({ suspended = false }) => suspended],
  last_error: ['VARCHAR', ({ id }, { job }) => job(id)?.error],
  ...PROVENANCE,
});
