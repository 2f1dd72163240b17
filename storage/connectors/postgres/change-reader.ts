/** Follows a replication slot, and gives its transactions in batches. It reads ahead by one batch. */

import { EventEmitter, once } from 'node:events';
import type { Socket } from 'node:net';
import type { Connection } from 'pg';
import { diskFull } from '../../../parser/engine-error.ts';
import { present, SqlError } from '../../../parser/error.ts';
import { quoteName, quoteText } from '../../../parser/quote.ts';
import { ChangeBatch } from './change-batch.ts';
import type { PostgresClient } from './client.ts';
import { printLsn, type Relation, type ReplicationMessage, readFrame, statusFrame } from './pgoutput.ts';

export interface ReadRequest {
  readonly slot: string;
  readonly publication: string;
  readonly from: bigint;
  /** If set, there is one batch, of exactly the transactions that commit before this. */
  readonly until?: bigint;
  /** By oid, the tables to read, each with its key. */
  readonly keys: ReadonlyMap<number, readonly string[]>;
  /** Where batches are spooled. */
  readonly folder: string;
}

/** A batch ends at the first commit past either of these. */
const BATCH = { changes: 200_000, bytes: 128 * 2 ** 20 };
/** The source sends each message by itself. Waiting after a short read lets them gather, and spares both sides a call for each. */
const COALESCE = { underBytes: 16_384, ms: 2 };
/** Well within any usable `wal_sender_timeout`. */
const STATUS_MS = 1000;
/** A source that decodes a large transaction may answer only twice in its `wal_sender_timeout`, a minute by default. */
const SILENCE_MS = 300_000;
/** A change is held as a string, escaped, and such a string has at most 512 million characters. */
const MAX_ROW_BYTES = 200 * 2 ** 20;
const WHAT = 'follow the replication slot';

export class ChangeReader {
  failure?: SqlError;
  /** Set once the source has accepted the request. */
  isStreaming = false;
  /** How old the last transaction was when the source sent it. */
  ageMs = 0;
  private open: ChangeBatch;
  private readonly sealed: ChangeBatch[] = [];
  private readonly relations = new Map<number, Relation>();
  private readonly events = new EventEmitter();
  private readonly timer = setInterval(() => this.tick(), STATUS_MS);
  private confirmed: bigint;
  private heard = { bytesRead: 0, at: Date.now() };
  private bytesInTurn = 0;
  /** The table that the last message described, if it described one that is read. */
  private described?: number;
  private isInTransaction = false;
  private isWanted = false;
  private isClosed = false;

  /** It takes over `client`, a replication connection. `wake` is called when there are changes, or a failure. */
  constructor(
    private readonly client: PostgresClient,
    private readonly request: ReadRequest,
    private readonly wake: () => void,
  ) {
    const { slot, publication, from, folder } = request;
    [this.open, this.confirmed] = [new ChangeBatch(folder, from), from];
    const options = `proto_version '1', publication_names ${quoteText(quoteName(publication))}`;
    const ended = (): void => this.fail(new Error('the source has ended the stream'));
    client.driver.query({
      submit: (connection: Connection) => {
        connection.once('replicationStart', () => this.started());
        connection.once('copyDone', ended);
        connection.query(`START_REPLICATION SLOT ${slot} LOGICAL ${printLsn(from)} (${options})`);
      },
      handleCopyData: ({ chunk }: { chunk: Buffer }) => this.receive(chunk),
      handleError: (error: unknown) => this.fail(error),
      handleCommandComplete: ended,
      handleReadyForQuery: ended,
    } as { submit(connection: Connection): void });
  }

  get hasBatch(): boolean {
    return this.sealed.length > 0;
  }

  /** Whether a batch with changes can be taken, at once or when the transaction under way has arrived. */
  get hasChanges(): boolean {
    return this.sealed.length > 0 || this.open.changes > 0;
  }

  /** Every transaction that commits before this has been read. */
  get received(): bigint {
    return this.open.end;
  }

  /** When the oldest transaction that has not been taken committed. */
  get waitingSince(): number | undefined {
    const batch = this.sealed[0] ?? this.open;
    return batch.changes > 0 ? batch.since : undefined;
  }

  private started(): void {
    this.isStreaming = true;
    this.socket.on('data', ({ length }: Buffer) => this.coalesce(length));
    this.askForPosition();
    this.events.emit('progress');
  }

  private get socket(): Socket {
    return this.client.driver.connection.stream as Socket;
  }

  /** Under TLS one read gives an event for each message, so the bytes are counted over a turn of the event loop. */
  private coalesce(bytes: number): void {
    if (this.bytesInTurn === 0)
      setImmediate(() => {
        if (this.bytesInTurn < COALESCE.underBytes) {
          this.socket.pause();
          setTimeout(() => this.readOn(), COALESCE.ms);
        }
        this.bytesInTurn = 0;
      });
    this.bytesInTurn += bytes;
  }

  private readOn(): void {
    if (this.sealed.length === 0) this.socket.resume();
  }

  private fail(error: unknown): void {
    if (this.isClosed) return;
    this.failure = diskFull(error) ?? this.client.failure(WHAT, error);
    this.close();
    this.wake();
  }

