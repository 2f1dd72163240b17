// A sink into a webhook, against a receiver on loopback that checks signatures with the Standard Webhooks library.
import { text } from 'node:stream/consumers';
import { Webhook } from 'standardwebhooks';
import { afterAll, beforeAll, expect, test } from 'vitest';
import { serve } from '../support/clouds.mjs';
import { startPenstock } from '../support/penstock.mjs';
import { cleanUp, freePort, until } from '../support/processes.mjs';

afterAll(cleanUp);

const secretOf = (fill) => `whsec_${Buffer.alloc(32, fill).toString('base64')}`;
const SECRET = secretOf('one');
const PATH = '/services/T0000/hidden-token/?sig=hidden%2Fquery';
const range = (count) => Array.from({ length: count }, (_, i) => i);

let server;
let db;
beforeAll(async () => {
  server = await startPenstock();
  db = await server.connect();
});

const status = (name, column) => db.value(`SELECT ${column} FROM sys.sinks WHERE name = $1`, [name]);
const idle = (name) => until(async () => (await status(name, 'state')) === 'IDLE');
const failure = (name, words = '') =>
  until(async () => {
    const error = await status(name, 'last_error');
    return error?.includes(words) && error;
  });
const verified = ({ body, headers }, secret = SECRET) => new Webhook(secret).verify(body, headers);

/** A receiver and its connection. `answer` may give `[status, body, headers]`, or take the response over and give false. */
async function receiver(name, settings = `SIGNING_SECRET = '${SECRET}'`) {
  const hook = { requests: [], answer: undefined, ids: () => hook.requests.map((each) => verified(each).data.id) };
  hook.url = await serve(async (request, response) => {
    const taken = {
      path: request.url,
      headers: request.headers,
      body: await text(request).catch(() => ''),
      at: Date.now(),
    };
    if (taken.body) hook.requests.push(taken);
    const answer = hook.answer?.(taken, response) ?? [204];
    if (answer) response.writeHead(answer[0], answer[2]).end(answer[1]);
  });
  await db.query(`CREATE API CONNECTION ${name} TYPE HTTP WEBHOOK_URL = '${hook.url}${PATH}' ${settings}`);
  return hook;
}

/** A receiver, and a table and a sink of the same name. */
async function create(name, more = '', settings = undefined) {
  const hook = await receiver(name, settings);
  await db.query(`CREATE TABLE ${name} (id int PRIMARY KEY, v text);
    CREATE SINK ${name} FROM ${name} INTO WEBHOOK (CONNECTION => '${name}'${more})`);
  return hook;
}

test("posts each commit's changes in order, signed, to the URL as it was given", async () => {
  const hook = await receiver('orders', `SIGNING_SECRET = '${SECRET}' API_KEY = 'sk-key'`);
  await db.query(`CREATE TABLE orders (id bigint PRIMARY KEY, price numeric(30,2), f float8, doc jsonb);
    INSERT INTO orders VALUES (1, 12345678901234567890.12, 'NaN', '{"a": "é"}');
    CREATE SINK orders FROM orders INTO WEBHOOK (CONNECTION => 'orders', SHOW_INITIAL_ROWS => true); ALTER SINK orders SUSPEND`);
  for (const sql of [
    'INSERT INTO orders (id) VALUES (2)',
    'UPDATE orders SET price = 1 WHERE id = 2',
    'DELETE FROM orders WHERE id = 2',
  ])
    await db.query(sql);
  await db.query('ALTER SINK orders RESUME');
  await idle('orders');
  expect(hook.requests.map((each) => verified(each)).map(({ type, data }) => `${type} ${data.id}`)).toEqual([
    'row.inserted 1',
    'row.inserted 2',
    'row.updated 2',
    'row.deleted 2',
  ]);
  expect(hook.requests[0]).toMatchObject({
    path: PATH,
    headers: { 'content-type': 'application/json', authorization: 'Bearer sk-key' },
    body: expect.stringMatching(
      /^\{"type":"row.inserted","timestamp":"20.*T.*","table":"public.orders","version":\d+,"data":\{"id":1,"price":12345678901234567890.12,"f":"NaN","doc":\{"a": ?"é"\}\}\}$/,
    ),
  });
  expect(new Set(hook.requests.map(({ headers }) => headers['webhook-id'])).size).toBe(4);
  expect(await db.rows('SHOW SINKS')).toEqual([
    ['public', 'orders', 'public.orders', null, 'IDLE', '0', null, 'WEBHOOK', 'orders', null],
  ]);

  await db.query(`ALTER CONNECTION orders SET SIGNING_SECRET = '${secretOf('two')}, ${SECRET}'`);
  await db.query('DELETE FROM orders');
  await idle('orders');
  for (const secret of [SECRET, secretOf('two')]) expect(verified(hook.requests.at(-1), secret).data.id).toBe(1);
});

