/** Runs SQL as the role that is logged in. All that the console shows comes through here. */
import type { Answer, Result } from './answers.ts';
import { StatementError } from './faults.ts';
import { postAsUser } from './login.ts';

/** The server sends at most this many rows of one result. */
export const MOST_ROWS = 1000;

export interface SqlRequest {
  readonly sql: string;
  readonly parameters?: readonly (string | null)[];
}

export type TextRow = Readonly<Record<string, string | undefined>>;

export function run(query: SqlRequest, signal?: AbortSignal): Promise<Answer> {
  return postAsUser('api/sql', query, signal);
}

/** Throws if a statement fails. */
export async function resultsOf(query: SqlRequest, signal?: AbortSignal): Promise<readonly Result[]> {
  const { results, error } = await run(query, signal);
  if (error) throw new StatementError(error);
  return results;
}

/** Returns each row as a record by column name, with undefined for NULL. */
export function rowsIn(result: Result | undefined): TextRow[] {
  return (result?.rows ?? []).map((row) =>
    Object.fromEntries(row.map((value, i) => [result?.columns[i]?.name, value ?? undefined])),
  );
}

export async function rowsOf(query: SqlRequest, signal?: AbortSignal): Promise<TextRow[]> {
  return rowsIn((await resultsOf(query, signal))[0]);
}
