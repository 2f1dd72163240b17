/**
 * Avro values as JSON text that the loader converts without loss: longs and decimals keep every digit. avsc is not used
 * here. It refuses names that registries accept, and its decoder trusts the counts in a value, so one damaged record
 * could take all of the server's memory.
 */
import { isUtf8 } from 'node:buffer';
import { present } from '../../parser/error.ts';
import { MAX_RECORD_BYTES, sizeText } from './limits.ts';

/** Throws if the bytes are not exactly one value of the schema. */
export type AvroReader = (bytes: Buffer) => string;

/** The parts of a schema that decide how a value is read. It comes from outside, so each is checked where it is used. */
interface AvroSchema {
  readonly type?: unknown;
  readonly name?: unknown;
  readonly namespace?: unknown;
  readonly logicalType?: string;
  readonly scale?: number;
  readonly size?: unknown;
  readonly symbols?: unknown;
  readonly fields?: unknown;
  readonly items?: unknown;
  readonly values?: unknown;
}

type ValueReader = (input: AvroDecoder) => string;

const DIGITS: Readonly<Record<string, number>> = { millis: 3, micros: 6, nanos: 9 };
const MAX_DEPTH = 500;
const MAX_DECIMAL_BYTES = 1024;

class AvroDecoder {
  at = 0;
  private depth = 0;

  constructor(private readonly bytes: Buffer) {}

  take(length: number): Buffer {
    if (length < 0 || this.at + length > this.bytes.length) throw new Error('it is cut short');
    this.at += length;
    return this.bytes.subarray(this.at - length, this.at);
  }

  byte(): number {
    const byte = this.bytes[this.at++];
    if (byte === undefined) throw new Error('it is cut short');
    return byte;
  }

  /** Reads a zigzag integer. It returns a number where that is exact, since a bigint is much slower. */
  long(): number | bigint {
    let low = 0;
    for (let scale = 1; scale < 2 ** 49; scale *= 128) {
      const byte = this.byte();
      low += (byte & 0x7f) * scale;
      if (byte < 0x80) return low % 2 ? -(low + 1) / 2 : low / 2;
    }
    let value = BigInt(low);
    for (let shift = 49n; shift < 64n; shift += 7n) {
      const byte = this.byte();
      value |= BigInt(byte & 0x7f) << shift;
      if (byte < 0x80) return (value >> 1n) ^ -(value & 1n);
    }
    throw new Error('a number has more than 64 bits');
  }

  sized(): Buffer {
    return this.take(Number(this.long()));
  }

  rest(): Buffer {
    return this.take(this.bytes.length - this.at);
  }

  string(): string {
    const bytes = this.sized();
    if (!isUtf8(bytes)) throw new Error('a string is not valid UTF-8');
    return JSON.stringify(bytes.toString());
  }

  oneOf<T>(choices: readonly T[]): T {
    const choice = choices[Number(this.long())];
    if (choice === undefined) throw new Error('it picks a branch or a symbol that the schema lacks');
    return choice;
  }

  /** The items of an array or a map. They come in blocks, and a negative count is followed by its block's size. */
  items(item: ValueReader): string {
    const items: string[] = [];
    let length = 0;
    for (let count = Number(this.long()); count !== 0; count = Number(this.long())) {
      if (count < 0) this.long();
      for (let left = Math.abs(count); left > 0; left--) {
        const text = item(this);
        length += text.length + 1;
        if (length > MAX_RECORD_BYTES)
          throw new Error(`as JSON it is longer than ${sizeText(MAX_RECORD_BYTES)}, the limit`);
        items.push(text);
      }
    }
    return items.join(',');
  }

  /** Reads a record's fields. Only a record type can be recursive, so only records count towards the depth limit. */
  fields(fields: readonly ValueReader[]): string {
    if (++this.depth > MAX_DEPTH) throw new Error(`it nests more than ${MAX_DEPTH} levels deep, the limit`);
    const text = fields.map((field) => field(this)).join(',');
    this.depth--;
    return `{${text}}`;
  }
}

function decimal(bytes: Buffer, scale: number): string {
  if (bytes.length > MAX_DECIMAL_BYTES) throw new Error(`a decimal has more than ${MAX_DECIMAL_BYTES} bytes`);
  const value = BigInt.asIntN(bytes.length * 8, BigInt(`0x0${bytes.toString('hex')}`));
  const digits = String(value < 0n ? -value : value).padStart(scale + 1, '0');
  const point = digits.length - scale;
  return `"${value < 0n ? '-' : ''}${digits.slice(0, point)}${scale > 0 ? '.' : ''}${digits.slice(point)}"`;
}

/** `count` is in units of 10 to the power of `-digits` seconds since 1970. */
function instant(count: bigint, digits: number): string {
  const unit = 10n ** BigInt(digits);
  const fraction = ((count % unit) + unit) % unit;
  const seconds = new Date(Number((count - fraction) / unit) * 1000).toISOString().slice(0, -5).replace(/^\+0*/, '');
  return `${seconds}.${String(fraction).padStart(digits, '0')}`;
}

function double(value: number): string {
  return Number.isFinite(value) ? String(value) : `"${value}"`;
}

/** The fewest digits that give the same float: 0.1, not 0.10000000149011612. */
function float(value: number): string {
  for (let digits = 6; digits <= 9; digits++) {
    const short = Number(value.toPrecision(digits));
    if (Math.fround(short) === value) return double(short);
  }
  return double(value);
}

