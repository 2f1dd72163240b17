import { positionOf } from '../../storage/moment.ts';
import type { DynamicTable, Schedule } from '../../storage/objects.ts';
import type { Store } from '../../storage/store.ts';
import type { Job } from '../scheduler/scheduler.ts';
import type { Refresher } from './refresher.ts';
import { heldBackBy, isBehind, isStale } from './staleness.ts';

/** Going quiet leaves one NO_DATA line in the history, after the period or this long, whichever is more. */
const IDLE_NOTE_MS = 1000;

/** Keeps a dynamic table to its TARGET_LAG or its REFRESH INTERVAL. An idle table costs nothing. */
export class RefreshJob implements Job {
  /** The data time after which a NO_DATA line has been written. */
  private notedIdle?: number;

  constructor(
    private readonly store: Store,
    private readonly refresher: Refresher,
    private readonly table: DynamicTable,
    private readonly schedule: Extract<Schedule, { milliseconds: number }>,
  ) {}

  private get asOf(): number {
    return positionOf(this.store.head, this.table.id, 'refresh')?.asOf ?? 0;
  }

  private get stale(): boolean {
    return (this.schedule.kind === 'lag' ? isStale : isBehind)(this.store.head, this.table);
  }

  nextRun(): number | undefined {
    const { asOf, table } = this;
    const { kind, milliseconds } = this.schedule;
    if (kind === 'lag' && heldBackBy(this.store.head, table)) return undefined;
    // A change can come just after a refresh begins. Half the lag is for waiting, and half for the refresh itself.
    const period = kind === 'lag' ? milliseconds / 2 : milliseconds;
    if (this.stale) return asOf + period;
    return this.notedIdle === asOf ? undefined : asOf + Math.max(period, IDLE_NOTE_MS);
  }

  async run(signal: AbortSignal): Promise<void> {
    const { asOf, stale } = this;
    await this.refresher.refresh(this.table, 'SYSTEM_SCHEDULED', this.schedule.kind === 'lag', signal);
    if (!stale || this.asOf === asOf) this.notedIdle = asOf;
  }
}
