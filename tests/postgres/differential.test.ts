// Feeds a real PostgreSQL and Penstock the same seeded queries, and fails on any different value. Penstock may refuse.
//   DIFFERENTIAL_SEED    chooses the queries
//   DIFFERENTIAL_ROUNDS  how many rounds each subject gets; without it, a sample of the catalog gets one
//   DIFFERENTIAL_FAMILY  picks the subjects of one family: json, times, arrays, text, numbers or other
//   DIFFERENTIAL_ONLY    a regular expression that picks subjects by name, such as "function lpad(text, int4)"
//   DIFFERENTIAL_REPORT  a file for every fault, and for the refusals of ordinary values
import { writeFileSync } from 'node:fs';
import { DuckDBInstance } from '@duckdb/node-api';
import { PGlite } from '@electric-sql/pglite';
import { afterAll, expect, test } from 'vitest';
import { SHARED_FUNCTIONS } from '../../planner/postgres/shared-names.ts';
import { startPenstock } from '../support/penstock.mjs';
import { cleanUp } from '../support/processes.mjs';
import { startPostgres } from '../support/services.mjs';
import { ARITHMETIC } from './differential/arithmetic.ts';
import { callsOf } from './differential/calls.ts';
import { signaturesOf } from './differential/catalog.ts';
import { CLAUSES } from './differential/clauses.ts';
import { nestingOf } from './differential/nesting.ts';
import { type Clients, Runner, Score } from './differential/runner.ts';
import { SCOPING, SCOPING_TABLES } from './differential/scoping.ts';
import { SPELLINGS } from './differential/spellings.ts';
import { familyOf, randomFor } from './differential/subject.ts';

const { DIFFERENTIAL_SEED, DIFFERENTIAL_ROUNDS, DIFFERENTIAL_FAMILY, DIFFERENTIAL_ONLY, DIFFERENTIAL_REPORT } =
  process.env;
const SEED = Number(DIFFERENTIAL_SEED ?? 1);
const ROUNDS = Number(DIFFERENTIAL_ROUNDS ?? 1);
const IS_NARROWED = DIFFERENTIAL_FAMILY !== undefined || DIFFERENTIAL_ONLY !== undefined;
const IS_QUICK = DIFFERENTIAL_ROUNDS === undefined && !IS_NARROWED;
const QUICK_SHARE = 0.25;
/** The floors keep a run from passing by refusing. */
const LEAST_SAME = 5000;
const LEAST_SAME_SHARE = 0.8;

afterAll(cleanUp);

async function startServers(): Promise<Clients> {
  const [ours, theirs] = await Promise.all([startPenstock({ args: ['--memory-limit', '1GB'] }), startPostgres()]);
  // Text sorts by code point, and letters beyond ASCII have a case.
  await (await theirs.connect()).query("CREATE DATABASE letters TEMPLATE template0 LC_CTYPE 'C.UTF-8'");
  const [penstock, postgres] = await Promise.all([ours.connect(), theirs.connect({ database: 'letters' })]);
  await penstock.query(`SET TimeZone = 'UTC'; SET statement_timeout = 60000; ${SCOPING_TABLES}`);
  await postgres.query(`SET statement_timeout = 3000; SET jit = off; ${SCOPING_TABLES}`);
  return { penstock, postgres };
}

function faultsOf({ faults }: Score, most: number): string[] {
  return [...faults].map(([name, texts]) =>
    [`${name}: ${texts.length}`, ...[...new Set(texts)].slice(0, most)].join('\n  '),
  );
}

test('Penstock gives the value that Postgres gives, or an error', { timeout: ROUNDS * 900_000 }, async () => {
  const clients = await startServers();
  const signatures = await signaturesOf(clients.postgres);
  const calls = signatures
    .map(callsOf)
    .filter(({ name }) => !IS_QUICK || randomFor(SEED, name, -1).chance(QUICK_SHARE));
  const only = new RegExp(DIFFERENTIAL_ONLY ?? '');
  const subjects = [...calls, ...SPELLINGS, ...ARITHMETIC, ...CLAUSES, SCOPING, nestingOf(signatures)].filter(
    ({ name }) => only.test(name) && (!DIFFERENTIAL_FAMILY || familyOf(name) === DIFFERENTIAL_FAMILY),
  );
  const score = new Score();
  const runner = new Runner(clients, score);
  try {
    for (const { name, round } of subjects)
      for (let n = 0; n < ROUNDS; n++) {
        const random = randomFor(SEED, name, n);
        await runner.setZone(
          /time(stamp)?tz|to_timestamp/.test(name) ? random.pick(['UTC', 'America/New_York']) : 'UTC',
        );
        for (const batch of round(random)) await runner.run(name, batch);
      }
  } finally {
    const summary = `Seed ${SEED}: ${subjects.length} subjects; ${score.same} same, ${score.bothFailed} refused by both, ${score.refused} only by Penstock, ${score.accepted} only by Postgres, ${score.different} different`;
    const refusals = [...score.refusals].map(([name, text]) => `${name}\n  ${text}`);
    console.log(summary);
    if (DIFFERENTIAL_REPORT)
      writeFileSync(
        DIFFERENTIAL_REPORT,
        [summary, '# Faults', ...faultsOf(score, 40), '# Refusals', ...refusals, ''].join('\n'),
      );
  }
  if (score.faults.size > 0) expect.fail(faultsOf(score, 2).slice(0, 50).join('\n'));
  expect(score.same).toBeGreaterThan(IS_NARROWED ? 0 : LEAST_SAME);
  if (!IS_NARROWED) expect(score.same / (score.same + score.refused)).toBeGreaterThan(LEAST_SAME_SHARE);
});

test.skipIf(IS_NARROWED)('the shared names are those in both catalogs', async () => {
  const postgres = await PGlite.create();
  const { rows } = await postgres.query<{ proname: string }>('SELECT proname FROM pg_proc');
  await postgres.close();
  const duckdb = await (await DuckDBInstance.create()).connect();
  const functions = await duckdb.runAndReadAll('SELECT function_name FROM duckdb_functions()');
  duckdb.closeSync();
  const ours = new Set(functions.getRows().flat());
  const shared = new Set(rows.map(({ proname }) => proname).filter((name) => ours.has(name)));
  expect([...SHARED_FUNCTIONS].sort()).toEqual([...shared].sort());
});
