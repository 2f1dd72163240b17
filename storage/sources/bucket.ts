import { createWriteStream } from 'node:fs';
import type { Readable } from 'node:stream';
import { pipeline } from 'node:stream/promises';
import {
  DeleteObjectCommand,
  GetObjectCommand,
  HeadObjectCommand,
  paginateListObjectsV2,
  S3Client,
} from '@aws-sdk/client-s3';
import { messageOf, SqlError } from '../../parser/error.ts';
import type { FileEntry, FileSource } from './files.ts';

export interface BucketKeys {
  readonly accessKeyId: string;
  readonly secretAccessKey: string;
}

export interface BucketAccess {
  readonly endpoint?: string;
  readonly region: string;
  readonly keys: BucketKeys;
}

/** A listing gives milliseconds and a header only seconds, so a version counts in seconds. */
function versionOf(object: { ETag?: string; LastModified?: Date }): string {
  return `${Math.floor((object.LastModified?.getTime() ?? 0) / 1000)} ${object.ETag}`;
}

function etagOf(file: FileEntry): string {
  return file.version.slice(file.version.indexOf(' ') + 1);
}

function statusOf(error: unknown): number | undefined {
  return (error as { $metadata?: { httpStatusCode?: number } }).$metadata?.httpStatusCode;
}

export class Bucket implements FileSource {
  private readonly client: S3Client;
  private readonly bucket: string;
  private readonly prefix: string;

  constructor(
    readonly url: string,
    private readonly recursive: boolean,
    { endpoint, region, keys }: BucketAccess,
  ) {
    const [bucket = '', ...folders] = url.slice('s3://'.length).split('/');
    this.bucket = bucket;
    this.prefix = folders.join('/');
    this.client = new S3Client({
      endpoint,
      region,
      credentials: { ...keys },
      forcePathStyle: endpoint !== undefined,
      requestHandler: { connectionTimeout: 5000, socketTimeout: 30_000 },
    });
  }

  private failure(action: string, error: unknown): SqlError {
    const status = statusOf(error);
    const condition =
      status === 403 ? 'insufficient_privilege' : status === 404 ? 'undefined_file' : 'connection_failure';
    return new SqlError(condition, `could not ${action}: ${messageOf(error) || (error as Error).name}`);
  }

  /** Runs a request about one version of a file. Gives undefined if that version is no longer there. */
  private async ifStillThere<T>(
    action: string,
    file: FileEntry,
    request: (key: { Bucket: string; Key: string }) => Promise<T>,
  ): Promise<T | undefined> {
    try {
      return await request({ Bucket: this.bucket, Key: this.prefix + file.path });
    } catch (error) {
      if (statusOf(error) === 404 || statusOf(error) === 412) return undefined;
      throw this.failure(`${action} ${this.url}${file.path}`, error);
    }
  }

  async list(signal?: AbortSignal): Promise<FileEntry[]> {
    const found: FileEntry[] = [];
    const request = { Bucket: this.bucket, Prefix: this.prefix, Delimiter: this.recursive ? undefined : '/' };
    try {
      for await (const page of paginateListObjectsV2({ client: this.client }, request, { abortSignal: signal })) {
        for (const object of page.Contents ?? []) {
          found.push({
            path: (object.Key ?? '').slice(this.prefix.length),
            size: object.Size ?? 0,
            version: versionOf(object),
            settled: true,
          });
        }
      }
    } catch (error) {
      signal?.throwIfAborted();
      throw this.failure(`list ${this.url}`, error);
    }
    return found;
  }

  async fetch(file: FileEntry, destination: string, signal?: AbortSignal): Promise<boolean> {
    const fetched = await this.ifStillThere('read', file, async (key) => {
      const object = await this.client.send(new GetObjectCommand(key), { abortSignal: signal });
      const body = object.Body as Readable;
      if (object.ETag !== etagOf(file)) return void body.destroy();
      await pipeline(body, createWriteStream(destination), { signal });
      return true;
    });
    return fetched === true;
  }

  /** Not every store honours If-Match on a delete, so the version is also checked first. */
  async purge(file: FileEntry): Promise<void> {
    await this.ifStillThere('purge', file, async (key) => {
      if (versionOf(await this.client.send(new HeadObjectCommand(key))) !== file.version) return;
      await this.client.send(new DeleteObjectCommand({ ...key, IfMatch: etagOf(file) }));
    });
  }

  close(): void {
    this.client.destroy();
  }
}
