import { present, SqlError } from '../../parser/error.ts';
import { functionTraits } from '../../parser/queries/scratch-database.ts';
import { column, select } from '../../parser/tree/build.ts';
import type { ColumnName } from '../../parser/tree/clauses.ts';
import type { Insert } from '../../parser/tree/dml.ts';
import type { Expr, From, Query } from '../../parser/tree/query.ts';
import { mapInTurn } from '../../parser/tree/walk.ts';
import type { Column, Privilege, Table } from '../../storage/catalog/objects.ts';
import { insertRows, rowsOfWrite } from '../../storage/layout/layout.ts';
import type { Binder } from '../binder/binder.ts';
import { resolveTarget } from '../catalog/names.ts';
import { written } from '../relations/steps.ts';
import { assigned, isDefault, isPlainCast, namedColumns } from './columns.ts';
import { newRows } from './new-rows.ts';
import { numbered } from './numbered.ts';
import type { WritePlan } from './plan.ts';
import { planReturning } from './returning.ts';
import { shouldStage, stagedRows } from './staged-values.ts';
import { planUpsert } from './upsert.ts';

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

function checkNotGenerated(filled: readonly Column[], rows: readonly (readonly Expr[])[]): void {
  const generated = filled.find(
    ({ numbering }, i) => numbering?.form === 'always' && rows.some((row) => !isDefault(row[i])),
  );
  if (generated)
    throw new SqlError('generated_always', `cannot insert a non-DEFAULT value into column "${generated.name}"`, {
      hint: 'Use OVERRIDING SYSTEM VALUE to override.',
    });
}

/** A value for every column of the table: the given one, or the default. */
export function wholeRow(
  table: Table,
  filled: readonly Column[],
  values: readonly Expr[],
  overriding = false,
): Promise<Expr[]> {
  if (!overriding) checkNotGenerated(filled, [values]);
  return mapInTurn(table.columns, (each) => assigned(each, values[filled.indexOf(each)]));
}

/** The rows of a bare VALUES list. Each cell then takes its own column's type, whatever stands above or below it. */
export function valuesOf(query: Query): readonly (readonly Expr[])[] | undefined {
  if (query.kind !== 'select' || query.from?.kind !== 'values' || query.from.alias !== 'valueslist') return undefined;
  const [item, ...others] = query.items;
  const isBare = item?.expr.kind === 'star' && others.length === 0 && !query.where && !query.limit && !query.offset;
  return isBare && !query.orderBy?.length && !query.with?.length && !query.distinctOn ? query.from.rows : undefined;
}

export async function appendPlan(binder: Binder, table: Table, query: Query): Promise<WritePlan> {
  const parallel = numbered(binder, query, await functionTraits());
  const place = parallel ? ['place'] : [];
  return {
    table,
    queries: [query],
    *steps({ writeId, print, tempName }) {
      const fresh = yield* newRows(table, print(parallel ?? query), tempName, place);
      const rows = yield* written(insertRows(table, writeId, fresh, place[0]));
      return { rows, inserted: rows, deleted: 0 };
    },
  };
}

/** A bound query of the proposed rows, with every column of the table. */
async function proposedRows(binder: Binder, statement: Insert, table: Table): Promise<Query> {
  const bind = (query: Query): Promise<Query> => binder.query({ ...query, with: statement.with });
  const wrapped = (from: From): Query => select([{ kind: 'star' }], from);
  let { source } = statement;
  if (!source) return bind(select(await wholeRow(table, [], [])));
  const rows = valuesOf(source);
  const { constantCharacters } = binder;
  const count =
    rows?.[0]?.length ?? (await binder.columnsOf(await bind(wrapped({ kind: 'derived', query: source })))).length;
  // That binding only counted the columns, and does not reach the statement's SQL.
  binder.constantCharacters = constantCharacters;
  const filled = filledColumns(table, statement.columns, count);
  if (rows) {
    if (rows.some((row) => row.length !== count))
      throw new SqlError('syntax_error', 'VALUES lists must all be the same length');
    if (shouldStage(binder, rows)) {
      if (!statement.overriding) checkNotGenerated(filled, rows);
      return stagedRows(binder, table, filled, rows, statement.with);
    }
    const whole = await mapInTurn(rows, (row) => wholeRow(table, filled, row, statement.overriding));
    return bind(wrapped({ kind: 'values', rows: whole }));
  }
  if (source.kind === 'select' && source.items.length === count) {
    const isBare = !source.groupBy && !source.distinctOn && !source.orderBy?.length;
    // A constant in the select list has no type yet, and takes its column's.
    const items = await mapInTurn(source.items, async (item, i) => {
      const isUntyped = item.expr.kind === 'parameter' || (item.expr.kind === 'literal' && item.expr.type === 'string');
      const isDirect = isUntyped || (isBare && isPlainCast(item.expr));
      return isDirect ? { ...item, expr: await assigned(present(filled[i]), item.expr) } : item;
    });
    source = { ...source, items };
  }
  const columnAliases = filled.map((_, i) => `v${i}`);
  const given = columnAliases.map((name) => column(name));
  const values = await wholeRow(table, filled, given, statement.overriding);
  return bind(select(values, { kind: 'derived', query: source, alias: 'source', columnAliases }));
}

export async function planInsert(binder: Binder, statement: Insert): Promise<WritePlan> {
  const { conflict } = statement;
  const needs: Privilege[] = conflict?.assignments ? ['UPDATE', 'SELECT'] : statement.returning ? ['SELECT'] : [];
  const table = resolveTarget(binder.context, statement.target.name, 'INSERT', ...needs);
  const rows = await proposedRows(binder, statement, table);
  const plan = conflict
    ? await planUpsert(binder, statement, conflict, table, rows)
    : await appendPlan(binder, table, rows);
  const returning = await planReturning(binder, statement, table);
  if (!returning) return plan;
  return {
    table,
    queries: [...plan.queries, returning.query],
    returning: returning.query,
    steps(run) {
      returning.feed(`${rowsOfWrite(table, run.writeId)} ORDER BY born, ordinal`);
      return plan.steps(run);
    },
  };
}
