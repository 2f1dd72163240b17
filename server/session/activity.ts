/** What one connection is doing, for pg_stat_activity. */
import { tokenize } from '../../parser/syntax/lexer.ts';
import { HIDDEN } from '../../parser/syntax/scans.ts';

const LONGEST_QUERY = 1024;
const MAY_HOLD_SECRETS = /password|secret|token|_key|connection|read_kafka/i;

export interface Activity {
  readonly pid: number;
  readonly user: string;
  readonly address?: string;
  readonly port?: number;
  /** The server's end of the connection. */
  readonly serverAddress?: string;
  readonly serverPort?: number;
  readonly startedAt: number;
  application: string;
  state: 'active' | 'idle' | 'idle in transaction' | 'idle in transaction (aborted)';
  /** The statement that is running, or the last one. */
  query: string;
  /** While the statement runs on Trino: its id there, its state and how far it has come. */
  remote?: string;
  queryAt?: number;
  transactionAt?: number;
  changedAt: number;
  /** Cancels the running statement, or with `terminate` closes the connection. */
  stop(terminate: boolean): void;
}

/** Hides the strings and option values of a statement that may hold a secret. The text must have been parsed. */
export function shownQuery(text: string): string {
  const tokens = MAY_HOLD_SECRETS.test(text) ? tokenize(text) : [];
  const shown = tokens
    .filter(({ kind, start }, i) => start < LONGEST_QUERY && (kind === 'string' || tokens[i - 1]?.value === '='))
    .reduceRight(
      (all, { start, end }) => `${all.slice(0, start)}'${HIDDEN}'${all.slice(end)}`,
      text.slice(0, LONGEST_QUERY),
    );
  // The cut may have split a character.
  return Buffer.from(shown).toString();
}
