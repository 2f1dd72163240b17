/**
 * Finds the lines of a CSV file that are not records. DuckDB can be told to set such lines aside, but it then drops or
 * invents rows around an open quote without a word. So it is given only files that it can read strictly, in which a
 * row of ours stands for each malformed line.
 */
import { quoteText } from '../../parser/quote.ts';
import type { Marks } from './csv-rows.ts';
import { MAX_RECORD_BYTES, sizeText } from './limits.ts';
import { badFile, chunksOf, type Head, LF, rewrite } from './staging.ts';

export interface Grid extends Marks {
  /** Rows before the first data row. */
  readonly skip: number;
  readonly width: number;
}

/** A noncharacter. The first cell of a stand-in is: mark, number of fields found, mark, the line in hex. */
const MARK = '\ufdd1';
const [BLANK, STRAY_QUOTE] = [-1, 0];
const SPACE = 32;
const KEPT_BYTES = 2 ** 20;

/** SQL over a row's first cell: whether it is a stand-in, why (empty for a blank line), and the line itself. */
export function standIn(cell: string, width: number): { test: string; reason: string; raw: string } {
  const part = (index: number): string => `split_part(${cell}, '${MARK}', ${index})`;
  const raw = `TRY(decode(unhex(${part(3)})))`;
  const advice = quoteText('; if a backslash escapes quotes, give it as the escape character');
  return {
    test: `starts_with(${cell}, '${MARK}')`,
    reason: `CASE ${part(2)} WHEN '${BLANK}' THEN '' WHEN '${STRAY_QUOTE}' THEN 'malformed CSV: text follows a closing quote' || CASE WHEN contains(${raw}, '\\"') THEN ${advice} ELSE '' END
      ELSE 'malformed CSV: expected ${width} fields, found ' || ${part(2)} END`,
    raw,
  };
}

class Sifter {
  hasFaults = false;
  /** Whether any record spans lines or is very long. */
  hasLongRecords = false;
  private records = 0;
  private carried: Buffer = Buffer.alloc(0);
  private readonly separator: Buffer;
  private readonly quote: number;
  private readonly escaper: number;
  /** Of the record last read: its number of fields or STRAY_QUOTE, and where the fields that a row takes end. */
  private fields = 0;
  private rowEnd = 0;

  constructor(private readonly grid: Grid) {
    this.separator = Buffer.from(grid.separator);
    this.quote = grid.quote ? grid.quote.charCodeAt(0) : -1;
    this.escaper = grid.escape ? grid.escape.charCodeAt(0) : -1;
  }

  /** Where the closing quote is, or -1 if it is not in view. */
  private closing(bytes: Buffer, from: number): number {
    const { quote, escaper } = this;
    for (let at = from; at < bytes.length; at++) {
      const byte = bytes[at];
      if (byte === escaper && (escaper !== quote || bytes[at + 1] === quote)) at++;
      else if (byte === quote) return at;
      else if (byte === LF) this.hasLongRecords = true;
    }
    return -1;
  }

  /** Where the record that begins at `start` has its line feed, or -1 if that is not in view. */
  private end(bytes: Buffer, start: number): number {
    const { separator, quote } = this;
    const [first, { width }] = [separator[0], this.grid];
    let [fields, opens, closed] = [1, start, false];
    for (let at = start; at < bytes.length; at++) {
      const byte = bytes[at];
      if (byte === LF) {
        if (fields <= width) this.rowEnd = at;
        this.fields = fields;
        return at;
      }
      if (byte === first && (separator.length === 1 || separator.equals(bytes.subarray(at, at + separator.length)))) {
        if (fields++ === width) this.rowEnd = at;
        at += separator.length - 1;
        opens = at + 1;
        closed = false;
      } else if (closed && byte !== SPACE) {
        this.fields = STRAY_QUOTE;
        return bytes.indexOf(LF, at);
      } else if (byte === quote && (at === opens || (at === opens + 1 && bytes[opens] === SPACE))) {
        at = this.closing(bytes, at + 1);
        if (at < 0) return -1;
        closed = true;
      }
    }
    return -1;
  }

  private isEmpty(bytes: Buffer): boolean {
    return bytes.every((byte) => byte === SPACE || byte === 9 || this.separator.includes(byte));
  }

  private replacement(bytes: Buffer, start: number, end: number): Buffer {
    const { separator, width } = this.grid;
    // Spreadsheets pad rows with empty cells.
    if (this.fields > width && this.isEmpty(bytes.subarray(this.rowEnd, end)))
      return bytes.subarray(start, this.rowEnd);
    const line = bytes.subarray(start, end);
    const kept = line.length > KEPT_BYTES ? Buffer.from(line.toString('utf8', 0, KEPT_BYTES)) : line;
    const cell = `${MARK}${this.isEmpty(line) ? BLANK : this.fields}${MARK}${kept.toString('hex')}`;
    return Buffer.from(cell + separator.repeat(width - 1));
  }

  private fault(cause: string): Error {
    return badFile(`record ${this.records + 1}: malformed CSV: ${cause}`);
  }

  /** Gives the pieces of the sifted file, as far as its records are whole. Without a chunk, the file has ended. */
  push(chunk?: Buffer): Buffer[] {
    if (!chunk && this.carried.length === 0) return [];
    const more = chunk ?? Buffer.of(LF);
    const bytes = this.carried.length > 0 ? Buffer.concat([this.carried, more]) : more;
    const pieces: Buffer[] = [];
    let [start, copied] = [0, 0];
    for (let end = this.end(bytes, start); end >= 0 && end - start < MAX_RECORD_BYTES; end = this.end(bytes, start)) {
      this.hasLongRecords ||= end - start > KEPT_BYTES / 2;
      if (this.records++ >= this.grid.skip && this.fields !== this.grid.width) {
        this.hasFaults = true;
        pieces.push(bytes.subarray(copied, start), this.replacement(bytes, start, end));
        copied = end;
      }
      start = end + 1;
    }
    this.carried = bytes.subarray(start);
    if (this.carried.length >= MAX_RECORD_BYTES)
      throw this.fault(
        `a quote is never closed, or the record is longer than ${sizeText(MAX_RECORD_BYTES)}, the limit`,
      );
    if (!chunk && this.carried.length > 0)
      throw this.fault('a quote is never closed, so the records after it cannot be told apart');
    return [...pieces, bytes.subarray(copied, start)];
  }
}

/** Rewrites a staged file if it has malformed lines. */
export async function siftCsv(
  path: string,
  grid: Grid,
  head?: Head,
  signal?: AbortSignal,
): Promise<Pick<Sifter, 'hasFaults' | 'hasLongRecords'>> {
  const looking = new Sifter(grid);
  for await (const chunk of head?.isWhole ? [head.bytes] : chunksOf(path)) {
    signal?.throwIfAborted();
    looking.push(chunk);
    if (looking.hasFaults) break;
  }
  if (!looking.hasFaults) looking.push();
  if (!looking.hasFaults) return looking;
  const sifter = new Sifter(grid);
  async function* filter(chunks: AsyncIterable<Buffer>): AsyncIterable<Buffer> {
    for await (const chunk of chunks) yield Buffer.concat(sifter.push(chunk));
    yield Buffer.concat(sifter.push());
  }
  await rewrite(path, filter, 'the file could not be read', signal);
  return sifter;
}
