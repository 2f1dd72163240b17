/** The SQL that turns an upsert's converted records into ordered changes, and those into whole rows. */

import { present } from '../../parser/error.ts';
import { quoteText } from '../../parser/quote.ts';
import { JSONB, printType, readType } from '../../parser/syntax/types.ts';
import { columnById } from '../../storage/catalog/catalog.ts';
import type { Column, Table } from '../../storage/catalog/objects.ts';
import { columnName, columnNames } from '../../storage/layout/layout.ts';
import { sameRows } from '../expressions/equality.ts';
import { type Steps, stage } from '../relations/steps.ts';
import type { ChangeAction, KeptColumns, RowChanges } from './changes.ts';
import { type ConvertedInput, numberedRows } from './load.ts';
import { NO_ROW } from './records.ts';
import { when } from './text-sql.ts';
import { sourcesOfUnchanged } from './unchanged-values.ts';

export const NOT_NULL = "'null value violates not-null constraint'";
const LOST_DELETE =
  "'the query gives no row for this delete, which has only its key; let its WHERE pass the records whose other fields are NULL'";

export function primaryKey({ key }: Table): string {
  return columnNames(key.map((id) => ({ id })));
}

/** SQL for the name of the first of these columns that is NULL. */
export function firstNull(columns: readonly Column[]): string {
  const cases = columns.map((column) => `WHEN ${columnName(column)} IS NULL THEN ${quoteText(column.name)}`);
  return cases.length > 0 ? `CASE ${cases.join(' ')} END` : 'CAST(NULL AS VARCHAR)';
}

function withActions(table: Table, converted: ConvertedInput, { actions, kept, mayLoseDeletes }: RowChanges): string {
  const faults = kept.flatMap((each, i) =>
    'fault' in each ? `WHEN unchanged = ${i} THEN ${quoteText(each.fault)}` : [],
  );
  const keyNames = table.key.map((id) => quoteText(columnById(table, id).name));
  // A delete needs only its key, so a fault in another of its columns is none.
  const reason = `CASE WHEN action = 'truncate' THEN NULL ${faults.join(' ')}
    WHEN position IS NULL THEN ${mayLoseDeletes ? `CASE WHEN action IN ('delete', 'tombstone') THEN ${LOST_DELETE} ELSE ${NO_ROW} END` : NO_ROW}
    WHEN action <> 'upsert' AND column_name NOT IN (${keyNames}) THEN NULL ELSE reason END`;
  return `SELECT ${columnNames(table.columns)}, part, entry, coalesce(record, entry) AS record, coalesce(action, 'upsert') AS action, unchanged, key_change, is_partial,
      column_name, ${reason} AS reason, raw, row_number() OVER (ORDER BY part, entry, position) AS place
    FROM (SELECT * RENAME (record AS entry, place AS position) FROM (${numberedRows(converted, 'true')})) FULL JOIN ${actions} USING (part, entry)`;
}

/**
 * A query of the table's columns, `part`, `record`, `place`, `action`, `column_name`, `reason` and `raw`, and with `changes`
 * also `entry`, `unchanged`, `key_change` and `is_partial`. `place` gives the order. A change with no `reason` has a whole key, or is a truncate.
 */
export function orderedChanges(table: Table, converted: ConvertedInput, changes: RowChanges | undefined): string {
  const rows = changes
    ? withActions(table, converted, changes)
    : `SELECT *, 'upsert' AS action FROM (${numberedRows(converted, 'true')})`;
  const nullKey = when(
    "reason IS NULL AND action <> 'truncate'",
    firstNull(table.key.map((id) => columnById(table, id))),
  );
  const reason = `CASE WHEN null_key IS NULL THEN reason WHEN action = 'upsert' THEN ${NOT_NULL} ELSE 'the delete has no value for this column of the primary key' END`;
  return `SELECT * REPLACE (coalesce(null_key, column_name) AS column_name, ${reason} AS reason) FROM (SELECT *, ${nullKey} AS null_key FROM (${rows}))
    WHERE reason IS DISTINCT FROM ${NO_ROW} AND (action <> 'vacate' OR (reason IS NULL AND null_key IS NULL))`;
}

