/**
 * f(DISTINCT x) GROUP BY k is f(x) over the groups of (k, x). Those groups count their rows, so a value leaves exactly
 * when its last row does. Each distinct argument, and the plain rows, become one input of a UNION ALL.
 */
import { allOf, column, NULL, number, operator } from '../../parser/build.ts';
import { printExpr } from '../../parser/printer.ts';
import type { Call, Expr } from '../../parser/query.ts';
import { columnsOf, type Rel, type RelOf } from './algebra.ts';
import { extend, filter, passed } from './build.ts';

const SPLIT = new Set(['count', 'sum', 'avg', 'mean']);

function distinctArgument(call: Call): Expr | undefined {
  return call.distinct && SPLIT.has(call.name) && call.args.length === 1 && !call.orderBy ? call.args[0] : undefined;
}

export function splitDistinct(rel: RelOf<'aggregate'>, fresh: () => string): Rel {
  const values = new Map<string, { name: string; rows: Rel }>();
  const side = fresh();
  const fromSide = (index: number): Expr => operator('=', column(side), number(index));
  const calls = rel.calls.map(({ name, call }) => {
    const argument = distinctArgument(call);
    if (!argument)
      return { name, call: { ...call, filter: allOf([fromSide(0), ...(call.filter ? [call.filter] : [])]) } };
    const id = printExpr({ ...call, name: '' });
    const value = values.get(id)?.name ?? fresh();
    const input = extend(filter(rel.input, call.filter), [{ name: value, expr: argument }]);
    if (!values.has(id))
      values.set(id, { name: value, rows: { kind: 'aggregate', input, keys: [...rel.keys, value], calls: [] } });
    return { name, call: { ...call, args: [column(value)], distinct: false, filter: undefined } };
  });
  if (values.size === 0) return rel;

  const others = columnsOf(rel.input).filter((name) => !rel.keys.includes(name));
  const branch = (input: Rel, index: number, own: readonly string[]): Rel => {
    const padded = [...others, ...[...values.values()].map((value) => value.name)].map((name) => ({
      name,
      expr: own.includes(name) ? column(name) : NULL,
    }));
    return { kind: 'project', input, outputs: [...passed(rel.keys), { name: side, expr: number(index) }, ...padded] };
  };
  const branches = [...values.values()].map((value, i) => branch(value.rows, i + 1, [value.name]));
  return { ...rel, calls, input: { kind: 'union', inputs: [branch(rel.input, 0, others), ...branches] } };
}
