/** Brings a table's Iceberg form up to date from its change feed, and keeps its files in order. */
import { present, SqlError } from '../../../parser/error.ts';
import { fileLayout } from '../../../planner/iceberg/schema.ts';
import { isStored, MAIN } from '../../../storage/catalog/catalog.ts';
import type { BranchLineage, IcebergLayout, IcebergSettings, Publication } from '../../../storage/catalog/iceberg.ts';
import type { StoredTable } from '../../../storage/catalog/objects.ts';
import type { FileSource } from '../../../storage/connectors/files/files.ts';
import { type CompactionPolicy, chooseFiles, TARGET_FILE_MB } from '../../../storage/iceberg/compaction.ts';
import { IcebergCommit } from '../../../storage/iceberg/draft.ts';
import { type DataFile, liveEntries, withFilePositions } from '../../../storage/iceberg/ledger.ts';
import { type Expiry, withoutExpired } from '../../../storage/iceberg/metadata.ts';
import { type ChangeWindow, rowsAdded, rowsKept, rowsNow, rowsRemoved } from '../../../storage/layout/feed.ts';
import { BORN, columnName, imageColumns, ROW, WRITE } from '../../../storage/layout/layout.ts';
import { fitsPresentColumns } from '../../../storage/layout/past-values.ts';
import { isExpired, readWindow } from '../../../storage/transactions/commit-log.ts';
import { positionOf } from '../../../storage/transactions/snapshot.ts';
import type { Store } from '../../../storage/transactions/store.ts';
import { Transaction } from '../../../storage/transactions/transaction.ts';
import { branchTargets, isReached, lineageOf, type RefTarget, schemaOf, snapshotShowing } from './lag.ts';

const MB = 2 ** 20;

interface RewriteCounts {
  readonly data: number;
  readonly deletes: number;
  readonly fresh: number;
}

/** One snapshot of the database, and the publication updated to the schema that the table has in it. */
interface PublishStep {
  readonly transaction: Transaction;
  readonly table: StoredTable;
  readonly publication: Publication;
  readonly layout: IcebergLayout;
  draft(lineageId?: number): Promise<IcebergCommit>;
}

function withRef(
  publication: Publication,
  { branchId, name }: RefTarget,
  snapshotId: number | undefined,
  lineageId?: number,
): Publication {
  if (branchId === 0) return publication;
  return {
    ...publication,
    lines: publication.lines.filter((lineage) => lineage.branchId !== branchId || lineage.id === lineageId),
    refs: [
      ...publication.refs.filter((ref) => ref.branchId !== branchId),
      ...(snapshotId ? [{ branchId, name, snapshotId }] : []),
    ],
  };
}

/** A publisher lasts for one run of a table's job, so nothing else changes the publication meanwhile. */
export class Publisher {
  constructor(
    private readonly store: Store,
    private readonly tableId: number,
    private readonly settings: IcebergSettings,
    private readonly home: { readonly files: FileSource; readonly location: string },
    private readonly expiry: () => Expiry,
    private readonly signal: AbortSignal,
  ) {}

  get stored(): Publication | undefined {
    return positionOf(this.store.head, this.settings.id, 'iceberg');
  }

  private get blank(): Publication {
    const { uuid, home } = this.settings;
    const lists = { schemas: [], spec: [], lines: [], refs: [], snapshots: [], metadata: [] };
    return {
      kind: 'iceberg',
      settings: { uuid, home },
      location: this.home.location,
      sequence: 0,
      time: 0,
      fieldIds: {},
      lastFieldId: 0,
      sweptAt: Date.now(),
      ...lists,
    };
  }

  /** `work` returns the publication to commit, or undefined for no change. The transaction ends before any upload. */
  private async step(
    work: (step: PublishStep) => Promise<Publication | undefined>,
    expiry = this.expiry,
  ): Promise<boolean> {
    const { store, settings, signal } = this;
    const transaction = new Transaction(store, { signal });
    const drafts: IcebergCommit[] = [];
    try {
      await transaction.start();
      const table = transaction.catalog.find(this.tableId);
      if (!isStored(table) || table.iceberg?.id !== settings.id)
        throw new SqlError('query_canceled', 'the table was changed meanwhile');
      const old = this.stored ?? this.blank;
      const [layout, schema] = [fileLayout(table, old), schemaOf(table, old)];
      const publication = {
        ...old,
        fieldIds: layout.fieldIds,
        lastFieldId: layout.lastFieldId,
        schemas: [...new Set([...old.schemas, schema])],
        spec: layout.partitions.map(({ field }) => field),
      };
      const draft: PublishStep['draft'] = async (lineageId) => {
        const live = lineageId ? await liveEntries((sql) => transaction.rows(sql), settings.id, lineageId) : [];
        drafts.push(new IcebergCommit(store, settings.id, publication, lineageId, live));
        return present(drafts.at(-1));
      };
      const next = await work({ transaction, table, publication, layout, draft });
      await transaction.end();
      if (next)
        await (drafts.at(-1) ?? (await draft())).commit(withoutExpired(next, expiry()), this.home.files, signal);
      return next !== undefined;
    } finally {
      await transaction.end();
      await Promise.all(drafts.map((draft) => draft.discard()));
    }
  }

