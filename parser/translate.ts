import type { Cursor } from './cursor.ts';
import type { Token } from './lexer.ts';
import { quoteName, quoteText } from './quote.ts';
import { parseScan, SCAN_FUNCTION, startsScan } from './scans.ts';
import { parseType, printType } from './types.ts';

/** Text for DuckDB's parser, and the way back from its byte offsets to the user's text. */
export class Translation {
  sql = '';
  private bytes = 0;
  private readonly offsets: number[] = [];
  private readonly origins: number[] = [];

  append(text: string, origin: number): void {
    this.offsets.push(this.bytes);
    this.origins.push(origin);
    this.sql += text;
    this.bytes += Buffer.byteLength(text);
  }

  originOf(byte: number): number {
    let [low, high] = [0, this.offsets.length - 1];
    while (low < high) {
      const middle = (low + high + 1) >> 1;
      if ((this.offsets[middle] ?? 0) <= byte) low = middle;
      else high = middle - 1;
    }
    return this.origins[low] ?? 0;
  }
}

/** Written without brackets. DuckDB's tree would not tell them from quoted columns of the same names. */
const BARE_FUNCTIONS = new Set(
  'current_date current_time current_timestamp localtime localtimestamp current_user session_user current_role current_schema current_catalog'.split(
    ' ',
  ),
);

function spell(token: Token): string {
  if (token.kind === 'string') return quoteText(token.value);
  return token.kind === 'quoted' ? quoteName(token.value) : token.value;
}

const FROM_ENDS = new Set('select where group having qualify order limit union intersect except'.split(' '));
/** After these, OFFSET cannot begin its clause, and is taken for the column that READ_KAFKA has. */
const BEFORE_COLUMN = new Set(['select', ',', '(', 'by', 'where', 'and', 'or']);

function keyword(token: Token | undefined): string {
  return token?.kind === 'word' || token?.kind === 'symbol' ? token.value : '';
}

/** Translates the FROM items that DuckDB's grammar lacks. False if this is not one. */
function copyFromItem(cursor: Cursor, out: Translation): boolean {
  const { at } = cursor;
  if (cursor.sees('table (') && cursor.peek(3)?.value === '(') {
    cursor.expect('table (');
    out.append(' ', at);
    cursor.nested(() => copyLevel(cursor.until(), out, false));
    cursor.expect(')');
  } else if (startsScan(cursor)) {
    parseScan(cursor);
    out.append(` ${quoteName(SCAN_FUNCTION)}(${quoteText(cursor.text.slice(at, cursor.peek(-1)?.end))})`, at);
  } else return false;
  return true;
}

/** Copies tokens up to the bracket that closes this level. `inCast` is set directly inside CAST( ). */
function copyLevel(cursor: Cursor, out: Translation, inCast: boolean, inFrom = false): void {
  // The FROM of substring(s FROM '@') and of IS DISTINCT FROM starts no FROM clause.
  let isQuery = cursor.sees('from');
  while (!cursor.done) {
    const previous = cursor.peek(-1);
    const word = keyword(previous);
    isQuery ||= word === 'select';
    if (word === 'from') inFrom ||= isQuery && keyword(cursor.peek(-2)) !== 'distinct';
    else if (FROM_ENDS.has(word)) inFrom = false;
    const startsItem =
      !previous || word === 'join' || word === ',' || (word === 'from' && keyword(cursor.peek(-2)) !== 'distinct');
    if (inFrom && startsItem && copyFromItem(cursor, out)) continue;
    const token = cursor.next();
    const gap = cursor.text.slice(previous?.end ?? token.start, token.start);
    // Two strings parted by a line break are one string, so the break is kept.
    if (gap) out.append(gap.includes('\n') ? '\n' : ' ', token.start);
    const isColumn = keyword(token) === 'offset' && BEFORE_COLUMN.has(word) && cursor.peek()?.kind !== 'number';
    const isCall =
      token.kind === 'word' &&
      BARE_FUNCTIONS.has(token.value) &&
      !cursor.sees('(') &&
      previous?.value !== '.' &&
      previous?.value !== 'as';
    out.append(isCall ? `${quoteName(token.value)}()` : isColumn ? quoteName(token.value) : spell(token), token.start);
    const symbol = token.kind === 'symbol' ? token.value : '';
    if (symbol === '::' || (inCast && token.kind === 'word' && token.value === 'as')) {
      const at = cursor.at;
      // A cast to STRING is more than a cast to text, so that spelling is kept.
      const isString = cursor.sees('string');
      const type = printType(parseType(cursor));
      out.append(` ${isString && type === 'VARCHAR' ? 'STRING' : type} `, at);
    } else if (symbol === '(' || symbol === '[' || symbol === '{') {
      const isCast = previous?.kind === 'word' && (previous.value === 'cast' || previous.value === 'try_cast');
      cursor.nested(() => copyLevel(cursor, out, isCast));
    } else if (symbol === ')' || symbol === ']' || symbol === '}') return;
  }
}

/** Respells tokens for DuckDB: names folded, backticks and escapes resolved, and types under DuckDB's names. */
export function translate(cursor: Cursor, prefix: string, suffix: string): Translation {
  const out = new Translation();
  out.append(prefix, cursor.at);
  copyLevel(cursor, out, false, prefix.endsWith('FROM '));
  const end = cursor.at;
  cursor.expectEnd();
  out.append(suffix, end);
  return out;
}
