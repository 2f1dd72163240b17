/** Runs a sink. Its position moves only once the destination has the changes, so a crash repeats some. */
import { binderFor } from '../../execution/binding.ts';
import { hasData } from '../../execution/scans/changes.ts';
import type { Job } from '../../scheduler/scheduler.ts';
import { withDeadline } from '../../when-aborted.ts';
import type { Delivery, Destination } from './delivery.ts';

/** How long a stopping sink waits for the destination's answer, and then for its progress to be stored. */
const STOPPING_MS = { answer: 1000, store: 5000 };

export class SinkJob implements Job {
  constructor(
    private readonly delivery: Delivery,
    private readonly destination: Destination,
  ) {}

  nextRun(): number | undefined {
    const hasChanges = hasData(this.delivery.store.head, this.delivery.sink);
    if (this.destination.nextRun) return this.destination.nextRun(hasChanges);
    return hasChanges ? 0 : undefined;
  }

  async run(signal: AbortSignal): Promise<void> {
    const { delivery, destination } = this;
    const { sink, store } = delivery;
    const { catalog } = store.head;
    const { access } = binderFor(catalog, sink.owner).context;
    access.require(catalog.stored(sink.tableId), 'SELECT');
    const connection = access.require(catalog.get(sink.connectionId, 'connection'), 'USAGE');
    let abandoning: NodeJS.Timeout | undefined;
    const stop = (): void => {
      abandoning = setTimeout(() => destination.abandon(), STOPPING_MS.answer);
    };
    signal.addEventListener('abort', stop);
    try {
      signal.throwIfAborted();
      const after = await destination.send(connection, signal);
      if (after || delivery.hasUnstoredProgress) await delivery.commit(signal, after);
    } catch (error) {
      // A batch with no progress is sent again from its start, and its rejects are then found again.
      if (!delivery.sent) delivery.rejects = [];
      // Progress that cannot be stored now stays in memory for the next run, and must not hide why this one failed.
      else if (delivery.hasUnstoredProgress)
        await Promise.allSettled([withDeadline(STOPPING_MS.store, (late) => delivery.commit(late))]);
      throw error;
    } finally {
      signal.removeEventListener('abort', stop);
      clearTimeout(abandoning);
    }
  }

  async close(): Promise<void> {
    this.destination.abandon();
  }
}
