// S3 and PostgreSQL on loopback.
import { execFileSync } from 'node:child_process';
import { chownSync } from 'node:fs';
import { join } from 'node:path';
import { CreateBucketCommand, ListObjectsV2Command, PutObjectCommand, S3Client } from '@aws-sdk/client-s3';
import { connect } from './penstock.mjs';
import { freePort, launch, tempFolder, until } from './processes.mjs';
import { findProgram } from './programs.mjs';

export async function startS3() {
  const [keyId, secret] = ['test-key-id', 'test-secret-value'];
  const port = await freePort();
  const endpoint = `http://127.0.0.1:${port}`;
  const env = {
    MINIO_ROOT_USER: keyId,
    MINIO_ROOT_PASSWORD: secret,
    MINIO_UPDATE: 'off',
    MINIO_BROWSER: 'off',
    MINIO_CALLHOME_ENABLE: 'off',
  };
  const child = launch(
    findProgram('minio'),
    ['server', '--address', `127.0.0.1:${port}`, '--certs-dir', tempFolder(), tempFolder()],
    { env },
  );
  const client = new S3Client({
    endpoint,
    region: 'us-east-1',
    forcePathStyle: true,
    credentials: { accessKeyId: keyId, secretAccessKey: secret },
  });
  const Bucket = 'lake';
  await until(() => client.send(new CreateBucketCommand({ Bucket })).catch(() => false), 'the S3 server');
  return {
    endpoint,
    keyId,
    secret,
    connection: `TYPE S3 ENDPOINT = '${endpoint}' ACCESS_KEY_ID = '${keyId}' SECRET_ACCESS_KEY = '${secret}'`,
    put: (Key, body) => client.send(new PutObjectCommand({ Bucket, Key, Body: Buffer.from(body) })),
    keys: async (Prefix) =>
      ((await client.send(new ListObjectsV2Command({ Bucket, Prefix }))).Contents ?? []).map((object) => object.Key),
    stop: () => child.stop('SIGKILL'),
  };
}

/** PostgreSQL refuses to run as root, so under root it runs as nobody. `settings` are such as `wal_level=logical`. */
export async function startPostgres(...settings) {
  const [folder, port] = [tempFolder(), await freePort()];
  const as = { cwd: folder, ...(process.getuid() === 0 && { uid: 65534, gid: 65534 }) };
  if (as.uid) chownSync(folder, as.uid, as.gid);
  const data = join(folder, 'data');
  execFileSync(
    findProgram('initdb'),
    ['-D', data, '-U', 'postgres', '-A', 'trust', '-E', 'UTF8', '--locale=C', '--no-sync'],
    as,
  );
  const all = [
    'listen_addresses=127.0.0.1',
    'unix_socket_directories=',
    'TimeZone=UTC',
    'shared_buffers=1GB',
    ...settings,
  ];
  let child;
  const start = () => {
    child = launch(
      findProgram('postgres'),
      ['-D', data, '-p', String(port), ...all.flatMap((each) => ['-c', each])],
      as,
    );
    return child.prints(/ready to accept connections/);
  };
  await start();
  return {
    port,
    folder,
    /** What follows the name in CREATE STORAGE CONNECTION. */
    connection: (database = 'postgres', user = 'postgres') =>
      `TYPE POSTGRES HOST = '127.0.0.1' PORT = ${port} DATABASE = '${database}' USER = '${user}'`,
    connect: (options) => connect(port, { user: 'postgres', database: 'postgres', ...options }),
    /** With SIGQUIT it ends as in a crash, and recovers at the next start. */
    stop: (signal = 'SIGINT') => child.stop(signal),
    start,
  };
}
