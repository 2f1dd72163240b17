/** One client's statements, and the role and the transaction that they run in. It knows nothing of the wire. */

import { SqlError } from '../../parser/error.ts';
import { printQuery } from '../../parser/printing/printer.ts';
import { type Pruning, prunedFirst } from '../../parser/printing/rare-branches.ts';
import { describe } from '../../parser/queries/scratch-database.ts';
import type { Expr, Query } from '../../parser/tree/query.ts';
import type { CatalogQuery, Statement, Subscribe } from '../../parser/tree/statement.ts';
import type { Binder } from '../../planner/binder/binder.ts';
import type { BindContext } from '../../planner/binder/context.ts';
import { AccessControl } from '../../planner/catalog/access-control.ts';
import { type NameScope, resolve } from '../../planner/catalog/names.ts';
import { type Computation, namingOverflow } from '../../planner/expressions/overflow.ts';
import { readsData } from '../../planner/trino/statements.ts';
import { type Catalog, MAIN, TEMPORARY_PREFIX } from '../../storage/catalog/catalog.ts';
import type { Cluster } from '../../storage/catalog/objects.ts';
import type { ResultStream } from '../../storage/engine/engine.ts';
import type { Store } from '../../storage/transactions/store.ts';
import { Transaction, transact } from '../../storage/transactions/transaction.ts';
import { binderFor } from '../execution/binding.ts';
import type { Completion, Notice, StatementContext } from '../execution/context.ts';
import { explainSql } from '../execution/explain.ts';
import { streamVersion } from '../execution/scans/changes.ts';
import { narrowed, printerFor } from '../execution/scans/scans.ts';
import { Settings } from '../execution/settings.ts';
import type { ScanReader } from '../load/scan.ts';
import { makeForks, missingForks, targetsOf } from '../objects/branches/forks.ts';
import type { TrinoClient } from '../objects/clusters/trino-client.ts';
import { explainRemote, readRemote } from '../objects/clusters/trino-queries.ts';
import { dropTemporary } from '../objects/ddl/temporary.ts';
import type { Refresher } from '../objects/dynamic-tables/refresher.ts';
import { Callees } from '../objects/functions/callees.ts';
import { Subscription } from '../objects/streams/subscription.ts';
import { systemSchema } from '../objects/system/schema.ts';
import { serverFacts } from '../objects/system/server.ts';
import { measureTables } from '../pg-catalog/facts.ts';
import type { Arguments, CatalogResult, PgCatalog } from '../pg-catalog/pg-catalog.ts';
import type { Scheduler } from '../scheduler/scheduler.ts';
import type { Activity } from './activity.ts';
import { TransactionControl } from './control.ts';
import type { ReadStatement, RunWriting, WriteStatement } from './dispatch.ts';
import { type NarrowTest, narrowBeside, narrowFirst } from './narrow-sums.ts';
import { type PrunedAttempt, prunedRead, trialBeside } from './pruned-reads.ts';
import { quickRead, watched } from './quick-reads.ts';
import { bindReading, isReading } from './reading.ts';
import { runStandalone, standaloneName } from './standalone.ts';

export interface Backend {
  readonly store: Store;
  readonly refresher: Refresher;
  readonly runWriting: RunWriting;
  readonly reader: ScanReader;
  readonly scheduler: Scheduler;
  readonly pgCatalog: PgCatalog;
  readonly trinoClient: TrinoClient;
  /** By process id, every client that has logged in. */
  readonly sessions: Map<number, Activity>;
}

export interface Outcome {
  /** Absent for a query, whose tag counts the rows sent. */
  readonly tag?: string;
  /** Must be closed before the session's next statement. */
  readonly rows?: ResultStream;
}

const UNDOABLE = ['insert', 'modify', 'merge', 'truncate', 'copy in', 'restore'];

