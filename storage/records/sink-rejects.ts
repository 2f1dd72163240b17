/** Keeps the changes that a sink could never send, among the rejects of loads. */
import { randomUUID } from 'node:crypto';
import { quoteValue } from '../../parser/quote.ts';
import type { Sink } from '../catalog/objects.ts';
import { META } from '../layout/layout.ts';
import type { Transaction } from '../transactions/transaction.ts';
import { tempTableOf } from './loads.ts';

export interface SinkReject {
  /** The message as it would have been sent. Both parts are JSON text. */
  readonly key: Buffer;
  readonly value: Buffer;
  readonly partition: number;
  readonly reason: string;
}

/** A sink's rejects have no user, as no load made them, and no Kafka time or layout, as they are never replayed. */
export async function recordSinkRejects(
  transaction: Transaction,
  { id, tableId, topic }: Sink,
  rejects: readonly SinkReject[],
): Promise<void> {
  if (rejects.length === 0) return;
  const table = await tempTableOf(
    transaction,
    ['record', 'kafka_partition', 'reason', 'key', 'value'],
    rejects.map(({ key, value, partition, reason }, i) => [i + 1, partition, reason, String(key), String(value)]),
  );
  await transaction.run(`INSERT INTO ${META.rejects}
      (time, job_id, table_id, pipe_id, source, record, kafka_partition, reason, kafka_key, raw)
    SELECT ${[new Date(), randomUUID(), tableId, id, topic].map(quoteValue).join(', ')},
      record, kafka_partition, reason, encode(key), encode(value) FROM ${table}`);
}
