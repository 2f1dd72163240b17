/** COPY INTO a table, in both vendors' forms, and COPY INTO VOLUME. */

import { SqlError } from '../error.ts';
import { parseQuery } from '../queries/queries.ts';
import { columnList, optionList, optionValue, trailingOptions } from '../syntax/clauses.ts';
import type { Cursor } from '../syntax/cursor.ts';
import { isIdentifier } from '../syntax/lexer.ts';
import {
  fileSelection,
  formatName,
  mirrorOnly,
  parseScan,
  scanOf,
  volumeReference,
  withoutPasswords,
} from '../syntax/scans.ts';
import { targetName } from '../syntax/time-travel.ts';
import { select } from '../tree/build.ts';
import type { Option, QueryText } from '../tree/clauses.ts';
import type { CopyInto, FileScan, Scan, Unload } from '../tree/copy.ts';
import { allParts } from '../tree/walk.ts';

const STATEMENT_OPTIONS = [
  'on_error',
  'purge',
  'write_mode',
  'envelope',
  'decimal_handling_mode',
  'unavailable_value_placeholder',
];

async function inBrackets(cursor: Cursor): Promise<QueryText> {
  cursor.expect('(');
  const inner = cursor.until();
  cursor.expect(')');
  return { text: withoutPasswords(inner.source), textAt: inner.at, query: await parseQuery(inner) };
}

function onlyScan({ query, textAt }: QueryText): Scan {
  const [scan, other] = allParts(query).flatMap((part) => (part.kind === 'function' ? (scanOf(part.call) ?? []) : []));
  if (scan && !other) return scan;
  throw new SqlError('syntax_error', 'the query of a COPY INTO must read exactly one volume or READ_KAFKA', {
    at: other?.at ?? textAt,
    hint: 'Use INSERT INTO ... SELECT.',
  });
}

/** Reads Dremio's clauses after a location or a query. Dremio's options are in brackets and need no equals signs. */
function dremioClauses(cursor: Cursor, location: FileScan): { source: Scan; options: Option[] } {
  const scan = fileSelection(cursor, location);
  const format = cursor.acceptAny(['file_format =', 'file_format']) ? formatName(cursor) : undefined;
  const option = (): Option => {
    const key = { at: cursor.at, name: cursor.identifier().toLowerCase() };
    cursor.accept('=');
    return { ...key, value: optionValue(cursor) };
  };
  const all = cursor.sees('(') && !cursor.accept('( )') ? cursor.parenthesized(option) : [];
  const options = all.filter(({ name }) => STATEMENT_OPTIONS.includes(name));
  return {
    source: { ...fileSelection(cursor, scan), format, formatOptions: all.filter((each) => !options.includes(each)) },
    options,
  };
}

/** A table may be called `schema`, so the word counts only before a name. */
export function seesMirrorCopy(cursor: Cursor): boolean {
  const name = cursor.peek(3);
  const isClause = name?.kind === 'word' && ['from', 'partition', 'at'].includes(name.value);
  return cursor.seesAny(['copy into schema', 'copy overwrite schema']) && isIdentifier(name) && !isClause;
}

export async function parseCopyInto(cursor: Cursor): Promise<CopyInto> {
  if (seesMirrorCopy(cursor)) throw mirrorOnly(cursor.at);
  const text = withoutPasswords(cursor.fork().source);
  cursor.expect('copy');
  const verb = cursor.acceptAny(['into', 'overwrite']) ?? cursor.fail('INTO');
  const table = targetName(cursor);
  const partition = cursor.accept('partition') ? optionList(cursor) : [];
  const columns = columnList(cursor);
  cursor.expect('from');
  const transform = cursor.sees('(') ? await inBrackets(cursor) : undefined;
  const scan = transform ? onlyScan(transform) : parseScan(cursor);
  const { source, options } =
    scan.kind === 'files' && scan.dialect === 'dremio' ? dremioClauses(cursor, scan) : { source: scan, options: [] };
  return {
    kind: 'copy',
    table,
    overwrite: verb === 'overwrite',
    partition,
    columns,
    source,
    transform,
    options: [...options, ...trailingOptions(cursor)],
    text,
  };
}

async function parseUnload(cursor: Cursor): Promise<Unload> {
  cursor.expect('copy into');
  const { volume, folder } = volumeReference(cursor);
  const subdirectory = folder === undefined && cursor.accept('subdirectory') ? cursor.string() : folder;
  cursor.expect('from');
  cursor.accept('table');
  const query = cursor.sees('(')
    ? (await inBrackets(cursor)).query
    : select([{ kind: 'star' }], { kind: 'table', name: cursor.name() });
  const options = trailingOptions(cursor, () => {
    const { at } = cursor;
    if (cursor.accept('options')) return optionList(cursor);
    if (!cursor.acceptAny(['using', 'file_format =', 'file_format'])) return undefined;
    if (!cursor.accept('(')) return [{ name: 'type', value: formatName(cursor), at }];
    const inside = trailingOptions(cursor.until());
    cursor.expect(')');
    return inside;
  });
  return { kind: 'unload', volume, folder: subdirectory, query, options };
}

export function parseCopy(cursor: Cursor): Promise<CopyInto | Unload> {
  const namesVolume =
    cursor.sees('copy into volume') && !['from', '(', '.', 'partition'].includes(cursor.peek(3)?.value ?? '');
  return namesVolume || cursor.peek(2)?.kind === 'string' ? parseUnload(cursor) : parseCopyInto(cursor);
}
