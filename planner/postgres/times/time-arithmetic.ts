/** Adding, subtracting and comparing dates, times and intervals. */

import { failedWith } from '../../../parser/error.ts';
import { quoteText } from '../../../parser/quote.ts';
import { isInteger } from '../../../parser/syntax/types.ts';
import { call, cast, operator, text } from '../../../parser/tree/build.ts';
import type { Expr } from '../../../parser/tree/query.ts';
import { mapInTurn } from '../../../parser/tree/walk.ts';
import { asNumber } from '../../expressions/numerals.ts';
import type { TypeOf } from '../../expressions/scope.ts';
import { hasOwnType, type Rule, type Rules, sql, stringOf, textOf, unless } from '../../expressions/template.ts';
import { typedAs } from '../casts/casts.ts';
import { isTemporal, timeCast } from '../casts/time-casts.ts';
import { type Interval, readInterval } from '../time-input/interval-input.ts';
import { zoneOf } from '../time-input/zones.ts';
import { CLOCK, DAYS, inDays, MONTHS } from '../values/intervals.ts';

export function isDateOrTimestamp(type: string | undefined): type is string {
  return type === 'DATE' || /^TIMESTAMP\w*$/.test(type ?? '');
}

/** Casts a value, or a string literal, to a time type without adding a redundant cast. */
export function asType(value: Expr, type: string): Expr {
  const typed = typedAs(value, type);
  return typed.kind === 'cast' && typed.type === type ? typed : cast(typed, type);
}

/** Fails if a value is infinite. DuckDB would compute with it or give NULL. */
async function finite(value: Expr, message: string): Promise<Expr> {
  const isKnown = (expr: Expr): boolean =>
    expr.kind === 'cast'
      ? isKnown(expr.operand)
      : /\d/.test(textOf(expr) ?? '') || (expr.kind === 'call' && expr.args.length === 0);
  return isKnown(value) ? value : sql(unless('isinf($1)', 'datetime_field_overflow', quoteText(message), '$1'), value);
}

/** Types a string operand of + or -. In a subtraction it takes the other side's type if it can, or else INTERVAL. */
function beside(name: string, value: Expr, type: string): Expr {
  try {
    return typedAs(value, name === '-' ? type : 'INTERVAL');
  } catch (error) {
    if (failedWith(error, 'invalid_datetime_format')) return typedAs(value, 'INTERVAL');
    throw error;
  }
}

export function constantInterval(span: Expr): Interval | undefined {
  const written = span.kind === 'cast' ? stringOf(span.operand) : undefined;
  return written === undefined ? undefined : readInterval(written);
}

/**
 * Adds or subtracts an interval as Postgres does: months, then days, then the time, taking the later of two repeated
 * hours. DuckDB may start with the time and may take the earlier hour, so days are added in local time.
 */
function addInterval(sign: string, moment: Expr, span: Expr): Promise<Expr> | Expr {
  const known = constantInterval(span);
  if (!known) {
    const afterMonths = `$2 ${sign} to_months(CAST(${MONTHS} AS INTEGER))`;
    const afterDays = `CAST(CAST(${afterMonths} AS TIMESTAMP) ${sign} to_days(CAST(${DAYS} AS INTEGER)) AS TIMESTAMPTZ)`;
    return sql(
      `CASE WHEN ${DAYS} = 0 THEN ${afterMonths} ELSE ${afterDays} END ${sign} to_microseconds(${CLOCK})`,
      span,
      moment,
    );
  }
  const step = (from: Expr, count: bigint, unit: string): Expr =>
    count === 0n ? from : operator(sign, from, cast(text(`${count} ${unit}`), 'INTERVAL'));
  const afterMonths = step(moment, known.months, 'months');
  const afterDays =
    known.days === 0n ? afterMonths : cast(step(cast(afterMonths, 'TIMESTAMP'), known.days, 'days'), 'TIMESTAMPTZ');
  return step(afterDays, known.micros, 'microseconds');
}

/** Addition and subtraction where DuckDB lacks the operator or gives another answer. `type` is that of `left`. */
export async function timeArithmetic(
  name: string,
  left: Expr,
  right: Expr,
  type: string | undefined,
  typeOf: TypeOf,
): Promise<Expr | undefined> {
  if (type !== undefined && stringOf(asNumber(left)) !== undefined) {
    const neighbour = (await typeOf(right)) ?? '';
    const typed = isTemporal(neighbour) ? beside(name, left, neighbour) : undefined;
    return typed && timeArithmetic(name, typed, right, await typeOf(typed), typeOf);
  }
  if (type === undefined || !isTemporal(type)) return undefined;
  const other = beside(name, right, type);
  const otherType = await typeOf(other);
  if (type === 'TIMESTAMPTZ' && otherType === 'INTERVAL') return addInterval(name, left, other);
  if (type === 'INTERVAL' && otherType === 'TIMESTAMPTZ' && name === '+') return addInterval(name, other, left);
  // The difference is elapsed time, which differs from that of the local times across a daylight saving change.
  if (
    name === '-' &&
    isDateOrTimestamp(type) &&
    isDateOrTimestamp(otherType) &&
    [type, otherType].includes('TIMESTAMPTZ')
  ) {
    const ends = await mapInTurn([left, other], (end) => finite(end, 'cannot subtract infinite timestamps'));
    return sql(inDays('epoch_us($1) - epoch_us($2)'), ...ends.map((end) => cast(end, 'TIMESTAMPTZ')));
  }
  if (type === 'DATE' && otherType === 'DATE') {
    const ends = await mapInTurn([left, other], (end) => finite(end, 'cannot subtract infinite dates'));
    return cast(operator(name, ...ends), 'INTEGER');
  }
  if (type === 'DATE' && otherType === 'BIGINT') return operator(name, left, cast(other, 'INTEGER'));
  if (type === 'TIME' && otherType === 'TIME' && name === '-')
    return sql('to_microseconds(epoch_us($1) - epoch_us($2))', left, other);
  return operator(name, left, other);
}

