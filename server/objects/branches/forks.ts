/** A branch's view of a table: main's past, until the branch first writes to it and gets a copy of its own. */
import { failedWith, messageOf, SqlError, unsupported } from '../../../parser/error.ts';
import type { Name } from '../../../parser/tree/query.ts';
import type { Statement } from '../../../parser/tree/statement.ts';
import { branchOf, lookUp, type Names } from '../../../planner/catalog/names.ts';
import type { Source } from '../../../planner/relations/sources.ts';
import { type Catalog, columnById, forkOf, isStored, MAIN } from '../../../storage/catalog/catalog.ts';
import type { Privilege, Stored, Table } from '../../../storage/catalog/objects.ts';
import { type ChangeWindow, rowsAt, rowsNow } from '../../../storage/layout/feed.ts';
import { createTables, imageColumns, liveTable } from '../../../storage/layout/layout.ts';
import { requireWholeRows } from '../../../storage/layout/past-values.ts';
import { isExpired, readWindow } from '../../../storage/transactions/commit-log.ts';
import { positionOf } from '../../../storage/transactions/snapshot.ts';
import type { Transaction } from '../../../storage/transactions/transaction.ts';
import { inUserTerms } from '../../execution/constraint-errors.ts';
import { requireForkGranted, requireGranted } from '../../execution/scans/granted-past.ts';

const WRITING: readonly Privilege[] = ['INSERT', 'UPDATE', 'DELETE', 'TRUNCATE'];
/** What a session on a branch can run that writes no table. All else would change main's definitions. */
const HARMLESS = ['create branch', 'merge branch', 'drop branch', 'unload', 'volume command'];

function windowAt(transaction: Transaction, table: Stored, version: number): Promise<ChangeWindow> {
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
  { table, at, columnIds, since = 0 }: Extract<Source, { kind: 'fixed' }>,
): Promise<string> {
  const { moment, catalog } = transaction;
  const snapshots = positionOf(moment, table.iceberg?.id ?? -1, 'iceberg')?.snapshots;
  const place =
    'version' in at ? { tableId: table.id, ...at } : snapshots?.find(({ id }) => String(id) === at.snapshot);
  const read = place && catalog.find(place.tableId);
  if (!place || !isStored(read))
    throw new SqlError('undefined_object', `${catalog.fullName(table)} has no such snapshot`, {
      hint: 'sys.iceberg_snapshots lists those that it has.',
    });
  const columns = columnIds.map((id) => columnById(read, id));
  const window = await windowAt(transaction, read, place.version);
  const [reader, remedy] =
    'version' in at ? ['the branch', 'Start a new branch.'] : ['the snapshot', 'Read a later one.'];
  await requireGranted(transaction, { table: read, from: { version: place.version }, since }, reader, remedy);
  await requireForkGranted(transaction, read, since);
  return rowsAt(window, columns, place.version);
}

/** A fork that counted by itself would give out numbers that main has given out, or will. */
function refuseRestart(names: Names, name: Name): void {
  const table = lookUp(names, name, 'table');
  if (table?.kind === 'table' && branchOf(names, name, table) && table.columns.some(({ numbering }) => numbering))
    throw unsupported('RESTART IDENTITY on a branch', {
      at: name.at,
      hint: 'A branch takes its numbers from the same counter as main.',
    });
}

/** The names of the tables that a statement writes. On a branch it refuses one that defines something. */
export function targetsOf(statement: Statement, names: Names): readonly Name[] {
  if ('target' in statement) return [statement.target.name];
  if (statement.kind === 'truncate') {
    for (const name of statement.restart ? statement.tables : []) refuseRestart(names, name);
    return statement.tables;
  }
  if (statement.kind === 'copy' || statement.kind === 'copy in') return [statement.table];
  const isTemporary =
    statement.kind === 'drop'
      ? statement.names.every((name) => {
          const object = lookUp(names, name, statement.objectKind);
          return !object || names.catalog.temporaryHome(object);
        })
      : 'temporary' in statement && statement.temporary;
  if ((names.branch ?? MAIN) !== MAIN && !isTemporary && !HARMLESS.includes(statement.kind))
    throw unsupported(`this statement on branch ${names.branch}`, {
      hint: 'A branch holds rows, and no definitions or history. Run USE BRANCH main first.',
    });
  return statement.kind === 'create pipe' ? [statement.copy.table] : [];
}

/** The forks that writing to these names needs, and that are not there yet. */
export function missingForks(
  names: Names,
  targets: readonly Name[],
): { table: Table; branchId: number; base: number }[] {
  return targets.flatMap((name) => {
    const table = (name.branch ?? names.branch ?? MAIN) === MAIN ? undefined : lookUp(names, name, 'table');
    const branch = table && branchOf(names, name, table);
    const isWanted = branch && table.kind === 'table' && WRITING.some((each) => names.rights.holds(table, each));
    return isWanted && !names.catalog.fork(branch.id, table.id)
      ? { table, branchId: branch.id, base: branch.base }
      : [];
  });
}

/** A fork's first rows keep their identities, and are no change in its feed. */
export async function makeForks(
  transaction: Transaction,
  names: (catalog: Catalog) => Names,
  targets: readonly Name[],
): Promise<void> {
  if (missingForks(names(transaction.catalog), targets).length === 0) return;
  const { missing } = await transaction.prepare((catalog) => {
    const missing = missingForks(names(catalog), targets);
    const ids = missing.flatMap(({ table, branchId }) => [table.id, branchId]);
    return { missing, locks: ids.map((id) => ({ id, mode: 'shared' }) as const) };
  });
  for (const { table, branchId, base } of missing) {
    if (transaction.catalog.fork(branchId, table.id)) continue;
    requireWholeRows(table, base);
    const fork = forkOf(table, branchId, await transaction.newObjectId());
    const rows = rowsNow(await windowAt(transaction, table, base), imageColumns(table));
    transaction.define(fork.id, fork);
    transaction.setPosition(fork.id, { kind: 'stream', feed: { version: transaction.moment.version } });
    await transaction.run(`${createTables(fork)}; INSERT INTO ${liveTable(fork)} ${rows}`).catch((error: unknown) => {
      if (!failedWith(error, 'not_null_violation', 'unique_violation')) throw error;
      throw new SqlError(error.condition, `cannot write to ${transaction.catalog.fullName(fork)}`, {
        detail: `Its rows break a constraint that main has gained since: ${messageOf(inUserTerms(error, transaction.catalog, fork))}.`,
        hint: 'Start a new branch.',
      });
    });
  }
}

function shapeOf({ columns, key, uniques, checks }: Table): string {
  return JSON.stringify([
    columns.map(({ id, type, notNull = false, retyped }) => [id, type, notNull, retyped]),
    key,
    uniques?.map(({ columnIds }) => columnIds) ?? [],
    checks?.map(({ sql }) => sql) ?? [],
  ]);
}

/** A table and its forks must keep one shape, or they could not be merged. */
export function checkSameShape(catalog: Catalog, before: Table, after: Table): void {
  const [fork] = before.fork ? [before] : catalog.forks(before.id);
  if (fork && shapeOf(before) !== shapeOf(after))
    throw new SqlError(
      'object_in_use',
      `cannot change columns or constraints while there is ${catalog.fullName(fork)}`,
      {
        hint: 'Merge that branch, and drop it.',
      },
    );
}
