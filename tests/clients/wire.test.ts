// The protocol itself, with pg-protocol's client half as the peer.
import { once } from 'node:events';
import fc from 'fast-check';
import { serialize } from 'pg-protocol/dist/serializer.js';
import { afterAll, beforeAll, expect, test } from 'vitest';
import { startPenstock } from '../support/penstock.mjs';
import { cleanUp, until } from '../support/processes.mjs';
import { connectRaw } from '../support/raw-socket.mjs';

let server;
let db;
beforeAll(async () => {
  server = await startPenstock();
  db = await server.connect();
  await db.query(
    "CREATE TABLE t (id int PRIMARY KEY, v text); INSERT INTO t SELECT range, 'v' || range FROM range(5000)",
  );
});
afterAll(cleanUp);

const rawSocket = () => connectRaw(server.port);

async function rawSession() {
  const raw = await rawSocket();
  const greeting = await raw.exchange([serialize.startup({ user: 'penstock', database: 'penstock' })]);
  return { ...raw, key: greeting.find((message) => message.name === 'backendKeyData') };
}

const names = (messages) => messages.map((message) => message.code ?? message.name);
const statement = (text, values = []) => [serialize.parse({ text }), serialize.bind({ values }), serialize.execute()];
const SLOW = 'SELECT count(*) FROM range(100000000000) WHERE hash(range) = 0';

test('results have the type OIDs that drivers convert by', async () => {
  const { fields, rows } =
    await db.query(`SELECT true AS a, 1::smallint AS b, 1 AS c, count(*) AS d, sum(id) AS e, sum(id::bigint) AS f, 1.5::real AS g, 1.5::float AS h,
    'x' AS i, '\\x01'::bytea AS j, '{"k":1}'::json AS k, ARRAY[1] AS l, timestamptz '2024-01-01' AS m, NULL AS n, {'s': 1} AS o,
    date '2024-01-01' AS p, time '01:00' AS q, timestamp '2024-01-01' AS r, interval '1 day' AS s, gen_random_uuid() AS u FROM t WHERE id = 2`);
  expect(fields.map((field) => field.dataTypeID)).toEqual([
    16, 21, 23, 20, 20, 1700, 700, 701, 25, 17, 114, 1007, 1184, 25, 114, 1082, 1083, 1114, 1186, 2950,
  ]);
  expect(rows[0]).toMatchObject({
    a: true,
    c: 1,
    e: '2',
    g: 1.5,
    j: Buffer.from([1]),
    k: { k: 1 },
    l: [1],
    m: new Date('2024-01-01Z'),
    n: null,
    o: { s: 1 },
  });
});

test('values written straight from vectors read as the engine would print them', async () => {
  const rows = await db.rows(`SELECT n, n::text, d, d::text, ts, ts::text, dec, dec::text, s, 'is ' || s FROM (
    SELECT (hash(i) >> (1 + i % 63))::bigint * (i % 3 - 1) AS n, date '0001-01-01' + (hash(i) % 3652058)::int AS d,
      make_timestamp((hash(i) >> (7 + i % 40))::bigint - 9000000000000000) AS ts, nullif(i - 3000, 5)::decimal(12,3) * 0.01 AS dec, repeat('é', i % 15) AS s FROM range(6000) r(i))`);
  expect(rows).toHaveLength(6000);
  expect(
    rows.filter(([n, a, d, b, ts, c, dec, e, s, f]) => n !== a || d !== b || ts !== c || dec !== e || `is ${s}` !== f),
  ).toEqual([]);
});

test('parameters are values, never SQL', async () => {
  await db.query('CREATE TABLE p (n bigint, s text, b bytea, at timestamptz, l text[], j json, ok boolean)');
  const values = [
    '9007199254740993',
    "'); DROP TABLE p; -- \\ $1",
    Buffer.from([0, 255]),
    new Date('2024-05-06T07:08:09.123Z'),
    ['a"b', null, 'c,d'],
    { k: [1] },
    false,
  ];
  await db.query('INSERT INTO p VALUES ($1, $2, $3, $4, $5, $6, $7)', values);
  expect(
    (await db.query({ text: 'SELECT * FROM p WHERE s = $1', values: [values[1]], rowMode: 'array' })).rows,
  ).toEqual([values]);
  expect(
    await db.rows('SELECT id + $1, $2 FROM t WHERE id = ANY($3) AND v LIKE $4 ORDER BY id LIMIT $5', [
      1,
      null,
      [3, 4, 5],
      'v%',
      2,
    ]),
  ).toEqual([
    ['4', null],
    ['5', null],
  ]);
  for (const n of [1, 2])
    expect((await db.query({ name: 'again', text: 'UPDATE t SET v = v WHERE id < $1', values: [n] })).rowCount).toBe(n);
  expect((await db.failure('SELECT $1::text', ['a\0b'])).code).toBe('22021');
  expect((await db.failure('SELECT $1')).code).toBe('42P02');
});

