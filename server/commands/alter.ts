/** ALTER and DROP, for every kind of object. */

import { rm } from 'node:fs/promises';
import { fileURLToPath } from 'node:url';
import { SqlError, unsupported } from '../../parser/error.ts';
import type { Name } from '../../parser/query.ts';
import type { Alter, Alteration, Drop, Option } from '../../parser/statement.ts';
import { dropState } from '../../planner/incremental/refresh.ts';
import { lookUp, type Names, notFound, wrongKind } from '../../planner/names.ts';
import { Options } from '../../planner/options.ts';
import { DEFAULT_CLUSTER, isStored, namespaceOf } from '../../storage/catalog.ts';
import { dropTables } from '../../storage/layout.ts';
import type { CatalogObject, Kind } from '../../storage/objects.ts';
import type { Outside } from '../../storage/sources/outside.ts';
import { redefining } from '../../storage/transaction.ts';
import type { ScanReader } from '../ingest/scan-reader.ts';
import type { Refresher } from '../refresh/refresher.ts';
import { runSteps } from '../run-steps.ts';
import type { Call, Completion } from './call.ts';
import { tenantsOf, withClusterOptions } from './clusters.ts';
import { alteredColumns } from './columns.ts';
import { withConnectionOptions } from './connections.ts';
import { alreadyExists, stillNeeded } from './create.ts';
import { withTableOptions } from './dynamic-tables.ts';
import { resumed, withCopy, withPipeOptions } from './pipes.ts';
import { commentOf, ownProperties } from './tables.ts';

interface Services {
  readonly refresher: Refresher;
  readonly reader: ScanReader;
}

const UNSETTABLE = {
  comment: 'comment',
  data_retention_days: 'retentionDays',
  schema_evolution: 'evolves',
  reject_retention_days: 'rejectRetentionDays',
};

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

async function withOptions(
  call: Call,
  object: CatalogObject,
  options: readonly Option[],
  { refresher, reader }: Services,
): Promise<CatalogObject> {
  if (object.kind === 'pipe') return withPipeOptions(call, object, options, reader);
  if (object.kind === 'connection') return withConnectionOptions(call, object, options, reader.outside);
  if (object.kind === 'dynamic table') return withTableOptions(call, object, options, refresher);
  if (object.kind === 'vcluster') return withClusterOptions(object, options, call);
  if (object.kind === 'table') return { ...object, ...ownProperties(options, call, object) };
  return { ...object, comment: commentOf(options, call) };
}

/** Stored queries know their sources by id, so a new name touches nothing else. */
function renamed({ transaction: { catalog } }: Call, object: CatalogObject, { path, at }: Name): CatalogObject {
  const name = path.at(-1) ?? '';
  if (object.schemaId === undefined) throw unsupported(`renaming a ${object.kind}`);
  if (path.length > 1 && path.at(-2) !== catalog.schemaName(object))
    throw unsupported('moving an object to another schema', { at });
  const namespace = namespaceOf(object.kind);
  if (catalog.named(namespace, object.schemaId, name)) throw alreadyExists(object.kind, name, at);
  return { ...object, name };
}

async function altered(
  call: Call,
  object: CatalogObject,
  alteration: Alteration,
  services: Services,
): Promise<CatalogObject> {
  switch (alteration.kind) {
    case 'set':
      return withOptions(call, object, alteration.options, services);
    case 'unset': {
      const properties = Object.entries(UNSETTABLE).slice(
        0,
        object.kind === 'table' ? undefined : isStored(object) ? 2 : 1,
      );
      const options = new Options(alteration.options, { known: properties.map(([name]) => name) }, call.notice);
      return {
        ...object,
        ...Object.fromEntries(
          properties.filter(([name]) => options.text(name) === '').map(([, field]) => [field, undefined]),
        ),
      };
    }
    case 'copy':
      return withCopy(
        call,
        call.transaction.catalog.get(object.id, 'pipe'),
        alteration.copy,
        alteration.options,
        services.reader,
      );
    case 'rename':
      return renamed(call, object, alteration.name);
    case 'suspend':
    case 'resume':
      if (object.kind === 'pipe')
        return alteration.kind === 'suspend' ? { ...object, paused: true } : resumed(call, object, services.reader);
      if ('suspended' in object) return { ...object, suspended: alteration.kind === 'suspend' };
      throw unsupported(`${alteration.kind.toUpperCase()} of a ${object.kind}`);
    default:
      return alteredColumns(call, call.transaction.catalog.stored(object.id), alteration);
  }
}

