/** CREATE, MERGE and DROP BRANCH. */

import { present, SqlError, unsupported } from '../../../parser/error.ts';
import type { Drop } from '../../../parser/tree/ddl.ts';
import type { Name } from '../../../parser/tree/query.ts';
import { lookUp, type NameScope, resolve } from '../../../planner/catalog/names.ts';
import { planBranchMerge } from '../../../planner/writes/merge-branch.ts';
import { type Fork, MAIN } from '../../../storage/catalog/catalog.ts';
import type { Branch } from '../../../storage/catalog/objects.ts';
import { currentPosition, readWindow } from '../../../storage/transactions/commit-log.ts';
import { positionOf, type Snapshot } from '../../../storage/transactions/snapshot.ts';
import { redefining } from '../../../storage/transactions/transaction.ts';
import type { Completion, StatementContext } from '../../execution/context.ts';
import { isWaiting } from '../../execution/scans/changes.ts';
import { requireForkGranted } from '../../execution/scans/granted-past.ts';
import { runWrite } from '../../execution/write.ts';
import { alreadyExists, create } from '../ddl/create.ts';
import { checkNoDependents } from '../ddl/dependents.ts';
import { commentOf } from '../ddl/options.ts';
import type { DdlContext, StatementOf } from '../object-type.ts';

function isMain(name: Name): boolean {
  return name.path.join('.') === MAIN;
}

function requireMain(names: NameScope, name: Name | undefined, what: string): void {
  if (!name || isMain(name)) return;
  resolve(names, name, 'branch');
  throw unsupported(`${what} a branch other than main`, { at: name.at });
}

function refuseMain(name: Name, verb: string): void {
  if (isMain(name)) throw new SqlError('wrong_object_type', `main cannot be ${verb}`, { at: name.at });
}

export function unmerged(snapshot: Snapshot, branch: Branch): Fork[] {
  return snapshot.catalog
    .forks(branch.id)
    .filter(({ id }) => isWaiting(snapshot, id, positionOf(snapshot, id, 'stream')));
}

/** The version of a branch's last commit. */
export function headOf({ catalog, lastChange }: Snapshot, { id, base }: Branch): number {
  return Math.max(base, ...catalog.forks(id).map((fork) => lastChange.get(fork.id) ?? 0));
}

export async function createBranch(context: DdlContext, statement: StatementOf<'create branch'>): Promise<Completion> {
  const { transaction } = context;
  const { name, from = { path: [context.setting('branch')] }, version } = statement;
  if (isMain(name) && !statement.ifNotExists) throw alreadyExists('branch', MAIN, name.at);
  const comment = commentOf(statement.options, context);
  const created =
    !isMain(name) &&
    (await create(context, statement, 'branch', (catalog, identity) => {
      if (version === undefined) requireMain(context.names(catalog), from, 'starting from');
      return { object: { kind: 'branch', ...identity, comment, base: 0, dependsOn: [] } as const };
    }));
  if (!created) return { tag: 'CREATE BRANCH' };
  const latest = transaction.snapshot.version;
  if (version === undefined && transaction.writes.length > 0)
    throw new SqlError('active_sql_transaction', 'a branch cannot start from writes that are yet to commit', {
      hint: 'Commit them first.',
    });
  if (version !== undefined && version > latest)
    throw new SqlError('invalid_parameter_value', `version ${version} is in the future`, {
      hint: `The latest is ${latest}.`,
    });
  transaction.define(created.object.id, { ...created.object, base: version ?? latest });
  return { tag: 'CREATE BRANCH' };
}

/**
 * The branch stays, and a later merge brings only what it has changed since. Clients take a tag that starts with MERGE
 * to end in a number of rows.
 */
export async function mergeBranch(
  { transaction, names: namesIn }: StatementContext,
  { name, into }: StatementOf<'merge branch'>,
): Promise<Completion> {
  refuseMain(name, 'merged');
  const { forks } = await transaction.prepare((catalog) => {
    const names = namesIn(catalog);
    requireMain(names, into, 'merging into');
    const branch = names.access.requireOwner(resolve(names, name, 'branch'));
    const forks = catalog.forks(branch.id);
    const ids = [branch.id, ...forks.flatMap(({ id, fork }) => [id, fork.tableId])];
    return { forks, locks: ids.map((id) => ({ id, mode: 'exclusive' }) as const) };
  });
  const { catalog } = transaction;
  const { access } = namesIn(catalog);
  let rows = 0;
  for (const fork of forks) {
    const [table, position] = [catalog.get(fork.fork.tableId, 'table'), transaction.position(fork.id)];
    const from = present(position?.kind === 'stream' ? position.feed : undefined);
    for (const { id } of [table, fork]) transaction.requireCurrent(id);
    const window = await readWindow(transaction, { table: fork, from, to: currentPosition(transaction, fork) });
    if (!window.changed) continue;
    for (const privilege of window.changed.deleted
      ? (['SELECT', 'INSERT', 'UPDATE', 'DELETE'] as const)
      : (['SELECT', 'INSERT'] as const))
      access.require(table, privilege);
    if (window.changed.deleted) await requireForkGranted(transaction, fork, access.readsSince(table));
    const [intoTable, intoFork] = planBranchMerge(table, fork, window, catalog.fullName(fork));
    rows += (await runWrite(transaction, intoTable, [], 'MERGE_BRANCH')).rows;
    await runWrite(transaction, intoFork, [], 'MERGE_BRANCH');
    transaction.setPosition(fork.id, { kind: 'stream', feed: currentPosition(transaction, fork) });
  }
  return { tag: `MERGE ${rows}` };
}

export async function dropBranch(
  context: DdlContext,
  statement: StatementOf<'drop branch'>,
  drop: (context: DdlContext, statement: Drop) => Promise<Completion>,
): Promise<Completion> {
  const { transaction } = context;
  const { name, ifExists, force, version } = statement;
  refuseMain(name, 'dropped');
  const { branch } = await transaction.prepare((catalog) => {
    const names = context.names(catalog);
    const branch = lookUp(names, name, 'branch') && names.access.requireOwner(resolve(names, name, 'branch'));
    return { branch, locks: branch ? [branch, ...catalog.forks(branch.id)].map(redefining) : [] };
  });
  const { catalog, snapshot } = transaction;
  if (branch && !force) {
    const forks = catalog.forks(branch.id);
    for (const { id } of forks) transaction.requireCurrent(id);
    const pipes = forks.flatMap(({ id }) => catalog.dependents(id));
    checkNoDependents(catalog, `drop branch ${branch.name}`, pipes, 'With FORCE they stay, stopped.');
    const isPending = ({ id }: Fork): boolean => {
      const position = transaction.position(id);
      const feed = position?.kind === 'stream' ? position : undefined;
      return (
        isWaiting(snapshot, id, feed) || transaction.ownWrites(id).some((write) => !feed?.feed.seen?.includes(write))
      );
    };
    const pending = forks.filter(isPending).map((fork) => fork.name);
    const fault =
      version === undefined
        ? pending.length > 0 && `has changes to ${pending.join(', ')} that are not merged`
        : version !== headOf(snapshot, branch) && `is at commit ${headOf(snapshot, branch)}`;
    if (fault)
      throw new SqlError('object_in_use', `branch ${branch.name} ${fault}`, { hint: 'FORCE drops it all the same.' });
  }
  const notice: StatementContext['notice'] = (each) =>
    String(each).startsWith('drop cascades') ? undefined : context.notice(each);
  return drop(
    { ...context, notice },
    { kind: 'drop', objectKind: 'branch', names: [name], ifExists, cascade: true, force: true, purge: true },
  );
}
