/** Reads a volume or a topic for a query: finds its columns, and converts its records to them. */

import { present, SqlError } from '../../parser/error.ts';
import { emptyRows } from '../../parser/printing/printer.ts';
import type { Scan } from '../../parser/tree/copy.ts';
import type { NameScope } from '../../planner/catalog/names.ts';
import { inputShape } from '../../planner/loads/copy.ts';
import { inferredColumn, MAX_INFERRED_COLUMNS } from '../../planner/loads/infer.ts';
import type { ConvertedInput } from '../../planner/loads/load.ts';
import { firstFaults, rejectedRecords } from '../../planner/loads/validate.ts';
import type { ExternalRows } from '../../planner/relations/sources.ts';
import { checkDistinct } from '../../planner/writes/columns.ts';
import type { InputColumn } from '../../storage/catalog/objects.ts';
import type { Connectors } from '../../storage/connectors/connectors.ts';
import { spelling } from '../../storage/formats/field-names.ts';
import { columnNames } from '../../storage/layout/layout.ts';
import type { Store } from '../../storage/transactions/store.ts';
import { Transaction } from '../../storage/transactions/transaction.ts';
import { runSteps } from '../execution/run-steps.ts';
import { type ConversionRequest, type LoadInput, wantedBy } from './loader/inputs.ts';
import type { ScanPlan } from './source.ts';
import { sourceOf } from './sources.ts';

const DECLARE = 'Declare the columns before USING, as in (id bigint, name text) USING JSON.';

export function unknownFieldsNotice(unknown: ReadonlyMap<string, number>): string {
  const shown = [...unknown].slice(0, 10).map(([name, count]) => `"${name.slice(0, 80)}" (${count})`);
  return `no column takes these fields of the input: ${shown.join(', ')}${unknown.size > shown.length ? ', ...' : ''}`;
}

/** The columns that a scan declares, or else those of its first records. It ends the `sampling` transaction. */
export async function scanColumns(plan: ScanPlan, sampling: Transaction): Promise<readonly InputColumn[]> {
  const { scan, fixedColumns } = plan;
  if (fixedColumns) return fixedColumns;
  if (scan.columns) checkDistinct(scan.columns);
  if (scan.columns) return scan.columns.map(({ name, type = 'VARCHAR' }) => ({ name, type }));
  const fields = await plan.sample(sampling).finally(() => sampling.end());
  const names = [...new Set(fields.map(({ name }) => spelling(name)))].filter(Boolean);
  if (names.length === 0 || names.length > MAX_INFERRED_COLUMNS) {
    const cause =
      names.length === 0
        ? 'there is no record to take them from'
        : `there are more than ${MAX_INFERRED_COLUMNS} fields`;
    throw new SqlError('invalid_table_definition', `the columns cannot be inferred: ${cause}`, {
      at: scan.at,
      hint: DECLARE,
    });
  }
  return names.map((name) =>
    inferredColumn(
      name,
      fields.filter((each) => spelling(each.name) === name),
    ),
  );
}

/** Converts all of the input. Unlike a load, a query has nowhere to keep a bad record, and fails on it. */
async function scanRows(
  plan: ScanPlan,
  columns: readonly InputColumn[],
  transaction: Transaction,
  notice: (message: string) => void,
): Promise<string> {
  const isInferred = !plan.scan.columns;
  let request: ConversionRequest = {
    shape: inputShape(columns, false),
    lenient: isInferred,
    infers: isInferred,
    hints: { respellings: new Set() },
    conventions: {},
    tempName: transaction.tempName,
  };
  const convert = async (input: LoadInput): Promise<ConvertedInput> => {
    const converted = await runSteps(transaction, input.convert(request));
    request = { ...request, conventions: converted.conventions };
    return converted;
  };
  const [tables, unknown] = [[] as string[], new Map<string, number>()];
  let passedOver = 0;
  for await (const { result, describe } of plan.batches({ transaction, wanted: wantedBy(request), convert })) {
    tables.push(`SELECT ${columnNames(request.shape.columns)} FROM ${result.name} WHERE reason IS NULL`);
    for (const [field, count] of result.unknown) unknown.set(field, (unknown.get(field) ?? 0) + count);
    if (![...result.counts.values()].some(({ bad }) => bad > 0)) continue;
    for (const [part, { first, rejected }] of await runSteps(
      transaction,
      firstFaults(`(${rejectedRecords(result)})`),
    )) {
      passedOver += rejected;
      const hint = `${isInferred ? `${DECLARE} ` : ''}COPY INTO with ON_ERROR = CONTINUE loads around bad records.`;
      if (passedOver > (plan.tolerated ?? 0))
        throw new SqlError('bad_copy_file_format', `could not read ${describe(first, part)}`, { hint });
    }
  }
  if (passedOver > 0) notice(`${passedOver} bad ${passedOver === 1 ? 'record was' : 'records were'} passed over`);
  if (unknown.size > 0 && isInferred) notice(unknownFieldsNotice(unknown));
  return tables.join(' UNION ALL ') || emptyRows(columns);
}

/** Resolves the scans of one statement, each once. A statement that is only described has no transaction, and reads no rows. */
export function scanResolver(
  store: Store,
  connectors: Connectors,
  names: NameScope,
  transaction: Transaction | undefined,
  notice: (message: string) => void,
): (scan: Scan) => Promise<ExternalRows> {
  const known = new Map<string, ExternalRows>();
  return async (scan) => {
    const key = JSON.stringify(scan);
    const found = known.get(key);
    if (found) return found;
    const plan = sourceOf(scan).plan(scan, names, connectors, transaction ? notice : () => {});
    const columns = await scanColumns(plan, new Transaction(store, { signal: transaction?.signal }));
    let rows: Promise<string> | undefined;
    const read = (): Promise<string> => {
      rows ??= scanRows(plan, columns, present(transaction), notice);
      return rows;
    };
    known.set(key, { columns, read });
    return { columns, read };
  };
}
