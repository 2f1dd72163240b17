import { get } from 'node:http';
import { join } from 'node:path';
import { afterAll, describe, expect, test } from 'vitest';
import { certificate } from '../support/certificates.mjs';
import { startPyiceberg } from '../support/iceberg.mjs';
import { startPenstock } from '../support/penstock.mjs';
import { cleanUp, tempFolder } from '../support/processes.mjs';
import { available } from '../support/programs.mjs';

afterAll(cleanUp);
const TABLES = `CREATE SCHEMA hidden; CREATE TABLE hidden.t USING ICEBERG AS SELECT 1 AS id; CREATE TABLE native (id int);
  CREATE TABLE granted USING ICEBERG AS SELECT 2 AS id; CREATE TABLE "a/b c" USING ICEBERG AS SELECT 3 AS id;
  CREATE ROLE ann LOGIN PASSWORD 'first'; GRANT SELECT ON granted TO ann; GRANT INSERT ON "a/b c" TO ann`;

describe.runIf(available('pyiceberg', 'openssl'))('with a password and TLS', () => {
  test('pyiceberg logs in as a role, and sees what that role may', async () => {
    const folder = tempFolder();
    const { cert } = certificate('IP:127.0.0.1', folder);
    const server = await startPenstock({
      args: ['--tls-cert', join(folder, 'cert'), '--tls-key', join(folder, 'key')],
      env: { PENSTOCK_PASSWORD: 'sesame' },
    });
    const db = await server.connect({ password: 'sesame', ssl: { ca: cert, checkServerIdentity: () => undefined } });
    await db.query(TABLES);
    const reader = startPyiceberg({}, { REQUESTS_CA_BUNDLE: join(folder, 'cert') });
    const as = (credential) => ({ catalog: { credential } });
    expect(server.http).toMatch(/^https:/);
    await expect(reader.ask(server)).rejects.toThrow(/Unauthorized/);
    await expect(reader.ask(server, as('ann:wrong'))).rejects.toThrow(/password authentication failed/);
    expect((await reader.ask(server, as('penstock:sesame'))).tables.sort()).toEqual([
      'hidden.t',
      'public.a/b c',
      'public.granted',
    ]);
    expect((await reader.ask(server, as('ann:first'))).tables.sort()).toEqual(['public.a/b c', 'public.granted']);
    await reader.agrees(server, db, 'granted', as('ann:first'));
    await expect(reader.read(server, db, 'hidden.t', as('ann:first'))).rejects.toThrow(/NoSuch/);
    await expect(reader.read(server, db, 'a/b c', as('ann:first'))).rejects.toThrow(/Forbidden/);
  });
});

test('a token ends with its password, and nothing can be written', async () => {
  const server = await startPenstock({ env: { PENSTOCK_PASSWORD: 'sesame' } });
  const db = await server.connect({ password: 'sesame' });
  await db.query(TABLES);
  const body = new URLSearchParams({ grant_type: 'client_credentials', client_id: 'ann', client_secret: 'first' });
  const { access_token: token } = await (
    await fetch(`${server.http}/iceberg/v1/oauth/tokens`, { method: 'POST', body })
  ).json();
  const status = async (path, method = 'GET', authorization = `Bearer ${token}`) =>
    (await fetch(`${server.http}/iceberg/v1/namespaces/${path}`, { method, headers: { authorization } })).status;
  const table = 'public/tables/granted';
  expect([
    await status(table),
    await status(table, 'HEAD'),
    await status(table, 'GET', `Basic ${btoa('ann:first')}`),
  ]).toEqual([200, 204, 200]);
  expect([await status(table, 'DELETE'), await status(table, 'POST'), await status('public/tables', 'POST')]).toEqual([
    403, 403, 403,
  ]);
  expect([await status('public/tables/native'), await status('%zz'), await status(table, 'GET', 'Bearer abc')]).toEqual(
    [404, 400, 401],
  );
  const missing = async (path) =>
    (
      await (
        await fetch(`${server.http}/iceberg/v1/namespaces/${path}`, { headers: { authorization: `Bearer ${token}` } })
      ).json()
    ).error.type;
  expect([await missing('public%1Fgranted/tables/snapshots'), await missing('none/tables')]).toEqual([
    'NoSuchTableException',
    'NoSuchNamespaceException',
  ]);
  await db.query("ALTER ROLE ann PASSWORD 'second'");
  expect(await status(table)).toBe(401);
});

test("with no password, another site's page gets nothing", async () => {
  const server = await startPenstock();
  const status = (headers) =>
    new Promise((resolve) =>
      get(`${server.http}/iceberg/v1/namespaces`, { headers }, (reply) => resolve(reply.resume().statusCode)),
    );
  expect([await status({}), await status({ origin: server.http })]).toEqual([200, 200]);
  for (const headers of [{ host: 'rebound.example' }, { origin: 'http://elsewhere.example' }, { origin: 'null' }])
    expect(await status(headers)).toBe(403);
});
