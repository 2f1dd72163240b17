import pLimit from 'p-limit';
import type { RunJob } from '../../parser/statement.ts';
import { stagingPath } from '../../storage/engine.ts';
import {
  type FileOutcome,
  type FileStatus,
  forgetSeen,
  readSeenFiles,
  recordSeen,
} from '../../storage/load-records.ts';
import type { FileSourceSettings, Pipe, Volume } from '../../storage/objects.ts';
import { removeFileRejects } from '../../storage/rejects.ts';
import { pathsIn } from '../../storage/sources/events.ts';
import { type FileEntry, type FileSource, holdsData, purgeAll } from '../../storage/sources/files.ts';
import { SETTLE_MS } from '../../storage/sources/folder.ts';
import type { Outside } from '../../storage/sources/outside.ts';
import { type QueueMessage, QueueReader } from '../../storage/sources/queue.ts';
import type { Store } from '../../storage/store.ts';
import { transact } from '../../storage/transaction.ts';
import type { Job } from '../scheduler/scheduler.ts';
import { afterSettling, stillChanging } from './choose-files.ts';
import { inBatches } from './file-inputs.ts';
import { convertFiles, writeFiles } from './load-files.ts';
import type { Counts } from './load-messages.ts';
import { Loader, lockPipe } from './loader.ts';
import { firstRunOf } from './pipe-state.ts';
import { replayRecords } from './replay.ts';
import { SeenFiles } from './seen-files.ts';
import { movePipe, rejectedOf, reportOf } from './tally.ts';

export const DEFAULT_LISTING_SECONDS = { alone: 5, behindQueue: 300 };
export const AT_ONCE = 16;

interface Opened {
  readonly files: FileSource;
  readonly seen: SeenFiles;
}

function sum(outcomes: readonly Counts[]): Counts {
  return {
    loaded: outcomes.reduce((all, { loaded }) => all + loaded, 0),
    rejected: outcomes.reduce((all, { rejected }) => all + rejected, 0),
  };
}

/** Loads each version of a file once, whether a listing or a queue told of it. That it was seen commits with its rows. */
export class FilePipeJob implements Job {
  private listAt = 0;
  private ranAt = 0;
  private opened?: Opened;
  private queue?: QueueReader;
  /** Kept until the work under way has ended, so that a file that cannot be deleted does not stop the queue. */
  private purgeFailure?: unknown;

  constructor(
    private readonly store: Store,
    private readonly outside: Outside,
    private readonly pipe: Pipe,
    private readonly source: FileSourceSettings,
    private readonly isHeld: boolean,
    private readonly wake: () => void,
  ) {}

  private get volume(): Volume {
    return this.store.head.catalog.get(this.source.volumeId, 'volume');
  }

  nextRun(): number | undefined {
    const { queue, pipe } = this;
    if (this.isHeld) return undefined;
    const eventsAt = !this.source.queue
      ? Infinity
      : !queue || queue.failure
        ? 0
        : queue.hasMessages
          ? this.ranAt + (pipe.intervalSeconds ?? 0) * 1000
          : Infinity;
    return Math.max(firstRunOf(pipe), Math.min(this.listAt, eventsAt));
  }

  /** After a failure a commit's outcome may be in doubt, and events may have been dropped, so all is read again. */
  private async working<T>(work: (opened: Opened) => Promise<T>): Promise<T> {
    const { source, store } = this;
    let result: T;
    this.purgeFailure = undefined;
    try {
      if (!this.opened) {
        const seen = new SeenFiles(
          (source.volumeUrl ?? `volume:${source.volumeId}/`) + source.folder,
          source.lookbackDays,
          await readSeenFiles(store, this.pipe.id),
        );
        this.opened = { seen, files: await this.outside.files(store.head.catalog, this.volume, source) };
      }
      result = await work(this.opened);
    } catch (error) {
      // The queue stays open, so that it keeps the events that it holds.
      this.opened?.files.close();
      this.opened = undefined;
      this.listAt = 0;
      throw error;
    }
    if (!this.purgeFailure) return result;
    this.listAt = 0;
    throw this.purgeFailure;
  }

  run(signal: AbortSignal): Promise<void> {
    return this.working(async (opened) => {
      const { queue: reference, listingSeconds = DEFAULT_LISTING_SECONDS.behindQueue } = this.source;
      this.ranAt = Date.now();
      if (this.listAt <= this.ranAt) {
        const listing = (await opened.files.list(signal)).filter(holdsData);
        await this.loadListing(opened, listing, signal);
        const interval =
          (reference ? listingSeconds : (this.pipe.intervalSeconds ?? DEFAULT_LISTING_SECONDS.alone)) * 1000;
        this.listAt =
          this.ranAt + (listing.every((file) => file.settled) ? interval : Math.min(interval, SETTLE_MS / 2));
      }
      if (!reference) return;
      this.queue ??= new QueueReader(
        await this.outside.queue(this.store.head.catalog, this.volume, reference),
        this.wake,
      );
      const { queue } = this;
      await queue.deliver(async (messages) =>
        this.loadAll(opened, await this.announced(opened.files, messages, signal), signal),
      );
      if (queue.failure) throw queue.failure;
    });
  }

  async perform(action: RunJob['action'], signal: AbortSignal): Promise<string> {
    return reportOf(action, await this.takeIn(action, signal));
  }

