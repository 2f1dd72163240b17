/**
 * Bounds the memory that DuckDB uses without counting it, such as the state of `mode` and `median`. A timer reads the
 * process's resident memory, and stops the statements that have swollen it. DuckDB obeys between two batches of rows.
 */
import { SqlError } from '../../parser/error.ts';

export interface MemoryBounds {
  /** The most bytes that one call may build for one batch of rows. */
  readonly batch: number;
  /** The resident memory that the process must stay under. */
  readonly process: number;
}

const LEAST_BATCH_BYTES = 256e6;
/** What the process may hold beyond the engine's limit, for Node and for all that DuckDB does not count. */
const LEAST_ALLOWANCE_BYTES = 700e6;
/** A statement is not at fault if the process grew by less than this while it ran. */
const BLAMELESS_BYTES = 200e6;
const WATCH_EVERY_MS = 20;
const UNITS = ['bytes', 'KiB', 'MiB', 'GiB', 'TiB', 'PiB'];

/** `limit` is the engine's memory limit as DuckDB shows it, such as `953.6 MiB`. */
export function boundsUnder(limit: string): MemoryBounds {
  const [count, unit = ''] = limit.split(' ');
  const bytes = UNITS.includes(unit) ? Number(count) * 1024 ** UNITS.indexOf(unit) : Infinity;
  return {
    batch: Math.max(LEAST_BATCH_BYTES, bytes / 4),
    process: bytes + Math.max(LEAST_ALLOWANCE_BYTES, bytes / 4),
  };
}

interface WatchedCall {
  readonly stop: (reason: SqlError) => void;
  /** The least resident memory that the timer has seen during the call. */
  least: number;
}

export class MemoryWatch {
  ceiling = Infinity;
  private readonly calls = new Set<WatchedCall>();
  private timer?: NodeJS.Timeout;

  /** Watches one call of the engine, until the function that this gives is called. */
  watch(stop: WatchedCall['stop']): () => void {
    const call = { stop, least: Infinity };
    this.calls.add(call);
    this.timer ??= setInterval(() => this.look(), WATCH_EVERY_MS).unref();
    return () => void this.calls.delete(call);
  }

  private look(): void {
    if (this.calls.size === 0) {
      clearInterval(this.timer);
      this.timer = undefined;
      return;
    }
    const resident = process.memoryUsage.rss();
    for (const call of this.calls) {
      call.least = Math.min(call.least, resident);
      if (resident <= this.ceiling || resident - call.least < BLAMELESS_BYTES) continue;
      this.calls.delete(call);
      const message = `out of memory: the server grew past ${Math.round(this.ceiling / 1e6)} MB while this statement ran`;
      call.stop(new SqlError('out_of_memory', message, { hint: 'Ask for less at once, or raise --memory-limit.' }));
    }
  }
}
