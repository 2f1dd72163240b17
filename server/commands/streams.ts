import { SqlError, unsupported } from '../../parser/error.ts';
import type { CreateStream } from '../../parser/statement.ts';
import { resolve } from '../../planner/names.ts';
import { Options } from '../../planner/options.ts';
import { CHANGE_COLUMNS } from '../../planner/streams.ts';
import { currentPosition } from '../../storage/commit-log.ts';
import type { Call, Completion } from './call.ts';
import { create, stillNeeded } from './create.ts';

export async function createStream(call: Call, statement: CreateStream): Promise<Completion> {
  const options = new Options(
    statement.options,
    { known: ['table_stream_mode', 'show_initial_rows', 'comment'], missing: ['key'] },
    call.notice,
  );
  const mode = options.choice('table_stream_mode', ['STANDARD', 'APPEND_ONLY']) ?? 'STANDARD';
  if (options.boolean('show_initial_rows'))
    throw unsupported('SHOW_INITIAL_ROWS', {
      hint: "Copy the table's rows in the transaction that creates the stream.",
    });
  const created = await create(call, statement, 'stream', (catalog, place, replaced) => {
    const names = call.names(catalog);
    const table = names.rights.require(resolve(names, statement.table, 'table', 'dynamic table'), 'SELECT');
    const clash = table.columns.find((column) => CHANGE_COLUMNS.some(({ name }) => name === column.name.toLowerCase()));
    if (clash) {
      throw new SqlError(
        'duplicate_column',
        `column "${clash.name}" of ${catalog.fullName(table)} has the name of a stream's own column`,
        { at: statement.table.at },
      );
    }
    const readers = replaced && replaced.tableId !== table.id ? catalog.dependents(replaced.id) : [];
    if (readers.length > 0)
      throw stillNeeded(catalog, `move stream ${place.name} to another table`, readers, 'Drop those first.');
    return {
      object: {
        kind: 'stream',
        ...place,
        comment: options.text('comment'),
        tableId: table.id,
        mode,
        dependsOn: [table.id],
      } as const,
      table,
    };
  });
  if (created)
    call.transaction.setPosition(created.object.id, {
      kind: 'stream',
      feed: currentPosition(call.transaction, created.table),
    });
  return { tag: 'CREATE TABLE STREAM' };
}
