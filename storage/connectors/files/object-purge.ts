/**
 * Purges one version of an object, and never another that was written meanwhile. Some stores take If-Match and ignore
 * it, so what a store honours is first tried on a key that holds nobody's data.
 */
import { randomUUID } from 'node:crypto';
import { DeleteObjectCommand, ListObjectVersionsCommand, PutObjectCommand, type S3Client } from '@aws-sdk/client-s3';
import { SqlError } from '../../../parser/error.ts';
import { statusOf } from '../http.ts';
import { formDecoded } from './files.ts';

interface ObjectVersion {
  readonly Key: string;
  readonly ETag?: string;
  readonly VersionId?: string;
}

const WRONG_ETAG = `"${'0'.repeat(32)}"`;
const [OK, BAD_REQUEST, FORBIDDEN, MISSING, MISMATCH, NOT_IMPLEMENTED] = [200, 400, 403, 404, 412, 501];
/** A store answers with one of these statuses if it does not support a header or a request. */
const UNSUPPORTED = [BAD_REQUEST, NOT_IMPLEMENTED];

/** Returns OK if the request succeeds, or its status if that is expected. Any other failure is thrown. */
async function statusAmong(expected: readonly number[], request: Promise<unknown>): Promise<number> {
  try {
    await request;
    return OK;
  } catch (error) {
    const status = expected.find((each) => each === statusOf(error));
    if (status === undefined) throw error;
    return status;
  }
}

/** Caches the result of a probe. A probe that fails runs again at the next call. */
function once<T>(probe: () => Promise<T>): () => Promise<T> {
  let answer: Promise<T> | undefined;
  return () => {
    answer ??= probe().catch((error: unknown) => {
      answer = undefined;
      throw error;
    });
    return answer;
  };
}

export class ObjectPurge {
  /** The key starts with a dot, so no pipe loads it. */
  private readonly probeKey: string;

  constructor(
    private readonly client: S3Client,
    private readonly bucket: string,
    prefix: string,
  ) {
    this.probeKey = `${prefix}.penstock-probe-${randomUUID()}`;
  }

  private delete(Key: string, condition: { IfMatch?: string; VersionId?: string }) {
    return this.client.send(new DeleteObjectCommand({ Bucket: this.bucket, Key, ...condition }));
  }

  private putEmpty(Key: string, IfMatch?: string) {
    const empty = { Body: Buffer.alloc(0), ContentLength: 0 };
    return this.client.send(new PutObjectCommand({ Bucket: this.bucket, Key, IfMatch, ...empty }));
  }

  /** Deletes the probe's key. In a versioned bucket that leaves a marker, which is removed if the keys allow. */
  private async deleteProbe(): Promise<void> {
    const { VersionId } = await this.delete(this.probeKey, {});
    if (VersionId) await this.delete(this.probeKey, { VersionId }).catch(() => {});
  }

  /** Tests whether DELETE honours If-Match, on a key that does not exist. This needs no right to write. */
  private readonly probeAbsentKey = once(async (): Promise<boolean> => {
    const conditional = this.delete(this.probeKey, { IfMatch: WRONG_ETAG });
    const status = await statusAmong([MISSING, MISMATCH, ...UNSUPPORTED], conditional);
    if (status !== MISSING) return status === MISMATCH;
    // Amazon answers 404 only to a conditional DELETE. A store that answers 404 to a plain one too proves nothing.
    return (await statusAmong([MISSING, FORBIDDEN], this.deleteProbe())) !== MISSING;
  });

  /** Tests which request honours If-Match, on an empty object of ours. Ceph's DELETE does only if the object exists. */
  private readonly probeOwnObject = once(async (): Promise<'DELETE' | 'PUT' | undefined> => {
    const honours = async (request: Promise<unknown>): Promise<boolean> =>
      (await statusAmong([MISMATCH, ...UNSUPPORTED], request)) === MISMATCH;
    const { VersionId } = await this.putEmpty(this.probeKey);
    try {
      const onPut = await honours(this.putEmpty(this.probeKey, WRONG_ETAG));
      if (await honours(this.delete(this.probeKey, { IfMatch: WRONG_ETAG }))) return 'DELETE';
      return onPut ? 'PUT' : undefined;
    } finally {
      await this.delete(this.probeKey, { VersionId }).catch(() => {});
    }
  });

  /** Whether deleting a version would make an older one current, which a pipe would take for a new file. */
  private async coversData(Key: string, VersionId: string): Promise<boolean> {
    const after = { KeyMarker: Key, VersionIdMarker: VersionId, MaxKeys: 1 };
    const { Versions: [older] = [], EncodingType } = await this.client.send(
      new ListObjectVersionsCommand({ Bucket: this.bucket, Prefix: Key, EncodingType: 'url', ...after }),
    );
    return older?.Key !== undefined && older.Size !== 0 && (EncodingType ? formDecoded(older.Key) : older.Key) === Key;
  }

  /** Returns false if the version must stay: it hides an older one, is locked, or the keys may not delete versions. */
  private async deleteVersion({ Key, VersionId }: ObjectVersion): Promise<boolean> {
    // The next write replaces a version whose id is "null", so that id names no particular contents.
    if (!VersionId || VersionId === 'null') return false;
    try {
      if (await this.coversData(Key, VersionId)) return false;
      await this.delete(Key, { VersionId });
      return true;
    } catch (error) {
      if ([FORBIDDEN, ...UNSUPPORTED].includes(statusOf(error) ?? OK)) return false;
      throw error;
    }
  }

  /** Fails with the store's 412 or 404 if the object is no longer this version. `url` names it in errors. */
  async purge(object: ObjectVersion, url: string): Promise<void> {
    // A weak ETag never satisfies If-Match.
    const [{ Key }, IfMatch] = [object, object.ETag?.replace(/^W\//, '')];
    if (IfMatch && (await this.probeAbsentKey())) return void (await this.delete(Key, { IfMatch }));
    if (await this.deleteVersion(object)) return;
    const conditional =
      IfMatch &&
      (await this.probeOwnObject().catch((error: unknown) => {
        if (statusOf(error) !== FORBIDDEN) throw error;
        throw new SqlError(
          'insufficient_privilege',
          `could not purge ${url}: on this store that needs the right to write`,
          { hint: "Allow the connection's keys s3:PutObject there, or turn on versioning for the bucket." },
        );
      }));
    if (conditional === 'DELETE') return void (await this.delete(Key, { IfMatch }));
    if (conditional === 'PUT') return void (await this.putEmpty(Key, IfMatch));
    throw new SqlError(
      'feature_not_supported',
      `${url} was kept, as the store cannot delete it without the risk of deleting a newer upload`,
      {
        hint: 'Turn on versioning, let the keys list and delete versions, and use each name once. Or load without purging, and let a lifecycle rule expire the files.',
      },
    );
  }
}
