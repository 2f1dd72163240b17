import type { Connectors } from '../../../storage/connectors/connectors.ts';
import { enforceRetention } from '../../../storage/retention.ts';
import type { Store } from '../../../storage/transactions/store.ts';
import type { Job } from '../../scheduler/scheduler.ts';
import { deleteAbandoned } from '../iceberg/home.ts';

/** With no commits only time can expire anything, and that can wait this many intervals. */
const IDLE_INTERVALS = 20;

/** Cleans up expired history, then checkpoints so that the space of dead rows is reclaimed. */
export class MaintenanceJob implements Job {
  private ranAt = Date.now();
  private cleanVersion = -1;

  constructor(
    private readonly store: Store,
    private readonly connectors: Connectors,
    private readonly intervalMs: number,
  ) {}

  nextRun(): number {
    return this.ranAt + this.intervalMs * (this.store.head.version === this.cleanVersion ? IDLE_INTERVALS : 1);
  }

  async run(signal: AbortSignal): Promise<void> {
    await enforceRetention(this.store, signal);
    const { version } = this.store.head;
    if (await this.store.checkpoint()) this.cleanVersion = version;
    this.ranAt = Date.now();
    await deleteAbandoned(this.store, this.connectors, signal);
  }
}
