/** One client's statements, and the role and the transaction that they run in. It knows nothing of the wire. */

import { SqlError } from '../../parser/error.ts';
import { type Pruning, prunedFirst } from '../../parser/printing/rare-branches.ts';
import { describe } from '../../parser/queries/scratch-database.ts';
import type { Expr, Query } from '../../parser/tree/query.ts';
import type { Statement, Subscribe } from '../../parser/tree/statement.ts';
import type { Binder } from '../../planner/binder/binder.ts';
import type { BindContext } from '../../planner/binder/context.ts';
import { AccessControl } from '../../planner/catalog/access-control.ts';
import { type NameScope, resolve } from '../../planner/catalog/names.ts';
import { type Computation, namingOverflow } from '../../planner/expressions/overflow.ts';
import { type Catalog, MAIN, TEMPORARY_PREFIX } from '../../storage/catalog/catalog.ts';
import type { ResultStream } from '../../storage/engine/engine.ts';
import type { Store } from '../../storage/transactions/store.ts';
import { type Transaction, transact } from '../../storage/transactions/transaction.ts';
import { binderFor } from '../execution/binding.ts';
import type { Notice, Outcome, SessionOptions, StatementContext, StatementRunner } from '../execution/context.ts';
import { streamVersion } from '../execution/scans/changes.ts';
import { Settings } from '../execution/settings.ts';
import { makeForks, missingForks, targetsOf } from '../objects/branches/forks.ts';
import type { TrinoClient } from '../objects/clusters/trino-client.ts';
import { dropTemporary } from '../objects/ddl/temporary.ts';
import { Subscription } from '../objects/streams/subscription.ts';
import { TransactionControl } from './control.ts';
import { type Dispatcher, isReading, type ReadStatement, standaloneName, type WriteStatement } from './dispatch.ts';
import { QueryRunner } from './query-runner.ts';

const UNDOABLE = ['insert', 'modify', 'merge', 'truncate', 'copy in', 'restore'];

export class Session implements StatementRunner {
  readonly control: TransactionControl;
  readonly login: string;
  /** The server's own sessions have the process id 0. */
  readonly pid: number;
  beforeCommit?: StatementRunner['beforeCommit'];
  private readonly queries: QueryRunner;
  /** The running statement's arithmetic, by which an overflow error names its expression. */
  private computations: Computation[] = [];

  constructor(
    private readonly store: Store,
    private readonly dispatcher: Dispatcher,
    trinoClient: TrinoClient,
    private readonly options: SessionOptions,
  ) {
    const { login, pid = 0, settings = new Settings(), onProgress } = options;
    [this.login, this.pid] = [login, pid];
    this.control = new TransactionControl(store, settings, this.notice, (changed, name) => {
      const [{ catalog }, { value }] = [this.control, changed.show(name)];
      if (name === 'role' && value !== 'none') this.roleUnder(changed, catalog);
      if (name === 'vcluster' || (name === 'branch' && value !== MAIN))
        resolve(this.names(catalog), { path: [value] }, name);
    });
    this.queries = new QueryRunner(store, this.control, this, trinoClient, onProgress);
  }

  readonly notice = (notice: string | Notice): void => {
    const full: Notice = typeof notice === 'string' ? { severity: 'NOTICE', message: notice } : notice;
    if (this.control.settings.shows(full.severity)) this.options.notice?.(full);
  };

  /** The role is checked at each use, as the setting can come from anywhere, and a membership can end. */
  private roleUnder(settings: Settings, catalog: Catalog): string {
    const { value } = settings.show('role');
    if (value === 'none') return this.login;
    if (!catalog.role(value)) throw new SqlError('invalid_parameter_value', `role "${value}" does not exist`);
    new AccessControl(catalog, this.login).requireRole(value);
    return value;
  }

  private get temporary(): string {
    return TEMPORARY_PREFIX + this.pid;
  }

  readonly names = (catalog: Catalog): NameScope => {
    const { settings } = this.control;
    const role = this.roleUnder(settings, catalog);
    return {
      catalog,
      searchPath: settings.searchPath,
      access: new AccessControl(
        catalog,
        role,
        new AccessControl(catalog, this.login, this.options.pastSince).actsAsSince(role),
      ),
      temporary: this.temporary,
      branch: settings.show('branch').value,
    };
  };

  /** `running` is the statement's transaction. A statement that is only described has none, and changes no setting. */
  binder(
    parameters: BindContext['parameters'],
    running?: Transaction,
    given?: Catalog,
    callees = this.dispatcher.callees(),
  ): Binder {
    const { store, control } = this;
    const transaction = running ?? control.block?.transaction;
    const catalog = given ?? transaction?.catalog ?? store.head.catalog;
    const names = this.names(catalog);
    // Outside a block the session does not keep a local change, which must still hold for the rest of this statement.
    const changed = new Map<string, string>();
    const setting = (name: string): string => changed.get(name.toLowerCase()) ?? control.settings.show(name).value;
    const configure = (name: string, value: string, local: boolean): string => {
      if (!running) return value;
      const key = name.toLowerCase();
      changed.set(key, control.change(key, (settings) => settings.with(name, value), local).show(name).value);
      return setting(key);
    };
    return binderFor(
      catalog,
      names.access.user,
      {
        ...names,
        ...this.dispatcher.relations(names, transaction, this.notice),
        streamVersion: (stream) => streamVersion(transaction?.snapshot ?? store.head, transaction, stream),
        callee: (call) => callees.find(names, call),
        parameters,
        computations: running && this.computations,
        describe: (sql) => describe(sql, transaction?.signal),
      },
      { login: this.login, setting, configure },
    );
  }

