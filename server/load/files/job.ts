import { SqlError } from '../../../parser/error.ts';
import type { RunJob } from '../../../parser/tree/ddl.ts';
import type { FileSourceSettings, Pipe, Volume } from '../../../storage/catalog/objects.ts';
import { type FileEntry, holdsData, type Listing, purgeAll } from '../../../storage/connectors/files/files.ts';
import { SETTLE_MS } from '../../../storage/connectors/files/folder.ts';
import { forgetSeen, readSeenFiles, recordSeen, type SeenFile } from '../../../storage/records/loads.ts';
import { transact } from '../../../storage/transactions/transaction.ts';
import type { Job, PendingFiles } from '../../scheduler/scheduler.ts';
import { firstRunOf, lockPipe } from '../commit.ts';
import { reportOf } from '../loader/pipe-stats.ts';
import { type LoadCounts, sumOf } from '../loader/records.ts';
import { replayRejects } from '../replay.ts';
import type { PipeRuntime } from '../source.ts';
import { loadBatch, type PipeFiles } from './batch.ts';
import { afterSettling, stillChanging } from './choose.ts';
import { inBatches } from './inputs.ts';
import { convertFileRejects } from './rejects-input.ts';
import { SeenFiles } from './seen-files.ts';
import { DEFAULT_LISTING_SECONDS, FileWatcher } from './watcher.ts';
import { mayBeResting, WriterTracker } from './writers.ts';

/** Why files are being loaded: by the pipe's own schedule, or for a statement. */
type LoadTrigger = 'schedule' | RunJob['action'];

/** The files that were skipped as duplicates. Without `names`, those whose contents were loaded are left out. */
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

/**
 * Loads each version of a file once, whether a listing or a queue found it. The version is recorded as seen in the
 * commit of its rows.
 */
export class FilePipeJob implements Job {
  private readonly watcher: FileWatcher<PipeFiles>;
  private ranAt = 0;
  private pending?: PendingFiles;
  private readonly writers = new WriterTracker();
  /** The listed files that still wait to be loaded or purged. A listing of changes looks at them again. */
  private readonly unfinished = new Set<string>();
  /** A failed purge is thrown only after the run, so that a file that cannot be deleted does not stop the queue. */
  private purgeFailure?: unknown;

  constructor(
    private readonly pipe: Pipe<FileSourceSettings>,
    private readonly runtime: PipeRuntime,
  ) {
    const [{ source }, { store, connectors, wake }] = [pipe, runtime];
    const { queue, volumeId, volumeUrl = `volume:${volumeId}/` } = source;
    const volume = (): Volume => store.head.catalog.get(volumeId, 'volume');
    const open = async (): Promise<PipeFiles> => ({
      pipe,
      seen: new SeenFiles(volumeUrl + source.folder, source.lookbackDays, await readSeenFiles(store, pipe.id)),
      files: await connectors.files(store.head.catalog, volume(), source),
    });
    this.watcher = new FileWatcher(open, queue && (() => connectors.queue(store.head.catalog, volume(), queue)), wake);
  }

  nextRun(): number {
    const { watcher, pipe } = this;
    if (this.runtime.isSuspended) return watcher.listAt;
    return Math.max(firstRunOf(pipe), watcher.nextRun(this.ranAt + (pipe.intervalSeconds ?? 0) * 1000));
  }

  pendingFiles(): PendingFiles | undefined {
    return this.pending;
  }

  private async reportingPurges<T>(work: () => Promise<T>): Promise<T> {
    this.purgeFailure = undefined;
    const result = await work();
    if (!this.purgeFailure) return result;
    this.watcher.listAt = 0;
    throw this.purgeFailure;
  }

  private get listingMs(): number {
    const { queue, listingSeconds = DEFAULT_LISTING_SECONDS.behindQueue } = this.pipe.source;
    return (queue ? listingSeconds : (this.pipe.intervalSeconds ?? DEFAULT_LISTING_SECONDS.alone)) * 1000;
  }

  /**
   * Lists the files that may need work, or with `whole` all of them. If a local file was renamed, as in log rotation,
   * its load record moves to the new name.
   */
  private async list({ files, seen }: PipeFiles, signal: AbortSignal, whole = false): Promise<Listing> {
    const changes = await files.listChanges?.(whole ? 'all' : [...this.unfinished, ...seen.missedPaths()]);
    const listing = (changes?.files ?? (await files.list(signal))).filter(holdsData);
    this.unfinished.clear();
    for (const { path } of listing) this.unfinished.add(path);
    const renamed = seen.renamed(listing);
    await this.replaceSeen(
      seen,
      renamed.map(({ from }) => from),
      renamed.map(({ to }) => to),
      signal,
    );
    return { files: listing, paths: changes?.paths };
  }

