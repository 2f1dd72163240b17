/** A staged file as UTF-8 text. No encoding is guessed: bytes are UTF-8 unless the `encoding` option says otherwise. */

import { isUtf8 } from 'node:buffer';
import { SqlError } from '../../parser/error.ts';
import type { Format } from '../catalog/objects.ts';
import { MAX_RECORD_BYTES, sizeText } from './limits.ts';
import { badFile, CR, chunksOf, type FileHead, LF, passingChunks, rewrite, SPACE, startsWith } from './staging.ts';

export const BYTE_ORDER_MARK = Buffer.from('\ufeff');
const ESCAPED_QUOTE = Buffer.from('\\"');

export interface TextProfile {
  readonly head: FileHead;
  readonly hasReturns: boolean;
  readonly hasQuotes: boolean;
  /** Whether a backslash stands before a quote. */
  readonly hasEscapedQuotes: boolean;
  /** Whether the text still has a byte-order mark, as concatenated files do. */
  readonly hasMarks: boolean;
  readonly longestLine: number;
  /** The last byte that is not white space. */
  readonly lastByte?: number;
}

function undecodable({ encoding = 'UTF-8', dialect, postgres }: Format): SqlError {
  if (postgres) return new SqlError('character_not_in_repertoire', 'invalid byte sequence for encoding "UTF8"');
  const option = dialect ? "(ENCODING 'windows-1251')" : "OPTIONS (encoding = 'windows-1251')";
  return badFile(
    `the file is not valid ${encoding}`,
    `Name its encoding, as in ${option}, or 'windows-1252', 'windows-1250', 'gbk' or 'utf-16'.`,
  );
}

/** The decoder also drops its own encoding's byte-order mark. */
async function* decoded(path: string, format: Format): AsyncIterable<string> {
  const decoder = new TextDecoder(format.encoding, { fatal: true });
  const decode = (chunk?: Buffer): string => {
    try {
      return decoder.decode(chunk, { stream: chunk !== undefined });
    } catch {
      throw undecodable(format);
    }
  };
  for await (const chunk of chunksOf(path)) yield decode(chunk);
  yield decode();
}

/** Reads the whole file once, and fails unless it is UTF-8. */
export async function inspectText(
  path: string,
  head: FileHead,
  format: Format,
  signal?: AbortSignal,
): Promise<TextProfile> {
  const { quote = '"' } = format;
  const text = { head, hasReturns: false, hasQuotes: false, hasEscapedQuotes: false, hasMarks: false, longestLine: 0 };
  let lastByte: number | undefined;
  let [carried, line]: [Buffer, number] = [Buffer.alloc(0), 0];
  for await (const chunk of head.isWhole ? [head.bytes] : passingChunks(path)) {
    signal?.throwIfAborted();
    const bytes = carried.length > 0 ? Buffer.concat([carried, chunk]) : chunk;
    // A chunk may end inside a character or after a backslash, which then waits for the next chunk.
    let cut = bytes.length - 1;
    while (cut > 0 && cut > bytes.length - 4 && ((bytes[cut] ?? 0) & 0xc0) === 0x80) cut--;
    if ((bytes[cut] ?? 0) < 0x80 && bytes[cut] !== ESCAPED_QUOTE[0]) cut = bytes.length;
    if (!isUtf8(bytes.subarray(0, cut))) throw undecodable(format);
    carried = Buffer.from(bytes.subarray(cut));
    text.hasReturns ||= chunk.includes(CR);
    text.hasQuotes ||= quote !== '' && chunk.includes(quote);
    text.hasEscapedQuotes ||= text.hasQuotes && bytes.includes(ESCAPED_QUOTE);
    text.hasMarks ||= bytes.includes(BYTE_ORDER_MARK);
    lastByte = chunk.findLast((byte) => byte > SPACE) ?? lastByte;
    // Only lines that span chunks are measured. No other can be near the limit.
    const first = chunk.indexOf(LF);
    text.longestLine = Math.max(text.longestLine, line + (first < 0 ? chunk.length : first));
    line = first < 0 ? line + chunk.length : chunk.length - chunk.lastIndexOf(LF);
  }
  if (!isUtf8(carried)) throw undecodable(format);
  return { ...text, lastByte };
}

export async function asText(path: string, raw: FileHead, format: Format, signal?: AbortSignal): Promise<TextProfile> {
  const isMarked = startsWith(raw.bytes, ...BYTE_ORDER_MARK);
  const head =
    format.encoding || isMarked
      ? await rewrite(path, decoded(path, format), 'the file could not be read', signal)
      : raw;
  // Some wrong encodings decode without an error, and leave a byte-swapped byte-order mark or zero bytes at the start.
  const isGarbled = isMarked
    ? (format.encoding ?? 'utf-8') !== 'utf-8'
    : head.bytes.subarray(0, 4).includes(0) || head.bytes.toString('utf8', 0, 3) === '\ufffe';
  if (isGarbled) throw undecodable(format);
  return inspectText(path, head, format, signal);
}

export function checkLines({ longestLine }: Pick<TextProfile, 'longestLine'>): void {
  if (longestLine >= MAX_RECORD_BYTES)
    throw badFile(`the file has a line longer than ${sizeText(MAX_RECORD_BYTES)}, the limit for a record`);
}
