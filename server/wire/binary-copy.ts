/** COPY's binary format: a signature, rows laid out as in a DataRow message, and -1 in place of a row. */
import { Writer } from 'pg-protocol/dist/buffer-writer.js';
import { SqlError } from '../../parser/error.ts';
import type { CopyFormat } from '../../parser/tree/copy.ts';
import type { ResultColumn } from '../protocol.ts';
import { textOfBinary } from './parameters.ts';

const SIGNATURE = Buffer.from('PGCOPY\n\xff\r\n\0', 'latin1');
/** The header, with no flags and no extension. */
const HEADER = Buffer.concat([SIGNATURE, Buffer.alloc(8)]);
const TRAILER = Buffer.of(0xff, 0xff);
const COPY_DATA = 0x64;
const ESCAPES: Readonly<Record<string, string>> = { '\\': '\\\\', '\t': '\\t', '\n': '\\n', '\r': '\\r' };

/** From DataRow messages in binary to CopyData. psycopg expects the header in the first row's message, as Postgres has it. */
export function binaryCopyWriter(): { recode(rows: Buffer): Buffer; trailer(): Buffer } {
  let header = HEADER;
  const headed = (body: Buffer): Buffer => {
    const message = new Writer().add(header).add(body).flush(COPY_DATA);
    header = Buffer.alloc(0);
    return message;
  };
  return {
    recode(rows) {
      for (let at = 0; at < rows.length; at += 1 + rows.readInt32BE(at + 1)) rows[at] = COPY_DATA;
      if (header.length === 0 || rows.length === 0) return rows;
      const second = 1 + rows.readInt32BE(1);
      return Buffer.concat([headed(rows.subarray(5, second)), rows.subarray(second)]);
    },
    trailer: () => headed(TRAILER),
  };
}

function malformed(message: string): SqlError {
  return new SqlError('bad_copy_file_format', message);
}

/** Undefined until all of the header has come. */
function headerEnd(bytes: Buffer): number | undefined {
  if (!SIGNATURE.subarray(0, bytes.length).equals(bytes.subarray(0, SIGNATURE.length)))
    throw malformed('COPY file signature not recognized');
  if (bytes.length < HEADER.length) return undefined;
  if (bytes.readUInt16BE(SIGNATURE.length) !== 0) throw malformed('unrecognized critical flags in COPY file header');
  const end = HEADER.length + bytes.readUInt32BE(HEADER.length - 4);
  return end <= bytes.length ? end : undefined;
}

/** Gives a function from successive pieces of binary data to the same rows in the text format, which the loader reads. */
export function binaryCopyReader(
  columns: readonly ResultColumn[],
  { separator, nullText }: CopyFormat,
): (piece: Buffer, isLast: boolean) => Buffer {
  let bytes: Buffer = Buffer.alloc(0);
  let stage: 'header' | 'rows' | 'ended' = 'header';

  /** Undefined until all of the row has come. */
  const rowAt = (start: number): { line: string; end: number } | undefined => {
    const cells: string[] = [];
    let end = start + 2;
    for (const { oid } of columns) {
      if (end + 4 > bytes.length) return undefined;
      const length = bytes.readInt32BE(end);
      if (length < -1) throw malformed('invalid field size');
      end += 4 + Math.max(0, length);
      if (end > bytes.length) return undefined;
      const value = length < 0 ? undefined : textOfBinary(bytes.subarray(end - length, end), oid);
      cells.push(value?.replace(/[\\\t\n\r]/g, (special) => ESCAPES[special] ?? special) ?? nullText);
    }
    return { line: `${cells.join(separator)}\n`, end };
  };

  return (piece, isLast) => {
    bytes = Buffer.concat([bytes, piece]);
    let [at, lines] = [0, ''];
    const start = stage === 'header' ? headerEnd(bytes) : undefined;
    if (start !== undefined) [at, stage] = [start, 'rows'];
    while (stage === 'rows' && at + 2 <= bytes.length) {
      const count = bytes.readInt16BE(at);
      if (count === -1) stage = 'ended';
      else if (count !== columns.length) throw malformed(`row field count is ${count}, expected ${columns.length}`);
      const row = count === -1 ? { line: '', end: at + 2 } : rowAt(at);
      if (!row) break;
      [at, lines] = [row.end, lines + row.line];
    }
    bytes = bytes.subarray(at);
    if (stage === 'ended' && bytes.length > 0) throw malformed('received copy data after EOF marker');
    if (isLast && (stage === 'header' || bytes.length > 0)) throw malformed('unexpected EOF in COPY data');
    return Buffer.from(lines);
  };
}
