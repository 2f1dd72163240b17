/** The rules for a pipe's files and its queue. */

import { SqlError, unsupported } from '../../../parser/error.ts';
import type { Options } from '../../../planner/catalog/options.ts';
import type { Catalog } from '../../../storage/catalog/catalog.ts';
import type {
  AnyPipe,
  CatalogObject,
  FileSourceSettings,
  Pipe,
  QueueReference,
  Volume,
} from '../../../storage/catalog/objects.ts';
import { type Connectors, endpointOf } from '../../../storage/connectors/connectors.ts';
import { mnsEndpoint } from '../../../storage/connectors/queues/mns.ts';
import { liveTable } from '../../../storage/layout/layout.ts';
import { readLoadedFiles } from '../../../storage/records/loads.ts';
import { raiseWarnings } from '../../../storage/records/warnings.ts';
import type { StatementContext } from '../../execution/context.ts';
import type { FilesPlan } from './plan.ts';

export const FILE_MODES = [
  'ingest_mode',
  'aws_sqs_queue',
  'alicloud_mns_queue',
  'notification_provider',
  'notification_queue_reference',
] as const;

const LOOKBACK_DAYS = { singdata: 7, dremio: 14 };

type ModeOptions = Pick<Options<(typeof FILE_MODES)[number]>, 'text' | 'choice' | 'invalid' | 'required'>;

function queueOf(catalog: Catalog, volume: Volume, options: ModeOptions): QueueReference | undefined {
  const provider = options.choice('notification_provider', ['AWS_SQS', 'ALICLOUD_MNS']);
  if (!provider && options.text('notification_queue_reference') !== undefined)
    throw options.invalid('notification_provider', 'is required with a NOTIFICATION_QUEUE_REFERENCE');
  const named: QueueReference[] = [
    ...(provider ? [{ provider, name: options.required('notification_queue_reference') }] : []),
    ...(options.text('aws_sqs_queue') === undefined
      ? []
      : [{ provider: 'AWS_SQS', name: options.required('aws_sqs_queue') } as const]),
    ...(options.text('alicloud_mns_queue') === undefined
      ? []
      : [{ provider: 'ALICLOUD_MNS', name: options.required('alicloud_mns_queue') } as const]),
  ];
  const [queue, other] = named;
  if (other) throw new SqlError('invalid_parameter_value', 'a pipe reads one queue');
  return queue && checkedQueue(catalog, volume, queue);
}

export function checkedQueue(catalog: Catalog, volume: Volume, queue: QueueReference): QueueReference {
  const endpoint = volume.connectionId === undefined ? undefined : endpointOf(catalog, volume.connectionId);
  const type = queue.provider === 'AWS_SQS' ? 'S3' : 'OSS';
  if (endpoint?.type !== type)
    throw new SqlError(
      'wrong_object_type',
      `${queue.provider} announces files in ${type}, and volume ${catalog.fullName(volume)} is not there`,
      { hint: 'Leave the queue out, and the volume is listed instead.' },
    );
  if (type === 'OSS') mnsEndpoint(endpoint);
  return queue;
}

/** Two readers of one queue would take each other's events. `id` is the pipe or the volume that wants to read it. */
export function checkQueueUnread(catalog: Catalog, id: number, volume: Volume, queue: QueueReference): void {
  const identity = (through: CatalogObject | undefined, reference: QueueReference | undefined): string | undefined => {
    if (through?.kind !== 'volume' || through.connectionId === undefined || !reference) return undefined;
    const { endpoint, queue_endpoint, region } = endpointOf(catalog, through.connectionId).settings;
    const [, , , arnRegion] = reference.name.startsWith('arn:') ? reference.name.split(':') : [];
    return String([
      queue_endpoint ?? endpoint,
      arnRegion ?? region ?? 'us-east-1',
      reference.name.split(/[:/]/).at(-1),
    ]);
  };
  const readBy = (reader: AnyPipe | Volume): string | undefined =>
    reader.kind === 'volume'
      ? identity(reader, reader.directory?.queue)
      : reader.source.kind === 'files'
        ? identity(catalog.find(reader.source.volumeId), reader.source.queue)
        : undefined;
  const other = catalog
    .all('pipe', 'volume')
    .find((each) => each.id !== id && readBy(each) === identity(volume, queue));
  if (other)
    throw new SqlError(
      'object_in_use',
      `${other.kind} ${catalog.fullName(other)} already reads the queue ${queue.name}`,
      { hint: 'Give each reader a queue of its own.' },
    );
}

