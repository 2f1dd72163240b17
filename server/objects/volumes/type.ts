import { rm } from 'node:fs/promises';
import { fileURLToPath } from 'node:url';
import { quoteText } from '../../../parser/quote.ts';
import { directoryOf } from '../../../planner/catalog/names.ts';
import { DATABASE } from '../../../storage/catalog/catalog.ts';
import type { Connectors } from '../../../storage/connectors/connectors.ts';
import type { Store } from '../../../storage/transactions/store.ts';
import { isSuspended, jobOf, quiesceBySuspending } from '../ddl/background.ts';
import { checkNoDependents } from '../ddl/dependents.ts';
import { withComment } from '../ddl/options.ts';
import type { ObjectType, StateQuery } from '../object-type.ts';
import { JOB_ERROR, nameOf, objectView, QUALIFIED_NAME } from '../system-view.ts';
import { createVolume } from './commands.ts';
import { DirectoryJob } from './directory.ts';

const volumes = objectView('volume', {
  ...QUALIFIED_NAME,
  url: ['VARCHAR', (volume) => volume.url],
  recursive: ['BOOLEAN', (volume) => volume.recursive],
  connection: ['VARCHAR', (volume, context) => nameOf(volume.connectionId, context)],
  directory: [
    'VARCHAR',
    ({ directory }) => directory && (directory.queue ? 'EVENTS' : directory.listingSeconds ? 'LISTING' : 'MANUAL'),
  ],
  is_suspended: ['BOOLEAN', ({ suspended = false }) => suspended],
  last_error: JOB_ERROR,
});

const STATE: StateQuery = [
  volumes,
  "name, CASE WHEN is_suspended THEN 'SUSPENDED' WHEN last_error IS NOT NULL THEN 'FAILING' END AS state, last_error AS cause",
];

export function volumeType(store: Store, connectors: Connectors): ObjectType<'volume'> {
  return {
    create: (context, statement) => createVolume(context, statement, connectors),
    setOptions: withComment,
    suspend: (_, volume, suspended) => volume.directory && { ...volume, suspended },
    /** A volume that tables are published to cannot be dropped, even with CASCADE, unless they are dropped too. */
    planDrop(volume, catalog, { doomed }) {
      const tables = catalog
        .all('table', 'dynamic table')
        .filter((table) => table.iceberg?.home?.volumeId === volume.id && !doomed.has(table));
      const hint = "Drop those first, or change their 'location'.";
      checkNoDependents(catalog, `drop volume ${catalog.fullName(volume)}`, tables, hint);
      return [];
    },
    dropped({ transaction, notice }, volume) {
      if (volume.url) return;
      const folder = fileURLToPath(connectors.urlOf(volume));
      transaction.afterCommit(() =>
        rm(folder, { recursive: true, force: true }).catch(() => notice(`the folder ${folder} could not be removed`)),
      );
    },
    definition: undefined,
    listing: {
      from: 'sys.volumes',
      show: `name AS volume_name, created_time AS create_time, url IS NOT NULL AS external, ${quoteText(DATABASE)} AS workspace_name, url, recursive AS recursive_file_lookup, connection`,
      facts: 'url, recursive, connection, directory, last_error',
    },
    views: { volumes },
    nodes: (object) => [{ object, inputs: [], state: STATE, isOptional: !object.directory }],
    uses: undefined,
    runsAsOwner: false,
    background: {
      jobs(volume, catalog) {
        const { directory: on, connectionId: reads } = volume;
        if (!on) return [];
        const suspended = isSuspended(catalog, { ...on, suspended: volume.suspended });
        const create = (wake: () => void) => new DirectoryJob(store, connectors, volume, suspended, wake);
        return [jobOf(volume, catalog, { on, reads, create })];
      },
      quiesce: (volume) => (volume.directory?.listingSeconds ? quiesceBySuspending(volume) : { object: volume }),
      checkRequest: (_, names, { name }) => void directoryOf(names, name),
    },
  };
}
