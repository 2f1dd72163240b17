/** Aggregates and window functions. */

import { present } from '../../parser/error.ts';
import { isExact, isFloat } from '../../parser/syntax/types.ts';
import { call, cast, form, NULL, number, text } from '../../parser/tree/build.ts';
import type { Call, Expr, FrameBound, Order, Window } from '../../parser/tree/query.ts';
import { mapInTurn } from '../../parser/tree/walk.ts';
import { filled, isNarrowInteger, type Operands, refused } from './typed.ts';

const RANKINGS = ['row_number', 'rank', 'dense_rank', 'percent_rank', 'cume_dist'];
const SPREADS = ['stddev', 'stddev_samp', 'stddev_pop', 'variance', 'var_samp', 'var_pop'];

/** Trino puts NaN last even in a descending order. */
export async function ordersFor(orders: readonly Order[], operands: Operands): Promise<Order[]> {
  const each = await mapInTurn(orders, async (order) => {
    const expr = await operands.as(order.expr);
    const keys = isFloat(await operands.typeOf(order.expr)) ? [call('is_nan', expr), expr] : [expr];
    return keys.map((key) => ({ ...order, expr: key }));
  });
  return each.flat();
}

async function windowFor({ partitionBy, orderBy, frame }: Window, operands: Operands): Promise<Window> {
  if (frame?.exclude) throw refused("EXCLUDE in a window's frame");
  const bound = async ({ edge, offset }: FrameBound): Promise<FrameBound> => {
    const count = offset && Number((await operands.constant(offset)) ?? NaN);
    const key = frame?.unit === 'RANGE' && offset && orderBy[0] ? await operands.typeOf(orderBy[0].expr) : 'BIGINT';
    if (count !== undefined && !(Number.isSafeInteger(count) && isExact(key)))
      throw refused("such an offset in a window's frame");
    return { edge, offset: count === undefined ? undefined : number(count) };
  };
  return {
    partitionBy: await mapInTurn(partitionBy, (expr) => operands.as(expr)),
    orderBy: await ordersFor(orderBy, operands),
    frame: frame && { ...frame, start: await bound(frame.start), end: await bound(frame.end) },
  };
}

async function positional(
  { name, args }: Call,
  over: Window,
  type: string,
  operands: Operands,
): Promise<Expr | undefined> {
  // Trino refuses a frame where it would not matter.
  const unframed = { ...over, frame: undefined };
  if (RANKINGS.includes(name)) return { ...call(name), over: unframed };
  const values = (types: readonly string[]): Promise<Expr[]> => mapInTurn(args, (arg, i) => operands.as(arg, types[i]));
  if (name === 'ntile') return { ...call(name, ...(await values(['BIGINT']))), over: unframed };
  if (name === 'lag' || name === 'lead')
    return { ...call(name, ...(await values([type, 'BIGINT', type]))), over: unframed };
  return ['first_value', 'last_value', 'nth_value'].includes(name)
    ? { ...call(name, ...(await values([type, 'BIGINT']))), over }
    : undefined;
}

/** Undefined for a function that has no rule. An ORDER BY among the arguments matters only to floats and string_agg. */
export async function aggregateFor(original: Call, type: string, operands: Operands): Promise<Expr | undefined> {
  const { name, args, distinct, ignoreNulls, exportState } = original;
  if (ignoreNulls || exportState) return undefined;
  const over = original.over && (await windowFor(original.over, operands));
  const ranked = over && !original.orderBy?.length && (await positional(original, over, type, operands));
  if (ranked) return cast(ranked, type);
  const filter = original.filter && (await operands.as(original.filter, 'BOOLEAN'));
  // Trino allows no FILTER on a window function. A CASE does instead, as every function below ignores NULLs.
  const of = (each: string, value: Expr, orderBy?: Order[]): Expr => ({
    ...call(each, over && filter ? form('CASE', filter, value, NULL) : value),
    distinct,
    orderBy,
    over,
    filter: over ? undefined : filter,
  });
  if (name === 'count_star' || (name === 'count' && args.length === 0))
    return filter ? of('count', number(1)) : { ...call('count'), over };
  if (name === 'string_agg' && args[0] && !over && !distinct) {
    const separator = args[1] ? await operands.constant(args[1]) : ',';
    if (typeof separator !== 'string') return undefined;
    const value = await operands.as(args[0], 'VARCHAR');
    const all = of('array_agg', value, await ordersFor(original.orderBy ?? [], operands));
    return filled('CASE WHEN $1 > 0 THEN array_join($2, $3) END', of('count', value), all, text(separator));
  }
  if (args.length !== 1) return undefined;
  const [value, own] = [present(args[0]), await operands.typeOf(present(args[0]))];
  if (['count', 'min', 'bool_and', 'bool_or'].includes(name) || (name === 'max' && !isFloat(own)))
    return cast(of(name, await operands.as(value)), type);
  if (name === 'max') {
    const plain = await operands.as(value);
    return filled(
      'CASE WHEN $1 THEN $2 ELSE $3 END',
      of('bool_or', call('is_nan', plain)),
      cast(text('NaN'), type),
      of(name, plain),
    );
  }
  if (name === 'sum' && isExact(own))
    return cast(
      of(name, await operands.as(value, own === 'BIGINT' ? 'HUGEINT' : isNarrowInteger(own) ? 'BIGINT' : own)),
      type,
    );
  if (!['sum', 'avg', 'mean', ...SPREADS].includes(name) || type !== 'DOUBLE') return undefined;
  return of(
    name === 'mean' ? 'avg' : name,
    await operands.as(value, 'DOUBLE'),
    await ordersFor(original.orderBy ?? [], operands),
  );
}
