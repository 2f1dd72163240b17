// A sink into a real PostgreSQL: values, keys, tables that exist already, changes of columns, refusals and crashes.
import { readdirSync } from 'node:fs';
import { join } from 'node:path';
import { isDeepStrictEqual } from 'node:util';
import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { LAUNCHER, startPenstock } from '../support/penstock.mjs';
import { cleanUp, launch, tempFolder, until } from '../support/processes.mjs';
import { available } from '../support/programs.mjs';
import { seeded } from '../support/random.mjs';
import { startPostgres } from '../support/services.mjs';

afterAll(cleanUp);

describe.runIf(available('initdb'))('a sink into PostgreSQL', () => {
  let postgres;
  let server;
  let db;
  let pg;
  beforeAll(async () => {
    [postgres, server] = await Promise.all([
      startPostgres('wal_level=logical', 'fsync=off'),
      startPenstock({ args: ['--maintenance-interval', '0.5'] }),
    ]);
    [db, pg] = await Promise.all([server.connect(), postgres.connect()]);
    // Under this, PostgreSQL refuses updates and deletes in any table that has no replica identity.
    await pg.query('CREATE PUBLICATION everything FOR ALL TABLES');
    await db.query(`CREATE STORAGE CONNECTION shop ${postgres.connection()}`);
  });

  const definition = (name, more = '') =>
    `CREATE SINK ${name} FROM ${name} INTO POSTGRES (CONNECTION => 'shop', TABLE => 'public.${name}'${more})`;
  const sink = (name, more) => db.query(definition(name, more));
  const status = (name, column) => db.value(`SELECT ${column} FROM sys.sinks WHERE name = $1`, [name]);
  const idle = (name) =>
    until(async () => (await status(name, 'state')) === 'IDLE', `sink ${name} to be idle`, 30_000).catch(
      async (error) => {
        throw new Error(`${error.message}: ${await status(name, 'last_error')}`);
      },
    );
  const failure = (name) => until(() => status(name, 'last_error'));
  const sorted = async (client, query) => (await client.rows(query)).map((row) => JSON.stringify(row)).sort();
  async function expectEqual(name, columns = '*') {
    await idle(name);
    const query = `SELECT ${columns} FROM ${name}`;
    expect(await sorted(pg, query)).toEqual(await sorted(db, query));
  }
  const columnsOf = (name) =>
    pg.value(`SELECT string_agg(attname || ' ' || format_type(atttypid, atttypmod), ', ' ORDER BY attnum)
      FROM pg_attribute WHERE attrelid = '${name}'::regclass AND attnum > 0 AND NOT attisdropped`);
  const rejects = (name) =>
    db.rows('SELECT reason, raw_text FROM sys.rejects WHERE sink_name = $1 ORDER BY raw_text', [`public.${name}`]);
  async function restartPenstock() {
    server = await server.restart('SIGKILL');
    db = await server.connect();
  }
  async function restartPostgres(meanwhile) {
    await postgres.stop('SIGQUIT');
    await meanwhile?.();
    await postgres.start();
    pg = await postgres.connect();
  }

  test('creates the table, copies the rows, and follows every kind of write', async () => {
    await db.query(`CREATE TABLE orders (id int PRIMARY KEY, status varchar(10), amount numeric(12,2));
      INSERT INTO orders SELECT range, 'placed', range * 1.5 FROM range(5)`);
    await sink('orders');
    await expectEqual('orders');
    expect(await columnsOf('orders')).toBe('id integer, status character varying(10), amount numeric(12,2)');
    for (const sql of [
      "INSERT INTO orders VALUES (7, 'new', NULL)",
      "UPDATE orders SET status = 'paid' WHERE id < 2",
      'UPDATE orders SET id = id + 1',
      'DELETE FROM orders WHERE id = 3',
      "BEGIN; TRUNCATE orders; INSERT INTO orders VALUES (1, 'again', 0); COMMIT",
      'TRUNCATE orders',
    ]) {
      await db.query(sql);
      await expectEqual('orders');
    }
    expect(await db.rows('SHOW SINKS')).toEqual([
      ['public', 'orders', 'public.orders', null, 'IDLE', '0', null, 'POSTGRES', 'shop', 'public.orders'],
    ]);
  });

  test('gives every value exactly, and each as a key too', async () => {
    const values = {
      boolean: ['true', 'false'],
      bigint: ['-9223372036854775808', '9223372036854775807'],
      numeric: ['12345678901234567890.123456789012345678', '-0.5', '100'],
      'numeric(38,2)': ['999999999999999999999999999999999999.99', '0.10'],
      real: ['NaN', '-0', '0.1', '3.4028235e38', '1e-45'],
      'double precision': ['NaN', '-0', '-Infinity', '0.30000000000000004', '5e-324', '1.7976931348623157e308'],
      text: ['', '\\N', 'a\tb\nc\rd\\.', '\uFEFFmarked', "é😀''", ' NULL '],
      'char(4)': ['ab', 'abcd'],
      bytea: ['\\x00ff5c', '\\x'],
      date: ['infinity', '-infinity', '0044-03-15 BC', '12345-01-01'],
      time: ['24:00:00', '01:02:03.000004'],
      timetz: ['01:02:03+05:30', '23:00:00.5-08'],
      timestamp: ['infinity', '-infinity', '0001-01-01 00:00:00.000001 BC', '2026-02-03 04:05:06.789'],
      'timestamp(3)': ['2026-02-03 04:05:06.789', 'infinity', '-infinity', '0044-03-15 01:02:03.004 BC'],
      'timestamp(0)': ['1969-12-31 23:59:59', 'infinity', '-infinity'],
      timestamptz: ['-infinity', '0100-06-01 12:00:00+02 BC', '2026-02-03 04:05:06.000001-08'],
      interval: ['-1 year 2 months -3 days 04:05:06.7', '1 day -24:00:01', '36 hours', '0'],
      uuid: ['a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11'],
      'bit(3)': ['101'],
      jsonb: ['{"b": [1.10, null], "a": "\\u00e9\\n"}', '12345678901234567890.123456789012345678901', 'null'],
      json: ['{"b":1,  "b":2e3}', '"\\t"'],
      'int[]': ['{}', '{1,NULL}'],
      'text[]': ['{"",NULL,"NULL","a,b","q\\"\\\\","\uFEFFx"}'],
      'double precision[]': ['{NaN,-0}'],
      'bytea[]': ['{"\\\\x01"}'],
      'timestamptz[]': ['{"2026-01-01 00:00:00+00",infinity}'],
    };
    const types = Object.keys(values);
    const rows = Array.from({ length: 7 }, (_, i) => {
      const cells = types.map((type) => (values[type][i] === undefined ? 'NULL' : `'${values[type][i]}'`));
      return `(${i}, ${cells})`;
    });
    const fill = (name) =>
      `CREATE TABLE ${name} (id int PRIMARY KEY, ${types.map((type, i) => `c${i} ${type}`)}); INSERT INTO ${name} VALUES ${rows}`;
    await Promise.all([db.query(fill('typed')), pg.query(fill('expected'))]);
    await sink('typed');
    await idle('typed');
    expect(await columnsOf('typed')).toBe(await columnsOf('expected'));
    expect(await pg.rows('SELECT * FROM typed ORDER BY id')).toEqual(
      await pg.rows('SELECT * FROM expected ORDER BY id'),
    );

    const key = types.flatMap((type, i) => (type === 'json' ? [] : `c${i}`));
    await db.query(
      `CREATE SINK by_all FROM typed INTO POSTGRES (CONNECTION => 'shop', TABLE => 'by_all', KEY => '${key}')`,
    );
    await idle('by_all');
    for (const [client, name] of [
      [db, 'typed'],
      [pg, 'expected'],
    ])
      await client.query(`UPDATE ${name} SET id = id + 10; DELETE FROM ${name} WHERE id % 2 = 0`);
    await idle('by_all');
    expect(await pg.rows('SELECT * FROM by_all ORDER BY id')).toEqual(
      await pg.rows('SELECT * FROM expected ORDER BY id'),
    );
  });

  test('gives the types that PostgreSQL lacks as jsonb, numeric or text', async () => {
    await db.query(`CREATE TABLE nested (id hugeint PRIMARY KEY, s struct(n numeric(30,10), f double, t text, d date, b bytea),
        m map(text, int), l int[][], ls struct(a int)[], ns timestamp_ns);
      INSERT INTO nested VALUES (170141183460469231731687303715884105727,
        {n: 12345678901234567890.0123456789, f: 'NaN'::float8, t: chr(65279) || '"', d: date '2026-01-02', b: '\\x00ff'::bytea},
        MAP {'k': 1}, [[1], [2, 3], []], [{a: 1}, NULL], '2026-01-01 00:00:00.123456789'), (0, NULL, NULL, NULL, NULL, NULL)`);
    await sink('nested');
    await idle('nested');
    expect(await columnsOf('nested')).toBe('id numeric(39,0), s jsonb, m jsonb, l jsonb, ls jsonb, ns text');
    expect(await pg.rows('SELECT * FROM nested ORDER BY id')).toEqual([
      ['0', null, null, null, null, null],
      [
        '170141183460469231731687303715884105727',
        '{"b": "\\\\x00ff", "d": "2026-01-02", "f": "NaN", "n": 12345678901234567890.0123456789, "t": "\uFEFF\\""}',
        '{"k": 1}',
        '[[1], [2, 3], []]',
        '[{"a": 1}, null]',
        '2026-01-01 00:00:00.123456789',
      ],
    ]);
  });

  test('follows groups with NULL keys, a total with no key, and a table with no key', async () => {
    await db.query(`CREATE TABLE sales (region text, shop int, n int);
      INSERT INTO sales VALUES ('a', 1, 1), ('a', 1, 1), (NULL, 1, 2), ('b', NULL, 3), (NULL, NULL, 4)`);
    await db.query(
      "CREATE DYNAMIC TABLE groups TARGET_LAG = '1 hour' AS SELECT region, shop, sum(n) AS n FROM sales GROUP BY 1, 2",
    );
    await db.query(
      "CREATE DYNAMIC TABLE total TARGET_LAG = '1 hour' AS SELECT count(*) AS sales, sum(n) + 1 AS n FROM sales",
    );
    for (const name of ['sales', 'groups', 'total']) await sink(name);
    for (const sql of [
      'UPDATE sales SET n = n + 1',
      'DELETE FROM sales WHERE region IS NULL',
      'UPDATE sales SET shop = NULL',
      'DELETE FROM sales',
    ]) {
      await db.query(sql);
      for (const name of ['groups', 'total']) {
        await db.query(`REFRESH DYNAMIC TABLE ${name}`);
        await expectEqual(name);
      }
      await expectEqual('sales', 'region, shop, n');
    }
    expect(await columnsOf('sales')).toBe('region text, shop integer, n integer, __row text');
  });

  test('writes a table with no key anew while it is small, and names the remedy once it is not', async () => {
    await pg.query('CREATE TABLE plain (n int); ALTER TABLE plain REPLICA IDENTITY FULL');
    await db.query('CREATE TABLE plain (n int); INSERT INTO plain VALUES (1), (1), (NULL)');
    expect((await db.failure(definition('plain', ', SHOW_INITIAL_ROWS => false'))).message).toContain('has no key');
    await sink('plain');
    await expectEqual('plain');
    await db.query('INSERT INTO plain FROM range(10000)');
    await pg.query(/ALTER TABLE .* UNIQUE/.exec(await failure('plain'))[0]);
    await expectEqual('plain', 'n');
  });

  test('refuses a KEY that is not unique, at first and later', async () => {
    await db.query(
      "CREATE TABLE people (id int PRIMARY KEY, email text); INSERT INTO people VALUES (1, 'a'), (2, 'a')",
    );
    expect((await db.failure(definition('people', ", KEY => 'email'"))).code).toBe('23505');
    await db.query("UPDATE people SET email = 'b' WHERE id = 2");
    await sink('people', ", KEY => 'email'");
    await idle('people');
    await db.query("INSERT INTO people VALUES (3, 'a'), (4, 'c')");
    expect(await failure('people')).toMatch(/key \(email\)=\(a\).*another row has the same KEY/);
    expect(await pg.value('SELECT count(*) FROM people')).toBe('2');
    await db.query('DELETE FROM people WHERE id = 3');
    await expectEqual('people');
  });

  test("fills a table of the user's own, and touches only what differs", async () => {
    await pg.query(`CREATE SCHEMA "App"; CREATE TYPE mood AS ENUM ('ok', 'bad'); CREATE DOMAIN price AS numeric(20,4);
      CREATE TABLE "App"."My ""T""" (note text DEFAULT 'theirs', "Sum, net" price, mood mood, id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY);
      INSERT INTO "App"."My ""T""" OVERRIDING SYSTEM VALUE VALUES ('same', 1, 'ok', 1), ('stale', 0, 'ok', 2), ('surplus', 0, 'ok', 9)`);
    await db.query(`CREATE TABLE own (id int PRIMARY KEY, mood text, "Sum, net" numeric(10,2));
      INSERT INTO own VALUES (1, 'ok', 1), (2, 'bad', 2), (3, 'ok', 3)`);
    const create = (more) =>
      `CREATE SINK own FROM own INTO POSTGRES (CONNECTION => 'shop', TABLE => '"App"."My ""T"""'${more})`;
    const rows = () => pg.rows('SELECT * FROM "App"."My ""T""" ORDER BY id');
    const writer = () => pg.value('SELECT xmin FROM "App"."My ""T""" WHERE id = 1');
    const [before, writtenBy] = [await rows(), await writer()];
    expect(await db.failure(create(''))).toMatchObject({
      code: '55000',
      hint: expect.stringContaining('SHOW_INITIAL_ROWS => true'),
    });
    await db.query(create(', SHOW_INITIAL_ROWS => false'));
    await db.query("UPDATE own SET mood = 'bad' WHERE id = 3");
    await idle('own');
    expect(await rows()).toEqual(before.toSpliced(2, 0, ['theirs', '3.0000', 'bad', '3']));
    const shown = await db.value('SHOW CREATE SINK own');
    await db.query('DROP SINK own');
    await db.query(shown.replace('=> false', '=> true'));
    expect(await db.value('SHOW CREATE SINK own')).toBe(shown.replace('=> false', '=> true'));
    await idle('own');
    expect(await rows()).toEqual([
      ['same', '1.0000', 'ok', '1'],
      ['stale', '2.0000', 'bad', '2'],
      ['theirs', '3.0000', 'bad', '3'],
    ]);
    expect(await writer()).toBe(writtenBy);
    expect((await db.failure(create(', SHOW_INITIAL_ROWS => true').replace('SINK own', 'SINK rival'))).code).toBe(
      '55006',
    );
  });

  test('refuses at CREATE a table that it could not keep equal, and leaves nothing behind', async () => {
    await db.query('CREATE TABLE unfit (id int PRIMARY KEY, n numeric(10,4), at timestamp)');
    const fitting = 'id int PRIMARY KEY, n numeric, at timestamp';
    for (const [columns, code, words] of [
      [fitting.replace(', n numeric', ''), '42703', 'ADD COLUMN n numeric(10,4)'],
      [fitting.replace('numeric', 'numeric(10,2)'), '42804', 'ALTER COLUMN n TYPE numeric(10,4)'],
      [fitting.replace('numeric', 'float8'), '42804', 'double precision'],
      [fitting.replace('timestamp', 'timestamp(3)'), '42804', 'timestamp(3)'],
      [fitting.replace('timestamp', 'date'), '42804', 'date'],
      [fitting.replace('timestamp', 'timestamptz'), '42804', 'with time zone'],
      [fitting.replace('numeric', 'numeric GENERATED ALWAYS AS (id) STORED'), '428C9', 'generates'],
      [fitting.replace(' PRIMARY KEY', ''), '42P10', 'CREATE UNIQUE INDEX ON public.unfit (id)'],
      [fitting.replace('PRIMARY KEY', 'UNIQUE'), '55000', 'REPLICA IDENTITY'],
      [`${fitting}, extra int NOT NULL`, '23502', 'extra'],
    ]) {
      await pg.query(`CREATE TABLE unfit (${columns})`);
      const error = await db.failure(definition('unfit'));
      expect([error.code, `${error.message} ${error.hint}`]).toEqual([code, expect.stringContaining(words)]);
      await pg.query('DROP TABLE unfit');
    }
    await pg.query('CREATE ROLE meek LOGIN; CREATE VIEW seen AS SELECT 1');
    await db.query(`CREATE STORAGE CONNECTION meek ${postgres.connection('postgres', 'meek')}`);
    for (const [from, to, code] of [
      ["'shop'", "'meek'", '42501'],
      ['public.unfit', 'seen', '42809'],
      ['public.unfit', 'nowhere.t', '55000'],
      ['public.unfit', 'a.b.c', '22023'],
      ['public.unfit', 't; DROP TABLE orders', '22023'],
      ['public.unfit', 'x'.repeat(64), '22023'],
      ['TABLE =>', 'TOPIC =>', '22023'],
      ['INTO POSTGRES', 'INTO MYSQL', '42601'],
    ])
      expect([to, (await db.failure(definition('unfit').replace(from, to))).code]).toEqual([to, code]);
    await db.query(`BEGIN; ${definition('unfit')}; ROLLBACK`);
    expect(await pg.value("SELECT to_regclass('unfit')")).toBe(null);
  });

  test('follows added and widened columns, and stops with the remedy at other changes', async () => {
    await db.query(`CREATE TABLE grown (id int PRIMARY KEY, v varchar(3), n numeric(5,1), old int);
      INSERT INTO grown VALUES (1, 'a', 1.5, 0), (2, 'b', 2.5, 0)`);
    await sink('grown');
    for (const sql of [
      "ALTER TABLE grown ADD COLUMN added text DEFAULT 'filled'",
      'ALTER TABLE grown ALTER id TYPE bigint USING id * 3000000000',
      'ALTER TABLE grown ALTER v TYPE text; ALTER TABLE grown ALTER n TYPE numeric(9,3)',
      "INSERT INTO grown VALUES (5, 'longer', 1.125, 0, NULL)",
    ]) {
      await idle('grown');
      await db.query(sql);
      await expectEqual('grown');
    }
    expect(await columnsOf('grown')).toBe('id bigint, v text, n numeric(9,3), old integer, added text');
    for (const sql of ['ALTER TABLE grown RENAME COLUMN v TO w', 'ALTER TABLE grown ALTER n TYPE double precision']) {
      await db.query(sql);
      await pg.query(/(ALTER TABLE .*)\.$/.exec(await failure('grown'))[1]);
      await expectEqual('grown');
    }
    await db.query('ALTER TABLE grown DROP COLUMN old; INSERT INTO grown (id) VALUES (6)');
    await expectEqual('grown', 'id, w, n, added');
  });

  test('follows a dynamic table that is replaced, and leaves its readers alone while it fills a new column', async () => {
    const define = (items) =>
      db.query(
        `CREATE OR REPLACE DYNAMIC TABLE redone TARGET_LAG = '1 hour' AS SELECT g, ${items} FROM facts GROUP BY g`,
      );
    await db.query('CREATE TABLE facts AS SELECT range % 3 AS g, range::int AS n FROM range(9)');
    await define('max(n) AS top');
    await sink('redone');
    await idle('redone');
    await pg.query(`CREATE FUNCTION stall() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN PERFORM pg_advisory_xact_lock(1); RETURN NEW; END';
      CREATE TRIGGER stall BEFORE UPDATE ON redone FOR EACH ROW EXECUTE FUNCTION stall(); SELECT pg_advisory_lock(1)`);
    await define('max(n) AS top, avg(n) AS mean');
    await until(() => pg.value("SELECT pid FROM pg_stat_activity WHERE wait_event = 'advisory'"));
    expect(await pg.rows('SELECT count(top), count(mean) FROM redone')).toEqual([['3', '0']]);
    await pg.query('SELECT pg_advisory_unlock(1)');
    await expectEqual('redone');
    await define('sum(n) AS top, avg(n) AS mean');
    await expectEqual('redone');
  });

  test('compares all rows in place of changes that have expired, or that its owner may not read', async () => {
    await db.query(`CREATE TABLE brief (id int PRIMARY KEY); INSERT INTO brief FROM range(5); ${definition('brief')};
      CREATE USER sender; GRANT SELECT ON brief TO sender; GRANT USAGE ON CONNECTION shop TO sender; ALTER SINK brief OWNER TO sender`);
    await idle('brief');
    await db.query('REVOKE SELECT ON brief FROM sender');
    await db.query('DELETE FROM brief WHERE id = 0');
    expect(await failure('brief')).toContain('permission denied');
    await db.query('GRANT SELECT ON brief TO sender');
    await expectEqual('brief');
    await db.query(
      "CREATE SINK partial FROM brief INTO POSTGRES (CONNECTION => 'shop', TABLE => 'partial', SHOW_INITIAL_ROWS => false)",
    );
    await idle('partial');
    await db.query(
      "ALTER SINK brief SUSPEND; ALTER SINK partial SUSPEND; ALTER TABLE brief SET PROPERTIES ('data_retention_days' = '0')",
    );
    await db.query('DELETE FROM brief WHERE id = 1');
    await until(async () => (await status('brief', 'is_stale')) === 't');
    await db.query('ALTER SINK brief RESUME; ALTER SINK partial RESUME');
    await expectEqual('brief');
    expect(await failure('partial')).toContain('is stale');
    await db.query('DROP SINK partial');
  });

  test('stops at a row that is refused, with none of its commit applied, and goes on once it is mended', async () => {
    await pg.query('CREATE TABLE strict (id int PRIMARY KEY, n int CHECK (n >= 0), v varchar(3))');
    await db.query('CREATE TABLE strict (id bigint PRIMARY KEY, n int, v text)');
    await sink('strict');
    await db.query('INSERT INTO strict SELECT range, CASE range WHEN 13 THEN -77077 ELSE 1 END FROM range(40)');
    expect(await failure('strict')).toMatch(/key \(id\)=\(13\).*strict_n_check.*SET ON_ERROR = CONTINUE/);
    expect(await pg.value('SELECT count(*) FROM strict')).toBe('0');
    await server.child.prints(/a row cannot be sent to table public.strict/);
    expect(server.child.output).not.toMatch(/77077|=\(13\)/);
    await db.query('BEGIN; UPDATE strict SET n = 0 WHERE id = 13; INSERT INTO strict (id) VALUES (3000000000); COMMIT');
    await until(async () => (await status('strict', 'last_error'))?.includes('out of range'));
    await db.query('DELETE FROM strict WHERE id > 40');
    await expectEqual('strict');

    await db.query('ALTER SINK strict SET ON_ERROR = CONTINUE');
    await db.query(`INSERT INTO strict VALUES (50, -1, NULL), (51, 1, 'a' || decode('\\x00'::bytea)), (52, 1, 'abc '), (53, 1, 'abc'),
      (3000000000, 1, NULL)`);
    await idle('strict');
    expect(await pg.rows('SELECT id FROM strict WHERE id > 40')).toEqual([['53']]);
    expect(await rejects('strict')).toEqual([
      [expect.stringContaining('out of range'), '{"__change_type":"UPSERT","id":"3000000000","n":"1","v":null}'],
      [expect.stringContaining('strict_n_check'), expect.any(String)],
      [expect.stringContaining('NUL character'), expect.stringContaining('a\\u0000')],
      [expect.stringContaining('over 3 characters'), expect.any(String)],
    ]);
    await pg.query('TRUNCATE strict; INSERT INTO strict VALUES (-1)');
    await db.query('DELETE FROM strict WHERE id BETWEEN 50 AND 52');
    await expectEqual('strict', 'count(*) FILTER (WHERE id < 100), min(id)');
  });

  test('finds an order in which unique and foreign keys take a commit, and keeps a row that others refer to', async () => {
    await pg.query(`CREATE TABLE ranked (id int PRIMARY KEY, place int UNIQUE, parent int REFERENCES ranked,
        seat int UNIQUE DEFERRABLE CHECK (seat < 50));
      CREATE TABLE fan (id int PRIMARY KEY REFERENCES ranked)`);
    await db.query(
      'CREATE TABLE ranked (id int PRIMARY KEY, place int, parent int, seat int); INSERT INTO ranked SELECT range, range, 19, range FROM range(20)',
    );
    await sink('ranked', ", ON_ERROR => 'continue'");
    await idle('ranked');
    await db.query('BEGIN; DELETE FROM ranked WHERE id = 19; UPDATE ranked SET parent = 0, place = place - 1; COMMIT');
    await expectEqual('ranked');
    await db.query('UPDATE ranked SET place = place + 1');
    await expectEqual('ranked');
    await db.query('UPDATE ranked SET seat = CASE id WHEN 9 THEN 99 ELSE 18 - seat END WHERE id IN (0, 9, 18)');
    await expectEqual('ranked', 'id, CASE WHEN id <> 9 THEN seat END');
    await pg.query('INSERT INTO fan VALUES (5)');
    await db.query('DELETE FROM ranked WHERE id > 0');
    await idle('ranked');
    expect(await pg.rows('SELECT id FROM ranked ORDER BY 1')).toEqual([['0'], ['5']]);
    expect(await rejects('ranked')).toEqual([
      [expect.stringContaining('fan_id_fkey'), '{"__change_type":"DELETE","id":"5"}'],
      [expect.stringContaining('ranked_seat_check'), expect.stringContaining('"id":"9"')],
    ]);
  });

  test('fills a table again that was dropped, and writes a large commit whole, by way of the disk', async () => {
    await db.query("CREATE TABLE large (id int PRIMARY KEY, v text); INSERT INTO large VALUES (-1, 'first')");
    await sink('large');
    await idle('large');
    await pg.query('DROP TABLE large');
    await db.query("INSERT INTO large VALUES (-2, 'second')");
    await expectEqual('large');
    const blocker = await postgres.connect();
    await blocker.query('BEGIN; SELECT FROM large WHERE id = -1 FOR UPDATE');
    await db.query(
      "BEGIN; INSERT INTO large SELECT range, repeat('é', 20) || range FROM range(100000); DELETE FROM large WHERE id = -1; COMMIT",
    );
    await until(() => pg.value("SELECT pid FROM pg_stat_activity WHERE wait_event_type = 'Lock'"));
    const spools = () => readdirSync(join(server.dataDir, 'staging'));
    expect([spools().length, await pg.value('SELECT count(*) FROM large')]).toEqual([1, '2']);
    await blocker.end();
    await expectEqual('large', 'count(*), sum(id), sum(length(v))');
    expect(spools()).toEqual([]);
    await db.query('DROP SINK large');
  });

  test('is right after a crash between their commit and ours, though the rows have changed back', async () => {
    await db.query('CREATE TABLE doubt (id int PRIMARY KEY, n int); INSERT INTO doubt VALUES (1, 0), (2, 0)');
    await sink('doubt');
    await idle('doubt');
    // A commit that waits for a standby is already durable, and becomes visible when the wait is cancelled.
    const waitForStandby = async (name) => {
      await pg.query(`ALTER SYSTEM SET synchronous_standby_names = '${name}'`);
      await pg.query('SELECT pg_reload_conf()');
      await until(async () => (await pg.value('SHOW synchronous_standby_names')) === name);
    };
    await waitForStandby('absent');
    await db.query(
      'BEGIN; UPDATE doubt SET n = 1 WHERE id = 1; DELETE FROM doubt WHERE id = 2; INSERT INTO doubt VALUES (3, 1); COMMIT',
    );
    await until(() => pg.value("SELECT pid FROM pg_stat_activity WHERE wait_event = 'SyncRep'"));
    await db.query(
      'BEGIN; UPDATE doubt SET n = 0 WHERE id = 1; INSERT INTO doubt VALUES (2, 0); DELETE FROM doubt WHERE id = 3; COMMIT',
    );
    await server.child.stop('SIGKILL');
    await waitForStandby('');
    await until(async () => (await pg.value('SELECT sum(n) FROM doubt')) === '2');
    await restartPenstock();
    await expectEqual('doubt');
  });

  test('waits while PostgreSQL is away, and mends what it lost', async () => {
    await pg.query('CREATE UNLOGGED TABLE lossy (id int PRIMARY KEY)');
    await db.query('CREATE TABLE lossy (id int PRIMARY KEY); INSERT INTO lossy VALUES (1)');
    await sink('lossy');
    await idle('lossy');
    await restartPostgres(async () => {
      await db.query('INSERT INTO lossy VALUES (2)');
      expect(await failure('lossy')).toMatch(/could not .* PostgreSQL/);
    });
    await expectEqual('lossy');
  });

  test('of a restored backup takes the table back to its own rows, once it is resumed', async () => {
    const [original, dataDir] = [await startPenstock(), tempFolder()];
    const [own, safe] = [await original.connect(), original.folder('safe')];
    const ids = () => pg.value("SELECT string_agg(id::text, ' ' ORDER BY id) FROM kept").catch(() => '');
    await own.query(`CREATE STORAGE CONNECTION shop ${postgres.connection()}; CREATE EXTERNAL VOLUME safe LOCATION '${safe.url}';
      CREATE TABLE kept (id int PRIMARY KEY); INSERT INTO kept VALUES (1); ${definition('kept')}`);
    await until(async () => (await own.value('SELECT state FROM sys.sinks')) === 'IDLE');
    await own.query("BACKUP TO '@safe'");
    await own.query('UPDATE kept SET id = 2');
    await until(async () => (await ids()) === '2');
    await original.child.stop();
    expect(
      await launch(process.execPath, [LAUNCHER, 'restore', '--from', safe.path, '--data-dir', dataDir]).exited,
    ).toBe(0);
    const restored = await startPenstock({ dataDir });
    const copy = await restored.connect();
    expect([await copy.value('SELECT state FROM sys.sinks'), await ids()]).toEqual(['SUSPENDED', '2']);
    await copy.query('ALTER SINK kept RESUME');
    await until(async () => (await ids()) === '1');
    await restored.child.stop();
  });

  test('shows only states that our table has had, in their order, through random writes and kills', async () => {
    for (const [name] of await db.rows('SELECT name FROM sys.sinks')) await db.query(`DROP SINK ${name}`);
    const random = seeded(Number(process.env.SEED ?? 1));
    await db.query(`CREATE TABLE churn (id int PRIMARY KEY, g int, n int); INSERT INTO churn VALUES (-1, 0, 0);
      CREATE TABLE loose (g int, n int)`);
    await db.query(
      "CREATE DYNAMIC TABLE churned TARGET_LAG = '100 milliseconds' AS SELECT g, sum(n) AS n FROM churn GROUP BY g",
    );
    for (const name of ['churn', 'loose', 'churned']) await sink(name);
    await idle('churn');
    const query = 'SELECT id, g, n FROM churn ORDER BY id';
    const states = [await db.rows(query)];
    const [small, group] = [() => random.between(0, 3), () => random.pick([0, 1, 2, 'NULL'])];
    const change = () =>
      random.pick([
        () =>
          `INSERT INTO churn SELECT range * 4 + ${small()}, ${group()}, ${small()} FROM range(6) ON CONFLICT DO NOTHING`,
        () => `UPDATE churn SET n = ${small()}, g = ${group()} WHERE id % 4 = ${small()}`,
        () => `UPDATE churn SET id = 23 - id WHERE id >= 0`,
        () => `DELETE FROM churn WHERE id >= 0 AND n = ${small()}`,
        () => `INSERT INTO loose SELECT g, n FROM churn WHERE n = ${small()}`,
        () => `UPDATE loose SET n = ${small()} WHERE g = ${small()}`,
        () => `DELETE FROM loose WHERE n = ${small()}`,
      ])();
    let seen = 0;
    for (let round = 1; round <= 80; round++) {
      // The row with key -1 says which commit a state belongs to.
      const commit = () =>
        db.query(`BEGIN; ${change()}; UPDATE churn SET n = ${round} WHERE id = -1; ${change()}; COMMIT`);
      if (round === 45) await restartPostgres(commit);
      else await commit();
      states.push(await db.rows(query));
      if (round === 60) await db.query('ALTER TABLE churn ADD COLUMN late int DEFAULT 7');
      if (round % 30 === 0) await restartPenstock();
      const theirs = await pg.rows(query);
      const at = states.findIndex((state) => isDeepStrictEqual(state, theirs));
      expect(at, `round ${round}`).toBeGreaterThanOrEqual(seen);
      seen = at;
    }
    await db.query('REFRESH DYNAMIC TABLE churned');
    await expectEqual('churn');
    await expectEqual('churned');
    await expectEqual('loose', 'g, n');
  });
});
