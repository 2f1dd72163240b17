/** Follows a volume's files for a pipe or a directory: lists them on an interval, and takes a queue's events in between. */

import pLimit from 'p-limit';
import { type FileEntry, type FileSource, holdsData } from '../../../storage/connectors/files/files.ts';
import { pathsIn } from '../../../storage/connectors/queues/events.ts';
import { type EventQueue, QueueReader } from '../../../storage/connectors/queues/queue.ts';
import { AT_ONCE } from './inputs.ts';

export const DEFAULT_LISTING_SECONDS = { alone: 5, behindQueue: 300 };

interface FileHandlers<State> {
  /** Lists the files and deals with them. Returns the time at which to list again. */
  list(state: State): Promise<number>;
  /** Deals with the paths that events have named. `found` has those that are files with data now. */
  announced(state: State, found: FileEntry[], paths: Iterable<string>): Promise<unknown>;
}

/** `State` is what the job keeps between runs: the open volume, and what it has read from the database. */
export class FileWatcher<State extends { readonly files: FileSource }> {
  /** When the next listing is due, in milliseconds since 1970. */
  listAt = 0;
  private state?: State;
  private queue?: QueueReader;

  constructor(
    private readonly open: () => Promise<State>,
    private readonly openQueue: (() => Promise<EventQueue>) | undefined,
    private readonly wake: () => void,
  ) {}

  /** Events that are waiting are taken no sooner than `eventsAt`. */
  nextRun(eventsAt = 0): number {
    const { queue, listAt } = this;
    if (this.openQueue && (!queue || queue.failure)) return 0;
    return queue?.hasMessages ? Math.min(listAt, eventsAt) : listAt;
  }

  /** After a failure a commit may be in doubt, and events may have been dropped. So the state is read again, and a listing follows. */
  async using<T>(work: (state: State) => Promise<T>): Promise<T> {
    try {
      this.state ??= await this.open();
      return await work(this.state);
    } catch (error) {
      // The queue stays open, so that it keeps the events that it holds.
      this.state?.files.close();
      [this.state, this.listAt] = [undefined, 0];
      throw error;
    }
  }

  run(signal: AbortSignal, handlers: FileHandlers<State>): Promise<void> {
    return this.using(async (state) => {
      if (this.listAt <= Date.now()) this.listAt = await handlers.list(state);
      if (!this.openQueue) return;
      this.queue ??= new QueueReader(await this.openQueue(), this.wake);
      await this.queue.deliver(async (messages) => {
        const paths = pathsIn(state.files, messages);
        const found = await pLimit(AT_ONCE).map(paths, async ([path, notifiedAt]) => {
          const file = await state.files.find(path, signal);
          return file && holdsData(file) ? [{ ...file, notifiedAt }] : [];
        });
        return handlers.announced(state, found.flat(), paths.keys());
      });
      if (this.queue.failure) throw this.queue.failure;
    });
  }

  async close(): Promise<void> {
    this.state?.files.close();
    await this.queue?.close();
  }
}
