/** A table's columns as Iceberg fields. */
import { SqlError } from '../../parser/error.ts';
import { quoteName } from '../../parser/quote.ts';
import { displayType, JSONB, JSONB_FIELD, printType, readType, type SqlType } from '../../parser/syntax/types.ts';
import type { FieldType, IcebergLayout, Publication } from '../../storage/catalog/iceberg.ts';
import type { Column, StoredTable } from '../../storage/catalog/objects.ts';
import { columnName } from '../../storage/layout/layout.ts';
import { partitionLayout } from './partitions.ts';

/** For each Iceberg type: first the DuckDB type that is written as it, then the others that it holds losslessly. */
const SCALARS = {
  boolean: 'BOOLEAN',
  int: 'INTEGER TINYINT SMALLINT UTINYINT USMALLINT',
  long: 'BIGINT UINTEGER',
  'decimal(20, 0)': 'DECIMAL(20,0) UBIGINT',
  'decimal(38, 0)': 'DECIMAL(38,0) HUGEINT UHUGEINT',
  float: 'FLOAT',
  double: 'DOUBLE',
  date: 'DATE',
  time: 'TIME',
  timestamp: 'TIMESTAMP TIMESTAMP_S TIMESTAMP_MS',
  timestamptz: 'TIMESTAMPTZ',
  string: 'VARCHAR JSON ENUM',
  uuid: 'UUID',
  binary: 'BLOB',
};

interface TypeMapping {
  readonly iceberg: FieldType;
  readonly written: string;
}

/** `next` gives out the ids of nested fields. */
function mapped(column: Column, type: SqlType, next: () => number): TypeMapping {
  const inner = (part: SqlType): TypeMapping => mapped(column, part, next);
  if (type.kind === 'list') {
    const [id, { iceberg, written }] = [next(), inner(type.element)];
    return {
      iceberg: { type: 'list', 'element-id': id, element: iceberg, 'element-required': false },
      written: `${written}[]`,
    };
  }
  if (type.kind === 'map') {
    const [ids, key, value] = [{ 'key-id': next(), 'value-id': next() }, inner(type.key), inner(type.value)];
    return {
      iceberg: { type: 'map', ...ids, key: key.iceberg, value: value.iceberg, 'value-required': false },
      written: `MAP(${key.written}, ${value.written})`,
    };
  }
  if (type.kind === 'struct') {
    const parts = type.fields.map(({ name, type }) => ({ id: next(), name, ...inner(type) }));
    return {
      iceberg: {
        type: 'struct',
        fields: parts.map(({ id, name, iceberg }) => ({ id, name, required: false, type: iceberg })),
      },
      written: `STRUCT(${parts.map(({ name, written }) => `${quoteName(name)} ${written}`).join(', ')})`,
    };
  }
  if (type.kind === 'scalar' && type.name === 'DECIMAL')
    return { iceberg: `decimal(${type.modifiers.join(', ')})`, written: printType(type) };
  const [iceberg, names] =
    Object.entries(SCALARS).find(([, each]) => type.kind === 'scalar' && each.split(' ').includes(type.name)) ?? [];
  if (iceberg && names) return { iceberg, written: names.replace(/ .*/, '') };
  throw new SqlError(
    'feature_not_supported',
    `column "${column.name}" cannot be in an Iceberg table: Iceberg has no type for ${displayType(printType(type))}`,
    {
      hint: 'Store it as text or as a number.',
    },
  );
}

/** A field is required only if no version that a snapshot or branch may show has NULLs, as readers skip them. */
function columnLayout(column: Column, next: () => number): IcebergLayout['columns'][number] {
  const isJsonb = column.type === JSONB;
  const id = next();
  const { iceberg, written } = mapped(column, readType(isJsonb ? 'JSON' : column.type), next);
  const required = column.notNull === true && !column.hasPastNulls;
  return {
    field: { id, name: column.name, required, type: iceberg, doc: column.comment },
    sql: `CAST(${columnName(column)}${isJsonb ? `.${quoteName(JSONB_FIELD)}` : ''} AS ${written})`,
  };
}

type FieldIds = Pick<Publication, 'fieldIds' | 'lastFieldId'>;

/** A column keeps its field ids for good, and a retyped one counts as new. This fails for a table that Iceberg cannot hold. */
export function fileLayout(
  table: Pick<StoredTable, 'columns' | 'iceberg'>,
  known: FieldIds = { fieldIds: {}, lastFieldId: 0 },
): IcebergLayout & FieldIds {
  const fieldIds: Record<string, number> = {};
  let { lastFieldId } = known;
  const columns = table.columns.map((column) => {
    const key = `${column.id}.${column.retyped ?? 0}`;
    let id = known.fieldIds[key] ?? lastFieldId + 1;
    fieldIds[key] = id;
    const layout = columnLayout(column, () => id++);
    lastFieldId = Math.max(lastFieldId, id - 1);
    return layout;
  });
  const names = columns.map(({ field }) => field.name);
  const partitions = (table.iceberg?.partitions ?? []).map(({ columnId, transform }, index) => {
    const source = columns[table.columns.findIndex(({ id }) => id === columnId)];
    if (source) return partitionLayout(source, transform, index, names);
    throw new SqlError(
      'dependent_objects_still_exist',
      'cannot drop or retype a column that the table is partitioned by',
      {
        hint: "First change the property 'partitioned_by'.",
      },
    );
  });
  return { columns, partitions, fieldIds, lastFieldId };
}
