/**
 * DuckDB does not count the strings and lists that a function builds against its memory limit, and cannot be interrupted
 * while it builds them. So a call that can build large ones first passes their sizes to this function. DuckDB hands it
 * all rows of a batch together, which lets it add up what no expression in SQL can.
 */
import { BOOLEAN, DOUBLE, DuckDBScalarFunction, UBIGINT } from '@duckdb/node-api';
import { SIZE_CHECK } from '../quote.ts';

export interface SizeLimits {
  /** The most bytes that one call may build for one batch of rows. */
  readonly batch: number;
  /** The resident memory that the process must stay under. */
  readonly process: number;
}

/** A smaller batch is let through however much memory is in use, so that one large statement does not fail the rest. */
const NEGLIGIBLE_BYTES = 256_000;

/** The scratch database has no limits of its own, and follows those that the engine gave last. */
let current: SizeLimits = { batch: 256e6, process: Infinity };

function refusal(bytes: number, rows: number): string | undefined {
  const megabytes = (count: number): string => `${Math.ceil(count / 1e6)} MB`;
  const what = `${rows === 1 ? 'a value' : `the values of ${rows} rows`} would take ${megabytes(bytes)}`;
  if (bytes > current.batch) return `${what}, and the limit is ${megabytes(current.batch)}`;
  const isTight = bytes > NEGLIGIBLE_BYTES && process.memoryUsage.rss() + bytes > current.process;
  return isTight ? `${what}, which is more memory than the server has left` : undefined;
}

/** Gives true or fails. Its second argument only makes DuckDB pass every row, and not one for all that are alike. */
export function sizeCheck(limits: SizeLimits = current): DuckDBScalarFunction {
  current = limits;
  return DuckDBScalarFunction.create({
    name: SIZE_CHECK,
    parameterTypes: [DOUBLE, UBIGINT],
    returnType: BOOLEAN,
    specialHandling: true,
    mainFunction(info, input, output): void {
      const sizes = input.getColumnVector(0);
      let bytes = 0;
      for (let row = 0; row < input.rowCount; row++) {
        bytes += Math.max(Number(sizes.getItem(row)) || 0, 0);
        output.setItem(row, true);
      }
      output.flush();
      const message = refusal(bytes, input.rowCount);
      if (message) info.setError(`${SIZE_CHECK}:${message}`);
    },
  });
}
