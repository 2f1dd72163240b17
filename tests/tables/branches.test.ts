import fc from 'fast-check';
import { afterAll, expect, test } from 'vitest';
import { startPenstock } from '../support/penstock.mjs';
import { cleanUp, until } from '../support/processes.mjs';

afterAll(cleanUp);

test('COPY INTO and a pipe load a branch, which outlasts a crash and is then merged', async () => {
  let server = await startPenstock();
  let db = await server.connect();
  const inbox = server.folder('inbox');
  inbox.put('once/1.csv', '1\n');
  inbox.put('piped/2.csv', 'id\n2\n');
  await db.query(
    `CREATE EXTERNAL VOLUME inbox LOCATION '${inbox.url}'; CREATE TABLE t (id int PRIMARY KEY); INSERT INTO t VALUES (0)`,
  );
  await db.query('CREATE BRANCH audit');
  await db.query("COPY INTO t AT BRANCH audit FROM VOLUME inbox USING CSV SUBDIRECTORY 'once'");
  await db.query("CREATE PIPE p AS COPY INTO t AT BRANCH audit FROM '@inbox/piped' FILE_FORMAT 'csv'");
  const ids = (at = '') => db.value(`SELECT string_agg(id::text, ',' ORDER BY id) FROM t ${at}`);
  await until(async () => (await ids('AT BRANCH audit')) === '0,1,2');
  server = await server.restart('SIGKILL');
  db = await server.connect();
  expect(await ids()).toBe('0');
  await db.query('MERGE BRANCH audit');
  inbox.put('piped/3.csv', 'id\n3\n');
  await db.query('ALTER PIPE p REFRESH');
  expect([await ids(), await ids('AT BRANCH audit')]).toEqual(['0,1,2', '0,1,2,3']);
  await db.query('MERGE BRANCH audit');
  expect(await ids()).toBe('0,1,2,3');
  expect((await db.failure('DROP BRANCH audit')).code).toBe('2BP01');
});

test('a merge keeps the changes of both sides, or fails and changes nothing', async () => {
  const db = await (await startPenstock()).connect();
  const change = fc.record({ isBranch: fc.boolean(), id: fc.nat(11), deletes: fc.boolean() });
  const outcomes = new Set();
  for (const changes of fc.sample(fc.array(change, { minLength: 2, maxLength: 8 }), { seed: 11, numRuns: 30 })) {
    await db.query(
      'DROP BRANCH IF EXISTS b FORCE; DROP TABLE IF EXISTS t PURGE; CREATE TABLE t (id int PRIMARY KEY, v int)',
    );
    await db.query('INSERT INTO t SELECT i, 0 FROM range(8) r(i)');
    await db.query('CREATE BRANCH b');
    const base = Array.from({ length: 12 }, (_, id) => (id < 8 ? 0 : undefined));
    const [main, branch] = [[...base], [...base]];
    for (const [i, { isBranch, id, deletes }] of changes.entries()) {
      const table = isBranch ? 't AT BRANCH b' : 't';
      (isBranch ? branch : main)[id] = deletes ? undefined : i + 1;
      await db.query(
        deletes
          ? `DELETE FROM ${table} WHERE id = ${id}`
          : `INSERT INTO ${table} VALUES (${id}, ${i + 1}) ON CONFLICT (id) DO UPDATE SET v = excluded.v`,
      );
    }
    const conflicts = base.some((v, id) => main[id] !== v && branch[id] !== v);
    const outcome = await db.query('MERGE BRANCH b').then(
      () => 'merged',
      ({ code }) => code,
    );
    expect(outcome).toBe(conflicts ? '23000' : 'merged');
    outcomes.add(outcome);
    const wanted = main.map((v, id) => (conflicts || branch[id] === base[id] ? v : branch[id]));
    expect(await db.rows('FROM t ORDER BY id')).toEqual(
      wanted.flatMap((v, id) => (v === undefined ? [] : [[`${id}`, `${v}`]])),
    );
  }
  expect(outcomes.size).toBe(2);
});
