/** The dropped tables that UNDROP brings back. */

import { SqlError } from '../../../parser/error.ts';
import type { Statement } from '../../../parser/tree/statement.ts';
import { placeOf, schemasInPath, splitName } from '../../../planner/catalog/names.ts';
import { ADMINISTRATOR, type Catalog, isDirectory, isFork } from '../../../storage/catalog/catalog.ts';
import type { StoredTable } from '../../../storage/catalog/objects.ts';
import { dropTables } from '../../../storage/layout/layout.ts';
import { retentionMs } from '../../../storage/retention.ts';
import { redefining, type Transaction } from '../../../storage/transactions/transaction.ts';
import type { Completion, StatementContext } from '../../execution/context.ts';
import { listView, timeOf, visible } from '../system-view.ts';

/** A table that keeps history keeps its rows as long again after it is dropped. `before` is the catalog that still had it. */
export async function discardRows(
  transaction: Transaction,
  before: Catalog,
  table: StoredTable,
  purge: boolean,
): Promise<void> {
  const isKept =
    !purge &&
    retentionMs(table) > 0 &&
    !before.temporaryHome(table) &&
    !isDirectory(table) &&
    !isFork(table) &&
    transaction.snapshot.catalog.find(table.id);
  if (table.kind !== 'table' || !isKept) return void (await transaction.run(dropTables(table)));
  const [id, now] = [await transaction.newObjectId(), Date.now()];
  const schemaName = before.schemaName(table) ?? '';
  transaction.define(id, {
    kind: 'dropped table',
    id,
    name: String(id),
    owner: ADMINISTRATOR,
    createdAt: now,
    modifiedAt: now,
    dependsOn: [],
    table,
    schemaName,
  });
}

/** Of several tables that had the name, the last to be dropped comes back. */
export async function undrop(
  { transaction, names: namesIn }: StatementContext,
  { name: written }: Extract<Statement, { kind: 'undrop' }>,
): Promise<Completion> {
  const { dropped, table, pipes } = await transaction.prepare((catalog) => {
    const names = namesIn(catalog);
    const { schema, name } = splitName(written);
    const kept = catalog
      .all('dropped table')
      .filter(({ table, createdAt }) => table.name === name && createdAt + retentionMs(table) > Date.now());
    const [dropped] = (schema === undefined ? schemasInPath(names).map((each) => each.name) : [schema]).flatMap(
      (home) => kept.filter(({ schemaName }) => schemaName === home).sort((a, b) => b.id - a.id),
    );
    if (!dropped)
      throw new SqlError('undefined_table', `no table "${written.path.join('.')}" was dropped within its retention`, {
        at: written.at,
        hint: 'SHOW TABLES HISTORY lists those that were.',
      });
    const { schemaId } = placeOf(names, { name: { path: [dropped.schemaName, name], at: written.at } }, 'table');
    if (catalog.named('relation', schemaId, name))
      throw new SqlError('duplicate_table', `relation "${name}" already exists`, {
        at: written.at,
        hint: 'Rename it, and then undrop the old one.',
      });
    const table = { ...names.access.requireOwner(dropped.table), schemaId, modifiedAt: Date.now() };
    // Pipes that DROP ... FORCE left stopped go on.
    const pipes = catalog
      .all('pipe')
      .filter(({ load }) =>
        [load.tableId, ...(load.transform?.query.bindings ?? []).map(({ id }) => id)].includes(table.id),
      );
    return { dropped, table, pipes, locks: [dropped, table, ...pipes].map(redefining) };
  });
  transaction.define(dropped.id, undefined);
  transaction.define(table.id, table);
  for (const pipe of pipes) transaction.define(pipe.id, { ...pipe, dependsOn: [...pipe.dependsOn, table.id] });
  return { tag: 'UNDROP TABLE' };
}

export const droppedTables = listView(
  (observed) =>
    visible(observed, 'dropped table').filter(({ createdAt, table }) => createdAt + retentionMs(table) > Date.now()),
  {
    schema_name: ['VARCHAR', ({ schemaName }) => schemaName],
    table_name: ['VARCHAR', ({ table }) => table.name],
    created_time: ['TIMESTAMPTZ', ({ table }) => timeOf(table.createdAt)],
    dropped_time: ['TIMESTAMPTZ', ({ createdAt }) => timeOf(createdAt)],
    kept_until: ['TIMESTAMPTZ', ({ createdAt, table }) => timeOf(createdAt + retentionMs(table))],
  },
);
