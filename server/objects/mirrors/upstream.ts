/** A mirror's dealings with its source: its publication, its slot, and the definitions of its tables. */

import { present, SqlError } from '../../../parser/error.ts';
import { driftOf } from '../../../planner/mirrors/drift.ts';
import type { InitialValues } from '../../../planner/mirrors/writes.ts';
import { isMirrored, type MirroredTable } from '../../../storage/catalog/catalog.ts';
import type { SourceTable, WalPosition } from '../../../storage/catalog/mirrors.ts';
import type { Endpoint, MirrorPipe } from '../../../storage/catalog/objects.ts';
import { type Connectors, endpointOf } from '../../../storage/connectors/connectors.ts';
import { ChangeReader } from '../../../storage/connectors/postgres/change-reader.ts';
import type { PostgresClient } from '../../../storage/connectors/postgres/client.ts';
import { readLsn } from '../../../storage/connectors/postgres/pgoutput.ts';
import {
  publicationOf,
  publish,
  readIdleSlot,
  readPublication,
  readSlot,
  type SlotState,
  systemOf,
  unpublish,
} from '../../../storage/connectors/postgres/slots.ts';
import {
  type FoundTable,
  findTables,
  initialValues,
  sourceName,
} from '../../../storage/connectors/postgres/source-tables.ts';
import { stagingPath } from '../../../storage/engine/engine.ts';
import { positionOf } from '../../../storage/transactions/snapshot.ts';
import type { Store } from '../../../storage/transactions/store.ts';
import { publicationFault, publishingFault, tableFault } from './checks.ts';
import { mirroredTable } from './commit.ts';
import { cannotFollow, type MirrorStop, slotLost, sourceChanged } from './stops.ts';

/** What it takes to bring a table to its source's present definition. */
export interface TablePlan {
  readonly table: MirroredTable;
  readonly source: SourceTable;
  readonly estimatedRows: number;
  /** Why it must be copied, if it must. */
  readonly copyReason?: string;
  /** Set if its definition has grown. It can then be followed only once every change from before that has been read. */
  readonly initial?: InitialValues;
  /** With `initial`, the oids of its new partitions. */
  readonly partitions?: readonly string[];
}

/** How long a reader that we have hung up on may take to let go of the slot. */
const RELEASE_MS = 5000;
/** A source that takes longer over a query of its catalog counts as out of reach. */
const ANSWER_MS = 30_000;

export class Upstream {
  /** The slot as it was last seen. */
  slotState?: SlotState;
  private control?: PostgresClient;

  constructor(
    private readonly store: Store,
    private readonly connectors: Connectors,
    private readonly pipe: MirrorPipe,
  ) {}

  get tables(): MirroredTable[] {
    return this.pipe.source.tableIds.map((id) => mirroredTable(this.store.head.catalog, id));
  }

  get position(): WalPosition | undefined {
    return positionOf(this.store.head, this.pipe.id, 'pipe')?.wal;
  }

  get folder(): string {
    return stagingPath(this.store.options.dataDir);
  }

  private get endpoint(): Endpoint {
    return endpointOf(this.store.head.catalog, this.pipe.source.connectionId);
  }

  get name(): string {
    return this.store.head.catalog.fullName(this.pipe);
  }

  /** The connection for queries, which is kept between them. */
  async client(signal?: AbortSignal): Promise<PostgresClient> {
    if (!this.control || this.control.ended)
      this.control = await this.connectors.postgres(this.endpoint, { signal, timeoutMs: ANSWER_MS });
    return this.control;
  }

  replicationClient(signal: AbortSignal): Promise<PostgresClient> {
    return this.connectors.postgres(this.endpoint, { signal, isReplication: true });
  }

  async measure(signal: AbortSignal): Promise<SlotState> {
    this.slotState = await readSlot(await this.client(signal), this.pipe.source.slot, signal);
    return this.slotState;
  }

  find(client: PostgresClient, signal: AbortSignal): Promise<(FoundTable | undefined)[]> {
    const tables = this.pipe.source.tableIds.map((id) => this.store.head.catalog.find(id));
    const names = tables.filter(isMirrored).map(({ mirror }) => mirror.source);
    return findTables(client, names, publicationOf(this.pipe.source), signal);
  }

  /** The source's tables as they are now. Our own publication first gains those that it lacks and can safely have. */
  async findPublished(signal: AbortSignal): Promise<(FoundTable | undefined)[]> {
    const { slot, publication } = this.pipe.source;
    const client = await this.client(signal);
    const state = await readPublication(client, publication ?? slot, signal);
    const fault = (state || publication !== undefined) && publicationFault(publication ?? slot, state);
    if (fault) throw sourceChanged(fault);
    const found = await this.find(client, signal);
    if (publication !== undefined) return found;
    const isListed = ({ table }: FoundTable): boolean => state?.tables.some(({ oid }) => oid === table.oid) === true;
    const missing = found.flatMap((each) =>
      each?.isOwned && !isListed(each) && !publishingFault(each, true) ? each.table : [],
    );
    if (missing.length === 0) return found;
    await publish(client, slot, state !== undefined, missing, signal);
    return this.find(client, signal);
  }

