/** The server's messages. They gather until `flush`, so that a whole answer leaves in one packet. */

import type { Duplex } from 'node:stream';
import { Writer } from 'pg-protocol/dist/buffer-writer.js';
import { SqlError } from '../../parser/error.ts';
import type { Notice } from '../execution/context.ts';
import type { ResultColumn } from '../protocol.ts';
import { type Formats, isBinary } from './rows.ts';

const EMPTY = {
  parseComplete: '1',
  bindComplete: '2',
  closeComplete: '3',
  noData: 'n',
  portalSuspended: 's',
  emptyQuery: 'I',
  copyDone: 'c',
} as const;
const STATUS = { idle: 'I', 'in transaction': 'T', failed: 'E' } as const;
const FLUSH_BYTES = 64 * 1024;

/** Drivers prepare the statement again by themselves, if the error names the routine that raises it in Postgres. */
export class StalePlan extends SqlError {
  readonly routine = 'RevalidateCachedQuery';

  constructor() {
    super('feature_not_supported', 'cached plan must not change result type', { hint: 'Prepare the statement again.' });
  }
}

export class Outbox {
  private pending: Buffer[] = [];
  private size = 0;

  /** `socket` is replaced when the connection turns to TLS. */
  constructor(public socket: Duplex) {}

  private put(type: string, fill: (writer: Writer) => unknown = () => {}): void {
    const writer = new Writer();
    fill(writer);
    this.raw(writer.flush(type.charCodeAt(0)));
  }

  raw(bytes: Buffer): void {
    this.pending.push(bytes);
    this.size += bytes.length;
    if (this.size >= FLUSH_BYTES) this.flush();
  }

  flush(): void {
    const [only, second] = this.pending;
    if (only && this.socket.writable) this.socket.write(second ? Buffer.concat(this.pending) : only);
    this.pending = [];
    this.size = 0;
  }

  /** Undefined if the client is keeping up. Otherwise settles once it has, or has gone. */
  backlog(): Promise<void> | undefined {
    const { socket } = this;
    if (!socket.writableNeedDrain) return undefined;
    return new Promise((resolve) => {
      const done = (): void => {
        socket.off('drain', done).off('close', done);
        resolve();
      };
      socket.on('drain', done).on('close', done);
    });
  }

  signal(name: keyof typeof EMPTY): void {
    this.put(EMPTY[name]);
  }

  authentication(code: number, data = ''): void {
    this.put('R', (writer) => writer.addInt32(code).add(Buffer.from(data)));
  }

  /** Tells a newer client that this server speaks 3.0, and which of its protocol options are unknown. */
  negotiateVersion(unknown: readonly string[]): void {
    this.put('v', (writer) =>
      unknown.reduce((w, name) => w.addCString(name), writer.addInt32(3 << 16).addInt32(unknown.length)),
    );
  }

  parameterStatus(name: string, value: string): void {
    this.put('S', (writer) => writer.addCString(name).addCString(value));
  }

  backendKey(processId: number, secret: number): void {
    this.put('K', (writer) => writer.addInt32(processId).addInt32(secret));
  }

  ready(status: keyof typeof STATUS): void {
    this.put('Z', (writer) => writer.addString(STATUS[status]));
    this.flush();
  }

  parameterDescription(oids: readonly number[]): void {
    this.put('t', (writer) => oids.reduce((w, oid) => w.addInt32(oid), writer.addInt16(oids.length)));
  }

  rowDescription(columns: readonly ResultColumn[] | undefined, formats: Formats = []): void {
    if (!columns) {
      this.signal('noData');
      return;
    }
    this.put('T', (writer) => {
      writer.addInt16(columns.length);
      for (const [i, { name, oid, size, modifier }] of columns.entries()) {
        writer
          .addCString(name)
          .addInt32(0)
          .addInt16(0)
          .addInt32(oid)
          .addInt16(size)
          .addInt32(modifier)
          .addInt16(Number(isBinary(formats, i)));
      }
    });
  }

  copyResponse(direction: 'in' | 'out', columns: number, binary: boolean): void {
    const format = Number(binary);
    this.put(direction === 'in' ? 'G' : 'H', (writer) => {
      writer.add(Buffer.of(format)).addInt16(columns);
      for (let i = 0; i < columns; i++) writer.addInt16(format);
    });
    this.flush();
  }

  commandComplete(tag: string): void {
    this.put('C', (writer) => writer.addCString(tag));
  }

  private report(type: string, fields: Readonly<Record<string, string | undefined>>): void {
    this.put(type, (writer) => {
      for (const [code, value] of Object.entries(fields))
        if (value) writer.addString(code).addCString(value.replaceAll('\0', '\ufffd'));
      writer.addCString('');
    });
  }

  notice({ severity, code, message, detail, hint }: Notice): void {
    this.report('N', {
      S: severity,
      V: severity,
      C: code ?? (severity === 'WARNING' ? '01000' : '00000'),
      M: message,
      D: detail,
      H: hint,
    });
  }

  /** `text` is what the client sent. Postgres counts positions in characters, from 1. */
  error(severity: 'ERROR' | 'FATAL', error: SqlError, text?: string): void {
    const {
      code,
      message,
      fields: { detail, hint, at },
    } = error;
    const routine = error instanceof StalePlan ? error.routine : undefined;
    const position =
      at === undefined || text === undefined
        ? undefined
        : String(text.slice(0, at).replace(/[\udc00-\udfff]/g, '').length + 1);
    this.report('E', { S: severity, V: severity, C: code, M: message, D: detail, H: hint, P: position, R: routine });
    this.flush();
  }
}
