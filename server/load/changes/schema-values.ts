/** Decodes a value by its Connect schema. */

import { decimalType, JSONB, MAX_PRECISION, PLAIN_DECIMAL, type SqlType } from '../../../parser/syntax/types.ts';
import { type Json, JsonNumber, memberOf, readJson } from '../../../storage/formats/exact-json.ts';
import type { ConnectSchema } from './connect-messages.ts';
import {
  bitsText,
  byteaText,
  bytesOf,
  clockText,
  countOf,
  dateText,
  decimalOf,
  EventFault,
  fromIsoDate,
  fromIsoInterval,
  fromZonedTime,
  invalid,
  timestampText,
} from './encodings.ts';

type Decoder = (value: Json, schema: ConnectSchema) => Json;

function ofText(decode: (text: string) => string): Decoder {
  return (value) => {
    if (typeof value !== 'string') throw invalid(value, 'a string');
    return decode(value);
  };
}

export function variableDecimal(value: Json, { isHex }: ConnectSchema = {}): Json {
  return decimalOf(bytesOf(memberOf(value, 'value') ?? null, isHex), Number(countOf(memberOf(value, 'scale') ?? null)));
}

const [CONNECT, TIME, DATA] = ['org.apache.kafka.connect.data', 'io.debezium.time', 'io.debezium.data'];

const LOGICAL_TYPES = new Map<string | undefined, Decoder>([
  [
    `${CONNECT}.Decimal`,
    // With decimal.format=NUMERIC, the JSON converter writes a plain number.
    (value, { size, isHex }) => (value instanceof JsonNumber ? value : decimalOf(bytesOf(value, isHex), size)),
  ],
  [`${CONNECT}.Date`, (value) => dateText(countOf(value))],
  [`${CONNECT}.Time`, (value) => clockText(countOf(value), 3)],
  [`${CONNECT}.Timestamp`, (value) => timestampText(countOf(value), 3)],
  [`${DATA}.VariableScaleDecimal`, variableDecimal],
  [`${DATA}.Bits`, (value, { size, isHex }) => bitsText(bytesOf(value, isHex), size)],
  [`${TIME}.Date`, (value) => dateText(countOf(value))],
  [`${TIME}.Time`, (value) => clockText(countOf(value), 3)],
  [`${TIME}.MicroTime`, (value) => clockText(countOf(value), 6)],
  [`${TIME}.NanoTime`, (value) => clockText(countOf(value), 9)],
  [`${TIME}.Timestamp`, (value) => timestampText(countOf(value), 3)],
  [`${TIME}.MicroTimestamp`, (value) => timestampText(countOf(value), 6)],
  [`${TIME}.NanoTimestamp`, (value) => timestampText(countOf(value), 9)],
  [`${TIME}.MicroDuration`, (value) => clockText(countOf(value), 6)],
  [`${TIME}.NanoDuration`, (value) => clockText(countOf(value), 9)],
  [`${TIME}.Interval`, ofText(fromIsoInterval)],
  [`${TIME}.ZonedTimestamp`, ofText(fromIsoDate)],
  [`${TIME}.ZonedTime`, ofText(fromZonedTime)],
  [`${TIME}.IsoDate`, ofText((text) => fromIsoDate(text.replace(/Z$/, '')))],
  [`${TIME}.IsoTime`, ofText((text) => text.replace(/Z$/, ''))],
  [`${TIME}.IsoTimestamp`, ofText(fromIsoDate)],
]);

const COLUMN_TYPES: readonly (readonly [RegExp, string])[] = [
  [/\.VariableScaleDecimal$/, PLAIN_DECIMAL],
  [/\.(Iso)?Date$/, 'DATE'],
  [/\.(Iso|Micro|Nano)?Time$/, 'TIME'],
  [/\.(Iso|Micro)?Timestamp$/, 'TIMESTAMP'],
  [/\.NanoTimestamp$/, 'TIMESTAMP_NS'],
  [/\.ZonedTimestamp$/, 'TIMESTAMPTZ'],
  [/\.(Interval|MicroDuration)$/, 'INTERVAL'],
  [/\.Json$/, 'JSON'],
  [/\.Uuid$/, 'UUID'],
];

/** The type for a new column, where the schema says more than the decoded values would show. */
export function columnTypeOf({ type, name, size = Number.NaN }: ConnectSchema): string | undefined {
  if (name === undefined) return type === 'bytes' ? 'BLOB' : type === 'string' ? 'VARCHAR' : undefined;
  if (name !== `${CONNECT}.Decimal`) return COLUMN_TYPES.find(([pattern]) => pattern.test(name))?.[1];
  return Number.isInteger(size) && size >= 0 && size < MAX_PRECISION
    ? decimalType({ whole: MAX_PRECISION, scale: size })
    : undefined;
}

/** The column's type, or that of its part, that takes an array's items or a map's values. */
export function itemType(type: SqlType | undefined): SqlType | undefined {
  return type?.kind === 'list' ? type.element : type?.kind === 'map' ? type.value : undefined;
}

/** Debezium gives JSON as a string. The loader reads that as JSON for a whole column, but not for an item of one. */
export function asItem(value: Json, type: SqlType | undefined): Json {
  if (typeof value !== 'string' || type?.kind !== 'scalar' || (type.name !== 'JSON' && type.name !== JSONB))
    return value;
  const json = readJson(value);
  if (json === undefined || json === null) throw invalid(value, 'JSON that an array can hold');
  return json;
}

/** `type` is that of the column which takes the value, if one does. */
export function decodeBySchema(value: Json, schema: ConnectSchema | undefined, type?: SqlType): Json {
  if (value === null || !schema || schema.isDecoded) return value;
  const decode = LOGICAL_TYPES.get(schema.name);
  if (decode) return decode(value, schema);
  if (schema.type === 'bytes') return byteaText(bytesOf(value, schema.isHex));
  if (schema.type === 'string' && type?.kind === 'scalar' && type.name === 'BLOB')
    throw new EventFault("text does not say how it encodes bytes; set the connector's binary.handling.mode to bytes");
  const { items, fields } = schema;
  const item = (each: Json): Json => asItem(decodeBySchema(each, items, itemType(type)), itemType(type));
  if (Array.isArray(value)) return schema.type === 'array' ? value.map(item) : value;
  if (!(value instanceof Map)) return value;
  return new Map([...value].map(([key, each]) => [key, fields ? decodeBySchema(each, fields.get(key)) : item(each)]));
}
