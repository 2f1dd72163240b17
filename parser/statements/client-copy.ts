/** Postgres's COPY, from and to the client. */

import { SqlError, unsupported } from '../error.ts';
import { columnList, scalarValue } from '../syntax/clauses.ts';
import type { Cursor } from '../syntax/cursor.ts';
import { column, select } from '../tree/build.ts';
import type { CopyFormat } from '../tree/copy.ts';
import type { ClientStatement } from '../tree/statement.ts';
import { parseRowQuery } from './catalog-queries.ts';

const TEXTS = ['delimiter', 'null', 'quote', 'escape', 'encoding', 'format'];

/** Reads both the list in brackets and the older bare words. */
function readOptions(cursor: Cursor): Map<string, string> {
  const options = new Map<string, string>();
  cursor.accept('with');
  const inBrackets = cursor.accept('(');
  while (!cursor.done && !cursor.sees(')')) {
    const { at } = cursor;
    cursor.refuse(
      ['where', 'force_null', 'force_not_null', 'force not null', 'force null', 'header match', 'on_error', 'default'],
      'COPY with ',
    );
    const bare = cursor.acceptAny(['csv', 'binary']);
    const name = bare
      ? 'format'
      : cursor.acceptAny(['force_quote *', 'force quote *'])
        ? 'force_quote'
        : cursor.acceptAny([...TEXTS, 'header', 'freeze']);
    if (!name && cursor.sees('force_quote')) throw unsupported('FORCE_QUOTE of single columns', { at });
    if (!name) throw new SqlError('syntax_error', `option "${cursor.next().value}" not recognized`, { at });
    if (options.has(name)) throw new SqlError('syntax_error', 'conflicting or redundant options', { at });
    cursor.accept('as');
    const hasValue = !bare && (TEXTS.includes(name) || (inBrackets && !cursor.sees(',') && !cursor.sees(')')));
    options.set(name, bare ?? (hasValue ? scalarValue(cursor) : 'true'));
    cursor.accept(',');
  }
  if (inBrackets) cursor.expect(')');
  return options;
}

function readFormat(cursor: Cursor): CopyFormat {
  const { at } = cursor;
  const options = readOptions(cursor);
  const invalid = (message: string): SqlError => new SqlError('invalid_parameter_value', message, { at });
  const type = options.get('format')?.toLowerCase() ?? 'text';
  const binary = type === 'binary';
  const textual = ['delimiter', 'null', 'header'].find((name) => binary && options.has(name));
  if (textual) throw new SqlError('syntax_error', `cannot specify ${textual.toUpperCase()} in BINARY mode`, { at });
  if (!binary && type !== 'text' && type !== 'csv') throw invalid(`COPY format "${type}" not recognized`);
  if (!/^utf-?8$/i.test(options.get('encoding') ?? 'utf8')) throw unsupported('COPY in any encoding but UTF8', { at });
  const csv = type === 'csv';
  const misplaced = ['quote', 'escape', 'force_quote'].find((name) => !csv && options.has(name));
  if (misplaced) throw new SqlError('feature_not_supported', `COPY ${misplaced} available only in CSV mode`, { at });
  const mark = (name: string, otherwise: string): string => {
    const value = options.get(name) ?? otherwise;
    if (options.has(name) && (Buffer.byteLength(value) !== 1 || /[\r\n]/.test(value)))
      throw invalid(`COPY ${name} must be a single one-byte character, and no line break`);
    return value;
  };
  const header = options.get('header') ?? 'false';
  if (!/^(true|false|on|off|0|1)$/i.test(header)) throw invalid('header requires a Boolean value');
  const [separator, quote] = [mark('delimiter', csv ? ',' : '\t'), mark('quote', csv ? '"' : '')];
  const nullText = options.get('null') ?? (csv ? '' : '\\N');
  if (separator === quote || nullText.includes(separator) || (!csv && /[\\.a-z\d]/.test(separator)))
    throw invalid(`COPY delimiter cannot be "${separator}" here`);
  return {
    csv,
    binary,
    header: /^(true|on|1)$/i.test(header),
    separator,
    nullText,
    quote,
    escape: mark('escape', quote),
    quotesAll: options.has('force_quote'),
  };
}

/** Reads what follows COPY. */
export async function parseClientCopy(cursor: Cursor): Promise<ClientStatement> {
  const query = cursor.accept('(') ? await parseRowQuery(cursor.until()) : undefined;
  if (query) cursor.expect(')');
  const table = query ? { path: [] } : cursor.name();
  const columns = query ? undefined : columnList(cursor);
  const direction = cursor.acceptAny(query ? ['to'] : ['from', 'to']) ?? cursor.fail(query ? 'TO' : 'FROM or TO');
  if (!cursor.acceptAny(['stdin', 'stdout'])) {
    const hint = "Use psql's \\copy for a file of your own, or COPY INTO for one in a volume.";
    throw new SqlError('insufficient_privilege', "COPY cannot use the server's files or programs", {
      at: cursor.at,
      hint,
    });
  }
  const format = readFormat(cursor);
  if (direction === 'from') return { kind: 'copy in', table, columns, format };
  const items = columns?.map(({ name }) => column(name)) ?? [{ kind: 'star' }];
  return {
    kind: 'copy out',
    format,
    query: query ?? { kind: 'query', query: select(items, { kind: 'table', name: table }) },
  };
}
