/** `penstock restore`: a backup becomes a data directory in which nothing acts on the outside until it is resumed. */
import { randomUUID } from 'node:crypto';
import { mkdir, open, readdir, realpath, rename, rm } from 'node:fs/promises';
import { basename, join } from 'node:path';
import { SqlError } from '../parser/error.ts';
import { type BackupManifest, fetchBackup } from '../storage/backup.ts';
import type { CatalogObject, StoredTable } from '../storage/catalog/objects.ts';
import { keyPath } from '../storage/connectors/secrets.ts';
import { databasePath } from '../storage/engine/engine.ts';
import { forgetPublication } from '../storage/iceberg/garbage.ts';
import { Store } from '../storage/transactions/store.ts';
import { type Transaction, transact } from '../storage/transactions/transaction.ts';

const DRAFT = 'restoring';

/** With an id of its own, the copy never takes the original's Iceberg files for its own, to replace or to delete. */
async function unpublished<T extends StoredTable>(transaction: Transaction, table: T): Promise<T> {
  const { iceberg } = table;
  return iceberg
    ? { ...table, iceberg: { ...iceberg, id: await transaction.newObjectId(), uuid: randomUUID(), paused: true } }
    : table;
}

/** The object at rest, and the clause of ALTER that sets it going again if it was running. */
async function stilled(transaction: Transaction, object: CatalogObject): Promise<[CatalogObject, (string | false)?]> {
  switch (object.kind) {
    case 'pipe':
      return [{ ...object, paused: true }, !object.paused && 'RESUME'];
    case 'task':
    case 'sink':
      return [{ ...object, suspended: true }, !object.suspended && 'RESUME'];
    case 'volume':
      return object.directory?.listingSeconds
        ? [{ ...object, suspended: true }, !object.suspended && 'RESUME']
        : [object];
    case 'table':
    case 'dynamic table':
      return [
        await unpublished(transaction, object),
        object.iceberg && !object.iceberg.paused && "SET PROPERTIES ('publish_paused' = 'false')",
      ];
    case 'dropped table':
      return [{ ...object, table: await unpublished(transaction, object.table) }];
    default:
      return [object];
  }
}

async function pauseAll(store: Store): Promise<string[]> {
  for (const [id, { kind }] of store.head.positions)
    if (kind === 'iceberg') await forgetPublication(store, id, new AbortController().signal);
  const { result } = await transact(store, {}, async (transaction) => {
    await transaction.prepare(() => ({ locks: [] }));
    const [{ catalog }, resuming] = [transaction, [] as string[]];
    for (const object of catalog.all('pipe', 'task', 'sink', 'volume', 'table', 'dynamic table', 'dropped table')) {
      const [still, clause] = await stilled(transaction, object);
      if (still !== object) transaction.define(object.id, still);
      if (clause) resuming.push(`ALTER ${object.kind.toUpperCase()} ${catalog.fullName(object)} ${clause};`);
    }
    return resuming;
  });
  await store.rows('CHECKPOINT');
  return result;
}

/** The database takes its name last, so one that is cut short leaves nothing that a server could start from. */
export async function restoreBackup(
  from: string,
  dataDir: string,
): Promise<BackupManifest & { readonly resuming: readonly string[] }> {
  await mkdir(dataDir, { recursive: true, mode: 0o700 });
  const present = await readdir(dataDir);
  const leftovers = present.includes(DRAFT) ? [DRAFT, basename(keyPath(''))] : [];
  if (present.some((name) => name !== 'lost+found' && !leftovers.includes(name)))
    throw new SqlError('object_in_use', `${dataDir} is not empty`, { hint: 'Restore into a new directory.' });
  const draft = join(await realpath(dataDir), DRAFT);
  await rm(draft, { recursive: true, force: true });
  await mkdir(draft);
  try {
    const contents = await fetchBackup(from, draft);
    const store = await Store.open({ dataDir: draft });
    const resuming = await pauseAll(store).finally(() => store.close());
    for (const pathIn of [keyPath, databasePath]) {
      const file = await open(pathIn(draft));
      await file.sync().finally(() => file.close());
      await rename(pathIn(draft), pathIn(dataDir));
    }
    return { ...contents, resuming };
  } finally {
    await rm(draft, { recursive: true, force: true });
  }
}
