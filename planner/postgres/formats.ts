/** to_char and its inverses, with the patterns for numbers. Dates and times are in time-formats.ts. */
import { cast, NULL, text } from '../../parser/build.ts';
import { unsupported } from '../../parser/error.ts';
import type { Expr } from '../../parser/query.ts';
import { FREE_DECIMAL } from '../../parser/types.ts';
import { constantText, given, isBlank, type Rule, type Rules, sql } from './template.ts';
import { isMoment } from './time-arithmetic.ts';
import { formattedTime, parsedTime } from './time-formats.ts';
import { fromEpoch } from './times.ts';

const PIECE = /FM|MI|PR|PL|SG|RN|TH|EEEE|"[^"]*"?|./gis;
const SYMBOLS: Readonly<Record<string, string>> = { G: ',', D: '.', L: ' ' };
const DIGIT = /^[90]$/;

interface NumberPattern {
  /** Text before the first digit, the digits with their separators, and text after the last. */
  readonly before: readonly string[];
  readonly body: readonly string[];
  readonly after: readonly string[];
  readonly unpadded: boolean;
}

function numberPattern(pattern: string): NumberPattern {
  const written = (pattern.match(PIECE) ?? []).map((piece) =>
    /^(FM|MI|PR|PL|SG|RN|TH|EEEE|[SGDLV])$/i.test(piece)
      ? (SYMBOLS[piece.toUpperCase()] ?? piece.toUpperCase())
      : piece,
  );
  const pieces = written.filter((piece) => piece !== 'FM');
  const refused = pieces.find((piece) => ['PL', 'SG', 'RN', 'TH', 'EEEE', 'V'].includes(piece));
  const isBody = (piece: string): boolean => DIGIT.test(piece) || piece === '.';
  const [first, last] = [pieces.findIndex(isBody), pieces.findLastIndex(isBody)];
  if (refused || first < 0)
    throw unsupported(`the number pattern "${refused ?? pattern}"`, { hint: 'Use 9, 0, G, D, S, MI, PR and FM.' });
  return {
    before: pieces.slice(0, first),
    body: pieces.slice(first, last + 1),
    after: pieces.slice(last + 1),
    unpadded: written.includes('FM'),
  };
}

function formattedNumber(value: Expr, { before, body, after, unpadded }: NumberPattern): Promise<Expr> {
  const args = [value];
  const copied = (piece: string): string => `$${args.push(text(piece.replaceAll('"', '')))}`;
  const point = body.includes('.') ? body.indexOf('.') : body.length;
  const [places, decimals] = [body.slice(0, point), body.slice(point)].map((side) =>
    side.filter((piece) => DIGIT.test(piece)),
  ) as [string[], string[]];
  const zeros = places.includes('0') ? places.length - places.indexOf('0') : decimals.length > 0 ? 0 : 1;
  const digits = "ltrim(split_part(shown, '.', 1), '-0')";
  const overflows = `length(${digits}) > ${places.length}`;
  // With FM, a zero before the point stays if nothing would follow the point.
  const least = unpadded && !decimals.includes('0') ? `CASE WHEN rtrim(shown, '0.') = '' THEN 1 ELSE 0 END` : '0';
  const whole = `CASE WHEN ${overflows} THEN repeat('#', ${places.length})
    ELSE lpad(lpad(${digits}, CAST(greatest(length(${digits}), ${zeros}, ${least}) AS INTEGER), '0'), ${places.length}, ' ') END`;
  let place = 0;
  const left = body.slice(0, point).map((piece) => {
    if (DIGIT.test(piece)) return `substr(whole, ${++place}, 1)`;
    return piece === ',' ? `CASE WHEN substr(whole, ${place}, 1) = ' ' THEN ' ' ELSE ',' END` : copied(piece);
  });
  const fraction = "split_part(shown, '.', 2)";
  const kept = unpadded
    ? `left(${fraction}, greatest(length(rtrim(${fraction}, '0')), ${decimals.lastIndexOf('0') + 1}))`
    : fraction;
  const right =
    point < body.length ? `'.' || CASE WHEN ${overflows} THEN repeat('#', ${decimals.length}) ELSE ${kept} END` : "''";
  const sign = (minus: string, plus: string): string =>
    `CASE WHEN starts_with(shown, '-') THEN '${minus}' ELSE '${unpadded ? plus.trim() : plus}' END`;
  const signs: Readonly<Record<string, string>> = { S: sign('-', '+'), MI: sign('-', ' '), PR: sign('>', ' ') };
  const outer = (piece: string): string => signs[piece] ?? copied(piece);
  const isSignedElsewhere = after.includes('S') || [...before, ...after].includes('MI');
  // This sign stands against the first digit, after the padding.
  const anchored = before.includes('S')
    ? signs.S
    : after.includes('PR')
      ? sign('<', ' ')
      : isSignedElsewhere
        ? "''"
        : sign('-', ' ');
  const signed = `${anchored} || ltrim(${left.join(' || ') || "''"})`;
  const padded = unpadded ? signed : `lpad(${signed}, ${point + Number(!isSignedElsewhere)}, ' ')`;
  const all = [...before.filter((piece) => piece !== 'S').map(outer), padded, right, ...after.map(outer)].join(' || ');
  const shown = `CAST(CAST($1 AS DECIMAL(38,${decimals.length})) AS VARCHAR)`;
  return sql(given('shown', shown, given('whole', whole, all)), ...args);
}