export class Session {
  readonly control: TransactionControl;
  /** Adds to the transaction of each statement that has written, or stops it by failing. */
  beforeCommit?: (transaction: Transaction, completion: Completion) => Promise<void>;

  /** The arithmetic of the statement that is running. */
  private computations: Computation[] = [];

  /** The server's own sessions have the process id 0. */
  constructor(
    private readonly backend: Backend,
    private readonly login: string,
    private readonly pid = 0,
    initial: Settings = new Settings(),
    private readonly send: (notice: Notice) => void = () => {},
    /** The earliest version that it may read. A task's session has the task's. */
    private readonly pastSince = 0,
  ) {
    this.control = new TransactionControl(backend.store, initial, this.notice, (settings, name) => {
      const catalog = this.control.block?.transaction.catalog ?? backend.store.head.catalog;
      const { value } = settings.show(name);
      if (name === 'role' && value !== 'none') this.roleUnder(settings, catalog);
      if (name === 'vcluster' || (name === 'branch' && value !== MAIN))
        resolve(this.names(catalog), { path: [value] }, name);
    });
  }

  private readonly notice = (notice: string | Notice): void => {
    const full: Notice = typeof notice === 'string' ? { severity: 'NOTICE', message: notice } : notice;
    if (this.control.settings.shows(full.severity)) this.send(full);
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

  private readonly names = (catalog: Catalog): NameScope => {
    const { settings } = this.control;
    const role = this.roleUnder(settings, catalog);
    return {
      catalog,
      searchPath: settings.searchPath,
      access: new AccessControl(
        catalog,
        role,
        new AccessControl(catalog, this.login, this.pastSince).actsAsSince(role),
      ),
      temporary: this.temporary,
      branch: settings.show('branch').value,
    };
  };

  private callees(): Callees {
    return new Callees(this.backend.store, this.backend.reader.connectors);
  }

  /** `running` is where the statement runs. One that is only described has none, and changes no setting. */
  binder(
    parameters: BindContext['parameters'],
    running?: Transaction,
    given?: Catalog,
    callees = this.callees(),
  ): Binder {
    const { backend, control } = this;
    const transaction = running ?? control.block?.transaction;
    const catalog = given ?? transaction?.catalog ?? backend.store.head.catalog;
    const names = this.names(catalog);
    const observe = () => ({
      catalog,
      access: names.access,
      temporary: names.temporary,
      snapshot: transaction?.snapshot ?? backend.store.head,
      writes: transaction?.writes ?? [],
      job: (id: number | undefined) => backend.scheduler.status(id),
      activity: (id: number) => backend.refresher.activity(id),
      catalogFile: backend.trinoClient.catalogFile,
      server: () => serverFacts(backend.store, backend.sessions.size),
    });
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
        ...systemSchema(names, observe),
        scan: backend.reader.scans(names, transaction, this.notice),
        streamVersion: (stream) => streamVersion(transaction?.snapshot ?? backend.store.head, transaction, stream),
        callee: (call) => callees.find(names, call),
        parameters,
        computations: running && this.computations,
        describe: (sql) => describe(sql, transaction?.signal),
      },
      { login: this.login, setting, configure },
    );
  }

  bindReading(binder: Binder, statement: ReadStatement): Promise<Query> {
    return bindReading(binder, statement, this.control.settings, this.backend.refresher, this.backend.store.head);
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
    const { backend, control } = this;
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
        const session = { binder: this.binder(parameters), zone: control.settings.zone.engine, notice: this.notice };
        const { tag, rows } = await runStandalone(statement, session, backend, signal);
        return { tag, rows: await this.report(rows) };
      }
      default:
        if (more) control.open();
        if (!isReading(statement)) return this.write(statement, parameters, signal);
        if (statement.kind === 'query' && !control.block && !this.cluster.trino)
          return { rows: await this.readAlone(statement, parameters, signal) };
        return {
          tag: statement.kind === 'show setting' ? 'SHOW' : statement.kind === 'explain' ? 'EXPLAIN' : undefined,
          rows: await this.read(signal, (transaction) => {
            const mayTry = statement.kind === 'query' && control.block?.changes.all === 0;
            return this.answer(
              statement,
              parameters,
              transaction,
              mayTry ? trialBeside(backend.store, transaction) : undefined,
            );
          }),
        };
    }
  }

  private get cluster(): Cluster {
    const { backend, control } = this;
    return (control.block?.transaction.catalog ?? backend.store.head.catalog).clusterOf({
      cluster: control.settings.show('vcluster').value,
    });
  }

  /** SQL for the engine, or rows that come from Trino. */
  private async answer(
    statement: ReadStatement,
    parameters: readonly Expr[],
    transaction: Transaction,
    trial?: PrunedAttempt,
    isNarrow?: NarrowTest,
  ): Promise<string | ResultStream> {
    await transaction.start();
    const { backend, cluster } = this;
    const binder = this.binder(parameters, transaction);
    const isExplain = statement.kind === 'explain';
    const query = await (isExplain ? binder.query(statement.query) : this.bindReading(binder, statement));
    if (cluster.trino && (isExplain || statement.kind === 'query') && readsData(query, binder.sources))
      return isExplain
        ? printQuery(await explainRemote(backend.trinoClient, transaction, cluster, binder, query))
        : readRemote(backend.trinoClient, transaction, cluster, binder, query, (remote) =>
            Object.assign(backend.sessions.get(this.pid) ?? {}, { remote }),
          );
    const printer = await printerFor(transaction, binder.sources, isExplain ? [] : [query]);
    const print = (each: Query): string => printer(each, isNarrow?.(query, binder.sources));
    const rows = trial && (await prunedRead(transaction, query, binder.sources, print, trial));
    if (rows) return rows;
    const quick =
      trial && this.control.block && (await narrowBeside(backend.store, transaction, query, binder.sources, printer));
    if (quick) return quick;
    const sql = print(await narrowed(transaction, query, binder.sources));
    return isExplain ? printQuery(await explainSql(transaction, sql)) : sql;
  }

  subscribe(statement: Subscribe): Subscription {
    const { store } = this.backend;
    return new Subscription(store, this.names(store.head.catalog), statement, this.notice);
  }

  /** The catalog is shown as this session's transaction has it. */
  async askCatalog(query: CatalogQuery, args: Arguments, signal: AbortSignal): Promise<CatalogResult> {
    const { backend, control, notice } = this;
    const transaction = this.transactionFor(signal);
    const tables = args.values
      ? await measureTables(transaction, query).finally(() => control.block ?? transaction.end())
      : {};
    const asker = {
      names: this.names(transaction.catalog),
      settings: control.settings,
      pid: this.pid,
      login: this.login,
      tables,
      signal,
      notice,
    };
    return backend.pgCatalog.ask(query, args, asker);
  }

  /** For a statement that commits by itself. Those before it in the message commit first. */
  private async outsideBlocks(statement: string): Promise<void> {
    if (this.control.block?.explicit)
      throw new SqlError('active_sql_transaction', `${statement} cannot run inside a transaction block`);
    this.control.checkWritable();
    await this.finish();
  }

  private async readAlone(
    statement: Extract<ReadStatement, { kind: 'query' }>,
    parameters: readonly Expr[],
    signal: AbortSignal,
  ): Promise<ResultStream> {
    const startedAt = Date.now();
    const alone = this.transactionFor(signal);
    const rows = await quickRead(this.backend.store, alone, statement.query, () =>
      this.binder(parameters, alone),
    ).finally(() => alone.end());
    return (
      rows ??
      watched(
        statement.query,
        await narrowFirst((isNarrow) =>
          prunedFirst((prune) =>
            this.read(signal, (transaction) =>
              this.answer(statement, parameters, transaction, (sql) => transaction.hold(prune(sql)), isNarrow),
            ),
          ),
        ),
        startedAt,
      )
    );
  }

  /** The block's transaction, or else a new one that the caller must end. */
  private transactionFor(signal: AbortSignal): Transaction {
    const transaction = this.control.block?.transaction ?? new Transaction(this.backend.store);
    return transaction.configure({
      signal,
      timeZone: this.control.settings.zone.engine,
      isPublishBarrier: this.cluster.trino !== undefined,
    });
  }

  private async read(
    signal: AbortSignal,
    sql: (transaction: Transaction) => Promise<string | ResultStream>,
  ): Promise<ResultStream> {
    const transaction = this.transactionFor(signal);
    const own = this.control.block ? undefined : transaction;
    try {
      const answer = await sql(transaction);
      if (typeof answer !== 'string') return await Promise.resolve(own?.end()).then(() => answer);
      const rows = await transaction.stream(answer);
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

  /** The work is done, so its report is not for a late cancel to stop. */
  private async report(sql: string | undefined): Promise<ResultStream | undefined> {
    return sql === undefined ? undefined : this.read(new AbortController().signal, async () => sql);
  }

  private async write(statement: WriteStatement, parameters: readonly Expr[], signal: AbortSignal): Promise<Outcome> {
    const { backend, control, names } = this;
    const { block, settings } = control;
    if (!(statement.kind === 'volume command' && statement.verb === 'LIST')) control.checkWritable();
    block?.noteWrite(UNDOABLE.includes(statement.kind) && !(statement.kind === 'truncate' && statement.restart));
    if (block && statement.kind === 'insert' && statement.conflict) block.hasUpsert = true;
    const before = names(block?.transaction.catalog ?? backend.store.head.catalog);
    const targets = targetsOf(statement, before);
    // Alone, a load must find its transaction not yet begun, to survive a file that the engine cannot read.
    if (missingForks(before, targets).length > 0)
      await (block
        ? makeForks(this.transactionFor(signal), names, targets)
        : transact(backend.store, { signal }, (transaction) => makeForks(transaction, names, targets)));
    const [said, callees] = [new Set<string>(), this.callees()];
    let returned: ResultStream | undefined;
    const attempt = async (transaction: Transaction, prune?: Pruning) => {
      // A statement may be planned or tried more than once, and should still say each thing once.
      const notice: StatementContext['notice'] = (each) => {
        if (!said.has(JSON.stringify(each))) this.notice(each);
        said.add(JSON.stringify(each));
      };
      const binder = (catalog: Catalog): Binder => this.binder(parameters, transaction, catalog, callees);
      const { user } = names(transaction.catalog).access;
      const isPublishBarrier = block !== undefined && this.cluster.trino !== undefined;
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
      const completion = await backend.runWriting(call, statement);
      returned?.close();
      returned = completion.returned;
      await this.beforeCommit?.(transaction, completion);
      return completion;
    };
    try {
      const { tag, rows } = block
        ? await attempt(block.transaction)
        : (await prunedFirst((prune) => transact(backend.store, { signal }, (each) => attempt(each, prune)))).result;
      await block?.transaction.dropTemps();
      return { tag, rows: (await this.report(rows)) ?? returned };
    } catch (error) {
      returned?.close();
      throw error;
    }
  }

  /** Commits an implicit block. Once no block is open, the tables that were to end with one are dropped. */
  async finish(): Promise<void> {
    await this.control.finish();
    if (!this.control.block) await dropTemporary(this.backend.store, this.temporary, 'on commit');
  }

  /** Drops the session's temporary objects. */
  async discardTemporary(): Promise<void> {
    if (this.control.block?.explicit)
      throw new SqlError('active_sql_transaction', 'DISCARD cannot run inside a transaction block');
    await this.control.finish();
    await dropTemporary(this.backend.store, this.temporary);
  }

  async close(): Promise<void> {
    await this.control.rollBack();
    await dropTemporary(this.backend.store, this.temporary);
  }
}
