/** Subscripts and slices. Postgres applies a chain of them to the dimensions of an array at once, and DuckDB one by one. */

import { present, unsupported } from '../../../parser/error.ts';
import { form } from '../../../parser/tree/build.ts';
import type { Expr, SpecialForm } from '../../../parser/tree/query.ts';
import { mapInTurn } from '../../../parser/tree/walk.ts';
import type { TypeOf } from '../../expressions/scope.ts';
import { sql } from '../../expressions/template.ts';
import { withinBounds } from '../arrays/arrays.ts';
import { postgresMeaning } from '../meaning.ts';
import { collapsed, dimensions } from '../values/dimensions.ts';

type SubscriptExpr = SpecialForm & { readonly form: 'SUBSCRIPT' | 'SLICE' };

/** One pair of brackets, and the expressions between them. */
interface Subscript {
  readonly isSlice: boolean;
  readonly bounds: readonly Expr[];
}

const HINT = 'Give a subscript or a slice for each dimension. list_extract(array, n) gives one of the inner arrays.';

export function isSubscripted(expr: Expr): expr is SubscriptExpr {
  return expr.kind === 'form' && (expr.form === 'SUBSCRIPT' || expr.form === 'SLICE');
}

/** Beside a slice, a subscript `n` stands for `1:n`. */
async function sliced(array: Expr, count: number, steps: readonly Subscript[]): Promise<Expr> {
  const args = [array];
  const ranges = await mapInTurn(steps, async ({ isSlice, bounds }) => {
    if (bounds.length > 2) throw unsupported('a slice with a step, of an array of several dimensions');
    const places = await mapInTurn(bounds, async (bound) =>
      bound.kind === 'call' && bound.name === 'list_value' ? '' : `$${args.push(await withinBounds(bound))}`,
    );
    return isSlice ? places.join(':') : `1:${places[0]}`;
  });
  const from = (list: string, i: number): string =>
    i + 1 === ranges.length
      ? `${list}[${ranges[i]}]`
      : `list_transform(${list}[${ranges[i]}], lambda part${i}: ${from(`part${i}`, i + 1)})`;
  const areGiven = args.map((_, i) => `$${i + 1} IS NOT NULL`).join(' AND ');
  return sql(collapsed(count), await sql(`CASE WHEN ${areGiven} THEN ${from('$1', 0)} END`, ...args));
}

/** Binds a chain of subscripts, giving its base and result. Stored queries keep DuckDB's meaning of refused chains. */
export async function subscriptsMeaning(
  expr: SubscriptExpr,
  bind: (part: Expr) => Promise<Expr>,
  typeOf: TypeOf,
  isStored: boolean,
): Promise<{ whole: Expr; part: Expr }> {
  const chain: SubscriptExpr[] = [];
  let base: Expr = expr;
  for (; isSubscripted(base) && (base === expr || !base.isParenthesized); base = present(base.args[0]))
    chain.unshift(base);
  const whole = await bind(base);
  let value = whole;
  const steps = await mapInTurn(
    chain,
    async (each): Promise<Subscript> => ({
      isSlice: each.form === 'SLICE',
      bounds: await mapInTurn(each.args.slice(1), bind),
    }),
  );
  for (let step = steps.shift(); step; step = steps.shift()) {
    const type = await typeOf(value);
    const count = dimensions(type);
    const own = [step, ...steps].slice(0, count);
    const hasSlice = own.some(({ isSlice }) => isSlice);
    // Postgres finds nothing in a dimension that is not there. DuckDB would go on into a string, or into the slice.
    const isBeyond = type?.startsWith('VARCHAR') || hasSlice;
    if (count > 0 && steps.length >= count && isBeyond && !isStored)
      throw unsupported('more subscripts than an array has dimensions', { hint: 'Put the first part in parentheses.' });
    if (count > 1 && hasSlice) {
      value = await sliced(value, count, own);
      steps.splice(0, count - 1);
      continue;
    }
    // Postgres gives NULL, where a list of lists would be expected to give a list.
    if (own.length < count && !isStored)
      throw unsupported('fewer subscripts than an array has dimensions', { hint: HINT });
    value = await postgresMeaning(form(step.isSlice ? 'SLICE' : 'SUBSCRIPT', value, ...step.bounds), typeOf);
  }
  return { whole, part: value };
}