function columnsIn(kept: KeptColumns | undefined): readonly number[] {
  return kept && !('fault' in kept) ? kept : [];
}

/** A query of numbers, which reach the engine as one string. The rows must be equally long. */
function numberRows(names: readonly string[], rows: readonly (readonly number[])[]): string {
  const values = names.map((name, i) => `CAST(split_part(line, ' ', ${i + 1}) AS BIGINT) AS ${name}`);
  return `SELECT ${values.join(', ')} FROM (SELECT unnest(string_split('${rows.map((row) => row.join(' ')).join(',')}', ',')) AS line) WHERE line <> ''`;
}

/**
 * Fills in the values that `changes` left out, from each other or from `held`: the table's rows, with places below zero.
 * `unknown` is a query of the `place` and `column_name` of each change for which there is no such value.
 */
export function* withUnchanged(
  table: Table,
  changes: string,
  held: string,
  kept: readonly KeptColumns[],
  tempName: () => string,
): Steps<{ rows: string; unknown?: string }> {
  const ids = [...new Set(kept.flatMap(columnsIn))];
  if (ids.length === 0) return { rows: changes };
  const key = primaryKey(table);
  const moves = `SELECT key_change FROM (${changes}) WHERE unchanged IS NOT NULL`;
  const found =
    yield `SELECT own.place, action, unchanged, key_change, held.place AS held, dense_rank() OVER (ORDER BY ${key}) AS key
    FROM (FROM (${changes}) QUALIFY bool_or(unchanged IS NOT NULL OR action = 'truncate' OR key_change IN (${moves})) OVER (PARTITION BY ${key})) AS own
    LEFT JOIN ${held} AS held USING (${key}) ORDER BY own.place`;
  const { sourced, unknown } = sourcesOfUnchanged(
    found.map((row) => ({
      place: Number(row.place),
      action: row.action as ChangeAction,
      key: Number(row.key),
      held: row.held === null ? undefined : Number(row.held),
      kept: row.unchanged === null ? [] : columnsIn(kept[Number(row.unchanged)]),
      keyChange: row.key_change === null ? undefined : String(row.key_change),
    })),
  );
  if (unknown.length > 0) {
    const names = ids.map((id) => `WHEN ${id} THEN ${quoteText(columnById(table, id).name)}`);
    const places = unknown.map(({ place, kept }) => [place, present(kept[0])]);
    return {
      rows: changes,
      unknown: `SELECT place, CASE id ${names.join(' ')} END AS column_name FROM (${numberRows(['place', 'id'], places)})`,
    };
  }
  const links = yield* stage(
    tempName,
    numberRows(
      ['place', ...ids.map((id) => `from${id}`)],
      sourced.map(({ place, sources }) => [place, ...ids.map((id) => sources.get(id) ?? place)]),
    ),
  );
  const joins = ids.map((id) => {
    const values = `SELECT place, ${columnName({ id })}`;
    return `JOIN (${values} FROM (${changes}) UNION ALL ${values} FROM ${held}) AS source${id} ON source${id}.place = coalesce(from${id}, own.place)`;
  });
  const taken = ids.map((id) => `source${id}.${columnName({ id })} AS ${columnName({ id })}`);
  return {
    rows: `SELECT own.* REPLACE (${taken.join(', ')}) FROM (${changes}) AS own LEFT JOIN ${links.name} AS links ON links.place = own.place ${joins.join(' ')}`,
  };
}

