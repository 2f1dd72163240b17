/** Turns a fetched file into one that DuckDB reads without surprises: uncompressed and, if it is text, plain UTF-8. */
import { isUtf8 } from 'node:buffer';
import { createReadStream, createWriteStream } from 'node:fs';
import { open, rename } from 'node:fs/promises';
import { pipeline } from 'node:stream/promises';
import { createGunzip } from 'node:zlib';
import { Decompress } from 'fzstd';
import { messageOf, SqlError } from '../../parser/error.ts';
import type { Format } from '../objects.ts';

type Chunks = AsyncIterable<Buffer>;
type Filter = (chunks: Chunks) => AsyncIterable<Uint8Array | string>;

export const HEAD_BYTES = 256 * 1024;
const CHUNK_BYTES = 2 ** 20;
const [CR, LF] = [13, 10];

/** A fault in the file's contents, which no retry will cure. */
export function badFile(message: string, hint?: string): SqlError {
  return new SqlError('bad_copy_file_format', message, { hint });
}

export async function readHead(path: string): Promise<Buffer> {
  const file = await open(path);
  const { buffer, bytesRead } = await file
    .read(Buffer.allocUnsafe(HEAD_BYTES), 0, HEAD_BYTES, 0)
    .finally(() => file.close());
  return buffer.subarray(0, bytesRead);
}

function chunksOf(path: string): Chunks {
  return createReadStream(path, { highWaterMark: CHUNK_BYTES });
}

async function rewrite(path: string, filter: Filter, fault: string, signal?: AbortSignal): Promise<void> {
  try {
    await pipeline(chunksOf(path), filter, createWriteStream(`${path}.next`), { signal });
  } catch (error) {
    signal?.throwIfAborted();
    if ((error as NodeJS.ErrnoException).syscall)
      throw new SqlError('io_error', `could not stage the file: ${messageOf(error)}`);
    throw badFile(`${fault}: ${messageOf(error)}`);
  }
  await rename(`${path}.next`, path);
}

async function* gunzip(chunks: Chunks): AsyncIterable<Uint8Array> {
  const inflate = createGunzip({ chunkSize: CHUNK_BYTES });
  // An error on either side ends the stream that is being read below.
  pipeline(chunks, inflate).catch(() => {});
  yield* inflate;
}

async function* unzstd(chunks: Chunks): AsyncIterable<Uint8Array> {
  const ready: Uint8Array[] = [];
  const stream = new Decompress((chunk) => ready.push(chunk.slice()));
  for await (const chunk of chunks) {
    stream.push(chunk);
    yield* ready.splice(0);
  }
  stream.push(new Uint8Array(), true);
  yield* ready;
}

function transcode(encoding: string): Filter {
  return async function* (chunks) {
    const decoder = new TextDecoder(encoding, { fatal: true });
    for await (const chunk of chunks) yield decoder.decode(chunk, { stream: true });
    yield decoder.decode();
  };
}

function startsWith(bytes: Buffer, ...prefix: number[]): boolean {
  return prefix.every((byte, i) => bytes[i] === byte);
}

function markedEncoding(head: Buffer): string | undefined {
  if (startsWith(head, 0xef, 0xbb, 0xbf)) return 'utf-8';
  if (startsWith(head, 0xff, 0xfe) || (head[1] === 0 && head[0] !== 0)) return 'utf-16le';
  return startsWith(head, 0xfe, 0xff) || (head[0] === 0 && head[1] !== 0) ? 'utf-16be' : undefined;
}

/** Reads the whole file once, to check its encoding and to see whether any line ends in a carriage return. */
async function inspect(path: string): Promise<{ hasReturns: boolean }> {
  let hasReturns = false;
  let carried: Buffer = Buffer.alloc(0);
  let valid = true;
  for await (const chunk of chunksOf(path)) {
    const bytes = carried.length > 0 ? Buffer.concat([carried, chunk]) : chunk;
    // A chunk may end inside a character, so its last one waits for the next chunk.
    let cut = bytes.length - 1;
    while (cut > 0 && cut > bytes.length - 4 && ((bytes[cut] ?? 0) & 0xc0) === 0x80) cut--;
    if ((bytes[cut] ?? 0) < 0x80) cut = bytes.length;
    valid &&= isUtf8(bytes.subarray(0, cut));
    carried = bytes.subarray(cut);
    hasReturns ||= chunk.includes(CR);
  }
  if (valid && isUtf8(carried)) return { hasReturns };
  throw badFile('the file is not valid UTF-8', "Name its encoding, as in OPTIONS (encoding = 'windows-1252').");
}

/** Makes every record end in a line feed. A line break inside quotes is data, and stays as it is. */
export function unifyLineEnds(
  path: string,
  marks: { separator: string; quote: string; escape: string },
  signal?: AbortSignal,
): Promise<void> {
  const [separator, quote, escaper] = [
    Buffer.from(marks.separator).at(-1),
    marks.quote.charCodeAt(0),
    marks.escape.charCodeAt(0),
  ];
  const filter: Filter = async function* (chunks) {
    let [quoted, escaped, mayOpen, afterReturn] = [false, false, true, false];
    for await (const chunk of chunks) {
      let length = 0;
      for (let byte of chunk) {
        const skip = afterReturn && byte === LF;
        afterReturn = !quoted && byte === CR;
        if (skip) continue;
        if (afterReturn) byte = LF;
        if (escaped) escaped = false;
        else if (byte === quote && (quoted || mayOpen)) [quoted, mayOpen] = [!quoted, true];
        else if (quoted) escaped = byte === escaper;
        else mayOpen = byte === separator || byte === LF || (mayOpen && byte === 32);
        chunk[length++] = byte;
      }
      yield chunk.subarray(0, length);
    }
  };
  return rewrite(path, filter, 'the file could not be read', signal);
}

export async function normalize(path: string, format: Format, signal?: AbortSignal): Promise<{ hasReturns: boolean }> {
  let head = await readHead(path);
  const decompress = startsWith(head, 0x1f, 0x8b)
    ? gunzip
    : startsWith(head, 0x28, 0xb5, 0x2f, 0xfd)
      ? unzstd
      : undefined;
  if (decompress) {
    await rewrite(path, decompress, 'the compressed file is damaged or cut off', signal);
    head = await readHead(path);
  }
  const isParquet = head.toString('latin1', 0, 4) === 'PAR1';
  if (isParquet !== (format.type === 'parquet'))
    throw badFile(isParquet ? `the file is Parquet, not ${format.type.toUpperCase()}` : 'the file is not Parquet');
  if (isParquet) return { hasReturns: false };
  const encoding = markedEncoding(head) ?? format.encoding;
  if (encoding) await rewrite(path, transcode(encoding), `the file is not valid ${encoding}`, signal);
  return inspect(path);
}
