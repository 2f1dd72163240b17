/**
 * A plan that needs to see results as it goes. It yields SQL and is sent back the rows, so the planner itself does
 * no I/O. Whoever drives it runs every statement in one transaction.
 */
export type Steps<Result> = Generator<string | SerialRequest, Result, readonly Readonly<Record<string, unknown>>[]>;

/** Reserves `count` numbers from a serial column's counter. The answer is one row, with the column `first`. */
interface SerialRequest {
  readonly counter: number;
  readonly count: number;
}

/** Runs statements and gives the number of rows that the last one wrote. */
export function* written(sql: string): Steps<number> {
  const [row] = yield sql;
  return Number(row?.Count ?? 0);
}

interface TempTable {
  readonly name: string;
  readonly rows: number;
}

/** Keeps a query's rows in a temporary table. */
export function* stage(tempName: () => string, query: string): Steps<TempTable> {
  const name = tempName();
  return { name, rows: yield* written(`CREATE TEMP TABLE ${name} AS ${query}`) };
}
