/** CREATE VOLUME, LIST and REMOVE. */
import { mkdir } from 'node:fs/promises';
import { resolve as absolute } from 'node:path';
import { fileURLToPath, pathToFileURL } from 'node:url';
import { messageOf, SqlError } from '../../parser/error.ts';
import type { CreateVolume, VolumeCommand } from '../../parser/statement.ts';
import { resolve } from '../../planner/names.ts';
import { Options } from '../../planner/options.ts';
import { purgeAll } from '../../storage/sources/files.ts';
import { checkFolder, type FolderAccess } from '../../storage/sources/folder.ts';
import type { Outside } from '../../storage/sources/outside.ts';
import { chooseFiles } from '../ingest/choose-files.ts';
import { planFiles } from '../ingest/scan-plan.ts';
import { type Call, type Completion, resultOf } from './call.ts';
import { create } from './create.ts';

export const LIST_COLUMNS = {
  relative_path: 'VARCHAR',
  url: 'VARCHAR',
  size: 'BIGINT',
  last_modified_time: 'TIMESTAMPTZ',
};

async function makeFolder(path: string, access: FolderAccess): Promise<void> {
  await checkFolder(path, access);
  await mkdir(path, { recursive: true }).catch((error: unknown) => {
    throw new SqlError('io_error', `could not use the folder ${path}: ${messageOf(error)}`);
  });
}

/** A folder's path is taken as written: a `%` or a `#` in it is part of a name. */
function urlOf({ location, connection }: CreateVolume): string | undefined {
  const isBucket = /^(s3|oss|cos):\/\/[^/]+/.test(location ?? '');
  if (location !== undefined && !isBucket && !location.startsWith('file:///'))
    throw new SqlError(
      'invalid_parameter_value',
      "LOCATION must be 's3://bucket/prefix/', the same with oss or cos, or 'file:///folder/'",
    );
  if (isBucket !== (connection !== undefined))
    throw new SqlError(
      'invalid_parameter_value',
      isBucket ? 'a bucket needs USING CONNECTION' : 'a local folder takes no connection',
      { at: connection?.at },
    );
  return isBucket
    ? location?.replace(/\/?$/, '/')
    : location && pathToFileURL(`${absolute(location.slice('file://'.length))}/`).href;
}

export async function createVolume(call: Call, statement: CreateVolume, outside: Outside): Promise<Completion> {
  const options = new Options(
    statement.options,
    { known: ['recursive', 'comment'], hints: ['directory.enable', 'directory.auto_refresh'] },
    call.notice,
  );
  const { connection } = statement;
  const url = urlOf(statement);
  const created = await create(call, statement, 'volume', (catalog, place, replaced) => {
    const names = call.names(catalog);
    if (url && !connection) names.rights.requireSuperuser('make a volume of a folder on the server');
    const through =
      connection && names.rights.require(resolve(names, connection, 'connection'), 'USAGE', connection.at);
    const type = url?.slice(0, url.indexOf(':')).toUpperCase();
    if (through && through.endpoint.type !== type)
      throw new SqlError('wrong_object_type', `connection ${through.name} is not of TYPE ${type}`, {
        at: connection?.at,
      });
    if (replaced && !replaced.url && url)
      throw new SqlError(
        'wrong_object_type',
        `${catalog.fullName(replaced)} is a managed volume, and holds its own files`,
        { hint: 'Drop it first.' },
      );
    const fields = {
      url,
      connectionId: through?.id,
      recursive: options.boolean('recursive') ?? false,
      comment: options.text('comment'),
    };
    return { object: { kind: 'volume', ...place, ...fields, dependsOn: through ? [through.id] : [] } as const };
  });
  if (created && !connection) await makeFolder(fileURLToPath(outside.urlOf(created.object)), outside.access);
  return { tag: 'CREATE VOLUME' };
}

/** REMOVE deletes at once, and no ROLLBACK brings the files back. */
export async function volumeCommand(call: Call, { verb, scan }: VolumeCommand, outside: Outside): Promise<Completion> {
  const { transaction } = call;
  const { catalog } = transaction;
  const { volume, input } = planFiles(call.names(catalog), scan, call.notice);
  if (verb === 'REMOVE') call.names(catalog).rights.require(volume, 'WRITE');
  const source = await outside.files(catalog, volume, input);
  try {
    const files = await chooseFiles(transaction, source, scan, ({ path }) => !path.endsWith('/') && path !== '');
    if (verb === 'REMOVE') await purgeAll(source, files, transaction.signal);
    const rows = files.map(({ path, size, modifiedAt }) => [
      input.folder + path,
      source.url + path,
      size,
      new Date(modifiedAt),
    ]);
    return { tag: `${verb} ${files.length}`, rows: resultOf(LIST_COLUMNS, rows) };
  } finally {
    source.close();
  }
}