test('a statement is described without being run', async () => {
  const { exchange } = await rawSession();
  const describe = (text) => exchange([serialize.parse({ text }), serialize.describe({ type: 'S' }), serialize.sync()]);
  const [, parameters, row] = await describe('SELECT v, id * 2 AS twice FROM t WHERE id = $1 AND v <> $2');
  expect([parameters.dataTypeIDs, row.fields.map((field) => [field.name, field.dataTypeID])]).toEqual([
    [23, 25],
    [
      ['v', 25],
      ['twice', 23],
    ],
  ]);
  const insert = await describe('INSERT INTO t VALUES ($1, $2)');
  expect([insert[1].dataTypeIDs, insert[2].name]).toEqual([[23, 25], 'noData']);
});

test('a suspended portal survives Sync and other statements inside a transaction', async () => {
  const { exchange } = await rawSession();
  await exchange([serialize.query('BEGIN')]);
  const fetch = (rows) => serialize.execute({ portal: 'c', rows });
  const first = await exchange(
    [
      serialize.parse({ text: 'SELECT id FROM t ORDER BY id' }),
      serialize.bind({ portal: 'c' }),
      fetch(3),
      serialize.flush(),
    ],
    'portalSuspended',
  );
  await exchange([serialize.sync()]);
  await exchange([serialize.query('DELETE FROM t')]);
  const rest = await exchange([fetch(3000), fetch(0), serialize.sync()]);
  const ids = [...first, ...rest]
    .filter((message) => message.name === 'dataRow')
    .map((message) => Number(message.fields[0]));
  expect(ids).toEqual([...Array(5000).keys()]);
  await exchange([serialize.query('ROLLBACK')]);
  expect(names(await exchange([fetch(1), serialize.sync()]))).toEqual(['34000', 'readyForQuery']);
});

test('the statements before one Sync, or in one message, commit together or not at all', async () => {
  const { exchange } = await rawSession();
  const insert = (id) => statement('INSERT INTO t VALUES ($1)', [String(id)]);
  const answer = await exchange([...insert(-1), ...insert(1), ...insert(-2), serialize.sync()]);
  expect(names(answer)).toEqual([
    'parseComplete',
    'bindComplete',
    'commandComplete',
    'parseComplete',
    'bindComplete',
    '23505',
    'readyForQuery',
  ]);
  await db.failure('INSERT INTO t VALUES (-3); SELECT 1/0');
  expect(await db.value('SELECT count(*) FROM t WHERE id < 0')).toBe('0');
  await exchange([...insert(-1), ...insert(-2), serialize.sync()]);
  expect((await db.query('DELETE FROM t WHERE id < 0')).rowCount).toBe(2);
  expect(names(await exchange([serialize.query(' ; ')]))).toEqual(['emptyQuery', 'readyForQuery']);
});

test('a cancel request stops the statement, and only with the right key', async () => {
  const { exchange, key } = await rawSession();
  const cancel = async (secret) =>
    once((await rawSocket()).socket.end(serialize.cancel(key.processID, secret)), 'close');
  let answer;
  void exchange([serialize.query(SLOW)]).then((messages) => (answer = messages));
  await cancel(key.secretKey + 1);
  expect([await db.value('SELECT 1'), answer]).toEqual(['1', undefined]);
  await until(async () => (await cancel(key.secretKey)) && answer);
  expect(names(answer).slice(-2)).toEqual(['57014', 'readyForQuery']);
  expect(names(await exchange([serialize.query('SELECT 1')]))).toContain('dataRow');
});

