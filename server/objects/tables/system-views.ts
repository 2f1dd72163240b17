/** The `sys` views of tables and their columns, which show views and streams too. */

import { displayType } from '../../../parser/syntax/types.ts';
import { streamColumns } from '../../../planner/relations/streams.ts';
import { isStored, visibleColumns } from '../../../storage/catalog/catalog.ts';
import type { CatalogObject, Column } from '../../../storage/catalog/objects.ts';
import { DEFAULT_RETENTION_DAYS } from '../../../storage/retention.ts';
import { listView, NAME, PROVENANCE, SCHEMA_NAME, type ViewContext, visible } from '../system-view.ts';

export const tables = listView((context) => visible(context, 'table', 'view', 'dynamic table'), {
  schema_name: SCHEMA_NAME,
  table_name: NAME,
  is_view: ['BOOLEAN', (table) => table.kind === 'view'],
  is_dynamic: ['BOOLEAN', (table) => table.kind === 'dynamic table'],
  data_retention_days: [
    'DOUBLE',
    (table) =>
      table.kind === 'view' ? null : (table.retentionDays ?? (table.kind === 'table' ? DEFAULT_RETENTION_DAYS : null)),
  ],
  definition: ['VARCHAR', (table) => (table.kind === 'table' ? null : table.query.text)],
  ...PROVENANCE,
});

function allColumns(context: ViewContext): { owner: CatalogObject; column: Partial<Column>; ordinal: number }[] {
  const { catalog } = context;
  return visible(context, 'table', 'view', 'dynamic table', 'stream').flatMap((owner) => {
    const columns =
      owner.kind === 'stream'
        ? streamColumns(visibleColumns(catalog.stored(owner.tableId)).map(({ name, type }) => ({ name, type })))
        : owner.columns;
    return columns.map((column, i) => ({ owner, column, ordinal: i + 1 }));
  });
}

export const columns = listView(allColumns, {
  schema_name: ['VARCHAR', ({ owner }, { catalog }) => catalog.schemaName(owner)],
  table_name: ['VARCHAR', ({ owner }) => owner.name],
  ordinal: ['INTEGER', ({ ordinal }) => ordinal],
  column_name: ['VARCHAR', ({ column }) => column.name],
  data_type: ['VARCHAR', ({ column }) => column.type && displayType(column.type)],
  is_nullable: ['BOOLEAN', ({ column }) => !column.notNull],
  is_key: ['BOOLEAN', ({ owner, column }) => isStored(owner) && owner.key.some((id) => id === column.id)],
  column_default: ['VARCHAR', ({ column }) => column.default],
  comment: ['VARCHAR', ({ column }) => column.comment],
});
