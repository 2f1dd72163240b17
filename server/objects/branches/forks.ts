/** A branch reads main's table as of the branch's base, until its first write gives it a copy, called a fork. */

import { failedWith, messageOf, SqlError, unsupported } from '../../../parser/error.ts';
import type { Name } from '../../../parser/tree/query.ts';
import type { Statement } from '../../../parser/tree/statement.ts';
import { branchOf, lookUp, type NameScope } from '../../../planner/catalog/names.ts';
import { type Catalog, MAIN } from '../../../storage/catalog/catalog.ts';
import { forkOf } from '../../../storage/catalog/forks.ts';
import type { CatalogObject, Privilege, Table } from '../../../storage/catalog/objects.ts';
import { rowsNow } from '../../../storage/layout/feed.ts';
import { createTables, imageColumns, liveTable } from '../../../storage/layout/layout.ts';
import { requireWholeRows } from '../../../storage/layout/past-values.ts';
import type { Transaction } from '../../../storage/transactions/transaction.ts';
import { inUserTerms } from '../../execution/constraint-errors.ts';
import { windowAt } from '../../execution/scans/past.ts';
import { findIndex } from '../tables/index-names.ts';

const WRITING: readonly Privilege[] = ['INSERT', 'UPDATE', 'DELETE', 'TRUNCATE'];
/** The statements with no target table that may run on a branch. Any other would change main's definitions. */
const ALLOWED_ON_BRANCH = ['create branch', 'merge branch', 'drop branch', 'unload', 'volume command'];

/** A fork with its own identity counter would give out numbers that main has given out, or will. */
function refuseRestart(names: NameScope, name: Name): void {
  const table = lookUp(names, name, 'table');
  if (table?.kind === 'table' && branchOf(names, name, table) && table.columns.some(({ numbering }) => numbering))
    throw unsupported('RESTART IDENTITY on a branch', {
      at: name.at,
      hint: 'A branch takes its numbers from the same counter as main.',
    });
}

/** Whether a statement defines or drops only temporary objects, which are the same on every branch. */
function definesTemporary(statement: Statement, names: NameScope): boolean {
  const isTemporary = (object: CatalogObject | undefined): boolean =>
    !object || names.catalog.temporaryHome(object) !== undefined;
  if (statement.kind === 'drop')
    return statement.names.every((name) => isTemporary(lookUp(names, name, statement.objectKind)));
  if (statement.kind === 'create index') return isTemporary(lookUp(names, statement.table, 'table'));
  if (statement.kind === 'drop index')
    return statement.names
      .map((name) => findIndex(names, name, 'DROP', true))
      .every((found) => found instanceof SqlError || isTemporary(found.table));
  return 'temporary' in statement && statement.temporary === true;
}

/** The names of the tables that a statement writes. On a branch, a statement that changes a definition is refused. */
export function targetsOf(statement: Statement, names: NameScope): readonly Name[] {
  if ('target' in statement) return [statement.target.name];
  if (statement.kind === 'truncate') {
    for (const name of statement.restart ? statement.tables : []) refuseRestart(names, name);
    return statement.tables;
  }
  if (statement.kind === 'copy' || statement.kind === 'copy in') return [statement.table];
  if (
    (names.branch ?? MAIN) !== MAIN &&
    !definesTemporary(statement, names) &&
    !ALLOWED_ON_BRANCH.includes(statement.kind)
  )
    throw unsupported(`this statement on branch ${names.branch}`, {
      hint: 'A branch holds rows, and no definitions or history. Run USE BRANCH main first.',
    });
  return statement.kind === 'create pipe' && statement.copy.kind === 'copy' ? [statement.copy.table] : [];
}

/** The forks that writing to these names needs, and that are not there yet. */
export function missingForks(
  names: NameScope,
  targets: readonly Name[],
): { table: Table; branchId: number; base: number }[] {
  return targets.flatMap((name) => {
    const table = (name.branch ?? names.branch ?? MAIN) === MAIN ? undefined : lookUp(names, name, 'table');
    const branch = table && branchOf(names, name, table);
    const isWanted =
      branch && table.kind === 'table' && !table.mirror && WRITING.some((each) => names.access.holds(table, each));
    return isWanted && !names.catalog.fork(branch.id, table.id)
      ? { table, branchId: branch.id, base: branch.base }
      : [];
  });
}

/** Creates the missing forks. The copied rows keep their row ids, and do not appear in the fork's change feed. */
export async function makeForks(
  transaction: Transaction,
  names: (catalog: Catalog) => NameScope,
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
    transaction.setPosition(fork.id, { kind: 'stream', feed: { version: transaction.snapshot.version } });
    await transaction.run(`${createTables(fork)}; INSERT INTO ${liveTable(fork)} ${rows}`).catch((error: unknown) => {
      if (!failedWith(error, 'not_null_violation', 'unique_violation')) throw error;
      throw new SqlError(error.condition, `cannot write to ${transaction.catalog.fullName(fork)}`, {
        detail: `Its rows break a constraint that main has gained since: ${messageOf(inUserTerms(error, transaction.catalog, fork))}.`,
        hint: 'Start a new branch.',
      });
    });
  }
}
