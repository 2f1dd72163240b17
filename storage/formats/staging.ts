/** Turns a fetched file into one that DuckDB reads without surprises: uncompressed and, if it is text, plain UTF-8. */

import { isUtf8 } from 'node:buffer';
import { createReadStream, createWriteStream } from 'node:fs';
import { open, rename } from 'node:fs/promises';
import { pipeline } from 'node:stream/promises';
import { createGunzip, createInflate } from 'node:zlib';
import { Decompress } from 'fzstd';
import iconv from 'iconv-lite';
import { diskFull } from '../../parser/engine-error.ts';
import { messageOf, SqlError } from '../../parser/error.ts';
import type { Format } from '../objects.ts';
import { MAX_RECORD_BYTES, maxUnpackedBytes, sizeText } from './limits.ts';

type Chunks = AsyncIterable<Buffer>;
export type Filter = (chunks: Chunks) => AsyncIterable<Uint8Array | string>;

/** The start of a file, which is all of a small one. */
export interface Head {
  readonly bytes: Buffer;
  readonly isWhole: boolean;
}

const HEAD_BYTES = 256 * 1024;
const CHUNK_BYTES = 2 ** 20;
/** zstd can unpack to 30,000 times its size, so it is fed little at a time. */
const ZSTD_SLICE = 4096;
export const [CR, LF] = [13, 10];

/** A fault in the file's contents, which no retry will cure. */
export function badFile(message: string, hint?: string): SqlError {
  return new SqlError('bad_copy_file_format', message, { hint });
}

/** `size` is the file's, where it is known. */
export async function readHead(path: string, size = HEAD_BYTES): Promise<Head> {
  const file = await open(path);
  const room = Math.min(size + 1, HEAD_BYTES);
  const { buffer, bytesRead } = await file.read(Buffer.allocUnsafe(room), 0, room, 0).finally(() => file.close());
  return { bytes: buffer.subarray(0, bytesRead), isWhole: bytesRead < room };
}

export function chunksOf(path: string): Chunks {
  return createReadStream(path, { highWaterMark: CHUNK_BYTES });
}

/** Passes a staged file through a filter, and gives its new head. */
export async function rewrite(path: string, filter: Filter, fault: string, signal?: AbortSignal): Promise<Head> {
  try {
    await pipeline(chunksOf(path), filter, createWriteStream(`${path}.next`), { signal });
  } catch (error) {
    signal?.throwIfAborted();
    if (error instanceof SqlError) throw error;
    if ((error as NodeJS.ErrnoException).syscall)
      throw diskFull(error) ?? new SqlError('io_error', `could not stage the file: ${messageOf(error)}`);
    throw badFile(`${fault}: ${messageOf(error)}`);
  }
  await rename(`${path}.next`, path);
  return readHead(path);
}

function inflating(create: typeof createGunzip): (chunks: Chunks) => AsyncIterable<Uint8Array> {
  return async function* (chunks) {
    const inflate = create({ chunkSize: CHUNK_BYTES });
    // An error on either side ends the stream that is being read below.
    pipeline(chunks, inflate).catch(() => {});
    yield* inflate;
  };
}

async function* unzstd(chunks: Chunks): AsyncIterable<Uint8Array> {
  const ready: Uint8Array[] = [];
  const stream = new Decompress((chunk) => ready.push(chunk.slice()));
  for await (const chunk of chunks) {
    for (let at = 0; at < chunk.length; at += ZSTD_SLICE) {
      stream.push(chunk.subarray(at, at + ZSTD_SLICE));
      yield* ready.splice(0);
    }
  }
  stream.push(new Uint8Array(), true);
  yield* ready;
}

const UNPACKERS = { gzip: inflating(createGunzip), zlib: inflating(createInflate), zstd: unzstd };

function startsWith(bytes: Buffer, ...prefix: number[]): boolean {
  return prefix.every((byte, i) => bytes[i] === byte);
}

function compressionOf(bytes: Buffer, stated: Format['compression']): keyof typeof UNPACKERS | undefined {
  if (startsWith(bytes, 0x1f, 0x8b)) return 'gzip';
  if (startsWith(bytes, 0x28, 0xb5, 0x2f, 0xfd)) return 'zstd';
  // One of zlib's four headers is also text, "x^".
  if (bytes[0] === 0x78 && [0x01, 0x9c, 0xda, ...(stated === 'zlib' ? [0x5e] : [])].includes(bytes[1] ?? 0))
    return 'zlib';
  const start = bytes.toString('latin1', 0, 10);
  if (/^BZh\d1AY&SY/.test(start))
    throw badFile('the file is compressed with bzip2', 'Compress it with gzip or zstd instead.');
  if (start.startsWith('PK\x03\x04'))
    throw badFile('the file is a ZIP archive or an Excel workbook', 'Unpack it, or save it as CSV.');
  return undefined;
}

/** Compression is told from a file's first bytes, whatever its name. */
export async function unpack(path: string, size: number, format: Format, signal?: AbortSignal): Promise<Head> {
  const head = await readHead(path, size);
  const compression = compressionOf(head.bytes, format.compression);
  if (!compression) return head;
  const limit = maxUnpackedBytes(size);
  const filter: Filter = async function* (chunks) {
    let total = 0;
    for await (const chunk of UNPACKERS[compression](chunks)) {
      total += chunk.length;
      if (total > limit)
        throw badFile(
          `the file unpacks to more than ${sizeText(limit)}, the limit for its size`,
          'Store it uncompressed.',
        );
      yield chunk;
    }
  };
  return rewrite(path, filter, 'the compressed file is damaged or cut off', signal);
}

