import { withComment } from '../ddl/options.ts';
import type { ObjectType } from '../object-type.ts';
import { createRole } from './commands.ts';

export const roleType: ObjectType<'role'> = {
  create: createRole,
  setOptions: withComment,
  suspend: undefined,
  definition: undefined,
  listing: undefined,
  views: {},
  nodes: undefined,
  uses: undefined,
  runsAsOwner: false,
  background: undefined,
};
