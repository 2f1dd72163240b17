/** Reads an interval by Postgres's rules: with units, in the SQL standard's form, or in that of ISO 8601. */
import {
  DAY,
  fieldsIn,
  HOUR,
  MINUTE,
  nearest,
  readClock,
  SECOND,
  type TimeField,
  TimeInputError,
} from './time-fields.ts';

export interface Interval {
  months: bigint;
  days: bigint;
  micros: bigint;
}

interface IntervalUnit {
  readonly spellings: readonly string[];
  readonly part: keyof Interval;
  /** The size of the unit, in months, days or microseconds. */
  readonly size: number;
}

function unit(spellings: string, part: keyof Interval, size: number): IntervalUnit {
  return { spellings: spellings.split(' '), part, size };
}

/** From the largest to the smallest. */
export const UNITS = {
  millennium: unit('millennium millenniums millennia mil mils', 'months', 12_000),
  century: unit('century centuries cent c', 'months', 1200),
  decade: unit('decade decades dec decs', 'months', 120),
  year: unit('year years yr yrs y', 'months', 12),
  quarter: unit('quarter quarters qtr', 'months', 3),
  month: unit('month months mon mons', 'months', 1),
  week: unit('week weeks w', 'days', 7),
  day: unit('day days d', 'days', 1),
  hour: unit('hour hours hr hrs h', 'micros', HOUR),
  minute: unit('minute minutes min mins m', 'micros', MINUTE),
  second: unit('second seconds sec secs s', 'micros', SECOND),
  millisecond: unit('millisecond milliseconds msecond mseconds msec msecs ms', 'micros', 1000),
  microsecond: unit('microsecond microseconds usecond useconds usec usecs us', 'micros', 1),
} as const;

export type UnitName = keyof typeof UNITS;

const NAMES = new Map(
  Object.entries(UNITS).flatMap(([name, { spellings }]) => spellings.map((each) => [each, name as UnitName] as const)),
);
const CLOCK_UNITS = ['hour', 'minute', 'second', 'millisecond', 'microsecond'] as const;
const AMOUNT = String.raw`(-?(?:\d+\.?\d*|\.\d+))`;
const designated = (letters: string): string => [...letters].map((letter) => `(?:${AMOUNT}${letter})?`).join('');
const ISO_FORMS: readonly (readonly [RegExp, readonly UnitName[]])[] = [
  [
    new RegExp(`^P(?=.)${designated('YMWD')}(?:T${designated('HMS')})?$`),
    ['year', 'month', 'week', 'day', 'hour', 'minute', 'second'],
  ],
  ...[
    /^P(?=.)(?:(\d{1,7})(?:-(\d+)(?:-(\d+))?)?)?(?:T(\d{1,5})(?::(\d+)(?::(\d+\.?\d*))?)?)?$/,
    /^P(\d{4})(\d\d)(\d\d)(?:T(\d\d)(\d\d)(\d\d))?$/,
  ].map((form) => [form, ['year', 'month', 'day', 'hour', 'minute', 'second']] as const),
];

export function unitNamed(word: string): UnitName | undefined {
  return NAMES.get(word);
}

/** Adds an amount of a unit. A fraction of a year rounds to months; that of a month (30 days) or week becomes days. */
function add(sum: Interval, amount: string, name: UnitName): void {
  const [, sign, whole, decimals = ''] = /^([+-]?)(\d*)(\.\d*)?$/.exec(amount) ?? [];
  if (whole === undefined) throw new TimeInputError();
  const { part, size } = UNITS[name];
  const fraction = Number(`${sign}0${decimals}`);
  sum[part] += BigInt(`${sign}0${whole}`) * BigInt(size);
  if (part === 'months' && name !== 'month') {
    sum.months += BigInt(nearest(fraction * size));
    return;
  }
  const days = part === 'micros' ? 0 : fraction * (name === 'month' ? 30 : size);
  const micros = part === 'micros' ? fraction * size : (days % 1) * DAY;
  sum.days += BigInt(Math.trunc(days));
  sum.micros += BigInt(Math.trunc(micros) + nearest(micros % 1));
}

/** A unit follows its amount, so the fields are taken from right to left. */
function withUnits(fields: readonly TimeField[], qualifier: string): Interval {
  const sum = { months: 0n, days: 0n, micros: 0n };
  const seen = new Set<UnitName>();
  const see = (names: readonly UnitName[]): void => {
    if (names.some((name) => seen.has(name))) throw new TimeInputError();
    for (const name of names) seen.add(name);
  };
  let current = unitNamed(qualifier.split(' ').at(-1) ?? '') ?? 'second';
  for (const { kind, text } of fields.toReversed()) {
    const [, sign, years, months] = /^([+-]?)(\d+)-(\d+)$/.exec(text) ?? [];
    if (kind === 'word') {
      const named = text === 'ago' ? current : unitNamed(text);
      if (!named) throw new TimeInputError();
      current = named;
    } else if (text.includes(':')) {
      const { hours, minutes, micros } = readClock(text.replace(/^[+-]/, ''), qualifier === 'minute to second');
      see(CLOCK_UNITS);
      // As in Postgres, a clock replaces what fractions of days to its right have added.
      sum.micros = (BigInt(hours) * BigInt(HOUR) + BigInt(minutes * MINUTE + micros)) * (text[0] === '-' ? -1n : 1n);
      current = 'day';
    } else if (years) {
      if (Number(months) > 11) throw new TimeInputError('range');
      current = 'month';
      see([current]);
      add(sum, `${sign}${BigInt(years) * 12n + BigInt(months ?? 0)}`, current);
    } else {
      see(current === 'second' && /\.\d*[1-9]/.test(text) ? CLOCK_UNITS.slice(2) : [current]);
      add(sum, text, current);
      if (current === 'hour') current = 'day';
    }
  }
  if (seen.size === 0) throw new TimeInputError();
  return fields.some(({ text }) => text === 'ago')
    ? { months: -sum.months, days: -sum.days, micros: -sum.micros }
    : sum;
}

function inIsoForm(text: string): Interval | undefined {
  const [form, names = []] = ISO_FORMS.find(([each]) => each.test(text)) ?? [];
  const sum = { months: 0n, days: 0n, micros: 0n };
  const amounts = form?.exec(text);
  for (const [i, name] of names.entries()) add(sum, amounts?.[i + 1] ?? '0', name);
  return form && sum;
}

/** `qualifier`, such as `day to minute`, gives the unit of a last number that has none. */
export function readInterval(text: string, qualifier = ''): Interval {
  const fields = fieldsIn(text);
  const sum = inIsoForm(text) ?? withUnits(fields, qualifier);
  const fits = (count: bigint, bits: number): boolean => BigInt.asIntN(bits, count) === count;
  if (!fits(sum.months, 32) || !fits(sum.days, 32) || !fits(sum.micros, 64)) throw new TimeInputError('range');
  return sum;
}
