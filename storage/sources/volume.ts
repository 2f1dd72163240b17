import { fileURLToPath } from 'node:url';
import { present } from '../../parser/error.ts';
import type { Catalog } from '../catalog.ts';
import type { Volume } from '../objects.ts';
import type { Secrets } from '../secrets.ts';
import type { BucketKeys } from './bucket.ts';
import type { FileSource } from './files.ts';
import { Folder, type FolderAccess } from './folder.ts';

export type OpenVolume = (volume: Volume, catalog: Catalog) => Promise<FileSource>;

export function volumeOpener(access: FolderAccess, secrets: Secrets): OpenVolume {
  return async (volume, catalog) => {
    if (volume.connectionId === undefined)
      return new Folder(volume.url, fileURLToPath(volume.url), volume.recursive, access);
    const { endpoint } = catalog.get(volume.connectionId, 'connection');
    const { url, region, sealedKeys } = present(endpoint.type === 'S3' ? endpoint : undefined);
    // The SDK is large, so a server with no buckets never loads it.
    const { Bucket } = await import('./bucket.ts');
    return new Bucket(volume.url, volume.recursive, {
      endpoint: url,
      region,
      keys: secrets.unseal<BucketKeys>(sealedKeys),
    });
  };
}
