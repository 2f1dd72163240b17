// Writers that meet at the default isolation level: they wait for one another, and then succeed.
import { afterAll, afterEach, beforeAll, describe, expect, test } from 'vitest';
import { startPenstock } from '../support/penstock.mjs';
import { cleanUp, launch, until } from '../support/processes.mjs';
import { available, findProgram } from '../support/programs.mjs';
import { seeded } from '../support/random.mjs';

let server;
let [db, a, b, c] = [];
const clients = (count) => Promise.all(Array.from({ length: count }, () => server.connect()));
beforeAll(async () => {
  server = await startPenstock();
  [db, a, b, c] = await clients(4);
});
afterEach(() => Promise.all([a, b, c].map((client) => client.query('ROLLBACK; RESET ALL'))));
afterAll(cleanUp);

let tables = 0;
async function accounts(count = 3) {
  const name = `accounts${++tables}`;
  await db.query(
    `CREATE TABLE ${name} (id int PRIMARY KEY, n int); INSERT INTO ${name} SELECT range + 1, 0 FROM range(${count})`,
  );
  return name;
}
const balances = async (table, client = db) =>
  (await client.rows(`SELECT n FROM ${table} ORDER BY id`)).flat().map(Number);
const add = (table, id, n = 1) => `UPDATE ${table} SET n = n + ${n} WHERE id = ${id}`;

/** Sends a statement, and returns once it waits for `holder`. `done` settles with its result or its error. */
async function blocked(client, sql, holder) {
  const done = client.query(sql).catch((error) => error);
  const blockers = () => db.value('SELECT pg_blocking_pids($1)::text', [client.processID]);
  await until(async () => (await blockers()) === `{${holder.processID}}`, `${sql} to wait`);
  return { done };
}

