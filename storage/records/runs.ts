import { randomUUID } from 'node:crypto';
import { quoteRow } from '../../parser/quote.ts';
import { META } from '../layout/layout.ts';
import type { Transaction } from '../transactions/transaction.ts';

export type Trigger = 'MANUAL' | 'SYSTEM_SCHEDULED';

/** The mode of a task's run whose condition was not true. */
export const SKIPPED = 'SKIPPED';

export interface JobRun {
  readonly objectId: number;
  readonly startedAt: number;
  readonly trigger: Trigger;
  /** A refresh's mode and the reason for it; or a task's command tag and its warnings. */
  readonly mode?: string;
  readonly reason?: string;
  readonly inserted?: number;
  readonly deleted?: number;
  readonly error?: string;
  readonly errorCode?: string;
  /** For a refresh: its cluster, and the ids of its queries on Trino. */
  readonly cluster?: string;
  readonly remoteIds?: readonly string[];
}

/** Adds a run to its object's history, in the same commit as its work. */
export function recordRun(transaction: Transaction, run: JobRun): void {
  const { objectId, startedAt, trigger, mode, reason, inserted = 0, deleted = 0, error } = run;
  const row = [
    objectId,
    randomUUID(),
    new Date(startedAt),
    new Date(),
    trigger,
    mode,
    reason?.replaceAll('\0', ''),
    inserted,
    deleted,
    error?.replaceAll('\0', ''),
    run.errorCode,
    run.cluster,
    run.remoteIds?.join(', ') || undefined,
  ];
  transaction.defer(`INSERT INTO ${META.runs} VALUES ${quoteRow(row)}`);
}
