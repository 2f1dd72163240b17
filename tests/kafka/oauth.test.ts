// Logins by bearer token. The broker takes unsigned JWTs on one listener, and checks AWS's signature on another.
import { execFileSync } from 'node:child_process';
import { readdirSync, readFileSync } from 'node:fs';
import { delimiter, join } from 'node:path';
import { text } from 'node:stream/consumers';
import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { serve, startIsolated } from '../support/clouds.mjs';
import { startKafka } from '../support/kafka.mjs';
import { kafkaPipes, withIds } from '../support/kafka-pipes.mjs';
import { startTampering } from '../support/kafka-tampering.mjs';
import { cleanUp, tempFolder, until } from '../support/processes.mjs';
import { available, environmentOf, findProgram } from '../support/programs.mjs';

afterAll(cleanUp);

const SECRET = 'hunter2 :+é';
const encoded = (object) => Buffer.from(JSON.stringify(object)).toString('base64url');
const jwt = (sub, seconds) => `${encoded({ alg: 'none' })}.${encoded({ sub, exp: Date.now() / 1000 + seconds })}.`;

/** An issuer of tokens at /token/, and AWS's STS at every other path. */
async function startIssuer() {
  const issuer = { seconds: 3600, grants: [] };
  const url = await serve(async (request, response) => {
    const form = Object.fromEntries(new URLSearchParams(await text(request)));
    if (request.url !== '/token/')
      return response.end(`<AssumeRoleResponse><AssumeRoleResult><Credentials>
        <AccessKeyId>ROLE</AccessKeyId><SecretAccessKey>ROLE-secret</SecretAccessKey><SessionToken>a/b+c</SessionToken>
        <Expiration>${new Date(Date.now() + 600_000).toISOString()}</Expiration>
        </Credentials></AssumeRoleResult></AssumeRoleResponse>`);
    const [id, secret] = atob(request.headers.authorization.slice('Basic '.length)).split(':').map(decodeURIComponent);
    if (secret !== SECRET)
      return response.writeHead(401).end(JSON.stringify({ error: 'invalid_client', error_description: secret }));
    issuer.grants.push({ id, ...form });
    response.end(JSON.stringify({ access_token: jwt(id, issuer.seconds), expires_in: issuer.seconds }));
  });
  return Object.assign(issuer, { url });
}

