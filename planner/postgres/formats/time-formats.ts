/** to_char of a timestamp or an interval. */

import { SqlError, unsupported } from '../../../parser/error.ts';
import { text } from '../../../parser/tree/build.ts';
import type { Expr } from '../../../parser/tree/query.ts';
import { sql } from '../../expressions/template.ts';
import { ordinalSuffix, piecesOf, ROMAN_MONTHS, type TimePatternPiece } from './time-pieces.ts';
import { ABBREVIATION } from './zone-abbreviations.ts';

/** A number's least width, template text for its value, and strftime's code for it if there is one. */
type NumericField = readonly [width: number, value: string, code?: string];

/** The fields that are as wide with FM as without. */
const FIXED_WIDTH = /^(MS|US|FF\d)$/;
/** The fields whose width leaves no room for a minus. */
const UNSIGNED = /^(DDD?|WW|MS|US|FF\d)$/;
const NOT_OF_INTERVALS = /^(TZ[HM]?|OF|A\.?D\.?|B\.?C\.?|MONTH|MON|DAY|DY|I?D)$/;

/** Builds template text for the fields of one type. `local` is the value as local time. */
class TimeFormatter {
  constructor(
    private readonly type: string,
    private readonly local: string,
  ) {}

  private part(name: string): string {
    return `date_part('${name}', ${this.local})`;
  }

  /** Before the year 1, years count back from 1 BC. */
  private year(name: string): string {
    const year = this.part(name);
    return this.type === 'INTERVAL' ? year : `greatest(${year}, 1 - ${year})`;
  }

  number(field: string): NumericField | undefined {
    const [hour, micros] = [this.part('hour'), `${this.part('microseconds')} % 1000000`];
    const seconds = `${hour} * 3600 + ${this.part('minute')} * 60 + ${this.part('second')}`;
    const dayOfYear =
      this.type === 'INTERVAL'
        ? `(${this.part('year')} * 360 + ${this.part('month')} * 30 + ${this.part('day')})`
        : this.part('doy');
    if (/^(I?Y{1,3}|YYYY|I)$/.test(field)) {
      const year = this.year(field.startsWith('I') ? 'isoyear' : 'year');
      const code = { YYYY: '%Y', YY: '%y' }[field];
      return [field.length, field.length === 4 ? year : `${year} % ${10 ** field.length}`, code];
    }
    if (/^FF/.test(field)) return [Number(field[2]), `${micros} // ${10 ** (6 - Number(field[2]))}`];
    const twelve: NumericField = [2, `coalesce(nullif(${hour} % 12, 0), 12)`, '%I'];
    const numbers: Readonly<Record<string, NumericField>> = {
      CC: [2, this.part('century')],
      Q: [1, `(${this.part('month')} - 1) // 3 + 1`],
      MM: [2, this.part('month'), '%m'],
      WW: [2, `(${dayOfYear} - 1) // 7 + 1`],
      IW: [2, this.part('week')],
      W: [1, `(${this.part('day')} - 1) // 7 + 1`],
      DDD: [3, dayOfYear, '%j'],
      IDDD: [3, `(${this.part('week')} - 1) * 7 + ${this.part('isodow')}`],
      DD: [2, this.part('day'), '%d'],
      D: [1, `${this.part('dow')} + 1`],
      ID: [1, this.part('isodow')],
      J: [1, `CAST(date_part('julian', CAST(${this.local} AS DATE)) AS BIGINT)`],
      HH24: [2, hour, '%H'],
      HH12: twelve,
      HH: twelve,
      MI: [2, this.part('minute'), '%M'],
      SSSSS: [1, seconds],
      SSSS: [1, seconds],
      SS: [2, this.part('second'), '%S'],
      MS: [3, `${micros} // 1000`, '%g'],
      US: [6, micros, '%f'],
    };
    return numbers[field];
  }

  private digits({ field = '', prefix }: TimePatternPiece): string | undefined {
    if (field === 'Y,YYY') return `printf('%d,%03d', ${this.year('year')} // 1000, ${this.year('year')} % 1000)`;
    const [width, value] = this.number(field) ?? [];
    if (!width) return undefined;
    if (width === 1 || (prefix === 'FM' && !FIXED_WIDTH.test(field))) return `CAST(${value} AS VARCHAR)`;
    const signed = /^HH(12)?$/.test(field) ? this.part('hour') : /^YY/.test(field) ? this.year('year') : value;
    const mayBeNegative = field === 'CC' || (this.type === 'INTERVAL' && !UNSIGNED.test(field));
    const padded = (least: number): string => `printf('%0${least}d', ${value})`;
    return mayBeNegative
      ? `CASE WHEN ${signed} < 0 THEN ${padded(width + 1)} ELSE ${padded(width)} END`
      : padded(width);
  }

