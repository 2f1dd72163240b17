// Changes on their way out: sinks and subscriptions.
import copyStreams from 'pg-copy-streams';
import Cursor from 'pg-cursor';
import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { sharedKafka } from '../support/kafka-shared.mjs';
import { startPenstock } from '../support/penstock.mjs';
import { cleanUp, launch, until } from '../support/processes.mjs';
import { available, findProgram } from '../support/programs.mjs';

let server;
let db;
beforeAll(async () => {
  server = await startPenstock({ args: ['--maintenance-interval', '0.2'] });
  db = await server.connect();
});
afterAll(cleanUp);

describe.runIf(available('kafka'))('a sink', () => {
  let kafka;
  beforeAll(async () => {
    kafka = await sharedKafka();
    for (const topic of ['items', 'counts', 'sums', 'prices']) await kafka.createTopic(topic, { partitions: 4 });
    await db.query(`CREATE STORAGE CONNECTION k TYPE KAFKA BOOTSTRAP_SERVERS = ['${kafka.address}']`);
  });

  const drained = () =>
    until(async () => (await db.value("SELECT count(*) FROM sys.sinks WHERE state <> 'IDLE'")) === '0');
  async function messages(topic) {
    await drained();
    return (await kafka.read(topic)).map(({ key, value }) => [key, value]);
  }

  test("sends each commit's changes as keyed JSON, with every digit", async () => {
    await db.query(`CREATE TABLE items (id bigint PRIMARY KEY, price numeric(30,2), doc jsonb, tags text[]); INSERT INTO items (id) VALUES (7);
      CREATE SINK items FROM items INTO KAFKA (CONNECTION => 'k', TOPIC => 'items'); ALTER SINK items SUSPEND`);
    for (const sql of [
      `INSERT INTO items VALUES (9007199254740993, 12345678901234567890.12, '{"a": 1}', '{x}')`,
      'UPDATE items SET price = 1 WHERE id > 7',
      'UPDATE items SET price = price',
      'DELETE FROM items WHERE id > 7',
      'ALTER SINK items RESUME',
    ])
      await db.query(sql);
    const sent = await messages('items');
    expect((await db.rows('SHOW SINKS'))[0].slice(0, 5)).toEqual(['public', 'items', 'public.items', 'items', 'IDLE']);
    expect(await db.rows('DESC SINK items')).toContainEqual(['topic', 'items']);
    expect(sent.map(([key, value]) => [key, JSON.parse(value).__change_type])).toEqual(
      ['INSERT', 'UPDATE_AFTER', 'DELETE'].map((type) => ['{"id":9007199254740993}', type]),
    );
    expect(sent[0][1]).toMatch(
      /^\{"__change_type":"INSERT","__commit_version":\d+,"__commit_timestamp":"20.*T.*","id":9007199254740993,"price":12345678901234567890.12,"doc":\{"a": ?1\},"tags":\["x"\]\}$/,
    );
  });

  test('sends what a retype changes, and earlier changes with the values that they had', async () => {
    for (const sql of [
      `CREATE TABLE prices (id int PRIMARY KEY, price numeric(10,2), code text);
        CREATE SINK prices FROM prices INTO KAFKA (CONNECTION => 'k', TOPIC => 'prices'); ALTER SINK prices SUSPEND`,
      "INSERT INTO prices VALUES (1, 1.49, 'n/a'), (2, 0, '5')",
      'ALTER TABLE prices ALTER price TYPE bigint USING price * 100',
      "ALTER TABLE prices ALTER code TYPE int USING nullif(code, 'n/a')::int",
      'ALTER SINK prices RESUME',
    ])
      await db.query(sql);
    const sent = (await messages('prices')).map(([, value]) => JSON.parse(value)).sort((a, b) => a.id - b.id);
    expect(sent.map(({ __change_type, id, price, code }) => [__change_type, id, price, code])).toEqual([
      ['INSERT', 1, 1.49, 'n/a'],
      ['UPDATE_AFTER', 1, 149, 'n/a'],
      ['UPDATE_AFTER', 1, 149, null],
      ['INSERT', 2, 0, 5],
    ]);
  });

  test('a reader that keeps the highest version of each key converges, through crashes and an outage', async () => {
    await db.query(`CREATE TABLE counts (k int, n int); INSERT INTO counts SELECT range, 0 FROM range(50);
      CREATE DYNAMIC TABLE sums TARGET_LAG = '100 milliseconds' AS SELECT k % 7 AS g, sum(n) AS n FROM counts GROUP BY 1`);
    await db.query(`CREATE SINK counts FROM counts INTO KAFKA (CONNECTION => k, TOPIC => 'counts', SHOW_INITIAL_ROWS => true);
      CREATE SINK sums FROM sums INTO KAFKA (CONNECTION => k, TOPIC => 'sums', SHOW_INITIAL_ROWS => true)`);
    for (let round = 0; round < 30; round++) {
      await db.query(
        `UPDATE counts SET n = 1 - n WHERE k % 3 = ${round % 3}; DELETE FROM counts WHERE k = ${round}; INSERT INTO counts VALUES (${100 + round}, 1)`,
      );
      if (round % 8 !== 7) continue;
      server = await server.restart('SIGKILL');
      db = await server.connect();
    }
    await db.query("ALTER CONNECTION k SET BOOTSTRAP_SERVERS = ['127.0.0.1:1'] VALIDATE = false");
    await db.query('UPDATE counts SET n = n + 2');
    await until(async () =>
      (await db.value("SELECT last_error FROM sys.sinks WHERE name = 'counts'"))?.includes('could not write to topic'),
    );
    await db.query(`ALTER CONNECTION k SET BOOTSTRAP_SERVERS = ['${kafka.address}']; REFRESH DYNAMIC TABLE sums`);
    for (const [name, key] of [
      ['counts', 'k'],
      ['sums', 'g'],
    ]) {
      const latest = new Map();
      for (const [id, text] of await messages(name)) {
        const value = JSON.parse(text);
        if (value.__commit_version > (latest.get(id)?.__commit_version ?? -1)) latest.set(id, value);
      }
      const rows = [...latest.values()]
        .filter((row) => row.__change_type !== 'DELETE')
        .map((row) => String([row[key], row.n]));
      expect(rows.sort()).toEqual((await db.rows(`SELECT ${key}, n FROM ${name}`)).map(String).sort());
    }
  });
});

