/** The replication slot and the publication that a mirror keeps at its source. */

import { setTimeout as sleep } from 'node:timers/promises';
import { present } from '../../../parser/error.ts';
import { quoteText } from '../../../parser/quote.ts';
import type { MirrorSettings, SourceTable } from '../../catalog/mirrors.ts';
import type { PostgresClient } from './client.ts';
import { readLsn } from './pgoutput.ts';
import { ownRows } from './source-tables.ts';

export interface SlotState {
  /** The end of the source's durable WAL. */
  readonly flushed: bigint;
  /** Absent if the slot does not exist. `heldBytes` is the WAL that the source keeps for it. */
  readonly slot?: {
    readonly confirmed: bigint;
    readonly heldBytes: number;
    readonly isInvalid: boolean;
    readonly isActive: boolean;
  };
}

export interface PublicationState {
  readonly publishesAll: boolean;
  /** The tables that it names, each with its name as SQL. */
  readonly tables: readonly { readonly oid: number; readonly sql: string }[];
}

const POLL_MS = 20;
const LOCK_MS = 5000;

export function publicationOf({ slot, publication = slot }: Pick<MirrorSettings, 'slot' | 'publication'>): string {
  return publication;
}

export async function readSlot(client: PostgresClient, slot: string, signal?: AbortSignal): Promise<SlotState> {
  type Row = { flushed: string; confirmed: string | null; held: string | null; status: string; active: boolean | null };
  const [row] = await client.rows<Row>(
    'read the replication slot',
    `SELECT flushed, confirmed_flush_lsn AS confirmed, flushed - restart_lsn AS held, wal_status AS status, active
     FROM pg_current_wal_flush_lsn() flushed LEFT JOIN pg_replication_slots ON slot_name = ${quoteText(slot)} AND database = current_database()`,
    signal,
  );
  const { flushed, confirmed, held, status, active } = present(row);
  if (active === null) return { flushed: readLsn(flushed) };
  return {
    flushed: readLsn(flushed),
    slot: {
      confirmed: readLsn(confirmed ?? '0/0'),
      heldBytes: Math.max(0, Number(held)),
      isInvalid: status === 'lost' || held === null,
      isActive: active,
    },
  };
}

/** The slot's state, once a reader that has just hung up has let go of it, or `patienceMs` have passed. */
export async function readIdleSlot(
  client: PostgresClient,
  slot: string,
  patienceMs: number,
  signal?: AbortSignal,
): Promise<SlotState> {
  for (const deadline = Date.now() + patienceMs; ; await sleep(POLL_MS)) {
    const state = await readSlot(client, slot, signal);
    if (!state.slot?.isActive || Date.now() > deadline) return state;
  }
}

/** A position after every commit so far, which replication is sure to reach. */
export async function committedLsn(client: PostgresClient, signal: AbortSignal): Promise<bigint> {
  // Only flushed WAL is sent. A transaction with an id leaves a commit record, which has all before it flushed soon.
  const [row] = await client.rows<{ lsn: string }>(
    "read the source's position",
    `SELECT lsn, CASE WHEN lsn > pg_current_wal_flush_lsn() THEN txid_current() END FROM pg_current_wal_insert_lsn() lsn`,
    signal,
  );
  return readLsn(present(row).lsn);
}

/** `client` must be a replication connection. */
export async function systemOf(client: PostgresClient, signal: AbortSignal): Promise<string> {
  return present((await client.rows<{ systemid: string }>('identify the source', 'IDENTIFY_SYSTEM', signal))[0])
    .systemid;
}

export async function dropSlot(client: PostgresClient, slot: string, signal?: AbortSignal): Promise<void> {
  const own = `FROM pg_replication_slots WHERE slot_name = ${quoteText(slot)}`;
  await client.rows('drop the replication slot', `SELECT pg_drop_replication_slot(slot_name) ${own}`, signal);
}

/** Ends the slot's reader. One that waits for the source's open transactions does not notice that we have hung up. */
export async function evictReader(client: PostgresClient, slot: string, signal?: AbortSignal): Promise<void> {
  const own = `FROM pg_replication_slots WHERE slot_name = ${quoteText(slot)} AND active`;
  await client.rows('end the reader of the replication slot', `SELECT pg_terminate_backend(active_pid) ${own}`, signal);
}

export async function readPublication(
  client: PostgresClient,
  name: string,
  signal?: AbortSignal,
): Promise<PublicationState | undefined> {
  const [row] = await client.rows<PublicationState>(
    'read the publication',
    `SELECT pubinsert AND pubupdate AND pubdelete AND pubtruncate AS "publishesAll",
       ARRAY(SELECT json_build_object('oid', prrelid::int8, 'sql', prrelid::regclass) FROM pg_publication_rel WHERE prpubid = p.oid) AS tables
     FROM pg_publication p WHERE pubname = ${quoteText(name)}`,
    signal,
  );
  return row;
}

/** Adding or removing a table locks it as VACUUM does, and so may have to wait for one. */
async function alterPublication(client: PostgresClient, statement: string, signal: AbortSignal): Promise<void> {
  await client.rows('set up the publication', `SET LOCAL lock_timeout = ${LOCK_MS}; ${statement}`, signal);
}

/** Adds tables to a mirror's own publication, which it creates unless that `exists`. */
export function publish(
  client: PostgresClient,
  name: string,
  exists: boolean,
  tables: readonly SourceTable[],
  signal: AbortSignal,
): Promise<void> {
  const list = `TABLE ${tables.map(ownRows).join(', ')}`;
  const creation = `CREATE PUBLICATION ${name} FOR ${list} WITH (publish_via_partition_root = true)`;
  return alterPublication(client, exists ? `ALTER PUBLICATION ${name} ADD ${list}` : creation, signal);
}

export function unpublish(
  client: PostgresClient,
  name: string,
  tables: PublicationState['tables'],
  signal: AbortSignal,
): Promise<void> {
  return alterPublication(
    client,
    `ALTER PUBLICATION ${name} DROP TABLE ${tables.map(({ sql }) => `ONLY ${sql}`)}`,
    signal,
  );
}

export function dropPublication(client: PostgresClient, name: string, signal: AbortSignal): Promise<void> {
  return alterPublication(client, `DROP PUBLICATION IF EXISTS ${name}`, signal);
}
