import { SqlError, unsupported } from '../error.ts';
import { PRIVATE, quoteName, quoteText } from '../quote.ts';
import type { Rounding } from '../tree/query.ts';
import { Cursor } from './cursor.ts';
import { tokenize } from './lexer.ts';

/** A type under DuckDB's name for it. DuckDB ignores the length of a VARCHAR, so Penstock enforces that. */
export type SqlType =
  | {
      readonly kind: 'scalar';
      readonly name: string;
      readonly modifiers: readonly string[];
      /** Set for `char(n)`, which is a VARCHAR whose trailing blanks do not count. */
      readonly isPadded?: boolean;
    }
  | { readonly kind: 'list'; readonly element: SqlType; readonly size?: number }
  | { readonly kind: 'map'; readonly key: SqlType; readonly value: SqlType }
  | {
      readonly kind: 'struct' | 'union';
      readonly fields: readonly { readonly name: string; readonly type: SqlType }[];
    };

/** How many digits an exact type has before and after the point. */
export interface Digits {
  readonly whole: number;
  readonly scale: number;
}

/** DuckDB keeps a decimal of up to 18 digits in 64 bits, and one of up to 38 in 128. */
export const NARROW_PRECISION = 18;
export const MAX_PRECISION = 38;

/** The digits of NUMERIC without a precision. */
export const PLAIN_NUMERIC: Digits = { whole: 20, scale: 18 };
export const PLAIN_DECIMAL = decimalType(PLAIN_NUMERIC);
/** The digits of plain NUMERIC in format 1, whose columns keep that type. Neither type prints trailing zeros. */
export const FORMER_FREE_NUMERIC: Digits = { whole: 29, scale: 9 };

/** DuckDB has no jsonb and forgets the aliases of types, so a struct with this one field stands for it. */
export const JSONB_FIELD = `${PRIVATE}jsonb`;
export const JSONB = `STRUCT(${quoteName(JSONB_FIELD)} JSON)`;

/** There are fewer than a thousand exact types, and a large statement asks about one for each of its numbers. */
const knownDigits = new Map<string, Digits>();

const NAME_LENGTH = 63;
const MAX_BITS = 83_886_080;
const SPELLINGS: Readonly<Record<string, readonly string[]>> = {
  BOOLEAN: ['boolean', 'bool'],
  TINYINT: ['tinyint', 'int1'],
  SMALLINT: ['smallint', 'int2'],
  INTEGER: ['integer', 'int', 'int4'],
  BIGINT: ['bigint', 'int8', 'long'],
  FLOAT: ['real', 'float4'],
  DOUBLE: ['double precision', 'double', 'float8', 'float'],
  DECIMAL: ['decimal', 'numeric', 'dec'],
  VARCHAR: ['character varying', 'char varying', 'varchar', 'text', 'string', 'character', 'char', 'bpchar', 'name'],
  BLOB: ['blob', 'bytea', 'binary', 'varbinary'],
  TIMESTAMP: ['timestamp', 'timestamp_ntz', 'datetime'],
  TIMESTAMPTZ: ['timestamptz', 'timestamp_ltz'],
  JSON: ['json'],
  [JSONB]: ['jsonb'],
  BIT: ['bit varying', 'bit', 'varbit', 'bitstring'],
};
const OWN_NAMES =
  'date time timetz time_ns interval uuid hugeint uhugeint utinyint usmallint uinteger ubigint bignum variant timestamp_s timestamp_ms timestamp_ns';
const NAMES = new Map<string, string>([
  ...Object.entries(SPELLINGS).flatMap(([name, spellings]) => spellings.map((s): [string, string] => [s, name])),
  ...OWN_NAMES.split(' ').map((name): [string, string] => [name, name.toUpperCase()]),
]);

function scalar(name: string, ...modifiers: readonly (number | string)[]): SqlType {
  return { kind: 'scalar', name, modifiers: modifiers.map(String) };
}

