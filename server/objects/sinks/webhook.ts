/**
 * Posts a sink's changes to a webhook, one request for each, and each only after the one before has been accepted. A
 * batch is read once into a spool, and sent over as many runs as it takes.
 */
import { createHash } from 'node:crypto';
import { present, SqlError } from '../../../parser/error.ts';
import { allOf, call, cast, column, form, operator, text } from '../../../parser/tree/build.ts';
import type { Expr } from '../../../parser/tree/query.ts';
import { CHANGE_TYPE } from '../../../planner/relations/streams.ts';
import { columnById } from '../../../storage/catalog/catalog.ts';
import type { Connection, WebhookSink } from '../../../storage/catalog/objects.ts';
import type { StreamPosition } from '../../../storage/catalog/positions.ts';
import type { Connectors } from '../../../storage/connectors/connectors.ts';
import type { WebhookAnswer, WebhookClient, WebhookMessage } from '../../../storage/connectors/webhook.ts';
import { columnName } from '../../../storage/layout/layout.ts';
import { ConfidentialError } from '../../log.ts';
import { type Delivery, type Destination, PROGRESS_MS, type TableReading } from './delivery.ts';
import { jsonOf, type MessageForm, readMessages, rowFields, structOf } from './messages.ts';
import { Spool } from './spool.ts';

/** The wait after a failure, whatever Retry-After asks for. One above `unreported` always shows as a failure. */
const WAIT_MS = { least: 250, unreported: 15_000, most: 3_600_000 };
const GONE = 410;
const JSON_TYPE = 'application/json';
const COMMIT_TIME = column('__commit_timestamp');

interface SpooledMessage extends WebhookMessage {
  readonly key: string;
  readonly sortKey: string;
}

interface SpooledBatch {
  readonly spool: Spool;
  readonly lines: AsyncGenerator<string>;
  readonly after: StreamPosition;
  /** The message that was taken from `lines`, and is yet to be accepted. */
  current?: SpooledMessage;
}

const isChange = (type: string): Expr => operator('=', column(CHANGE_TYPE), text(type));

/** A change in the form that Standard Webhooks recommends, with `type`, `timestamp` and `data`. */
function eventOf(reading: TableReading): Expr {
  return jsonOf([
    [
      'type',
      form(
        'CASE',
        isChange('INSERT'),
        text('row.inserted'),
        isChange('DELETE'),
        text('row.deleted'),
        text('row.updated'),
      ),
    ],
    ['timestamp', COMMIT_TIME],
    ['table', text(reading.transaction.catalog.fullName(reading.table))],
    ['version', column('__commit_version')],
    ['data', structOf(rowFields(reading))],
  ]);
}

/** Each value is the commit's time, a space, and the body. */
function messageForm({ body }: WebhookSink, reading: TableReading): MessageForm {
  const dated = (value: Expr): Expr => call('concat', cast(call('epoch_us', COMMIT_TIME), 'VARCHAR'), text(' '), value);
  if (body === undefined) return { value: dated(eventOf(reading)) };
  const value = column(columnName(columnById(reading.table, body)));
  return { value: dated(cast(value, 'VARCHAR')), where: allOf([isChange('INSERT'), form('IS NOT NULL', value)]) };
}

