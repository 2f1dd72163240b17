/** UNION, INTERSECT and EXCEPT. All but UNION ALL count each distinct row's copies on either side. */

import { present } from '../../../parser/error.ts';
import { call, cast, column, NULL, number, operator, TRUE } from '../../../parser/tree/build.ts';
import type { Expr, SetOperation } from '../../../parser/tree/query.ts';
import { isSameName } from '../../postgres/scoping/from-columns.ts';
import type { Rel } from '../algebra.ts';
import { filter, passed, project } from '../build.ts';
import { isLimited, limited, resolveOrder } from './ordering.ts';
import { findColumn, type LoweredRel, type Lowering, resolveExpr, type ScopeChain } from './resolve.ts';

function compared(
  { operator: kind, all }: SetOperation,
  left: Rel,
  right: Rel,
  columns: readonly string[],
  fresh: () => string,
): Rel {
  const [onLeft, onRight, leftCount, rightCount] = [fresh(), fresh(), fresh(), fresh()];
  const marked = (rel: Rel, own: string): Rel =>
    project(rel, [
      ...passed(columns),
      ...[onLeft, onRight].map((name) => ({ name, expr: name === own ? TRUE : NULL })),
    ]);
  const counted: Rel = {
    kind: 'aggregate',
    input: { kind: 'union', inputs: [marked(left, onLeft), marked(right, onRight)] },
    keys: columns,
    // Without ALL, EXCEPT keeps only groups that have no row on the right.
    preferred: kind === 'INTERSECT' || all ? onLeft : undefined,
    calls: [
      { name: leftCount, call: call('count', column(onLeft)) },
      { name: rightCount, call: call('count', column(onRight)) },
    ],
  };
  const copies: Expr =
    kind === 'INTERSECT'
      ? call('least', column(leftCount), column(rightCount))
      : operator('-', column(leftCount), column(rightCount));
  const kept = filter(
    counted,
    kind === 'EXCEPT' && !all ? operator('=', column(rightCount), number(0)) : operator('>', copies, number(0)),
  );
  return project(
    all
      ? project(kept, [
          ...passed(columns),
          { name: fresh(), expr: call('unnest', call('range', cast(copies, 'BIGINT'))) },
        ])
      : kept,
    passed(columns),
  );
}

export function lowerSetOperation(lowering: Lowering, query: SetOperation, outer: ScopeChain): LoweredRel {
  const { fresh } = lowering;
  const inputs = query.inputs.map((input) => lowering.query(input, outer));
  const everyName = inputs.flatMap((input) => input.visible.map(({ name }) => name));
  const titles = query.byName
    ? everyName.filter((name, i) => everyName.findIndex((other) => isSameName(name, other)) === i)
    : present(inputs[0]).visible.map(({ name }) => name);
  const columns = titles.map(fresh);
  const aligned = inputs.map(({ rel, visible }) =>
    project(
      rel,
      columns.map((name, i) => ({
        name,
        expr: (query.byName ? findColumn(visible, titles.slice(i, i + 1)) : visible[i]?.expr) ?? NULL,
      })),
    ),
  );
  const union: Rel = { kind: 'union', inputs: aligned };
  const distinct: Rel = { kind: 'aggregate', input: union, keys: columns, calls: [] };
  const rows =
    query.operator !== 'UNION'
      ? aligned.reduce((left, right) => compared(query, left, right, columns, fresh))
      : query.all
        ? union
        : distinct;
  const visible = titles.map((name, i) => ({ name, expr: column(present(columns[i])) }));
  const isOutermost = query === lowering.outermost;
  const orderBy =
    isOutermost || isLimited(query)
      ? resolveOrder(query, visible, (expr) => resolveExpr(lowering, expr, [visible, ...outer]))
      : [];
  if (isOutermost) return { rel: rows, visible, orderBy };
  return { rel: project(limited(rows, query, orderBy, fresh), passed(columns)), visible };
}
