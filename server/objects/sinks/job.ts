/**
 * Sends a table's changes to Kafka. Its position moves only once the brokers have them, so a crash repeats some. Every
 * commit's changes are sent, not their net effect: a row that was sent, and then changed back, must be sent again.
 *
 * A batch that fails part of the way is not started over. Its changes have a fixed order, and the position stores how
 * far in that order each partition has come.
 */
import { isDeepStrictEqual } from 'node:util';
import { present, SqlError } from '../../../parser/error.ts';
import { PRIVATE } from '../../../parser/quote.ts';
import { call, cast, column, form, NULL, operator, select, text } from '../../../parser/tree/build.ts';
import type { Expr, Query, TypedColumn } from '../../../parser/tree/query.ts';
import type { Binder } from '../../../planner/binder/binder.ts';
import { CHANGE_COLUMNS, CHANGE_TYPE } from '../../../planner/relations/streams.ts';
import { columnById, visibleColumns } from '../../../storage/catalog/catalog.ts';
import type { Column, Sink, StoredTable } from '../../../storage/catalog/objects.ts';
import type { SinkProgress, StreamPosition } from '../../../storage/catalog/positions.ts';
import type { Connectors } from '../../../storage/connectors/connectors.ts';
import type { KeyedMessage, Producer, SendRejection } from '../../../storage/connectors/kafka/producer.ts';
import { BORN, ROW } from '../../../storage/layout/layout.ts';
import { storedForms } from '../../../storage/layout/past-values.ts';
import { recordSinkRejects, type SinkReject } from '../../../storage/records/sink-rejects.ts';
import { positionOf } from '../../../storage/transactions/snapshot.ts';
import type { Store } from '../../../storage/transactions/store.ts';
import { Transaction, transact } from '../../../storage/transactions/transaction.ts';
import { binderFor } from '../../execution/binding.ts';
import { hasData, nextBatch } from '../../execution/scans/changes.ts';
import { printerFor } from '../../execution/scans/scans.ts';
import { ConfidentialError } from '../../log.ts';
import type { Job, WaitAside } from '../../scheduler/scheduler.ts';
import { withDeadline } from '../../when-aborted.ts';

/** How much is queued before it is sent. Some services take no request over 1 MB. */
const REQUEST_BYTES = 800_000;
const MESSAGE_OVERHEAD = 80;
/** How often the progress within a batch is stored. A crash repeats what was sent since. */
const PROGRESS_MS = 1000;
/** How long a stopping sink waits for the brokers' answer, and then for its progress to be stored. */
const STOPPING_MS = { answer: 1000, store: 5000 };
const SHOWN_KEY_LENGTH = 200;
const IDENTITY: TypedColumn = { name: `${PRIVATE}row`, type: 'VARCHAR' };
const SORT_KEY: TypedColumn = { name: `${PRIVATE}order`, type: 'VARCHAR' };

type JsonField = readonly [name: string, value: Expr];

interface SinkMessage extends KeyedMessage {
  readonly sortKey: string;
}

/** The columns of a message's key. If there are none, the key is the row's identity. */
function sinkKeyColumns({ key }: Sink, table: StoredTable): Column[] {
  return (key ?? table.key).map((id) => columnById(table, id));
}

/** While this text stays the same, each row keeps the bytes of its key, and so its partition. */
export function sinkKeyShape(sink: Sink, table: StoredTable): string {
  return JSON.stringify(
    sinkKeyColumns(sink, table).map(({ id, name, type, retyped = 0 }) => [id, name, type, retyped]),
  );
}

/**
 * Adds to each change a text that orders it: by commit, deletes first, and then by the row's identity, which `changes`
 * has last. No column's value is part of it, so it stays the same whatever is altered. Initial rows have no commit.
 */
function withSortKey(changes: string, columns: number, isInitial: boolean): string {
  const step = isInitial ? '0' : "2 * #2 + CAST(#1 <> 'DELETE' AS BIGINT)";
  const part = (i: number): string => `CAST(split_part(#${CHANGE_COLUMNS.length + columns}, ':', ${i}) AS BIGINT)`;
  return `SELECT *, printf('%012x%012x%012x', ${step}, ${part(1)}, ${part(2)}) FROM (${changes})`;
}

/** The physical columns that hold the table's values, in the changes since a version. */
function sentForms(table: StoredTable, version: number): TypedColumn[] {
  return visibleColumns(table).flatMap((each) => storedForms(each, version));
}

/**
 * Each message's key and value, as JSON, and its sort key. The key of a table that has none is the row's identity. A
 * value from before a retype goes out under the type that it had, if the new one cannot hold it.
 */
