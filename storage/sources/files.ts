/** One version of a file in a volume. */
export interface FileEntry {
  /** Relative to the volume, with forward slashes. */
  readonly path: string;
  readonly size: number;
  /** Differs whenever the file is written again. */
  readonly version: string;
  /** False while the file may still be being written. */
  readonly settled: boolean;
  /** Why it cannot be read, if it cannot. Once that is mended it has another version. */
  readonly fault?: string;
}

/** A bucket or a folder. */
export interface FileSource {
  readonly url: string;
  list(signal?: AbortSignal): Promise<FileEntry[]>;
  /** Copies exactly that version to a local path. Returns false if it has been replaced or removed. */
  fetch(file: FileEntry, destination: string, signal?: AbortSignal): Promise<boolean>;
  /** Deletes exactly that version, and leaves any other. Safe to repeat. */
  purge(file: FileEntry): Promise<void>;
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
