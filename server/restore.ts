/** `penstock restore`: a backup becomes a data directory in which nothing acts on external systems until resumed. */

import { mkdir, open, readdir, realpath, rename, rm } from 'node:fs/promises';
import { basename, join } from 'node:path';
import { SqlError } from '../parser/error.ts';
import { type BackupManifest, fetchBackup } from '../storage/backup.ts';
import { Connectors } from '../storage/connectors/connectors.ts';
import { keyPath, Secrets } from '../storage/connectors/secrets.ts';
import { databasePath } from '../storage/engine/engine.ts';
import { forgetPublication } from '../storage/iceberg/garbage.ts';
import { Store } from '../storage/transactions/store.ts';
import { transact } from '../storage/transactions/transaction.ts';
import { assemble } from './assembly.ts';
import { openLog } from './log.ts';
import { kindsIn, typeOf } from './objects/registry.ts';

const DRAFT = 'restoring';

async function quiesceAll(store: Store): Promise<string[]> {
  const { dataDir } = store.options;
  const { types } = assemble(
    store,
    new Connectors({ dataDir, roots: [] }, new Secrets(dataDir)),
    Infinity,
    openLog('silent'),
  );
  for (const [id, { kind }] of store.head.positions)
    if (kind === 'iceberg') await forgetPublication(store, id, new AbortController().signal);
  const { result } = await transact(store, {}, async (transaction) => {
    await transaction.prepare(() => ({ locks: [] }));
    const [{ catalog }, resuming] = [transaction, [] as string[]];
    for (const object of catalog.all(...kindsIn(types))) {
      const quiet = await typeOf(types, object).background?.quiesce(object, transaction);
      if (quiet && quiet.object !== object) transaction.define(object.id, quiet.object);
      if (quiet?.resume)
        resuming.push(`ALTER ${object.kind.toUpperCase()} ${catalog.fullName(object)} ${quiet.resume};`);
    }
    return resuming;
  });
  await store.rows('CHECKPOINT');
  return result;
}

/** The database file is moved into place last, so an interrupted restore leaves nothing that a server can start on. */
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
    const resuming = await quiesceAll(store).finally(() => store.close());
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
