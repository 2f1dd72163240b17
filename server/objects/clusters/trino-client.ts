/** Runs queries on a vcluster of Trino's, over snapshots of this server's tables. */
import { setTimeout as sleep } from 'node:timers/promises';
import { failedWith, present, SqlError } from '../../../parser/error.ts';
import { printForTrino } from '../../../parser/printing/trino-printer.ts';
import { describe } from '../../../parser/queries/scratch-database.ts';
import { displayName, type Literal, quoteName } from '../../../parser/quote.ts';
import type { TypedColumn } from '../../../parser/tree/query.ts';
import { SYSTEM_SCHEMA } from '../../../planner/catalog/names.ts';
import type { TranslationContext } from '../../../planner/trino/expressions.ts';
import { forTrino, type QueryToTranslate, type TranslatedQuery } from '../../../planner/trino/relations.ts';
import { isStamp } from '../../../planner/trino/typed.ts';
import { type Catalog, columnById } from '../../../storage/catalog/catalog.ts';
import type { Cluster, StoredTable, TrinoSettings } from '../../../storage/catalog/objects.ts';
import type { FeedPosition } from '../../../storage/catalog/positions.ts';
import type { Connectors } from '../../../storage/connectors/connectors.ts';
import { UTC } from '../../../storage/engine/engine.ts';
import type { Transaction } from '../../../storage/transactions/transaction.ts';
import { resultOf } from '../../execution/result-rows.ts';
import { whenAborted } from '../../when-aborted.ts';
import { catalogFile, type HttpEndpoint } from './catalog-file.ts';
import type { SnapshotLease, SnapshotLeases } from './snapshot-leases.ts';

/** A Trino that has just started answers some seconds before it knows its workers. */
const READY_TRIES = 20;
const READY_PAUSE_MS = 500;

interface TrinoRows {
  /** A query of the next rows, which reads no table. Undefined at the end. */
  next(): Promise<string | undefined>;
  /** Trino's id for the query, once that is known. */
  id(): string | undefined;
  close(): void;
}

function tableName({ catalog }: TrinoSettings, name: string): string {
  return [catalog, SYSTEM_SCHEMA, name].map(quoteName).join('.');
}

/** A value from Trino's JSON, as text that the engine casts back to the same. */
function textOf(value: unknown, type: string): Literal {
  if (value === null) return null;
  if (type === 'BLOB') return Buffer.from(String(value), 'base64').toString('hex').replace(/../g, '\\x$&');
  // A year above 9999 comes with a sign.
  if (type === 'DATE' || isStamp(type)) return String(value).replace(/^\+/, '');
  return Object.is(value, -0) ? '-0' : String(value);
}

export class TrinoClient {
  /** Where Trino reaches this server. It is set once the server listens. */
  endpoint: HttpEndpoint = { hasPassword: false };

  constructor(
    private readonly connectors: Connectors,
    readonly leases: SnapshotLeases,
  ) {}

  readonly catalogFile = (catalog: Catalog, name: string): string => catalogFile(catalog, name, this.endpoint);

  /** Constants are evaluated in a separate transaction, so that a failure does not abort the caller's. */
  translationContext(transaction: Transaction, now: TranslationContext['now']): TranslationContext {
    const { timeZone, signal } = transaction;
    const known = new Map<string, string | null>();
    const evaluate: TranslationContext['evaluate'] = async (sql) => {
      if (!known.has(sql)) {
        const apart = transaction.beside();
        const [row] = await apart.rows(`SELECT ${sql} AS value`).finally(() => apart.end());
        known.set(sql, row?.value as string | null);
      }
      return known.get(sql) ?? null;
    };
    return { describe: (sql) => describe(sql, signal), evaluate, isUtc: timeZone === UTC, now };
  }

  translate(catalog: Catalog, wanted: QueryToTranslate, context: TranslationContext): Promise<TranslatedQuery> {
    return forTrino(wanted, context, (tableId, columnId) => {
      const table = catalog.stored(tableId);
      return `${catalog.fullName(table)}.${displayName(columnById(table, columnId).name)}`;
    });
  }

  /** Once this returns, the transaction is no longer needed. `at` gives each table's position. */
  async open(
    transaction: Transaction,
    cluster: Cluster,
    { query, scans, types }: TranslatedQuery,
    at: (table: StoredTable) => FeedPosition,
    {
      columns,
      onProgress,
    }: { readonly columns: readonly TypedColumn[]; readonly onProgress?: (progress: string) => void },
  ): Promise<TrinoRows> {
    const [trino, { catalog, signal }, leased] = [
      present(cluster.trino),
      transaction,
      new Map<number, SnapshotLease>(),
    ];
    const endLeases = (): void => {
      for (const lease of leased.values()) lease.end();
      leased.clear();
    };
    try {
      if (cluster.suspended)
        throw new SqlError('object_not_in_prerequisite_state', `vcluster ${cluster.name} is suspended`, {
          hint: `ALTER VCLUSTER ${displayName(cluster.name)} RESUME.`,
        });
      for (const table of new Set(scans.map(({ tableId }) => catalog.stored(tableId))))
        leased.set(table.id, await this.leases.lease(transaction, table, at(table)));
      const sql = printForTrino(query, {
        scan({ slot }) {
          const { tableId, columns } = present(scans[slot]);
          const lease = present(leased.get(tableId));
          return `SELECT ${columns.map(({ id }) => lease.fieldName(id))} FROM ${tableName(trino, lease.name)}`;
        },
      });
      const running = await this.connectors.trino(cluster.name, trino, sql, onProgress);
      const shape = Object.fromEntries(columns.map(({ name, type }) => [name, type]));
      return {
        id: () => running.id,
        async next() {
          const page = running.page(signal);
          await whenAborted(signal, page);
          const rows = (await page)?.map((row) => row.map((value, i) => textOf(value, present(types[i]))));
          return rows && resultOf(shape, rows);
        },
        close: () => void running.close().finally(endLeases),
      };
    } catch (error) {
      endLeases();
      throw error;
    }
  }

  /** Fails unless Trino answers, and its catalog of that name is this server. */
  async check(
    name: string,
    trino: TrinoSettings,
    catalog: Catalog,
    signal: AbortSignal | undefined,
    tries = 1,
  ): Promise<void> {
    if (!this.endpoint.url)
      throw new SqlError(
        'object_not_in_prerequisite_state',
        'Trino reads through the HTTP port, and this server has none',
        { hint: 'Start it with a free --http-port.' },
      );
    const lease = this.leases.leaseEmpty();
    const running = await this.connectors.trino(name, trino, `SELECT f1 FROM ${tableName(trino, lease.name)}`);
    try {
      await whenAborted(signal, running.page(signal));
    } catch (error) {
      if (running.wasTooEarly && tries < READY_TRIES) {
        await whenAborted(signal, sleep(READY_PAUSE_MS));
        return await this.check(name, trino, catalog, signal, tries + 1);
      }
      if (
        !(error instanceof SqlError) ||
        !running.id ||
        running.wasTooEarly ||
        signal?.aborted ||
        failedWith(error, 'connection_failure')
      )
        throw error;
      throw new SqlError(
        'object_not_in_prerequisite_state',
        `Trino's catalog ${trino.catalog} does not lead to this server`,
        {
          detail: error.message,
          hint: `Give Trino this file, and restart it:\n${this.catalogFile(catalog, trino.catalog)}`,
        },
      );
    } finally {
      lease.end();
      void running.close();
    }
  }
}
