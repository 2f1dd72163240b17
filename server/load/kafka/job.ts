import { present, SqlError } from '../../../parser/error.ts';
import type { RunJob } from '../../../parser/tree/ddl.ts';
import type { KafkaSourceSettings, Pipe } from '../../../storage/catalog/objects.ts';
import { type Connectors, endpointOf } from '../../../storage/connectors/connectors.ts';
import type { Brokers } from '../../../storage/connectors/kafka/brokers.ts';
import { marksInCopies } from '../../../storage/connectors/kafka/copies.ts';
import { type Outage, TopicReader } from '../../../storage/connectors/kafka/reader.ts';
import type { SchemaRegistry } from '../../../storage/connectors/kafka/registry.ts';
import { type Offsets, OutOfRange } from '../../../storage/connectors/kafka/topic.ts';
import { positionOf } from '../../../storage/transactions/snapshot.ts';
import type { Store } from '../../../storage/transactions/store.ts';
import type { Job } from '../../scheduler/scheduler.ts';
import { whenAborted } from '../../when-aborted.ts';
import { commitBatch, firstRunOf } from '../commit.ts';
import { reportOf } from '../loader/pipe-stats.ts';
import { type LoadCounts, sumOf, writeRecords } from '../loader/records.ts';
import { replayRejects } from '../replay.ts';
import type { PipeRuntime } from '../source.ts';
import { BacklogMonitor } from './backlog.ts';
import { awaitsKeyChange } from './events-input.ts';
import { convertTopicRecords } from './inputs.ts';
import { partitionLabel } from './positions.ts';
import { offsetsFor } from './range.ts';

/**
 * Planning is most of what a small batch costs. So a pipe that has caught up rests for as long as its batch took, which
 * leaves the processor to the tables below it.
 */
const REST = { underRecords: 10_000, mostMs: 100 };
const KEY_CHANGE_WAIT_MS = 2000;

/** Loads topics. Each batch's offsets commit with its rows, and after any failure reading starts again from those. */
export class KafkaPipeJob implements Job {
  private reader?: TopicReader;
  /** The reader of the last run that succeeded. A reader that REFRESH opened needs a run to clear an old error. */
  private provenReader?: TopicReader;
  private readonly backlog?: BacklogMonitor;
  private registry?: SchemaRegistry;
  private servers?: string;
  /** Whether records have been taken from the reader that are not yet committed. */
  private hasUnstored = false;
  private loadedAt = 0;
  private restsUntil = 0;
  /** The offsets that are yet to be committed to the user's consumer group. */
  private unmirrored?: Offsets;
  private mirroring = false;

  private readonly store: Store;
  private readonly connectors: Connectors;
  private readonly source: KafkaSourceSettings;

  constructor(
    private readonly pipe: Pipe<KafkaSourceSettings>,
    private readonly runtime: PipeRuntime,
  ) {
    [this.store, this.connectors, this.source] = [runtime.store, runtime.connectors, pipe.source];
    if (runtime.isSuspended) this.backlog = new BacklogMonitor(() => this.openBrokers());
  }

  nextRun(): number | undefined {
    if (this.runtime.isSuspended) return undefined;
    if (this.reader?.hasBatch)
      return Math.max(this.restsUntil, this.loadedAt + (this.pipe.intervalSeconds ?? 0) * 1000);
    return !this.reader || this.reader.failure || this.reader !== this.provenReader ? firstRunOf(this.pipe) : undefined;
  }

  lags(): ReadonlyMap<string, number> {
    const { offsets = {} } = positionOf(this.store.head, this.pipe.id, 'pipe') ?? {};
    return this.reader?.lags ?? this.backlog?.lags(offsets) ?? new Map();
  }

  outage(): Outage | undefined {
    return this.reader?.outage();
  }

  private openBrokers(): Promise<Brokers> {
    return this.connectors.brokers(endpointOf(this.store.head.catalog, this.source.via), this.source.topics);
  }

  private async openReader(): Promise<TopicReader> {
    const { head } = this.store;
    const endpoint = endpointOf(head.catalog, this.source.via);
    const position = positionOf(head, this.pipe.id, 'pipe');
    const offsets = new Map(Object.entries(position?.offsets ?? {}));
    const stored = new Map(Object.entries(position?.marks ?? {}));
    this.servers = endpoint.settings.bootstrap_servers;
    this.registry = await this.connectors.registry(endpoint);
    const brokers = await this.openBrokers();
    try {
      const hasMoved = (position?.servers ?? this.servers) !== this.servers;
      return new TopicReader(
        brokers,
        offsets,
        hasMoved ? await marksInCopies(brokers, offsets, stored) : stored,
        this.runtime.wake,
      );
    } catch (error) {
      brokers.close();
      throw error;
    }
  }

  run(signal: AbortSignal): Promise<void> {
    return this.reading(signal, async (reader) => {
      if (reader.hasBatch) await this.load(reader, signal);
      else if (reader.failure) throw reader.failure;
      this.provenReader = reader;
    });
  }

  async perform(action: RunJob['action'], signal: AbortSignal): Promise<string> {
    return reportOf(action, await (action === 'replay' ? this.replay(signal) : this.catchUp(signal)));
  }

  private async replay(signal: AbortSignal): Promise<LoadCounts> {
    const registry = await this.connectors.registry(endpointOf(this.store.head.catalog, this.source.via));
    return replayRejects(this.store, this.pipe, signal, async (loader, rejects) => {
      const records = rejects.filter((each) => 'topic' in each);
      const reading = { format: loader.load.format, registry, partitions: 1 };
      return records.length > 0 ? [await convertTopicRecords(loader, records, reading)] : [];
    });
  }

