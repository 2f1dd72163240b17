import { present, SqlError } from '../../parser/error.ts';
import { loadTarget } from '../../planner/loads/copy.ts';
import { judge } from '../../planner/loads/load.ts';
import type { Catalog } from '../../storage/catalog.ts';
import { recordKafkaRejects } from '../../storage/load-records.ts';
import { type Moment, positionOf } from '../../storage/moment.ts';
import type { Pipe, PipeSource } from '../../storage/objects.ts';
import { KafkaTopic } from '../../storage/sources/kafka.ts';
import { type KafkaRecord, type Offsets, type Topic, TopicReader } from '../../storage/sources/topic.ts';
import type { Store } from '../../storage/store.ts';
import { type Transaction, transact } from '../../storage/transaction.ts';
import { binderFor } from '../binding.ts';
import { runSteps } from '../run-steps.ts';
import type { Job } from '../scheduler/scheduler.ts';
import { addToTally, beginBatch } from './pipe-batch.ts';
import { readMessages } from './read-input.ts';

type KafkaSource = Extract<PipeSource, { kind: 'kafka' }>;

export function openTopic(catalog: Catalog, { connectionId, topic }: KafkaSource): Topic {
  const { endpoint } = catalog.get(connectionId, 'connection');
  return new KafkaTopic(present(endpoint.type === 'KAFKA' ? endpoint.brokers : undefined), topic);
}

export function storedOffsets(moment: Moment, pipeId: number): Offsets {
  return new Map(
    Object.entries(positionOf(moment, pipeId, 'kafka')?.offsets ?? {}).map(([partition, offset]) => [
      Number(partition),
      BigInt(offset),
    ]),
  );
}

export function storeOffsets(
  transaction: Transaction,
  pipeId: number,
  offsets: Offsets,
  counts?: { loaded: number; rejected: number; tombstones: number },
): void {
  const old = positionOf(transaction.moment, pipeId, 'kafka')?.tally ?? { loaded: 0, rejected: 0, tombstones: 0 };
  const tally = counts
    ? { ...addToTally(old, counts.loaded, counts.rejected), tombstones: old.tombstones + counts.tombstones }
    : old;
  transaction.setPosition(pipeId, {
    kind: 'kafka',
    offsets: Object.fromEntries([...offsets].map(([partition, offset]) => [partition, String(offset)])),
    tally,
  });
}

/** Loads a topic. Each batch's offsets commit with its rows, and after any failure reading starts again from those. */
export class KafkaPipeJob implements Job {
  private reader?: TopicReader;
  private loadedAt = 0;

  constructor(
    private readonly store: Store,
    private readonly pipe: Pipe,
    private readonly source: KafkaSource,
    private readonly wake: () => void,
  ) {}

  nextRun(): number | undefined {
    if (this.reader?.hasBatch) return this.loadedAt + (this.pipe.intervalSeconds ?? 0) * 1000;
    return !this.reader || this.reader.failure ? 0 : undefined;
  }

  lags(): ReadonlyMap<number, bigint> {
    return this.reader?.lags ?? new Map();
  }

  async run(signal: AbortSignal): Promise<void> {
    try {
      const reader = this.reader ?? (await this.connect(signal));
      if (reader.hasBatch) await this.load(reader.take(this.source.batchSize), signal);
      else if (reader.failure) throw reader.failure;
    } catch (error) {
      await this.close();
      throw error;
    }
  }

  /** Returns once the broker has answered or failed, so that only a working connection clears the pipe's error. */
  private connect(signal: AbortSignal): Promise<TopicReader> {
    const { head } = this.store;
    return new Promise((resolve, reject) => {
      const abort = (): void => reject(signal.reason);
      signal.addEventListener('abort', abort);
      const reader = new TopicReader(
        openTopic(head.catalog, this.source),
        storedOffsets(head, this.pipe.id),
        head.catalog.fullName(this.pipe),
        () => {
          signal.removeEventListener('abort', abort);
          resolve(reader);
          this.wake();
        },
      );
      this.reader = reader;
    });
  }

  private async load(batch: { records: readonly KafkaRecord[]; offsets: Offsets }, signal: AbortSignal): Promise<void> {
    const { pipe } = this;
    const records = batch.records.filter((record) => record.value !== null);
    this.loadedAt = Date.now();
    await transact(this.store, signal, async (transaction) => {
      const target = await loadTarget(binderFor(transaction.catalog, pipe.owner), pipe.load);
      const converted = await readMessages(transaction, target, records);
      if (!(await beginBatch(transaction, pipe))) return;
      const verdict = await runSteps(transaction, judge(target.table, converted, transaction.tempName));
      if (verdict.first && pipe.load.onError === 'abort') {
        const { partition, offset } = present(records[verdict.first.record - 1]);
        const hint = 'With ON_ERROR = CONTINUE it would go to sys.rejects.';
        throw new SqlError(
          'data_exception',
          `could not load offset ${offset} of partition ${partition}: ${verdict.first.reason}`,
          { hint },
        );
      }
      if (verdict.first)
        await recordKafkaRejects(
          transaction,
          { tableId: target.table.id, pipeId: pipe.id, source: this.source.topic },
          verdict.rejects,
          records,
        );
      const write = await transaction.newWrite(target.table.id, 'COPY');
      write.inserted = await transaction.run(verdict.insert(write.id, 0));
      storeOffsets(transaction, pipe.id, batch.offsets, {
        loaded: write.inserted,
        rejected: verdict.rejected,
        tombstones: batch.records.length - records.length,
      });
    });
  }

  async close(): Promise<void> {
    const { reader } = this;
    this.reader = undefined;
    await reader?.close();
  }
}
