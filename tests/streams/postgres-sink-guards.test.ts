// What a sink into a real PostgreSQL must leave alone there, and the servers that it must cope with.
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
});