  private offset({ field, prefix }: TimePatternPiece): string {
    const seconds = this.type === 'TIMESTAMPTZ' ? "date_part('timezone', $1)" : '0';
    const width = field === 'OF' && prefix === 'FM' ? 1 : 2;
    const hours = `printf('%s%0${width}d', CASE WHEN ${seconds} < 0 THEN '-' ELSE '+' END, abs(${seconds}) // 3600)`;
    const minutes = `printf('%02d', abs(${seconds}) // 60 % 60)`;
    if (field === 'OF') return `${hours} || CASE WHEN ${seconds} % 3600 = 0 THEN '' ELSE ':' || ${minutes} END`;
    return field === 'TZH' ? hours : minutes;
  }

  /** The least width of a field that is a word, and template text for the word. */
  private word(field: string): readonly [number, string] {
    const either = (test: string, ...words: string[]): readonly [number, string] => {
      const [yes, no] = words.map((word) => (field.includes('.') ? word.replace(/./g, '$&.') : word));
      return [0, `CASE WHEN ${test} THEN '${yes}' ELSE '${no}' END`];
    };
    if (/^[AP]\.?M/.test(field)) return either(`${this.part('hour')} % 24 < 12`, 'AM', 'PM');
    if (/^[AB]/.test(field)) return either(`${this.part('year')} > 0`, 'AD', 'BC');
    if (field === 'RM') return [4, `['${ROMAN_MONTHS.join("', '")}'][${this.part('month')}]`];
    if (field === 'TZ') return [0, this.type === 'TIMESTAMPTZ' ? ABBREVIATION : "''"];
    const code = { MONTH: 'B', MON: 'b', DAY: 'A', DY: 'a' }[field];
    return [field === 'MONTH' || field === 'DAY' ? 9 : 0, `strftime(${this.local}, '%${code}')`];
  }

  shown(piece: TimePatternPiece): string {
    const { field = '', written, prefix, ordinal } = piece;
    if (this.type === 'INTERVAL' && NOT_OF_INTERVALS.test(field))
      throw new SqlError('invalid_datetime_format', 'invalid format specification for an interval value', {
        hint: 'Intervals are not tied to specific calendar dates.',
      });
    if (this.type === 'INTERVAL' && /^(I|J|RM)/.test(field)) throw unsupported(`the pattern ${field} for an interval`);
    if (/^(TZ[HM]|OF)$/.test(field)) return this.offset(piece);
    const digits = this.digits(piece);
    if (digits) {
      const whole = ordinal ? `${digits} || ${ordinalSuffix(digits, ordinal)}` : digits;
      return field === 'Q' && this.type === 'INTERVAL'
        ? `CASE WHEN ${this.part('month')} = 0 THEN '' ELSE ${whole} END`
        : whole;
    }
    const [width, word] = this.word(field);
    const cased = written === field ? `upper(${word})` : written === field.toLowerCase() ? `lower(${word})` : word;
    const isPadded = width > 0 && prefix !== 'FM' && (prefix !== 'TM' || field === 'RM');
    return isPadded ? `rpad(${cased}, ${width}, ' ')` : cased;
  }
}

/** `type` is TIMESTAMP, TIMESTAMPTZ or INTERVAL. Neighbouring pieces that strftime knows share one call of it. */
export function formattedTime(value: Expr, type: string, pattern: string): Promise<Expr> {
  const local = type === 'TIMESTAMPTZ' ? 'CAST($1 AS TIMESTAMP)' : '$1';
  const [fields, args] = [new TimeFormatter(type, local), [value]];
  const pieces = piecesOf(pattern).filter(({ field }) => field !== 'FX');
  const joined = (isBc: boolean): string => {
    const parts: string[] = [];
    let run = '';
    const endRun = (): void => {
      const place = run && `$${args.push(text(run))}`;
      if (place) parts.push(type === 'INTERVAL' ? place : `strftime(${local}, ${place})`);
      run = '';
    };
    for (const piece of pieces) {
      const { field, written, prefix, ordinal } = piece;
      const code = type === 'INTERVAL' || prefix || ordinal ? undefined : fields.number(field ?? '')?.[2];
      const isOldYear = isBc && /y/i.test(code ?? '');
      if (!field) run += type === 'INTERVAL' ? written : written.replaceAll('%', '%%');
      else if (code && !isOldYear) run += code;
      else {
        endRun();
        const oldYear = `right('000' || CAST(1 - date_part('year', ${local}) AS VARCHAR), ${field.length})`;
        parts.push(isOldYear ? oldYear : `(${fields.shown(piece)})`);
      }
    }
    endRun();
    return parts.join(' || ') || (pattern ? "''" : 'CAST(NULL AS VARCHAR)');
  };
  if (type === 'INTERVAL') return sql(`CASE WHEN $1 IS NOT NULL THEN ${joined(false)} END`, ...args);
  const bc = pieces.some(({ field }) => field === 'YYYY' || field === 'YY')
    ? `WHEN $1 < '0001-01-01' THEN ${joined(true)}`
    : '';
  return sql(`CASE WHEN isinf($1) THEN NULL ${bc} WHEN $1 IS NOT NULL THEN ${joined(false)} END`, ...args);
}
