/** Temporary tables and views are ordinary ones, in a schema that belongs to one session and ends with it. */
import { SqlError } from '../../../parser/error.ts';
import type { Catalog } from '../../../storage/catalog/catalog.ts';
import type { CatalogObject } from '../../../storage/catalog/objects.ts';
import { dropTables } from '../../../storage/layout/layout.ts';
import type { Store } from '../../../storage/transactions/store.ts';
import { redefining, transact } from '../../../storage/transactions/transaction.ts';

/** Refuses a permanent object that depends on a temporary one. */
export function checkLasting(catalog: Catalog, { kind, dependsOn }: CatalogObject): void {
  const needed = dependsOn.flatMap((id) => catalog.find(id) ?? []).find((each) => catalog.temporaryHome(each));
  if (needed)
    throw new SqlError(
      'invalid_table_definition',
      `a lasting ${kind} cannot depend on the temporary ${needed.kind} ${needed.name}`,
      {
        hint: kind === 'view' ? 'Use CREATE TEMPORARY VIEW.' : undefined,
      },
    );
}

/** Drops a temporary schema and all that is in it, or only its tables that are ON COMMIT DROP. */
export async function dropTemporary(store: Store, schemaName: string, only?: 'on commit'): Promise<void> {
  const doomedIn = (catalog: Catalog): CatalogObject[] => {
    const schema = catalog.named('schema', undefined, schemaName);
    const roots = !schema
      ? []
      : only
        ? catalog.dependents(schema.id).filter((each) => each.kind === 'table' && each.dropsOnCommit)
        : [schema];
    return [...new Set(roots.flatMap((root) => [...catalog.allDependents(root.id), root]))];
  };
  if (doomedIn(store.head.catalog).length === 0) return;
  await transact(store, {}, async (transaction) => {
    const { doomed } = await transaction.prepare((catalog) => ({
      doomed: doomedIn(catalog),
      locks: doomedIn(catalog).map(redefining),
    }));
    for (const object of doomed) {
      if (object.kind === 'table') await transaction.run(dropTables(object));
      transaction.define(object.id, undefined);
    }
  });
}

/** A dropped table keeps its blocks until a checkpoint, so a loop of CREATE and DROP must not outrun the clean-up. */
export async function reclaimTemporary(store: Store): Promise<void> {
  if ((await store.engine()).temporary.takeCheckpointDue()) await store.checkpoint();
}