/** Debezium has a placeholder for arrays of these types alone. For any other unchanged large array, it sends NULL. */
const WITH_PLACEHOLDER = new Set(['INTEGER', 'BIGINT', 'DATE', 'UUID', 'VARCHAR', 'BLOB', 'JSON', JSONB]);
/** PostgreSQL moves the largest values out of a row until it is this small. An item is taken to need at most 16 bytes. */
const TOAST_BYTES = 2000;
const ITEM_BYTES = 16;

export function mayBeNulled({ type }: Column): boolean {
  const read = readType(type);
  return read.kind === 'list' && !WITH_PLACEHOLDER.has(printType(read.element));
}

/** The changes that give NULL for an array so large that PostgreSQL may not have logged it. `changes` are whole rows. */
export function nulledArrays(table: Table, column: Column, changes: string, held: string): string {
  const [key, name] = [primaryKey(table), columnName(column)];
  const least = Math.ceil(TOAST_BYTES / ITEM_BYTES / table.columns.length);
  const lengths = `SELECT ${key}, part, record, place, action, key_change, is_partial AND ${name} IS NULL AS is_doubtful, len(${name}) AS items
    FROM (${changes}) UNION ALL BY NAME SELECT ${key}, place, len(${name}) AS items FROM ${held}`;
  const earlier = `SELECT *, lag(CASE WHEN is_doubtful AND key_change IS NULL THEN NULL ELSE coalesce(items, 0) END IGNORE NULLS)
    OVER (PARTITION BY ${key} ORDER BY place) AS had FROM (${lengths})`;
  return `FROM (${earlier}) QUALIFY is_doubtful AND ${least} <= CASE WHEN key_change IS NULL THEN had
    ELSE max(had) FILTER (WHERE action <> 'upsert') OVER (PARTITION BY key_change) END`;
}

/**
 * Each change as the row that it leaves. One that updates the table's row has that row's `born` and `ordinal`, and its
 * values in the columns that are not `written`. After a delete or a truncate, the key's row is a new one, and only
 * `held_born` tells which row it replaces.
 */
export function mergedRows(
  table: Table,
  changes: string,
  held: string,
  written: (column: Column) => boolean,
  mayRemove: boolean,
): string {
  const key = primaryKey(table);
  const values = table.columns.map((column) => {
    const name = columnName(column);
    if (written(column) && !column.numbering) return `own.${name}`;
    const isKept = `goes_on AND held.born IS NOT NULL${written(column) ? ` AND own.${name} IS NULL` : ''}`;
    return `CASE WHEN ${isKept} THEN held.${name} ELSE own.${name} END AS ${name}`;
  });
  const removedAt = `least(min(place) FILTER (WHERE action <> 'upsert') OVER (PARTITION BY ${key}), min(place) FILTER (WHERE action = 'truncate') OVER ())`;
  const own = `SELECT *, ${mayRemove ? `coalesce(place < ${removedAt}, true)` : 'true'} AS goes_on FROM (${changes})`;
  const on = table.key.map((id) => `own.${columnName({ id })} = held.${columnName({ id })}`).join(' AND ');
  return `SELECT ${values.join(', ')}, part, record, own.place, action, CASE WHEN goes_on THEN held.born END AS born, held.ordinal, held.born AS held_born
    FROM (${own}) AS own LEFT JOIN ${held} AS held ON ${on}`;
}

/** The last of `merged` for each key, with `is_same` set if it leaves the table's row as it is. */
export function lastRows(table: Table, merged: string, held: string, after: string): string {
  const columns = table.columns.map((column) => ({ name: columnName(column), type: column.type }));
  const last = `FROM ${merged} WHERE place IN (SELECT max(place) FROM ${merged} WHERE ${after} GROUP BY ${primaryKey(table)})`;
  return `SELECT own.*, held.born IS NOT NULL AND ${sameRows(columns, 'own', 'held')} AS is_same
    FROM (${last}) AS own LEFT JOIN ${held} AS held ON held.born = own.born AND held.ordinal = own.ordinal`;
}
