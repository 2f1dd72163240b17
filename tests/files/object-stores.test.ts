// Where object stores differ. A proxy in front of MinIO or moto shows the habits of the others.
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import {
  CreateBucketCommand,
  GetObjectCommand,
  ListObjectsV2Command,
  ListObjectVersionsCommand,
  PutObjectCommand,
  PutObjectLockConfigurationCommand,
} from '@aws-sdk/client-s3';
import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { clientOf, startIsolated, startMoto, startProxy, versioned } from '../support/clouds.mjs';
import { cleanUp, tempFolder, until } from '../support/processes.mjs';
import { available } from '../support/programs.mjs';
import { startS3 } from '../support/services.mjs';

describe.runIf(available('minio', 'moto_server'))('object stores', () => {
  let [server, db, minio, moto] = [];
  beforeAll(async () => {
    const profile = join(tempFolder(), 'config');
    writeFileSync(profile, '[default]\nregion = eu-north-1\n');
    [{ server, db }, minio, moto] = await Promise.all([
      startIsolated({ AWS_CONFIG_FILE: profile }),
      startS3(),
      startMoto(),
    ]);
    moto = { endpoint: moto.endpoint, keyId: 'dummy-id', secret: 'dummy-secret' };
  });
  afterAll(cleanUp);

  let count = 0;
  /** A new bucket behind a proxy, with a volume and a table of the same name. */
  async function source(store, { isVersioned, isLocked } = {}) {
    const [name, client, proxy] = [`bucket${++count}`, clientOf(store), await startProxy(store.endpoint)];
    const Bucket = name;
    await client.send(new CreateBucketCommand({ Bucket, ObjectLockEnabledForBucket: isLocked }));
    if (isVersioned) await versioned(store, Bucket);
    if (isLocked) {
      const Rule = { DefaultRetention: { Mode: 'COMPLIANCE', Days: 1 } };
      const ObjectLockConfiguration = { ObjectLockEnabled: 'Enabled', Rule };
      await client.send(new PutObjectLockConfigurationCommand({ Bucket, ObjectLockConfiguration }));
    }
    await db.query(`CREATE STORAGE CONNECTION ${name} TYPE S3 ENDPOINT = '${proxy.endpoint}'
        ACCESS_KEY_ID = '${store.keyId}' SECRET_ACCESS_KEY = '${store.secret}';
      CREATE EXTERNAL VOLUME ${name} LOCATION 's3://${name}/' USING CONNECTION ${name}; CREATE TABLE ${name} (id int)`);
    const copy = `COPY INTO ${name} FROM VOLUME ${name} USING CSV`;
    const read = async (Key, VersionId) =>
      (await client.send(new GetObjectCommand({ Bucket, Key, VersionId }))).Body.transformToString();
    return {
      name,
      proxy,
      put: (Key, body) => client.send(new PutObjectCommand({ Bucket, Key, Body: Buffer.from(body) })),
      /** The text of each current object, by its key. */
      async contents() {
        const { Contents = [] } = await client.send(new ListObjectsV2Command({ Bucket }));
        return Object.fromEntries(await Promise.all(Contents.map(async ({ Key }) => [Key, await read(Key)])));
      },
      /** The text of every version, newest first. */
      async versions() {
        const { Versions = [] } = await client.send(new ListObjectVersionsCommand({ Bucket }));
        return Promise.all(Versions.map(({ Key, VersionId }) => read(Key, VersionId)));
      },
      /** Loads and purges, and gives the warning if there is one. */
      async purge() {
        db.notices.length = 0;
        await db.query(`${copy} PURGE = true`);
        return db.notices.find(({ severity }) => severity === 'WARNING')?.message;
      },
      pipe: () => db.query(`CREATE PIPE ${name} BATCH_INTERVAL_IN_SECONDS = 0.1 DEDUPE_LOOKBACK_PERIOD = 0 AS ${copy}`),
      refresh: () => db.query(`ALTER PIPE ${name} REFRESH`),
      reasons: async () =>
        (await db.rows(`SELECT reason FROM sys.rejects WHERE table_name = 'public.${name}' ORDER BY 1`)).flat(),
      drop: () => db.query(`DROP PIPE ${name}`),
    };
  }
  const isAbout = (file, { url }) => new URL(url, 'http://store').pathname.endsWith(`/${file}`);
  const isProbe = ({ url }) => url.includes('.penstock-probe-');
  const changes = (file) => (request) => ['PUT', 'DELETE'].includes(request.method) && isAbout(file, request);
  const ignoreCondition = ({ headers }) => void delete headers['if-match'];

  describe('a purge', () => {
    /** `rule` gives the store its habit, and `left` is what a purge leaves of a.csv. */
    const STORES = {
      'a store whose DELETE is conditional': { store: () => moto, left: {} },
      'a store whose DELETE is conditional only where there is an object': {
        store: () => moto,
        rule: (request, { requests }) =>
          void (!requests.some(({ method }) => method === 'PUT') && ignoreCondition(request)),
        left: {},
      },
      'a store that says 404 to any DELETE of nothing, and ignores its condition': {
        store: () => minio,
        rule: (request, { requests }) =>
          isProbe(request) && !requests.some(({ method }) => method === 'PUT') && [404, 'NoSuchKey'],
        left: { 'a.csv': '' },
      },
      'a store that refuses a conditional DELETE': {
        store: () => moto,
        rule: ({ method, headers }) => method === 'DELETE' && 'if-match' in headers && [501, 'NotImplemented'],
        left: { 'a.csv': '' },
      },
      'a versioned bucket of MinIO': { store: () => minio, isVersioned: true, left: {} },
      'a locked bucket of MinIO': { store: () => minio, isLocked: true, left: { 'a.csv': '' } },
      'a plain bucket of MinIO': { store: () => minio, left: { 'a.csv': '' } },
    };

    test.for(Object.keys(STORES))('on %s removes what it loaded, and spares a last-moment upload', async (kind) => {
      const { store, rule, left, ...options } = STORES[kind];
      const { name, proxy, put, purge, contents } = await source(store(), options);
      await put('a.csv', '1\n');
      await put('b +%.csv', '2\n');
      let overwrite;
      proxy.rule = async (request) => {
        if (changes('b%20%2B%25.csv')(request)) overwrite ??= put('b +%.csv', '3\n');
        await overwrite;
        return rule?.(request, proxy);
      };
      expect([await purge(), await db.ids(name)]).toEqual([undefined, [1, 2]]);
      expect(await contents()).toEqual({ ...left, 'b +%.csv': '3\n' });
      const isBlind = ({ url, headers }) => !('if-match' in headers) && !url.includes('versionId=');
      expect(proxy.requests.filter(changes('a.csv')).filter(isBlind)).toEqual([]);
    });

    test('needs no right to write where DELETE is conditional or the bucket is versioned', async () => {
      for (const store of [moto, minio]) {
        const { proxy, put, purge, contents } = await source(store, { isVersioned: true });
        proxy.rule = ({ method }) => method === 'PUT' && [403, 'AccessDenied'];
        await put('a.csv', '1\n');
        expect([await purge(), await contents()]).toEqual([undefined, {}]);
      }
      const { proxy, put, purge, contents } = await source(minio);
      proxy.rule = ({ method }) => method === 'PUT' && [403, 'AccessDenied'];
      await put('a.csv', '1\n');
      expect([await purge(), await contents()]).toEqual([expect.stringContaining('s3:PutObject'), { 'a.csv': '1\n' }]);
    });

    test('neither deletes an older version nor brings it back', async () => {
      const { name, put, purge, contents, versions } = await source(minio, { isVersioned: true });
      await put('a +.csv', '1\n');
      await put('a +.csv', '2\n');
      await purge();
      await put('a +.csv', '3\n');
      await purge();
      await purge();
      expect([await db.ids(name), await contents()]).toEqual([[2, 3], { 'a +.csv': '' }]);
      expect(await versions()).toEqual(['', '2\n', '1\n']);
    });

    test('keeps the file, and says why, on a store with no conditions, where REMOVE still deletes', async () => {
      const { name, proxy, put, purge, contents } = await source(moto);
      proxy.rule = ignoreCondition;
      await put('a.csv', '1\n');
      expect(await purge()).toMatch(/a\.csv was kept, .* risk of deleting a newer upload\. Turn on versioning/);
      expect([await contents(), proxy.requests.filter(changes('a.csv'))]).toEqual([{ 'a.csv': '1\n' }, []]);
      await db.query(`REMOVE VOLUME ${name} FILE 'a.csv'`);
      expect(await contents()).toEqual({});
    });

    test('says so if the store matches no condition', async () => {
      const { proxy, put, purge } = await source(moto);
      proxy.rule = ({ method }) => method === 'DELETE' && [412, 'PreconditionFailed'];
      await put('a.csv', '1\n');
      expect(await purge()).toContain('a.csv was kept');
    });
  });

  describe('an ETag', () => {
    const SPELLINGS = [(tag) => tag, (tag) => `W/"${tag}"`, (tag) => `"${tag.toUpperCase()}"`, (tag) => `"${tag}"`];
    const inListings = (spell) => (answer) => {
      answer.body = answer.body.replace(/<ETag>(?:&#34;|&quot;|")(\w+).*?</g, (_, tag) => `<ETag>${spell(tag)}<`);
    };
    const inHeaders =
      (spell) =>
      ({ headers }) => {
        if (headers.etag) headers.etag = spell(headers.etag.slice(1, -1));
      };

    test('names one version however it is spelled, so each file loads once', async () => {
      const { name, proxy, put, pipe, refresh, drop } = await source(minio);
      await pipe();
      for (const [i, spell] of SPELLINGS.entries()) {
        for (const [j, where] of [inListings, inHeaders].entries()) {
          proxy.rewrite = where(spell);
          await put(`${i}${j}.csv`, `${2 * i + j}\n`);
          await refresh();
        }
      }
      expect(await db.ids(name)).toEqual([0, 1, 2, 3, 4, 5, 6, 7]);
      await drop();
    });

    test('that is listed bare and given as weak is purged', async () => {
      const { proxy, put, purge, contents } = await source(moto);
      proxy.rewrite = (answer) => [inListings(SPELLINGS[0]), inHeaders(SPELLINGS[1])].map((change) => change(answer));
      await put('a.csv', '1\n');
      expect([await purge(), await contents()]).toEqual([undefined, {}]);
    });

    test('that a GET never gives makes a reject, which can be replayed', async () => {
      const { name, proxy, put, pipe, refresh, reasons, drop } = await source(minio);
      proxy.rewrite = inHeaders((tag) => `"${tag}-other"`);
      await put('a.csv', '1\n');
      await pipe();
      await refresh();
      expect(await reasons()).toEqual([expect.stringMatching(/lists the file with the ETag "\w+", but does not give/)]);
      proxy.rewrite = undefined;
      await db.query(`ALTER PIPE ${name} REPLAY REJECTS`);
      expect([await db.ids(name), await reasons()]).toEqual([[1], []]);
      await drop();
    });

    test('that changed since the listing makes none', async () => {
      const { name, proxy, put, pipe, reasons, drop } = await source(minio);
      await put('a.csv', '1\n');
      let overwrite;
      proxy.rule = async (request) => {
        if (isAbout('a.csv', request)) overwrite ??= put('a.csv', '2\n');
        await overwrite;
      };
      await pipe();
      await db.recorded(name, 1);
      expect([await db.ids(name), await reasons()]).toEqual([[2], []]);
      await drop();
    });
  });

  test('reading many objects at once puts no warning into the log', async () => {
    const { name, put } = await source(minio);
    await Promise.all(Array.from({ length: 40 }, (_, i) => put(`${i}.csv`, `${i}\n`)));
    await db.query(`COPY INTO ${name} FROM VOLUME ${name} USING CSV`);
    expect(await db.value(`SELECT count(*) FROM ${name}`)).toBe('40');
    expect(server.child.output).not.toContain('Warning');
  });

  test('an object that is refused is a reject, but keys that may read nothing stop the pipe', async () => {
    const { name, proxy, put, pipe, refresh, reasons, drop } = await source(minio);
    const refusals = {
      '1.csv': [403, 'AccessDenied', 'Access Denied'],
      '2.csv': [400, 'KMS.DisabledException', 'The key is disabled'],
    };
    proxy.rule = (request) => Object.entries(refusals).find(([file]) => isAbout(file, request))?.[1];
    for (const id of [1, 2, 3]) await put(`${id}.csv`, `${id}\n`);
    await pipe();
    await refresh();
    expect([await db.ids(name), await reasons()]).toEqual([
      [3],
      [
        'the store refuses to give this file: Access Denied',
        'the store refuses to give this file: The key is disabled',
      ],
    ]);
    proxy.rule = ({ url }) => !url.includes('list-type') && [403, 'AccessDenied'];
    await put('4.csv', '4\n');
    await db.becomes(name, 'STOPPED_ACCESS_DENIED');
    proxy.rule = undefined;
    await until(async () => (await db.ids(name)).length === 2);
    await db.query(`ALTER PIPE ${name} REPLAY REJECTS`);
    expect([await db.ids(name), await reasons()]).toEqual([[1, 2, 3, 4], []]);
    await drop();
  });

  test('an upload, whole or in parts, carries the checksum that Object Lock demands', async () => {
    const { name, proxy } = await source(minio, { isLocked: true });
    // The proxy applies Amazon's rule, and MinIO checks the digests.
    proxy.rule = ({ method, headers }) => method === 'PUT' && !headers['content-md5'] && [400, 'InvalidRequest'];
    for (const rows of [1, 34_000])
      await db.query(`COPY INTO VOLUME ${name} FROM (SELECT repeat('x', 1000) AS v FROM range(${rows}))
        FILE_FORMAT = (TYPE = CSV)`);
    const uploads = proxy.requests.filter(({ method }) => method === 'PUT');
    expect(uploads.map(({ url }) => url.includes('partNumber='))).toEqual([false, true, true]);
    expect(uploads.flatMap(({ headers }) => Object.keys(headers)).join()).not.toMatch(/checksum|trailer/);
  });

  test("with no REGION, the profile's or AWS_REGION signs URLs and requests for queues and roles", async () => {
    const withVariable = await startIsolated({ AWS_REGION: 'ap-south-1' });
    for (const [client, region] of [
      [db, 'eu-north-1'],
      [withVariable.db, 'ap-south-1'],
    ]) {
      const [{ name, put }, proxy] = [await source(moto), await startProxy(moto.endpoint)];
      await put('a.csv', '1\n');
      await client.query(`CREATE STORAGE CONNECTION regional TYPE S3 ENDPOINT = '${proxy.endpoint}'
          ACCESS_KEY_ID = 'dummy-id' SECRET_ACCESS_KEY = 'dummy-secret' ROLE_ARN = 'arn:aws:iam::444455556666:role/loader';
        CREATE EXTERNAL VOLUME regional LOCATION 's3://${name}/' USING CONNECTION regional; CREATE TABLE regional (id int);
        CREATE PIPE regional AWS_SQS_QUEUE = 'none' AS COPY INTO regional FROM VOLUME regional USING CSV`);
      expect(await client.value("SELECT get_presigned_url(VOLUME regional, 'a.csv')")).toContain(`%2F${region}%2Fs3`);
      await client.becomes('regional', 'UNHEALTHY');
      await client.query('DROP PIPE regional');
      const scopes = proxy.requests.map(({ headers }) => /\d{8}\/(.*?)\/aws4_request/.exec(headers.authorization)[1]);
      expect([...new Set(scopes)].sort()).toEqual(['s3', 'sqs', 'sts'].map((service) => `${region}/${service}`));
    }
  });
});
