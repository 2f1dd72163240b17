/** The rows of a SUBSCRIBE, which never end. Each batch is a result of its own. */

import type { ResultStream } from '../../storage/engine/engine.ts';
import type { Subscription } from '../objects/streams/subscription.ts';
import type { ResultColumn } from '../protocol.ts';
import { withDeadline } from '../when-aborted.ts';
import type { ResultSender, RowSink } from './results.ts';
import type { Formats } from './rows.ts';

export class SubscriptionSender {
  private batch?: ResultSender;
  /** For the next FETCH: how long it waits for a first row. */
  timeoutMs?: number;

  constructor(
    private readonly subscription: Subscription,
    readonly columns: readonly ResultColumn[],
    readonly formats: Formats,
    private readonly resultsOf: (rows: ResultStream) => ResultSender,
  ) {}

  /** Sends up to `limit` rows. With `pauses`, it returns once it has sent a batch that had any. */
  async send(outbox: RowSink, limit: number, cancel: AbortSignal, pauses = false): Promise<number> {
    const { subscription, timeoutMs } = this;
    const signal = AbortSignal.any([cancel, subscription.ended.signal]);
    return withDeadline(timeoutMs, (late) =>
      this.sendBatches(outbox, limit, signal, AbortSignal.any([cancel, subscription.ended.signal, late]), pauses),
    );
  }

  private async sendBatches(
    outbox: RowSink,
    limit: number,
    signal: AbortSignal,
    deadline: AbortSignal,
    pauses: boolean,
  ): Promise<number> {
    const { subscription } = this;
    const sink: RowSink = {
      raw(bytes) {
        subscription.progress(true);
        outbox.raw(bytes);
      },
      backlog: () => outbox.backlog(),
      flush: () => outbox.flush(),
    };
    let sent = 0;
    while (!(pauses && sent > 0)) {
      outbox.flush();
      const rows = this.batch ? undefined : await subscription.next(deadline);
      this.batch ??= rows && this.resultsOf(rows);
      signal.throwIfAborted();
      if (!this.batch) break;
      sent += await this.batch.send(sink, limit - sent, signal);
      // What is left waits on disk, so that a reader who does not come back holds no snapshot.
      if (sent === limit && (await this.batch.keepRest())) return sent;
      subscription.progress(false);
      await this.batch.close();
      this.batch = undefined;
    }
    return sent;
  }

  /** There is nothing to spool, as a subscription has no open result between two calls of `send`. */
  async spool(): Promise<void> {}

  async close(): Promise<void> {
    this.subscription.close();
    await this.batch?.close();
  }
}
