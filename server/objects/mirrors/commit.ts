/** One commit of a mirror: new definitions, copies and changes for any of its tables, and the position after them. */

import { isDeepStrictEqual } from 'node:util';
import { concurrentUpdate, failedWith, present, SqlError } from '../../../parser/error.ts';
import {
  applyChanges,
  applyCopy,
  deleteAll,
  fillColumns,
  type InitialValues,
  type RowCounts,
} from '../../../planner/mirrors/writes.ts';
import type { Steps } from '../../../planner/relations/steps.ts';
import { type Catalog, isMirrored, type MirroredTable } from '../../../storage/catalog/catalog.ts';
import type { SourceTable, WalPosition } from '../../../storage/catalog/mirrors.ts';
import type { MirrorPipe } from '../../../storage/catalog/objects.ts';
import type { TableChanges } from '../../../storage/connectors/postgres/change-batch.ts';
import { NULL_FIELD } from '../../../storage/connectors/postgres/pgoutput.ts';
import type { TableCopy } from '../../../storage/connectors/postgres/source-snapshot.ts';
import type { Store } from '../../../storage/transactions/store.ts';
import { type LockRequest, redefining, type Transaction, transact } from '../../../storage/transactions/transaction.ts';
import { binderFor } from '../../execution/binding.ts';
import { runSteps } from '../../execution/run-steps.ts';
import { Settings } from '../../execution/settings.ts';
import { lockPipe } from '../../load/commit.ts';
import { movePipe } from '../../load/loader/pipe-stats.ts';
import { dependentsToRefit } from '../ddl/dependents.ts';
import type { DdlContext } from '../object-type.ts';
import { widenedColumnIds, withSourceShape } from './reshape.ts';
import { sourceChanged, unfitValue } from './stops.ts';

export interface TableUpdate {
  readonly id: number;
  /** The source's table at the commit's position. */
  readonly source: SourceTable;
  /** All of its rows at that position, or else its changes up to there. */
  readonly copy?: TableCopy & { readonly reason: string };
  readonly changes?: TableChanges;
  readonly initial?: InitialValues;
}

export interface MirrorCommit {
  readonly tables: readonly TableUpdate[];
  readonly position: WalPosition;
  /** How many rows were copied, and how many changes were read. */
  readonly rows: number;
}

export interface MirrorTarget {
  readonly store: Store;
  readonly pipe: MirrorPipe;
  readonly typeOf: DdlContext['typeOf'];
}

/** A table lacks a row that the source has changed. Only a new copy can put that right. */
export class DivergedError extends Error {
  constructor(readonly tableId: number) {
    super('a mirrored table has diverged from its source');
  }
}

export function mirroredTable(catalog: Catalog, id: number): MirroredTable {
  const table = catalog.find(id);
  if (!isMirrored(table)) throw new SqlError('query_canceled', 'the pipe or its table was changed meanwhile');
  return table;
}

function contextOf({ pipe: { owner, cluster }, typeOf }: MirrorTarget, transaction: Transaction): DdlContext {
  return {
    transaction,
    typeOf,
    cluster,
    user: owner,
    login: owner,
    isAlone: true,
    canRestart: false,
    setting: (name) => new Settings().show(name).value,
    names: (catalog) => binderFor(catalog, owner).context,
    binder: (catalog) => binderFor(catalog, owner),
    notice: () => {},
  };
}

function isRedefined(table: MirroredTable, { source, copy }: TableUpdate): boolean {
  return copy !== undefined || !isDeepStrictEqual(source, table.mirror.source);
}

