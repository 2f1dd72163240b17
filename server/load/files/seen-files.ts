import type { FileEntry, Listing } from '../../../storage/connectors/files/files.ts';
import { sameVersion } from '../../../storage/connectors/files/versions.ts';
import type { SeenFile } from '../../../storage/records/loads.ts';
import { DAY_MS } from '../../../storage/retention.ts';

function gaveRows({ status }: SeenFile): boolean {
  return status === 'LOADED' || status === 'PARTIALLY_LOADED';
}

function addTo(index: Map<string, SeenFile[]>, key: string | undefined, file: SeenFile): void {
  if (key !== undefined) index.set(key, [...(index.get(key) ?? []), file]);
}

function removeFrom(index: Map<string, SeenFile[]>, key: string | undefined, file: SeenFile): void {
  if (key === undefined) return;
  const left = index.get(key)?.filter((each) => each !== file) ?? [];
  if (left.length > 0) index.set(key, left);
  else index.delete(key);
}

/** The versions of files that a pipe has dealt with. `prefix` is the location that their paths start from. */
export class SeenFiles {
  private readonly byPath = new Map<string, SeenFile[]>();
  /** The records of local files, by their identity. */
  private readonly byIdentity = new Map<string, SeenFile[]>();
  /** The records that were due to be forgotten at the last listing. */
  private missed = new Set<SeenFile>();

  constructor(
    readonly prefix: string,
    private readonly lookbackDays: number,
    stored: readonly SeenFile[],
  ) {
    this.add(stored.toSorted((a, b) => a.time - b.time));
  }

  add(files: readonly SeenFile[]): void {
    for (const file of files) {
      addTo(this.byPath, file.path, file);
      addTo(this.byIdentity, file.extent?.identity, file);
    }
  }

  remove(files: readonly SeenFile[]): void {
    for (const file of files) {
      removeFrom(this.byPath, file.path, file);
      removeFrom(this.byIdentity, file.extent?.identity, file);
    }
  }

  /** Every version seen under a file's name, the oldest first. */
  versionsOf({ path }: Pick<FileEntry, 'path'>): readonly SeenFile[] {
    return this.byPath.get(this.prefix + path) ?? [];
  }

  /** Undefined if that version is new, or if only its start has been read. */
  find(file: FileEntry): SeenFile | undefined {
    return this.versionsOf(file).find(
      (each) => sameVersion(each.version, file.version) && (each.extent?.bytes ?? file.size) >= file.size,
    );
  }

  /** The last version under a file's name that was loaded. */
  lastLoaded(file: Pick<FileEntry, 'path'>): SeenFile | undefined {
    return this.versionsOf(file).findLast(gaveRows);
  }

  allLoaded(): SeenFile[] {
    return [...this.byPath.values()].flat().filter(gaveRows);
  }

  private isRecent({ time }: SeenFile): boolean {
    return Date.now() - time < this.lookbackDays * DAY_MS;
  }

  /** Whether the file's name gave rows within the lookback period. A name that only failed to load is no duplicate. */
  isDuplicate(file: FileEntry): boolean {
    const last = this.lastLoaded(file);
    if (!last) return false;
    // Format 1 kept no checksum, so a local file that is longer now may start with rows that have loaded.
    // Its version starts with its size.
    const mayHaveGrown = file.local !== undefined && !last.extent && file.size > parseInt(last.version, 10);
    return this.isRecent(last) || (mayHaveGrown && this.lookbackDays > 0);
  }

  /** Loaded local files that now have another name in the listing, each with its record under that name. */
  renamed(listing: readonly FileEntry[]): { from: SeenFile; to: SeenFile }[] {
    const isLoadedAs = (file: FileEntry): boolean => this.lastLoaded(file)?.extent?.identity === file.local?.identity;
    const unmatched = listing.filter((file) => file.local?.isIdentityUnique && !isLoadedAs(file));
    if (unmatched.length === 0) return [];
    const names = new Map(unmatched.map(({ path, local }) => [local?.identity, this.prefix + path]));
    // A link shares its identity with another file, so a record that matches a listed link is not moved.
    for (const file of listing)
      if (!file.local?.isIdentityUnique && isLoadedAs(file)) names.delete(file.local?.identity);
    // A listing in the middle of a rotation may miss a file, whose record then lies under that of its successor.
    return [...names].flatMap(([identity = '', path]) => {
      const [from] = (this.byIdentity.get(identity) ?? []).filter(gaveRows).sort((a, b) => b.time - a.time);
      return from ? { from, to: { ...from, path, time: Date.now() } } : [];
    });
  }

  /** How many files that failed to load are no longer there under any version. */
  countLostFailures(listing: readonly FileEntry[]): number {
    const listed = new Set(listing.map(({ path }) => this.prefix + path));
    return [...this.byPath].filter(
      ([path, versions]) => !listed.has(path) && versions.every(({ status }) => status === 'LOAD_FAILED'),
    ).length;
  }

  /** The records to forget. A version is kept while it exists or may have grown, and until its lookback has passed. */
  forgettable({ files: listing, paths }: Listing, recursive: boolean): SeenFile[] {
    // An unreadable entry may be hiding files that are still there.
    if (listing.some((file) => file.fault)) return [];
    const listed = new Set(listing.flatMap((file) => [this.find(file), file.local && this.lastLoaded(file)]));
    const wouldShow = ({ path }: SeenFile): boolean =>
      path.startsWith(this.prefix) && (recursive || !path.includes('/', this.prefix.length));
    const before = this.missed;
    const records = paths ? [...paths].flatMap((path) => this.versionsOf({ path })) : [...this.byPath.values()].flat();
    this.missed = new Set(records.filter((file) => !listed.has(file) && wouldShow(file) && !this.isRecent(file)));
    // One listing may miss a local file that is being renamed.
    return [...this.missed].filter((file) => !file.extent?.identity || before.has(file));
  }

  /** The paths that the next listing must look at for their records to be forgotten. */
  missedPaths(): string[] {
    return [...this.missed].map(({ path }) => path.slice(this.prefix.length));
  }
}
