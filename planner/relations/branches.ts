/** A table as a branch or an Iceberg snapshot shows it. */
import { SqlError, unsupported } from '../../parser/error.ts';
import type { TableName } from '../../parser/tree/query.ts';
import { isStored } from '../../storage/catalog/catalog.ts';
import type { CatalogObject } from '../../storage/catalog/objects.ts';
import { branchOf, type NameScope } from '../catalog/names.ts';
import type { RelationSource } from './sources.ts';

/** The rows that a name means on a branch or in a snapshot. Undefined for main's rows, which AS OF always reads. */
export function referencedRows(
  names: NameScope & { readonly isStored?: boolean },
  { name, snapshot, asOf }: TableName,
  object: CatalogObject,
  columnIds: readonly number[],
): Extract<RelationSource, { kind: 'table' | 'fixed' }> | undefined {
  if (names.isStored && (name.branch ?? snapshot) !== undefined)
    throw unsupported('AT BRANCH or AT SNAPSHOT in a stored query', { at: name.at });
  if (snapshot !== undefined) {
    if (isStored(object) && object.iceberg) return { kind: 'fixed', table: object, columnIds, at: { snapshot } };
    throw new SqlError('wrong_object_type', `${names.catalog.fullName(object)} is not an Iceberg table`, {
      at: name.at,
    });
  }
  const branch = asOf || names.isStored ? undefined : branchOf(names, name, object);
  if (!branch || !isStored(object)) return undefined;
  const fork = names.catalog.fork(branch.id, object.id);
  return fork
    ? { kind: 'table', table: fork, columnIds }
    : { kind: 'fixed', table: object, columnIds, at: { version: branch.base } };
}
