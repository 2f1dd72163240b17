import { quoteText } from '../parser/quote.ts';
import type { Row } from './engine.ts';
import { META } from './layout.ts';

/** Numbers that never repeat, even after a crash: each block is reserved on disk before any of it is used. */
export class Counter {
  private next = 0;
  private limit = 0;
  private reserving?: Promise<void>;

  constructor(
    private readonly name: string,
    private readonly blockSize: number,
    private readonly run: (sql: string) => Promise<Row[]>,
  ) {}

  async take(): Promise<number> {
    while (this.next >= this.limit) {
      this.reserving ??= this.reserve().finally(() => {
        this.reserving = undefined;
      });
      await this.reserving;
    }
    return this.next++;
  }

  private async reserve(): Promise<void> {
    const mine = `${META.counters} WHERE name = ${quoteText(this.name)}`;
    await this.run(`WITH old AS MATERIALIZED (DELETE FROM ${mine} RETURNING *)
      INSERT INTO ${META.counters} SELECT name, value + ${this.blockSize} FROM old`);
    const [row] = await this.run(`SELECT value FROM ${mine}`);
    this.limit = Number(row?.value);
    this.next = this.limit - this.blockSize;
  }
}
