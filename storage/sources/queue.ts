/** Reading a queue of bucket events ahead of the loads that settle them. */
import { setTimeout as sleep } from 'node:timers/promises';

export interface QueueMessage {
  readonly body: string;
  readonly receipt: string;
  /** Milliseconds since 1970. */
  readonly receivedAt: number;
}

/** All that Penstock needs of a queue. A message that is not deleted comes again. */
export interface Queue {
  receive(waitSeconds: number, signal?: AbortSignal): Promise<QueueMessage[]>;
  delete(receipts: readonly string[]): Promise<void>;
  close(): void;
}

const WAIT_SECONDS = 10;
const MAX_HELD = 1000;
/** Some queues answer at once, however long they are asked to wait. */
const LEAST_POLL_MS = 100;

export class QueueReader {
  /** Why it has stopped. What it received before can still be taken. */
  failure?: unknown;
  /** Settles once the queue has answered or failed. */
  private readonly started: Promise<void>;
  private held: QueueMessage[] = [];
  private readonly stop = new AbortController();

  /** `onChange` is called when messages or a failure await. */
  constructor(
    private readonly queue: Queue,
    private readonly onChange: () => void,
  ) {
    const fail = (error: unknown): void => {
      this.failure = error;
      if (!this.stop.signal.aborted) onChange();
    };
    this.started = this.receive(0).then(() => void this.follow().catch(fail), fail);
  }

  get hasMessages(): boolean {
    return this.held.length > 0;
  }

  private async receive(waitSeconds: number): Promise<boolean> {
    const messages = await this.queue.receive(waitSeconds, this.stop.signal);
    this.held.push(...messages);
    if (messages.length > 0) this.onChange();
    return messages.length > 0;
  }

  private async follow(): Promise<void> {
    while (!this.stop.signal.aborted) {
      if (this.held.length >= MAX_HELD || !(await this.receive(WAIT_SECONDS))) await sleep(LEAST_POLL_MS);
    }
  }

  /** Hands over what it holds. A message goes only once `work` has committed, so `work` must be safe to repeat. */
  async deliver(work: (messages: readonly QueueMessage[]) => Promise<unknown>): Promise<void> {
    await this.started;
    const messages = this.held.splice(0);
    await work(messages);
    if (messages.length > 0) await this.queue.delete(messages.map(({ receipt }) => receipt));
  }

  close(): void {
    this.stop.abort();
    this.queue.close();
  }
}

export function inGroupsOf<T>(size: number, items: readonly T[]): T[][] {
  return Array.from({ length: Math.ceil(items.length / size) }, (_, i) => items.slice(i * size, (i + 1) * size));
}
