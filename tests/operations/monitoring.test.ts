import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { afterAll, beforeAll, expect, test } from 'vitest';
import { startPenstock } from '../support/penstock.mjs';
import { cleanUp, until } from '../support/processes.mjs';

let server;
let db;
const POLL = { timeout: 30_000 };
const as = (login) => ({ authorization: `Basic ${btoa(login)}` });
const post = (body, login = 'penstock:sesame', signal = undefined) =>
  fetch(`${server.http}/api/sql`, {
    method: 'POST',
    headers: { ...as(login), 'content-type': 'application/json' },
    body: JSON.stringify(body),
    signal,
  });
const ask = async (sql, more, login) => (await post({ sql, ...more }, login)).json();

beforeAll(async () => {
  server = await startPenstock({ env: { PENSTOCK_PASSWORD: 'sesame' } });
  db = await server.connect({ password: 'sesame' });
  const inbox = server.folder('inbox');
  inbox.put('1.csv', '1\n2\nthree\n');
  await db.query(`CREATE EXTERNAL VOLUME inbox LOCATION '${inbox.url}'; CREATE TABLE raw (n int); CREATE TABLE "co""py" (n int) USING ICEBERG;
    CREATE TABLE STREAM news ON TABLE raw; CREATE TABLE STREAM unread ON TABLE raw; CREATE VIEW seen AS SELECT n FROM raw;
    CREATE TASK mover WHEN SYSTEM$STREAM_HAS_DATA('news') AS INSERT INTO "co""py" SELECT n FROM news;
    CREATE PIPE loader AS COPY INTO raw FROM VOLUME inbox USING CSV OPTIONS ('header' = 'false') ON_ERROR = CONTINUE;
    CREATE ROLE ann LOGIN PASSWORD 'a'; GRANT SELECT ON "co""py" TO ann`);
  await db.query("CREATE DYNAMIC TABLE shares TARGET_LAG = '1 second' AS SELECT 10 / n AS share FROM seen");
  await db.query("CREATE DYNAMIC TABLE total TARGET_LAG = '1 second' AS SELECT sum(share) FROM shares");
  await until(async () => (await db.value('FROM total')) === '15');
  await until(async () => (await db.value('SELECT count(*) FROM "co""py"')) === '2');
});
afterAll(cleanUp);

const EDGES = `SELECT a.name || ' > ' || b.kind || ' ' || b.name FROM sys.pipeline a, sys.pipeline b WHERE a.id = ANY (b.inputs) ORDER BY 1`;

test('sys.pipeline joins the objects up, as far as the role sees them', async () => {
  expect((await db.rows(EDGES)).flat()).toEqual([
    'co"py > iceberg co"py',
    'inbox > pipe loader',
    'loader > table raw',
    'mover > table co"py',
    'news > task mover',
    'raw > stream news',
    'raw > stream unread',
    'raw > view seen',
    'seen > dynamic table shares',
    'shares > dynamic table total',
  ]);
  expect(
    (await db.rows("SELECT name FROM sys.pipeline WHERE rows_per_second > 0 AND kind IN ('pipe', 'task')")).flat(),
  ).toEqual(['mover', 'loader']);
  expect((await ask('SELECT kind, inputs = ARRAY[]::bigint[] FROM sys.pipeline', {}, 'ann:a')).results[0].rows).toEqual(
    [
      ['table', 't'],
      ['iceberg', 'f'],
    ],
  );
});

