/** Where a connection's object store is, and how it names buckets. Nothing here loads an SDK. */
import { isIP } from 'node:net';
import type { Endpoint } from '../catalog/objects.ts';

type ObjectStore = Pick<Endpoint, 'type' | 'settings'>;

export const DEFAULT_REGION = 'us-east-1';

/** Returns the store's URL, or undefined for Amazon's own S3. */
export function storeEndpoint({
  type,
  settings: { endpoint, region = DEFAULT_REGION },
}: ObjectStore): string | undefined {
  if (endpoint || type === 'S3') return endpoint;
  return type === 'OSS'
    ? `https://oss-${region.replace(/^oss-/, '')}.aliyuncs.com`
    : `https://cos.${region}.myqcloud.com`;
}

/** Returns the ENDPOINT to use for queues and roles too. Amazon's own S3 serves neither, so it gives undefined. */
export function sharedEndpoint({ settings: { endpoint } }: ObjectStore): string | undefined {
  return endpoint && /\.amazonaws\.com(\.cn)?$/.test(new URL(endpoint).hostname) ? undefined : endpoint;
}

/** Whether a bucket's name goes in the path. OSS and COS take it only in the host name. */
export function isPathStyle(store: ObjectStore): boolean {
  const endpoint = storeEndpoint(store);
  if (!endpoint) return false;
  const host = new URL(endpoint).hostname;
  return isIP(host) > 0 || !host.includes('.') || (store.type === 'S3' && sharedEndpoint(store) !== undefined);
}

/** The bucket and the prefix of a volume's URL. The name of a COS bucket ends in its account's APP_ID. */
export function splitUrl(url: string, { settings }: ObjectStore): { bucket: string; prefix: string } {
  const [, , bucket = '', ...folders] = url.split('/');
  const suffix = settings.app_id ? `-${settings.app_id}` : '';
  return { bucket: bucket.endsWith(suffix) ? bucket : bucket + suffix, prefix: folders.join('/') };
}
