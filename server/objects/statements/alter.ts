/** ALTER and DROP, for every kind of object. */

import { rm } from 'node:fs/promises';
import { fileURLToPath } from 'node:url';
import { SqlError, unsupported } from '../../../parser/error.ts';
import type { Name } from '../../../parser/tree/query.ts';
import type { Alter, Alteration, Drop, Option } from '../../../parser/tree/statement.ts';
import { lookUp, type Names, notFound, placeOf, resolve, wrongKind } from '../../../planner/catalog/names.ts';
import { Options } from '../../../planner/catalog/options.ts';
import { dropState } from '../../../planner/incremental/refresh.ts';
import { namedColumns } from '../../../planner/writes/columns.ts';
import { DEFAULT_CLUSTER, forkOf, isDirectory, isStored, namespaceOf } from '../../../storage/catalog/catalog.ts';
import type { CatalogObject, Kind } from '../../../storage/catalog/objects.ts';
import type { Outside } from '../../../storage/connectors/connectors.ts';
import { redefining } from '../../../storage/transactions/transaction.ts';
import type { Call, Completion } from '../../execution/context.ts';
import { runSteps } from '../../execution/run-steps.ts';
import type { ScanReader } from '../../load/scan.ts';
import { checkSameShape } from '../branches/forks.ts';
import { tenantsOf, withClusterOptions } from '../clusters/commands.ts';
import { withConnectionOptions } from '../connections/commands.ts';
import { alreadyExists, stillNeeded } from '../ddl/create.ts';
import { handedOver } from '../ddl/ownership.ts';
import { checkLasting } from '../ddl/temporary.ts';
import { withTableOptions } from '../dynamic-tables/commands.ts';
import type { Refresher } from '../dynamic-tables/refresher.ts';
import { checkVolumesUnused, schemaProperties, withFormat } from '../iceberg/properties.ts';
import { resumed, withCopy, withPipeOptions } from '../pipes/commands.ts';
import { withSinkOptions } from '../streams/commands.ts';
import { alteredColumns, withPastNulls } from '../tables/columns.ts';
import { commentOf, ownProperties } from '../tables/commands.ts';
import { addConstraint, dropConstraint } from '../tables/constraints.ts';
import { discardRows } from '../tables/history.ts';
import { withTaskOptions } from '../tasks/commands.ts';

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
  const isAlterTable =
    verb === 'ALTER' && kind === 'table' && object !== undefined && namespaceOf(object.kind) === 'relation';
  if (object && object.kind !== kind && !isAlterTable)
    throw wrongKind(names, object, kind, name.at, `Use ${tagOf(verb, object.kind)}.`);
  const schema = names.catalog.find(object?.schemaId ?? -1);
  // A schema's owner may drop whatever is in it.
  if (object && !(verb === 'DROP' && schema && names.rights.owns(schema))) names.rights.requireOwner(object);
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
  if (object.kind === 'task') return withTaskOptions(call, object, options);
  if (object.kind === 'sink') return withSinkOptions(call, object, options);
  if (object.kind === 'vcluster') return withClusterOptions(call, object, options, refresher.remote, reader.outside);
  if (object.kind === 'schema') return { ...object, ...schemaProperties(options, call, object) };
  if (object.kind === 'table')
    return withFormat(
      call,
      call.transaction.catalog,
      { ...object, ...ownProperties(options, call, object) },
      options,
      object,
    );
  return { ...object, comment: commentOf(options, call) };
}

/** Stored queries know their sources by id, so a new name or schema touches nothing else. */
function placed(
  names: Names,
  object: CatalogObject,
  { path, at }: Name,
  schema = names.catalog.schemaName(object),
): CatalogObject {
  const { catalog } = names;
  if ((object.schemaId === undefined && object.kind !== 'schema') || object.kind === 'function')
    throw unsupported(`renaming a ${object.kind}`);
  if (path.length > 1 && path.at(-2) !== schema)
    throw unsupported('moving an object with RENAME', { at, hint: 'Use SET SCHEMA.' });
  const {
    schemaId,
    name,
    isTemporary = false,
  } = placeOf(names, { name: { path: [schema ?? [], path.at(-1) ?? ''].flat(), at } }, object.kind);
  if (isTemporary !== Boolean(catalog.temporaryHome(object)))
    throw unsupported('moving an object into or out of the temporary schema');
  if (catalog.named(namespaceOf(object.kind), schemaId, name)) throw alreadyExists(object.kind, name, at);
  return { ...object, schemaId, name };
}

