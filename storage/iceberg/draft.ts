/**
 * One change to an Iceberg table, in three steps. Files are written to a local folder, from one snapshot of the
 * database. They are uploaded with no lock held. Then one transaction stores the new position, which alone makes them
 * part of the table. A crash before that leaves only unreferenced files.
 */
import { randomInt, randomUUID } from 'node:crypto';
import { mkdir, rm, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import pLimit from 'p-limit';
import { present } from '../../parser/error.ts';
import { quoteText } from '../../parser/quote.ts';
import type { BranchLineage, IcebergLayout, IcebergSnapshot, Publication } from '../catalog/iceberg.ts';
import type { FileSource } from '../connectors/files/files.ts';
import { stagingPath } from '../engine/engine.ts';
import { META } from '../layout/layout.ts';
import type { Store } from '../transactions/store.ts';
import { Transaction, transact } from '../transactions/transaction.ts';
import {
  addEntries,
  among,
  type ContentFile,
  type DataFile,
  type DeleteFile,
  type LedgerEntry,
  liveEntries,
  type Manifest,
  retireEntries,
  runsOf,
  withFilePositions,
} from './ledger.ts';
import { type EntriesByStatus, manifestBytes, manifestListBytes } from './manifests.ts';
import { filePrefix, metadataOf } from './metadata.ts';
import { rowPositionsIn, writeData, writeDeletes } from './parquet.ts';
import { shownPartition } from './values.ts';

/** A snapshot has at most this many data manifests, and as many delete manifests. */
const MOST_MANIFESTS = 8;
const METADATA_KEPT = 10;
/** Metadata files belong to no branch lineage. */
const NO_LINEAGE = 0;
const AT_ONCE = 8;

function rowsIn(files: readonly Pick<LedgerEntry, 'records'>[]): number {
  return files.reduce((sum, { records }) => sum + records, 0);
}

function ofContent<C extends LedgerEntry['content']>(entries: Iterable<LedgerEntry>, content: C) {
  return [...entries].filter((each): each is LedgerEntry & { content: C } => each.content === content);
}

export class IcebergCommit {
  readonly sequence: number;
  /** The id is small enough to stay exact as a JSON number. */
  private readonly snapshotId = randomInt(2 ** 47, 2 ** 48 - 1);
  private readonly folder: string;
  private readonly uploads: { id: number; path: string; local: string }[] = [];
  readonly added: LedgerEntry[] = [];
  readonly removed = new Set<LedgerEntry>();
  private newlyDead?: string;
  private localFiles = 0;

  /** `live` has the files of the lineage's newest snapshot. `before` has the schema to write. */
  constructor(
    private readonly store: Store,
    private readonly id: number,
    private readonly before: Publication,
    private readonly lineageId = NO_LINEAGE,
    private readonly live: readonly LedgerEntry[] = [],
  ) {
    this.sequence = before.sequence + 1;
    this.folder = join(stagingPath(store.options.dataDir), randomUUID());
  }

  /** Returns the files of one kind that the new snapshot has so far. */
  files<C extends LedgerEntry['content']>(content: C): (LedgerEntry & { content: C })[] {
    return ofContent([...this.live, ...this.added], content).filter((each) => !this.removed.has(each));
  }

  deletesOf(data: DataFile): DeleteFile | undefined {
    return this.files('deletes').find(({ dataId }) => dataId === data.id);
  }

  private async local(): Promise<string> {
    await mkdir(this.folder, { recursive: true });
    return join(this.folder, String(++this.localFiles));
  }

  private async named(
    local: string,
    folder: string,
    extension: string,
  ): Promise<Pick<LedgerEntry, 'id' | 'path' | 'added'>> {
    const id = await this.store.writeIds.take();
    const path = `${folder}/${filePrefix(this.before)}${randomUUID()}.${extension}`;
    this.uploads.push({ id, path, local });
    return { id, path: this.before.location + path, added: this.sequence };
  }

  private async put(bytes: Buffer, extension: string): Promise<Omit<LedgerEntry, 'content'>> {
    const local = await this.local();
    await writeFile(local, bytes);
    return { ...(await this.named(local, 'metadata', extension)), size: bytes.length, records: 0 };
  }

  /** Drops data files, and their delete files with them. */
  remove(files: readonly DataFile[]): void {
    const ids = new Set(files.map(({ id }) => id));
    for (const each of [...files, ...this.files('deletes').filter(({ dataId }) => ids.has(dataId))])
      this.removed.add(each);
  }

  /** Writes row images to new data files, and returns the number of rows. */
  async append(transaction: Transaction, images: string, layout: IcebergLayout, targetBytes: number): Promise<number> {
    const files = await writeData(transaction, images, layout, await this.local(), targetBytes);
    for (const { local, ...file } of files) {
      const shown = layout.partitions.map(
        ({ field, type }, i) => `${field.name}=${shownPartition(field.transform, type, file.partition[i] ?? null)}`,
      );
      const name = await this.named(local, 'data', 'parquet');
      this.added.push({
        content: 'data',
        ...name,
        ...file,
        snapshotId: this.snapshotId,
        shownPartition: shown.join('/'),
      });
    }
    return rowsIn(files);
  }

  /** Marks row images as deleted. Returns false, and changes nothing, unless each is found exactly once. */
  async delete(transaction: Transaction, images: string): Promise<boolean> {
    const [gone, located, data] = [transaction.tempName(), transaction.tempName(), this.files('data')];
    const count = await transaction.run(`CREATE TEMP TABLE ${gone} AS ${images}`);
    const found = `SELECT file, pos FROM (${withFilePositions(`FROM ${gone}`, data)})`;
    if ((await transaction.run(`CREATE TEMP TABLE ${located} AS ${found}`)) !== count) return false;
    const perFile = await transaction.rows(`SELECT file, count(*) AS n FROM ${located} GROUP BY 1`);
    const counts = new Map(perFile.map(({ file, n }) => [Number(file), Number(n)]));
    const lasting: DataFile[] = [];
    for (const file of data.filter(({ id }) => counts.has(id))) {
      const old = this.deletesOf(file);
      if ((old?.records ?? 0) + Number(counts.get(file.id)) === file.records) {
        this.remove([file]);
        continue;
      }
      if (old) this.removed.add(old);
      const positions = [located, META.icebergDead]
        .map((table) => `SELECT pos FROM ${table} WHERE file = ${file.id}`)
        .join(' UNION ALL ');
      const { local, ...written } = await writeDeletes(transaction, positions, file.path, await this.local());
      const name = await this.named(local, 'data', 'deletes.parquet');
      this.added.push({
        content: 'deletes',
        ...name,
        ...written,
        snapshotId: this.snapshotId,
        partition: file.partition,
        dataId: file.id,
      });
      lasting.push(file);
    }
    if (lasting.length === 0) return true;
    this.newlyDead = await this.local();
    await transaction.run(
      `COPY (FROM ${located} WHERE ${among('file', lasting)}) TO ${quoteText(this.newlyDead)} (FORMAT parquet)`,
    );
    return true;
  }

  /** Writes one manifest with the new files, and with the surviving files of each manifest that has lost a file. */
  private async relist(of: ContentFile['content'], { partitions }: IcebergLayout, mergesAll: boolean): Promise<void> {
    const deleted = ofContent(this.removed, of);
    const [gone, files] = [new Set(deleted.map(({ id }) => id)), this.files(of)];
    const fresh = files.filter(({ added }) => added === this.sequence);
    const manifests = this.files('manifest').filter((each) => each.of === of);
    const isFull = mergesAll || manifests.length >= MOST_MANIFESTS;
    const replaced = manifests.filter(
      ({ fileIds }) => isFull || fileIds.length === 0 || fileIds.some((id) => gone.has(id)),
    );
    const moved = new Set(replaced.flatMap(({ fileIds }) => fileIds));
    const listing: EntriesByStatus = [files.filter(({ id }) => moved.has(id)), fresh, deleted];
    for (const each of replaced) this.removed.add(each);
    if (listing.flat().length === 0) return;
    const listed = [...listing[0], ...fresh];
    const manifest: Manifest = {
      content: 'manifest',
      ...(await this.put(
        manifestBytes(listing, of, this.snapshotId, present(this.before.schemas.at(-1)), partitions),
        'avro',
      )),
      of,
      snapshotId: this.snapshotId,
      fileIds: listed.map(({ id }) => id),
      oldest: listed.reduce((least, { added }) => Math.min(least, added), this.sequence),
      counts: listing.map((each) => [each.length, rowsIn(each)]),
    };
    this.added.push(manifest);
  }

  private summary(isRewrite: boolean, version: number): IcebergSnapshot['summary'] {
    const [added, deleted] = [ofContent(this.added, 'data'), ofContent(this.removed, 'data')];
    const [data, deletes] = [this.files('data'), this.files('deletes')];
    const hasDeletes = deleted.length > 0 || this.newlyDead !== undefined;
    const facts = {
      operation: isRewrite ? 'replace' : !hasDeletes ? 'append' : added.length > 0 ? 'overwrite' : 'delete',
      'added-data-files': added.length,
      'added-records': rowsIn(added),
      'deleted-data-files': deleted.length,
      'deleted-records': rowsIn(deleted),
      'total-data-files': data.length,
      'total-delete-files': deletes.length,
      'total-records': rowsIn(data),
      'total-position-deletes': rowsIn(deletes),
      'total-equality-deletes': 0,
      'total-files-size': [...data, ...deletes].reduce((sum, { size }) => sum + size, 0),
      'penstock.version': version,
    };
    return Object.fromEntries(Object.entries(facts).map(([key, value]) => [key, String(value)]));
  }

  /** Gives the publication with a snapshot of the files as they now stand. */
  async snapshot(
    source: Pick<BranchLineage, 'branchId' | 'tableId' | 'version'>,
    layout: IcebergLayout,
    rewrite?: 'data' | 'manifests',
  ): Promise<Publication> {
    const { before, sequence, snapshotId, lineageId } = this;
    for (const of of ['data', 'deletes'] as const) await this.relist(of, layout, rewrite === 'manifests');
    const head = { id: snapshotId, parentId: before.lines.find(({ id }) => id === lineageId)?.snapshotId, sequence };
    for (const each of this.files('list')) this.removed.add(each);
    const list = await this.put(manifestListBytes(this.files('manifest'), head), 'list.avro');
    this.added.push({ content: 'list', ...list });
    const shown = {
      branchId: source.branchId,
      tableId: source.tableId,
      version: source.version,
      schemaId: present(before.schemas.at(-1))['schema-id'],
    };
    const time = Math.max(Date.now(), before.time + 1);
    return {
      ...before,
      time,
      lines: [...before.lines.filter(({ id }) => id !== lineageId), { ...shown, id: lineageId, snapshotId }],
      snapshots: [
        ...before.snapshots,
        {
          ...head,
          ...shown,
          lineId: lineageId,
          time,
          list: list.path,
          summary: this.summary(rewrite !== undefined, source.version),
        },
      ],
    };
  }

  /** Writes the positions of the new data files' rows to a local Parquet file, and returns its path. */
  private async writeRowPositions(signal: AbortSignal): Promise<string | undefined> {
    const ids = new Set(ofContent(this.added, 'data').map(({ id }) => id));
    if (ids.size === 0) return undefined;
    const [local, transaction] = [await this.local(), new Transaction(this.store, { signal })];
    try {
      const rows = rowPositionsIn(this.uploads.filter(({ id }) => ids.has(id)));
      const runs = await runsOf((sql) => transaction.run(sql), rows, transaction.tempName());
      await transaction.run(`COPY (${runs}) TO ${quoteText(local)} (FORMAT parquet)`);
      return local;
    } finally {
      await transaction.end();
    }
  }

  async commit(wanted: Publication, files: FileSource, signal: AbortSignal): Promise<void> {
    const { store, id, sequence } = this;
    const [local, time] = [await this.local(), Math.max(Date.now(), wanted.time)];
    const name = await this.named(local, 'metadata', 'metadata.json');
    const after = {
      ...wanted,
      sequence,
      time,
      metadata: [...wanted.metadata, { path: name.path, time }].slice(-METADATA_KEPT),
    };
    const text = JSON.stringify(metadataOf(after));
    await writeFile(local, text);
    const puts = pLimit(AT_ONCE).map(this.uploads, ({ path, local }) =>
      Promise.allSettled([files.put(path, local, signal)]),
    );
    const [located] = await Promise.allSettled([this.writeRowPositions(signal), puts]);
    for (const each of (await puts).flat()) if (each.status === 'rejected') throw each.reason;
    if (located.status === 'rejected') throw located.reason;
    await transact(store, { signal, awaitsOutcome: true }, async (transaction) => {
      await transaction.prepare(() => ({ locks: [{ id, mode: 'exclusive' }] }));
      const rows = (sql: string) => transaction.rows(sql);
      const outdated = (await liveEntries(rows, id, NO_LINEAGE)).filter(
        ({ path }) => !after.metadata.some((each) => each.path === path),
      );
      for (const lineage of this.before.lines)
        if (!after.lines.some((each) => each.id === lineage.id))
          outdated.push(...(await liveEntries(rows, id, lineage.id)));
      const statements = [
        ...(this.newlyDead ? [`INSERT INTO ${META.icebergDead} FROM read_parquet(${quoteText(this.newlyDead)})`] : []),
        ...(located.value ? [`INSERT INTO ${META.icebergRows} FROM read_parquet(${quoteText(located.value)})`] : []),
        ...retireEntries([...this.removed, ...outdated], sequence),
        ...addEntries(id, this.lineageId, this.added),
        ...addEntries(id, NO_LINEAGE, [{ content: 'metadata', ...name, size: Buffer.byteLength(text), records: 0 }]),
      ];
      for (const sql of statements) transaction.defer(sql);
      transaction.setPosition(id, after);
    });
  }

  discard(): Promise<void> {
    return rm(this.folder, { recursive: true, force: true });
  }
}