  private receive(frame: Buffer): void {
    if (this.isClosed || this.isComplete) return;
    try {
      if (frame.length > MAX_ROW_BYTES)
        throw new SqlError('program_limit_exceeded', `a change is larger than ${MAX_ROW_BYTES / 2 ** 20} MB`, {
          hint: "Make the source's row smaller, and copy again with ALTER PIPE ... RESYNC.",
        });
      const message = readFrame(frame);
      if (message) this.handle(message, frame.length);
    } catch (error) {
      this.fail(error);
    }
  }

  private get isComplete(): boolean {
    return this.open.end === this.request.until && this.sealed.length > 0;
  }

  private handle(message: ReplicationMessage, bytes: number): void {
    const { open, request, described } = this;
    const hadChanges = open.changes > 0;
    if (message.kind !== 'keepalive') this.described = undefined;
    switch (message.kind) {
      case 'begin':
        open.xid = message.xid;
        this.ageMs = Math.max(0, message.ageMs);
        if (!hadChanges) open.since = Date.now() - this.ageMs;
        if (request.until !== undefined && message.lsn >= request.until) this.reach(request.until);
        else this.isInTransaction = true;
        return;
      case 'commit':
        this.isInTransaction = false;
        this.reach(message.lsn);
        return;
      case 'keepalive':
        if (message.wantsReply) this.sendStatus(false);
        if (!this.isInTransaction) this.reach(message.lsn);
        return;
      case 'relation':
        // Before the first change of each partition, the source describes the partitioned table and then the partition.
        if (request.keys.has(message.relation.oid)) this.described = message.relation.oid;
        else if (described !== undefined) open.notePartition(described, message.relation.oid);
        // The source describes a table again after any VACUUM, and an equal description must not end a slice.
        if (JSON.stringify(message.relation) !== JSON.stringify(this.relations.get(message.relation.oid)))
          this.relations.set(message.relation.oid, message.relation);
        return;
      case 'truncate':
        for (const oid of message.oids) if (request.keys.has(oid)) open.truncate(oid);
        break;
      default: {
        const key = request.keys.get(message.oid);
        if (key) open.add(message, present(this.relations.get(message.oid), 'a relation'), key, bytes);
      }
    }
    if (hadChanges || open.changes === 0) return;
    this.wake();
    this.events.emit('progress');
  }

  /** Called between transactions, which is the only time that a batch can end. */
  private reach(lsn: bigint): void {
    const [{ open }, { until }] = [this, this.request];
    if (lsn > open.end) open.end = until !== undefined && lsn > until ? until : lsn;
    const isFull = open.changes >= BATCH.changes || open.bytes >= BATCH.bytes;
    if (until === undefined ? isFull || this.isWanted : open.end === until) this.seal();
    this.events.emit('progress');
  }

  private seal(): void {
    const { open } = this;
    open.spool();
    this.sealed.push(open);
    this.open = new ChangeBatch(this.request.folder, open.end);
    if (!this.isWanted) this.socket.pause();
    this.isWanted = false;
    this.wake();
  }

  private tick(): void {
    const { bytesRead } = this.socket;
    if (this.sealed.length > 0 || bytesRead > this.heard.bytesRead) this.heard = { bytesRead, at: Date.now() };
    if (Date.now() - this.heard.at > SILENCE_MS) this.fail(new Error('the source has stopped answering'));
    // A reply would only queue behind what is unread.
    else this.sendStatus(this.sealed.length === 0);
  }

  private sendStatus(wantsReply: boolean): void {
    const connection = this.client.driver.connection as Connection & { sendCopyFromChunk(frame: Buffer): void };
    if (this.isStreaming && !this.isClosed) connection.sendCopyFromChunk(statusFrame(this.confirmed, wantsReply));
  }

  /** Has the source say how far it has come, which moves `received` while no mirrored table changes. */
  askForPosition(): void {
    this.sendStatus(true);
  }

  /** Lets the source give up its WAL before `lsn`, which must have been committed here. */
  confirm(lsn: bigint): void {
    this.confirmed = lsn;
    this.sendStatus(false);
  }

  async until(isDone: () => boolean, signal: AbortSignal): Promise<void> {
    while (this.isClosed || !isDone()) {
      if (this.isClosed) throw this.failure ?? new SqlError('query_canceled', 'the job was stopped');
      await once(this.events, 'progress', { signal }).catch(() => signal.throwIfAborted());
    }
  }

  /** The next batch, which may have no changes. The caller must discard it. */
  async take(signal: AbortSignal): Promise<ChangeBatch> {
    if (this.sealed.length === 0 && !this.isClosed) {
      this.isWanted = true;
      if (!this.isInTransaction) this.reach(this.open.end);
    }
    await this.until(() => this.sealed.length > 0, signal);
    const batch = present(this.sealed.shift());
    if (this.request.until !== undefined) this.close();
    else this.readOn();
    return batch;
  }

  close(): void {
    this.isClosed = true;
    clearInterval(this.timer);
    this.client.close();
    for (const batch of [this.open, ...this.sealed.splice(0)]) void batch.discard();
    this.events.emit('progress');
  }
}
