/** S3, and OSS and COS through their S3 interface. */

import { createHash, randomUUID } from 'node:crypto';
import { createReadStream, createWriteStream } from 'node:fs';
import type { Readable } from 'node:stream';
import { pipeline } from 'node:stream/promises';
import {
  DeleteObjectCommand,
  GetObjectCommand,
  HeadObjectCommand,
  ListBucketsCommand,
  ListObjectsV2Command,
  type ListObjectsV2CommandOutput,
  paginateListObjectsV2,
  S3Client,
} from '@aws-sdk/client-s3';
import { Upload } from '@aws-sdk/lib-storage';
import { getSignedUrl } from '@aws-sdk/s3-request-presigner';
import { diskFull } from '../../../parser/engine-error.ts';
import { messageOf, SqlError } from '../../../parser/error.ts';
import { badFile } from '../../formats/staging.ts';
import { isPathStyle, splitUrl, storeEndpoint } from '../addresses.ts';
import { keysFor, regionFor, TIMEOUTS, type UnsealedEndpoint } from '../credentials.ts';
import { refusal, sdkFailure, statusOf } from '../http.ts';
import { type FileEntry, type FileSource, formDecoded } from './files.ts';
import { ObjectPurge } from './object-purge.ts';
import { sameVersion } from './versions.ts';

const PART_BYTES = 32 * 2 ** 20;
const MAX_KEY_BYTES = 1024;

function clientFor(cloud: UnsealedEndpoint): S3Client {
  const endpoint = storeEndpoint(cloud);
  const client = new S3Client({
    endpoint,
    region: regionFor(cloud),
    credentials: keysFor(cloud),
    forcePathStyle: isPathStyle(cloud),
    followRegionRedirects: endpoint === undefined,
    requestChecksumCalculation: 'WHEN_REQUIRED',
    requestHandler: TIMEOUTS,
  });
  // Object Lock demands a checksum of each upload and part. Every store takes Content-MD5, which the SDK no longer
  // sends, and many refuse the checksums that it does send.
  client.middlewareStack.add(
    (next) => (call) => {
      const { body, headers } = call.request as { body?: unknown; headers: Record<string, string> };
      if (body instanceof Uint8Array) headers['content-md5'] = createHash('md5').update(body).digest('base64');
      return next(call);
    },
    { step: 'build' },
  );
  return client;
}

/** Checks that the store answers. AccessDenied is accepted, since valid keys may lack the right to list buckets. */
export async function testBuckets(cloud: UnsealedEndpoint, signal?: AbortSignal): Promise<void> {
  const client = clientFor(cloud);
  const what = `connect to ${storeEndpoint(cloud) ?? 'Amazon S3'}`;
  const notAStore = (): SqlError => refusal(what, undefined, 'its answer is not that of an object store');
  try {
    const { Buckets, Owner } = await client.send(new ListBucketsCommand(), { abortSignal: signal });
    if (!Buckets && !Owner) throw notAStore();
  } catch (error) {
    signal?.throwIfAborted();
    if (statusOf(error) === 200 || statusOf(error) === 404) throw notAStore();
    if ((error as Error).name !== 'AccessDenied') throw sdkFailure(what, error);
  } finally {
    client.destroy();
  }
}

/** A listing gives the time in milliseconds and a header only in seconds, so the version uses seconds. */
function entryOf(
  path: string,
  size: number | undefined,
  { ETag, LastModified }: { ETag?: string; LastModified?: Date },
): FileEntry {
  const modifiedAt = LastModified?.getTime() ?? 0;
  return {
    path,
    size: size ?? 0,
    modifiedAt,
    version: `${Math.floor(modifiedAt / 1000)} ${ETag}`,
    checksum: ETag,
    settled: true,
  };
}

function etagOf(file: FileEntry): string {
  return file.version.slice(file.version.indexOf(' ') + 1);
}

export class Bucket implements FileSource {
  private readonly client: S3Client;
  private readonly bucket: string;
  private readonly prefix: string;
  private readonly purging: ObjectPurge;