describe('rows', () => {
  test('a second writer of a row waits, names the first, and then adds to what it wrote', async () => {
    const t = await accounts();
    await a.query(`BEGIN; ${add(t, 1)}`);
    const began = await b
      .query(`BEGIN; ${add(t, 2)}; INSERT INTO ${t} VALUES (4, 7)`)
      .then(() => b.value('SELECT now()'));
    const { done } = await blocked(b, add(t, 1, 10), a);
    expect(
      await db.rows('SELECT wait_event_type, wait_event FROM pg_stat_activity WHERE pid = $1', [b.processID]),
    ).toEqual([['Lock', `a row of public.${t}, held by session ${a.processID}`]]);
    await c.query(add(t, 3));
    await a.query('COMMIT');
    expect((await done).rowCount).toBe(1);
    expect(await b.value('SELECT now()')).toEqual(began);
    expect(await balances(t, b)).toEqual([11, 1, 1, 7]);
    await b.query('COMMIT');
    expect(await balances(t)).toEqual([11, 1, 1, 7]);
  });

  test('a waiter tests its condition again, and goes on if the holder rolls back', async () => {
    const t = await accounts();
    for (const [end, count] of [
      ['ROLLBACK', 1],
      ['COMMIT', 0],
    ]) {
      await a.query(`UPDATE ${t} SET n = 0; COMMIT; BEGIN; ${add(t, 1)}`);
      const { done } = await blocked(b, `UPDATE ${t} SET n = -1 WHERE id = 1 AND n = 0`, a);
      await a.query(end);
      expect((await done).rowCount).toBe(count);
    }
  });

  test('a transaction that starts again keeps every value that it wrote, and its changes reach a stream once', async () => {
    const t = await accounts();
    await db.query(`CREATE TABLE kept (id serial PRIMARY KEY, r float8, u uuid, d numeric, j jsonb, k json, l text[], i interval, b bytea, t timestamptz);
      INSERT INTO kept (r) VALUES (1), (2); CREATE TABLE STREAM kept_changes ON TABLE kept`);
    await b.query(`BEGIN; INSERT INTO kept (r, u, d, j, k, l, i, b, t)
      SELECT random(), gen_random_uuid(), 1.5, '{"a": [1.10]}', '{"b":  1}', ARRAY['x', NULL], '1 mon', '\\x00ff', now() FROM range(3000);
      DELETE FROM kept WHERE id IN (1, 3); UPDATE kept SET r = random() WHERE id IN (2, 4); UPDATE kept SET r = r + 1 WHERE id = 2`);
    const before = await b.rows('SELECT * FROM kept ORDER BY id');
    await db.query(add(t, 1));
    await b.query(`${add(t, 1)}; COMMIT`);
    expect(await balances(t)).toEqual([2, 0, 0]);
    expect(await db.rows('SELECT * FROM kept ORDER BY id')).toEqual(before);
    expect(await db.rows('SELECT __change_type, count(*) FROM kept_changes GROUP BY 1 ORDER BY 1')).toEqual([
      ['DELETE', '1'],
      ['INSERT', '2999'],
      ['UPDATE_AFTER', '1'],
      ['UPDATE_BEFORE', '1'],
    ]);
  });

  test('a deadlock fails the transaction that closes it, and the other goes on', async () => {
    const t = await accounts();
    await Promise.all([a.query(`BEGIN; ${add(t, 1)}`), b.query(`BEGIN; ${add(t, 2)}`)]);
    const { done } = await blocked(a, `${add(t, 2)}; COMMIT`, b);
    expect((await b.failure(add(t, 1))).code).toBe('40P01');
    await done;
    expect(await balances(t)).toEqual([1, 1, 0]);
  });

  test('a write of many rows and a write of one wait for each other only if they share a row', async () => {
    const t = await accounts(22_000);
    await a.query(`BEGIN; UPDATE ${t} SET n = n + 1 WHERE id > 1`);
    await b.query(add(t, 1));
    const one = await blocked(b, add(t, 2), a);
    await a.query('COMMIT');
    await one.done;
    await a.query(`BEGIN; ${add(t, 2)}`);
    await b.query(`UPDATE ${t} SET n = n + 1 WHERE id > 2`);
    const many = await blocked(b, `UPDATE ${t} SET n = n + 1`, a);
    await a.query('COMMIT');
    await many.done;
    expect(await db.rows(`SELECT n, count(*) FROM ${t} GROUP BY 1 ORDER BY 1`)).toEqual([
      ['2', '1'],
      ['3', '21998'],
      ['4', '1'],
    ]);
  });

  test('a write or a lock waits only for the writer of many rows that has its row', async () => {
    const t = await accounts(44_001);
    await a.query(`BEGIN; UPDATE ${t} SET n = 1 WHERE id BETWEEN 2 AND 22001`);
    await c.query(`BEGIN; UPDATE ${t} SET n = 1 WHERE id > 22001`);
    expect(await b.value(`SELECT n FROM ${t} WHERE id = 1 FOR UPDATE NOWAIT`)).toBe('0');
    expect((await b.query(`INSERT INTO ${t} VALUES (1, 5) ON CONFLICT DO NOTHING`)).rowCount).toBe(0);
    expect((await b.failure(`SELECT n FROM ${t} WHERE id = 2 FOR UPDATE NOWAIT`)).code).toBe('55P03');
    const done = b.query(`${add(t, 2)} RETURNING n`);
    await until(async () => (await db.value('SELECT pg_blocking_pids($1)::text', [b.processID])) !== '{}');
    await a.query('COMMIT');
    expect((await done).rows).toEqual([{ n: 2 }]);
  });

  test('a transaction that has run COPY INTO keeps its rejects', async () => {
    const [t, inbox] = [await accounts(), server.folder('inbox')];
    inbox.put('a.csv', '4,0\nbad,0\n');
    await db.query(`CREATE EXTERNAL VOLUME inbox LOCATION '${inbox.url}'`);
    await a.query(`BEGIN; COPY INTO ${t} FROM VOLUME inbox USING CSV OPTIONS (header = false) ON_ERROR = CONTINUE`);
    await a.query(`SAVEPOINT s; ${add(t, 1)}; ROLLBACK TO s; COMMIT`);
    expect(await balances(t)).toEqual([0, 0, 0, 0]);
    expect(await db.value('SELECT count(*) FROM sys.rejects')).toBe('1');
  });

  test('an INSERT obeys a constraint that was added after its snapshot', async () => {
    for (const [level, code] of [
      ['READ COMMITTED', '23514'],
      ['REPEATABLE READ', '40001'],
    ]) {
      const [first, second] = [await accounts(), await accounts()];
      await a.query(`BEGIN ISOLATION LEVEL ${level}; INSERT INTO ${first} VALUES (4, 0); SAVEPOINT s`);
      await a.query(`INSERT INTO ${first} VALUES (5, 0)`);
      await db.query(`ALTER TABLE ${second} ADD CHECK (n >= 0)`);
      for (let attempt = 0; attempt < 2; attempt++) {
        expect((await a.failure(`INSERT INTO ${second} VALUES (4, -1)`)).code).toBe(code);
        await a.query('ROLLBACK TO s');
      }
      await a.query('COMMIT');
      expect([await balances(first), await balances(second)]).toEqual([
        [0, 0, 0, 0],
        [0, 0, 0],
      ]);
    }
  });

  test('a key that another has inserted meanwhile is a conflict to retry', async () => {
    const t = await accounts();
    await a.query(`BEGIN; INSERT INTO ${t} VALUES (4, 1) ON CONFLICT DO NOTHING`);
    await db.query(`INSERT INTO ${t} VALUES (4, 2); ${add(t, 1)}`);
    expect((await a.failure(add(t, 1))).code).toBe('40001');
  });

  test('an error frees the rows that were written since the last savepoint', async () => {
    const t = await accounts();
    await a.query(`BEGIN; ${add(t, 1)}; SAVEPOINT s; ${add(t, 2)}`);
    await a.failure('FROM nowhere');
    await b.query(add(t, 2, 10));
    const { done } = await blocked(b, add(t, 1, 10), a);
    await a.query('ROLLBACK TO s');
    await a.query('COMMIT');
    await done;
    expect(await balances(t)).toEqual([11, 10, 0]);
  });

  test.for([
    ['a repeatable read', (t) => `BEGIN ISOLATION LEVEL REPEATABLE READ; FROM ${t}`],
    ['a reader of a stream', (t) => `BEGIN; FROM ${t}_changes`],
  ])('ROLLBACK TO never gives %s a newer snapshot', async ([, begin]) => {
    const t = await accounts();
    await db.query(`CREATE TABLE STREAM ${t}_changes ON TABLE ${t}`);
    await a.query(`${begin(t)}; SAVEPOINT s`);
    await db.query(add(t, 1));
    await a.failure(`SELECT 1 / n FROM ${t}`);
    for (const _ of [1, 2]) expect((await a.failure('ROLLBACK TO s')).code).toBe('40001');
  });

  test('a row that could not be freed keeps its lock through a second ROLLBACK TO', async () => {
    const t = await accounts();
    await a.query(
      `BEGIN ISOLATION LEVEL REPEATABLE READ; ${add(t, 1)}; SAVEPOINT s; ${add(t, 2)}; ROLLBACK TO s; ROLLBACK TO s`,
    );
    const { done } = await blocked(b, add(t, 2, 10), a);
    await a.query('COMMIT');
    await done;
    expect(await balances(t)).toEqual([1, 10, 0]);
  });

  test('ROLLBACK TO closes a later cursor without reading it', async () => {
    await a.query(
      'BEGIN; SAVEPOINT s; DECLARE late CURSOR FOR SELECT 1 / (range - 5000000) FROM range(6000000); FETCH 1 FROM late',
    );
    await a.query('ROLLBACK TO s');
    expect((await a.failure('FETCH 1 FROM late')).code).toBe('34000');
  });

  test('statement_timeout stops a cursor after a savepoint', async () => {
    await a.query(`BEGIN; DECLARE slow CURSOR FOR SELECT range FROM range(100000000000) WHERE range < 3000000 OR hash(range) = 0;
      FETCH 1 FROM slow; SAVEPOINT s; SET statement_timeout = 1500`);
    expect((await a.failure('MOVE ALL FROM slow')).code).toBe('57014');
  });

  test('the isolation level cannot change after the first query', async () => {
    await a.query(`BEGIN; FROM ${await accounts()}`);
    expect((await a.failure('SET TRANSACTION ISOLATION LEVEL REPEATABLE READ')).code).toBe('25001');
  });

  test.for([
    ['is a repeatable read', 'SET TRANSACTION ISOLATION LEVEL REPEATABLE READ; SELECT 1'],
    ['has changed a definition', 'CREATE TABLE made (n int)'],
    ['has read a stream', 'SELECT count(*) FROM kept_changes'],
    ['has written too much to start again', 'INSERT INTO kept (r) FROM range(30000)'],
  ])('a transaction that %s keeps its snapshot, and fails on a row that has changed', async ([, first]) => {
    const t = await accounts();
    await a.query(`BEGIN; ${first}`);
    await db.query(add(t, 1));
    expect((await a.failure(add(t, 1))).code).toBe('40001');
  });

  test('ROLLBACK TO follows any error, and frees the rows that were written since', async () => {
    const t = await accounts();
    await a.query(`BEGIN; ${add(t, 1)}; SAVEPOINT s`);
    for (const sql of [
      `${add(t, 2)}; INSERT INTO ${t} VALUES (1, 0)`,
      `CREATE TABLE undone (n int); SELECT 1 / (n - 1) FROM ${t}`,
    ]) {
      await a.failure(sql);
      await a.query('ROLLBACK TO s');
    }
    await b.query(add(t, 2, 10));
    await a.query(`${add(t, 3)}; COMMIT`);
    expect(await balances(t)).toEqual([1, 10, 1]);
    expect((await db.failure('FROM undone')).code).toBe('42P01');
  });
});

