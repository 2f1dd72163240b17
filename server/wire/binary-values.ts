/** Values in Postgres's binary format, in both directions. */
import {
  type DuckDBBlobValue,
  DuckDBDateValue,
  type DuckDBIntervalValue,
  type DuckDBListValue,
  type DuckDBStructType,
  type DuckDBStructValue,
  DuckDBTimestampValue,
  type DuckDBTimeTZValue,
  DuckDBTimeValue,
  type DuckDBType,
  type DuckDBValue,
} from '@duckdb/node-api';
import { SqlError } from '../../parser/error.ts';
import { elementOf, isRecord, isSentAsJson, postgresType } from '../execution/postgres-types.ts';
import { floatText, valueText } from '../execution/text-values.ts';

/** Postgres counts from the year 2000. */
const EPOCH_DAYS = 10_957;
const JSONB_VERSION = 1;
const EPOCH_MICROS = BigInt(EPOCH_DAYS) * 86_400_000_000n;
const [MAX_INT, MAX_LONG] = [2 ** 31 - 1, 2n ** 63n - 1n];
const NEGATIVE = 0x4000;

function packed(size: number, fill: (bytes: Buffer) => unknown): Buffer {
  const bytes = Buffer.alloc(size);
  fill(bytes);
  return bytes;
}

const int16 = (value: number): Buffer => packed(2, (bytes) => bytes.writeInt16BE(value));
const int32 = (value: number): Buffer => packed(4, (bytes) => bytes.writeInt32BE(value));
const int64 = (value: bigint): Buffer => packed(8, (bytes) => bytes.writeBigInt64BE(value));

/** Digits in base 10,000, the weight of the first, a sign, and the scale to show. */
function numeric(text: string): Buffer {
  const [whole = '', fraction = ''] = text.replace('-', '').split('.');
  const padded =
    whole.padStart(Math.ceil(whole.length / 4) * 4, '0') + fraction.padEnd(Math.ceil(fraction.length / 4) * 4, '0');
  const all = (padded.match(/..../g) ?? []).map(Number);
  const first = all.findIndex(Boolean);
  const digits = first < 0 ? [] : all.slice(first, all.findLastIndex(Boolean) + 1);
  const weight = first < 0 ? 0 : Math.ceil(whole.length / 4) - 1 - first;
  return Buffer.concat(
    [digits.length, weight, text.startsWith('-') ? NEGATIVE : 0, fraction.length, ...digits].map(int16),
  );
}

/** A time or a timestamp of any precision, in microseconds. */
function microsOf(value: DuckDBValue): bigint {
  const { micros, millis, seconds, nanos } = value as Partial<
    Record<'micros' | 'millis' | 'seconds' | 'nanos', bigint>
  >;
  return micros ?? (nanos === undefined ? (millis ?? (seconds ?? 0n) * 1000n) * 1000n : nanos / 1000n);
}

/** A value's length, and then its bytes. */
function cell(value: DuckDBValue, type: DuckDBType): Buffer[] {
  const bytes = value === null ? undefined : binaryValue(value, type);
  return bytes ? [int32(bytes.length), bytes] : [int32(-1)];
}

function array(value: DuckDBValue, type: DuckDBType): Buffer {
  const lengths: number[] = [];
  let [items, leaf] = [[value], type];
  for (let inner = elementOf(leaf); inner; leaf = inner, inner = elementOf(inner)) {
    const lists = items.map((item) => (item as DuckDBListValue | null)?.items ?? []);
    const length = lists[0]?.length ?? 0;
    if (lists.some((list) => list.length !== length))
      throw new SqlError('array_subscript_error', 'an array whose sub-arrays differ in length has no binary format', {
        hint: 'Ask for it in text format, or select to_json of it.',
      });
    lengths.push(length);
    items = lists.flat();
  }
  const bounds = items.length > 0 ? lengths.flatMap((length) => [length, 1]) : [];
  const head = [bounds.length / 2, Number(items.includes(null)), postgresType(leaf).oid, ...bounds];
  return Buffer.concat([...head.map(int32), ...items.flatMap((item) => cell(item, leaf))]);
}

function record({ entries }: DuckDBStructValue, { entryTypes }: DuckDBStructType): Buffer {
  const values = Object.values(entries);
  const fields = entryTypes.flatMap((type, i) => [int32(postgresType(type).oid), ...cell(values[i] ?? null, type)]);
  return Buffer.concat([int32(entryTypes.length), ...fields]);
}

