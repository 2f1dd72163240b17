/** What a pipe can tell, from one listing to the next, of whoever writes its local files. */
import type { FileEntry, FileSource } from '../../../storage/connectors/files/files.ts';
import type { WriterState } from './new-parts.ts';

/** A writer that we cannot see, or one that closes its file between writes, is given this long to go on. */
const REST_MS = 15_000;
/** A file that never stops changing is read as far as it goes, this often. */
const TAIL_EVERY_MS = 10_000;

export function mayBeResting({ local, modifiedAt }: FileEntry): boolean {
  return local?.isWrittenInPlace === true && Date.now() - modifiedAt < REST_MS;
}

interface WatchedFile {
  /** When the file began to change continuously, or was last read while it did. */
  readonly changingSince?: number;
  readonly version: string;
  readonly writer?: WriterState;
  /** Set if nothing could be read of this version in this state of its writer. */
  postponed?: boolean;
}

export class WriterTracker {
  private watched = new Map<string, WatchedFile>();

  /** Picks the files that are worth reading now. Without `waitsForWriters`, no writer is taken to be resting. */
  async ready(
    source: FileSource,
    files: readonly FileEntry[],
    waitsForWriters: boolean,
  ): Promise<Map<FileEntry, WriterState>> {
    const [open, now] = [await source.beingWritten?.(files.filter(({ settled }) => settled)), Date.now()];
    const [ready, watched] = [new Map<FileEntry, WriterState>(), new Map<string, WatchedFile>()];
    for (const file of files) {
      const { path, version, settled } = file;
      const before = this.watched.get(path);
      const changingSince = settled ? undefined : (before?.changingSince ?? now);
      if (changingSince !== undefined && now - changingSince < TAIL_EVERY_MS) {
        watched.set(path, { version, changingSince });
        continue;
      }
      const writer =
        !settled || open?.has(file) ? 'active' : waitsForWriters && mayBeResting(file) ? 'resting' : 'done';
      const postponed = before?.postponed && before.version === version && before.writer === writer;
      if (writer !== 'done') watched.set(path, { version, writer, postponed });
      if (!postponed) ready.set(file, writer);
    }
    this.watched = watched;
    return ready;
  }

  isActive({ path }: FileEntry): boolean {
    return this.watched.get(path)?.writer === 'active';
  }

  /** Notes files that gave nothing, so that they are not fetched again until they or their writers change. */
  postpone(files: readonly FileEntry[]): void {
    for (const { path } of files) {
      const watched = this.watched.get(path);
      if (watched) watched.postponed = true;
    }
  }
}