test('posts a BODY for each new row only, of a table or a dynamic table', async () => {
  const hook = await create('alerts', ", BODY => 'v'", '');
  await db.query(`INSERT INTO alerts VALUES (1, 'disk full'), (2, NULL), (3, '{"text": "hi"}'), (4, '[urgent] é')`);
  await db.query("UPDATE alerts SET v = 'changed'; DELETE FROM alerts");
  await idle('alerts');
  const posted = () =>
    hook.requests.splice(0).map(({ body, headers }) => [body, headers['content-type'], headers['webhook-signature']]);
  expect(posted()).toEqual([
    ['disk full', 'text/plain; charset=utf-8', undefined],
    ['{"text": "hi"}', 'application/json', undefined],
    ['[urgent] é', 'text/plain; charset=utf-8', undefined],
  ]);
  expect((await db.failure('ALTER TABLE alerts DROP COLUMN v')).code).toBe('2BP01');
  const shown = await db.value('SHOW CREATE SINK alerts');
  await db.query(`DROP SINK alerts; ${shown}`);
  expect([await db.value('SHOW CREATE SINK alerts'), await status('alerts', 'body_column')]).toEqual([shown, 'v']);

  await db.query('CREATE TABLE errors (host text)');
  await db.query(`CREATE DYNAMIC TABLE noisy TARGET_LAG = '1 hour' AS SELECT host, count(*) AS n,
    jsonb_build_object('text', host || ' has ' || count(*)) AS message FROM errors GROUP BY host HAVING count(*) > 1`);
  expect(
    (await db.failure("CREATE SINK noisy FROM noisy INTO WEBHOOK (CONNECTION => 'alerts', BODY => 'n')")).code,
  ).toBe('42804');
  await db.query("CREATE SINK noisy FROM noisy INTO WEBHOOK (CONNECTION => 'alerts', BODY => 'message')");
  const add = "INSERT INTO errors VALUES ('a')";
  for (const sql of [add, add, add, 'DELETE FROM errors', `${add}, ('a'), ('a'), ('a')`]) {
    await db.query(sql);
    await db.query('REFRESH DYNAMIC TABLE noisy');
  }
  await idle('noisy');
  expect(posted()).toEqual([2, 4].map((n) => [`{"text": "a has ${n}"}`, 'application/json', undefined]));
});

test('tries the same message again under the same id, no sooner than it is asked to', async () => {
  const hook = await create(
    'retried',
    ", ON_ERROR => 'continue'",
    `SIGNING_SECRET = '${SECRET}' TIMEOUT_IN_SECONDS = 1`,
  );
  const answers = [
    () => [429, '', { 'retry-after': '1' }],
    (response) => Boolean(response.destroy()) && false,
    () => false,
    () => [299],
    // A response that never ends is cut off, and counts by its status.
    (response) => Boolean(response.writeHead(200).write(Buffer.alloc(100_000))) && false,
  ];
  hook.answer = (_, response) => answers.shift()?.(response);
  await db.query('INSERT INTO retried (id) FROM range(3)');
  await failure('retried', 'it answered 429');
  await idle('retried');
  expect(hook.ids()).toEqual([0, 0, 0, 0, 1, 2]);
  expect(new Set(hook.requests.slice(0, 4).map(({ headers }) => headers['webhook-id'])).size).toBe(1);
  expect(hook.requests[1].at - hook.requests[0].at).toBeGreaterThanOrEqual(990);
});

test('keeps the pace of a receiver that limits its rate, and does not count that as failing', async () => {
  const hook = await create('paced');
  hook.answer = () => (hook.requests.length % 2 === 0 ? [429] : undefined);
  await db.query('INSERT INTO paced (id) FROM range(4)');
  await idle('paced');
  expect(hook.ids()).toEqual([0, 1, 1, 2, 2, 3, 3]);
  expect(server.child.output).not.toContain('connection paced');
});

test('loses no change to a fault of the endpoint, follows no redirect, and stops when told that it is gone', async () => {
  const [hook, elsewhere] = [await create('moved', ", ON_ERROR => 'continue'"), await receiver('elsewhere')];
  hook.answer = () => [307, '', { location: elsewhere.url }];
  await db.query('INSERT INTO moved (id) VALUES (1)');
  await failure('moved', 'Redirects are not followed');
  hook.answer = () => [401];
  await failure('moved', 'Check the SIGNING_SECRET');
  hook.answer = () => [410];
  const [remedy] = /ALTER SINK .* RESUME/.exec(await failure('moved', 'wants no more'));
  hook.answer = undefined;
  const tries = hook.requests.length;
  await db.query(remedy);
  await idle('moved');
  expect([hook.requests.length - tries, elsewhere.requests, await status('moved', 'rows_rejected')]).toEqual([
    1,
    [],
    '0',
  ]);
});

