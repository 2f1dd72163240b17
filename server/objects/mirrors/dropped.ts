/**
 * Removes a dropped mirror's slot and publication. That may happen only once the DROP has committed, and a slot that is
 * left behind fills the source's disk. So the DROP leaves a record, whose job goes on trying, through restarts too.
 */

import { explain } from '../../../parser/error.ts';
import { ADMINISTRATOR, type Catalog, isMirrored } from '../../../storage/catalog/catalog.ts';
import type { CatalogObject, DroppedMirror, MirrorPipe } from '../../../storage/catalog/objects.ts';
import type { Connectors } from '../../../storage/connectors/connectors.ts';
import { dropPublication, dropSlot, evictReader, readIdleSlot } from '../../../storage/connectors/postgres/slots.ts';
import { DAY_MS } from '../../../storage/retention.ts';
import type { Store } from '../../../storage/transactions/store.ts';
import { transact } from '../../../storage/transactions/transaction.ts';
import type { Job } from '../../scheduler/scheduler.ts';
import { withDeadline } from '../../when-aborted.ts';
import { withComment } from '../ddl/options.ts';
import type { DdlContext, ObjectType } from '../object-type.ts';
import { setMirroring } from '../tables/constraints.ts';

/** How long DROP waits for the source. */
const PATIENCE_MS = 10_000;
/** The pipe's job may have been creating the slot as the DROP committed, so the removal is repeated after this. */
const SETTLE_MS = 2000;
const TRIES_FOR_MS = 30 * DAY_MS;

async function remove(connectors: Connectors, { endpoint, source }: DroppedMirror, signal: AbortSignal): Promise<void> {
  const client = await connectors.postgres(endpoint, { signal });
  try {
    await evictReader(client, source.slot, signal);
    await readIdleSlot(client, source.slot, PATIENCE_MS, signal);
    await dropSlot(client, source.slot, signal);
    if (source.publication === undefined) await dropPublication(client, source.slot, signal);
  } finally {
    client.close();
  }
}

function byHand({ slot, publication }: DroppedMirror['source']): string {
  return `SELECT pg_drop_replication_slot('${slot}');${publication === undefined ? ` DROP PUBLICATION ${slot};` : ''}`;
}

/** The pipe's tables stay, as ordinary ones. */
export async function dropMirror(
  context: DdlContext,
  connectors: Connectors,
  { source }: MirrorPipe,
  { before, doomed }: { before: Catalog; doomed: ReadonlySet<CatalogObject> },
): Promise<void> {
  const { transaction, notice } = context;
  for (const table of source.tableIds.map((id) => transaction.catalog.find(id)))
    if (isMirrored(table) && !doomed.has(table)) await setMirroring(context, table, undefined);
  const warn = (cause: string, hint: string): void =>
    notice({
      severity: 'WARNING',
      message: `replication slot ${source.slot} still holds WAL at the source: ${cause}`,
      hint,
    });
  const connection = before.find(source.connectionId);
  if (connection?.kind !== 'connection')
    return warn('its connection was dropped', `On the source, run ${byHand(source)}`);
  const [id, now] = [await transaction.newObjectId(), Date.now()];
  const { slot, publication } = source;
  const dropped: DroppedMirror = {
    kind: 'dropped mirror',
    id,
    name: slot,
    owner: ADMINISTRATOR,
    createdAt: now,
    modifiedAt: now,
    dependsOn: [],
    endpoint: connection.endpoint,
    source: { slot, publication },
  };
  transaction.define(id, dropped);
  transaction.afterCommit(() =>
    withDeadline(PATIENCE_MS, (late) => remove(connectors, dropped, late)).catch((error: unknown) =>
      warn(
        explain(error),
        `Penstock tries to remove it for ${TRIES_FOR_MS / DAY_MS} days. By hand, run ${byHand(source)}`,
      ),
    ),
  );
}

function removalJob(store: Store, connectors: Connectors, dropped: DroppedMirror): Job {
  const { id, createdAt, suspended } = dropped;
  const dueAt = Date.now() + SETTLE_MS;
  return {
    nextRun: () => dueAt,
    async run(signal) {
      if (!suspended && Date.now() < createdAt + TRIES_FOR_MS) await remove(connectors, dropped, signal);
      await transact(store, { signal }, async (transaction) => {
        await transaction.prepare(() => ({ locks: [{ id, mode: 'exclusive' }] }));
        transaction.define(id, undefined);
      });
    },
  };
}

export function droppedMirrorType(store: Store, connectors: Connectors): ObjectType<'dropped mirror'> {
  return {
    create: undefined,
    setOptions: withComment,
    suspend: undefined,
    definition: undefined,
    listing: undefined,
    views: {},
    nodes: undefined,
    uses: undefined,
    runsAsOwner: false,
    background: {
      jobs: (dropped) => [
        {
          id: dropped.id,
          name: `removal of replication slot ${dropped.name}`,
          versions: [dropped],
          cluster: { maxConcurrency: 1 },
          create: () => removalJob(store, connectors, dropped),
        },
      ],
      // The removal is the original's to make.
      quiesce: (dropped) => ({ object: { ...dropped, suspended: true } }),
    },
  };
}
