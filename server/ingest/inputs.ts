/** Staged bytes of each format, behind one interface. */

import { failedWith, SqlError } from '../../parser/error.ts';
import type { TypedColumn } from '../../parser/query.ts';
import { csvValues, jsonValues, type Sighting, sightings } from '../../planner/loads/infer.ts';
import { jsonRecords, wholeJsonRecords } from '../../planner/loads/json-records.ts';
import { type Converted, convertRecords, type Shape } from '../../planner/loads/load.ts';
import { postgresRecords } from '../../planner/loads/postgres-records.ts';
import { csvRecords, type Positions, type Records, typedRecords } from '../../planner/loads/records.ts';
import type { Steps } from '../../planner/steps.ts';
import { type CsvLayout, csvPositions, csvScan, type WantedColumns } from '../../storage/formats/csv.ts';
import { standIn } from '../../storage/formats/csv-sifting.ts';
import { matchByName, spelling } from '../../storage/formats/field-names.ts';
import type { Format } from '../../storage/objects.ts';

/** What earlier JSON records of the same load have shown. */
export interface Learned {
  /** The keys that spell a wanted name another way. */
  readonly respellings: Set<string>;
  hadFaults?: boolean;
}

/** What is wanted of an input, and where its temporary tables go. */
export interface Reading {
  readonly shape: Shape;
  /** Whether unknown columns beside missing ones are no sign of a misspelling. */
  readonly lenient: boolean;
  readonly learned: Learned;
  readonly tempName: () => string;
}

export interface Input {
  convert(reading: Reading): Steps<Converted>;
  /** Its fields and their kinds of value. */
  sight(): Steps<Sighting[]>;
  /** For raw Kafka records: the column that is NULL in a tombstone. */
  readonly valueColumn?: string;
}

const MAX_RESPELLINGS = 1000;

/** Whether an error is the fault of the input, and not of the server or the source. */
export function isInputFault(error: unknown): error is SqlError {
  return (
    error instanceof SqlError &&
    !failedWith(
      error,
      'query_canceled',
      'admin_shutdown',
      'crash_shutdown',
      'out_of_memory',
      'disk_full',
      'io_error',
      'serialization_failure',
    )
  );
}

export function wantedBy({ shape, lenient }: Pick<Reading, 'shape' | 'lenient'>): WantedColumns {
  return { names: shape.names, expected: shape.expected, types: shape.filled.map(({ type }) => type), lenient };
}

/** The format with what a file's own values showed. What the user stated wins. */
export function withConventions(format: Format, { decimalMark, doubtsPoints, evidentDates }: CsvLayout): Format {
  return { ...format, type: 'csv', evidentDates, ...(!format.decimalMark && { decimalMark, doubtsPoints }) };
}

export function csvInput(paths: readonly string[], layout: CsvLayout, format: Format): Input {
  const [scan, malformed] = [csvScan(paths, layout, format), standIn('f0', layout.width)];
  return {
    convert(reading) {
      const { shape, tempName } = reading;
      const records = format.postgres
        ? postgresRecords(scan, shape.filled)
        : csvRecords(scan, layout, csvPositions(layout, format, wantedBy(reading)), shape.filled, format);
      const { test, reason, raw } = malformed;
      const sifted = {
        fault: `CASE WHEN ${test} THEN ${reason} ELSE ${records.fault} END`,
        raw: `CASE WHEN ${test} THEN ${raw} ELSE ${records.raw} END`,
      };
      return convertRecords(
        shape,
        { ...records, ...sifted, skip: layout.skip },
        withConventions(format, layout),
        tempName,
      );
    },
    sight() {
      const names = Array.from({ length: layout.width }, (_, i) => layout.header?.[i]?.trim() ?? `f${i}`);
      return sightings(csvValues(`${scan} WHERE ${malformed.test} IS NOT TRUE`, names));
    },
  };
}

/** `source` gives `part`, `json` and `flaw`. Without `keepsText`, the caller has each record's bytes. */
export function jsonInput(source: string, format: Format, keepsText: boolean): Input {
  const finished = (records: Records): Records => (keepsText ? records : { ...records, raw: 'NULL' });
  return {
    *convert({ shape, learned, tempName }) {
      const { respellings } = learned;
      if (format.explodeArray === false && shape.filled.length === 1)
        return yield* convertRecords(shape, finished(wholeJsonRecords(source)), format, tempName);
      const owner = (key: string): number =>
        shape.names.includes(key) ? -1 : shape.names.findIndex((name) => spelling(name) === spelling(key));
      const read = (): Steps<Converted> => {
        const spellings = shape.names.map((name, i) => [
          name,
          ...[...respellings].sort().filter((key) => owner(key) === i),
        ]);
        return convertRecords(
          shape,
          finished(jsonRecords(source, spellings, shape.filled, learned.hadFaults === true)),
          format,
          tempName,
        );
      };
      if (respellings.size > MAX_RESPELLINGS) respellings.clear();
      // Fields are looked for under the spellings met so far. A new one costs a second reading.
      for (;;) {
        const converted = yield* read();
        learned.hadFaults = [...converted.counts.values()].some(({ bad }) => bad > 0);
        const fresh = [...converted.unknown.keys()].filter((key) => owner(key) >= 0 && !respellings.has(key));
        if (fresh.length === 0) return converted;
        for (const key of fresh) respellings.add(key);
      }
    },
    sight: () => sightings(jsonValues(source, format.type === 'csv')),
  };
}

/** `query` gives `part`, and the columns `found` as `f0`, `f1`, ... */
export function typedInput(
  query: string,
  found: readonly TypedColumn[],
  format: Format,
  own: { fault?: string; place?: string; positions?: (shape: Shape) => Positions } = {},
): Input {
  return {
    convert(reading) {
      const { shape, tempName } = reading;
      const positions =
        own.positions?.(shape) ??
        matchByName(
          found.map(({ name }) => name),
          wantedBy(reading),
        );
      const records = { ...typedRecords(query, found, positions, shape.filled), place: own.place };
      return convertRecords(
        shape,
        own.fault ? { ...records, fault: own.fault, raw: 'NULL', others: undefined } : records,
        format,
        tempName,
      );
    },
    *sight() {
      return found.map(({ name, type }) => ({ name, kinds: [type] }));
    },
  };
}
