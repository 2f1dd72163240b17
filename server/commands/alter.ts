/** ALTER and DROP, for every kind of object. */
import { SqlError, unsupported } from '../../parser/error.ts';
import type { Name } from '../../parser/query.ts';
import type { Alter, Alteration, Drop } from '../../parser/statement.ts';
import { dropState } from '../../planner/incremental/refresh.ts';
import { lookUp, type Names, notFound, wrongKind } from '../../planner/names.ts';
import { Options } from '../../planner/options.ts';
import { isStored } from '../../storage/catalog.ts';
import { dropTables } from '../../storage/layout.ts';
import type { CatalogObject, Kind } from '../../storage/objects.ts';
import { runSteps } from '../run-steps.ts';
import type { Call, Completion } from './call.ts';
import { stillNeeded } from './create.ts';
import { alteredDynamicTable } from './dynamic-tables.ts';
import { alteredPipe } from './pipes.ts';
import { commentOf, TABLE_PROPERTIES, tableProperties } from './tables.ts';

function tagOf(verb: string, kind: Kind): string {
  return `${verb} ${kind === 'stream' ? 'TABLE STREAM' : kind.toUpperCase()}`;
}

/** Gives the error instead of the object where IF EXISTS excuses its absence. */
function find(names: Names, name: Name, verb: string, kind: Kind, ifExists: boolean): CatalogObject | SqlError {
  const object = lookUp(names, name, kind);
  if (!object && !ifExists) throw notFound(names, name, kind);
  const isAlterTable = verb === 'ALTER' && kind === 'table' && isStored(object);
  if (object && object.kind !== kind && !isAlterTable)
    throw wrongKind(names, object, kind, name.at, `Use ${tagOf(verb, object.kind)}.`);
  return object ?? notFound(names, name, kind);
}

async function altered(call: Call, object: CatalogObject, alteration: Alteration): Promise<CatalogObject> {
  if (object.kind === 'pipe') return alteredPipe(call, object, alteration);
  if (object.kind === 'dynamic table') return alteredDynamicTable(call, object, alteration);
  if (alteration.kind !== 'set') throw unsupported(`${alteration.kind.toUpperCase()} of a ${object.kind}`);
  if (object.kind === 'table')
    return { ...object, ...tableProperties(new Options(alteration.options, TABLE_PROPERTIES, call.notice), object) };
  return { ...object, comment: commentOf(alteration.options, call) };
}

export async function alter(call: Call, { name, objectKind, ifExists, alteration }: Alter): Promise<Completion> {
  const { transaction } = call;
  const { found } = await transaction.prepare((catalog) => {
    const found = find(call.names(catalog), name, 'ALTER', objectKind, ifExists);
    return { found, locks: found instanceof SqlError ? [] : [{ id: found.id, mode: 'exclusive' } as const] };
  });
  if (found instanceof SqlError) call.notice(`${found.message}, skipping`);
  else transaction.define(found.id, { ...(await altered(call, found, alteration)), modifiedAt: Date.now() });
  return { tag: tagOf('ALTER', objectKind) };
}

export async function drop(call: Call, { names, objectKind, ifExists, cascade }: Drop): Promise<Completion> {
  const { transaction } = call;
  const { doomed, notices } = await transaction.prepare((catalog) => {
    const found = names.map((name) => find(call.names(catalog), name, 'DROP', objectKind, ifExists));
    const notices = found.flatMap((each) => (each instanceof SqlError ? [`${each.message}, skipping`] : []));
    const named = found.filter((each): each is CatalogObject => !(each instanceof SqlError));
    const doomed = new Set<CatalogObject>();
    for (const object of named) {
      const others = [...catalog.allDependents(object.id)].filter((each) => !named.includes(each) && !doomed.has(each));
      if (others.length > 0 && !cascade)
        throw stillNeeded(
          catalog,
          `drop ${object.kind} ${catalog.fullName(object)}`,
          others,
          'Use DROP ... CASCADE to drop the dependent objects too.',
        );
      notices.push(...others.map((each) => `drop cascades to ${each.kind} ${catalog.fullName(each)}`));
      for (const each of [...others, object]) doomed.add(each);
    }
    return { doomed, notices, locks: [...doomed].map(({ id }) => ({ id, mode: 'exclusive' }) as const) };
  });
  for (const message of notices) call.notice(message);
  for (const object of doomed) {
    if (isStored(object)) await transaction.run(dropTables(object));
    if (object.kind === 'dynamic table') await runSteps(transaction, dropState(object.id));
    transaction.define(object.id, undefined);
  }
  return { tag: tagOf('DROP', objectKind) };
}