  constructor(
    readonly url: string,
    private readonly recursive: boolean,
    cloud: UnsealedEndpoint,
  ) {
    ({ bucket: this.bucket, prefix: this.prefix } = splitUrl(url, cloud));
    this.client = clientFor(cloud);
    this.purging = new ObjectPurge(this.client, this.bucket, this.prefix);
  }

  /** Runs a request about one file. Gives undefined if it, or the version asked for, is no longer there. */
  private async ifThere<T>(
    action: string,
    path: string,
    request: (key: { Bucket: string; Key: string }) => Promise<T>,
    signal?: AbortSignal,
  ): Promise<T | undefined> {
    try {
      return await request({ Bucket: this.bucket, Key: this.prefix + path });
    } catch (error) {
      signal?.throwIfAborted();
      if (statusOf(error) === 404 || statusOf(error) === 412) return undefined;
      throw sdkFailure(`${action} ${this.url}${path}`, error);
    }
  }

  private async listing<T>(work: () => Promise<T>, signal?: AbortSignal): Promise<T> {
    return work().catch((error: unknown) => Promise.reject(signal?.reason ?? sdkFailure(`list ${this.url}`, error)));
  }

  async check(signal?: AbortSignal): Promise<void> {
    const command = new ListObjectsV2Command({ Bucket: this.bucket, Prefix: this.prefix, MaxKeys: 1 });
    await this.listing(() => this.client.send(command, { abortSignal: signal }), signal);
  }

  private entriesOf({ Contents = [], EncodingType }: ListObjectsV2CommandOutput): FileEntry[] {
    return Contents.map(({ Key = '', Size, ...object }) =>
      entryOf((EncodingType === 'url' ? formDecoded(Key) : Key).slice(this.prefix.length), Size, object),
    );
  }

  list(signal?: AbortSignal): Promise<FileEntry[]> {
    // XML cannot carry every character that a key may have.
    const request = {
      Bucket: this.bucket,
      Prefix: this.prefix,
      Delimiter: this.recursive ? undefined : '/',
      EncodingType: 'url',
    } as const;
    return this.listing(async () => {
      const found: FileEntry[] = [];
      for await (const page of paginateListObjectsV2({ client: this.client }, { ...request }, { abortSignal: signal }))
        found.push(...this.entriesOf(page));
      return found;
    }, signal);
  }

  /** Finds one file by listing. One result is enough, since a key sorts before all longer keys that start with it. */
  private async listed(path: string, signal?: AbortSignal): Promise<FileEntry | undefined> {
    const request = { Bucket: this.bucket, Prefix: this.prefix + path, MaxKeys: 1, EncodingType: 'url' } as const;
    const page = await this.client.send(new ListObjectsV2Command(request), { abortSignal: signal });
    return this.entriesOf(page).find((file) => file.path === path);
  }

  private async isStillListed({ path, version }: FileEntry, signal?: AbortSignal): Promise<boolean> {
    const file = await this.ifThere('read', path, () => this.listed(path, signal), signal);
    return sameVersion(file?.version, version);
  }

  private head(path: string, signal?: AbortSignal) {
    const command = new HeadObjectCommand({ Bucket: this.bucket, Key: this.prefix + path });
    return this.client.send(command, { abortSignal: signal });
  }

  pathOf(bucket: string, key: string): string | undefined {
    const path = key.slice(this.prefix.length);
    const isKey = Buffer.byteLength(key) <= MAX_KEY_BYTES && !/[\0\p{Cs}]|(^|\/)\.\.?(\/|$)/u.test(key);
    return isKey && bucket === this.bucket && key.startsWith(this.prefix) && (this.recursive || !path.includes('/'))
      ? path
      : undefined;
  }

  /** An object that we cannot decrypt refuses a HEAD, so it is found by listing. `fetch` then reports the cause. */
  find(path: string, signal?: AbortSignal): Promise<FileEntry | undefined> {
    const look = (): Promise<FileEntry | undefined> =>
      this.head(path, signal).then(
        (object) => entryOf(path, object.ContentLength, object),
        (error: unknown) =>
          statusOf(error) === 400 || statusOf(error) === 403 ? this.listed(path, signal) : Promise.reject(error),
      );
    return this.ifThere('read', path, look, signal);
  }