async function writeRows(transaction: Transaction, table: MirroredTable, update: TableUpdate): Promise<void> {
  const { copy, changes, initial = new Map<string, string>() } = update;
  const write = async (steps: (writeId: number) => Steps<RowCounts>): Promise<RowCounts> => {
    const own = await transaction.newWrite(table.id, 'COPY');
    return Object.assign(own, await runSteps(transaction, steps(own.id)));
  };
  if (copy) return void (await write((id) => applyCopy(table, copy, id)));
  if (changes?.isTruncated) await write((id) => deleteAll(table, id));
  if ([...initial.values()].some((field) => field !== NULL_FIELD)) await write((id) => fillColumns(table, initial, id));
  for (const slice of changes?.slices ?? []) {
    const columns = slice.relation.columns.map(({ name }) => name);
    const { inserted, deleted } = await write((id) => applyChanges(table, { ...slice, columns }, initial, id));
    if (inserted !== slice.added || deleted !== slice.removed) throw new DivergedError(table.id);
  }
}

/** Whatever keeps a table or its readers from taking a new shape lasts until someone acts. */
function following<T>(pipe: string, work: Promise<T>): Promise<T> {
  return work.catch((error: unknown) => {
    if (!(error instanceof SqlError) || !/^(0A|2B|42|22)/.test(error.code)) throw error;
    const hint = `${error.fields.hint ?? 'Remove that cause.'} Then run ALTER PIPE ${pipe} RESYNC.`;
    throw sourceChanged(
      new SqlError(error.condition, `a change of the source cannot be followed: ${error.message}`, { hint }),
    );
  });
}

/** The ids of the objects that read a column which is to be widened, each after those that it reads. */
async function readersToRefit(context: DdlContext, updates: readonly TableUpdate[]): Promise<number[]> {
  const ids = new Set<number>();
  for (const { id, source } of updates) {
    const table = mirroredTable(context.transaction.catalog, id);
    for (const reader of await dependentsToRefit(context, table, widenedColumnIds(table, source))) {
      // An object that reads several of the tables takes its last place.
      ids.delete(reader.id);
      ids.add(reader.id);
    }
  }
  return [...ids];
}

async function writeCommit(
  target: MirrorTarget,
  transaction: Transaction,
  { tables, position, rows }: MirrorCommit,
): Promise<void> {
  const { pipe, typeOf } = target;
  const { catalog } = transaction;
  const context = contextOf(target, transaction);
  const name = catalog.fullName(pipe);
  const redefined = tables.filter((each) => isRedefined(mirroredTable(catalog, each.id), each));
  const changed = tables.filter((each) => each.changes || redefined.includes(each));
  const readers = await readersToRefit(context, redefined);
  const lockOf = (each: TableUpdate): LockRequest =>
    redefined.includes(each) ? redefining(each) : { id: each.id, mode: 'shared' };
  await lockPipe(transaction, pipe, ...changed.map(lockOf), ...readers.map((id) => redefining({ id })));
  if (transaction.catalog !== catalog && !isDeepStrictEqual(await readersToRefit(context, redefined), readers))
    throw concurrentUpdate();

  for (const update of changed) {
    let table = mirroredTable(transaction.catalog, update.id);
    if (redefined.includes(update)) {
      table = await following(name, withSourceShape(context, table, update.source));
      if (update.copy)
        table = { ...table, mirror: { ...table.mirror, copied: { at: Date.now(), reason: update.copy.reason } } };
      transaction.define(table.id, table);
    }
    await writeRows(transaction, table, update).catch((error: unknown) => {
      throw failedWith(error, 'invalid_text_representation') ? unfitValue(name, error) : error;
    });
  }
  for (const reader of readers.map((id) => present(transaction.catalog.find(id))))
    await following(name, present(typeOf(reader).refit?.(context, reader)));
  movePipe(transaction, pipe.id, rows > 0 ? { loaded: rows } : undefined, { wal: position });
}

export async function commitMirror(target: MirrorTarget, commit: MirrorCommit, signal: AbortSignal): Promise<void> {
  const { store, pipe } = target;
  await transact(
    store,
    { signal, user: pipe.owner, awaitsOutcome: true, locker: { objectId: pipe.id } },
    (transaction) => writeCommit(target, transaction, commit),
  );
}
