// The pieces of Kafka's protocol that the scripted broker needs. They share no code with the client under test.
import { createHash, createHmac, pbkdf2Sync, randomBytes } from 'node:crypto';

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

/** Bytes, text or an object as JSON, after its length. */
export function sized(value) {
  if (value === null) return varint(-1);
  const data = Buffer.isBuffer(value) ? value : Buffer.from(typeof value === 'string' ? value : JSON.stringify(value));
  return pack(varint(data.length), data);
}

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
    bytes: () => take(read.int32()),
    array: (item) => Array.from({ length: Math.max(0, read.int32()) }, item),
  };
  return read;
}

const CRC_TABLE = Int32Array.from({ length: 256 }, (_, byte) => {
  let crc = byte;
  for (let bit = 0; bit < 8; bit++) crc = (crc >>> 1) ^ (crc & 1 ? 0x82f63b78 : 0);
  return crc;
});

function crc32c(data) {
  let crc = -1;
  for (let i = 0; i < data.length; i++) crc = CRC_TABLE[(crc ^ data[i]) & 255] ^ (crc >>> 8);
  return ~crc;
}

/** A batch of format 2 that spans the offsets `base` to `last`, whichever records are left in it. */
export function recordBatch({ base, last, records, attributes = 0, producer = -1, compress = (same) => same }) {
  const firstTime = records[0]?.time ?? -1;
  const body = records.map(({ offset, time, key = null, value, headers = [] }) =>
    sized(
      pack(
        [int8(0), varint(time - firstTime), varint(offset - base), sized(key), sized(value)],
        [varint(headers.length), headers.map((header) => header.map(sized))],
      ),
    ),
  );
  const checked = pack(
    [int16(attributes), int32(last - base), int64(firstTime), int64(Math.max(-1, ...records.map(({ time }) => time)))],
    [int64(producer), int16(0), int32(0), int32(records.length), compress(pack(body))],
  );
  return pack(int64(base), bytes(pack(int32(0), int8(2), int32(crc32c(checked)), checked)));
}

/** The server's side of a login. It yields each challenge, and returns its last word, or undefined to refuse. */
export function* login(mechanism, passwords) {
  const first = yield;
  if (mechanism === 'PLAIN') {
    const [, user, password] = first.split('\0');
    return passwords.get(user) === password ? '' : undefined;
  }
  const [hash, length] = mechanism === 'SCRAM-SHA-256' ? ['sha256', 32] : ['sha512', 64];
  const hmac = (key, text) => createHmac(hash, key).update(text).digest();
  const [, bare, name, nonce] = /^n,,(n=([^,]*),r=([^,]*))$/.exec(first);
  const salt = randomBytes(16);
  const challenge = `r=${nonce}${randomBytes(8).toString('hex')},s=${salt.toString('base64')},i=4096`;
  const [final, proof] = (yield challenge).split(',p=');
  const password = passwords.get(name.replaceAll('=2C', ',').replaceAll('=3D', '='));
  if (password === undefined) return undefined;
  const salted = pbkdf2Sync(password, salt, 4096, length, hash);
  const [key, signed] = [hmac(salted, 'Client Key'), [bare, challenge, final].join(',')];
  const expected = hmac(createHash(hash).update(key).digest(), signed).map((byte, i) => byte ^ key[i]);
  if (!Buffer.from(proof, 'base64').equals(expected)) return undefined;
  return `v=${hmac(hmac(salted, 'Server Key'), signed).toString('base64')}`;
}
