import { existsSync, readdirSync, readFileSync, utimesSync, writeFileSync } from 'node:fs';
import { basename, dirname, join } from 'node:path';
import { fileURLToPath } from 'node:url';
import fc from 'fast-check';
import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { startPyiceberg } from '../support/iceberg.mjs';
import { startPenstock } from '../support/penstock.mjs';
import { cleanUp, until } from '../support/processes.mjs';
import { available } from '../support/programs.mjs';

describe.runIf(available('pyiceberg'))('pyiceberg, reading from a folder', () => {
  let server;
  let db;
  let reader;
  beforeAll(async () => {
    [reader, server] = [startPyiceberg(), await startPenstock({ args: ['--maintenance-interval', '0.2'] })];
    db = await server.connect();
  });
  afterAll(cleanUp);

  const SLOW = "WITH PROPERTIES ('publish_interval' = '1 hour')";
  const agrees = (table, request) => reader.agrees(server, db, table, request);
  async function after(table, sql) {
    await db.query(sql);
    await db.query(`ALTER TABLE ${table} PUBLISH`);
    return agrees(table);
  }
  const status = (table, column) => db.value(`SELECT ${column} FROM sys.iceberg_tables WHERE table_name = $1`, [table]);
  const homeOf = async (table) => dirname(dirname(fileURLToPath(await status(table, 'metadata_location'))));

  test('every type, with its extremes', async () => {
    await db.query(`CREATE TABLE types (id int PRIMARY KEY, a boolean, b smallint, c bigint, d real, e double precision,
      f numeric(5, 2), g numeric(18, 4), h numeric(38, 10), i date, j time, k timestamp, l timestamptz, "M m" text, n uuid, o bytea,
      p jsonb, q int[], r struct(x int, "y z" text[]), s map(text, double), file_row_number int, file_index int) USING ICEBERG`);
    expect((await agrees('types')).rows).toEqual([]);
    const { rows } = await after(
      'types',
      `INSERT INTO types VALUES (1, true, -32768, -9223372036854775807, -1.5, 'NaN', -999.99, -0.0001, -1234567890123456789012345678.0123456789,
        '0001-01-01', '00:00', '1969-12-31 23:59:59.999999', '2026-03-29 02:30:00+02', 'é😀', 'ffffffff-0000-4000-8000-000000000001', '\\x00ff',
        '{"b": 1, "a": [2]}', ARRAY[1, NULL], {'x': 1, 'y z': ['a']}, map(['k'], [1.5]), 7, 8),
      (2, false, 32767, 9223372036854775807, 'Infinity', '-0', 0.05, 12.5, 0, '9999-12-31', '23:59:59.999999', '9999-12-31', '1900-01-01 00:00+00',
        repeat('z', 500), '00000000-0000-4000-8000-000000000001', '', 'null', ARRAY[]::int[], {'x': NULL, 'y z': NULL}, map(), 9, 9);
      INSERT INTO types (id) VALUES (3)`,
    );
    expect(rows).toHaveLength(3);
    for (const where of [
      'b < -32767',
      'c > 9223372036854775806',
      'd < -1.0',
      'f < -999.98',
      'f = 0.05',
      'g < 0.0000',
      "i < '0002-01-01'",
      "k < '1970-01-01T00:00:00'",
      "l > '2026-03-29T00:29:00+00:00'",
      `"M m" > 'zzzzzzzzzzzzzzzzzzzzzzzzzzzzzzzzzzzzzzzzzzzzzzzzzzzzzzzzzzzzzzzzzzzzzzzzz'`,
      'a = true',
      'c IS NULL',
    ])
      expect((await agrees('types', { where, query: `FROM types WHERE ${where}` })).rows, where).not.toEqual([]);
    await after('types', 'DELETE FROM types WHERE id = 2');
  });

  test('appends, updates and deletes, and each old snapshot', async () => {
    await db.query(`CREATE TABLE changes (id int PRIMARY KEY, v text) USING ICEBERG ${SLOW}`);
    for (const sql of [
      'INSERT INTO changes SELECT i, i::text FROM range(5000) r(i)',
      "UPDATE changes SET v = 'new' WHERE id % 100 = 0",
      'DELETE FROM changes WHERE id BETWEEN 1020 AND 1030',
      "INSERT INTO changes VALUES (0, 'upsert'), (-1, 'fresh') ON CONFLICT (id) DO UPDATE SET v = excluded.v",
      "BEGIN; INSERT INTO changes VALUES (-2, 'brief'); DELETE FROM changes WHERE id IN (-2, 7); COMMIT",
      "MERGE INTO changes USING range(4990, 5010) r(i) ON id = i WHEN MATCHED THEN DELETE WHEN NOT MATCHED THEN INSERT VALUES (i, 'm')",
      'TRUNCATE changes',
      "INSERT INTO changes VALUES (1, 'again')",
    ])
      await after('changes', sql);
    const snapshots = await db.rows(
      "SELECT snapshot_id, version, operation FROM TABLE(table_snapshot('changes')) ORDER BY committed_at",
    );
    expect(
      snapshots
        .slice(-8)
        .map(([, , operation]) => operation)
        .join(),
    ).toBe('append,overwrite,delete,overwrite,delete,overwrite,delete,append');
    for (const [snapshot, version] of snapshots) {
      await agrees('changes', { snapshot, query: `FROM changes VERSION AS OF ${version}` });
      await agrees('changes', { snapshot, query: `FROM changes AT SNAPSHOT '${snapshot}'` });
    }
  });

  test('columns added, renamed, dropped and retyped', async () => {
    await after(
      'shapes',
      `CREATE TABLE shapes USING ICEBERG ${SLOW} AS SELECT i::int AS id, i::text AS a, i AS b FROM range(9) r(i)`,
    );
    const snapshot = await status('shapes', 'snapshot_id');
    const old = await db.rows('FROM shapes');
    await after('shapes', "ALTER TABLE shapes ADD COLUMN c text; INSERT INTO shapes VALUES (10, 'a', 1, 'c')");
    await after('shapes', 'ALTER TABLE shapes RENAME COLUMN a TO renamed; ALTER TABLE shapes DROP COLUMN b');
    await after('shapes', 'ALTER TABLE shapes ADD COLUMN b int; DELETE FROM shapes WHERE id = 3');
    await after('shapes', 'ALTER TABLE shapes ADD COLUMN d int DEFAULT 5');
    const { fields } = await after('shapes', 'ALTER TABLE shapes ALTER COLUMN id TYPE text');
    expect(fields).toEqual(['7 id string', '2 renamed string', '4 c string', '5 b int', '6 d int']);
    expect((await reader.read(server, db, 'shapes', { snapshot })).rows).toEqual(old);
    await db.query('ALTER TABLE shapes RENAME TO forms');
    await after('forms', "DELETE FROM forms WHERE id = '4'");
  });

  test('a retype that changes values, while old snapshots and a branch keep theirs', async () => {
    await after(
      'cents',
      `CREATE TABLE cents (id int PRIMARY KEY, price numeric(10,2)) USING ICEBERG ${SLOW};
      INSERT INTO cents VALUES (1, 1.49), (2, 0)`,
    );
    const snapshot = await status('cents', 'snapshot_id');
    await db.query('CREATE BRANCH dollars');
    const refs = async () =>
      Object.keys(
        JSON.parse(readFileSync(fileURLToPath(await status('cents', 'metadata_location')), 'utf8')).refs,
      ).sort();
    await after('cents', 'INSERT INTO cents VALUES (3, 0.05)');
    expect(await refs()).toEqual(['dollars', 'main']);
    const prices = ({ rows }) => rows.map(([, price]) => Number(price)).sort((a, b) => a - b);
    expect(prices(await after('cents', 'ALTER TABLE cents ALTER price TYPE bigint USING price * 100'))).toEqual([
      0, 5, 149,
    ]);
    expect(prices(await after('cents', 'ALTER TABLE cents ALTER price TYPE bigint USING price + 1'))).toEqual([
      1, 6, 150,
    ]);
    expect(prices(await reader.read(server, db, 'cents', { snapshot }))).toEqual([0, 1.49]);
    expect((await db.failure(`FROM cents AT SNAPSHOT '${snapshot}'`)).code).toBe('0A000');
    expect(await refs()).toEqual(['main']);
    await after('cents', 'ALTER TABLE cents ALTER price TYPE numeric(12,2)');
    expect(await refs()).toEqual(['dollars', 'main']);
    expect(prices(await reader.read(server, db, 'cents', { branch: 'dollars' }))).toEqual([0, 1.49]);
    await db.query('DROP BRANCH dollars');
  });

  test.for([
    'n, s',
    'bucket(7, n), bucket(7, big), bucket(16, s)',
    'bucket(5, u), bucket(5, bytes), bucket(5, d), bucket(5, tz)',
    'truncate(10, n), truncate(2, s), truncate(50, price)',
    'year(d), month(ts), day(tz)',
    'hour(tz), month(d), year(ts)',
    'd, ts, tz, price, big, flag, bytes',
  ])('partitioned by %s', async (partitions) => {
    await db.query(`DROP TABLE IF EXISTS parts; SET TIME ZONE 'Asia/Kolkata';
      CREATE TABLE parts (n int, big bigint, s text, u uuid, bytes bytea, d date, ts timestamp, tz timestamptz, price numeric(9, 2), flag boolean)
      USING ICEBERG PARTITIONED BY (${partitions})`);
    await after(
      'parts',
      `INSERT INTO parts SELECT i * 7, i * 900000000000000001, left('é/..=😀%20abcdefghij', (i + 10)::int), md5(i::text)::uuid,
        left('bytes of a row', (i + 10)::int)::bytea, date '1970-01-01' + (i * 200)::int, timestamp '1970-01-01' + to_hours(i * 4000),
        timestamptz '1970-01-01 00:00+00' + to_minutes(i * 500), i * 0.37, i > 0 FROM range(-10, 10) r(i);
      INSERT INTO parts DEFAULT VALUES`,
    );
    expect(await reader.ask(server, { table: 'public.parts', partitions: true })).toEqual({ wrong: [] });
    await after('parts', 'UPDATE parts SET n = n + 100 WHERE flag; RESET TIME ZONE');
  });

  test('filters prune on partitions and on statistics', async () => {
    await db.query(`CREATE TABLE pruned (id int, ts timestamp) USING ICEBERG PARTITIONED BY (day(ts)) ${SLOW}`);
    for (const from of [0, 100, 200])
      await after(
        'pruned',
        `INSERT INTO pruned SELECT i, date '2026-01-01' + (i % 4)::int FROM range(${from}, ${from + 100}) r(i)`,
      );
    const filesFor = async (where) => (await agrees('pruned', { where, query: `FROM pruned WHERE ${where}` })).files;
    const day = "ts >= '2026-01-04T00:00:00'";
    expect([
      await filesFor('true'),
      await filesFor(day),
      await filesFor('id < 50'),
      await filesFor(`id > 250 AND ${day}`),
    ]).toEqual([12, 3, 4, 1]);
  });

  test('OPTIMIZE and VACUUM change no retained snapshot and no stream', async () => {
    await db.query(`CREATE TABLE tidy (id int, part int) USING ICEBERG PARTITIONED BY (part) ${SLOW}`);
    for (let i = 0; i < 5; i++)
      await after('tidy', `INSERT INTO tidy SELECT i, i % 2 FROM range(${i * 100}, ${i * 100 + 100}) r(i)`);
    expect(await after('tidy', 'DELETE FROM tidy WHERE id IN (0, 1)')).toMatchObject({ files: 10, deletes: 2 });
    const snapshot = await status('tidy', 'snapshot_id');
    await db.query('CREATE TABLE STREAM tidied ON TABLE tidy');
    expect(await db.rows('OPTIMIZE TABLE tidy REWRITE DATA USING BIN_PACK FOR PARTITIONS part = 1')).toEqual([
      ['5', '1', '1'],
    ]);
    expect(await agrees('tidy')).toMatchObject({ files: 6, deletes: 1 });
    expect(await db.rows('OPTIMIZE TABLE tidy')).toEqual([['5', '1', '1']]);
    expect(await db.rows('OPTIMIZE TABLE tidy (MIN_INPUT_FILES = 2)')).toEqual([['0', '0', '0']]);
    await db.query('OPTIMIZE TABLE tidy REWRITE MANIFESTS');
    expect(await agrees('tidy')).toMatchObject({ files: 2, deletes: 0, manifests: 1 });
    expect(await agrees('tidy', { snapshot })).toMatchObject({ files: 10 });

    const expire = (more) => db.rows(`VACUUM TABLE tidy EXPIRE SNAPSHOTS ${more}`);
    expect(await expire('')).toEqual([['0', '0', '0', '0', '0', '0']]);
    await expire("older_than = '2999-01-01' retain_last = 4");
    expect(await agrees('tidy', { snapshot })).toMatchObject({ files: 10, snapshots: 4 });
    expect((await expire("older_than = '2999-01-01'"))[0].slice(0, 3)).toEqual(['10', '2', '0']);
    expect(await agrees('tidy')).toMatchObject({ snapshots: 1 });
    expect(await db.rows('FROM tidied')).toEqual([]);

    const data = join(await homeOf('tidy'), 'data');
    const [own, old] = [readdirSync(data), new Date(2020, 0)];
    expect(own).toHaveLength(2);
    const strays = [`${own[0].slice(0, 14)}old.parquet`, `${own[0].slice(0, 14)}young.parquet`, 'foreign.parquet'];
    for (const name of strays) writeFileSync(join(data, name), 'abc');
    for (const name of [strays[0], strays[2]]) utimesSync(join(data, name), old, old);
    expect(await db.rows('VACUUM TABLE tidy REMOVE ORPHAN FILES')).toEqual([['1', '3']]);
    expect(readdirSync(data).sort()).toEqual([...own, ...strays.slice(1)].sort());
    await after('tidy', 'DELETE FROM tidy WHERE id % 50 = 2');
  });

  test('a branch is a ref, which main does not show until the merge', async () => {
    await db.query(`CREATE TABLE audited USING ICEBERG ${SLOW} AS SELECT i AS id FROM range(10) r(i); `);
    await db.query('CREATE BRANCH staging');
    const atBranch = () => agrees('audited', { branch: 'staging', query: 'FROM audited AT BRANCH staging' });
    await after('audited', 'INSERT INTO audited VALUES (100)');
    expect((await atBranch()).rows).toHaveLength(10);
    for (const sql of [
      'INSERT INTO audited AT BRANCH staging VALUES (11), (12)',
      'DELETE FROM audited AT BRANCH staging WHERE id = 3',
    ]) {
      expect((await after('audited', sql)).rows).toHaveLength(11);
      expect((await atBranch()).refs).toEqual(['main', 'staging']);
    }
    expect((await after('audited', 'MERGE BRANCH staging')).rows).toHaveLength(12);
    await atBranch();
    expect((await after('audited', 'DROP BRANCH staging')).refs).toEqual(['main']);
  });

  test('a converted table and a dynamic table publish by themselves, and a table made native again loses its files', async () => {
    const eager = "'table_format' = 'iceberg', 'publish_interval' = '100 milliseconds'";
    await db.query(
      `CREATE TABLE source AS SELECT i AS id FROM range(100) r(i); ALTER TABLE source SET PROPERTIES (${eager})`,
    );
    await db.query(
      `CREATE DYNAMIC TABLE sums PROPERTIES (${eager}) AS SELECT id % 7 AS k, sum(id) AS total, count(*) AS n FROM source GROUP BY 1`,
    );
    for (const sql of ['INSERT INTO source VALUES (700)', 'DELETE FROM source WHERE id % 7 = 2 OR id = 1']) {
      await db.query(sql);
      await db.query('REFRESH DYNAMIC TABLE sums');
      for (const table of ['source', 'sums']) {
        await until(async () => (await status(table, "state || ' ' || lag::text")) === 'CURRENT 00:00:00');
        await agrees(table);
      }
    }
    const home = await homeOf('source');
    await db.query("ALTER TABLE source SET PROPERTIES ('table_format' = 'native')");
    await until(() => !existsSync(home), `${basename(home)} to go`);
    expect((await reader.ask(server)).tables).not.toContain('public.source');
  });

  test('a paused table shows its lag, and then catches up', async () => {
    await after(
      'brief',
      "CREATE TABLE brief USING ICEBERG PROPERTIES ('data_retention_days' = '0') AS SELECT i AS id FROM range(50) r(i)",
    );
    await db.query("ALTER TABLE brief SET PROPERTIES ('publish_paused' = 'true'); DELETE FROM brief WHERE id < 5");
    await until(async () => (await status('brief', "lag > interval '0.5 seconds'")) === 't');
    expect([await status('brief', 'state'), (await reader.read(server, db, 'brief')).rows.length]).toEqual([
      'PAUSED',
      50,
    ]);
    expect(await after('brief', "ALTER TABLE brief SET PROPERTIES ('publish_paused' = 'false')")).toMatchObject({
      files: 1,
      deletes: 1,
    });
  });

  test.for(['ts, tz, d', 'year(ts), month(tz), day(d)', 'hour(ts), day(tz), year(d)'])(
    'filters find infinite times under %s',
    async (partitions) => {
      await after(
        'ends',
        `DROP TABLE IF EXISTS ends; CREATE TABLE ends (ts timestamp, tz timestamptz, d date) USING ICEBERG PARTITIONED BY (${partitions});
        INSERT INTO ends SELECT t::timestamp, t::timestamptz, t::date FROM (VALUES ('infinity'), ('-infinity'), ('2026-01-01'), (NULL)) v(t)`,
      );
      for (const where of [
        "ts > '2030-01-01T00:00:00'",
        "tz < '2020-01-01T00:00:00+00:00'",
        "d > '2030-01-01'",
        'ts IS NULL',
      ])
        expect((await agrees('ends', { where, query: `FROM ends WHERE ${where}` })).rows, where).toHaveLength(1);
    },
  );

  test('a column that becomes NOT NULL stays optional, as a branch still has its NULLs', async () => {
    await after('strict', 'CREATE TABLE strict USING ICEBERG AS SELECT nullif(i, 3) AS v FROM range(9) r(i)');
    await db.query('CREATE BRANCH lax');
    await after('strict', 'DELETE FROM strict WHERE v IS NULL; ALTER TABLE strict ALTER v SET NOT NULL');
    const request = { branch: 'lax', where: 'v IS NULL', query: 'FROM strict AT BRANCH lax WHERE v IS NULL' };
    expect((await agrees('strict', request)).rows).toEqual([[null]]);
    await db.query('DROP BRANCH lax');
  });

  test('so does one that had NULLs before its table was converted, while one that never had is required', async () => {
    await db.query(`CREATE TABLE late (tightened int, keyed int, retyped text NOT NULL, always int NOT NULL);
      INSERT INTO late VALUES (NULL, NULL, '7', 1)`);
    const [[version]] = await db.rows('DESC HISTORY late');
    await after(
      'late',
      `DELETE FROM late; ALTER TABLE late ALTER tightened SET NOT NULL; ALTER TABLE late ADD PRIMARY KEY (keyed);
      ALTER TABLE late ALTER retyped TYPE int USING retyped::int; ALTER TABLE late ADD added int NOT NULL;
      ALTER TABLE late SET PROPERTIES ('table_format' = 'iceberg')`,
    );
    const { schemas } = JSON.parse(readFileSync(fileURLToPath(await status('late', 'metadata_location')), 'utf8'));
    expect(schemas[0].fields.filter(({ required }) => required).map(({ name }) => name)).toEqual(['always']);
    await db.query(`CREATE BRANCH past AT COMMIT ${version}`);
    await db.query('ALTER TABLE late PUBLISH');
    const where = 'tightened IS NULL AND keyed IS NULL AND retyped = 7 AND added IS NULL';
    const request = { branch: 'past', where, query: `FROM late AT BRANCH past WHERE ${where}` };
    expect((await agrees('late', request)).rows).toHaveLength(1);
    await db.query('DROP BRANCH past');
  });

  test('an old snapshot outlasts the publish that replaces it, for those who are reading it', async () => {
    const brief = "'publish_interval' = '1 hour', 'snapshot_retention_days' = '0.00004'";
    await after('seldom', `CREATE TABLE seldom USING ICEBERG PROPERTIES (${brief}) AS SELECT 1 AS id`);
    const file = await db.value("SELECT file_path FROM table_files('seldom') WHERE content = 'DATA'");
    await until(async () => (await status('seldom', "published_at < now() - interval '3.5 seconds'")) === 't');
    await db.query('UPDATE seldom SET id = 2');
    await db.query('ALTER TABLE seldom PUBLISH');
    expect(existsSync(fileURLToPath(file))).toBe(true);
    await db.query("VACUUM TABLE seldom EXPIRE SNAPSHOTS older_than = '2999-01-01'");
    expect(existsSync(fileURLToPath(file))).toBe(false);
  });

  test("OPTIMIZE rewrites the files of the session's branch", async () => {
    await after('sides', `CREATE TABLE sides USING ICEBERG ${SLOW} AS SELECT i AS id FROM range(20) r(i)`);
    await db.query('CREATE BRANCH side');
    await after('sides', 'INSERT INTO sides AT BRANCH side VALUES (20)');
    await after('sides', 'DELETE FROM sides AT BRANCH side WHERE id = 1; DELETE FROM sides WHERE id = 2');
    for (const sql of ['USE BRANCH side', 'OPTIMIZE TABLE sides', 'OPTIMIZE TABLE sides REWRITE MANIFESTS'])
      await db.query(sql);
    await db.query('USE BRANCH main');
    expect((await agrees('sides', { branch: 'side', query: 'FROM sides AT BRANCH side' })).deletes).toBe(0);
    expect((await agrees('sides')).deletes).toBe(1);
    await db.query('DROP BRANCH side FORCE');
  });

  test('a branch from before the history of a table does not leave it behind', async () => {
    await after('young', "CREATE TABLE young USING ICEBERG PROPERTIES ('data_retention_days' = '0') AS SELECT 1 AS id");
    await until(async () => {
      await db.query('CREATE BRANCH ancient AT COMMIT 1');
      const code = await db.query('FROM young AT BRANCH ancient').catch((error) => error.code);
      if (code !== '72000') await db.query('DROP BRANCH ancient');
      return code === '72000';
    });
    await db.query('ALTER TABLE young PUBLISH');
    expect(await status('young', 'state')).toBe('CURRENT');
    await db.query('DROP BRANCH ancient');
  });

  test('a number that no partition can hold stops the publishing until it is gone', async () => {
    await db.query(`CREATE TABLE least (n bigint) USING ICEBERG PARTITIONED BY (truncate(10, n)) ${SLOW}`);
    await db.query('INSERT INTO least VALUES (-9223372036854775801), (-9223372036854775800)');
    expect((await db.failure('ALTER TABLE least PUBLISH')).message).toBe(
      "-9223372036854775801 is too small for a truncate partition of Iceberg's long",
    );
    expect((await after('least', 'DELETE FROM least WHERE n = -9223372036854775801')).rows).toHaveLength(1);
  });

  test('random changes, with files, manifests and snapshots kept few', async () => {
    await db.query(
      "CREATE TABLE busy (id int, k int) USING ICEBERG PARTITIONED BY (bucket(2, k)) PROPERTIES ('snapshots_kept' = '5')",
    );
    const n = fc.nat(40);
    const change = fc.oneof(
      {
        weight: 3,
        arbitrary: n.map((i) => `INSERT INTO busy SELECT i, i % 5 FROM range(${i}, ${i * 70}) r(i) ORDER BY hash(i)`),
      },
      n.map((i) => `UPDATE busy SET k = k + 1 WHERE id % 41 = ${i}`),
      n.map((i) => `DELETE FROM busy WHERE id % 41 = ${i} OR id > ${2000 + i * 20}`),
    );
    for (const [i, changes] of fc
      .sample(fc.array(change, { minLength: 1, maxLength: 3 }), { seed: 7, numRuns: 60 })
      .entries()) {
      await db.query(changes.join(';'));
      await db.query('ALTER TABLE busy PUBLISH');
      if (i % 10 < 9) continue;
      const { files, manifests, snapshots } = await agrees('busy');
      expect([files <= 16, manifests <= 16, snapshots]).toEqual([true, true, 5]);
    }
    expect(readdirSync(await homeOf('busy'), { recursive: true }).length).toBeLessThan(120);
  });
});
