import { describe } from '../parser/scratch-database.ts';
import { type BindContext, Binder } from '../planner/binder.ts';
import { schemasInPath } from '../planner/names.ts';
import { Rights } from '../planner/rights.ts';
import type { SessionFacts } from '../planner/session-functions.ts';
import type { Catalog } from '../storage/catalog.ts';
import { VERSION_TEXT } from './version.ts';

/** A binder for work done as `user`. A background job has no search path, parameters, settings or system views. */
export function binderFor(
  catalog: Catalog,
  user: string,
  session: Partial<BindContext> = {},
  facts: Partial<SessionFacts> = {},
): Binder {
  const context = { catalog, rights: new Rights(catalog, user), describe, searchPath: [], parameters: [], ...session };
  return new Binder({
    computations: [],
    ...context,
    facts: { user, schema: schemasInPath(context)[0]?.name, version: VERSION_TEXT, ...facts },
  });
}
