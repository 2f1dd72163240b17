/** Reads and validates the settings of a connection. */
import { isIPv6 } from 'node:net';
import { SqlError, unsupported } from '../../parser/error.ts';
import type { Option } from '../../parser/tree/clauses.ts';
import type { ConnectionSettings, Endpoint } from '../../storage/catalog/objects.ts';
import { Options } from './options.ts';

const CLIENT_CREDENTIALS = [
  'sasl_oauthbearer_token_endpoint_url',
  'sasl_oauthbearer_client_id',
  'sasl_oauthbearer_client_secret',
] as const;
const KEYS = ['access_key_id', 'secret_access_key', 'session_token', 'role_arn', 'external_id', 'region'] as const;
/** The settings that each kind of SASL login takes. */
const LOGINS = {
  password: ['sasl_username', 'sasl_password'],
  OAUTHBEARER: [
    'sasl_oauthbearer_token',
    ...CLIENT_CREDENTIALS,
    'sasl_oauthbearer_scope',
    'sasl_oauthbearer_extensions',
  ],
  AWS_MSK_IAM: [...KEYS, 'sts_endpoint'],
} as const;
const LOGIN = [...LOGINS.password, ...LOGINS.OAUTHBEARER, ...LOGINS.AWS_MSK_IAM] as const;
const MECHANISMS = ['PLAIN', 'SCRAM-SHA-256', 'SCRAM-SHA-512', 'OAUTHBEARER', 'AWS_MSK_IAM'];
const TLS = ['ssl_ca', 'ssl_certificate', 'ssl_key'] as const;
const KAFKA = [
  'bootstrap_servers',
  'security_protocol',
  'sasl_mechanism',
  ...LOGIN,
  ...TLS,
  'schema_registry_url',
  'schema_registry_username',
  'schema_registry_password',
] as const;
const POSTGRES = ['host', 'port', 'database', 'user', 'password', 'ssl_mode', ...TLS] as const;
const SSL_MODES = ['disable', 'prefer', 'require', 'verify-ca', 'verify-full'];
const CLOUD = [...KEYS, 'endpoint', 'queue_endpoint', 'sts_endpoint'] as const;
const API = [
  'base_url',
  'api_key',
  'provider',
  'model',
  'max_concurrency',
  'timeout_in_seconds',
  'max_retries',
  'webhook_url',
  'signing_secret',
] as const;
/** Standard Webhooks asks for a key of this many bytes. */
const SIGNING_KEY_BYTES = { least: 24, most: 64 };
const RANGES = {
  port: [1, 65_535],
  max_concurrency: [1, 256],
  timeout_in_seconds: [0.1, 3600],
  max_retries: [0, 20],
} as const;

type SettingName = (typeof KAFKA | typeof POSTGRES | typeof CLOUD | typeof API)[number] | 'app_id';

const SETTINGS: Readonly<Record<Endpoint['type'], readonly SettingName[]>> = {
  KAFKA,
  POSTGRES,
  S3: CLOUD,
  OSS: CLOUD,
  COS: [...CLOUD, 'app_id'],
  API,
};

/** For each secret, the settings whose addresses receive that secret or a token made with it. */
const SENT_TO: Partial<Record<Endpoint['type'], Partial<Record<SettingName, readonly SettingName[]>>>> = {
  KAFKA: {
    sasl_password: ['bootstrap_servers'],
    sasl_oauthbearer_token: ['bootstrap_servers'],
    sasl_oauthbearer_client_secret: ['sasl_oauthbearer_token_endpoint_url', 'bootstrap_servers'],
    secret_access_key: ['bootstrap_servers', 'sts_endpoint'],
    session_token: ['bootstrap_servers', 'sts_endpoint'],
    schema_registry_password: ['schema_registry_url'],
  },
  POSTGRES: { password: ['host', 'port'] },
  API: { api_key: ['base_url', 'webhook_url'] },
};

export function endpointType(written: string): Endpoint['type'] {
  if (['AI_FUNCTION', 'CLOUD_FUNCTION', 'HTTP', 'API'].includes(written.toUpperCase())) return 'API';
  if (written.toUpperCase() === 'POSTGRESQL') return 'POSTGRES';
  const type = (['KAFKA', 'POSTGRES', 'S3', 'OSS', 'COS'] as const).find((each) => each === written.toUpperCase());
  if (!type)
    throw unsupported(`a connection of TYPE ${written.toUpperCase()}`, {
      hint: 'The types are KAFKA, POSTGRES, S3, OSS, COS, AI_FUNCTION and HTTP.',
    });
  return type;
}

