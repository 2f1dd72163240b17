/**
 * Finds the lines of a CSV file that are not records. DuckDB can be told to set such lines aside, but it then drops or
 * invents rows around an open quote and reports no error. So it is given only files that it can read strictly, in which
 * each malformed line is replaced by a stand-in row.
 */
import { failedWith } from '../../parser/error.ts';
import { quoteText } from '../../parser/quote.ts';
import { type CsvSyntax, separatorDeclaredBy, splitRows } from './csv-rows.ts';
import { MAX_RECORD_BYTES, sizeText } from './limits.ts';
import { badFile, type Chunks, CR, chunksOf, type FileHead, LF, rewrite, SPACE } from './staging.ts';
import { BYTE_ORDER_MARK } from './text.ts';

export interface CsvShape extends CsvSyntax {
  /** Rows before the first data row. */
  readonly skip: number;
  readonly width: number;
  readonly header?: readonly string[];
  /** The separator that the file's first line declares with `sep=`. Concatenated files repeat that line. */
  readonly declaredSeparator?: string;
  /** Set for the appended part of a file, if its first line is the rest of one that was loaded. */
  readonly startsMidLine?: boolean;
}

/** A Unicode noncharacter. A stand-in row's first cell is MARK, the field count, MARK, and the line in hex. */
const MARK = '\ufdd1';
const [REST_OF_LINE, BLANK, STRAY_QUOTE] = [-2, -1, 0];
const KEPT_BYTES = 2 ** 20;
const MAX_SEP_LINE_BYTES = 10;

/** SQL over a row's first cell: whether it is a stand-in, why (empty for a blank line), and the line itself. */
export function standIn(cell: string, width: number): { test: string; reason: string; raw: string } {
  const part = (index: number): string => `split_part(${cell}, '${MARK}', ${index})`;
  const raw = `TRY(decode(unhex(${part(3)})))`;
  const advice = quoteText('; if a backslash escapes quotes, give it as the escape character');
  return {
    test: `starts_with(${cell}, '${MARK}')`,
    reason: `CASE ${part(2)} WHEN '${BLANK}' THEN '' WHEN '${STRAY_QUOTE}' THEN 'malformed CSV: text follows a closing quote' || CASE WHEN contains(${raw}, '\\"') THEN ${advice} ELSE '' END
      WHEN '${REST_OF_LINE}' THEN 'malformed CSV: this was added to a line that had loaded already, so that row has a cut value'
      ELSE 'malformed CSV: expected ${width} fields, found ' || ${part(2)} END`,
    raw,
  };
}

class CsvSifter {
  hasFaults = false;
  /** Whether any record spans lines or is very long. */
  hasLongRecords = false;
  /** How many records have text after a closing quote. */
  strayQuotes = 0;
  /** With backslash escapes: whether a quoted field has a doubled backslash, or one before an ordinary character. */
  readonly backslashes = { doubled: false, lone: false };
  private records = 0;
  /** Set from the start of a joined file until its header. */
  private awaitsHeader = false;
  private carried: Buffer = Buffer.alloc(0);
  private readonly separator: Buffer;
  private readonly quote: number;
  private readonly escaper: number;
  /** The field count (or STRAY_QUOTE) of the last record read, and the offset at which its first `width` fields end. */
  private fields = 0;
  private rowEnd = 0;

  constructor(private readonly shape: CsvShape) {
    this.separator = Buffer.from(shape.separator);
    this.quote = shape.quote ? shape.quote.charCodeAt(0) : -1;
    this.escaper = shape.escape ? shape.escape.charCodeAt(0) : -1;
  }

  /** Where the closing quote is, or -1 if it is not in `bytes`. */
  private closing(bytes: Buffer, from: number): number {
    const { quote, escaper } = this;
    for (let at = from; at < bytes.length; at++) {
      const byte = bytes[at];
      if (byte === escaper && escaper !== quote) {
        const next = bytes[++at] ?? quote;
        if (next !== quote) this.backslashes[next === escaper ? 'doubled' : 'lone'] = true;
      } else if (byte === escaper && bytes[at + 1] === quote) at++;
      else if (byte === quote) return at;
      else if (byte === LF) this.hasLongRecords = true;
    }
    return -1;
  }

  /** Where the record that begins at `start` has its line feed, or -1 if that is not in `bytes`. */
  private end(bytes: Buffer, start: number): number {
    const { separator, quote } = this;
    const [first, { width }] = [separator[0], this.shape];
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
      } else if (byte === CR) {
        // A CR is met outside quotes only by `quotingUnder`, which runs before line ends are unified.
        [opens, closed] = [at + 1, false];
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
    const { separator, width } = this.shape;
    // Spreadsheets pad rows with empty cells.
    if (this.fields > width && this.isEmpty(bytes.subarray(this.rowEnd, end)))
      return bytes.subarray(start, this.rowEnd);
    const line = bytes.subarray(start, end);
    const kept = line.length > KEPT_BYTES ? Buffer.from(line.toString('utf8', 0, KEPT_BYTES)) : line;
    const cell = `${MARK}${this.isEmpty(line) ? BLANK : this.fields}${MARK}${kept.toString('hex')}`;
    return Buffer.from(cell + separator.repeat(width - 1));
  }

