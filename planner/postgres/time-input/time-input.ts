/** Reads a date, a time or a timestamp by Postgres's rules, with the month before the day. */
import {
  type ClockTime,
  DAY,
  fieldsIn,
  HOUR,
  isWeekday,
  JULIAN_1970,
  MINUTE,
  monthNamed,
  readClock,
  type TimeField,
  TimeInputError,
} from './time-fields.ts';
import { isZone } from './zones.ts';

export interface CalendarDate {
  /** 0 is 1 BC. */
  readonly year: number;
  readonly month: number;
  readonly day: number;
}

export interface ParsedTime {
  /** A number counts days from today. */
  readonly date?: CalendarDate | number;
  /** The microseconds since midnight, at most a whole day. */
  readonly micros?: number;
  /** A name, or seconds east of Greenwich. */
  readonly zone?: string | number;
}

interface TimeParts {
  year?: number;
  month?: number;
  day?: number;
  clock?: ClockTime;
  zone?: string | number;
  meridiem?: string;
  era?: string;
  weekday?: string;
}

const DAYS_AHEAD = ['yesterday', 'today', 'tomorrow'];
const DAYS_IN_400_YEARS = 146_097;
const MAX_YEAR = 5_874_897;

function daysIn(year: number, month: number): number {
  return new Date(Date.UTC(2000 + (year % 400), month, 0)).getUTCDate();
}

/** The calendar repeats every 400 years, which keeps any year within the range of Date. */
function daysAfter(year: number, days: number): CalendarDate {
  const date = new Date(Date.UTC(2000 + (year % 400), 0, 1 + (days % DAYS_IN_400_YEARS)));
  const cycles = Math.trunc(year / 400) + Math.trunc(days / DAYS_IN_400_YEARS);
  return { year: date.getUTCFullYear() - 2000 + cycles * 400, month: date.getUTCMonth() + 1, day: date.getUTCDate() };
}

/** Seconds east of Greenwich, from `+2`, `-0530` or `+05:30:15`. */
function readOffset(text: string): number {
  const [, sign, first = '', second, third = 0] = /^([+-])(\d+)(?::(\d*)(?::(\d*))?)?$/.exec(text) ?? [];
  if (!sign) throw new TimeInputError();
  const isPacked = second === undefined && first.length > 2;
  const [hours = 0, minutes = 0] = (isPacked ? [first.slice(0, -2), first.slice(-2)] : [first, second ?? 0]).map(
    Number,
  );
  if (hours > 15 || minutes > 59 || Number(third) > 59) throw new TimeInputError('offset');
  return (sign === '-' ? -1 : 1) * (hours * 3600 + minutes * 60 + Number(third));
}

/** What a number means depends on the fields before it, so they are taken from left to right. */
class TimeReader {
  private readonly parts: TimeParts = {};
  private hasMonthName = false;
  private hasShortYear = false;
  /** A date that was given whole, or as a day of its year. */
  private whole?: CalendarDate | number | { readonly dayOfYear: number };
  /** The letter before this field: T for a time, or J for a Julian day. */
  private label?: string;

  constructor(private readonly isTimeOfDay: boolean) {}

  read(fields: readonly TimeField[]): ParsedTime {
    const startsWithDate = fields.length > 1 && (fields[1]?.kind === 'clock' || fields.at(-1)?.kind === 'date');
    for (const [i, { kind, text }] of fields.entries()) {
      const { label } = this;
      this.label = undefined;
      if (label === 'j') this.julian(text);
      else if (kind === 'clock') this.set('clock', readClock(text));
      else if (label) this.packedClock(text);
      else if (kind === 'signed') this.set('zone', readOffset(text));
      else if (kind === 'word') this.word(text);
      else if (kind === 'number') this.looseNumber(text);
      else if (this.isTimeOfDay ? i === 0 && startsWithDate : !this.has('month', 'day')) this.date(text);
      else if (/^\d/.test(text)) this.packedClock(text);
      else this.zone(text);
    }
    if (this.label) throw new TimeInputError();
    const written = { date: this.finishedDate(), micros: this.finishedClock(), zone: this.parts.zone };
    if ((this.isTimeOfDay ? written.micros : written.date) === undefined) throw new TimeInputError();
    return written;
  }

  private has(...names: (keyof TimeParts)[]): boolean {
    return names.every((name) => this.parts[name] !== undefined);
  }

  private get hasDate(): boolean {
    return this.has('year', 'month', 'day');
  }

  private set<K extends keyof TimeParts>(name: K, value: TimeParts[K]): void {
    if (this.has(name)) throw new TimeInputError();
    this.parts[name] = value;
  }

  private setYear(digits: string): void {
    this.set('year', Number(digits));
    this.hasShortYear = digits.length <= 2;
  }

  private setWhole(date: NonNullable<TimeReader['whole']>): void {
    if (typeof date === 'number' || 'year' in date) this.set('year', 1);
    this.set('month', 1);
    this.set('day', 1);
    this.whole = date;
  }

