/** Encodes an array with so many elements that other connections must be served meanwhile. */

import { DuckDBListVector, type DuckDBType, type DuckDBVector } from '@duckdb/node-api';
import { isPauseDue, pause } from '../../parser/tree/pacing.ts';
import { elementOf, isSentAsJson, postgresType } from '../execution/postgres-types.ts';
import { arrayElement, valueText } from '../execution/text-values.ts';
import type { Zone } from '../execution/time-zone.ts';
import { binaryValue } from './binary-values.ts';

const LONG_ARRAY = 4096;
const TEXT_PIECE = 2 ** 14;

interface ArraySink {
  text(value: string): void;
  append(bytes: Uint8Array): void;
  int32(value: number): void;
}

async function writeText(items: DuckDBVector, zone: Zone, out: ArraySink): Promise<void> {
  let piece = '{';
  for (let i = 0; i < items.itemCount; i++) {
    if (isPauseDue()) await pause();
    if (i > 0) piece += ',';
    const inner = items instanceof DuckDBListVector ? items.getItemVector(i) : undefined;
    if (inner || piece.length > TEXT_PIECE) {
      out.text(piece);
      piece = '';
    }
    if (inner) await writeText(inner, zone, out);
    else {
      const item = items.getItem(i);
      const shown = item === null ? undefined : valueText(item, items.type, zone);
      piece += shown === undefined ? 'NULL' : elementOf(items.type) ? shown : arrayElement(shown);
    }
  }
  out.text(`${piece}}`);
}

async function writeBinary(items: DuckDBVector, out: ArraySink): Promise<void> {
  let hasNull = false;
  for (let i = 0; i < items.itemCount && !hasNull; i++) {
    if (isPauseDue()) await pause();
    hasNull = items.getItem(i) === null;
  }
  for (const field of [1, Number(hasNull), postgresType(items.type).oid, items.itemCount, 1]) out.int32(field);
  for (let i = 0; i < items.itemCount; i++) {
    if (isPauseDue()) await pause();
    const item = items.getItem(i);
    const bytes = item === null ? undefined : binaryValue(item, items.type);
    out.int32(bytes?.length ?? -1);
    if (bytes) out.append(bytes);
  }
}

/** Gives a writer for a column of arrays. It leaves a short array unwritten, and then gives no promise. */
export function longArrayWriter(
  vector: () => DuckDBVector,
  type: DuckDBType,
  isBinary: boolean,
  zone: Zone,
  out: ArraySink,
): ((row: number) => Promise<void> | undefined) | undefined {
  const element = elementOf(type);
  const lists = element && !isSentAsJson(type) ? vector() : undefined;
  const isNested = element !== undefined && elementOf(element) !== undefined;
  if (!(lists instanceof DuckDBListVector) || (isBinary && isNested)) return undefined;
  return (row) => {
    const items = isNested || lists.getEntryLength(row) >= LONG_ARRAY ? lists.getItemVector(row) : null;
    return items ? (isBinary ? writeBinary(items, out) : writeText(items, zone, out)) : undefined;
  };
}