describe('a subscription', () => {
  const brief = (rows) => rows.map((row) => [row[0], ...row.slice(3)].join()).join(' ');
  beforeAll(() => db.query("CREATE TABLE live (id int PRIMARY KEY, v text); INSERT INTO live VALUES (0, 'old')"));

  test.runIf(available('psql'))('pushes to psql through COPY, until it is cancelled', async () => {
    const reader = await server.connect();
    const copy = reader.query(copyStreams.to('COPY (SUBSCRIBE live WITH (SHOW_INITIAL_ROWS = true)) TO STDOUT'));
    let [text, failure] = ['', undefined];
    copy.on('data', (chunk) => (text += chunk)).on('error', (error) => (failure = error));
    const psql = launch(findProgram('psql'), [
      '-X',
      '-h',
      '127.0.0.1',
      '-p',
      String(server.port),
      '-U',
      'penstock',
      '-c',
      'COPY (SUBSCRIBE live WITH (SNAPSHOT = true)) TO STDOUT (FORMAT csv)',
    ]);
    await until(() => text);
    await db.query("INSERT INTO live VALUES (1, 'a')");
    await db.query("BEGIN; DELETE FROM live; ROLLBACK; UPDATE live SET v = 'b' WHERE id = 1");
    await db.query("INSERT INTO live SELECT range, 'filler' FROM range(100, 1000)");
    await until(() => text.includes('\t999\t'));
    expect(
      brief(
        text
          .split('\n')
          .slice(0, 4)
          .map((line) => line.split('\t')),
      ),
    ).toBe('INSERT,0,old INSERT,1,a UPDATE_BEFORE,1,a UPDATE_AFTER,1,b');
    await psql.prints(/,100,filler/);
    await psql.stop('SIGINT');
    expect(psql.output).toContain('canceling statement due to user request');
    await db.query('ALTER TABLE live DROP COLUMN v; DELETE FROM live WHERE id > 1');
    expect((await until(() => failure)).code).toBe('55000');
  });

  test('a FETCH waits for a first row, and then gives what there is', async () => {
    const reader = await server.connect();
    await db.query(
      "CREATE DYNAMIC TABLE size TARGET_LAG = '100 milliseconds' AS SELECT id > 1 AS large, count(*) FROM live GROUP BY 1",
    );
    await reader.query('BEGIN; DECLARE c CURSOR FOR SUBSCRIBE live; DECLARE d CURSOR FOR SUBSCRIBE size');
    expect(await reader.rows("FETCH ALL c WITH (TIMEOUT = '50ms')")).toEqual([]);
    const waiting = reader.rows('FETCH 2 FROM c');
    await db.query('INSERT INTO live VALUES (2), (3), (4)');
    expect([
      brief(await waiting),
      brief(await reader.rows('FETCH 100 c')),
      brief(await reader.rows('FETCH ALL d')),
    ]).toEqual(['INSERT,2 INSERT,3', 'INSERT,4', 'INSERT,t,3']);
    await reader.query('COMMIT');
  });

  test('gets a retype in the type that it started with, and ends at a value which that cannot hold', async () => {
    await db.query(
      'CREATE TABLE retyped (id int PRIMARY KEY, price numeric(10,2)); INSERT INTO retyped VALUES (1, 1.49)',
    );
    const reader = await server.connect();
    await reader.query('BEGIN; DECLARE c CURSOR FOR SUBSCRIBE retyped WITH (SHOW_INITIAL_ROWS = true)');
    expect(brief(await reader.rows('FETCH 10 c'))).toBe('INSERT,1,1.49');
    await db.query('ALTER TABLE retyped ALTER price TYPE bigint USING price * 100');
    expect(brief(await reader.rows('FETCH 10 c'))).toBe('UPDATE_BEFORE,1,1.49 UPDATE_AFTER,1,149.00');
    await db.query('ALTER TABLE retyped ALTER price TYPE float8 USING price / 1000.0');
    expect((await reader.failure('FETCH 10 c')).message).toContain('subscribe again');
    await reader.end();
  });

  test('pg-cursor reads it', async () => {
    const reader = await server.connect();
    const cursor = reader.query(new Cursor('SUBSCRIBE live WITH (SNAPSHOT = true)'));
    expect(await cursor.read(100)).toHaveLength(5);
    await db.query('DELETE FROM live WHERE id = 4');
    expect(await cursor.read(100)).toMatchObject([{ __change_type: 'DELETE', id: 4 }]);
    await cursor.close();
    expect(await reader.value('SELECT 1')).toBe('1');
  });

  test('a reader that stops is cut off, and history then expires; one that waits in quiet is not', async () => {
    const [stalled, lazy, quiet] = await Promise.all([1, 2, 3].map(() => server.connect()));
    await db.query("CREATE TABLE flood (v text) PROPERTIES ('data_retention_days' = '0'); CREATE TABLE calm (n int)");
    await lazy.query("BEGIN; DECLARE c CURSOR FOR SUBSCRIBE flood WITH (MAX_LAG = '500ms')");
    await quiet.query("BEGIN; DECLARE c CURSOR FOR SUBSCRIBE calm WITH (MAX_LAG = '500ms')");
    await db.query("INSERT INTO flood SELECT repeat('x', 1000) FROM range(50000)");
    const copy = stalled.query(
      copyStreams.to("COPY (SUBSCRIBE flood WITH (SNAPSHOT = true, MAX_LAG = '500ms')) TO STDOUT"),
    );
    const failure = new Promise((resolve) => copy.on('error', resolve));
    await until(() => copy.readableLength > 0 || copy.read(0));
    await db.query('DELETE FROM flood');
    await until(async () => (await db.value("SELECT count(*) FROM table_history('flood')")) === '1');
    copy.resume();
    for (const error of [await failure, await lazy.failure('FETCH c')])
      expect([error.code, error.message]).toEqual(['72000', expect.stringContaining('fell more than 500ms behind')]);
    await db.query('INSERT INTO calm VALUES (1)');
    expect(brief(await quiet.rows('FETCH c'))).toBe('INSERT,1');
  });

  test('a reader that has taken its initial rows is not behind, whatever other tables did before', async () => {
    const reader = await server.connect();
    await reader.query("BEGIN; DECLARE c CURSOR FOR SUBSCRIBE calm WITH (SNAPSHOT = true, MAX_LAG = '1s')");
    await db.query("INSERT INTO flood VALUES ('elsewhere')");
    expect(brief(await reader.rows('FETCH 10 c'))).toBe('INSERT,1');
    expect(await reader.rows("FETCH c WITH (TIMEOUT = '1200ms')")).toEqual([]);
  });

  test("a FETCH's time-out outlives the collection of garbage", async () => {
    const reader = await server.connect();
    await reader.query("SET statement_timeout = '20s'; BEGIN; DECLARE c CURSOR FOR SUBSCRIBE calm");
    const waiting = reader.rows("FETCH c WITH (TIMEOUT = '2s')");
    for (let i = 0; i < 5; i++) await db.query(`SELECT length('${'x'.repeat(8_000_000)}')`);
    expect(await waiting).toEqual([]);
  });

  test('needs SELECT, and ends when that is revoked', async () => {
    await db.query('CREATE USER watcher');
    const watcher = await server.connect({ user: 'watcher' });
    expect((await watcher.failure('SUBSCRIBE live')).code).toBe('42501');
    await db.query('GRANT SELECT ON live TO watcher');
    await watcher.query('DECLARE c CURSOR WITH HOLD FOR SUBSCRIBE live');
    await db.query('REVOKE SELECT ON live FROM watcher; INSERT INTO live VALUES (99)');
    expect((await watcher.failure('FETCH c')).code).toBe('42501');
  });
});
