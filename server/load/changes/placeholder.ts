/** Recognises what Debezium sends in place of a large value that an update left unchanged. */

import { createHash } from 'node:crypto';
import { type Json, JsonNumber } from '../../../storage/formats/exact-json.ts';
import type { ConnectSchema } from './connect-messages.ts';
import { byteaText, dateText, EventFault } from './encodings.ts';
import { variableDecimal } from './schema-values.ts';

const DEFAULT = '__debezium_unavailable_value';

/** Java's `UUID.nameUUIDFromBytes`. */
function nameUuid(bytes: Buffer): string {
  const hash = createHash('md5').update(bytes).digest();
  hash.writeUInt8((hash.readUInt8(6) & 0x0f) | 0x30, 6);
  hash.writeUInt8((hash.readUInt8(8) & 0x3f) | 0x80, 8);
  return hash.toString('hex').replace(/^(.{8})(.{4})(.{4})(.{4})/, '$1-$2-$3-$4-');
}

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

export class Placeholder {
  private readonly bytes: Buffer;
  /** As text, as bytes under each `binary.handling.mode` and from Avro, and as an hstore that is given as JSON. */
  private readonly spellings: readonly string[];
  /** The only item of an array of UUIDs. */
  private readonly uuid: string;

  constructor(private readonly text = DEFAULT) {
    const bytes = Buffer.from(text);
    const encoded = [bytes.toString('base64'), bytes.toString('hex'), byteaText(bytes)];
    this.spellings = [text, ...encoded, JSON.stringify({ [text]: text })];
    [this.bytes, this.uuid] = [bytes, nameUuid(bytes)];
  }

  matches(value: Json, schema?: ConnectSchema): boolean {
    const { text, bytes } = this;
    if (typeof value === 'string') return this.spellings.includes(value);
    if (value instanceof Map) return value.size === 1 && value.get(text) === text;
    if (!Array.isArray(value)) return false;
    const [first = null] = value;
    if (value.length === 1 && (first === this.uuid || this.matches(first))) return true;
    return (
      value.length === bytes.length && value.every((item, i) => spellsByte(item, bytes.readUInt8(i), schema?.items))
    );
  }
}
