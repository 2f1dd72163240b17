/** The three ways to name rows outside the database: VOLUME v, '@v/folder' and READ_KAFKA(...). */

import { present, SqlError, unsupported } from '../error.ts';
import type { Option } from '../tree/clauses.ts';
import type { FileScan, FormatName, KafkaScan, Scan } from '../tree/copy.ts';
import type { Call } from '../tree/query.ts';
import { optionList, scalarValue } from './clauses.ts';
import { Cursor } from './cursor.ts';
import { isIdentifier, tokenize } from './lexer.ts';
import { parseType, printType } from './types.ts';

/** DuckDB's grammar lacks these forms, so in a query each becomes a call of this function on its own text. */
export const SCAN_FUNCTION = 'penstock:scan';

const FORMATS = ['csv', 'json', 'parquet', 'avro', 'raw'] as const;
const POSITIONS = [
  'bootstrap_servers',
  'topic',
  'topic_pattern',
  'group_id',
  'start',
  'end',
  'start_time',
  'end_time',
  'key_format',
  'value_format',
  'max_errors',
];
export const PASSWORD_KEY = 'kafka.sasl.password';
export const HIDDEN = '***';

export function formatName(cursor: Cursor): FormatName {
  const { at } = cursor;
  const name = cursor.done ? '' : cursor.fork().next().value.toLowerCase();
  if (name === 'orc' || name === 'bson') throw unsupported(`the format ${name.toUpperCase()}`, { at });
  const format = FORMATS.find((each) => each === name) ?? cursor.fail('CSV, JSON or PARQUET');
  cursor.next();
  return format;
}

/** Whether USING comes next and names a format, rather than a join's columns or a sample. */
function seesUsingFormat(cursor: Cursor): boolean {
  return cursor.sees('using') && !cursor.seesAny(['using (', 'using sample']);
}

function decoding(cursor: Cursor, required: boolean): Pick<Scan, 'columns' | 'format' | 'formatOptions'> {
  const column = (): { name: string; type?: string } => ({
    name: cursor.identifier(),
    type: cursor.sees(',') || cursor.sees(')') ? undefined : printType(parseType(cursor)),
  });
  const columns = cursor.sees('(') ? cursor.parenthesized(column) : undefined;
  if (!required && !columns && !seesUsingFormat(cursor)) return { formatOptions: [] };
  cursor.expect('using');
  return { columns, format: formatName(cursor), formatOptions: cursor.accept('options') ? optionList(cursor) : [] };
}

function positionalArguments(cursor: Cursor): Option[] {
  let index = 0;
  const argument = (): Option[] => {
    const { at } = cursor;
    const name = POSITIONS[index++];
    if (name) return [{ name, value: scalarValue(cursor), at }].filter(({ value }) => value !== '');
    if (index > POSITIONS.length + 1) cursor.fail('a closing bracket, as READ_KAFKA takes 12 arguments');
    cursor.expect('map');
    if (cursor.accept('( )')) return [];
    return cursor.parenthesized(() => {
      const key = { at: cursor.at, name: cursor.string().toLowerCase() };
      cursor.expect(',');
      return { ...key, value: scalarValue(cursor) };
    });
  };
  return cursor.parenthesized(argument).flat();
}

function kafkaScan(cursor: Cursor, at: number): KafkaScan {
  const positional = cursor.peek(1)?.kind === 'string' && !['=', '=>'].includes(cursor.peek(2)?.value ?? '');
  const args = positional ? positionalArguments(cursor) : optionList(cursor);
  return { kind: 'kafka', positional, arguments: args, ...decoding(cursor, false), at };
}

