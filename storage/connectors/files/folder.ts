import { randomUUID } from 'node:crypto';
import { type BigIntStats, constants, createReadStream, createWriteStream, type Dirent } from 'node:fs';
import {
  access as checkAccess,
  copyFile,
  link,
  lstat,
  mkdir,
  open,
  readdir,
  realpath,
  rename,
  rmdir,
  stat,
  unlink,
} from 'node:fs/promises';
import { basename, dirname, isAbsolute, join, relative, sep } from 'node:path';
import { pipeline } from 'node:stream/promises';
import pLimit from 'p-limit';
import { diskFull } from '../../../parser/engine-error.ts';
import { messageOf, SqlError } from '../../../parser/error.ts';
import type { FileEntry, FileSource, Listing } from './files.ts';
import { FolderEvents } from './folder-events.ts';
import { openForWriting } from './open-files.ts';

/** A file counts as finished once it has been left alone this long. */
export const SETTLE_MS = 2000;
const AT_ONCE = 16;
/** A file of this size or more is copied as a stream, so that the copy can be cancelled. */
const QUICK_COPY_BYTES = 256 * 2 ** 20;
/** A folder with more files than this is followed by the kernel's events. */
const FEW_FILES = 100;
/** A followed folder is still listed whole this often, as a write through a memory map or a new link gives no event. */
const WHOLE_LISTING_MS = 300_000;
/** A listing takes the events that arrive while it runs this many times, so that it sees both ends of a rename. */
const EVENT_ROUNDS = 3;

/** A purge moves its file into a hidden folder. The folder's name shows whether it is ours or was left by a crash. */
const ASIDE = '.purging-';
const OUR_ASIDE = `${ASIDE}${randomUUID()}-`;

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

/** Returns undefined if the path does not exist, since files can be removed at any time. */
async function unlessMissing<T>(work: Promise<T>): Promise<T | undefined> {
  try {
    return await work;
  } catch (error) {
    if (hasCode(error, 'ENOENT', 'ENOTDIR')) return undefined;
    throw diskFull(error) ?? new SqlError('io_error', messageOf(error));
  }
}

/** Resolves the links in a path, even if its last parts do not exist yet. */
async function resolveLinks(path: string): Promise<string> {
  return (await unlessMissing(realpath(path))) ?? join(await resolveLinks(dirname(path)), basename(path));
}