describe('keys', () => {
  const upsert = (t, id) => `INSERT INTO ${t} AS t VALUES (${id}, 1) ON CONFLICT (id) DO UPDATE SET n = t.n + 1`;
  const merge = (t, id) => `MERGE INTO ${t} t USING (SELECT ${id} AS id) s ON t.id = s.id
    WHEN MATCHED THEN UPDATE SET n = n + 1 WHEN NOT MATCHED THEN INSERT VALUES (s.id, 1)`;

  test.for([
    ['an upsert', upsert, 'PRIMARY KEY'],
    ['a MERGE', merge, ''],
  ])('%s waits for a writer of its key, and for no other', async ([, write, key]) => {
    const t = `keyed${++tables}`;
    await db.query(`CREATE TABLE ${t} (id int ${key}, n int)`);
    await a.query(`BEGIN; ${write(t, 1)}`);
    await b.query(write(t, 2));
    await b.query(`BEGIN; ${write(t, 2)}; ${write(t, 3)}`);
    const { done } = await blocked(b, `${write(t, 1)}; COMMIT`, a);
    await a.query('COMMIT');
    await done;
    expect(await balances(t)).toEqual([2, 2, 1]);
  });

  test('an upsert does not pass over a row that another has deleted or changed', async () => {
    const t = await accounts();
    await a.query(`BEGIN; DELETE FROM ${t} WHERE id = 1`);
    const { done } = await blocked(b, `INSERT INTO ${t} VALUES (1, 3) ON CONFLICT DO NOTHING`, a);
    await a.query('COMMIT');
    expect((await done).rowCount).toBe(1);
    await a.query(`BEGIN; FROM ${t}`);
    await db.query(`DELETE FROM ${t} WHERE id = 2`);
    await a.query(`INSERT INTO ${t} VALUES (2, 4) ON CONFLICT DO NOTHING`);
    await db.query(add(t, 3, -9));
    await a.query(
      `INSERT INTO ${t} AS held VALUES (3, -5) ON CONFLICT (id) DO UPDATE SET n = excluded.n WHERE held.n < excluded.n; COMMIT`,
    );
    expect(await balances(t)).toEqual([3, 4, -5]);
  });

  test('MERGEs that match by different columns take turns', async () => {
    await db.query('CREATE TABLE twice (id int, n int)');
    await a.query(`BEGIN; ${merge('twice', 5)}`);
    const other = 'MERGE INTO twice t USING (SELECT 1 AS n) s ON t.n = s.n WHEN NOT MATCHED THEN INSERT VALUES (6, 1)';
    const { done } = await blocked(b, other, a);
    await a.query('COMMIT');
    expect((await done).rowCount).toBe(0);
  });

  test('no update is lost or applied twice, whatever the mix of writers', async () => {
    const [random, t] = [seeded(Number(process.env.SEED ?? 1)), await accounts(2)];
    await db.query(`CREATE DYNAMIC TABLE total TARGET_LAG = '200 milliseconds' AS SELECT sum(n) AS n FROM ${t}`);
    const expected = [0, 0, 0, 0];
    const writes = [
      (id) => [upsert(t, id)],
      (id) => [merge(t, id)],
      (id) => (id <= 2 ? [add(t, id)] : [upsert(t, id)]),
      (id) => (id <= 2 ? ['SAVEPOINT s', add(t, id, 100), 'ROLLBACK TO s', add(t, id)] : [merge(t, id)]),
    ];
    const work = async (client, { between, chance, pick }) => {
      for (let round = 0; round < Number(process.env.RUNS ?? 8); round++) {
        const ids = Array.from({ length: between(1, 3) }, () => between(1, 4));
        const statements = ids.flatMap((id) => pick(writes)(id));
        const [isAlone, commits] = [statements.length === 1 && chance(0.7), chance(0.85)];
        try {
          for (const sql of isAlone ? statements : ['BEGIN', ...statements, commits ? 'COMMIT' : 'ROLLBACK'])
            await client.query(sql);
          if (isAlone || commits) for (const id of ids) expected[id - 1]++;
        } catch (error) {
          // The rows are taken in any order. An upsert and a MERGE can also insert one key at once, as in PostgreSQL.
          expect(ids.some((id) => id > 2) ? ['40P01', '40001', '23505'] : ['40P01']).toContain(error.code);
          await client.query('ROLLBACK');
        }
      }
    };
    await Promise.all((await clients(6)).map((client) => work(client, random.fork())));
    expect(await balances(t)).toEqual(expected);
    await db.query('REFRESH DYNAMIC TABLE total');
    expect(Number(await db.value('FROM total'))).toBe(expected.reduce((sum, n) => sum + n));
  });
});

