import { describe } from '../parser/scratch-database.ts';
import { type BindContext, Binder } from '../planner/binder.ts';
import type { Catalog } from '../storage/catalog.ts';
import { POSTGRES_VERSION, VERSION } from './version.ts';

/** A binder for work done as `user`. A background job has no search path, parameters or system views. */
export function binderFor(
  catalog: Catalog,
  user: string,
  session: Partial<BindContext> = {},
  setting?: (name: string) => string,
): Binder {
  const schema = session.searchPath?.find((name) => catalog.named('schema', undefined, name));
  const facts = { user, schema, setting, version: `PostgreSQL ${POSTGRES_VERSION} (Penstock ${VERSION})` };
  return new Binder({ catalog, facts, describe, searchPath: [], parameters: [], ...session });
}
