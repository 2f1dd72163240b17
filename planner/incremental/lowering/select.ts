/** One SELECT, clause by clause in the order that SQL evaluates them. */

import { present } from '../../../parser/error.ts';
import { printExpr } from '../../../parser/printing/printer.ts';
import { column, TRUE } from '../../../parser/tree/build.ts';
import type { Expr, Select, SelectItem } from '../../../parser/tree/query.ts';
import { contains, mapChildren } from '../../../parser/tree/walk.ts';
import { type NamedExpr, NotIncremental, namesIn, type Rel } from '../algebra.ts';
import { filter, passed, project } from '../build.ts';
import { lowerGrouping } from './grouping.ts';
import { isLimited, limited, outputOr, resolveOrder } from './ordering.ts';
import {
  expandStar,
  findColumn,
  type LoweredRel,
  type Lowering,
  resolveExpr,
  type ScopeChain,
  type ScopeColumn,
} from './resolve.ts';
import { RelExtender, restricted } from './subqueries.ts';

function resolveItems(
  lowering: Lowering,
  select: Select,
  own: readonly ScopeColumn[],
  outer: ScopeChain,
): ScopeColumn[] {
  const mark = (expr: Expr): Expr => {
    lowering.resolved.add(expr);
    return expr;
  };
  const written = select.items.flatMap((item): SelectItem[] =>
    item.expr.kind === 'star' ? expandStar(item.expr, own, mark) : [item],
  );
  const items: ScopeColumn[] = [];
  for (const { expr, alias } of written) {
    // An item may name an earlier one, where no column has that name.
    items.push({
      name: alias ?? (expr.kind === 'column' ? present(expr.path.at(-1)) : ''),
      expr: resolveExpr(lowering, expr, [own, [...items], ...outer]),
    });
  }
  return items;
}

export function lowerSelect(lowering: Lowering, select: Select, input: LoweredRel, outer: ScopeChain): LoweredRel {
  if (select.sample) throw new NotIncremental('USING SAMPLE');
  const items = resolveItems(lowering, select, input.visible, outer);
  const resolve = (expr: Expr): Expr => resolveExpr(lowering, expr, [input.visible, items, ...outer]);
  const aggregates = (expr: Expr): boolean => contains(expr, (part) => lowering.isAggregate(part));
  const { groupBy = { keys: [], sets: [[]] } } = select;
  const keys =
    groupBy === 'all'
      ? items.map((item) => item.expr).filter((expr) => !aggregates(expr) && namesIn(expr).length > 0)
      : groupBy.keys.map((key) => (key.kind === 'literal' ? outputOr(key, items, resolve) : resolve(key)));
  /** Outside an aggregate, HAVING sees a column only if it is a group key, and otherwise an output of that name. */
  const resolveHaving = (expr: Expr): Expr => {
    if (expr.kind !== 'column')
      return ['operator', 'form', 'cast', 'call'].includes(expr.kind) && !lowering.isAggregate(expr)
        ? mapChildren(expr, resolveHaving)
        : resolve(expr);
    const found = resolve(expr);
    return keys.some((key) => namesIn(found).every((name) => namesIn(key).includes(name)))
      ? found
      : (findColumn(items, expr.path) ?? found);
  };
  const distinctOn = (select.distinctOn ?? []).map((expr) => outputOr(expr, items, resolve));
  const order = resolveOrder(select, items, resolve);
  const isOutermost = select === lowering.outermost;
  const orderBy = isOutermost || isLimited(select) || distinctOn.length > 0 ? order : [];

  let rel: Rel = restricted(lowering, input.rel, select.where && resolve(select.where));
  let exprs = [
    select.having ? resolveHaving(select.having) : TRUE,
    select.qualify ? resolve(select.qualify) : TRUE,
    ...[...items, ...orderBy].map(({ expr }) => expr),
    ...distinctOn,
  ];
  if (select.groupBy || select.having || [...exprs, ...order.map(({ expr }) => expr)].some(aggregates)) {
    ({ rel, exprs } = lowerGrouping(lowering, rel, keys, groupBy === 'all' ? [[...keys.keys()]] : groupBy.sets, exprs));
  }
  const [having, qualify = TRUE, ...values] = exprs;
  const rows = new RelExtender(lowering, restricted(lowering, rel, select.having && having));
  const plain = values.map((expr) => rows.plain(expr));
  const qualifies = rows.plain(qualify);

  const outputs: NamedExpr[] = [];
  const names = plain.map((expr, i) => {
    const same = i < items.length ? undefined : outputs.find((output) => printExpr(output.expr) === printExpr(expr));
    if (!same) outputs.push({ name: lowering.fresh(), expr });
    return present(same ?? outputs.at(-1)).name;
  });
  const shown = names.slice(0, items.length);
  const sorted = orderBy.map((each, i) => ({ ...each, expr: column(present(names[items.length + i])) }));
  rel = project(filter(rows.rel, select.qualify && qualifies), outputs);
  if (distinctOn.length > 0) {
    rel = {
      kind: 'top',
      input: rel,
      keys: [...new Set(names.slice(-distinctOn.length))],
      orderBy: sorted,
      ranking: 'row_number',
      limit: 1,
      name: lowering.fresh(),
    };
  } else if (select.distinctOn) {
    if (outputs.length > shown.length)
      throw new NotIncremental('DISTINCT ordered by something that it does not select');
    rel = { kind: 'aggregate', input: rel, keys: shown, calls: [] };
  }
  const visible = items.map(({ name }, i) => ({ name, expr: column(present(shown[i])) }));
  if (isOutermost) return { rel, visible, orderBy: sorted };
  rel = limited(rel, select, sorted, lowering.fresh);
  return {
    rel: rel.kind === 'project' && outputs.length === shown.length ? rel : project(rel, passed(shown)),
    visible,
  };
}
