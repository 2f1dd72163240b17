/** One commit of a file pipe: which part of each file it loads, and what it records about the files with the rows. */

import { quoteText } from '../../../parser/quote.ts';
import type { FileSourceSettings, Pipe } from '../../../storage/catalog/objects.ts';
import type { FileEntry, FileSource } from '../../../storage/connectors/files/files.ts';
import { sameVersion } from '../../../storage/connectors/files/versions.ts';
import { stagingPath } from '../../../storage/engine/engine.ts';
import type { FileLayout } from '../../../storage/formats/staged-file.ts';
import { badFile } from '../../../storage/formats/staging.ts';
import { META } from '../../../storage/layout/layout.ts';
import {
  type FileOutcome,
  type FileStatus,
  forgetSeen,
  type LoadedExtent,
  recordSeen,
  type SeenFile,
} from '../../../storage/records/loads.ts';
import { removeFileRejects } from '../../../storage/records/rejects.ts';
import { clearWarnings, raiseWarnings, type Warning } from '../../../storage/records/warnings.ts';
import type { Store } from '../../../storage/transactions/store.ts';
import type { Transaction } from '../../../storage/transactions/transaction.ts';
import { commitBatch } from '../commit.ts';
import type { ConvertedRows, Loader } from '../loader/loader.ts';
import { type LoadCounts, sumOf } from '../loader/records.ts';
import type { BatchResult } from '../source.ts';
import type { FilePart, FilesRead } from './inputs.ts';
import { cutTo, newPartOf, type WriterState } from './new-parts.ts';
import { LateFiles } from './order.ts';
import type { SeenFiles } from './seen-files.ts';
import { convertFiles, writeFiles } from './write.ts';

export interface PipeFiles {
  readonly pipe: Pipe<FileSourceSettings>;
  readonly files: FileSource;
  readonly seen: SeenFiles;
}

/** What a batch has decided about one file. */
interface FileDecision {
  /** A `changed` or `unchanged` file is skipped, because a file of its name has been loaded. */
  readonly kind: 'whole' | 'appended' | 'changed' | 'unchanged' | 'unfinished';
  readonly extent?: LoadedExtent;
  /** Set for a local file that has only grown or been touched since it loaded. */
  readonly goesOn?: boolean;
}

/** The file version to remember, and the remembered versions that it replaces. */
interface SeenFileChange {
  readonly fresh: SeenFile;
  readonly stale: readonly SeenFile[];
}

interface FileBatchResult extends BatchResult {
  readonly changes: readonly SeenFileChange[];
  readonly counts: LoadCounts;
}

/** The errors that more bytes may mend: an unclosed quote or bracket. */
const MAY_BE_UNFINISHED = /never closed|Malformed JSON/;

/** How each file was read, with the conventions that it has contradicted so far. */
function layoutsOf({ groups }: FilesRead<ConvertedRows>): Map<FileEntry, FileLayout> {
  return new Map(
    groups.flatMap(({ files, layout, result: { converted } }) =>
      files.map((file, part): [FileEntry, FileLayout] => {
        const fresh = Object.entries(converted.contradictions ?? {}).filter(([, parts]) => parts.includes(part));
        const doubts = [...new Set([...(layout.doubts ?? []), ...fresh.map(([key]) => key)])];
        return [file, { ...layout, doubts: doubts.length > 0 ? doubts : undefined }];
      }),
    ),
  );
}

class FileBatch {
  private readonly decisions = new Map<FileEntry, FileDecision>();

  /** With `takesDuplicates`, a name that has been loaded is no reason to pass a file over. */
  constructor(
    private readonly of: PipeFiles,
    private readonly writers: ReadonlyMap<FileEntry, WriterState>,
    private readonly takesDuplicates: boolean,
  ) {}

  private isDuplicate(file: FileEntry): boolean {
    const { seen } = this.of;
    // A version that failed to load had already passed the duplicate check, so its replay passes too.
    return !file.fault && !this.takesDuplicates && seen.isDuplicate(file) && seen.find(file)?.status !== 'LOAD_FAILED';
  }

  private decide(file: FileEntry, decision: FileDecision): undefined {
    this.decisions.set(file, decision);
  }

  /** Whether an object in a bucket is a duplicate is decided without fetching it. A local file is always fetched. */
  private isWorthFetching(file: FileEntry): boolean {
    if (file.local) return true;
    const extent = file.checksum ? { digest: file.checksum } : undefined;
    const isSame = extent && sameVersion(this.of.seen.lastLoaded(file)?.extent?.digest, extent.digest);
    this.decide(file, { kind: !this.isDuplicate(file) ? 'whole' : isSame ? 'unchanged' : 'changed', extent });
    return !this.isDuplicate(file);
  }

