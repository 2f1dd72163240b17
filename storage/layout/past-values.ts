/**
 * Reads a table's history across changes to its columns. A retype converts an old value only if nothing of it is lost.
 * Any other stays under its former type, and reading it as the present type is an error.
 */
import { SqlError } from '../../parser/error.ts';
import { quoteText, raise } from '../../parser/quote.ts';
import type { Column, CommitStamp, FormerType, StoredTable } from '../catalog/objects.ts';
import { columnName, formerColumn } from './layout.ts';

function isAfter(until: CommitStamp | undefined, version: number): boolean {
  return (until?.version ?? Infinity) > version;
}

/** The former types whose values a reader can meet at a version, or in the changes since. */
export function formersSince(column: Column, version = -1): FormerType[] {
  return (column.formerTypes ?? []).filter(({ until }) => isAfter(until, version));
}

/** The physical columns that hold a column's value in an old image, its own first. At most one is not NULL. */
export function storedForms(column: Column, version?: number): Pick<Column, 'name' | 'type'>[] {
  return [
    { name: columnName(column), type: column.type },
    ...formersSince(column, version).map((former) => ({ name: formerColumn(column, former), type: former.type })),
  ];
}

/** SQL over `storedForms` for the value under the present type. It fails for a value that the type cannot hold. */
export function presentValue(column: Column): string {
  const cases = formersSince(column).map((former) => {
    const message = `column "${column.name}" had a value that its present type cannot hold: change it back to ${former.declared} to read or restore it`;
    return `WHEN ${formerColumn(column, former)} IS NOT NULL THEN ${raise('feature_not_supported', quoteText(message))}`;
  });
  return cases.length > 0 ? `CASE ${cases.join(' ')} ELSE ${columnName(column)} END` : columnName(column);
}

/** Returns the reason if the values that a column's name had at a version can no longer be read. */
function whyGone(table: StoredTable, column: Column, version: number): string | undefined {
  const subject = `column "${column.name}" of "${table.name}" cannot be read as of version ${version}`;
  if (column.rewrittenUntil && isAfter(column.rewrittenUntil, version))
    return `${subject}: an earlier release of Penstock overwrote its history when it changed its type`;
  return table.droppedColumns?.some(({ name, until }) => name === column.name && isAfter(until, version))
    ? `${subject}: the column of that name has been dropped since. Rename the new one to read or restore the rest`
    : undefined;
}

/** SQL for a column of the rows at a version, or of the changes since. It fails only if the query uses the column. */
export function valueAt(table: StoredTable, column: Column, version: number, value = columnName(column)): string {
  const fault = whyGone(table, column, version);
  return fault ? `CAST(${raise('feature_not_supported', quoteText(fault))} AS ${column.type})` : value;
}

/** Throws unless every column can be read as of `version`. Work that copies whole rows from the past needs that. */
export function requireWholeRows(table: StoredTable, version: number): void {
  const [fault] = table.columns.flatMap((column) => whyGone(table, column, version) ?? []);
  if (fault) throw new SqlError('feature_not_supported', fault);
}

/** Whether every value that the table had at a version is sure to be readable under its present columns. */
export function fitsPresentColumns(table: StoredTable, version: number): boolean {
  return table.columns.every((each) => formersSince(each, version).length === 0 && !whyGone(table, each, version));
}

/** The columns that were added since a version, and whose rows were then given values by a write. */
export function absentAt({ columns }: StoredTable, version: number): Column[] {
  return columns.filter(({ absent }) => absent && isAfter(absent.until, version));
}

function periodsOf({ columns, droppedColumns = [] }: StoredTable): { readonly until?: CommitStamp }[] {
  return [...columns.flatMap(({ formerTypes = [], absent = [] }) => [formerTypes, absent].flat()), ...droppedColumns];
}

/** The commits that retyped, added or dropped a column in a way that affects history. They may have written no row. */
export function columnChanges(table: StoredTable): CommitStamp[] {
  const stamps = [...table.columns.map((each) => each.rewrittenUntil), ...periodsOf(table).map((each) => each.until)];
  return stamps.filter((stamp) => stamp !== undefined);
}

/** Stamps a transaction's column changes with its commit, whose version is not known until it commits. */
export function stamped<T extends StoredTable>(table: T, commit: CommitStamp): T {
  if (periodsOf(table).every(({ until }) => until)) return table;
  const dated = <P extends { readonly until?: CommitStamp }>(period: P): P => ({
    ...period,
    until: period.until ?? commit,
  });
  const columns = table.columns.map((column) => ({
    ...column,
    formerTypes: column.formerTypes?.map(dated),
    absent: column.absent && dated(column.absent),
  }));
  return { ...table, columns, droppedColumns: table.droppedColumns?.map(dated) };
}
