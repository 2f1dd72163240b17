/** A backup: one snapshot of the whole database, its key, and a list of the files that is written last. */
import { createHash, randomUUID } from 'node:crypto';
import { createReadStream, existsSync } from 'node:fs';
import { chmod, copyFile, mkdir, readFile, rm, writeFile } from 'node:fs/promises';
import { basename, join } from 'node:path';
import { pipeline } from 'node:stream/promises';
import { diskFull } from '../parser/engine-error.ts';
import { messageOf, SqlError } from '../parser/error.ts';
import { quoteName, quoteText } from '../parser/quote.ts';
import { DATABASE } from './catalog/catalog.ts';
import type { FileSource } from './connectors/files/files.ts';
import { keyPath } from './connectors/secrets.ts';
import { BACKUP_CONTENTS as CONTENTS, diskUse } from './engine/data-directory.ts';
import { databasePath, stagingPath } from './engine/engine.ts';
import { FORMAT_VERSION } from './layout/layout.ts';
import { BACKUP, type Store } from './transactions/store.ts';
import { Transaction } from './transactions/transaction.ts';

const [KEY, FILE] = [basename(keyPath('')), basename(databasePath(''))];
const LOG = `${FILE}.wal`;
const TAKE_BACK_MS = 2000;

export interface BackupManifest {
  readonly format: number;
  readonly version: number;
  readonly time: string;
  readonly files: Readonly<Record<string, { readonly size: number; readonly sha256: string }>>;
}

async function fingerprint(path: string, signal?: AbortSignal): Promise<BackupManifest['files'][string]> {
  const [hash, bytes] = [createHash('sha256'), createReadStream(path, { highWaterMark: 2 ** 20 })];
  await pipeline(bytes, hash, { signal }).catch((error: unknown) => {
    throw signal?.aborted ? signal.reason : error;
  });
  return { size: bytes.bytesRead, sha256: hash.digest('hex') };
}

async function copyDatabase(
  store: Store,
  name: string,
  signal: AbortSignal,
): Promise<Pick<BackupManifest, 'version' | 'time'>> {
  const transaction = new Transaction(store, { signal });
  try {
    await transaction.start();
    await transaction.run(`COPY FROM DATABASE ${DATABASE} TO ${name}`);
    // The copy commits outside the commit log, so it takes no version. The empty BEGIN is for `end` to roll back.
    await transaction.run('COMMIT; BEGIN');
    return { version: transaction.snapshot.version, time: new Date(transaction.snapshot.time).toJSON() };
  } finally {
    await transaction.end();
  }
}

/** Removes the files of a failed backup, which are of no use and may be what keeps a disk full. */
async function takeBack(target: FileSource, paths: readonly string[]): Promise<void> {
  await Promise.allSettled(paths.map((path) => target.remove(path, AbortSignal.timeout(TAKE_BACK_MS))));
}

/**
 * The copy is sent while it is still attached, log included. Once detached it is rewritten, at whatever time the last
 * transaction that began beside it ends.
 */
async function send(store: Store, folder: string, target: FileSource, signal: AbortSignal): Promise<BackupManifest> {
  const name = quoteName(basename(folder));
  await store.rows(`ATTACH ${quoteText(databasePath(folder))} AS ${name}`);
  const sent: string[] = [];
  try {
    const snapshot = await copyDatabase(store, name, signal);
    await copyFile(keyPath(store.options.dataDir), keyPath(folder));
    const files: Record<string, BackupManifest['files'][string]> = {};
    for (const file of [FILE, LOG, KEY].filter((each) => existsSync(join(folder, each)))) {
      await chmod(join(folder, file), 0o600);
      files[file] = await fingerprint(join(folder, file), signal);
      await target.put(file, join(folder, file), signal, true);
      sent.push(file);
    }
    return { format: FORMAT_VERSION, ...snapshot, files };
  } catch (error) {
    await takeBack(target, sent);
    throw error;
  } finally {
    await store.rows(`DETACH DATABASE IF EXISTS ${name}`);
  }
}

export async function backUp(store: Store, target: FileSource, signal: AbortSignal): Promise<BackupManifest> {
  const { dataDir } = store.options;
  const [owner, folder] = [{}, join(stagingPath(dataDir), randomUUID())];
  await store.locks.acquire(owner, BACKUP, 'exclusive', { signal });
  try {
    if (await target.find(CONTENTS, signal))
      throw new SqlError('duplicate_file', `${target.url} already holds a backup`, { hint: 'Name another folder.' });
    const { database, free } = diskUse(dataDir);
    if (free < database)
      throw new SqlError('disk_full', "the data directory's disk has no room for a copy of the database", {
        hint: `A backup needs up to ${Math.ceil(database / 2 ** 20)} MiB there while it runs.`,
      });
    await mkdir(folder);
    const contents = await send(store, folder, target, signal);
    await writeFile(join(folder, CONTENTS), `${JSON.stringify(contents, undefined, 2)}\n`);
    await target.put(CONTENTS, join(folder, CONTENTS), signal);
    return contents;
  } catch (error) {
    throw error instanceof SqlError ? error : (diskFull(error) ?? error);
  } finally {
    store.locks.release(owner, BACKUP);
    await rm(folder, { recursive: true, force: true });
  }
}

/** Copies a backup's files into a folder, and fails unless each is as it was written. */
export async function fetchBackup(from: string, folder: string): Promise<BackupManifest> {
  const damaged = (why: string): SqlError =>
    new SqlError('data_corrupted', `${from} does not hold a whole backup: ${why}`, {
      hint: `Name a folder that BACKUP TO has filled, with its ${CONTENTS}.`,
    });
  try {
    const contents = JSON.parse(await readFile(join(from, CONTENTS), 'utf8')) as BackupManifest;
    if (contents.format > FORMAT_VERSION)
      throw new SqlError(
        'object_not_in_prerequisite_state',
        `the backup has format ${contents.format}, and this release reads format ${FORMAT_VERSION}`,
        { hint: 'Restore it with the release that wrote it, or a later one.' },
      );
    for (const file of contents.files[LOG] ? [FILE, LOG, KEY] : [FILE, KEY]) {
      await copyFile(join(from, file), join(folder, file));
      await chmod(join(folder, file), 0o600);
      if ((await fingerprint(join(folder, file))).sha256 !== contents.files[file]?.sha256)
        throw damaged(`${file} has changed`);
    }
    return contents;
  } catch (error) {
    throw error instanceof SqlError ? error : (diskFull(error) ?? damaged(messageOf(error)));
  }
}
