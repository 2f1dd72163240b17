/** One Kafka value, or one rejected record, as the JSON text that the loader converts. */
import { isUtf8 } from 'node:buffer';
import { messageOf, present } from '../../../parser/error.ts';
import type { Format } from '../../catalog/objects.ts';
import type { AvroReader } from '../../formats/avro.ts';
import { nullTextsOf } from '../../formats/csv.ts';
import { type CsvSyntax, splitRows } from '../../formats/csv-rows.ts';
import { MAX_RECORD_BYTES, sizeText } from '../../formats/limits.ts';
import { parseJson } from '../json.ts';
import { type SchemaId, splitPrefix, unframe } from './schema-ids.ts';

/** The record as JSON text, or the reason why it could not be decoded. */
export type DecodedValue = Buffer | { readonly fault: string };
export type ValueDecoder = (value: Buffer, headers: Buffer | null) => DecodedValue;

const OPEN_BRACE = 0x7b;

export const TOO_LONG = { fault: `the record is longer than ${sizeText(MAX_RECORD_BYTES)}, the limit` };

function isJson(bytes: Buffer): boolean {
  // Parsing is slow to fail, so it is tried only on text that starts like an object or an array.
  return /^\s*[[{]/.test(bytes.toString('latin1', 0, 64)) && parseJson(bytes.toString()) !== undefined;
}

export function fromJson(value: Buffer): DecodedValue {
  if (value[0] === OPEN_BRACE) return value;
  if (value[0] === 0xef && value[1] === 0xbb && value[2] === 0xbf) return value.subarray(3);
  const body = splitPrefix(value)?.body;
  if (!body) return value;
  return body[0] === OPEN_BRACE || isJson(body)
    ? body
    : { fault: "the record has a schema registry's prefix, and is not JSON; if it is Avro, read it USING AVRO" };
}

/** `readers` has, for every schema that the records name, its reader or why there is none. */
export function fromAvro(readers: ReadonlyMap<SchemaId, AvroReader | string>, side?: 'key' | 'value'): ValueDecoder {
  return (value, headers) => {
    const framed = unframe(value, headers, side);
    if (typeof framed === 'string') return { fault: framed };
    const read = present(readers.get(framed.id));
    if (typeof read === 'string') return { fault: read };
    try {
      return Buffer.from(read(framed.body));
    } catch (error) {
      return { fault: `the record is not valid Avro under schema ${framed.id}: ${messageOf(error)}` };
    }
  };
}

/** `names` are those of the fields, in order. A record may stop after the first `least`. */
export function fromCsv(syntax: CsvSyntax, format: Format, names: readonly string[], least: number): ValueDecoder {
  const nulls = nullTextsOf(format);
  const keys = names.map((name) => JSON.stringify(name));
  return (value) => {
    if (!isUtf8(value)) return { fault: 'the record is not valid UTF-8' };
    const [row, other] = splitRows(value.toString().replace(/^\ufeff/, ''), syntax, 2);
    if (!row) return { fault: 'the record is empty' };
    if (row.malformed || other)
      return { fault: `malformed CSV: ${other ? 'the record has more than one line' : 'a quote is out of place'}` };
    const { cells, quoted } = row;
    if (cells.length < least || cells.length > names.length)
      return { fault: `malformed CSV: expected ${least} fields, found ${cells.length}` };
    return Buffer.from(
      `{${cells.map((cell, i) => `${keys[i]}:${!quoted.has(i) && nulls.includes(cell) ? 'null' : JSON.stringify(cell)}`).join(',')}}`,
    );
  };
}