test.for([
  ['whose Sync is yet to come', statement(SLOW)],
  ['among many short ones', [...Array.from({ length: 2000 }, () => statement('SELECT 1')).flat(), ...statement(SLOW)]],
])('one cancel request stops a pipelined statement %s', async ([, messages]) => {
  const { socket, exchange, key } = await rawSession();
  await exchange([serialize.query('SELECT 1')]);
  await new Promise((sent) => socket.write(Buffer.concat(messages), sent));
  await db.query('SELECT 1');
  await once((await rawSocket()).socket.end(serialize.cancel(key.processID, key.secretKey)), 'close');
  expect(names(await exchange([serialize.sync()])).slice(-2)).toEqual(['57014', 'readyForQuery']);
  expect(names(await exchange([serialize.query('SELECT 1')]))).toContain('dataRow');
});

test('a cancel request does nothing to an idle session', async () => {
  const { exchange, key } = await rawSession();
  await once((await rawSocket()).socket.end(serialize.cancel(key.processID, key.secretKey)), 'close');
  expect(names(await exchange([serialize.query('SELECT 1')]))).toContain('dataRow');
});

test('long queries do not block other connections, and stop when their clients go', async () => {
  const sessions = await Promise.all(Array.from({ length: 8 }, rawSession));
  for (const { socket } of sessions) socket.write(serialize.query(`BEGIN; TRUNCATE p; ROLLBACK; ${SLOW}`));
  expect(await (await server.connect()).value('SELECT count(*) FROM t')).toBe('5000');
  for (const { socket } of sessions) socket.destroy();
  await db.query('DROP TABLE p');
});

test('a client that does not read holds its query back', async () => {
  const { socket, exchange, key } = await rawSession();
  socket.pause();
  socket.write(
    serialize.query(
      "SELECT repeat('x', 1000), CASE WHEN range = 2000000 THEN error('ran ahead') END FROM range(3000000)",
    ),
  );
  await until(() => socket.readableLength > 0);
  await db.query('SELECT count(*) FROM range(200000000) WHERE hash(range) = 0');
  await once((await rawSocket()).socket.end(serialize.cancel(key.processID, key.secretKey)), 'close');
  socket.resume();
  const answer = await exchange([]);
  expect(names(answer).slice(-2)).toEqual(['57014', 'readyForQuery']);
  expect(answer.length).toBeLessThan(100_000);
});

test.for([
  ['an unknown type', Buffer.from('z\0\0\0\x04')],
  ['a length below four', Buffer.from('Q\0\0\0\x01')],
  ['a huge length', Buffer.from('Q\x7f\0\0\0')],
  ['a string with no end', Buffer.from('Q\0\0\0\x06ab')],
  ['a Bind that is cut short', Buffer.from('B\0\0\0\x08\0\0\0\x05')],
])('a message with %s closes only its own connection', async ([, bytes]) => {
  const { socket, exchange } = await rawSession();
  expect(await exchange([bytes], 'error')).toMatchObject([{ severity: 'FATAL', code: '08P01' }]);
  await until(() => socket.destroyed);
  expect(await db.value('SELECT 1')).toBe('1');
});

test('random bytes, before or after startup, never harm the server', async () => {
  const message = fc.tuple(fc.constantFrom(...'QPBDECSHF'), fc.uint8Array({ maxLength: 12, max: 3 }));
  for (const [i, messages] of fc
    .sample(fc.array(message, { minLength: 1, maxLength: 4 }), { seed: 1, numRuns: 120 })
    .entries()) {
    const { socket } = await (i % 4 ? rawSession() : rawSocket());
    socket.end(
      Buffer.concat(
        messages.flatMap(([type, body]) => [Buffer.from(type), Buffer.from([0, 0, 0, body.length + 4]), body]),
      ),
    );
    await once(socket, 'close');
  }
  expect(await db.value('SELECT 1')).toBe('1');
  expect(server.child.output).not.toContain('internal error');
});

test('deep nesting is an error, not a crash', async () => {
  for (const text of [
    `SELECT ${'('.repeat(5000)}1${')'.repeat(5000)}`,
    `SELECT 1${' + 1'.repeat(20_000)}`,
    `SELECT ${'NOT '.repeat(20_000)}true`,
  ]) {
    expect((await db.failure(text)).code).toBe('54001');
  }
});

test('an unknown user or database is refused by name', async () => {
  await expect(server.connect({ user: 'root' })).rejects.toMatchObject({ code: '28000' });
  await expect(server.connect({ database: 'postgres' })).rejects.toMatchObject({ code: '3D000' });
});
