/**
 * A correlated subquery keeps no state: its old value is found by evaluating it again. It must therefore give the same
 * value whatever order its rows come in, so ties and the order of addition are fixed by sorting on the values.
 */
import { column } from '../../parser/tree/build.ts';
import type { Call, Expr, Order } from '../../parser/tree/query.ts';
import { columnsOf, isCorrelated, mapInputs, namesIn, type Rel } from './algebra.ts';

const IGNORE_ORDER = [
  'count',
  'count_star',
  'min',
  'max',
  'bool_and',
  'bool_or',
  'rank',
  'dense_rank',
  'percent_rank',
  'cume_dist',
];
const COUNT_ROWS = ['row_number', 'lag', 'lead', 'ntile'];

function ascending(exprs: readonly Expr[]): Order[] {
  return exprs.map((expr) => ({ expr, descending: false, nullsFirst: false }));
}

function withTiesBroken(call: Call, ties: readonly Order[]): Call {
  const { over } = call;
  if (over && (COUNT_ROWS.includes(call.name) || over.frame?.unit === 'ROWS'))
    return { ...call, over: { ...over, orderBy: [...over.orderBy, ...ties] } };
  const values = ascending(call.args.filter((arg) => namesIn(arg).length > 0));
  if (IGNORE_ORDER.includes(call.name) || values.length === 0) return call;
  return { ...call, orderBy: [...(call.orderBy ?? (call.distinct ? [] : over?.orderBy) ?? []), ...values] };
}

/** Makes the correlated nodes deterministic, or with `everywhere` all nodes. */
export function repeatable(node: Rel, everywhere = false): Rel {
  const rel = mapInputs(node, (input) => repeatable(input, everywhere));
  if ((rel.kind !== 'top' && rel.kind !== 'window' && rel.kind !== 'aggregate') || !(everywhere || isCorrelated(rel)))
    return rel;
  const ties = ascending(columnsOf(rel.input).map((name) => column(name)));
  if (rel.kind === 'top') return rel.ranking === 'row_number' ? { ...rel, orderBy: [...rel.orderBy, ...ties] } : rel;
  return { ...rel, calls: rel.calls.map(({ name, call }) => ({ name, call: withTiesBroken(call, ties) })) };
}
