/**
 * to_date and to_timestamp. The pattern becomes a regular expression with a group for each field. Like Postgres, it
 * does not backtrack: a field that does not match consumes the rest of the text and the marker that is appended to it,
 * which makes the text invalid.
 */

import { SqlError, unsupported } from '../../../parser/error.ts';
import { cast, text } from '../../../parser/tree/build.ts';
import type { Expr } from '../../../parser/tree/query.ts';
import { given, sql, unless } from '../../expressions/template.ts';
import { HOUR, JULIAN_1970, MINUTE, MONTHS, SECOND, WEEKDAYS } from '../time-input/time-fields.ts';
import { piecesOf, ROMAN_MONTHS, type TimePatternPiece } from './time-pieces.ts';

const MARK = String.raw`\x01`;
const ANY = `[^${MARK}]`;
const SEPARATOR = String.raw`[\s!-/:-@\[-\x60{-~]`;
const MAX_BRANCHING_GAP = 12;
const short = (names: readonly string[]): string[] => names.map((name) => name.slice(0, 3));
const WORDS: Readonly<Record<string, readonly string[]>> = {
  MONTH: MONTHS,
  MON: short(MONTHS),
  RM: ROMAN_MONTHS.map((name) => name.toLowerCase()),
  DAY: WEEKDAYS,
  DY: short(WEEKDAYS),
  ...Object.fromEntries(
    [
      ['am', 'pm'],
      ['a.m.', 'p.m.'],
      ['ad', 'bc'],
      ['a.d.', 'b.c.'],
    ].flatMap((words) => words.map((word) => [word.toUpperCase(), words])),
  ),
};
const WIDTHS: Readonly<Record<string, number>> = { HH24: 2, HH12: 2, ID: 1, IDDD: 3, MS: 3, US: 6, TZM: 2 };
/** By part of a time, the fields that set it. A pattern may set each part only once. */
const PARTS = {
  year: /^(I?Y{1,3}|YYYY|Y,YYY|I|J)$/,
  month: /^(MM|MON|MONTH|RM|I?DDD|WW|IW|J)$/,
  day: /^(DD|I?DDD|WW?|IW|J)$/,
  weekday: /^(I?D|DAY|DY)$/,
  hour: /^(HH|HH12|HH24|SSSSS?)$/,
  minute: /^(MI|SSSSS?)$/,
  second: /^(SS|SSSSS?)$/,
  millisecond: /^MS$/,
  microsecond: /^(US|FF\d)$/,
  half: /^[AP]\.?M/,
  era: /^(A\.?D|B\.?C)/,
  TZH: /^TZH$/,
  TZM: /^TZM$/,
};

function isSeparator({ written, isQuoted }: TimePatternPiece): boolean {
  return !isQuoted && new RegExp(SEPARATOR).test(written);
}

/**
 * The regular expression for the text between two fields. A separator matches any separator or nothing. Any other
 * character matches one character, unless extra spaces were already skipped, which `credit` counts.
 */
function gapFrom(pieces: readonly TimePatternPiece[], credit: number): string {
  const [first, ...rest] = pieces;
  if (!first || pieces.every(isSeparator)) return pieces.length > 0 ? `${SEPARATOR}{0,${pieces.length}}` : '';
  if (isSeparator(first)) return `(?:${SEPARATOR}${gapFrom(rest, credit)}|${gapFrom(rest, credit - 1)})`;
  return credit > 0 ? gapFrom(rest, credit - 1) : `${ANY}?${gapFrom(rest, credit)}`;
}

