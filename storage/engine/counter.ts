import { quoteText } from '../../parser/quote.ts';
import { META } from '../layout/layout.ts';
import type { Row } from './engine.ts';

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

  /** Takes `count` consecutive numbers, and returns the first. */
  async take(count = 1): Promise<number> {
    while (this.next + count > this.limit) {
      this.reserving ??= this.reserve(count + this.blockSize).finally(() => {
        this.reserving = undefined;
      });
      await this.reserving;
    }
    this.next += count;
    return this.next - count;
  }

  /** Adds to the stored value, which is 0 if there is none, and gives the sum. */
  private async add(amount: number): Promise<number> {
    const name = quoteText(this.name);
    const [row] =
      await this.run(`WITH old AS MATERIALIZED (DELETE FROM ${META.counters} WHERE name = ${name} RETURNING *)
      INSERT INTO ${META.counters} SELECT ${name}, coalesce(max(value), 0) + ${amount} FROM old RETURNING value`);
    return Number(row?.value);
  }

  private async reserve(amount: number): Promise<void> {
    const limit = await this.add(amount);
    if (limit - amount !== this.limit) this.next = limit - amount;
    this.limit = limit;
  }

  /** Hands back what is reserved and unused, so that an orderly restart leaves no gap. */
  async release(): Promise<void> {
    const unused = this.limit - this.next;
    this.limit = this.next;
    if (unused > 0) await this.add(-unused);
  }
}