  private julian(text: string): void {
    if (!/^\d{1,10}$/.test(text)) throw new TimeInputError();
    this.setWhole(daysAfter(1970, Number(text) - JULIAN_1970));
  }

  private zone(name: string): void {
    if (!isZone(name)) throw new TimeInputError();
    this.set('zone', name);
  }

  private word(word: string): void {
    const month = this.isTimeOfDay ? undefined : monthNamed(word);
    if (month) {
      // The number before a month's name was its day.
      if (!this.hasMonthName && !this.has('day')) [this.parts.day, this.parts.month] = [this.parts.month, undefined];
      this.set('month', month);
      this.hasMonthName = true;
    } else if (word === 'am' || word === 'pm') this.set('meridiem', word);
    else if (word === 'ad' || word === 'bc') this.set('era', word);
    else if (isWeekday(word) && !this.isTimeOfDay) this.set('weekday', word);
    else if (DAYS_AHEAD.includes(word) && !this.isTimeOfDay) this.setWhole(DAYS_AHEAD.indexOf(word) - 1);
    else if (word === 'j' || (word === 't' && (this.isTimeOfDay || this.hasDate))) this.label = word;
    else if (word === 'allballs') {
      this.set('clock', readClock('0:0'));
      this.set('zone', 0);
    } else if (word !== 'at' && word !== 'on') this.zone(word);
  }

  /** A whole date in one field, such as `12/11/10` or `5-mar-2024`. */
  private date(text: string): void {
    const pieces = text.match(/\d+|[a-z]+/g) ?? [];
    const names = pieces.filter((piece) => /^[a-z]/.test(piece));
    for (const name of names) {
      if (!monthNamed(name)) throw new TimeInputError();
      this.set('month', monthNamed(name));
    }
    for (const digits of pieces.filter((piece) => /^\d/.test(piece))) this.datePart(digits, names.length > 0);
    if (!this.hasDate || this.has('clock') || this.has('weekday')) throw new TimeInputError();
  }

  private looseNumber(text: string): void {
    if (this.isTimeOfDay || this.hasDate) this.packedClock(text);
    else if (text.includes('.')) this.date(text);
    else if (text.length < 6 || (this.has('clock') && (this.has('year') || this.has('month'))))
      this.datePart(text, this.hasMonthName);
    else {
      this.setYear(text.slice(0, -4));
      this.set('month', Number(text.slice(-4, -2)));
      this.set('day', Number(text.slice(-2)));
    }
  }

  private datePart(digits: string, hasMonthName: boolean): void {
    const [value, isLong] = [Number(digits), digits.length > 2];
    const known = (['year', 'month', 'day'] as const).filter((name) => this.has(name)).join(' ');
    if (known === 'year' && digits.length === 3 && value >= 1 && value <= 366) this.setWhole({ dayOfYear: value });
    else if (known === 'month day' || (isLong && (known === '' || (known === 'month' && hasMonthName))))
      this.setYear(digits);
    else if (known === 'month' || known === 'year month') this.set('day', value);
    else this.set('month', value);
  }

  /** `hhmm` or `hhmmss`, perhaps with a fraction and a negative offset. */
  private packedClock(text: string): void {
    const [, hours, minutes, seconds = '0', fraction = '', offset] =
      /^(\d\d)(\d\d)(\d\d)?(\.\d+)?(-\d+)?$/.exec(text) ?? [];
    if (!hours) throw new TimeInputError();
    this.set('clock', readClock(`${hours}:${minutes}:${seconds}${fraction}`));
    if (offset) this.set('zone', readOffset(offset));
  }

  private finishedDate(): ParsedTime['date'] {
    const { whole } = this;
    if (typeof whole === 'number' || (whole && 'year' in whole)) return whole;
    const { year: given, month, day, era } = this.parts;
    if ((month ?? 1) < 1 || (month ?? 1) > 12 || (day ?? 1) < 1 || (day ?? 1) > 31) throw new TimeInputError('range');
    if (given === undefined || month === undefined || day === undefined) return undefined;
    const inEra = this.hasShortYear && era !== 'bc' ? given + (given < 70 ? 2000 : 1900) : given;
    const year = era === 'bc' ? 1 - inEra : inEra;
    if (inEra < 1 || inEra > MAX_YEAR || day > daysIn(year, month)) throw new TimeInputError('range');
    return whole ? daysAfter(year, whole.dayOfYear - 1) : { year, month, day };
  }

  private finishedClock(): number | undefined {
    const { clock, meridiem } = this.parts;
    if (!clock && meridiem) throw new TimeInputError();
    if (!clock) return undefined;
    const hours = meridiem ? (clock.hours % 12) + (meridiem === 'pm' ? 12 : 0) : clock.hours;
    const micros = hours * HOUR + clock.minutes * MINUTE + clock.micros;
    if ((meridiem && clock.hours > 12) || micros > DAY) throw new TimeInputError('range');
    return micros;
  }
}

/** A time of day needs a clock, and anything else needs a date. */
export function readTime(text: string, isTimeOfDay: boolean): ParsedTime {
  return new TimeReader(isTimeOfDay).read(fieldsIn(text));
}
