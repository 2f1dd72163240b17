/**
 * The part of the migration from format 1 that needs the parser and the planner. It respells stored SQL whose meaning
 * would change, and finds the types of views' columns again.
 */
import type { Logger } from 'pino';
import { explain, SqlError } from '../parser/error.ts';
import { edited, formatOneEdits, movedPlace } from '../parser/queries/respelling.ts';
import type { CatalogObject, StoredQuery, Table } from '../storage/catalog/objects.ts';
import type { Store } from '../storage/transactions/store.ts';
import { redefining, transact } from '../storage/transactions/transaction.ts';
import { retypedView } from './objects/views/type.ts';

const KINDS = ['table', 'dropped table', 'view', 'dynamic table', 'pipe', 'task'] as const;

function respelledText(sql: string): string {
  return edited(sql, formatOneEdits(sql));
}

function respelledQuery({ text, bindings }: StoredQuery): StoredQuery {
  const edits = formatOneEdits(text);
  return { text: edited(text, edits), bindings: bindings.map((each) => ({ ...each, at: movedPlace(each.at, edits) })) };
}

function respelledTable(table: Table): Table {
  return {
    ...table,
    columns: table.columns.map((column) => ({ ...column, default: column.default && respelledText(column.default) })),
    checks: table.checks?.map((check) => ({ ...check, text: respelledText(check.text) })),
  };
}

function respelled(object: CatalogObject): CatalogObject {
  switch (object.kind) {
    case 'table':
      return respelledTable(object);
    case 'dropped table':
      return object.table.kind === 'table' ? { ...object, table: respelledTable(object.table) } : object;
    case 'view':
    case 'dynamic table':
      return { ...object, query: respelledQuery(object.query) };
    case 'pipe': {
      if (!object.load) return object;
      const { load, statement } = object;
      const transform = load.transform && { ...load.transform, query: respelledQuery(load.transform.query) };
      return { ...object, statement: respelledText(statement), load: { ...load, transform } };
    }
    case 'task':
      return {
        ...object,
        statement: respelledText(object.statement),
        condition: object.condition && respelledText(object.condition),
      };
    default:
      return object;
  }
}

/** Updates the objects that a migration marked as outdated. It must run before any session or job does. */
export async function finishUpgrade(store: Store, log: Logger): Promise<void> {
  const objects = KINDS.flatMap((kind) => store.head.catalog.all(kind) as CatalogObject[]).filter(
    ({ outdated }) => outdated,
  );
  if (objects.length === 0) return;
  await transact(store, {}, async (transaction) => {
    await transaction.prepare(() => ({ locks: objects.map(redefining) }));
    for (const object of objects) transaction.define(object.id, { ...respelled(object), outdated: undefined });
    const { catalog } = transaction;
    for (const view of catalog.all('view')) {
      try {
        transaction.define(view.id, await retypedView(catalog, view));
      } catch (error) {
        if (!(error instanceof SqlError)) throw error;
        log.warn({ view: catalog.fullName(view), reason: explain(error) }, 'a view cannot be read');
      }
    }
  });
}
