/** DROP, for every kind of object. */

import { SqlError } from '../../../parser/error.ts';
import type { Drop } from '../../../parser/tree/ddl.ts';
import { isDirectory } from '../../../storage/catalog/catalog.ts';
import type { CatalogObject } from '../../../storage/catalog/objects.ts';
import { redefining } from '../../../storage/transactions/transaction.ts';
import type { Completion } from '../../execution/context.ts';
import { checkNoDependents } from '../ddl/dependents.ts';
import type { DdlContext } from '../object-type.ts';
import { find, tagOf } from './target.ts';

export async function drop(
  context: DdlContext,
  { names, objectKind, ifExists, cascade, force, purge, tag }: Drop,
): Promise<Completion> {
  const { transaction, typeOf } = context;
  const { doomed, notices, moved, stopped } = await transaction.prepare((catalog) => {
    const found = names.map((name) => find(context.names(catalog), name, 'DROP', objectKind, ifExists));
    const notices = found.flatMap((each) => (each instanceof SqlError ? [`${each.message}, skipping`] : []));
    const named = found.filter((each): each is CatalogObject => !(each instanceof SqlError));
    const doomed = new Set<CatalogObject>();
    const stopped = new Set<CatalogObject>();
    for (const object of named) {
      const all = [...catalog.allDependents(object.id)].filter((each) => !named.includes(each) && !doomed.has(each));
      const survivors = all.filter((each) => typeOf(each).survivesForce && each.schemaId !== object.id);
      const others = all.filter((each) => (!force || !survivors.includes(each)) && !isDirectory(each));
      // Another session's temporary view does not block the drop, and is dropped with its table.
      const blocking = others.filter(
        (each) => !catalog.temporaryHome(each) || catalog.temporaryHome(each) === context.names(catalog).temporary,
      );
      for (const each of force ? survivors : []) stopped.add(each);
      const orForce = survivors.length > 0 && !force ? ', or DROP ... FORCE to keep the pipes, stopped' : '';
      const hint = `Use DROP ... CASCADE to drop the dependent objects too${orForce}.`;
      if (!cascade) checkNoDependents(catalog, `drop ${object.kind} ${catalog.fullName(object)}`, blocking, hint);
      notices.push(...others.map((each) => `drop cascades to ${each.kind} ${catalog.fullName(each)}`));
      for (const each of [...others, ...all.filter(isDirectory), object]) doomed.add(each);
    }
    const moved = [...doomed].flatMap(
      (each) => typeOf(each).planDrop?.(each, catalog, { doomed, force: cascade || force }) ?? [],
    );
    return {
      doomed,
      notices,
      moved,
      stopped: [...stopped].filter((each) => !doomed.has(each)),
      locks: [...doomed, ...moved, ...stopped].map(redefining),
    };
  });
  const before = transaction.catalog;
  for (const message of notices) context.notice(message);
  for (const object of moved) transaction.define(object.id, object);
  for (const each of stopped) {
    context.notice(`${each.kind} ${transaction.catalog.fullName(each)} has stopped`);
    transaction.define(each.id, {
      ...each,
      dependsOn: each.dependsOn.filter((id) => ![...doomed].some((gone) => gone.id === id)),
    });
  }
  for (const object of doomed) {
    await typeOf(object).dropped?.(context, object, { before, doomed, purge });
    transaction.define(object.id, undefined);
  }
  return { tag: tag ?? tagOf('DROP', objectKind) };
}
