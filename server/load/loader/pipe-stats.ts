/** A pipe's statistics, which are stored in its position. */

import type { RunJob } from '../../../parser/tree/ddl.ts';
import type { PartCounts } from '../../../planner/loads/summary.ts';
import type { Conventions } from '../../../storage/catalog/objects.ts';
import type { FieldArrivals, PipePosition, PipeStats } from '../../../storage/catalog/positions.ts';
import type { Transaction } from '../../../storage/transactions/transaction.ts';

const COUNTERS = [
  'batches',
  'loaded',
  'rejected',
  'tombstones',
  'filesLoaded',
  'filesPartlyLoaded',
  'filesSkipped',
] as const;
const UNLIKELY = 1e-6;
const MAX_FIELDS = 100;
const MAX_FIELD_LENGTH = 200;

export const EMPTY_STATS: PipeStats = {
  batches: 0,
  loaded: 0,
  rejected: 0,
  tombstones: 0,
  filesLoaded: 0,
  filesPartlyLoaded: 0,
  filesSkipped: 0,
  streak: 0,
  unknownFields: [],
};

export interface BatchStats extends Partial<Pick<PipeStats, (typeof COUNTERS)[number]>> {
  /** How many of the batch's records or files were rejected. `error` gives the reason for one. */
  readonly failures?: number;
  readonly error?: string;
  readonly unknown?: ReadonlyMap<string, number>;
}

/** The part of a pipe's stored position that its source sets. */
export type SourcePosition = Pick<PipePosition, 'offsets' | 'marks' | 'servers' | 'wal'>;

function added(old: PipeStats, batch: BatchStats): PipeStats {
  const fields = new Map(old.unknownFields);
  for (const [name, count] of batch.unknown ?? []) {
    const short = [...name].slice(0, MAX_FIELD_LENGTH).join('');
    fields.set(short, (fields.get(short) ?? 0) + count);
  }
  return {
    ...old,
    ...Object.fromEntries(COUNTERS.map((name) => [name, old[name] + (batch[name] ?? Number(name === 'batches'))])),
    streak: batch.loaded ? 0 : old.streak + (batch.failures ?? 0),
    lastReject: batch.error ?? old.lastReject,
    unknownFields: [...fields].sort((a, b) => b[1] - a[1]).slice(0, MAX_FIELDS),
    at: Date.now(),
  };
}

function positionIn(transaction: Transaction, pipeId: number): PipePosition {
  const found = transaction.position(pipeId);
  return found?.kind === 'pipe' ? found : { kind: 'pipe', tally: EMPTY_STATS };
}

/** Adds a batch to a pipe's statistics, and stores any new offsets, in the transaction that holds the batch's rows. */
export function movePipe(
  transaction: Transaction,
  pipeId: number,
  batch: BatchStats | undefined,
  position: SourcePosition = {},
): void {
  const old = positionIn(transaction, pipeId);
  transaction.setPosition(pipeId, { ...old, ...position, tally: batch ? added(old.tally, batch) : old.tally });
}

/** Stores the conventions that the loaded rows settled, and which fields they had. `keys` name the filled columns. */
export function recordConventions(
  transaction: Transaction,
  pipeId: number,
  conventions: Conventions,
  keys: readonly string[],
  parts: readonly PartCounts[],
): void {
  const old = positionIn(transaction, pipeId);
  const arrivals = keys.flatMap((key, i): [string, FieldArrivals][] => {
    let { rows = 0, received = 0, gap = 0 } = old.arrivals?.[key] ?? {};
    for (const { good, received: counts } of parts) {
      const count = counts[i] ?? 0;
      if (count > 0) [rows, received, gap] = [rows + gap + good, received + count, 0];
      else if (received > 0) gap += good;
    }
    return received > 0 ? [[key, { rows, received, gap }]] : [];
  });
  transaction.setPosition(pipeId, { ...old, conventions, arrivals: Object.fromEntries(arrivals) });
}

/** Whether a field has stayed away for longer than chance explains, given how often it used to come. */
export function hasStopped({ rows, received, gap }: FieldArrivals): boolean {
  return (1 - received / rows) ** gap < UNLIKELY;
}

/** Forgets the run of rejects that makes a pipe unhealthy, and the fields that have stopped coming. */
export function forgetTrouble(transaction: Transaction, pipeId: number): void {
  const old = positionIn(transaction, pipeId);
  const arrivals = Object.entries(old.arrivals ?? {}).filter(([, each]) => !hasStopped(each));
  transaction.setPosition(pipeId, {
    ...old,
    tally: { ...old.tally, streak: 0 },
    arrivals: Object.fromEntries(arrivals),
  });
}

/** What ALTER PIPE ... REFRESH, REPLAY REJECTS or LOAD DUPLICATES did. */
export function reportOf(
  action: RunJob['action'],
  { loaded, rejected, missing }: { loaded: number; rejected: number; missing?: number },
): string {
  return `${loaded} ${action === 'refresh' ? 'more ' : ''}${loaded === 1 ? 'row' : 'rows'} loaded, ${rejected} rejected${missing ? `; ${missing} of the skipped files can no longer be found` : ''}`;
}
