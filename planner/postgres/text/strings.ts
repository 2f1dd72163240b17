/** Functions of text. Some of them take bytea and bit strings too. */

import { present } from '../../../parser/error.ts';
import { displayType, isExact, isInteger } from '../../../parser/syntax/types.ts';
import { call, cast, form, operator, text } from '../../../parser/tree/build.ts';
import type { Call, Expr } from '../../../parser/tree/query.ts';
import { mapInTurn } from '../../../parser/tree/walk.ts';
import type { TypeOf } from '../../expressions/scope.ts';
import {
  byCount,
  hasOwnType,
  isBlank,
  numberOf,
  type Rule,
  type Rules,
  sql,
  stringOf,
  textOf,
  unchanged,
  unless,
} from '../../expressions/template.ts';
import { integerResult } from '../numbers/numbers.ts';
import { bitsOf, toBits } from '../values/bits.ts';
import { asBytes, BYTE_RULES, GET_BIT, ofBytes, SET_BIT, spacedHex, trimmedBytes, within } from '../values/bytes.ts';
import { asOutput, asText, joined, printsDifferently } from '../values/text-forms.ts';
import { patternSubstring } from './patterns.ts';
import { QUOTING_RULES } from './quoting.ts';
import { REGEX_RULES } from './regex-functions.ts';

/** Template text that encodes a string type as text and back, with `width` characters for each of its units. */
interface TextEncoding {
  readonly width: number;
  readonly typed: (value: Expr) => Expr;
  readonly spell: (value: string) => string;
  readonly read: (spelled: string) => string;
}

const TEXT: TextEncoding = { width: 1, typed: (value) => value, spell: (value) => value, read: (spelled) => spelled };
const BYTES: TextEncoding = {
  width: 2,
  typed: asBytes,
  spell: (value) => `hex(${value})`,
  read: (hex) => `unhex(${hex})`,
};
const BITS: TextEncoding = {
  width: 1,
  typed: (value) => cast(value, 'BIT'),
  spell: (value) => `CAST(${value} AS VARCHAR)`,
  read: bitsOf,
};
const NEGATIVE_LENGTH = "'negative substring length not allowed'";
/** DuckDB counts a start or a length in 32 bits. */
const LONGEST = 2 ** 31 - 1;
const SPLIT_PART = unless(
  '$3 = 0',
  'invalid_parameter_value',
  "'field position must not be zero'",
  "CASE WHEN $2 <> '' THEN split_part($1, $2, $3) WHEN $2 = '' THEN left($1, CASE WHEN $3 IN (1, -1) THEN length($1) ELSE 0 * $3 END) END",
);
const SIZE_UNITS = ['kB', 'MB', 'GB', 'TB', 'PB'];

/** Template text for upper(). DuckDB capitalizes ß and Postgres does not, so a noncharacter stands in for it. */
function upperCase(value: string): string {
  const kept = `replace(upper(replace(${value}, 'ß', '\ufdd0')), '\ufdd0', 'ß')`;
  return `CASE WHEN contains(${value}, 'ß') THEN ${kept} ELSE upper(${value}) END`;
}

/** The encoding for the first of `values` that has a type. */
async function encodingOf(values: readonly Expr[], typeOf: TypeOf): Promise<TextEncoding> {
  const value = values.find(hasOwnType);
  const type = value && (await typeOf(value));
  return type === 'BLOB' ? BYTES : type === 'BIT' ? BITS : TEXT;
}

/** Template text for a part of an encoded string. Positions before the first count towards the length. */
function part(spelled: string, width: number, start: string, length?: string): string {
  const scaled = (count: string): string => (width === 1 ? count : `${width} * (${count})`);
  const bounded = (count: string): string => `CASE WHEN ${count} > ${LONGEST} THEN ${LONGEST} ELSE ${count} END`;
  const from = `CASE WHEN ${start} < 1 THEN 1 ELSE ${bounded(`${scaled(`${start} - 1`)} + 1`)} END`;
  if (!length) return `substring(${spelled}, ${from})`;
  const count = `CASE WHEN ${start} >= 1 THEN ${length} WHEN ${start} + ${length} < 1 THEN 0 ELSE ${start} + ${length} - 1 END`;
  return `substring(${spelled}, ${from}, ${width === 1 ? count : bounded(scaled(count))})`;
}

