/** One attempt at one load, for COPY INTO and for pipes alike: converts input, and then writes it in one transaction. */

import { randomUUID } from 'node:crypto';
import { SqlError } from '../../../parser/error.ts';
import type { Binder } from '../../../planner/binder/binder.ts';
import type { RowChanges } from '../../../planner/loads/changes.ts';
import { inherited } from '../../../planner/loads/conventions.ts';
import { fieldKey, type LoadTarget, loadTarget } from '../../../planner/loads/copy.ts';
import { keptColumns } from '../../../planner/loads/field-use.ts';
import { inferredColumn, MAX_INFERRED_COLUMNS } from '../../../planner/loads/infer.ts';
import { type ConvertedInput, convertRecords, type RowShape } from '../../../planner/loads/load.ts';
import { type ValidationResult, validate } from '../../../planner/loads/validate.ts';
import { CHANGE_COLUMNS } from '../../../planner/relations/streams.ts';
import { type Catalog, lastColumnId } from '../../../storage/catalog/catalog.ts';
import { checkSameShape } from '../../../storage/catalog/forks.ts';
import type { Conventions, Load, Pipe, Table } from '../../../storage/catalog/objects.ts';
import { nameFinder, spelling, type WantedFields } from '../../../storage/formats/field-names.ts';
import { addColumn } from '../../../storage/layout/layout.ts';
import type { LoadJob } from '../../../storage/records/loads.ts';
import { positionOf } from '../../../storage/transactions/snapshot.ts';
import { type LockRequest, redefining, type Transaction } from '../../../storage/transactions/transaction.ts';
import { runSteps } from '../../execution/run-steps.ts';
import { type ConversionRequest, type InputHints, type LoadInput, wantedBy } from './inputs.ts';
import { recordConventions } from './pipe-stats.ts';
import type { RegularTarget } from './regular-records.ts';
import { transformed } from './run-transform.ts';
import { type LoadLocking, UpsertRun } from './run-upsert.ts';
import { type UpsertTarget, upsertTarget } from './upsert-target.ts';

/** Converted rows, with the table definition that they fit, which includes any columns that the load is to add. */
export interface ConvertedRows {
  readonly converted: ConvertedInput;
  readonly table: Table;
  readonly shape: RowShape;
  readonly changes?: RowChanges;
}

/** Lets the caller refuse a load's rows, or keep their rejects. */
type Review = (result: Pick<ValidationResult, 'parts' | 'rejects'>) => Promise<void>;

const hintsByLoad = new WeakMap<Load, InputHints>();

/** When a pipe gains or loses a transform, a field and the column of the same name inherit each other's convention. */
function conventionsFor({ shape, transform }: LoadTarget, known: Conventions): Conventions {
  return shape.keys.reduce((all, key, i) => {
    const field = fieldKey(shape.names[i] ?? '');
    return transform ? inherited(all, key, field) : inherited(all, field, key);
  }, known);
}

export class Loader {
  readonly job: LoadJob;
  /** The fields that no column took, and how many records had each. */
  readonly unknown = new Map<string, number>();
  /** By column, why it stayed empty although a folder is named for it. */
  readonly unreadFolders = new Map<string, string>();
  /** The conventions that the input has settled so far, in a pipe's earlier batches too. */
  private conventions: Conventions;
  /** The table as the catalog has it. `target.table` may have gained columns. */
  private stored: Table;

  private constructor(
    readonly transaction: Transaction,
    private target: LoadTarget,
    user: string,
    private readonly bind: (catalog: Catalog) => Binder,
    private readonly pipe: Pipe | undefined,
    private readonly locking: LoadLocking,
  ) {
    this.stored = target.table;
    const known = pipe && positionOf(transaction.snapshot, pipe.id, 'pipe')?.conventions;
    this.conventions = known ? conventionsFor(target, known) : {};

    this.job = { id: randomUUID(), user, tableId: target.table.fork?.tableId ?? target.table.id, pipeId: pipe?.id };
  }

