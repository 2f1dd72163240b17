/** RETURNING: a query over the rows that a write left or removed, run before its transaction commits. */

import { SqlError, unsupported } from '../../parser/error.ts';
import { printExpr } from '../../parser/printing/printer.ts';
import { functionTraits } from '../../parser/queries/scratch-database.ts';
import { column, select, text } from '../../parser/tree/build.ts';
import type { Dml } from '../../parser/tree/dml.ts';
import type { Expr, From, Query, SelectItem } from '../../parser/tree/query.ts';
import { contains, mapInTurn, substitute } from '../../parser/tree/walk.ts';
import type { Table } from '../../storage/catalog/objects.ts';
import { columnNames } from '../../storage/layout/layout.ts';
import type { Binder } from '../binder/binder.ts';
import { checkNoCalls } from '../binder/calls.ts';
import { columnNameOf } from '../expressions/column-names.ts';
import { aliasesIn, isAggregateOrWindow } from '../expressions/scope.ts';
import { sourcesRead } from '../relations/sources-read.ts';
import { privateColumn } from './plan.ts';

export interface Returning {
  readonly query: Query;
  /** The columns of the statement's other tables that it reads. The write must carry them beside each row. */
  readonly carried: readonly Expr[];
  /** The names under which the write stages the `carried` columns. */
  readonly names: readonly string[];
  /** Supplies the affected rows, as a query of the table's physical columns and of `names`. */
  feed(rows: string): void;
}

export function isMergeAction(expr: Expr): boolean {
  return expr.kind === 'call' && expr.name === 'merge_action' && expr.args.length === 0;
}

/** `others` is the statement's FROM or USING. A MERGE must carry `merge_action()` too. */
export async function planReturning(
  binder: Binder,
  { kind, returning, target, with: ctes }: Dml,
  table: Table,
  others?: From,
): Promise<Returning | undefined> {
  if (!returning) return undefined;
  checkNoCalls(
    binder,
    returning.map(({ expr }) => expr),
  );
  const alias = target.alias ?? table.name;
  const typesOf = async (exprs: readonly Expr[]) =>
    binder.columnsOf(await binder.query({ ...select(exprs, others), with: ctes }));
  const columnsOf = async (relation: string): Promise<SelectItem[]> =>
    (relation === alias ? table.columns : await typesOf([{ kind: 'star', relation }])).map(({ name }) => ({
      expr: column(relation, name),
    }));
  const relations = kind === 'merge' ? [...aliasesIn(others), alias] : [alias, ...aliasesIn(others)];
  const expanded = await mapInTurn(returning, async (item) => {
    if (item.expr.kind !== 'star') return [item];
    return (await mapInTurn(item.expr.relation ? [item.expr.relation] : relations, columnsOf)).flat();
  });
  const { aggregates } = await functionTraits();
  if (returning.some(({ expr }) => contains(expr, (part) => isAggregateOrWindow(part, aggregates))))
    throw new SqlError('grouping_error', 'aggregate and window functions are not allowed in RETURNING');
  const carried = new Map<string, Expr>();
  const isOwn = (path: readonly string[]): boolean =>
    path.at(-2) === alias || (path.length === 1 && table.columns.some(({ name }) => name === path[0]));
  const beside = (index: number): string => privateColumn(`carried${index}`, table.columns).name;
  const items = expanded.flat().map((item) => ({
    alias: item.alias ?? (others && columnNameOf(item.expr)),
    expr: substitute(item.expr, (part) => {
      if (!(part.kind === 'column' ? others && !isOwn(part.path) : kind === 'merge' && isMergeAction(part)))
        return undefined;
      carried.set(printExpr(part), part);
      return column(beside([...carried.keys()].indexOf(printExpr(part))));
    }),
  }));
  const types =
    carried.size > 0 ? await typesOf([...carried.values()].map((each) => (isMergeAction(each) ? text('') : each))) : [];
  const names = types.map((_, i) => `carried${i}`);
  let rows = '';
  const relation = binder.relation(
    { kind: 'supplied', sql: () => `SELECT ${[columnNames(table.columns), ...names].join(', ')} FROM (${rows})` },
    alias,
    [...table.columns, ...types.map(({ type }, i) => ({ name: beside(i), type }))],
  );
  const query = await binder.result({ kind: 'select', items, from: relation, with: ctes });
  // RETURNING runs after the write, but in Postgres its subqueries see the table as it was before.
  if (sourcesRead([query], binder.sources).some((source) => source.kind === 'table' && source.table.id === table.id))
    throw unsupported('reading the table being written in a subquery of RETURNING');
  return {
    query,
    carried: [...carried.values()],
    names,
    feed(sql) {
      rows = sql;
    },
  };
}
