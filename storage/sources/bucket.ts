/** S3, and OSS and COS through their S3 interface. */

import { createReadStream, createWriteStream } from 'node:fs';
import { isIP } from 'node:net';
import type { Readable } from 'node:stream';
import { pipeline } from 'node:stream/promises';
import {
  DeleteObjectCommand,
  GetObjectCommand,
  HeadObjectCommand,
  ListBucketsCommand,
  ListObjectsV2Command,
  paginateListObjectsV2,
  S3Client,
} from '@aws-sdk/client-s3';
import { Upload } from '@aws-sdk/lib-storage';
import { getSignedUrl } from '@aws-sdk/s3-request-presigner';
import { diskFull } from '../../parser/engine-error.ts';
import { SqlError } from '../../parser/error.ts';
import { type Cloud, keysFor, regionOf, sharedEndpoint, TIMEOUTS } from './credentials.ts';
import { type FileEntry, type FileSource, formDecoded } from './files.ts';
import { refusal, sdkFailure, statusOf } from './http.ts';

const PART_BYTES = 32 * 2 ** 20;
const MAX_KEY_BYTES = 1024;

function endpointOf(cloud: Cloud): string | undefined {
  if (cloud.settings.endpoint || cloud.type === 'S3') return cloud.settings.endpoint;
  const region = regionOf(cloud);
  return cloud.type === 'OSS'
    ? `https://oss-${region.replace(/^oss-/, '')}.aliyuncs.com`
    : `https://cos.${region}.myqcloud.com`;
}

function clientFor(cloud: Cloud): S3Client {
  const endpoint = endpointOf(cloud);
  const host = endpoint && new URL(endpoint).hostname;
  return new S3Client({
    endpoint,
    region: regionOf(cloud),
    credentials: keysFor(cloud),
    // OSS and COS take a bucket's name only in the host name.
    forcePathStyle:
      host !== undefined &&
      (isIP(host) > 0 || !host.includes('.') || (cloud.type === 'S3' && sharedEndpoint(cloud) !== undefined)),
    followRegionRedirects: endpoint === undefined,
    requestChecksumCalculation: 'WHEN_REQUIRED',
    requestHandler: TIMEOUTS,
  });
}

/** Keys that are good for some bucket may still not list them all, so that refusal passes. */
export async function testBuckets(cloud: Cloud, signal?: AbortSignal): Promise<void> {
  const client = clientFor(cloud);
  const what = `connect to ${endpointOf(cloud) ?? 'Amazon S3'}`;
  const stranger = (): SqlError => refusal(what, undefined, 'its answer is not that of an object store');
  try {
    const { Buckets, Owner } = await client.send(new ListBucketsCommand(), { abortSignal: signal });
    if (!Buckets && !Owner) throw stranger();
  } catch (error) {
    signal?.throwIfAborted();
    if (statusOf(error) === 200 || statusOf(error) === 404) throw stranger();
    if ((error as Error).name !== 'AccessDenied') throw sdkFailure(what, error);
  } finally {
    client.destroy();
  }
}

/** A listing gives milliseconds and a header only seconds, so a version counts in seconds. */
function entryOf(
  path: string,
  size: number | undefined,
  { ETag, LastModified }: { ETag?: string; LastModified?: Date },
): FileEntry {
  const modifiedAt = LastModified?.getTime() ?? 0;
  return { path, size: size ?? 0, modifiedAt, version: `${Math.floor(modifiedAt / 1000)} ${ETag}`, settled: true };
}

function etagOf(file: FileEntry): string {
  return file.version.slice(file.version.indexOf(' ') + 1);
}

export class Bucket implements FileSource {
  private readonly client: S3Client;
  private readonly bucket: string;
  private readonly prefix: string;

  constructor(
    readonly url: string,
    private readonly recursive: boolean,
    cloud: Cloud,
  ) {
    const [, , bucket = '', ...folders] = url.split('/');
    const suffix = cloud.settings.app_id ? `-${cloud.settings.app_id}` : '';
    this.bucket = bucket.endsWith(suffix) ? bucket : bucket + suffix;
    this.prefix = folders.join('/');
    this.client = clientFor(cloud);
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
      // This comes as a 403, but is the fault of one file and not of the keys.
      if ((error as Error).name === 'InvalidObjectState')
        throw new SqlError('bad_copy_file_format', 'the file is archived, and cannot be read until it is restored');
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
      for await (const page of paginateListObjectsV2(
        { client: this.client },
        { ...request },
        { abortSignal: signal },
      )) {
        for (const object of page.Contents ?? []) {
          const key = page.EncodingType === 'url' ? formDecoded(object.Key ?? '') : (object.Key ?? '');
          found.push(entryOf(key.slice(this.prefix.length), object.Size, object));
        }
      }
      return found;
    }, signal);
  }

  pathOf(bucket: string, key: string): string | undefined {
    const path = key.slice(this.prefix.length);
    const isKey = Buffer.byteLength(key) <= MAX_KEY_BYTES && !/[\0\p{Cs}]|(^|\/)\.\.?(\/|$)/u.test(key);
    return isKey && bucket === this.bucket && key.startsWith(this.prefix) && (this.recursive || !path.includes('/'))
      ? path
      : undefined;
  }

  find(path: string, signal?: AbortSignal): Promise<FileEntry | undefined> {
    const head = async (key: { Bucket: string; Key: string }): Promise<FileEntry> => {
      const object = await this.client.send(new HeadObjectCommand(key), { abortSignal: signal });
      return entryOf(path, object.ContentLength, object);
    };
    return this.ifThere('read', path, head, signal);
  }

  async fetch(file: FileEntry, destination: string, signal?: AbortSignal): Promise<boolean> {
    const get = async (key: { Bucket: string; Key: string }): Promise<boolean> => {
      const object = await this.client.send(new GetObjectCommand(key), { abortSignal: signal });
      const body = object.Body as Readable;
      const isWanted = object.ETag === etagOf(file);
      if (isWanted)
        await pipeline(body, createWriteStream(destination), { signal }).catch((error: unknown) =>
          Promise.reject(diskFull(error) ?? error),
        );
      else body.destroy();
      return isWanted;
    };
    return (await this.ifThere('read', file.path, get, signal)) === true;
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

  /** Not every store honours If-Match on a delete, so the version is also checked first. */
  async purge(file: FileEntry): Promise<void> {
    if ((await this.find(file.path))?.version !== file.version) return;
    await this.ifThere('delete', file.path, (key) =>
      this.client.send(new DeleteObjectCommand({ ...key, IfMatch: etagOf(file) })),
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