/** `(start, end) OVERLAPS (start, end)`. An end may be a length, come first, or be NULL for one that is not known. */
export async function overlaps(periods: readonly (readonly Expr[])[], typeOf: TypeOf): Promise<Expr> {
  const written = periods.flat();
  const types = await mapInTurn(written, (each) => typeOf(each));
  const type = types.find((each) => isTemporal(each) && each !== 'INTERVAL') ?? 'TIMESTAMPTZ';
  const bounds = [1, 3].flatMap((n) => {
    const [a, b] = [`$${n}`, types[n] === 'INTERVAL' ? `$${n} + $${n + 1}` : `$${n + 1}`];
    return [
      `CASE WHEN ${a} IS NULL OR ${a} > ${b} THEN ${b} ELSE ${a} END`,
      `CASE WHEN ${a} > ${b} THEN ${a} WHEN ${a} <= ${b} THEN ${b} END`,
    ];
  });
  const [start, end, otherStart, otherEnd] = bounds;
  const later = (itsStart = '', itsEnd = '', earlierEnd = ''): string =>
    `CASE WHEN ${itsStart} < ${earlierEnd} THEN true WHEN ${earlierEnd} IS NOT NULL AND ${itsEnd} IS NOT NULL THEN false END`;
  return sql(
    `CASE WHEN ${start} > ${otherStart} THEN ${later(start, end, otherEnd)} WHEN ${start} < ${otherStart} THEN ${later(otherStart, otherEnd, end)}
      WHEN ${end} IS NOT NULL AND ${otherEnd} IS NOT NULL THEN true END`,
    ...written.map((each) => typedAs(each, type)),
  );
}

/** The difference between two local times. With one argument, it is measured from the start of today. */
const age: Rule = async ({ args }) => {
  const ends = args.length === 1 ? [call('today'), ...args] : args;
  const local = async (end: Expr): Promise<Expr> =>
    cast(await finite(typedAs(end, 'TIMESTAMPTZ'), 'cannot subtract infinite timestamps'), 'TIMESTAMP');
  return call('age', ...(await mapInTurn(ends, local)));
};

/** Bins are counted in elapsed time, whatever the zone. */
const dateBin: Rule = async ({ args: [stride, value, origin] }, typeOf) => {
  if (!stride || !value || !origin) return undefined;
  const types = [await typeOf(value), await typeOf(origin)];
  const isLocal = !types.includes('TIMESTAMPTZ') && types.some((each) => each?.startsWith('TIMESTAMP'));
  const type = isLocal ? 'TIMESTAMP' : 'TIMESTAMPTZ';
  const step = 'epoch_us($1)';
  const start = `epoch_us($2) - ((epoch_us($2) - epoch_us($3)) % ${step} + ${step}) % ${step}`;
  const binned = unless(
    'isinf($3)',
    'datetime_field_overflow',
    "'origin out of range'",
    `make_${type.toLowerCase()}(${start})`,
  );
  const positive = unless(`${step} <= 0`, 'datetime_field_overflow', "'stride must be greater than zero'", binned);
  const message = "'timestamps cannot be binned into intervals containing months or years'";
  return sql(
    `CASE WHEN $1 IS NULL OR $3 IS NULL THEN NULL WHEN isinf($2) THEN $2 ELSE ${unless(`${MONTHS} <> 0`, 'feature_not_supported', message, positive)} END`,
    asType(stride, 'INTERVAL'),
    asType(value, type),
    asType(origin, type),
  );
};

/** Postgres's date_add and date_subtract. Months and days are added in the local time of `zone`, or of the session. */
function shifted(sign: '+' | '-', value: Expr, span: Expr, zone: Expr | undefined): Promise<Expr> | Expr {
  const [moment, interval] = [asType(value, 'TIMESTAMPTZ'), asType(span, 'INTERVAL')];
  if (!zone) return addInterval(sign, moment, interval);
  const name = zoneOf(zone, '$3', '$2');
  const days = `to_months(CAST(${MONTHS} AS INTEGER)) + to_days(CAST(${DAYS} AS INTEGER))`;
  const onClocks = `CASE WHEN ${MONTHS} = 0 AND ${DAYS} = 0 AND ${name} IS NOT NULL THEN $2 ELSE timezone(${name}, timezone(${name}, $2) ${sign} (${days})) END`;
  return sql(`${onClocks} ${sign} to_microseconds(${CLOCK})`, interval, moment, zone);
}

/** With an integer amount this is Singdata's date_add, which adds days to a date. Otherwise it is Postgres's. */
const dateAdd: Rule = async ({ args: [value, amount, zone, extra] }, typeOf) => {
  if (!value || !amount || extra) return undefined;
  const isDays = hasOwnType(amount)
    ? isInteger((await typeOf(amount)) ?? '')
    : stringOf(asNumber(amount)) === undefined && (await typeOf(value)) === 'DATE';
  if (!isDays || zone) return shifted('+', value, amount, zone);
  return operator('+', await timeCast({ kind: 'cast', operand: value, type: 'DATE' }, typeOf), cast(amount, 'INTEGER'));
};

export const ARITHMETIC_RULES: Rules = {
  age,
  date_bin: dateBin,
  date_add: dateAdd,
  date_subtract: ({ args: [value, span, zone] }) => value && span && shifted('-', value, span, zone),
};