function commented(
  object: CatalogObject,
  { column, comment }: Extract<Alteration, { kind: 'comment' }>,
): CatalogObject {
  if (!column) return { ...object, comment };
  if (!('columns' in object)) throw unsupported(`a comment on a column of a ${object.kind}`);
  const [named] = namedColumns(object, [column]);
  return { ...object, columns: object.columns.map((each) => (each === named ? { ...each, comment } : each)) };
}

async function altered(
  call: Call,
  object: CatalogObject,
  alteration: Alteration,
  services: Services,
): Promise<CatalogObject> {
  const names = call.names(call.transaction.catalog);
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
      return placed(names, object, alteration.name);
    case 'move':
      if (object.schemaId === undefined) throw unsupported(`moving a ${object.kind}`);
      return placed(names, object, { path: [object.name] }, resolve(names, alteration.schema, 'schema').name);
    case 'owner':
      return handedOver(call.transaction, names.rights, object, resolve(names, alteration.role, 'role').name);
    case 'comment':
      return commented(object, alteration);
    case 'add constraint':
    case 'drop constraint':
      if (object.kind !== 'table') throw wrongKind(names, object, 'table');
      return alteration.kind === 'add constraint'
        ? addConstraint(call, object, alteration.constraint)
        : dropConstraint(call, object, alteration.name.name, alteration.lenient);
    case 'suspend':
    case 'resume':
      if (object.kind === 'pipe')
        return alteration.kind === 'suspend' ? { ...object, paused: true } : resumed(call, object, services.reader);
      if ('suspended' in object || (object.kind === 'volume' && object.directory))
        return { ...object, suspended: alteration.kind === 'suspend' };
      throw unsupported(`${alteration.kind.toUpperCase()} of a ${object.kind}`);
    default:
      if (!isStored(object)) throw wrongKind(names, object, 'table');
      return alteredColumns(call, object, alteration);
  }
}

export async function alter(
  call: Call,
  { name, objectKind, ifExists, alterations, tag }: Alter,
  services: Services,
): Promise<Completion> {
  const { transaction } = call;
  const { found } = await transaction.prepare((catalog) => {
    const found = find(call.names(catalog), name, 'ALTER', objectKind, ifExists);
    return { found, locks: found instanceof SqlError ? [] : [redefining(found)] };
  });
  if (found instanceof SqlError) call.notice(`${found.message}, skipping`);
  else {
    let object = found;
    for (const alteration of alterations) {
      const before = object;
      object = { ...(await altered(call, object, alteration, services)), modifiedAt: Date.now() };
      if (before.kind === 'table' && object.kind === 'table') {
        object = withPastNulls(before, object);
        checkSameShape(transaction.catalog, before, object);
        for (const { id, fork } of transaction.catalog.forks(object.id))
          transaction.define(id, forkOf(object, fork.branchId, id));
      }
      if (!transaction.catalog.temporaryHome(object)) checkLasting(transaction.catalog, object);
      transaction.define(object.id, object);
    }
  }
  return { tag: tag ?? tagOf('ALTER', objectKind) };
}

export async function drop(
  call: Call,
  { names, objectKind, ifExists, cascade, force, purge, tag }: Drop,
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
      const others = all.filter((each) => (!force || !pipes.includes(each)) && !isDirectory(each));
      // A temporary view does not hold on to its tables, as its session is nobody else's business.
      const blocking = others.filter(
        (each) => !catalog.temporaryHome(each) || catalog.temporaryHome(each) === call.names(catalog).temporary,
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
    if (isStored(object)) await discardRows(transaction, before, object, purge);
    if (object.kind === 'dynamic table') await runSteps(transaction, dropState(object.id));
    transaction.define(object.id, undefined);
  }
  return { tag: tag ?? tagOf('DROP', objectKind) };
}
