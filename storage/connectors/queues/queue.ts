/** Receives bucket events from a queue, and holds them until the load that handles them has committed. */
import { setTimeout as sleep } from 'node:timers/promises';

export interface QueueMessage {
  readonly body: string;
  /** Milliseconds since 1970. */
  readonly receivedAt: number;
}

export interface ReceivedMessages {
  readonly messages: readonly { readonly body: string; readonly receipt: string }[];
  /** The least time for which the queue now hides them. */
  readonly hiddenSeconds: number;
}

/** All that Penstock needs of a queue. A message that is not deleted comes again, once it is no longer hidden. */
export interface EventQueue {
  receive(waitSeconds: number, hiddenSeconds: number, signal?: AbortSignal): Promise<ReceivedMessages>;
  /** Hides the messages of one `receive` for `seconds` from now. Returns their receipts, which may have changed. */
  changeVisibility(receipts: readonly string[], seconds: number): Promise<readonly string[]>;
  delete(receipts: readonly string[]): Promise<void>;
  close(): void;
}

const WAIT_SECONDS = 10;
const LEASE_SECONDS = 60;
const MAX_HELD = 1000;
/** Some queues answer at once, however long they are asked to wait. */
const LEAST_POLL_MS = 100;
/** A queue that does not answer delays a stop by no more than this. Its messages then come back by themselves. */
const RELEASE_MS = 2000;

/** Keeps messages hidden until it is ended, since a queue dead-letters a message that is received too often. */
class Lease {
  readonly messages: readonly QueueMessage[];
  private receipts: Promise<readonly string[]>;
  private timer?: NodeJS.Timeout;

  constructor(
    private readonly queue: EventQueue,
    { messages, hiddenSeconds }: ReceivedMessages,
    private readonly seconds: number,
  ) {
    this.messages = messages.map(({ body }) => ({ body, receivedAt: Date.now() }));
    this.receipts = Promise.resolve(messages.map(({ receipt }) => receipt));
    this.renewWithin(hiddenSeconds);
  }

  /** The lease is renewed after a third of its time, so that it survives one failed renewal. */
  private renewWithin(seconds: number): void {
    const renew = (): void => {
      this.hide(this.seconds);
      this.renewWithin(this.seconds);
    };
    this.timer = setTimeout(renew, (seconds * 1000) / 3).unref();
  }

  /** A failure is ignored: the messages are then delivered again, and their files are found to be loaded already. */
  private hide(seconds: number): void {
    this.receipts = this.receipts.then((old) => this.queue.changeVisibility(old, seconds).catch(() => old));
  }

  /** Gives the receipts with which to delete the messages. */
  end(): Promise<readonly string[]> {
    clearTimeout(this.timer);
    return this.receipts;
  }

  /** Hands the messages back for the next reader. */
  async release(): Promise<void> {
    this.hide(0);
    await this.end();
  }
}

export class QueueReader {
  /** Why receiving has stopped. Held messages are kept. Receiving restarts one delivery after this is first seen. */
  failure?: unknown;
  private mayRestart = false;
  /** Settles once the queue has answered or failed. */
  private started: Promise<void>;
  /** The leases in order of arrival. The first `delivering` of them are being worked on. */
  private readonly leases: Lease[] = [];
  private delivering = 0;
  private readonly stop = new AbortController();

  /** `onChange` is called when messages or a failure await. */
  constructor(
    private readonly queue: EventQueue,
    private readonly onChange: () => void,
    private readonly leaseSeconds = LEASE_SECONDS,
  ) {
    this.started = this.start();
  }

  private start(): Promise<void> {
    const fail = (error: unknown): void => {
      this.failure = error;
      if (!this.stop.signal.aborted) this.onChange();
    };
    this.failure = undefined;
    return this.receive(0).then(() => void this.follow().catch(fail), fail);
  }

  get hasMessages(): boolean {
    return this.leases.length > 0;
  }

  private async receive(waitSeconds: number): Promise<boolean> {
    const received = await this.queue.receive(waitSeconds, this.leaseSeconds, this.stop.signal);
    if (received.messages.length === 0 || this.stop.signal.aborted) return false;
    this.leases.push(new Lease(this.queue, received, this.leaseSeconds));
    this.onChange();
    return true;
  }

  private async follow(): Promise<void> {
    while (!this.stop.signal.aborted) {
      const waiting = this.leases.slice(this.delivering).reduce((sum, { messages }) => sum + messages.length, 0);
      if (waiting >= MAX_HELD || !(await this.receive(WAIT_SECONDS))) await sleep(LEAST_POLL_MS);
    }
  }

  /**
   * Passes the held messages to `work`, and deletes them once `work` has committed. If `work` fails, the messages stay
   * hidden and are handed over again, so `work` must be safe to repeat.
   */
  async deliver(work: (messages: readonly QueueMessage[]) => Promise<unknown>): Promise<void> {
    if (this.mayRestart) this.started = this.start();
    await this.started;
    this.mayRestart = this.failure !== undefined;
    const count = this.leases.length;
    this.delivering = count;
    await work(this.leases.flatMap(({ messages }) => messages)).finally(() => {
      this.delivering = 0;
    });
    const receipts = await Promise.all(this.leases.splice(0, count).map((lease) => lease.end()));
    if (receipts.length > 0) await this.queue.delete(receipts.flat());
  }

  async close(): Promise<void> {
    this.stop.abort();
    const released = Promise.all(this.leases.splice(0).map((lease) => lease.release()));
    await Promise.race([released, sleep(RELEASE_MS, undefined, { ref: false })]);
    this.queue.close();
  }
}

export function inGroupsOf<T>(size: number, items: readonly T[]): T[][] {
  return Array.from({ length: Math.ceil(items.length / size) }, (_, i) => items.slice(i * size, (i + 1) * size));
}
