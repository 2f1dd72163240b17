/** Reads staged Parquet files as a load's input, and handles the column types that DuckDB lacks or alters. */
import { MAX_PRECISION, printType, readType } from '../../../parser/syntax/types.ts';
import { hasNanoseconds } from '../../../planner/loads/instants.ts';
import type { SourceColumn } from '../../../planner/loads/records.ts';
import type { Column, Format } from '../../../storage/catalog/objects.ts';
import { pathList } from '../../../storage/formats/csv.ts';
import { nameFinder } from '../../../storage/formats/field-names.ts';
import { badFile } from '../../../storage/formats/staging.ts';
import type { Transaction } from '../../../storage/transactions/transaction.ts';
import { type FileOrigins, type LoadInput, typedInput } from '../loader/inputs.ts';

/** Matches a quoted name, or a DuckDB type that Penstock lacks. A geometry is read as its well-known text. */
const FOREIGN = /"(?:[^"]|"")*"|\b(TIMESTAMPTZ_NS|GEOMETRY(?:\('(?:[^']|'')*'\))?)(?=$|[,)[])/g;

/** By file, a text that is equal for files whose columns have the same names and types. */
export async function parquetSchemas(
  transaction: Transaction,
  staged: readonly string[],
): Promise<Map<unknown, unknown>> {
  const rows =
    await transaction.rows(`SELECT file_name, md5(CAST(list((name, type, type_length, num_children, converted_type, scale, "precision", logical_type, duckdb_type) ORDER BY column_id) AS VARCHAR)) AS schema
    FROM parquet_schema(${pathList(staged)}) GROUP BY 1`);
  return new Map(rows.map((row) => [row.file_name, row.schema]));
}

interface ParquetColumn extends SourceColumn {
  /** For a column with zoned nanosecond timestamps, the type that keeps their nanoseconds, in UTC. */
  readonly finerType?: string;
}

function foundColumn(name: string, engineType: string): ParquetColumn {
  const nearest = (timestampType: string): string =>
    engineType.replace(FOREIGN, (all, foreign?: string) =>
      foreign ? (foreign === 'TIMESTAMPTZ_NS' ? timestampType : 'VARCHAR') : all,
    );
  const [type, finer] = [nearest('TIMESTAMPTZ'), nearest('TIMESTAMP_NS')];
  return {
    name,
    type: printType(readType(type)),
    isForeign: type !== engineType,
    finerType: finer === type ? undefined : printType(readType(finer)),
  };
}

/**
 * SQL for a column's value. The engine's cast would round nanoseconds, where every other format drops them, so they are
 * dropped beforehand for a declared timestamp. Any other target reads the value's text.
 */
function valueFor(value: string, { type, finerType }: ParquetColumn, target: Column | undefined): string {
  if (!finerType || type !== 'TIMESTAMPTZ' || !target || target.inferred || !/^TIMESTAMP(TZ)?$/.test(target.type))
    return value;
  const count = `epoch_ns(${value})`;
  const microseconds = `${count} // 1000 - CAST(${count} % 1000 < 0 AS BIGINT)`;
  return `CASE WHEN isfinite(CAST(${value} AS TIMESTAMP_NS)) THEN make_timestamptz(${microseconds}) ELSE CAST(${value} AS TIMESTAMPTZ) END`;
}

/** SQL for whether any value of a column needs its finer type. */
function needsFinerType(value: string, { type }: ParquetColumn): string {
  return `bool_or(${type === 'TIMESTAMPTZ' ? `epoch_ns(${value}) % 1000 <> 0` : hasNanoseconds(`CAST(${value} AS VARCHAR)`)})`;
}

/** The indexes of the columns that hold a decimal too wide for the engine, which would read it as a double. */
async function tooWide(transaction: Transaction, staged: string): Promise<Set<number>> {
  const [, ...nodes] = await transaction.rows(
    `SELECT coalesce(num_children, 0) AS children, "precision" AS digits FROM parquet_schema(${pathList([staged])}) ORDER BY column_id`,
  );
  const wide = new Set<number>();
  let [column, pending] = [-1, 0];
  // The nodes are in depth-first order, so a column starts wherever none is pending.
  for (const { children, digits } of nodes) {
    if (pending === 0) [column, pending] = [column + 1, 1];
    pending += Number(children) - 1;
    if (Number(digits) > MAX_PRECISION) wide.add(column);
  }
  return wide;
}

/** The files must share a schema. With `lingers` they stay staged, so their rows are read again and not copied. */
export async function parquetInput(
  transaction: Transaction,
  staged: readonly string[],
  format: Format,
  lingers: boolean,
  paths: FileOrigins,
): Promise<LoadInput> {
  const scan = `read_parquet(${pathList(staged)}, hive_partitioning = false)`;
  const found = (await transaction.rows(`DESCRIBE FROM ${scan}`)).map((row) =>
    foundColumn(String(row.column_name), String(row.column_type)),
  );
  const wide = found.some(({ type }) => type.includes('DOUBLE'))
    ? await tooWide(transaction, staged[0] ?? '')
    : new Set();
  const file = `${scan} AS file(${found.map((_, i) => `f${i}`).join(', ')})`;
  return {
    *sample() {
      const tests = found.flatMap((column, i) =>
        column.finerType ? `${needsFinerType(`f${i}`, column)} AS f${i}` : [],
      );
      const [needs] = tests.length > 0 ? yield `SELECT ${tests.join(', ')} FROM ${file}` : [];
      return found.map(({ name, type, finerType = type }, i) => ({
        name,
        kinds: [needs?.[`f${i}`] ? finerType : type],
      }));
    },
    convert(request) {
      const find = nameFinder(request.shape);
      const targetOf = (name: string): Column | undefined => request.shape.filled[find(name) ?? -1];
      const altered = found.find(({ name, type }, i) => {
        const column = wide.has(i) ? targetOf(name) : undefined;
        return column && (column.inferred || column.type !== type);
      });
      if (altered)
        throw badFile(
          `column "${altered.name}" of the file has a decimal of more than ${MAX_PRECISION} digits, which cannot be read exactly`,
          `Write it with at most ${MAX_PRECISION} digits or as a string, or declare it double precision to have it rounded.`,
        );
      const values = found.map((column, i) => `${valueFor(`f${i}`, column, targetOf(column.name))} AS f${i}`);
      return typedInput(
        `SELECT file_index AS part, ${lingers ? 'file_row_number AS place, ' : ''}${values.join(', ')} FROM ${file}`,
        found,
        { ...format, type: 'parquet' },
        { place: lingers ? 'CAST(part AS BIGINT) << 40 | place' : undefined, paths },
      ).convert(request);
    },
  };
}
