/** External functions. */

import { displayType } from '../../../parser/syntax/types.ts';
import { listView, NAME, nameOf, PROVENANCE, SCHEMA_NAME, visible } from '../system-view.ts';

export const functions = listView((observed) => visible(observed, 'function'), {
  schema_name: SCHEMA_NAME,
  name: NAME,
  arguments: ['VARCHAR', ({ parameters }) => parameters?.map(displayType).join(', ')],
  returns: ['VARCHAR', ({ returns }) => displayType(returns)],
  connection: ['VARCHAR', ({ connectionId }, observed) => nameOf(connectionId, observed)],
  path: ['VARCHAR', ({ path }) => path],
  batch_size: ['INTEGER', ({ batchSize }) => batchSize],
  ...PROVENANCE,
});