describe('waits', () => {
  test('a statement that waits for a table holds up no other writer', async () => {
    const t = await accounts();
    await a.query(`BEGIN; INSERT INTO ${t} VALUES (4, 0)`);
    const { done } = await blocked(b, `ALTER TABLE ${t} ADD note text`, a);
    await c.query(`INSERT INTO ${t} VALUES (5, 0); ${add(t, 1)}`);
    await a.query('COMMIT');
    expect((await done).command).toBe('ALTER');
  });

  test('lock_timeout ends a wait for a row, a table or an advisory lock', async () => {
    const t = await accounts();
    await a.query(`BEGIN; ${add(t, 1)}; SELECT pg_advisory_xact_lock(1)`);
    await b.query("SET lock_timeout = '30ms'");
    for (const sql of [add(t, 1), `TRUNCATE ${t}`, 'SELECT pg_advisory_lock(1)'])
      expect(await b.failure(sql)).toMatchObject({ code: '55P03', message: 'canceling statement due to lock timeout' });
  });

  test('a dynamic table that waits for a lock says who holds it', async () => {
    const t = await accounts();
    await db.query(`CREATE DYNAMIC TABLE held_up TARGET_LAG = '100 milliseconds' AS SELECT sum(n) FROM ${t}`);
    await a.query("BEGIN; COMMENT ON TABLE held_up IS 'mine'");
    await db.query(add(t, 1));
    const cause = await until(() =>
      db.value("SELECT cause FROM sys.pipeline WHERE name = 'held_up' AND cause LIKE '%lock%'"),
    );
    expect(cause).toContain(`public.held_up, held by session ${a.processID}`);
  });
});

