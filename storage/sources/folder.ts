import { randomUUID } from 'node:crypto';
import { type BigIntStats, constants, type Dirent } from 'node:fs';
import { access as checkAccess, copyFile, link, readdir, realpath, rename, stat, unlink } from 'node:fs/promises';
import { basename, dirname, isAbsolute, join, relative, sep } from 'node:path';
import { messageOf, SqlError } from '../../parser/error.ts';
import type { FileEntry, FileSource } from './files.ts';

/** A file counts as finished once it has been left alone this long. */
export const SETTLE_MS = 2000;

/** The folders under which `file://` volumes may lie, and the data directory, which is otherwise out of bounds. */
export interface FolderAccess {
  readonly roots: readonly string[];
  readonly dataDir: string;
}

export function volumesPath(dataDir: string): string {
  return join(dataDir, 'volumes');
}

function isWithin(path: string, folder: string): boolean {
  const way = relative(folder, path);
  return way.split(sep)[0] !== '..' && !isAbsolute(way);
}

function hasCode(error: unknown, ...codes: string[]): boolean {
  return codes.includes((error as NodeJS.ErrnoException).code ?? '');
}

/** Files come and go while we look at them. */
async function unlessMissing<T>(work: Promise<T>): Promise<T | undefined> {
  try {
    return await work;
  } catch (error) {
    if (hasCode(error, 'ENOENT', 'ENOTDIR')) return undefined;
    throw new SqlError('io_error', messageOf(error));
  }
}

/** Where a path leads once links are followed, even if its last parts do not exist yet. */
async function resolveLinks(path: string): Promise<string> {
  return (await unlessMissing(realpath(path))) ?? join(await resolveLinks(dirname(path)), basename(path));
}

export async function isAllowed(path: string, access: FolderAccess): Promise<boolean> {
  const [real, dataDir] = [await resolveLinks(path), await resolveLinks(access.dataDir)];
  if (isWithin(real, dataDir)) return isWithin(real, volumesPath(dataDir));
  const roots = await Promise.all(access.roots.map(resolveLinks));
  return roots.some((root) => isWithin(real, root));
}

export async function checkFolder(path: string, access: FolderAccess): Promise<void> {
  if (await isAllowed(path, access)) return;
  const hint = `Use a folder under ${volumesPath(access.dataDir)}, or start the server with --volume-root.`;
  throw new SqlError('insufficient_privilege', `the folder ${path} is outside the server's volume roots`, { hint });
}

function versionOf(stats: BigIntStats | undefined): string | undefined {
  return stats && `${stats.size}-${stats.mtimeNs}`;
}

export class Folder implements FileSource {
  constructor(
    readonly url: string,
    private readonly path: string,
    private readonly recursive: boolean,
    private readonly access: FolderAccess,
  ) {}

  private async currentVersion(path: string): Promise<string | undefined> {
    return versionOf(await unlessMissing(stat(path, { bigint: true })));
  }

  private async visit(entry: Dirent, relativePath: string, found: FileEntry[]): Promise<void> {
    const path = join(this.path, relativePath);
    if (entry.isDirectory()) {
      if (this.recursive && (await isAllowed(path, this.access))) await this.walk(`${relativePath}/`, found);
      return;
    }
    if (entry.isSymbolicLink() && !(await isAllowed(path, this.access))) return;
    const stats = await unlessMissing(stat(path, { bigint: true }));
    if (!stats && entry.name.includes('\ufffd')) throw new Error('its name is not valid UTF-8');
    if (!stats?.isFile()) return;
    await unlessMissing(checkAccess(path, constants.R_OK));
    const settled = Math.abs(Date.now() - Number(stats.mtimeMs)) >= SETTLE_MS;
    found.push({ path: relativePath, size: Number(stats.size), version: String(versionOf(stats)), settled });
  }

  /** One entry that cannot be read is listed with its fault, and does not hide the others. */
  private async walk(prefix: string, found: FileEntry[]): Promise<void> {
    const entries = await unlessMissing(readdir(join(this.path, prefix), { withFileTypes: true }));
    if (!entries && !prefix) throw new SqlError('undefined_file', `the folder ${this.path} does not exist`);
    for (const entry of entries ?? []) {
      const path = prefix + entry.name;
      await this.visit(entry, path, found).catch((error: unknown) => {
        const fault = messageOf(error);
        if (!/^(EACCES|EPERM|ELOOP|its name)/.test(fault)) throw error;
        found.push({ path, size: 1, version: 'unreadable', settled: true, fault });
      });
    }
  }

  async list(): Promise<FileEntry[]> {
    await checkFolder(this.path, this.access);
    const found: FileEntry[] = [];
    await this.walk('', found);
    return found.sort((a, b) => (a.path < b.path ? -1 : 1));
  }

  async fetch(file: FileEntry, destination: string): Promise<boolean> {
    const path = join(this.path, file.path);
    await checkFolder(path, this.access);
    const copied = await unlessMissing(copyFile(path, destination).then(() => true));
    return copied === true && (await this.currentVersion(path)) === file.version;
  }

  /** The file is moved aside and looked at again, as a writer could replace it between a look and a delete. */
  async purge(file: FileEntry): Promise<void> {
    const path = join(this.path, file.path);
    if ((await this.currentVersion(path)) !== file.version) return;
    const aside = join(dirname(path), `.purging-${randomUUID()}`);
    await unlessMissing(rename(path, aside));
    if ((await this.currentVersion(aside)) !== file.version) await unlessMissing(link(aside, path));
    await unlessMissing(unlink(aside));
  }

  close(): void {}
}