const WESTERN = 'windows-1252';

/** Some releases of Node read Windows-1252 as Latin-1, and so lose the euro sign and curly quotes. */
function decoderFor(encoding: string): (bytes?: Buffer, more?: boolean) => string {
  const decoder = new TextDecoder(encoding, { fatal: true });
  return (bytes, more) =>
    decoder.encoding === WESTERN
      ? iconv.decode(bytes ?? Buffer.alloc(0), WESTERN)
      : decoder.decode(bytes, { stream: more });
}

function transcode(path: string, encoding: string, signal?: AbortSignal): Promise<Head> {
  const decode = decoderFor(encoding);
  const filter: Filter = async function* (chunks) {
    for await (const chunk of chunks) yield decode(chunk, true);
    yield decode();
  };
  return rewrite(path, filter, `the file is not valid ${encoding}`, signal);
}

function markedEncoding(head: Buffer): string | undefined {
  if (startsWith(head, 0xef, 0xbb, 0xbf)) return 'utf-8';
  if (startsWith(head, 0xff, 0xfe) || (head[1] === 0 && head[0] !== 0)) return 'utf-16le';
  return startsWith(head, 0xfe, 0xff) || (head[0] === 0 && head[1] !== 0) ? 'utf-16be' : undefined;
}

/** Western text has accents among plain letters. Other scripts have runs of high bytes, and damaged UTF-8 has its own. */
async function looksWestern(path: string): Promise<boolean> {
  for await (const chunk of chunksOf(path))
    if (/[\xc2-\xdf][\x80-\xbf]|[\x80-\xff]{3}|[\x81\x8d\x8f\x90\x9d]/.test(chunk.toString('latin1'))) return false;
  return true;
}

/** A file's chunks in one buffer, so each is good only until the next. That spares the time of finding fresh memory. */
async function* passingChunks(path: string): Chunks {
  const [file, buffer] = [await open(path), Buffer.allocUnsafe(CHUNK_BYTES)];
  try {
    for (let read = await file.read({ buffer }); read.bytesRead > 0; read = await file.read({ buffer }))
      yield buffer.subarray(0, read.bytesRead);
  } finally {
    await file.close();
  }
}

/** Reads the whole file once. */
async function inspect(
  path: string,
  head: Head,
  quote: string,
  signal?: AbortSignal,
): Promise<Omit<Text, 'head'> & { isText: boolean }> {
  let [isText, hasReturns, hasQuotes, longestLine, line] = [true, false, false, 0, 0];
  let carried: Buffer = Buffer.alloc(0);
  for await (const chunk of head.isWhole ? [head.bytes] : passingChunks(path)) {
    signal?.throwIfAborted();
    const bytes = carried.length > 0 ? Buffer.concat([carried, chunk]) : chunk;
    // A chunk may end inside a character, so its last one waits for the next chunk.
    let cut = bytes.length - 1;
    while (cut > 0 && cut > bytes.length - 4 && ((bytes[cut] ?? 0) & 0xc0) === 0x80) cut--;
    if ((bytes[cut] ?? 0) < 0x80) cut = bytes.length;
    isText &&= isUtf8(bytes.subarray(0, cut));
    carried = Buffer.from(bytes.subarray(cut));
    hasReturns ||= chunk.includes(CR);
    hasQuotes ||= quote !== '' && chunk.includes(quote);
    // Only lines that span chunks are measured. No other can be near the limit.
    const first = chunk.indexOf(LF);
    longestLine = Math.max(longestLine, line + (first < 0 ? chunk.length : first));
    line = first < 0 ? line + chunk.length : chunk.length - chunk.lastIndexOf(LF);
  }
  return { isText: isText && isUtf8(carried), hasReturns, hasQuotes, longestLine };
}

export interface Text {
  readonly head: Head;
  readonly hasReturns: boolean;
  readonly hasQuotes: boolean;
  readonly longestLine: number;
}

export async function asText(path: string, unpacked: Head, format: Format, signal?: AbortSignal): Promise<Text> {
  const encoding = markedEncoding(unpacked.bytes) ?? format.encoding;
  const head = encoding ? await transcode(path, encoding, signal) : unpacked;
  const { isText, ...facts } = await inspect(path, head, format.quote ?? '"', signal);
  if (isText) return { head, ...facts };
  if (format.postgres) throw new SqlError('character_not_in_repertoire', 'invalid byte sequence for encoding "UTF8"');
  if (await looksWestern(path)) return asText(path, head, { ...format, encoding: WESTERN }, signal);
  throw badFile('the file is not valid UTF-8', "Name its encoding, as in OPTIONS (encoding = 'windows-1251').");
}

export function checkLines({ longestLine }: Pick<Text, 'longestLine'>): void {
  if (longestLine >= MAX_RECORD_BYTES)
    throw badFile(`the file has a line longer than ${sizeText(MAX_RECORD_BYTES)}, the limit for a record`);
}