  private async narrow(file: FileEntry, path: string): Promise<FilePart | undefined> {
    if (!file.local) return { size: file.size };
    const { pipe, seen } = this.of;
    const [{ identity }, { format }, writer] = [file.local, pipe.load, this.writers.get(file) ?? 'done'];
    const last = this.takesDuplicates ? undefined : seen.lastLoaded(file)?.extent;
    const isSameFile = last?.identity === identity;
    // After a purge, a new file under the same name is not a continuation, even if it starts with the same bytes.
    const mayGoOn = isSameFile || (!pipe.source.purge && pipe.source.lookbackDays > 0);
    const part = await newPartOf(path, file.size, writer, format, mayGoOn ? last : undefined);
    if (part.kind === 'unfinished') return this.decide(file, part);
    const extent = { ...part.extent, identity };
    if ((part.kind === 'unchanged' && isSameFile) || (part.kind !== 'appended' && this.isDuplicate(file))) {
      const isKnown = writer === 'active' && seen.versionsOf(file).at(-1)?.extent?.digest === extent.digest;
      const kind = isKnown ? 'unfinished' : extent.digest === last?.digest ? 'unchanged' : 'changed';
      return this.decide(file, { kind, extent, goesOn: part.kind === 'unchanged' });
    }
    const goesOn = part.kind === 'appended';
    this.decide(file, { kind: goesOn ? 'appended' : 'whole', extent, goesOn });
    return cutTo(path, part, goesOn ? last : undefined, format);
  }

  private passedOver(name: string): FileOutcome[] {
    const errors = {
      changed: `a file of this name was loaded before; ALTER PIPE ${name} LOAD DUPLICATES loads all of this one too`,
      unchanged: 'a file of this name was loaded, with the same contents',
    };
    return [...this.decisions].flatMap(([file, { kind }]) =>
      kind === 'changed' || kind === 'unchanged'
        ? { file, status: 'DUPLICATE', loaded: 0, rejected: 0, error: errors[kind] }
        : [],
    );
  }

  private seenAs(
    { file, status, loaded, rejected }: FileOutcome,
    read: FileLayout | undefined,
    now: number,
  ): SeenFileChange {
    const { seen } = this.of;
    const { kind, extent, goesOn } = this.decisions.get(file) ?? {};
    const [last, version] = [seen.lastLoaded(file), { path: seen.prefix + file.path, version: file.version }];
    // The earlier versions of a local file cannot come back, so those that gave no rows need not be remembered.
    const isStale = (each: SeenFile): boolean =>
      sameVersion(each.version, file.version) || (file.local !== undefined && each.status === 'DUPLICATE');
    const stale = seen.versionsOf(file).filter((each) => isStale(each) && each !== last);
    // Until a file has given a record, its header may be yet to come. With no layout it is read from its start again.
    const first = goesOn ? last?.extent?.layout : undefined;
    const layout = first ? { ...first, doubts: (read ?? first).doubts } : loaded + rejected > 0 ? read : undefined;
    // A file that has grown keeps one record, which says LOADED only if every part loaded without rejects.
    if (goesOn && last && status !== 'LOAD_FAILED') {
      const whole = status === 'PARTIALLY_LOADED' ? status : last.status;
      const time = kind === 'unchanged' ? last.time : now;
      return {
        fresh: { ...version, status: whole, time, extent: extent && { ...extent, layout } },
        stale: [...stale, last],
      };
    }
    const kept = status === 'LOAD_FAILED' ? undefined : extent && { ...extent, layout: file.local && layout };
    return { fresh: { ...version, status, time: now, extent: kept }, stale };
  }

  private async warn(
    transaction: Transaction,
    outcomes: readonly FileOutcome[],
    { unreadFolders }: Loader,
  ): Promise<void> {
    const { pipe, files, seen } = this.of;
    const about = ({ file }: FileOutcome) => ({ kind: 'file', subject: seen.prefix + file.path }) as const;
    const needsWarning = ({ file, status }: FileOutcome): boolean =>
      status === 'LOAD_FAILED' || this.decisions.get(file)?.kind === 'changed';
    const mended = outcomes.filter((each) => !needsWarning(each) && seen.versionsOf(each.file).length > 0);
    await clearWarnings(transaction, pipe.id, mended.map(about));
    await raiseWarnings(transaction, pipe.id, [
      ...outcomes.filter(needsWarning).map((each): Warning => {
        const passedOver = seen.lastLoaded(each.file)?.extent
          ? 'has new contents, which were passed over'
          : 'was written again, maybe with new contents, and passed over';
        const what = each.status === 'DUPLICATE' ? passedOver : 'was skipped';
        return { ...about(each), cause: `${files.url}${each.file.path} ${what}: ${each.error}` };
      }),
      ...[...unreadFolders].map(([subject, cause]): Warning => ({ kind: 'folder', subject, cause })),
    ]);
  }

  /** The files of which nothing could be read yet. */
  get unfinished(): FileEntry[] {
    return [...this.decisions].flatMap(([file, { kind }]) => (kind === 'unfinished' ? file : []));
  }

