/** Encodes a chunk of results as DataRow messages, reading common types straight from DuckDB's column vectors. */

import { type DuckDBDataChunk, type DuckDBType, DuckDBTypeId as Id } from '@duckdb/node-api';
import bindings from '@duckdb/node-bindings';
import { isPauseDue, pause } from '../../parser/tree/pacing.ts';
import { decimalText, floatText, valueText } from '../execution/text-values.ts';
import type { Zone } from '../execution/time-zone.ts';
import { binaryValue } from './binary-values.ts';
import { longArrayWriter } from './long-arrays.ts';

const DATA_ROW = 0x44;
const ZERO = 0x30;
const STRING_BYTES = 16;
const INLINE_BYTES = 12;
const DAY_MICROS = 86_400_000_000;
/** Days from 1970 to the years 1 and 10000, between which a date has four digits and no era. */
const PLAIN_DAYS = [-719_162, 2_932_897] as const;

export class ByteBuffer {
  bytes = Buffer.allocUnsafe(16 * 1024);
  length = 0;

  reserve(more: number): void {
    if (this.length + more <= this.bytes.length) return;
    const larger = Buffer.allocUnsafe(Math.max(this.bytes.length * 2, this.length + more));
    this.bytes.copy(larger, 0, 0, this.length);
    this.bytes = larger;
  }

  text(value: string): void {
    this.reserve(value.length * 3);
    this.length += this.bytes.write(value, this.length);
  }

  append(bytes: Uint8Array): void {
    this.reserve(bytes.length);
    this.bytes.set(bytes, this.length);
    this.length += bytes.length;
  }

  int32(value: number): void {
    this.reserve(4);
    this.length = this.bytes.writeInt32BE(value, this.length);
  }

  /** The methods below write at most 40 bytes a cell, for which the row loop has made room. */
  byte(code: number): void {
    this.bytes[this.length++] = code;
  }

  digits(value: number, width: number): void {
    for (let i = width - 1, rest = value; i >= 0; i--) {
      const next = Math.floor(rest / 10);
      this.bytes[this.length + i] = ZERO + (rest - next * 10);
      rest = next;
    }
    this.length += width;
  }

  integer(value: number): void {
    if (value < 0) this.byte(0x2d);
    const size = Math.abs(value);
    let width = 1;
    for (let limit = 10; size >= limit; limit *= 10) width++;
    this.digits(size, width);
  }

  /** The civil date of a day number, counted in 400-year eras that start on the first of March. */
  date(days: number): void {
    const shifted = days + 719_468;
    const era = Math.floor(shifted / 146_097);
    const ofEra = shifted - era * 146_097;
    const year = Math.floor(
      (ofEra - Math.floor(ofEra / 1460) + Math.floor(ofEra / 36_524) - Math.floor(ofEra / 146_096)) / 365,
    );
    const ofYear = ofEra - (365 * year + Math.floor(year / 4) - Math.floor(year / 100));
    const fromMarch = Math.floor((5 * ofYear + 2) / 153);
    this.digits(era * 400 + year + (fromMarch >= 10 ? 1 : 0), 4);
    this.byte(0x2d);
    this.digits(((fromMarch + 2) % 12) + 1, 2);
    this.byte(0x2d);
    this.digits(ofYear - Math.floor((153 * fromMarch + 2) / 5) + 1, 2);
  }

  /** Seconds east of Greenwich, as hours and only then as much more as is needed. */
  offset(seconds: number): void {
    const size = Math.abs(seconds);
    this.byte(seconds < 0 ? 0x2d : 0x2b);
    this.digits(Math.floor(size / 3600), 2);
    for (let unit = 3600; size % unit !== 0; unit /= 60) {
      this.byte(0x3a);
      this.digits(Math.floor((size % unit) / (unit / 60)), 2);
    }
  }

  timestamp(micros: number): void {
    const ofDay = ((micros % DAY_MICROS) + DAY_MICROS) % DAY_MICROS;
    const seconds = Math.floor(ofDay / 1e6);
    this.date((micros - ofDay) / DAY_MICROS);
    this.byte(0x20);
    this.digits(Math.floor(seconds / 3600), 2);
    this.byte(0x3a);
    this.digits(Math.floor(seconds / 60) % 60, 2);
    this.byte(0x3a);
    this.digits(seconds % 60, 2);
    if (ofDay % 1e6 === 0) return;
    this.byte(0x2e);
    this.digits(ofDay % 1e6, 6);
    while (this.bytes[this.length - 1] === ZERO) this.length--;
  }
}

type CellWriter = (row: number) => void;

