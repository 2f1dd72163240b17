/** The second half of a load: separates good rows from rejects. It reads the table, so it runs in the transaction. */
import { quoteText } from '../../parser/quote.ts';
import { uniqueKeys } from '../../storage/catalog/catalog.ts';
import type { Load, Table } from '../../storage/catalog/objects.ts';
import { columnName, columnNames, insertRows, liveTable } from '../../storage/layout/layout.ts';
import { type Steps, stage, written } from '../relations/steps.ts';
import { newRows } from '../writes/new-rows.ts';
import { type ConvertedInput, numberedRows } from './load.ts';
import { MALFORMED, NO_ROW } from './records.ts';

export interface RecordError {
  readonly record: number;
  readonly column?: string;
  readonly reason: string;
}

export interface PartResult {
  readonly loaded: number;
  readonly rejected: number;
  readonly first?: RecordError;
}

export interface ValidationResult {
  /** A part with no records may be absent. */
  readonly parts: ReadonlyMap<number, PartResult>;
  /** Appends the good rows, and gives their number. */
  readonly insert: (writeId: number) => Steps<number>;
  /** A table of `part`, `record`, `column_name`, `reason`, `raw` and `is_record`, if there are any. */
  readonly rejects?: string;
}

function among(parts: readonly number[]): string {
  return parts.length > 0 ? `part IN (${parts.join(', ')})` : 'false';
}

/**
 * Stages the rows whose key is already in the table, or in an earlier row that loads. The keys are checked in turn, so
 * a row that one key rejects does not cause a later row to be rejected under the next key.
 */
function* repeatedKeys(table: Table, rows: string, tempName: () => string): Steps<string | undefined> {
  let [found, count] = ['', 0];
  const keys = uniqueKeys(table).map(({ name, columnIds }, i) => ({
    columns: columnIds.map((id) => columnName({ id })),
    called: i === 0 && table.key.length > 0 ? 'the primary key' : `unique constraint "${name}"`,
  }));
  const tests = [
    ...keys.map((key) => ({ ...key, test: `SEMI JOIN ${liveTable(table)} USING (${key.columns})` })),
    ...keys.map((key) => ({
      ...key,
      test: `QUALIFY row_number() OVER (PARTITION BY ${key.columns} ORDER BY place) > 1`,
    })),
  ];
  for (const { columns, called, test } of tests) {
    const open = `${rows} AND ${columns.map((name) => `${name} IS NOT NULL`).join(' AND ')}${count > 0 ? ` AND rowid NOT IN (SELECT place FROM ${found})` : ''}`;
    const query = `SELECT place, 'duplicate key (' || concat_ws(', ', ${columns}) || ${quoteText(`) violates ${called}`)} AS repeats
      FROM (FROM (SELECT rowid AS place, ${columns} FROM ${open}) ${test})`;
    if (found) count += yield* written(`INSERT INTO ${found} ${query}`);
    else ({ name: found, rows: count } = yield* stage(tempName, query));
  }
  return count > 0 ? found : undefined;
}

/** The first fault of each rejected record. */
export function rejectedRecords(converted: ConvertedInput, scope = 'true', repeats?: string): string {
  const faulty = `${scope} AND (reason <> ${NO_ROW}${repeats ? ` OR rowid IN (SELECT place FROM ${repeats})` : ''})`;
  const rows = `(${numberedRows(converted, faulty)})${repeats ? ` LEFT JOIN ${repeats} USING (place)` : ''}`;
  return `SELECT part, record, column_name, ${repeats ? 'coalesce(reason, repeats)' : 'reason'} AS reason, raw, NOT starts_with(coalesce(reason, ''), '${MALFORMED}') AS is_record
    FROM ${rows}${converted.numbered ? ' QUALIFY row_number() OVER (PARTITION BY part, record ORDER BY place) = 1' : ''}`;
}

/** For each part, the number of its records in a table of rejects, and the first of them. */
export function* firstFaults(rejects: string): Steps<Map<number, { rejected: number; first: RecordError }>> {
  const rows =
    yield `SELECT part, count(*) AS rejected, min(record) AS record, arg_min_null(column_name, record) AS column_name, arg_min(reason, record) AS reason
    FROM ${rejects} GROUP BY part ORDER BY part`;
  return new Map(
    rows.map((row) => {
      const first = {
        record: Number(row.record),
        column: row.column_name === null ? undefined : String(row.column_name),
        reason: String(row.reason),
      };
      return [Number(row.part), { rejected: Number(row.rejected), first }];
    }),
  );
}

export function describeFault({ record, column, reason }: RecordError): string {
  return `record ${record}${column === undefined ? '' : `, column "${column}"`}: ${reason}`;
}

/**
 * Validates every part, or `only` one. It gives undefined if the parts must be validated and written one at a time,
 * because a key is no duplicate if its first occurrence is in a file that ends up skipped.
 */
export function* validate(
  table: Table,
  converted: ConvertedInput,
  onError: Load['onError'],
  tempName: () => string,
  only?: number,
): Steps<ValidationResult | undefined> {
  const { name } = converted;
  const counts = [...converted.counts].filter(([part]) => (only ?? part) === part);
  const scope = only === undefined ? 'true' : among([only]);
  const faulty = counts.filter(([, { bad }]) => bad > 0).map(([part]) => part);
  const doomed = onError === 'skip_file' ? faulty : [];
  const repeats = yield* repeatedKeys(
    table,
    `${name} WHERE reason IS NULL AND ${scope} AND NOT ${among(doomed)}`,
    tempName,
  );
  if (repeats && onError === 'skip_file' && counts.length > 1) return undefined;
  const result = (parts: ValidationResult['parts'], good: string, rejects?: string): ValidationResult => ({
    parts,
    rejects,
    *insert(writeId) {
      const rows = `SELECT ${columnNames(table.columns)}, rowid AS place FROM ${good}`;
      const isNumbered = table.columns.some(({ numbering }) => numbering);
      return yield* written(
        insertRows(table, writeId, isNumbered ? yield* newRows(table, rows, tempName, ['place']) : rows, 'place'),
      );
    },
  });
  const sound = `${name} AS own WHERE reason IS NULL AND ${scope}`;
  if (faulty.length === 0 && !repeats)
    return result(new Map(counts.map(([part, { good }]) => [part, { loaded: good, rejected: 0 }])), sound);

  const { name: rejects } = yield* stage(tempName, rejectedRecords(converted, scope, repeats));
  const faults = yield* firstFaults(rejects);
  const skipped =
    onError === 'continue' ? counts.flatMap(([part, { isSpoiled }]) => (isSpoiled ? part : [])) : [...faults.keys()];
  // A record that gave several rows loads all of them or none.
  const spared = converted.numbered
    ? `NOT EXISTS (FROM ${rejects} AS bad WHERE bad.part = own.part AND bad.record = own.record)`
    : repeats && `rowid NOT IN (SELECT place FROM ${repeats})`;
  const good = `${sound} AND NOT ${among(skipped)}${spared ? ` AND ${spared}` : ''}`;
  const left = spared
    ? new Map(
        (yield `SELECT part, count(*) AS good FROM ${good} GROUP BY part`).map((row) => [
          Number(row.part),
          Number(row.good),
        ]),
      )
    : undefined;
  const parts = counts.map(([part, count]): [number, PartResult] => [
    part,
    {
      rejected: 0,
      ...faults.get(part),
      loaded: skipped.includes(part) ? 0 : left ? (left.get(part) ?? 0) : count.good,
    },
  ]);
  return result(new Map(parts), good, rejects);
}
