import { displayName, quoteText } from '../../../parser/quote.ts';
import { displayType } from '../../../parser/syntax/types.ts';
import { refuseMirrored } from '../../../planner/catalog/names.ts';
import { type Catalog, columnById, keyConstraints } from '../../../storage/catalog/catalog.ts';
import { checkSameShape, forkOf } from '../../../storage/catalog/forks.ts';
import type { Column, StoredTable, Table } from '../../../storage/catalog/objects.ts';
import type { Connectors } from '../../../storage/connectors/connectors.ts';
import type { Store } from '../../../storage/transactions/store.ts';
import { commentText, indexesText } from '../ddl/definition-text.ts';
import { formatProperties, withFormat } from '../iceberg/properties.ts';
import { publishingJobs, quiescePublishing, tableNodes } from '../iceberg/publishing.ts';
import { filesOf, icebergTables, snapshotsOf } from '../iceberg/system-views.ts';
import type { ObjectType } from '../object-type.ts';
import { alteredColumns, isColumnChange, withPastNulls } from './columns.ts';
import { createTable, ownProperties } from './commands.ts';
import { addConstraint, dropConstraint } from './constraints.ts';
import { discardRows } from './dropped.ts';
import { historyOf } from './history.ts';
import { columns, tables } from './system-views.ts';

function columnText({ name, type, notNull, default: fallback, numbering }: Column): string {
  if (numbering?.form === 'serial') return `${displayName(name)} ${type.toLowerCase().replace(/int(eger)?/, 'serial')}`;
  const rule = numbering
    ? ` GENERATED ${numbering.form.toUpperCase()} AS IDENTITY (START ${numbering.origin} INCREMENT ${numbering.step})`
    : `${notNull ? ' NOT NULL' : ''}${fallback ? ` DEFAULT ${fallback}` : ''}`;
  return `${displayName(name)} ${displayType(type)}${rule}`;
}

function constraintTexts(table: Table): string[] {
  const named = (name: string): string => (name === `${table.name}_pkey` ? '' : `CONSTRAINT ${displayName(name)} `);
  const keys = keyConstraints(table).map(({ name, columnIds }, i) => {
    const columns = columnIds.map((id) => displayName(columnById(table, id).name));
    return `${named(name)}${i === 0 && table.key.length > 0 ? 'PRIMARY KEY' : 'UNIQUE'} (${columns.join(', ')})`;
  });
  return [...keys, ...(table.checks ?? []).map(({ name, text }) => `${named(name)}CHECK (${text})`)];
}

/** The comment and the properties of a table or a dynamic table. */
export function propertiesText(table: StoredTable, catalog: Catalog, own: object = {}): string {
  const all = { data_retention_days: table.retentionDays, ...own, ...formatProperties(catalog, table) };
  const given = Object.entries(all).flatMap(([key, value]) =>
    value === undefined ? [] : `'${key}' = ${quoteText(String(value))}`,
  );
  return commentText(table) + (given.length > 0 ? ` PROPERTIES (${given.join(', ')})` : '');
}

export function tableType(store: Store, connectors: Connectors): ObjectType<'table'> {
  return {
    create: createTable,
    setOptions(context, table, options) {
      const changed = { ...table, ...ownProperties(options, context, table) };
      return withFormat(context, context.transaction.catalog, changed, options, table);
    },
    unsettable: {
      data_retention_days: 'retentionDays',
      schema_evolution: 'evolves',
      reject_retention_days: 'rejectRetentionDays',
    },
    alter(context, table, alteration) {
      refuseMirrored(context.transaction.catalog, table, 'alter');
      if (alteration.kind === 'add constraint') return addConstraint(context, table, alteration.constraint);
      if (alteration.kind === 'drop constraint')
        return dropConstraint(context, table, alteration.name.name, alteration.lenient);
      return isColumnChange(alteration) ? alteredColumns(context, table, alteration) : undefined;
    },
    altered({ transaction }, before, after) {
      const table = withPastNulls(before, after);
      checkSameShape(transaction.catalog, before, table);
      for (const { id, fork } of transaction.catalog.forks(table.id))
        transaction.define(id, forkOf(table, fork.branchId, id));
      return table;
    },
    suspend: undefined,
    dropped: ({ transaction }, table, { before, purge }) => discardRows(transaction, before, table, purge),
    definition(table, catalog) {
      const parts = [
        ...table.columns.map((column) => columnText(column) + commentText(column)),
        ...constraintTexts(table),
      ];
      const own = { schema_evolution: table.evolves, reject_retention_days: table.rejectRetentionDays };
      return `CREATE TABLE ${catalog.sqlName(table)} (${parts.join(', ')})${propertiesText(table, catalog, own)}${indexesText(table, catalog)}`;
    },
    listing: {
      from: 'sys.tables',
      name: 'table_name',
      show: 'schema_name, table_name, is_view, is_dynamic',
      facts: 'data_retention_days',
    },
    views: {
      tables,
      columns,
      iceberg_tables: icebergTables,
      iceberg_snapshots: snapshotsOf(),
      iceberg_files: filesOf(),
    },
    functions: {
      table_history: { kind: 'table', maxArguments: 1, view: (table) => historyOf(table ?? { id: 0, owner: '' }) },
      table_snapshot: { kind: 'table', maxArguments: 1, view: (table) => snapshotsOf(table ?? { id: 0 }) },
      table_files: { kind: 'table', maxArguments: 1, view: (table) => filesOf(table ?? { id: 0 }) },
    },
    nodes: tableNodes,
    uses: undefined,
    runsAsOwner: false,
    background: {
      jobs: (table, catalog) => publishingJobs(store, connectors, table, catalog),
      quiesce: quiescePublishing,
    },
  };
}