function cellWriter(chunk: DuckDBDataChunk, column: number, type: DuckDBType, out: ByteBuffer, zone: Zone): CellWriter {
  const vector = bindings.data_chunk_get_vector(chunk.chunk, column);
  const raw = (width: number): DataView => {
    const data = bindings.vector_get_data(vector, chunk.rowCount * width);
    return new DataView(data.buffer, data.byteOffset, data.byteLength);
  };
  const general: CellWriter = (row) => out.text(valueText(chunk.getColumnVector(column).getItem(row), type, zone));
  /** For 64-bit values that a JavaScript number holds exactly. The rest take the general path. */
  const wide = (write: (value: number) => void): CellWriter => {
    const data = raw(8);
    return (row) => {
      const high = data.getInt32(row * 8 + 4, true);
      if (Math.abs(high) < 2 ** 21 - 100) write(high * 2 ** 32 + data.getUint32(row * 8, true));
      else general(row);
    };
  };
  switch (type.typeId) {
    case Id.BOOLEAN: {
      const data = raw(1);
      return (row) => out.byte(data.getUint8(row) ? 0x74 : 0x66);
    }
    case Id.INTEGER: {
      const data = raw(4);
      return (row) => out.integer(data.getInt32(row * 4, true));
    }
    case Id.BIGINT:
      return wide((value) => out.integer(value));
    case Id.DOUBLE: {
      const data = raw(8);
      return (row) => out.text(floatText(data.getFloat64(row * 8, true), false));
    }
    case Id.DECIMAL:
      return type.width > 9 && type.width <= 18
        ? wide((value) => out.text(decimalText(value, type.scale, false)))
        : general;
    case Id.DATE: {
      const data = raw(4);
      return (row) => {
        const days = data.getInt32(row * 4, true);
        if (days >= PLAIN_DAYS[0] && days < PLAIN_DAYS[1]) out.date(days);
        else general(row);
      };
    }
    case Id.TIMESTAMP:
      return wide((micros) => out.timestamp(micros));
    case Id.TIMESTAMP_TZ:
      return wide((micros) => {
        const offset = zone.offsetAt(Math.floor(micros / 1000));
        out.timestamp(micros + offset * 1e6);
        out.offset(offset);
      });
    case Id.VARCHAR: {
      const data = raw(STRING_BYTES);
      return (row) => {
        const start = row * STRING_BYTES;
        const length = data.getUint32(start, true);
        if (length <= INLINE_BYTES) {
          for (let i = 0; i < length; i++) out.byte(data.getUint8(start + 4 + i));
          return;
        }
        out.append(bindings.get_data_from_pointer(data.buffer as ArrayBuffer, data.byteOffset + start + 8, length));
      };
    }
    default:
      return general;
  }
}

/** The types whose binary form is DuckDB's own bytes in reverse, and their sizes. */
const REVERSED = new Map([
  [Id.BOOLEAN, 1],
  [Id.SMALLINT, 2],
  [Id.INTEGER, 4],
  [Id.BIGINT, 8],
  [Id.FLOAT, 4],
  [Id.DOUBLE, 8],
]);

function binaryWriter(
  chunk: DuckDBDataChunk,
  column: number,
  type: DuckDBType,
  out: ByteBuffer,
  zone: Zone,
): CellWriter {
  if (type.typeId === Id.VARCHAR) return cellWriter(chunk, column, type, out, zone);
  const size = REVERSED.get(type.typeId);
  if (!size) return (row) => out.append(binaryValue(chunk.getColumnVector(column).getItem(row), type));
  const data = bindings.vector_get_data(bindings.data_chunk_get_vector(chunk.chunk, column), chunk.rowCount * size);
  return (row) => {
    for (let at = (row + 1) * size - 1; at >= row * size; at--) out.byte(data[at] ?? 0);
  };
}

/** Format codes as Bind gives them: none for text, one for all columns, or one each. */
export type Formats = readonly number[];

export function isBinary(formats: Formats, index: number): boolean {
  return formats[formats.length > 1 ? index : 0] === 1;
}

export async function encodeRows(
  chunk: DuckDBDataChunk,
  types: readonly DuckDBType[],
  formats: Formats,
  zone: Zone,
): Promise<Buffer> {
  const out = new ByteBuffer();
  const { rowCount } = chunk;
  const columns = types.map((type, i) => ({
    write:
      type.typeId === Id.SQLNULL
        ? undefined
        : (isBinary(formats, i) ? binaryWriter : cellWriter)(chunk, i, type, out, zone),
    writeLong: longArrayWriter(() => chunk.getColumnVector(i), type, isBinary(formats, i), zone, out),
    // The binding gives no mask for a vector that has no NULL.
    validity: bindings.vector_get_validity(
      bindings.data_chunk_get_vector(chunk.chunk, i),
      Math.ceil(rowCount / 64) * 8,
    ) as Uint8Array | null,
  }));
  for (let row = 0; row < rowCount; row++) {
    const start = out.length;
    out.reserve(7);
    out.byte(DATA_ROW);
    out.length = out.bytes.writeUInt16BE(columns.length, start + 5);
    for (const { write, writeLong, validity } of columns) {
      out.reserve(44);
      const cell = out.length;
      out.length += 4;
      const isNull = !write || (validity !== null && ((validity[row >> 3] ?? 0) & (1 << (row & 7))) === 0);
      const pending = isNull ? undefined : writeLong?.(row);
      if (pending) await pending;
      else if (!isNull) write(row);
      out.bytes.writeInt32BE(isNull ? -1 : out.length - cell - 4, cell);
    }
    out.bytes.writeInt32BE(out.length - start - 1, start + 1);
    if (isPauseDue((out.length - start) >> 8)) await pause();
  }
  return out.bytes.subarray(0, out.length);
}