/** A text is taken for JSON if it is an object or an array, so that a body that was built as text reaches a chat service. */
function contentTypeOf(body: string): string {
  try {
    if (/^\s*[[{]/.test(body) && JSON.parse(body)) return JSON_TYPE;
  } catch {
    // It only starts as JSON does.
  }
  return 'text/plain; charset=utf-8';
}

/**
 * The same for each attempt at a change, and for no other change. A restored backup uses the original's later versions
 * again, so the commit's time is part of it. An initial row needs none, and its commit may leave the log meanwhile.
 */
function messageId({ id, createdAt }: WebhookSink, sortKey: string, time: string): string {
  return `msg_${createHash('sha256').update([id, createdAt, sortKey, time].join()).digest('hex').slice(0, 32)}`;
}

export class WebhookDestination implements Destination {
  private readonly abandoned = new AbortController();
  private client?: WebhookClient;
  private batch?: SpooledBatch;
  /** The receiver has asked for no request before this time. */
  private quietUntil = 0;

  constructor(
    private readonly delivery: Delivery<WebhookSink>,
    private readonly connectors: Connectors,
  ) {}

  nextRun(hasChanges: boolean): number | undefined {
    return hasChanges && Number.isFinite(this.quietUntil) ? this.quietUntil : undefined;
  }

  private async readBatch(reading: TableReading): Promise<SpooledBatch> {
    const { sink, store, sent } = this.delivery;
    const isText = sink.body !== undefined && /^(VAR|BP)CHAR/.test(columnById(reading.table, sink.body).type);
    const spool = new Spool(store.options.dataDir);
    try {
      const after = await readMessages(reading, sink, messageForm(sink, reading), (messages) =>
        spool.write(
          messages.flatMap(([key, value, sortKey]) => {
            if (sortKey <= (sent?.through[0] ?? '')) return [];
            const space = value.indexOf(' ');
            const [time, body] = [reading.position.initial ? '' : value.slice(0, space), value.slice(space + 1)];
            const contentType = isText ? contentTypeOf(body) : JSON_TYPE;
            const message: SpooledMessage = { id: messageId(sink, sortKey, time), body, contentType, key, sortKey };
            return JSON.stringify(message);
          }),
        ),
      );
      return { spool, lines: spool.lines(), after };
    } catch (error) {
      await spool.discard();
      throw error;
    }
  }

  private async discardBatch(): Promise<void> {
    const { batch } = this;
    this.batch = undefined;
    await batch?.lines.return(undefined);
    await batch?.spool.discard();
  }

  private adviceFor(status: number | undefined, { name }: Connection): string {
    const { sink, store } = this.delivery;
    if (status === GONE)
      return `The receiver wants no more, so nothing is sent until the connection is altered, or you run ALTER SINK ${store.head.catalog.sqlName(sink)} RESUME.`;
    if (status === 401 || status === 403) return `Check the SIGNING_SECRET and the API_KEY of connection ${name}.`;
    if (status !== undefined && status < 400)
      return `Redirects are not followed. Give the final URL with ALTER CONNECTION ${name} SET WEBHOOK_URL = '...'.`;
    if (status === 404 || status === 405) return `Check the URL of connection ${name}.`;
    return 'The sink keeps trying.';
  }

  /** The receiver's answer may quote the row, so the log gets only its status. */
  private failure({ reason, status }: Extract<WebhookAnswer, { kind: 'failed' }>, connection: Connection): SqlError {
    const what = `could not post to ${this.delivery.place}`;
    const error = new SqlError('connection_failure', `${what}: ${reason}`, {
      hint: this.adviceFor(status, connection),
    });
    return new ConfidentialError(error, `${what}: ${status === undefined ? reason : `it answered ${status}`}`);
  }

  /**
   * Says whether the message is done with. Only a failure at the start of a run is thrown. One that follows a success
   * just ends the run, so that a receiver which limits its rate does not drive the scheduler's backoff up.
   */
  private async post(message: SpooledMessage, connection: Connection, isFirst: boolean): Promise<boolean> {
    const { delivery } = this;
    const answer = await present(this.client).post(message, this.abandoned.signal);
    if (answer.kind === 'failed') {
      const waitMs = Math.min(Math.max(answer.waitMs ?? 0, WAIT_MS.least), WAIT_MS.most);
      this.quietUntil = answer.status === GONE ? Infinity : Date.now() + waitMs;
      if (isFirst || answer.status === GONE || waitMs > WAIT_MS.unreported) throw this.failure(answer, connection);
      return false;
    }
    if (answer.kind === 'refused') {
      const { key, body: value } = message;
      delivery.refuse({ key, value, reason: answer.reason, remedy: 'Make the receiver accept it', quotesRow: true });
    }
    delivery.markSent(0, message.sortKey);
    return true;
  }

  /** Sends until it is time to store the progress, and says whether the batch has ended. */
  private async postSome(batch: SpooledBatch, connection: Connection, signal: AbortSignal): Promise<boolean> {
    const end = Date.now() + PROGRESS_MS;
    for (let isFirst = true; ; isFirst = false) {
      if (!batch.current) {
        const line = await batch.lines.next().catch(async (error: unknown) => {
          // A reader that has failed would next report the end of the batch.
          await this.discardBatch();
          throw error;
        });
        if (line.done) return true;
        batch.current = JSON.parse(line.value) as SpooledMessage;
      }
      if (!isFirst && Date.now() > end) return false;
      signal.throwIfAborted();
      if (!(await this.post(batch.current, connection, isFirst))) return false;
      batch.current = undefined;
    }
  }

  async send(connection: Connection, signal: AbortSignal): Promise<StreamPosition | undefined> {
    const { delivery } = this;
    this.client ??= await this.connectors.webhook(connection.endpoint);
    delivery.sent ??= { partitions: 1, through: {} };
    this.batch ??= await delivery.read(signal, (reading) => this.readBatch(reading));
    const { batch } = this;
    if (!(await delivery.waitAside(this.postSome(batch, connection, signal)))) return undefined;
    await this.discardBatch();
    return batch.after;
  }

  abandon(): void {
    this.abandoned.abort(new SqlError('query_canceled', 'the sink was stopped'));
    void Promise.allSettled([this.discardBatch()]);
  }
}
