// How a mirror follows changes of its source's definitions, or stops at them.
import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { startBoth } from '../support/mirrors.mjs';
import { cleanUp, until } from '../support/processes.mjs';
import { available } from '../support/programs.mjs';

let both;
afterAll(cleanUp);

const ORDERS = `CREATE TABLE orders (id int PRIMARY KEY, code varchar(3), total numeric(6,2));
  INSERT INTO orders VALUES (1, 'a', 1.25), (2, 'b', 2.5), (3, NULL, NULL)`;

describe.runIf(available('initdb'))("a change of the source's table", () => {
  beforeAll(async () => {
    both = await startBoth();
  });

  test('is followed without a copy if it adds a column or lengthens one', async () => {
    const { source, db, mirror, expectEqual, copyReason } = await both.shop(`${ORDERS};
      CREATE TABLE log (n int); ALTER TABLE log REPLICA IDENTITY FULL; INSERT INTO log VALUES (1), (1)`);
    await mirror();
    await db.query('CREATE TABLE STREAM changes ON TABLE orders; CREATE INDEX ON orders (code); ALTER PIPE p SUSPEND');
    await source.query(`INSERT INTO orders VALUES (4, 'd', 4); ALTER TABLE orders ADD note text; INSERT INTO orders VALUES (5, 'e', 5, 'n');
      ALTER TABLE orders ADD tags text[] NOT NULL DEFAULT '{é,"b\\\\"}', ADD at timestamptz DEFAULT now(); ALTER TABLE orders ALTER tags SET DEFAULT '{}';
      ALTER TABLE orders ALTER code TYPE text, ALTER total TYPE numeric(12,2); INSERT INTO orders VALUES (6, 'longer', 1e9);
      INSERT INTO log VALUES (2); ALTER TABLE log ADD m int DEFAULT 7; UPDATE log SET m = 8 WHERE ctid = '(0,1)'`);
    await expectEqual('orders', 'log');
    expect(
      await db.value("SELECT count(*) FROM changes WHERE __change_type = 'UPDATE_AFTER' AND tags IS NOT NULL"),
    ).toBe('3');
    for (const harmless of [
      'ALTER TABLE orders ALTER code SET DEFAULT 1',
      'TRUNCATE log',
      'CREATE INDEX ON orders (total)',
      'ANALYZE',
    ]) {
      await source.query(harmless);
      await expectEqual('orders', 'log');
    }
    expect([await copyReason('orders'), await copyReason('log')]).toEqual(['first copy', 'first copy']);
  });

  test('is followed by a copy if it changes values that replication does not report', async () => {
    const { source, db, mirror, expectEqual } = await both.shop(`${ORDERS}; CREATE TYPE mood AS ENUM ('sad');
      ALTER TABLE orders ADD mood mood DEFAULT 'sad', ADD twice int GENERATED ALWAYS AS (id * 2) STORED`);
    await mirror();
    expect(db.notices.map(({ message }) => message).join()).toMatch(
      /"mood" \(mood as text\).*generated columns.*"twice"/,
    );
    for (const change of [
      'ALTER TABLE orders ALTER twice DROP EXPRESSION',
      'ALTER TABLE orders ADD r float8 DEFAULT random()',
      'ALTER TABLE orders ADD s serial',
      'ALTER TABLE orders ALTER total TYPE numeric(6,2) USING total * 100',
      "ALTER TYPE mood RENAME VALUE 'sad' TO 'blue'",
      "CREATE TYPE pair AS (a int); ALTER TABLE orders ADD pair pair DEFAULT '(1)'",
      'ALTER TYPE pair ADD ATTRIBUTE b int',
      'ALTER TABLE orders ADD k int DEFAULT 3; CLUSTER orders USING orders_pkey',
      'ALTER TABLE orders ADD x int; UPDATE orders SET x = 1; ALTER TABLE orders DROP x; ALTER TABLE orders ADD x int',
      'ALTER TABLE orders RENAME code TO other; UPDATE orders SET other = id; ALTER TABLE orders RENAME other TO code',
      'ALTER TABLE orders ALTER total TYPE text',
    ]) {
      await source.query(change);
      await expectEqual('orders');
    }
  });

  test.each([
    ['AS (moods mood[])', '("{sad}")'],
    ['AS RANGE (subtype = mood)', '[sad,sad]'],
  ])('is followed by a copy if it renames a label within a type %s', async (type, value) => {
    const { source, mirror, expectEqual } =
      await both.shop(`CREATE TYPE mood AS ENUM ('sad'); CREATE TYPE outer_type ${type};
      CREATE TABLE t (id int PRIMARY KEY, v outer_type); INSERT INTO t VALUES (1, '${value}')`);
    await mirror();
    await source.query("ALTER TYPE mood RENAME VALUE 'sad' TO 'blue'");
    await expectEqual('t');
  });

  test('that widens a column is followed by the objects that read it', async () => {
    const { source, db, mirror, expectEqual } = await both.shop(ORDERS);
    await mirror();
    await db.query(`CREATE VIEW priced AS SELECT id, total FROM orders; CREATE TABLE STREAM changes ON TABLE orders;
      CREATE DYNAMIC TABLE latest AS SELECT id, max(total) AS total FROM priced GROUP BY id;
      CREATE DYNAMIC TABLE summed AS SELECT max(o.id) AS id, sum(l.total) AS total FROM latest l JOIN orders o USING (id);
      CREATE DYNAMIC TABLE codes AS SELECT DISTINCT code FROM orders`);
    await source.query(
      `ALTER TABLE orders ALTER id TYPE bigint, ALTER total TYPE numeric(12,4); INSERT INTO orders VALUES (5000000000, 'z', 0.0001)`,
    );
    await expectEqual('orders');
    expect(await db.rows('FROM summed')).toEqual([['3', '3.7500']]);
    await db.query('REFRESH DYNAMIC TABLE summed');
    expect(await db.rows('FROM summed')).toEqual([['5000000000', '3.7501']]);
    expect(await db.rows('SELECT __change_type, id FROM changes')).toEqual([['INSERT', '5000000000']]);
    await source.query("INSERT INTO orders VALUES (6000000000, 'y', 0.0002)");
    await expectEqual('orders');
    await db.query('REFRESH DYNAMIC TABLE summed');
    await db.query('REFRESH DYNAMIC TABLE codes');
    expect(await db.rows('FROM summed')).toEqual([['6000000000', '3.7503']]);
    expect(
      await db.rows("SELECT name FROM sys.refresh_history WHERE refresh_mode_reason LIKE '%built again' ORDER BY 1"),
    ).toEqual([['latest'], ['summed']]);
    expect(await db.value('SELECT count(*) FROM codes')).toBe('5');
  });

  test.each([
    ['ALTER TABLE orders DROP code', 'its column "code" has been dropped'],
    ['ALTER TABLE orders DROP code; ALTER TABLE orders ADD code int DEFAULT 1', 'its column "code" has been dropped'],
    ['ALTER TABLE orders RENAME code TO x; ALTER TABLE orders RENAME total TO code', '"code" has been renamed to "x"'],
    ['ALTER TABLE orders ALTER total TYPE int', '"total" is now of type integer'],
    ['ALTER TABLE orders ALTER id TYPE uuid USING md5(id::text)::uuid', '"id" is now of type uuid'],
    [
      'DELETE FROM orders WHERE id = 3; ALTER TABLE orders DROP CONSTRAINT orders_pkey, ADD PRIMARY KEY (code)',
      'its key has changed',
    ],
    [
      'ALTER TABLE orders DROP CONSTRAINT orders_pkey, REPLICA IDENTITY FULL, ALTER id DROP NOT NULL; INSERT INTO orders VALUES (1), (NULL)',
      'its key has changed',
    ],
    [
      "ALTER TABLE orders RENAME TO old; CREATE TABLE orders (id int PRIMARY KEY, note text); INSERT INTO orders VALUES (1, 'n')",
      'replaced',
    ],
  ])('such as %s stops the pipe until RESYNC', async (change, cause) => {
    const { source, db, name, mirror, expectEqual, stopped, status } = await both.shop(ORDERS);
    await mirror("TABLES => 'orders'");
    const before = await db.rows('FROM orders ORDER BY 1');
    await source.query(`${change}; UPDATE orders SET id = id`);
    const message = await stopped('STOPPED_SOURCE_CHANGED');
    expect(message).toContain(cause);
    expect(message).toContain(`ALTER PIPE ${name}.p RESYNC`);
    expect(await db.rows('FROM orders ORDER BY 1')).toEqual(before);
    await db.query('ALTER PIPE p RESYNC');
    expect((await status()).pipe_status).toBe('RUNNING');
    await source.query('DELETE FROM orders WHERE id::text = (SELECT min(id::text) FROM orders)');
    await expectEqual('orders');
    await db.query('DROP PIPE p');
  });

  test('is not taken by RESYNC while an object reads the column that is gone', async () => {
    const { source, db, mirror, expectEqual } = await both.shop(ORDERS);
    await mirror();
    await db.query('CREATE DYNAMIC TABLE codes AS SELECT DISTINCT code FROM orders');
    await source.query('ALTER TABLE orders DROP code');
    expect((await db.failure('ALTER PIPE p RESYNC')).message).toMatch(
      /cannot drop column "code" .* dynamic table .*codes/,
    );
    await db.query('DROP DYNAMIC TABLE codes');
    await db.query('ALTER PIPE p RESYNC');
    await expectEqual('orders');
  });

  test('that widens a column is not held up by a reader that fails, and shows nothing of its error', async () => {
    const { source, db, mirror, expectEqual, status } = await both.shop(ORDERS);
    await mirror();
    await db.query(`CREATE DYNAMIC TABLE shares AS SELECT id, 10 / id AS share FROM orders; ALTER DYNAMIC TABLE shares SUSPEND;
      CREATE VIEW summed AS SELECT sum(total) FROM orders; CREATE DYNAMIC TABLE above AS TABLE summed`);
    await source.query('INSERT INTO orders VALUES (0); ALTER TABLE orders ALTER id TYPE bigint, ALTER total TYPE text');
    await expectEqual('orders');
    expect(await status()).toMatchObject({ pipe_status: 'RUNNING', error_message: null });
    expect(await db.rows('SELECT count(*), pg_typeof(max(id)) FROM shares')).toEqual([['3', 'bigint']]);
    expect((await db.failure('REFRESH DYNAMIC TABLE shares')).code).toBe('22012');
    expect((await db.failure('REFRESH DYNAMIC TABLE above')).code).toBe('42883');
    expect(await db.value('TABLE above')).toBe('3.75');
  });

  test('that widens a column has a reader computed again if its new type cannot hold its rows', async () => {
    const { source, db, mirror, expectEqual } = await both.shop(
      "CREATE TABLE t (id int PRIMARY KEY, span interval); INSERT INTO t VALUES (1, '1 day')",
    );
    await mirror();
    await db.query('CREATE DYNAMIC TABLE spans AS TABLE t');
    await source.query('ALTER TABLE t ALTER span TYPE text');
    await expectEqual('t');
    expect(await db.rows('TABLE spans')).toEqual([['1', '1 day']]);
  });

  test('that takes its key away takes it out of the publication, whatever the pipe is doing, so that its updates work', async () => {
    const { source, db, name, mirror, expectEqual, stopped } = await both.shop(
      `${ORDERS}; CREATE TABLE other (id int PRIMARY KEY)`,
    );
    await mirror();
    const vacuum = await both.postgres.connect({ database: name });
    await vacuum.query('BEGIN; LOCK other IN SHARE UPDATE EXCLUSIVE MODE');
    await db.query('ALTER PIPE p SUSPEND');
    await source.query('ALTER TABLE orders DROP CONSTRAINT orders_pkey');
    await until(() => source.query('UPDATE orders SET total = 9').catch(() => false));
    await vacuum.end();
    await db.query('ALTER PIPE p RESUME');
    expect(await stopped('STOPPED_SOURCE_CHANGED')).toContain('ALTER TABLE public.orders REPLICA IDENTITY FULL');
    await source.query('INSERT INTO other VALUES (1); ALTER TABLE orders ADD PRIMARY KEY (id)');
    await expectEqual('orders', 'other');
  });

  test.each([
    [
      'TABLE orders',
      "ALTER PUBLICATION u SET (publish = 'insert')",
      "ALTER PUBLICATION u SET (publish = 'insert, update, delete, truncate')",
    ],
    ['ALL TABLES', 'ALTER TABLE orders SET UNLOGGED', 'ALTER TABLE orders SET LOGGED'],
    [
      'TABLES IN SCHEMA public',
      'ALTER PUBLICATION u DROP TABLES IN SCHEMA public',
      'ALTER PUBLICATION u ADD TABLES IN SCHEMA public',
    ],
    ['TABLES IN SCHEMA public', 'ALTER TABLE orders SET SCHEMA aside', 'ALTER TABLE orders SET SCHEMA public'],
  ])(
    'that hides changes from a publication FOR %s for a while, as %s does, has it copied again',
    async (tables, hide, show) => {
      const { source, db, mirror, expectEqual } = await both.shop(
        `${ORDERS}; CREATE SCHEMA aside; SET search_path = public, aside; CREATE PUBLICATION u FOR ${tables}`,
      );
      await mirror("PUBLICATION => 'u'");
      await db.query('ALTER PIPE p SUSPEND');
      for (const statement of [hide, 'DELETE FROM orders WHERE id = 1', show]) await source.query(statement);
      await expectEqual('orders');
    },
  );

  test('that drops it stops the pipe until it leaves the list', async () => {
    const { source, db, copy, mirror, expectEqual, stopped } = await both.shop(
      `${ORDERS}; CREATE TABLE other (id int PRIMARY KEY)`,
    );
    await mirror();
    await source.query('DROP TABLE orders; INSERT INTO other VALUES (1)');
    expect(await stopped('STOPPED_SOURCE_CHANGED')).toMatch(/public.orders does not exist.*Take it out of TABLES/);
    await db.query(`ALTER PIPE p AS ${copy("TABLES => 'other'")}`);
    await expectEqual('other');
    expect(await db.value('SELECT count(*) FROM orders')).toBe('3');
  });
});