  private takeIn(action: RunJob['action'], signal: AbortSignal): Promise<Counts & { missing?: number }> {
    return this.working(async (opened) => {
      const records = action === 'replay' ? [await replayRecords(this.store, this.pipe, signal)] : [];
      const listing = await afterSettling(async () => (await opened.files.list(signal)).filter(holdsData), signal);
      if (action === 'replay') {
        const skipped = listing.filter((file) => opened.seen.find(file)?.status === 'LOAD_FAILED');
        return {
          ...sum([...records, await this.loadAll(opened, skipped, signal, true)]),
          missing: opened.seen.countLostFailures(listing),
        };
      }
      const counts = await this.loadAll(opened, listing, signal);
      const growing = listing.find((file) => !file.settled);
      if (growing) throw stillChanging(growing);
      return counts;
    });
  }

  private async announced(
    files: FileSource,
    messages: readonly QueueMessage[],
    signal: AbortSignal,
  ): Promise<FileEntry[]> {
    const found = await pLimit(AT_ONCE).map(pathsIn(files, messages), async ([path, notifiedAt]) => {
      const file = await files.find(path, signal);
      return file && holdsData(file) ? [{ ...file, notifiedAt }] : [];
    });
    return found.flat();
  }

  private async loadListing(opened: Opened, listing: readonly FileEntry[], signal: AbortSignal): Promise<void> {
    await this.loadAll(opened, listing, signal);
    const gone = opened.seen.forgettable(listing, this.source.recursive);
    if (gone.length === 0) return;
    await transact(this.store, signal, async (transaction) => {
      await lockPipe(transaction, this.pipe);
      await forgetSeen(transaction, this.pipe.id, gone);
    });
    opened.seen.remove(gone);
  }

  /** Loads those that are new, or with `again` all of them. */
  private async loadAll(
    opened: Opened,
    found: readonly FileEntry[],
    signal: AbortSignal,
    again = false,
  ): Promise<Counts> {
    const { files, seen } = opened;
    const counts: Counts[] = [];
    for (const batch of inBatches(found.filter((file) => file.settled && (again || !seen.find(file)))))
      counts.push(await this.load(opened, batch, signal));
    // Purging follows the commit and repeats after a crash. Only a version that loaded whole is ever deleted.
    const loaded = this.source.purge ? found.filter((file) => seen.find(file)?.status === 'LOADED') : [];
    await purgeAll(files, loaded, signal).catch((error: unknown) => {
      signal.throwIfAborted();
      this.purgeFailure ??= error;
    });
    return sum(counts);
  }

  private async load({ files, seen }: Opened, batch: readonly FileEntry[], signal: AbortSignal): Promise<Counts> {
    const { store, pipe } = this;
    const error = `a file of this name was loaded in the last ${this.source.lookbackDays} days; load this one with COPY INTO`;
    const isDuplicate = (file: FileEntry): boolean => !file.fault && seen.isDuplicate(file);
    const duplicates = batch
      .filter(isDuplicate)
      .map((file): FileOutcome => ({ file, status: 'DUPLICATE', loaded: 0, rejected: 0, error }));
    const { result } = await transact(store, signal, async (transaction) => {
      const loader = await Loader.open(transaction, pipe.load, pipe.owner, pipe);
      const read = await convertFiles(
        loader,
        files,
        batch.filter((file) => !isDuplicate(file)),
        stagingPath(store.options.dataDir),
      );
      await loader.begin();
      const retried = batch.filter((file) => seen.find(file) && !read.gone.includes(file));
      const earlier = retried.flatMap((file) => seen.find(file) ?? []);
      const rejectedBefore = await rejectedOf(transaction, pipe.id, files.url, retried);
      if (retried.length > 0) {
        await forgetSeen(transaction, pipe.id, earlier);
        await removeFileRejects(
          transaction,
          pipe.id,
          retried.map(({ path }) => files.url + path),
        );
      }
      const outcomes = await writeFiles(loader, files.url, read, duplicates);
      const fresh = outcomes.map(({ file, status }) => ({
        path: seen.prefix + file.path,
        version: file.version,
        status,
        time: Date.now(),
      }));
      await recordSeen(transaction, pipe.id, fresh);
      const count = (...statuses: FileStatus[]): number =>
        outcomes.filter(({ status }) => statuses.includes(status)).length;
      const failed = outcomes.find(({ status }) => status === 'LOAD_FAILED');
      movePipe(transaction, pipe.id, {
        loaded: sum(outcomes).loaded,
        rejected: sum(outcomes).rejected - rejectedBefore,
        filesLoaded: count('LOADED'),
        filesPartlyLoaded: count('PARTIALLY_LOADED'),
        filesSkipped: count('LOAD_FAILED', 'DUPLICATE') - retried.length,
        failures: Math.max(0, count('LOAD_FAILED') - retried.length),
        error: failed && `${failed.file.path}: ${failed.error}`,
        unknown: loader.unknown,
      });
      return { earlier, fresh, counts: sum(outcomes) };
    });
    seen.remove(result.earlier);
    seen.add(result.fresh);
    return result.counts;
  }

  async close(): Promise<void> {
    this.opened?.files.close();
    await this.queue?.close();
  }
}