function gap(pieces: readonly TimePatternPiece[]): string {
  if (pieces.every(isSeparator)) return String.raw`\s*${gapFrom(pieces, 0)}\s*`;
  const beforeLetters = pieces.slice(
    0,
    pieces.findLastIndex((piece) => !isSeparator(piece)),
  );
  if (pieces.length > 100 || beforeLetters.filter(isSeparator).length * pieces.length > MAX_BRANCHING_GAP * 4)
    throw unsupported('so much text between two fields of a pattern');
  const credits = [...Array(pieces.length + 1).keys()].toReversed();
  const choices = credits.map((credit) => String.raw`\s{${credit},}${gapFrom(pieces, credit)}`);
  return String.raw`(?:${choices.join('|')})\s*`;
}

function shapeOf({ field = '', prefix, ordinal }: TimePatternPiece, next: TimePatternPiece | undefined): string {
  const words = WORDS[field]?.toSorted((a, b) => b.length - a.length);
  if (words) return `(${words.join('|').replaceAll('.', '\\.')})`;
  const suffix = ordinal ? `${ANY}{0,2}` : '';
  if (field === 'Y,YYY') return String.raw`(\d+,\d{3})${suffix}`;
  const isPacked = next?.field
    ? !(next.field in WORDS) && !/^(TZH?|FX)$/.test(next.field)
    : /\d/.test(next?.written ?? '');
  const width = /^FF/.test(field) ? field[2] : (WIDTHS[field] ?? (field === 'TZH' ? 2 : field.length));
  const digits = isPacked && prefix !== 'FM' && !ordinal ? String.raw`\d{${width}}` : String.raw`\d+`;
  return `([+-]?${digits})${suffix}`;
}

/** Builds a pattern's regular expression, and template text for what each field matched. */
class FieldScanner {
  readonly names: string[] = [];
  readonly shape: string;
  /** How many pieces stand between TZH and the field before it. */
  private beforeOffset = 0;

  constructor(pieces: readonly TimePatternPiece[]) {
    let [shape, between, isExact] = ['', [] as TimePatternPiece[], false];
    for (const [i, piece] of pieces.entries()) {
      if (!piece.field) between.push(piece);
      else if (piece.field === 'FX') isExact = true;
      else {
        const skipped = isExact ? `${ANY}{0,${between.length}}${piece.field in WORDS ? '' : '\\s*'}` : gap(between);
        if (piece.field === 'TZH') [this.beforeOffset] = [between.length, this.names.push('gap')];
        shape += `(${piece.field === 'TZH' ? '' : '?:'}${skipped})(?:${shapeOf(piece, pieces[i + 1])}|${ANY}+${MARK})?`;
        this.names.push(piece.field);
        between = [];
      }
    }
    this.shape = `(?s)^${shape}(.*)`;
    this.names.push('rest');
  }

  has(names: RegExp): boolean {
    return this.field(names) !== undefined;
  }

  field(names: RegExp): string | undefined {
    return this.names.find((name) => names.test(name));
  }

  /** The text of a field. It is NULL if the pattern lacks the field, or the input ends before it. */
  text(names: RegExp): string {
    const index = this.names.findIndex((name) => names.test(name));
    return index < 0 ? 'CAST(NULL AS VARCHAR)' : `nullif(struct_extract(found, 'f${index}'), '')`;
  }

  /** The value of a field. A word counts as its position in its list, and an absent field as 0. */
  count(names: RegExp): string {
    const field = this.field(names);
    if (!field) return '0';
    const [words, found] = [WORDS[field], this.text(names)];
    const digits = field === 'Y,YYY' ? `replace(${found}, ',', '')` : found;
    return `coalesce(${words ? `list_position(['${words.join("', '")}'], ${found})` : `CAST(${digits} AS INTEGER)`}, 0)`;
  }

  /** Digits after a point, in units of their `width`th place. */
  fraction(names: RegExp, width: number): string {
    const scale = `CAST(10 ** greatest(${width} - length(${this.text(names)}), 0) AS BIGINT)`;
    return this.has(names) ? `${this.count(names)} * ${scale}` : '0';
  }

  get isTwelveHour(): string {
    return `(${this.text(/^HH(12)?$/)} IS NOT NULL OR ${this.count(PARTS.half)} > 0)`;
  }

