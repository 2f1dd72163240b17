/** What a pipe has done, kept in its position. */

import { quoteText } from '../../parser/quote.ts';
import type { RunJob } from '../../parser/statement.ts';
import { META } from '../../storage/layout.ts';
import type { Position, Tally } from '../../storage/positions.ts';
import type { FileEntry } from '../../storage/sources/files.ts';
import type { Transaction } from '../../storage/transaction.ts';

type PipePosition = Extract<Position, { kind: 'pipe' }>;

const COUNTERS = [
  'batches',
  'loaded',
  'rejected',
  'tombstones',
  'filesLoaded',
  'filesPartlyLoaded',
  'filesSkipped',
] as const;
const MAX_FIELDS = 100;
const MAX_FIELD_LENGTH = 200;

export const NOTHING_YET: Tally = {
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

export interface Batch extends Partial<Pick<Tally, (typeof COUNTERS)[number]>> {
  /** How many of its records, or files, were rejected, and why one was. */
  readonly failures?: number;
  readonly error?: string;
  readonly unknown?: ReadonlyMap<string, number>;
}

function added(old: Tally, batch: Batch): Tally {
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

/** Adds a batch to a pipe's tally, and stores any new offsets, in the transaction that holds the batch's rows. */
export function movePipe(
  transaction: Transaction,
  pipeId: number,
  batch: Batch | undefined,
  place: Pick<PipePosition, 'offsets' | 'marks'> = {},
): void {
  const found = transaction.position(pipeId);
  const old = found?.kind === 'pipe' ? found : undefined;
  const tally = old?.tally ?? NOTHING_YET;
  transaction.setPosition(pipeId, { ...old, ...place, kind: 'pipe', tally: batch ? added(tally, batch) : tally });
}

/** How many records the last loads of these files rejected. `sys.rejects` cannot tell: it keeps only a skipped file's first. */
export async function rejectedOf(
  transaction: Transaction,
  pipeId: number,
  location: string,
  files: readonly FileEntry[],
): Promise<number> {
  if (files.length === 0) return 0;
  const rows = await transaction.rows(`SELECT arg_max(rejected, time) AS rejected FROM ${META.loads}
    WHERE pipe_id = ${pipeId} AND location = ${quoteText(location)} AND path IN (${files.map(({ path }) => quoteText(path)).join(', ')}) GROUP BY path`);
  return rows.reduce((all, { rejected }) => all + Number(rejected), 0);
}

/** What ALTER PIPE ... REFRESH or REPLAY REJECTS did. */
export function reportOf(
  action: RunJob['action'],
  { loaded, rejected, missing }: { loaded: number; rejected: number; missing?: number },
): string {
  return `${loaded} ${action === 'refresh' ? 'more ' : ''}${loaded === 1 ? 'row' : 'rows'} loaded, ${rejected} rejected${missing ? `; ${missing} of the skipped files can no longer be found` : ''}`;
}
