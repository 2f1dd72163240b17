/** Decodes version 1 of PostgreSQL's logical replication messages, and the frames that carry them. */

/** A value as COPY's text format spells it, with one character for each byte. */
export type Field = string;

export const NULL_FIELD = '\\N';
/** Stands for a TOAST value that an update left as it was, which is not sent. No escaped value is spelled so. */
export const UNCHANGED_FIELD = '\\U';

export interface Relation {
  readonly oid: number;
  /** Whether a change has its whole old row, as under REPLICA IDENTITY FULL. */
  readonly isFull: boolean;
  readonly columns: readonly { readonly name: string; readonly typeOid: number; readonly isKey: boolean }[];
}

export type RowChange =
  | { readonly kind: 'insert'; readonly oid: number; readonly row: Field[] }
  /** An update that keeps its key has no `old`, unless the relation is full. */
  | { readonly kind: 'update'; readonly oid: number; readonly old?: Field[]; readonly row: Field[] }
  | { readonly kind: 'delete'; readonly oid: number; readonly old: Field[] };

export type ReplicationMessage =
  | RowChange
  /** `lsn` is where the commit's record starts. `ageMs` is how long ago that was, by the source's own clock. */
  | { readonly kind: 'begin'; readonly xid: number; readonly lsn: bigint; readonly ageMs: number }
  /** `lsn` is where the commit's record ends. */
  | { readonly kind: 'commit'; readonly lsn: bigint }
  | { readonly kind: 'relation'; readonly relation: Relation }
  | { readonly kind: 'truncate'; readonly oids: readonly number[] }
  /** Every transaction that commits before `lsn` has been sent. */
  | { readonly kind: 'keepalive'; readonly lsn: bigint; readonly wantsReply: boolean };

/** A data frame has a letter, two positions and the time of sending before its message. */
const [SENT_AT, MESSAGE_AT] = [17, 25];
const POSTGRES_EPOCH_MS = Date.UTC(2000, 0, 1);
const SPECIAL = /[\\\t\n\r]/;
const ESCAPES: Readonly<Record<string, string>> = { '\\': '\\\\', '\t': '\\t', '\n': '\\n', '\r': '\\r' };

export function readLsn(text: string): bigint {
  const [high, low] = text.split('/');
  return (BigInt(`0x${high}`) << 32n) | BigInt(`0x${low}`);
}

export function printLsn(lsn: bigint): string {
  return `${(lsn >> 32n).toString(16)}/${BigInt.asUintN(32, lsn).toString(16)}`.toUpperCase();
}

/** `bytes` has one character for each byte. */
export function fieldOf(bytes: string): Field {
  return SPECIAL.test(bytes) ? bytes.replace(/[\\\t\n\r]/g, (special) => ESCAPES[special] as string) : bytes;
}

/** The tuples of a change: the old one if it is sent, and the new one. Each follows a letter that tells which it is. */
function readTuples(frame: Buffer, start: number): Field[][] {
  const [bytes, tuples] = [frame.toString('latin1'), [] as Field[][]];
  for (let at = start; at < frame.length; ) {
    const fields: Field[] = new Array(frame.readUInt16BE(at + 1));
    at += 3;
    for (let i = 0; i < fields.length; i++) {
      const form = bytes[at++];
      if (form === 't') {
        const from = at + 4;
        at = from + frame.readInt32BE(at);
        fields[i] = fieldOf(bytes.slice(from, at));
      } else fields[i] = form === 'n' ? NULL_FIELD : UNCHANGED_FIELD;
    }
    tuples.push(fields);
  }
  return tuples;
}

function readRelation(frame: Buffer, start: number): Relation {
  let at = start + 4;
  const name = (): string => {
    const from = at;
    at = frame.indexOf(0, from) + 1;
    return frame.toString('utf8', from, at - 1);
  };
  // The schema's name and the table's come first.
  name();
  name();
  const [identity, length] = [String.fromCharCode(frame.readUInt8(at)), frame.readUInt16BE(at + 1)];
  at += 3;
  const columns = Array.from({ length }, () => {
    const column = { isKey: (frame.readUInt8(at++) & 1) === 1, name: name(), typeOid: frame.readUInt32BE(at) };
    at += 8;
    return column;
  });
  return { oid: frame.readUInt32BE(start), isFull: identity === 'f', columns };
}

/** Gives undefined for the messages that a mirror has no use for: origins and the names of types. */
export function readFrame(frame: Buffer): ReplicationMessage | undefined {
  if (String.fromCharCode(frame.readUInt8(0)) === 'k')
    return { kind: 'keepalive', lsn: frame.readBigUInt64BE(1), wantsReply: frame.readUInt8(17) === 1 };
  const [letter, at] = [String.fromCharCode(frame.readUInt8(MESSAGE_AT)), MESSAGE_AT + 1];
  switch (letter) {
    case 'B': {
      const ageMs = Number(frame.readBigInt64BE(SENT_AT) - frame.readBigInt64BE(at + 8)) / 1000;
      return { kind: 'begin', xid: frame.readUInt32BE(at + 16), lsn: frame.readBigUInt64BE(at), ageMs };
    }
    case 'C':
      return { kind: 'commit', lsn: frame.readBigUInt64BE(at + 9) };
    case 'R':
      return { kind: 'relation', relation: readRelation(frame, at) };
    case 'T': {
      const oids = Array.from({ length: frame.readUInt32BE(at) }, (_, i) => frame.readUInt32BE(at + 5 + 4 * i));
      return { kind: 'truncate', oids };
    }
    case 'I':
    case 'U':
    case 'D': {
      const [oid, [first = [], second]] = [frame.readUInt32BE(at), readTuples(frame, at + 4)];
      if (letter === 'U') return { kind: 'update', oid, old: second && first, row: second ?? first };
      return letter === 'I' ? { kind: 'insert', oid, row: first } : { kind: 'delete', oid, old: first };
    }
    default:
      return undefined;
  }
}

/** The frame that lets the source give up its WAL before `lsn`. It asks for a keep-alive if `wantsReply` is set. */
export function statusFrame(lsn: bigint, wantsReply: boolean): Buffer {
  const frame = Buffer.alloc(34, 'r');
  // The positions that are written, flushed and applied are all the same here.
  for (const at of [1, 9, 17]) frame.writeBigUInt64BE(lsn, at);
  frame.writeBigInt64BE(BigInt(Date.now() - POSTGRES_EPOCH_MS) * 1000n, 25);
  frame.writeUInt8(Number(wantsReply), 33);
  return frame;
}
