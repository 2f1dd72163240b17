/** The order in which an upsert takes files, and the files that reach a pipe too late for it. */

import type { Load } from '../../../storage/catalog/objects.ts';
import type { FileEntry } from '../../../storage/connectors/files/files.ts';
import type { SeenFile } from '../../../storage/records/loads.ts';
import type { SeenFiles } from './seen-files.ts';

/** Compares as text does, but numbers by their values, so that `9.json` comes before `10.json`. */
function orderKey(path: string): string {
  const numbered = path.replace(/0*(\d+)/g, (_, digits: string) => String(digits.length).padStart(4, '0') + digits);
  return `${numbered}\0${path}`;
}

export function inPathOrder(files: readonly FileEntry[]): FileEntry[] {
  const keyed = files.map((file) => ({ file, key: orderKey(file.path) }));
  return keyed.sort((a, b) => (a.key < b.key ? -1 : 1)).map(({ file }) => file);
}

/** The same for paths that differ only in their last number or time. Names that are random belong to no series. */
function seriesOf(path: string): string {
  return path.replace(/(?<![a-z\d])\d[\d_:.T-]*(?=\D*$)|\d+(?=\D*$)/i, '#');
}

/** Tells which files would undo the newer records of files that a pipe has loaded. */
export class LateFiles {
  private loaded?: readonly SeenFile[];
  private lastOfSeries?: Map<string, SeenFile>;

  constructor(
    private readonly seen: SeenFiles,
    private readonly load: Load,
  ) {}

  private get all(): readonly SeenFile[] {
    this.loaded ??= this.seen.allLoaded();
    return this.loaded;
  }

  /** A file that was skipped keeps its place. The files of one batch have one time. */
  private loadedSinceSkip(file: FileEntry): SeenFile | undefined {
    const since = this.seen.lastLoaded(file)?.time ?? 0;
    const skip = this.seen.versionsOf(file).find(({ status, time }) => status === 'LOAD_FAILED' && time > since);
    const follows = ({ path, time }: SeenFile, skipped: SeenFile): boolean =>
      time > skipped.time || (time === skipped.time && orderKey(path) > orderKey(skipped.path));
    return skip && this.all.find((each) => follows(each, skip));
  }

  /** Change events are a log, so their numbered files have an order whenever they arrive. Plain files may be shards. */
  private laterInSeries(file: FileEntry): SeenFile | undefined {
    if (!this.load.envelope || this.seen.lastLoaded(file)) return undefined;
    if (!this.lastOfSeries) {
      this.lastOfSeries = new Map();
      for (const each of this.all) {
        const series = seriesOf(each.path);
        const last = this.lastOfSeries.get(series);
        if (!last || orderKey(each.path) > orderKey(last.path)) this.lastOfSeries.set(series, each);
      }
    }
    const path = this.seen.prefix + file.path;
    const last = this.lastOfSeries.get(seriesOf(path));
    return last && orderKey(last.path) > orderKey(path) ? last : undefined;
  }

  /** Why a file must not be loaded now, if it must not. */
  faultOf(file: FileEntry): string | undefined {
    const later = this.load.writeMode && (this.loadedSinceSkip(file) ?? this.laterInSeries(file));
    return (
      later &&
      `it comes before ${later.path.slice(this.seen.prefix.length)}, whose newer records it could undo; run the pipe's COPY INTO by hand, with FILES naming this file and all after it, and then DISMISS REJECTS`
    );
  }
}
