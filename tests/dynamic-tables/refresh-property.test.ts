// After every refresh, each dynamic table must equal its query run afresh, and must have got there incrementally.
// SCENARIOS and SEED choose a longer or another run. A scenario has four dynamic tables, and may have a child that
// digests some of them. A second session must never see that child disagree with them.
import fc from 'fast-check';
import { afterAll, expect, test } from 'vitest';
import { sortedRows, startPenstock } from '../support/penstock.mjs';
import { cleanUp } from '../support/processes.mjs';
import { COLUMNS, scenario, TABLES } from '../support/queries.mjs';

const SCENARIOS = Number(process.env.SCENARIOS ?? 60);
const SEED = Number(process.env.SEED ?? 1);
/** Each has a source or a dynamic table, the place of a column, and the round before which it is built. */
const INDEXES = fc.array(fc.tuple(fc.constantFrom(...TABLES, 'd0', 'd1', 'd2', 'd3'), fc.nat(3), fc.nat(1)), {
  maxLength: 8,
});
/** The tables that the child reads. The others may have no child, and so be overwritten in place. */
const DIGESTED = fc.subarray(['d0', 'd1', 'd2', 'd3'], { maxLength: 2 });

const digestOf = (names) =>
  names
    .map((name) => `SELECT '${name}' AS name, count(*) AS n, sum(hash(a, b, c, s) % 1000003) AS digest FROM ${name}`)
    .join(' UNION ALL ');

afterAll(cleanUp);

test('a dynamic table equals its query', { timeout: 120_000 + SCENARIOS * 5000 }, async () => {
  let server = await startPenstock({ args: ['--maintenance-interval', '3'] });
  let [db, reader] = [await server.connect(), await server.connect()];
  let comparisons = 0;

  const addIndex = async (relation, place) => {
    const { fields } = await db.query(`FROM ${relation} LIMIT 0`);
    await db.query(`CREATE INDEX ON ${relation} ("${fields[place % fields.length].name}")`).catch((error) => {
      if (!error.message.startsWith('an index on a column of type')) throw error;
    });
  };

  const refreshChain = async (digest) => {
    let isRefreshing = true;
    const read = async () => {
      for (let isLast = false; !isLast; ) {
        isLast = !isRefreshing;
        expect(await reader.rows(`(${digest}) EXCEPT FROM digests`), digest).toEqual([]);
      }
    };
    await Promise.all([read(), db.query('REFRESH DYNAMIC TABLE digests').finally(() => (isRefreshing = false))]);
  };

  const holds = async ({ rows, queries, rounds, restart }, indexes, digested) => {
    const digest = digestOf(digested);
    await db.query(
      `DROP SCHEMA public CASCADE; CREATE SCHEMA public; ${TABLES.map((table, i) => `CREATE TABLE ${table} ${COLUMNS}; INSERT INTO ${table} VALUES ${rows[i]}`).join(';')}`,
    );
    await db.query(
      queries.map((query, i) => `CREATE DYNAMIC TABLE d${i} REFRESH_MODE = INCREMENTAL AS ${query}`).join(';'),
    );
    if (digest) await db.query(`CREATE DYNAMIC TABLE digests REFRESH_MODE = INCREMENTAL AS ${digest}`);
    for (const [round, transactions] of rounds.entries()) {
      for (const [relation, place] of indexes.filter(([, , from]) => from === round)) await addIndex(relation, place);
      for (const statements of transactions) await db.query(statements.join(';'));
      if (restart && round === rounds.length - 1) {
        server = await server.restart('SIGKILL');
        [db, reader] = [await server.connect(), await server.connect()];
      }
      if (digest) await refreshChain(digest);
      for (const [i, query] of [...queries.entries()].reverse()) {
        await db.query(`REFRESH DYNAMIC TABLE d${i}`);
        expect(await sortedRows(db, `SELECT * FROM d${i}`), query).toEqual(await sortedRows(db, query));
        comparisons++;
      }
    }
    expect(
      await db.rows("SELECT name, refresh_mode_reason FROM sys.refresh_history WHERE refresh_mode = 'FULL' ORDER BY 1"),
    ).toEqual(
      [...queries.map((_, i) => `d${i}`), ...(digest ? ['digests'] : [])].map((name) => [name, 'first refresh']),
    );
    // Tables that are kept for UNDROP would make a long run ever slower.
    await db.query(TABLES.map((table) => `DROP TABLE ${table} CASCADE PURGE`).join(';'));
  };
  await fc.assert(fc.asyncProperty(scenario, INDEXES, DIGESTED, holds), {
    seed: SEED,
    numRuns: SCENARIOS,
    includeErrorInReport: true,
    endOnFailure: Boolean(process.env.NO_SHRINK),
  });
  console.log(`seed ${SEED}: ${SCENARIOS * 4} dynamic tables, ${comparisons} refreshes compared`);
});
