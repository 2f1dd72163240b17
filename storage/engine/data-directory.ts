/** Opening a data directory: its format, its first contents, and what a crash left behind. */

import { existsSync, statfsSync, statSync } from 'node:fs';
import { mkdir, rm } from 'node:fs/promises';
import { join } from 'node:path';
import { failedWith, SqlError } from '../../parser/error.ts';
import { quoteRow } from '../../parser/quote.ts';
import { ADMINISTRATOR, DATABASE, DATABASE_ID, DEFAULT_CLUSTER, EVERYONE } from '../catalog/catalog.ts';
import type { CatalogObject, Grant, Privilege } from '../catalog/objects.ts';
import { CREATE_FORMAT, FORMAT_VERSION, META } from '../layout/layout.ts';
import { databasePath, Engine, type EngineOptions, stagingPath } from './engine.ts';
import { migrate } from './migrations.ts';

/** The file that lists a backup's contents. */
export const BACKUP_CONTENTS = 'backup.json';

/** The format of the database, or undefined if it is still empty. */
async function readFormat(engine: Engine, dataDir: string): Promise<number | undefined> {
  const tables = await engine.rows(`SELECT schema_name || '.' || table_name AS name FROM duckdb_tables()`);
  if (tables.length === 0) return undefined;
  if (!tables.some((table) => table.name === META.counters)) {
    throw new SqlError('object_not_in_prerequisite_state', `${databasePath(dataDir)} is not a Penstock database`);
  }
  const [row] = await engine.rows(`SELECT value FROM ${META.counters} WHERE name = 'format'`);
  return Number(row?.value);
}

/** Opens the database read-only, so that a newer release's directory is untouched. Returns undefined if it is new. */
async function checkFormat(options: EngineOptions): Promise<number | undefined> {
  if (!existsSync(databasePath(options.dataDir))) return undefined;
  const engine = await Engine.open(options, true, () => {});
  const format = await readFormat(engine, options.dataDir).finally(() => engine.close());
  if (format === undefined || (format >= 1 && format <= FORMAT_VERSION)) return format;
  const message = `the data directory has format ${format}, and this release reads formats up to ${FORMAT_VERSION}`;
  throw new SqlError('object_not_in_prerequisite_state', message, { hint: 'Start it with the release that wrote it.' });
}

export async function openDataDirectory(options: EngineOptions, onFatal: (error: SqlError) => void): Promise<Engine> {
  // Serving a backup directly would change it, and its pipes would purge the original's files.
  if (existsSync(join(options.dataDir, BACKUP_CONTENTS)))
    throw new SqlError('object_not_in_prerequisite_state', `${options.dataDir} holds a backup`, {
      hint: 'Make a data directory from it with penstock restore.',
    });
  await mkdir(options.dataDir, { recursive: true, mode: 0o700 });
  const format = await checkFormat(options);
  const isNew = !existsSync(databasePath(options.dataDir));
  const engine = await Engine.open(options, false, onFatal).catch(async (error: unknown) => {
    // A file without its header would be refused at every later start.
    if (isNew && failedWith(error, 'disk_full')) await rm(databasePath(options.dataDir), { force: true });
    throw error;
  });
  if (format === undefined) {
    const now = Date.now();
    const common = { owner: ADMINISTRATOR, createdAt: now, modifiedAt: now, dependsOn: [] };
    const open = (...privileges: Privilege[]): Grant[] =>
      privileges.map((privilege) => ({ role: EVERYONE, privilege }));
    const objects: CatalogObject[] = [
      { kind: 'schema', id: 1, name: 'public', grants: open('USAGE'), ...common },
      { kind: 'vcluster', ...DEFAULT_CLUSTER, suspended: false, ...common },
      { kind: 'database', id: DATABASE_ID, name: DATABASE, grants: open('CONNECT', 'TEMPORARY'), ...common },
      { kind: 'role', id: 4, name: ADMINISTRATOR, login: true, superuser: true, memberOf: [], ...common },
    ];
    const rows = objects.map((object) => quoteRow([object.id, JSON.stringify(object)]));
    await engine.rows(`BEGIN; ${CREATE_FORMAT}; INSERT INTO ${META.objects} VALUES ${rows.join(', ')}; COMMIT`);
  } else await migrate(engine, format);
  // Only now is it certain that no other server is using these files.
  await rm(stagingPath(options.dataDir), { recursive: true, force: true });
  await mkdir(stagingPath(options.dataDir));
  return engine;
}

/** Returns sizes in bytes. `free` is what this process may still write on the disk. */
export function diskUse(dataDir: string): { database: number; free: number; total: number } {
  const { bavail, blocks, bsize } = statfsSync(dataDir);
  const [file, log] = ['', '.wal'].map((end) => statSync(databasePath(dataDir) + end, { throwIfNoEntry: false })?.size);
  return { database: (file ?? 0) + (log ?? 0), free: bavail * bsize, total: blocks * bsize };
}
