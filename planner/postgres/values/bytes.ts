/** Functions of bytea. DuckDB has few, so most work on the hexadecimal digits, two for each byte. */

import { present, SqlError, unsupported } from '../../../parser/error.ts';
import { call, cast, NULL } from '../../../parser/tree/build.ts';
import type { Expr } from '../../../parser/tree/query.ts';
import { byteaLiteral } from '../../expressions/literals.ts';
import {
  constantText,
  given,
  isBlank,
  isUntyped,
  type Rule,
  type Rules,
  sql,
  stringOf,
  textOf,
  unless,
} from '../../expressions/template.ts';
import { joined } from './text-forms.ts';

const ENCODERS: Readonly<Record<string, string>> = {
  hex: 'lower(hex($1))',
  base64: String.raw`regexp_replace(to_base64($1), '[^=]{76}', '\0' || chr(10), 'g')`,
  escape: joined(
    String.raw`list_transform(regexp_extract_all(hex($1), '..'), lambda pair: CASE WHEN pair = '5C' THEN '\\'
      WHEN pair = '00' OR pair >= '80' THEN printf('\%03o', CAST('0x' || pair AS INTEGER)) ELSE decode(unhex(pair)) END)`,
    "''",
  ),
};

function fromHex(digits: string): string {
  return unless(
    String.raw`NOT regexp_full_match(${digits}, '(?:[ \t\n\r]|[[:xdigit:]]{2})*')`,
    'invalid_parameter_value',
    "'invalid hexadecimal data'",
    String.raw`unhex(regexp_replace(${digits}, '\s', '', 'g'))`,
  );
}

const OCTAL = [2, 3, 4].map((place, i) => `(ascii(substr(piece, ${place})) - 48) * ${8 ** (2 - i)}`).join(' + ');
const FROM_ESCAPES = String.raw`CASE WHEN NOT contains($1, '\') THEN encode($1) ELSE ${unless(
  String.raw`NOT regexp_full_match($1, '(?:[^\\]|\\\\|\\[0-3][0-7]{2})*')`,
  'invalid_text_representation',
  "'invalid input syntax for type bytea'",
  `unhex(${joined(
    String.raw`list_transform(regexp_extract_all($1, '[^\\]+|\\\\|\\...'), lambda piece: CASE WHEN piece = '\\' THEN '5C'
      WHEN starts_with(piece, '\') THEN printf('%02x', ${OCTAL}) ELSE hex(piece) END)`,
    "''",
  )})`,
)} END`;
const DECODERS: Readonly<Record<string, string>> = {
  hex: fromHex('$1'),
  base64: String.raw`from_base64(regexp_replace($1, '\s', '', 'g'))`,
  escape: FROM_ESCAPES,
};
/** Template text for a cast from text, which may be in either of bytea's forms. */
export const BYTES_OF_TEXT = String.raw`CASE WHEN starts_with($1, '\x') THEN ${fromHex('substr($1, 3)')} ELSE ${FROM_ESCAPES} END`;

/** A string without a type, read as bytea. */
export function asBytes(value: Expr): Expr {
  const literal = stringOf(value);
  return literal !== undefined ? byteaLiteral(literal) : isUntyped(value) ? cast(value, 'BLOB') : value;
}

/** Template text for the digits of some bytes with a space before each pair, so that no match starts inside a byte. */
export function spacedHex(bytes: string): string {
  return String.raw`regexp_replace(hex(${bytes}), '..', ' \0', 'g')`;
}

/** Template text for $1 without the bytes of $2 at its start, its end or both. */
export function trimmedBytes(start: boolean, end: boolean): string {
  const kept = "list_transform(pairs, lambda pair: NOT contains(unwanted, ' ' || pair))";
  const first = start ? 'coalesce(list_position(kept, true), len(pairs) + 1)' : '1';
  const last = end ? 'coalesce(len(pairs) + 1 - list_position(list_reverse(kept), true), 0)' : 'len(pairs)';
  const rest = given('kept', kept, `substring(hex($1), 2 * ${first} - 1, 2 * greatest(${last} - ${first} + 1, 0))`);
  const digits = given('pairs', "regexp_extract_all(hex($1), '..')", given('unwanted', spacedHex('$2'), rest));
  return `CASE WHEN $2 IS NOT NULL THEN unhex(${digits}) END`;
}