  /** `bind` binds the load's expressions. A statement's binder brings its session's role and settings. */
  static async open(
    transaction: Transaction,
    load: Load,
    user: string,
    bind: (catalog: Catalog) => Binder,
    pipe?: Pipe,
    locking: LoadLocking = { isAlone: true, canRestart: true },
  ): Promise<Loader> {
    const { catalog } = transaction;
    const table = catalog.find(load.tableId);
    if (table?.kind !== 'table' || (pipe && catalog.find(pipe.id) !== pipe))
      throw new SqlError('query_canceled', 'the pipe or its table was changed meanwhile');
    return new Loader(transaction, await loadTarget(bind(catalog), load, table), user, bind, pipe, locking);
  }

  get load(): Load {
    return this.target.load;
  }

  private get evolves(): boolean {
    return this.target.table.evolves === true && this.load.openAfter !== undefined;
  }

  private get request(): ConversionRequest {
    const { shape, transform, load } = this.target;
    const hints = hintsByLoad.get(load) ?? { respellings: new Set() };
    hintsByLoad.set(load, hints);
    return {
      shape: transform?.input ?? shape,
      lenient: this.evolves || load.format.dialect === 'dremio',
      infers: this.evolves || (transform?.input ?? shape).filled.some(({ inferred }) => inferred),
      hints,
      conventions: this.conventions,
      tempName: this.transaction.tempName,
    };
  }

  get wanted(): WantedFields {
    return wantedBy(this.request);
  }

  get regularTarget(): RegularTarget {
    const { shape, conventions } = this.request;
    return { shape, conventions, format: this.load.format, evolves: this.evolves };
  }

  get upsertTarget(): UpsertTarget | undefined {
    return this.load.writeMode && upsertTarget(this.target, this.transaction.catalog, this.pipe?.id);
  }

  /** Gives the target a column for each unknown field that has a value. False if there is none. */
  private async evolve(input: LoadInput, { unknown }: ConvertedInput): Promise<boolean> {
    const { transaction, target } = this;
    const { table } = target;
    const taken = new Set([...table.columns, ...CHANGE_COLUMNS].map(({ name }) => spelling(name)));
    const find = nameFinder(target.shape);
    const fields = new Set([...unknown.keys(), ...(input.folders ?? []).filter((name) => find(name) === undefined)]);
    if (![...fields].some((name) => !taken.has(spelling(name)))) return false;
    const seen = (await runSteps(transaction, input.sample())).filter(
      ({ name, kinds }) => fields.has(name) && kinds.length > 0,
    );
    const names = [...new Set(seen.map(({ name }) => spelling(name)))].filter((name) => name && !taken.has(name));
    const fresh = names.slice(0, Math.max(0, MAX_INFERRED_COLUMNS - table.columns.length)).map((name, i) => ({
      id: lastColumnId(table) + i + 1,
      ...inferredColumn(
        name,
        seen.filter((each) => spelling(each.name) === name),
      ),
    }));
    if (fresh.length === 0) return false;
    const grown = {
      ...table,
      columns: [...table.columns, ...fresh],
      lastColumnId: lastColumnId(table) + fresh.length,
      modifiedAt: Date.now(),
    };
    checkSameShape(transaction.catalog, table, grown);
    this.target = await loadTarget(this.bind(transaction.catalog), target.load, grown);
    return true;
  }

