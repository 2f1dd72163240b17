/** A bound parameter becomes a constant in the query tree. With no declared type it is an untyped string, as in Postgres. */

import { isUtf8 } from 'node:buffer';
import { call, cast, NULL, text } from '../../parser/build.ts';
import { SqlError, unsupported } from '../../parser/error.ts';
import type { Expr } from '../../parser/query.ts';
import { JSONB } from '../../parser/types.ts';
import { arrayLiteral } from '../../planner/literals.ts';
import { typedAs } from '../../planner/postgres/casts.ts';
import { badBinary, binaryText } from './binary-values.ts';
import { parameterType } from './types.ts';

const JSONB_OID = 3802;
/** The types whose binary form is their text: unknown, name, "char", text, bpchar and varchar. */
const TEXT_OIDS = [705, 19, 18, 25, 1042, 1043];
const MAX_DIMENSIONS = 6;

export function decodeText(bytes: Buffer): string {
  if (!isUtf8(bytes) || bytes.includes(0))
    throw new SqlError('character_not_in_repertoire', 'invalid byte sequence for encoding "UTF8"');
  return bytes.toString();
}

function fromText(value: string, type: string | undefined): Expr {
  if (type === undefined) return text(value);
  if (type.startsWith(JSONB) || type === 'INTERVAL') return typedAs(text(value), type);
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

function binaryArray(bytes: Buffer, type: string): Expr {
  const [count, oid] = [bytes.readInt32BE(0), bytes.readInt32BE(8)];
  if (count < 0 || count > MAX_DIMENSIONS || parameterType(oid)?.endsWith('[]')) throw badBinary();
  let at = 12 + 8 * count;
  const cell = (): Expr => {
    const length = bytes.readInt32BE(at);
    at += 4 + Math.max(0, length);
    if (at > bytes.length) throw badBinary();
    return parameterValue(length < 0 ? undefined : bytes.subarray(at - length, at), oid, true);
  };
  const level = (depth: number): Expr => {
    const length = count === 0 ? 0 : bytes.readInt32BE(12 + 8 * depth);
    if (length > bytes.length || (count > 0 && length < 1)) throw badBinary();
    return {
      kind: 'form',
      form: 'ARRAY',
      args: Array.from({ length }, () => (depth + 1 < count ? level(depth + 1) : cell())),
    };
  };
  const array = level(0);
  if (at !== bytes.length) throw badBinary();
  return cast(array, type + '[]'.repeat(Math.max(0, count - 1)));
}

function fromBinary(bytes: Buffer, oid: number): Expr {
  // node-postgres sends a Buffer in binary, with no type.
  const type = oid === 0 ? 'BLOB' : parameterType(oid);
  if (!type && !TEXT_OIDS.includes(oid))
    throw unsupported(`a binary parameter of type OID ${oid}`, { hint: 'Send it as text.' });
  if (type?.endsWith('[]')) return binaryArray(bytes, type);
  // A moment comes in UTC, whatever the session's zone.
  if (type === 'TIMESTAMPTZ') return fromText(`${binaryText(bytes, type)}`.replace(/\d$/, '$&+00'), type);
  return fromText(binaryText(bytes, type ?? '') ?? decodeText(oid === JSONB_OID ? bytes.subarray(1) : bytes), type);
}

export function parameterValue(bytes: Buffer | undefined, oid: number, binary: boolean): Expr {
  const type = parameterType(oid);
  if (!bytes) return type ? cast(NULL, type) : NULL;
  try {
    return binary ? fromBinary(bytes, oid) : fromText(decodeText(bytes), type);
  } catch (error) {
    throw error instanceof RangeError ? badBinary() : error;
  }
}
