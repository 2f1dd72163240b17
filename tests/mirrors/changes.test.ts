// What a mirror does with each kind of change and value, against a real PostgreSQL.
import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { startBoth } from '../support/mirrors.mjs';
import { sortedRows } from '../support/penstock.mjs';
import { cleanUp, until } from '../support/processes.mjs';
import { available } from '../support/programs.mjs';

let both;
afterAll(cleanUp);

/** Too long to stay in its row, and too random to be compressed into it. */
const toast = (seed) => `(SELECT string_agg(md5(n || '${seed}'), '') FROM generate_series(1, 300) n)`;

/** By type, the values that must arrive exactly. */
const VALUES = {
  boolean: ['t', 'f'],
  smallint: ['-32768', '32767'],
  integer: ['-2147483648', '0'],
  bigint: ['-9223372036854775808', '9223372036854775807'],
  oid: ['4294967295'],
  real: ['3.4028235e+38', '1e-45', '-0', 'NaN', '-Infinity', '0.1', '16777217'],
  'double precision': ['1.7976931348623157e+308', '5e-324', '-0', 'NaN', 'Infinity', '0.30000000000000004'],
  numeric: ['99999999999999999999.999999999999999999', '-0.000000000000000001', '7'],
  'numeric(12,2)': ['-9999999999.99', '0.10'],
  'numeric(38,0)': ['9'.repeat(38)],
  'numeric(50,10)': [`${'9'.repeat(40)}.5`],
  'numeric(3,-2)': ['99900'],
  'numeric(2,4)': ['0.0099'],
  text: [
    '',
    ' a ',
    '\\N',
    '\\U',
    '\\\\n',
    'tab\tline\nreturn\r\b\f\v\x01',
    '"quoted", \'single\'',
    '\ufeffé😀',
    'NULL',
    '\\.',
    '#',
  ],
  'varchar(3)': ['é😀 ', ''],
  'char(4)': ['a', ''],
  bpchar: ['a  '],
  name: ['n'],
  '"char"': ['x'],
  bytea: ['\\x', '\\x005c0aff'],
  uuid: ['ffffffff-0000-4000-8000-00000000000a'],
  date: ['2024-02-29', '0044-03-15 BC', '0001-01-01', '10000-01-01', 'infinity', '-infinity'],
  time: ['00:00:00', '23:59:59.999999', '24:00:00'],
  timetz: ['01:02:03.5+05:30', '23:00:00-15:59'],
  timestamp: ['2024-03-10 02:30:00.000001', '0044-03-15 12:00:00 BC', '1500-03-01 00:00:00', 'infinity', '-infinity'],
  'timestamp(0)': ['2024-01-01 10:00:00'],
  timestamptz: [
    '2024-11-03 01:30:00-05',
    '0044-03-15 12:00:00+00 BC',
    '1500-03-01 00:00:00+00',
    'infinity',
    '-infinity',
  ],
  interval: [
    '0',
    '1 day',
    '24 hours',
    '-1 year -2 mons +3 days -04:05:06.789',
    '178000000 years',
    '-0.000001 sec',
    '2562047788:00:54.775807',
  ],
  json: ['{"b": 1,  "b": 2.50}', '"\\u00e9\\n"', 'null', '123456789012345678901234567890.5'],
  jsonb: ['{"bb": [1.50, 1e30], "a": "\\t\\\\"}', 'null', '"x"'],
  'bit(3)': ['010'],
  varbit: ['', '1'],
  'integer[]': ['{}', '{1,NULL,-3}'],
  'integer[][]': ['{{1,2},{3,NULL}}', '{}'],
  'text[]': ['{"a,b","","NULL",NULL,"\\\\\\"{}"," x ",é,"line\nbreak"}'],
  'numeric(5,2)[]': ['{1.50,NULL}'],
  'double precision[]': ['{NaN,-0,1e+100}'],
  'bytea[]': ['{"\\\\x00ff"}'],
  'timestamptz[]': ['{"2024-01-01 10:00:00+00",infinity}'],
  'interval[]': ['{"1 mon -00:00:01"}'],
  'jsonb[]': ['{"{\\"a\\": [1]}",NULL}'],
  'uuid[]': ['{ffffffff-0000-4000-8000-00000000000a}'],
  'box[]': ['{(1,1),(0,0);(2,2),(1,1)}'],
  mood: ['sad'],
  'mood[]': ['{sad,glad}'],
  price: ['12.30'],
  pair: ['(1,"a b")'],
  money: ['12.34'],
  inet: ['10.0.0.0/8'],
  tstzrange: ['[2024-01-01,)'],
  point: ['(1.5,2)'],
  tsvector: ['a:1 b:2'],
};

