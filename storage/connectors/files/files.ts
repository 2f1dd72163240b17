import { unescape as unescaped } from 'node:querystring';
import pLimit from 'p-limit';
import { explain, SqlError } from '../../../parser/error.ts';

/** One version of a file in a volume. */
export interface FileEntry {
  /** Relative to the volume, with forward slashes. */
  readonly path: string;
  readonly size: number;
  /** Milliseconds since 1970. */
  readonly modifiedAt: number;
  /** Differs whenever the file is written again. */
  readonly version: string;
  /** False while the file may still be being written. */
  readonly settled: boolean;
  /** This is equal for equal contents. It is set only if the store gives one. */
  readonly checksum?: string;
  /** Set for a local file, which can be read while it is written. */
  readonly local?: {
    /** The identity stays the same as the file grows, and differs for another file under the same name. */
    readonly identity: string;
    /** False for a link, and where the file system records no birth time, so that an identity can be reused. */
    readonly isIdentityUnique: boolean;
    /** False if the file was renamed or had its time set after its last write, which shows that it is complete. */
    readonly isWrittenInPlace: boolean;
  };
  /** Why the file cannot be read, if it cannot. Once the cause is fixed, the file has another version. */
  readonly fault?: string;
  /** When a queue's event announced the file, if that is how it was found. */
  readonly notifiedAt?: number;
}

export interface Listing {
  readonly files: FileEntry[];
  /** Set if only these paths were looked at, and the others are as they were. */
  readonly paths?: ReadonlySet<string>;
}

/** A bucket or a folder. */
export interface FileSource {
  readonly url: string;
  /** Fails as `list` would. */
  check(signal?: AbortSignal): Promise<void>;
  list(signal?: AbortSignal): Promise<FileEntry[]>;
  /** Lists what may have changed since the last call, and the paths in `also`. It lists everything when it cannot tell. */
  listChanges?(also: Iterable<string> | 'all'): Promise<Listing>;
  find(path: string, signal?: AbortSignal): Promise<FileEntry | undefined>;
  /** Returns the local files that some process has open for writing, as far as the system shows. */
  beingWritten?(files: readonly FileEntry[]): Promise<Set<FileEntry>>;
  /** Returns the path within this source of a bucket's key, or undefined if a listing would not show that key. */
  pathOf?(bucket: string, key: string): string | undefined;
  /** A URL that lets anyone read the file for so many seconds. */
  presign?(path: string, seconds: number): Promise<string>;
  /** Stores a local file, which appears whole or not at all. Unless `changesLater`, `local` must never change. */
  put(path: string, local: string, signal?: AbortSignal, changesLater?: boolean): Promise<void>;
  /**
   * Copies exactly that version to a local path. Returns false if it has been replaced or removed. If the file has not
   * settled, the copy may have more bytes at its end.
   */
  fetch(file: FileEntry, destination: string, signal?: AbortSignal): Promise<boolean>;
  /** Deletes exactly that version, and leaves any other. Safe to repeat. */
  purge(file: FileEntry): Promise<void>;
  /** Deletes whatever has that name. Safe to repeat. */
  remove(path: string, signal?: AbortSignal): Promise<void>;
  close(): void;
}

const UNFINISHED = /\.(part|partial|tmp|temp|crdownload|inprogress|_COPYING_)$/i;
const MARKER = /^(\.|~\$|_temporary|_(SUCCESS|metadata|common_metadata|delta_log)$|_(started|committed)_)/;

/** False for folders, empty files, hidden files, job markers and files named as unfinished. */
export function holdsData(file: FileEntry): boolean {
  return (
    file.size > 0 &&
    !file.path.endsWith('/') &&
    !UNFINISHED.test(file.path) &&
    !file.path.split('/').some((part) => MARKER.test(part))
  );
}

/** Reads a key as S3 writes it in events and listings: a plus sign is a space. */
export function formDecoded(key: string): string {
  return unescaped(key.replaceAll('+', ' '));
}

/** Tries to delete every file, even after a failure, and then throws one error for all that failed. */
async function deleteEach<T>(
  files: readonly T[],
  one: (file: T) => Promise<void>,
  signal?: AbortSignal,
  atOnce = 16,
): Promise<void> {
  const failures: unknown[] = [];
  await pLimit(atOnce).map(files, (file) =>
    signal?.aborted ? undefined : one(file).catch((error: unknown) => void failures.push(error)),
  );
  signal?.throwIfAborted();
  if (failures.length > 0)
    throw new SqlError(
      'io_error',
      `${failures.length} of ${files.length} files could not be deleted: ${explain(failures[0])}`,
    );
}

export function purgeAll(source: FileSource, files: readonly FileEntry[], signal?: AbortSignal): Promise<void> {
  // Local files that are purged together share the search for their writers.
  return deleteEach(files, (file) => source.purge(file), signal, source.beingWritten && 500);
}

export function removeAll(source: FileSource, paths: readonly string[], signal?: AbortSignal): Promise<void> {
  return deleteEach(paths, (path) => source.remove(path, signal), signal);
}
