/** A bound parameter becomes a constant in the query tree. With no declared type it is an untyped string, as in Postgres. */

import { isUtf8 } from 'node:buffer';
import { SqlError, unsupported } from '../../parser/error.ts';
import { digitsOf, JSONB, PLAIN_DECIMAL, PLAIN_NUMERIC, wideDecimal } from '../../parser/syntax/types.ts';
import { call, cast, NULL, text } from '../../parser/tree/build.ts';
import type { Expr } from '../../parser/tree/query.ts';
import { allParts } from '../../parser/tree/walk.ts';
import { isLongDocument } from '../../planner/binder/long-constants.ts';
import { arrayLiteral, MAX_DIMENSIONS } from '../../planner/expressions/literals.ts';
import { decimalConstant, readNumeral } from '../../planner/expressions/numerals.ts';
import { checkListLength } from '../../planner/expressions/packed-constants.ts';
import { typedAs } from '../../planner/postgres/casts/casts.ts';
import { isTemporal } from '../../planner/postgres/casts/time-casts.ts';
import { leafType } from '../../planner/postgres/values/dimensions.ts';
import { parameterType } from '../execution/postgres-types.ts';
import { badBinary, binaryText } from './binary-values.ts';

const [BYTEA_OID, JSONB_OID] = [17, 3802];
/** The types whose binary form is their text: unknown, name, "char", text, bpchar and varchar. */
const TEXT_OIDS = [705, 19, 18, 25, 1042, 1043];
const JSONB_VERSION = 1;
/** A value is decoded and handed to the engine without a pause. */
const MAX_PARAMETER_BYTES = 64 * 2 ** 20;
/** pgjdbc spells a date with the client's offset and no time, which DuckDB does not read. */
const ZONED_DATE = /^(\d{4,}-\d\d-\d\d) ([+-]\d\d(?::\d\d){0,2})$/;

function isText(bytes: Buffer): boolean {
  return isUtf8(bytes) && !bytes.includes(0);
}

export function decodeText(bytes: Buffer): string {
  if (!isText(bytes)) throw new SqlError('character_not_in_repertoire', 'invalid byte sequence for encoding "UTF8"');
  return bytes.toString();
}

function fromText(value: string, type: string | undefined): Expr {
  if (type === undefined) return text(value);
  if (type === JSONB && isLongDocument(value)) return cast(text(value), type);
  if (type.startsWith(JSONB) || isTemporal(type)) return typedAs(text(value), type);
  if (type.endsWith('[]')) {
    const element = type.slice(0, -2);
    const depth = /^[\s{]*/.exec(value)?.[0].replace(/\s/g, '').length;
    const array = arrayLiteral(value, (item) => (item.kind === 'literal' ? fromText(item.text, element) : item));
    const scales = allParts(array).map((part) => (part.kind === 'cast' && digitsOf(leafType(part.type))?.scale) || 0);
    const scale = scales.reduce((most, each) => Math.max(most, each), PLAIN_NUMERIC.scale);
    return cast(array, (element === PLAIN_DECIMAL ? wideDecimal(scale) : element) + '[]'.repeat(depth || 1));
  }
  if (type === 'BLOB' && value.startsWith('\\x')) return call('unhex', text(value.slice(2)));
  if (type !== PLAIN_DECIMAL) return cast(text(value), type);
  // A numeric keeps the digits that it came with.
  const numeral = readNumeral(value);
  return (numeral && decimalConstant(numeral)) ?? typedAs(text(value), type);
}

function arrayText(bytes: Buffer): string {
  const [count, oid] = [bytes.readInt32BE(0), bytes.readInt32BE(8)];
  if (count < 0 || count > MAX_DIMENSIONS || parameterType(oid)?.endsWith('[]')) throw badBinary();
  const lengths = Array.from({ length: count }, (_, depth) => bytes.readUInt32BE(12 + 8 * depth));
  if (lengths.some((length) => length > bytes.length)) throw badBinary();
  checkListLength(lengths.reduce((product, length) => product * length, 1));
  let at = 12 + 8 * count;
  const cell = (): string => {
    const length = bytes.readInt32BE(at);
    at += 4 + Math.max(0, length);
    if (at > bytes.length) throw badBinary();
    return length < 0 ? 'NULL' : `"${textOfBinary(bytes.subarray(at - length, at), oid).replace(/["\\]/g, '\\$&')}"`;
  };
  const level = (depth: number): string =>
    depth === count ? cell() : `{${Array.from({ length: lengths[depth] ?? 0 }, () => level(depth + 1))}}`;
  const array = count === 0 || lengths.includes(0) ? '{}' : level(0);
  if (at !== bytes.length) throw badBinary();
  return array;
}

/** Postgres's text for a value that came in binary. */
export function textOfBinary(bytes: Buffer, oid: number): string {
  const type = parameterType(oid);
  if (!type && !TEXT_OIDS.includes(oid))
    throw unsupported(`a binary parameter of type OID ${oid}`, { hint: 'Send it as text.' });
  if (oid === JSONB_OID && bytes[0] !== JSONB_VERSION) throw badBinary();
  try {
    if (type?.endsWith('[]')) return arrayText(bytes);
    const value = binaryText(bytes, type ?? '') ?? decodeText(oid === JSONB_OID ? bytes.subarray(1) : bytes);
    // A binary timestamptz is in UTC, whatever the session's zone.
    return type === 'TIMESTAMPTZ' ? value.replace(/\d$/, '$&+00') : value;
  } catch (error) {
    throw error instanceof RangeError ? badBinary() : error;
  }
}

/** Whether a value that came with no type can be read only once its type has been inferred. */
export function needsType(bytes: Buffer | undefined, binary: boolean): boolean {
  return bytes !== undefined && (binary || (bytes.length < 32 && ZONED_DATE.test(bytes.toString('latin1'))));
}

/** Reads binary bytes whose type the statement does not imply. Text without a backslash is also a valid bytea. */
function fromUntyped(bytes: Buffer): Expr {
  if (!isText(bytes)) return parameterValue(bytes, BYTEA_OID, true);
  if (!bytes.includes('\\')) return text(bytes.toString());
  throw new SqlError('indeterminate_datatype', 'could not determine the type of a binary parameter', {
    hint: 'Cast it to text or to bytea.',
  });
}

export function parameterValue(bytes: Buffer | undefined, oid: number, binary: boolean): Expr {
  const type = parameterType(oid);
  if (!bytes) return type ? cast(NULL, type) : NULL;
  if (bytes.length > MAX_PARAMETER_BYTES)
    throw new SqlError('program_limit_exceeded', 'a parameter is longer than 64 MiB', {
      hint: 'Store the value in several parts.',
    });
  if (binary && oid === 0) return fromUntyped(bytes);
  return fromText(binary ? textOfBinary(bytes, oid) : decodeText(bytes), type);
}
