/** A view notes its columns' types. After a migration they are found again, as a release may give a query other types. */

import type { Logger } from 'pino';
import { explain, SqlError } from '../parser/error.ts';
import type { Catalog } from '../storage/catalog.ts';
import type { View } from '../storage/objects.ts';
import type { Store } from '../storage/store.ts';
import { redefining, transact } from '../storage/transaction.ts';
import { binderFor } from './binding.ts';

async function updated(catalog: Catalog, view: View): Promise<View> {
  const binder = binderFor(catalog, view.owner);
  const found = await binder.columnsOf(await binder.stored(view));
  return { ...view, columns: view.columns.map((column, i) => ({ ...column, type: found[i]?.type ?? column.type })) };
}

export async function updateViews(store: Store, log: Logger): Promise<void> {
  const views = store.head.catalog.all('view').filter(({ outdated }) => outdated);
  if (views.length === 0) return;
  await transact(store, undefined, async (transaction) => {
    await transaction.prepare(() => ({ locks: views.map(redefining) }));
    const { catalog } = transaction;
    for (const view of views) {
      const current = await updated(catalog, view).catch((error: unknown) => {
        if (!(error instanceof SqlError)) throw error;
        log.warn({ view: catalog.fullName(view), reason: explain(error) }, 'a view cannot be read');
        return view;
      });
      transaction.define(view.id, { ...current, outdated: undefined });
    }
  });
}
