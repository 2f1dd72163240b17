/** The keys with which to sign for a connection: its own, a role's, or those that the server's environment holds. */
import { createHash, createHmac, randomUUID } from 'node:crypto';
import { AssumeRoleCommand, STSClient } from '@aws-sdk/client-sts';
import { SqlError } from '../../parser/error.ts';
import type { ConnectionSettings, Endpoint } from '../catalog/objects.ts';
import { DEFAULT_REGION, sharedEndpoint } from './addresses.ts';
import { exchange, refusal, sdkFailure } from './http.ts';
import { parseJson } from './json.ts';

interface AccessKeys {
  readonly accessKeyId: string;
  readonly secretAccessKey: string;
  readonly sessionToken?: string;
  readonly expiration?: Date;
}

/** An endpoint with its secrets in the clear. */
export interface UnsealedEndpoint {
  readonly type: Endpoint['type'];
  readonly settings: ConnectionSettings;
}

export const TIMEOUTS = { connectionTimeout: 5000, socketTimeout: 30_000 };
const SESSION = { name: 'penstock', seconds: 3600, renewMs: 300_000 };
const VARIABLES = {
  OSS: ['ALIBABA_CLOUD_ACCESS_KEY_ID', 'ALIBABA_CLOUD_ACCESS_KEY_SECRET', 'ALIBABA_CLOUD_SECURITY_TOKEN'],
  COS: ['TENCENTCLOUD_SECRET_ID', 'TENCENTCLOUD_SECRET_KEY', 'TENCENTCLOUD_SESSION_TOKEN'],
} as const;

/** Returns the connection's region. For S3, the default is what the AWS SDK finds in the environment or a profile. */
export function regionFor({ type, settings }: UnsealedEndpoint): string | (() => Promise<string>) {
  if (settings.region || type !== 'S3') return settings.region ?? DEFAULT_REGION;
  const { region } = new STSClient().config;
  return () => region().catch(() => DEFAULT_REGION);
}

/** Returns the keys in the settings or the environment, or undefined for the AWS SDK's default chain. */
function ownKeys({ type, settings }: UnsealedEndpoint): AccessKeys | undefined {
  const variables = type === 'OSS' || type === 'COS' ? VARIABLES[type] : undefined;
  const [accessKeyId, secretAccessKey, sessionToken] =
    settings.access_key_id || !variables
      ? [settings.access_key_id, settings.secret_access_key, settings.session_token]
      : variables.map((name) => process.env[name]);
  if (accessKeyId && secretAccessKey) return { accessKeyId, secretAccessKey, sessionToken };
  if (!variables) return undefined;
  throw new SqlError('insufficient_privilege', 'the connection has no keys', {
    hint: `Give it keys, or start the server with ${variables[0]} and ${variables[1]}.`,
  });
}

function roleRequest({ role_arn: RoleArn, external_id: ExternalId }: ConnectionSettings) {
  return { RoleArn, RoleSessionName: SESSION.name, DurationSeconds: SESSION.seconds, ExternalId };
}

async function amazonRole(cloud: UnsealedEndpoint, what: string): Promise<AccessKeys> {
  const { settings } = cloud;
  const client = new STSClient({
    endpoint: settings.sts_endpoint ?? sharedEndpoint(cloud),
    region: regionFor(cloud),
    credentials: ownKeys(cloud),
    requestHandler: TIMEOUTS,
  });
  try {
    const { Credentials: keys } = await client.send(new AssumeRoleCommand(roleRequest(settings)));
    return {
      accessKeyId: String(keys?.AccessKeyId),
      secretAccessKey: String(keys?.SecretAccessKey),
      sessionToken: keys?.SessionToken,
      expiration: keys?.Expiration,
    };
  } catch (error) {
    throw sdkFailure(what, error);
  } finally {
    client.destroy();
  }
}

/** The status alone does not show a transient error: Tencent always answers 200, and Alibaba throttles with 400. */
function roleRefusal(what: string, status: number, code: string | undefined): SqlError {
  const isTransient =
    status >= 500 ||
    status === 429 ||
    /^(Throttling|RequestLimitExceeded|InternalError|ServiceUnavailable)/.test(code ?? '');
  return refusal(what, isTransient ? 503 : 403, code ?? `HTTP ${status}`);
}

