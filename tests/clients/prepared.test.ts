// What a client states outside its SQL: settings at start-up, binary parameters, and statements that it keeps prepared.
import { serialize } from 'pg-protocol/dist/serializer.js';
import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { startPenstock } from '../support/penstock.mjs';
import { cleanUp } from '../support/processes.mjs';
import { connectRaw } from '../support/raw-socket.mjs';

let server;
let db;
beforeAll(async () => {
  server = await startPenstock();
  db = await server.connect();
});
afterAll(cleanUp);

async function rawSession(parameters = {}) {
  const raw = await connectRaw(server.port);
  const greeting = await raw.exchange([serialize.startup({ user: 'penstock', database: 'penstock', ...parameters })]);
  return { ...raw, greeting };
}

describe('a setting at start-up', () => {
  test.for([
    ['default_transaction_isolation', 'serializable'],
    ['DateStyle', 'ISO, DMY'],
    ['IntervalStyle', 'iso_8601'],
    ['TimeZone', 'Mars/Olympus'],
    ['standard_conforming_strings', 'off'],
    ['bytea_output', 'escape'],
    ['statement_timeout', 'soon'],
    ['transaction_read_only', 'on'],
    ['no_such_setting', '1'],
    ['role', 'nobody'],
    ['branch', 'nowhere'],
    ['vcluster', 'nowhere'],
  ])('%s = %s is refused as SET refuses it', async ([name, value]) => {
    const { code, message } = await db.failure(`SET ${name} = '${value}'`);
    const word = `${name}=${value.replace(' ', '\\ ')}`;
    for (const parameters of [
      { options: `-c ${word}` },
      { options: `-c${word}` },
      { options: `--${word}` },
      { [name]: value },
    ])
      expect((await rawSession(parameters)).greeting.at(-1)).toMatchObject({ severity: 'FATAL', code, message });
  });

  test.for(['-e', '-c', '-c statement_timeout', 'statement_timeout=5s'])(
    'the option %s is not passed over',
    async (options) => {
      await expect(server.connect({ options })).rejects.toMatchObject({ code: '42601' });
    },
  );

  test("another encoding, which libpq sends unasked, draws a warning and the server's own", async () => {
    // pg-protocol always names UTF8.
    const packet = serialize.startup({ user: 'penstock', database: 'penstock' });
    packet.write('SJIS', packet.indexOf('UTF8'));
    const greeting = await (await connectRaw(server.port)).exchange([packet]);
    expect(greeting).toContainEqual(expect.objectContaining({ severity: 'WARNING' }));
    expect(greeting).toContainEqual(
      expect.objectContaining({ parameterName: 'client_encoding', parameterValue: 'UTF8' }),
    );
    expect(greeting.at(-1).name).toBe('readyForQuery');
  });

  test('holds once accepted, and is what RESET returns to', async () => {
    const client = await server.connect({
      options:
        '-c default_transaction_isolation=read\\ committed --search-path=a,\\ b -c app.key=x=y -c application_name=low',
      application_name: 'high',
    });
    await client.query("SET search_path = 'c'; RESET ALL");
    const shown = ['search_path', 'app.key', 'application_name'].map((name) => `current_setting('${name}')`);
    expect(await client.rows(`SELECT ${shown}`)).toEqual([['a, b', 'x=y', 'high']]);
  });
});

