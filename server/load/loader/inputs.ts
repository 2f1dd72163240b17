/** Staged bytes of each format, behind one interface. */

import { failedWith, SqlError } from '../../../parser/error.ts';
import { JSONB } from '../../../parser/syntax/types.ts';
import type { InputChanges } from '../../../planner/loads/changes.ts';
import {
  csvValues,
  jsonValues,
  listedValues,
  type ObservedField,
  observeFields,
} from '../../../planner/loads/infer.ts';
import { jsonRecords, wholeJsonRecords } from '../../../planner/loads/json-records.ts';
import {
  type ConversionTarget,
  type ConvertedInput,
  convertRecords,
  type RowShape,
} from '../../../planner/loads/load.ts';
import { postgresRecords } from '../../../planner/loads/postgres-records.ts';
import {
  csvRecords,
  type Positions,
  type Records,
  type SourceColumn,
  typedRecords,
  withSupplied,
} from '../../../planner/loads/records.ts';
import type { Steps } from '../../../planner/relations/steps.ts';
import type { Column, Format } from '../../../storage/catalog/objects.ts';
import { type CsvLayout, csvPositions, csvScan, suppliedBy } from '../../../storage/formats/csv.ts';
import { standIn } from '../../../storage/formats/csv-sifting.ts';
import { matchByName, nameFinder, spelling, type WantedFields } from '../../../storage/formats/field-names.ts';
import { type FileOrigin, folderFields, folderValues, metadataFields } from '../../../storage/formats/path-fields.ts';
import type { RegularRecords } from './regular-records.ts';

/** What earlier records of the same load have shown. The hints only save work, and are not stored. */
export interface InputHints {
  /** The JSON keys that spell a wanted name another way. */
  readonly respellings: Set<string>;
  hadFaults?: boolean;
  wasSampled?: boolean;
}

/** The columns that an input is to be converted to, and how its fields are matched to them. */
export interface ConversionRequest extends Omit<ConversionTarget, 'samples'> {
  /** Whether input may both lack columns and have unknown ones, which is otherwise taken for a misspelling. */
  readonly lenient: boolean;
  /** Whether columns are named after fields. No field may then be passed over for another of a like name. */
  readonly infers: boolean;
  readonly hints: InputHints;
}

export interface LoadInput {
  convert(request: ConversionRequest): Steps<ConvertedInput>;
  /** The input's fields, with the kinds of value that each has. */
  sample(): Steps<ObservedField[]>;
  /** The fields that come from the names of folders. */
  readonly folders?: readonly string[];
  readonly doubts?: ConversionTarget['doubts'];
  /** For raw Kafka records: the column that is NULL in a tombstone. */
  readonly valueColumn?: string;
  /** For an upsert, if any record does more than give a row. */
  readonly changes?: InputChanges;
}

/** The files that records come from. */
export interface FileOrigins {
  readonly origins: readonly FileOrigin[];
  /** The names of the `name=value` folders that they all have. */
  readonly folders?: readonly string[];
  /** SQL for the index of a record's file. */
  readonly file: string;
  readonly linesBefore?: number;
  /** Set if a sample of the records is unlikely to settle a convention, and so not worth its time. */
  readonly looksStandard?: boolean;
}

/** The regular records of a JSON input. Without `alone`, its source has them among the others. */
export interface RegularScan {
  readonly records: RegularRecords;
  /** Their query, if the input has no others. */
  readonly alone?: string;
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
      'configuration_limit_exceeded',
      'io_error',
      'serialization_failure',
    )
  );
}

export function wantedBy({
  shape: { names, aliases, expected },
  lenient,
}: Pick<ConversionRequest, 'shape' | 'lenient'>): WantedFields {
  return { names, aliases, expected, lenient };
}

/** Converts records, together with the fields that their files' paths give. */
function converted(
  records: Records,
  format: Format,
  request: ConversionRequest,
  paths?: FileOrigins,
): Steps<ConvertedInput> {
  const { shape, hints } = request;
  const target = { ...request, samples: !hints.wasSampled && !paths?.looksStandard };
  hints.wasSampled = true;
  if (!paths) return convertRecords(records, format, target);
  const find = nameFinder(shape);
  const supplied = [
    ...[...folderFields(paths.origins, paths.folders)].map(([name, texts]) => [find(name) ?? -1, texts] as const),
    ...[...metadataFields(paths.origins)].map(([name, texts]) => [shape.names.indexOf(name), texts] as const),
  ];
  const skip = (records.skip ?? 0) + (paths.linesBefore ?? 0);
  return convertRecords({ ...withSupplied(records, new Map(supplied), paths.file), skip }, format, target);
}

/** Adds the `name=value` folders below the scanned folder to an input's fields. `path` is one file's relative path. */
export function withFolderFields(input: LoadInput, { origins, folders = [] }: FileOrigins, path: string): LoadInput {
  const below = folders.filter((name) => folderValues(path).has(name));
  if (below.length === 0) return input;
  return {
    ...input,
    folders: below,
    *sample() {
      const own = yield* input.sample();
      const lacking = below.filter((name) => !own.some((each) => spelling(each.name) === spelling(name)));
      return lacking.length > 0
        ? [...own, ...(yield* observeFields(listedValues(folderFields(origins, lacking)), {}))]
        : own;
    },
  };
}

