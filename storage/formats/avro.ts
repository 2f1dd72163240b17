/** Avro values as JSON text that the loader converts without loss: longs and decimals keep every digit. */
import avro from 'avsc';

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

type Write = (value: never) => string;

const { types } = avro;
const DIGITS: Readonly<Record<string, number>> = { millis: 3, micros: 6, nanos: 9 };

function exactLong(): avro.Type {
  return types.LongType.__with({
    fromBuffer: (bytes: Buffer) => bytes.readBigInt64LE(),
    toBuffer: (value: bigint) => Buffer.from(BigInt64Array.of(value).buffer),
    fromJSON: BigInt,
    toJSON: Number,
    isValid: (value: unknown) => typeof value === 'bigint',
    compare: (a: bigint, b: bigint) => Number(a > b) - Number(a < b),
  });
}

function decimal(bytes: Buffer, scale: number): string {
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

function logical({ logicalType = '', scale = 0 }: Schema, { typeName }: avro.Type): Write | undefined {
  const [, kind, unit = ''] = /^(.*)-(\w+)$/.exec(logicalType) ?? [];
  const digits = DIGITS[unit];
  if (typeName === 'bytes' || typeName === 'fixed')
    return logicalType === 'decimal' ? (bytes: Buffer) => decimal(bytes, scale) : undefined;
  if (typeName !== 'int' && !typeName.endsWith('long')) return undefined;
  if (logicalType === 'date') return (days: number) => `"${instant(BigInt(days) * 86_400n, 0).split('T')[0]}"`;
  if (!digits) return undefined;
  if (kind === 'time') return (count: number | bigint) => `"${instant(BigInt(count), digits).split('T')[1]}"`;
  return kind?.endsWith('timestamp')
    ? (count: bigint) => `"${instant(BigInt(count), digits)}${kind === 'timestamp' ? 'Z' : ''}"`
    : undefined;
}

function plain(value: unknown): string {
  if (Buffer.isBuffer(value)) return `"\\\\x${value.toString('hex')}"`;
  return typeof value === 'number' && !Number.isFinite(value)
    ? `"${value}"`
    : typeof value === 'bigint'
      ? String(value)
      : JSON.stringify(value);
}

/** Walks a type and its schema together. A named type is met first where it is defined. */
function writerFor(type: avro.Type, schema: Schema, named: Map<avro.Type, Write>): Write {
  const known = named.get(type);
  if (known) return known;
  const inner = (part: unknown, of: unknown): Write => writerFor(part as avro.Type, of as Schema, named);
  let write: Write = plain;
  if (type.name) named.set(type, (value) => write(value));
  if (type instanceof types.RecordType) {
    const fields = type.fields.map((field, i) => ({
      name: field.name,
      write: inner(field.type, schema.fields?.[i]?.type),
    }));
    write = (record: Record<string, never>) =>
      `{${fields.map((field) => `"${field.name}":${field.write(record[field.name] as never)}`).join(',')}}`;
  } else if (type instanceof types.WrappedUnionType) {
    const branches = new Map(
      type.types.map((branch, i) => [branch.branchName, inner(branch, (schema as unknown[])[i])]),
    );
    write = (wrapped: Record<string, never> | null) => {
      const [name, value] = Object.entries(wrapped ?? {})[0] ?? [];
      return branches.get(name)?.(value as never) ?? 'null';
    };
  } else if (type instanceof types.ArrayType) {
    const item = inner(type.itemsType, schema.items);
    write = (items: never[]) => `[${items.map(item).join(',')}]`;
  } else if (type instanceof types.MapType) {
    const item = inner(type.valuesType, schema.values);
    write = (map: Record<string, never>) =>
      `{${Object.entries(map)
        .map(([key, value]) => `${JSON.stringify(key)}:${item(value)}`)
        .join(',')}}`;
  } else write = logical(schema, type) ?? plain;
  return write;
}

/** The last schema is the value's. Those before it define names that it uses. */
export function avroReader(texts: readonly string[]): AvroReader {
  const named = new Map<avro.Type, Write>();
  const options = {
    wrapUnions: true,
    registry: {},
    typeHook: (schema: unknown) =>
      schema === 'long' || (schema as Schema | null)?.type === 'long' ? exactLong() : undefined,
  };
  const readers = texts.map((text): AvroReader => {
    const schema = JSON.parse(text);
    const type = avro.Type.forSchema(schema, options);
    const write = writerFor(type, schema, named);
    return (bytes) => write(type.fromBuffer(bytes) as never);
  });
  return readers.at(-1) ?? plain;
}