  /** Whether a column added since the last snapshot has values in old rows, which the old files would give as NULL. */
  private async lacksValues(
    { transaction, table, publication, layout }: PublishStep,
    lineage: BranchLineage,
    window: ChangeWindow,
  ): Promise<boolean> {
    const had = publication.schemas.find((schema) => schema['schema-id'] === lineage.schemaId)?.fields ?? [];
    const added = table.columns
      .filter((_, i) => !had.some(({ id }) => id === layout.columns[i]?.field.id))
      .map(columnName);
    const filled = added.map((name) => `${name} IS NOT NULL`).join(' OR ');
    return (
      added.length > 0 &&
      (await transaction.rows(`FROM (${rowsKept(window, added.join())}) WHERE ${filled} LIMIT 1`)).length > 0
    );
  }

  private async advance(step: PublishStep, target: RefTarget, version: number): Promise<Publication | undefined> {
    const { transaction, publication, layout } = step;
    const [table, lineage] = [transaction.catalog.stored(target.tableId), lineageOf(publication, target)];
    const shared =
      target.version === undefined ? undefined : await snapshotShowing(transaction, step.table, publication, version);
    if (shared) return withRef(publication, target, shared.id);
    // A branch that starts at a commit whose history has expired cannot be read, so it is not published.
    if (isExpired(transaction, table, { version }) || !fitsPresentColumns(table, version)) return undefined;
    const from = lineage && !isExpired(transaction, table, lineage) ? { version: lineage.version } : undefined;
    const window = await readWindow(transaction, { table, from, to: { version } });
    if (from && !window.changed && lineage?.schemaId === publication.schemas.at(-1)?.['schema-id']) return undefined;
    const lineageId = lineage?.id ?? (await this.store.writeIds.take());
    const draft = await step.draft(lineageId);
    const gone = rowsRemoved(window, [WRITE, BORN, ROW].join());
    const isPartial =
      from &&
      lineage &&
      !(await this.lacksValues(step, lineage, window)) &&
      (!gone || (await draft.delete(transaction, gone)));
    if (!isPartial) draft.remove(draft.files('data'));
    const rows = (isPartial ? rowsAdded : rowsNow)(window, imageColumns(table));
    if (rows) await draft.append(transaction, rows, layout, TARGET_FILE_MB * MB);
    const next = await draft.snapshot({ ...target, version }, layout);
    return withRef(next, target, next.snapshots.at(-1)?.id, lineageId);
  }

  /** Main gets a snapshot at each publish barrier, and at each version that a branch starts from. */
  async publish(): Promise<void> {
    const main: RefTarget = { branchId: 0, name: MAIN, tableId: this.tableId };
    const targetsIn = ({ transaction, table }: PublishStep): RefTarget[] => branchTargets(transaction.snapshot, table);
    const branches = this.store.head.catalog.all('branch');
    const until = this.store.head.version;
    for (let reached = -1; reached < until; )
      await this.step(async (step) => {
        const [lineage, { version }] = [lineageOf(step.publication, main), step.transaction.snapshot];
        const barriers = [...this.store.barriers, ...(lineage ? branches.map(({ base }) => base) : [])];
        reached = Math.min(
          version,
          ...barriers.filter((barrier) => barrier > Math.max(reached, lineage?.version ?? -1)),
        );
        return this.advance(step, main, reached);
      });
    for (const { id } of branches)
      await this.step(async (step) => {
        const target = targetsIn(step).find(({ branchId }) => branchId === id);
        if (!target || isReached(step.transaction.snapshot, step.table, step.publication, target)) return undefined;
        return this.advance(step, target, target.version ?? step.transaction.snapshot.version);
      });
    if (this.stored?.refs.length === 0) return;
    await this.step(async (step) => {
      const targets = targetsIn(step);
      const stale = step.publication.refs.filter((ref) => !targets.some(({ branchId }) => branchId === ref.branchId));
      return stale.length === 0
        ? undefined
        : stale.reduce((all, ref) => withRef(all, { ...ref, tableId: 0 }, undefined), step.publication);
    });
  }