/** Assumes a role on Alibaba Cloud, with version 1.0 of its RPC signature. */
async function alibabaRole({ settings }: UnsealedEndpoint, keys: AccessKeys, what: string): Promise<AccessKeys> {
  const encode = (text: string): string =>
    encodeURIComponent(text).replace(/[!'()*]/g, (mark) => `%${mark.charCodeAt(0).toString(16).toUpperCase()}`);
  const query = Object.entries({
    AccessKeyId: keys.accessKeyId,
    Action: 'AssumeRole',
    DurationSeconds: String(SESSION.seconds),
    ExternalId: settings.external_id,
    Format: 'JSON',
    RoleArn: settings.role_arn,
    RoleSessionName: SESSION.name,
    SecurityToken: keys.sessionToken,
    SignatureMethod: 'HMAC-SHA1',
    SignatureNonce: randomUUID(),
    SignatureVersion: '1.0',
    Timestamp: new Date().toISOString().replace(/\.\d+/, ''),
    Version: '2015-04-01',
  })
    .flatMap(([name, value]) => (value === undefined ? [] : [`${name}=${encode(value)}`]))
    .join('&');
  const signature = createHmac('sha1', `${keys.secretAccessKey}&`)
    .update(`GET&%2F&${encode(query)}`)
    .digest('base64');
  const { status, body } = await exchange(
    what,
    `${settings.sts_endpoint ?? 'https://sts.aliyuncs.com'}/?${query}&Signature=${encode(signature)}`,
  );
  const { Credentials: given, Code } = parseJson<{ Credentials: Record<string, string>; Code: string }>(body) ?? {};
  if (!given) throw roleRefusal(what, status, Code);
  return {
    accessKeyId: String(given.AccessKeyId),
    secretAccessKey: String(given.AccessKeySecret),
    sessionToken: given.SecurityToken,
    expiration: new Date(String(given.Expiration)),
  };
}

/** Assumes a role on Tencent Cloud, with its TC3-HMAC-SHA256 signature. */
async function tencentRole({ settings }: UnsealedEndpoint, keys: AccessKeys, what: string): Promise<AccessKeys> {
  const url = new URL(settings.sts_endpoint ?? 'https://sts.tencentcloudapi.com');
  const body = JSON.stringify(roleRequest(settings));
  const hash = (text: string): string => createHash('sha256').update(text).digest('hex');
  const now = new Date();
  const seconds = String(Math.floor(now.getTime() / 1000));
  const scope = [now.toISOString().slice(0, 10), 'sts', 'tc3_request'];
  const request = [
    'POST',
    '/',
    '',
    `content-type:application/json\nhost:${url.host}\n`,
    'content-type;host',
    hash(body),
  ].join('\n');
  const signature = [...scope, ['TC3-HMAC-SHA256', seconds, scope.join('/'), hash(request)].join('\n')]
    .reduce(
      (key: Buffer, part) => createHmac('sha256', key).update(part).digest(),
      Buffer.from(`TC3${keys.secretAccessKey}`),
    )
    .toString('hex');
  const headers = {
    Authorization: `TC3-HMAC-SHA256 Credential=${keys.accessKeyId}/${scope.join('/')}, SignedHeaders=content-type;host, Signature=${signature}`,
    'Content-Type': 'application/json',
    'X-TC-Action': 'AssumeRole',
    'X-TC-Region': settings.region ?? DEFAULT_REGION,
    'X-TC-Timestamp': seconds,
    'X-TC-Version': '2018-08-13',
    ...(keys.sessionToken && { 'X-TC-Token': keys.sessionToken }),
  };
  const answer = await exchange(what, url.href, { method: 'POST', headers, body });
  const response = parseJson<{
    Response: { Credentials?: Record<string, string>; ExpiredTime?: number; Error?: { Code: string } };
  }>(answer.body)?.Response;
  const given = response?.Credentials;
  if (!given) throw roleRefusal(what, answer.status, response?.Error?.Code);
  return {
    accessKeyId: String(given.TmpSecretId),
    secretAccessKey: String(given.TmpSecretKey),
    sessionToken: given.Token,
    expiration: new Date(Number(response.ExpiredTime) * 1000),
  };
}

/** Returns a key provider, or undefined for the AWS SDK's default chain. A role's keys are renewed before expiry. */
export function keysFor(cloud: UnsealedEndpoint): (() => Promise<AccessKeys>) | undefined {
  const own = ownKeys(cloud);
  if (!cloud.settings.role_arn) return own && (async () => ({ ...own }));
  const what = `assume the role ${cloud.settings.role_arn}`;
  const assume = (): Promise<AccessKeys> =>
    cloud.type === 'S3' || !own
      ? amazonRole(cloud, what)
      : (cloud.type === 'OSS' ? alibabaRole : tencentRole)(cloud, own, what);
  let held: AccessKeys | undefined;
  return async () => {
    if (!held?.expiration || !(held.expiration.getTime() - Date.now() > SESSION.renewMs)) held = await assume();
    return { ...held };
  };
}
