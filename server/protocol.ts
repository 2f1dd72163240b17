/** The parts of Postgres's protocol that both ends of it use: `wire/` as a server, and `pg-catalog/` as a client. */

import { BufferReader } from 'pg-protocol/dist/buffer-reader.js';
import { SqlError } from '../parser/error.ts';

export function violation(message: string): SqlError {
  return new SqlError('protocol_violation', message);
}

/** The fields of one message. Reading past its end is the client's fault, and is reported as that. */
export class MessageReader {
  private readonly reader = new BufferReader();
  private offset = 0;

  constructor(private readonly body: Buffer) {}

  private take(length: number): BufferReader {
    if (length < 0 || this.offset + length > this.body.length) throw violation('invalid message format');
    this.reader.setBuffer(this.offset, this.body);
    this.offset += length;
    return this.reader;
  }

  int16(): number {
    return this.take(2).int16();
  }

  int32(): number {
    return this.take(4).int32();
  }

  bytes(length: number): Buffer {
    return this.take(length).bytes(length);
  }

  /** The bytes of a string that ends in a zero. */
  terminated(): Buffer {
    const bytes = this.bytes(this.body.indexOf(0, this.offset) - this.offset);
    this.offset++;
    return bytes;
  }

  string(): string {
    return this.terminated().toString();
  }

  /** A count of up to 65,535, and that many items. */
  list<T>(item: () => T): T[] {
    return Array.from({ length: this.int16() & 0xffff }, item);
  }

  end(): void {
    if (this.offset !== this.body.length) throw violation('invalid message format');
  }
}

export interface ResultColumn {
  readonly name: string;
  readonly oid: number;
  readonly size: number;
  readonly modifier: number;
}

/** DataRow messages. */
export interface RowBatch {
  readonly bytes: Buffer;
  readonly rows: number;
}