async function isAllowed(path: string, access: FolderAccess): Promise<boolean> {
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

function statOf(path: string): Promise<BigIntStats | undefined> {
  return unlessMissing(stat(path, { bigint: true }));
}

function versionOf(stats: BigIntStats | undefined): string | undefined {
  return stats && `${stats.size}-${stats.mtimeNs}`;
}

function identityOf(stats: BigIntStats): string {
  return `${stats.ino}-${stats.birthtimeNs}`;
}

function byPath(a: FileEntry, b: FileEntry): number {
  return a.path < b.path ? -1 : 1;
}

/** Moves the files that a purge set aside back to their names, unless a newer file has taken the name. */
async function putBack(aside: string): Promise<void> {
  for (const name of (await unlessMissing(readdir(aside))) ?? []) {
    await link(join(aside, name), join(dirname(aside), name)).catch((error: unknown) => {
      if (!hasCode(error, 'EEXIST', 'ENOENT')) throw new SqlError('io_error', messageOf(error));
    });
    await unlessMissing(unlink(join(aside, name)));
  }
  await unlessMissing(rmdir(aside));
}

/** What is known of a folder since its last whole listing. */
interface Followed {
  readonly events: FolderEvents;
  /** Tells whether the folder's path still leads to the same folder, with the same permissions. */
  readonly identity: string;
  readonly since: number;
  /** A link's file can change by another name, which gives no event here. */
  readonly links: Set<string>;
}

export class Folder implements FileSource {
  private readonly path: string;
  private followed?: Followed;
  private isLarge = false;

  /** `root` is the volume's own folder, which must exist. `folder` lies within it, and need not. */
  constructor(
    readonly url: string,
    private readonly root: string,
    folder: string,
    private readonly recursive: boolean,
    private readonly access: FolderAccess,
  ) {
    this.path = join(root, folder);
  }

  /** An entry that cannot be read is listed with its fault, and does not hide the others. */
  private async guarded(path: string, look: () => Promise<FileEntry[]>): Promise<FileEntry[]> {
    return look().catch((error: unknown) => {
      const fault = messageOf(error);
      if (!/^(EACCES|EPERM|ELOOP|its name)/.test(fault)) throw error;
      return [{ path, size: 1, modifiedAt: 0, version: 'unreadable', settled: true, fault }];
    });
  }

  private async entry(relativePath: string, mayBeLink: boolean, followed?: Followed): Promise<FileEntry[]> {
    const path = join(this.path, relativePath);
    if (mayBeLink) followed?.links.add(relativePath);
    if (mayBeLink && !(await isAllowed(path, this.access))) return [];
    const stats = await statOf(path);
    if (!stats && relativePath.includes('\ufffd')) throw new Error('its name is not valid UTF-8');
    if (!stats?.isFile()) return [];
    if (stats.nlink > 1n) followed?.links.add(relativePath);
    await unlessMissing(checkAccess(path, constants.R_OK));
    const modifiedAt = Number(stats.mtimeMs);
    const settled = Math.abs(Date.now() - modifiedAt) >= SETTLE_MS;
    const local = {
      identity: identityOf(stats),
      isIdentityUnique: stats.birthtimeNs > 0n && stats.nlink === 1n && !mayBeLink,
      isWrittenInPlace: stats.ctimeNs <= stats.mtimeNs,
    };
    return [
      { path: relativePath, size: Number(stats.size), modifiedAt, version: String(versionOf(stats)), settled, local },
    ];
  }

  private async visit(
    path: string,
    kind: Pick<Dirent, 'isDirectory' | 'isSymbolicLink'>,
    followed?: Followed,
  ): Promise<FileEntry[]> {
    if (!kind.isDirectory()) return this.entry(path, kind.isSymbolicLink(), followed);
    if (basename(path).startsWith(ASIDE)) {
      if (!basename(path).startsWith(OUR_ASIDE)) await putBack(join(this.path, path));
      return [];
    }
    const enters = this.recursive && (await isAllowed(join(this.path, path), this.access));
    return enters ? this.walk(`${path}/`, followed) : [];
  }

  private async walk(prefix: string, followed?: Followed): Promise<FileEntry[]> {
    await followed?.events.add(join(this.path, prefix), prefix);
    const entries = (await unlessMissing(readdir(join(this.path, prefix), { withFileTypes: true }))) ?? [];
    const found = await pLimit(AT_ONCE).map(entries, (entry) =>
      this.guarded(prefix + entry.name, () => this.visit(prefix + entry.name, entry, followed)),
    );
    return found.flat();
  }

  async check(): Promise<void> {
    await checkFolder(this.path, this.access);
    if (!(await statOf(this.root))) throw new SqlError('undefined_file', `the folder ${this.root} does not exist`);
  }

  list(): Promise<FileEntry[]> {
    return this.listAll();
  }

  private async listAll(followed?: Followed): Promise<FileEntry[]> {
    await this.check();
    const found = await this.walk('', followed).catch((error: unknown) => {
      throw /^(EACCES|EPERM)/.test(messageOf(error))
        ? new SqlError('insufficient_privilege', `could not list ${this.url}: ${messageOf(error)}`)
        : error;
    });
    return found.sort(byPath);
  }

  /** Undefined if events may have been lost. */
  private async listFollowed(followed: Followed, also: Iterable<string>): Promise<Listing | undefined> {
    const { events, links } = followed;
    const [found, paths] = [new Map<string, FileEntry>(), new Set<string>()];
    const look = async (path: string): Promise<FileEntry[]> => {
      const kind = await unlessMissing(lstat(join(this.path, path)));
      return kind ? this.visit(path, kind, followed) : [];
    };
    const knownLinks = new Set(links);
    let due = new Set([...also, ...links, ...(await events.take())]);
    for (let round = 1; due.size > 0 && events.isComplete; round++) {
      for (const path of due) {
        paths.add(path);
        found.delete(path);
        links.delete(path);
      }
      const files = await pLimit(AT_ONCE).map(due, (path) => this.guarded(path, () => look(path)));
      for (const file of files.flat()) found.set(file.path, file);
      due = round < EVENT_ROUNDS ? await events.take() : new Set();
    }
    // A new link may be a second name of a file that no event has named.
    const isComplete = events.isComplete && [...links].every((path) => knownLinks.has(path));
    return isComplete ? { files: [...found.values()].sort(byPath), paths } : undefined;
  }

  async listChanges(also: Iterable<string> | 'all'): Promise<Listing> {
    await this.check();
    const stats = await statOf(this.path).catch(() => undefined);
    const identity = stats && [stats.dev, identityOf(stats), stats.mode, stats.uid, stats.gid].join();
    const { followed } = this;
    const isCurrent =
      followed && followed.identity === identity && performance.now() - followed.since < WHOLE_LISTING_MS;
    const changes = isCurrent && also !== 'all' && (await this.listFollowed(followed, also));
    if (changes) return changes;
    this.close();
    if (this.isLarge && identity)
      this.followed = { events: new FolderEvents(), identity, since: performance.now(), links: new Set() };
    const files = await this.listAll(this.followed);
    this.isLarge = files.length > FEW_FILES;
    return { files };
  }

  async find(path: string): Promise<FileEntry | undefined> {
    return path.split('/').includes('..') ? undefined : (await this.guarded(path, () => this.entry(path, true)))[0];
  }

  async fetch(file: FileEntry, destination: string, signal?: AbortSignal): Promise<boolean> {
    const path = join(this.path, file.path);
    // The file may have been replaced by a link since it was listed.
    if ((await unlessMissing(realpath(path))) !== path) await checkFolder(path, this.access);
    const copying =
      file.size < QUICK_COPY_BYTES
        ? copyFile(path, destination)
        : pipeline(createReadStream(path, { highWaterMark: 4 * 2 ** 20 }), createWriteStream(destination), { signal });
    const copied = await unlessMissing(copying.then(() => true)).finally(() => signal?.throwIfAborted());
    const now = copied ? await statOf(path) : undefined;
    if (!now) return false;
    return file.settled
      ? versionOf(now) === file.version
      : identityOf(now) === file.local?.identity && now.size >= file.size;
  }

  async beingWritten(files: readonly FileEntry[]): Promise<Set<FileEntry>> {
    const open = await openForWriting(files.map(({ path }) => join(this.path, path)));
    return new Set(files.filter(({ path }) => open.has(join(this.path, path))));
  }

  async put(relativePath: string, local: string, _?: AbortSignal, changesLater = false): Promise<void> {
    const path = join(this.path, relativePath);
    await checkFolder(path, this.access);
    const draft = join(dirname(path), `.writing-${randomUUID()}`);
    try {
      await mkdir(dirname(path), { recursive: true });
      // On the same file system, a hard link avoids the copy.
      await (changesLater ? copyFile(local, draft) : link(local, draft).catch(() => copyFile(local, draft)));
      const file = await open(draft, 'r+');
      // The file is complete, so it is backdated and readers need not wait for it to settle.
      const settled = new Date(Date.now() - SETTLE_MS);
      await file
        .utimes(settled, settled)
        .then(() => file.sync())
        .finally(() => file.close());
      await rename(draft, path);
    } catch (error) {
      await unlessMissing(unlink(draft));
      throw new SqlError('io_error', `could not write ${this.url}${relativePath}: ${messageOf(error)}`);
    }
  }

  /** The file is moved aside and checked again, since a writer could open or replace it between check and delete. */
  async purge(file: FileEntry): Promise<void> {
    const path = join(this.path, file.path);
    const isDone = async (at: string): Promise<boolean> =>
      (await openForWriting([at])).size === 0 && versionOf(await statOf(at)) === file.version;
    if (!(await isDone(path))) return;
    const aside = join(dirname(path), OUR_ASIDE + randomUUID());
    const moved = join(aside, basename(path));
    await unlessMissing(mkdir(aside));
    try {
      await unlessMissing(rename(path, moved));
      if (await isDone(moved)) await unlessMissing(unlink(moved));
    } finally {
      await putBack(aside);
    }
  }

  async remove(path: string): Promise<void> {
    if (await this.find(path)) await unlessMissing(unlink(join(this.path, path)));
  }

  close(): void {
    this.followed?.events.close();
    this.followed = undefined;
  }
}
