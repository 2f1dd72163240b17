/**
 * Sends a table's changes to Kafka. Its position moves only once the brokers have them, so a crash repeats some. Every
 * commit's changes are sent, not their net effect: a row that was sent, and then changed back, must be sent again.
 */
import { call, cast, column, operator, select, text } from '../../parser/build.ts';
import { present, SqlError } from '../../parser/error.ts';
import type { Query, TypedColumn } from '../../parser/query.ts';
import { PRIVATE } from '../../parser/quote.ts';
import type { Binder } from '../../planner/binder.ts';
import { CHANGE_COLUMNS, CHANGE_TYPE } from '../../planner/streams.ts';
import { columnById, visibleColumns } from '../../storage/catalog.ts';
import { BORN, columnName, ROW } from '../../storage/layout.ts';
import { positionOf } from '../../storage/moment.ts';
import type { Sink, Stored } from '../../storage/objects.ts';
import type { StreamPosition } from '../../storage/positions.ts';
import type { Outside } from '../../storage/sources/outside.ts';
import type { Producer } from '../../storage/sources/topic.ts';
import type { Store } from '../../storage/store.ts';
import { Transaction, transact } from '../../storage/transaction.ts';
import { binderFor } from '../binding.ts';
import { hasData, nextBatch } from '../consumers.ts';
import { printerFor } from '../scans.ts';
import type { Job } from '../scheduler/scheduler.ts';
import { whenAborted } from '../when-aborted.ts';

/** Under the size of request that a broker takes by default. */
const REQUEST_BYTES = 800_000;
const MESSAGE_OVERHEAD = 80;
const IDENTITY: TypedColumn = { name: `${PRIVATE}row`, type: 'VARCHAR' };

/** Each message's key and value, as JSON. The key of a table that has none is the row's identity. */
function messagesOf(binder: Binder, { key: own }: Sink, table: Stored, changes: string): Promise<Query> {
  const shown = [...CHANGE_COLUMNS, ...visibleColumns(table)];
  const object = (pairs: readonly (readonly [string, string])[]) =>
    cast(
      call('to_json', {
        ...call('struct_pack', ...pairs.map(([, from]) => column(from))),
        argNames: pairs.map(([name]) => name),
      }),
      'VARCHAR',
    );
  const names = (own ?? table.key).map((id) => columnById(table, id).name);
  const key = object(names.length > 0 ? names.map((name) => [name, name]) : [['__row', IDENTITY.name]]);
  const rows = binder.relation({ kind: 'supplied', sql: () => changes }, 'changes', [...shown, IDENTITY]);
  return binder.query(
    select(
      [key, object(shown.map(({ name }) => [name, name]))],
      rows,
      operator('<>', column(CHANGE_TYPE), text('UPDATE_BEFORE')),
    ),
  );
}

export class SinkJob implements Job {
  private producer?: Producer;

  constructor(
    private readonly store: Store,
    private readonly outside: Outside,
    private readonly sink: Sink,
  ) {}

  nextRun(): number | undefined {
    return hasData(this.store.head, this.sink) ? 0 : undefined;
  }

  private async sendBatch(transaction: Transaction): Promise<StreamPosition> {
    const { sink } = this;
    await transaction.start();
    const { catalog, moment, signal } = transaction;
    const binder = binderFor(catalog, sink.owner);
    const { rights } = binder.context;
    const table = rights.require(catalog.stored(sink.tableId), 'SELECT');
    const { endpoint } = rights.require(catalog.get(sink.connectionId, 'connection'), 'USAGE');
    const { sql, position } = await nextBatch(transaction, {
      table,
      position: present(positionOf(moment, sink.id, 'stream')),
      telling: { mode: 'STEPS', key: sink.key },
      columns: [...visibleColumns(table).map(columnName), `${BORN} || ':' || ${ROW}`],
      reader: {
        name: `sink ${catalog.fullName(sink)}`,
        remedy: 'Drop it, and create it again with SHOW_INITIAL_ROWS => true.',
      },
    });
    if (!sql) return position;
    const query = await messagesOf(binder, sink, table, sql);
    this.producer ??= await this.outside.producer(endpoint);
    const { producer } = this;
    const rows = await transaction.stream((await printerFor(transaction, binder.sources))(query));
    let [messages, bytes]: [{ key: string; value: string }[], number] = [[], 0];
    const flush = async (): Promise<void> => {
      if (messages.length > 0) await whenAborted(signal, producer.send(sink.topic, messages));
      [messages, bytes] = [[], 0];
    };
    try {
      for (let chunk = await rows.next(); chunk; chunk = await rows.next())
        for (const [key, value] of chunk.getRows() as [string, string][]) {
          const size = Buffer.byteLength(key) + Buffer.byteLength(value) + MESSAGE_OVERHEAD;
          if (bytes + size > REQUEST_BYTES) await flush();
          messages.push({ key, value });
          bytes += size;
        }
    } finally {
      rows.close();
    }
    await flush();
    return position;
  }

  async run(signal: AbortSignal): Promise<void> {
    const { store, sink } = this;
    const reading = Object.assign(new Transaction(store), { signal });
    const position = await this.sendBatch(reading)
      .catch(async (error: unknown) => {
        await this.close();
        throw error;
      })
      .finally(() => reading.end());
    await transact(store, signal, async (transaction) => {
      await transaction.prepare(() => ({ locks: [{ id: sink.id, mode: 'exclusive' }] }));
      if (transaction.catalog.find(sink.id) !== sink)
        throw new SqlError('query_canceled', 'the sink was changed meanwhile');
      transaction.setPosition(sink.id, position);
    });
  }

  /** It does not wait for a request to a broker that has stopped answering. */
  async close(): Promise<void> {
    void Promise.allSettled([this.producer?.close()]);
    this.producer = undefined;
  }
}
