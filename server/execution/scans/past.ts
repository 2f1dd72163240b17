/** Time travel: resolves a time or a version as written to a version at which a table can be read, and reads it. */
import { SqlError } from '../../../parser/error.ts';
import type { Query } from '../../../parser/tree/query.ts';
import type { BoundPointInTime, RelationSource } from '../../../planner/relations/sources.ts';
import { changeRows } from '../../../planner/relations/streams.ts';
import { columnById, isStored } from '../../../storage/catalog/catalog.ts';
import type { StoredTable } from '../../../storage/catalog/objects.ts';
import { type ChangeWindow, rowsAt } from '../../../storage/layout/feed.ts';
import { columnChanges, presentValue, valueAt } from '../../../storage/layout/past-values.ts';
import { retentionMs } from '../../../storage/retention.ts';
import { earliestOf, isExpired, readWindow, versionAt } from '../../../storage/transactions/commit-log.ts';
import { horizonOf, positionOf } from '../../../storage/transactions/snapshot.ts';
import type { Transaction } from '../../../storage/transactions/transaction.ts';
import { pastDenied, predatesGrant, requireForkGranted, requireGranted } from './granted-past.ts';

type Print = (query: Query) => string;

function shown(time: number): string {
  return new Date(time).toISOString().replace('T', ' ').replace('Z', '+00');
}

async function keptVersion(
  transaction: Transaction,
  table: StoredTable,
  { unit, query }: BoundPointInTime,
  print: Print,
  isEnd: boolean,
): Promise<number> {
  const { snapshot, catalog } = transaction;
  const [row] = await transaction.rows(`SELECT (${print(query)}) AS wanted, epoch_us(now()) AS began`);
  if (row?.wanted === null)
    throw new SqlError(
      'null_value_not_allowed',
      `the ${unit.toLowerCase()} to read ${catalog.fullName(table)} at is NULL`,
    );
  const [wanted, began] = [Number(row?.wanted), Number(row?.began)];
  const isVersion = unit === 'VERSION';
  const what = isVersion ? `version ${wanted}` : Math.abs(wanted) < 8e18 ? shown(wanted / 1000) : 'that time';
  if (wanted > (isVersion ? snapshot.version : (Date.now() + 1) * 1000)) {
    if (isEnd) return snapshot.version;
    throw new SqlError('invalid_parameter_value', `${what} is in the future`, {
      hint: isVersion ? `The latest is ${snapshot.version}.` : undefined,
    });
  }
  // This snapshot cannot show what was committed after it was taken.
  if (!isVersion && wanted > began) transaction.requireCurrent(table.id);
  const earliest = await earliestOf(transaction, table, began / 1000 - retentionMs(table));
  if (!earliest)
    throw new SqlError('snapshot_too_old', `${catalog.fullName(table)} has no history until its creation commits`);
  if (wanted >= (isVersion ? earliest.version : earliest.time * 1000)) {
    if (isVersion) return wanted;
    const altered = columnChanges(table).flatMap(({ version, time }) => (time * 1000 <= wanted ? version : []));
    return Math.max(earliest.version, await versionAt(transaction, table, wanted), ...altered);
  }
  throw new SqlError(
    'snapshot_too_old',
    `${catalog.fullName(table)} cannot be read as of ${what}: the earliest available is ${shown(earliest.time)}, version ${earliest.version}`,
    {
      hint: earliest.isCreation
        ? 'That is when it was created.'
        : "Raise its 'data_retention_days' to keep more history.",
    },
  );
}

/** With `isEnd`, a time or a version in the future stands for the transaction's snapshot. */
export async function versionOf(
  transaction: Transaction,
  table: StoredTable,
  point: BoundPointInTime,
  print: Print,
  isEnd = false,
): Promise<number> {
  const [version, { since }] = [await keptVersion(transaction, table, point, print, isEnd), point];
  if (!(await predatesGrant(transaction, { table, from: { version }, since }))) return version;
  const message = `${transaction.catalog.fullName(table)} cannot be read as of version ${version}`;
  const reader = version < (table.pastSince ?? 0) ? 'A superuser' : `Its owner, ${table.owner},`;
  throw pastDenied(message, since, `${reader} can read that version and copy from it.`);
}

/** Undefined means no rows. */
export async function readPast(
  transaction: Transaction,
  source: Extract<RelationSource, { kind: 'past' | 'changes' }>,
  print: Print,
): Promise<string | undefined> {
  const { table } = source;
  const columns = source.columnIds.map((id) => columnById(table, id));
  if (source.kind === 'past') {
    const version = await versionOf(transaction, table, source.at, print);
    return rowsAt(await readWindow(transaction, { table, to: { version } }), columns, version);
  }
  const from = await versionOf(transaction, table, source.from, print);
  const to = source.to ? await versionOf(transaction, table, source.to, print, true) : transaction.snapshot.version;
  if (to < from) throw new SqlError('invalid_parameter_value', 'the changes asked for end before they start');
  const window = await readWindow(transaction, { table, from: { version: from }, to: { version: to } });
  const values = columns.map((column) => valueAt(table, column, from, presentValue(column)));
  return changeRows(source, window, values, horizonOf(transaction.snapshot, table.id));
}

export function windowAt(transaction: Transaction, table: StoredTable, version: number): Promise<ChangeWindow> {
  if (!isExpired(transaction, table, { version })) return readWindow(transaction, { table, to: { version } });
  throw new SqlError(
    'snapshot_too_old',
    `${transaction.catalog.fullName(table)} no longer has its history of version ${version}`,
    {
      hint: "Raise its 'data_retention_days' to keep more history.",
    },
  );
}

export async function readFixed(
  transaction: Transaction,
  { table, at, columnIds, since = 0 }: Extract<RelationSource, { kind: 'fixed' }>,
): Promise<string> {
  const { snapshot, catalog } = transaction;
  const snapshots = positionOf(snapshot, table.iceberg?.id, 'iceberg')?.snapshots;
  const point =
    'version' in at ? { tableId: table.id, ...at } : snapshots?.find(({ id }) => String(id) === at.snapshot);
  const read = point && catalog.find(point.tableId);
  if (!point || !isStored(read))
    throw new SqlError('undefined_object', `${catalog.fullName(table)} has no such snapshot`, {
      hint: 'sys.iceberg_snapshots lists those that it has.',
    });
  const columns = columnIds.map((id) => columnById(read, id));
  const window = await windowAt(transaction, read, point.version);
  const [reader, remedy] =
    'version' in at ? ['the branch', 'Start a new branch.'] : ['the snapshot', 'Read a later one.'];
  await requireGranted(transaction, { table: read, from: { version: point.version }, since }, reader, remedy);
  await requireForkGranted(transaction, read, since);
  return rowsAt(window, columns, point.version);
}