  /** Rewrites the chosen files from the table's rows. A `condition` limits this to partitions with a matching row. */
  async rewrite(
    branchId: number,
    choose: CompactionPolicy,
    targetMb: number,
    condition?: string,
  ): Promise<RewriteCounts> {
    const done = { data: 0, deletes: 0, fresh: 0 };
    const since = this.stored?.sequence ?? 0;
    const pass = async (step: PublishStep): Promise<Publication | undefined> => {
      const { transaction, publication, layout } = step;
      const lineage = publication.lines.find((each) => each.branchId === branchId);
      const table = lineage && transaction.catalog.find(lineage.tableId);
      if (
        !lineage ||
        !isStored(table) ||
        lineage.schemaId !== publication.schemas.at(-1)?.['schema-id'] ||
        isExpired(transaction, table, lineage)
      )
        return undefined;
      const draft = await step.draft(lineage.id);
      const dead = new Map(draft.files('deletes').map(({ dataId, records }) => [dataId, records]));
      const deadRows = ({ id }: DataFile): number => dead.get(id) ?? 0;
      let candidates = draft.files('data').filter(({ added }) => added <= since);
      if (chooseFiles(candidates, deadRows, choose).length === 0) return undefined;
      const rows = rowsNow(
        await readWindow(transaction, { table, to: { version: lineage.version } }),
        imageColumns(table),
      );
      if (condition) {
        const ids = await transaction.rows(
          `SELECT DISTINCT file FROM (${withFilePositions(`FROM (${rows}) AS target WHERE ${condition}`, candidates)})`,
        );
        const keyOf = ({ partition }: DataFile): string => JSON.stringify(partition);
        const wanted = new Set(candidates.filter(({ id }) => ids.some(({ file }) => Number(file) === id)).map(keyOf));
        candidates = candidates.filter((file) => wanted.has(keyOf(file)));
      }
      const chosen = chooseFiles(candidates, deadRows, choose);
      if (chosen.length === 0) return undefined;
      const writes = chosen.flatMap(({ writes }) => writes).sort((a, b) => a - b);
      const near = `FROM (${rows}) WHERE ${WRITE} BETWEEN ${writes[0]} AND ${writes.at(-1)}`;
      draft.remove(chosen);
      const count = await draft.append(
        transaction,
        `SELECT ${imageColumns(table)} FROM (${withFilePositions(near, chosen)})`,
        layout,
        targetMb * MB,
      );
      if (count !== chosen.reduce((sum, file) => sum + file.records - deadRows(file), 0))
        throw new Error('internal error: a compaction would have changed the number of rows');
      done.data += chosen.length;
      done.deletes += chosen.filter(deadRows).length;
      done.fresh += draft.added.length;
      return this.withHead(await draft.snapshot(lineage, layout, 'data'), lineage);
    };
    while (await this.step(pass));
    return done;
  }

  private withHead(publication: Publication, { branchId }: BranchLineage): Publication {
    const snapshotId = present(publication.snapshots.at(-1)).id;
    return {
      ...publication,
      refs: publication.refs.map((ref) => (ref.branchId === branchId ? { ...ref, snapshotId } : ref)),
    };
  }

  async rewriteManifests(branchId: number): Promise<void> {
    await this.step(async ({ publication, layout, draft }) => {
      const lineage = publication.lines.find((each) => each.branchId === branchId);
      return lineage && lineage.schemaId === publication.schemas.at(-1)?.['schema-id']
        ? this.withHead(await (await draft(lineage.id)).snapshot(lineage, layout, 'manifests'), lineage)
        : undefined;
    });
  }

  /** Expires snapshots. A commit is made only if one expires, or `more` is given. */
  async expire(expiry: Expiry, more?: Pick<Publication, 'sweptAt'>): Promise<void> {
    const { stored } = this;
    if (!stored || (!more && withoutExpired(stored, expiry).snapshots.length === stored.snapshots.length)) return;
    await this.step(
      async () => ({ ...stored, ...more }),
      () => expiry,
    );
  }
}
