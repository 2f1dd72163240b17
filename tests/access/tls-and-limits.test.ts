// TLS, and the limits on connections.
import { once } from 'node:events';
import { connect } from 'node:net';
import { join } from 'node:path';
import { serialize } from 'pg-protocol/dist/serializer.js';
import { afterAll, expect, test } from 'vitest';
import { certificate } from '../support/certificates.mjs';
import { startPenstock } from '../support/penstock.mjs';
import { cleanUp, tempFolder, until } from '../support/processes.mjs';
import { available } from '../support/programs.mjs';

afterAll(cleanUp);

/** All that the server says to these bytes before it hangs up. */
async function lastWords(port, bytes) {
  const socket = connect(port, '127.0.0.1');
  let said = '';
  socket.on('data', (chunk) => (said += chunk)).write(bytes);
  await once(socket, 'close');
  return said;
}

test.runIf(available('openssl', 'psql'))('TLS serves a client that checks the certificate', async () => {
  const folder = tempFolder();
  const { cert } = certificate('IP:127.0.0.1', folder);
  const args = ['--tls-cert', join(folder, 'cert'), '--tls-key', join(folder, 'key')];
  const server = await startPenstock({ args, env: { PENSTOCK_PASSWORD: 'pw' } });
  const db = await server.connect({ password: 'pw', ssl: { ca: cert, host: '127.0.0.1' } });
  expect((await db.rows('SELECT * FROM range(200000)')).length).toBe(200_000);
  expect(
    await server.psql('\\conninfo', { PGPASSWORD: 'pw', PGSSLMODE: 'verify-full', PGSSLROOTCERT: args[1] }),
  ).toContain('TLSv1.3');
  const smuggled = Buffer.concat([serialize.requestSsl(), serialize.startup({ user: 'penstock' })]);
  expect(await lastWords(server.port, smuggled)).toContain('unencrypted data');
  await expect(startPenstock({ args: args.slice(0, 2) })).rejects.toThrow('must be given together');
  await expect(startPenstock({ args: [...args.slice(0, 3), args[1]] })).rejects.toThrow(
    'could not use the TLS certificate',
  );
});

test('beyond the limit on sessions only a superuser gets in, until one leaves', async () => {
  const server = await startPenstock({ args: ['--max-connections', '2'] });
  const admin = await server.connect();
  await admin.query('CREATE USER app');
  const first = await server.connect({ user: 'app' });
  await expect(server.connect({ user: 'app' })).rejects.toMatchObject({ code: '53300' });
  await (await server.connect()).end();
  await first.end();
  const next = await until(() => server.connect({ user: 'app' }).catch(() => false));
  expect(await next.value('SELECT current_user')).toBe('app');
});

test('a client that does not log in, or announces too large a message, is sent away', async () => {
  const [hasty, server] = await Promise.all([startPenstock({ args: ['--login-timeout', '0.3'] }), startPenstock()]);
  expect(await lastWords(hasty.port, '')).toContain('timed out waiting for the client to log in');
  const huge = Buffer.concat([serialize.startup({ user: 'penstock' }), Buffer.from('Q\x7f\0\0\0', 'latin1')]);
  expect(await lastWords(server.port, huge)).toContain('the limit is 268435456 bytes');
});
