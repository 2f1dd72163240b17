/** DROP, for every kind of object. */

import { rm } from 'node:fs/promises';
import { fileURLToPath } from 'node:url';
import { SqlError } from '../../../parser/error.ts';
import type { Drop } from '../../../parser/tree/ddl.ts';
import { dropState } from '../../../planner/incremental/refresh.ts';
import { DEFAULT_CLUSTER, isDirectory, isStored } from '../../../storage/catalog/catalog.ts';
import type { CatalogObject } from '../../../storage/catalog/objects.ts';
import type { Connectors } from '../../../storage/connectors/connectors.ts';
import { redefining } from '../../../storage/transactions/transaction.ts';
import type { Completion, StatementContext } from '../../execution/context.ts';
import { runSteps } from '../../execution/run-steps.ts';
import { tenantsOf } from '../clusters/commands.ts';
import { stillNeeded } from '../ddl/create.ts';
import { checkVolumesUnused } from '../iceberg/properties.ts';
import { discardRows } from '../tables/dropped.ts';
import { find, tagOf } from './target.ts';

export async function drop(
  context: StatementContext,
  { names, objectKind, ifExists, cascade, force, purge, tag }: Drop,
  connectors: Connectors,
): Promise<Completion> {
  const { transaction } = context;
  const { doomed, notices, moved, stopped } = await transaction.prepare((catalog) => {
    const found = names.map((name) => find(context.names(catalog), name, 'DROP', objectKind, ifExists));
    const notices = found.flatMap((each) => (each instanceof SqlError ? [`${each.message}, skipping`] : []));
    const named = found.filter((each): each is CatalogObject => !(each instanceof SqlError));
    const doomed = new Set<CatalogObject>();
    const stopped = new Set<CatalogObject>();
    for (const object of named) {
      const all = [...catalog.allDependents(object.id)].filter((each) => !named.includes(each) && !doomed.has(each));
      const pipes = all.filter((each) => each.kind === 'pipe' && each.schemaId !== object.id);
      const others = all.filter((each) => (!force || !pipes.includes(each)) && !isDirectory(each));
      // A temporary view does not hold on to its tables, as its session is nobody else's business.
      const blocking = others.filter(
        (each) => !catalog.temporaryHome(each) || catalog.temporaryHome(each) === context.names(catalog).temporary,
      );
      for (const pipe of force ? pipes : []) stopped.add(pipe);
      if (blocking.length > 0 && !cascade)
        throw stillNeeded(
          catalog,
          `drop ${object.kind} ${catalog.fullName(object)}`,
          blocking,
          `Use DROP ... CASCADE to drop the dependent objects too${pipes.length > 0 && !force ? ', or DROP ... FORCE to keep the pipes, stopped' : ''}.`,
        );
      notices.push(...others.map((each) => `drop cascades to ${each.kind} ${catalog.fullName(each)}`));
      for (const each of [...others, ...all.filter(isDirectory), object]) doomed.add(each);
    }
    checkVolumesUnused(catalog, doomed);
    const moved = named.flatMap((object) =>
      object.kind === 'vcluster' ? tenantsOf(catalog, object, cascade || force) : [],
    );
    return {
      doomed,
      notices,
      moved,
      stopped: [...stopped].filter((pipe) => !doomed.has(pipe)),
      locks: [...doomed, ...moved, ...stopped].map(redefining),
    };
  });
  const before = transaction.catalog;
  for (const message of notices) context.notice(message);
  for (const object of moved) transaction.define(object.id, { ...object, cluster: DEFAULT_CLUSTER.name });
  for (const pipe of stopped) {
    context.notice(`pipe ${transaction.catalog.fullName(pipe)} has stopped`);
    transaction.define(pipe.id, {
      ...pipe,
      dependsOn: pipe.dependsOn.filter((id) => ![...doomed].some((each) => each.id === id)),
    });
  }
  for (const object of doomed) {
    if (object.kind === 'volume' && !object.url) {
      const folder = fileURLToPath(connectors.urlOf(object));
      transaction.afterCommit(() =>
        rm(folder, { recursive: true, force: true }).catch(() =>
          context.notice(`the folder ${folder} could not be removed`),
        ),
      );
    }
    if (isStored(object)) await discardRows(transaction, before, object, purge);
    if (object.kind === 'dynamic table') await runSteps(transaction, dropState(object.id));
    transaction.define(object.id, undefined);
  }
  return { tag: tag ?? tagOf('DROP', objectKind) };
}