function messagesOf(binder: Binder, sink: Sink, table: StoredTable, changes: string, version: number): Promise<Query> {
  const object = (fields: readonly JsonField[]): Expr =>
    cast(
      call('to_json', {
        ...call('struct_pack', ...fields.map(([, value]) => value)),
        argNames: fields.map(([name]) => name),
      }),
      'VARCHAR',
    );
  const field = (each: Column): JsonField => {
    const forms = storedForms(each, version).map(({ name }) => column(name));
    const cases = forms.flatMap((value) => [form('IS NOT NULL', value), call('to_json', value)]);
    return [each.name, forms.length > 1 ? form('CASE', ...cases, NULL) : present(forms[0])];
  };
  const keyFields = sinkKeyColumns(sink, table).map(field);
  const key = object(keyFields.length > 0 ? keyFields : [['__row', column(IDENTITY.name)]]);
  const fields = [
    ...CHANGE_COLUMNS.map(({ name }): JsonField => [name, column(name)]),
    ...visibleColumns(table).map(field),
  ];
  const rows = binder.relation({ kind: 'supplied', sql: () => changes }, 'changes', [
    ...CHANGE_COLUMNS,
    ...sentForms(table, version),
    IDENTITY,
    SORT_KEY,
  ]);
  return binder.query({
    ...select(
      [key, object(fields), column(SORT_KEY.name)],
      rows,
      operator('<>', column(CHANGE_TYPE), text('UPDATE_BEFORE')),
    ),
    orderBy: [{ expr: column(SORT_KEY.name), descending: false, nullsFirst: false }],
  });
}

export class SinkJob implements Job {
  private producer?: Producer<SinkMessage>;
  /** The progress within the batch, and the rejects that are part of it and are yet to be stored. */
  private sent?: SinkProgress;
  private rejects: SinkReject[] = [];

  constructor(
    private readonly store: Store,
    private readonly connectors: Connectors,
    private readonly sink: Sink,
    private readonly waitAside: WaitAside,
  ) {}

  nextRun(): number | undefined {
    return hasData(this.store.head, this.sink) ? 0 : undefined;
  }

  private get position(): StreamPosition {
    return present(positionOf(this.store.head, this.sink.id, 'stream'));
  }

  private markSent(partition: number, { sortKey }: SinkMessage): void {
    const sent = present(this.sent);
    this.sent = { ...sent, through: { ...sent.through, [partition]: sortKey } };
  }

  private refuse(partition: number, message: SinkMessage, { reason, isTooLarge }: SendRejection): void {
    const { sink } = this;
    const key = [...message.key.toString()];
    const shown = key.length > SHOWN_KEY_LENGTH ? `${key.slice(0, SHOWN_KEY_LENGTH).join('')}...` : key.join('');
    const fault = `cannot be sent to topic "${sink.topic}": ${reason}`;
    const account = `the row with key ${shown} ${fault}`;
    if (sink.onError !== 'continue') {
      const error = new SqlError('data_exception', account, {
        hint: `${isTooLarge ? "Raise the topic's limit" : 'Make the topic accept it'}, or set such rows aside in sys.rejects with ALTER SINK ${this.store.head.catalog.fullName(sink)} SET ON_ERROR = CONTINUE.`,
      });
      throw new ConfidentialError(error, `a row ${fault}. Its key is in sys.sinks.`);
    }
    this.rejects.push({ key: message.key, value: message.value, partition, reason: account });
    this.markSent(partition, message);
  }

  private async openProducer(): Promise<Producer<SinkMessage>> {
    const { catalog } = this.store.head;
    const { access } = binderFor(catalog, this.sink.owner).context;
    access.require(catalog.stored(this.sink.tableId), 'SELECT');
    const { endpoint } = access.require(catalog.get(this.sink.connectionId, 'connection'), 'USAGE');
    if (!this.producer) {
      const { Producer } = await import('../../../storage/connectors/kafka/producer.ts');
      this.sent = this.position.sent;
      this.producer = new Producer<SinkMessage>(await this.connectors.cluster(endpoint), this.sink.topic, {
        acknowledged: (partition, last) => this.markSent(partition, last),
        refused: (partition, message, refusal) => this.refuse(partition, message, refusal),
      });
    }
    return this.producer;
  }

  /** Sends what a failed run left queued. No snapshot is held meanwhile, as the brokers may be away for long. */
  private async resume(producer: Producer<SinkMessage>): Promise<void> {
    const partitions = await this.waitAside(producer.partitionCount());
    // Fewer partitions mean a topic that was created again, and that has none of the batch.
    if (this.sent && partitions < this.sent.partitions) {
      producer.discard();
      this.sent = undefined;
    }
    this.sent ??= { partitions, through: {} };
    await this.waitAside(producer.flush());
  }

