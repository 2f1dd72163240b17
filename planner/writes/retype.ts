/**
 * Changing a column's type. A row whose value changes gets a new image, as in an UPDATE. History keeps every old value
 * as it was: under the new type if that holds it, and otherwise under its own.
 */

import { present } from '../../parser/error.ts';
import { digitsOf, displayType, isInteger, isPadded, maxLength, PLAIN_DECIMAL } from '../../parser/syntax/types.ts';
import type { Column, DynamicTable, FormerType, Table } from '../../storage/catalog/objects.ts';
import {
  columnName,
  formerColumn,
  historyTable,
  rebuildLive,
  retireRows,
  rewriteColumn,
} from '../../storage/layout/layout.ts';
import { formersSince, storedForms } from '../../storage/layout/past-values.ts';
import { isUnchanged, losslessly } from '../postgres/casts/lossless.ts';
import { dimensions, leafType } from '../postgres/values/dimensions.ts';
import { type Steps, written } from '../relations/steps.ts';

export interface Retype {
  /** The column as it is stored, and as it is to be. */
  readonly old: Column;
  readonly fresh: Column;
  readonly isUtc: boolean;
}

/** Whether a type is meant to hold every value of another. Text holds any value, and plain `numeric` any exact number. */
export function isWidening(from: string, to: string): boolean {
  if (to === 'VARCHAR') return true;
  if (dimensions(from) !== dimensions(to)) return false;
  if (dimensions(from) > 0) return isWidening(leafType(from), leafType(to));
  const [narrow, wide] = [digitsOf(from), digitsOf(to)];
  if (narrow && wide)
    return (
      to === PLAIN_DECIMAL ||
      (narrow.whole <= wide.whole && narrow.scale <= wide.scale && (isInteger(from) || !isInteger(to)))
    );
  if (to === 'DOUBLE') return ['FLOAT', 'SMALLINT', 'INTEGER'].includes(from);
  if (to === 'TIMESTAMP') return from === 'DATE';
  return (maxLength(from) ?? Infinity) <= (maxLength(to) ?? -1) && (isPadded(from) || !isPadded(to));
}

/** Retypes the history, and gives the column with the former types still needed. Values that now fit move back. */
export function* retypeHistory(table: Table | DynamicTable, { old, fresh, isUtc }: Retype): Steps<Column> {
  const [history, own] = [historyTable(table), columnName(old)];
  const forms = storedForms(old).map((form) => ({ ...form, converted: losslessly(form, fresh.type, isUtc) }));
  const latest: FormerType = { generation: old.retyped ?? 0, type: old.type, declared: displayType(old.type) };
  const [unfit] = yield `SELECT ${forms.map(
    ({ name, converted }) => `count(*) FILTER (WHERE ${name} IS NOT NULL AND ${converted} IS NULL) AS ${name}`,
  )} FROM ${history}`;
  const formers = [latest, ...formersSince(old)].map((former, i) => {
    const form = present(forms[i]);
    return { former, ...form, aside: formerColumn(old, former), isNeeded: Number(unfit?.[form.name]) > 0 };
  });
  const set = (name: string, type: string, value: string): string =>
    `ALTER TABLE ${history} ALTER ${name} TYPE ${type} USING ${value}`;
  for (const { name, type, aside, converted, isNeeded } of formers.slice(0, 1))
    if (isNeeded)
      yield `ALTER TABLE ${history} ADD COLUMN ${aside} ${type}; ${set(aside, type, `CASE WHEN ${converted} IS NULL THEN ${name} END`)}`;
  yield set(own, fresh.type, `coalesce(${forms.map(({ converted }) => converted).join(', ')})`);
  for (const { type, aside, isNeeded } of formers.slice(1))
    yield isNeeded
      ? set(aside, type, `CASE WHEN ${own} IS NULL THEN ${aside} END`)
      : `ALTER TABLE ${history} DROP COLUMN ${aside}`;
  const formerTypes = formers.flatMap(({ former, isNeeded }) => (isNeeded ? former : []));
  return { ...fresh, formerTypes: formerTypes.length > 0 ? formerTypes : undefined };
}

/** Gives each live row the `value` that is computed from it, and counts those that changed. `table` has the fresh column. */
export function* retypeRows(
  table: Table,
  { old, fresh, isUtc }: Retype,
  value: string,
  writeId: number,
): Steps<number> {
  const isSame = (name: string): string =>
    isUnchanged({ name: columnName(old), type: old.type }, { name, type: fresh.type }, isUtc);
  const { copy, swap } = rewriteColumn(table, fresh, value, isSame, writeId);
  const changed = yield* written(copy);
  yield swap;
  return changed;
}

/** Retypes a dynamic table before its refresh under a new query. Deletes and counts the rows that do not fit. */
export function* retypeResults(table: DynamicTable, retypes: readonly Retype[], writeId: number): Steps<number> {
  const values = retypes.map(({ old, fresh, isUtc }) => ({
    id: old.id,
    sql: losslessly({ name: columnName(old), type: old.type }, fresh.type, isUtc),
  }));
  const unfit = values.map((each) => `(${columnName(each)} IS NOT NULL AND ${each.sql} IS NULL)`).join(' OR ');
  const deleted = yield* written(retireRows(table, writeId, `WHERE ${unfit}`));
  yield rebuildLive(table, new Map(values.map(({ id, sql }) => [id, sql])));
  return deleted;
}
