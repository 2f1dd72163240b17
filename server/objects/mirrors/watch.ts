/**
 * Looks after a mirror's source on a timer and a connection of its own, whatever the pipe is doing or waiting for. It
 * measures the WAL that the slot holds, and keeps the pipe's publication from making the source's updates fail.
 */

import { setTimeout as sleep } from 'node:timers/promises';
import type { Upstream } from './upstream.ts';

const EVERY_MS = 3000;

export class SourceWatch {
  private readonly stop = new AbortController();

  /** It takes over `upstream`. */
  constructor(readonly upstream: Upstream) {
    void this.watch(this.stop.signal);
  }

  /** A failure is left for the pipe's own work to meet and report. */
  private async watch(signal: AbortSignal): Promise<void> {
    const { upstream } = this;
    while (!signal.aborted) {
      await Promise.allSettled([upstream.measure(signal).then(() => upstream.prunePublication(signal))]);
      await Promise.allSettled([sleep(EVERY_MS, undefined, { signal })]);
    }
    upstream.close();
  }

  close(): void {
    this.stop.abort();
  }
}
