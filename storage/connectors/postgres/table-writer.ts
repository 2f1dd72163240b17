/**
 * Applies staged rows to a table in PostgreSQL, in one transaction. If it refuses them, the range is halved until the
 * rows at fault are found. After any failure the caller closes the connection, which rolls back.
 */
import { pipeline } from 'node:stream/promises';
import { from as copyFrom } from 'pg-copy-streams';
import { present, SqlError } from '../../../parser/error.ts';
import { quoteName, quoteText } from '../../../parser/quote.ts';
import { type PostgresClient, PostgresError } from './client.ts';
import { NO_ROWS, type RowSet, type StagedRow, type StagedRows } from './staged-rows.ts';

/** The SQLSTATEs that blame a row: its values, a constraint, the size of an index entry, or a trigger's RAISE. */
const ROW_FAULT = /^(22|23|54000|P0001)/;
const LOCK_TIMEOUT = '55P03';
/** A unique, foreign or exclusion key may refuse a row only because another row has yet to be applied. */
const ORDER_FAULT = /^23(505|503|P01)/;
/** How many such rows are kept for another try. */
const MOST_POSTPONED = 1000;
/** Without statistics PostgreSQL takes the staged rows for few, and looks up each by the index. */
const FEW_ROWS = 1000;

const WAIT_FOR_ROWS = "SET LOCAL lock_timeout = '10s'";
/** While an ALTER waits for its lock, every new reader and writer of the table waits behind it. */
const WAIT_TO_ALTER = "SET LOCAL lock_timeout = '500ms'";

/**
 * A writer whose client has vanished gives up its lock by the timeouts. A commit must not be lost in a crash once it
 * has been acknowledged, as the sink's position moves then.
 */
const SETTINGS = `${WAIT_FOR_ROWS}; SET LOCAL idle_in_transaction_session_timeout = '60s';
  SET LOCAL tcp_keepalives_idle = 30; SET LOCAL jit = off; SET CONSTRAINTS ALL DEFERRED;
  SELECT set_config('synchronous_commit', 'local', true) WHERE current_setting('synchronous_commit') = 'off'`;

/** Takes a row that PostgreSQL refuses, with its words. It throws to end the transaction. */
export type OnRefusal = (row: StagedRow, reason: string) => void;

interface Refusal {
  readonly n: number;
  readonly error: PostgresError;
}

export class TableWriter {
  private readonly what: string;
  private isSearching = false;

  constructor(
    private readonly client: PostgresClient,
    private readonly rows: StagedRows,
    private readonly signal: AbortSignal | undefined,
  ) {
    this.what = `write to ${rows.target} in PostgreSQL`;
  }

  private run<Row extends object>(sql: string): Promise<Row[]> {
    return this.client.rows<Row>(this.what, sql, this.signal);
  }

  /** The lock makes a writer wait for one from before a crash, whose COMMIT may still be under way. */
  async begin(): Promise<void> {
    await this.run(`BEGIN ISOLATION LEVEL READ COMMITTED; ${SETTINGS};
      SELECT pg_advisory_xact_lock(hashtext('penstock sink'), hashtext(${quoteText(this.rows.target)})); ${this.rows.creation()}`);
  }

  /** Keeps others from dropping, truncating or altering the target. Its readers and writers go on. */
  async holdTarget(): Promise<void> {
    await this.run(`LOCK TABLE ${this.rows.target} IN ROW EXCLUSIVE MODE`);
  }

  /** Runs the statements that create or alter the target. */
  async define(statements: readonly string[]): Promise<void> {
    if (statements.length === 0) return;
    const sql = statements.join('; ');
    const what = `${sql.startsWith('CREATE') ? 'create' : 'alter'} ${this.rows.target} in PostgreSQL`;
    await this.client.rows(what, `${WAIT_TO_ALTER}; ${sql}; ${WAIT_FOR_ROWS}`, this.signal).catch((error: unknown) => {
      if (!(error instanceof PostgresError) || error.condition === 'connection_failure') throw error;
      const hint =
        error.state === LOCK_TIMEOUT
          ? 'A transaction there is using the table. The sink goes on once that has ended.'
          : `Remove that cause, or run this there as a role that may: ${sql}.`;
      throw new SqlError(error.condition, error.message, { detail: error.fields.detail, hint });
    });
  }

  async stage(lines: AsyncIterable<string>): Promise<void> {
    const { client, rows } = this;
    await client.attempt(this.what, this.signal, () =>
      pipeline(lines, client.driver.query(copyFrom(`COPY ${rows.table} FROM STDIN`))),
    );
  }

  /** Gives the error if a row is to blame for it, and then leaves all as it was. Deferred constraints are checked too. */
  private async attempt(sql: string): Promise<PostgresError | undefined> {
    try {
      await this.run(
        `SAVEPOINT attempt; ${sql}; SET CONSTRAINTS ALL IMMEDIATE; SET CONSTRAINTS ALL DEFERRED; RELEASE attempt`,
      );
      return undefined;
    } catch (error) {
      if (!(error instanceof PostgresError && ROW_FAULT.test(error.state))) throw error;
      await this.run('ROLLBACK TO attempt; RELEASE attempt');
      return error;
    }
  }