  bindReading(binder: Binder, statement: ReadStatement): Promise<Query> {
    return this.dispatcher.bindReading(binder, statement, this.control.settings);
  }

  /** With `more`, further statements follow in the same message, and all of them commit together in `finish`. */
  async execute(
    statement: Statement,
    parameters: readonly Expr[],
    signal: AbortSignal,
    more = false,
  ): Promise<Outcome> {
    const computations: Computation[] = [];
    this.computations = computations;
    const named = namingOverflow(computations);
    const { rows, ...outcome } = await this.dispatch(statement, parameters, signal, more).catch(named);
    return { ...outcome, rows: rows && { ...rows, next: () => rows.next().catch(named) } };
  }

  private async dispatch(
    statement: Statement,
    parameters: readonly Expr[],
    signal: AbortSignal,
    more: boolean,
  ): Promise<Outcome> {
    const { control } = this;
    control.checkUsable(statement);
    switch (statement.kind) {
      case 'begin':
      case 'commit':
      case 'rollback':
      case 'savepoint':
      case 'set': {
        const tag = await control.run(statement, signal, more);
        if (statement.kind === 'commit') await this.finish();
        return { tag };
      }
      case 'refresh':
      case 'iceberg maintenance':
      case 'run job':
      case 'backup': {
        await this.outsideBlocks(standaloneName(statement));
        const [binder, zone] = [this.binder(parameters), control.settings.zone.engine];
        const { tag, rows } = await this.dispatcher.standalone(statement, binder, zone, this.notice, signal);
        return { tag, rows: await this.queries.report(rows) };
      }
      default:
        if (more) control.open();
        return isReading(statement)
          ? this.queries.run(statement, parameters, signal)
          : this.write(statement, parameters, signal);
    }
  }

  subscribe(statement: Subscribe): Subscription {
    const { store } = this;
    return new Subscription(store, this.names(store.head.catalog), statement, this.notice);
  }

  /** Prepares for a statement that commits by itself: refuses it inside BEGIN, and commits the statements before it. */
  private async outsideBlocks(statement: string): Promise<void> {
    if (this.control.block?.explicit)
      throw new SqlError('active_sql_transaction', `${statement} cannot run inside a transaction block`);
    this.control.checkWritable();
    await this.finish();
  }

  private async write(statement: WriteStatement, parameters: readonly Expr[], signal: AbortSignal): Promise<Outcome> {
    const { store, control, names } = this;
    const { block, settings } = control;
    if (!(statement.kind === 'volume command' && statement.verb === 'LIST')) control.checkWritable();
    block?.noteWrite(UNDOABLE.includes(statement.kind) && !(statement.kind === 'truncate' && statement.restart));
    if (block && statement.kind === 'insert' && statement.conflict) block.hasUpsert = true;
    const before = names(control.catalog);
    const targets = targetsOf(statement, before);
    // Outside a block, forks commit separately. A load survives an unreadable file only if its transaction has not
    // begun.
    if (missingForks(before, targets).length > 0)
      await (block
        ? makeForks(control.transactionFor(signal), names, targets)
        : transact(store, { signal }, (transaction) => makeForks(transaction, names, targets)));
    const [said, callees] = [new Set<string>(), this.dispatcher.callees()];
    let returned: ResultStream | undefined;
    const attempt = async (transaction: Transaction, prune?: Pruning) => {
      // A statement may be planned or tried more than once, and should still say each thing once.
      const notice: StatementContext['notice'] = (each) => {
        if (!said.has(JSON.stringify(each))) this.notice(each);
        said.add(JSON.stringify(each));
      };
      const binder = (catalog: Catalog): Binder => this.binder(parameters, transaction, catalog, callees);
      const { user } = names(transaction.catalog).access;
      const isPublishBarrier = block !== undefined && control.cluster.trino !== undefined;
      transaction.configure({ signal, timeZone: settings.zone.engine, isPublishBarrier, user });
      const call: StatementContext = {
        transaction,
        setting: (name) => settings.show(name).value,

        user,
        login: this.login,
        isAlone: !block,
        prune,
        cluster: settings.show('vcluster').value,
        names,
        notice,
        binder,
      };
      const completion = await this.dispatcher.write(call, statement);
      returned?.close();
      returned = completion.returned;
      await this.beforeCommit?.(transaction, completion);
      return completion;
    };
    try {
      const { tag, rows } = block
        ? await attempt(block.transaction)
        : (await prunedFirst((prune) => transact(store, { signal }, (each) => attempt(each, prune)))).result;
      await block?.transaction.dropTemps();
      return { tag, rows: (await this.queries.report(rows)) ?? returned };
    } catch (error) {
      returned?.close();
      throw error;
    }
  }

  /** Commits an implicit block. Once no block is open, the tables that were to end with one are dropped. */
  async finish(): Promise<void> {
    await this.control.finish();
    if (!this.control.block) await dropTemporary(this.store, this.temporary, 'on commit');
  }

  /** Drops the session's temporary objects. */
  async discardTemporary(): Promise<void> {
    if (this.control.block?.explicit)
      throw new SqlError('active_sql_transaction', 'DISCARD cannot run inside a transaction block');
    await this.control.finish();
    await dropTemporary(this.store, this.temporary);
  }

  async close(): Promise<void> {
    await this.control.rollBack();
    await dropTemporary(this.store, this.temporary);
  }
}
