import pLimit from 'p-limit';
import { SqlError } from '../../../parser/error.ts';
import type { RunJob } from '../../../parser/tree/ddl.ts';
import type { FileSourceSettings, Pipe, Volume } from '../../../storage/catalog/objects.ts';
import type { Connectors } from '../../../storage/connectors/connectors.ts';
import { type FileEntry, type FileSource, holdsData, purgeAll } from '../../../storage/connectors/files/files.ts';
import { SETTLE_MS } from '../../../storage/connectors/files/folder.ts';
import { pathsIn } from '../../../storage/connectors/queues/events.ts';
import { type QueueMessage, QueueReader } from '../../../storage/connectors/queues/queue.ts';
import { forgetSeen, readSeenFiles, recordSeen, type SeenFile } from '../../../storage/records/loads.ts';
import type { Store } from '../../../storage/transactions/store.ts';
import { transact } from '../../../storage/transactions/transaction.ts';
import { firstRunOf } from '../../objects/pipes/state.ts';
import type { Job, PendingFiles } from '../../scheduler/scheduler.ts';
import { lockPipe } from '../loader/loader.ts';
import { reportOf } from '../loader/pipe-stats.ts';
import { type Counts, sumOf } from '../loader/records.ts';
import { replayRecords } from '../loader/replay.ts';
import { afterSettling, stillChanging } from './choose.ts';
import { inBatches } from './inputs.ts';
import { loadBatch, type PipeFiles } from './pipe-batch.ts';
import { SeenFiles } from './seen-files.ts';
import { mayBeResting, Writers } from './writers.ts';

export const DEFAULT_LISTING_SECONDS = { alone: 5, behindQueue: 300 };
export const AT_ONCE = 16;

/** Why files are being loaded: by the pipe's own schedule, or for a statement. */
type Occasion = 'schedule' | RunJob['action'];

/** Those that were passed over for their name. Unless they are named, those with the contents that loaded are left out. */
function duplicatesIn(listing: readonly FileEntry[], seen: SeenFiles, names?: readonly string[]): FileEntry[] {
  // A local file may have grown since it was passed over.
  const recordOf = (file: FileEntry): SeenFile | undefined =>
    seen.find(file) ?? (file.local && seen.versionsOf(file).at(-1));
  const duplicates = listing.filter((file) => recordOf(file)?.status === 'DUPLICATE');
  const isNew = (file: FileEntry): boolean => {
    const digest = recordOf(file)?.extent?.digest;
    return digest === undefined || digest !== seen.lastLoaded(file)?.extent?.digest;
  };
  if (!names) return duplicates.filter(isNew);
  return [...new Set(names)].map((name) => {
    const file = duplicates.find(({ path }) => name === path || name === seen.prefix + path);
    if (file) return file;
    throw new SqlError('undefined_file', `the pipe has passed over no file "${name}" that is still there`, {
      hint: 'Give the path within its folder, of a file that sys.load_history shows as DUPLICATE.',
    });
  });
}

/** Loads each version of a file once, whether a listing or a queue told of it. That it was seen commits with its rows. */
export class FilePipeJob implements Job {
  private listAt = 0;
  private ranAt = 0;
  private opened?: PipeFiles;
  private queue?: QueueReader;
  private pending?: PendingFiles;
  private readonly writers = new Writers();
  /** Kept until the work under way has ended, so that a file that cannot be deleted does not stop the queue. */
  private purgeFailure?: unknown;

  constructor(
    private readonly store: Store,
    private readonly connectors: Connectors,
    private readonly pipe: Pipe,
    private readonly source: FileSourceSettings,
    private readonly isSuspended: boolean,
    private readonly wake: () => void,
  ) {}

  private get volume(): Volume {
    return this.store.head.catalog.get(this.source.volumeId, 'volume');
  }

  nextRun(): number | undefined {
    const { queue, pipe } = this;
    if (this.isSuspended) return this.listAt;
    const eventsAt = !this.source.queue
      ? Infinity
      : !queue || queue.failure
        ? 0
        : queue.hasMessages
          ? this.ranAt + (pipe.intervalSeconds ?? 0) * 1000
          : Infinity;
    return Math.max(firstRunOf(pipe), Math.min(this.listAt, eventsAt));
  }

  pendingFiles(): PendingFiles | undefined {
    return this.pending;
  }

