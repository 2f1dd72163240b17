// Errors that DuckDB raises only in a race, which no client can bring about on demand.
import { expect, test } from 'vitest';
import { engineError } from '../../parser/engine-error.ts';

test.each(['altered', 'dropped', 'no changes'])('a commit that fails on a table with "%s" is a conflict', (state) => {
  const message = `Failed to commit: Attempting to modify table "h43" but another transaction has ${state} this table`;
  const error = new Error(JSON.stringify({ exception_type: 'TransactionContext', exception_message: message }));
  expect(engineError(error, 'COMMIT').condition).toBe('serialization_failure');
});
