/** One client's statements, and the transaction that they run in. It knows nothing of the wire. */

import { select, text } from '../../parser/build.ts';
import { SqlError } from '../../parser/error.ts';
import type { Expr, Query } from '../../parser/query.ts';
import { describe } from '../../parser/scratch-database.ts';
import type { Request, SessionStatement, Statement } from '../../parser/statement.ts';
import type { BindContext, Binder } from '../../planner/binder.ts';
import { type Names, resolve } from '../../planner/names.ts';
import type { Catalog } from '../../storage/catalog.ts';
import type { ResultStream } from '../../storage/engine.ts';
import type { Store } from '../../storage/store.ts';
import { Transaction, transact } from '../../storage/transaction.ts';
import { binderFor } from '../binding.ts';
import type { Call, Notice } from '../commands/call.ts';
import type { Reading, RunWriting, Writing } from '../commands/dispatch.ts';
import { describeQuery, explainQuery, showCreateQuery, showQuery } from '../commands/inspect.ts';
import { runPipe } from '../commands/run-pipe.ts';
import { inUserTerms } from '../constraint-errors.ts';
import type { ScanReader } from '../ingest/scan-reader.ts';
import type { Refresher } from '../refresh/refresher.ts';
import { printerFor } from '../scans.ts';
import type { Scheduler } from '../scheduler/scheduler.ts';
import { systemSchema } from '../system/schema.ts';
import { Block, type Preferences } from './block.ts';
import { SETTING_NAMES, Settings } from './settings.ts';

export interface Backend {
  readonly store: Store;
  readonly refresher: Refresher;
  readonly runWriting: RunWriting;
  readonly reader: ScanReader;
  readonly scheduler: Scheduler;
}

export interface Outcome {
  /** Absent for a query, whose tag counts the rows sent. */
  readonly tag?: string;
  /** Must be closed before the session's next statement. */
  readonly rows?: ResultStream;
}

export function isReading(statement: Request): statement is Reading {
  return ['query', 'show', 'describe', 'show setting', 'show create', 'explain refresh'].includes(statement.kind);
}

export class Session {
  private preferences: Preferences;
  private block?: Block;

  constructor(
    private readonly backend: Backend,
    readonly user: string,
    private readonly initial: Settings = new Settings(),
    private readonly send: (notice: Notice) => void = () => {},
  ) {
    this.preferences = { now: initial, lasting: initial };
  }

  get settings(): Settings {
    return this.preferences.now;
  }

  get status(): 'idle' | 'in transaction' | 'failed' {
    return this.block?.failed ? 'failed' : this.block?.explicit ? 'in transaction' : 'idle';
  }

  get holdsTransaction(): boolean {
    return this.block !== undefined && !this.block.isLost;
  }

  private readonly notice = (notice: string | Notice): void => {
    const full: Notice = typeof notice === 'string' ? { severity: 'NOTICE', message: notice } : notice;
    if (this.settings.shows(full.severity)) this.send(full);
  };

  private readonly names = (catalog: Catalog): Names => ({ catalog, searchPath: this.settings.searchPath });

  /** `transaction` is where the statement will run; a statement that is only described has none. */
  binder(
    parameters: BindContext['parameters'],
    transaction = this.block?.transaction,
    catalog = transaction?.catalog ?? this.backend.store.head.catalog,
  ): Binder {
    const names = this.names(catalog);
    const observe = () => ({
      catalog,
      moment: transaction?.moment ?? this.backend.store.head,
      job: (id: number) => this.backend.scheduler.status(id),
      activity: (id: number) => this.backend.refresher.activity(id),
    });
    return binderFor(
      catalog,
      this.user,
      {
        ...names,
        ...systemSchema(names, this.user, observe),
        scan: this.backend.reader.scans(names, transaction, this.notice),
        parameters,
        describe: (sql) => describe(sql, transaction?.signal),
      },
      (name) => this.show(name).value,
    );
  }

  private get readOnly(): boolean {
    return this.block?.readOnly ?? this.settings.show('default_transaction_read_only').value === 'on';
  }

