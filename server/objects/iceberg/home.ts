/** Where a table's Iceberg files are kept. */

import { mkdir, rm } from 'node:fs/promises';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { SqlError } from '../../../parser/error.ts';
import type { Catalog } from '../../../storage/catalog/catalog.ts';
import type { IcebergSettings } from '../../../storage/catalog/iceberg.ts';
import type { Volume } from '../../../storage/catalog/objects.ts';
import { splitUrl } from '../../../storage/connectors/addresses.ts';
import { type Connectors, endpointOf } from '../../../storage/connectors/connectors.ts';
import type { FileSource } from '../../../storage/connectors/files/files.ts';
import { Folder, volumesPath } from '../../../storage/connectors/files/folder.ts';
import { deleteOrphans, forgetPublication } from '../../../storage/iceberg/garbage.ts';
import type { Store } from '../../../storage/transactions/store.ts';

type HomeSettings = Pick<IcebergSettings, 'uuid' | 'home'>;

function ownFolder(connectors: Connectors, { uuid }: HomeSettings): string {
  return join(volumesPath(connectors.folders.dataDir), '.iceberg', `${uuid}/`);
}

/**
 * A volume's URL as Iceberg's readers need it. They take a path as it stands, so a folder's is not escaped. They reach
 * OSS and COS as they do S3, under the bucket's whole name.
 */
function locationOf(connectors: Connectors, catalog: Catalog, volume: Volume): string {
  const url = connectors.urlOf(volume);
  if (volume.connectionId === undefined) return `file://${fileURLToPath(url)}`;
  const { bucket, prefix } = splitUrl(url, endpointOf(catalog, volume.connectionId));
  return `s3://${bucket}/${prefix}`;
}

export async function openHome(
  connectors: Connectors,
  catalog: Catalog,
  settings: HomeSettings,
): Promise<{ files: FileSource; location: string }> {
  const { home } = settings;
  if (!home) {
    const path = ownFolder(connectors, settings);
    await mkdir(path, { recursive: true });
    return { files: new Folder(`file://${path}`, path, '', true, connectors.folders), location: `file://${path}` };
  }
  const volume = catalog.find(home.volumeId);
  if (volume?.kind !== 'volume')
    throw new SqlError('undefined_object', 'the volume of its LOCATION was dropped', {
      hint: "Set the table's property 'location'.",
    });
  const location = locationOf(connectors, catalog, volume) + home.folder;
  return { files: await connectors.files(catalog, volume, { folder: home.folder, recursive: true }), location };
}

/** Deletes what was published of tables that are gone for good, or are no longer the same Iceberg table. */
export async function deleteAbandoned(store: Store, connectors: Connectors, signal: AbortSignal): Promise<void> {
  const { catalog, positions } = store.head;
  const claimed = new Set(catalog.physical.map(({ iceberg }) => iceberg?.id));
  const failures: unknown[] = [];
  for (const [id, publication] of positions) {
    if (publication.kind !== 'iceberg' || claimed.has(id)) continue;
    const { settings } = publication;
    try {
      if (!settings.home) await rm(ownFolder(connectors, settings), { recursive: true, force: true });
      else if (catalog.find(settings.home.volumeId)) {
        const { files } = await openHome(connectors, catalog, settings);
        await deleteOrphans(publication, [], { before: Infinity }, files, signal).finally(() => files.close());
      }
      await forgetPublication(store, id, signal);
    } catch (error) {
      failures.push(error);
    }
  }
  if (failures.length > 0) throw failures[0];
}
