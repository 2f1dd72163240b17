/** Deletes a table's files. The position that drops a file commits first, so every step here is safe to repeat. */

import type { Publication } from '../catalog/iceberg.ts';
import { type FileSource, removeAll } from '../connectors/files/files.ts';
import type { Store } from '../transactions/store.ts';
import { transact } from '../transactions/transaction.ts';
import { forgetEntries, type RetiredFile, retiredEntries } from './ledger.ts';
import { filePrefix } from './metadata.ts';

/** Deletes the files that no snapshot needs any more, and gives them. */
export async function deleteUnneeded(
  store: Store,
  id: number,
  { snapshots, location }: Publication,
  files: FileSource,
  signal: AbortSignal,
): Promise<RetiredFile[]> {
  const unneeded = (await retiredEntries((sql) => store.rows(sql), id)).filter(
    ({ lineageId, added, removed }) =>
      !snapshots.some((each) => each.lineId === lineageId && each.sequence >= added && each.sequence < removed),
  );
  if (unneeded.length === 0) return [];
  await removeAll(
    files,
    unneeded.map(({ path }) => path.slice(location.length)),
    signal,
  );
  await transact(store, { signal, awaitsOutcome: true }, async (transaction) => {
    await transaction.prepare(() => ({ locks: [{ id, mode: 'exclusive' }] }));
    for (const sql of forgetEntries(unneeded)) transaction.defer(sql);
  });
  return unneeded;
}

/** Deletes files that have the table's prefix, and that are not among those `known`. Gives their sizes. */
export async function deleteOrphans(
  publication: Pick<Publication, 'settings' | 'location'>,
  known: readonly RetiredFile[],
  { before, under = '' }: { readonly before: number; readonly under?: string },
  files: FileSource,
  signal: AbortSignal,
): Promise<number[]> {
  const paths = new Set(known.map(({ path }) => path));
  const isOurs = (path: string): boolean =>
    ['data', 'metadata'].some((folder) => path.startsWith(`${folder}/${filePrefix(publication)}`));
  const orphans = (await files.list(signal)).filter(
    ({ path, modifiedAt }) =>
      isOurs(path) && path.startsWith(under) && modifiedAt < before && !paths.has(publication.location + path),
  );
  await removeAll(
    files,
    orphans.map(({ path }) => path),
    signal,
  );
  return orphans.map(({ size }) => size);
}

/** Forgets a publication and all of its files. */
export async function forgetPublication(store: Store, id: number, signal: AbortSignal): Promise<void> {
  await transact(store, { signal, awaitsOutcome: true }, async (transaction) => {
    await transaction.prepare(() => ({ locks: [{ id, mode: 'exclusive' }] }));
    for (const sql of forgetEntries(await retiredEntries((query) => transaction.rows(query), id, true)))
      transaction.defer(sql);
    transaction.dropPosition(id);
  });
}
