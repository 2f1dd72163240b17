/** Functions of text and bytes. */
import { call, cast, form, NULL, text } from '../../parser/build.ts';
import { present, SqlError, unsupported } from '../../parser/error.ts';
import type { Call, Expr } from '../../parser/query.ts';
import { displayType, isInteger } from '../../parser/types.ts';
import { mapInTurn } from '../../parser/walk.ts';
import { byteaLiteral } from '../literals.ts';
import type { TypeOf } from '../scope.ts';
import { integerResult } from './numbers.ts';
import { patternSubstring } from './patterns.ts';
import {
  byCount,
  constantText,
  isBlank,
  numberOf,
  type Rule,
  type Rules,
  sql,
  stringOf,
  textOf,
  unchanged,
  unless,
} from './template.ts';
import { asOutput, asText, joined, printsDifferently } from './text-forms.ts';

/** The keywords that Postgres does not take for a name everywhere. */
const KEYWORDS =
  `all analyse analyze and any array as asc asymmetric authorization between bigint binary bit boolean both
  case cast char character check coalesce collate collation column concurrently constraint create cross current_catalog
  current_date current_role current_schema current_time current_timestamp current_user dec decimal default deferrable desc
  distinct do else end except exists extract false fetch float for foreign freeze from full grant greatest group grouping
  having ilike in initially inner inout int integer intersect interval into is isnull join lateral leading least left like
  limit localtime localtimestamp national natural nchar none normalize not notnull null nullif numeric offset on only or
  order out outer overlaps overlay placing position precision primary real references returning right row select
  session_user setof similar smallint some substring symmetric table tablesample then time timestamp to trailing treat trim
  true union unique user using values varchar variadic verbose when where window with`.split(/\s+/);
const QUOTED_NAME = `CASE WHEN regexp_full_match($1, '[a-z_][a-z0-9_]*') AND NOT regexp_full_match($1, '${KEYWORDS.join('|')}')
  THEN $1 ELSE '"' || replace($1, '"', '""') || '"' END`;
const QUOTED_TEXT = String.raw`CASE WHEN contains($1, '\') THEN 'E' ELSE '' END || '''' || replace(replace($1, '\', '\\'), '''', '''''') || ''''`;
const QUOTED_OR_NULL = `coalesce(${QUOTED_TEXT}, 'NULL')`;
const CONVERSIONS: Readonly<Record<string, string>> = {
  s: "coalesce($1, '')",
  I: unless(
    '$1 IS NULL',
    'null_value_not_allowed',
    "'null values cannot be formatted as an SQL identifier'",
    QUOTED_NAME,
  ),
  L: QUOTED_OR_NULL,
};
const ENCODERS: Readonly<Record<string, string>> = {
  hex: 'lower(hex($1))',
  base64: String.raw`rtrim(regexp_replace(to_base64($1), '.{76}', '\0' || chr(10), 'g'), chr(10))`,
  escape: joined(
    String.raw`list_transform(regexp_extract_all(hex($1), '..'), lambda pair: CASE WHEN pair = '5C' THEN '\\'
      WHEN pair = '00' OR pair >= '80' THEN printf('\%03o', CAST('0x' || pair AS INTEGER)) ELSE decode(unhex(pair)) END)`,
    "''",
  ),
};
const DECODERS: Readonly<Record<string, string>> = {
  hex: 'unhex($1)',
  base64: String.raw`from_base64(regexp_replace($1, '\s', '', 'g'))`,
  escape: 'encode($1)',
};
const FROM_START = 'CASE WHEN $2 < 1 THEN 1 ELSE $2 END';
const SUBSTRING = unless(
  '$3 < 0',
  'substring_error',
  "'negative substring length not allowed'",
  `substring($1, ${FROM_START}, CASE WHEN $2 >= 1 THEN $3 WHEN $2 + $3 < 1 THEN 0 ELSE $2 + $3 - 1 END)`,
);

/** Positions before the first count towards the length, where DuckDB would count from the end. */
const substring: Rule = async (expr, typeOf) => {
  const [, start, length] = expr.args;
  if (!start) return undefined;
  if ((numberOf(start) ?? 0) >= 1 && (!length || (numberOf(length) ?? -1) >= 0) && stringOf(start) === undefined)
    return undefined;
  const isPattern = expr.name === 'substring' && !isBlank(start) && (await typeOf(start)) === 'VARCHAR';
  if (isPattern && (!length || (stringOf(start) !== undefined && numberOf(start) === undefined)))
    return patternSubstring(expr);
  const args = expr.args.map((arg, i) => (i > 0 ? cast(arg, 'INTEGER') : arg));
  return sql(length ? SUBSTRING : `substring($1, ${FROM_START})`, ...args);
};

async function outputs(args: readonly Expr[], typeOf: TypeOf): Promise<Expr[]> {
  return mapInTurn(args, async (arg) => {
    const type = await typeOf(arg);
    return type === 'BOOLEAN' || printsDifferently(type) ? asOutput(arg, type) : arg;
  });
}

