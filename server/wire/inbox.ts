/** Splits a socket's bytes into the client's messages. */

import type { Duplex } from 'node:stream';
import { violation } from '../protocol.ts';

const MAX_MESSAGE_BYTES = 256 * 2 ** 20;
/** Until the client is known, it may send only a little. */
export const MAX_STARTUP_BYTES = 10_000;
const READ_AHEAD_BYTES = 2 ** 20;
const TLS_HANDSHAKE = 0x16;

export interface FrontendMessage {
  readonly type: string;
  readonly body: Buffer;
}

export class Inbox {
  private chunks: Buffer[] = [];
  private size = 0;
  private wanted = 0;
  private ended = false;
  private wake?: () => void;
  private readonly ahead: FrontendMessage[] = [];

  constructor(private socket: Duplex) {
    this.attach();
  }

  private readonly take = (chunk: Buffer): void => {
    this.chunks.push(chunk);
    this.size += chunk.length;
    if (this.size >= this.wanted + READ_AHEAD_BYTES) this.socket.pause();
    if (this.size >= this.wanted) this.wake?.();
  };

  private attach(): void {
    this.socket.on('data', this.take).on('close', () => {
      this.ended = true;
      this.wake?.();
    });
  }

  /** Whether the client begins with a TLS handshake. A startup message never starts with that byte: it is too short. */
  async opensWithTls(): Promise<boolean> {
    const first = await this.read(1);
    if (!first) return false;
    this.chunks.unshift(first);
    this.size++;
    return first[0] === TLS_HANDSHAKE;
  }

  /**
   * Switches to TLS. If the client began with the handshake, the buffered bytes are a part of it. Otherwise any
   * buffered bytes are refused, as they are unencrypted and anyone could have injected them.
   */
  switchTo(wrap: () => Duplex, isDirect: boolean): void {
    if (this.size > 0 && !isDirect) throw violation('received unencrypted data after SSL request');
    this.socket.off('data', this.take);
    if (isDirect) this.socket.pause().unshift(Buffer.concat(this.chunks.splice(0)));
    this.size = 0;
    this.socket = wrap();
    this.attach();
  }

  /** Undefined if the client went away first. */
  private async read(length: number): Promise<Buffer | undefined> {
    this.wanted = length;
    while (this.size < length) {
      if (this.ended) return undefined;
      this.socket.resume();
      await new Promise<void>((resolve) => {
        this.wake = resolve;
      });
    }
    this.wanted = 0;
    if ((this.chunks[0]?.length ?? 0) < length) this.chunks = [Buffer.concat(this.chunks)];
    const [first = Buffer.alloc(0)] = this.chunks;
    if (first.length > length) this.chunks[0] = first.subarray(length);
    else this.chunks.shift();
    this.size -= length;
    return first.subarray(0, length);
  }

  /** A length and a body, with no type before them, as the first message has. */
  async untyped(limit: number): Promise<Buffer | undefined> {
    const length = (await this.read(4))?.readInt32BE();
    if (length === undefined) return undefined;
    if (length < 4 || length > limit) throw violation(`invalid message length ${length}; the limit is ${limit} bytes`);
    return this.read(length - 4);
  }

  private async receive(limit: number): Promise<FrontendMessage | undefined> {
    const type = (await this.read(1))?.toString('latin1');
    const body = type === undefined ? undefined : await this.untyped(limit);
    return type === undefined || !body ? undefined : { type, body };
  }

  /** Whether the client has sent more than has been taken. */
  get hasMore(): boolean {
    return this.ahead.length > 0 || this.size > 0;
  }

  async next(limit = MAX_MESSAGE_BYTES): Promise<FrontendMessage | undefined> {
    return this.ahead.shift() ?? this.receive(limit);
  }

  /** The message that `next` would give after `skip` others. */
  async peek(skip = 0): Promise<FrontendMessage | undefined> {
    while (this.ahead.length <= skip) {
      const message = await this.receive(MAX_MESSAGE_BYTES);
      if (!message) return undefined;
      this.ahead.push(message);
    }
    return this.ahead[skip];
  }
}
