/** Finds what makes a query's result change while its tables do not. */
import type { Expr, From, Query } from '../../parser/query.ts';
import { childrenOf } from '../../parser/walk.ts';

/** The name of the first such construct, if there is one. `unstable` names the functions that count. */
export function findVolatile(root: Query, unstable: ReadonlySet<string>): string | undefined {
  const first = <T>(
    items: readonly (T | undefined)[] | undefined,
    look: (item: T) => string | undefined,
  ): string | undefined => {
    for (const item of items ?? []) {
      const found = item && look(item);
      if (found) return found;
    }
    return undefined;
  };
  const inExpr = (expr: Expr): string | undefined => {
    // With one argument, age() counts from today.
    if (expr.kind === 'call' && (unstable.has(expr.name) || (expr.name === 'age' && expr.args.length === 1)))
      return `${expr.name}()`;
    return (expr.kind === 'subquery' ? inQuery(expr.query) : undefined) ?? first(childrenOf(expr), inExpr);
  };
  const inFrom = (from: From): string | undefined => {
    if (from.kind === 'join') return first([from.left, from.right], inFrom) ?? first([from.on], inExpr);
    if (from.kind === 'derived' || from.kind === 'summary') return inQuery(from.query);
    if (from.kind === 'values') return first(from.rows.flat(), inExpr);
    if (from.kind === 'function') return inExpr(from.call);
    if (from.kind !== 'pivot') return undefined;
    return (
      inFrom(from.source) ??
      first([...from.values.map((item) => item.expr), ...from.axes.flatMap((axis) => axis.on)], inExpr)
    );
  };
  const inQuery = (query: Query): string | undefined => {
    const shared =
      first(
        query.with?.map((cte) => cte.query),
        inQuery,
      ) ?? first([query.limit, query.offset, ...(query.orderBy ?? []).map((order) => order.expr)], inExpr);
    if (shared || query.kind === 'set') return shared ?? first(query.kind === 'set' ? query.inputs : [], inQuery);
    const keys = typeof query.groupBy === 'object' ? query.groupBy.keys : [];
    const exprs = [
      ...query.items.map((item) => item.expr),
      ...(query.distinctOn ?? []),
      ...keys,
      query.where,
      query.having,
      query.qualify,
    ];
    return first(exprs, inExpr) ?? first([query.from], inFrom);
  };
  return inQuery(root);
}