describe('a binary parameter with no type', () => {
  const bytes = (text) => Buffer.from(text);
  const TRICKY = 'é\\x41';
  const HEX = `\\x${bytes(TRICKY).toString('hex')}`;

  test('is read as the type of its column', async () => {
    await db.query('CREATE TABLE targets (t text, v varchar(9), b bytea, j json, jb jsonb, n int, u uuid, ok boolean)');
    const values = [
      ...[TRICKY, TRICKY, TRICKY, '{"a":1}', '\x01[12]', '\0\0\x01\0'].map(bytes),
      Buffer.alloc(16, 17),
      bytes('\x01'),
    ];
    expect(await db.rows('INSERT INTO targets VALUES ($1, $2, $3, $4, $5, $6, $7, $8) RETURNING *', values)).toEqual([
      [TRICKY, TRICKY, HEX, '{"a":1}', '[12]', '256', '11111111-1111-1111-1111-111111111111', 't'],
    ]);
    for (const [column, value, code] of [
      ['t', Buffer.of(255), '22021'],
      ['t', bytes('a\0'), '22021'],
      ['n', bytes('12'), '22P03'],
      ['jb', bytes('12'), '22P03'],
    ])
      expect((await db.failure(`INSERT INTO targets (${column}) VALUES ($1)`, [value])).code).toBe(code);
  });

  test.for([
    'INSERT INTO pairs (b, t) VALUES ($2, $1)',
    'INSERT INTO pairs SELECT 2, $1, $2',
    'UPDATE pairs SET t = $1, b = $2',
    'UPDATE pairs SET t = coalesce($1, t), b = coalesce($2, b)',
    "UPDATE pairs SET t = '' || $1, b = ''::bytea || $2",
    'INSERT INTO pairs (id) VALUES (1) ON CONFLICT (id) DO UPDATE SET t = $1, b = $2',
    'MERGE INTO pairs USING (SELECT 1 AS id) s ON s.id = pairs.id WHEN MATCHED THEN UPDATE SET t = $1, b = $2',
    'MERGE INTO pairs USING (SELECT 2 AS id) s ON s.id = pairs.id WHEN NOT MATCHED THEN INSERT VALUES (2, $1, $2)',
  ])('in %s', async (sql) => {
    await db.query(
      `DROP TABLE IF EXISTS pairs; CREATE TABLE pairs (id int UNIQUE, t text, b bytea); INSERT INTO pairs (id) VALUES (1)`,
    );
    const values = [bytes(TRICKY), bytes(TRICKY)];
    await db.query(sql, values);
    for (const condition of ['t = $1 AND b = $2', "t IN ($1, 'z') AND b IN ($2, 'z')"])
      expect(await db.rows(`SELECT t, b FROM pairs WHERE ${condition}`, values)).toEqual([[TRICKY, HEX]]);
  });

  test('in each of many rows', async () => {
    await db.query('CREATE TABLE many (t text, b bytea)');
    const rows = Array.from({ length: 100 }, (_, i) => `($${2 * i + 1}, $${2 * i + 2})`);
    await db.query(`INSERT INTO many VALUES ${rows}`, Array(200).fill(bytes(TRICKY)));
    expect(await db.rows('SELECT t, b, count(*) FROM many GROUP BY t, b')).toEqual([[TRICKY, HEX, '100']]);
  });

  test.for([
    ['$1', 'foo', 'foo'],
    ['$1::text', TRICKY, TRICKY],
    ['$1::bytea', TRICKY, HEX],
    ['upper($1)', 'foo', 'FOO'],
    ['length($1)', 'é', '1'],
    ["encode($1, 'hex')", TRICKY, HEX.slice(2)],
    ['$1::int + 1', '\0\0\0\x07', '8'],
  ])('in SELECT %s', async ([expression, value, expected]) => {
    expect(await db.value(`SELECT ${expression}`, [bytes(value)])).toBe(expected);
  });

  test('follows a retype of its column', async () => {
    await db.query('CREATE TABLE turned (v text)');
    const insert = () => db.query({ name: 'turned', text: 'INSERT INTO turned VALUES ($1)', values: [bytes(TRICKY)] });
    await insert();
    await db.query('ALTER TABLE turned ALTER v TYPE bytea USING NULL');
    await insert();
    expect(await db.rows('SELECT v FROM turned WHERE v IS NOT NULL')).toEqual([[HEX]]);
  });
});

describe('a statement that was described once', () => {
  /** Gives a way to run it as drivers do that keep the description: its rows, or its error's code. */
  async function prepare(text, type = 'S') {
    const { exchange } = await rawSession();
    const bind = (values) => serialize.bind({ statement: 's', values });
    const asking = type === 'S' ? [serialize.describe({ type, name: 's' })] : [bind([]), serialize.describe({ type })];
    await exchange([serialize.parse({ name: 's', text }), ...asking, serialize.sync()]);
    return async (...values) =>
      (await exchange([bind(values), serialize.execute(), serialize.sync()])).flatMap(({ name, code, fields }) =>
        name === 'dataRow' ? fields : name === 'error' ? code : [],
      );
  }

  test.for([
    'ALTER v TYPE text',
    'ALTER v TYPE numeric(9,4)',
    'ALTER v TYPE bigint USING v * 100',
    'DROP v, ADD w numeric(6,2)',
    'ADD w int',
  ])('fails after %s, and writes nothing', async (change) => {
    await db.query(
      'DROP TABLE IF EXISTS kept; CREATE TABLE kept (id int, v numeric(6,2)); INSERT INTO kept VALUES (1, 1.49)',
    );
    const [read, portal] = [await prepare('SELECT * FROM kept'), await prepare('SELECT * FROM kept', 'P')];
    const write = await prepare('UPDATE kept SET id = id + 1 RETURNING *');
    const other = await prepare('SELECT id FROM kept');
    expect([await write(), await read(), await portal()]).toEqual(Array(3).fill(['2', '1.49']));
    await db.query(`ALTER TABLE kept ${change}`);
    expect([await write(), await read(), await portal()]).toEqual(Array(3).fill(['0A000']));
    expect(await other()).toEqual(['2']);
  });

  test('runs with parameters whose digits give its result another type', async () => {
    const run = await prepare('SELECT $1::numeric * 1.5 = 3, $2, 1.5 + $3');
    expect((await run('2', 'a', '0.25')).slice(0, 2)).toEqual(['t', 'a']);
    expect((await run('2.001', null, '1')).slice(0, 2)).toEqual(['f', null]);
  });

  test('gives the new type to a client that asks each time', async () => {
    await db.query('CREATE TABLE asked AS SELECT 7 AS v; PREPARE asked AS SELECT v FROM asked');
    const run = async () => [
      (await db.query({ name: 'asks', text: 'SELECT v FROM asked' })).rows,
      (await db.query('EXECUTE asked')).rows,
    ];
    for (const _ of [1, 2]) expect(await run()).toEqual([[{ v: 7 }], [{ v: 7 }]]);
    await db.query('ALTER TABLE asked ALTER v TYPE text');
    expect(await run()).toEqual([[{ v: '7' }], [{ v: '7' }]]);
  });
});
