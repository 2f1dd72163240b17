/** The background job of one Iceberg table: publishing on an interval, compaction and expiry. */
import { AccessControl } from '../../../planner/catalog/access-control.ts';
import type { IcebergSettings } from '../../../storage/catalog/iceberg.ts';
import type { StoredTable } from '../../../storage/catalog/objects.ts';
import type { Connectors } from '../../../storage/connectors/connectors.ts';
import type { FileSource } from '../../../storage/connectors/files/files.ts';
import { automaticPolicy, TARGET_FILE_MB } from '../../../storage/iceberg/compaction.ts';
import { deleteOrphans, deleteUnneeded, forgetPublication } from '../../../storage/iceberg/garbage.ts';
import { retiredEntries } from '../../../storage/iceberg/ledger.ts';
import type { Expiry } from '../../../storage/iceberg/metadata.ts';
import { DAY_MS } from '../../../storage/retention.ts';
import { positionOf } from '../../../storage/transactions/snapshot.ts';
import type { Store } from '../../../storage/transactions/store.ts';
import type { Job } from '../../scheduler/scheduler.ts';
import { openHome } from './home.ts';
import { isCurrent } from './lag.ts';
import type { Publisher } from './publisher.ts';

export const ICEBERG_DEFAULTS = { intervalMs: 10_000, snapshotsKept: 100, snapshotDays: 5, orphanDays: 3 };
const IDLE_MAINTENANCE_MS = 3_600_000;
/** How long a reader has to finish with an old snapshot that a new one has just replaced. */
const READING_MS = 3_600_000;

/** By snapshot id, how many queries on other engines have been told to read it. */
const readers = new Map<number, number>();

/** Keeps a snapshot from expiring, until the returned function is called. */
export function holdSnapshot(id: number): () => void {
  readers.set(id, (readers.get(id) ?? 0) + 1);
  return () => {
    const left = (readers.get(id) ?? 1) - 1;
    if (left > 0) readers.set(id, left);
    else readers.delete(id);
  };
}

export class IcebergJob implements Job {
  private ranAt: number;
  private hasFailed = false;

  constructor(
    private readonly store: Store,
    private readonly connectors: Connectors,
    private readonly table: StoredTable,
    readonly settings: IcebergSettings,
  ) {
    this.ranAt = positionOf(store.head, settings.id, 'iceberg')?.time ?? 0;
  }

  nextRun(): number | undefined {
    const { store, table, settings } = this;
    if (settings.paused) return undefined;
    const publication = positionOf(store.head, settings.id, 'iceberg');
    if (this.hasFailed || !publication) return 0;
    return (
      this.ranAt +
      (isCurrent(store.head, table, publication)
        ? IDLE_MAINTENANCE_MS
        : (settings.intervalMs ?? ICEBERG_DEFAULTS.intervalMs))
    );
  }

  readonly expiry = (): Expiry => {
    const [now, age] = [Date.now(), (this.settings.snapshotDays ?? ICEBERG_DEFAULTS.snapshotDays) * DAY_MS];
    return {
      before: now - age,
      least: 1,
      most: this.settings.snapshotsKept ?? ICEBERG_DEFAULTS.snapshotsKept,
      currentSince: now - Math.min(age, READING_MS),
      held: new Set(readers.keys()),
    };
  };

  /** Publishes the table, and then runs `more`. The table's owner must be allowed to write to its volume. */
  async publishing<T>(signal: AbortSignal, more: (publisher: Publisher, files: FileSource) => Promise<T>): Promise<T> {
    const { store, table, settings } = this;
    const { catalog } = store.head;
    const volume = catalog.find(settings.home?.volumeId);
    if (volume) new AccessControl(catalog, table.owner).require(volume, 'WRITE');
    const home = await openHome(this.connectors, catalog, settings);
    try {
      // Iceberg's paths are absolute, so a table whose folder has moved is published anew. One that is published
      // under its volume's own URL has not moved, and keeps its snapshots.
      const { location } = positionOf(store.head, settings.id, 'iceberg') ?? home;
      if (location !== home.location && location !== home.files.url)
        await forgetPublication(store, settings.id, signal);
      const publisher = new (await import('./publisher.ts')).Publisher(
        store,
        table.id,
        settings,
        home,
        this.expiry,
        signal,
      );
      const startedAt = Date.now();
      await publisher.publish();
      this.ranAt = startedAt;
      return await more(publisher, home.files);
    } finally {
      home.files.close();
    }
  }

  async compactAndExpire(publisher: Publisher, files: FileSource, signal: AbortSignal): Promise<void> {
    const { store, settings } = this;
    for (const { branchId } of publisher.stored?.lines ?? [])
      await publisher.rewrite(branchId, automaticPolicy, TARGET_FILE_MB);
    const { stored } = publisher;
    const sweeps = stored && Date.now() - stored.sweptAt > DAY_MS;
    if (sweeps) {
      const known = await retiredEntries((sql) => store.rows(sql), settings.id, true);
      await deleteOrphans(stored, known, { before: Date.now() - ICEBERG_DEFAULTS.orphanDays * DAY_MS }, files, signal);
    }
    await publisher.expire(this.expiry(), sweeps ? { sweptAt: Date.now() } : undefined);
    if (publisher.stored) await deleteUnneeded(store, settings.id, publisher.stored, files, signal);
  }

  async run(signal: AbortSignal): Promise<void> {
    this.hasFailed = true;
    await this.publishing(signal, (publisher, files) => this.compactAndExpire(publisher, files, signal));
    this.hasFailed = false;
  }
}
