import { readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { afterAll, beforeAll, describe, expect, onTestFinished, test } from 'vitest';
import { certificate } from '../support/certificates.mjs';
import { startKafka } from '../support/kafka.mjs';
import { kafkaPipes, withIds } from '../support/kafka-pipes.mjs';
import { API, startKafkaProxy } from '../support/kafka-proxy.mjs';
import { startPenstock } from '../support/penstock.mjs';
import { cleanUp } from '../support/processes.mjs';
import { available } from '../support/programs.mjs';

const MECHANISMS = ['PLAIN', 'SCRAM-SHA-256', 'SCRAM-SHA-512'];
/** Every password here contains it. */
const SECRET = 'hunter2';
/** Kafka's SCRAM takes only ASCII in a user's name. */
const ODD_USERS = { PLAIN: 'zoë=a,b', 'SCRAM-SHA-256': 'zoe=a,b', 'SCRAM-SHA-512': 'zoe=a,b' };
const ODD_PASSWORD = `${SECRET}=,é`;
const CAN_RUN = available('kafka', 'openssl');
let [secure, misnamed, client] = [];
let kafka;
let server;
let db;
let pipes;
/** The listener that takes only this mechanism. */
const only = (mechanism) => mechanism.replaceAll('-', '_');

beforeAll(async () => {
  [secure, misnamed, client] = ['IP:127.0.0.1', 'DNS:other.invalid', 'DNS:client.invalid'].map((name) =>
    certificate(name),
  );
  const users = {
    ann: SECRET,
    bob: SECRET,
    ...Object.fromEntries(Object.values(ODD_USERS).map((user) => [user, ODD_PASSWORD])),
  };
  const listeners = {
    ...Object.fromEntries(MECHANISMS.map((mechanism) => [only(mechanism), { mechanisms: [mechanism] }])),
    ANY: { mechanisms: MECHANISMS },
    TLS: { mechanisms: MECHANISMS, certificate: secure },
    MISNAMED: { certificate: misnamed },
    MUTUAL: { certificate: secure, clientAuthority: client.cert },
  };
  [kafka, server] = await Promise.all([startKafka({ listeners, users, acls: true }), startPenstock()]);
  db = await server.connect();
  pipes = kafkaPipes(db);
  for (const topic of ['t', 'rotated', 'secret']) await kafka.fill(topic, withIds(1));
  await kafka.allow('*', 'TOPIC', 't', 'READ');
  await kafka.allow('ann', 'TOPIC', 'secret', 'READ');
  return () => kafka.stop();
});
afterAll(cleanUp);

const listener = (name) => ({ address: kafka.addresses[name] });
async function proxied(options) {
  const proxy = await startKafkaProxy(kafka.addresses.ANY, options);
  onTestFinished(proxy.stop);
  return proxy;
}

const connection = (name, { address }, settings) =>
  `CREATE OR REPLACE STORAGE CONNECTION ${name} TYPE KAFKA BOOTSTRAP_SERVERS = ['${address}'] ${settings}`;
const sasl = (mechanism, { user = 'ann', password = SECRET, protocol = 'SASL_PLAINTEXT' } = {}) =>
  `SECURITY_PROTOCOL = '${protocol}' SASL_MECHANISM = '${mechanism}' SASL_USERNAME = '${user}' SASL_PASSWORD = '${password}'`;
const from = (name, topic = 't') => `${pipes.scan(topic, '', name)} USING JSON`;
const refusal = async (text) => {
  const error = await db.failure(text);
  expect(JSON.stringify({ ...error, message: error.message })).not.toContain(SECRET);
  return error;
};

describe.runIf(CAN_RUN)('SASL', () => {
  test.each(MECHANISMS)('%s admits the right password only', async (mechanism) => {
    const [broker, user, password] = [listener(only(mechanism)), ODD_USERS[mechanism], ODD_PASSWORD];
    await db.query(connection('c', broker, sasl(mechanism, { user, password })));
    expect(await pipes.ids(from('c'))).toEqual([1]);
    expect(await refusal(connection('c', broker, sasl(mechanism, { user })))).toMatchObject({
      code: '42501',
      message: expect.stringContaining(mechanism === 'PLAIN' ? 'Invalid username or password' : 'invalid credentials'),
    });
  });

  test('a wrong mechanism or protocol is named', async () => {
    const broker = listener(only('SCRAM-SHA-512'));
    expect((await refusal(connection('c', broker, sasl('PLAIN')))).message).toMatch(/mechanism/);
    expect((await refusal(connection('c', broker, ''))).hint).toContain('SECURITY_PROTOCOL');
    expect((await refusal(connection('c', broker, sasl('PLAIN', { protocol: 'SASL_SSL' })))).hint).toContain(
      'SECURITY_PROTOCOL',
    );
  });

  test('a broker that goes away during a login has not refused it', async () => {
    const broker = await proxied({ hangsUpOn: API.SASL_AUTHENTICATE });
    for (const mechanism of MECHANISMS)
      expect((await refusal(connection('c', broker, sasl(mechanism)))).code).toBe('08006');
  });

  test('revoked access stops a pipe, and a new password lets it go on from where it was', async () => {
    const broker = await proxied();
    await kafka.allow('bob', 'TOPIC', 'rotated', 'READ');
    await db.query(connection('rotated', broker, sasl('SCRAM-SHA-256', { user: 'bob' })));
    await pipes.create('rotated', { from: from('rotated', 'rotated') });
    await pipes.reaches('rotated', 1);
    await kafka.setPassword('bob', `new ${SECRET}`);
    broker.hangUp();
    await kafka.produce('rotated', withIds(2));
    expect(await pipes.becomes('rotated', 'STOPPED_ACCESS_DENIED')).toContain('ALTER CONNECTION');
    expect((await refusal(`ALTER CONNECTION rotated SET SASL_PASSWORD = 'wrong ${SECRET}'`)).code).toBe('42501');
    await db.query(`ALTER CONNECTION rotated SET SASL_PASSWORD = 'new ${SECRET}'`);
    await pipes.becomes('rotated', 'RUNNING');
    expect(await pipes.loaded('rotated')).toEqual([1, 2]);
    await kafka.revoke('bob', 'TOPIC', 'rotated', 'READ');
    expect(await pipes.becomes('rotated', 'STOPPED_ACCESS_DENIED')).toMatch(/authoriz/);
    await kafka.allow('bob', 'TOPIC', 'rotated', 'READ');
    await kafka.produce('rotated', withIds(3));
    await pipes.becomes('rotated', 'RUNNING');
    expect(await pipes.loaded('rotated')).toEqual([1, 2, 3]);
  });
});

describe.runIf(CAN_RUN)('TLS', () => {
  test('trusts the given authority, for the right host only', async () => {
    const broker = listener('TLS');
    const settings = sasl('SCRAM-SHA-512', { protocol: 'SASL_SSL' });
    await db.query(connection('c', broker, `${settings} SSL_CA = '${secure.cert}'`));
    expect(await pipes.ids(from('c'))).toEqual([1]);
    expect((await refusal(connection('c', broker, settings))).hint).toContain('SSL_CA');
    expect((await refusal(connection('c', broker, sasl('PLAIN')))).hint).toContain('SECURITY_PROTOCOL');
    const other = listener('MISNAMED');
    const error = await refusal(connection('c', other, `SECURITY_PROTOCOL = 'SSL' SSL_CA = '${misnamed.cert}'`));
    expect([error.message, error.hint]).toEqual([
      expect.stringContaining('does not match'),
      expect.stringContaining('BOOTSTRAP_SERVERS'),
    ]);
  });

  test('shows a client certificate', async () => {
    const broker = listener('MUTUAL');
    const settings = `SECURITY_PROTOCOL = 'SSL' SSL_CA = '${secure.cert}'`;
    await db.query(connection('c', broker, `${settings} SSL_CERTIFICATE = '${client.cert}' SSL_KEY = '${client.key}'`));
    expect(await pipes.ids(from('c'))).toEqual([1]);
    expect(JSON.stringify(await db.rows('DESC CONNECTION c'))).not.toContain('PRIVATE KEY');
    expect((await refusal(connection('c', broker, settings))).hint).toContain('SSL_CERTIFICATE');
    const mismatched = `${settings} SSL_CERTIFICATE = '${client.cert}' SSL_KEY = '${secure.key}'`;
    expect((await refusal(connection('c', broker, mismatched))).hint).toContain('SSL_KEY');
  });
});

test.runIf(CAN_RUN)('passwords reach no result, error, log or file, and still work after a restart', async () => {
  const broker = listener('ANY');
  const map = (password) =>
    `'kafka.security.protocol', 'SASL_PLAINTEXT', 'kafka.sasl.username', 'ann', 'kafka.sasl.password', ${password}`;
  const query = (password = `'${SECRET}'`) => `(SELECT parse_json(value::string)['id']::int AS id FROM
    read_kafka('${broker.address}', 'secret', '', '', '', '', '', '', 'raw', 'raw', 0, map(${map(password)})))`;
  await db.query(connection('named', broker, sasl('PLAIN')));
  await pipes.create('named', { from: from('named', 'secret') });
  await pipes.create('inline', { from: query(), properties: "RESET_KAFKA_GROUP_OFFSETS = 'earliest'" });
  await db.query(`ALTER PIPE inline AS COPY INTO inline FROM ${query(`$$${SECRET}$$`)}`);
  await db.query(`CREATE TABLE copied AS FROM ${query()}; COPY INTO copied FROM ${query()}`);
  expect(await pipes.loaded('inline')).toEqual([1]);
  for (const text of [
    `FROM ${query(`'wrong ${SECRET}'`)}`,
    `FROM ${query(`'a' '${SECRET}'`)}`,
    `SELECT nonsense FROM ${query()}`,
    `FROM ${query()} WHERE`,
    `CREATE VIEW v AS FROM ${query()}`,
    connection('c', broker, `SASL_PASSWORD = '${SECRET}'`),
    connection('c', broker, `SASL_PASWORD = '${SECRET}'`),
    connection('c', broker, `SASL_PASSWORD '${SECRET}' '${SECRET}'`),
    connection('c', broker, `SCHEMA_REGISTRY_URL = 'http://ann:${SECRET}@${broker.address}'`),
  ])
    await refusal(text);
  const views = ['connections', 'definitions', 'pipes', 'pipe_summary', 'tables', 'load_history', 'rejects'];
  const statements = [
    'SHOW PIPES',
    'SHOW CONNECTIONS',
    'DESC CONNECTION named',
    'DESC PIPE inline',
    'DESCRIBE PIPE inline',
    'SHOW CREATE PIPE inline',
  ];
  for (const text of [...statements, ...views.map((view) => `FROM sys.${view}`)])
    expect(JSON.stringify(await db.rows(text)), text).not.toContain(SECRET);
  expect(server.child.output + JSON.stringify(db.notices)).not.toContain(SECRET);
  await server.child.stop('SIGKILL');
  const files = readdirSync(server.dataDir, { recursive: true, withFileTypes: true }).filter((each) => each.isFile());
  expect(files.filter(({ parentPath, name }) => readFileSync(join(parentPath, name)).includes(SECRET))).toEqual([]);
  const after = kafkaPipes(await (await server.restart()).connect());
  await kafka.produce('secret', withIds(2));
  expect([await after.loaded('named'), await after.loaded('inline')]).toEqual([
    [1, 2],
    [1, 2],
  ]);
});