  /** Loads up to the offsets at which the topics end now. */
  private async catchUp(signal: AbortSignal): Promise<LoadCounts> {
    let total = sumOf([]);
    try {
      await this.reading(signal, async (reader) => {
        if (reader.outage()) await this.runtime.waitAside(reader.retry(signal));
        const outage = reader.outage();
        if (outage) throw outage.error;
        const asking = offsetsFor(reader.brokers, 'latest');
        await this.runtime.waitAside(whenAborted(signal, asking));
        const ends = await asking;
        while (await this.runtime.waitAside(reader.awaitBatch(ends, signal)))
          total = sumOf([total, await this.load(reader, signal)]);
        if (reader.failure) throw reader.failure;
      });
    } finally {
      if (this.runtime.isSuspended) this.stopReading();
    }
    return total;
  }

  /** `work` starts once the broker has answered, so that only a working connection clears the pipe's error. */
  private async reading(signal: AbortSignal, work: (reader: TopicReader) => Promise<void>): Promise<void> {
    const { head } = this.store;
    try {
      this.reader ??= await this.runtime.waitAside(this.openReader());
      const { reader } = this;
      await this.runtime.waitAside(reader.until(() => reader.connected, signal));
      await work(reader);
    } catch (error) {
      // A reader that is only waiting for a partition has lost nothing, and goes on with the others.
      if (this.reader?.failure || this.hasUnstored) this.stopReading();
      if (!(error instanceof OutOfRange)) throw error;
      throw new SqlError(error.condition, error.message, {
        hint: `To go on, run ALTER PIPE ${head.catalog.sqlName(this.pipe)} SET RESET_KAFKA_GROUP_OFFSETS = '${this.resetText(error)}'.`,
      });
    }
  }

  private resetText({ reset }: OutOfRange): string {
    if (typeof reset === 'string') return reset;
    if ('earliestOf' in reset)
      return String(this.source.topics) === reset.earliestOf ? 'earliest' : `${reset.earliestOf}:earliest`;
    return [...reset].map(([tp, offset]) => `${partitionLabel(this.source, tp)}:${offset}`).join(', ');
  }

  /** The two halves of a change of key in Debezium's events load together, if the second is in the backlog or comes soon after. */
  private async take(reader: TopicReader, signal: AbortSignal): Promise<ReturnType<TopicReader['take']>> {
    let batch = reader.take(this.source.batchSize);
    let deadline = Date.now() + KEY_CHANGE_WAIT_MS;
    while (this.pipe.load.envelope && awaitsKeyChange(batch.records) && Date.now() < deadline) {
      await reader.until(() => reader.hasBatch, signal, deadline - Date.now());
      const next = reader.take(this.source.batchSize);
      if (next.records.length > 0 && [...reader.lags.values()].some((lag) => lag > 0))
        deadline = Date.now() + KEY_CHANGE_WAIT_MS;
      batch = { ...next, records: batch.records.concat(next.records) };
    }
    return batch;
  }

  private async load(reader: TopicReader, signal: AbortSignal): Promise<LoadCounts> {
    const { pipe } = this;
    this.hasUnstored = true;
    const { records: all, offsets, marks } = await this.take(reader, signal);
    const reading = { format: pipe.load.format, registry: this.registry, partitions: reader.partitionCount };

    const tombstones = all.reduce((count, { isTombstone }) => count + Number(isTombstone), 0);
    const hasCaughtUp = all.length < REST.underRecords && [...reader.lags.values()].every((lag) => lag === 0);
    this.loadedAt = Date.now();
    const committed = await commitBatch(this.store, pipe, signal, async (openLoader) => {
      const loader = await openLoader(pipe.load);
      const converted = await convertTopicRecords(loader, all, reading);
      return async () => {
        const counts = await writeRecords(loader, converted);
        const stored = positionOf(loader.transaction.snapshot, pipe.id, 'pipe');
        return {
          stats: { ...counts, tombstones, failures: counts.rejected, unknown: loader.unknown },
          position: {
            offsets: Object.fromEntries(offsets),
            marks: { ...stored?.marks, ...Object.fromEntries(marks) },
            servers: this.servers,
          },
        };
      };
    });
    this.hasUnstored = false;
    this.restsUntil = hasCaughtUp ? Date.now() + Math.min(Date.now() - this.loadedAt, REST.mostMs) : 0;
    void this.mirror(reader, offsets);
    return present(committed).stats;
  }

  /** The group's offsets are only for the user's dashboards, so a failure to set them waits for the next batch. */
  private async mirror({ brokers }: TopicReader, offsets: Offsets): Promise<void> {
    const { groupId } = this.source;
    this.unmirrored = offsets;
    if (!groupId || this.mirroring) return;
    this.mirroring = true;
    for (let next: Offsets | undefined = offsets; next && this.reader?.brokers === brokers; next = this.unmirrored) {
      this.unmirrored = undefined;
      await Promise.allSettled([brokers.mirror(groupId, next)]);
    }
    this.mirroring = false;
  }

  private stopReading(): void {
    this.reader?.close();
    this.reader = this.provenReader = undefined;
    this.hasUnstored = false;
  }

  async close(): Promise<void> {
    this.stopReading();
    this.backlog?.close();
  }
}
