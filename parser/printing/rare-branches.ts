/**
 * Some rewrites have a branch that few rows take and that DuckDB needs milliseconds to plan. The printer marks these. A
 * retryable statement first runs with each replaced by an error, and runs again in full if a row raises that error.
 */
import { createHash } from 'node:crypto';
import { LRUCache } from 'lru-cache';
import { SqlError } from '../error.ts';
import { PRIVATE } from '../quote.ts';

/** Gives the SQL to run in place of a statement. */
export type Pruning = (sql: string) => string;

const [START, END] = ['/*rare*/', '/*end*/'];
/** Strings and names are matched so that nothing inside them is taken for a mark. */
const TOKENS = /'[^']*'|"[^"]*"|\/\*(?:rare|end)\*\/|\bTRY\s*\(/gi;
const TAKEN_FOR_MS = 10 * 60_000;

/** The branches that a row has recently taken, in any statement. Leaving them unpruned saves a wasted attempt. */
const taken = new LRUCache<string, true>({ max: 10_000, ttl: TAKEN_FOR_MS });

export const unpruned: Pruning = (sql) => sql;

export function markedAsRare(branch: string): string {
  return START + branch + END;
}

function nameOf(branch: string): string {
  return createHash('sha1')
    .update(branch.replace(/\/\*@\d+\*\//g, ''))
    .digest('hex');
}

/** `choices` records whether each branch is pruned. All copies must agree, or GROUP BY would not match its key. */
function pruned(sql: string, choices: Map<string, boolean>): string {
  if (!sql.includes(START)) return sql;
  let [result, copied, start, depth] = ['', 0, 0, 0];
  for (const { 0: token, index } of sql.matchAll(TOKENS)) {
    // TRY would turn the failure into a NULL.
    if (depth === 0 && /^t/i.test(token)) return sql;
    if (token === START && depth++ === 0) start = index;
    if (token !== END || --depth > 0) continue;
    const name = nameOf(sql.slice(start, index));
    if (!choices.has(name)) choices.set(name, !taken.has(name));
    if (!choices.get(name)) continue;
    result += `${sql.slice(copied, start)}CAST(CAST('${PRIVATE}program_limit_exceeded:${name}' AS BOOLEAN) AS VARCHAR)`;
    copied = index + END.length;
  }
  return result + sql.slice(copied);
}

/** Runs `attempt`, and once more with nothing pruned if it needed a branch. A failed attempt must leave nothing behind. */
export async function prunedFirst<T>(attempt: (prune: Pruning) => Promise<T>): Promise<T> {
  const choices = new Map<string, boolean>();
  try {
    return await attempt((sql) => pruned(sql, choices));
  } catch (error) {
    if (!(error instanceof SqlError && choices.get(error.message))) throw error;
    taken.set(error.message, true);
    return attempt(unpruned);
  }
}
