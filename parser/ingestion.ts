/** Connections, volumes, pipes and COPY INTO. */
import { columnList, optionList, trailingOptions } from './clauses.ts';
import type { Cursor } from './cursor.ts';
import { unsupported } from './error.ts';
import type {
  CopyInto,
  CopySource,
  CreateConnection,
  CreatePipe,
  CreateVolume,
  Creating,
  Option,
} from './statement.ts';
import { parseType, printType } from './types.ts';

export function parseCreateConnection(cursor: Cursor, creating: Creating): CreateConnection {
  cursor.expect('type');
  cursor.accept('=');
  return { kind: 'create connection', ...creating, type: cursor.identifier(), options: trailingOptions(cursor) };
}

export function parseCreateVolume(cursor: Cursor, creating: Creating): CreateVolume {
  cursor.expect('location');
  const location = cursor.string();
  const connection = cursor.accept('using connection') ? cursor.name() : undefined;
  const options = trailingOptions(cursor, () => {
    cursor.refuse(['notification']);
    if (!cursor.accept('directory =')) return undefined;
    return optionList(cursor).map((option): Option => ({ ...option, name: `directory.${option.name}` }));
  });
  return { kind: 'create volume', ...creating, location, connection, options };
}

function copySource(cursor: Cursor): CopySource {
  const at = cursor.at;
  if (cursor.accept('read_kafka')) {
    if (cursor.peek(1)?.kind !== 'string') return { kind: 'kafka', arguments: optionList(cursor) };
    const hint = "Write READ_KAFKA(CONNECTION => 'name', TOPIC => 'name').";
    throw unsupported('READ_KAFKA with positional arguments', { at, hint });
  }
  if (cursor.sees('(')) throw unsupported('COPY INTO from a SELECT', { at });
  if (cursor.peek()?.kind === 'string')
    throw unsupported("COPY INTO from '@source'", { at, hint: 'Write FROM VOLUME name USING format.' });
  if (!cursor.accept('volume')) cursor.fail('VOLUME or READ_KAFKA');
  const volume = cursor.name();
  if (!cursor.sees('(')) return { kind: 'volume', volume };
  const columns = cursor.parenthesized(() => ({
    name: cursor.identifier(),
    type: cursor.sees(',') || cursor.sees(')') ? undefined : printType(parseType(cursor)),
  }));
  return { kind: 'volume', volume, columns };
}

function fileSelection(cursor: Cursor, source: CopySource): CopySource {
  if (source.kind !== 'volume') return source;
  const clause = cursor.acceptAny(['files', 'subdirectory', 'regexp']);
  if (!clause) return source;
  cursor.accept('=');
  if (clause === 'files') return { ...source, files: cursor.parenthesized(() => cursor.string()) };
  return fileSelection(cursor, { ...source, [clause === 'regexp' ? 'pattern' : clause]: cursor.string() });
}

export function parseCopy(cursor: Cursor): CopyInto {
  const { source: text } = cursor.fork();
  const at = cursor.at;
  cursor.expect('copy');
  cursor.refuse(['overwrite', 'into volume'], 'COPY ');
  if (!cursor.accept('into'))
    throw unsupported('COPY FROM or TO', { at, hint: 'Load files with COPY INTO table FROM VOLUME name.' });
  const table = cursor.name();
  cursor.refuse(['at branch', 'partition']);
  const columns = columnList(cursor);
  cursor.expect('from');
  const scanned = copySource(cursor);
  cursor.expect('using');
  cursor.refuse(['orc', 'bson', 'avro'], 'the format ');
  const format = cursor.acceptAny(['csv', 'json', 'parquet']) ?? cursor.fail('CSV, JSON or PARQUET');
  const formatOptions = cursor.accept('options') ? optionList(cursor) : [];
  const source = fileSelection(cursor, scanned);
  return { kind: 'copy', table, columns, source, format, formatOptions, options: trailingOptions(cursor), text };
}

export function parseCreatePipe(cursor: Cursor, creating: Creating): CreatePipe {
  const options = trailingOptions(cursor, () => {
    cursor.refuse(['notification_provider', 'dedupe_lookback_period']);
    return undefined;
  });
  cursor.expect('as');
  return { kind: 'create pipe', ...creating, options, copy: parseCopy(cursor) };
}
