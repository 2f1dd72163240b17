/** From the text of a COPY INTO to a load that can be run now or stored in a pipe. */
import { present, SqlError, unsupported } from '../../parser/error.ts';
import { printExpr } from '../../parser/printer.ts';
import type { CopyInto } from '../../parser/statement.ts';
import { mapInTurn } from '../../parser/walk.ts';
import { columnById } from '../../storage/catalog.ts';
import type { Column, Format, Load } from '../../storage/objects.ts';
import type { Binder } from '../binder.ts';
import { assigned, checkDistinct, fitted, namedColumns } from '../columns.ts';
import { type Names, resolveTarget } from '../names.ts';
import { Options } from '../options.ts';
import type { LoadTarget } from './load.ts';

type Notice = (message: string) => void;

const TEXT_OPTIONS = ['encoding', 'compression', 'timestampunit'] as const;
const FORMAT_OPTIONS = {
  csv: [...TEXT_OPTIONS, 'header', 'sep', 'delimiter', 'quote', 'escape', 'nullvalue', 'multiline'],
  json: TEXT_OPTIONS,
  parquet: ['timestampunit'],
  kafka: ['timestampunit'],
} as const;

/** Reads `\t` and octal codes such as `\001`, as the vendors' strings do. */
function control(text: string | undefined): string | undefined {
  return text
    ?.replace(/\\(t|[0-7]{1,3})/g, (_, code: string) => (code === 't' ? '\t' : String.fromCharCode(parseInt(code, 8))))
    .replaceAll('\0', '');
}

function readFormat(copy: CopyInto, notice: Notice): Format {
  const known = FORMAT_OPTIONS[copy.source.kind === 'kafka' ? 'kafka' : copy.format];
  const options = new Options<(typeof FORMAT_OPTIONS.csv)[number]>(
    copy.formatOptions,
    { known, missing: ['linesep', 'timezone', 'explodearray'] },
    notice,
  );
  const mark = (name: 'sep' | 'delimiter' | 'quote' | 'escape', least: number, most: number): string | undefined => {
    const value = control(options.text(name));
    const bytes = Buffer.byteLength(value ?? '');
    if (value !== undefined && (bytes < least || bytes > most || /[\r\n]/.test(value)))
      throw options.invalid(name, `takes ${least} to ${most} bytes, and no line break`);
    return value;
  };
  const encoding = options.text('encoding');
  try {
    new TextDecoder(encoding);
  } catch {
    throw options.invalid('encoding', 'names no known encoding');
  }
  // Both are always on: compression is told from a file's first bytes, and a quoted field may span lines.
  options.choice('compression', ['gzip', 'zstd', 'none']);
  if (options.boolean('multiline') === false) notice('a quoted CSV field may always span lines');
  const separator = mark('sep', 1, 4) ?? mark('delimiter', 1, 4);
  const quote = mark('quote', 0, 1);
  if (separator?.includes(quote || '"')) throw options.invalid('sep', 'cannot hold the quote character');
  return {
    type: copy.format,
    header: options.boolean('header'),
    separator,
    quote,
    escape: mark('escape', 0, 1),
    nullText: options.text('nullvalue'),
    encoding,
    epochUnit: options.choice('timestampunit', ['s', 'ms', 'us', 'ns']),
  };
}

/** The input's declared columns land by position. */
function declaredFields({ source }: CopyInto, columns: readonly Column[]): string[] | undefined {
  if (source.kind !== 'volume' || !source.columns) return undefined;
  checkDistinct(source.columns);
  if (source.columns.length !== columns.length) {
    const hint = "List the columns to fill after the table's name.";
    throw new SqlError(
      'syntax_error',
      `the volume declares ${source.columns.length} columns, and ${columns.length} are to be filled`,
      { hint, at: source.volume.at },
    );
  }
  return source.columns.map(({ name }) => name);
}

export function planCopy(
  names: Names,
  copy: CopyInto,
  defaultOnError: Load['onError'],
  notice: Notice,
): { load: Load; purge?: boolean } {
  const table = resolveTarget(names, copy.table);
  const columns = namedColumns(table, copy.columns);
  const isKafka = copy.source.kind === 'kafka';
  if (isKafka && copy.format !== 'json') throw unsupported(`READ_KAFKA ... USING ${copy.format.toUpperCase()}`);
  const options = new Options<'on_error' | 'purge'>(
    copy.options,
    { known: isKafka ? ['on_error'] : ['on_error', 'purge'] },
    notice,
  );
  const onError =
    options.choice('on_error', isKafka ? ['abort', 'continue'] : ['abort', 'skip_file', 'continue']) ?? defaultOnError;
  const fields = declaredFields(copy, columns);
  for (const [i, { name, type }] of (copy.source.kind === 'volume' ? (copy.source.columns ?? []) : []).entries()) {
    if (type && type !== columns[i]?.type)
      notice(`"${name}" is read as the type of column "${columns[i]?.name}", not as the type declared`);
  }
  return {
    load: {
      tableId: table.id,
      columnIds: columns.map((column) => column.id),
      fields,
      format: readFormat(copy, notice),
      onError,
    },
    purge: options.boolean('purge'),
  };
}

export async function loadTarget(binder: Binder, load: Load): Promise<LoadTarget> {
  const table = binder.context.catalog.get(load.tableId, 'table');
  const columns = load.columnIds.map((id) => columnById(table, id));
  const defaults = await mapInTurn(table.columns, async (column) =>
    fitted(column, printExpr(await binder.expr(await assigned(column)))),
  );
  const names = load.fields ?? columns.map((column) => column.name);
  return {
    table,
    load,
    columns,
    names,
    defaults: new Map(table.columns.map((column, i) => [column.id, present(defaults[i])])),
  };
}