describe.runIf(available('initdb'))('a mirror', () => {
  beforeAll(async () => {
    both = await startBoth();
  });

  test('follows inserts, updates, key changes, deletes and truncates', async () => {
    const { source, db, mirror, expectEqual, copyReason } = await both.shop(`
      CREATE TABLE orders (id int PRIMARY KEY, total numeric(12,2)); INSERT INTO orders SELECT n, n FROM generate_series(1, 5) n;
      CREATE TABLE "Order Lines" ("order" int, "n'" int, "Note" text, PRIMARY KEY ("n'", "order"));
      CREATE TABLE coded (id int, code text NOT NULL UNIQUE); ALTER TABLE coded REPLICA IDENTITY USING INDEX coded_code_key`);
    await mirror();
    const all = ['orders', '"Order Lines"', 'coded'];
    await db.query(`CREATE TABLE STREAM changes ON TABLE orders; CREATE DYNAMIC TABLE total AS SELECT sum(total) FROM orders;
      CREATE TABLE STREAM news ON TABLE orders WITH PROPERTIES ('TABLE_STREAM_MODE' = 'APPEND_ONLY')`);
    await source.query(`UPDATE orders SET total = 10 WHERE id = 1; UPDATE orders SET id = 20 WHERE id = 2; DELETE FROM orders WHERE id = 3;
      UPDATE orders SET id = 2 WHERE id = 4; INSERT INTO orders VALUES (6, 6), (7, 7); DELETE FROM orders WHERE id = 7;
      INSERT INTO "Order Lines" VALUES (1, 1, 'a'), (1, 2, NULL); INSERT INTO coded VALUES (1, 'a'), (1, 'b')`);
    await expectEqual(...all);
    expect(await db.rows('SELECT __change_type, id, total FROM changes ORDER BY id, 1')).toEqual([
      ['UPDATE_AFTER', '1', '10.00'],
      ['UPDATE_BEFORE', '1', '1.00'],
      ['UPDATE_AFTER', '2', '4.00'],
      ['UPDATE_BEFORE', '2', '2.00'],
      ['DELETE', '3', '3.00'],
      ['DELETE', '4', '4.00'],
      ['INSERT', '6', '6.00'],
      ['INSERT', '20', '2.00'],
    ]);
    expect(await db.rows('SELECT id FROM news')).toEqual([['6']]);
    await db.query('REFRESH DYNAMIC TABLE total');
    expect(await db.value('FROM total')).toBe('27.00');
    await source.query(`UPDATE "Order Lines" SET "n'" = 3 WHERE "n'" = 2; UPDATE coded SET code = 'c', id = 2 WHERE code = 'a';
      INSERT INTO orders VALUES (8, 8); TRUNCATE orders; INSERT INTO orders VALUES (1, 1)`);
    await expectEqual(...all);
    expect([await copyReason('orders'), await copyReason('coded')]).toEqual(['first copy', 'first copy']);
    expect(await db.value('SHOW CREATE TABLE "Order Lines"')).toContain('PRIMARY KEY ("n\'", ');
  });

  test('keeps the TOAST values that an update does not send', async () => {
    const { source, mirror, expectEqual, copyReason } = await both.shop(`
      CREATE TABLE docs (id int PRIMARY KEY, n int, body text, extra jsonb); CREATE TABLE whole (LIKE docs INCLUDING ALL);
      CREATE TABLE bare (LIKE docs); ALTER TABLE whole REPLICA IDENTITY FULL; ALTER TABLE bare REPLICA IDENTITY FULL`);
    const tables = ['docs', 'whole', 'bare'];
    const inEach = (sql) => source.query(tables.map((table) => sql.replaceAll('$t', table)).join(';'));
    const insert = (id) => `INSERT INTO $t VALUES (${id}, 0, ${toast(id)}, to_jsonb(${toast(-id)}))`;
    await inEach([1, 2, 3].map(insert).join(';'));
    await mirror();
    await inEach(`UPDATE $t SET n = 1; UPDATE $t SET id = 9 WHERE id = 1; UPDATE $t SET id = 1 WHERE id = 2; UPDATE $t SET id = 2 WHERE id = 9;
      UPDATE $t SET body = ${toast('new')} WHERE id = 3; UPDATE $t SET n = 2 WHERE id = 3; ${insert(4)}; UPDATE $t SET id = 5 WHERE id = 4`);
    await expectEqual(...tables);
    await inEach('UPDATE $t SET extra = NULL WHERE id = 1; UPDATE $t SET n = 3');
    await expectEqual(...tables);
    for (const table of tables) expect(await copyReason(table)).toBe('first copy');
  });

  test('gets every value exactly, by copy and by replication, with a key and without', async () => {
    const types = Object.keys(VALUES);
    const columns = types.map((type, i) => `c${i} ${type}`);
    const { source, db, name, mirror, expectEqual, copyReason } = await both.shop(`
      CREATE TYPE mood AS ENUM ('sad', 'glad'); CREATE DOMAIN price AS numeric(6,2); CREATE TYPE pair AS (a int, b text);
      CREATE TABLE keyed (id int PRIMARY KEY, ${columns});
      CREATE TABLE bare (id int, ${columns}); ALTER TABLE bare REPLICA IDENTITY FULL`);
    await both.admin.query(`ALTER DATABASE ${name} SET DateStyle = 'SQL, DMY'; ALTER DATABASE ${name} SET TimeZone = 'Asia/Kolkata';
      ALTER DATABASE ${name} SET IntervalStyle = sql_standard; ALTER DATABASE ${name} SET bytea_output = escape;
      ALTER DATABASE ${name} SET extra_float_digits = -3`);
    const insert = async (first) => {
      for (const table of ['keyed', 'bare'])
        for (let row = 0; row < 12; row++) {
          const values = types.map((type) => VALUES[type][row] ?? null);
          await source.query(
            `INSERT INTO ${table} VALUES (${first + row}, ${values.map((_, i) => `$${i + 1}`)})`,
            values,
          );
        }
    };
    await insert(0);
    await mirror();
    await expectEqual('keyed', 'bare');
    await insert(100);
    await source.query('UPDATE keyed SET id = id + 50 WHERE id < 50; UPDATE bare SET id = id + 50 WHERE id < 50');
    await expectEqual('keyed', 'bare');
    expect([await copyReason('keyed'), await copyReason('bare')]).toEqual(['first copy', 'first copy']);
    const typeOf = (type) => db.value(`SELECT pg_typeof(c${types.indexOf(type)}) FROM keyed LIMIT 1`);
    const shown = [];
    for (const type of ['price', 'numeric(50,10)', 'mood[]', 'inet', 'jsonb', 'timestamptz'])
      shown.push(await typeOf(type));
    expect(shown).toEqual(['numeric', 'text', 'text[]', 'text', 'jsonb', 'timestamp with time zone']);
    const version = "SELECT count(*) FROM table_history('keyed') UNION ALL SELECT count(*) FROM table_history('bare')";
    const before = await db.rows(version);
    await db.query('ALTER PIPE p RESYNC');
    expect(await db.rows(version)).toEqual(before);
  });

  test('tells apart the rows of a table with no key that are only equal', async () => {
    const { source, mirror, expectEqual, copyReason } = await both.shop(`
      CREATE TABLE log (x float8, span interval); ALTER TABLE log REPLICA IDENTITY FULL; CREATE TABLE lines (line text);
      ALTER TABLE lines REPLICA IDENTITY FULL; INSERT INTO lines VALUES (''), (NULL), (''), ('\\.');
      INSERT INTO log VALUES (0, '1 day'), ('-0', '1 day'), (0, '24 hours'), (0, '1 day'), (0, '1 day'), (NULL, NULL), ('NaN', NULL)`);
    await mirror();
    await source.query(`DELETE FROM log WHERE ctid IN ('(0,1)', '(0,2)', '(0,6)', '(0,7)'); INSERT INTO log VALUES (1, NULL), (1, NULL);
      DELETE FROM lines WHERE ctid = '(0,1)'; INSERT INTO lines VALUES (NULL)`);
    await expectEqual('log', 'lines');
    expect([await copyReason('log'), await copyReason('lines')]).toEqual(['first copy', 'first copy']);
  });

  test.each([
    ['numeric', 'NaN'],
    ['numeric', '0.33333333333333333333'],
    ['numeric', '1e20'],
    ['integer[]', '{{1},{2}}'],
    ['integer[]', '[0:1]={1,2}'],
    ['timestamp', '294276-12-31'],
    ['json', '"\\ud800"'],
  ])('stops at a %s such as %s, and takes it as text when told to', async (type, value) => {
    const { source, db, copy, mirror, stopped, expectEqual } = await both.shop(
      `CREATE TABLE t (id int PRIMARY KEY, v ${type})`,
    );
    await mirror();
    await source.query('INSERT INTO t VALUES (1, $1)', [value]);
    expect(await stopped('STOPPED_UNFIT_VALUE')).toMatch(/column "v" of public.t has a value .* TEXT_COLUMNS/);
    expect(await db.rows('FROM t')).toEqual([]);
    await db.query(`ALTER PIPE p AS ${copy("TABLES => 't', TEXT_COLUMNS => 't.v'")}`);
    await expectEqual('t');
    await db.query('DROP PIPE p');
  });

  test('stops at text that is not UTF-8, in a copy or in a change, and says how to go on', async () => {
    await both.admin.query("CREATE DATABASE bytes TEMPLATE template0 ENCODING 'SQL_ASCII'");
    const source = await both.postgres.connect({ database: 'bytes' });
    await source.query("CREATE TABLE t (id int PRIMARY KEY, v text); INSERT INTO t VALUES (1, E'caf\\xe9')");
    const { db, name, stopped } = await both.shop('');
    await db.query(`CREATE STORAGE CONNECTION bytes ${both.postgres.connection('bytes')}`);
    await db.query(
      `CREATE PIPE p AS COPY INTO SCHEMA ${name} FROM READ_POSTGRES(CONNECTION => 'bytes', TABLES => 't')`,
    );
    for (const what of ['copy public.t', 'follow the replication slot']) {
      const message = await stopped('STOPPED_UNFIT_VALUE');
      expect(message).toMatch(new RegExp(`text that cannot be read as UTF-8: could not ${what}.*0xe9.*p RESYNC`));
      await source.query("UPDATE t SET v = 'café'");
      await db.query('ALTER PIPE p RESYNC');
      expect(await db.value('SELECT v FROM t')).toBe('café');
      await source.query("UPDATE t SET v = E'caf\\xe9'");
    }
    await db.query('DROP PIPE p');
  });

  test('says at REFRESH how many rows it has loaded in all, as its copy may have ended before', async () => {
    const { db, mirror, refresh } = await both.shop(
      'CREATE TABLE t (id int PRIMARY KEY); INSERT INTO t VALUES (1), (2)',
    );
    await mirror();
    await refresh();
    expect(db.notices.at(-1).message).toBe('0 more rows loaded, 2 in all');
  });

  test('applies a transaction of many slices whole, and a row of many megabytes', async () => {
    const { source, db, mirror, refresh, copyReason } = await both.shop(`CREATE TABLE t (id int PRIMARY KEY, v text);
      INSERT INTO t VALUES (-1, repeat(E'é\\n', 3000000))`);
    await mirror();
    const digest = 'SELECT count(*), sum(id), sum(length(v)), max(md5(v)) FROM t';
    const before = await db.rows(digest);
    await source.query(`INSERT INTO t SELECT n, n FROM generate_series(1, 130000) n; UPDATE t SET id = id + 1000000 WHERE id % 2 = 0;
      DELETE FROM t WHERE id % 7 = 0; INSERT INTO t VALUES (-2, repeat('\\', 5000000))`);
    const after = await source.rows(digest);
    await until(async () => {
      const seen = await db.rows(digest);
      expect([before, after]).toContainEqual(seen);
      return seen[0][0] === after[0][0];
    });
    await refresh();
    expect(await copyReason('t')).toBe('first copy');
  });

  test('follows a partitioned table, and what happens to its partitions unreported', async () => {
    const { source, db, mirror, expectEqual, copyReason } = await both.shop(`
      CREATE TABLE events (id int, day int, body text, PRIMARY KEY (id, day)) PARTITION BY RANGE (day);
      CREATE TABLE early PARTITION OF events FOR VALUES FROM (0) TO (10);
      CREATE TABLE late (body text, gone int, day int NOT NULL, id int NOT NULL); ALTER TABLE late DROP gone;
      ALTER TABLE events ATTACH PARTITION late FOR VALUES FROM (10) TO (20);
      INSERT INTO events SELECT n, n, ${toast(1)} FROM generate_series(1, 19) n`);
    await mirror();
    await source.query(
      'CREATE TABLE later PARTITION OF events FOR VALUES FROM (20) TO (30); INSERT INTO events VALUES (20, 20); ALTER TABLE events ADD n int DEFAULT 4',
    );
    await expectEqual('events');
    await source.query('UPDATE events SET day = day + 8; UPDATE late SET id = -id; DELETE FROM early WHERE id = 1');
    await expectEqual('events');
    expect(await copyReason('events')).toBe('first copy');
    await db.query('ALTER PIPE p SUSPEND');
    const newPartition = (day) =>
      `CREATE TABLE from${day} PARTITION OF events FOR VALUES FROM (${day}) TO (${day + 10}); INSERT INTO events VALUES (1, ${day})`;
    for (const change of [
      'TRUNCATE late',
      'ALTER TABLE events DETACH PARTITION later',
      'ALTER TABLE events ATTACH PARTITION later FOR VALUES FROM (20) TO (30)',
      'ALTER TABLE events DETACH PARTITION later; UPDATE later SET n = 5; ALTER TABLE events ATTACH PARTITION later FOR VALUES FROM (20) TO (30)',
      'DROP TABLE later',
      'CREATE TABLE filled (LIKE events); INSERT INTO filled VALUES (1, 40); ALTER TABLE events ATTACH PARTITION filled FOR VALUES FROM (40) TO (50)',
      [newPartition(50), 'DROP TABLE from50'],
      [newPartition(60), 'TRUNCATE from60'],
    ]) {
      for (const statement of [change].flat()) await source.query(statement);
      await expectEqual('events');
    }
  });

  const NEW = 'CREATE TABLE part PARTITION OF events FOR VALUES FROM (10) TO (20)';
  const FILL = 'INSERT INTO events VALUES (11), (12)';
  const ATTACH = 'ALTER TABLE events ATTACH PARTITION part FOR VALUES FROM (10) TO (20)';
  const NESTED = 'PARTITION BY RANGE (id); CREATE TABLE leaf PARTITION OF part DEFAULT';
  test.each([
    ['truncated at once', true, [`${NEW}; ${FILL}; TRUNCATE part`]],
    ['truncated and filled again', true, [`${NEW}; ${FILL}; TRUNCATE part; INSERT INTO events VALUES (11)`]],
    [
      'truncated under a savepoint',
      true,
      [`BEGIN; SAVEPOINT s; ${NEW}; ${FILL}; TRUNCATE part; COMMIT`, FILL.replace('12', '13')],
    ],
    ['dropped at once', true, [`${NEW}; ${FILL}; DROP TABLE part`]],
    ['detached at once', true, [`${NEW}; ${FILL}; ALTER TABLE events DETACH PARTITION part`]],
    [
      'emptied while detached',
      true,
      [NEW, FILL, 'ALTER TABLE events DETACH PARTITION part; DELETE FROM part', 'VACUUM part', ATTACH],
    ],
    [
      'attached with partitions that have rows',
      true,
      [`CREATE TABLE part (LIKE events) ${NESTED}`, 'INSERT INTO part VALUES (11)', ATTACH],
    ],
    ['attached with empty partitions', false, [`CREATE TABLE part (LIKE events) ${NESTED}`, ATTACH]],
    ['made with partitions and filled', false, [`${NEW} ${NESTED}; ${FILL}`]],
    ['filled and changed later', false, [NEW, `${FILL}, (2)`, 'DELETE FROM events WHERE id = 11']],
  ])('follows a new partition that is %s', async (_, isCopied, statements) => {
    const { source, db, mirror, expectEqual, copyReason } = await both.shop(`
      CREATE TABLE events (id int PRIMARY KEY) PARTITION BY RANGE (id);
      CREATE TABLE early PARTITION OF events FOR VALUES FROM (0) TO (10); INSERT INTO events VALUES (1)`);
    await mirror();
    await db.query('ALTER PIPE p SUSPEND');
    for (const statement of statements) await source.query(statement);
    await expectEqual('events');
    expect((await copyReason('events')) !== 'first copy').toBe(isCopied);
    await db.query('DROP PIPE p');
  });

  test("honours a publication's filter and columns, for a role that can only read and replicate", async () => {
    const { source, db, mirror, refresh, slots, stopped } = await both.shop(
      `CREATE ROLE reader LOGIN REPLICATION; CREATE TABLE people (id int PRIMARY KEY, name text, secret text); GRANT SELECT ON people TO reader;
       INSERT INTO people VALUES (1, 'a', 'x'), (2, 'b', 'x'), (11, 'c', 'x'); CREATE PUBLICATION "Some's" FOR TABLE people (id, name) WHERE (id < 10)`,
      'reader',
    );
    await mirror("PUBLICATION => 'Some''s'");
    await source.query(
      "UPDATE people SET id = 12 WHERE id = 1; UPDATE people SET id = 3 WHERE id = 11; INSERT INTO people VALUES (20, 'd', 'x')",
    );
    await refresh();
    expect(await sortedRows(db, 'FROM people')).toEqual(['["2","b"]', '["3","c"]']);
    await source.query(`ALTER PUBLICATION "Some's" DROP TABLE people; DELETE FROM people WHERE id = 2`);
    expect(await stopped('STOPPED_SOURCE_CHANGED')).toContain(`ALTER PUBLICATION "Some's" ADD TABLE public.people`);
    await source.query(`ALTER PUBLICATION "Some's" ADD TABLE people (id, name) WHERE (id < 10)`);
    await refresh();
    expect(await sortedRows(db, 'FROM people')).toEqual(['["3","c"]']);
    await db.query('DROP PIPE p');
    expect([await slots(), await source.rows('SELECT pubname FROM pg_publication')]).toEqual([[], [["Some's"]]]);
  });
});
