/** Lowers every kind of JOIN to an inner join or to dependent joins. */

import { present } from '../../../parser/error.ts';
import { allOf, conjuncts, form, NULL, operator, TRUE } from '../../../parser/tree/build.ts';
import type { Expr, Join } from '../../../parser/tree/query.ts';
import { childrenOf } from '../../../parser/tree/walk.ts';
import { isSameName } from '../../postgres/scoping/from-columns.ts';
import {
  columnsOf,
  type JoinOrSubquery,
  NotIncremental,
  namesIn,
  outerNames,
  type Rel,
  readsOnly,
} from '../algebra.ts';
import { extend, innerJoin, passed, project } from '../build.ts';
import {
  findColumn,
  type LoweredRel,
  type Lowering,
  resolveExpr,
  type ScopeChain,
  type ScopeColumn,
} from './resolve.ts';
import { hasSubquery, RelExtender, restricted } from './subqueries.ts';

type JoinType = Extract<JoinOrSubquery, { kind: 'join' }>['type'];

/** A condition that reads only `other` becomes a filter on it, and so may hold subqueries or read the clock. */
function dependentJoin(lowering: Lowering, type: JoinType, input: Rel, other: Rel, condition: Expr | undefined): Rel {
  const columns = columnsOf(other);
  const isOwn = (part: Expr): boolean =>
    !type.startsWith('ASOF') &&
    readsOnly(part, columns) &&
    !outerNames(restricted(lowering, other, part)).some((name) => columnsOf(input).includes(name));
  const parts = conjuncts(condition);
  const [own, shared] = [parts.filter(isOwn), parts.filter((part) => !isOwn(part))];
  // A subquery that reads both sides also filters `other`, which then depends on the row of `input`.
  const right = [...own, ...shared.filter(hasSubquery)].reduce((rel, part) => restricted(lowering, rel, part), other);
  return {
    kind: 'dependent',
    input,
    right,
    pairing: { kind: 'join', type, condition: allOf(shared.filter((part) => !hasSubquery(part))) },
  };
}

/** Keeps one right row of each tie. An ASOF join takes any, and could take another when it recomputes an old result. */
function withoutTies(lowering: Lowering, right: Rel, condition: Expr | undefined): Rel {
  const rows = new RelExtender(lowering, right);
  const isOwn = (expr: Expr): boolean =>
    namesIn(expr).length > 0 && !hasSubquery(expr) && readsOnly(expr, columnsOf(right));
  const ownParts = (expr: Expr): Expr[] => (isOwn(expr) ? [expr] : childrenOf(expr).flatMap(ownParts));
  const operands = conjuncts(condition).flatMap(ownParts);
  const keys = [...new Set(operands.map((expr) => rows.key(expr)))];
  return { kind: 'top', input: rows.rel, keys, orderBy: [], ranking: 'row_number', limit: 1, name: lowering.fresh() };
}

function joinedRows(
  lowering: Lowering,
  { type, method }: Join,
  left: Rel,
  right: Rel,
  condition: Expr | undefined,
): Rel {
  if (method === 'ASOF') {
    const untied = withoutTies(lowering, right, condition);
    return dependentJoin(lowering, type === 'INNER' ? 'ASOF' : 'ASOF LEFT', left, untied, condition);
  }
  if (type === 'RIGHT') return dependentJoin(lowering, 'LEFT', right, left, condition);
  if (type === 'INNER') {
    const isLateral = outerNames(right).some((name) => columnsOf(left).includes(name));
    const pairs = isLateral ? dependentJoin(lowering, type, left, right, undefined) : innerJoin(left, right);
    return restricted(lowering, pairs, condition);
  }
  if (type !== 'FULL') return dependentJoin(lowering, type, left, right, condition);
  if (!condition || !hasSubquery(condition))
    return { kind: 'dependent', input: left, right, pairing: { kind: 'join', type, condition: condition ?? TRUE } };
  // A subquery can only filter one side for each row of the other, so each side takes its turn as the input.
  const padded = [...columnsOf(left).map((name) => ({ name, expr: NULL })), ...passed(columnsOf(right))];
  const matched = project(
    dependentJoin(lowering, 'LEFT', left, right, condition),
    passed(padded.map(({ name }) => name)),
  );
  return { kind: 'union', inputs: [matched, project(dependentJoin(lowering, 'ANTI', right, left, condition), padded)] };
}

export function lowerJoin(
  lowering: Lowering,
  join: Join,
  left: LoweredRel,
  right: LoweredRel,
  outer: ScopeChain,
): LoweredRel {
  const { type, method } = join;
  if (method === 'POSITIONAL') throw new NotIncremental('POSITIONAL JOIN');
  if (method === 'ASOF' && (!join.on || (type !== 'INNER' && type !== 'LEFT')))
    throw new NotIncremental('this form of ASOF JOIN');
  const common = left.visible
    .filter((each) => !each.qualifiedOnly && findColumn(right.visible, [each.name]))
    .map((each) => each.name);
  const shared = method === 'NATURAL' ? common : (join.using ?? []);
  const sides = (name: string): [Expr, Expr] => [
    present(findColumn(left.visible, [name])),
    present(findColumn(right.visible, [name])),
  ];
  const on = join.on && resolveExpr(lowering, join.on, [[...left.visible, ...right.visible], ...outer]);
  let rel = joinedRows(
    lowering,
    join,
    left.rel,
    right.rel,
    on ?? (shared.length > 0 ? allOf(shared.map((name) => operator('=', ...sides(name)))) : undefined),
  );
  if (type === 'SEMI' || type === 'ANTI') return { rel, visible: left.visible };

  const isShared = (each: ScopeColumn): boolean =>
    !each.qualifiedOnly && shared.some((name) => isSameName(name, each.name));
  const fromLeft = left.visible.flatMap((each): ScopeColumn[] => {
    if (!isShared(each) || (type !== 'RIGHT' && type !== 'FULL')) return [each];
    const name = lowering.fresh();
    rel = extend(rel, [{ name, expr: type === 'RIGHT' ? sides(each.name)[1] : form('COALESCE', ...sides(each.name)) }]);
    return [
      { name: each.name, expr: { kind: 'column', path: [name] } },
      { ...each, qualifiedOnly: true },
    ];
  });
  return {
    rel,
    visible: [...fromLeft, ...right.visible.map((each) => (isShared(each) ? { ...each, qualifiedOnly: true } : each))],
  };
}
