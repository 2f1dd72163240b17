import type { Option } from '../../../parser/tree/clauses.ts';
import type { CreateSchema } from '../../../parser/tree/ddl.ts';
import { resolve } from '../../../planner/catalog/names.ts';
import { Options } from '../../../planner/catalog/options.ts';
import type { Schema } from '../../../storage/catalog/objects.ts';
import type { Completion, StatementContext } from '../../execution/context.ts';
import { create } from '../ddl/create.ts';
import { FORMATS } from '../iceberg/properties.ts';
import type { DdlContext, ObjectType } from '../object-type.ts';
import { NAME, objectView } from '../system-view.ts';

async function createSchema(context: DdlContext, statement: CreateSchema): Promise<Completion> {
  const properties = schemaProperties(statement.options, context);
  await create(context, statement, 'schema', (catalog, identity) => {
    const names = context.names(catalog);
    const owner = statement.owner ? resolve(names, statement.owner, 'role').name : identity.owner;
    names.access.requireRole(owner);
    return { object: { kind: 'schema', ...identity, owner, ...properties, dependsOn: [] } as const };
  });
  return { tag: 'CREATE SCHEMA' };
}

function schemaProperties(
  given: readonly Option[],
  { notice }: StatementContext,
  old?: Schema,
): Pick<Schema, 'comment' | 'prefersIceberg'> {
  const options = new Options(given, { known: ['comment', 'table_format'] }, notice);
  const format = options.choice('table_format', FORMATS);
  return {
    comment: options.text('comment') ?? old?.comment,
    prefersIceberg: format ? format === 'iceberg' : old?.prefersIceberg,
  };
}

export const schemaType: ObjectType<'schema'> = {
  create: createSchema,
  setOptions: (context, schema, options) => ({ ...schema, ...schemaProperties(options, context, schema) }),
  suspend: undefined,
  definition: undefined,
  listing: { from: 'sys.schemas', name: 'schema_name', show: 'schema_name', order: 'schema_name' },
  views: { schemas: objectView('schema', { schema_name: NAME }) },
  nodes: undefined,
  uses: undefined,
  runsAsOwner: false,
  background: undefined,
};
