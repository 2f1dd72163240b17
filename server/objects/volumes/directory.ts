/** A volume's directory: an ordinary table of its files, which listings and events keep in step. */

import { present, SqlError } from '../../../parser/error.ts';
import { ADMINISTRATOR } from '../../../storage/catalog/catalog.ts';
import type { Column, Table, Volume } from '../../../storage/catalog/objects.ts';
import type { Connectors } from '../../../storage/connectors/connectors.ts';
import { type FileEntry, type FileSource, holdsData } from '../../../storage/connectors/files/files.ts';
import { SETTLE_MS } from '../../../storage/connectors/files/folder.ts';
import { sameVersion } from '../../../storage/connectors/files/versions.ts';
import { columnName, insertRows, liveTable, retireRows } from '../../../storage/layout/layout.ts';
import type { Store } from '../../../storage/transactions/store.ts';
import { type Transaction, transact } from '../../../storage/transactions/transaction.ts';
import { resultOf } from '../../execution/result-rows.ts';
import { afterSettling } from '../../load/files/choose.ts';
import { FileWatcher } from '../../load/files/watcher.ts';
import type { Job } from '../../scheduler/scheduler.ts';

export const LIST_COLUMNS = {
  relative_path: 'VARCHAR',
  url: 'VARCHAR',
  size: 'BIGINT',
  last_modified_time: 'TIMESTAMPTZ',
};
/** A file that is written again within a second may keep its size and its time, but not its version. */
const COLUMNS = { ...LIST_COLUMNS, version: 'VARCHAR' };
const [PATH, VERSION] = [columnName({ id: 1 }), columnName({ id: Object.keys(COLUMNS).length })];

/** By path, a file as it is now, or undefined if it is gone. */
type FileChanges = ReadonlyMap<string, FileEntry | undefined>;

export function directoryTable(id: number, volumeId: number): Table {
  const columns = Object.entries(COLUMNS).map(
    ([name, type], i): Column => ({ id: i + 1, name, type, hidden: name === 'version' || undefined }),
  );
  const now = Date.now();
  return {
    kind: 'table',
    id,
    volumeId,
    name: `directory ${id}`,
    owner: ADMINISTRATOR,
    createdAt: now,
    modifiedAt: now,
    columns,
    key: [1],
    dependsOn: [volumeId],
  };
}

export function openVolume(
  connectors: Connectors,
  catalog: Transaction['catalog'],
  volume: Volume,
): Promise<FileSource> {
  return connectors.files(catalog, volume, { folder: '', recursive: volume.recursive });
}

/** What differs from `known`, which has each path's version. With `paths`, only those were looked for. */
function changesIn(
  known: ReadonlyMap<string, string>,
  url: string,
  found: readonly FileEntry[],
  paths: Iterable<string> = known.keys(),
): FileChanges {
  const files = new Map(found.filter(holdsData).map((file) => [file.path, file]));
  const gone = [...paths].filter((path) => known.has(path) && !files.has(path));
  const fresh = [...files].filter(([path, file]) => file.settled && !sameVersion(known.get(path), url + file.version));
  return new Map<string, FileEntry | undefined>([...gone.map((path) => [path, undefined] as const), ...fresh]);
}

async function apply(transaction: Transaction, table: Table, url: string, changes: FileChanges): Promise<void> {
  const files = [...changes.values()].flatMap((file) =>
    file ? [[file.path, url + file.path, file.size, new Date(file.modifiedAt), url + file.version]] : [],
  );
  const paths = resultOf(
    { path: 'VARCHAR' },
    [...changes.keys()].map((path) => [path]),
  );
  const write = await transaction.newWrite(table.id, 'REFRESH');
  write.deleted = await transaction.run(retireRows(table, write.id, `WHERE ${PATH} IN (${paths})`));
  write.inserted = await transaction.run(insertRows(table, write.id, resultOf(COLUMNS, files)));
}

/** Fills the directory of a volume that is being created. */
export function firstListing(
  transaction: Transaction,
  table: Table,
  url: string,
  found: readonly FileEntry[],
): Promise<void> {
  return apply(transaction, table, url, changesIn(new Map(), url, found));
}

interface OpenDirectory {
  readonly files: FileSource;
  /** The table's paths and versions. Only the job writes the table, so it is read once, and again after a failure. */
  readonly known: Map<string, string>;
}

export class DirectoryJob implements Job {
  private readonly settings: NonNullable<Volume['directory']>;
  private readonly watcher: FileWatcher<OpenDirectory>;

  constructor(
    private readonly store: Store,
    connectors: Connectors,
    private readonly volume: Volume,
    private readonly isSuspended: boolean,
    wake: () => void,
  ) {
    this.settings = present(volume.directory);
    const { tableId: id, queue } = this.settings;
    const open = async (): Promise<OpenDirectory> => {
      const rows = await store.rows(`SELECT ${PATH} AS path, ${VERSION} AS version FROM ${liveTable({ id })}`);
      const known = new Map(rows.map(({ path, version }) => [String(path), String(version)]));
      return { known, files: await openVolume(connectors, store.head.catalog, volume) };
    };
    this.watcher = new FileWatcher(open, queue && (() => connectors.queue(store.head.catalog, volume, queue)), wake);
  }

  nextRun(): number | undefined {
    return this.isSuspended || this.settings.listingSeconds === undefined ? undefined : this.watcher.nextRun();
  }

  /** Stores what was found, and gives the number of files that changed. */
  private async update(
    { files, known }: OpenDirectory,
    signal: AbortSignal,
    found: readonly FileEntry[],
    paths?: Iterable<string>,
  ): Promise<number> {
    const [id, changes] = [this.settings.tableId, changesIn(known, files.url, found, paths)];
    if (changes.size > 0)
      await transact(this.store, { signal, locker: { objectId: id } }, async (transaction) => {
        await transaction.prepare(() => ({ locks: [{ id, mode: 'exclusive' }] }));
        if (transaction.catalog.find(this.volume.id) !== this.volume)
          throw new SqlError('query_canceled', 'the volume was changed meanwhile');
        await apply(transaction, transaction.catalog.get(id, 'table'), files.url, changes);
      });
    for (const [path, file] of changes)
      if (file) known.set(path, files.url + file.version);
      else known.delete(path);
    return changes.size;
  }

  run(signal: AbortSignal): Promise<void> {
    const { listingSeconds = 0 } = this.settings;
    return this.watcher.run(signal, {
      list: async (directory) => {
        const [found, listedAt] = [await directory.files.list(signal), Date.now()];
        await this.update(directory, signal, found);
        return (
          listedAt + Math.min(listingSeconds * 1000, found.every(({ settled }) => settled) ? Infinity : SETTLE_MS / 2)
        );
      },
      announced: (directory, found, paths) => this.update(directory, signal, found, paths),
    });
  }

  async perform(_: unknown, signal: AbortSignal): Promise<string> {
    const count = await this.watcher.using(async (directory) =>
      this.update(directory, signal, await afterSettling(() => directory.files.list(signal), signal)),
    );
    return `${count} ${count === 1 ? 'file has' : 'files have'} changed`;
  }

  close(): Promise<void> {
    return this.watcher.close();
  }
}
