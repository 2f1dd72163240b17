/** The fields of a date, a time or an interval that is written as text, and the faults that reading them finds. */

export const MONTHS = 'january february march april may june july august september october november december'.split(
  ' ',
);
export const WEEKDAYS = 'sunday monday tuesday wednesday thursday friday saturday'.split(' ');
export const [SECOND, MINUTE, HOUR, DAY] = [1_000_000, 60_000_000, 3_600_000_000, 86_400_000_000];
export const JULIAN_1970 = 2_440_588;
/** Postgres counts from the year 2000, which decides how it rounds. */
export const MICROS_TO_2000 = 946_684_800_000_000;

/** A `date` is anything with separators inside, which may also be a zone's name. A `signed` field starts with + or -. */
export interface TimeField {
  readonly kind: 'clock' | 'date' | 'number' | 'word' | 'signed';
  readonly text: string;
}

/** Text that is not a valid date, time or interval. The catcher adds the text and the type to the message. */
export class TimeInputError extends Error {
  constructor(readonly fault: 'syntax' | 'range' | 'offset' = 'syntax') {
    super(fault);
  }
}

const MAX_LENGTH = 256;
const MONTH_WORDS = MONTHS.flatMap((name) => [name, name.slice(0, 3)]);
const WEEKDAY_WORDS = [...WEEKDAYS.flatMap((name) => [name, name.slice(0, 3)]), 'tues', 'weds', 'thur', 'thurs'];
/** The words that a digit or a plus ends. Any other word runs on, and is then a zone such as `gmt+2`. */
const KEYWORDS = [...MONTH_WORDS, ...WEEKDAY_WORDS, ...'sept am pm ad bc at on t j d h m s y mm'.split(' ')];
const SHAPES: readonly (readonly [TimeField['kind'], string])[] = [
  ['clock', String.raw`\d+:[\d:.]*`],
  ['date', String.raw`\d+-\d+(?:-[\d-]*)?|\d+/\d+(?:/[\d/]*)?|\d+\.\d+\.[\d.]*`],
  ['number', String.raw`\d*\.\d+`],
  ['date', String.raw`\d+(?:-[a-z\d-]*|/[a-z\d/]*|\.[a-z\d.]*)`],
  ['number', String.raw`\d+|\.`],
  ['word', String.raw`(?:${KEYWORDS.join('|')})(?=[+\d])`],
  ['date', String.raw`[a-z]+[-/.+\d][-+/.:\w]*`],
  ['word', String.raw`[a-z]+|[+-]\s*[a-z]+`],
  ['signed', String.raw`[+-]\s*\d[\d:.-]*`],
];
const FIELD = new RegExp(`${SHAPES.map(([, shape]) => `(${shape})`).join('|')}|[\\s!-*,/:-@[-\`{-~]+|([^])`, 'g');

/** Splits text into fields, in lower case. Spaces and other punctuation only separate the fields. */
export function fieldsIn(text: string): TimeField[] {
  if (text.length > MAX_LENGTH) throw new TimeInputError();
  return [...text.toLowerCase().matchAll(FIELD)].flatMap(([found, ...groups]) => {
    const index = groups.indexOf(found);
    if (index < 0) return [];
    const [kind] = SHAPES[index] ?? [];
    if (!kind) throw new TimeInputError();
    return [{ kind, text: found.replace(/\s/g, '') }];
  });
}

/** The number of a month, counted from 1. */
export function monthNamed(word: string): number | undefined {
  const index = MONTH_WORDS.indexOf(word === 'sept' ? 'sep' : word);
  return index < 0 ? undefined : (index >> 1) + 1;
}

export function isWeekday(word: string): boolean {
  return WEEKDAY_WORDS.includes(word);
}

/** Rounds to an integer. A tie goes to the even neighbour, as with C's `rint`. */
export function nearest(value: number): number {
  const rounded = Math.round(value);
  return Math.abs(value % 1) === 0.5 && rounded % 2 !== 0 ? rounded - 1 : rounded;
}

export interface ClockTime {
  readonly hours: number;
  readonly minutes: number;
  readonly micros: number;
}

/** `h:m`, `h:m:s.f` or `m:s.f`. With `isShort`, two numbers are minutes and seconds even without a fraction. */
export function readClock(text: string, isShort = false): ClockTime {
  const [, first, second, third, fraction] = /^(\d+):(\d*)(?::(\d*))?(\.\d*)?$/.exec(text) ?? [];
  if (first === undefined) throw new TimeInputError();
  const counts = third === undefined && (fraction || isShort) ? [0, first, second] : [first, second, third ?? 0];
  const [hours = 0, minutes = 0, seconds = 0] = counts.map(Number);
  if (minutes > 59 || seconds > 60) throw new TimeInputError('range');
  return { hours, minutes, micros: seconds * SECOND + nearest(Number(`0${fraction ?? ''}`) * SECOND) };
}
