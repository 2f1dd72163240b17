import { SqlError } from '../../../parser/error.ts';
import type { CreateView } from '../../../parser/tree/ddl.ts';
import { storedQuery } from '../../../planner/binder/binder.ts';
import { columnsFromQuery } from '../../../planner/writes/columns.ts';
import { ADMINISTRATOR, type Catalog } from '../../../storage/catalog/catalog.ts';
import type { View } from '../../../storage/catalog/objects.ts';
import { binderFor } from '../../execution/binding.ts';
import type { Completion } from '../../execution/context.ts';
import { create } from '../ddl/create.ts';
import { columnListText, commentText, queryText } from '../ddl/definition-text.ts';
import { checkNoDependents, replanned } from '../ddl/dependents.ts';
import { commentOf, withComment } from '../ddl/options.ts';
import { definitionBinder } from '../ddl/stored-expressions.ts';
import type { DdlContext, ObjectType } from '../object-type.ts';

async function createView(context: DdlContext, statement: CreateView): Promise<Completion> {
  const comment = commentOf(statement.options, context);
  await create(context, statement, 'view', async (catalog, identity, replaced) => {
    const binder = definitionBinder(context, catalog);
    const columns = columnsFromQuery(await binder.columnsOf(await binder.query(statement.query)), statement.columns);
    if (replaced) {
      const lost = replaced.columns.find(({ name, type }, i) => columns[i]?.name !== name || columns[i].type !== type);
      if (lost)
        throw new SqlError('invalid_table_definition', `cannot drop, rename or retype view column "${lost.name}"`, {
          hint: 'Drop the view and create it again.',
        });
      const dynamic = [...catalog.allDependents(replaced.id)].filter((object) => object.kind === 'dynamic table');
      const action = `replace view ${catalog.fullName(replaced)}`;
      checkNoDependents(catalog, action, dynamic, 'Drop those first, and create them again afterwards.');
    }
    return { object: { kind: 'view', ...identity, comment, columns, ...storedQuery(statement, binder) } as const };
  });
  return { tag: 'CREATE VIEW' };
}

/** The view with the types that its query gives now. */
export async function retypedView(catalog: Catalog, view: View): Promise<View> {
  const binder = binderFor(catalog, view.owner);
  const found = await binder.columnsOf(await binder.stored(view));
  return { ...view, columns: view.columns.map((column, i) => ({ ...column, type: found[i]?.type ?? column.type })) };
}

export const viewType: ObjectType<'view'> = {
  create: createView,
  setOptions: withComment,
  suspend: undefined,
  definition: (view, catalog) =>
    `CREATE VIEW ${catalog.sqlName(view)} ${columnListText(view.columns)}${commentText(view)} AS ${queryText(catalog, view.query)}`,
  listing: {
    from: '(FROM sys.tables WHERE is_view)',
    name: 'table_name',
    show: 'schema_name, table_name, definition',
    facts: 'definition',
  },
  views: {},
  nodes: (object) => [{ object, inputs: object.dependsOn }],
  uses: ({ query }) => ({ query }),
  async refit({ transaction }, view) {
    const { catalog } = transaction;
    const fresh = await replanned(catalog, view, () => retypedView(catalog, { ...view, owner: ADMINISTRATOR }));
    if (fresh) transaction.define(view.id, { ...view, columns: fresh.columns });
  },
  runsAsOwner: true,
  background: undefined,
};
