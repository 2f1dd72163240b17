/** COPY INTO VOLUME: writes a query's rows to one new file, in a form that COPY INTO reads back unchanged. */
import { randomUUID } from 'node:crypto';
import { rm, stat } from 'node:fs/promises';
import { join } from 'node:path';
import { quoteName, quoteText } from '../../../parser/quote.ts';
import { JSONB, readType } from '../../../parser/syntax/types.ts';
import type { Option } from '../../../parser/tree/clauses.ts';
import type { Unload } from '../../../parser/tree/copy.ts';
import type { TypedColumn } from '../../../parser/tree/query.ts';
import { volumeNamed } from '../../../planner/catalog/names.ts';
import { Options } from '../../../planner/catalog/options.ts';
import { unescaped } from '../../../planner/loads/format-options.ts';
import { asInput } from '../../../planner/loads/input-text.ts';
import { checkDistinct } from '../../../planner/writes/columns.ts';
import type { Connectors } from '../../../storage/connectors/connectors.ts';
import { stagingPath } from '../../../storage/engine/engine.ts';
import type { Completion, StatementContext } from '../../execution/context.ts';
import { resultOf } from '../../execution/result-rows.ts';
import { printerFor } from '../../execution/scans/scans.ts';

export const UNLOAD_COLUMNS = { file: 'VARCHAR', rows_unloaded: 'BIGINT', size: 'BIGINT' };

const CSV = ['header', 'sep', 'nullvalue'] as const;
const SUFFIXES = { gzip: '.gz', zstd: '.zst', none: '' };

function outputFile(
  given: readonly Option[],
  { notice }: StatementContext,
): { type: 'csv' | 'json' | 'parquet'; name: string; settings: string } {
  const rules = {
    known: ['type', 'compression', 'filename_prefix', ...CSV],
    aliases: { delimiter: 'sep', field_delimiter: 'sep' },
  } as const;
  const options = new Options<(typeof rules.known)[number]>(given, rules, notice);
  const type = options.choice('type', ['csv', 'json', 'parquet']) ?? 'csv';
  const misplaced = CSV.find((name) => type !== 'csv' && options.text(name) !== undefined);
  if (misplaced) throw options.invalid(misplaced, 'is only for CSV');
  const compression = options.choice('compression', ['gzip', 'zstd', 'none']) ?? (type === 'parquet' ? 'zstd' : 'none');
  const prefix = options.text('filename_prefix') ?? 'part';
  if (!/^[\p{L}\d][\p{L}\d_.=-]{0,99}$/u.test(prefix))
    throw options.invalid('filename_prefix', 'may hold only letters, digits, dots, dashes and underscores');
  const csv = `, HEADER ${options.boolean('header') ?? true}, DELIMITER ${quoteText(unescaped(options.text('sep') ?? ','))}, NULL ${quoteText(options.text('nullvalue') ?? '')}`;
  return {
    type,
    name: `${prefix}-${new Date().toISOString().replace(/[-:.]/g, '')}-${randomUUID().slice(0, 8)}.${type}${type === 'parquet' ? '' : SUFFIXES[compression]}`,
    settings: `FORMAT ${type}, COMPRESSION ${quoteText(compression === 'none' ? 'uncompressed' : compression)}${type === 'csv' ? csv : ''}`,
  };
}

/** The loader cannot read DuckDB's text for bytes and lists, and Parquet would store a HUGEINT as a double. */
function outputValue({ name, type }: TypedColumn, format: string): string {
  const value = quoteName(name);
  if (type === JSONB) return `CAST(${asInput(value, type)} AS JSON)`;
  if (format === 'parquet') return type.endsWith('HUGEINT') ? `CAST(${value} AS DECIMAL(38,0))` : value;
  return type === 'BLOB' || (format === 'csv' && readType(type).kind !== 'scalar') ? asInput(value, type) : value;
}

/** The file appears at once, whatever becomes of the transaction. Like a SELECT, it consumes no stream. */
export async function unload(
  context: StatementContext,
  statement: Unload,
  connectors: Connectors,
): Promise<Completion> {
  const { transaction } = context;
  const { type, name, settings } = outputFile(statement.options, context);
  await transaction.start();
  const { catalog } = transaction;
  const { volume, folder } = volumeNamed(context.names(catalog), statement, 'WRITE');
  const binder = context.binder(catalog);
  const query = await binder.query(statement.query);
  const columns = await binder.columnsOf(query);
  checkDistinct(columns);
  const print = await printerFor(transaction, binder.sources, [query]);
  const local = join(stagingPath(connectors.folders.dataDir), randomUUID());
  const target = await connectors.files(catalog, volume, { folder, recursive: false });
  try {
    const values = columns.map((column) => `${outputValue(column, type)} AS ${quoteName(column.name)}`).join(', ');
    const count = await transaction.run(
      `COPY (SELECT ${values} FROM (${print(query)})) TO ${quoteText(local)} (${settings})`,
    );
    const { size } = await stat(local);
    await target.put(name, local, transaction.signal);
    return { tag: `COPY ${count}`, rows: resultOf(UNLOAD_COLUMNS, [[target.url + name, count, size]]) };
  } finally {
    target.close();
    await rm(local, { force: true });
  }
}