/** FILES, SUBDIRECTORY and REGEXP, in any order. */
export function fileSelection(cursor: Cursor, scan: FileScan): FileScan {
  const { at } = cursor;
  const clause = cursor.acceptAny(['files', 'file', 'subdirectory', 'regexp', 'regex']);
  if (!clause) return scan;
  cursor.accept('=');
  const field = clause === 'subdirectory' ? 'folder' : clause.startsWith('file') ? 'files' : 'pattern';
  if (scan[field] !== undefined) throw new SqlError('syntax_error', `${clause.toUpperCase()} is given twice`, { at });
  const value =
    clause === 'files'
      ? cursor.parenthesized(() => cursor.string())
      : clause === 'file'
        ? [cursor.string()]
        : cursor.string();
  return fileSelection(cursor, { ...scan, [field]: value });
}

export function volumeReference(cursor: Cursor): FileScan {
  const { at } = cursor;
  cursor.refuse(['table volume', 'user volume']);
  if (cursor.peek()?.kind !== 'string') {
    if (!cursor.accept('volume')) cursor.fail("VOLUME, READ_KAFKA or '@volume/folder'");
    return { kind: 'files', dialect: 'singdata', volume: cursor.name(), formatOptions: [], at };
  }
  const [, name, folder] = /^@([^/]+)(?:\/(.*))?$/s.exec(cursor.string()) ?? [];
  if (!name)
    throw new SqlError('syntax_error', "a location is written '@volume/folder'", {
      at,
      hint: 'CREATE EXTERNAL VOLUME gives a bucket or a folder a name.',
    });
  return { kind: 'files', dialect: 'dremio', volume: { path: name.split('.'), at }, folder, formatOptions: [], at };
}

/** Whether a FROM item starts with a scan. A table may be called `volume`, so VOLUME counts only with USING. */
export function startsScan(cursor: Cursor): boolean {
  const first = cursor.peek();
  if (first?.kind === 'string') return first.value.startsWith('@');
  if (!cursor.sees('volume')) return cursor.seesAny(['read_kafka (', 'read_postgres (']);
  const ahead = cursor.fork();
  ahead.next();
  if (!isIdentifier(ahead.peek())) return false;
  do if (!ahead.done) ahead.next();
  while (ahead.accept('.'));
  if (ahead.accept('(') && !ahead.done && !ahead.sees(')') && ahead.until()) ahead.accept(')');
  return seesUsingFormat(ahead);
}

export function mirrorOnly(at: number): SqlError {
  return new SqlError('feature_not_supported', 'PostgreSQL can be read only by a pipe, into a schema', {
    at,
    hint: "Write CREATE PIPE name AS COPY INTO SCHEMA name FROM READ_POSTGRES(CONNECTION => 'name', TABLES => 'public.orders').",
  });
}

export function parseScan(cursor: Cursor): Scan {
  const { at } = cursor;
  if (cursor.sees('read_postgres (')) throw mirrorOnly(at);
  if (cursor.accept('read_kafka')) return kafkaScan(cursor, at);
  const scan = volumeReference(cursor);
  return scan.dialect === 'dremio' ? scan : fileSelection(cursor, { ...scan, ...decoding(cursor, true) });
}

/** The scan that a call of SCAN_FUNCTION stands for. The padding keeps its positions those of the user's text. */
export function scanOf({ name, args: [argument], at = 0 }: Call): Scan | undefined {
  if (name !== SCAN_FUNCTION || argument?.kind !== 'literal') return undefined;
  const text = ' '.repeat(at) + argument.text;
  return parseScan(new Cursor(text, tokenize(text)));
}

/** SQL with the password of any positional READ_KAFKA struck out. */
export function withoutPasswords(text: string): string {
  const tokens = tokenize(text);
  return tokens
    .filter((_, i) => tokens[i - 2]?.value.toLowerCase() === PASSWORD_KEY)
    .reduceRight((all, { start, end }) => `${all.slice(0, start)}'${HIDDEN}'${all.slice(end)}`, text);
}

/** The name that a scan goes by in FROM if it has no alias. */
export function scanAlias(scan: Scan): string {
  return scan.kind === 'kafka' ? 'read_kafka' : present(scan.volume.path.at(-1));
}
