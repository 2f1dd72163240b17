/** The COPY sub-protocol: rows from the client into a staged file, and results as CopyData messages. */

import { open } from 'node:fs/promises';
import { Writer } from 'pg-protocol/dist/buffer-writer.js';
import { diskFull } from '../../parser/engine-error.ts';
import { messageOf, SqlError } from '../../parser/error.ts';
import type { CopyFormat } from '../../parser/tree/copy.ts';
import { violation } from '../protocol.ts';
import type { Inbox } from './inbox.ts';
import { ByteBuffer } from './rows.ts';
import type { Spool } from './spools.ts';

const WRITE_BYTES = 2 ** 20;

/** Gives the size of the file. A client may split rows across messages as it likes. */
export async function receiveCopy(
  inbox: Inbox,
  spool: Spool,
  signal: AbortSignal,
  asText: (bytes: Buffer, isLast: boolean) => Buffer,
): Promise<number> {
  const file = await open(spool.path, 'w');
  let [pending, waiting, size] = [[] as Buffer[], 0, 0];
  const write = async (isLast: boolean): Promise<void> => {
    const bytes = asText(Buffer.concat(pending), isLast);
    [pending, waiting, size] = [[], 0, size + bytes.length];
    spool.reserve(bytes.length);
    await file.writeFile(bytes).catch((error: unknown) => {
      throw diskFull(error) ?? new SqlError('io_error', `could not stage the data of a COPY: ${messageOf(error)}`);
    });
  };
  try {
    for (let message = await inbox.next(); message?.type !== 'c'; message = await inbox.next()) {
      signal.throwIfAborted();
      if (message?.type === 'f')
        throw new SqlError('query_canceled', `COPY from stdin failed: ${message.body.subarray(0, -1)}`);
      if (!message || !'dHS'.includes(message.type)) throw violation('unexpected message during COPY from stdin');
      pending.push(message.body);
      waiting += message.body.length;
      if (waiting >= WRITE_BYTES) await write(false);
    }
    await write(true);
    return size;
  } finally {
    await file.close();
  }
}

const [COPY_DATA, BACKSLASH, LF] = [0x64, 0x5c, 10];
const LETTERS = { 8: 'b', 9: 't', 10: 'n', 11: 'v', 12: 'f', 13: 'r' };

/** Gives a function from DataRow messages in text to the CopyData messages of the same rows. */
export function copyEncoder({
  csv,
  separator,
  nullText,
  quote,
  escape: escaper,
  quotesAll,
}: CopyFormat): (rows: Buffer) => Buffer {
  const [separates, quotes, escapes, nullBytes] = [
    separator.charCodeAt(0),
    quote.charCodeAt(0),
    escaper.charCodeAt(0),
    Buffer.from(nullText),
  ];
  // By byte: in CSV whether it calls for quotes, and in text what follows its backslash.
  const special = new Uint8Array(256);
  for (const byte of csv ? [separates, quotes, 10, 13] : [separates, BACKSLASH]) special[byte] = byte;
  for (const [byte, letter] of Object.entries(csv ? {} : LETTERS)) special[Number(byte)] = letter.charCodeAt(0);

  const cell = (out: ByteBuffer, rows: Buffer, start: number, end: number): void => {
    let isQuoted =
      csv &&
      (quotesAll ||
        (end - start === nullBytes.length && nullBytes.compare(rows, start, end) === 0) ||
        (end - start === 2 && rows.toString('latin1', start, end) === '\\.'));
    for (let at = start; csv && !isQuoted && at < end; at++) isQuoted = special[rows[at] ?? 0] !== 0;
    if (isQuoted) out.byte(quotes);
    for (let at = start; at < end; at++) {
      const byte = rows[at] ?? 0;
      const letter = csv ? 0 : special[byte];
      if (letter || (isQuoted && (byte === quotes || byte === escapes))) out.byte(csv ? escapes : BACKSLASH);
      out.byte(letter || byte);
    }
    if (isQuoted) out.byte(quotes);
  };

  return (rows) => {
    const out = new ByteBuffer();
    for (let at = 0; at < rows.length; ) {
      const [start, count] = [out.length, rows.readUInt16BE(at + 5)];
      out.reserve(2 * rows.readInt32BE(at + 1) + count * nullBytes.length);
      out.byte(COPY_DATA);
      out.length += 4;
      at += 7;
      for (let column = 0; column < count; column++) {
        const length = rows.readInt32BE(at);
        if (column > 0) out.byte(separates);
        if (length < 0) out.length += nullBytes.copy(out.bytes, out.length);
        else cell(out, rows, at + 4, at + 4 + length);
        at += 4 + Math.max(0, length);
      }
      out.byte(LF);
      out.bytes.writeInt32BE(out.length - start - 1, start + 1);
    }
    return out.bytes.subarray(0, out.length);
  };
}

/** Column names as one DataRow, for a header line. */
export function titleRow(names: readonly string[]): Buffer {
  const writer = names.reduce(
    (w, name) => w.addInt32(Buffer.byteLength(name)).addString(name),
    new Writer().addInt16(names.length),
  );
  return writer.flush('D'.charCodeAt(0));
}
