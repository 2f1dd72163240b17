/** CREATE VOLUME, LIST and REMOVE. */

import { mkdir } from 'node:fs/promises';
import { resolve as absolute } from 'node:path';
import { fileURLToPath, pathToFileURL } from 'node:url';
import { explain, messageOf, SqlError, unsupported } from '../../../parser/error.ts';
import type { VolumeCommand } from '../../../parser/tree/copy.ts';
import type { CreateVolume } from '../../../parser/tree/ddl.ts';
import { type NameScope, resolve } from '../../../planner/catalog/names.ts';
import { Options } from '../../../planner/catalog/options.ts';
import type { Table, Volume } from '../../../storage/catalog/objects.ts';
import type { Connectors } from '../../../storage/connectors/connectors.ts';
import { removeAll } from '../../../storage/connectors/files/files.ts';
import { checkFolder, type FolderAccess } from '../../../storage/connectors/files/folder.ts';
import { createTables } from '../../../storage/layout/layout.ts';
import type { Completion, StatementContext } from '../../execution/context.ts';
import { resultOf } from '../../execution/result-rows.ts';
import { afterSettling, chooseFiles } from '../../load/files/choose.ts';
import { checkedQueue, checkQueueUnread } from '../../load/files/pipe-settings.ts';
import { planFiles } from '../../load/files/plan.ts';
import { DEFAULT_LISTING_SECONDS } from '../../load/files/watcher.ts';
import { create } from '../ddl/create.ts';
import { clusterName } from '../ddl/options.ts';
import type { DdlContext } from '../object-type.ts';
import { directoryTable, firstListing, LIST_COLUMNS, openVolume } from './directory.ts';

const OPTIONS = [
  'recursive',
  'comment',
  'directory.enable',
  'directory.auto_refresh',
  'directory.refresh_interval_in_seconds',
  'notification.queue_type',
  'notification.queue_name',
  'notification.virtual_cluster',
] as const;

/** A queue implies AUTO_REFRESH, and that implies ENABLE. */
function directorySettings(
  context: StatementContext,
  names: NameScope,
  options: Options<(typeof OPTIONS)[number]>,
  volume: Volume,
): Omit<NonNullable<Volume['directory']>, 'tableId'> | undefined {
  const type = options.choice('notification.queue_type', ['AWS_SQS', 'SQS', 'ALICLOUD_MNS']);
  const name = type ? options.required('notification.queue_name') : options.text('notification.queue_name');
  if (!type && name !== undefined) throw options.invalid('notification.queue_type', 'is required');
  const queue =
    type && name
      ? checkedQueue(names.catalog, volume, { provider: type === 'SQS' ? 'AWS_SQS' : type, name })
      : undefined;
  if (queue) checkQueueUnread(names.catalog, volume.id, volume, queue);
  const seconds = options.number('directory.refresh_interval_in_seconds', 0.05, 86_400);
  const needsAuto = queue !== undefined || seconds !== undefined;
  const isAuto = options.boolean('directory.auto_refresh') ?? needsAuto;
  const isOn = options.boolean('directory.enable') ?? isAuto;
  if (needsAuto && !isAuto) throw options.invalid('directory.auto_refresh', 'must be on for a queue or an interval');
  if (isAuto && !isOn) throw options.invalid('directory.enable', 'must be on for AUTO_REFRESH');
  const listingSeconds = isAuto ? (seconds ?? DEFAULT_LISTING_SECONDS[queue ? 'behindQueue' : 'alone']) : undefined;
  return isOn
    ? {
        queue,
        listingSeconds,
        cluster: clusterName(names, options.text('notification.virtual_cluster'), context.cluster),
      }
    : undefined;
}

/** A directory with AUTO_REFRESH starts with the existing files, so a stream created next does not give them. */
async function startDirectory(
  { transaction, notice }: StatementContext,
  volume: Volume,
  table: Table,
  connectors: Connectors,
): Promise<void> {
  transaction.define(table.id, table);
  await transaction.run(createTables(table));
  if (volume.directory?.listingSeconds === undefined)
    return notice('without AUTO_REFRESH, its directory is empty until ALTER VOLUME ... REFRESH');
  const files = await openVolume(connectors, transaction.catalog, volume);
  const found = await afterSettling(() => files.list(transaction.signal), transaction.signal)
    .catch((error: unknown) => {
      transaction.signal?.throwIfAborted();
      notice({ severity: 'WARNING', message: `its directory starts empty: ${explain(error)}` });
      return [];
    })
    .finally(() => files.close());
  await firstListing(transaction, table, files.url, found);
}

async function makeFolder(path: string, folders: FolderAccess): Promise<void> {
  await checkFolder(path, folders);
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

export async function createVolume(
  context: DdlContext,
  statement: CreateVolume,
  connectors: Connectors,
): Promise<Completion> {
  const options = new Options(statement.options, { known: OPTIONS }, context.notice);
  const freshId = await context.transaction.newObjectId();
  const { connection } = statement;
  const url = urlOf(statement);
  const created = await create(context, statement, 'volume', (catalog, identity, replaced) => {
    const names = context.names(catalog);
    if (url && !connection) names.access.requireSuperuser('make a volume of a folder on the server');
    const through =
      connection && names.access.require(resolve(names, connection, 'connection'), 'USAGE', connection.at);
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
    const volume: Volume = { kind: 'volume', ...identity, ...fields, dependsOn: through ? [through.id] : [] };
    const settings = directorySettings(context, names, options, volume);
    if (replaced?.directory && !settings)
      throw unsupported('replacing a volume by one that has no directory', { hint: 'Drop it first.' });
    return {
      object: { ...volume, directory: settings && { ...settings, tableId: replaced?.directory?.tableId ?? freshId } },
    };
  });
  if (created && !connection) await makeFolder(fileURLToPath(connectors.urlOf(created.object)), connectors.folders);
  if (created?.object.directory?.tableId === freshId)
    await startDirectory(context, created.object, directoryTable(freshId, created.object.id), connectors);
  return { tag: 'CREATE VOLUME' };
}

/** REMOVE deletes at once, and no ROLLBACK brings the files back. */
export async function volumeCommand(
  context: StatementContext,
  { verb, scan }: VolumeCommand,
  connectors: Connectors,
): Promise<Completion> {
  const { transaction } = context;
  const { catalog } = transaction;
  const { volume, input } = planFiles(context.names(catalog), scan, context.notice);
  if (verb === 'REMOVE') context.names(catalog).access.require(volume, 'WRITE');
  const source = await connectors.files(catalog, volume, input);
  try {
    const files = await chooseFiles(transaction, source, scan, ({ path }) => !path.endsWith('/') && path !== '');
    if (verb === 'REMOVE')
      await removeAll(
        source,
        files.map(({ path }) => path),
        transaction.signal,
      );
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