  async convert(loader: Loader, stagingDir: string): Promise<(() => Promise<FileBatchResult>) | undefined> {
    const { pipe, files } = this.of;
    const fetched = [...this.writers.keys()].filter((file) => this.isWorthFetching(file));
    const late = new LateFiles(this.of.seen, pipe.load);
    const read = await convertFiles(loader, files, fetched, stagingDir, async (file, path) => {
      const part = await this.narrow(file, path);
      const fault = part && late.faultOf(file);
      if (fault) throw badFile(fault);
      return part;
    });
    for (const { file, reason } of read.unreadable)
      if (this.writers.get(file) === 'active' && MAY_BE_UNFINISHED.test(reason))
        this.decide(file, { kind: 'unfinished' });
    const { unfinished } = this;
    const unreadable = read.unreadable.filter(({ file }) => !unfinished.includes(file));
    const others = this.passedOver(loader.transaction.catalog.fullName(pipe));
    if (read.groups.length + unreadable.length + others.length === 0) return undefined;
    return () => this.write(loader, { ...read, unreadable }, others);
  }

  private async write(loader: Loader, read: FilesRead<ConvertedRows>, others: FileOutcome[]): Promise<FileBatchResult> {
    const [{ pipe, files, seen }, { transaction }] = [this.of, loader];
    const taken = [...read.groups.flatMap((group) => group.files), ...read.unreadable.map(({ file }) => file)];
    const retried = taken.filter((file) => seen.find(file));
    const rejectedBefore = await rejectedOf(transaction, pipe.id, files.url, retried);
    const failedBefore = taken.filter((file) => seen.versionsOf(file).some(({ status }) => status === 'LOAD_FAILED'));
    if (failedBefore.length > 0)
      await removeFileRejects(
        transaction,
        pipe.id,
        failedBefore.map(({ path }) => files.url + path),
      );
    const outcomes = await writeFiles(loader, files.url, read, others);
    const [layouts, now] = [layoutsOf(read), Date.now()];
    const changes = outcomes.map((outcome) => this.seenAs(outcome, layouts.get(outcome.file), now));
    await forgetSeen(
      transaction,
      pipe.id,
      changes.flatMap(({ stale }) => stale),
    );
    await recordSeen(
      transaction,
      pipe.id,
      changes.map(({ fresh }) => fresh),
    );
    await this.warn(transaction, outcomes, loader);

    const count = (...statuses: FileStatus[]): number =>
      outcomes.filter(
        ({ file, status }) =>
          statuses.includes(status) && (status === 'LOAD_FAILED' || this.decisions.get(file)?.kind !== 'appended'),
      ).length;
    const [counts, failed] = [sumOf(outcomes), outcomes.find(({ status }) => status === 'LOAD_FAILED')];
    const stats = {
      loaded: counts.loaded,
      rejected: counts.rejected - rejectedBefore,
      filesLoaded: count('LOADED'),
      filesPartlyLoaded: count('PARTIALLY_LOADED'),
      filesSkipped: count('LOAD_FAILED', 'DUPLICATE') - retried.length,
      failures: Math.max(0, count('LOAD_FAILED') - retried.length),
      error: failed && `${failed.file.path}: ${failed.error}`,
      unknown: loader.unknown,
    };
    return { stats, changes, counts };
  }
}

/** Loads the files that `writers` names. Returns the counts, and the files of which nothing could be read yet. */
export async function loadBatch(
  store: Store,
  of: PipeFiles,
  writers: ReadonlyMap<FileEntry, WriterState>,
  takesDuplicates: boolean,
  signal: AbortSignal,
): Promise<LoadCounts & { unfinished: readonly FileEntry[] }> {
  let unfinished: FileEntry[] = [];
  const committed = await commitBatch(store, of.pipe, signal, async (openLoader) => {
    const batch = new FileBatch(of, writers, takesDuplicates);
    const write = await batch.convert(await openLoader(of.pipe.load), stagingPath(store.options.dataDir));
    unfinished = batch.unfinished;
    return write;
  });
  for (const { stale, fresh } of committed?.changes ?? []) {
    of.seen.remove(stale);
    of.seen.add([fresh]);
  }
  return { ...(committed?.counts ?? sumOf([])), unfinished };
}

/** How many records the last loads of these files rejected. `sys.rejects` cannot tell: it keeps only a skipped file's first. */
async function rejectedOf(
  transaction: Transaction,
  pipeId: number,
  location: string,
  files: readonly FileEntry[],
): Promise<number> {
  if (files.length === 0) return 0;
  const rows = await transaction.rows(`SELECT arg_max(rejected, time) AS rejected FROM ${META.loads}
    WHERE pipe_id = ${pipeId} AND location = ${quoteText(location)} AND path IN (${files.map(({ path }) => quoteText(path)).join(', ')}) GROUP BY path`);
  return rows.reduce((all, { rejected }) => all + Number(rejected), 0);
}
