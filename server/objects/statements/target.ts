/** The object that an ALTER or a DROP names. */

import type { SqlError } from '../../../parser/error.ts';
import type { Name } from '../../../parser/tree/query.ts';
import { lookUp, type NameScope, notFound, wrongKind } from '../../../planner/catalog/names.ts';
import { namespaceOf } from '../../../storage/catalog/catalog.ts';
import type { CatalogObject, Kind } from '../../../storage/catalog/objects.ts';

export function tagOf(verb: string, kind: Kind): string {
  return `${verb} ${kind === 'stream' ? 'TABLE STREAM' : kind.toUpperCase()}`;
}

/** Finds the object and checks ownership. With IF EXISTS, a missing object's error is returned and not thrown. */
export function find(
  names: NameScope,
  name: Name,
  verb: string,
  kind: Kind,
  ifExists: boolean,
): CatalogObject | SqlError {
  const object = lookUp(names, name, kind);
  if (!object && !ifExists) throw notFound(names, name, kind);
  const isAlterTable =
    verb === 'ALTER' && kind === 'table' && object !== undefined && namespaceOf(object.kind) === 'relation';
  if (object && object.kind !== kind && !isAlterTable)
    throw wrongKind(names, object, kind, name.at, `Use ${tagOf(verb, object.kind)}.`);
  const schema = names.catalog.find(object?.schemaId);
  // A schema's owner may drop whatever is in it.
  if (object && !(verb === 'DROP' && schema && names.access.owns(schema))) names.access.requireOwner(object);
  return object ?? notFound(names, name, kind);
}
