// moto, a proxy that can fail, and a server that knows no real cloud credentials. All are on loopback.
import { once } from 'node:events';
import { createServer, request as forward } from 'node:http';
import { join } from 'node:path';
import { buffer } from 'node:stream/consumers';
import {
  CreateBucketCommand,
  ListObjectsV2Command,
  PutBucketNotificationConfigurationCommand,
  PutBucketVersioningCommand,
  PutObjectCommand,
  S3Client,
} from '@aws-sdk/client-s3';
import { CreateQueueCommand, GetQueueAttributesCommand, SendMessageCommand, SQSClient } from '@aws-sdk/client-sqs';
import { startPenstock } from './penstock.mjs';
import { freePort, launch, tempFolder, until } from './processes.mjs';
import { findProgram } from './programs.mjs';

/** Gives the address of an HTTP server that does not keep this process alive. */
export async function serve(handle) {
  const server = createServer(handle).unref();
  await once(server.listen(0, '127.0.0.1'), 'listening');
  return `http://127.0.0.1:${server.address().port}`;
}

/** The variables that hide this machine's cloud credentials from a child process. */
export function withoutCredentials() {
  const inherited = Object.keys(process.env).filter((name) => /^(AWS|ALIBABA_CLOUD|TENCENTCLOUD)_/.test(name));
  const nowhere = join(tempFolder(), 'none');
  return {
    ...Object.fromEntries(inherited.map((name) => [name, undefined])),
    AWS_EC2_METADATA_DISABLED: 'true',
    AWS_CONFIG_FILE: nowhere,
    AWS_SHARED_CREDENTIALS_FILE: nowhere,
  };
}

/** A server whose only cloud credentials are those in `env`, and a client with the questions that pipe tests ask. */
export async function startIsolated(env = {}) {
  const server = await startPenstock({ env: { ...withoutCredentials(), ...env } });
  const db = await server.connect();
  db.ids = async (table) => (await db.rows(`SELECT id FROM ${table} ORDER BY id`)).flat().map(Number);
  db.history = (table) =>
    db.rows(`SELECT parse_filename(file_path), status FROM load_history('${table}') ORDER BY 1, 2`);
  db.recorded = (table, count) =>
    until(async () => (await db.history(table)).length >= count, `${count} files in ${table}`, 25_000);
  /** Waits for a pipe's status, and gives its message. */
  db.becomes = async (pipe, status) => {
    let state;
    const check = async () => {
      [state] = await db.rows('SELECT pipe_status, error_message FROM sys.pipes WHERE pipe_name = $1', [pipe]);
      return state[0] === status;
    };
    await until(check, `${pipe} to be ${status}`, 25_000).catch((error) => {
      throw new Error(`${error.message}; it is ${state}`);
    });
    return state[1];
  };
  return { server, db };
}

/**
 * Passes requests on unchanged, so that their signatures hold. `rule` may instead give 'cut' to hang up, 'hold' never
 * to answer, or an S3 error as [status, code, message]. `rewrite` may change an answer's `headers` and `body`.
 */
export async function startProxy(target) {
  const open = new Set();
  const proxy = {
    requests: [],
    rule: undefined,
    rewrite: undefined,
    /** Also hangs up on the requests under way, such as a long poll. */
    cut() {
      proxy.rule = () => 'cut';
      for (const response of open) response.destroy();
    },
  };
  proxy.endpoint = await serve(async (request, response) => {
    const { method, url, headers } = request;
    proxy.requests.push({ method, url, headers });
    open.add(response);
    response.on('close', () => open.delete(response));
    const verdict = await proxy.rule?.(request);
    if (verdict === 'hold') return;
    if (verdict === 'cut') return response.destroy();
    if (verdict) {
      const [status, code, message = code] = verdict;
      return response.writeHead(status).end(`<Error><Code>${code}</Code><Message>${message}</Message></Error>`);
    }
    const { rewrite } = proxy;
    const onward = forward(target, { method, path: url, headers, agent: false }, async (answer) => {
      if (!rewrite) return answer.pipe(response.writeHead(answer.statusCode, answer.headers));
      const changed = { headers: answer.headers, body: (await buffer(answer)).toString('latin1') };
      rewrite(changed, request);
      if (method !== 'HEAD' && 'content-length' in changed.headers)
        changed.headers['content-length'] = changed.body.length;
      return response.writeHead(answer.statusCode, changed.headers).end(changed.body, 'latin1');
    });
    request.pipe(onward.on('error', () => response.destroy()));
  });
  return proxy;
}

