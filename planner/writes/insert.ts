import { column, select } from '../../parser/build.ts';
import { present, SqlError } from '../../parser/error.ts';
import type { Expr, Query } from '../../parser/query.ts';
import type { ColumnName, Insert } from '../../parser/statement.ts';
import { mapInTurn } from '../../parser/walk.ts';
import { insertRows } from '../../storage/layout.ts';
import type { Column, Table } from '../../storage/objects.ts';
import type { Binder } from '../binder.ts';
import { assigned, namedColumns } from '../columns.ts';
import { resolveTarget } from '../names.ts';
import { written } from '../steps.ts';
import { fittedRows, type WritePlan } from './plan.ts';

/** The columns that `count` values fill. Without a column list, they are the table's first. */
export function filledColumns(
  table: Table,
  names: readonly ColumnName[] | undefined,
  count: number,
): readonly Column[] {
  const columns = namedColumns(table, names);
  if (count > columns.length) throw new SqlError('syntax_error', 'INSERT has more expressions than target columns');
  if (count < columns.length && names) {
    throw new SqlError('syntax_error', 'INSERT has more target columns than expressions', { at: names[count]?.at });
  }
  return columns.slice(0, count);
}

/** A value for every column of the table: the given one, or the default. */
export function wholeRow(table: Table, filled: readonly Column[], values: readonly Expr[]): Promise<Expr[]> {
  return mapInTurn(table.columns, (each) => assigned(each, values[filled.indexOf(each)]));
}

/** The rows of a bare VALUES list. Each cell then takes its own column's type, whatever stands above or below it. */
function valuesOf(query: Query): readonly (readonly Expr[])[] | undefined {
  if (query.kind !== 'select' || query.from?.kind !== 'values' || query.from.alias !== 'valueslist') return undefined;
  const [item, ...others] = query.items;
  const isBare = item?.expr.kind === 'star' && others.length === 0 && !query.where && !query.limit && !query.offset;
  return isBare && !query.orderBy?.length && !query.with?.length && !query.distinctOn ? query.from.rows : undefined;
}

export function appendPlan(table: Table, query: Query): WritePlan {
  return {
    table,
    queries: [query],
    *steps({ writeId, print }) {
      const rows = yield* written(insertRows(table, writeId, fittedRows(table, print(query))));
      return { rows, inserted: rows, deleted: 0 };
    },
  };
}

export async function planInsert(binder: Binder, statement: Insert): Promise<WritePlan> {
  const table = resolveTarget(binder.context, statement.target.name);
  const bind = (query: Query): Promise<Query> => binder.query({ ...query, with: statement.with });
  let source = statement.source;
  if (!source) return appendPlan(table, await bind(select(await wholeRow(table, [], []))));
  const rows = valuesOf(source);
  const wrapped = (query: Query): Query => select([{ kind: 'star' }], { kind: 'derived', query });
  const count = rows?.[0]?.length ?? (await binder.columnsOf(await bind(wrapped(source)))).length;
  const filled = filledColumns(table, statement.columns, count);
  if (rows) {
    if (rows.some((row) => row.length !== count))
      throw new SqlError('syntax_error', 'VALUES lists must all be the same length');
    const typed = await mapInTurn(rows, (row) => mapInTurn(filled, (each, i) => assigned(each, row[i])));
    source = select([{ kind: 'star' }], { kind: 'values', rows: typed });
  } else if (source.kind === 'select' && source.items.length === count) {
    // A constant in the select list has no type yet, and takes its column's.
    const items = await mapInTurn(source.items, async (item, i) => {
      const isUntyped = item.expr.kind === 'parameter' || (item.expr.kind === 'literal' && item.expr.type === 'string');
      return isUntyped ? { ...item, expr: await assigned(present(filled[i]), item.expr) } : item;
    });
    source = { ...source, items };
  }
  const columnAliases = filled.map((_, i) => `v${i}`);
  const values = await wholeRow(
    table,
    filled,
    columnAliases.map((name) => column(name)),
  );
  return appendPlan(
    table,
    await bind(select(values, { kind: 'derived', query: source, alias: 'source', columnAliases })),
  );
}
