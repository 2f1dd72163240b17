/** Keeps the changes that a sink could never send, among the rejects of loads. */
import { randomUUID } from 'node:crypto';
import { quoteValue } from '../../parser/quote.ts';
import type { Sink } from '../catalog/objects.ts';
import { META } from '../layout/layout.ts';
import type { Transaction } from '../transactions/transaction.ts';
import { tempTableOf } from './loads.ts';

export interface SinkReject {
  /** The change as it would have been sent. */
  readonly value: string;
  /** For a Kafka message, its key as JSON and its partition. */
  readonly kafka?: { readonly key: string; readonly partition: number };
  readonly reason: string;
}

/** `source` names where they were bound. A sink's rejects have no user, as no load made them, and no Kafka time or layout, as they are never replayed. */
export async function recordSinkRejects(
  transaction: Transaction,
  { id, tableId }: Sink,
  source: string,
  rejects: readonly SinkReject[],
): Promise<void> {
  if (rejects.length === 0) return;
  const table = await tempTableOf(
    transaction,
    ['record', 'kafka_partition', 'reason', 'key', 'value'],
    rejects.map(({ kafka, value, reason }, i) => [i + 1, kafka?.partition, reason, kafka?.key, value]),
  );
  await transaction.run(`INSERT INTO ${META.rejects}
      (time, job_id, table_id, pipe_id, source, record, kafka_partition, reason, kafka_key, raw)
    SELECT ${[new Date(), randomUUID(), tableId, id, source].map(quoteValue).join(', ')},
      record, kafka_partition, reason, encode(key), encode(value) FROM ${table}`);
}