/** Refuses overlapping folders if either pipe purges, as it would delete files before the other had loaded them. */
function checkOverlap(catalog: Catalog, id: number, source: FileSourceSettings): void {
  const locationOf = ({ volumeId, folder, recursive }: FileSourceSettings) => {
    const volume = catalog.find(volumeId);
    if (volume?.kind !== 'volume') return undefined;
    const host =
      volume.connectionId === undefined ? undefined : endpointOf(catalog, volume.connectionId).settings.endpoint;
    return { host, url: (volume.url ?? `${catalog.fullName(volume)}/`) + folder, recursive };
  };
  const own = locationOf(source);
  for (const pipe of catalog.all('pipe')) {
    const other = pipe.id !== id && pipe.source.kind === 'files' ? locationOf(pipe.source) : undefined;
    if (!own || !other || pipe.source.kind !== 'files') continue;
    const name = catalog.fullName(pipe);
    const overlaps =
      own.host === other.host &&
      (own.url === other.url ||
        (own.recursive && other.url.startsWith(own.url)) ||
        (other.recursive && own.url.startsWith(other.url)));
    if (overlaps && (source.purge || pipe.source.purge))
      throw new SqlError('object_in_use', `pipe ${name} already reads ${other.url}`, {
        hint: 'A pipe that purges needs its files to itself. Use another folder, or INGEST_MODE = LIST for both.',
      });
  }
}

/** `old` is what the pipe read before, if its COPY is being replaced. */
export function fileSettings(
  catalog: Catalog,
  id: number,
  { scan, volume, input }: FilesPlan,
  options: ModeOptions,
  purgeOption: boolean | undefined,
  old?: FileSourceSettings,
): FileSourceSettings {
  if (scan.files || scan.pattern !== undefined)
    throw unsupported('FILES or REGEXP in a pipe', { at: scan.at, hint: 'A pipe reads every file of its folder.' });
  const mode = options.choice('ingest_mode', ['LIST', 'LIST_PURGE', 'EVENT_NOTIFICATION']);
  const queue = queueOf(catalog, volume, options) ?? old?.queue;
  if (mode && (mode === 'EVENT_NOTIFICATION') !== (queue !== undefined))
    throw options.invalid(
      'ingest_mode',
      queue ? `${mode} reads no queue` : 'EVENT_NOTIFICATION needs a queue: give AWS_SQS_QUEUE or ALICLOUD_MNS_QUEUE',
    );
  if (mode?.startsWith('LIST') && purgeOption === (mode === 'LIST'))
    throw options.invalid('ingest_mode', `${mode} contradicts PURGE = ${purgeOption}`);
  const source = {
    lookbackDays: LOOKBACK_DAYS[scan.dialect],
    ...old,
    ...input,
    queue,
    purge: purgeOption ?? (mode ? mode === 'LIST_PURGE' : (old?.purge ?? false)),
  };
  if (queue) checkQueueUnread(catalog, id, volume, queue);
  checkOverlap(catalog, id, source);
  return source;
}

/** Warns if a new pipe will load files again that an earlier pipe or a COPY INTO has put in its table. */
export async function warnOfReloading(
  { transaction, notice }: StatementContext,
  { id, load, source }: Pipe,
  connectors: Connectors,
): Promise<void> {
  if (source.kind !== 'files') return;
  const { catalog, signal } = transaction;
  const [table, loaded] = [catalog.stored(load.tableId), await readLoadedFiles(transaction, load.tableId)];
  if (loaded.size === 0 || (await transaction.rows(`SELECT 1 FROM ${liveTable(table)} LIMIT 1`)).length === 0) return;
  const files = await connectors.files(catalog, catalog.get(source.volumeId, 'volume'), source);
  // A volume that cannot be listed now may still have all of them.
  const listing = await files
    .list(signal)
    .catch(() => undefined)
    .finally(() => files.close());
  const urls = listing?.map(({ path }) => files.url + path) ?? [...loaded].filter((url) => url.startsWith(files.url));
  const again = urls.filter((url) => loaded.has(url));
  if (again.length === 0) return;
  const cause = `${again.length} of the pipe's files had given rows to ${catalog.fullName(table)} before it was created, such as ${again[0]}, and it loads them again`;
  await raiseWarnings(transaction, id, [{ kind: 'reloaded', subject: files.url, count: again.length, cause }]);
  notice({ severity: 'WARNING', message: `${cause}. To change a pipe and keep its position, use ALTER PIPE ... AS` });
}
