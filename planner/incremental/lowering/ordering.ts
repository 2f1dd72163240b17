/** ORDER BY with LIMIT and OFFSET. Without those, the order of a table's rows means nothing and is dropped. */

import { present } from '../../../parser/error.ts';
import { call, column, number, operator } from '../../../parser/tree/build.ts';
import type { Expr, Order, Query } from '../../../parser/tree/query.ts';
import { isSameName } from '../../postgres/scoping/from-columns.ts';
import { NotIncremental, type Rel } from '../algebra.ts';
import { filter } from '../build.ts';
import type { ScopeColumn } from './resolve.ts';

function countOf(expr: Expr | undefined): number | undefined {
  if (!expr || (expr.kind === 'literal' && expr.type === 'null')) return undefined;
  if (expr.kind === 'literal' && /^\d{1,15}$/.test(expr.text)) return Number(expr.text);
  throw new NotIncremental('a LIMIT or OFFSET that is not a plain number');
}

export function isLimited(query: Query): boolean {
  return countOf(query.limit) !== undefined || Boolean(countOf(query.offset));
}

/** In ORDER BY and DISTINCT ON, a number or a bare name means an output first. */
export function outputOr(expr: Expr, outputs: readonly ScopeColumn[], resolve: (expr: Expr) => Expr): Expr {
  if (expr.kind === 'literal' && expr.type === 'number') return present(outputs[Number(expr.text) - 1]).expr;
  const named =
    expr.kind === 'column' && expr.path.length === 1
      ? outputs.find((output) => isSameName(output.name, expr.path[0]))
      : undefined;
  return named?.expr ?? resolve(expr);
}

export function resolveOrder(query: Query, outputs: readonly ScopeColumn[], resolve: (expr: Expr) => Expr): Order[] {
  return (query.orderBy ?? []).flatMap((order) => {
    const isAll = order.expr.kind === 'star' && order.expr.columns && !order.expr.columns.picker;
    return isAll
      ? outputs.map(({ expr }) => ({ ...order, expr }))
      : [{ ...order, expr: outputOr(order.expr, outputs, resolve) }];
  });
}

export function limited(input: Rel, query: Query, orderBy: readonly Order[], fresh: () => string): Rel {
  if (query.kind === 'select' && query.isBarrier)
    throw new NotIncremental('more than plain comparisons on a view that hides rows from its reader');
  if (query.limitIsPercent) throw new NotIncremental('a LIMIT in percent');
  if (!isLimited(query)) return input;
  const [limit, offset, name] = [countOf(query.limit), countOf(query.offset) ?? 0, fresh()];
  const numbered: Rel =
    limit === undefined
      ? {
          kind: 'window',
          input,
          keys: [],
          calls: [{ name, call: { ...call('row_number'), over: { partitionBy: [], orderBy } } }],
        }
      : { kind: 'top', input, keys: [], orderBy, ranking: 'row_number', limit: limit + offset, name };
  return offset > 0 ? filter(numbered, operator('>', column(name), number(offset))) : numbered;
}
