import { SqlError } from './error.ts';
import { KEYWORDS } from './keywords.ts';

function checked(text: string): string {
  if (text.includes('\0')) {
    throw new SqlError('character_not_in_repertoire', 'invalid byte sequence for encoding "UTF8": 0x00');
  }
  return text;
}

export function quoteName(name: string): string {
  return `"${checked(name).replaceAll('"', '""')}"`;
}

export function quoteText(text: string): string {
  return `'${checked(text).replaceAll("'", "''")}'`;
}

/** A name as messages and system views give it. A keyword has no quotes, so this is not for SQL. */
export function labelName(name: string): string {
  return /^[a-z_][a-z0-9_]*$/.test(name) ? name : quoteName(name);
}

/** A name as a user would type it: quoted only where it has to be. For SQL that users read, not for the engine. */
export function displayName(name: string): string {
  return KEYWORDS.has(name) ? quoteName(name) : labelName(name);
}

export type Literal = string | number | boolean | Date | null | undefined;

export function quoteValue(value: Literal): string {
  if (value === null || value === undefined) return 'NULL';
  if (value instanceof Date) return `TIMESTAMPTZ '${value.toISOString()}'`;
  return typeof value === 'string' ? quoteText(value) : String(value);
}

export function quoteRow(values: readonly Literal[]): string {
  return `(${values.map(quoteValue).join(', ')})`;
}

/** The prefix of the errors that our own SQL raises, and of the names of the columns that it adds. */
export const PRIVATE = 'penstock:';

/** The function that checks a value's size before it is built. It runs in JavaScript, on the main thread. */
export const SIZE_CHECK = `${PRIVATE}fits`;

/** A user's SQL can raise the same errors as ours, so none of these may do more than fail a statement. */
export const RAISABLE = [
  'string_data_right_truncation',
  'serialization_failure',
  'not_null_violation',
  'check_violation',
  'feature_not_supported',
  'invalid_parameter_value',
  'invalid_catalog_name',
  'invalid_schema_name',
  'undefined_table',
  'undefined_column',
  'undefined_function',
  'undefined_object',
  'invalid_text_representation',
  'invalid_datetime_format',
  'datetime_field_overflow',
  'null_value_not_allowed',
  'numeric_value_out_of_range',
  'substring_error',
  'character_not_in_repertoire',
  'string_data_length_mismatch',
  'array_subscript_error',
  'program_limit_exceeded',
  'invalid_argument_for_logarithm',
  'invalid_argument_for_nth_value_function',
  'invalid_argument_for_power_function',
  'invalid_argument_for_width_bucket_function',
] as const;

/** An expression that fails its statement with the given condition. `message` is SQL. */
export function raise(condition: (typeof RAISABLE)[number], message: string): string {
  return `error('${PRIVATE}${condition}:' || ${message})`;
}

/** A comment that ties the SQL after it to a place in the user's text, so that an engine error can point there. */
export function positionMark(at: number): string {
  return `/*@${at}*/`;
}