export function csvInput(staged: readonly string[], layout: CsvLayout, format: Format, paths: FileOrigins): LoadInput {
  const [scan, malformed] = [csvScan(staged, layout, format), standIn('f0', layout.width)];
  return {
    convert(request) {
      const { filled } = request.shape;
      const records = format.postgres
        ? postgresRecords(scan, filled)
        : csvRecords(scan, layout, csvPositions(layout, format, wantedBy(request)), filled, format);
      const { test, reason, raw } = malformed;
      const sifted = {
        fault: `CASE WHEN ${test} THEN ${reason} ELSE ${records.fault} END`,
        raw: `CASE WHEN ${test} THEN ${raw} ELSE ${records.raw} END`,
      };
      return converted({ ...records, ...sifted, skip: layout.skip }, { ...format, type: 'csv' }, request, paths);
    },
    sample() {
      const names = Array.from({ length: layout.width }, (_, i) => layout.header?.[i]?.trim() ?? `f${i}`);
      const values = csvValues(`${scan} WHERE ${malformed.test} IS NOT TRUE`, names);
      return observeFields(values, { ...format, separator: layout.separator });
    },
  };
}

function jsonAsText(column: Column): Column {
  return column.type === 'JSON' || column.type === JSONB ? { ...column, type: 'VARCHAR' } : column;
}

function hasFaults({ counts }: ConvertedInput): boolean {
  return [...counts.values()].some(({ bad }) => bad > 0);
}

/**
 * `source` gives `part`, `json` and `flaw`, and if it is `numbered` also `record` and `fault_column`. Without
 * `keepsText`, the caller has each record's bytes. `separator` is given for records that were CSV. With `hasJsonAsText`,
 * a string that fills a column of JSON holds the JSON's text.
 */
export function jsonInput(
  source: string,
  format: Format,
  {
    keepsText,
    paths,
    regular,
    hasJsonAsText,
    ...more
  }: { keepsText?: boolean; hasJsonAsText?: boolean; paths?: FileOrigins; regular?: RegularScan } & Pick<
    Records,
    'numbered' | 'separator'
  > = {},
): LoadInput {
  const read = (records: Records, request: ConversionRequest): Steps<ConvertedInput> =>
    converted({ ...records, ...more, raw: keepsText ? records.raw : 'NULL' }, format, request, paths);
  return {
    *convert(request) {
      const { shape, hints, infers } = request;
      const { respellings } = hints;
      if (format.explodeArray === false && shape.filled.length === 1)
        return yield* read(wholeJsonRecords(source), request);
      if (regular?.alone) {
        const result = yield* read(regular.records.alone(regular.alone, shape), request);
        // A row that breaks a constraint is rejected with its text, which only the strict reading has.
        if (!keepsText || !hasFaults(result)) return regular.records.counted(result);
        yield `DROP TABLE ${result.name}`;
      }
      const mixed = regular?.alone ? undefined : regular?.records;
      const find = nameFinder(shape);
      const owner = (key: string): number | undefined => (shape.names.includes(key) ? undefined : find(key));
      if (respellings.size > MAX_RESPELLINGS) respellings.clear();
      // Fields are looked for under the spellings met so far. A new one costs a second reading.
      for (;;) {
        const spellings = shape.names.map((name) => [name]);
        for (const key of [...respellings].sort()) {
          const index = owner(key) ?? -1;
          // The first spelling wins over the others, and for a renamed column that is its present name.
          if (shape.aliases?.get(index) === key) spellings[index]?.unshift(key);
          else spellings[index]?.push(key);
        }
        const fields = {
          columns: hasJsonAsText ? shape.filled.map(jsonAsText) : shape.filled,
          spellings,
          prefersOwnName: !infers,
          expectsFaults: hints.hadFaults === true || mixed !== undefined,
        };
        const records = jsonRecords(source, fields);
        const result = yield* read(mixed?.among(records) ?? records, request);
        hints.hadFaults = hasFaults(result);
        const fresh = [...result.unknown.keys()].filter((key) => owner(key) !== undefined && !respellings.has(key));
        if (fresh.length === 0) return mixed?.counted(result) ?? result;
        for (const key of fresh) respellings.add(key);
      }
    },
    sample: () => observeFields(jsonValues(source, format.type === 'csv'), format),
  };
}

/** `query` gives `part`, and the columns `found` as `f0`, `f1`, ... */
export function typedInput(
  query: string,
  found: readonly SourceColumn[],
  format: Format,
  own: { fault?: string; place?: string; paths?: FileOrigins; positions?: (shape: RowShape) => Positions } = {},
): LoadInput {
  return {
    convert(request) {
      const [{ shape }, wanted] = [request, wantedBy(request)];
      const positions =
        own.positions?.(shape) ??
        matchByName(
          found.map(({ name }) => name),
          wanted,
          suppliedBy(own.paths?.folders, wanted),
        );
      const records = { ...typedRecords(query, found, positions, shape.filled), place: own.place };
      return converted(
        own.fault ? { ...records, fault: own.fault, raw: 'NULL', others: undefined } : records,
        format,
        request,
        own.paths,
      );
    },
    *sample() {
      return found.map(({ name, type }) => ({ name, kinds: [type] }));
    },
  };
}
