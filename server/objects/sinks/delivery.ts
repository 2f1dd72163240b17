/** What every destination of a sink shares: the position, reading as the owner, and what becomes of a refused row. */
import { isDeepStrictEqual } from 'node:util';
import { present, SqlError } from '../../../parser/error.ts';
import { displayName } from '../../../parser/quote.ts';
import type { Binder } from '../../../planner/binder/binder.ts';
import type { Catalog } from '../../../storage/catalog/catalog.ts';
import type { Connection, Sink, StoredTable } from '../../../storage/catalog/objects.ts';
import type { SinkProgress, StreamPosition } from '../../../storage/catalog/positions.ts';
import { recordSinkRejects, type SinkReject } from '../../../storage/records/sink-rejects.ts';
import { positionOf } from '../../../storage/transactions/snapshot.ts';
import type { Store } from '../../../storage/transactions/store.ts';
import { Transaction, transact } from '../../../storage/transactions/transaction.ts';
import { binderFor } from '../../execution/binding.ts';
import { ConfidentialError } from '../../log.ts';
import type { WaitAside } from '../../scheduler/scheduler.ts';

/** How often the progress within a batch is stored. A crash repeats what was sent since. */
export const PROGRESS_MS = 1000;
const SHOWN_KEY_LENGTH = 200;

/** Where a sink's changes go. */
export interface Destination {
  /** When it next wants to run, if that is not just when changes wait. Undefined while it has nothing to do. */
  nextRun?(hasChanges: boolean): number | undefined;
  /**
   * Sends a batch, and gives the position after it. Undefined leaves the position where it is, with whatever progress
   * was marked. `signal` asks it to stop, and `abandon` follows if the request under way stays unanswered.
   */
  send(connection: Connection, signal: AbortSignal): Promise<StreamPosition | undefined>;
  /** Ends its connections, so that whatever waits on them fails. It is not used again. */
  abandon(): void;
}

/** The sink's table at one snapshot, as its owner may read it. */
export interface TableReading {
  readonly transaction: Transaction;
  readonly binder: Binder;
  readonly table: StoredTable;
  readonly position: StreamPosition;
  /** The version from which the owner may know the table's past. */
  readonly since: number;
  readonly reader: { readonly name: string; readonly remedy: string };
}

/** A change that the destination will never take. */
export interface RefusedRow extends SinkReject {
  /** The row's key, to name it by. */
  readonly key: string;
  /** What would make the destination take it, as the start of a sentence. */
  readonly remedy: string;
  /** Set if `reason` comes from the destination, and may quote the row. */
  readonly quotesRow?: boolean;
}

/** The topic or the table that a sink writes. A webhook has only its URL, which may be a secret. */
export function targetOf(sink: Sink): string | undefined {
  if (sink.into === 'postgres') return `${displayName(sink.target.schema)}.${displayName(sink.target.name)}`;
  return sink.into === 'webhook' ? undefined : sink.topic;
}

function placeOf(sink: Sink, catalog: Catalog): string {
  if (sink.into === 'webhook') return `the webhook of connection ${catalog.get(sink.connectionId, 'connection').name}`;
  return sink.into === 'postgres' ? `table ${targetOf(sink)} in PostgreSQL` : `topic "${sink.topic}"`;
}

export class Delivery<S extends Sink = Sink> {
  /** The progress within the batch. Undefined for a destination that takes a batch whole or not at all. */
  sent?: SinkProgress;
  /** The rejects that are part of that progress, and are yet to be stored. */
  rejects: SinkReject[] = [];
  /** The destination, as a message names it. */
  readonly place: string;
  private readonly source: string;

  constructor(
    readonly store: Store,
    readonly sink: S,
    readonly waitAside: WaitAside,
  ) {
    const { catalog } = store.head;
    this.sent = this.position.sent;
    this.place = placeOf(sink, catalog);
    this.source = targetOf(sink) ?? catalog.get(sink.connectionId, 'connection').name;
  }

  get position(): StreamPosition {
    return present(positionOf(this.store.head, this.sink.id, 'stream'));
  }

  get hasUnstoredProgress(): boolean {
    return !isDeepStrictEqual(this.sent?.through ?? {}, this.position.sent?.through ?? {});
  }

  markSent(partition: number, sortKey: string): void {
    const sent = present(this.sent);
    this.sent = { ...sent, through: { ...sent.through, [partition]: sortKey } };
  }

  /** Runs `work` under a snapshot, which ends with it. */
  async read<T>(signal: AbortSignal, work: (reading: TableReading) => Promise<T>): Promise<T> {
    const { sink } = this;
    const transaction = new Transaction(this.store, { signal });
    try {
      await transaction.start();
      const { catalog, snapshot } = transaction;
      const binder = binderFor(catalog, sink.owner);
      const { access } = binder.context;
      const table = access.require(catalog.stored(sink.tableId), 'SELECT');
      const reader = {
        name: `sink ${catalog.fullName(sink)}`,
        remedy: 'Drop it, and create it again with SHOW_INITIAL_ROWS => true.',
      };
      const position = present(positionOf(snapshot, sink.id, 'stream'));
      return await work({ transaction, binder, table, position, since: access.readsSince(table), reader });
    } finally {
      await transaction.end();
    }
  }

  /** Sets the row aside if the sink may, and otherwise throws. */
  refuse({ key, value, kafka, reason, remedy, quotesRow }: RefusedRow): void {
    const { sink, place } = this;
    const letters = [...key.replaceAll('\0', '\\0')];
    const shown = letters.slice(0, SHOWN_KEY_LENGTH).join('') + (letters.length > SHOWN_KEY_LENGTH ? '...' : '');
    const account = `${key ? `the row with key ${shown}` : 'a row'} cannot be sent to ${place}: ${reason}`;
    if (sink.onError !== 'continue') {
      const error = new SqlError('data_exception', account, {
        hint: `${remedy}, or set such rows aside in sys.rejects with ALTER SINK ${this.store.head.catalog.sqlName(sink)} SET ON_ERROR = CONTINUE.`,
      });
      const rest = quotesRow ? '. Its key and the reason are' : `: ${reason}. Its key is`;
      throw new ConfidentialError(error, `a row cannot be sent to ${place}${rest} in sys.sinks.`);
    }
    this.rejects.push({ value, kafka, reason: account });
  }

  /**
   * Stores the rejects with the position `after` the batch, or else with the progress within it. This is safe even if
   * the sink was altered meanwhile: no ALTER moves the position, and the next job starts only once this one has ended.
   */
  async commit(signal: AbortSignal | undefined, after?: StreamPosition): Promise<void> {
    const { sink, sent, rejects } = this;
    await transact(this.store, { signal, locker: { objectId: sink.id } }, async (transaction) => {
      await transaction.prepare(() => ({ locks: [{ id: sink.id, mode: 'exclusive' }] }));
      if (!transaction.catalog.find(sink.id)) throw new SqlError('query_canceled', 'the sink was dropped meanwhile');
      await recordSinkRejects(transaction, sink, this.source, rejects);
      transaction.setPosition(sink.id, after ?? { ...this.position, sent });
    });
    this.rejects = [];
    if (after) this.sent = undefined;
  }
}
