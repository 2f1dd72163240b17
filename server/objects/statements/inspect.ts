/** SHOW and DESC, as queries over the `sys` views. */

import { present, SqlError, unsupported } from '../../../parser/error.ts';
import { parseStoredQuery } from '../../../parser/queries/queries.ts';
import { quoteName, quoteText } from '../../../parser/quote.ts';
import { allOf, column, number, operator, text } from '../../../parser/tree/build.ts';
import type { DescribeObject, ObjectKind, Show } from '../../../parser/tree/ddl.ts';
import type { Expr, Name, Query } from '../../../parser/tree/query.ts';
import { type NameScope, resolve } from '../../../planner/catalog/names.ts';
import type { CatalogObject } from '../../../storage/catalog/objects.ts';
import { REFRESH_HISTORY } from '../dynamic-tables/system-views.ts';
import type { ObjectTypes } from '../registry.ts';
import { PROVENANCE } from '../system-view.ts';

function isObject({ catalog, access }: NameScope, object: CatalogObject, nameColumn: string): string {
  if (!access.sees(object))
    throw new SqlError('insufficient_privilege', `permission denied for ${object.kind} ${object.name}`);
  const schema = catalog.schemaName(object);
  return `${quoteName(nameColumn)} = ${quoteText(object.name)}${schema === undefined ? '' : ` AND schema_name = ${quoteText(schema)}`}`;
}

export async function showQuery(
  types: ObjectTypes,
  names: NameScope,
  { subject, schema, table, like, where, limit }: Show,
): Promise<Query> {
  const listing =
    subject === 'refresh history'
      ? REFRESH_HISTORY
      : types[subject === 'table history' ? 'dropped table' : subject].listing;
  const { from, name = 'name', show, order = `schema_name, ${name}` } = present(listing);
  const only = table ? isObject(names, resolve(names, table, 'dynamic table'), name) : 'true';
  const query = await parseStoredQuery(`SELECT ${show} FROM (FROM ${from} WHERE ${only}) ORDER BY ${order}`);
  const conditions: (Expr | undefined)[] = [
    schema && operator('=', column('schema_name'), text(resolve(names, schema, 'schema').name)),
    like === undefined ? undefined : operator('~~', column(name), text(like)),
    where,
  ];
  return {
    ...query,
    ...(query.kind === 'select' && { where: allOf(conditions.filter((each) => each !== undefined)) }),
    limit: limit === undefined ? undefined : number(limit),
  };
}

export function describeQuery(
  types: ObjectTypes,
  names: NameScope,
  { objectKind, name, extended, verb }: DescribeObject,
): Promise<Query> {
  const object =
    objectKind && objectKind !== 'table'
      ? resolve(names, name, objectKind)
      : resolve(names, name, 'table', 'dynamic table', 'view', 'stream');
  const listing = present(types[object.kind].listing);
  const { name: nameColumn = 'name', provenance = Object.keys(PROVENANCE).join(', '), facts = [] } = listing;
  const row = `${listing.from} WHERE ${isObject(names, object, nameColumn)}`;
  if (listing.describe && verb === 'describe' && !extended)
    return parseStoredQuery(`SELECT ${listing.describe} FROM ${row}`);
  const hasColumns = object.kind === 'stream' ? objectKind !== 'stream' : 'columns' in object;
  if (hasColumns && !extended) {
    return parseStoredQuery(
      `SELECT column_name, data_type, is_nullable, is_key, column_default, comment FROM sys.columns WHERE ${isObject(names, object, 'table_name')} ORDER BY ordinal`,
    );
  }
  const items = [`${nameColumn} AS name`, provenance].concat(facts).join(', ');
  return parseStoredQuery(`SELECT info_name, info_value FROM (SELECT CAST(COLUMNS(*) AS VARCHAR) FROM (SELECT ${items} FROM ${row}))
    UNPIVOT INCLUDE NULLS (info_value FOR info_name IN (COLUMNS(*)))`);
}

export function showCreateQuery(types: ObjectTypes, names: NameScope, kind: ObjectKind, name: Name): Promise<Query> {
  const object = kind === 'table' ? resolve(names, name, 'table', 'dynamic table', 'view') : resolve(names, name, kind);
  if (!types[object.kind].definition) throw unsupported(`SHOW CREATE ${kind.toUpperCase()}`, { hint: 'Use DESC.' });
  return parseStoredQuery(
    `SELECT statement AS sql FROM sys.definitions WHERE kind = ${quoteText(object.kind)} AND ${isObject(names, object, 'name')}`,
  );
}