export function binaryValue(value: DuckDBValue, type: DuckDBType): Buffer {
  if (elementOf(type) && !isSentAsJson(type)) return array(value, type);
  if (isRecord(type)) return record(value as DuckDBStructValue, type);
  switch (postgresType(type).oid) {
    case 16:
      return Buffer.of(Number(value));
    case 17:
      return Buffer.from((value as DuckDBBlobValue).bytes);
    case 21:
      return int16(Number(value));
    case 23:
      return int32(Number(value));
    case 20:
      return int64(BigInt(value as number));
    case 700:
      return packed(4, (bytes) => bytes.writeFloatBE(Number(value)));
    case 701:
      return packed(8, (bytes) => bytes.writeDoubleBE(Number(value)));
    case 1700:
      return numeric(valueText(value, type));
    case 1082: {
      const { days, isFinite: finite } = value as DuckDBDateValue;
      return int32(finite ? days - EPOCH_DAYS : days < 0 ? -MAX_INT - 1 : MAX_INT);
    }
    case 1083:
      return int64(microsOf(value));
    case 1266:
      return Buffer.concat([int64(microsOf(value)), int32(-(value as DuckDBTimeTZValue).offset)]);
    case 1114:
    case 1184: {
      const [micros, { isFinite: finite }] = [microsOf(value), value as DuckDBTimestampValue];
      return int64(finite ? micros - EPOCH_MICROS : micros < 0n ? -MAX_LONG - 1n : MAX_LONG);
    }
    case 1186: {
      const { micros, days, months } = value as DuckDBIntervalValue;
      return Buffer.concat([int64(micros), int32(days), int32(months)]);
    }
    case 2950:
      return Buffer.from(String(value).replaceAll('-', ''), 'hex');
    case 3802:
      return Buffer.concat([Buffer.of(JSONB_VERSION), Buffer.from(valueText(value, type))]);
    case 1562: {
      const bits = String(value);
      return Buffer.concat([
        int32(bits.length),
        Buffer.from((bits.match(/.{1,8}/g) ?? []).map((byte) => parseInt(byte.padEnd(8, '0'), 2))),
      ]);
    }
    default:
      return Buffer.from(valueText(value, type));
  }
}

export function badBinary(): SqlError {
  return new SqlError('invalid_binary_representation', 'incorrect binary data format in bind parameter');
}

function numericText(bytes: Buffer): string {
  const [count, weight, sign, scale] = [
    bytes.readUInt16BE(0),
    bytes.readInt16BE(2),
    bytes.readUInt16BE(4),
    bytes.readUInt16BE(6),
  ];
  if (bytes.length !== 8 + 2 * count) throw badBinary();
  if (sign !== 0 && sign !== NEGATIVE) return sign === 0xc000 ? 'NaN' : 'Infinity';
  const groups = (from: number, length: number): string =>
    Array.from({ length }, (_, i) =>
      String(from + i >= 0 && from + i < count ? bytes.readUInt16BE(8 + 2 * (from + i)) : 0).padStart(4, '0'),
    ).join('');
  const fraction = groups(weight + 1, Math.ceil(scale / 4)).slice(0, scale);
  return `${sign ? '-' : ''}${groups(0, Math.max(0, weight + 1)).replace(/^0+/, '') || '0'}${fraction && `.${fraction}`}`;
}

function timestampText(bytes: Buffer): string {
  const micros = bytes.readBigInt64BE();
  return micros === MAX_LONG
    ? 'infinity'
    : micros < -MAX_LONG
      ? '-infinity'
      : String(new DuckDBTimestampValue(micros + EPOCH_MICROS));
}

function zoneText(secondsWest: number): string {
  return `${secondsWest > 0 ? '-' : '+'}${new Date(Math.abs(secondsWest) * 1000).toISOString().slice(11, 19)}`;
}

/** By DuckDB's name for a type: its size, where that is fixed, and its text. */
const READERS: Readonly<Record<string, readonly [size: number | undefined, read: (bytes: Buffer) => unknown]>> = {
  BOOLEAN: [1, (bytes) => bytes[0] !== 0],
  SMALLINT: [2, (bytes) => bytes.readInt16BE()],
  INTEGER: [4, (bytes) => bytes.readInt32BE()],
  UINTEGER: [4, (bytes) => bytes.readUInt32BE()],
  BIGINT: [8, (bytes) => bytes.readBigInt64BE()],
  FLOAT: [4, (bytes) => floatText(bytes.readFloatBE(), true)],
  DOUBLE: [8, (bytes) => floatText(bytes.readDoubleBE(), false)],
  DECIMAL: [undefined, numericText],
  BLOB: [undefined, (bytes) => `\\x${bytes.toString('hex')}`],
  DATE: [
    4,
    (bytes) =>
      Math.abs(bytes.readInt32BE()) >= MAX_INT
        ? `${bytes.readInt32BE() < 0 ? '-' : ''}infinity`
        : new DuckDBDateValue(bytes.readInt32BE() + EPOCH_DAYS),
  ],
  TIME: [8, (bytes) => new DuckDBTimeValue(bytes.readBigInt64BE())],
  TIMETZ: [12, (bytes) => new DuckDBTimeValue(bytes.readBigInt64BE()) + zoneText(bytes.readInt32BE(8))],
  TIMESTAMP: [8, timestampText],
  TIMESTAMPTZ: [8, timestampText],
  INTERVAL: [
    16,
    (bytes) => `${bytes.readInt32BE(12)} months ${bytes.readInt32BE(8)} days ${bytes.readBigInt64BE()} microseconds`,
  ],
  UUID: [16, (bytes) => bytes.toString('hex')],
  BIT: [
    undefined,
    (bytes) =>
      [...bytes.subarray(4)]
        .map((byte) => byte.toString(2).padStart(8, '0'))
        .join('')
        .slice(0, bytes.readInt32BE()),
  ],
};

/** The text of a parameter that came in binary. Undefined for a type whose binary form is its text. */
export function binaryText(bytes: Buffer, type: string): string | undefined {
  const [size = bytes.length, read] = READERS[type.replace(/\(.*/, '')] ?? [];
  if (size !== bytes.length) throw badBinary();
  return read && String(read(bytes));
}
