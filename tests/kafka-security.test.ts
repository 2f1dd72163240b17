import { readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { startBroker } from './support/broker.mjs';
import { certificate } from './support/certificates.mjs';
import { kafkaPipes, withIds } from './support/kafka-pipes.mjs';
import { startPenstock } from './support/penstock.mjs';
import { cleanUp } from './support/processes.mjs';
import { available } from './support/programs.mjs';

const MECHANISMS = ['PLAIN', 'SCRAM-SHA-256', 'SCRAM-SHA-512'];
/** Every password here contains it. */
const SECRET = 'hunter2';
const SASL_AUTHENTICATE = 36;
const brokers = [];
let server;
let db;
let pipes;
beforeAll(async () => {
  server = await startPenstock();
  db = await server.connect();
  pipes = kafkaPipes(db);
});
afterAll(() => {
  for (const broker of brokers) broker.stop();
  return cleanUp();
});

async function guarded(options) {
  const broker = await startBroker(options);
  brokers.push(broker);
  broker.passwords.set('ann', SECRET);
  return Object.assign(broker, { log: broker.create('t')[0].write(withIds(1)) });
}

const connection = (name, { address }, settings) =>
  `CREATE OR REPLACE STORAGE CONNECTION ${name} TYPE KAFKA BOOTSTRAP_SERVERS = ['${address}'] ${settings}`;
const sasl = (mechanism, { user = 'ann', password = SECRET, protocol = 'SASL_PLAINTEXT' } = {}) =>
  `SECURITY_PROTOCOL = '${protocol}' SASL_MECHANISM = '${mechanism}' SASL_USERNAME = '${user}' SASL_PASSWORD = '${password}'`;
const from = (name) => `${pipes.scan('t', '', name)} USING JSON`;
const refusal = async (text) => {
  const error = await db.failure(text);
  expect(JSON.stringify({ ...error, message: error.message })).not.toContain(SECRET);
  return error;
};

describe('SASL', () => {
  test.each(MECHANISMS)('%s admits the right password only', async (mechanism) => {
    const broker = await guarded({ mechanisms: [mechanism] });
    const [user, password] = ['zoë=a,b', `${SECRET}=,é`];
    broker.passwords.set(user, password);
    await db.query(connection('c', broker, sasl(mechanism, { user, password })));
    expect(await pipes.ids(from('c'))).toEqual([1]);
    expect(await refusal(connection('c', broker, sasl(mechanism, { user })))).toMatchObject({
      code: '42501',
      message: expect.stringContaining('Invalid username or password'),
    });
  });

  test('a wrong mechanism or protocol is named', async () => {
    const broker = await guarded({ mechanisms: ['SCRAM-SHA-512'] });
    expect((await refusal(connection('c', broker, sasl('PLAIN')))).message).toMatch(/mechanism/);
    expect((await refusal(connection('c', broker, ''))).hint).toContain('SECURITY_PROTOCOL');
    expect((await refusal(connection('c', broker, sasl('PLAIN', { protocol: 'SASL_SSL' })))).hint).toContain(
      'SECURITY_PROTOCOL',
    );
  });

  test('a broker that goes away during a login has not refused it', async () => {
    const broker = await guarded({ mechanisms: MECHANISMS });
    broker.hangsUpOn = SASL_AUTHENTICATE;
    for (const mechanism of MECHANISMS)
      expect((await refusal(connection('c', broker, sasl(mechanism)))).code).toBe('08006');
  });

  test('revoked access stops a pipe, and a new password lets it go on from where it was', async () => {
    const broker = await guarded({ mechanisms: MECHANISMS });
    await db.query(connection('rotated', broker, sasl('SCRAM-SHA-256')));
    await pipes.create('rotated', { from: from('rotated') });
    await pipes.reaches('rotated', 1);
    broker.passwords.set('ann', `new ${SECRET}`);
    broker.hangUp();
    broker.log.write(withIds(2));
    expect(await pipes.becomes('rotated', 'STOPPED_ACCESS_DENIED')).toContain('ALTER CONNECTION');
    expect((await refusal(`ALTER CONNECTION rotated SET SASL_PASSWORD = 'wrong ${SECRET}'`)).code).toBe('42501');
    await db.query(`ALTER CONNECTION rotated SET SASL_PASSWORD = 'new ${SECRET}'`);
    await pipes.becomes('rotated', 'RUNNING');
    expect(await pipes.loaded('rotated')).toEqual([1, 2]);
    broker.denied.add('t');
    expect(await pipes.becomes('rotated', 'STOPPED_ACCESS_DENIED')).toMatch(/authoriz/);
    broker.denied.clear();
    broker.log.write(withIds(3));
    await pipes.becomes('rotated', 'RUNNING');
    expect(await pipes.loaded('rotated')).toEqual([1, 2, 3]);
  });
});

describe.runIf(available('openssl'))('TLS', () => {
  test('trusts the given authority, for the right host only', async () => {
    const [secure, misnamed] = [certificate('IP:127.0.0.1'), certificate('DNS:other.invalid')];
    const broker = await guarded({ secure, mechanisms: MECHANISMS });
    const settings = sasl('SCRAM-SHA-512', { protocol: 'SASL_SSL' });
    await db.query(connection('c', broker, `${settings} SSL_CA = '${secure.cert}'`));
    expect(await pipes.ids(from('c'))).toEqual([1]);
    expect((await refusal(connection('c', broker, settings))).hint).toContain('SSL_CA');
    expect((await refusal(connection('c', broker, sasl('PLAIN')))).hint).toContain('SECURITY_PROTOCOL');
    const other = await guarded({ secure: misnamed });
    const error = await refusal(connection('c', other, `SECURITY_PROTOCOL = 'SSL' SSL_CA = '${misnamed.cert}'`));
    expect([error.message, error.hint]).toEqual([
      expect.stringContaining('does not match'),
      expect.stringContaining('BOOTSTRAP_SERVERS'),
    ]);
  });

  test('shows a client certificate', async () => {
    const [secure, client] = [certificate('IP:127.0.0.1'), certificate('DNS:client.invalid')];
    const broker = await guarded({ secure: { ...secure, requestCert: true, ca: client.cert } });
    const settings = `SECURITY_PROTOCOL = 'SSL' SSL_CA = '${secure.cert}'`;
    await db.query(connection('c', broker, `${settings} SSL_CERTIFICATE = '${client.cert}' SSL_KEY = '${client.key}'`));
    expect(await pipes.ids(from('c'))).toEqual([1]);
    expect(JSON.stringify(await db.rows('DESC CONNECTION c'))).not.toContain('PRIVATE KEY');
    expect((await refusal(connection('c', broker, settings))).hint).toContain('SSL_CERTIFICATE');
    const mismatched = `${settings} SSL_CERTIFICATE = '${client.cert}' SSL_KEY = '${secure.key}'`;
    expect((await refusal(connection('c', broker, mismatched))).hint).toContain('SSL_KEY');
  });
});

test('passwords reach no result, error, log or file, and still work after a restart', async () => {
  const broker = await guarded({ mechanisms: MECHANISMS });
  const map = (password) =>
    `'kafka.security.protocol', 'SASL_PLAINTEXT', 'kafka.sasl.username', 'ann', 'kafka.sasl.password', ${password}`;
  const query = (password = `'${SECRET}'`) => `(SELECT parse_json(value::string)['id']::int AS id FROM
    read_kafka('${broker.address}', 't', '', '', '', '', '', '', 'raw', 'raw', 0, map(${map(password)})))`;
  await db.query(connection('named', broker, sasl('PLAIN')));
  await pipes.create('named', { from: from('named') });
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
  broker.log.write(withIds(2));
  expect([await after.loaded('named'), await after.loaded('inline')]).toEqual([
    [1, 2],
    [1, 2],
  ]);
});
