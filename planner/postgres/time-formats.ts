/** The patterns of to_char, to_date and to_timestamp for dates and times. */
import { cast, text } from '../../parser/build.ts';
import { unsupported } from '../../parser/error.ts';
import type { Expr } from '../../parser/query.ts';
import { quoteText } from '../../parser/quote.ts';
import { given, sql, unless } from './template.ts';

interface Piece {
  /** A field in upper case, or undefined for text that is copied. */
  readonly field?: string;
  readonly written: string;
  readonly unpadded?: boolean;
  readonly ordinal?: string;
}

function part(name: string): string {
  return `date_part('${name}', $1)`;
}

/** Each number's width, its value, and strftime's code for it if there is one. */
const NUMBERS: Readonly<Record<string, readonly [number, string, string?]>> = {
  YYYY: [4, part('year'), '%Y'],
  YYY: [3, `${part('year')} % 1000`],
  YY: [2, `${part('year')} % 100`, '%y'],
  Y: [1, `${part('year')} % 10`],
  IYYY: [4, part('isoyear')],
  IY: [2, `${part('isoyear')} % 100`],
  CC: [2, part('century')],
  Q: [1, part('quarter')],
  MM: [2, part('month'), '%m'],
  WW: [2, `(${part('doy')} + 6) // 7`],
  IW: [2, part('week')],
  W: [1, `(${part('day')} + 6) // 7`],
  DDD: [3, part('doy'), '%j'],
  DD: [2, part('day'), '%d'],
  D: [1, `${part('dow')} + 1`],
  ID: [1, part('isodow')],
  J: [1, `CAST(floor(${part('julian')}) AS BIGINT)`],
  HH24: [2, part('hour'), '%H'],
  HH12: [2, `(${part('hour')} + 11) % 12 + 1`, '%I'],
  HH: [2, `(${part('hour')} + 11) % 12 + 1`, '%I'],
  MI: [2, part('minute'), '%M'],
  SSSS: [1, `${part('hour')} * 3600 + ${part('minute')} * 60 + ${part('second')}`],
  SS: [2, part('second'), '%S'],
  MS: [3, `${part('microseconds')} // 1000 % 1000`, '%g'],
  US: [6, `${part('microseconds')} % 1000000`, '%f'],
  ...Object.fromEntries(
    [1, 2, 3, 4, 5, 6].map((n) => [`FF${n}`, [n, `${part('microseconds')} % 1000000 // ${10 ** (6 - n)}`]]),
  ),
};
const OFFSET = `CAST(${part('timezone')} AS INTEGER)`;
const OFFSET_HOURS = `printf('%s%02d', CASE WHEN ${OFFSET} < 0 THEN '-' ELSE '+' END, abs(${OFFSET}) // 3600)`;
const OFFSET_MINUTES = `printf('%02d', abs(${OFFSET}) // 60 % 60)`;
const MERIDIEM = `CASE WHEN ${part('hour')} % 24 < 12 THEN 'AM' WHEN $1 IS NOT NULL THEN 'PM' END`;
const ERA = `CASE WHEN ${part('year')} > 0 THEN 'AD' WHEN $1 IS NOT NULL THEN 'BC' END`;
/** Each word's width, and its text. */
const WORDS: Readonly<Record<string, readonly [number, string]>> = {
  MONTH: [9, "strftime($1, '%B')"],
  MON: [0, "strftime($1, '%b')"],
  DAY: [9, "strftime($1, '%A')"],
  DY: [0, "strftime($1, '%a')"],
  AM: [0, MERIDIEM],
  PM: [0, MERIDIEM],
  'A.M.': [0, `left(${MERIDIEM}, 1) || '.M.'`],
  'P.M.': [0, `left(${MERIDIEM}, 1) || '.M.'`],
  AD: [0, ERA],
  BC: [0, ERA],
  RM: [4, `['I', 'II', 'III', 'IV', 'V', 'VI', 'VII', 'VIII', 'IX', 'X', 'XI', 'XII'][${part('month')}]`],
  TZH: [0, OFFSET_HOURS],
  TZM: [0, OFFSET_MINUTES],
  TZ: [0, `CASE WHEN ${OFFSET} = 0 THEN 'UTC' ELSE ${OFFSET_HOURS} || replace(${OFFSET_MINUTES}, '00', '') END`],
  OF: [0, `${OFFSET_HOURS} || replace(':' || ${OFFSET_MINUTES}, ':00', '')`],
};
const FIELDS = [...Object.keys(NUMBERS), ...Object.keys(WORDS)]
  .sort((a, b) => b.length - a.length)
  .flatMap((name) => [
    name,
    name.toLowerCase(),
    ...(/^(MON|DAY|DY)/.test(name) ? [name[0] + name.slice(1).toLowerCase()] : []),
  ])
  .map((name) => name.replaceAll('.', '\\.'));
