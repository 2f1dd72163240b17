/** Subscripts and slices. Postgres applies a chain of them to the dimensions of an array at once, and DuckDB one by one. */
import { form } from '../../parser/build.ts';
import { present, unsupported } from '../../parser/error.ts';
import type { Expr } from '../../parser/query.ts';
import { mapInTurn } from '../../parser/walk.ts';
import type { TypeOf } from '../scope.ts';
import { element, withinBounds } from './arrays.ts';
import { collapsed, dimensions } from './dimensions.ts';
import { postgresMeaning } from './meaning.ts';
import { sql } from './template.ts';

type Subscripted = Extract<Expr, { kind: 'form' }> & { readonly form: 'SUBSCRIPT' | 'SLICE' };

/** One pair of brackets, and the expressions between them. */
interface Step {
  readonly isSlice: boolean;
  readonly bounds: readonly Expr[];
}

const HINT = 'Give a subscript or a slice for each dimension. list_extract(array, n) gives one of the inner arrays.';

export function isSubscripted(expr: Expr): expr is Subscripted {
  return expr.kind === 'form' && (expr.form === 'SUBSCRIPT' || expr.form === 'SLICE');
}

/** Beside a slice, a subscript `n` stands for `1:n`. */
async function sliced(array: Expr, count: number, steps: readonly Step[]): Promise<Expr> {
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

async function partOf(array: Expr, count: number, steps: readonly Step[]): Promise<Expr> {
  if (steps.some(({ isSlice }) => isSlice)) return sliced(array, count, steps);
  // Postgres gives NULL, where a list of lists would be expected to give a list.
  if (steps.length < count) throw unsupported('fewer subscripts than an array has dimensions', { hint: HINT });
  let part = array;
  for (const { bounds } of steps) part = await element(part, present(bounds[0]));
  return part;
}

/** Binds what is subscripted, and gives that and its part. */
export async function subscriptsMeaning(
  expr: Subscripted,
  bind: (part: Expr) => Promise<Expr>,
  typeOf: TypeOf,
): Promise<{ whole: Expr; part: Expr }> {
  const chain: Subscripted[] = [];
  let base: Expr = expr;
  for (; isSubscripted(base); base = present(base.args[0])) chain.unshift(base);
  const whole = await bind(base);
  let value = whole;
  const steps = await mapInTurn(
    chain,
    async (each): Promise<Step> => ({
      isSlice: each.form === 'SLICE',
      bounds: await mapInTurn(each.args.slice(1), bind),
    }),
  );
  for (let step = steps.shift(); step; step = steps.shift()) {
    const count = dimensions(await typeOf(value));
    value =
      count > 1
        ? await partOf(value, count, [step, ...steps.splice(0, count - 1)])
        : await postgresMeaning(form(step.isSlice ? 'SLICE' : 'SUBSCRIPT', value, ...step.bounds), typeOf);
  }
  return { whole, part: value };
}