const substring: Rule = async (expr, typeOf) => {
  const [value, start, length] = expr.args;
  if (!value || !start) return undefined;
  const encoding = await encodingOf([value], typeOf);
  if (encoding === TEXT) {
    const isPlain = (numberOf(start) ?? 0) >= 1 && (!length || (numberOf(length) ?? -1) >= 0);
    if (isPlain && stringOf(start) === undefined) return undefined;
    const isText = async (arg: Expr): Promise<boolean> => !isBlank(arg) && (await typeOf(arg)) === 'VARCHAR';
    // A client's parameters are strings too, so two that are numerals are taken for numbers.
    const hasEscape = length && numberOf(length) === undefined && (isBlank(length) || (await isText(length)));
    if (expr.name === 'substring' && (await isText(start)) && (!length || (hasEscape && numberOf(start) === undefined)))
      return patternSubstring(expr);
  }
  const found = encoding.read(part(encoding.spell('$1'), encoding.width, '$2', length && '$3'));
  const counts = expr.args.slice(1).map((arg) => cast(arg, 'BIGINT'));
  return sql(length ? unless('$3 < 0', 'substring_error', NEGATIVE_LENGTH, found) : found, value, ...counts);
};

const overlay: Rule = async ({ args }, typeOf) => {
  if (args.length !== 3 && args.length !== 4) return undefined;
  const { width, typed, spell, read } = await encodingOf(args.slice(0, 2), typeOf);
  const length = args.length === 4 ? '$4' : `length(${spell('$2')}) // ${width}`;
  const parts = [
    part(spell('$1'), width, '1', '($3 - 1)'),
    spell('$2'),
    part(spell('$1'), width, `CAST(CAST($3 + ${length} AS INTEGER) AS BIGINT)`),
  ];
  return sql(
    unless('$3 < 1', 'substring_error', NEGATIVE_LENGTH, read(parts.join(' || '))),
    ...args.map((arg, i) => (i < 2 ? typed(arg) : cast(arg, 'BIGINT'))),
  );
};

const position: Rule = async (expr, typeOf) => {
  const encoding = await encodingOf(expr.args, typeOf);
  if (encoding === TEXT || expr.args.length !== 2) return integerResult(expr, typeOf);
  const found =
    encoding === BYTES
      ? `(strpos(${spacedHex('$1')}, ${spacedHex('$2')}) + 2) // 3`
      : `strpos(${BITS.spell('$1')}, ${BITS.spell('$2')})`;
  return sql(`CAST(${found} AS INTEGER)`, ...expr.args.map(encoding.typed));
};

/** A rule for trim, ltrim or rtrim. By default Postgres removes only blanks, and DuckDB every kind of space. */
function trimming(name: 'trim' | 'ltrim' | 'rtrim'): Rule {
  return async ({ args }, typeOf) => {
    if (args.length === 2 && (await encodingOf(args, typeOf)) === BYTES)
      return sql(trimmedBytes(name !== 'rtrim', name !== 'ltrim'), ...args.map(asBytes));
    // Most text has nothing to take off, and finding that out is several times faster.
    const quick = `CASE WHEN starts_with($1, ' ') OR ends_with($1, ' ') THEN ${name}($1, ' ') ELSE $1 END`;
    return args.length === 1 ? sql(quick, ...args) : call(name, ...args);
  };
}