  /** A minus that was taken for a separator is still a sign, if there were more separators than the pattern has. */
  get isWest(): string {
    const skipped = this.text(/^gap$/);
    return `starts_with(${this.text(PARTS.TZH)}, '-') OR ends_with(${skipped}, '-') AND length(${skipped}) > ${this.beforeOffset}`;
  }
}

/** The year, where 0 is 1 BC. As in Postgres, a text that names no year has the year 0. */
function yearOf(scan: FieldScanner): string {
  const count = scan.count(PARTS.year);
  const nearest = `CASE WHEN length(${scan.text(PARTS.year)}) < 4 THEN ${count}
    + CASE WHEN ${count} < 70 THEN 2000 WHEN ${count} < 100 THEN 1900 WHEN ${count} < 520 THEN 2000 ELSE 1000 END ELSE ${count} END`;
  const written = (scan.field(PARTS.year)?.length ?? 4) < 4 ? nearest : count;
  const year = `(${written}) * CASE WHEN ${scan.count(PARTS.era)} = 2 THEN -1 ELSE 1 END`;
  return `(${year} + CAST(${year} < 0 AS INTEGER))`;
}

/** Template text for the date, and for the conditions under which there is none. */
function dateOf(scan: FieldScanner): [date: string, ...faults: string[]] {
  if (scan.has(/^J$/))
    return [`DATE '1970-01-01' + (${scan.count(/^J$/)} - ${JULIAN_1970})`, `${scan.count(/^J$/)} < 1`];
  const [year, orFirst] = [yearOf(scan), (count: string): string => `coalesce(nullif(${count}, 0), 1)`];
  const newYear = `make_date(${year}, 1, 1)`;
  const week = scan.count(/^(WW?|IW)$/);
  const day = scan.has(/^(WW?|IW)$/) ? `(${orFirst(week)} * 7 - 6)` : orFirst(scan.count(PARTS.day));
  const lacksYear = `${scan.count(PARTS.day)} <> 0 AND ${year} = 0 AND ${scan.count(PARTS.era)} <> 2`;
  if (scan.has(/^(IW|IDDD)$/)) {
    // Monday is 1 as ID, and the second of the names.
    const weekday = scan.has(/^IW$/) ? scan.count(PARTS.weekday) : '0';
    const fromMonday = scan.has(/^ID$/)
      ? `greatest(${weekday} - 1, 0)`
      : `CASE WHEN ${weekday} = 0 THEN 0 ELSE (${weekday} + 5) % 7 END`;
    const monday = `CAST(date_trunc('week', make_date(${year}, 1, 4)) AS DATE)`;
    const date = `CASE WHEN ${scan.count(PARTS.day)} = 0 THEN ${newYear} ELSE ${monday} + CAST(${day} - 1 + ${fromMonday} AS INTEGER) END`;
    return [
      date,
      lacksYear,
      `${day} < 1`,
      `${scan.text(/^ID$/)} IS NOT NULL AND ${scan.count(/^ID$/)} NOT BETWEEN 1 AND 7`,
    ];
  }
  if (!scan.has(/^(DDD|WW)$/)) return [`make_date(${year}, ${orFirst(scan.count(PARTS.month))}, ${day})`];
  const date = `${newYear} + CAST(${day} - 1 AS INTEGER)`;
  return [date, lacksYear, `year(${date}) <> ${year}`];
}

