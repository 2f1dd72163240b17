/** Keeps samples of `sys.pipeline`, for the charts. An object that is well and at rest leaves none. */
import { present } from '../../../parser/error.ts';
import { ADMINISTRATOR } from '../../../storage/catalog/catalog.ts';
import { META } from '../../../storage/layout/layout.ts';
import type { Job } from '../../scheduler/scheduler.ts';
import { type Backend, Session } from '../../session/session.ts';
import { RATE_WINDOW_MS } from './graph.ts';

const EVERY_MS = 10_000;

export class SamplerJob implements Job {
  private ranAt = Date.now();
  private hadNews = true;

  constructor(private readonly backend: Backend) {}

  /** With no commits and no failures, there is nothing to see. */
  nextRun(): number | undefined {
    const { store, scheduler } = this.backend;
    return this.hadNews || store.head.time > this.ranAt - RATE_WINDOW_MS || scheduler.hasFailures
      ? this.ranAt + EVERY_MS
      : undefined;
  }

  async run(signal: AbortSignal): Promise<void> {
    this.ranAt = Date.now();
    const { sql } = present(new Session(this.backend, ADMINISTRATOR).binder([]).context.systemView?.('pipeline'));
    const [row] = await this.backend.store.writeAside(
      `INSERT INTO ${META.samples} SELECT now(), id, health, rows_per_second, lag, last_duration FROM (${sql()})
        WHERE health <> 'ok' OR rows_per_second > 0 OR lag > INTERVAL 0 SECOND`,
      signal,
    );
    this.hadNews = Number(row?.Count) > 0;
  }
}
