/** Parses and prints PARTITIONED BY, and gives the SQL of Iceberg's partition transforms. */

import { SqlError } from '../../parser/error.ts';
import { displayName, quoteText, raise } from '../../parser/quote.ts';
import { Cursor } from '../../parser/syntax/cursor.ts';
import { tokenize } from '../../parser/syntax/lexer.ts';
import { columnById } from '../../storage/catalog/catalog.ts';
import type { IcebergLayout, Partitioning } from '../../storage/catalog/iceberg.ts';
import type { StoredTable } from '../../storage/catalog/objects.ts';
import { hashOfBytes, hashOfLong } from './murmur.ts';

const FIRST_FIELD_ID = 1000;
const FORMS = 'Write a column, year(c), month(c), day(c), hour(c), bucket(n, c) or truncate(n, c).';

function invalid(message: string, hint?: string): SqlError {
  return new SqlError('invalid_table_definition', message, { hint });
}

/** A width may stand before the column, as in Spark and Dremio, or after it, as in Trino. */
function parsePartition(cursor: Cursor): { name: string; transform: string } {
  const first = cursor.identifier();
  if (!cursor.accept('(')) return { name: first, transform: 'identity' };
  const word = first.replace(/s$/, '').replace('date', 'day');
  const hasWidth = word === 'bucket' || word === 'truncate';
  if (!hasWidth && !['identity', 'year', 'month', 'day', 'hour'].includes(word))
    throw invalid(`"${first}" is not a partition transform`, FORMS);
  let width = hasWidth && cursor.peek()?.kind === 'number' ? cursor.integer() : undefined;
  if (width !== undefined) cursor.expect(',');
  const name = cursor.identifier();
  if (hasWidth && width === undefined && cursor.accept(',')) width = cursor.integer();
  cursor.expect(')');
  if (hasWidth && !(width && width < 2 ** 31)) throw invalid(`${word} needs a positive number`, FORMS);
  return { name, transform: hasWidth ? `${word}[${width}]` : word };
}

export function readPartitions(text: string, { columns }: Pick<StoredTable, 'columns'>): Partitioning[] {
  const cursor = new Cursor(text, tokenize(text));
  let written: ReturnType<typeof parsePartition>[];
  try {
    written = cursor.done ? [] : cursor.list(() => parsePartition(cursor));
    cursor.expectEnd();
  } catch (error) {
    throw error instanceof SqlError ? invalid(`PARTITIONED BY: ${error.message}`, FORMS) : error;
  }
  const seen = new Set<string>();
  return written.map(({ name, transform }) => {
    const column = columns.find((each) => each.name === name);
    if (!column) throw new SqlError('undefined_column', `column "${name}" named in PARTITIONED BY does not exist`);
    const kind = `${name} ${transform.replace(/^(year|month|day|hour)$/, 'time').replace(/\[.*/, '')}`;
    if (seen.has(kind)) throw invalid(`column "${name}" is partitioned twice in the same way`);
    seen.add(kind);
    return { columnId: column.id, transform };
  });
}

export function partitionsText(table: StoredTable): string {
  const texts = (table.iceberg?.partitions ?? []).map(({ columnId, transform }) => {
    const [name, [word, width]] = [displayName(columnById(table, columnId).name), transform.split(/[[\]]/)];
    return word === 'identity' ? name : `${word}(${width ? `${width}, ` : ''}${name})`;
  });
  return texts.join(', ');
}

/** DuckDB gives NULL for an infinite time, which readers would prune. This gives the least or greatest number. */
function orEnd(sql: string, value: string, bits: number): string {
  const end = 2n ** BigInt(bits - 1) - 1n;
  return `coalesce(${sql}, CASE ${value} WHEN 'infinity' THEN ${end} WHEN '-infinity' THEN -${end} END)`;
}

