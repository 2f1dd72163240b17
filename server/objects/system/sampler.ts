/** Keeps samples of `sys.pipeline`, for the charts. An object that is well and at rest leaves none. */

import { AccessControl } from '../../../planner/catalog/access-control.ts';
import { ADMINISTRATOR } from '../../../storage/catalog/catalog.ts';
import { META } from '../../../storage/layout/layout.ts';
import type { Store } from '../../../storage/transactions/store.ts';
import type { Job, Scheduler } from '../../scheduler/scheduler.ts';
import { RATE_WINDOW_MS } from '../node-figures.ts';
import type { SystemView } from '../system-view.ts';

const EVERY_MS = 10_000;

export class SamplerJob implements Job {
  private ranAt = Date.now();
  private hadNews = true;

  constructor(
    private readonly store: Store,
    private readonly scheduler: Scheduler,
    private readonly pipeline: SystemView,
  ) {}

  /** With no commits and no failures, there is nothing to see. */
  nextRun(): number | undefined {
    const { store, scheduler } = this;
    return this.hadNews || store.head.time > this.ranAt - RATE_WINDOW_MS || scheduler.hasFailures
      ? this.ranAt + EVERY_MS
      : undefined;
  }

  async run(signal: AbortSignal): Promise<void> {
    this.ranAt = Date.now();
    const { head: snapshot } = this.store;
    const { catalog } = snapshot;
    const access = new AccessControl(catalog, ADMINISTRATOR);
    const { sql } = this.pipeline(() => ({
      catalog,
      access,
      snapshot,
      writes: [],
      job: (id) => this.scheduler.status(id),
    }));
    const [row] = await this.store.writeAside(
      `INSERT INTO ${META.samples} SELECT now(), id, health, rows_per_second, lag, last_duration FROM (${sql()})
        WHERE health <> 'ok' OR rows_per_second > 0 OR lag > INTERVAL 0 SECOND`,
      signal,
    );
    this.hadNews = Number(row?.Count) > 0;
  }
}
