/** A transaction as a client sees it: its modes, the settings that it may take back, and its savepoints. */

import { concurrentUpdate, present, SqlError } from '../../parser/error.ts';
import { RedoLog } from '../../storage/transactions/redo-log.ts';
import type { Store } from '../../storage/transactions/store.ts';
import { Transaction, type UndoPoint } from '../../storage/transactions/transaction.ts';
import type { Settings } from '../execution/settings.ts';

/** The settings in force, and those that outlast a commit. SET LOCAL changes only the first. */
export interface ScopedSettings {
  readonly now: Settings;
  readonly lasting: Settings;
}

interface Savepoint {
  readonly name: string;
  readonly scopedSettings: ScopedSettings;
  readonly mark: UndoPoint;
  readonly changes: TransactionBlock['changes'];
  readonly readOnly: boolean;
  readonly serial: number;
  /** Whether the transaction can start again from here, which undoes anything and survives any error. */
  readonly canRestart: boolean;
  /** The snapshot's version, if the client has read from it and must go on seeing the same. */
  readonly fixedVersion?: number;
}

/** Whether a transaction can go on from a savepoint after the engine has rolled all of it back. */
function survivesRollback({ canRestart, changes }: Savepoint): boolean {
  return canRestart || changes.all === 0;
}

export class TransactionBlock {
  readonly transaction: Transaction;
  readonly redo: RedoLog;
  /** A stream gives the same rows at each read, so the snapshot of a block that has read one cannot move. */
  hasReadStream = false;
  /** The advisory locks that it has taken, which count towards the session's limit. */
  readonly advisoryLocks = new Set<string>();
  /** What `now()` gives, in milliseconds since 1970. The engine's own would change with the snapshot. */
  startedAt?: number;
  /** An implicit block holds the statements of one message together. */
  explicit = false;
  /** Set after an error inside BEGIN, until the client rolls back. */
  failed = false;
  /** How many statements have written, and how many of those did more than write rows. */
  changes = { all: 0, lasting: 0 };
  /** Whether the block ran an upsert. A duplicate key at COMMIT is then reported as a concurrent update. */
  hasUpsert = false;
  /** How many savepoints the block has made. */
  saves = 0;
  private savepoints: Savepoint[] = [];
  /** Set when an error has ended the transaction. */
  isLost = false;
  /** The engine goes on holding the rows that `undoTo` has put back, so the first locks up to this count must stay. */
  private keptLocks = 0;

  constructor(
    store: Store,
    readonly before: ScopedSettings,
    public readOnly: boolean,
    public isReadCommitted: boolean,
  ) {
    this.transaction = new Transaction(store);
    this.redo = new RedoLog(this.transaction);
  }

  private get mayMove(): boolean {
    return this.isReadCommitted && !this.hasReadStream && this.changes.lasting === 0;
  }

  /** Whether the transaction can move to a newer snapshot as it stands. */
  get canRestart(): boolean {
    return this.mayMove && this.redo.isComplete;
  }

  /** Makes `canRestart` true if it can be. */
  async prepareRestart(): Promise<void> {
    if (this.mayMove) await this.redo.catchUp();
  }

  /** Whether a savepoint's statement may run a query, which would end a result that is still being read. */
  usesEngineFor(verb: 'SAVEPOINT' | 'RELEASE' | 'ROLLBACK'): boolean {
    return verb === 'ROLLBACK' || (verb === 'SAVEPOINT' && this.mayMove && !this.redo.isComplete);
  }

  noteWrite(isUndoable: boolean): void {
    this.changes = { all: this.changes.all + 1, lasting: this.changes.lasting + Number(!isUndoable) };
  }

  /** The locks that no savepoint needs are released at once, so that their waiters do not wait for the client. */
  async fail(): Promise<void> {
    const { transaction, savepoints } = this;
    const last = savepoints.at(-1);
    this.failed = true;
    if (!last || (transaction.failed && !savepoints.some(survivesRollback))) {
      this.isLost = true;
      return transaction.end();
    }
    if (transaction.lockCount === last.mark.locks || !(transaction.failed ? survivesRollback(last) : last.canRestart))
      return;
    // If storage has failed, the client learns of it at its ROLLBACK TO.
    const [rollback] = await Promise.allSettled([transaction.rollBackKeepingLocks(last.mark.writes)]);
    transaction.abort(new Error('the writes of the transaction have yet to be made again'));
    if (rollback.status === 'fulfilled') transaction.releaseSince(last.mark);
  }

  async save(name: string, scopedSettings: ScopedSettings): Promise<void> {
    await this.prepareRestart();
    this.savepoints.push({
      name,
      scopedSettings,
      mark: this.transaction.mark(),
      changes: this.changes,
      readOnly: this.readOnly,
      serial: ++this.saves,
      canRestart: this.canRestart,
      fixedVersion:
        this.transaction.started && (!this.isReadCommitted || this.hasReadStream)
          ? this.transaction.snapshot.version
          : undefined,
    });
  }

  private indexOf(name: string): number {
    const index = this.savepoints.findLastIndex((savepoint) => savepoint.name === name);
    if (index < 0) throw new SqlError('invalid_savepoint_specification', `savepoint "${name}" does not exist`);
    return index;
  }

  /** A savepoint's serial number: the value of `saves` just after it was made. */
  serialOf(name: string): number {
    return present(this.savepoints[this.indexOf(name)]).serial;
  }

  release(name: string): void {
    this.savepoints.length = this.indexOf(name);
  }

  /**
   * DuckDB has no savepoints, and aborts at its first error. So the transaction starts again from its redo log if it
   * can. If not, rows are taken back by their write ids, and anything else only if nothing was written before.
   */
  async rollBackTo(name: string): Promise<ScopedSettings> {
    this.savepoints.length = this.indexOf(name) + 1;
    const savepoint = present(this.savepoints.at(-1));
    const { scopedSettings, mark, changes, readOnly, canRestart } = savepoint;
    const isLost = this.isLost || this.transaction.failed;
    const isUndoable = !isLost && changes.lasting === this.changes.lasting;
    const hasWritten = this.transaction.writes.length > mark.writes;
    const restarts = isUndoable ? canRestart && hasWritten && !this.hasReadStream : survivesRollback(savepoint);
    if (!restarts && !isUndoable) {
      const cause = isLost
        ? 'the error has undone what was written before it'
        : 'more than rows has been changed since';
      throw new SqlError('feature_not_supported', `cannot roll back to savepoint "${name}": ${cause}`, {
        hint: 'Roll back the whole transaction, and run it again.',
      });
    }
    if (restarts) await this.restartFrom(savepoint);
    else await this.undoTo(mark);
    this.transaction.releaseSince({ ...mark, locks: Math.max(mark.locks, this.keptLocks) });
    [this.changes, this.failed] = [changes, false];
    this.readOnly = readOnly;
    return scopedSettings;
  }

  private async restartFrom({ mark, fixedVersion }: Savepoint): Promise<void> {
    const { transaction } = this;
    await this.redo.restart(mark);
    this.keptLocks = 0;
    if (fixedVersion === undefined) return;
    await transaction.start();
    if (transaction.snapshot.version === fixedVersion) return;
    const error = concurrentUpdate({
      hint: 'Its snapshot is gone. Roll back the whole transaction, and run it again.',
    });
    transaction.abort(error);
    throw error;
  }

  private async undoTo(mark: UndoPoint): Promise<void> {
    if (this.transaction.writes.length > mark.writes) {
      this.keptLocks = this.transaction.lockCount;
      this.redo.abandon();
    }
    await this.transaction.undoTo(mark);
  }
}
