/** Recognises what Debezium sends in place of a large value that an update left unchanged. */

import { type Json, JsonNumber } from '../../../storage/formats/exact-json.ts';
import type { ConnectSchema } from './connect-messages.ts';
import { byteaText, dateText, EventFault } from './encodings.ts';
import { variableDecimal } from './schema-values.ts';

const TEXT = '__debezium_unavailable_value';
const BYTES = Buffer.from(TEXT);
/** As text, as bytes under each `binary.handling.mode` and from Avro, and as an hstore that is given as JSON. */
const SPELLINGS = new Set([
  TEXT,
  BYTES.toString('base64'),
  BYTES.toString('hex'),
  byteaText(BYTES),
  JSON.stringify({ [TEXT]: TEXT }),
]);
const LONGEST = Math.max(...[...SPELLINGS].map(({ length }) => length));
/** The only item of an array of UUIDs: the name-based UUID of the text. */
const UUID = 'b68a35a7-17ad-35b3-af2a-ae46edb4545a';

/** Whether an item of an array of numbers, decimals or dates stands for a byte. */
function spellsByte(item: Json, byte: number, schema: ConnectSchema | undefined): boolean {
  if (item instanceof JsonNumber) return Number(item.text) === byte;
  if (typeof item === 'string') {
    if (Number(item) === byte || item === dateText(BigInt(byte))) return true;
    // A decimal in Base64 is the byte times some power of ten.
    const unscaled = item.length <= 64 ? BigInt(`0x0${Buffer.from(item, 'base64').toString('hex')}`) : 0n;
    return new RegExp(`^${byte}0*$`).test(String(unscaled));
  }
  try {
    return item instanceof Map && spellsByte(variableDecimal(item, schema), byte, undefined);
  } catch (error) {
    if (error instanceof EventFault) return false;
    throw error;
  }
}

export function isPlaceholder(value: Json, schema: ConnectSchema | undefined): boolean {
  if (typeof value === 'string') return value.length <= LONGEST && SPELLINGS.has(value);
  if (value instanceof Map) return value.size === 1 && value.get(TEXT) === TEXT;
  if (!Array.isArray(value)) return false;
  const [first = null] = value;
  if (value.length === 1) return first === UUID || isPlaceholder(first, undefined);
  return value.length === BYTES.length && value.every((item, i) => spellsByte(item, BYTES.readUInt8(i), schema?.items));
}