/** Template text for the microseconds since midnight, and for the conditions under which the time is invalid. */
function clockOf(scan: FieldScanner): [micros: string, ...faults: string[]] {
  const [hours, half] = [scan.count(/^HH/), scan.count(PARTS.half)];
  const hour = `CASE WHEN ${scan.isTwelveHour} THEN ${hours} % 12 + ${half} // 2 * 12 ELSE ${hours} END`;
  const fraction = `${scan.fraction(PARTS.millisecond, 3)} * 1000 + ${scan.fraction(PARTS.microsecond, 6)}`;
  const counts: (readonly [count: string, limit: number, micros: number])[] = [
    [hour, 24, HOUR],
    [scan.count(/^MI$/), 60, MINUTE],
    [scan.count(/^SS$/), 60, SECOND],
    [scan.count(/^SSSS/), 86_400, SECOND],
    [fraction, SECOND, 1],
    [`abs(${scan.count(PARTS.TZH)})`, 16, 0],
    [scan.count(PARTS.TZM), 60, 0],
  ];
  const precision = Number(scan.field(/^FF/)?.[2] ?? 6);
  const micros = counts.map(([count, , size]) => `CAST(${count} AS BIGINT) * ${size}`).join(' + ');
  return [
    `round(${micros}, ${precision - 6})`,
    ...counts.map(([count, limit]) => `${count} NOT BETWEEN 0 AND ${limit - 1}`),
  ];
}

function checkFields(fields: readonly string[]): void {
  const unreadable = fields.find((field) => /^(TZ|OF|CC)$/.test(field));
  if (unreadable) throw unsupported(`reading a time with the pattern "${unreadable}"`);
  if (fields.some((field) => /^I/.test(field)) && fields.some((field) => /^(Y.*|MM|MON.*|RM|D{1,3}|WW?)$/.test(field)))
    throw new SqlError('invalid_datetime_format', 'invalid combination of date conventions', {
      hint: 'Do not mix Gregorian and ISO week date conventions in a formatting template.',
    });
  const repeated = Object.entries(PARTS).find(([, names]) => fields.filter((field) => names.test(field)).length > 1);
  if (repeated) throw unsupported(`a pattern that gives the ${repeated[0]} twice`);
}

export async function parsedTime(value: Expr, pattern: string, type: 'DATE' | 'TIMESTAMPTZ'): Promise<Expr> {
  const pieces = piecesOf(pattern);
  checkFields(pieces.flatMap(({ field }) => field ?? []));
  const scan = new FieldScanner(pieces);
  const [[date, ...dateFaults], [micros, ...clockFaults]] = [dateOf(scan), clockOf(scan)];
  const local = `${date} + to_microseconds(${micros})`;
  const east = `(abs(${scan.count(PARTS.TZH)}) * 60 + ${scan.count(PARTS.TZM)}) * CASE WHEN ${scan.isWest} THEN -1 ELSE 1 END`;
  const zoned = `CASE WHEN coalesce(${scan.text(PARTS.TZH)}, ${scan.text(PARTS.TZM)}) IS NULL THEN CAST(${local} AS TIMESTAMPTZ)
    ELSE timezone('UTC', ${local} - to_minutes(${east})) END`;
  const result = type === 'DATE' ? date : scan.has(/^TZ/) ? zoned : local;
  const faults = [...dateFaults, ...clockFaults].join(' OR ');
  const inRange = unless(
    faults,
    'datetime_field_overflow',
    `'date/time field value out of range: "' || $1 || '"'`,
    result,
  );
  const message = `'invalid value "' || $1 || '" for the pattern "' || $3 || '"'`;
  const hours = scan.count(/^HH/);
  const onClock = unless(
    `${scan.isTwelveHour} AND ${hours} NOT BETWEEN 1 AND 12`,
    'invalid_datetime_format',
    `'hour "' || ${hours} || '" is invalid for the 12-hour clock. HH24 reads the 24-hour clock'`,
    inRange,
  );
  const checked = unless(`${scan.text(/^rest$/)} IS NULL`, 'invalid_datetime_format', message, onClock);
  const groups = `regexp_extract(lower($1) || chr(1), $2, [${scan.names.map((_, i) => `'f${i}'`).join(', ')}])`;
  const template = given('found', groups, `CASE WHEN $1 IS NOT NULL THEN ${checked} END`);
  return cast(await sql(template, value, text(scan.shape), text(pattern)), type);
}