/** Template text for `value` that fails unless the index $2 is from 0 to `count` - 1. */
export function within(count: string, value: string): string {
  const message = `'index ' || $2 || ' out of valid range, 0..' || (${count} - 1)`;
  return unless(`$2 < 0 OR $2 >= ${count}`, 'array_subscript_error', message, value);
}

function byteAt(index: string): string {
  return `CAST('0x' || substring(hex($1), 2 * (${index}) + 1, 2) AS INTEGER)`;
}

function withByte(index: string, byte: string): string {
  return `unhex(left(hex($1), 2 * (${index})) || printf('%02x', (${byte}) & 255) || substring(hex($1), 2 * (${index}) + 3))`;
}

const BIT_COUNT = '8 * octet_length($1)';
/** The bits of a byte count from its lowest. */
export const GET_BIT = within(BIT_COUNT, `CAST((${byteAt('$2 // 8')} >> ($2 % 8)) & 1 AS INTEGER)`);
export const SET_BIT = within(
  BIT_COUNT,
  unless(
    '$3 NOT IN (0, 1)',
    'invalid_parameter_value',
    "'new bit must be 0 or 1'",
    withByte('$2 // 8', `(${byteAt('$2 // 8')} & ~(1 << ($2 % 8))) | ($3 << ($2 % 8))`),
  ),
);

/** A rule whose first argument is bytea, and whose `count` others are integers. */
export function ofBytes(template: string, count: number): Rule {
  return ({ args: [value, ...rest] }) =>
    value && rest.length === count
      ? sql(template, asBytes(value), ...rest.map((arg) => cast(arg, 'BIGINT')))
      : undefined;
}

function coding(templates: Readonly<Record<string, string>>, type: string): Rule {
  return ({ args: [value, name], at }) => {
    if (!value || !name) return undefined;
    const encoding = constantText(name, 'an encoding', at)?.toLowerCase() ?? 'hex';
    if (!Object.hasOwn(templates, encoding))
      throw new SqlError('invalid_parameter_value', `unrecognized encoding: "${encoding}"`, { at });
    const typed = type === 'BLOB' ? asBytes(value) : value;
    return sql(present(templates[encoding]), isBlank(name) ? cast(NULL, type) : typed);
  };
}

function utf8(convert: (value: Expr) => Promise<Expr>): Rule {
  return ({ args: [value, encoding], at }) => {
    if (!/^(utf-?8|unicode)$/i.test(textOf(encoding) ?? '')) throw unsupported('an encoding other than UTF8', { at });
    return value && convert(value);
  };
}

const TEXT_OF_BYTES = given(
  'decoded',
  'decode($1)',
  unless(
    'contains(decoded, chr(0))',
    'character_not_in_repertoire',
    `'invalid byte sequence for encoding "UTF8": 0x00'`,
    'decoded',
  ),
);

export const BYTE_RULES: Rules = {
  encode: coding(ENCODERS, 'BLOB'),
  decode: coding(DECODERS, 'VARCHAR'),
  convert_to: utf8((value) => sql('encode($1)', value)),
  convert_from: utf8((value) => sql(TEXT_OF_BYTES, asBytes(value))),
  get_byte: ofBytes(within('octet_length($1)', byteAt('$2')), 1),
  set_byte: ofBytes(within('octet_length($1)', withByte('$2', '$3')), 2),
  // Postgres's sha256 takes only bytea. For text, DuckDB's is kept, which returns hexadecimal digits.
  sha256: async ({ args: [value, extra] }, typeOf) => {
    const bytes = value && !extra ? asBytes(value) : undefined;
    return bytes && (await typeOf(bytes)) === 'BLOB' ? call('unhex', call('sha256', bytes)) : undefined;
  },
};