  /** Runs the statements for each row of the range that can take them, and yields the others. */
  private async *refusals(sqlOf: (chosen: RowSet) => string, low: number, high: number): AsyncGenerator<Refusal> {
    const error = await this.attempt(sqlOf({ low, high }));
    if (!error) return;
    if (!this.isSearching) {
      this.isSearching = true;
      const { table } = this.rows;
      await this.run(
        `CREATE INDEX IF NOT EXISTS ${table.split('.')[1]}_n ON ${table} (n); SET LOCAL enable_nestloop = on`,
      );
      // An error that needs no row, as from a statement's trigger, would otherwise be blamed on every one.
      const lasting = await this.attempt(sqlOf(NO_ROWS));
      if (lasting) throw lasting;
    }
    if (low >= high) return yield { n: low, error };
    const middle = Math.floor((low + high) / 2);
    yield* this.refusals(sqlOf, low, middle);
    yield* this.refusals(sqlOf, middle + 1, high);
  }

  private async report({ n, error }: Refusal, onRefusal: OnRefusal): Promise<void> {
    const row = this.rows.decoded(present((await this.run<StagedRow>(this.rows.row(n)))[0]));
    if (row.isGone === null) return;
    // The target cannot have a key that its type cannot hold, so there is nothing to delete.
    if (row.isGone && /^(22|23514)/.test(error.state) && (await this.attempt(this.rows.keyCheck([n])))) return;
    // The error's detail is left out, as it shows columns of the target that are not ours.
    onRefusal(row, error.message.slice(`could not ${this.what}: `.length));
  }

  /** Has the rows that are not staged deleted too, so that the target ends up with just the staged ones. */
  async dropOthers(onRefusal: OnRefusal): Promise<void> {
    const { rows } = this;
    if (!rows.hasKey) return void (await this.run(`DELETE FROM ${rows.target}`));
    for await (const refusal of this.refusals((chosen) => rows.keyCheck(chosen), rows.first, rows.last)) {
      await this.report(refusal, onRefusal);
      await this.run(`DELETE FROM ${rows.table} WHERE n = ${refusal.n}`);
    }
    // Both sides are read whole, and the statistics of a table that is being filled would mislead.
    await this.run(`ANALYZE ${rows.table} (n, gone, nulls); SET LOCAL enable_nestloop = off`);
    this.isSearching = false;
    for (const { nulls, count } of await this.run<{ nulls: string; count: string }>(rows.surplus())) {
      rows.addGroup({ isGone: true, nulls });
      rows.first -= Number(count);
    }
  }

  async apply(onRefusal: OnRefusal): Promise<void> {
    const { rows } = this;
    if (rows.last < rows.first) return;
    if (rows.last - rows.first >= FEW_ROWS) await this.run(`ANALYZE ${rows.table} (n, gone, nulls)`);
    let postponed: Refusal[] = [];
    const applyRange = async (low: number, high: number): Promise<void> => {
      for await (const refusal of this.refusals((chosen) => rows.application(chosen), low, high))
        if (ORDER_FAULT.test(refusal.error.state) && postponed.length < MOST_POSTPONED) postponed.push(refusal);
        else await this.report(refusal, onRefusal);
    };
    await applyRange(rows.first, rows.last);
    // Each pass goes the other way, so a chain of rows that wait for one another takes two at most.
    for (let before = Infinity; postponed.length > 0 && postponed.length < before; ) {
      const again = postponed.toReversed();
      [before, postponed] = [again.length, []];
      for (const { n } of again) await applyRange(n, n);
    }
    // Rows that swap their values under a deferrable key pass only together, and the search may have parted them.
    if (postponed.length > 1 && !(await this.attempt(rows.application(postponed.map(({ n }) => n))))) return;
    for (const refusal of postponed.toSorted((a, b) => a.n - b.n)) await this.report(refusal, onRefusal);
  }

  /** Runs each kind of statement on no rows, which fails if a privilege or a replica identity is missing. */
  async rehearse(): Promise<void> {
    const { rows } = this;
    const nulls = '0'.repeat(rows.columns.length);
    for (const isGone of rows.hasKey ? [true, false] : [false]) rows.addGroup({ isGone, nulls });
    await this.run(`DELETE FROM ${rows.target} WHERE false; ${rows.application(NO_ROWS)}`);
  }

  /** With `filled`, only the rows that have a value in that column count. */
  async hasRows(filled?: string): Promise<boolean> {
    const condition = filled === undefined ? 'true' : `${quoteName(filled)} IS NOT NULL`;
    return (await this.run(`SELECT FROM ${this.rows.target} WHERE ${condition} LIMIT 1`)).length > 0;
  }

  async commit(): Promise<void> {
    await this.run('COMMIT');
  }
}
