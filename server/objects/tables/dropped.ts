/** The dropped tables that UNDROP brings back. */

import { SqlError } from '../../../parser/error.ts';
import { creationTarget, schemasInPath, splitName } from '../../../planner/catalog/names.ts';
import { ADMINISTRATOR, type Catalog, indexesOf, isDirectory, isFork } from '../../../storage/catalog/catalog.ts';
import type { Table } from '../../../storage/catalog/objects.ts';
import { dropTables } from '../../../storage/layout/layout.ts';
import { retentionMs } from '../../../storage/retention.ts';
import { redefining, type Transaction } from '../../../storage/transactions/transaction.ts';
import type { Completion } from '../../execution/context.ts';
import { tablesOf } from '../ddl/dependents.ts';
import { withComment } from '../ddl/options.ts';
import { quiescePublishing } from '../iceberg/publishing.ts';
import type { DdlContext, ObjectType, StatementOf } from '../object-type.ts';
import { listView, timeOf, visible } from '../system-view.ts';
import { setMirroring } from './constraints.ts';
import { withFreeIndexNames } from './index-names.ts';

/** A dropped table's rows are kept for its retention period, for UNDROP. `before` is the catalog that still had it. */
export async function discardRows(
  transaction: Transaction,
  before: Catalog,
  table: Table,
  purge: boolean,
): Promise<void> {
  const isKept =
    !purge &&
    retentionMs(table) > 0 &&
    !before.temporaryHome(table) &&
    !isDirectory(table) &&
    !isFork(table) &&
    transaction.snapshot.catalog.find(table.id);
  if (!isKept) return void (await transaction.run(dropTables(table)));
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
export async function undrop(context: DdlContext, { name: written }: StatementOf<'undrop'>): Promise<Completion> {
  const { transaction, names: namesIn, typeOf, notice } = context;
  const { dropped, table, stopped } = await transaction.prepare((catalog) => {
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
    const { schemaId } = creationTarget(names, { name: { path: [dropped.schemaName, name], at: written.at } }, 'table');
    if (catalog.named('relation', schemaId, name) ?? catalog.indexedBy(schemaId, name))
      throw new SqlError('duplicate_table', `relation "${name}" already exists`, {
        at: written.at,
        hint: 'Rename it, and then undrop the old one.',
      });
    const table = withFreeIndexNames(catalog, {
      ...names.access.requireOwner(dropped.table),
      schemaId,
      modifiedAt: Date.now(),
    });
    // The objects that DROP ... FORCE left stopped depend on the table again, and resume.
    const stopped = catalog.objects.filter((object) => {
      const use = typeOf(object).survivesForce && typeOf(object).uses?.(object);
      return use && tablesOf(use).includes(table.id);
    });
    return { dropped, table, stopped, locks: [dropped, table, ...stopped].map(redefining) };
  });
  for (const [i, { name }] of indexesOf(dropped.table).entries())
    if (table.indexes?.[i]?.name !== name)
      notice(`index "${name}" is now "${table.indexes?.[i]?.name}", as its name was taken`);
  transaction.define(dropped.id, undefined);
  transaction.define(table.id, table);
  for (const each of stopped) transaction.define(each.id, { ...each, dependsOn: [...each.dependsOn, table.id] });
  if (table.mirror && !stopped.some(({ id }) => id === table.mirror?.pipeId))
    await setMirroring(context, table, undefined);
  return { tag: 'UNDROP TABLE' };
}

const droppedTables = listView(
  (context) =>
    visible(context, 'dropped table').filter(({ createdAt, table }) => createdAt + retentionMs(table) > Date.now()),
  {
    schema_name: ['VARCHAR', ({ schemaName }) => schemaName],
    table_name: ['VARCHAR', ({ table }) => table.name],
    created_time: ['TIMESTAMPTZ', ({ table }) => timeOf(table.createdAt)],
    dropped_time: ['TIMESTAMPTZ', ({ createdAt }) => timeOf(createdAt)],
    kept_until: ['TIMESTAMPTZ', ({ createdAt, table }) => timeOf(createdAt + retentionMs(table))],
  },
);

export const droppedTableType: ObjectType<'dropped table'> = {
  create: undefined,
  setOptions: withComment,
  suspend: undefined,
  definition: undefined,
  listing: {
    from: `(SELECT schema_name, table_name, created_time FROM sys.tables WHERE NOT is_view UNION ALL BY NAME FROM sys.dropped_tables)`,
    name: 'table_name',
    show: '*',
    order: 'schema_name, table_name, created_time',
  },
  views: { dropped_tables: droppedTables },
  nodes: undefined,
  uses: undefined,
  runsAsOwner: false,
  background: {
    jobs: () => [],
    async quiesce(object, transaction) {
      return { object: { ...object, table: (await quiescePublishing(object.table, transaction)).object } };
    },
  },
};