describe('FOR UPDATE', () => {
  test('makes a read and a write of the value read one step', async () => {
    const t = await accounts();
    const increment = async (client) => {
      await client.query('BEGIN');
      const [[id, n]] = await client.rows(`SELECT * FROM ${t} WHERE id = $1 FOR UPDATE`, [1]);
      await client.query(`UPDATE ${t} SET n = ${Number(n) + 1} WHERE id = ${id}; COMMIT`);
    };
    await Promise.all([...(await clients(6)).map(increment), ...[a, b, c].map((client) => client.query(add(t, 1)))]);
    expect(await balances(t)).toEqual([9, 0, 0]);
  });

  test('shows what the last holder committed, also in other tables', async () => {
    const [parent, child] = [await accounts(), await accounts(0)];
    await b.query(`BEGIN; FROM ${child}`);
    await a.query(`BEGIN; FROM ${parent} FOR UPDATE; INSERT INTO ${child} VALUES (1, 5); COMMIT`);
    await b.query(`FROM ${parent} WHERE id = 1 FOR UPDATE`);
    expect(await balances(child, b)).toEqual([5]);
  });

  test('takes NOWAIT, SKIP LOCKED, OF and FOR SHARE', async () => {
    const [t, other] = [await accounts(), await accounts()];
    const next = `SELECT id FROM ${t} ORDER BY id LIMIT 1 FOR UPDATE SKIP LOCKED`;
    await Promise.all([a, b].map((client) => client.query('BEGIN')));
    expect([await a.value(next), await b.value(next), await c.value(next)]).toEqual(['1', '2', '3']);
    expect((await c.failure(`FROM ${t} FOR SHARE NOWAIT`)).code).toBe('55P03');
    const joined = `SELECT *, to_json(o) FROM ${t} JOIN ${other} o USING (id) WHERE id = 1 FOR SHARE OF o`;
    for (const client of [a, b]) expect(await client.rows(joined)).toEqual([['1', '0', '0', '{"id":1,"n":0}']]);
    await b.query('COMMIT');
    const { done } = await blocked(c, add(other, 1), a);
    await a.query('COMMIT');
    expect((await done).rowCount).toBe(1);
  });

  test('refuses what has no rows to lock, and needs the right to update', async () => {
    const t = await accounts();
    for (const sql of [
      `SELECT count(*) FROM ${t}`,
      `SELECT DISTINCT n FROM ${t}`,
      `FROM (FROM ${t}) s`,
      `FROM ${t} UNION FROM ${t}`,
    ])
      expect((await a.failure(`${sql} FOR UPDATE`)).code, sql).toBe('0A000');
    expect(
      await a.failure(`DELETE FROM ${t} WHERE id = (SELECT id FROM ${t} LIMIT 1 FOR UPDATE SKIP LOCKED)`),
    ).toMatchObject({ code: '0A000', hint: expect.stringContaining('BEGIN') });
    await db.query(`CREATE ROLE reader; GRANT SELECT ON ${t} TO reader`);
    expect((await a.failure(`SET ROLE reader; FROM ${t} FOR UPDATE`)).code).toBe('42501');
  });

  test('fails a repeatable read on a row that has changed', async () => {
    const t = await accounts();
    await a.query('BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT 1');
    await db.query(add(t, 1));
    await a.query(`FROM ${t} WHERE id = 2 FOR UPDATE`);
    expect((await a.failure(`FROM ${t} WHERE id = 1 FOR UPDATE`)).code).toBe('40001');
  });
});

