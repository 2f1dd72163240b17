// Writes and reads the primitive types of Kafka's protocol. It shares no code with the client under test.

const fixed = (length) => (value) => Buffer.from(BigInt64Array.of(BigInt(value)).buffer, 0, length).reverse();
export const [int8, int16, int32, int64] = [1, 2, 4, 8].map(fixed);
export const pack = (...parts) => Buffer.concat(parts.flat(Infinity));
export const string = (text) => (text === null ? int16(-1) : [int16(Buffer.byteLength(text)), Buffer.from(text)]);
export const bytes = (data) => [int32(data.length), data];
export const array = (items, write) => [int32(items.length), items.map(write)];

/** A zigzag integer, as both records and Avro write it. */
export function varint(value) {
  const found = [];
  let rest = (BigInt(value) << 1n) ^ (BigInt(value) >> 63n);
  for (; rest > 127n; rest >>= 7n) found.push(Number(rest & 127n) | 128);
  return Buffer.from([...found, Number(rest)]);
}

/** Bytes or text, after its length. */
export const sized = (value) => pack(varint(Buffer.byteLength(value)), Buffer.from(value));

export function reader(data) {
  let at = 0;
  const take = (length) => {
    at += Math.max(0, length);
    return data.subarray(at - Math.max(0, length), at);
  };
  const read = {
    skip: take,
    int8: () => take(1).readInt8(),
    int16: () => take(2).readInt16BE(),
    int32: () => take(4).readInt32BE(),
    int64: () => Number(take(8).readBigInt64BE()),
    string: () => take(read.int16()).toString(),
    array: (item) => Array.from({ length: Math.max(0, read.int32()) }, item),
  };
  return read;
}
