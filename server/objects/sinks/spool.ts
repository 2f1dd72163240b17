/** Holds a batch's lines between reading and sending them, so that a slow destination keeps no snapshot open. */
import { randomUUID } from 'node:crypto';
import { createReadStream } from 'node:fs';
import { appendFile, rm } from 'node:fs/promises';
import { join } from 'node:path';
import { messageOf, SqlError } from '../../../parser/error.ts';
import { stagingPath } from '../../../storage/engine/engine.ts';

/** How many characters stay in memory. The rest go to a file, which the next start removes if this process dies. */
const MEMORY_LENGTH = 1024 * 1024;

export class Spool {
  private readonly path: string;
  private tail = '';
  private hasFile = false;

  constructor(dataDir: string) {
    this.path = join(stagingPath(dataDir), randomUUID());
  }

  /** No line may hold a newline. */
  async write(lines: readonly string[]): Promise<void> {
    for (const line of lines) {
      this.tail += `${line}\n`;
      if (this.tail.length < MEMORY_LENGTH) continue;
      this.hasFile = true;
      await appendFile(this.path, this.tail, { mode: 0o600 }).catch((error: NodeJS.ErrnoException) => {
        const condition = error.code === 'ENOSPC' ? 'disk_full' : 'io_error';
        throw new SqlError(condition, `could not set the sink's batch aside: ${messageOf(error)}`, {
          hint: 'The data directory needs room for the batch as text.',
        });
      });
      this.tail = '';
    }
  }

  /** All that was written, in pieces that need not end with a line. */
  async *text(): AsyncGenerator<string> {
    if (this.hasFile) yield* createReadStream(this.path, 'utf8');
    if (this.tail) yield this.tail;
  }

  async *lines(): AsyncGenerator<string> {
    let rest = '';
    for await (const piece of this.text()) {
      const lines = piece.split('\n');
      lines[0] = rest + lines[0];
      rest = lines.pop() ?? '';
      yield* lines;
    }
  }

  async discard(): Promise<void> {
    this.tail = '';
    if (this.hasFile) await rm(this.path, { force: true });
  }
}