  private async replaceSeen(
    seen: SeenFiles,
    stale: readonly SeenFile[],
    fresh: readonly SeenFile[],
    signal: AbortSignal,
  ): Promise<void> {
    if (stale.length === 0) return;
    await transact(this.runtime.store, { signal, locker: { objectId: this.pipe.id } }, async (transaction) => {
      await lockPipe(transaction, this.pipe);
      await forgetSeen(transaction, this.pipe.id, stale);
      await recordSeen(transaction, this.pipe.id, fresh);
    });
    seen.remove(stale);
    seen.add(fresh);
  }

  private notePending({ seen }: PipeFiles, listing: readonly FileEntry[]): FileEntry[] {
    const waiting = listing.filter((file) => {
      const record = seen.find(file);
      if (record && !(this.pipe.source.purge && record.status === 'LOADED')) this.unfinished.delete(file.path);
      return !record;
    });
    const since = waiting.reduce((oldest, { modifiedAt }) => Math.min(oldest, modifiedAt), Infinity);
    this.pending = { count: waiting.length, since: waiting.length > 0 ? since : undefined };
    return waiting;
  }

  /** A suspended pipe only counts the files that wait. An error in counting them does not mark the pipe as failed. */
  private async countPending(signal: AbortSignal): Promise<void> {
    await this.watcher
      .using(async (opened) => this.notePending(opened, (await this.list(opened, signal)).files))
      .catch(() => {
        this.pending = undefined;
      });
    this.watcher.listAt =
      Date.now() + Math.min(Math.max(this.listingMs, SETTLE_MS / 2), DEFAULT_LISTING_SECONDS.behindQueue * 1000);
  }

  run(signal: AbortSignal): Promise<void> {
    if (this.runtime.isSuspended) return this.countPending(signal);
    this.ranAt = Date.now();
    return this.reportingPurges(() =>
      this.watcher.run(signal, {
        list: (opened) => this.loadListing(opened, signal),
        announced: (opened, found) => this.loadAll(opened, found, 'schedule', signal),
      }),
    );
  }

  async perform(action: RunJob['action'], signal: AbortSignal, names?: RunJob['files']): Promise<string> {
    const loadOnRequest = (opened: PipeFiles) => this.loadOnRequest(opened, action, signal, names);
    return reportOf(action, await this.reportingPurges(() => this.watcher.using(loadOnRequest)));
  }

  private async loadOnRequest(
    opened: PipeFiles,
    action: RunJob['action'],
    signal: AbortSignal,
    names?: RunJob['files'],
  ): Promise<LoadCounts & { missing?: number }> {
    const { seen } = opened;
    const records =
      action === 'replay' ? [await replayRejects(this.runtime.store, this.pipe, signal, convertFileRejects)] : [];
    // Some writes give no event, and a request must find all that was written before it.
    const listing = await afterSettling(async () => (await this.list(opened, signal, true)).files, signal);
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

  /** Lists the files and loads the new ones. Returns the time of the next listing. */
  private async loadListing(opened: PipeFiles, signal: AbortSignal): Promise<number> {
    const listing = await this.list(opened, signal);
    this.notePending(opened, listing.files);
    await this.loadAll(opened, listing.files, 'schedule', signal);
    await this.replaceSeen(opened.seen, opened.seen.forgettable(listing, this.pipe.source.recursive), [], signal);
    const isWaiting = this.notePending(opened, listing.files).some((file) => !file.settled || mayBeResting(file));
    return this.ranAt + (isWaiting ? Math.min(this.listingMs, SETTLE_MS / 2) : this.listingMs);
  }

  /** Loads the new files among `found`, or all of them for a replay or a load of duplicates. */
  private async loadAll(
    opened: PipeFiles,
    found: readonly FileEntry[],
    trigger: LoadTrigger,
    signal: AbortSignal,
  ): Promise<LoadCounts> {
    const { files, seen } = opened;
    const [waitsForWriters, isAgain] = [trigger === 'schedule', trigger === 'replay' || trigger === 'load'];
    const counts: LoadCounts[] = [];
    const ready = await this.writers.ready(
      files,
      isAgain ? found : found.filter((file) => !seen.find(file)),
      waitsForWriters,
    );
    for (const batch of inBatches([...ready.keys()], this.pipe.load)) {
      const writers = new Map(batch.map((file) => [file, ready.get(file) ?? 'done']));
      const { unfinished, ...loaded } = await loadBatch(
        this.runtime.store,
        opened,
        writers,
        trigger === 'load',
        signal,
      );
      this.writers.postpone(unfinished);
      counts.push(loaded);
    }
    // Purging follows the commit and repeats after a crash. Only a version that loaded whole is ever deleted.
    const isDone = (file: FileEntry): boolean =>
      seen.find(file)?.status === 'LOADED' && !(waitsForWriters && mayBeResting(file));
    await purgeAll(files, this.pipe.source.purge ? found.filter(isDone) : [], signal).catch((error: unknown) => {
      signal.throwIfAborted();
      this.purgeFailure ??= error;
    });
    return sumOf(counts);
  }

  close(): Promise<void> {
    return this.watcher.close();
  }
}