function parseScalar(cursor: Cursor, fromEngine: boolean): SqlType {
  const at = cursor.at;
  cursor.refuse(['serial', 'bigserial', 'smallserial'], 'type ');
  if (cursor.peek()?.kind === 'quoted' && cursor.peek()?.value === 'char')
    throw unsupported('the one-byte type "char"', { at, hint: 'Use char(1), without quotes.' });
  const spelling = cursor.acceptAny([...NAMES.keys()]) ?? cursor.identifier();
  // An expression that is only ever NULL has a type of its own in DuckDB, and is text in Postgres.
  let name = fromEngine && spelling === 'NULL' ? 'VARCHAR' : NAMES.get(spelling);
  if (!name) throw new SqlError('undefined_object', `type "${spelling}" does not exist`, { at });
  const [first, second] = cursor.sees('(') ? cursor.parenthesized(() => cursor.integer()) : [];
  const invalid = (rule: string): SqlError => new SqlError('invalid_parameter_value', rule, { at });
  if (name === 'TIMESTAMP' || name === 'TIME') {
    if (cursor.accept('with time zone')) name += 'TZ';
    else cursor.accept('without time zone');
  }
  if (spelling === 'float') return scalar(fromEngine || (first ?? 53) <= 24 ? 'FLOAT' : 'DOUBLE');
  if (['char', 'character', 'bpchar'].includes(spelling) && first !== 0 && second === undefined) {
    const length = first ?? (spelling === 'bpchar' ? undefined : 1);
    return { kind: 'scalar', name, modifiers: length ? [String(length)] : [], isPadded: true };
  }
  if (first === undefined) {
    if (spelling === 'name') return scalar(name, NAME_LENGTH);
    if (spelling === 'bit' && !fromEngine) return scalar(name, 1);
    return name === 'DECIMAL' ? scalar(name, MAX_PRECISION, PLAIN_NUMERIC.scale) : scalar(name);
  }
  if (name === 'DECIMAL') {
    if (first < 1 || first > 38 || (second ?? 0) > first) {
      throw invalid('NUMERIC takes a precision from 1 to 38 and a scale from 0 to the precision');
    }
    return scalar(name, first, second ?? 0);
  }
  if (name === 'VARCHAR' && first > 0 && second === undefined) return scalar(name, first);
  if (/^bit(string)?$/.test(spelling) && first > 0 && first <= MAX_BITS && second === undefined)
    return scalar(name, first);
  if (name.startsWith('TIME') && first === 6) return scalar(name);
  if (name === 'TIMESTAMP' && (first === 0 || first === 3)) return scalar(first ? 'TIMESTAMP_MS' : 'TIMESTAMP_S');
  if (name.startsWith('TIME')) throw unsupported(`precision ${first} for type ${spelling}`, { at });
  throw invalid(`invalid modifier for type "${spelling}"`);
}

function parseBase(cursor: Cursor, fromEngine: boolean): SqlType {
  cursor.accept('pg_catalog .');
  if (cursor.accept('enum')) return scalar('ENUM', ...cursor.parenthesized(() => quoteText(cursor.string())));
  const kind = cursor.acceptAny(['array', 'map', 'struct', 'union', 'tuple']);
  if (!kind) return parseScalar(cursor, fromEngine);
  const close = cursor.acceptAny(['<', '(']) === '<' ? '>' : ')';
  const inner = (): SqlType => cursor.nested(() => parseType(cursor, fromEngine));
  let type: SqlType;
  if (kind === 'array') type = { kind: 'list', element: inner() };
  else if (kind === 'tuple') type = scalar('TUPLE', ...cursor.list(() => printType(inner())));
  else if (kind === 'map') {
    const key = inner();
    cursor.expect(',');
    type = { kind, key, value: inner() };
  } else {
    const fields = cursor.list(() => {
      // The engine leaves names of mixed case unquoted.
      const { start, end, kind: tokenKind } = cursor.peek() ?? cursor.fail();
      const name = cursor.identifier();
      cursor.accept(':');
      return { name: fromEngine && tokenKind === 'word' ? cursor.text.slice(start, end) : name, type: inner() };
    });
    type = fields.length === 1 && fields[0]?.name === JSONB_FIELD ? scalar(JSONB) : { kind, fields };
  }
  cursor.expect(close);
  return type;
}

/** Reads a type in any accepted spelling. The engine's FLOAT has four bytes and a user's has eight. */
export function parseType(cursor: Cursor, fromEngine = false): SqlType {
  let type = parseBase(cursor, fromEngine);
  while (cursor.sees('[ ]') || (cursor.sees('[') && cursor.peek(1)?.kind === 'number')) {
    cursor.next();
    type = { kind: 'list', element: type, size: cursor.sees(']') ? undefined : cursor.integer() };
    cursor.expect(']');
  }
  return type;
}

/** `numeric(38,18)` is stored as plain `numeric` is, but rounds as any declared scale does. `written` is the type's text. */
export function declaredRounding(type: string, written: string): Rounding | undefined {
  return type.startsWith(PLAIN_DECIMAL) && written.includes('(') ? 'all' : undefined;
}

