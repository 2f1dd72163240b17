import { existsSync, readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { AssumeRoleCommand, STSClient } from '@aws-sdk/client-sts';
import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { serve, startIsolated, startProxy } from '../support/clouds.mjs';
import { cleanUp, freePort, until } from '../support/processes.mjs';
import { available } from '../support/programs.mjs';
import { startS3 } from '../support/services.mjs';
import { startAlibabaSts, startMns, startTencentSts } from '../support/stand-ins.mjs';

const ROLES = {
  S3: 'arn:aws:iam::111122223333:role/loader',
  OSS: 'acs:ram::1234:role/loader',
  COS: 'qcs::cam::uin/1234:roleName/loader',
};
const CALLER = { 'caller-id': { secret: 'caller-secret' } };

// MinIO checks signatures and tokens, so it stands behind all three kinds of store.
describe.runIf(available('minio'))('access to object stores', () => {
  let [server, db, s3, role, sts, keys] = [];
  /** Every error and status message that the tests have met. */
  const shown = [];

  beforeAll(async () => {
    s3 = await startS3();
    keys = `ACCESS_KEY_ID = '${s3.keyId}' SECRET_ACCESS_KEY = '${s3.secret}'`;
    const credentials = { accessKeyId: s3.keyId, secretAccessKey: s3.secret };
    const { Credentials: given } = await new STSClient({
      endpoint: s3.endpoint,
      region: 'us-east-1',
      credentials,
    }).send(new AssumeRoleCommand({ RoleArn: ROLES.S3, RoleSessionName: 'test' }));
    role = { id: given.AccessKeyId, secret: given.SecretAccessKey, token: given.SessionToken };
    const accounts = { ...CALLER, [s3.keyId]: { secret: s3.secret }, [role.id]: role };
    sts = { OSS: await startAlibabaSts(accounts, role), COS: await startTencentSts(accounts, role) };
    ({ server, db } = await startIsolated({
      AWS_ACCESS_KEY_ID: s3.keyId,
      AWS_SECRET_ACCESS_KEY: s3.secret,
      ALIBABA_CLOUD_ACCESS_KEY_ID: role.id,
      ALIBABA_CLOUD_ACCESS_KEY_SECRET: role.secret,
      ALIBABA_CLOUD_SECURITY_TOKEN: role.token,
      TENCENTCLOUD_SECRET_ID: role.id,
      TENCENTCLOUD_SECRET_KEY: role.secret,
      TENCENTCLOUD_SESSION_TOKEN: role.token,
    }));
    await s3.put('shared/1.csv', '1\n');
  });
  afterAll(cleanUp);

  async function source(name, type, settings, folder = 'shared') {
    const proxy = await startProxy(s3.endpoint);
    await db.query(`CREATE STORAGE CONNECTION ${name} TYPE ${type} ENDPOINT = '${proxy.endpoint}' ${settings};
      CREATE EXTERNAL VOLUME ${name} LOCATION '${type.toLowerCase()}://lake/${folder}/' USING CONNECTION ${name};
      CREATE TABLE ${name} (id int)`);
    return proxy;
  }
  const copy = (name) => `COPY INTO ${name} FROM VOLUME ${name} USING CSV`;
  const pipe = (name) => db.query(`CREATE PIPE ${name} BATCH_INTERVAL_IN_SECONDS = 0.1 AS ${copy(name)}`);
  const roleOf = (type) =>
    `ROLE_ARN = '${ROLES[type]}' EXTERNAL_ID = 'ours:(1)*' STS_ENDPOINT = '${(sts[type] ?? s3).endpoint}'`;
  const noted = (message) => shown.push(message) && message;
  async function refused(settings) {
    const { code, message, hint } = await db.failure(`CREATE STORAGE CONNECTION wrong ${settings}`);
    return noted(`${code} ${message} ${hint}`);
  }

  test.runIf(existsSync('/proc/self/environ'))('the server is told not to ask for instance credentials', () => {
    expect(readFileSync(`/proc/${server.child.process.pid}/environ`, 'utf8').split('\0')).toContain(
      'AWS_EC2_METADATA_DISABLED=true',
    );
  });

  describe.for(['S3', 'OSS', 'COS'])('%s', (type) => {
    const named = (what) => `${type.toLowerCase()}_${what}`;
    const caller = () => (type === 'S3' ? keys : "ACCESS_KEY = 'caller-id' SECRET_KEY = 'caller-secret'");
    const spelling = { S3: ['ACCESS_KEY_ID', 'SECRET_ACCESS_KEY'], OSS: ['ACCESS_ID', 'ACCESS_KEY'] }[type] ?? [
      'ACCESS_KEY',
      'SECRET_KEY',
    ];

    test.for(['keys', 'role', 'environment', 'environment_role'])('loads with its %s', async (way) => {
      const settings = {
        keys: `${spelling[0]} = '${s3.keyId}' ${spelling[1]} = '${s3.secret}'`,
        role: `${caller()} ${roleOf(type)}`,
        environment: '',
        environment_role: roleOf(type),
      }[way];
      const proxy = await source(named(way), type, settings);
      await db.query(copy(named(way)));
      expect(await db.ids(named(way))).toEqual([1]);
      const isTemporary = way.endsWith('role') || (way === 'environment' && type !== 'S3');
      expect([...new Set(proxy.requests.map(({ headers }) => 'x-amz-security-token' in headers))]).toEqual([
        isTemporary,
      ]);
      if (way.endsWith('role') && sts[type])
        expect(sts[type].grants.at(-1)).toMatchObject({ RoleArn: ROLES[type], ExternalId: 'ours:(1)*' });
    });

    test('a wrong connection names its cause', async () => {
      const at = `TYPE ${type} ENDPOINT = '${s3.endpoint}'`;
      const mistaken = (text) => text.replace(/secret[\w-]*'/, "mistaken-secret'");
      expect(await refused(`${at} ${mistaken(keys)}`)).toMatch(/^42501 could not connect .*signature.*Check the keys/);
      expect(await refused(`${at} ${keys.replace(s3.keyId, 'nobody')}`)).toMatch(/^42501 .*Key Id .*does not exist/);
      expect(await refused(`${at} ${keys} SESSION_TOKEN = 'mistaken-secret'`)).toMatch(/^42501 .*token/);
      expect(await refused(`${at} ${mistaken(caller())} ${roleOf(type)}`)).toMatch(/^42501 could not assume the role/);
      const closed = `http://127.0.0.1:${await freePort()}`;
      expect(await refused(`TYPE ${type} ENDPOINT = '${closed}' ${keys}`)).toMatch(/^08006 .*ECONNREFUSED/);
      expect(await refused(`${at} ${keys} ROLE_ARN = '${ROLES[type]}' STS_ENDPOINT = '${closed}'`)).toMatch(
        /^08006 could not assume the role .*ECONNREFUSED/,
      );
    });

    if (type === 'S3') return;
    test('a role is renewed, and a busy token service is told from a refusal', async () => {
      const [name, service] = [named('renewed'), sts[type]];
      const [busy, denied] =
        type === 'OSS' ? ['Throttling.User', 'NoPermission'] : ['RequestLimitExceeded', 'UnauthorizedOperation'];
      service.seconds = 60;
      await source(name, type, `${caller()} ${roleOf(type)}`);
      await pipe(name);
      await db.recorded(name, 1);
      for (const [error, status] of [
        [denied, 'STOPPED_ACCESS_DENIED'],
        [busy, 'UNHEALTHY'],
      ]) {
        service.error = error;
        expect(noted(await db.becomes(name, status))).toContain(`could not assume the role ${ROLES[type]}: ${error}`);
      }
      Object.assign(service, { error: undefined, seconds: 3600 });
      await db.becomes(name, 'RUNNING');
      const grants = service.grants.length;
      await db.query(`ALTER PIPE ${name} REFRESH; ALTER PIPE ${name} REFRESH`);
      expect([await db.ids(name), service.grants.length]).toEqual([[1], grants]);
      await db.query(`DROP PIPE ${name}`);
    });
  });

  test('an ENDPOINT that is some other web server is refused', async () => {
    for (const [status, page] of [
      [200, '<html><body>Welcome</body></html>'],
      [200, 'ok'],
      [404, 'no such page'],
    ]) {
      const endpoint = await serve((_, response) => response.writeHead(status).end(page));
      expect(await refused(`TYPE S3 ENDPOINT = '${endpoint}' ${keys}`)).toMatch(/could not connect .*not that of/);
    }
  });

  test('keys that may not list all buckets pass, and APP_ID ends the name of a COS bucket', async () => {
    const proxy = await startProxy(s3.endpoint);
    proxy.rule = ({ url }) => (url.startsWith('/lake') ? [404, 'NoSuchBucket'] : [403, 'AccessDenied']);
    await db.query(`CREATE STORAGE CONNECTION app TYPE COS ENDPOINT = '${proxy.endpoint}' APP_ID = '125' ${keys};
      CREATE EXTERNAL VOLUME app LOCATION 'cos://lake/' USING CONNECTION app`);
    expect((await db.failure('LIST VOLUME app')).message).toBe('could not list cos://lake/: NoSuchBucket');
    expect(proxy.requests.at(-1).url).toMatch(/^\/lake-125\//);
  });

  test('MNS is read with the keys of a role', async () => {
    const mns = await startMns({ [role.id]: role });
    const queue = mns.queue('arrivals');
    await source('queued', 'OSS', `${keys} ${roleOf('OSS')} QUEUE_ENDPOINT = '${mns.endpoint}'`);
    queue.announce('lake', 'shared/1.csv');
    await db.query(`CREATE PIPE queued ALICLOUD_MNS_QUEUE = 'arrivals' AS ${copy('queued')}`);
    await until(() => queue.messages.size === 0);
    expect(await db.ids('queued')).toEqual([1]);
    await db.query('DROP PIPE queued');
  });

  test('revoked keys stop a pipe, and new ones let it go on from where it was', async () => {
    const proxy = await source('rotated', 'S3', keys, 'rotated');
    await s3.put('rotated/1.csv', '1\n');
    await pipe('rotated');
    await db.recorded('rotated', 1);
    proxy.rule = ({ headers }) => headers.authorization.includes(s3.keyId) && [403, 'AccessDenied'];
    expect(noted(await db.becomes('rotated', 'STOPPED_ACCESS_DENIED'))).toContain('ALTER CONNECTION');
    await s3.put('rotated/2.csv', '2\n');
    const rotate = (secret) =>
      `ALTER CONNECTION rotated SET ACCESS_KEY_ID = '${role.id}' SECRET_ACCESS_KEY = '${secret}' SESSION_TOKEN = '${role.token}'`;
    expect(noted((await db.failure(rotate('mistaken-secret'))).message)).toContain('signature');
    await db.query(rotate(role.secret));
    await db.recorded('rotated', 2);
    await db.becomes('rotated', 'RUNNING');
    expect(await db.ids('rotated')).toEqual([1, 2]);
  });

  test('a refusal that quotes the request does not give away its token', async () => {
    const proxy = await source('quoted', 'S3', `${keys} ${roleOf('S3')}`);
    proxy.rule = ({ headers }) => [
      403,
      'SignatureDoesNotMatch',
      `Wrong signature.\n\nThe request should have been\nx-amz-security-token:${headers['x-amz-security-token']}`,
    ];
    expect((await db.failure('LIST VOLUME quoted')).message).toBe('could not list s3://lake/shared/: Wrong signature.');
  });

  test('no secret is in a result, an error, the log or the data directory', async () => {
    for (const query of ['SELECT * FROM sys.connections', 'DESC CONNECTION rotated', 'SELECT * FROM sys.pipes'])
      shown.push(JSON.stringify(await db.rows(query)));
    await server.child.stop();
    const files = readdirSync(server.dataDir, { recursive: true, withFileTypes: true }).filter((each) => each.isFile());
    const stored = files.map(({ parentPath, name }) => readFileSync(join(parentPath, name), 'latin1'));
    const all = [...shown, server.child.output, ...stored].join();
    const secrets = [s3.secret, role.secret, role.token, 'caller-secret', 'mistaken-secret'];
    expect(secrets.filter((secret) => all.includes(secret))).toEqual([]);
  });
});
