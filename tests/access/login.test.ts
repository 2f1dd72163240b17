// Passwords beyond ASCII, and TLS that starts without a request for it.
import { createHash, createHmac, pbkdf2Sync } from 'node:crypto';
import { once } from 'node:events';
import { get } from 'node:https';
import { join } from 'node:path';
import { text } from 'node:stream/consumers';
import { connect as connectTls } from 'node:tls';
import { serialize } from 'pg-protocol/dist/serializer.js';
import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { certificate } from '../support/certificates.mjs';
import { startPenstock } from '../support/penstock.mjs';
import { cleanUp, tempFolder } from '../support/processes.mjs';
import { available } from '../support/programs.mjs';

describe.runIf(available('openssl', 'psql'))('logging in', () => {
  let [server, db, ssl] = [];
  beforeAll(async () => {
    const folder = tempFolder();
    ssl = { ca: certificate('IP:127.0.0.1', folder).cert, host: '127.0.0.1' };
    server = await startPenstock({ args: ['--tls-cert', join(folder, 'cert'), '--tls-key', join(folder, 'key')] });
    db = await server.connect();
    await db.query("CREATE USER ann PASSWORD 'first'");
  });
  afterAll(cleanUp);

  const withPsql = (password) =>
    server.psql('\\connect - ann\nSELECT current_user', { PGPASSWORD: password }).then(
      (output) => output.endsWith('ann'),
      () => false,
    );
  async function withHttp(password) {
    const authorization = `Basic ${Buffer.from(`ann:${password}`).toString('base64')}`;
    const request = get(`${server.http}/iceberg/v1/config`, { ...ssl, headers: { authorization } });
    return (await once(request, 'response'))[0].resume().statusCode === 200;
  }

  test.for([
    ['a soft hyphen', 'pass\u00adword'],
    ['a variation selector', 'love\u2764\ufe0f'],
    ['a ligature and an odd space', '\ufb01ne\u1680day'],
    ['an emoji, which SASLprep refuses', '\ufb01ne\u00ad\u{1f600}'],
    ['both directions of writing', '\ufb01\u05d0'],
    ['nothing left after SASLprep', '\u00ad'],
  ])('psql and HTTP take a password with %s', async ([, password]) => {
    await db.query(`ALTER ROLE ann PASSWORD '${password}'`);
    expect([await withPsql(password), await withHttp(password)]).toEqual([true, true]);
    expect([await withPsql(`${password}x`), await withHttp(`${password}x`)]).toEqual([false, false]);
  });

  test("a stored verifier of a password's NFKC form still admits that password over HTTP", async () => {
    const [password, salt] = ['\ufb01ne\u00adday', Buffer.from('salt')];
    const salted = pbkdf2Sync(password.normalize('NFKC'), salt, 4096, 32, 'sha256');
    const key = (name) => createHmac('sha256', salted).update(name).digest();
    const keys = `${createHash('sha256').update(key('Client Key')).digest('base64')}:${key('Server Key').toString('base64')}`;
    await db.query(`ALTER ROLE ann PASSWORD 'SCRAM-SHA-256$4096:${salt.toString('base64')}$${keys}'`);
    expect(await withHttp(password)).toBe(true);
  });

  test('a client may begin with the TLS handshake, if it names the protocol', async () => {
    await db.query("ALTER ROLE ann PASSWORD 'direct'");
    const direct = await server.connect({ user: 'ann', password: 'direct', ssl, sslnegotiation: 'direct' });
    expect([direct.connection.stream.alpnProtocol, (await direct.rows('FROM range(100000)')).length]).toEqual([
      'postgresql',
      100_000,
    ]);
    const unnamed = connectTls({ ...ssl, port: server.port });
    unnamed.write(serialize.startup({ user: 'penstock' }));
    expect(await text(unnamed)).toContain('must ask for the ALPN protocol');
    const [error] = await once(connectTls({ ...ssl, port: server.port, ALPNProtocols: ['h2'] }), 'error');
    expect(error.message).toMatch(/no application protocol/);
  });
});
