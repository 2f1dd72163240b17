/** CREATE STORAGE CONNECTION and CREATE EXTERNAL VOLUME. */
import { mkdir } from 'node:fs/promises';
import { resolve as absolute } from 'node:path';
import { pathToFileURL } from 'node:url';
import { messageOf, SqlError, unsupported } from '../../parser/error.ts';
import type { CreateConnection, CreateVolume } from '../../parser/statement.ts';
import { resolve } from '../../planner/names.ts';
import { Options } from '../../planner/options.ts';
import type { Endpoint } from '../../storage/objects.ts';
import type { Secrets } from '../../storage/secrets.ts';
import { checkFolder, type FolderAccess } from '../../storage/sources/folder.ts';
import type { Call, Completion } from './call.ts';
import { create, stillNeeded } from './create.ts';

type Described = { endpoint: Endpoint; comment?: string };

function kafkaEndpoint(statement: CreateConnection, { notice }: Call): Described {
  const options = new Options(
    statement.options,
    { known: ['bootstrap_servers', 'security_protocol', 'comment'] },
    notice,
  );
  const protocol =
    options.choice('security_protocol', ['PLAINTEXT', 'SSL', 'SASL_PLAINTEXT', 'SASL_SSL']) ?? 'PLAINTEXT';
  if (protocol !== 'PLAINTEXT') throw unsupported(`SECURITY_PROTOCOL ${protocol}`);
  const brokers = options.list('bootstrap_servers');
  const isAddress = (broker: string): boolean =>
    /^[\w.-]+:\d{1,5}$/.test(broker) && Number(broker.split(':')[1]) < 65_536;
  if (brokers.length === 0 || !brokers.every(isAddress))
    throw options.invalid('bootstrap_servers', "must be a list such as ['host:9092']");
  return { endpoint: { type: 'KAFKA', brokers }, comment: options.text('comment') };
}

function s3Endpoint(statement: CreateConnection, { notice }: Call, secrets: Secrets): Described {
  const known = [
    'access_key_id',
    'secret_access_key',
    'access_key',
    'secret_key',
    'endpoint',
    'region',
    'comment',
  ] as const;
  const options = new Options(statement.options, { known, missing: ['role_arn', 'queue_endpoint'] }, notice);
  const keys = {
    accessKeyId: options.text('access_key') ?? options.required('access_key_id'),
    secretAccessKey: options.text('secret_key') ?? options.required('secret_access_key'),
  };
  const host = options.text('endpoint');
  const url = host === undefined || host.includes('://') ? host : `https://${host}`;
  if (url !== undefined && !(URL.canParse(url) && /^https?:\/\/[^@]+$/.test(url)))
    throw options.invalid('endpoint', 'must be a host name or an http(s) URL, with no user or password');
  return {
    endpoint: { type: 'S3', url, region: options.text('region') ?? 'us-east-1', sealedKeys: secrets.seal(keys) },
    comment: options.text('comment'),
  };
}

export async function createConnection(call: Call, statement: CreateConnection, secrets: Secrets): Promise<Completion> {
  const type = statement.type.toUpperCase();
  if (type !== 'KAFKA' && type !== 'S3')
    throw unsupported(`a connection of TYPE ${type}`, { hint: 'The types are KAFKA and S3.' });
  const described = type === 'KAFKA' ? kafkaEndpoint(statement, call) : s3Endpoint(statement, call, secrets);
  await create(call, statement, 'connection', (_, place) => ({
    object: { kind: 'connection', ...place, ...described, dependsOn: [] } as const,
  }));
  return { tag: 'CREATE CONNECTION' };
}

/** The path is taken as written: a `%` or a `#` in it is part of a folder's name. */
async function folderUrl(location: string, access: FolderAccess): Promise<string> {
  const path = absolute(location.slice('file://'.length));
  await checkFolder(path, access);
  await mkdir(path, { recursive: true }).catch((error: unknown) => {
    throw new SqlError('io_error', `could not use the folder ${path}: ${messageOf(error)}`);
  });
  return pathToFileURL(`${path}/`).href;
}

export async function createVolume(call: Call, statement: CreateVolume, access: FolderAccess): Promise<Completion> {
  const options = new Options(
    statement.options,
    { known: ['recursive', 'comment'], hints: ['directory.enable', 'directory.auto_refresh'] },
    call.notice,
  );
  const { location, connection } = statement;
  const isFolder = location.startsWith('file:///');
  if (/^(oss|cos):/.test(location))
    throw unsupported(`a volume on ${location.slice(0, 3).toUpperCase()}`, {
      hint: "Use its S3 interface: an S3 connection and 's3://bucket/'.",
    });
  if (!isFolder && !/^s3:\/\/[^/]+/.test(location))
    throw new SqlError('invalid_parameter_value', "LOCATION must be 's3://bucket/prefix/' or 'file:///folder/'");
  if (isFolder !== (connection === undefined)) {
    throw new SqlError(
      'invalid_parameter_value',
      isFolder ? 'a local folder takes no connection' : 'a bucket needs USING CONNECTION',
      { at: connection?.at },
    );
  }
  const url = isFolder ? await folderUrl(location, access) : location.replace(/\/?$/, '/');
  await create(call, statement, 'volume', (catalog, place, replaced) => {
    const through = connection && resolve(call.names(catalog), connection, 'connection');
    if (through && through.endpoint.type !== 'S3')
      throw new SqlError('wrong_object_type', `connection ${through.name} is not of TYPE S3`, { at: connection?.at });
    const pipes = replaced ? catalog.dependents(replaced.id) : [];
    if (pipes.length > 0) throw stillNeeded(catalog, `replace volume ${place.name}`, pipes, 'Drop those first.');
    const fields = {
      url,
      connectionId: through?.id,
      recursive: options.boolean('recursive') ?? false,
      comment: options.text('comment'),
    };
    return { object: { kind: 'volume', ...place, ...fields, dependsOn: through ? [through.id] : [] } as const };
  });
  return { tag: 'CREATE VOLUME' };
}
