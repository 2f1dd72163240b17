/** Values in Postgres's text format, for the types that are not written straight from their vectors. */
import {
  type DuckDBBlobValue,
  type DuckDBDateValue,
  type DuckDBIntervalValue,
  type DuckDBListValue,
  type DuckDBMapValue,
  type DuckDBStructValue,
  type DuckDBTimestampMillisecondsValue,
  type DuckDBTimestampNanosecondsValue,
  type DuckDBTimestampSecondsValue,
  type DuckDBTimestampTZValue,
  DuckDBTimestampValue,
  type DuckDBType,
  type DuckDBUnionValue,
  type DuckDBValue,
  DuckDBTypeId as Id,
} from '@duckdb/node-api';
import { JSONB_FIELD } from '../../parser/syntax/types.ts';
import { elementOf, isFreeNumeric, isJsonb, isSentAsJson } from './postgres-types.ts';
import { UTC_ZONE, type Zone } from './time-zone.ts';

const NUMBERS = new Set([
  Id.TINYINT,
  Id.SMALLINT,
  Id.INTEGER,
  Id.BIGINT,
  Id.HUGEINT,
  Id.UTINYINT,
  Id.USMALLINT,
  Id.UINTEGER,
  Id.UBIGINT,
  Id.UHUGEINT,
  Id.FLOAT,
  Id.DOUBLE,
  Id.DECIMAL,
]);
const LAST_TIME = 8e15;
const TIMESTAMPS = new Set([Id.TIMESTAMP, Id.TIMESTAMP_S, Id.TIMESTAMP_MS, Id.TIMESTAMP_NS]);

type AnyTimestamp =
  | DuckDBTimestampValue
  | DuckDBTimestampSecondsValue
  | DuckDBTimestampMillisecondsValue
  | DuckDBTimestampNanosecondsValue;

/** The shortest text that reads back as the same number, with an exponent where Postgres uses one. */
export function floatText(value: number, single: boolean): string {
  if (!Number.isFinite(value)) return String(value);
  if (value === 0) return Object.is(value, -0) ? '-0' : '0';
  let shortest = value;
  for (let digits = 9; single && digits >= 1; digits--) {
    const rounded = Number(value.toPrecision(digits));
    if (Math.fround(rounded) === value) shortest = rounded;
  }
  const size = Math.abs(shortest);
  return size >= 1e-4 && size < (single ? 1e6 : 1e15)
    ? String(shortest)
    : shortest.toExponential().replace(/e([+-])(\d)$/, 'e$10$2');
}

export function decimalText(unscaled: bigint | number, scale: number, trim: boolean): string {
  if (scale === 0) return String(unscaled);
  const digits = String(unscaled < 0 ? -unscaled : unscaled).padStart(scale + 1, '0');
  const all = `${unscaled < 0 ? '-' : ''}${digits.slice(0, -scale)}.${digits.slice(-scale)}`;
  return trim ? all.replace(/\.?0+$/, '') : all;
}

function intervalText({ months, days, micros }: DuckDBIntervalValue): string {
  const parts: string[] = [];
  let afterNegative = false;
  for (const [count, unit] of [
    [Math.trunc(months / 12), 'year'],
    [months % 12, 'mon'],
    [days, 'day'],
  ] as const) {
    if (count === 0) continue;
    parts.push(`${afterNegative && count > 0 ? '+' : ''}${count} ${unit}${count === 1 ? '' : 's'}`);
    afterNegative = count < 0;
  }
  if (micros === 0n && parts.length > 0) return parts.join(' ');
  const size = micros < 0n ? -micros : micros;
  const clock = [size / 3_600_000_000n, (size / 60_000_000n) % 60n, (size / 1_000_000n) % 60n]
    .map((part) => String(part).padStart(2, '0'))
    .join(':');
  const fraction = decimalText(size % 1_000_000n, 6, true).slice(1);
  return [...parts, (micros < 0n ? '-' : afterNegative ? '+' : '') + clock + fraction].join(' ');
}

