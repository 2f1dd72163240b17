/** Tells whether the replicated changes of a table's new partitions amount to exactly their rows. */

import type { QueryResult } from 'pg';
import type { SourceTable } from '../../catalog/mirrors.ts';
import type { PartitionWrite } from './change-batch.ts';
import { type PostgresClient, PostgresError } from './client.ts';

const COUNT_MS = 10_000;

interface Leaf {
  readonly oid: number;
  /** Its name in SQL. */
  readonly name: string;
  /** The transaction or subtransaction that created it. */
  readonly creator: string;
  /** Whether it has its first file. */
  readonly isFirst: boolean;
  readonly isEmpty: boolean;
  /** Whether it has been below the table ever since it was created. */
  readonly isNative: boolean;
}

/**
 * The leaves among some new partitions. ATTACH updates every column's row in the catalog, so one that is as old as `ctid`'s
 * shows a table that was created as a partition. It leaves alone the partitions of the table that it attaches.
 */
function readLeaves(client: PostgresClient, oids: readonly string[], signal: AbortSignal): Promise<Leaf[]> {
  return client.rows<Leaf>(
    "read the source's catalog",
    `SELECT oid, oid::regclass::text AS name, ctid_row.xmin::text AS creator, relfilenode = oid AS "isFirst",
       pg_relation_size(oid) = 0 AS "isEmpty",
       (SELECT bool_and(EXISTS (SELECT FROM pg_attribute a JOIN pg_attribute s USING (attrelid) WHERE attrelid = relid
          AND s.attname = 'ctid' AND a.attnum > 0 AND NOT a.attislocal AND a.xmin = s.xmin AND a.cmin = s.cmin))
        FROM pg_partition_ancestors(oid) WHERE relid::oid = ANY ('{${oids}}')) AS "isNative"
     FROM pg_class JOIN pg_attribute ctid_row ON attrelid = oid AND attname = 'ctid'
     WHERE oid = ANY ('{${oids}}') AND relkind <> 'p'`,
    signal,
  );
}

/** How many rows some leaves still have from their creators. Undefined if the source will not say, or not soon. */
async function countFirstRows(
  client: PostgresClient,
  leaves: readonly Leaf[],
  filter: string,
  signal: AbortSignal,
): Promise<number | undefined> {
  const counts = leaves.map(
    ({ name, creator }) => `(SELECT count(*) FROM ${name} WHERE xmin = '${creator}' AND (${filter}))`,
  );
  const query = `SET LOCAL statement_timeout = ${COUNT_MS}; SELECT ${counts.join(' + ')} AS count`;
  try {
    const results: unknown = await client.attempt('count the new partitions', signal, () => client.driver.query(query));
    return Number((results as QueryResult<{ count: string }>[])[1]?.rows[0]?.count);
  } catch (error) {
    if (error instanceof PostgresError) return undefined;
    throw error;
  }
}

/** `oids` are a table's new partitions at every level, and `writes` must reach back to before they were added. */
export async function areReplicated(
  client: PostgresClient,
  table: Pick<SourceTable, 'files' | 'filter'>,
  oids: readonly string[],
  writes: readonly PartitionWrite[],
  signal: AbortSignal,
): Promise<boolean> {
  const leaves = await readLeaves(client, oids, signal);
  const writesOf = (leaf: Leaf): PartitionWrite[] => writes.filter(({ oid }) => oid === leaf.oid);
  const isWhole = (leaf: Leaf): boolean =>
    leaf.isFirst && (leaf.isNative || (leaf.isEmpty && writesOf(leaf).length === 0));
  if (leaves.filter(isWhole).length !== oids.filter((oid) => oid in table.files).length) return false;

  // The transaction that creates a table truncates it in place, which shows only in the number of its rows.
  // A subtransaction's id is later than its transaction's, and ids wrap around at 32 bits.
  const earlyWritesOf = (leaf: Leaf): PartitionWrite[] =>
    writesOf(leaf).filter(({ xid }) => ((Number(leaf.creator) - xid) | 0) >= 0);
  const doubtful = leaves.filter((leaf) => earlyWritesOf(leaf).length > 0);
  if (doubtful.length === 0) return true;
  const xids = new Set(doubtful.flatMap(earlyWritesOf).map(({ xid }) => xid));
  const inserts = writes.reduce((sum, { xid, inserts }) => sum + (xids.has(xid) ? inserts : 0), 0);
  return (await countFirstRows(client, doubtful, table.filter ?? 'true', signal)) === inserts;
}