/** A value as the number that Iceberg stores, for the types that have one. */
function numberOf(type: string, value: string): string | undefined {
  if (type === 'int' || type === 'long') return value;
  if (type === 'date') return `(${value} - DATE '1970-01-01')`;
  if (type === 'time') return `epoch_us(${value})`;
  if (type.startsWith('timestamp')) return orEnd(`epoch_us(${value})`, value, 64);
  return type.startsWith('decimal') ? `CAST(replace(CAST(${value} AS VARCHAR), '.', '') AS HUGEINT)` : undefined;
}

function hexOf(type: string, value: string): string | undefined {
  if (type === 'uuid') return `replace(CAST(${value} AS VARCHAR), '-', '')`;
  return type === 'string' || type === 'binary' ? `hex(${value})` : undefined;
}

/** Rounds down, below zero too. */
function multipleOf(width: number, value: string): string {
  return `(CAST(${value} AS HUGEINT) - ((CAST(${value} AS HUGEINT) % ${width}) + ${width}) % ${width})`;
}

/** Fails where rounding down leaves the type's range. Filters would miss such a value in any other partition. */
function fitting(type: string, multiple: string, value: string): string {
  if (type.startsWith('decimal')) return multiple;
  const message = `${value} || ${quoteText(` is too small for a truncate partition of Iceberg's ${type}`)}`;
  const least = -(2n ** (type === 'int' ? 31n : 63n));
  return `CASE WHEN ${multiple} < ${least} THEN ${raise('invalid_parameter_value', message)} ELSE ${multiple} END`;
}

/** The type of the result, and its SQL. Undefined where the transform does not apply. */
function transformed(transform: string, type: string, value: string): [type: string, sql: string | undefined] {
  const [word, digits] = transform.split(/[[\]]/);
  const [width, number, hex] = [Number(digits), numberOf(type, value), hexOf(type, value)];
  if (word === 'identity') return [type, type === 'string' || type === 'boolean' ? value : (number ?? hex)];
  if (word === 'truncate')
    return [
      type,
      type === 'string'
        ? `left(${value}, ${width})`
        : number && /^(int|long|decimal)/.test(type)
          ? fitting(type, multipleOf(width, number), number)
          : undefined,
    ];
  if (word === 'bucket') {
    const hash = hex
      ? hashOfBytes(hex)
      : number && !type.startsWith('decimal') && hashOfLong(`CAST(${number} AS BIGINT)`);
    return ['int', hash ? `CASE WHEN ${value} IS NOT NULL THEN (${hash} & 2147483647) % ${width} END` : undefined];
  }
  if (!type.startsWith('timestamp') && (type !== 'date' || word === 'hour')) return [type, undefined];
  const [utc, unit] = [`make_timestamp(epoch_us(${value}))`, word === 'day' ? 86_400_000_000 : 3_600_000_000];
  if (word === 'year') return ['int', orEnd(`year(${utc}) - 1970`, value, 32)];
  if (word === 'month') return ['int', orEnd(`(year(${utc}) - 1970) * 12 + month(${utc}) - 1`, value, 32)];
  const micros = `epoch_us(${value})`;
  const units = `(${micros} - ((${micros} % ${unit}) + ${unit}) % ${unit}) // ${unit}`;
  return [word === 'day' ? 'date' : 'int', orEnd(units, value, 32)];
}

/** `taken` has the names of the columns, which only an identity may share. */
export function partitionLayout(
  { field, sql: value }: IcebergLayout['columns'][number],
  transform: string,
  index: number,
  taken: readonly string[],
): IcebergLayout['partitions'][number] {
  const word = transform.replace(/\[.*/, '');
  const [type, sql] = typeof field.type === 'string' ? transformed(transform, field.type, value) : [];
  if (!type || !sql)
    throw invalid(
      `column "${field.name}" cannot be partitioned by ${word}, as it is ${typeof field.type === 'string' ? field.type : field.type.type} in Iceberg`,
    );
  let name = word === 'identity' ? field.name : `${field.name}_${word}`;
  while (word !== 'identity' && taken.includes(name)) name += '_';
  return { field: { 'source-id': field.id, 'field-id': FIRST_FIELD_ID + index, name, transform }, type, sql };
}