const PIECE = new RegExp(
  String.raw`(FM|fm|TM|tm)?(${FIELDS.join('|')})(TH|th)?|"((?:[^"\\]|\\.)*)"?|FX|fx|\\?(")|([^])`,
  'g',
);
const MONTH_NAMES = "['jan', 'feb', 'mar', 'apr', 'may', 'jun', 'jul', 'aug', 'sep', 'oct', 'nov', 'dec']";
const READABLE = /^(YYYY|YY|MM|DDD|DD|HH(24|12)?|MI|SS|MS|US|FF\d|MONTH|MON|DAY|DY|[AP]\.?M\.?|TZH|TZM|Q)$/;

function piecesOf(pattern: string): Piece[] {
  return [...pattern.matchAll(PIECE)].map(([, prefix, field, ordinal, quoted, quote, other]) =>
    field
      ? { field: field.toUpperCase(), written: field, unpadded: prefix !== undefined, ordinal }
      : { written: quoted?.replace(/\\(.)/gs, '$1') ?? quote ?? other ?? '' },
  );
}

function shownField({ field = '', written, unpadded, ordinal }: Piece, type: string): string {
  const [width = 0, value] = NUMBERS[field] ?? WORDS[field] ?? [];
  if (field in NUMBERS) {
    const digits = `printf('%0${unpadded ? 1 : width}d', ${value})`;
    const suffix = `CASE WHEN (${value}) % 100 // 10 = 1 THEN 'th' ELSE coalesce(['st', 'nd', 'rd'][(${value}) % 10], 'th') END`;
    return ordinal ? `${digits} || ${ordinal === 'TH' ? 'upper' : 'lower'}(${suffix})` : digits;
  }
  if (field === 'TZ' && type === 'TIMESTAMP') return 'left(CAST($1 AS VARCHAR), 0)';
  const cased =
    written === field ? `upper(${value})` : written === field.toLowerCase() ? `lower(${value})` : `${value}`;
  return width > 0 && !unpadded ? `rpad(${cased}, ${width}, ' ')` : cased;
}

/** `type` is TIMESTAMP, TIMESTAMPTZ or INTERVAL. Neighbouring pieces that strftime knows share one call of it. */
export function formattedTime(value: Expr, type: string, pattern: string): Promise<Expr> {
  const parts: string[] = [];
  const args = [value];
  let run = '';
  const endRun = (): void => {
    if (run) parts.push(type === 'INTERVAL' ? `$${args.push(text(run))}` : `strftime($1, $${args.push(text(run))})`);
    run = '';
  };
  for (const piece of piecesOf(pattern)) {
    const code = type === 'INTERVAL' || piece.unpadded || piece.ordinal ? undefined : NUMBERS[piece.field ?? '']?.[2];
    if (!piece.field) run += type === 'INTERVAL' ? piece.written : piece.written.replaceAll('%', '%%');
    else if (code) run += code;
    else {
      endRun();
      parts.push(`(${shownField(piece, type)})`);
    }
  }
  endRun();
  return sql(parts.join(' || ') || 'CAST(NULL AS VARCHAR)', ...args);
}

/**
 * A regular expression with a group for each field. As in Postgres, any separator stands for any other, the text may
 * end before the pattern does, and what follows the last field is ignored.
 */