  private show(name: string): { name: string; value: string } {
    const shown = this.settings.show(name);
    return shown.name === 'transaction_read_only' ? { ...shown, value: this.readOnly ? 'on' : 'off' } : shown;
  }

  async bindReading(binder: Binder, statement: Reading): Promise<Query> {
    if (statement.kind === 'query') return binder.query(statement.query);
    if (statement.kind === 'show') return binder.query(await showQuery(binder.context, statement));
    if (statement.kind === 'describe') return binder.query(await describeQuery(binder.context, statement));
    if (statement.kind === 'show create')
      return binder.query(await showCreateQuery(binder.context, statement.objectKind, statement.name));
    if (statement.kind === 'explain refresh')
      return binder.query(
        await explainQuery(binder.context, statement.name, this.backend.refresher, this.backend.store.head),
      );
    if (statement.name === undefined) {
      const rows = SETTING_NAMES.map((name) => [name, this.show(name).value, ''].map(text));
      return select([{ kind: 'star' }], {
        kind: 'values',
        rows,
        alias: 'settings',
        columnAliases: ['name', 'setting', 'description'],
      });
    }
    const { name, value } = this.show(statement.name);
    return { ...select([]), items: [{ expr: text(value), alias: name }] };
  }

  checkUsable(statement: Request | undefined): void {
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

  /** With `more`, further statements follow in the same message, and all of them commit together in `finish`. */
  async execute(
    statement: Statement,
    parameters: readonly Expr[],
    signal: AbortSignal,
    more = false,
  ): Promise<Outcome> {
    this.checkUsable(statement);
    switch (statement.kind) {
      case 'begin':
      case 'commit':
      case 'rollback':
      case 'savepoint':
      case 'set':
        return { tag: await this.control(statement, signal, more) };
      case 'refresh': {
        const table = resolve(await this.outsideBlocks('REFRESH DYNAMIC TABLE'), statement.name, 'dynamic table');
        await this.backend.refresher.refresh(table, 'MANUAL', true, signal);
        return { tag: 'REFRESH DYNAMIC TABLE' };
      }
      case 'run pipe':
        this.notice(
          await runPipe(
            await this.outsideBlocks(`ALTER PIPE ... ${statement.action.toUpperCase()}`),
            statement,
            this.backend.scheduler,
            signal,
          ),
        );
        return { tag: 'ALTER PIPE' };
      default:
        if (more) this.open();
        if (!isReading(statement)) return this.write(statement, parameters, signal);
        return {
          tag: statement.kind === 'show setting' ? 'SHOW' : undefined,
          rows: await this.read(signal, async (transaction) => {
            await transaction.start();
            const binder = this.binder(parameters, transaction);
            const query = await this.bindReading(binder, statement);
            return (await printerFor(transaction, binder.sources))(query);
          }),
        };
    }
  }

  /** For a statement that commits by itself. Those before it in the message commit first. */
  private async outsideBlocks(statement: string): Promise<Names> {
    if (this.block?.explicit)
      throw new SqlError('active_sql_transaction', `${statement} cannot run inside a transaction block`);
    if (this.readOnly) throw new SqlError('read_only_sql_transaction', 'cannot write in a read-only transaction');
    await this.finish();
    return this.names(this.backend.store.head.catalog);
  }

  private open(): Block {
    this.block ??= new Block(this.backend.store, this.preferences, this.readOnly);
    return this.block;
  }

  private async read(signal: AbortSignal, sql: (transaction: Transaction) => Promise<string>): Promise<ResultStream> {
    const own = this.block ? undefined : new Transaction(this.backend.store);
    const transaction = own ?? this.open().transaction;
    transaction.signal = signal;
    try {
      const rows = await transaction.stream(await sql(transaction));
      const close = (): void => {
        rows.close();
        void own?.end();
      };
      return { ...rows, close };
    } catch (error) {
      await own?.end();
      throw error;
    }
  }

  private async write(statement: Writing, parameters: readonly Expr[], signal: AbortSignal): Promise<Outcome> {
    const { block, backend, user, names } = this;
    if (this.readOnly && !(statement.kind === 'volume command' && statement.verb === 'LIST'))
      throw new SqlError('read_only_sql_transaction', 'cannot write in a read-only transaction');
    block?.noteWrite(['insert', 'modify', 'merge', 'truncate', 'copy in'].includes(statement.kind));
    const said = new Set<string>();
    const attempt = (transaction: Transaction) => {
      // A statement may be planned or tried more than once, and should still say each thing once.
      const notice: Call['notice'] = (each) => {
        if (!said.has(JSON.stringify(each))) this.notice(each);
        said.add(JSON.stringify(each));
      };
      transaction.signal = signal;
      return backend.runWriting(
        {
          transaction,
          user,
          cluster: this.settings.show('vcluster').value,
          names,
          notice,
          binder: (catalog) => this.binder(parameters, transaction, catalog),
        },
        statement,
      );
    };
    const { tag, rows } = block
      ? await attempt(block.transaction)
      : (await transact(backend.store, signal, attempt)).result;
    await block?.transaction.dropTemps();
    // The write is done, so its report is not for a late cancel to stop.
    return {
      tag,
      rows: rows === undefined ? undefined : await this.read(new AbortController().signal, async () => rows),
    };
  }

  private set({ name, values, local }: Extract<SessionStatement, { kind: 'set' }>): void {
    if (name === 'vcluster' && values[0]) resolve(this.binder([]).context, { path: [values.join(', ')] }, 'vcluster');
    const changed = (settings: Settings): Settings =>
      name === undefined
        ? this.initial
        : values.length > 0
          ? settings.withList(name, values)
          : settings.with(name, this.initial.show(name).value);
    const { now, lasting } = this.preferences;
    const wanted = { now: changed(now), lasting: local ? lasting : changed(lasting) };
    if (local && !this.block)
      this.notice({ severity: 'WARNING', code: '25P01', message: 'SET LOCAL can only be used in transaction blocks' });
    else this.preferences = wanted;
  }

  private async savepoint(
    { verb, name }: Extract<SessionStatement, { kind: 'savepoint' }>,
    signal: AbortSignal,
  ): Promise<void> {
    const { block } = this;
    if (!block?.explicit)
      throw new SqlError(
        'no_active_sql_transaction',
        `${verb === 'ROLLBACK' ? 'ROLLBACK TO' : verb} can only be used in transaction blocks`,
      );
    block.transaction.signal = signal;
    if (verb === 'SAVEPOINT') block.save(name, this.preferences);
    else if (verb === 'RELEASE') block.release(name);
    else this.preferences = await block.rollBackTo(name);
  }

  private begin({ verb, readOnly }: Extract<SessionStatement, { kind: 'begin' }>): void {
    if (verb === 'SET' && !this.block) this.warn('25P01', 'SET TRANSACTION can only be used in transaction blocks');
    else if (verb !== 'SET' && this.block?.explicit) this.warn('25001', 'there is already a transaction in progress');
    else {
      const block = this.open();
      block.explicit ||= verb !== 'SET';
      block.readOnly = readOnly ?? block.readOnly;
    }
  }

  private warn(code: string, message: string): void {
    this.notice({ severity: 'WARNING', code, message });
  }

  private async control(statement: SessionStatement, signal: AbortSignal, more: boolean): Promise<string> {
    if (more && (statement.kind === 'begin' || (statement.kind === 'set' && statement.local))) this.open();
    if (statement.kind === 'set') this.set(statement);
    else if (statement.kind === 'savepoint') await this.savepoint(statement, signal);
    else if (statement.kind === 'begin') this.begin(statement);
    if ('verb' in statement) return statement.verb;
    if (this.status === 'idle')
      this.notice({ severity: 'WARNING', code: '25P01', message: 'there is no transaction in progress' });
    const commits = statement.kind === 'commit' && this.status !== 'failed';
    await (commits ? this.commit() : this.rollBack());
    return commits ? 'COMMIT' : 'ROLLBACK';
  }

  private async commit(): Promise<void> {
    const { block, preferences } = this;
    this.block = undefined;
    this.preferences = { now: preferences.lasting, lasting: preferences.lasting };
    await block?.transaction.commit().catch((error: unknown) => {
      this.preferences = block.before;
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
    this.preferences = block?.before ?? this.preferences;
    await block?.transaction.end();
  }
}
