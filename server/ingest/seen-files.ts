import type { SeenFile } from '../../storage/load-records.ts';
import { DAY_MS } from '../../storage/retention.ts';
import type { FileEntry } from '../../storage/sources/files.ts';
import { sameVersion } from '../../storage/sources/versions.ts';

/** The versions of files that a pipe has dealt with. `prefix` is the location that their paths start from. */
export class SeenFiles {
  private readonly byPath = new Map<string, SeenFile[]>();

  constructor(
    readonly prefix: string,
    private readonly lookbackDays: number,
    stored: readonly SeenFile[],
  ) {
    this.add(stored);
  }

  add(files: readonly SeenFile[]): void {
    for (const file of files) this.byPath.set(file.path, [...(this.byPath.get(file.path) ?? []), file]);
  }

  remove(files: readonly SeenFile[]): void {
    for (const file of files) {
      const left = this.byPath.get(file.path)?.filter((each) => each !== file) ?? [];
      if (left.length > 0) this.byPath.set(file.path, left);
      else this.byPath.delete(file.path);
    }
  }

  find({ path, version }: FileEntry): SeenFile | undefined {
    return this.byPath.get(this.prefix + path)?.find((each) => sameVersion(each.version, version));
  }

  private isRecent({ time }: SeenFile): boolean {
    return Date.now() - time < this.lookbackDays * DAY_MS;
  }

  /** A name that failed to load may be tried again with new contents. One that gave rows may not. */
  isDuplicate({ path }: FileEntry): boolean {
    return (this.byPath.get(this.prefix + path) ?? []).some(
      (each) => (each.status === 'LOADED' || each.status === 'PARTIALLY_LOADED') && this.isRecent(each),
    );
  }

  /** How many files that failed to load are no longer there under any version. */
  countLostFailures(listing: readonly FileEntry[]): number {
    const listed = new Set(listing.map(({ path }) => this.prefix + path));
    return [...this.byPath].filter(
      ([path, versions]) => !listed.has(path) && versions.every(({ status }) => status === 'LOAD_FAILED'),
    ).length;
  }

  /** A version is remembered for as long as it exists, and then until its name's lookback has passed. */
  forgettable(listing: readonly FileEntry[], recursive: boolean): SeenFile[] {
    // An unreadable entry may be hiding files that are still there.
    if (listing.some((file) => file.fault)) return [];
    const listed = new Set(listing.map((file) => this.find(file)));
    const wouldShow = ({ path }: SeenFile): boolean =>
      path.startsWith(this.prefix) && (recursive || !path.includes('/', this.prefix.length));
    return [...this.byPath.values()]
      .flat()
      .filter((file) => !listed.has(file) && wouldShow(file) && !this.isRecent(file));
  }
}
