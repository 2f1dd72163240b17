/** Loads a COPY FROM STDIN once the client has sent all of its data, through the same loader as files. */

import { link } from 'node:fs/promises';
import { dirname } from 'node:path';
import { type Condition, present, SqlError } from '../../parser/error.ts';
import type { CopyIn } from '../../parser/tree/copy.ts';
import { resolveTarget } from '../../planner/catalog/names.ts';
import type { RecordError } from '../../planner/loads/validate.ts';
import { namedColumns } from '../../planner/writes/columns.ts';
import type { Format } from '../../storage/catalog/objects.ts';
import type { Completion, StatementContext } from '../execution/context.ts';
import { readFiles } from './files/inputs.ts';
import { Loader } from './loader/loader.ts';

const CONDITIONS: readonly (readonly [start: string, Condition])[] = [
  ['null value', 'not_null_violation'],
  ['duplicate key', 'unique_violation'],
  ['new row', 'check_violation'],
  ['malformed', 'bad_copy_file_format'],
];

function copyError(table: string, { record, column, reason }: RecordError): SqlError {
  const condition = CONDITIONS.find(([start]) => reason.startsWith(start))?.[1] ?? 'invalid_text_representation';
  // The loader puts its advice after the value. That is cut off, as it mostly names options that this COPY lacks.
  const declaration = / cannot keep it: declare it ([^;]*)$/.exec(reason)?.[1];
  return new SqlError(
    declaration ? 'numeric_value_out_of_range' : condition,
    reason.replace(/^(invalid input for type .*?: ".*?"); .*$/s, '$1'),
    {
      detail: `COPY ${table}, line ${record}${column === undefined ? '' : `, column ${column}`}`,
      hint: declaration && `The column cannot keep it. Declare it ${declaration}.`,
    },
  );
}

export async function copyIn(
  { transaction, names, user, binder }: StatementContext,
  statement: CopyIn,
): Promise<Completion> {
  const { path, size } = present(statement.data);
  const table = resolveTarget(names(transaction.catalog), statement.table, 'INSERT');
  const format: Format = {
    type: 'csv',
    postgres: true,
    header: statement.format.header,
    separator: '\t',
    quote: '',
    escape: '',
    nullTexts: ['\\N'],
  };
  const fills = namedColumns(table, statement.columns).map(({ id, name }) => ({ id, field: name }));
  const loader = await Loader.open(transaction, { tableId: table.id, fills, format, onError: 'abort' }, user, binder);
  // Staging replaces a file rather than change it, so a link leaves the data whole for another attempt.
  const source = { url: '', fetch: (_: unknown, destination: string) => link(path, destination).then(() => true) };
  const files = size > 0 ? [{ path: 'STDIN', size, modifiedAt: 0, version: '', settled: true }] : [];
  const { groups, unreadable } = await readFiles(loader, source, files, { format, stagingDir: dirname(path) });
  if (unreadable[0]) throw new SqlError('bad_copy_file_format', unreadable[0].reason);
  await loader.begin();
  let count = 0;
  for (const { result } of groups) {
    await loader.write(result, async ({ parts }) => {
      const { first, loaded = 0 } = parts.get(0) ?? {};
      if (first) throw copyError(table.name, first);
      count += loaded;
    });
  }
  return { tag: `COPY ${count}` };
}