describe('advisory locks', () => {
  test("a session's lock counts, outlasts a rollback, and ends with the session", async () => {
    const [own] = await clients(1);
    await own.query(
      'BEGIN; SELECT pg_advisory_lock(7), pg_advisory_lock(3 + 4), pg_advisory_lock_shared(1, 2); ROLLBACK',
    );
    expect(await own.value('SELECT pg_advisory_unlock($1)', [7])).toBe('t');
    expect(
      await a.rows(
        'SELECT pg_try_advisory_xact_lock(7), pg_try_advisory_xact_lock_shared(1, 2), pg_advisory_unlock(7)',
      ),
    ).toEqual([['f', 't', 'f']]);
    const { done } = await blocked(a, 'SELECT pg_advisory_xact_lock(7)', own);
    await own.end();
    expect((await done).fields[0].name).toBe('pg_advisory_xact_lock');
    expect(await b.rows('SELECT pg_try_advisory_lock(7), pg_advisory_unlock_all()')).toEqual([['t', '']]);
  });

  test('the statements after a lock see what its last holder committed', async () => {
    const t = await accounts();
    const increment = async (client) => {
      await client.query(`BEGIN; FROM ${t}; SELECT pg_advisory_xact_lock(9)`);
      await client.query(`INSERT INTO ${t} SELECT max(id) + 1, 0 FROM ${t}; COMMIT`);
    };
    await Promise.all([a, b, c].map(increment));
    expect(await db.value(`SELECT max(id) FROM ${t}`)).toBe('6');
  });

  test('a lock outlasts an error after a later savepoint', async () => {
    await a.query('BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT pg_advisory_xact_lock(31); SAVEPOINT s');
    await a.failure('SELECT 1 / range FROM range(2)');
    expect(await b.value('SELECT pg_try_advisory_xact_lock(31)')).toBe('f');
    await accounts();
    expect((await a.failure('ROLLBACK TO s')).code).toBe('40001');

    expect(await b.value('SELECT pg_try_advisory_xact_lock(31)')).toBe('f');
  });

  test('a call that fails holds nothing', async () => {
    const t = await accounts();
    await a.query('BEGIN; CREATE TABLE unmoved (n int)');
    for (const sql of ['SELECT pg_advisory_lock(32)', add(t, 1), 'SELECT pg_advisory_unlock(32)']) await b.query(sql);
    expect((await a.failure('SELECT pg_advisory_lock(32)')).code).toBe('40001');
    expect(await b.value('SELECT pg_try_advisory_xact_lock(32)')).toBe('t');
  });

  test('a call for each row is refused', async () => {
    expect((await a.failure('SELECT pg_advisory_lock(range) FROM range(2)')).code).toBe('0A000');
  });
});

