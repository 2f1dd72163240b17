import { displayType } from '../../../parser/syntax/types.ts';
import { withComment } from '../ddl/options.ts';
import type { ObjectType } from '../object-type.ts';
import { nameOf, objectView, QUALIFIED_NAME } from '../system-view.ts';
import { createFunction } from './commands.ts';

const functions = objectView('function', {
  ...QUALIFIED_NAME,
  arguments: ['VARCHAR', ({ parameters }) => parameters?.map(displayType).join(', ')],
  returns: ['VARCHAR', ({ returns }) => displayType(returns)],
  connection: ['VARCHAR', ({ connectionId }, context) => nameOf(connectionId, context)],
  path: ['VARCHAR', ({ path }) => path],
  batch_size: ['INTEGER', ({ batchSize }) => batchSize],
});

export const functionType: ObjectType<'function'> = {
  create: createFunction,
  setOptions: withComment,
  suspend: undefined,
  definition: undefined,
  listing: {
    from: 'sys.functions',
    show: 'schema_name, name, arguments, "returns", connection, path',
    facts: 'arguments, "returns", connection, path, batch_size',
  },
  views: { functions },
  nodes: undefined,
  uses: undefined,
  runsAsOwner: false,
  background: undefined,
};