test('a stalled object shows its cause in the views and in the metrics', async () => {
  await db.query('ALTER TASK mover SUSPEND; INSERT INTO raw VALUES (0)');
  await expect
    .poll(() => db.rows("SELECT name, health, cause FROM sys.pipeline WHERE health <> 'ok' ORDER BY 1"), POLL)
    .toEqual([
      ['loader', 'warning', expect.stringContaining('invalid input for type integer: "three"')],
      ['mover', 'paused', null],
      ['shares', 'stalled', 'division by zero'],
      ['total', 'stalled', 'held back by dynamic table public.shares'],
    ]);
  const holder = await server.connect({ password: 'sesame' });
  await holder.query('BEGIN; SELECT count(*) FROM raw');
  await expect
    .poll(
      () =>
        db.value("SELECT count(DISTINCT id) FROM sys.pipeline_history WHERE health = 'stalled' AND lag > interval '0'"),
      POLL,
    )
    .toBe('2');
  expect(
    await db.value(
      "SELECT bool_and(last_duration > interval '0') FROM sys.pipeline_history JOIN (SELECT id FROM sys.pipeline WHERE kind = 'pipe') p USING (id)",
    ),
  ).toBe('t');
  const scrape = async (login) => (await fetch(`${server.http}/metrics`, { headers: as(login) })).text();
  const text = await scrape('penstock:sesame');
  const value = (name, object) =>
    Number(
      text
        .split('\n')
        .find((line) => line.startsWith(`penstock_${name}`) && (!object || line.includes(`name="${object}"`)))
        .split(' ')
        .at(-1),
    );
  expect([
    value('stalled', 'shares'),
    value('paused', 'mover'),
    value('backlog_rows', 'unread'),
    value('target_lag_seconds', 'total'),
  ]).toEqual([1, 1, 3, 1]);
  expect([
    value('pipe_loaded_rows_total', 'loader'),
    value('pipe_rejected_rows_total', 'loader'),
    value('stalled', 'co\\"py'),
  ]).toEqual([2, 1, 0]);
  expect(Math.round(value('expires_in_seconds', 'unread') / 86_400)).toBe(7);
  for (const name of ['lag_seconds', 'refresh_duration_seconds']) expect(value(name, 'shares')).toBeGreaterThan(0);
  for (const name of ['oldest_transaction_seconds', 'disk_free_bytes', 'database_bytes'])
    expect(value(name)).toBeGreaterThan(0);
  expect(await scrape('ann:a')).not.toContain('shares');
  await holder.end();

  const rules = readFileSync(join(import.meta.dirname, '../../examples/alerts.yml'), 'utf8');
  for (const [name] of rules.matchAll(/penstock_\w+/g)) expect(text).toContain(`# TYPE ${name} `);
});

test('only the health checks need no login', async () => {
  const statuses = ['healthz', 'readyz', 'metrics'].map(async (path) => (await fetch(`${server.http}/${path}`)).status);
  expect(await Promise.all(statuses)).toEqual([200, 200, 401]);
  expect((await post({ sql: 'SELECT 1' }, 'ann:wrong')).status).toBe(401);
  expect((await ask('FROM raw', {}, 'ann:a')).error.code).toBe('42501');
  const plain = await fetch(`${server.http}/api/sql`, {
    method: 'POST',
    headers: as('ann:a'),
    body: '{"sql": "SELECT 1"}',
  });
  expect([plain.status, (await post({ sql: 1 })).status]).toEqual([400, 400]);
});

test('a script runs statement by statement, up to its first error', async () => {
  const sql =
    "CREATE TABLE h (v text); INSERT INTO h VALUES ($1), (NULL); SELECT v FROM h; SELECT '😀', nope; DROP TABLE h";
  const { results, error } = await ask(sql, { parameters: ["'; --"] });
  expect(results.map(({ tag, rows }) => [tag, rows])).toEqual([
    ['CREATE TABLE', []],
    ['INSERT 0 2', []],
    ['SELECT 2', [["'; --"], [null]]],
  ]);
  expect([error.code, [...sql].slice(error.position - 1, error.position + 3).join('')]).toEqual(['42703', 'nope']);
  const sharing = await ask('SELECT $1; SELECT $2; SELECT $2, $1', { parameters: ['a', 'b'] });
  expect([sharing.error, sharing.results.map(({ rows }) => rows[0])]).toEqual([undefined, [['a'], ['b'], ['b', 'a']]]);
  const [endless] = (await ask('FROM range(100000000000)')).results;
  expect([endless.rows.length, endless.isCut]).toEqual([1000, true]);
  expect((await ask('BEGIN; DELETE FROM h')).notices).toEqual([expect.stringContaining('rolled back')]);
  expect((await ask('COPY h FROM STDIN')).error.code).toBe('0A000');
  expect((await ask("SELECT 'open")).error.code).toBe('42601');
  expect(await db.value('SELECT count(*) FROM h')).toBe('2');
});

test('a request shows as a session, and hanging up cancels it', async () => {
  const stop = new AbortController();
  const running = () => db.value('SELECT sessions FROM sys.server');
  await expect.poll(running, POLL).toBe('1');
  const request = post(
    { sql: 'SELECT count(*) FROM range(100000000000000) WHERE hash(range) = 0' },
    undefined,
    stop.signal,
  ).catch(() => {});
  await expect.poll(running, POLL).toBe('2');
  stop.abort();
  await request;
  await expect.poll(running, POLL).toBe('1');
});