export function parseColumnType(cursor: Cursor): { type: string; rounds?: Rounding } {
  const start = cursor.at;
  const type = printType(parseType(cursor));
  return { type, rounds: declaredRounding(type, cursor.text.slice(start, cursor.at)) };
}

/** Reads a type that `printType` or the engine wrote. */
export function readType(text: string): SqlType {
  return parseType(new Cursor(text, tokenize(text)), true);
}

export function printType(type: SqlType): string {
  switch (type.kind) {
    case 'scalar': {
      const name = type.isPadded ? 'BPCHAR' : type.name;
      return type.modifiers.length > 0 ? `${name}(${type.modifiers.join(',')})` : name;
    }
    case 'list':
      return `${printType(type.element)}[${type.size ?? ''}]`;
    case 'map':
      return `MAP(${printType(type.key)}, ${printType(type.value)})`;
    case 'struct':
    case 'union':
      return `${type.kind.toUpperCase()}(${type.fields.map((f) => `${quoteName(f.name)} ${printType(f.type)}`).join(', ')})`;
  }
}

export function isInteger(type: string): boolean {
  return /^U?(TINYINT|SMALLINT|INTEGER|BIGINT|HUGEINT)$/.test(type);
}

export function isDecimal(type: string | undefined): boolean {
  return /^DECIMAL\(\d+,\d+\)$/.test(type ?? '');
}

export function isExact(type: string | undefined): boolean {
  return type !== undefined && (isInteger(type) || isDecimal(type));
}

export function isFloat(type: string | undefined): boolean {
  return type === 'DOUBLE' || type === 'FLOAT';
}

const INTEGER_DIGITS = new Map(
  Object.entries({
    TINYINT: 3,
    SMALLINT: 5,
    INTEGER: 10,
    BIGINT: 19,
    UTINYINT: 3,
    USMALLINT: 5,
    UINTEGER: 10,
    UBIGINT: 20,
  }),
);

/** Undefined unless the type is exact. */
export function digitsOf(type: string | undefined): Digits | undefined {
  if (type === undefined) return undefined;
  const known = knownDigits.get(type);
  if (known || !isExact(type)) return known;
  const [precision = INTEGER_DIGITS.get(type) ?? MAX_PRECISION, scale = 0] = type.match(/\d+/g)?.map(Number) ?? [];
  const digits = { whole: precision - scale, scale };
  knownDigits.set(type, digits);
  return digits;
}

/** The decimal type with these digits. Whole digits are given up if the precision would exceed 38. */
export function decimalType({ whole, scale }: Digits): string {
  return `DECIMAL(${Math.max(1, Math.min(whole + scale, MAX_PRECISION))},${scale})`;
}

/** The decimal type with this scale and as many whole digits as there can be. */
export function wideDecimal(scale: number): string {
  return decimalType({ whole: MAX_PRECISION, scale });
}

export function isPadded(type: string): boolean {
  return /^BPCHAR(\(\d+\))?$/.test(type);
}

/** The n of `varchar(n)` or `char(n)`. */
export function maxLength(type: string): number | undefined {
  const length = /^(?:VAR|BP)CHAR\((\d+)\)$/.exec(type)?.[1];
  return length === undefined ? undefined : Number(length);
}

/** A type without the length of its strings, which DuckDB does not keep. */
export function engineType(type: string): string {
  return type.replace(/^BPCHAR/, 'VARCHAR').replace(/^(VARCHAR|BIT)\(\d+\)/, '$1');
}

const POSTGRES_NAMES: Readonly<Record<string, string>> = {
  VARCHAR: 'text',
  FLOAT: 'real',
  DOUBLE: 'double precision',
  DECIMAL: 'numeric',
  BLOB: 'bytea',
  [JSONB]: 'jsonb',
  TIMESTAMP: 'timestamp without time zone',
  TIMESTAMPTZ: 'timestamp with time zone',
};

/** A type as Postgres would show it. */
export function displayType(text: string): string {
  const type = readType(text);
  if (type.kind === 'list') return `${displayType(printType(type.element))}[]`;
  if (type.kind !== 'scalar' || type.name === 'ENUM') return text;
  const modifiers = type.modifiers.join(',');
  if (type.isPadded) return modifiers ? `character(${modifiers})` : 'bpchar';
  const name = POSTGRES_NAMES[type.name] ?? type.name.toLowerCase();
  if (!modifiers || text === PLAIN_DECIMAL) return name;
  return `${type.name === 'VARCHAR' ? 'character varying' : name}(${modifiers})`;
}
