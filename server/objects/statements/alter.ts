/** ALTER and DROP, for every kind of object. */

import { SqlError, unsupported } from '../../../parser/error.ts';
import type { Option } from '../../../parser/tree/clauses.ts';
import type { Alter, Alteration } from '../../../parser/tree/ddl.ts';
import type { Name } from '../../../parser/tree/query.ts';
import { type NameScope, placeOf, resolve, wrongKind } from '../../../planner/catalog/names.ts';
import { Options } from '../../../planner/catalog/options.ts';
import { namedColumns } from '../../../planner/writes/columns.ts';
import { isStored, namespaceOf } from '../../../storage/catalog/catalog.ts';
import { checkSameShape, forkOf } from '../../../storage/catalog/forks.ts';
import type { CatalogObject } from '../../../storage/catalog/objects.ts';
import { redefining } from '../../../storage/transactions/transaction.ts';
import type { Completion, StatementContext } from '../../execution/context.ts';
import type { ScanReader } from '../../load/scan.ts';
import { withClusterOptions } from '../clusters/commands.ts';
import { withConnectionOptions } from '../connections/commands.ts';
import { alreadyExists } from '../ddl/create.ts';
import { commentOf } from '../ddl/options.ts';
import { handedOver } from '../ddl/ownership.ts';
import { checkLasting } from '../ddl/temporary.ts';
import { withTableOptions } from '../dynamic-tables/commands.ts';
import type { Refresher } from '../dynamic-tables/refresher.ts';
import { withFormat } from '../iceberg/properties.ts';
import { resumed, withCopy, withPipeOptions } from '../pipes/commands.ts';
import { schemaProperties } from '../schemas/type.ts';
import { withSinkOptions } from '../sinks/commands.ts';
import { alteredColumns, withPastNulls } from '../tables/columns.ts';
import { ownProperties } from '../tables/commands.ts';
import { addConstraint, dropConstraint } from '../tables/constraints.ts';
import { withTaskOptions } from '../tasks/commands.ts';
import { find, tagOf } from './target.ts';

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

async function withOptions(
  context: StatementContext,
  object: CatalogObject,
  options: readonly Option[],
  { refresher, reader }: Services,
): Promise<CatalogObject> {
  if (object.kind === 'pipe') return withPipeOptions(context, object, options, reader);
  if (object.kind === 'connection') return withConnectionOptions(context, object, options, reader.connectors);
  if (object.kind === 'dynamic table') return withTableOptions(context, object, options, refresher);
  if (object.kind === 'task') return withTaskOptions(context, object, options);
  if (object.kind === 'sink') return withSinkOptions(context, object, options);
  if (object.kind === 'vcluster')
    return withClusterOptions(context, object, options, refresher.trinoClient, reader.connectors);
  if (object.kind === 'schema') return { ...object, ...schemaProperties(options, context, object) };
  if (object.kind === 'table')
    return withFormat(
      context,
      context.transaction.catalog,
      { ...object, ...ownProperties(options, context, object) },
      options,
      object,
    );
  return { ...object, comment: commentOf(options, context) };
}

/** Stored queries know their sources by id, so a new name or schema touches nothing else. */
function placed(
  names: NameScope,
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
  context: StatementContext,
  object: CatalogObject,
  alteration: Alteration,
  services: Services,
): Promise<CatalogObject> {
  const names = context.names(context.transaction.catalog);
  switch (alteration.kind) {
    case 'set':
      return withOptions(context, object, alteration.options, services);
    case 'unset': {
      const properties = Object.entries(UNSETTABLE).slice(
        0,
        object.kind === 'table' ? undefined : isStored(object) ? 2 : 1,
      );
      const options = new Options(alteration.options, { known: properties.map(([name]) => name) }, context.notice);
      return {
        ...object,
        ...Object.fromEntries(
          properties.filter(([name]) => options.text(name) === '').map(([, field]) => [field, undefined]),
        ),
      };
    }
    case 'copy':
      return withCopy(
        context,
        context.transaction.catalog.get(object.id, 'pipe'),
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
      return handedOver(context.transaction, names.access, object, resolve(names, alteration.role, 'role').name);
    case 'comment':
      return commented(object, alteration);
    case 'add constraint':
    case 'drop constraint':
      if (object.kind !== 'table') throw wrongKind(names, object, 'table');
      return alteration.kind === 'add constraint'
        ? addConstraint(context, object, alteration.constraint)
        : dropConstraint(context, object, alteration.name.name, alteration.lenient);
    case 'suspend':
    case 'resume':
      if (object.kind === 'pipe')
        return alteration.kind === 'suspend' ? { ...object, paused: true } : resumed(context, object, services.reader);
      if ('suspended' in object || (object.kind === 'volume' && object.directory))
        return { ...object, suspended: alteration.kind === 'suspend' };
      throw unsupported(`${alteration.kind.toUpperCase()} of a ${object.kind}`);
    default:
      if (!isStored(object)) throw wrongKind(names, object, 'table');
      return alteredColumns(context, object, alteration);
  }
}

export async function alter(
  context: StatementContext,
  { name, objectKind, ifExists, alterations, tag }: Alter,
  services: Services,
): Promise<Completion> {
  const { transaction } = context;
  const { found } = await transaction.prepare((catalog) => {
    const found = find(context.names(catalog), name, 'ALTER', objectKind, ifExists);
    return { found, locks: found instanceof SqlError ? [] : [redefining(found)] };
  });
  if (found instanceof SqlError) context.notice(`${found.message}, skipping`);
  else {
    let object = found;
    for (const alteration of alterations) {
      const before = object;
      object = { ...(await altered(context, object, alteration, services)), modifiedAt: Date.now() };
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
