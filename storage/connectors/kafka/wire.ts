/** The primitive types of Kafka's protocol. The compact forms and tagged fields belong to its "flexible" versions. */

/** Encoded fields in order. `false` stands for a field that the version lacks. */
export type WireFields = Buffer | false | readonly WireFields[];

function fixed(length: number): (value: number) => Buffer {
  return (value) => {
    const bytes = Buffer.allocUnsafe(length);
    bytes.writeIntBE(value, 0, length);
    return bytes;
  };
}

export const int8 = fixed(1);
export const int16 = fixed(2);
export const int32 = fixed(4);

export function int64(value: number | bigint): Buffer {
  const bytes = Buffer.allocUnsafe(8);
  bytes.writeBigInt64BE(BigInt(value));
  return bytes;
}

export function unsignedVarint(value: number): Buffer {
  const bytes: number[] = [];
  let rest = value;
  for (; rest > 0x7f; rest >>>= 7) bytes.push((rest & 0x7f) | 0x80);
  return Buffer.from([...bytes, rest]);
}

export function string(text: string | null): WireFields {
  return text === null ? int16(-1) : [int16(Buffer.byteLength(text)), Buffer.from(text)];
}

export function array<T>(items: readonly T[], write: (item: T) => WireFields): WireFields {
  return [int32(items.length), items.map(write)];
}

export function pack(fields: WireFields): Buffer {
  const parts: Buffer[] = [];
  const add = (field: WireFields): void => {
    if (Buffer.isBuffer(field)) parts.push(field);
    else if (field) field.forEach(add);
  };
  add(fields);
  return Buffer.concat(parts);
}

export class WireReader {
  private at = 0;

  constructor(
    private readonly data: Buffer,
    private readonly isFlexible = false,
  ) {}

  /** A negative length stands for null, which reads as empty. */
  take(length: number): Buffer {
    const start = this.at;
    this.at += Math.max(0, length);
    if (this.at > this.data.length) throw new Error("the broker's answer is cut short");
    return this.data.subarray(start, this.at);
  }

  int16(): number {
    return this.take(2).readInt16BE();
  }

  int32(): number {
    return this.take(4).readInt32BE();
  }

  bigint(): bigint {
    return this.take(8).readBigInt64BE();
  }

  int64(): number {
    return Number(this.bigint());
  }

  private unsignedVarint(): number {
    const byte = this.take(1).readUInt8();
    return byte < 0x80 ? byte : byte - 0x80 + 0x80 * this.unsignedVarint();
  }

  string(): string {
    return this.take(this.isFlexible ? this.unsignedVarint() - 1 : this.int16()).toString();
  }

  array<T>(item: () => T): T[] {
    const items: T[] = [];
    for (let left = this.isFlexible ? this.unsignedVarint() - 1 : this.int32(); left > 0; left--) items.push(item());
    return items;
  }

  skipTaggedFields(): void {
    for (let left = this.isFlexible ? this.unsignedVarint() : 0; left > 0; left--) {
      this.unsignedVarint();
      this.take(this.unsignedVarint());
    }
  }
}
