/** SQL over HTTP. Each request is a client of the wire protocol, so all that holds for psql holds for it. */
import { EventEmitter, on } from 'node:events';
import { parse, serialize } from 'pg-protocol';
import type * as wire from 'pg-protocol/dist/messages.js';
import { SqlError } from '../../parser/error.ts';
import { splitStatements, tokenize } from '../../parser/syntax/lexer.ts';
import { DATABASE } from '../../storage/catalog/catalog.ts';
import type { OpenLocalConnection } from '../wire/listener.ts';
import type { Answer, Fault, Result } from './console/answers.ts';
import { bodyOf, type HttpRequest, json, type Route } from './exchange.ts';
import type { Logins } from './logins.ts';

const MOST_ROWS = 1000;
const MOST_BYTES = 32 * 2 ** 20;

interface SqlRequest {
  readonly sql: string;
  /** For `$1`, `$2` and so on, in every statement that has them. */
  readonly parameters?: readonly (string | null)[];
}

/** Runs one statement after another, as psql does, up to the first that fails. */
export async function runScript(
  attach: OpenLocalConnection,
  user: string,
  { sql, parameters = [] }: SqlRequest,
  { message, signal }: HttpRequest,
  mostRows = MOST_ROWS,
): Promise<Answer> {
  const socket = attach(user, message.socket.remoteAddress);
  const events = new EventEmitter();
  const incoming = on(events, 'message', { signal, close: ['close'] });
  socket.on('close', () => events.emit('close')).on('error', () => socket.destroy());
  void parse(socket, (each) => events.emit('message', each));
  const [results, notices] = [[] as Result[], [] as string[]];
  let [error, isInBlock, bytes]: [Fault | undefined, boolean, number] = [undefined, false, 0];

  const exchange = async (messages: Buffer[], start = 0): Promise<Result> => {
    const [startedAt, rows] = [performance.now(), [] as (string | null)[][]];
    let result: Omit<Result, 'rows' | 'milliseconds'> = { columns: [] };
    socket.write(Buffer.concat(messages));
    for (let next = await incoming.next(); !next.done; next = await incoming.next()) {
      const [each] = next.value as [wire.BackendMessage];
      bytes += each.length;
      if (bytes > MOST_BYTES) throw new SqlError('configuration_limit_exceeded', 'the results exceed 32 MiB');
      if (each.name === 'copyInResponse' || each.name === 'copyOutResponse')
        throw new SqlError('feature_not_supported', 'COPY with STDIN or STDOUT is not supported here', {
          hint: 'Use psql.',
        });
      if (each.name === 'rowDescription')
        result = {
          columns: (each as wire.RowDescriptionMessage).fields.map(({ name, dataTypeID }) => ({
            name,
            oid: dataTypeID,
          })),
        };
      if (each.name === 'dataRow') rows.push((each as wire.DataRowMessage).fields);
      if (each.name === 'commandComplete') result = { ...result, tag: (each as wire.CommandCompleteMessage).text };
      if (each.name === 'notice')
        notices.push(`${(each as wire.NoticeMessage).severity}: ${(each as wire.NoticeMessage).message}`);
      if (each.name === 'error') {
        const { code = '', message, detail, hint, position } = each as wire.DatabaseError;
        error = {
          code,
          message,
          detail,
          hint,
          position: position === undefined ? undefined : [...sql.slice(0, start)].length + Number(position),
        };
      }
      if (each.name !== 'readyForQuery') continue;
      isInBlock = (each as wire.ReadyForQueryMessage).status !== 'I';
      const milliseconds = Math.round(performance.now() - startedAt);
      return {
        ...result,
        rows: rows.slice(0, mostRows),
        isCut: result.tag === undefined || rows.length > mostRows,
        milliseconds,
      };
    }
    error ??= { code: '08006', message: 'the connection was closed' };
    return { ...result, rows, milliseconds: 0 };
  };

  try {
    await exchange([serialize.startup({ user, database: DATABASE, application_name: 'http' })]);
    for (const tokens of splitStatements(tokenize(sql))) {
      if (error) break;
      const start = tokens[0]?.start;
      const highest = tokens.reduce(
        (most, token) =>
          token.kind === 'parameter' ? Math.max(most, Number(sql.slice(token.start + 1, token.end))) : most,
        0,
      );
      const messages = [
        serialize.parse({ text: sql.slice(start, tokens.at(-1)?.end) }),
        serialize.bind({ values: parameters.slice(0, highest) }),
        serialize.describe({ type: 'P' }),
        serialize.execute({ rows: mostRows + 1 }),
        serialize.sync(),
      ];
      const result = await exchange(messages, start);
      if (!error) results.push(result);
    }
    if (isInBlock && !error) notices.push('WARNING: the transaction was left open, and is rolled back');
  } catch (failure) {
    if (!(failure instanceof SqlError)) throw signal.aborted ? signal.reason : failure;
    error = { code: failure.code, message: failure.message, hint: failure.fields.hint };
  } finally {
    socket.destroy();
    await incoming.return?.();
  }
  return { user, results, notices, error };
}

async function sqlRequestIn(request: HttpRequest): Promise<SqlRequest> {
  const text = await bodyOf(request);
  try {
    const { sql, parameters = [] } = JSON.parse(text) as SqlRequest;
    const isText = (value: unknown): boolean => typeof value === 'string' && !value.includes('\0');
    if (isText(sql) && parameters.every((each) => each === null || isText(each))) return { sql, parameters };
  } catch {
    // A malformed body is refused below.
  }
  throw new SqlError('invalid_parameter_value', 'the body must be {"sql": text, "parameters": [text, ...]}');
}

export function sqlRoute(attach: OpenLocalConnection, logins: Logins): Route {
  return async (request) => {
    const [path, { method, message }] = [request.path.join('/'), request];
    if (method !== 'POST' || !['api/sql', 'api/token', 'api/logout'].includes(path)) return undefined;
    // No form on another site can send this type.
    if (!message.headers['content-type']?.startsWith('application/json'))
      throw new SqlError('invalid_parameter_value', 'the Content-Type must be application/json');
    const login = await logins.of(message);
    const { user } = login;
    if (path === 'api/sql') return json(await runScript(attach, user, await sqlRequestIn(request), request));
    if (path === 'api/token') return json({ user, token: logins.tokenFor(login) });
    logins.end(login);
    return json({ user });
  };
}
