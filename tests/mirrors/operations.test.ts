// Creating, altering and dropping a mirror, and what it keeps at its source.
import { chmodSync, chownSync, statSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { certificate } from '../support/certificates.mjs';
import { startBoth } from '../support/mirrors.mjs';
import { LAUNCHER, startPenstock } from '../support/penstock.mjs';
import { cleanUp, launch, tempFolder, until } from '../support/processes.mjs';
import { available } from '../support/programs.mjs';
import { startPostgres } from '../support/services.mjs';

let both;
afterAll(cleanUp);

const SHOP = `CREATE TABLE orders (id int PRIMARY KEY, total int); INSERT INTO orders VALUES (1, 10), (2, 20), (3, 30);
  CREATE TABLE lines (id int PRIMARY KEY); INSERT INTO lines VALUES (1)`;

describe.runIf(available('initdb'))('a mirror', () => {
  beforeAll(async () => {
    both = await startBoth();
  });

  test('names the command that mends what the source lacks, and leaves nothing there', async () => {
    const { source, db, name, copy, slots, expectEqual } = await both.shop(
      `${SHOP}; CREATE ROLE app LOGIN; CREATE TABLE log (n int); ALTER TABLE log OWNER TO app; ALTER TABLE orders ENABLE ROW LEVEL SECURITY`,
      'app',
    );
    const create = `CREATE PIPE p AS ${copy("TABLES => 'orders, log'")}`;
    const mended = [];
    for (
      let error = await db.failure(create);
      error;
      error = await db.query(create).then(
        () => undefined,
        (next) => next,
      )
    ) {
      expect([await slots(), await source.rows('TABLE pg_publication')]).toEqual([[], []]);
      const [, command] = /run (.*;)/.exec(error.hint);
      mended.push(command);
      await source.query(command);
    }
    expect(mended).toEqual([
      'ALTER ROLE app REPLICATION;',
      `GRANT CREATE ON DATABASE ${name} TO app;`,
      'GRANT USAGE ON SCHEMA public TO app; GRANT SELECT ON public.orders TO app;',
      'ALTER ROLE app BYPASSRLS;',
      'ALTER TABLE public.orders OWNER TO app;',
      'ALTER TABLE public.log REPLICA IDENTITY FULL;',
    ]);
    await expectEqual('orders', 'log');
  });

  test.runIf(available('openssl'))(
    'needs wal_level = logical and no wait for any standby, and works over TLS with a password',
    async () => {
      const postgres = await startPostgres();
      const [db, source] = [await both.server.connect(), await postgres.connect()];
      await db.query(`CREATE STORAGE CONNECTION safe ${postgres.connection()} PASSWORD = 'hunter2'`);
      const create =
        "CREATE PIPE safe AS COPY INTO SCHEMA safe FROM READ_POSTGRES(CONNECTION => 'safe', TABLES => 't')";
      expect((await db.failure(create)).hint).toContain('ALTER SYSTEM SET wal_level = logical;');
      expect(JSON.stringify(await db.rows('FROM sys.connections'))).not.toContain('hunter2');
      expect((await db.failure('ALTER CONNECTION safe SET PORT = 1')).message).toContain('PASSWORD to be given again');
      expect((await db.failure("ALTER CONNECTION safe SET SSL_MODE = 'require'")).message).toContain(
        'does not support SSL',
      );

      const { cert } = certificate('IP:127.0.0.1', postgres.folder);
      const [key, { uid, gid }] = [join(postgres.folder, 'key'), statSync(postgres.folder)];
      chownSync(key, uid, gid);
      chmodSync(key, 0o600);
      await source.query("CREATE TABLE t (id int PRIMARY KEY); ALTER ROLE postgres PASSWORD 'hunter2'");
      const settings = {
        wal_level: 'logical',
        ssl: 'on',
        ssl_cert_file: '../cert',
        ssl_key_file: '../key',
        synchronous_standby_names: '*',
      };
      for (const [name, value] of Object.entries(settings)) await source.query(`ALTER SYSTEM SET ${name} = '${value}'`);
      writeFileSync(join(postgres.folder, 'data', 'pg_hba.conf'), 'hostssl all all 127.0.0.1/32 scram-sha-256\n');
      await postgres.stop();
      await postgres.start();
      expect((await db.failure("ALTER CONNECTION safe SET SSL_MODE = 'verify-full'")).message).toMatch(/self.signed/);
      await db.query(`ALTER CONNECTION safe SET SSL_MODE = 'verify-full' SSL_CA = '${cert}'`);
      expect((await db.failure(create)).message).toContain('synchronous_standby_names');
      const secure = await postgres.connect({ password: 'hunter2', ssl: { rejectUnauthorized: false } });
      await secure.query('ALTER SYSTEM RESET synchronous_standby_names');
      await secure.query('SELECT pg_reload_conf()');
      await until(() => db.query(create).catch(() => false));
      await db.query('ALTER PIPE safe REFRESH');
      await secure.query('INSERT INTO t SELECT generate_series(1, 100000)');
      await until(async () => (await db.value('SELECT count(*) FROM safe.t')) === '100000');
      await db.query('DROP PIPE safe');
      await postgres.stop();
    },
  );

  test('leaves nothing waiting at the source when a copy is cancelled', async () => {
    const { source, db, name, mirror, slots, expectEqual } = await both.shop(SHOP);
    await mirror();
    const [own, blocker] = [await slots(), await both.postgres.connect({ database: name })];
    await blocker.query('BEGIN; INSERT INTO orders VALUES (4, 40)');
    const resync = db.failure('ALTER PIPE p RESYNC');
    await until(async () => (await slots()).length === 2);
    await (await both.server.connect()).query(`SELECT pg_cancel_backend(${db.processID})`);
    expect((await resync).code).toBe('57014');
    await expect.poll(slots, { timeout: 30_000 }).toEqual(own);
    await blocker.query('COMMIT');
    await source.query('DELETE FROM orders WHERE id = 1');
    await expectEqual('orders');
  });

  test('is read on a branch after a write there was refused', async () => {
    const { source, db, mirror, refresh } = await both.shop(SHOP);
    await mirror();
    await db.query('CREATE BRANCH trial');
    expect((await db.failure('DELETE FROM orders AT BRANCH trial')).code).toBe('42809');
    await source.query('ALTER TABLE orders ADD note text');
    await refresh();
    expect(await db.rows('FROM orders AT BRANCH trial')).toHaveLength(3);
    await db.query('DROP BRANCH trial');
  });

  test('refuses what it could not mirror rightly', async () => {
    const { db, copy, slots } =
      await both.shop(`${SHOP}; CREATE VIEW v AS TABLE orders; CREATE UNLOGGED TABLE scratch (id int PRIMARY KEY);
      CREATE TABLE deferred (id int PRIMARY KEY DEFERRABLE); CREATE SCHEMA old; CREATE TABLE old.orders (id int PRIMARY KEY);
      CREATE TABLE parted (n int) PARTITION BY LIST (n); ALTER TABLE parted REPLICA IDENTITY FULL;
      CREATE PUBLICATION inserts FOR TABLE orders WITH (publish = 'insert')`);
    await db.query('CREATE TABLE lines (id int)');
    for (const [given, code, message] of [
      ["TABLES => 'nope'", '42P01', 'public.nope does not exist'],
      ["TABLES => 'v'", '42809', 'not a table'],
      ["TABLES => 'scratch'", '55000', 'unlogged'],
      ["TABLES => 'deferred'", '55000', 'has no key'],
      ["TABLES => 'parted'", '55000', 'its updates would fail'],
      ["TABLES => 'orders, old.orders'", '42P07', 'would both be named'],
      ["TABLES => 'orders, orders AS again'", '42P07', 'the same rows'],
      ["TABLES => 'orders, lines'", '42P07', 'lines already exists'],
      ["TABLES => 'orders; DROP'", '22023', 'must be a list'],
      ["TABLES => 'orders', TEXT_COLUMNS => 'orders.nope'", '42703', 'not mirrored'],
      ["PUBLICATION => 'inserts'", '55000', 'leaves out'],
      ["PUBLICATION => 'nope'", '42704', 'does not exist'],
      ["TABELS => 'orders'", '22023', 'unknown option'],
    ])
      expect(await db.failure(`CREATE PIPE p AS ${copy(given)}`), given).toMatchObject({
        code,
        message: expect.stringContaining(message),
      });
    for (const statement of [copy("TABLES => 'orders'"), "SELECT * FROM READ_POSTGRES(TABLES => 'orders')"])
      expect((await db.failure(statement)).hint).toContain('CREATE PIPE');
    await db.query(`BEGIN; CREATE PIPE p AS ${copy("TABLES => 'orders, old.orders AS old_orders'")}; ROLLBACK`);
    expect(await slots()).toEqual([]);
  });

  test('is the only writer of its tables, until it is dropped', async () => {
    const { source, db, name, copy, mirror, slots, expectEqual } = await both.shop(SHOP);
    await mirror();
    for (const statement of [
      'INSERT INTO orders VALUES (9)',
      'UPDATE orders SET total = 0',
      'DELETE FROM orders',
      'TRUNCATE orders',
      'MERGE INTO orders USING lines ON true WHEN MATCHED THEN DELETE',
      'ALTER TABLE orders ADD note text',
      'ALTER TABLE orders ADD CHECK (total > 0)',
      'CREATE UNIQUE INDEX ON orders (total)',
    ])
      expect((await db.failure(statement)).message, statement).toContain(`pipe ${name}.p mirrors it`);
    expect((await db.failure('DROP TABLE orders')).code).toBe('2BP01');
    await db.query("CREATE INDEX ON orders (id); COMMENT ON TABLE orders IS 'c'; BEGIN; DROP PIPE p; ROLLBACK");
    await source.query('DELETE FROM orders WHERE id = 3');
    await expectEqual('orders');

    await db.query('DROP PIPE p');
    expect([await slots(), await source.rows('TABLE pg_publication')]).toEqual([[], []]);
    expect((await db.failure('INSERT INTO orders VALUES (1)')).code).toBe('23505');
    await db.query('INSERT INTO orders VALUES (9, 90); CREATE TABLE STREAM changes ON TABLE orders');
    await db.query(`CREATE PIPE p AS ${copy("TABLES => 'orders, lines'", 'OVERWRITE')}`);
    await expectEqual('orders', 'lines');
    expect(await db.rows('SELECT __change_type, id FROM changes')).toEqual([['DELETE', '9']]);
    await db.query(`DROP SCHEMA ${name} CASCADE`);
    expect(await slots()).toEqual([]);
  });

  test('gains and loses tables, and survives the drop of one', async () => {
    const { source, db, copy, mirror, expectEqual, copyReason, status } = await both.shop(SHOP);
    await mirror("TABLES => 'orders'");
    await db.query(`ALTER PIPE p AS ${copy("TABLES => ['orders', 'lines']")}`);
    await source.query('INSERT INTO orders VALUES (4, 40); INSERT INTO lines VALUES (4)');
    await expectEqual('orders', 'lines');
    await db.query('DROP TABLE lines FORCE');
    await source.query('INSERT INTO lines VALUES (5)');
    await until(async () => (await status()).wal_held_bytes !== null);
    expect((await status()).pipe_status).toBe('STOPPED_MISSING_TABLE_OR_BRANCH');
    await db.query('UNDROP TABLE lines');
    await expectEqual('orders', 'lines');
    await db.query('DROP TABLE lines FORCE; ALTER PIPE p RESUME');
    await expectEqual('orders', 'lines');
    await db.query(`ALTER PIPE p AS ${copy("TABLES => 'lines'")}`);
    await expectEqual('lines');
    await db.query('DELETE FROM orders');
    expect(await copyReason('orders')).toBeUndefined();
    await expect
      .poll(() => source.rows('SELECT tablename FROM pg_publication_tables'), { timeout: 30_000 })
      .toEqual([['lines']]);
  });

  test('stops at a lost slot, and RESYNC gives consumers only the difference', async () => {
    const { source, db, mirror, slots, stopped, expectEqual } = await both.shop(SHOP);
    await mirror();
    await db.query('CREATE TABLE STREAM changes ON TABLE orders');
    for (const [loss, cause] of [
      ['pg_drop_replication_slot($1)', 'no longer exists'],
      ['pg_replication_slot_advance($1, pg_current_wal_flush_lsn())', 'has been moved'],
    ]) {
      await db.query('ALTER PIPE p SUSPEND');
      await until(
        async () =>
          (await source.value('SELECT active FROM pg_replication_slots WHERE database = current_database()')) === 'f',
      );
      await source.query('UPDATE orders SET total = total + 1 WHERE id = 2');
      await source.query(`SELECT ${loss}`, await slots());
      await db.query('ALTER PIPE p RESUME');
      expect(await stopped('STOPPED_SLOT_LOST')).toMatch(new RegExp(`${cause}.* RESYNC`));
      await db.query('ALTER PIPE p RESYNC');
      await expectEqual('orders');
    }
    expect(await db.rows('SELECT __change_type, id, total FROM changes ORDER BY 3')).toEqual([
      ['UPDATE_BEFORE', '2', '20'],
      ['UPDATE_AFTER', '2', '22'],
    ]);
  });

  test('shows its copy, its lag and the WAL that it holds, and holds none when it is quiet', async () => {
    const { source, db, name, copy, status, refresh } = await both.shop(`${SHOP}; CREATE TABLE busy (v text)`);
    const blocker = await both.postgres.connect({ database: name });
    await blocker.query('BEGIN; INSERT INTO orders VALUES (4, 40)');
    await db.query(`CREATE PIPE p AS ${copy("TABLES => 'orders'")}`);
    await until(async () => (await status()).copy_progress === "waits for the source's open transactions to end");
    expect((await status()).pipe_status).toBe('COPYING');
    await blocker.query('COMMIT');
    await refresh();
    expect(await db.value('SELECT count(*) FROM orders')).toBe('4');

    await db.query('ALTER PIPE p SUSPEND');
    await source.query("INSERT INTO busy SELECT repeat('x', 1000) FROM generate_series(1, 5000)");
    await until(async () => Number((await status()).wal_held_bytes) > 5e6);
    const metrics = await (await fetch(`${both.server.http}/metrics`)).text();
    expect(metrics).toMatch(new RegExp(`penstock_pipe_wal_held_bytes\\{schema="${name}",name="p"\\} \\d{7}`));
    await db.query('ALTER PIPE p RESUME');
    // A checkpoint logs the running transactions at once, as the source otherwise does every 15 seconds.
    await until(
      async () => (await source.query('CHECKPOINT')) && Number((await status()).wal_held_bytes ?? Infinity) < 1e6,
    );
    expect(
      await db.rows(
        `SELECT health, lag, len(inputs) FROM sys.pipeline WHERE schema_name = '${name}' AND kind = 'pipe'`,
      ),
    ).toEqual([['ok', '00:00:00', '1']]);
  });

  test("in a restored backup makes a slot of its own, and leaves the original's", async () => {
    const { source, db, name, mirror, slots, expectEqual } = await both.shop(SHOP);
    await mirror();
    const [original, safe, dataDir] = [await slots(), both.server.folder('safe'), tempFolder()];
    await db.query(`CREATE EXTERNAL VOLUME safe LOCATION '${safe.url}'`);
    await db.query("BACKUP TO '@safe/a'");
    await source.query('UPDATE orders SET total = 0 WHERE id = 1');
    expect(
      await launch(process.execPath, [LAUNCHER, 'restore', '--from', join(safe.path, 'a'), '--data-dir', dataDir])
        .exited,
    ).toBe(0);
    const server = await startPenstock({ dataDir });
    const restored = await server.connect();
    await restored.query(`ALTER PIPE ${name}.p RESUME`);
    await restored.query(`ALTER PIPE ${name}.p REFRESH`);
    expect(await restored.value(`SELECT sum(total) FROM ${name}.orders`)).toBe('50');
    expect(await slots()).toHaveLength(2);
    await restored.query(`DROP PIPE ${name}.p`);
    expect(await slots()).toEqual(original);
    await expectEqual('orders');
    await server.child.stop();
  });

  test('that is dropped while its source is down removes its slot later, after a restart too', async () => {
    const { db, name, mirror } = await both.shop(SHOP);
    await mirror();
    await both.postgres.stop();
    await db.query(`DROP CONNECTION ${name} CASCADE`);
    expect(db.notices.at(-1)).toMatchObject({
      severity: 'WARNING',
      hint: expect.stringContaining('pg_drop_replication_slot'),
    });
    await both.server.restart('SIGKILL');
    await both.postgres.start();
    const source = await both.postgres.connect({ database: name });
    const left =
      'SELECT (SELECT count(*) FROM pg_replication_slots WHERE database = current_database()) + count(*) FROM pg_publication';
    await until(async () => (await source.value(left)) === '0');
  });
});
