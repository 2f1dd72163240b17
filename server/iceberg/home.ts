/** Where a table's Iceberg files are kept. */

import { mkdir, rm } from 'node:fs/promises';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { SqlError } from '../../parser/error.ts';
import type { Catalog } from '../../storage/catalog.ts';
import { deleteOrphans, forgetPublication } from '../../storage/iceberg/garbage.ts';
import type { IcebergSettings } from '../../storage/iceberg/shapes.ts';
import type { Stored } from '../../storage/objects.ts';
import type { FileSource } from '../../storage/sources/files.ts';
import { Folder, volumesPath } from '../../storage/sources/folder.ts';
import type { Outside } from '../../storage/sources/outside.ts';
import type { Store } from '../../storage/store.ts';

type Placed = Pick<IcebergSettings, 'uuid' | 'home'>;

function ownFolder(outside: Outside, { uuid }: Placed): string {
  return join(volumesPath(outside.access.dataDir), '.iceberg', `${uuid}/`);
}

/** Iceberg's readers take a URL's path as it stands, so a folder's is not escaped. */
export async function openHome(
  outside: Outside,
  catalog: Catalog,
  settings: Placed,
): Promise<{ files: FileSource; location: string }> {
  const { home } = settings;
  if (!home) {
    const path = ownFolder(outside, settings);
    await mkdir(path, { recursive: true });
    return { files: new Folder(`file://${path}`, path, '', true, outside.access), location: `file://${path}` };
  }
  const volume = catalog.find(home.volumeId);
  if (volume?.kind !== 'volume')
    throw new SqlError('undefined_object', 'the volume of its LOCATION was dropped', {
      hint: "Set the table's property 'location'.",
    });
  const url = outside.urlOf(volume);
  const location = (url.startsWith('file:') ? `file://${fileURLToPath(url)}` : url) + home.folder;
  return { files: await outside.files(catalog, volume, { folder: home.folder, recursive: true }), location };
}

/** Deletes what was published of tables that are gone for good, or are no longer the same Iceberg table. */
export async function deleteAbandoned(store: Store, outside: Outside, signal: AbortSignal): Promise<void> {
  const { catalog, positions } = store.head;
  const claimed = new Set(catalog.physical.map(({ iceberg }) => iceberg?.id));
  const failures: unknown[] = [];
  for (const [id, publication] of positions) {
    if (publication.kind !== 'iceberg' || claimed.has(id)) continue;
    const { settings } = publication;
    try {
      if (!settings.home) await rm(ownFolder(outside, settings), { recursive: true, force: true });
      else if (catalog.find(settings.home.volumeId)) {
        const { files } = await openHome(outside, catalog, settings);
        await deleteOrphans(publication, [], { before: Infinity }, files, signal).finally(() => files.close());
      }
      await forgetPublication(store, id, signal);
    } catch (error) {
      failures.push(error);
    }
  }
  if (failures.length > 0) throw failures[0];
}

/** What a reader needs to reach a table's bucket, but for keys of its own. Undefined for a folder. */
export function storageSettings(catalog: Catalog, { iceberg }: Stored): Record<string, string> | undefined {
  const connection = catalog.find(catalog.find(iceberg?.home?.volumeId ?? -1)?.dependsOn[0] ?? -1);
  if (connection?.kind !== 'connection') return undefined;
  const { endpoint, region } = connection.endpoint.settings;
  return { ...(endpoint && { 's3.endpoint': endpoint }), ...(region && { 's3.region': region }) };
}
