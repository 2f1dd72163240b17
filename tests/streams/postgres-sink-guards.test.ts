// What a sink into a real PostgreSQL must leave alone there, and the servers that it must cope with.
import { once } from 'node:events';
import { connect, createServer } from 'node:net';
import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { startBoth } from '../support/mirrors.mjs';
import { cleanUp, until } from '../support/processes.mjs';
import { available } from '../support/programs.mjs';

afterAll(cleanUp);

describe.runIf(available('initdb'))('a sink into PostgreSQL', () => {
  let both;
  beforeAll(async () => {
    both = await startBoth();
  });

  /** A database with `script` run in it. Sinks are named after their target. */
  async function start(script) {
    const shop = await both.shop(script);
    const { name, db, source } = shop;
    const status = (sink, column) =>
      db.value(`SELECT ${column} FROM sys.sinks WHERE schema_name = '${name}' AND name = '${sink}'`);
    return {
      ...shop,
      pg: source,
      definition: (from, target, more = '', connection = name) =>
        `CREATE SINK ${target} FROM ${from} INTO POSTGRES (CONNECTION => '${connection}', TABLE => '${target}'${more})`,
      idle: (sink) => until(async () => (await status(sink, 'state')) === 'IDLE'),
      failure: (sink) => until(() => status(sink, 'last_error')),
      rejected: (sink) => status(sink, 'rows_rejected'),
      status,
    };
  }
  const EQUAL = ', SHOW_INITIAL_ROWS => true';

  test("never writes to its own source or to another sink's table, through any connection", async () => {
    const { name, db, pg, mirror, definition, idle, failure } = await start(
      'CREATE TABLE orders (id int PRIMARY KEY, n int); INSERT INTO orders VALUES (1, 1)',
    );
    await mirror("TABLES => 'orders AS copied'");
    await db.query(`CREATE STORAGE CONNECTION twin ${both.postgres.connection(name).replace('127.0.0.1', 'LocalHost')};
      CREATE STORAGE CONNECTION other ${both.postgres.connection()}; CREATE VIEW seen AS FROM copied;
      CREATE TABLE own (id int PRIMARY KEY, n int); INSERT INTO own VALUES (1, 1)`);
    const define = (table, from) =>
      db.query(`CREATE OR REPLACE DYNAMIC TABLE ${table} TARGET_LAG = '1 hour' AS SELECT id, n + 0 AS n FROM ${from}`);
    await define('near', 'seen');
    await define('far', 'near');
    for (const from of ['copied', 'far'])
      for (const connection of [name, 'twin'])
        expect((await db.failure(definition(from, 'orders', EQUAL, connection))).code).toBe('42P17');
    await db.query(`${definition('far', 'orders', '', 'other')}; ALTER SINK orders SUSPEND`);

    await db.query(definition('far', 'out'));
    expect((await db.failure(definition('own', 'out', EQUAL, 'twin').replace('SINK out', 'SINK b'))).code).toBe(
      '55006',
    );

    await define('near', 'own');
    await db.query(`DROP SINK orders; ${definition('near', 'orders', `${EQUAL}, KEY => 'id'`)}`);
    await idle('orders');
    await define('near', '(SELECT id, n + 1 AS n FROM copied)');
    expect(await failure('orders')).toContain('would overwrite newer rows');
    expect(await pg.rows('TABLE orders')).toEqual([['1', '1']]);
  });

  const THEIRS = `CREATE TABLE kept (id int PRIMARY KEY, v varchar(2), note text); INSERT INTO kept VALUES (1, 'a', 'theirs');
    CREATE TABLE child (id int REFERENCES kept ON DELETE CASCADE); INSERT INTO child VALUES (1)`;
  const theirs = (pg) => pg.rows('SELECT id, v, note FROM kept JOIN child USING (id)');

  test('deletes no row of theirs because ours are yet to come, have no key, or are refused', async () => {
    const { db, pg, copy, definition, idle, rejected } = await start(
      `${THEIRS}; CREATE TABLE late AS SELECT id, v FROM kept; ALTER TABLE late ADD PRIMARY KEY (id)`,
    );
    const writer = await both.postgres.connect();
    // The mirror's first copy waits for this transaction to end.
    await writer.query('BEGIN; SELECT pg_current_xact_id()');
    await db.query(`CREATE PIPE p AS ${copy("TABLES => 'late'")}`);
    expect((await db.failure(definition('late', 'kept', EQUAL))).message).toContain('has no rows');
    await writer.end();

    await db.query(
      "CREATE TABLE loose (id bigint, v text); INSERT INTO loose VALUES (1, 'long'), (3000000000, 'long')",
    );
    const { hint } = await db.failure(definition('loose', 'kept', EQUAL));
    await db.query(definition('loose', 'kept', `${EQUAL}, ${/KEY => '.*?'/.exec(hint)}, ON_ERROR => 'continue'`));
    await idle('kept');
    expect([await theirs(pg), await rejected('kept')]).toEqual([[['1', 'a', 'theirs']], '2']);
  });

  test('stops before a new column of ours overwrites one of theirs, and fills one that was made for it', async () => {
    const { db, pg, definition, idle, failure } = await start(`${THEIRS}; ALTER TABLE kept ADD COLUMN spare int`);
    await db.query(`CREATE TABLE ours (id int PRIMARY KEY, v text); INSERT INTO ours VALUES (1, 'a');
      ${definition('ours', 'kept', EQUAL)}`);
    await db.query('ALTER TABLE ours ADD COLUMN spare int DEFAULT 7');
    await idle('kept');
    await db.query('ALTER TABLE ours ADD COLUMN note text');
    const [remedy] = /ALTER TABLE .* TO \w+/.exec(await failure('kept'));
    await pg.query(remedy);
    await idle('kept');
    expect(await pg.rows('TABLE kept')).toEqual([['1', 'a', 'theirs', '7', null]]);
  });

  test("does not keep the table's readers queued behind an ALTER that waits", async () => {
    const { name, db, pg, definition, idle, failure } = await start('');
    await db.query(`CREATE TABLE busy (id int PRIMARY KEY); ${definition('busy', 'busy')}`);
    await idle('busy');
    const report = await both.postgres.connect({ database: name });
    await report.query('BEGIN; TABLE busy');
    await db.query('ALTER TABLE busy ADD COLUMN n int');
    await until(() => pg.value("SELECT pid FROM pg_locks WHERE relation = 'busy'::regclass AND NOT granted"));
    await pg.query("SET lock_timeout = '5s'; TABLE busy");
    expect(await failure('busy')).toContain('A transaction there is using the table');
    await report.end();
    await idle('busy');
  });

  test("sets aside just the rows that a database's encoding cannot hold", async () => {
    const { db, definition, idle, rejected } = await start('');
    await db.query(`CREATE TABLE words (k text PRIMARY KEY, v varchar(4));
      INSERT INTO words VALUES ('é', 'éééé'), ('€', ''), ('a', '€'), ('', NULL)`);
    const targets = {};
    for (const encoding of ['latin1', 'sql_ascii']) {
      await both.admin.query(`CREATE DATABASE ${encoding} ENCODING '${encoding}' TEMPLATE template0`);
      targets[encoding] = await both.postgres.connect({ database: encoding });
      await targets[encoding].query(
        `CREATE TABLE ${encoding} (k text PRIMARY KEY, v varchar(4)); INSERT INTO ${encoding} VALUES ('ü', '')`,
      );
      await db.query(`CREATE STORAGE CONNECTION ${encoding} ${both.postgres.connection(encoding)};
        ${definition('words', encoding, `${EQUAL}, ON_ERROR => 'continue'`, encoding)}`);
      await idle(encoding);
    }
    const rows = async (encoding) => (await targets[encoding].rows(`TABLE ${encoding} ORDER BY k`)).flat();
    expect([await rows('sql_ascii'), await rejected('sql_ascii')]).toEqual([['', null, 'a', '€', '€', ''], '1']);
    await db.query("DELETE FROM words WHERE k = '€'");
    await idle('latin1');
    expect(await rows('latin1')).toEqual(['', null, 'é', 'éééé']);
    expect(await db.rows("SELECT reason FROM sys.rejects WHERE sink_name LIKE '%.latin1' ORDER BY 1")).toEqual([
      [expect.stringMatching(/\(k\)=\(a\).*no equivalent/)],
      [expect.stringMatching(/\(k\)=\(€\).*no equivalent/)],
    ]);
  });

  test('fails while the server hangs, whether it was idle or writing, and not while it is only slow', async () => {
    const { name, db, pg, definition, idle, failure, status } = await start('');
    let isHung = false;
    const proxy = createServer((near) => {
      const far = connect(both.postgres.port, '127.0.0.1');
      for (const [from, to] of [
        [near, far],
        [far, near],
      ])
        from
          .on('data', (data) => isHung || to.write(data))
          .on('close', () => to.destroy())
          .on('error', () => {});
    }).unref();
    await once(proxy.listen(0, '127.0.0.1'), 'listening');
    await db.query(
      `CREATE STORAGE CONNECTION proxied ${both.postgres.connection(name).replace(both.postgres.port, proxy.address().port)}`,
    );
    const sinks = { resting: 'proxied', writing: 'proxied', slow: name };
    for (const [sink, connection] of Object.entries(sinks)) {
      await db.query(`CREATE TABLE ${sink} (id int PRIMARY KEY); ${definition(sink, sink, '', connection)}`);
      await idle(sink);
    }
    await pg.query(`CREATE FUNCTION stall() RETURNS trigger LANGUAGE plpgsql SET lock_timeout = 0
        AS 'BEGIN PERFORM pg_advisory_xact_lock_shared(1); RETURN NEW; END';
      CREATE TRIGGER stall BEFORE INSERT ON writing FOR EACH ROW EXECUTE FUNCTION stall();
      CREATE TRIGGER stall BEFORE INSERT ON slow FOR EACH ROW EXECUTE FUNCTION stall(); SELECT pg_advisory_lock(1)`);
    await db.query('INSERT INTO slow VALUES (1); INSERT INTO writing VALUES (1)');
    await until(
      async () => (await pg.value("SELECT count(*) FROM pg_stat_activity WHERE wait_event = 'advisory'")) === '2',
    );
    isHung = true;
    await db.query('INSERT INTO resting VALUES (1)');
    expect(await failure('resting')).toContain('has not answered');
    expect(await failure('writing')).toContain('could not connect');
    expect(await status('slow', 'state')).toBe('SENDING');
    isHung = false;
    await pg.query('SELECT pg_advisory_unlock(1)');
    for (const sink of Object.keys(sinks)) {
      await db.query(`ALTER SINK ${sink} RESUME`);
      await idle(sink);
      expect(await pg.rows(`TABLE ${sink}`)).toEqual([['1']]);
    }
    proxy.close();
  });

  test('follows a mirror into a partitioned table, and a total over it, while the source adds and widens columns', async () => {
    const { db, pg, mirror, refresh, definition, idle } = await start(`
      CREATE TABLE orders (id int PRIMARY KEY, status varchar(4), n int); INSERT INTO orders VALUES (1, 'new', 1), (2, 'new', 2);
      CREATE TABLE parted (LIKE orders INCLUDING ALL) PARTITION BY RANGE (id);
      CREATE TABLE low PARTITION OF parted FOR VALUES FROM (0) TO (10); CREATE TABLE high PARTITION OF parted DEFAULT`);
    await mirror("TABLES => 'orders'");
    const total = 'SELECT status, max(n) AS top FROM orders GROUP BY status';
    await db.query(`CREATE DYNAMIC TABLE tops TARGET_LAG = '1 hour' AS ${total}`);
    await db.query(`${definition('orders', 'parted')}; ${definition('tops', 'tops')}`);
    for (const sql of [
      'UPDATE orders SET id = 12 WHERE id = 2',
      `ALTER TABLE orders ADD added int DEFAULT 7, ALTER n TYPE bigint, ALTER status TYPE text;
        INSERT INTO orders VALUES (3, 'shipped', 6000000000)`,
    ]) {
      await pg.query(sql);
      await refresh();
      await db.query('REFRESH DYNAMIC TABLE tops');
      for (const [sink, query] of Object.entries({ parted: 'TABLE orders', tops: total })) {
        await idle(sink);
        expect(await pg.rows(`TABLE ${sink} ORDER BY 1`)).toEqual(await pg.rows(`${query} ORDER BY 1`));
      }
    }
  });
});
