import { describe } from '../../parser/queries/scratch-database.ts';
import { Binder } from '../../planner/binder/binder.ts';
import type { BindContext, SessionInfo } from '../../planner/binder/context.ts';
import { AccessControl } from '../../planner/catalog/access-control.ts';
import { schemasInPath } from '../../planner/catalog/names.ts';
import type { Catalog } from '../../storage/catalog/catalog.ts';
import { VERSION_TEXT } from '../version.ts';

/** A binder for work done as `user`. A background job has no search path, parameters, settings or system views. */
export function binderFor(
  catalog: Catalog,
  user: string,
  session: Partial<BindContext> = {},
  facts: Partial<SessionInfo> = {},
): Binder {
  const context = {
    catalog,
    access: new AccessControl(catalog, user),
    describe,
    searchPath: [],
    parameters: [],
    ...session,
  };
  return new Binder({
    computations: [],
    ...context,
    facts: { user, schema: schemasInPath(context)[0]?.name, version: VERSION_TEXT, ...facts },
  });
}