function readUrl(options: Options<SettingName>, name: SettingName): string | undefined {
  const host = options.text(name);
  if (!host) return host;
  const url = host.includes('://') ? host : `https://${host}`;
  if (!(URL.canParse(url) && /^https?:\/\/[^@?#]+$/.test(url)))
    throw options.invalid(name, 'must be a host name or an http(s) URL, with no user or password');
  // Paths are appended to the other URLs. The token URL is used as it is, and some issuers need its last slash.
  return name === 'sasl_oauthbearer_token_endpoint_url' ? url : url.replace(/\/+$/, '');
}

/** A webhook's URL is used as it is, with its query and its last slash. */
function readWebhookUrl(options: Options<SettingName>): string | undefined {
  const url = options.text('webhook_url');
  if (url && !(URL.canParse(url) && /^https?:\/\/[^\s/?#@]+([/?][^\s#]*)?$/.test(url)))
    throw options.invalid('webhook_url', 'must be an http(s) URL, with no user, password or fragment');
  return url;
}

/** While a secret is being rotated there are two, and each request is signed with both. */
function readSigningSecrets(options: Options<SettingName>): string | undefined {
  const { least, most } = SIGNING_KEY_BYTES;
  const secrets = options.list('signing_secret');
  const isValid = (secret: string): boolean => {
    const key = Buffer.from(secret.slice('whsec_'.length), 'base64');
    return secret === `whsec_${key.toString('base64')}` && key.length >= least && key.length <= most;
  };
  if (!secrets.every(isValid))
    throw options.invalid(
      'signing_secret',
      `must be whsec_ followed by ${least} to ${most} random bytes in base64, such as "openssl rand -base64 32" prints`,
    );
  return secrets.join(',') || undefined;
}

function readBrokers(options: Options<SettingName>): string | undefined {
  const brokers = options.list('bootstrap_servers');
  const isAddress = (broker: string): boolean =>
    /^[\w.-]+:\d{1,5}$/.test(broker) && Number(broker.split(':')[1]) < 65_536;
  if (!brokers.every(isAddress)) throw options.invalid('bootstrap_servers', "must be a list such as ['host:9092']");
  return brokers.join(',') || undefined;
}

/** RFC 7628 allows only letters in a name, and keeps `auth` for the token. */
function readExtensions(options: Options<SettingName>, name: SettingName): string | undefined {
  const pairs = options.list(name);
  if (!pairs.every((pair) => /^(?!auth=)[A-Za-z]+=[ -~]+$/.test(pair)))
    throw options.invalid(name, "must be pairs such as 'logicalCluster=lkc-1,identityPoolId=pool-1'");
  return pairs.join(',') || undefined;
}

function readSetting(options: Options<SettingName>, name: SettingName): string | undefined {
  if (name === 'bootstrap_servers') return readBrokers(options);
  if (options.text(name) === '') return '';
  if (name === 'webhook_url') return readWebhookUrl(options);
  if (name === 'signing_secret') return readSigningSecrets(options);
  if (name === 'port' || name === 'max_concurrency' || name === 'timeout_in_seconds' || name === 'max_retries') {
    const value = options.number(name, RANGES[name][0], RANGES[name][1]);
    if (name !== 'timeout_in_seconds' && !Number.isInteger(value ?? 0))
      throw options.invalid(name, 'must be a whole number');
    return value?.toString();
  }
  if (name === 'sasl_oauthbearer_extensions') return readExtensions(options, name);
  if ((name === 'api_key' || name === 'sasl_oauthbearer_token') && /[^!-~]/.test(options.text(name) ?? ''))
    throw options.invalid(name, 'may hold only printable ASCII characters, and no spaces');
  if (name === 'security_protocol') return options.choice(name, ['PLAINTEXT', 'SSL', 'SASL_PLAINTEXT', 'SASL_SSL']);
  if (name === 'sasl_mechanism') return options.choice(name, MECHANISMS);
  if (name === 'ssl_mode') return options.choice(name, SSL_MODES);
  if (/endpoint$|_url$/.test(name)) return readUrl(options, name);
  const value = options.text(name);
  if (name.startsWith('ssl_') && value?.includes('-----BEGIN') === false)
    throw options.invalid(name, 'takes the text of a PEM file, not its path');
  if (name === 'host' && !/^[\w.-]*$/.test(value ?? '') && !isIPv6(value ?? ''))
    throw options.invalid(name, 'must be a host name or an IP address, with no port or scheme');
  if ((name === 'region' || name === 'app_id') && !/^[\w-]*$/.test(value ?? ''))
    throw options.invalid(name, 'may hold only letters, digits and dashes');
  return value;
}

/** Refuses any setting of a Kafka connection that its protocol or its SASL mechanism would ignore. */
function checkAllUsed(settings: ConnectionSettings, options: Options<SettingName>): void {
  const { security_protocol: protocol = 'PLAINTEXT', sasl_mechanism: mechanism = 'PLAIN' } = settings;
  const refuse = (names: readonly SettingName[], when: unknown, why: string): void => {
    const unused = names.find((name) => settings[name]);
    if (when && unused) throw options.invalid(unused, `has no use with ${why}`);
  };
  refuse(['sasl_mechanism', ...LOGIN], !protocol.startsWith('SASL'), `SECURITY_PROTOCOL = ${protocol}`);
  refuse(TLS, !protocol.endsWith('SSL'), `SECURITY_PROTOCOL = ${protocol}`);
  const login = mechanism in LOGINS ? mechanism : 'password';
  for (const [other, names] of Object.entries(LOGINS)) refuse(names, other !== login, `SASL_MECHANISM = ${mechanism}`);
  refuse([...CLIENT_CREDENTIALS, 'sasl_oauthbearer_scope'], settings.sasl_oauthbearer_token, 'SASL_OAUTHBEARER_TOKEN');
}

function checkTogether(type: Endpoint['type'], settings: ConnectionSettings, options: Options<SettingName>): void {
  const needs = (name: SettingName, when: unknown, why: string): void => {
    if (when && !settings[name]) throw options.invalid(name, `is required${why}`);
  };
  const pair = (a: SettingName, b: SettingName): void => {
    needs(a, settings[b], ` with ${b.toUpperCase()}`);
    needs(b, settings[a], ` with ${a.toUpperCase()}`);
  };
  const { security_protocol: protocol = 'PLAINTEXT', sasl_mechanism: mechanism = 'PLAIN' } = settings;
  if (type === 'KAFKA') checkAllUsed(settings, options);
  needs('bootstrap_servers', type === 'KAFKA', '');
  for (const name of ['host', 'database', 'user'] as const) needs(name, type === 'POSTGRES', '');
  needs('ssl_ca', settings.ssl_mode === 'verify-ca', ' with SSL_MODE = verify-ca');
  const unused = settings.ssl_mode === 'disable' && TLS.find((name) => settings[name]);
  if (unused) throw options.invalid(unused, 'has no use with SSL_MODE = disable');
  needs('base_url', type === 'API' && !settings.webhook_url, ', or else WEBHOOK_URL');
  const forCalls = (['base_url', 'provider', 'model', 'max_concurrency', 'max_retries'] as const).find(
    (name) => settings[name],
  );
  if (settings.webhook_url && forCalls) throw options.invalid(forCalls, 'has no use with WEBHOOK_URL');
  needs('sasl_username', protocol.startsWith('SASL') && !(mechanism in LOGINS), ` with ${protocol}`);
  const isIssued = mechanism === 'OAUTHBEARER' && !settings.sasl_oauthbearer_token;
  for (const name of CLIENT_CREDENTIALS)
    needs(name, isIssued, ' with OAUTHBEARER, unless SASL_OAUTHBEARER_TOKEN is given');
  needs('region', mechanism === 'AWS_MSK_IAM', ' with AWS_MSK_IAM');
  needs('schema_registry_url', settings.schema_registry_username, ' with SCHEMA_REGISTRY_USERNAME');
  needs('region', (type === 'OSS' || type === 'COS') && !settings.endpoint, ' when there is no ENDPOINT');
  needs('access_key_id', settings.session_token, ' with SESSION_TOKEN');
  needs('role_arn', settings.external_id ?? settings.sts_endpoint, ' with EXTERNAL_ID or STS_ENDPOINT');
  pair('sasl_username', 'sasl_password');
  pair('ssl_certificate', 'ssl_key');
  pair('schema_registry_username', 'schema_registry_password');
  pair('access_key_id', 'secret_access_key');
}

/** Applies the `given` settings over the `old` ones. An empty string removes a setting. */
export function readSettings(
  type: Endpoint['type'],
  given: readonly Option[],
  old: ConnectionSettings,
  notice: (message: string) => void,
): ConnectionSettings {
  const known = SETTINGS[type];
  // ACCESS_KEY means the secret when it comes with OSS's ACCESS_ID, and the key's id when it comes with SECRET_KEY.
  const isSecret =
    given.some(({ name }) => name === 'access_id' || name === 'access_key_id') ||
    (type === 'OSS' && !given.some(({ name }) => name === 'secret_key'));
  const aliases = {
    access_id: 'access_key_id',
    access_key: isSecret ? 'secret_access_key' : 'access_key_id',
    secret_key: 'secret_access_key',
    username: type === 'POSTGRES' ? 'user' : 'sasl_username',
    dbname: 'database',
    sslmode: 'ssl_mode',
    password: 'sasl_password',
  } as const;
  const options = new Options<SettingName>(given, { known, aliases }, notice);
  const settings: ConnectionSettings = Object.fromEntries(
    known.map((name) => [name, readSetting(options, name) ?? old[name]]).filter(([, value]) => value),
  );
  for (const [secret, addresses] of Object.entries(SENT_TO[type] ?? {})) {
    const changed = addresses.find((address) => settings[address] !== old[address]);
    if (changed && settings[secret] && options.text(secret as SettingName) === undefined)
      throw new SqlError(
        'invalid_parameter_value',
        `a new ${changed.toUpperCase()} needs ${secret.toUpperCase()} to be given again`,
      );
  }
  checkTogether(type, settings, options);
  return settings;
}
