/** A transaction as a client sees it: its modes, the settings that it may take back, and its savepoints. */
import { present, SqlError } from '../../parser/error.ts';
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
}

export class TransactionBlock {
  transaction: Transaction;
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

  constructor(
    private readonly store: Store,
    readonly before: ScopedSettings,
    public readOnly: boolean,
  ) {
    this.transaction = new Transaction(store);
  }

  noteWrite(isUndoable: boolean): void {
    this.changes = { all: this.changes.all + 1, lasting: this.changes.lasting + Number(!isUndoable) };
  }

  /** Unless a savepoint can still use it, the transaction ends at once, so that its locks do not wait for the client. */
  async fail(): Promise<void> {
    this.failed = true;
    if (this.savepoints.length > 0 && !this.transaction.failed) return;
    this.isLost = true;
    await this.transaction.end();
  }

  save(name: string, scopedSettings: ScopedSettings): void {
    this.savepoints.push({
      name,
      scopedSettings,
      mark: this.transaction.mark(),
      changes: this.changes,
      readOnly: this.readOnly,
      serial: ++this.saves,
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
   * DuckDB has no savepoints, and aborts at its first error. Rows are taken back by their write ids. Anything else can
   * be undone only by starting again, which is right only if nothing was written before the savepoint.
   */
  async rollBackTo(name: string): Promise<ScopedSettings> {
    this.savepoints.length = this.indexOf(name) + 1;
    const { scopedSettings, mark, changes, readOnly } = present(this.savepoints.at(-1));
    const isUndoable = !this.isLost && changes.lasting === this.changes.lasting;
    if (!isUndoable && changes.all > 0) {
      const cause = this.isLost
        ? 'the error has undone what was written before it'
        : 'more than rows has been changed since';
      throw new SqlError('feature_not_supported', `cannot roll back to savepoint "${name}": ${cause}`, {
        hint: 'Roll back the whole transaction, and run it again.',
      });
    }
    if (isUndoable) await this.transaction.undoTo(mark);
    else {
      await this.transaction.end();
      this.transaction = new Transaction(this.store);
    }
    [this.changes, this.failed, this.isLost] = [changes, false, false];
    this.readOnly = readOnly;
    return scopedSettings;
  }
}
