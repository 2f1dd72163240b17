/** Confluent's wire format: how a Kafka record names the schema that it was written with. */
import { readHeaders } from './record-batch.ts';

/** A registry's number for a schema, or its GUID. */
export type SchemaId = number | string;

interface FramedValue {
  readonly id: SchemaId;
  readonly body: Buffer;
}

/** A first byte of 0 is followed by a 4-byte schema id, and a first byte of 1 by a 16-byte GUID. */
export function splitPrefix(bytes: Buffer): FramedValue | undefined {
  if (bytes[0] === 0 && bytes.length >= 5) return { id: bytes.readUInt32BE(1), body: bytes.subarray(5) };
  if (bytes[0] !== 1 || bytes.length < 17) return undefined;
  const id = bytes.toString('hex', 1, 17).replace(/^(.{8})(.{4})(.{4})(.{4})/, '$1-$2-$3-$4-');
  return { id, body: bytes.subarray(17) };
}

/** A value's schema and its body, or why it has none. A value whose id is in a header has no prefix. */
export function unframe(value: Buffer, headers: Buffer | null, side: 'key' | 'value' = 'value'): FramedValue | string {
  const headerName = side === 'key' ? '__key_schema_id' : '__value_schema_id';
  const header = readHeaders(headers).findLast(([name]) => name === headerName)?.[1];
  if (!header) return splitPrefix(value) ?? "the record lacks a schema registry's five-byte prefix";
  const id = splitPrefix(header)?.id;
  return id === undefined ? `the record's ${headerName} header is not a schema id` : { id, body: value };
}