  async convert(input: LoadInput): Promise<ConvertedRows> {
    const [{ transaction }, { doubts }] = [this, input];
    let converted = await runSteps(transaction, input.convert({ ...this.request, doubts }));
    if (this.evolves && (await this.evolve(input, converted)))
      converted = await runSteps(transaction, input.convert({ ...this.request, doubts }));
    for (const [field, count] of converted.unknown) this.unknown.set(field, (this.unknown.get(field) ?? 0) + count);
    const { table, shape, transform, load } = this.target;
    if (transform) {
      // An upsert needs a key from each tombstone, so one that gives only NULLs is a reject like any other record.
      const valueColumn = load.writeMode ? undefined : input.valueColumn;
      const records = await transformed(transaction, transform, converted, shape.filled, valueColumn);
      const { conventions, contradictions } = converted;
      const target = { shape, conventions, doubts, samples: false, tempName: transaction.tempName };
      converted = await runSteps(transaction, convertRecords(records, load.format, target));
      converted = { ...converted, contradictions: { ...contradictions, ...converted.contradictions } };
    }
    this.conventions = converted.conventions;
    const find = nameFinder(transform?.input ?? shape);
    const changes = input.changes && {
      ...input.changes,
      unchanged: input.changes.unchanged.map((fields) => fields.filter((field) => find(field) !== undefined)),
      kept: input.changes.unchanged.map((fields) => keptColumns(this.target, fields.map(find))),
      mayLoseDeletes: transform !== undefined && load.format.type !== 'raw',
    };
    return { converted, table, shape, changes };
  }

  /** The lock that writing needs. It is exclusive if the load adds columns. */
  lock(isExclusive = false): LockRequest {
    const { stored } = this;
    return isExclusive || this.target.table !== stored ? redefining(stored) : { id: stored.id, mode: 'shared' };
  }

  checkUnchanged(): void {
    if (this.transaction.catalog.find(this.stored.id) !== this.stored)
      throw new SqlError('serialization_failure', 'the table was changed while its input was being read');
  }

  /** Takes the lock and the snapshot for a statement. For a pipe, `commitBatch` does that. */
  async begin(isExclusive = false): Promise<void> {
    await this.transaction.prepare(() => ({ locks: [this.lock(isExclusive)] }));
    this.checkUnchanged();
  }

  /** Adds the columns that the load has inferred. It is called only when there are rows to write. */
  private async addColumns(table: Table): Promise<void> {
    const fresh = table.columns.filter(({ id }) => id > lastColumnId(this.stored));
    if (fresh.length === 0) return;
    for (const column of fresh) await this.transaction.run(addColumn(table, column));
    this.transaction.define(table.id, table);
    this.stored = table;
  }

  private async upsert(rows: ConvertedRows, review: Review, only?: number): Promise<void> {
    const { transaction, pipe, load, stored } = this;
    const run = new UpsertRun(transaction, rows.table, this.locking);
    const result = await run.validate({ ...rows, load, stored }, only);
    if (Array.isArray(result)) {
      for (const part of result) await this.upsert(rows, review, part);
      return;
    }
    await review(result);
    if (!result.apply) return;
    // After a query, an unchanged value cannot be told from a field that has stopped coming.
    const counts = load.transform && rows.changes?.kept.length ? [] : result.counts;
    if (pipe) recordConventions(transaction, pipe.id, rows.converted.conventions, rows.shape.keys, counts);
    await this.addColumns(rows.table);
    await run.apply(result.apply);
  }

  /** Validates rows, lets `review` refuse them or keep their rejects, and writes the good ones. */
  async write(rows: ConvertedRows, review: Review, only?: number): Promise<void> {
    if (this.load.writeMode) return this.upsert(rows, review);
    const { transaction, pipe } = this;
    const { converted, table, shape } = rows;
    const result = await runSteps(
      transaction,
      validate(table, converted, this.load.onError, transaction.tempName, only),
    );
    if (!result) {
      for (const part of [...converted.counts.keys()].sort((a, b) => a - b)) await this.write(rows, review, part);
      return;
    }
    await review(result);
    const loaded = [...converted.counts].flatMap(([part, counts]) => (result.parts.get(part)?.loaded ? counts : []));
    if (loaded.length === 0) return;
    if (pipe) recordConventions(transaction, pipe.id, converted.conventions, shape.keys, loaded);
    await this.addColumns(table);
    const write = await transaction.newWrite(table.id, 'COPY');
    write.inserted = await runSteps(transaction, result.insert(write.id));
  }
}