  /** A byte-order mark or a `sep=` line starts another file. Its rows load only if its header is the first file's. */
  private checkJoinedHeader(line: Buffer, header: readonly string[]): void {
    const cells = splitRows(line.toString(), this.shape, 1)[0]?.cells ?? [];
    if (cells.length !== header.length || cells.some((cell, i) => cell.trim() !== header[i]?.trim()))
      throw badFile(`record ${this.records}: another file starts here, with other columns`, 'Load the files apart.');
  }

  /** Whether a line stands above the records of a joined file: its `sep=` line, an empty line, or its header. */
  private opensJoinedFile(bytes: Buffer, from: number, end: number, isMarked: boolean): boolean {
    const { header, separator, declaredSeparator } = this.shape;
    const declared =
      end - from <= MAX_SEP_LINE_BYTES ? separatorDeclaredBy(bytes.toString('utf8', from, end + 1)) : undefined;
    if (declared && declared !== (declaredSeparator ?? separator))
      throw badFile(
        `record ${this.records}: another file starts here, with another separator`,
        'Load the files apart.',
      );
    if (declared || isMarked) this.awaitsHeader = header !== undefined;
    if (declared) return true;
    if (!header || !this.awaitsHeader) return false;
    if (end > from) {
      this.checkJoinedHeader(bytes.subarray(from, end), header);
      this.awaitsHeader = false;
    }
    return true;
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
    const { skip, width, startsMidLine, declaredSeparator } = this.shape;
    let [start, copied] = [0, 0];
    for (;;) {
      const isMarked = bytes[start] === BYTE_ORDER_MARK[0] && BYTE_ORDER_MARK.equals(bytes.subarray(start, start + 3));
      const from = isMarked ? start + BYTE_ORDER_MARK.length : start;
      const isRest = startsMidLine === true && this.records === 0;
      const end = isRest ? bytes.indexOf(LF) : this.end(bytes, from);
      if (end < 0 || end - start >= MAX_RECORD_BYTES) break;
      if (isRest) this.fields = REST_OF_LINE;
      if (this.fields === STRAY_QUOTE) this.strayQuotes++;
      this.hasLongRecords ||= end - start > KEPT_BYTES / 2;
      const isBelowHeader = this.records++ >= skip;
      const mayOpenFile = isMarked || this.awaitsHeader || declaredSeparator !== undefined;
      if (isBelowHeader && mayOpenFile && !isRest && this.opensJoinedFile(bytes, from, end, isMarked))
        this.fields = BLANK;
      if (isBelowHeader && (isMarked || this.fields !== width)) {
        this.hasFaults = true;
        pieces.push(
          bytes.subarray(copied, start),
          this.fields === width ? bytes.subarray(from, end) : this.replacement(bytes, from, end),
        );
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

/** Scans a whole file under one escape character. A quote that is never closed makes `strayQuotes` infinite. */
async function quotingUnder(path: string, shape: CsvShape, signal?: AbortSignal): Promise<CsvSifter> {
  const sifter = new CsvSifter({ ...shape, skip: Infinity });
  try {
    for await (const chunk of chunksOf(path)) {
      signal?.throwIfAborted();
      sifter.push(chunk);
    }
    sifter.push();
  } catch (error) {
    if (!failedWith(error, 'bad_copy_file_format')) throw error;
    sifter.strayQuotes = Infinity;
  }
  return sifter;
}

/** Whether a file escapes quotes by backslashes: doubled quotes cannot read it, and this reading drops no backslash. */
export async function escapesByBackslash(path: string, shape: CsvShape, signal?: AbortSignal): Promise<boolean> {
  const standard = await quotingUnder(path, { ...shape, escape: shape.quote }, signal);
  if (standard.strayQuotes === 0) return false;
  const { strayQuotes, backslashes } = await quotingUnder(path, { ...shape, escape: '\\' }, signal);
  if (strayQuotes === 0 && !backslashes.lone) return true;
  // Neither escape character reads every line, and the two give different values for some lines that both read.
  if (strayQuotes < standard.strayQuotes && backslashes.doubled)
    throw badFile(
      'some quotes in the file are escaped by a backslash, and some lines do not read that way',
      `Give its escape character, as in OPTIONS (escape = '\\') or (escape = '"').`,
    );
  return false;
}

/** Rewrites a staged file if it has malformed lines. */
export async function siftCsv(
  path: string,
  shape: CsvShape,
  head?: FileHead,
  signal?: AbortSignal,
): Promise<Pick<CsvSifter, 'hasFaults' | 'hasLongRecords'>> {
  const looking = new CsvSifter(shape);
  for await (const chunk of head?.isWhole ? [head.bytes] : chunksOf(path)) {
    signal?.throwIfAborted();
    looking.push(chunk);
    if (looking.hasFaults) break;
  }
  if (!looking.hasFaults) looking.push();
  if (!looking.hasFaults) return looking;
  const sifter = new CsvSifter(shape);
  async function* sifted(): Chunks {
    for await (const chunk of chunksOf(path)) yield Buffer.concat(sifter.push(chunk));
    yield Buffer.concat(sifter.push());
  }
  await rewrite(path, sifted(), 'the file could not be read', signal);
  return sifter;
}