test('stops at a message that can never be accepted, or sets it aside', async () => {
  const hook = await create('picky');
  hook.answer = ({ body }) => (body.includes('private') ? [422, `no such value as private`] : undefined);
  await db.query("INSERT INTO picky VALUES (0, 'a'), (1, 'private'), (2, repeat('x', 1100000)), (3, 'b')");
  const error = await failure('picky');
  expect(error).toMatch(
    /key \{"id":1\} cannot be sent to the webhook of connection picky: it answered 422: no such value/,
  );
  await server.child.prints(/a row cannot be sent to the webhook of connection picky/);
  expect(server.child.output).not.toContain('private');
  await db.query(/ALTER SINK .* CONTINUE/.exec(error)[0]);
  await idle('picky');
  expect(hook.ids().filter((id) => id !== 1)).toEqual([0, 3]);
  expect(
    await db.rows(
      `SELECT source, reason, raw_text::json -> 'data' ->> 'id' FROM sys.rejects WHERE sink_name = 'public.picky' ORDER BY 3`,
    ),
  ).toEqual([
    ['picky', expect.stringContaining('422'), '1'],
    ['picky', expect.stringContaining('a request may have 1048576'), '2'],
  ]);
});

test("shows neither the URL's path nor the secret, though the receiver quotes them", async () => {
  const hook = await create('hushed');
  hook.answer = ({ path }) => [404, `Cannot POST ${path}, ${decodeURIComponent(path)} or hidden-token`];
  await db.query('INSERT INTO hushed (id) VALUES (1)');
  const shown = [await failure('hushed', 'it answered 404: Cannot POST ***')];
  await server.child.prints(/it answered 404/);
  await db.query(`ALTER CONNECTION hushed SET WEBHOOK_URL = 'http://127.0.0.1:${await freePort()}${PATH}'`);
  shown.push(await failure('hushed', 'ECONNREFUSED'));
  for (const sql of [
    'FROM sys.connections',
    'FROM sys.pipeline',
    'DESC CONNECTION hushed',
    'DESC SINK hushed',
    'SHOW CREATE SINK hushed',
  ])
    shown.push(await db.rows(sql));
  expect(JSON.stringify(shown) + server.child.output).not.toMatch(/hidden|whsec_/);
  await db.query('DROP SINK hushed');
});

test('refuses settings that it would misread or ignore, and says when requests go unsigned', async () => {
  const hook = await receiver('keyed', "API_KEY = 'sk-key'");
  for (const settings of [
    `WEBHOOK_URL = '${hook.url}' SIGNING_SECRET = 'hidden'`,
    `WEBHOOK_URL = '${hook.url}' SIGNING_SECRET = 'whsec_aGlkZGVu'`,
    "WEBHOOK_URL = 'http://user:hidden@127.0.0.1/'",
    "WEBHOOK_URL = 'file:///hidden'",
    `WEBHOOK_URL = '${hook.url}' MAX_RETRIES = 1`,
    `WEBHOOK_URL = '${hook.url}' BASE_URL = '${hook.url}'`,
  ])
    expect(await db.failure(`CREATE API CONNECTION bad TYPE HTTP ${settings}`)).toMatchObject({
      code: '22023',
      message: expect.not.stringContaining('hidden'),
    });
  expect((await db.failure(`ALTER CONNECTION keyed SET WEBHOOK_URL = '${hook.url}/other'`)).message).toContain(
    'API_KEY',
  );
  db.notices.length = 0;
  await db.query(`CREATE API CONNECTION based TYPE HTTP BASE_URL = '${hook.url}/events'; CREATE TABLE based (id int);
    CREATE SINK based FROM based INTO WEBHOOK (CONNECTION => 'based')`);
  expect(db.notices.map(({ message }) => message)).toEqual([
    expect.stringContaining('will not be signed'),
    expect.stringContaining('shows in sys.connections'),
  ]);
  await db.query('INSERT INTO based VALUES (1)');
  await idle('based');
  expect(hook.requests.map(({ path }) => path)).toEqual(['/events']);
  expect((await db.failure("CREATE SINK s FROM based INTO POSTGRES (CONNECTION => 'based', TABLE => 't')")).code).toBe(
    '42809',
  );
});

test('a receiver that drops the ids it has seen gets each change once and in order, through kills', async () => {
  const hook = await create('steady');
  await db.query("ALTER SINK steady SUSPEND; INSERT INTO steady SELECT range, repeat('x', 4000) FROM range(400)");
  await db.query("UPDATE steady SET v = 'y' WHERE id < 100");
  for (const [stallAt, signal] of [
    [150, 'SIGKILL'],
    [450, 'SIGTERM'],
  ]) {
    const seen = () => new Set(hook.requests.map(({ headers }) => headers['webhook-id'])).size;
    hook.answer = () => (seen() === stallAt ? false : undefined);
    await db.query('ALTER SINK steady RESUME');
    await until(() => seen() === stallAt);
    await server.child.stop(signal);
    hook.answer = () => [503];
    server = await server.restart();
    db = await server.connect();
  }
  hook.answer = undefined;
  await idle('steady');
  const once = new Map(hook.requests.map((each) => [each.headers['webhook-id'], verified(each)]));
  expect([...once.values()].map(({ type, data }) => `${type} ${data.id}`)).toEqual([
    ...range(400).map((id) => `row.inserted ${id}`),
    ...range(100).map((id) => `row.updated ${id}`),
  ]);
});