function jsonText(value: DuckDBValue, type: DuckDBType): string {
  if (value === null) return 'null';
  if (isJsonb(type)) return valueText(value, type);
  const element = elementOf(type);
  if (element) return `[${(value as DuckDBListValue).items.map((item) => jsonText(item, element)).join(',')}]`;
  if (type.typeId === Id.STRUCT) {
    const { entries } = value as DuckDBStructValue;
    return `{${type.entryTypes.map((of, i) => `${JSON.stringify(type.entryNames[i])}:${jsonText(entries[type.entryNames[i] ?? ''] ?? null, of)}`).join(',')}}`;
  }
  if (type.typeId === Id.MAP) {
    return `{${(value as DuckDBMapValue).entries.map((entry) => `${JSON.stringify(valueText(entry.key, type.keyType))}:${jsonText(entry.value, type.valueType)}`).join(',')}}`;
  }
  if (type.typeId === Id.BOOLEAN) return String(value);
  const text = valueText(value, type);
  return type.alias === 'JSON' || (NUMBERS.has(type.typeId) && /\d$/.test(text)) ? text : JSON.stringify(text);
}

function withEra(value: DuckDBValue): string {
  return String(value).replace(/ \(BC\)(.*)/, '$1 BC');
}

/** The binding spells infinity only in microseconds, and prints it as a far date in the other units. */
function timestampText(value: AnyTimestamp): string {
  if (value.isFinite) return withEra(value);
  const ticks =
    'micros' in value
      ? value.micros
      : 'millis' in value
        ? value.millis
        : 'nanos' in value
          ? value.nanos
          : value.seconds;
  return ticks < 0n ? '-infinity' : 'infinity';
}

function zonedText({ micros, isFinite: finite }: DuckDBTimestampTZValue, zone: Zone): string {
  if (!finite) return micros < 0n ? '-infinity' : 'infinity';
  // A JavaScript date cannot hold a time beyond LAST_TIME.
  const offset = zone.offsetAt(Math.max(-LAST_TIME, Math.min(Number(micros / 1000n), LAST_TIME)));
  const clock = new Date(Math.abs(offset) * 1000).toISOString().slice(11, 19);
  const local = new DuckDBTimestampValue(micros + BigInt(offset) * 1_000_000n);
  return withEra(`${local}${offset < 0 ? '-' : '+'}${clock.replace(/(:00)+$/, '')}`);
}

export function arrayElement(text: string): string {
  return /^$|^null$|[ \t-\r,{}"\\]/i.test(text) ? `"${text.replace(/["\\]/g, '\\$&')}"` : text;
}

function recordField(text: string): string {
  return /^$|[ \t-\r,()"\\]/.test(text) ? `"${text.replace(/["\\]/g, '$&$&')}"` : text;
}

export function valueText(value: DuckDBValue, type: DuckDBType, zone: Zone = UTC_ZONE): string {
  if (isJsonb(type)) return String((value as DuckDBStructValue).entries[JSONB_FIELD]);
  if (isSentAsJson(type)) return jsonText(value, type);
  const element = elementOf(type);
  if (element) {
    const quoted = elementOf(element) ? String : arrayElement;
    return `{${(value as DuckDBListValue).items.map((item) => (item === null ? 'NULL' : quoted(valueText(item, element, zone)))).join(',')}}`;
  }
  if (type.typeId === Id.STRUCT) {
    const fields = Object.values((value as DuckDBStructValue).entries);
    return `(${type.entryTypes.map((of, i) => (fields[i] === null ? '' : recordField(valueText(fields[i] ?? null, of, zone)))).join(',')})`;
  }
  switch (type.typeId) {
    case Id.BOOLEAN:
      return value ? 't' : 'f';
    case Id.FLOAT:
    case Id.DOUBLE:
      return floatText(Number(value), type.typeId === Id.FLOAT);
    case Id.DECIMAL:
      return isFreeNumeric(type) ? String(value).replace(/\.?0+$/, '') : String(value);
    case Id.BLOB:
      return `\\x${Buffer.from((value as DuckDBBlobValue).bytes).toString('hex')}`;
    case Id.DATE: {
      const { days, isFinite: finite } = value as DuckDBDateValue;
      return finite ? withEra(value) : days < 0 ? '-infinity' : 'infinity';
    }
    case Id.TIMESTAMP_TZ:
      return zonedText(value as DuckDBTimestampTZValue, zone);
    case Id.INTERVAL:
      return intervalText(value as DuckDBIntervalValue);
    case Id.UNION: {
      const member = value as DuckDBUnionValue;
      return member.value === null ? '' : valueText(member.value, type.memberTypeForTag(member.tag));
    }
    default:
      return TIMESTAMPS.has(type.typeId) ? timestampText(value as AnyTimestamp) : String(value);
  }
}
