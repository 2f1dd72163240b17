/** Polls where a suspended pipe's partitions start and end, so that its backlog shows. It fetches no record. */
import type { Brokers } from '../../../storage/connectors/kafka/brokers.ts';
import type { Offsets } from '../../../storage/connectors/kafka/topic.ts';

const PAUSE_MS = { afterSuccess: 3000, afterFailure: 15_000 };

export class BacklogMonitor {
  private starts: Offsets = new Map();
  private ends: Offsets = new Map();
  private brokers?: Brokers;
  private timer?: NodeJS.Timeout;
  private closed = false;

  constructor(private readonly open: () => Promise<Brokers>) {
    this.schedule(0);
  }

  /** By topic partition, how far its end lies past the pipe's offset, or past its start if there is no offset. */
  lags(offsets: Readonly<Record<string, number>>): Map<string, number> {
    return new Map(
      [...this.ends].map(([tp, end]) => [tp, Math.max(0, end - (offsets[tp] ?? this.starts.get(tp) ?? 0))]),
    );
  }

  /** A failed poll leaves the last figures standing, and does not mark the suspended pipe as failed. */
  private schedule(delayMs: number): void {
    const again = (): Promise<void> =>
      this.poll().then(
        () => this.schedule(PAUSE_MS.afterSuccess),
        () => this.schedule(PAUSE_MS.afterFailure),
      );
    if (this.closed) this.brokers?.close();
    else this.timer = setTimeout(again, delayMs);
  }

  private async poll(): Promise<void> {
    this.brokers ??= await this.open();
    if (this.closed) return;
    this.starts = new Map([...this.starts, ...(await this.brokers.offsetsInReach('earliest'))]);
    this.ends = new Map([...this.ends, ...(await this.brokers.offsetsInReach('committed'))]);
  }

  close(): void {
    this.closed = true;
    clearTimeout(this.timer);
    this.brokers?.close();
  }
}
