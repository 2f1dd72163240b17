/**
 * f(DISTINCT x) GROUP BY k is f(x) over the groups of (k, x). Those groups count their rows, so a value leaves exactly
 * when its last row does.
 */

import { printExpr } from '../../parser/printing/printer.ts';
import { allOf, call, cast, column, form, NULL, number, operator } from '../../parser/tree/build.ts';
import type { Call, Expr } from '../../parser/tree/query.ts';
import { columnsOf, isCorrelated, mapInputs, type NamedCall, type Rel, type RelOf } from './algebra.ts';
import { extend, filter, passed, project } from './build.ts';

const SPLIT = new Set(['count', 'sum', 'avg', 'mean']);

function distinctArgument({ distinct, name, args, orderBy }: Call): Expr | undefined {
  return distinct && SPLIT.has(name) && args.length === 1 && !orderBy ? args[0] : undefined;
}

function overValues({ name, call: original }: NamedCall, value: string): NamedCall {
  return { name, call: call(original.name, column(value)) };
}

/** For one DISTINCT argument beside plain counts and sums: the groups of (k, x) compute partial counts and sums. */
function nested(rel: RelOf<'aggregate'>, argument: Expr, fresh: () => string): Rel {
  const value = fresh();
  const plain = rel.calls
    .filter((each) => !each.call.distinct)
    .map((each) => ({ ...each, part: fresh(), total: fresh() }));
  const inner: Rel = {
    kind: 'aggregate',
    input: extend(rel.input, [{ name: value, expr: argument }]),
    keys: [...rel.keys, value],
    calls: plain.map((each) => ({ name: each.part, call: each.call })),
  };
  const distinct = rel.calls.filter((each) => each.call.distinct).map((each) => overValues(each, value));
  const outer: Rel = {
    ...rel,
    input: inner,
    calls: [...distinct, ...plain.map(({ part, total }) => ({ name: total, call: call('sum', column(part)) }))],
  };
  const totals = plain.map(({ name, total, call: original }) => ({
    name,
    expr: original.name === 'sum' ? column(total) : cast(form('COALESCE', column(total), number(0)), 'BIGINT'),
  }));
  return project(outer, [...passed([...rel.keys, ...distinct.map((each) => each.name)]), ...totals]);
}

/** For any other mix: each DISTINCT argument becomes one input of a UNION ALL, and the plain rows another. */
function sideBySide(rel: RelOf<'aggregate'>, fresh: () => string): Rel {
  const values = new Map<string, { name: string; rows: Rel }>();
  const side = fresh();
  const calls = rel.calls.map((each) => {
    const { name, call: original } = each;
    const argument = distinctArgument(original);
    if (!argument)
      return {
        name,
        call: {
          ...original,
          filter: allOf([operator('=', column(side), number(0)), ...(original.filter ? [original.filter] : [])]),
        },
      };
    const id = printExpr({ ...original, name: '' });
    const value = values.get(id)?.name ?? fresh();
    const input = extend(filter(rel.input, original.filter), [{ name: value, expr: argument }]);
    values.set(id, { name: value, rows: { kind: 'aggregate', input, keys: [...rel.keys, value], calls: [] } });
    return overValues(each, value);
  });
  const others = columnsOf(rel.input).filter((name) => !rel.keys.includes(name));
  const branch = (input: Rel, index: number, own: readonly string[]): Rel => {
    const padded = [...others, ...[...values.values()].map((value) => value.name)].map((name) => ({
      name,
      expr: own.includes(name) ? column(name) : NULL,
    }));
    return project(input, [...passed(rel.keys), { name: side, expr: number(index) }, ...padded]);
  };
  const branches = [...values.values()].map((value, i) => branch(value.rows, i + 1, [value.name]));
  return { ...rel, calls, input: { kind: 'union', inputs: [branch(rel.input, 0, others), ...branches] } };
}

export function splitDistinct(node: Rel, fresh: () => string): Rel {
  const rel = mapInputs(node, (input) => splitDistinct(input, fresh));
  const [first] = rel.kind === 'aggregate' ? rel.calls.flatMap((each) => distinctArgument(each.call) ?? []) : [];
  if (rel.kind !== 'aggregate' || !first || isCorrelated(rel)) return rel;
  const nests = rel.calls.every(({ call: each }) => {
    const argument = distinctArgument(each);
    return argument
      ? !each.filter && printExpr(argument) === printExpr(first)
      : !each.distinct && !each.orderBy && ['count', 'count_star', 'sum'].includes(each.name);
  });
  return nests ? nested(rel, first, fresh) : sideBySide(rel, fresh);
}