const toChar: Rule = async ({ args: [value, written, extra], at }, typeOf) => {
  if (!value || !written || extra) return undefined;
  const pattern = constantText(written, 'a pattern for to_char', at);
  if (pattern === undefined || isBlank(value))
    return sql('CASE WHEN $1 IS NULL THEN CAST(NULL AS VARCHAR) ELSE left($2, 0) END', value, cast(written, 'VARCHAR'));
  const type = await typeOf(value);
  if (type === 'INTERVAL') return formattedTime(value, type, pattern);
  if (type === 'TIME') return formattedTime(await sql('to_microseconds(epoch_us($1))', value), 'INTERVAL', pattern);
  // Without a type, as of a lambda's parameter, the pattern tells.
  if (isMoment(type) || (type === undefined && !/[90]/.test(pattern))) {
    const isZoned = type === 'TIMESTAMPTZ' || (type === 'DATE' && /TZ|OF/i.test(pattern));
    const moment = isZoned ? 'TIMESTAMPTZ' : 'TIMESTAMP';
    return formattedTime(type === moment ? value : cast(value, moment), moment, pattern);
  }
  const read = numberPattern(pattern);
  return formattedNumber(value, read);
};

function reading(type: 'DATE' | 'TIMESTAMPTZ'): Rule {
  return ({ name, args: [value, written, extra], at }) => {
    if (value && !written && type === 'TIMESTAMPTZ') return fromEpoch(value);
    if (!value || !written || extra) return undefined;
    const pattern = constantText(written, `a pattern for ${name}`, at);
    return pattern === undefined ? cast(NULL, type) : parsedTime(value, pattern, type);
  };
}

/** Each place of the pattern takes one character, and the digits beyond the pattern's decimals are dropped. */
const toNumber: Rule = ({ args: [value, written], at }) => {
  if (!value || !written) return undefined;
  const pattern = constantText(written, 'a pattern for to_number', at);
  if (pattern === undefined) return cast(NULL, FREE_DECIMAL);
  const { body } = numberPattern(pattern);
  const point = body.includes('.') ? body.indexOf('.') : body.length;
  const places = body.slice(0, point).filter((piece) => DIGIT.test(piece)).length;
  const taken = `^\\d{0,${places}}(?:\\.\\d{0,${Math.max(body.length - point - 1, 0)}})?`;
  const digits = `regexp_extract(regexp_replace($1, '[^0-9.]', '', 'g'), '${taken}')`;
  return sql(`CAST(CASE WHEN regexp_matches($1, '[-<]') THEN '-' ELSE '' END || ${digits} AS ${FREE_DECIMAL})`, value);
};

export const FORMAT_RULES: Rules = {
  to_char: toChar,
  to_date: reading('DATE'),
  to_timestamp: reading('TIMESTAMPTZ'),
  to_number: toNumber,
};
