/** Unpacks a staged file. Every byte of it must belong to a compressed stream, so that no part is dropped unread. */

import { createReadStream } from 'node:fs';
import { pipeline } from 'node:stream/promises';
import { createGunzip, createInflate } from 'node:zlib';
import { Decompress } from 'fzstd';
import type { Format } from '../catalog/objects.ts';
import { maxUnpackedBytes, sizeText } from './limits.ts';
import { badFile, CHUNK_BYTES, chunksOf, type FileHead, readHead, rewrite, startsWith } from './staging.ts';

type Unpacker = (path: string, size: number) => AsyncIterable<Uint8Array>;

/** zstd can unpack to 30,000 times its size, so it is fed little at a time. */
const ZSTD_SLICE = 4096;
const LATER_STREAM_CHUNK_BYTES = 16 * 1024;

/** Tape and block devices pad a file with zeros. */
async function isPadding(path: string, start: number): Promise<boolean> {
  for await (const chunk of createReadStream(path, { start })) if ((chunk as Buffer).some(Boolean)) return false;
  return true;
}

/** zlib ignores whatever follows the end of a stream, so the rest of the file is inflated as a further stream. */
function inflating(create: typeof createGunzip): Unpacker {
  return async function* (path, size) {
    for (let start = 0; start < size && !(start > 0 && (await isPadding(path, start))); ) {
      const chunkSize = start === 0 ? CHUNK_BYTES : LATER_STREAM_CHUNK_BYTES;
      const inflate = create({ chunkSize });
      // An error on either side ends the stream that is being read below.
      pipeline(createReadStream(path, { start, highWaterMark: chunkSize }), inflate).catch(() => {});
      yield* inflate;
      start += inflate.bytesWritten;
    }
  };
}

async function* unzstd(path: string): AsyncIterable<Uint8Array> {
  const ready: Uint8Array[] = [];
  const stream = new Decompress((chunk) => ready.push(chunk.slice()));
  for await (const chunk of chunksOf(path)) {
    for (let at = 0; at < chunk.length; at += ZSTD_SLICE) {
      stream.push(chunk.subarray(at, at + ZSTD_SLICE));
      yield* ready.splice(0);
    }
  }
  stream.push(new Uint8Array(), true);
  yield* ready;
}

const UNPACKERS = { gzip: inflating(createGunzip), zlib: inflating(createInflate), zstd: unzstd };

/** Compression is told from a file's first bytes, whatever its name. */
export function compressionOf(bytes: Buffer, stated: Format['compression']): keyof typeof UNPACKERS | undefined {
  if (startsWith(bytes, 0x1f, 0x8b)) return 'gzip';
  // The second magic number is that of a skippable frame, which pzstd writes first.
  if (startsWith(bytes, 0x28, 0xb5, 0x2f, 0xfd) || startsWith(bytes, 0x50, 0x2a, 0x4d, 0x18)) return 'zstd';
  // One of zlib's four headers is also text, "x^".
  const levels = [0x01, 0x9c, 0xda, ...(stated === 'zlib' ? [0x5e] : [])];
  return bytes[0] === 0x78 && levels.includes(bytes[1] ?? 0) ? 'zlib' : undefined;
}

function refuseArchive(head: FileHead): FileHead {
  const start = head.bytes.toString('latin1', 0, 265);
  if (/^BZh\d1AY&SY/.test(start))
    throw badFile('the file is compressed with bzip2', 'Compress it with gzip or zstd instead.');
  if (start.startsWith('PK\x03\x04'))
    throw badFile('the file is a ZIP archive or an Excel workbook', 'Unpack it, or save it as CSV.');
  if (start.startsWith('\0ustar', 256)) throw badFile('the file is a tar archive', 'Unpack it.');
  if (compressionOf(head.bytes, undefined)) throw badFile('the file is compressed twice', 'Unpack it once.');
  return head;
}

export async function unpack(path: string, size: number, format: Format, signal?: AbortSignal): Promise<FileHead> {
  const head = await readHead(path, size);
  const compression = compressionOf(head.bytes, format.compression);
  if (!compression) return refuseArchive(head);
  const limit = maxUnpackedBytes(size);
  const chunks = UNPACKERS[compression](path, size);
  async function* unpacked(): AsyncIterable<Uint8Array> {
    let total = 0;
    for await (const chunk of chunks) {
      total += chunk.length;
      if (total > limit)
        throw badFile(
          `the file unpacks to more than ${sizeText(limit)}, the limit for its size`,
          'Store it uncompressed.',
        );
      yield chunk;
    }
  }
  return refuseArchive(await rewrite(path, unpacked(), 'the compressed file is damaged or cut off', signal));
}