  /** Returns a bad-file error if a GET failed because of the object itself, and not the keys or the store. */
  private async faultOf(error: unknown, signal?: AbortSignal): Promise<SqlError | undefined> {
    const [{ name }, status, [message]] = [error as Error, statusOf(error), messageOf(error).split('\n', 1)];
    if (name === 'InvalidObjectState') return badFile('the file is archived, and cannot be read until it is restored');
    if ((status !== 400 && status !== 403) || /Throttl/.test(name)) return undefined;
    const fault = badFile(`the store refuses to give this file: ${message}`);
    if (/\bkms[:.][A-Z]|server.side encryption/i.test(`${name} ${message}`)) return fault;
    if (name !== 'AccessDenied') return undefined;
    // A store answers 404 for a missing object only if the keys may read here, so a 404 puts the fault on the file.
    const absent = await this.head(`.penstock-probe-${randomUUID()}`, signal).catch((refused: unknown) => refused);
    return statusOf(absent) === 404 ? fault : undefined;
  }

  async fetch(file: FileEntry, destination: string, signal?: AbortSignal): Promise<boolean> {
    const get = async (key: { Bucket: string; Key: string }): Promise<boolean> => {
      const object = await this.client
        .send(new GetObjectCommand(key), { abortSignal: signal })
        .catch(async (error: unknown) => Promise.reject((await this.faultOf(error, signal)) ?? error));
      const body = object.Body as Readable;
      const isWanted = object.ETag
        ? sameVersion(object.ETag, etagOf(file))
        : sameVersion(entryOf(file.path, file.size, object).version, file.version);
      if (isWanted)
        await pipeline(body, createWriteStream(destination), { signal }).catch((error: unknown) =>
          Promise.reject(diskFull(error) ?? error),
        );
      else body.destroy();
      return isWanted;
    };
    if (await this.ifThere('read', file.path, get, signal)) return true;
    if (await this.isStillListed(file, signal))
      throw badFile(`the store lists the file with the ETag ${etagOf(file)}, but does not give that version`);
    return false;
  }

  presign(path: string, expiresIn: number): Promise<string> {
    return getSignedUrl(this.client, new GetObjectCommand({ Bucket: this.bucket, Key: this.prefix + path }), {
      expiresIn,
    }).catch((error: unknown) => {
      throw sdkFailure(`sign a URL for ${this.url}${path}`, error);
    });
  }

  async put(path: string, local: string, signal?: AbortSignal): Promise<void> {
    const upload = new Upload({
      client: this.client,
      partSize: PART_BYTES,
      params: { Bucket: this.bucket, Key: this.prefix + path, Body: createReadStream(local) },
    });
    const abort = (): void => void upload.abort();
    signal?.addEventListener('abort', abort);
    await upload
      .done()
      .catch((error: unknown) => Promise.reject(signal?.reason ?? sdkFailure(`write ${this.url}${path}`, error)))
      .finally(() => signal?.removeEventListener('abort', abort));
  }

  async purge(file: FileEntry): Promise<void> {
    const { path } = file;
    const object = await this.ifThere('read', path, () => this.head(path));
    if (!object) return;
    const purge = async ({ Key }: { Key: string }): Promise<true> => {
      await this.purging.purge({ Key, ETag: object.ETag, VersionId: object.VersionId }, this.url + path);
      return true;
    };
    const isLoaded = sameVersion(entryOf(path, file.size, object).version, file.version);
    if (isLoaded && (await this.ifThere('delete', path, purge))) return;
    if (await this.isStillListed(file))
      throw new SqlError(
        'io_error',
        `${this.url}${path} was kept, as the store lists a version that it does not match`,
        { hint: 'If this goes on, load without purging, and let a lifecycle rule expire the files.' },
      );
  }

  async remove(path: string, signal?: AbortSignal): Promise<void> {
    const send = (key: { Bucket: string; Key: string }): Promise<unknown> =>
      this.client.send(new DeleteObjectCommand(key), { abortSignal: signal });
    await this.ifThere('delete', path, send, signal);
  }

  close(): void {
    this.client.destroy();
  }
}
