/** External functions. */

import { displayType } from '../../../parser/syntax/types.ts';
import { withComment } from '../ddl/options.ts';
import type { ObjectType } from '../object-type.ts';
import { listView, NAME, nameOf, PROVENANCE, PROVENANCE_FACTS, SCHEMA_NAME, visible } from '../system-view.ts';
import { createFunction } from './commands.ts';

const functions = listView((observed) => visible(observed, 'function'), {
  schema_name: SCHEMA_NAME,
  name: NAME,
  arguments: ['VARCHAR', ({ parameters }) => parameters?.map(displayType).join(', ')],
  returns: ['VARCHAR', ({ returns }) => displayType(returns)],
  connection: ['VARCHAR', ({ connectionId }, observed) => nameOf(connectionId, observed)],
  path: ['VARCHAR', ({ path }) => path],
  batch_size: ['INTEGER', ({ batchSize }) => batchSize],
  ...PROVENANCE,
});

export const functionType: ObjectType<'function'> = {
  create: createFunction,
  setOptions: withComment,
  suspend: undefined,
  definition: undefined,
  listing: {
    from: 'sys.functions',
    name: 'name',
    show: 'schema_name, name, arguments, "returns", connection, path',
    facts: `name, ${PROVENANCE_FACTS}, arguments, "returns", connection, path, batch_size`,
  },
  views: { functions },
  nodes: undefined,
  uses: undefined,
  background: undefined,
};