test('small inserts share commits, and a bad one fails alone', async () => {
  await db.query('CREATE TABLE log (id serial, who int UNIQUE, note varchar(3))');
  const sent = (await clients(16)).map((client, who) =>
    client.query('INSERT INTO log (who, note) VALUES ($1, $2)', [who, 'ok']).then(async () => {
      const [{ status }] = await Promise.allSettled([
        client.query('INSERT INTO log (who, note) VALUES ($1, $2)', [who + 100, who === 5 ? 'long' : 'ok']),
      ]);
      return status === 'fulfilled' ? [] : who;
    }),
  );
  expect((await Promise.all(sent)).flat()).toEqual([5]);
  expect(await db.rows('SELECT count(*), count(DISTINCT id), sum(who) FROM log')).toEqual([['31', '31', '1735']]);
  expect(Number(await db.value("SELECT max(rows_inserted) FROM table_history('log')"))).toBeGreaterThan(1);
});

test('every insert that a shared commit acknowledged survives a kill', async () => {
  const doomed = await startPenstock();
  const writers = await Promise.all(Array.from({ length: 16 }, () => doomed.connect()));
  await writers[0].query('CREATE TABLE kept (n int)');
  const acknowledged = [];
  const write = async (writer, first) => {
    for (let n = first; ; n += writers.length) {
      await writer.query('INSERT INTO kept VALUES ($1)', [n]);
      acknowledged.push(n);
    }
  };
  const ended = Promise.allSettled(writers.map(write));
  await until(() => acknowledged.length > 200);
  const [revived] = await Promise.all([doomed.restart('SIGKILL'), ended]);
  const stored = (await (await revived.connect()).rows('FROM kept')).flat().map(Number);
  expect(new Set(stored).size).toBe(stored.length);
  expect(stored).toEqual(expect.arrayContaining(acknowledged));
  await revived.child.stop();
});

test("an insert that lacks a parameter never takes another client's", async () => {
  await db.query('CREATE TABLE notes (note text)');
  const work = async (client, who) => {
    const sql = 'INSERT INTO notes VALUES ($1)';
    for (let i = 0; i < 10; i++)
      if (who % 2) await client.query(sql, ['mine']);
      else expect((await client.failure(sql)).code).toBe('42P02');
  };
  await Promise.all((await clients(6)).map(work));
  expect(await db.value('SELECT count(*) FROM notes')).toBe('30');
});

test.runIf(available('pgbench'))('pgbench fills its tables, and runs its script from 8 clients', async () => {
  const pgbench = async (...args) => {
    const run = launch(findProgram('pgbench'), [
      '-h',
      '127.0.0.1',
      '-p',
      server.port,
      '-U',
      'penstock',
      ...args,
      'penstock',
    ]);
    expect(await run.exited, run.output).toBe(0);
    return run.output;
  };
  await pgbench('-i');
  expect(await pgbench('-c', '8', '-t', '10')).toMatch(
    /actually processed: 80\/80\n(.*\n)?number of failed transactions: 0 /,
  );
  const sums = [
    'abalance) FROM pgbench_accounts',
    'tbalance) FROM pgbench_tellers',
    'bbalance) FROM pgbench_branches',
    'delta) FROM pgbench_history',
  ];
  expect(new Set(await Promise.all(sums.map((sum) => db.value(`SELECT sum(${sum}`)))).size).toBe(1);
});
