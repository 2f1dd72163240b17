/** The files in which the server keeps rows for clients: unread results, and the data of COPY FROM STDIN. */

import { randomUUID } from 'node:crypto';
import { join } from 'node:path';
import type { DiskLimit } from '../../storage/engine/disk-limits.ts';

export interface Spool {
  readonly path: string;
  /** Takes room for bytes that are about to be written, or refuses. */
  reserve(bytes: number): void;
  /** Gives back all of its room. */
  release(): void;
}

export class Spools {
  private total = 0;

  constructor(
    private readonly folder: string,
    private readonly limit: DiskLimit,
  ) {}

  /** The caller makes the file, and removes it. */
  open(): Spool {
    let own = 0;
    return {
      path: join(this.folder, randomUUID()),
      reserve: (bytes) => {
        const refusal = this.limit.refusal(own + bytes, this.total + bytes);
        if (refusal) throw refusal;
        own += bytes;
        this.total += bytes;
      },
      release: () => {
        this.total -= own;
        own = 0;
      },
    };
  }
}
