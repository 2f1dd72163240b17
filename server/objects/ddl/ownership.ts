/** An object cannot be used to read more of a table's history than the role that defined or transferred it could. */

import type { AccessControl } from '../../../planner/catalog/access-control.ts';
import { isStored } from '../../../storage/catalog/catalog.ts';
import type { CatalogObject } from '../../../storage/catalog/objects.ts';
import type { Transaction } from '../../../storage/transactions/transaction.ts';
import type { DdlContext } from '../object-type.ts';

/** A grant that is yet to commit has no version, and counts from the next one. */
function storable({ snapshot }: Transaction, since: number): number | undefined {
  return Math.min(since, snapshot.version + 1) || undefined;
}

/** The `pastSince` of a view or a task that `author` defines to run as `owner`. */
export function pastSinceFor(transaction: Transaction, author: AccessControl, owner: string): number | undefined {
  return storable(transaction, author.actsAsSince(owner));
}

export function withOwner(
  { transaction, typeOf }: DdlContext,
  giver: AccessControl,
  object: CatalogObject,
  owner: string,
): CatalogObject {
  giver.requireRole(owner);
  if (isStored(object)) return { ...object, owner, pastSince: storable(transaction, giver.readsSince(object)) };
  return {
    ...object,
    owner,
    pastSince: typeOf(object).runsAsOwner ? pastSinceFor(transaction, giver, owner) : undefined,
  };
}
