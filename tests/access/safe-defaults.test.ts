// What a server with no further settings keeps from other users of the machine, from the network, and out of its log.
import { readFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { afterAll, describe, expect, test } from 'vitest';
import { certificate } from '../support/certificates.mjs';
import { startPenstock } from '../support/penstock.mjs';
import { cleanUp, launch, tempFolder, until } from '../support/processes.mjs';
import { available, findProgram } from '../support/programs.mjs';

const IS_LINUX = process.platform === 'linux';
const NOBODY = 65_534;
const PASSWORD = { PENSTOCK_PASSWORD: 'sesame' };
const JSON_TYPE = { 'content-type': 'application/json' };

afterAll(cleanUp);

// Only root can start a client as another system user.
describe.runIf(IS_LINUX && process.geteuid() === 0 && available('psql'))('with no password set', () => {
  async function asNobody(command, args, env) {
    const child = launch(command, args, { uid: NOBODY, gid: NOBODY, cwd: tmpdir(), env: { HOME: tmpdir(), ...env } });
    await child.exited;
    return child.output.trim();
  }
  const psql = (host, port, user, PGPASSWORD = '') =>
    asNobody(
      findProgram('psql'),
      ['-XAtwc', 'SELECT current_user', `host=${host} port=${port} user=${user} dbname=penstock`],
      { PGPASSWORD },
    );
  const status = (url, init = {}) =>
    asNobody(process.execPath, [
      '-e',
      `fetch(...${JSON.stringify([url, init])}).then((r) => process.stdout.write(String(r.status)))`,
    ]);

  test('another system user gets in only as a role that has a password', async () => {
    const server = await startPenstock();
    const { http, port } = server;
    await (await server.connect()).query("CREATE USER open; CREATE USER keyed PASSWORD 'k'");
    for (const [host, user] of [
      ['127.0.0.1', 'penstock'],
      ['127.0.0.1', 'open'],
      ['::ffff:127.0.0.1', 'penstock'],
    ])
      expect(await psql(host, port, user)).toContain(`peer authentication failed for user "${user}"`);
    expect(await psql('127.0.0.1', port, 'keyed', 'k')).toBe('keyed');
    expect(await (await server.connect({ host: '::ffff:127.0.0.1' })).value('SELECT current_user')).toBe('penstock');

    const basic = (login) => ({ headers: { authorization: `Basic ${btoa(login)}` } });
    const post = { method: 'POST', headers: JSON_TYPE, body: '{"sql": "SELECT 1"}' };
    for (const [path, init] of [
      ['/api/sql', post],
      ['/api/token', post],
      ['/metrics'],
      ['/metrics', basic('penstock:anything')],
      ['/iceberg/v1/config', basic('open:')],
      ['/iceberg/v1/oauth/tokens', { method: 'POST', body: 'client_id=penstock&client_secret=x' }],
    ])
      expect([path, await status(http + path, init), (await fetch(http + path, init)).status]).toEqual([
        path,
        '401',
        200,
      ]);
    expect([await status(`${http}/healthz`), await status(`${http}/metrics`, basic('keyed:k'))]).toEqual([
      '200',
      '200',
    ]);
  });

  test.runIf(IS_LINUX && /^0{31}1 /m.test(readFileSync('/proc/net/if_inet6', 'latin1')))(
    'the same holds over IPv6',
    async () => {
      const server = await startPenstock({ args: ['--host', '::1'] });
      expect(await (await server.connect({ host: '::1' })).value('SELECT 1')).toBe('1');
      expect(await psql('::1', server.port, 'penstock')).toContain('peer authentication failed');
    },
  );

  test('a client that hangs up straight after its request is not taken for root', async () => {
    const server = await startPenstock();
    const { port } = new URL(server.http);
    const body = '{"sql": "CREATE TABLE left_behind (n int)"}';
    const request = `POST /api/sql HTTP/1.1\r\nHost: 127.0.0.1\r\nContent-Type: application/json\r\nContent-Length: ${body.length}\r\n\r\n${body}`;
    const script = `const s = net.connect(${port}, '127.0.0.1'); s.write(${JSON.stringify(request)}, () => process.exit())`;
    expect(await asNobody(process.execPath, ['-e', script])).toBe('');
    expect(await (await server.connect()).value('SELECT count(*) FROM sys.tables')).toBe('0');
  });
});

test.runIf(IS_LINUX && available('openssl'))(
  'HTTP leaves loopback only with a certificate or --http-host',
  async () => {
    const folder = tempFolder();
    certificate('IP:127.0.0.1', folder);
    async function isOnEveryAddress(...more) {
      const server = await startPenstock({ args: ['--host', '0.0.0.0', ...more], env: PASSWORD });
      const port = Number(new URL(server.http).port).toString(16).toUpperCase().padStart(4, '0');
      const [, address] = new RegExp(`(\\w{8}):${port} 0{8}:0000 0A`).exec(readFileSync('/proc/net/tcp', 'latin1'));
      await server.child.stop();
      return address === '00000000';
    }
    expect(await isOnEveryAddress()).toBe(false);
    expect(await isOnEveryAddress('--http-host', '0.0.0.0')).toBe(true);
    expect(await isOnEveryAddress('--tls-cert', join(folder, 'cert'), '--tls-key', join(folder, 'key'))).toBe(true);
    await expect(startPenstock({ args: ['--http-host', '0.0.0.0'] })).rejects.toThrow('without a password');
  },
);

test('logging out ends every token of that login and no other, across a restart too', async () => {
  let server = await startPenstock({ env: PASSWORD });
  const post = (path, authorization) =>
    fetch(`${server.http}/api/${path}`, {
      method: 'POST',
      headers: { ...JSON_TYPE, authorization },
      body: '{"sql": "SELECT 1"}',
    });
  const issue = async (by) => `Bearer ${(await (await post('token', by)).json()).token}`;
  const [first, other] = [
    await issue(`Basic ${btoa('penstock:sesame')}`),
    await issue(`Basic ${btoa('penstock:sesame')}`),
  ];
  const renewed = await issue(first);
  const statuses = () => Promise.all([first, renewed, other].map(async (token) => (await post('sql', token)).status));
  expect(await statuses()).toEqual([200, 200, 200]);
  await post('logout', renewed);
  expect(await statuses()).toEqual([401, 401, 200]);
  server = await server.restart('SIGKILL');
  expect(await statuses()).toEqual([401, 401, 200]);
  expect((await post('token', first)).status).toBe(401);
});

test("a failed job's log line names the job and the condition, and no value", async () => {
  const server = await startPenstock({ args: ['--log-level', 'debug'] });
  const db = await server.connect();
  const inbox = server.folder('inbox');
  inbox.put('1.csv', 'n\nclassified\n');
  await db.query(`CREATE TABLE raw (v text); CREATE TABLE keyed (v text PRIMARY KEY); INSERT INTO keyed VALUES ('classified');
    CREATE TABLE numbers (n int); CREATE EXTERNAL VOLUME inbox LOCATION '${inbox.url}';
    CREATE TABLE STREAM news ON TABLE raw;
    CREATE TASK copier WHEN SYSTEM$STREAM_HAS_DATA('news') AS INSERT INTO keyed SELECT v FROM news;
    CREATE PIPE loader AS COPY INTO numbers FROM VOLUME inbox USING CSV ON_ERROR = ABORT`);
  await db.query("CREATE DYNAMIC TABLE parsed TARGET_LAG = '200 milliseconds' AS SELECT v::int AS n FROM raw");
  await db.query("INSERT INTO raw VALUES ('classified')");
  for (const name of ['copier', 'loader', 'parsed']) {
    await server.child.prints(new RegExp(`"job":"[\\w ]+ public.${name}","err":\\{"code":"2[23]\\w+","condition"`));
    expect(await until(() => db.value('SELECT cause FROM sys.pipeline WHERE name = $1', [name]))).toContain(
      'classified',
    );
  }
  expect(server.child.output).not.toContain('classified');
});

test('a job that lacks a privilege or a folder says so in the log, without the path', async () => {
  const server = await startPenstock({ args: ['--log-level', 'info'] });
  const db = await server.connect();
  const inbox = server.folder('classified');
  await db.query(`CREATE USER etl; CREATE TABLE raw (v text); CREATE EXTERNAL VOLUME inbox LOCATION '${inbox.url}';
    CREATE TASK counter SCHEDULE = '1 second' AS SELECT count(*) FROM raw; ALTER TASK counter OWNER TO etl`);
  await server.child.prints(/"message":"permission denied for table raw. Role etl needs SELECT/);
  await db.query(
    "CREATE TASK loader SCHEDULE = '1 second' AS COPY INTO raw FROM VOLUME inbox USING CSV FILES ('gone.csv')",
  );
  await server.child.prints(/"message":"there is no file file:\/\/\/\.\.\."/);
  expect(server.child.output).not.toContain('classified');
});
