/**
 * Which part of a local file a pipe has yet to load. A file that has only grown gives what was appended, and one that
 * is still being written gives only its whole lines.
 */
import { createHash } from 'node:crypto';
import { createReadStream } from 'node:fs';
import { open, truncate } from 'node:fs/promises';
import type { Format } from '../../../storage/catalog/objects.ts';
import { compressionOf } from '../../../storage/formats/compression.ts';
import { CHUNK_BYTES, CR, LF, passingChunks, readHead, rewrite } from '../../../storage/formats/staging.ts';
import type { LoadedExtent } from '../../../storage/records/loads.ts';
import type { FilePart } from './inputs.ts';

/** What is known of whoever writes a file: it is at work, it may only be resting, or it is done. */
export type WriterState = 'active' | 'resting' | 'done';

type NewPart =
  /** Nothing can be read until the file changes or its writer is done. */
  | { readonly kind: 'unfinished' }
  /** `extent` covers all that has been read once this part loads. If `appended`, it includes the earlier extent. */
  | {
      readonly kind: 'whole' | 'appended' | 'unchanged';
      readonly extent: LoadedExtent & { readonly bytes: number };
      readonly linesBefore: number;
    };

async function bytesAt(path: string, start: number, end: number): Promise<Buffer> {
  const file = await open(path);
  const { buffer, bytesRead } = await file
    .read(Buffer.alloc(end - start), 0, end - start, start)
    .finally(() => file.close());
  return buffer.subarray(0, bytesRead);
}

/** Where the last line that has its line feed ends. */
async function endOfLines(path: string, size: number): Promise<number> {
  for (let end = size; end > 0; end -= CHUNK_BYTES) {
    const start = Math.max(0, end - CHUNK_BYTES);
    const at = (await bytesAt(path, start, end)).lastIndexOf(LF);
    if (at >= 0) return start + at + 1;
  }
  return 0;
}

/** The digest of the first `end` bytes, and the digest and the lines of the first `split`. */
async function digests(
  path: string,
  split: number,
  end: number,
): Promise<{ whole: string; start: string; lines: number }> {
  const hash = createHash('sha256');
  let [at, lines, start] = [0, 0, ''];
  for await (const all of passingChunks(path)) {
    const chunk = all.subarray(0, end - at);
    const before = chunk.subarray(0, Math.max(0, split - at));
    for (let found = before.indexOf(LF); found >= 0; found = before.indexOf(LF, found + 1)) lines++;
    hash.update(before);
    if (before.length > 0 && at + before.length === split) start = hash.copy().digest('base64');
    hash.update(chunk.subarray(before.length));
    at += chunk.length;
    if (at >= end) break;
  }
  return { whole: hash.digest('base64'), start, lines };
}

/**
 * `path` is a copy of at least `size` bytes. `earlier` is what was loaded under the file's name, if the file may be a
 * continuation of that.
 */
export async function newPartOf(
  path: string,
  size: number,
  writer: WriterState,
  format: Format,
  earlier?: LoadedExtent,
): Promise<NewPart> {
  const { bytes: head } = await readHead(path, 512);
  const isText = !compressionOf(head, format.compression) && head.toString('latin1', 0, 4) !== 'PAR1';
  const hasPlainLines = isText && !format.lineEnd && !format.encoding?.startsWith('utf-16');
  const bytes = writer !== 'active' ? size : hasPlainLines ? await endOfLines(path, size) : 0;
  // In UTF-16, a zero byte may follow the line feed.
  const end = (await bytesAt(path, Math.max(0, bytes - 8), bytes)).toString().replaceAll('\0', '');
  const endsMidLine = isText && !/[\r\n]$/.test(end) && !(format.lineEnd && end.endsWith(format.lineEnd));
  // JSON shows by itself whether its last record is whole.
  const mayBeCut = endsMidLine && !(/^\s*[[{]/.test(head.toString()) && /[}\]]\s*$/.test(end));
  if (bytes === 0 || (writer === 'resting' && mayBeCut)) return { kind: 'unfinished' };
  const split = earlier?.bytes ?? 0;
  const { whole, start, lines } = await digests(path, split, bytes);
  const kind = start !== earlier?.digest ? 'whole' : split < bytes ? 'appended' : 'unchanged';
  if (kind === 'unchanged' && writer === 'active') return { kind: 'unfinished' };
  return {
    kind,
    extent: { digest: whole, bytes, endsMidLine: endsMidLine || undefined },
    linesBefore: isText ? lines : 0,
  };
}

/** Cuts the copy down to the bytes from the end of `earlier`, if that is given, to the end of the part. */
export async function cutTo(
  path: string,
  { extent, linesBefore }: Extract<NewPart, { extent: unknown }>,
  earlier: LoadedExtent | undefined,
  format: Format,
): Promise<FilePart> {
  await truncate(path, extent.bytes);
  if (!earlier?.layout || !earlier.bytes) return { size: extent.bytes };
  const { bytes: head } = await rewrite(
    path,
    createReadStream(path, { start: earlier.bytes }),
    'the file could not be read',
  );
  const first = head.find(Boolean);
  const startsLine = first === CR || first === LF || (format.lineEnd && head.toString().startsWith(format.lineEnd));
  const { layout } = earlier;
  const continues = layout.type === 'csv' ? { ...layout, startsMidLine: earlier.endsMidLine && !startsLine } : layout;
  return { size: extent.bytes - earlier.bytes, continues: { ...continues, linesBefore } };
}