  /** After a failure a commit's outcome may be in doubt, and events may have been dropped, so all is read again. */
  private async working<T>(work: (opened: PipeFiles) => Promise<T>): Promise<T> {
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
        this.opened = {
          pipe: this.pipe,
          source,
          seen,
          files: await this.connectors.files(store.head.catalog, this.volume, source),
        };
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

  private get listingMs(): number {
    const { queue, listingSeconds = DEFAULT_LISTING_SECONDS.behindQueue } = this.source;
    return (queue ? listingSeconds : (this.pipe.intervalSeconds ?? DEFAULT_LISTING_SECONDS.alone)) * 1000;
  }

  /** What was loaded of a local file follows it to a new name, as when a log is rotated. */
  private async list({ files, seen }: PipeFiles, signal: AbortSignal): Promise<FileEntry[]> {
    const listing = (await files.list(signal)).filter(holdsData);
    const renamed = seen.renamed(listing);
    await this.replaceSeen(
      seen,
      renamed.map(({ from }) => from),
      renamed.map(({ to }) => to),
      signal,
    );
    return listing;
  }

  private async replaceSeen(
    seen: SeenFiles,
    stale: readonly SeenFile[],
    fresh: readonly SeenFile[],
    signal: AbortSignal,
  ): Promise<void> {
    if (stale.length === 0) return;
    await transact(this.store, { signal }, async (transaction) => {
      await lockPipe(transaction, this.pipe);
      await forgetSeen(transaction, this.pipe.id, stale);
      await recordSeen(transaction, this.pipe.id, fresh);
    });
    seen.remove(stale);
    seen.add(fresh);
  }

  private notePending({ seen }: PipeFiles, listing: readonly FileEntry[]): FileEntry[] {
    const waiting = listing.filter((file) => !seen.find(file));
    const since = waiting.reduce((oldest, { modifiedAt }) => Math.min(oldest, modifiedAt), Infinity);
    this.pending = { count: waiting.length, since: waiting.length > 0 ? since : undefined };
    return waiting;
  }

  /** A paused pipe only counts the files that wait. It has not failed if it cannot. */
  private async watch(signal: AbortSignal): Promise<void> {
    await this.working(async (opened) => this.notePending(opened, await this.list(opened, signal))).catch(() => {
      this.pending = undefined;
    });
    this.listAt =
      Date.now() + Math.min(Math.max(this.listingMs, SETTLE_MS / 2), DEFAULT_LISTING_SECONDS.behindQueue * 1000);
  }

  run(signal: AbortSignal): Promise<void> {
    if (this.isSuspended) return this.watch(signal);
    return this.working(async (opened) => {
      const { queue: reference } = this.source;
      this.ranAt = Date.now();
      if (this.listAt <= this.ranAt) {
        const listing = await this.list(opened, signal);
        this.notePending(opened, listing);
        await this.loadListing(opened, listing, signal);
        const isWaiting = this.notePending(opened, listing).some((file) => !file.settled || mayBeResting(file));
        this.listAt = this.ranAt + (isWaiting ? Math.min(this.listingMs, SETTLE_MS / 2) : this.listingMs);
      }
      if (!reference) return;
      this.queue ??= new QueueReader(
        await this.connectors.queue(this.store.head.catalog, this.volume, reference),
        this.wake,
      );
      const { queue } = this;
      await queue.deliver(async (messages) =>
        this.loadAll(opened, await this.announced(opened.files, messages, signal), 'schedule', signal),
      );
      if (queue.failure) throw queue.failure;
    });
  }

  async perform(action: RunJob['action'], signal: AbortSignal, names?: RunJob['files']): Promise<string> {
    return reportOf(action, await this.working((opened) => this.takeIn(opened, action, signal, names)));
  }

  private async takeIn(
    opened: PipeFiles,
    action: RunJob['action'],
    signal: AbortSignal,
    names?: RunJob['files'],
  ): Promise<Counts & { missing?: number }> {
    const { seen } = opened;
    const records = action === 'replay' ? [await replayRecords(this.store, this.pipe, signal)] : [];
    const listing = await afterSettling(() => this.list(opened, signal), signal);
    const chosen =
      action === 'refresh'
        ? listing
        : action === 'replay'
          ? listing.filter((file) => seen.find(file)?.status === 'LOAD_FAILED')
          : duplicatesIn(listing, seen, names);
    const counts = sumOf([...records, await this.loadAll(opened, chosen, action, signal)]);
    const waiting = this.notePending(opened, listing);
    const growing = action === 'refresh' && waiting.find((file) => !file.settled || this.writers.isActive(file));
    if (growing) throw stillChanging(growing);
    return { ...counts, missing: action === 'replay' ? seen.countLostFailures(listing) : undefined };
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

  private async loadListing(opened: PipeFiles, listing: readonly FileEntry[], signal: AbortSignal): Promise<void> {
    await this.loadAll(opened, listing, 'schedule', signal);
    await this.replaceSeen(opened.seen, opened.seen.forgettable(listing, this.source.recursive), [], signal);
  }

  /** Loads those that are new, or for a replay or a load of duplicates all of them. */
  private async loadAll(
    opened: PipeFiles,
    found: readonly FileEntry[],
    occasion: Occasion,
    signal: AbortSignal,
  ): Promise<Counts> {
    const { files, seen } = opened;
    const [isPatient, isAgain] = [occasion === 'schedule', occasion === 'replay' || occasion === 'load'];
    const counts: Counts[] = [];
    const ready = await this.writers.ready(
      files,
      isAgain ? found : found.filter((file) => !seen.find(file)),
      isPatient,
    );
    for (const batch of inBatches([...ready.keys()])) {
      const writers = new Map(batch.map((file) => [file, ready.get(file) ?? 'done']));
      const { unfinished, ...loaded } = await loadBatch(this.store, opened, writers, occasion === 'load', signal);
      this.writers.postpone(unfinished);
      counts.push(loaded);
    }
    // Purging follows the commit and repeats after a crash. Only a version that loaded whole is ever deleted.
    const isDone = (file: FileEntry): boolean =>
      seen.find(file)?.status === 'LOADED' && !(isPatient && mayBeResting(file));
    await purgeAll(files, this.source.purge ? found.filter(isDone) : [], signal).catch((error: unknown) => {
      signal.throwIfAborted();
      this.purgeFailure ??= error;
    });
    return sumOf(counts);
  }

  async close(): Promise<void> {
    this.opened?.files.close();
    await this.queue?.close();
  }
}