function readerOf(pieces: readonly Piece[]): string {
  return pieces.reduceRight((rest, { field, written, ordinal }, i) => {
    if (!field) return (/[\p{L}\d]/u.test(written) ? `\\D{0,${written.length}}` : '') + rest;
    const width = NUMBERS[field]?.[0];
    const isPacked = (pieces[i + 1]?.field ?? '') in NUMBERS;
    const word = field === 'MON' || field === 'DY' ? '[a-z]{3}' : /^[AP]/.test(field) ? '[ap]\\.?m\\.?' : '[a-z]+';
    const digits = width
      ? isPacked
        ? `\\d{1,${width}}`
        : '\\d+'
      : field === 'TZH'
        ? '[+-]?\\d\\d?'
        : field === 'TZM'
          ? '\\d\\d'
          : word;
    return `[^[:alnum:]]*?(?:$|(${digits})${ordinal ? '[a-z]{2}' : ''}${rest})`;
  }, '');
}

export async function parsedTime(value: Expr, pattern: string, type: 'DATE' | 'TIMESTAMPTZ'): Promise<Expr> {
  const pieces = piecesOf(pattern);
  const fields = pieces.flatMap(({ field }) => field ?? []);
  const unreadable = fields.find((field) => !READABLE.test(field));
  if (unreadable || fields.length === 0)
    throw unsupported(`reading a time with the pattern "${unreadable ?? pattern}"`);
  const found = (names: RegExp): string => {
    const index = fields.findIndex((field) => names.test(field));
    return index < 0 ? 'CAST(NULL AS VARCHAR)' : `nullif(struct_extract(found, 'f${index}'), '')`;
  };
  const count = (names: RegExp): string => `CAST(${found(names)} AS INTEGER)`;
  const shortYear = count(/^YY$/);
  const year = `coalesce(${count(/^YYYY$/)}, ${shortYear} + CASE WHEN ${shortYear} < 70 THEN 2000 WHEN ${shortYear} < 100 THEN 1900 ELSE 0 END, 1)`;
  const named = `list_position(${MONTH_NAMES}, lower(left(${found(/^MON/)}, 3)))`;
  const date = `make_date(${year}, coalesce(${count(/^MM$/)}, ${named}, 1), coalesce(${count(/^DD$/)}, 1)) + (coalesce(${count(/^DDD$/)}, 1) - 1)`;
  const hours = `coalesce(${count(/^HH/)}, 0)`;
  const hour = `CASE lower(left(${found(/^[AP]/)}, 1)) WHEN 'a' THEN ${hours} % 12 WHEN 'p' THEN ${hours} % 12 + 12 ELSE ${hours} END`;
  const second = `coalesce(${count(/^SS$/)}, 0) + coalesce(CAST('0.' || ${found(/^(MS|US|FF)/)} AS DOUBLE), 0)`;
  const local = `${date} + make_time(${hour}, coalesce(${count(/^MI$/)}, 0), ${second})`;
  const minutes = `(abs(${count(/^TZH$/)}) * 60 + coalesce(${count(/^TZM$/)}, 0)) * CASE WHEN starts_with(${found(/^TZH$/)}, '-') THEN -1 ELSE 1 END`;
  const zoned = fields.includes('TZH') ? `timezone('UTC', ${local} - to_minutes(coalesce(${minutes}, 0)))` : local;
  const fault = `NOT regexp_matches($1, $2) OR ${found(/^MON/)} IS NOT NULL AND ${named} IS NULL`;
  const message = `'invalid value "' || $1 || '" for the pattern "' || $3 || '"'`;
  const checked = unless(fault, 'invalid_datetime_format', message, type === 'DATE' ? date : zoned);
  const groups = `regexp_extract($1, $2, [${fields.map((_, i) => quoteText(`f${i}`)).join(', ')}])`;
  const template = given('found', groups, `CASE WHEN $1 IS NOT NULL THEN ${checked} END`);
  return cast(await sql(template, value, text(`(?i)^${readerOf(pieces)}`), text(pattern)), type);
}