  /** Sends the batch's changes that lie past `sent`, and gives the position after the batch. */
  private async sendBatch(transaction: Transaction, producer: Producer<SinkMessage>): Promise<StreamPosition> {
    const { sink } = this;
    await transaction.start();
    const { catalog, snapshot, signal } = transaction;
    const binder = binderFor(catalog, sink.owner);
    const table = binder.context.access.require(catalog.stored(sink.tableId), 'SELECT');
    const [keyShape, earlier] = [sinkKeyShape(sink, table), present(this.sent)];
    const sent: SinkProgress = earlier.keyShape === keyShape ? earlier : { ...earlier, keyShape, through: {} };
    this.sent = sent;
    const from = present(positionOf(snapshot, sink.id, 'stream'));
    const { version } = from.feed;
    const columns = [...sentForms(table, version).map(({ name }) => name), `${BORN} || ':' || ${ROW}`];
    const { sql, position } = await nextBatch(transaction, {
      table,
      position: from,
      mode: { mode: 'STEPS', key: sink.key },
      columns,
      since: binder.context.access.readsSince(table),
      reader: {
        name: `sink ${catalog.fullName(sink)}`,
        remedy: 'Drop it, and create it again with SHOW_INITIAL_ROWS => true.',
      },
    });
    if (!sql) return position;
    const changes = withSortKey(sql, columns.length, from.initial === true);
    const query = await messagesOf(binder, sink, table, changes, version);
    const rows = await transaction.stream((await printerFor(transaction, binder.sources))(query));
    const partitionOf = producer.partitioning(sent.partitions);
    let [bytes, storedAt] = [0, Date.now()];
    try {
      for (let chunk = await rows.next(); chunk; chunk = await rows.next())
        for (const [keyText, valueText, sortKey] of chunk.getRows() as [string, string, string][]) {
          const key = Buffer.from(keyText);
          const partition = partitionOf(key);
          if (sortKey <= (sent.through[partition] ?? '')) continue;
          const value = Buffer.from(valueText);
          const size = key.length + value.length + MESSAGE_OVERHEAD;
          if (bytes + size > REQUEST_BYTES) {
            await this.waitAside(producer.flush());
            signal?.throwIfAborted();
            if (this.rejects.length > 0 || Date.now() - storedAt > PROGRESS_MS) {
              await this.commit(signal);
              storedAt = Date.now();
            }
            bytes = 0;
          }
          producer.enqueue(partition, { key, value, sortKey });
          bytes += size;
        }
    } finally {
      rows.close();
    }
    await this.waitAside(producer.flush());
    return position;
  }

  /**
   * Stores the rejects with the position `after` the batch, or else with the progress within it. This is safe even if
   * the sink was altered meanwhile: no ALTER moves the position, and the next job starts only once this one has ended.
   */
  private async commit(signal: AbortSignal | undefined, after?: StreamPosition): Promise<void> {
    const { sink, sent, rejects } = this;
    await transact(this.store, { signal, locker: { objectId: sink.id } }, async (transaction) => {
      await transaction.prepare(() => ({ locks: [{ id: sink.id, mode: 'exclusive' }] }));
      if (!transaction.catalog.find(sink.id)) throw new SqlError('query_canceled', 'the sink was dropped meanwhile');
      await recordSinkRejects(transaction, sink, rejects);
      transaction.setPosition(sink.id, after ?? { ...this.position, sent });
    });
    this.rejects = [];
    if (after) this.sent = undefined;
  }

  async run(signal: AbortSignal): Promise<void> {
    const producer = await this.openProducer();
    let closing: NodeJS.Timeout | undefined;
    const stop = (): void => {
      closing = setTimeout(() => producer.close(), STOPPING_MS.answer);
    };
    signal.addEventListener('abort', stop);
    try {
      signal.throwIfAborted();
      await this.resume(producer);
      const reading = new Transaction(this.store, { signal });
      await this.commit(signal, await this.sendBatch(reading, producer).finally(() => reading.end()));
    } catch (error) {
      const hasProgress = !isDeepStrictEqual(this.sent?.through ?? {}, this.position.sent?.through ?? {});
      // Progress that cannot be stored now stays in memory for the next run, and must not hide why this one failed.
      if (hasProgress) await Promise.allSettled([withDeadline(STOPPING_MS.store, (late) => this.commit(late))]);
      throw error;
    } finally {
      signal.removeEventListener('abort', stop);
      clearTimeout(closing);
    }
  }

  async close(): Promise<void> {
    this.producer?.close();
  }
}