/** A rule for lpad or rpad. If the fill is empty, the text is only truncated. */
function padding(name: 'lpad' | 'rpad'): Rule {
  return ({ args: [value, length, fill = text(' '), extra] }) => {
    if (!value || !length || extra) return undefined;
    const size = textOf(fill) ? '$2' : "CASE WHEN $3 = '' AND $2 > length($1) THEN length($1) ELSE $2 END";
    return sql(`${name}($1, CAST(${size} AS INTEGER), $3)`, value, cast(length, 'INTEGER'), fill);
  };
}

/** A rule for a function whose string is bytea, unless it is a bit string. */
function ofBytesOrBits(ofByteString: Rule, ofBitString: Rule): Rule {
  return async (expr, typeOf) =>
    ((await encodingOf(expr.args.slice(0, 1), typeOf)) === BITS ? ofBitString : ofByteString)(expr, typeOf);
}

const concat: Rule = async (expr, typeOf) => {
  const args = await mapInTurn(expr.args, async (arg) => {
    const type = await typeOf(arg);
    return type === 'BOOLEAN' || printsDifferently(type) ? asOutput(arg, type) : arg;
  });
  return { ...expr, args };
};

/** `||`. It joins bytea or bit strings if both sides are such or have no type, and otherwise the texts of its sides. */
export async function concatenation(args: readonly Expr[], types: readonly (string | undefined)[]): Promise<Expr> {
  const typed = types.filter((_, i) => hasOwnType(present(args[i])));
  if (typed.length > 0 && typed.every((type) => type === 'BLOB')) return operator('||', ...args.map(asBytes));
  if (typed.length > 0 && typed.every((type) => type === 'BIT')) {
    const sides = await mapInTurn(args, (arg, i) => toBits({ kind: 'cast', operand: arg, type: 'BIT' }, types[i]));
    return sql(`CAST(${BITS.spell('$1')} || ${BITS.spell('$2')} AS BIT)`, ...sides);
  }
  const texts = await mapInTurn(args, async (arg, i) => (printsDifferently(types[i]) ? asText(arg, types[i]) : arg));
  return operator('||', ...texts);
}

/** A rule for a length function, given its templates for bytea and for text. */
function measuring(ofByteString: string, ofText: string): Rule {
  return async (expr, typeOf) => {
    const type = expr.args[0] && (await typeOf(expr.args[0]));
    const template = type === 'BLOB' ? ofByteString : type === 'VARCHAR' ? ofText : undefined;
    return cast(template && expr.args.length === 1 ? await sql(template, ...expr.args) : expr, 'INTEGER');
  };
}

/** A size takes the first unit in which it is below 10,240, and is rounded half away from zero. */
const prettySize: Rule = async ({ args: [value, extra] }, typeOf) => {
  if (!value || extra) return undefined;
  const type = await typeOf(value);
  const size = isExact(type) ? value : cast(value, 'BIGINT');
  const cases = SIZE_UNITS.map((unit, i) => {
    const halves = `$1 // ${2 ** (10 * i + 9)}`;
    const fits = unit === SIZE_UNITS.at(-1) ? 'true' : `abs(${halves}) < 20479`;
    return `WHEN ${fits} THEN CAST((${halves} + sign($1)) // 2 AS VARCHAR) || ' ${unit}'`;
  });
  const whole = await sql('CAST(trunc($1) AS HUGEINT)', size);
  return sql(
    `CASE WHEN abs($1) < 10240 THEN $2 || ' bytes' ${cases.join(' ')} END`,
    whole,
    await asText(size, isExact(type) ? type : 'BIGINT'),
  );
};

/** The result of pg_typeof. The value stays in the expression, since an aggregate in it decides the number of rows. */
export function typeNamed(value: Expr, type: string): Expr {
  const name = text(type.replace(/\([\d,]+\)/, '').replace(/(\[\])+$/, '[]'));
  return form('CASE', form('IS NULL', value), name, name);
}

async function typeName({ args: [value] }: Call, typeOf: TypeOf): Promise<Expr | undefined> {
  const type = value && (await typeOf(value));
  if (!value || !type) return undefined;
  return typeNamed(value, value.kind === 'literal' && /string|null/.test(value.type) ? 'unknown' : displayType(type));
}

