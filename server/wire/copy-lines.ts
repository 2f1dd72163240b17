/**
 * Reads the lines of a COPY FROM STDIN by Postgres's rules, and respells them in the one form that the loader takes:
 * the text format with its defaults. The engine's own reader would skip blank lines and forgive stray separators.
 */
import { SqlError } from '../../parser/error.ts';
import type { CopyFormat } from '../../parser/tree/copy.ts';
import { EMPTY_ESCAPE } from '../../planner/loads/postgres-records.ts';
import { MAX_RECORD_BYTES } from '../../storage/formats/limits.ts';
import { ByteBuffer } from './rows.ts';

const [TAB, LF, CR, DOT, CAPITAL_N, BACKSLASH] = [9, 10, 13, 0x2e, 0x4e, 0x5c];
const RESERVED = [CAPITAL_N, EMPTY_ESCAPE.charCodeAt(1)];
/** By byte, the letter of its escape. */
const LETTERS = Object.assign(new Uint8Array(256), { [TAB]: 0x74, [LF]: 0x6e, [CR]: 0x72, [BACKSLASH]: BACKSLASH });

/** Gives a function from the next bytes of the data to the lines that they complete. */
export function copyLines(
  { csv, header, separator, nullText, quote, escape: escaper }: CopyFormat,
  width: number,
): (bytes: Buffer, isLast: boolean) => Buffer {
  const [separates, quotes, escapes] = [
    separator.charCodeAt(0),
    csv ? quote.charCodeAt(0) : -1,
    csv ? escaper.charCodeAt(0) : -1,
  ];
  const nullBytes = Buffer.from(nullText);
  let [left, line, isOver] = [Buffer.alloc(0) as Buffer, 1, false];
  const malformed = (message: string): SqlError =>
    new SqlError('bad_copy_file_format', message, { detail: `COPY, line ${line}` });
  const put = (out: ByteBuffer, byte: number): void => {
    const letter = LETTERS[byte];
    if (letter) out.byte(BACKSLASH);
    out.byte(letter || byte);
  };

  /** Gives where the next line starts, or undefined if this one is not all there. */
  function respell(data: Buffer, start: number, out: ByteBuffer): number | undefined {
    let [fields, fieldStart, written, inQuotes, wasQuoted] = [1, start, out.length, false, false];
    const lineStart = written;
    for (let at = start; at < data.length; at++) {
      const byte = data[at] as number;
      if (inQuotes) {
        if (byte === escapes && (data[at + 1] === quotes || data[at + 1] === escapes)) put(out, data[++at] as number);
        else if (byte === quotes) inQuotes = false;
        else put(out, byte);
      } else if (byte === separates || byte === LF || byte === CR) {
        const isNull =
          !wasQuoted && at - fieldStart === nullBytes.length && nullBytes.compare(data, fieldStart, at) === 0;
        if (isNull) out.length = written + out.bytes.write('\\N', written);
        if (byte !== separates) {
          if (byte === CR && at + 1 === data.length) return undefined;
          if (byte === CR && data[at + 1] !== LF) throw malformed('literal carriage return found in data');
          const next = at + (byte === CR ? 2 : 1);
          isOver = at - start === 2 && data[start] === BACKSLASH && data[start + 1] === DOT;
          if (isOver || (header && line === 1)) out.length = lineStart;
          else if (fields !== width)
            throw malformed(fields > width ? 'extra data after last expected column' : 'missing data for a column');
          if (!isOver) {
            if (out.length === lineStart) out.length += out.bytes.write(EMPTY_ESCAPE, out.length);
            out.byte(LF);
          }
          return next;
        }
        out.byte(TAB);
        fields++;
        fieldStart = at + 1;
        written = out.length;
        wasQuoted = false;
      } else if (byte === quotes) inQuotes = wasQuoted = true;
      else if (byte !== BACKSLASH || csv) put(out, byte);
      else {
        const escaped = data[++at] ?? 0;
        if (!LETTERS[escaped] && !RESERVED.includes(escaped)) out.byte(BACKSLASH);
        put(out, escaped);
      }
    }
    return undefined;
  }

  return (bytes, isLast) => {
    const joined = Buffer.concat([left, bytes]);
    const data = isLast && joined.length > 0 && joined.at(-1) !== LF ? Buffer.concat([joined, Buffer.of(LF)]) : joined;
    const out = new ByteBuffer();
    out.reserve(3 * data.length + 8);
    let [at, done] = [0, 0];
    while (!isOver && at < data.length) {
      const next = respell(data, at, out);
      if (next === undefined) break;
      [at, done, line] = [next, out.length, line + 1];
    }
    left = data.subarray(isOver ? data.length : at);
    if (left.length > MAX_RECORD_BYTES) throw malformed('a line is longer than the limit for a record');
    if (isLast && left.length > 0)
      throw malformed(csv ? 'unterminated CSV quoted field' : 'the data ends in a backslash');
    return out.bytes.subarray(0, done);
  };
}
