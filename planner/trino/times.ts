/** Dates and times. Trino holds a TIMESTAMPTZ in UTC, so its calendar fields agree only for a session in UTC. */

import { present } from '../../parser/error.ts';
import { call, cast, number, text } from '../../parser/tree/build.ts';
import type { Expr } from '../../parser/tree/query.ts';
import {
  checkUtc,
  filled,
  inCommonYears,
  isNarrowInteger,
  isStamp,
  type Operands,
  refused,
  type TrinoRule,
  unless,
} from './typed.ts';

const UNITS = ['year', 'quarter', 'month', 'week', 'day', 'hour', 'minute'];
const PARTS: Readonly<Record<string, string>> = {
  ...Object.fromEntries(UNITS.map((unit) => [unit, `"${unit}"($1)`])),
  timezone: '"hour"($1) * 0',
  dow: 'day_of_week($1) % 7',
  isodow: 'day_of_week($1)',
  doy: 'day_of_year($1)',
  isoyear: 'year_of_week($1)',
  microsecond: String.raw`CAST(replace(regexp_extract(CAST($1 AS VARCHAR), '\d\d\.\d{6}'), '.', '') AS BIGINT)`,
};
const TRUNCATIONS = [...UNITS, 'second'];

async function unitOf(field: Expr | undefined, operands: Operands): Promise<string> {
  return (field && (await operands.constant(field))?.toLowerCase().replace(/s$/, '')) ?? '';
}

/** A date becomes its midnight. */
async function stampOf(value: Expr, what: string, operands: Operands): Promise<Expr | undefined> {
  const type = await operands.typeOf(value);
  checkUtc(operands, type, what);
  return type === 'DATE' || isStamp(type) ? operands.as(value, type === 'DATE' ? 'TIMESTAMP' : type) : undefined;
}

async function partOf(
  unit: string,
  value: Expr | undefined,
  type: string,
  operands: Operands,
): Promise<Expr | undefined> {
  if (!value) return undefined;
  if (!Object.hasOwn(PARTS, unit)) throw refused(`the field "${unit}" of a time`);
  const isOfDate = (await operands.typeOf(value)) === 'DATE' && !/^(hour|minute|microsecond)$/.test(unit);
  const time = isOfDate ? await operands.as(value) : await stampOf(value, `the ${unit} of a time`, operands);
  return time && cast(await filled(present(PARTS[unit]), time), type);
}

/** An interval's months, days and milliseconds, if it is a constant that has nothing finer. */
async function stepsOf(interval: Expr, operands: Operands): Promise<[unit: string, count: number][] | undefined> {
  const part = async (unit: string): Promise<number> =>
    Number((await operands.constant(call('date_part', text(unit), interval))) ?? NaN);
  const months = (await part('year')) * 12 + (await part('month'));
  const milliseconds =
    ((await part('hour')) * 60 + (await part('minute'))) * 60_000 + (await part('microseconds')) / 1000;
  return Number.isInteger(months + milliseconds)
    ? [
        ['month', months],
        ['day', await part('day')],
        ['millisecond', milliseconds],
      ]
    : undefined;
}

export async function timeArithmetic(
  name: string,
  args: readonly Expr[],
  type: string,
  operands: Operands,
): Promise<Expr | undefined> {
  const isSwapped = name === '+' && args[0] && !/^(DATE|TIMESTAMP)/.test(await operands.typeOf(args[0]));
  const [time, other] = isSwapped ? args.toReversed() : args;
  if (!time || !other || (name !== '+' && name !== '-')) return undefined;
  const [timeType, otherType, sign] = [
    await operands.typeOf(time),
    await operands.typeOf(other),
    name === '-' ? -1 : 1,
  ];
  if (timeType === 'DATE' && otherType === 'DATE')
    return filled("date_diff('day', $2, $1)", await operands.as(time), await operands.as(other));
  if (timeType === 'DATE' && isNarrowInteger(otherType))
    return filled(`date_add('day', $2 * ${sign}, $1)`, await operands.as(time), await operands.as(other, 'BIGINT'));
  const steps = isStamp(type) && otherType === 'INTERVAL' ? await stepsOf(other, operands) : undefined;
  if (!steps) return undefined;
  if (steps.some(([unit, count]) => unit !== 'millisecond' && count !== 0))
    checkUtc(operands, type, 'adding days or months');
  return steps.reduce(
    (sum, [unit, count]) => (count === 0 ? sum : call('date_add', text(unit), number(sign * count), sum)),
    await operands.as(time, type),
  );
}

const truncated: TrinoRule = async ([field, value], type, operands) => {
  const unit = await unitOf(field, operands);
  const time = value && TRUNCATIONS.includes(unit) ? await stampOf(value, 'date_trunc', operands) : undefined;
  return time && cast(call('date_trunc', text(unit), time), type);
};

const micros: TrinoRule = async ([value], _, operands) => {
  if (!value || !isStamp(await operands.typeOf(value))) return undefined;
  const seconds = "date_diff('second', CAST('1970-01-01' AS TIMESTAMP), date_trunc('minute', $1))";
  return filled(`${seconds} * 1000000 + ${PARTS.microsecond}`, cast(await operands.as(value), 'TIMESTAMP'));
};

/** Trino adds nothing finer than a millisecond, and no more of them than 32 bits hold. */
const fromMicros: TrinoRule = async ([count, extra], type, operands) => {
  if (!count || extra) return undefined;
  checkUtc(operands, type, 'making a time');
  const value = await operands.as(count, 'BIGINT');
  const day = "date_add('day', $1 / 86400000000, CAST('1970-01-01' AS TIMESTAMP))";
  const time = await filled(`date_add('millisecond', $1 % 86400000000 / 1000, ${day})`, value);
  return unless('$1 % 1000 <> 0', 'making a time with microseconds', cast(time, type), value);
};

/** strftime's codes, as date_format has them. */
const FORMAT_CODES: Readonly<Record<string, string>> = {
  ...Object.fromEntries([...'YymdHIpjba%'].map((code) => [code, code])),
  M: 'i',
  S: 's',
  B: 'M',
  A: 'W',
};

const formatted: TrinoRule = async ([value, format], _, operands) => {
  const written = format && (await operands.constant(format));
  const time = value && written && (await stampOf(value, 'formatting a time', operands));
  if (!time) return undefined;
  const codes = written.replace(/%(.?)/gs, (piece, code: string) => {
    if (!FORMAT_CODES[code]) throw refused(`the time format ${piece}`);
    return `%${FORMAT_CODES[code]}`;
  });
  // date_format would round to a millisecond first.
  const second = call('date_trunc', text('second'), time);
  return inCommonYears(call('date_format', second, text(codes)), time, 'formatting a time');
};

export const TIME_RULES: Readonly<Record<string, TrinoRule>> = {
  ...Object.fromEntries(
    UNITS.map((unit): [string, TrinoRule] => [unit, ([value], type, operands) => partOf(unit, value, type, operands)]),
  ),
  date_part: async ([field, value], type, operands) => partOf(await unitOf(field, operands), value, type, operands),
  date_trunc: truncated,
  // No infinite time reaches Trino.
  isinf: async ([value], _, operands) =>
    value && /^(DATE|TIMESTAMP)/.test(await operands.typeOf(value))
      ? filled('$1 <> $1', await operands.as(value))
      : undefined,
  epoch_us: micros,
  make_timestamptz: fromMicros,
  strftime: formatted,
};
