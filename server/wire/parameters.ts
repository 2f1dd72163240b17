/** A bound parameter becomes a constant in the query tree. With no declared type it is an untyped string, as in Postgres. */
import { isUtf8 } from 'node:buffer';
import { call, cast, NULL, text } from '../../parser/build.ts';
import { SqlError, unsupported } from '../../parser/error.ts';
import type { Expr } from '../../parser/query.ts';
import { arrayLiteral } from '../../planner/literals.ts';
import { parameterType } from './types.ts';

const TEXT_OIDS = [25, 1042, 1043, 114];
const BINARY: Readonly<Record<string, readonly [size: number, read: (bytes: Buffer) => unknown]>> = {
  BOOLEAN: [1, (bytes) => bytes[0] !== 0],
  SMALLINT: [2, (bytes) => bytes.readInt16BE()],
  INTEGER: [4, (bytes) => bytes.readInt32BE()],
  BIGINT: [8, (bytes) => bytes.readBigInt64BE()],
  FLOAT: [4, (bytes) => bytes.readFloatBE()],
  DOUBLE: [8, (bytes) => bytes.readDoubleBE()],
};

export function decodeText(bytes: Buffer): string {
  if (!isUtf8(bytes) || bytes.includes(0))
    throw new SqlError('character_not_in_repertoire', 'invalid byte sequence for encoding "UTF8"');
  return bytes.toString();
}

function fromText(value: string, type: string | undefined): Expr {
  if (type === undefined) return text(value);
  if (type.endsWith('[]'))
    return cast(
      arrayLiteral(value, (element) => element),
      type,
    );
  if (type === 'BLOB' && value.startsWith('\\x')) return call('unhex', text(value.slice(2)));
  // A numeric keeps the digits that it came with.
  const digits = type.startsWith('DECIMAL') ? /^[+-]?\d*\.?(\d*)$/.exec(value)?.[1] : undefined;
  return cast(
    text(value),
    digits === undefined ? type : `DECIMAL(${Math.min(38, Math.max(1, value.length))},${Math.min(38, digits.length)})`,
  );
}

export function parameterValue(bytes: Buffer | undefined, oid: number, binary: boolean): Expr {
  const type = parameterType(oid);
  if (!bytes) return type ? cast(NULL, type) : NULL;
  if (!binary || TEXT_OIDS.includes(oid)) return fromText(decodeText(bytes), type);
  if (type === 'BLOB' || oid === 0) return call('unhex', text(bytes.toString('hex')));
  const [size, read] = BINARY[type ?? ''] ?? [];
  if (!read) throw unsupported(`a binary parameter of type OID ${oid}`, { hint: 'Send it as text.' });
  if (bytes.length !== size)
    throw new SqlError('invalid_binary_representation', 'incorrect binary data format in bind parameter');
  return fromText(String(read(bytes)), type);
}
