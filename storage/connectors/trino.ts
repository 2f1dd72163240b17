/** One query on Trino, a page of rows at a time. */
import { setTimeout as sleep } from 'node:timers/promises';
import { BasicAuth, type QueryError, type QueryResult, Trino } from 'trino-client';
import { type Condition, messageOf, SqlError } from '../../parser/error.ts';
import { PRIVATE, RAISABLE } from '../../parser/quote.ts';

/** Trino answers each request within seconds, if only to say that it is still at work. */
const REQUEST_SETTINGS = { timeout: 30_000, maxRedirects: 0, proxy: false };
const BUSY_TRIES = 10;
const CONDITIONS: Readonly<Record<string, Condition>> = {
  DIVISION_BY_ZERO: 'division_by_zero',
  NUMERIC_VALUE_OUT_OF_RANGE: 'numeric_value_out_of_range',
  INVALID_CAST_ARGUMENT: 'invalid_text_representation',
  INVALID_FUNCTION_ARGUMENT: 'invalid_parameter_value',
  SUBQUERY_MULTIPLE_ROWS: 'cardinality_violation',
  PERMISSION_DENIED: 'insufficient_privilege',
  CATALOG_NOT_FOUND: 'undefined_object',
  USER_CANCELED: 'query_canceled',
  USER_ERROR: 'feature_not_supported',
  INSUFFICIENT_RESOURCES: 'configuration_limit_exceeded',
};

interface TrinoLogin {
  /** The vcluster's name, for error messages. */
  readonly name: string;
  readonly url: string;
  readonly user: string;
  readonly password?: string;
}

/** trino-client's inner client. It is used directly, as the library's iterator hides progress and cannot be stopped. */
interface TrinoHttpClient {
  request(settings: object): Promise<QueryResult>;
}

function failureOf({ name }: TrinoLogin, id: string, { message, errorName, errorType }: QueryError): SqlError {
  const [, written, ...rest] = message.split(':');
  const raised = message.startsWith(PRIVATE) ? RAISABLE.find((each) => each === written) : undefined;
  if (raised) return new SqlError(raised, rest.join(':'));
  if (message === 'Division by zero') return new SqlError('division_by_zero', 'division by zero');
  return new SqlError(
    CONDITIONS[errorName] ?? CONDITIONS[errorType] ?? 'system_error',
    `the query failed on vcluster ${name}: ${message.replace(/^line \d+:\d+: /, '')}`,
    { detail: `Trino reported ${errorName} for query ${id}.` },
  );
}

export class TrinoQuery {
  id?: string;
  /** Whether the query failed because Trino is still starting, or has no worker. */
  wasTooEarly = false;
  private readonly client: TrinoHttpClient;
  private next?: string;
  private hasBegun = false;
  private pending?: Promise<unknown>;

  constructor(
    private readonly login: TrinoLogin,
    private readonly sql: string,
    /** Called with the query's id, state and progress after each response. */
    private readonly onProgress: (progress: string) => void = () => {},
  ) {
    const { url: server, user, password } = login;
    const auth = password === undefined ? undefined : new BasicAuth(user, password);
    const extraHeaders = {
      'X-Trino-User': user,
      'X-Trino-Time-Zone': 'UTC',
      'Content-Type': 'text/plain; charset=utf-8',
    };
    this.client = (
      Trino.create({ server, source: 'penstock', auth, extraHeaders }) as unknown as { client: TrinoHttpClient }
    ).client;
  }

  /** Only a path is taken from an answer, and no redirect is followed, so the password goes to no other host. */
  private async request(settings: object, signal?: AbortSignal): Promise<QueryResult> {
    const { name, url } = this.login;
    for (let tries = 1; ; tries++) {
      try {
        const answer = await this.client.request({ ...settings, signal, ...REQUEST_SETTINGS });
        if (typeof answer?.id !== 'string') throw new Error('that is no Trino');
        return answer;
      } catch (error) {
        signal?.throwIfAborted();
        const status = (error as { response?: { status?: number } }).response?.status ?? 0;
        if (status === 401 || status === 403)
          throw new SqlError('insufficient_privilege', `vcluster ${name} refused the login`, {
            hint: 'Check its USER and PASSWORD. A password needs https.',
          });
        if (![429, 502, 503, 504].includes(status) || tries >= BUSY_TRIES)
          throw new SqlError(
            'connection_failure',
            `could not reach vcluster ${name} at ${url}: ${messageOf(error) || (error as NodeJS.ErrnoException).code}`,
          );
        await sleep(100 * tries);
      }
    }
  }

  /** Returns the next page of rows, or undefined at the end. */
  async page(signal?: AbortSignal): Promise<unknown[][] | undefined> {
    while (!this.hasBegun || this.next) {
      signal?.throwIfAborted();
      // The first response is awaited even after a cancel, since it holds the URL by which the query is stopped.
      const asked = this.hasBegun
        ? this.request({ url: this.next }, signal)
        : this.request({ method: 'POST', url: '/v1/statement', data: this.sql });
      this.hasBegun = true;
      const answered = asked.then((answer) => {
        [this.id, this.next] = [answer.id, answer.nextUri && `/v1/${answer.nextUri.split('/v1/').at(-1)}`];
        return answer;
      });
      this.pending = answered;
      const { id, data, error, stats } = await answered;
      this.wasTooEarly = ['NO_NODES_AVAILABLE', 'SERVER_STARTING_UP'].includes(error?.errorName ?? '');
      if (error) throw failureOf(this.login, id, error);
      this.onProgress(`${id} ${stats?.state} ${Math.round(stats?.progressPercentage ?? 0)}%`);
      if (data?.length) return data;
    }
    return undefined;
  }

  /** Cancels the query unless it has ended. If the cancel is lost, Trino abandons the query after some minutes. */
  async close(): Promise<void> {
    await Promise.allSettled([this.pending]);
    const url = this.next;
    this.next = undefined;
    if (url) await Promise.allSettled([this.client.request({ method: 'DELETE', url, ...REQUEST_SETTINGS })]);
  }
}