  /** Takes out of our own publication the tables that are no longer mirrored, and those whose updates it would make fail. */
  async prunePublication(signal: AbortSignal): Promise<void> {
    const { slot, publication } = this.pipe.source;
    const client = await this.client(signal);
    const state = publication === undefined ? await readPublication(client, slot, signal) : undefined;
    if (!state) return;
    const found = await this.find(client, signal);
    const isWanted = (oid: number): boolean =>
      found.some((each) => each?.table.oid === oid && !publishingFault(each, true));
    const unwanted = state.tables.filter(({ oid }) => !isWanted(oid));
    if (unwanted.length > 0) await unpublish(client, slot, unwanted, signal);
  }

  /**
   * `copies` has the reasons, by table id, for which tables are to be copied in any case. Such a table takes its source's
   * definition whatever that is if `takesAll` is set, and otherwise a change that is not safe to follow stops the pipe.
   */
  async plan(
    client: PostgresClient,
    found: readonly (FoundTable | undefined)[],
    { copies, takesAll }: { copies?: ReadonlyMap<number, string>; takesAll?: boolean },
    signal: AbortSignal,
  ): Promise<TablePlan[]> {
    const plans: TablePlan[] = [];
    for (const [i, table] of this.tables.entries()) {
      const fault = tableFault(
        table.mirror.source,
        found[i],
        present(this.endpoint.settings.user),
        this.pipe.source.publication,
      );
      if (fault) throw this.stopFor(fault, found[i]);
      const { table: source, estimatedRows } = present(found[i]);
      const drift = driftOf(table, source);
      if (drift.kind === 'unsafe' && !takesAll) throw cannotFollow(this.name, sourceName(source), drift.reason);
      const plan = {
        table,
        source,
        estimatedRows,
        copyReason: copies?.get(table.id) ?? ('reason' in drift ? drift.reason : undefined),
      };
      if (drift.kind !== 'extended' || plan.copyReason) plans.push(plan);
      else {
        const initial =
          drift.columns.length > 0 ? await initialValues(client, source, drift.columns, signal) : new Map();
        plans.push(
          initial ? { ...plan, initial, partitions: drift.partitions } : { ...plan, copyReason: 'columns were added' },
        );
      }
    }
    return plans;
  }

  private stopFor(fault: SqlError, found: FoundTable | undefined): SqlError {
    if (fault.condition === 'insufficient_privilege') return fault;
    const hint = `Take it out of TABLES with ALTER PIPE ${this.name} AS COPY ..., or create it again at the source.`;
    return sourceChanged(found ? fault : new SqlError(fault.condition, fault.message, { hint }));
  }

  /** Waits for the slot to be free, and says why it cannot continue from the pipe's position, if it cannot. */
  async slotFault(system: string, signal: AbortSignal): Promise<MirrorStop | undefined> {
    const { slot: name } = this.pipe.source;
    this.slotState = await readIdleSlot(await this.client(signal), name, RELEASE_MS, signal);
    const { slot, flushed } = this.slotState;
    const { position } = this;
    if (slot?.isActive)
      throw new SqlError('object_in_use', `replication slot ${name} has another reader`, {
        hint: 'If that is a connection that this server has lost, the source ends it after its wal_sender_timeout.',
      });
    if (!position) return undefined;
    const lost = (cause: string): MirrorStop => slotLost(this.name, name, cause);
    if (!slot) return lost('no longer exists at the source');
    if (slot.isInvalid) return lost('has lost the WAL that it needs, as it passed max_slot_wal_keep_size');
    if (system !== position.system || flushed < readLsn(position.lsn))
      return lost('is now in another cluster, or in an earlier state of it');
    return slot.confirmed > readLsn(position.lsn)
      ? lost('has been moved past changes that never arrived here')
      : undefined;
  }

  /** Reads the changes of some tables from the pipe's position. */
  async read(
    tables: readonly MirroredTable[],
    until: bigint | undefined,
    wake: () => void,
    signal: AbortSignal,
  ): Promise<ChangeReader> {
    const client = await this.replicationClient(signal);
    try {
      const fault = await this.slotFault(await systemOf(client, signal), signal);
      if (fault) throw fault;
    } catch (error) {
      client.close();
      throw error;
    }
    const { source } = this.pipe;
    const keys = new Map(tables.map(({ mirror }) => [mirror.source.oid, mirror.source.key]));
    const from = readLsn(present(this.position).lsn);
    return new ChangeReader(
      client,
      { slot: source.slot, publication: publicationOf(source), from, until, keys, folder: this.folder },
      wake,
    );
  }

  close(): void {
    this.control?.close();
  }
}
