/** Dates, times and intervals as people and drivers write them, and the patterns of to_char and its inverses. */
import { poolOf } from './pools.ts';
import {
  constant,
  draw,
  generated,
  isOrdinary,
  type Probe,
  quoted,
  type Random,
  type Subject,
  times,
} from './subject.ts';

const MONTHS = 'January February March April May June July August September October November December'.split(' ');
const ZONES = 'Z|+00| +00:00|-05|+0530| -08:00|+5| UTC| EST| PDT| BST| CET| America/New_York| GMT+2| z|-03:30:15'.split(
  '|',
);
const UNITS =
  'year|years|y|yr|month|mons|mon|week|w|day|days|d|hour|hours|h|hr|minute|min|mins|m|second|secs|s|ms|milliseconds|us|decade|century|millennium'.split(
    '|',
  );
const TIME_FIELDS =
  'YYYY YYY YY Y Y,YYY IYYY IYY IY I BC A.D. ad MONTH Month month MON Mon mon MM DAY Day day DY Dy dy DDD IDDD DD D ID W WW IW CC J Q RM rm HH HH12 HH24 MI SS MS US FF1 FF3 FF6 SSSS AM pm P.M. TZ tz TZH TZM OF'.split(
    ' ',
  );
const READABLE = [
  ['YYYY', 'MM', 'DD'],
  ['DD', 'Mon', 'YYYY'],
  ['Month', 'DD', 'YY'],
  ['MM', 'DD', 'YYYY', 'HH12', 'MI', 'AM'],
  ['YYYY', 'MM', 'DD', 'HH24', 'MI', 'SS', 'MS'],
  ['YYYY', 'MM', 'DD', 'HH24', 'MI', 'SS', 'US', 'TZH'],
  ['YYYY', 'DDD'],
  ['IYYY', 'IW', 'ID'],
  ['YYYY', 'MM'],
  ['HH24', 'MI'],
  ['Dy', 'DD', 'MON', 'YYY', 'BC'],
];

function padded(random: Random, low: number, high: number): string {
  return String(random.between(low, high)).padStart(random.pick([1, 2, 2, 2]), '0');
}

function date(random: Random): string {
  const year = random.pick(['2024', '2024', '1999', '2023', '99', '10', '69', '70', '0099', '500', '12345']);
  const [month, day, name] = [padded(random, 1, 12), padded(random, 1, 31), random.pick(MONTHS)];
  const word = random.pick([name, name.slice(0, 3), name.slice(0, 3).toUpperCase()]);
  const mark = random.pick(['-', '-', '/', '.', ' ']);
  return random.pick([
    ...times(3, () => [year, month, day].join(mark)),
    [month, day, year].join(mark),
    [day, month, year].join(mark),
    [day, word, year].join(mark),
    [year, word, day].join(mark),
    `${word} ${day}, ${year}`,
    `Tue ${word} ${day} ${year}`,
    year + month.padStart(2, '0') + day.padStart(2, '0'),
    random.pick(['epoch', 'Infinity', '-infinity', 'J2451187', '2024.065', '2024-03', '2024']),
  ]);
}

function time(random: Random): string {
  const [hour, minute, second] = [padded(random, 0, 24), padded(random, 0, 59), padded(random, 0, 60)];
  const fraction = random.pick(['', '', '.5', '.000', '.123456', '.1234565', '.9999999']);
  const clock = random.pick([
    ...times(3, () => `${hour}:${minute}:${second}${fraction}`),
    `${hour}:${minute}`,
    `${hour}:${minute}${random.pick([' AM', ' pm', 'PM'])}`,
    [hour, minute, second].map((part) => part.padStart(2, '0')).join(''),
    `${minute}:${second}${fraction}`,
  ]);
  return clock + (random.chance(0.5) ? random.pick(ZONES) : '');
}

function timestamp(random: Random): string {
  const clock = random.chance(0.85) ? random.pick([' ', ' ', 'T', '  ']) + time(random) : '';
  return date(random) + clock + random.pick(['', '', '', '', '', ' BC', ' AD', ' ']);
}

function interval(random: Random): string {
  const amount = (): string => random.pick(['1', '2', '14', '36', '90', '-1', '-3', '+2', '1.5', '0.25', '-2.75', '0']);
  const part = (): string => `${amount()}${random.pick([' ', ' ', ' ', ''])}${random.pick(UNITS)}`;
  const clock = `${random.pick(['', '', '-'])}${padded(random, 0, 30)}:${padded(random, 0, 59)}${random.pick(['', ':07', ':07.25', '.5'])}`;
  const parts = times(random.between(1, 3), part).join(' ');
  return random.pick([
    part(),
    parts,
    `${parts} ${clock}`,
    `${clock} ${part()}`,
    `@ ${parts} ago`,
    clock,
    amount(),
    `${amount()} ${clock}`,
    `${random.pick(['', '-'])}1-${random.between(0, 12)}${random.pick(['', ` 3 ${clock}`])}`,
    `P${amount()}Y${amount()}M${amount()}DT${amount()}H${amount()}S`,
    random.pick(['PT90M', 'P2W', 'P1D', 'P0001-02-03T04:05:06']),
  ]);
}

/** Text as a value of a type: as a constant, as a parameter, or computed. */
function reading(random: Random, text: string, type: string): Probe {
  const isOrdinary = /^\d{4}-\d\d-\d\d|^\d\d:\d\d|^\d+ [a-z]+$/.test(text);
  if (random.chance(0.2)) return { sql: `SELECT $1::${type}`, parameters: [text], isOrdinary };
  const sql = random.chance(0.6) ? `${quoted(text)}::${type}` : `v::${type} FROM (VALUES (${quoted(text)}::text)) t(v)`;
  return { sql: `SELECT ${sql}`, isOrdinary };
}

