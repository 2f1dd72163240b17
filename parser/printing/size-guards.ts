/** The SQL that has the size of a call's result checked before DuckDB builds it. See `queries/size-check.ts`. */
import { present } from '../error.ts';
import { PRIVATE, quoteName, SIZE_CHECK } from '../quote.ts';
import type { Expr, ResultSize } from '../tree/query.ts';
import { contains } from '../tree/walk.ts';

/** Smaller values are not checked, which spares ordinary rows the cost. A batch of them takes at most 34 MB. */
export const SMALL_BYTES = 16_384;
/** A lambda runs for each element of each row, so there far smaller values add up. */
const SMALL_BYTES_IN_LOOP = 128;
/** A list that DuckDB computes while it plans takes this many times the memory, as each element is an object. */
export const FOLDED_LIST_FACTOR = 4;

/**
 * SQL for `argument`, which fails if the call that it is passed to would build too much. The check cannot stand around
 * the call, since DuckDB computes a constant call even in a branch that is not taken. `inputs` are the call's arguments.
 */
export function ifItFits(
  argument: string,
  size: ResultSize,
  inputs: readonly string[],
  small = String(SMALL_BYTES),
): string {
  const rows = inputs.length > 0 ? `hash(${inputs.map((input) => `${input} IS NULL`).join(', ')})` : 'NULL';
  const check = `${quoteName(SIZE_CHECK)}(${size.exact ?? size.most}, ${rows})`;
  return `CASE WHEN CASE WHEN ${size.most} > ${small} THEN ${check} ELSE true END THEN ${argument} END`;
}

function isConstant(expr: Expr): boolean {
  return expr.kind === 'cast' ? isConstant(expr.operand) : expr.kind === 'literal' || expr.kind === 'parameter';
}

function isLargeNumber(expr: Expr): boolean {
  return expr.kind === 'literal' && Number(expr.text) >= 1000;
}

/**
 * Where a call is printed. `loop` is a lambda that runs for each element of a list. Only `query` allows a subquery: none
 * may stand in a lambda, a TRY or an argument that must be constant, and a lone expression may yet be put into one.
 */
export type Surroundings = 'query' | 'expression' | 'loop';

/** Prints a call with its size checked. `texts` are its printed arguments, and `spell` prints it from such texts. */
export function guardedCall(
  size: ResultSize,
  args: readonly Expr[],
  texts: readonly string[],
  spell: (texts: readonly string[]) => string,
  surroundings: Surroundings,
): string {
  const computed = args.flatMap((arg, i) => (isConstant(arg) ? [] : [i]));
  const isFoldable = !args.some((arg) => contains(arg, ({ kind }) => kind === 'column' || kind === 'subquery'));
  // DuckDB computes a constant while it plans: several times over, and deaf to interrupts. A subquery prevents that.
  // A text that looks short stays a constant, as a format or a key must be one.
  const isDeferred =
    isFoldable && surroundings === 'query' && (size.isList || args.some((arg) => contains(arg, isLargeNumber)));
  const factor = isFoldable && !isDeferred && size.isList ? FOLDED_LIST_FACTOR : 1;
  // The check repeats the arguments, so a lambda takes them in unless all are columns.
  const isInline = computed.every((i) => args[i]?.kind === 'column');
  const passed: [name: string, value: string][] = [];
  const named = (value: string): string => {
    if (isInline) return value;
    const name = quoteName(`${PRIVATE}sized${passed.length}`);
    passed.push([name, value]);
    return name;
  };
  const isComputed = new Set(computed);
  const names = texts.map((text, i) => (isComputed.has(i) ? named(text) : text));
  const filled = (formula: string): string =>
    `${factor === 1 ? '' : `${factor} * `}(${formula.replace(/\$(\d+)/g, (_, n: string) => present(names[Number(n) - 1]))})`;
  const small = surroundings === 'loop' ? SMALL_BYTES_IN_LOOP : SMALL_BYTES;
  const place = size.place ?? 0;
  const checked = ifItFits(
    present(names[place]),
    { most: filled(size.most), exact: size.exact && filled(size.exact) },
    names.filter((_, i) => isComputed.has(i)),
    isDeferred ? named(`(SELECT ${small})`) : String(small),
  );
  const body = spell(names.with(place, checked));
  if (isInline) return body;
  return `invoke(lambda ${passed.map(([name]) => name).join(', ')}: ${body}, ${passed.map(([, value]) => value).join(', ')})`;
}
