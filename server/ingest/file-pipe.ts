import { loadTarget } from '../../planner/loads/copy.ts';
import { stagingPath } from '../../storage/engine.ts';
import { forgetSeen, readSeenFiles, recordLoad, recordSeen, type SeenFile } from '../../storage/load-records.ts';
import { positionOf } from '../../storage/moment.ts';
import type { Pipe, PipeSource } from '../../storage/objects.ts';
import { DAY_MS } from '../../storage/retention.ts';
import { type FileEntry, type FileSource, holdsData } from '../../storage/sources/files.ts';
import { SETTLE_MS } from '../../storage/sources/folder.ts';
import type { OpenVolume } from '../../storage/sources/volume.ts';
import type { Store } from '../../storage/store.ts';
import { transact } from '../../storage/transaction.ts';
import { binderFor } from '../binding.ts';
import type { Job } from '../scheduler/scheduler.ts';
import { readFiles, writeFiles } from './load-files.ts';
import { addToTally, beginBatch } from './pipe-batch.ts';

const DEFAULT_INTERVAL_SECONDS = 5;
const BATCH_FILES = 50;
const BATCH_BYTES = 128 * 2 ** 20;

function nextBatch(waiting: FileEntry[]): FileEntry[] {
  let bytes = 0;
  const full = waiting.findIndex((file, i) => {
    bytes += file.size;
    return i > 0 && (i >= BATCH_FILES || bytes > BATCH_BYTES);
  });
  return waiting.splice(0, full < 0 ? waiting.length : full);
}

/** Lists a volume and loads each version of a file once. That it was seen commits with its rows. */
export class FilePipeJob implements Job {
  private dueAt = 0;
  private files?: FileSource;
  /** By path, the versions seen. Read again after a failure, when a commit's outcome may be in doubt. */
  private seen?: Map<string, SeenFile[]>;

  constructor(
    private readonly store: Store,
    private readonly pipe: Pipe,
    private readonly source: Extract<PipeSource, { kind: 'files' }>,
    private readonly openVolume: OpenVolume,
  ) {}

  nextRun(): number {
    return this.dueAt;
  }

  private remember(files: readonly SeenFile[]): void {
    for (const file of files) this.seen?.set(file.path, [...(this.seen.get(file.path) ?? []), file]);
  }

  private record({ path, version }: FileEntry): SeenFile | undefined {
    return this.seen?.get(path)?.find((each) => each.version === version);
  }

  private isRecent(file: SeenFile): boolean {
    return Date.now() - file.time < this.source.lookbackDays * DAY_MS;
  }

  /** A name that failed to load may be tried again with new contents. One that gave rows may not. */
  private isDuplicate(file: FileEntry): boolean {
    return (
      this.seen
        ?.get(file.path)
        ?.some((each) => (each.status === 'LOADED' || each.status === 'PARTIALLY_LOADED') && this.isRecent(each)) ??
      false
    );
  }

  async run(signal: AbortSignal): Promise<void> {
    const { catalog } = this.store.head;
    const interval = (this.pipe.intervalSeconds ?? DEFAULT_INTERVAL_SECONDS) * 1000;
    const startedAt = Date.now();
    this.files ??= await this.openVolume(catalog.get(this.source.volumeId, 'volume'), catalog);
    const { files } = this;
    if (!this.seen) {
      const stored = await readSeenFiles(this.store, this.pipe.id);
      this.seen = new Map();
      this.remember(stored);
    }
    const listing = (await files.list(signal)).filter(holdsData);
    const waiting = listing.filter((file) => file.settled && !this.record(file));
    try {
      while (waiting.length > 0) await this.load(files, nextBatch(waiting), signal);
      await this.forgetGone(listing, signal);
    } catch (error) {
      this.seen = undefined;
      throw error;
    }
    // Purging follows the commit and repeats after a crash. Only a version that loaded whole is ever deleted.
    for (const file of this.source.purge ? listing : []) {
      signal.throwIfAborted();
      if (this.record(file)?.status === 'LOADED') await files.purge(file);
    }
    this.dueAt = startedAt + (listing.every((file) => file.settled) ? interval : Math.min(interval, SETTLE_MS / 2));
  }

  private async load(files: FileSource, batch: readonly FileEntry[], signal: AbortSignal): Promise<void> {
    const { store, pipe } = this;
    const duplicates = batch.filter((file) => !file.fault && this.isDuplicate(file));
    const { result } = await transact(store, signal, async (transaction) => {
      const target = await loadTarget(binderFor(transaction.catalog, pipe.owner), pipe.load);
      const read = await readFiles(
        transaction,
        target,
        files,
        batch.filter((file) => !duplicates.includes(file)),
        stagingPath(store.options.dataDir),
      );
      if (!(await beginBatch(transaction, pipe))) return [];
      const outcomes = await writeFiles(transaction, target, files.url, read, pipe.id);
      for (const file of duplicates) {
        const error = `a file of this name was loaded in the last ${this.source.lookbackDays} days; load this one with COPY INTO`;
        const outcome = { file, size: file.size, status: 'DUPLICATE', loaded: 0, rejected: 0, error } as const;
        recordLoad(transaction, { tableId: target.table.id, pipeId: pipe.id, source: files.url + file.path }, outcome);
        outcomes.push(outcome);
      }
      const seen = outcomes.map(({ file, status }) => ({
        path: file.path,
        version: file.version,
        status,
        time: Date.now(),
      }));
      recordSeen(transaction, pipe.id, seen);
      const total = (part: 'loaded' | 'rejected'): number => outcomes.reduce((sum, outcome) => sum + outcome[part], 0);
      transaction.setPosition(pipe.id, {
        kind: 'files',
        tally: addToTally(positionOf(transaction.moment, pipe.id, 'files')?.tally, total('loaded'), total('rejected')),
      });
      return seen;
    });
    this.remember(result);
  }

  /** A version is remembered for as long as it exists, and then until its name's lookback has passed. */
  private async forgetGone(listing: readonly FileEntry[], signal: AbortSignal): Promise<void> {
    // An unreadable entry may be hiding files that are still there.
    if (listing.some((file) => file.fault)) return;
    const listed = new Set(listing.map((file) => this.record(file)));
    const gone = [...(this.seen?.values() ?? [])].flat().filter((file) => !listed.has(file) && !this.isRecent(file));
    if (gone.length === 0) return;
    await transact(this.store, signal, async (transaction) => {
      if (await beginBatch(transaction, this.pipe)) forgetSeen(transaction, this.pipe.id, gone);
    });
    for (const file of gone) {
      const left = this.seen?.get(file.path)?.filter((each) => each !== file) ?? [];
      if (left.length > 0) this.seen?.set(file.path, left);
      else this.seen?.delete(file.path);
    }
  }

  async close(): Promise<void> {
    this.files?.close();
  }
}
