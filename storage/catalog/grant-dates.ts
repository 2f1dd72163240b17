/** Dates each SELECT privilege and each membership with the commit that gave it. A role reads the past only from there. */
import type { Catalog, CatalogChanges } from './catalog.ts';
import type { CatalogObject } from './objects.ts';

/** A grant that exists both before and after the commit keeps its date, even if it was revoked and granted again. */
export function withGrantsDated(
  object: CatalogObject,
  before: Catalog,
  changes: CatalogChanges,
  version: number,
): CatalogObject {
  const old = before.find(object.id);
  const isNew = (role: string): boolean => {
    const id = before.role(role)?.id;
    return id !== undefined && changes.has(id) && !changes.get(id);
  };
  const dateOf = (role: string, earlier: readonly { role: string; since?: number }[] = []): number =>
    (isNew(role) ? undefined : earlier.find((each) => each.role === role)?.since) ?? version;
  if (object.kind === 'role') {
    const earlier = old?.kind === 'role' ? old.joined : [];
    return { ...object, joined: object.memberOf.map((role) => ({ role, since: dateOf(role, earlier) })) };
  }
  if (!object.grants?.some(({ privilege, since }) => privilege === 'SELECT' && since === undefined)) return object;
  const earlier = old?.grants?.filter(({ privilege }) => privilege === 'SELECT');
  const grants = object.grants.map((grant) =>
    grant.privilege === 'SELECT' ? { ...grant, since: grant.since ?? dateOf(grant.role, earlier) } : grant,
  );
  return { ...object, grants };
}
