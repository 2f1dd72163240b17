/** The precisions of times and the fields of intervals, as in `timestamptz(3)` and `interval day to second`. */

import { PRIVATE, quoteName, quoteText } from '../quote.ts';
import type { TimeModifier } from '../tree/query.ts';
import type { Cursor } from './cursor.ts';

interface ModifiedType {
  readonly type: string;
  readonly modifier: TimeModifier;
}

const FIELDS = [
  ...['year to month', 'day to hour', 'day to minute', 'day to second', 'hour to minute', 'hour to second'],
  ...['minute to second', 'year', 'month', 'day', 'hour', 'minute', 'second'],
];

function acceptPrecision(cursor: Cursor): number | undefined {
  const isThere = cursor.sees('(') && /^\d+$/.test(cursor.peek(1)?.value ?? '') && cursor.peek(2)?.value === ')';
  return isThere ? cursor.parenthesized(() => cursor.integer())[0] : undefined;
}

/** Reads a time type, or a constant of one. An interval's constant stands between INTERVAL and its fields. */
function read(cursor: Cursor, isConstant: boolean): string | undefined {
  const name = cursor.acceptAny(['timestamptz', 'timestamp', 'timetz', 'time', 'interval']);
  if (!name) return undefined;
  let precision = acceptPrecision(cursor);
  const isZoned = cursor.acceptAny(['with time zone', 'without time zone']) === 'with time zone';
  if (isConstant && cursor.peek()?.kind !== 'string') return undefined;
  const literal = isConstant ? cursor.string() : '';
  const fields = name === 'interval' ? cursor.acceptAny(FIELDS) : undefined;
  if (fields?.endsWith('second')) precision = acceptPrecision(cursor);
  const type = name.toUpperCase() + (isZoned ? 'TZ' : '');
  if ((precision === undefined && !fields) || cursor.sees('[')) return undefined;
  // DuckDB has its own types for timestamp(0) and timestamp(3).
  const own =
    type === 'TIMESTAMP' && (precision === 0 || precision === 3) && (precision ? 'TIMESTAMP_MS' : 'TIMESTAMP_S');
  const spelled = own || quoteName(`${PRIVATE}${type}:${fields ?? ''}:${precision ?? ''}`);
  return isConstant ? `CAST(${quoteText(literal)} AS ${spelled})` : spelled;
}

/**
 * Consumes a time type with a modifier, or with `isConstant` a constant of such a type, and returns it as DuckDB's SQL.
 * DuckDB's grammar would drop the modifier, so it is encoded in the name of the type.
 */
export function acceptModifiedTime(cursor: Cursor, isConstant: boolean): string | undefined {
  if (!/^(time|interval)/.test(cursor.peek()?.value ?? '')) return undefined;
  return read(cursor.fork(), isConstant) && read(cursor, isConstant);
}

/** Decodes a type name that `acceptModifiedTime` made. Undefined for any other name. */
export function modifiedType(name: string): ModifiedType | undefined {
  const [, type, fields, precision] =
    /^(interval|time(?:stamp)?(?:tz)?):([a-z ]*):(\d*)$/.exec(name.slice(PRIVATE.length)) ?? [];
  if (!type || !name.startsWith(PRIVATE)) return undefined;
  const modifier = {
    fields: FIELDS.find((each) => each === fields),
    precision: precision ? Number(precision) : undefined,
  };
  return { type: type.toUpperCase(), modifier };
}
