/**
 * Avro values as JSON text that the loader converts without loss: longs and decimals keep every digit. avsc reads only
 * the schemas. Its decoder trusts the counts in a value, so one damaged record could take all of the server's memory.
 */
import { isUtf8 } from 'node:buffer';
import avro from 'avsc';
import { present } from '../../parser/error.ts';
import { MAX_RECORD_BYTES, sizeText } from './limits.ts';

/** Throws if the bytes are not exactly one value of the schema. */
export type AvroReader = (bytes: Buffer) => string;

/** As much of a schema as avsc forgets or this needs. */
interface Schema {
  readonly type?: unknown;
  readonly logicalType?: string;
  readonly scale?: number;
  readonly fields?: readonly { readonly type: unknown }[];
  readonly items?: unknown;
  readonly values?: unknown;
}

type Read = (input: Input) => string;

const { types } = avro;
const DIGITS: Readonly<Record<string, number>> = { millis: 3, micros: 6, nanos: 9 };
const MAX_DEPTH = 500;
const MAX_DECIMAL_BYTES = 1024;

class Input {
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

  /** A zigzag integer. It is a number while that is exact, which is much the faster. */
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
  items(item: Read): string {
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

  /** Only records can refer to themselves, so only they are counted. */
  fields(fields: readonly Read[]): string {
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

function integer({ logicalType = '' }: Schema): Read {
  const [, kind, unit = ''] = /^(.*)-(\w+)$/.exec(logicalType) ?? [];
  const digits = DIGITS[unit];
  if (logicalType === 'date') return (input) => `"${instant(BigInt(input.long()) * 86_400n, 0).split('T')[0]}"`;
  if (digits && kind === 'time') return (input) => `"${instant(BigInt(input.long()), digits).split('T')[1]}"`;
  if (digits && kind?.endsWith('timestamp'))
    return (input) => `"${instant(BigInt(input.long()), digits)}${kind === 'timestamp' ? 'Z' : ''}"`;
  return (input) => String(input.long());
}

function binary({ logicalType, scale = 0 }: Schema, take: (input: Input) => Buffer): Read {
  return logicalType === 'decimal'
    ? (input) => decimal(take(input), scale)
    : (input) => `"\\\\x${take(input).toString('hex')}"`;
}

function define(type: avro.Type, schema: Schema, inner: (type: unknown, schema: unknown) => Read): Read {
  if (type instanceof types.RecordType) {
    const fields = type.fields.map((field, i): Read => {
      const read = inner(field.type, schema.fields?.[i]?.type);
      return (input) => `"${field.name}":${read(input)}`;
    });
    return (input) => input.fields(fields);
  }
  if (type instanceof types.WrappedUnionType) {
    const branches = type.types.map((branch, i) => inner(branch, (schema as unknown[])[i]));
    return (input) => input.oneOf(branches)(input);
  }
  if (type instanceof types.ArrayType) {
    const item = inner(type.itemsType, schema.items);
    return (input) => `[${input.items(item)}]`;
  }
  if (type instanceof types.MapType) {
    const value = inner(type.valuesType, schema.values);
    return (input) => `{${input.items(() => `${input.string()}:${value(input)}`)}}`;
  }
  if (type instanceof types.EnumType) return (input) => `"${input.oneOf(type.symbols)}"`;
  if (type instanceof types.FixedType) return binary(schema, (input) => input.take(type.size));
  const primitives: Readonly<Record<string, Read>> = {
    null: () => 'null',
    boolean: (input) => String(input.byte() !== 0),
    int: integer(schema),
    long: integer(schema),
    float: (input) => float(input.take(4).readFloatLE()),
    double: (input) => double(input.take(8).readDoubleLE()),
    bytes: binary(schema, (input) => input.sized()),
    string: (input) => input.string(),
  };
  return present(primitives[type.typeName], `a reader for ${type.typeName}`);
}

/** Walks a type and its schema together. A named type is met first where it is defined. */
function readerFor(type: avro.Type, schema: Schema, named: Map<avro.Type, Read>): Read {
  const known = named.get(type);
  if (known) return known;
  if (type.name) named.set(type, (input) => read(input));
  const read: Read = define(type, schema, (part, of) => readerFor(part as avro.Type, of as Schema, named));
  return read;
}

/** The last schema is the value's. Those before it define names that it uses. */
export function avroReader(texts: readonly string[]): AvroReader {
  const named = new Map<avro.Type, Read>();
  const options = { wrapUnions: true, registry: {} };
  const readers = texts.map((text) => {
    // Defaults play no part in reading, and avsc refuses some that other libraries write.
    const schema = JSON.parse(text, (key, value) => (key === 'default' ? undefined : value));
    return readerFor(avro.Type.forSchema(schema, options), schema, named);
  });
  const read = present(readers.at(-1));
  return (bytes) => {
    const input = new Input(bytes);
    const json = read(input);
    if (input.at < bytes.length) throw new Error('bytes are left over after the value');
    return json;
  };
}