describe.runIf(available('kafka', 'javac'))('a bearer token', () => {
  let kafka;
  let issuer;
  let watched;
  let server;
  let db;
  let pipes;
  beforeAll(async () => {
    const [jars, classes] = [join(environmentOf('kafka'), '*'), tempFolder()];
    const source = join(import.meta.dirname, '../support', 'IamTokenValidator.java');
    execFileSync(findProgram('javac'), ['-proc:none', '-cp', jars, '-d', classes, source]);
    const mechanisms = ['OAUTHBEARER'];
    const listeners = {
      OAUTH: { mechanisms },
      BRIEF: { mechanisms, settings: { 'oauthbearer.connections.max.reauth.ms': 3000 } },
      IAM: { mechanisms, settings: { 'oauthbearer.sasl.server.callback.handler.class': 'IamTokenValidator' } },
    };
    [kafka, issuer, { server, db }] = await Promise.all([
      startKafka({ listeners, acls: true, jvm: ['-cp', [jars, classes].join(delimiter)] }),
      startIssuer(),
      startIsolated({ AWS_ACCESS_KEY_ID: 'SERVER', AWS_SECRET_ACCESS_KEY: 'SERVER-secret' }),
    ]);
    pipes = kafkaPipes(db);
    watched = await startTampering(kafka.addresses.BRIEF);
    kafka.addresses.WATCHED = watched.address;
    await kafka.fill('t', withIds(1));
    for (const user of ['ann', 'KEY', 'ROLE', 'SERVER']) await kafka.allow(user, 'TOPIC', 't', 'READ');
    return () => kafka.stop();
  });

  const connection = (name, listener, mechanism, settings) =>
    `CREATE OR REPLACE STORAGE CONNECTION ${name} TYPE KAFKA BOOTSTRAP_SERVERS = ['${kafka.addresses[listener]}']
      SECURITY_PROTOCOL = 'SASL_PLAINTEXT' SASL_MECHANISM = '${mechanism}' ${settings}`;
  const oauth = (name, settings, listener = 'OAUTH') => connection(name, listener, 'OAUTHBEARER', settings);
  const iam = (name, settings) => connection(name, 'IAM', 'AWS_MSK_IAM', `REGION = 'eu-west-1' ${settings}`);
  const fixed = (token) => `SASL_OAUTHBEARER_TOKEN = '${token}'`;
  const client = (secret = SECRET) => `SASL_OAUTHBEARER_TOKEN_ENDPOINT_URL = '${issuer.url}/token/'
    SASL_OAUTHBEARER_CLIENT_ID = 'ann' SASL_OAUTHBEARER_CLIENT_SECRET = '${secret}'`;
  const from = (name, topic = 't') => `${pipes.scan(topic, '', name)} USING JSON`;

  test('that is fixed logs in as its subject, until it expires', async () => {
    await db.query(oauth('c', fixed(jwt('ann', 3600))));
    expect(await pipes.ids(from('c'))).toEqual([1]);
    await db.query(oauth('c', fixed(jwt('eve', 3600))));
    expect(await db.failure(`FROM ${from('c')}`)).toMatchObject({
      code: '42501',
      message: expect.stringContaining('not authorized'),
    });
    const expired = await db.failure(oauth('c', fixed(jwt('ann', -60))));
    expect([expired.code, expired.message]).toEqual(['42501', expect.stringContaining('invalid_token')]);
  });

  test('is issued once for a connection, with its scope, and goes with its extensions', async () => {
    const more = "SASL_OAUTHBEARER_SCOPE = 'read write' SASL_OAUTHBEARER_EXTENSIONS = 'logicalCluster=lkc-1, pool=p-2'";
    await db.query(oauth('c', `${client()} ${more}`, 'WATCHED'));
    expect([await pipes.ids(from('c')), await pipes.ids(from('c'))]).toEqual([[1], [1]]);
    expect(issuer.grants).toEqual([{ id: 'ann', grant_type: 'client_credentials', scope: 'read write' }]);
    expect(String(watched.connections.splice(0))).toContain('\x01logicalCluster=lkc-1\x01pool=p-2\x01\x01');
    const wrong = await db.failure(oauth('c', client('hunter2')));
    expect([wrong.code, wrong.message]).toEqual(['42501', expect.stringContaining('invalid_client')]);
    expect(wrong.message).not.toContain('hunter2');
  });

  test('is renewed, and logs in again, under a pipe and a sink that never fail', async () => {
    issuer.seconds = 8;
    await kafka.createTopic('in');
    await kafka.createTopic('out', { configs: { 'max.message.bytes': 2000 } });
    await kafka.allow('ann', 'TOPIC', 'in', 'READ');
    // This user may not see the topic's limit, so the sink has to find it by halving.
    await kafka.allow('ann', 'TOPIC', 'out', 'WRITE');
    await db.query(oauth('brief', client(), 'WATCHED'));
    await pipes.create('relay', { columns: 'id int PRIMARY KEY', from: from('brief', 'in') });
    await db.query("CREATE SINK relay FROM relay INTO KAFKA (CONNECTION => 'brief', TOPIC => 'out')");
    const ids = [];
    for (const renewed = issuer.grants.length + 3; issuer.grants.length < renewed; ) {
      const more = Array.from({ length: 50 }, (_, i) => ids.length + i);
      await kafka.produce('in', withIds(...more));
      await pipes.reaches('relay', ids.push(...more));
    }
    await until(async () => (await db.value('SELECT state FROM sys.sinks')) === 'IDLE');
    expect((await kafka.read('out')).map(({ key }) => JSON.parse(key).id)).toEqual(ids);
    expect(server.child.output).not.toContain('job failed');
    const logins = watched.connections.map((sent) => sent.filter((request) => request.includes('auth=Bearer')).length);
    expect(Math.max(...logins)).toBeGreaterThan(2);
    await db.query('DROP TABLE relay CASCADE');
  });

  test('is signed for AWS with the given keys, a role, or the keys of the server', async () => {
    const keys = (secret) => `ACCESS_KEY_ID = 'KEY' SECRET_ACCESS_KEY = '${secret}'`;
    const role = `ROLE_ARN = 'arn:aws:iam::123456789012:role/reader' STS_ENDPOINT = '${issuer.url}'`;
    for (const settings of [keys('KEY-secret'), `${keys('only for STS')} ${role}`, '']) {
      await db.query(iam('aws', settings));
      expect(await pipes.ids(from('aws'))).toEqual([1]);
    }
    const wrong = await db.failure(iam('aws', keys('wrong')));
    expect([wrong.code, wrong.message]).toEqual(['42501', expect.stringContaining('invalid_token')]);
  });

  test('takes no setting that would have no effect, and lacks none', async () => {
    const cases = [
      [oauth('c', ''), 'TOKEN_ENDPOINT_URL is required with OAUTHBEARER'],
      [oauth('c', `${fixed('a')} ${client()}`), 'has no use with SASL_OAUTHBEARER_TOKEN'],
      [oauth('c', `${fixed('a')} SASL_OAUTHBEARER_SCOPE = 's'`), 'SCOPE has no use'],
      [oauth('c', `${fixed('a')} SASL_USERNAME = 'ann'`), 'SASL_USERNAME has no use with SASL_MECHANISM = OAUTHBEARER'],
      [oauth('c', `${fixed('a')} REGION = 'eu-west-1'`), 'REGION has no use'],
      [oauth('c', `${fixed('a')} SASL_OAUTHBEARER_EXTENSIONS = 'auth=x'`), 'must be pairs'],
      [oauth('c', fixed('Bearer a')), 'no spaces'],
      [connection('c', 'IAM', 'PLAIN', fixed('a')), 'has no use with SASL_MECHANISM = PLAIN'],
      [connection('c', 'IAM', 'AWS_MSK_IAM', ''), 'REGION is required'],
      [iam('c', fixed('a')), 'has no use with SASL_MECHANISM = AWS_MSK_IAM'],
      [iam('c', '').replace('SASL_PLAINTEXT', 'PLAINTEXT'), 'has no use with SECURITY_PROTOCOL = PLAINTEXT'],
    ];
    for (const [statement, message] of cases) expect((await db.failure(statement)).message).toContain(message);
  });

  test('and its secrets are sealed, and never follow a connection to a new address', async () => {
    const token = jwt('ann', 3600);
    await db.query(oauth('held', fixed(token)));
    await db.query(oauth('issued', client()));
    await db.query(iam('signed', "ACCESS_KEY_ID = 'KEY' SECRET_ACCESS_KEY = 'KEY-secret'"));
    const brokers = `BOOTSTRAP_SERVERS = ['${kafka.addresses.BRIEF}']`;
    for (const [name, change, secret] of [
      ['held', brokers, 'SASL_OAUTHBEARER_TOKEN'],
      ['issued', brokers, 'SASL_OAUTHBEARER_CLIENT_SECRET'],
      ['issued', `SASL_OAUTHBEARER_TOKEN_ENDPOINT_URL = '${issuer.url}/other'`, 'SASL_OAUTHBEARER_CLIENT_SECRET'],
      ['signed', brokers, 'SECRET_ACCESS_KEY'],
    ])
      expect((await db.failure(`ALTER CONNECTION ${name} SET ${change}`)).message).toContain(`${secret} to be given`);
    const shown = JSON.stringify(await db.rows('FROM sys.connections'));
    expect(shown).toContain(`${issuer.url}/token/`);
    const files = readdirSync(server.dataDir, { withFileTypes: true }).filter((each) => each.isFile());
    const stored = files.map(({ name }) => readFileSync(join(server.dataDir, name), 'latin1'));
    for (const secret of [token, 'hunter2', 'KEY-secret'])
      expect([shown, server.child.output, ...stored].some((each) => each.includes(secret))).toBe(false);
  });
});
