/**
 * Runs a COPY INTO's query over converted input. If it fails, the plan's probes pick out the records that it fails on,
 * and bisection finds any that they miss. The rows always come from the query as it was written.
 */
import { messageOf } from '../../../parser/error.ts';
import { emptyRows } from '../../../parser/printing/printer.ts';
import { prunedFirst } from '../../../parser/printing/rare-branches.ts';
import { quoteText } from '../../../parser/quote.ts';
import type { Query } from '../../../parser/tree/query.ts';
import { namedOverflow } from '../../../planner/expressions/overflow.ts';
import type { BoundTransform } from '../../../planner/loads/copy.ts';
import { type ConvertedInput, numberedRows } from '../../../planner/loads/load.ts';
import { NO_ROW, type Records, typedRecords } from '../../../planner/loads/records.ts';
import { rejectedRecords } from '../../../planner/loads/validate.ts';
import type { Column } from '../../../storage/catalog/objects.ts';
import { columnNames } from '../../../storage/layout/layout.ts';
import type { Transaction } from '../../../storage/transactions/transaction.ts';
import { printerFor } from '../../execution/scans/scans.ts';
import { isInputFault } from './inputs.ts';

/** This many of a batch's failing records are run alone, to get the engine's own message for each. */
const EXPLAINED = 10;
/** Once bisection has found this many failures, a failing range is rejected whole. A replay loads its good records. */
const MAX_BISECTED = 500;

class TransformRun {
  /** The tables of the result, and of the `place` and `reason` of each record that fails. */
  readonly output: string;
  readonly failed: string;
  private readonly chosen: string;
  private rows = '';
  private bisected = 0;

  constructor(
    private readonly transaction: Transaction,
    private readonly transform: BoundTransform,
    private readonly input: ConvertedInput,
  ) {
    [this.output, this.failed, this.chosen] = [transaction.tempName(), transaction.tempName(), transaction.tempName()];
  }

  private good(condition: string): string {
    return `SELECT ${columnNames(this.transform.input.columns)}, rowid AS place FROM ${this.input.name} WHERE reason IS NULL AND ${condition}`;
  }

  /** Copies the chosen records to a table. Otherwise the engine could run the query's filters on the others too. */
  private async choose(condition: string): Promise<number> {
    this.rows = `FROM ${this.chosen}`;
    return this.transaction.run(`CREATE OR REPLACE TEMP TABLE ${this.chosen} AS ${this.good(condition)}`);
  }

  /** Gives the engine's message if the input made it fail. */
  private async attempt(into: string, query: Query, condition = 'true'): Promise<string | undefined> {
    const { transaction, transform } = this;
    const print = await printerFor(
      transaction,
      transform.sources.with(transform.slot, { kind: 'supplied', sql: () => this.rows }),
    );
    try {
      const sql = `INSERT INTO ${into} FROM (${print(query)}) WHERE ${condition}`;
      await (transaction.started ? transaction.run(sql) : prunedFirst((prune) => transaction.run(prune(sql))));
      return undefined;
    } catch (error) {
      if (!isInputFault(error) || transaction.failed) throw error;
      return messageOf(await namedOverflow(error, transform.computations))
        .replaceAll('\0', '\\0')
        .slice(0, 500);
    }
  }

  private async bisect(low: bigint, high: bigint): Promise<void> {
    const count = await this.choose(
      `rowid BETWEEN ${low} AND ${high} AND rowid NOT IN (SELECT place FROM ${this.failed})`,
    );
    const message = count > 0 ? await this.attempt(this.output, this.transform.query) : undefined;
    if (message === undefined) return;
    if (count === 1 || this.bisected >= MAX_BISECTED) {
      this.bisected++;
      await this.transaction.run(
        `INSERT INTO ${this.failed} SELECT place, ${quoteText(count === 1 ? message : `the query fails on this record or one near it: ${message}`)} FROM ${this.chosen}`,
      );
      return;
    }
    await this.bisect(low, (low + high) / 2n);
    await this.bisect((low + high) / 2n + 1n, high);
  }

  private async isolateFailures(): Promise<void> {
    const { transaction, transform, failed } = this;
    for (const probe of transform.probes) {
      await this.choose(`rowid NOT IN (SELECT place FROM ${failed})`);
      await this.attempt(failed, probe, 'reason IS NOT NULL');
    }
    const first = transaction.started
      ? []
      : await transaction.rows(
          `DELETE FROM ${failed} WHERE place IN (SELECT DISTINCT place FROM ${failed} ORDER BY 1 LIMIT ${EXPLAINED}) RETURNING place`,
        );
    const places = [...new Set(first.map(({ place }) => BigInt(String(place))))];
    for (const place of places) await this.bisect(place, place);
    // The records that passed alone have their rows by now. A NULL reason keeps them out of the remaining runs.
    if (places.length > 0) await transaction.run(`INSERT INTO ${failed} SELECT unnest([${places.join(', ')}]), NULL`);
    const [range] = await transaction.rows(
      `SELECT coalesce(min(rowid), 0) AS low, coalesce(max(rowid), 0) AS high FROM ${this.input.name}`,
    );
    await this.bisect(BigInt(String(range?.low)), BigInt(String(range?.high)));
  }

  async all(): Promise<void> {
    const { transaction, transform } = this;
    const columns = [
      ...transform.outputs.map(({ type }, i) => ({ name: `f${i}`, type })),
      { name: 'place', type: 'BIGINT' },
    ];
    await transaction.run(
      `CREATE TEMP TABLE ${this.output} AS ${emptyRows(columns)}; CREATE TEMP TABLE ${this.failed} (place BIGINT, reason VARCHAR)`,
    );
    this.rows = this.good('true');
    // Once the transaction has begun, one failure would abort it, so the probes come first.
    if (transaction.started || (await this.attempt(this.output, transform.query)) !== undefined)
      await this.isolateFailures();
  }
}

/** The query's rows as records for `columns`, with the records that gave none because they are faulty. */
export async function transformed(
  transaction: Transaction,
  transform: BoundTransform,
  input: ConvertedInput,
  columns: readonly Column[],
  valueColumn?: string,
): Promise<Records> {
  const run = new TransformRun(transaction, transform, input);
  await run.all();
  const origins = `(SELECT place, part, record, raw, ${valueColumn ? `${valueColumn} IS NULL` : 'false'} AS is_tombstone FROM (${numberedRows(input, 'reason IS NULL')}))`;
  const isEmpty = transform.outputs.map((_, i) => `f${i} IS NULL`).join(' AND ');
  const query = `SELECT *, CASE WHEN ${isEmpty} THEN CASE WHEN is_tombstone THEN ${NO_ROW} ELSE 'the query gives only NULLs for this record' END END AS failure FROM ${run.output} JOIN ${origins} USING (place)
    UNION ALL BY NAME SELECT part, record, raw, reason AS failure FROM ${run.failed} JOIN ${origins} USING (place) WHERE reason IS NOT NULL
    UNION ALL BY NAME SELECT part, record, raw, reason AS failure, column_name AS fault_column FROM (${rejectedRecords(input)})
    ORDER BY part, record, place`;
  const records = typedRecords(
    query,
    transform.outputs,
    transform.outputs.map((_, i) => i),
    columns,
  );
  return { ...records, raw: 'raw', fault: 'failure', numbered: true, isComputed: true };
}
