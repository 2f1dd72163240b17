/** Which type in PostgreSQL a column of ours becomes, and which others can hold its values. All are spelled as `format_type` does. */
import { JSONB, PLAIN_DECIMAL, printType, readType, type SqlType } from '../../../../parser/syntax/types.ts';

const TIMESTAMP = 'timestamp without time zone';
/** A type that is not here becomes text. That includes the times in nanoseconds, which PostgreSQL would round. */
const SCALARS: Readonly<Record<string, string>> = {
  BOOLEAN: 'boolean',
  TINYINT: 'smallint',
  UTINYINT: 'smallint',
  SMALLINT: 'smallint',
  USMALLINT: 'integer',
  INTEGER: 'integer',
  UINTEGER: 'bigint',
  BIGINT: 'bigint',
  UBIGINT: 'numeric(20,0)',
  HUGEINT: 'numeric(39,0)',
  UHUGEINT: 'numeric(39,0)',
  BIGNUM: 'numeric',
  FLOAT: 'real',
  DOUBLE: 'double precision',
  BLOB: 'bytea',
  DATE: 'date',
  TIME: 'time without time zone',
  TIMETZ: 'time with time zone',
  TIMESTAMP,
  TIMESTAMP_S: 'timestamp(0) without time zone',
  TIMESTAMP_MS: 'timestamp(3) without time zone',
  TIMESTAMPTZ: 'timestamp with time zone',
  INTERVAL: 'interval',
  UUID: 'uuid',
  JSON: 'json',
  [JSONB]: 'jsonb',
};
const INTEGER_DIGITS: Readonly<Record<string, number>> = { smallint: 5, integer: 10, bigint: 19 };
const MICROSECONDS = 6;

interface ParsedType {
  readonly name: string;
  readonly modifiers: readonly number[];
  readonly isArray: boolean;
}

function parsed(type: string): ParsedType {
  const modifiers = /\((.*)\)/.exec(type)?.[1]?.split(',').map(Number) ?? [];
  return { name: type.replace(/\(.*\)|\[\]$/g, ''), modifiers, isArray: type.endsWith('[]') };
}

function isComposite(type: SqlType): boolean {
  return type.kind !== 'scalar' || type.name === 'VARIANT' || type.name === 'TUPLE';
}

/** Structs and maps become jsonb. So do lists of lists, as an array in PostgreSQL must be rectangular. */
export function becomesJsonb(ours: string): boolean {
  const type = readType(ours);
  return isComposite(type.kind === 'list' ? type.element : type);
}

function scalarFor(type: SqlType): string {
  if (type.kind !== 'scalar') return 'jsonb';
  const { name, modifiers, isPadded } = type;
  if (name === 'DECIMAL') return printType(type) === PLAIN_DECIMAL ? 'numeric' : `numeric(${modifiers.join(',')})`;
  if (name === 'BIT') return modifiers.length > 0 ? `bit(${modifiers[0]})` : 'bit varying';
  if (name === 'VARCHAR' && modifiers.length > 0)
    return `${isPadded ? 'character' : 'character varying'}(${modifiers[0]})`;
  return SCALARS[name] ?? 'text';
}

export function postgresTypeFor(ours: string): string {
  if (becomesJsonb(ours)) return 'jsonb';
  const type = readType(ours);
  return type.kind === 'list' ? `${scalarFor(type.element)}[]` : scalarFor(type);
}

/** The digits before and after the point. Undefined unless the type is an exact number. */
function digitsOf({ name, modifiers: [precision, scale = 0] }: ParsedType): readonly [number, number] | undefined {
  if (name === 'numeric') return precision === undefined ? [Infinity, Infinity] : [precision - scale, scale];
  const whole = INTEGER_DIGITS[name];
  return whole === undefined ? undefined : [whole, 0];
}

function isText({ name }: ParsedType): boolean {
  return name === 'text' || name === 'character varying';
}

/** The n of `varchar(n)` or `char(n)`. A cast cuts a longer text without a word, so the sender checks the length. */
export function lengthLimit(type: string): number | undefined {
  const { name, modifiers, isArray } = parsed(type);
  return name.startsWith('character') && !isArray ? modifiers[0] : undefined;
}

/** Whether each value of `ours` either arrives unchanged in `theirs`, or is refused. A type that would round does not. */
export function holds(theirs: string, ours: string): boolean {
  if (theirs === ours) return true;
  const [target, source] = [parsed(theirs), parsed(ours)];
  if (isText(target) && !target.isArray) return true;
  if (target.isArray !== source.isArray) return false;
  if (isText(target)) return (target.modifiers[0] ?? Infinity) >= ((isText(source) && source.modifiers[0]) || Infinity);
  const [room, needed] = [digitsOf(target), digitsOf(source)];
  if (room && needed) return room[1] >= needed[1];
  if (target.name === 'enum') return isText(source);
  if (target.name === 'jsonb' || target.name === 'json') return source.name === 'jsonb' || source.name === 'json';
  if (theirs.startsWith('bit varying') && target.modifiers.length === 0) return source.name === 'bit';
  if (target.name !== source.name) return false;
  if (target.name === 'character') return !target.isArray;
  return (
    /^(time|interval)/.test(target.name) &&
    (target.modifiers[0] ?? MICROSECONDS) >= (source.modifiers[0] ?? MICROSECONDS)
  );
}

/** Whether every value of `narrow` is also one of `wide`, so that altering a column from one to the other loses nothing. */
export function widens(narrow: string, wide: string): boolean {
  const [from, to] = [parsed(narrow), parsed(wide)];
  if (narrow === wide || from.isArray !== to.isArray) return false;
  const [had, has] = [digitsOf(from), digitsOf(to)];
  if (had && has) {
    // An integer type does not reach the end of its last digit.
    const isRoomy = from.name === 'numeric' && to.name !== 'numeric' ? has[0] > had[0] : has[0] >= had[0];
    return isRoomy && has[1] >= had[1];
  }
  if (from.name === 'real') return to.name === 'double precision';
  const isAlike = isText(to)
    ? isText(from)
    : from.name === to.name && (to.name === TIMESTAMP || to.name === 'character');
  return isAlike && (to.modifiers[0] ?? Infinity) > (from.modifiers[0] ?? Infinity);
}
