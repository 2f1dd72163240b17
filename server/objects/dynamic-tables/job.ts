import type { DynamicTable } from '../../../storage/catalog/objects.ts';
import { positionOf } from '../../../storage/transactions/snapshot.ts';
import type { Store } from '../../../storage/transactions/store.ts';
import type { Job } from '../../scheduler/scheduler.ts';
import type { Refresher } from './refresher.ts';
import { heldBackBy, isBehind, isStale, upstreamOf } from './staleness.ts';

/** A table that becomes idle records one NO_DATA run, no sooner than this after its last refresh. */
const IDLE_NOTE_MS = 1000;
/** A refresh may take this many times as long as recent ones and still meet the lag. */
const HEADROOM = 2;
/** The share of a slow refresh's time that is still remembered one refresh later. */
const MEMORY = 0.9;

/** Keeps a dynamic table to its TARGET_LAG or its REFRESH clause. An idle table costs nothing. */
export class RefreshJob implements Job {
  /** The table's `asOf` when its last NO_DATA run was recorded. */
  private notedIdle?: number;
  /** When the table was first seen to have changes waiting. */
  private staleSince?: number;
  /** How long the slowest recent refresh took. */
  private slowest = 0;

  constructor(
    private readonly store: Store,
    private readonly refresher: Refresher,
    private readonly table: DynamicTable,
  ) {}

  private get asOf(): number {
    return positionOf(this.store.head, this.table.id, 'refresh')?.asOf ?? 0;
  }

  private get pulls(): boolean {
    return this.table.schedule.kind === 'lag';
  }

  /** The first time at or after `time` at which the schedule would refresh. */
  private turnAfter(time: number): number | undefined {
    const { asOf, table } = this;
    const { schedule } = table;
    switch (schedule.kind) {
      case 'lag': {
        // A change can come just after a refresh begins, so waiting and the next refresh must both fit in the lag.
        const wait = Math.min(schedule.milliseconds / 2, schedule.milliseconds - HEADROOM * this.slowest);
        return heldBackBy(this.store.head, table) ? undefined : Math.max(time, asOf + wait);
      }
      case 'interval': {
        const start = schedule.startAt ?? table.createdAt;
        return (
          start +
          Math.max(0, Math.ceil((Math.max(time, asOf + 1) - start) / schedule.milliseconds)) * schedule.milliseconds
        );
      }
      case 'once':
        return asOf < schedule.startAt && this.notedIdle === undefined ? schedule.startAt : undefined;
      default:
        return undefined;
    }
  }

  nextRun(): number | undefined {
    const stale = (this.pulls ? isStale : isBehind)(this.store.head, this.table);
    this.staleSince = stale ? (this.staleSince ?? Date.now()) : undefined;
    if (this.staleSince !== undefined) return this.turnAfter(this.staleSince);
    return this.notedIdle === this.asOf ? undefined : this.turnAfter(this.asOf + IDLE_NOTE_MS);
  }

  prerequisites(): readonly number[] {
    return this.pulls ? upstreamOf(this.store.head, this.table).map(({ id }) => id) : [];
  }

  async run(signal: AbortSignal): Promise<void> {
    const [asOf, start] = [this.asOf, Date.now()];
    await this.refresher.refresh(this.table, 'SYSTEM_SCHEDULED', this.pulls, signal);
    this.slowest = Math.max(Date.now() - start, this.slowest * MEMORY);
    this.staleSince = undefined;
    if (this.asOf === asOf) this.notedIdle = asOf;
  }
}
