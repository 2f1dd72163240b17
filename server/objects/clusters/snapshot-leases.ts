/**
 * A query on Trino does not name the user's tables. It reads a lease of each: one snapshot, under a name that cannot be
 * guessed and with columns named by id. So no rename or commit affects the query, and Trino's role needs no privilege.
 */
import { randomBytes } from 'node:crypto';
import { present, SqlError } from '../../../parser/error.ts';
import { displayName } from '../../../parser/quote.ts';
import { refused } from '../../../planner/trino/typed.ts';
import type { IcebergSnapshot, Publication } from '../../../storage/catalog/iceberg.ts';
import type { StoredTable } from '../../../storage/catalog/objects.ts';
import type { FeedPosition } from '../../../storage/catalog/positions.ts';
import { type DataFile, liveEntries } from '../../../storage/iceberg/ledger.ts';
import { mainLineage } from '../../../storage/iceberg/metadata.ts';
import { positionOf } from '../../../storage/transactions/snapshot.ts';
import type { Store } from '../../../storage/transactions/store.ts';
import type { Transaction } from '../../../storage/transactions/transaction.ts';
import type { Scheduler } from '../../scheduler/scheduler.ts';
import { holdSnapshot } from '../iceberg/job.ts';
import { schemaOf, snapshotShowing } from '../iceberg/lag.ts';
import { publishNow } from '../iceberg/maintenance.ts';

export interface SnapshotLease {
  /** The leased table's name, in the namespace `sys`. */
  readonly name: string;
  /** A column's name in the leased table. Fails if Trino would misread the column's values. */
  fieldName(columnId: number): string;
  end(): void;
}

const EMPTY: Publication = {
  kind: 'iceberg',
  settings: { uuid: '00000000-0000-4000-8000-000000000000' },
  location: 'file:///nowhere/',
  sequence: 0,
  time: 0,
  sweptAt: 0,
  fieldIds: {},
  lastFieldId: 1,
  schemas: [{ type: 'struct', 'schema-id': 0, fields: [{ id: 1, name: 'f1', required: false, type: 'int' }] }],
  spec: [],
  lines: [],
  refs: [],
  snapshots: [],
  metadata: [{ path: 'file:///nowhere/metadata.json', time: 0 }],
};

function withOnlySnapshot(publication: Publication, published: IcebergSnapshot): Publication {
  const schema = present(publication.schemas.find((each) => each['schema-id'] === published.schemaId));
  return {
    ...publication,
    schemas: [{ ...schema, fields: schema.fields.map((field) => ({ ...field, name: `f${field.id}` })) }],
    spec: publication.spec.map((field) => ({ ...field, name: `p${field['field-id']}` })),
    lines: [{ ...published, id: published.lineId, snapshotId: published.id }],
    refs: [],
    snapshots: [published],
    metadata: publication.metadata.slice(-1),
  };
}

export class SnapshotLeases {
  private readonly leases = new Map<string, Publication>();
  private readonly unbounded = new WeakMap<Publication, ReadonlySet<number>>();

  constructor(
    private readonly store: Store,
    private readonly scheduler: Scheduler,
  ) {}

  find(name: string): Publication | undefined {
    return this.leases.get(name);
  }

  private offer(publication: Publication): Pick<SnapshotLease, 'name' | 'end'> {
    const name = `lent_${randomBytes(16).toString('hex')}`;
    this.leases.set(name, publication);
    return { name, end: () => this.leases.delete(name) };
  }

  /** Leases a table with no files, to test whether Trino's catalog points at this server. */
  leaseEmpty(): Pick<SnapshotLease, 'name' | 'end'> {
    return this.offer(EMPTY);
  }

  /** The ids of time fields that lack bounds in a file, as they hold an infinity or a year outside 1 to 9999. */
  private async unboundedTimeFields(id: number, publication: Publication): Promise<ReadonlySet<number>> {
    const known = this.unbounded.get(publication);
    if (known) return known;
    const times = publication.schemas
      .flatMap(({ fields }) => fields)
      .filter(({ type }) => /^(date|timestamp)/.test(String(type)));
    const entries =
      times.length > 0
        ? await liveEntries((sql) => this.store.rows(sql), id, present(mainLineage(publication)).id)
        : [];
    const lacksBounds = (facts: DataFile['statistics'][number] | undefined): boolean =>
      facts !== undefined && facts.nulls < facts.values && !(facts.lower && facts.upper);
    const ids = new Set(
      times
        .map(({ id }) => id)
        .filter((id) => entries.some((entry) => entry.content === 'data' && lacksBounds(entry.statistics[id]))),
    );
    this.unbounded.set(publication, ids);
    return ids;
  }

  /** Publishes the table first, unless a snapshot shows it at that position already. */
  async lease(transaction: Transaction, table: StoredTable, { version, seen }: FeedPosition): Promise<SnapshotLease> {
    const { store } = this;
    const name = transaction.catalog.fullName(table);
    if (!table.iceberg)
      throw new SqlError('wrong_object_type', `${name} is not an Iceberg table, so Trino cannot read it`, {
        hint: `ALTER TABLE ${name} SET PROPERTIES ('table_format' = 'iceberg') converts it.`,
      });
    if (seen?.length || transaction.snapshot.catalog.find(table.id) !== table)
      throw new SqlError('active_sql_transaction', `Trino cannot see this transaction's changes to ${name}`, {
        hint: 'Commit them first.',
      });
    const { id } = table.iceberg;
    const current = async (): Promise<[Publication, IcebergSnapshot] | undefined> => {
      const publication = positionOf(store.head, id, 'iceberg');
      const newest = publication?.snapshots.find((each) => each.id === mainLineage(publication)?.snapshotId);
      if (!publication || !newest) return undefined;
      const isSame =
        (store.head.lastChange.get(table.id) ?? 0) <= Math.min(version, newest.version) &&
        newest.schemaId === schemaOf(table, publication)['schema-id'];
      const published = isSame ? newest : await snapshotShowing(transaction, table, publication, version);
      return published && [publication, published];
    };
    const signal = transaction.signal ?? new AbortController().signal;
    const [publication, published] =
      (await current()) ?? (await publishNow(this.scheduler, table, signal).then(current)) ?? [];
    if (!publication || !published)
      throw new SqlError('serialization_failure', `Iceberg has no snapshot of ${name} as this transaction sees it`, {
        hint: 'Try again in a new transaction.',
      });
    const unbounded = await this.unboundedTimeFields(id, publication);
    const [release, offer] = [holdSnapshot(published.id), this.offer(withOnlySnapshot(publication, published))];
    return {
      name: offer.name,
      fieldName(columnId) {
        const field = present(
          schemaOf(table, publication).fields[table.columns.findIndex((column) => column.id === columnId)],
        );
        if (unbounded.has(field.id))
          throw refused(`column ${name}.${displayName(field.name)}, which has a time outside the years 1 to 9999,`);
        return `f${field.id}`;
      },
      end() {
        offer.end();
        release();
      },
    };
  }
}