/** A pattern with braces and no percent sign is left to DuckDB's function of the same name. */
const format: Rule = async ({ args: [first, ...values], at }, typeOf) => {
  const pattern = first && constantText(first, 'a pattern for format', at);
  if (pattern === undefined) return first && cast(first, 'VARCHAR');
  if (pattern.includes('{') && !pattern.includes('%') && values.length > 0) return undefined;
  let next = 0;
  const pieces = [...pattern.matchAll(/%(?:(\d+)\$)?(-?)(\d*)(.?)|[^%]+/gs)];
  const parts = await mapInTurn(pieces, async ([all, position, left, width, letter]) => {
    if (letter === undefined || all === '%%') return text(letter ?? all);
    const conversion = CONVERSIONS[letter];
    if (!conversion)
      throw new SqlError('invalid_parameter_value', `unrecognized format() type specifier "${letter}"`, { at });
    next = position ? Number(position) : next + 1;
    const value = values[next - 1];
    if (!value) throw new SqlError('invalid_parameter_value', 'too few arguments for format()', { at });
    const shown = await sql(conversion, cast(await asOutput(value, await typeOf(value)), 'VARCHAR'));
    return width
      ? sql(`${left ? 'rpad' : 'lpad'}($1, CAST(greatest(length($1), ${width}) AS INTEGER), ' ')`, shown)
      : shown;
  });
  return call('concat', text(''), ...parts);
};

function coding(templates: Readonly<Record<string, string>>, type: string): Rule {
  return ({ args: [value, name], at }) => {
    if (!value || !name) return undefined;
    const encoding = constantText(name, 'an encoding', at)?.toLowerCase() ?? 'hex';
    if (!Object.hasOwn(templates, encoding))
      throw new SqlError('invalid_parameter_value', `unrecognized encoding: "${encoding}"`, { at });
    return sql(present(templates[encoding]), isBlank(name) ? cast(NULL, type) : value);
  };
}

function utf8(name: string): Rule {
  return ({ args: [value, encoding], at }) => {
    if (!/^utf-?8$/i.test(textOf(encoding) ?? '')) throw unsupported('an encoding other than UTF8', { at });
    return value && call(name, value);
  };
}

function quoting(template: string): Rule {
  return async ({ args: [value, extra] }, typeOf) =>
    value && !extra ? sql(template, cast(await asText(value, await typeOf(value)), 'VARCHAR')) : undefined;
}

function byteLength(ofBytes: string, ofText: string): Rule {
  return async (expr, typeOf) => {
    const type = expr.args[0] && (await typeOf(expr.args[0]));
    return cast({ ...expr, name: type === 'BLOB' ? ofBytes : type === 'VARCHAR' ? ofText : expr.name }, 'INTEGER');
  };
}

async function typeName({ args: [value] }: Call, typeOf: TypeOf): Promise<Expr | undefined> {
  const type = value && (await typeOf(value));
  if (!value || !type) return undefined;
  const name = text(
    value.kind === 'literal' && /string|null/.test(value.type)
      ? 'unknown'
      : displayType(type).replace(/\([\d,]+\)/, ''),
  );
  // The value stays in the expression, since an aggregate in it decides how many rows there are.
  return form('CASE', form('IS NULL', value), name, name);
}

export const STRING_RULES: Rules = {
  ...unchanged('ascii bit_count chr get_bit left lower ltrim md5 overlay repeat replace reverse right rtrim'),
  ...unchanged('set_bit split_part starts_with translate upper pg_size_pretty'),
  ...unchanged('gen_random_uuid uuid_extract_timestamp uuid_extract_version'),
  substring,
  substr: substring,
  format,
  concat: async (expr, typeOf) => ({ ...expr, args: await outputs(expr.args, typeOf) }),
  concat_ws: async (expr, typeOf) => ({ ...expr, args: await outputs(expr.args, typeOf) }),
  length: byteLength('octet_length', 'length'),
  octet_length: byteLength('octet_length', 'strlen'),
  char_length: integerResult,
  character_length: integerResult,
  bit_length: integerResult,
  position: integerResult,
  strpos: integerResult,
  btrim: (expr) => ({ ...expr, name: 'trim' }),
  lpad: byCount({ 2: "lpad($1, CAST($2 AS INTEGER), ' ')" }),
  rpad: byCount({ 2: "rpad($1, CAST($2 AS INTEGER), ' ')" }),
  initcap: byCount({
    1: joined(
      String.raw`list_transform(regexp_extract_all($1, '[\pL\pN]+|[^\pL\pN]+'), lambda word: upper(left(word, 1)) || lower(substr(word, 2)))`,
      "''",
    ),
  }),
  to_hex: async ({ args: [value] }, typeOf) => {
    const type = value && (await typeOf(value));
    if (!value || !type || !isInteger(type)) return undefined;
    return sql(`right(lower(hex(CAST($1 AS BIGINT))), ${type === 'BIGINT' ? 16 : 8})`, value);
  },
  sha256: async (expr, typeOf) =>
    expr.args[0] && (await typeOf(expr.args[0])) === 'BLOB' ? call('unhex', expr) : undefined,
  encode: (expr, typeOf) => {
    const [value, ...rest] = expr.args;
    const literal = rest.length > 0 ? stringOf(value) : undefined;
    return coding(ENCODERS, 'BLOB')(
      literal === undefined ? expr : { ...expr, args: [byteaLiteral(literal), ...rest] },
      typeOf,
    );
  },
  decode: coding(DECODERS, 'VARCHAR'),
  convert_to: utf8('encode'),
  convert_from: utf8('decode'),
  quote_ident: quoting(QUOTED_NAME),
  quote_literal: quoting(QUOTED_TEXT),
  quote_nullable: quoting(QUOTED_OR_NULL),
  pg_typeof: typeName,
};
