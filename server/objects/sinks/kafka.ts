/**
 * Sends a sink's changes to a topic. A batch that fails part of the way is not started over. Its changes have a fixed
 * order, and the position stores how far in that order each partition has come.
 */
import { present } from '../../../parser/error.ts';
import { column } from '../../../parser/tree/build.ts';
import { CHANGE_COLUMNS } from '../../../planner/relations/streams.ts';
import type { Connection, KafkaSink, StoredTable } from '../../../storage/catalog/objects.ts';
import type { SinkProgress, StreamPosition } from '../../../storage/catalog/positions.ts';
import type { Connectors } from '../../../storage/connectors/connectors.ts';
import type { KeyedMessage, Producer, SendRejection } from '../../../storage/connectors/kafka/producer.ts';
import { type Delivery, type Destination, PROGRESS_MS, type TableReading } from './delivery.ts';
import { type JsonField, jsonOf, readMessages, rowFields, sinkKeyColumns } from './messages.ts';

/** How much is queued before it is sent. Some services take no request over 1 MB. */
const REQUEST_BYTES = 800_000;
const MESSAGE_OVERHEAD = 80;

interface SinkMessage extends KeyedMessage {
  readonly sortKey: string;
}

/** While this text stays the same, each row keeps the bytes of its key, and so its partition. */
export function sinkKeyShape(sink: KafkaSink, table: StoredTable): string {
  return JSON.stringify(
    sinkKeyColumns(sink, table).map(({ id, name, type, retyped = 0 }) => [id, name, type, retyped]),
  );
}

export class KafkaDestination implements Destination {
  private producer?: Producer<SinkMessage>;

  constructor(
    private readonly delivery: Delivery<KafkaSink>,
    private readonly connectors: Connectors,
  ) {}

  private refuse(partition: number, message: SinkMessage, { reason, isTooLarge }: SendRejection): void {
    const [key, value] = [String(message.key), String(message.value)];
    const remedy = isTooLarge ? "Raise the topic's limit" : 'Make the topic accept it';
    this.delivery.refuse({ key, value, kafka: { key, partition }, reason, remedy });
    this.delivery.markSent(partition, message.sortKey);
  }

  private async openProducer({ endpoint }: Connection): Promise<Producer<SinkMessage>> {
    const { Producer } = await import('../../../storage/connectors/kafka/producer.ts');
    return new Producer<SinkMessage>(await this.connectors.cluster(endpoint), this.delivery.sink.topic, {
      acknowledged: (partition, last) => this.delivery.markSent(partition, last.sortKey),
      refused: (partition, message, refusal) => this.refuse(partition, message, refusal),
    });
  }

  /** Sends what a failed run left queued. No snapshot is held meanwhile, as the brokers may be away for long. */
  private async resume(producer: Producer<SinkMessage>): Promise<void> {
    const { delivery } = this;
    const partitions = await delivery.waitAside(producer.partitionCount());
    // Fewer partitions mean a topic that was created again, and that has none of the batch.
    if (delivery.sent && partitions < delivery.sent.partitions) {
      producer.discard();
      delivery.sent = undefined;
    }
    delivery.sent ??= { partitions, through: {} };
    await delivery.waitAside(producer.flush());
  }

  /** Sends the batch's changes that lie past the progress, and gives the position after the batch. */
  private async sendBatch(reading: TableReading, producer: Producer<SinkMessage>): Promise<StreamPosition> {
    const { delivery } = this;
    const { signal } = reading.transaction;
    const [keyShape, earlier] = [sinkKeyShape(delivery.sink, reading.table), present(delivery.sent)];
    const sent: SinkProgress = earlier.keyShape === keyShape ? earlier : { ...earlier, keyShape, through: {} };
    delivery.sent = sent;
    const fields = [...CHANGE_COLUMNS.map(({ name }): JsonField => [name, column(name)]), ...rowFields(reading)];
    const partitionOf = producer.partitioning(sent.partitions);
    let [bytes, storedAt] = [0, Date.now()];
    const position = await readMessages(reading, delivery.sink, { value: jsonOf(fields) }, async (messages) => {
      for (const [keyText, valueText, sortKey] of messages) {
        const key = Buffer.from(keyText);
        const partition = partitionOf(key);
        if (sortKey <= (sent.through[partition] ?? '')) continue;
        const value = Buffer.from(valueText);
        const size = key.length + value.length + MESSAGE_OVERHEAD;
        if (bytes + size > REQUEST_BYTES) {
          await delivery.waitAside(producer.flush());
          signal?.throwIfAborted();
          if (delivery.rejects.length > 0 || Date.now() - storedAt > PROGRESS_MS) {
            await delivery.commit(signal);
            storedAt = Date.now();
          }
          bytes = 0;
        }
        producer.enqueue(partition, { key, value, sortKey });
        bytes += size;
      }
    });
    await delivery.waitAside(producer.flush());
    return position;
  }

  async send(connection: Connection, signal: AbortSignal): Promise<StreamPosition> {
    this.producer ??= await this.openProducer(connection);
    const { producer } = this;
    signal.throwIfAborted();
    await this.resume(producer);
    return this.delivery.read(signal, (reading) => this.sendBatch(reading, producer));
  }

  abandon(): void {
    this.producer?.close();
  }
}