function integer({ logicalType = '' }: AvroSchema): ValueReader {
  const [, kind, unit = ''] = /^(.*)-(\w+)$/.exec(logicalType) ?? [];
  const digits = DIGITS[unit];
  if (logicalType === 'date') return (input) => `"${instant(BigInt(input.long()) * 86_400n, 0).split('T')[0]}"`;
  if (digits && kind === 'time') return (input) => `"${instant(BigInt(input.long()), digits).split('T')[1]}"`;
  if (digits && kind?.endsWith('timestamp'))
    return (input) => `"${instant(BigInt(input.long()), digits)}${kind === 'timestamp' ? 'Z' : ''}"`;
  return (input) => String(input.long());
}

function binary({ logicalType, scale = 0 }: AvroSchema, take: (input: AvroDecoder) => Buffer): ValueReader {
  return logicalType === 'decimal'
    ? (input) => decimal(take(input), scale)
    : (input) => `"\\\\x${take(input).toString('hex')}"`;
}

const PRIMITIVES = new Map<unknown, (schema: AvroSchema) => ValueReader>([
  ['null', () => () => 'null'],
  ['boolean', () => (input) => String(input.byte() !== 0)],
  ['int', integer],
  ['long', integer],
  ['float', () => (input) => float(input.take(4).readFloatLE())],
  ['double', () => (input) => double(input.take(8).readDoubleLE())],
  ['bytes', (schema) => binary(schema, (input) => input.sized())],
  ['string', () => (input) => input.string()],
]);

function listOf<T>(list: unknown, what: string): readonly T[] {
  if (!Array.isArray(list)) throw new Error(`${what} are not a list`);
  return list;
}

/** Any text serves as a name, as it does for Confluent's reader. */
function nameOf(name: unknown): string {
  if (typeof name !== 'string') throw new Error('a name is missing');
  return name;
}

/** The result always has a dot, before which is the namespace. */
function fullName(name: string, namespace: string): string {
  return name.includes('.') ? name : `${namespace}.${name}`;
}

function asObject(schema: unknown): AvroSchema {
  return typeof schema === 'object' && schema !== null ? schema : { type: schema };
}

/** Turns schemas into readers, and keeps their named types for the schemas that follow. */
class SchemaCompiler {
  private readonly named = new Map<string, ValueReader>();
  /** A name may be used before its definition is complete, so references are linked last. */
  private readonly links: (() => void)[] = [];

  compile(schema: unknown): ValueReader {
    const read = this.reader(schema, '');
    for (const link of this.links.splice(0)) link();
    return read;
  }

  private reader(given: unknown, namespace: string): ValueReader {
    if (Array.isArray(given)) {
      const branches = given.map((branch) => this.reader(branch, namespace));
      return (input) => input.oneOf(branches)(input);
    }
    const schema = asObject(given);
    const { type } = schema;
    if (typeof type === 'object' && type !== null) return this.reader(type, namespace);
    if (typeof type !== 'string') throw new Error('a type is missing');
    const primitive = PRIMITIVES.get(type);
    if (primitive) return primitive(schema);
    if (typeof given === 'string') return this.reference(type, namespace);
    if (type === 'array') {
      const item = this.reader(schema.items, namespace);
      return (input) => `[${input.items(item)}]`;
    }
    if (type === 'map') {
      const value = this.reader(schema.values, namespace);
      return (input) => `{${input.items(() => `${input.string()}:${value(input)}`)}}`;
    }
    if (!['record', 'error', 'enum', 'fixed'].includes(type)) return this.reference(type, namespace);
    const name = fullName(nameOf(schema.name), typeof schema.namespace === 'string' ? schema.namespace : namespace);
    const read = this.definition(schema, name.slice(0, name.lastIndexOf('.')));
    this.named.set(name, read);
    return read;
  }

  private reference(name: string, namespace: string): ValueReader {
    let read: ValueReader;
    this.links.push(() => {
      const found = this.named.get(fullName(name, namespace)) ?? this.named.get(fullName(name, ''));
      if (!found) throw new Error(`the type ${name} is not defined`);
      read = found;
    });
    return (input) => read(input);
  }

  private definition(schema: AvroSchema, namespace: string): ValueReader {
    const { type, size } = schema;
    if (type === 'enum') {
      const symbols = listOf(schema.symbols, "an enum's symbols").map((symbol) => JSON.stringify(nameOf(symbol)));
      return (input) => input.oneOf(symbols);
    }
    if (type === 'fixed') {
      if (typeof size !== 'number' || !Number.isInteger(size)) throw new Error('a fixed type has no size');
      return binary(schema, (input) => input.take(size));
    }
    const keys = new Set<string>();
    const fields = listOf<AvroSchema>(schema.fields, "a record's fields").map((field): ValueReader => {
      const [key, read] = [JSON.stringify(nameOf(field.name)), this.reader(field.type, namespace)];
      if (keys.has(key)) throw new Error(`a record has two fields named ${key}`);
      keys.add(key);
      return (input) => `${key}:${read(input)}`;
    });
    return (input) => input.fields(fields);
  }
}

/** The last schema is the value's. Those before it define names that it uses. */
export function avroReader(texts: readonly string[]): AvroReader {
  const schemas = texts.map((text): unknown => JSON.parse(text));
  const compiler = new SchemaCompiler();
  const readers = schemas.map((schema) => compiler.compile(schema));
  const top = asObject(schemas.at(-1));
  // Confluent's serializers write a value that is only bytes as it is, with no length before it.
  const read = top.type === 'bytes' ? binary(top, (input) => input.rest()) : present(readers.at(-1));
  return (bytes) => {
    const input = new AvroDecoder(bytes);
    const json = read(input);
    if (input.at < bytes.length) throw new Error('bytes are left over after the value');
    return json;
  };
}
