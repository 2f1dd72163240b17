/** Conversions between types that keep a value as it is. They use the engine's own casts, which never fail under TRY_CAST. */

import { quoteName } from '../../../parser/quote.ts';
import { engineType, isExact, isFloat, JSONB, JSONB_FIELD, PLAIN_DECIMAL } from '../../../parser/syntax/types.ts';
import type { TypedColumn } from '../../../parser/tree/query.ts';
import { sameValue } from '../../expressions/equality.ts';
import { dimensions, leafType } from '../values/dimensions.ts';

/** Types whose text is the same in the engine as in Postgres. */
const PLAIN = /^(VARCHAR|JSON|BOOLEAN|UUID|DATE|TIME\w*|ENUM\(.*\))$/;

/** Types of one family can hold the same value under different texts. TIMESTAMPTZ is a `timestamp` only in UTC. */
function familyOf(type: string, isUtc: boolean): string {
  if (isExact(type) || isFloat(type)) return 'number';
  if (type === 'TIMESTAMPTZ' ? isUtc : /^(DATE|TIMESTAMP\w*)$/.test(type)) return 'timestamp';
  return type === JSONB ? type : type.replace(/\(.*/s, '');
}

function textOf(sql: string, type: string): string | undefined {
  if (type === JSONB) return `CAST(${sql}.${quoteName(JSONB_FIELD)} AS VARCHAR)`;
  if (isFloat(type)) return `CASE WHEN isfinite(${sql}) THEN regexp_replace(CAST(${sql} AS VARCHAR), '\\.0$', '') END`;
  if (type === PLAIN_DECIMAL) return `rtrim(rtrim(CAST(${sql} AS VARCHAR), '0'), '.')`;
  const element = leafType(type);
  return PLAIN.test(element) || isExact(element) ? `CAST(${sql} AS VARCHAR)` : undefined;
}

/** SQL for the same value under another type. It is NULL if that type cannot hold the value. */
export function losslessly({ name, type }: TypedColumn, target: string, isUtc: boolean): string {
  const [from, to] = [engineType(type), engineType(target)];
  if (from === to) return name;
  const [source, element] = [leafType(from), leafType(to)];
  const none = `CAST(NULL AS ${to})`;
  // DuckDB's cast would not normalize a value to jsonb's layout.
  if (dimensions(from) !== dimensions(to) || element === JSONB) return none;
  if (familyOf(source, isUtc) === familyOf(element, isUtc)) {
    // Between a float and an exact number, the value is that of the float's shortest text.
    const cast = (sql: string, into: string): string =>
      `TRY_CAST(${isFloat(source) === isFloat(element) ? sql : `CAST(${sql} AS VARCHAR)`} AS ${into})`;
    return `CASE WHEN ${sameValue(from, cast(cast(name, to), from), name)} THEN ${cast(name, to)} END`;
  }
  const text = textOf(name, from);
  const converted = `TRY_CAST(${text} AS ${to})`;
  const back = text && textOf(converted, to);
  return back ? `CASE WHEN ${back} = ${text} THEN ${converted} END` : none;
}

/** SQL for whether two columns of different types hold the same value. */
export function isUnchanged(old: TypedColumn, fresh: TypedColumn, isUtc: boolean): string {
  const text = fresh.type === JSONB && old.type !== JSONB && textOf(old.name, engineType(old.type));
  const same = text
    ? `${text} = ${textOf(fresh.name, JSONB)}`
    : sameValue(fresh.type, losslessly(old, fresh.type, isUtc), fresh.name);
  return `CASE WHEN ${old.name} IS NULL OR ${fresh.name} IS NULL THEN ${old.name} IS NULL AND ${fresh.name} IS NULL ELSE ${same} END`;
}
