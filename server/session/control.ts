/** A session's transaction block and its settings, and the statements that control them. */

import { concurrentUpdate, failedWith, SqlError } from '../../parser/error.ts';
import type { SessionStatement, TransactionModes } from '../../parser/tree/clauses.ts';
import type { ClientStatement } from '../../parser/tree/statement.ts';
import type { Catalog } from '../../storage/catalog/catalog.ts';
import type { Cluster } from '../../storage/catalog/objects.ts';
import type { Locker } from '../../storage/transactions/locks.ts';
import type { Store } from '../../storage/transactions/store.ts';
import { Transaction, type TransactionOptions } from '../../storage/transactions/transaction.ts';
import { inUserTerms } from '../execution/constraint-errors.ts';
import type { Notice } from '../execution/context.ts';
import type { Settings } from '../execution/settings.ts';
import { type ScopedSettings, TransactionBlock } from './block.ts';

type SessionCommand<K extends SessionStatement['kind']> = Extract<SessionStatement, { kind: K }>;

export class TransactionControl {
  block?: TransactionBlock;
  private scopedSettings: ScopedSettings;
  /**
   * The settings to restore if a message that began with SET fails. SET opens no block, so that a single write after it
   * can still be retried.
   */
  private beforeSet?: ScopedSettings;

  /** `check` refuses settings that name something which is missing or closed to the session. */
  constructor(
    private readonly store: Store,
    private readonly locker: Locker,
    private readonly initial: Settings,
    private readonly notice: (notice: Notice) => void,
    private readonly check: (settings: Settings, name: string) => void,
  ) {
    this.scopedSettings = { now: initial, lasting: initial };
  }

  get settings(): Settings {
    const { now } = this.scopedSettings;
    const isolated = this.isReadCommitted ? now : now.stating('transaction_isolation', 'repeatable read');
    return this.readOnly ? isolated.stating('transaction_read_only', 'on') : isolated;
  }

  get status(): 'idle' | 'in transaction' | 'failed' {
    return this.block?.failed ? 'failed' : this.block?.explicit ? 'in transaction' : 'idle';
  }

  /** The catalog as the session's next statement would find it. */
  get catalog(): Catalog {
    return this.block?.transaction.catalog ?? this.store.head.catalog;
  }

  get cluster(): Cluster {
    return this.catalog.clusterOf({ cluster: this.settings.show('vcluster').value });
  }

  private get isReadCommitted(): boolean {
    return (
      this.block?.isReadCommitted ??
      this.scopedSettings.now.show('default_transaction_isolation').value === 'read committed'
    );
  }

  /** How the next statement runs. One that is a transaction by itself can always start again. */
  optionsFor(signal: AbortSignal): TransactionOptions {
    const { settings, locker, block } = this;
    return {
      signal,
      locker,
      timeZone: settings.zone.engine,
      lockTimeoutMs: settings.timeout('lock_timeout'),
      isReadCommitted: block?.isReadCommitted ?? true,
      isPublishBarrier: this.cluster.trino !== undefined,
    };
  }

  /** The block's transaction, or else a new one that the caller must end. */
  transactionFor(signal: AbortSignal): Transaction {
    const options = this.optionsFor(signal);
    return this.block?.transaction.configure(options) ?? new Transaction(this.store, options);
  }

  get holdsTransaction(): boolean {
    return this.block !== undefined && !this.block.isLost;
  }

  get readOnly(): boolean {
    return this.block?.readOnly ?? this.scopedSettings.now.show('default_transaction_read_only').value === 'on';
  }

  checkUsable(statement: ClientStatement | undefined): void {
    const endsFailure =
      statement?.kind === 'savepoint'
        ? statement.verb === 'ROLLBACK'
        : statement?.kind === 'commit' || statement?.kind === 'rollback';
    if (!this.block?.failed || endsFailure) return;
    throw new SqlError(
      'in_failed_sql_transaction',
      'current transaction is aborted, commands ignored until end of transaction block',
    );
  }

  checkWritable(): void {
    if (this.readOnly) throw new SqlError('read_only_sql_transaction', 'cannot write in a read-only transaction');
  }

  open(): TransactionBlock {
    this.block ??= new TransactionBlock(this.store, this.scopedSettings, this.readOnly, this.isReadCommitted);
    return this.block;
  }

  private warn(code: string, message: string): void {
    this.notice({ severity: 'WARNING', code, message });
  }

