/** The properties that make a table an Iceberg table, and say where and how it is published. */

import { randomUUID } from 'node:crypto';
import { present, unsupported } from '../../../parser/error.ts';
import type { Option } from '../../../parser/tree/clauses.ts';
import { volumeNamed } from '../../../planner/catalog/names.ts';
import { Options, readDuration } from '../../../planner/catalog/options.ts';
import { partitionsText, readPartitions } from '../../../planner/iceberg/partitions.ts';
import { fileLayout } from '../../../planner/iceberg/schema.ts';
import type { Catalog } from '../../../storage/catalog/catalog.ts';
import type { IcebergSettings } from '../../../storage/catalog/iceberg.ts';
import type { StoredTable } from '../../../storage/catalog/objects.ts';
import { DAY_MS } from '../../../storage/retention.ts';
import type { StatementContext } from '../../execution/context.ts';

export const FORMATS = ['iceberg', 'native'] as const;
const ICEBERG_ONLY = [
  'location',
  'partitioned_by',
  'publish_interval',
  'publish_paused',
  'snapshots_kept',
  'snapshot_retention_days',
] as const;
export const FORMAT_PROPERTIES = ['table_format', ...ICEBERG_ONLY] as const;
type FormatOptions = Options<(typeof FORMAT_PROPERTIES)[number]>;

function homeOf(
  context: StatementContext,
  catalog: Catalog,
  options: FormatOptions,
  old: IcebergSettings | undefined,
): IcebergSettings['home'] {
  const location = options.text('location');
  if (!location) return location === undefined ? old?.home : undefined;
  const [, name, path] = /^@([^/]+)(?:\/(.*))?$/s.exec(location) ?? [];
  if (!name || /[?#%\p{Cc}]/u.test(path ?? ''))
    throw options.invalid('location', "is written '@volume/path', with no ?, # or %");
  const { volume, folder } = volumeNamed(
    context.names(catalog),
    { volume: { path: name.split('.') }, folder: path },
    'WRITE',
  );
  return { volumeId: volume.id, folder };
}

function intervalOf(options: FormatOptions): number | undefined {
  const text = options.text('publish_interval');
  const milliseconds = text === undefined ? undefined : (readDuration(text) ?? 0);
  if (milliseconds === undefined || (milliseconds >= 100 && milliseconds <= DAY_MS)) return milliseconds;
  throw options.invalid('publish_interval', "must be a time from 100 milliseconds to a day, such as '1 minute'");
}

/** Applies the format properties. `before` is the table being altered or replaced. A new one follows its schema. */
export async function withFormat<T extends StoredTable>(
  context: StatementContext,
  catalog: Catalog,
  table: T,
  given: readonly Option[],
  before?: StoredTable,
): Promise<T> {
  const isClause = ({ name }: Option): boolean => name === 'partitioned by';
  const options: FormatOptions = new Options(
    given.filter((each) => isClause(each) || FORMAT_PROPERTIES.some((name) => name === each.name)),
    { known: FORMAT_PROPERTIES, aliases: { 'partitioned by': 'partitioned_by' } },
    context.notice,
  );
  const [old, schema] = [before?.iceberg, catalog.find(table.schemaId)];
  const usual = before ? old !== undefined : schema?.kind === 'schema' && schema.prefersIceberg;
  if ((options.choice('table_format', FORMATS) ?? (usual ? 'iceberg' : 'native')) === 'native') {
    if (given.some(isClause)) context.notice('PARTITIONED BY has no effect, as this is not an Iceberg table');
    const unused = ICEBERG_ONLY.find((name) => given.some((each) => each.name === name));
    if (unused) throw options.invalid(unused, "applies only to a table whose 'table_format' is 'iceberg'");
    return { ...table, iceberg: undefined };
  }
  if (!schema || catalog.temporaryHome(schema)) throw unsupported('a temporary Iceberg table');
  const text = options.text('partitioned_by');
  const placement = {
    home: homeOf(context, catalog, options, old),
    partitions: text === undefined ? (old?.partitions ?? []) : readPartitions(text, table),
  };
  const isSame =
    old && JSON.stringify([old.home, old.partitions]) === JSON.stringify([placement.home, placement.partitions]);
  if (old && !isSame)
    context.notice('it becomes a new Iceberg table, and the files and snapshots of the old one are deleted');
  const kept = options.number('snapshots_kept', 1, 1000);
  const iceberg: IcebergSettings = {
    ...(isSame ? old : { id: await context.transaction.newObjectId(), uuid: randomUUID(), ...placement }),
    intervalMs: intervalOf(options) ?? old?.intervalMs,
    paused: options.boolean('publish_paused') ?? old?.paused,
    snapshotsKept: kept === undefined ? old?.snapshotsKept : Math.floor(kept),
    snapshotDays: options.number('snapshot_retention_days', 0, 3650) ?? old?.snapshotDays,
  };
  fileLayout({ ...table, iceberg });
  return { ...table, iceberg };
}

/** The properties that give a table its format, for its CREATE statement. */
export function formatProperties(
  catalog: Catalog,
  table: StoredTable,
): Record<string, string | number | boolean | undefined> {
  const { iceberg } = table;
  if (!iceberg) return catalog.get(present(table.schemaId), 'schema').prefersIceberg ? { table_format: 'native' } : {};
  const volume = catalog.find(iceberg.home?.volumeId);
  return {
    table_format: 'iceberg',
    location: volume && `@${catalog.schemaName(volume)}.${volume.name}/${iceberg.home?.folder}`,
    partitioned_by: partitionsText(table) || undefined,
    publish_interval: iceberg.intervalMs && `${iceberg.intervalMs} milliseconds`,
    publish_paused: iceberg.paused || undefined,
    snapshots_kept: iceberg.snapshotsKept,
    snapshot_retention_days: iceberg.snapshotDays,
  };
}