export const STRING_RULES: Rules = {
  ...unchanged('ascii left lower md5 repeat replace starts_with translate'),
  ...unchanged('gen_random_uuid uuid_extract_timestamp uuid_extract_version'),
  ...BYTE_RULES,
  ...QUOTING_RULES,
  ...REGEX_RULES,
  substring,
  substr: substring,
  overlay,
  // Postgres negates the count in 32 bits, which overflows for -2^31 and so returns the whole text.
  right: ({ args: [value, count, extra] }) =>
    value && count && !extra && !(Math.abs(numberOf(count) ?? Infinity) <= LONGEST)
      ? sql(`right($1, CASE WHEN $2 = ${-LONGEST - 1} THEN ${LONGEST} ELSE $2 END)`, value, cast(count, 'BIGINT'))
      : undefined,
  position,
  strpos: integerResult,
  concat,
  concat_ws: concat,
  length: measuring('octet_length($1)', 'length($1)'),
  octet_length: measuring('octet_length($1)', 'strlen($1)'),
  bit_length: measuring('8 * octet_length($1)', '8 * strlen($1)'),
  char_length: integerResult,
  character_length: integerResult,
  trim: trimming('trim'),
  btrim: trimming('trim'),
  ltrim: trimming('ltrim'),
  rtrim: trimming('rtrim'),
  lpad: padding('lpad'),
  rpad: padding('rpad'),
  upper: byCount({ 1: upperCase('$1') }),
  initcap: byCount({
    1: joined(
      String.raw`list_transform(regexp_extract_all($1, '[\pL\p{Nd}]+|[^\pL\p{Nd}]+'),
        lambda word: ${upperCase('left(word, 1)')} || lower(substr(word, 2)))`,
      "''",
    ),
  }),
  // DuckDB's reverse keeps a combining accent after its letter, and Postgres reverses each code point.
  reverse: byCount({
    1: `CASE WHEN strlen($1) = length($1) THEN reverse($1) ELSE ${joined("list_reverse(string_split($1, ''))", "''")} END`,
  }),
  chr: ({ args }) =>
    args.length === 1
      ? sql(
          unless('$1 = 0', 'program_limit_exceeded', "'null character not permitted'", 'chr($1)'),
          cast(present(args[0]), 'INTEGER'),
        )
      : undefined,
  split_part: ({ args: [value, separator, place, extra] }) => {
    if (!value || !separator || !place || extra) return undefined;
    const template = textOf(separator) && numberOf(place) ? 'split_part($1, $2, $3)' : SPLIT_PART;
    return sql(template, value, separator, cast(place, 'INTEGER'));
  },
  to_hex: async ({ args: [value] }, typeOf) => {
    const type = value && (await typeOf(value));
    if (!value || !type || !(isInteger(type) || stringOf(value) !== undefined)) return undefined;
    const digits = ['TINYINT', 'SMALLINT', 'INTEGER'].includes(type) ? 8 : 16;
    return sql(`right(lower(hex(CAST($1 AS BIGINT))), ${digits})`, value);
  },
  get_bit: ofBytesOrBits(ofBytes(GET_BIT, 1), byCount({ 2: within('length($1)', 'get_bit($1, $2)') })),
  set_bit: ofBytesOrBits(ofBytes(SET_BIT, 2), byCount({ 3: within('length($1)', 'set_bit($1, $2, $3)') })),
  bit_count: async (expr, typeOf) => {
    const encoding = await encodingOf(expr.args, typeOf);
    if (encoding !== BYTES) return encoding === BITS ? cast(expr, 'BIGINT') : undefined;
    return sql(
      'CASE WHEN octet_length($1) = 0 THEN 0 ELSE CAST(bit_count(CAST($1 AS BIT)) AS BIGINT) END',
      ...expr.args,
    );
  },
  normalize: byCount({ 1: 'nfc_normalize($1)' }),
  pg_size_pretty: prettySize,
  pg_typeof: typeName,
};