  /** Returns the changed settings. Outside a block, the session does not keep a local change. */
  change(name: string | undefined, change: (settings: Settings) => Settings, local = false): Settings {
    const { now, lasting } = this.scopedSettings;
    const wanted = { now: change(now), lasting: local ? lasting : change(lasting) };
    if (name !== undefined) this.check(wanted.now, name);
    if (!local || this.block) this.scopedSettings = wanted;
    return wanted.now;
  }

  private set({ name, values, local }: SessionCommand<'set'>): void {
    if (name === undefined) this.change(name, (settings) => this.initial.withValueOf(settings, 'role'));
    else if (values.length > 0) this.change(name, (settings) => settings.withList(name, values), local);
    else this.change(undefined, (settings) => settings.withValueOf(this.initial, name), local);
    if (local && !this.block) this.warn('25P01', 'SET LOCAL can only be used in transaction blocks');
  }

  private async savepoint({ verb, name }: SessionCommand<'savepoint'>, signal: AbortSignal): Promise<void> {
    const { block } = this;
    if (!block?.explicit)
      throw new SqlError(
        'no_active_sql_transaction',
        `${verb === 'ROLLBACK' ? 'ROLLBACK TO' : verb} can only be used in transaction blocks`,
      );
    // Otherwise a cursor may still be reading, under its own signal.
    if (block.usesEngineFor(verb)) this.transactionFor(signal);
    if (verb === 'SAVEPOINT') await block.save(name, this.scopedSettings);
    else if (verb === 'RELEASE') block.release(name);
    else this.scopedSettings = await block.rollBackTo(name);
  }

  private setModes({ readOnly, isolation }: TransactionModes): void {
    if (readOnly !== undefined)
      this.change(undefined, (settings) => settings.with('default_transaction_read_only', String(readOnly)));
    if (isolation) this.change(undefined, (settings) => settings.with('default_transaction_isolation', isolation));
  }

  private begin({ verb, readOnly, isolation }: SessionCommand<'begin'>): void {
    if (verb === 'SET' && !this.block) this.warn('25P01', 'SET TRANSACTION can only be used in transaction blocks');
    else if (verb !== 'SET' && this.block?.explicit) this.warn('25001', 'there is already a transaction in progress');
    else {
      const block = this.open();
      block.explicit ||= verb !== 'SET';
      block.readOnly = readOnly ?? block.readOnly;
      if (!isolation || block.isReadCommitted === (isolation === 'read committed')) return;
      if (block.transaction.started || block.saves > 0)
        throw new SqlError('active_sql_transaction', 'SET TRANSACTION ISOLATION LEVEL must be called before any query');
      block.isReadCommitted = !block.isReadCommitted;
    }
  }

  /** Gives the command tag. */
  async run(statement: SessionStatement, signal: AbortSignal, more: boolean): Promise<string> {
    if (more && (statement.kind === 'begin' || (statement.kind === 'set' && statement.local))) this.open();
    if (more && (statement.kind === 'set' || statement.kind === 'set modes') && !this.block)
      this.beforeSet ??= this.scopedSettings;
    if (statement.kind === 'set') this.set(statement);
    else if (statement.kind === 'set modes') this.setModes(statement);
    else if (statement.kind === 'savepoint') await this.savepoint(statement, signal);
    else if (statement.kind === 'begin') this.begin(statement);
    if ('verb' in statement) return statement.verb;
    if (this.status === 'idle') this.warn('25P01', 'there is no transaction in progress');
    const commits = statement.kind === 'commit' && this.status !== 'failed';
    await (commits ? this.commit() : this.rollBack());
    return commits ? 'COMMIT' : 'ROLLBACK';
  }

  private async commit(): Promise<void> {
    const { block, scopedSettings, beforeSet } = this;
    this.block = undefined;
    this.beforeSet = undefined;
    this.scopedSettings = { now: scopedSettings.lasting, lasting: scopedSettings.lasting };
    await block?.transaction.commit().catch((error: unknown) => {
      this.scopedSettings = beforeSet ?? block.before;
      if (block.hasUpsert && failedWith(error, 'unique_violation')) throw concurrentUpdate();
      throw inUserTerms(error, block.transaction.catalog);
    });
  }

  /** Commits an implicit block. */
  async finish(): Promise<void> {
    if (!this.block?.explicit) await this.commit();
  }

  fail(): Promise<void> {
    return this.block?.explicit ? this.block.fail() : this.rollBack();
  }

  async rollBack(): Promise<void> {
    const { block } = this;
    this.block = undefined;
    this.scopedSettings = this.beforeSet ?? block?.before ?? this.scopedSettings;
    this.beforeSet = undefined;
    await block?.transaction.end();
  }
}