/** A client of the store that `startS3` gave. */
export const clientOf = ({ endpoint, keyId, secret }) =>
  new S3Client({
    endpoint,
    region: 'us-east-1',
    forcePathStyle: true,
    credentials: { accessKeyId: keyId, secretAccessKey: secret },
  });

/** Turns on versioning, without which a purge on MinIO leaves an empty object. Gives the store. */
export async function versioned(s3, Bucket = 'lake') {
  await clientOf(s3).send(new PutBucketVersioningCommand({ Bucket, VersioningConfiguration: { Status: 'Enabled' } }));
  return s3;
}

/** S3 that sends its events to SQS, in the account and region of the queue that Dremio's example names. */
export async function startMoto() {
  const [port, region, account] = [await freePort(), 'us-east-2', '444455556666'];
  const endpoint = `http://127.0.0.1:${port}`;
  launch(findProgram('moto_server'), ['-H', '127.0.0.1', '-p', String(port)], { env: { MOTO_ACCOUNT_ID: account } });
  const settings = { endpoint, region, credentials: { accessKeyId: 'dummy-id', secretAccessKey: 'dummy-secret' } };
  const [s3, sqs] = [new S3Client({ ...settings, forcePathStyle: true }), new SQSClient(settings)];
  await until(() => fetch(`${endpoint}/moto-api/`).catch(() => false), 'moto');
  return {
    endpoint,
    s3,
    sqs,
    keys: `REGION = '${region}' ACCESS_KEY_ID = 'dummy-id' SECRET_ACCESS_KEY = 'dummy-secret'`,
    /** A bucket and a queue. `announce` makes the bucket send its events there. */
    async bucket(Bucket, QueueName = Bucket, Attributes = undefined) {
      await s3.send(new CreateBucketCommand({ Bucket }));
      const { QueueUrl } = await sqs.send(new CreateQueueCommand({ QueueName, Attributes }));
      const arn = `arn:aws:sqs:${region}:${account}:${QueueName}`;
      const QueueConfigurations = [{ QueueArn: arn, Events: ['s3:ObjectCreated:*', 's3:ObjectRemoved:*'] }];
      return {
        arn,
        url: QueueUrl,
        announce: () =>
          s3.send(
            new PutBucketNotificationConfigurationCommand({
              Bucket,
              NotificationConfiguration: { QueueConfigurations },
            }),
          ),
        put: (Key, body, more) => s3.send(new PutObjectCommand({ Bucket, Key, Body: Buffer.from(body), ...more })),
        send: (body) =>
          sqs.send(
            new SendMessageCommand({ QueueUrl, MessageBody: typeof body === 'string' ? body : JSON.stringify(body) }),
          ),
        /** Waits until every message has been deleted, and not merely received. */
        drained: () =>
          until(
            async () => {
              const { Attributes } = await sqs.send(
                new GetQueueAttributesCommand({ QueueUrl, AttributeNames: ['All'] }),
              );
              return Attributes.ApproximateNumberOfMessages + Attributes.ApproximateNumberOfMessagesNotVisible === '00';
            },
            `${QueueName} to be empty`,
            25_000,
          ),
      };
    },
  };
}

/** Serves as `startS3` does, on moto. Its DELETE honours If-Match, as Amazon's does, so a purged key always goes. */
export async function startAmazonLikeS3() {
  const { endpoint, s3, keys, bucket } = await startMoto();
  return {
    connection: `TYPE S3 ENDPOINT = '${endpoint}' ${keys}`,
    put: (await bucket('lake')).put,
    keys: async (Prefix) =>
      ((await s3.send(new ListObjectsV2Command({ Bucket: 'lake', Prefix }))).Contents ?? []).map(({ Key }) => Key),
  };
}
