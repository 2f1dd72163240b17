import { randomUUID } from 'node:crypto';
import { quoteRow } from '../parser/quote.ts';
import { META } from './layout.ts';
import type { Transaction } from './transaction.ts';

export type Trigger = 'MANUAL' | 'SYSTEM_SCHEDULED';

export interface Run {
  readonly objectId: number;
  readonly startedAt: number;
  readonly trigger: Trigger;
  readonly mode?: 'FULL' | 'INCREMENTAL' | 'NO_DATA';
  readonly reason?: string;
  readonly inserted?: number;
  readonly deleted?: number;
  readonly error?: string;
}

/** Adds a run to its object's history, in the same commit as its work. */
export function recordRun(transaction: Transaction, run: Run): void {
  const { objectId, startedAt, trigger, mode, reason, inserted = 0, deleted = 0, error } = run;
  const row = [
    objectId,
    randomUUID(),
    new Date(startedAt),
    new Date(),
    trigger,
    mode,
    reason,
    inserted,
    deleted,
    error?.replaceAll('\0', ''),
  ];
  transaction.defer(`INSERT INTO ${META.runs} VALUES ${quoteRow(row)}`);
}