function restrictedInterval(random: Random): Probe {
  const fields = random.pick(
    'year,month,day,hour,minute,second,year to month,day to hour,day to second,hour to minute,minute to second,second(1)'.split(
      ',',
    ),
  );
  const text = quoted(interval(random));
  const sql = random.pick([
    `interval ${text} ${fields}`,
    `${text}::interval ${fields}`,
    `(interval ${text})::interval ${fields}`,
  ]);
  return { sql: `SELECT ${sql}`, isOrdinary: false };
}

function timeToChar(random: Random): Probe {
  const value = draw(random, poolOf(random.pick(['timestamp', 'timestamptz', 'date', 'interval', 'time'])), 0.3);
  const field = (): string =>
    (random.chance(0.2) ? 'FM' : '') + random.pick(TIME_FIELDS) + (random.chance(0.1) ? random.pick(['TH', 'th']) : '');
  const gap = (): string => random.pick([' ', ' ', '-', '/', ':', ', ', '', ' "at" ', 'T', '%', '\\"']);
  const pattern = times(random.between(1, 3), () => field() + gap()).join('');
  return {
    sql: `SELECT to_char(${constant(value)}, ${quoted(pattern)})`,
    values: [value],
    isOrdinary: isOrdinary(value),
  };
}

function timeFromText(random: Random): Probe {
  const month = (): string => random.pick(MONTHS);
  const spell: Readonly<Record<string, () => string>> = {
    YYYY: () => random.pick(['2024', '2024', '1999', '24', '0500']),
    IYYY: () => random.pick(['2020', '2024']),
    YYY: () => random.pick(['024', '519', '520']),
    YY: () => random.pick(['24', '68', '69', '70', '5']),
    MM: () => padded(random, 1, 12),
    DD: () => padded(random, 1, 31),
    DDD: () => padded(random, 1, 366),
    IW: () => padded(random, 1, 53),
    ID: () => String(random.between(1, 7)),
    Mon: () => month().slice(0, 3),
    MON: () => month().slice(0, 3).toLowerCase(),
    Month: month,
    Dy: () => 'Tue',
    HH12: () => padded(random, 0, 13),
    HH24: () => padded(random, 0, 24),
    AM: () => random.pick(['AM', 'pm']),
    BC: () => random.pick(['AD', 'BC']),
    MS: () => random.pick(['5', '05', '123']),
    US: () => random.pick(['5', '123', '123456']),
    TZH: () => random.pick(['+02', '-05']),
  };
  const fields = random.pick(READABLE);
  const mark = random.pick(['-', '/', ' ', ' ', '']);
  const parts = fields.map((field) => spell[field]?.() ?? padded(random, 0, 59));
  const text =
    (random.chance(0.1) ? parts.slice(0, -1) : parts).join(random.chance(0.85) ? mark : '.') +
    random.pick(['', '', '', ' 10:00']);
  const name = random.pick(['to_date', 'to_timestamp']);
  return {
    sql: `SELECT ${name}(${quoted(text)}, ${quoted(fields.join(mark))})`,
    isOrdinary: /^\d{4}-\d\d-\d\d$/.test(text),
  };
}

function numberPattern(random: Random): string {
  const whole = random.pick(['9', '999', '990', '000', '0999', '9,999', '999G999', '9,999,990', '']);
  const fraction = random.pick(['', '', '.9', '.99', '.00', 'D99', '.099', '.']);
  const before = random.pick(['', '', '', 'S', 'MI', 'L', '$', 'SG', 'PL', '"n="']);
  const after = random.pick(['', '', '', '', 'S', 'MI', 'PR', '%', 'TH', 'EEEE', 'V9', ' "x"']);
  return random.pick(['', 'FM']) + (random.chance(0.02) ? 'RN' : before + (whole + fraction || '9') + after);
}

function numberToChar(random: Random): Probe {
  const value = draw(random, poolOf(random.pick(['int4', 'int8', 'numeric', 'numeric(12,2)', 'float8'])), 0.3);
  return {
    sql: `SELECT to_char(${constant(value)}, ${quoted(numberPattern(random))})`,
    values: [value],
    isOrdinary: isOrdinary(value),
  };
}

function numberFromText(random: Random): Probe {
  const text = random.pick([
    '12',
    '1,234.56',
    '-12.5',
    '12.5-',
    '$1,234',
    '<12>',
    ' 42',
    '0.075',
    '+7',
    '123456',
    '12%',
    '.5',
    '1 2',
  ]);
  return { sql: `SELECT to_number(${quoted(text)}, ${quoted(numberPattern(random))})`, isOrdinary: false };
}

export const SPELLINGS: readonly Subject[] = [
  ...Object.entries({ date, time, timetz: time, timestamp, timestamptz: timestamp, interval }).map(([type, spell]) =>
    generated(`spelling ${type}`, 50, (random) => reading(random, spell(random), type)),
  ),
  generated('spelling interval fields', 30, restrictedInterval),
  generated('pattern to_char of timestamptz', 100, timeToChar),
  generated('pattern to_date, to_timestamp', 60, timeFromText),
  generated('pattern to_char of numeric', 80, numberToChar),
  generated('pattern to_number', 30, numberFromText),
];