export async function alter(
  call: Call,
  { name, objectKind, ifExists, alteration }: Alter,
  services: Services,
): Promise<Completion> {
  const { transaction } = call;
  const { found } = await transaction.prepare((catalog) => {
    const found = find(call.names(catalog), name, 'ALTER', objectKind, ifExists);
    return { found, locks: found instanceof SqlError ? [] : [redefining(found)] };
  });
  if (found instanceof SqlError) call.notice(`${found.message}, skipping`);
  else transaction.define(found.id, { ...(await altered(call, found, alteration, services)), modifiedAt: Date.now() });
  return { tag: tagOf('ALTER', objectKind) };
}

export async function drop(
  call: Call,
  { names, objectKind, ifExists, cascade, force }: Drop,
  outside: Outside,
): Promise<Completion> {
  const { transaction } = call;
  const { doomed, notices, moved, stopped } = await transaction.prepare((catalog) => {
    const found = names.map((name) => find(call.names(catalog), name, 'DROP', objectKind, ifExists));
    const notices = found.flatMap((each) => (each instanceof SqlError ? [`${each.message}, skipping`] : []));
    const named = found.filter((each): each is CatalogObject => !(each instanceof SqlError));
    const doomed = new Set<CatalogObject>();
    const stopped = new Set<CatalogObject>();
    for (const object of named) {
      const all = [...catalog.allDependents(object.id)].filter((each) => !named.includes(each) && !doomed.has(each));
      const pipes = all.filter((each) => each.kind === 'pipe' && each.schemaId !== object.id);
      const others = all.filter((each) => !force || !pipes.includes(each));
      for (const pipe of force ? pipes : []) stopped.add(pipe);
      if (others.length > 0 && !cascade)
        throw stillNeeded(
          catalog,
          `drop ${object.kind} ${catalog.fullName(object)}`,
          others,
          `Use DROP ... CASCADE to drop the dependent objects too${pipes.length > 0 && !force ? ', or DROP ... FORCE to keep the pipes, stopped' : ''}.`,
        );
      notices.push(...others.map((each) => `drop cascades to ${each.kind} ${catalog.fullName(each)}`));
      for (const each of [...others, object]) doomed.add(each);
    }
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
  for (const message of notices) call.notice(message);
  for (const object of moved) transaction.define(object.id, { ...object, cluster: DEFAULT_CLUSTER.name });
  for (const pipe of stopped) {
    call.notice(`pipe ${transaction.catalog.fullName(pipe)} has stopped`);
    transaction.define(pipe.id, {
      ...pipe,
      dependsOn: pipe.dependsOn.filter((id) => ![...doomed].some((each) => each.id === id)),
    });
  }
  for (const object of doomed) {
    if (object.kind === 'volume' && !object.url) {
      const folder = fileURLToPath(outside.urlOf(object));
      transaction.afterCommit(() =>
        rm(folder, { recursive: true, force: true }).catch(() =>
          call.notice(`the folder ${folder} could not be removed`),
        ),
      );
    }
    if (isStored(object)) await transaction.run(dropTables(object));
    if (object.kind === 'dynamic table') await runSteps(transaction, dropState(object.id));
    transaction.define(object.id, undefined);
  }
  return { tag: tagOf('DROP', objectKind) };
}
