// What must hold once the input has stopped. Nothing is refreshed by hand: the jobs must catch up by themselves.
import assert from 'node:assert/strict';
import { withoutCredentials } from '../support/clouds.mjs';
import { startPyiceberg } from '../support/iceberg.mjs';
import { DYNAMIC_TABLES, ICEBERG_TABLES } from './pipeline.mjs';
import { pause } from './target.mjs';

const CATCH_UP_MS = 120_000;

/** `difference` gives a few of the items that are wrong. */
async function comesRight(what, difference) {
  const deadline = Date.now() + CATCH_UP_MS;
  for (let wrong = await difference(); wrong.length > 0; wrong = await difference()) {
    assert(Date.now() < deadline, `${what}: ${JSON.stringify(wrong)}`);
    await pause(500);
  }
}

function differences(db, actual, expected) {
  return db.rows(`(SELECT 'extra', * FROM ((${actual}) EXCEPT ALL (${expected})) LIMIT 3)
    UNION ALL (SELECT 'missing', * FROM ((${expected}) EXCEPT ALL (${actual})) LIMIT 3)`);
}

const becomesEqual = (db, what, actual, expected) => comesRight(what, () => differences(db, actual, expected));

export function auditRejects(db, feeds) {
  const marks = "SELECT regexp_extract(raw_text, 'bad-[a-z]+-[0-9]+') FROM sys.rejects";
  return becomesEqual(db, 'the rejects are not the bad records, once each', marks, feeds.badMarks);
}

export async function auditTables(db, { feeds, ledger, s3, bank }) {
  await becomesEqual(db, 'the events are not the good records, once each', 'FROM events', feeds.goodRecords);
  await comesRight('loaded files were not purged', async () => (await s3.keys('inbox/')).slice(0, 3));
  await ledger.settle(db);
  await becomesEqual(db, 'the accounts are not what was committed', 'FROM accounts', ledger.rows);
  await becomesEqual(db, 'the replica differs from its source', 'FROM replica', 'FROM accounts');
  for (const [name, query] of Object.entries(DYNAMIC_TABLES))
    await becomesEqual(db, `${name} differs from its query`, `FROM ${name}`, query);
  await comesRight('the mirror or a sink differs from its source', () => bank.differences(db));
  const amiss = await db.rows(`
    SELECT name, coalesce(error_message, refresh_mode_reason) FROM sys.refresh_history
    WHERE state = 'FAILED' OR (refresh_mode = 'FULL' AND refresh_mode_reason <> 'first refresh')
    UNION SELECT name, error_message FROM sys.task_history WHERE state = 'FAILED'`);
  assert(amiss.length === 0, `a run failed, or a refresh was not incremental: ${JSON.stringify(amiss)}`);
}

export async function auditIceberg(db, server, s3) {
  await comesRight('publishing is behind', () =>
    db.rows("SELECT table_name, state, last_error FROM sys.iceberg_tables WHERE state <> 'CURRENT'"),
  );
  const keys = { 's3.access-key-id': s3.keyId, 's3.secret-access-key': s3.secret, 's3.region': 'us-east-1' };
  const reader = startPyiceberg(keys, withoutCredentials());
  for (const table of ICEBERG_TABLES) {
    const { query } = await reader.stage(server, db, table);
    const wrong = await differences(db, query, `FROM ${table}`);
    assert(wrong.length === 0, `pyiceberg reads other rows of ${table} than SELECT: ${JSON.stringify(wrong)}`);
  }
  await reader.stop();
}
