/** Quick tables that are due, or nearly, share the commit of one that is refreshed. None of them is in a chain. */

import type { DynamicTable } from '../../../storage/catalog/objects.ts';
import { positionOf, type Snapshot } from '../../../storage/transactions/snapshot.ts';
import { lagMsOf, unchained } from './followers.ts';
import type { RefreshTimes } from './refresh-times.ts';
import { Step, type StepQueues } from './rounds.ts';
import { isBehind } from './staleness.ts';

/** Tables that share a commit may take this share of their lag together, and this long at most. */
const SHARED = { share: 0.15, mostMs: 200 };

/** The refreshes that are queued, and how long refreshes take. */
interface KnownWork {
  readonly queues: StepQueues;
  timesOf(tableId: number): RefreshTimes;
  expectedMs(step: Step): number;
}

export function companionsOf(head: Snapshot, leader: Step, { queues, timesOf, expectedMs }: KnownWork): Step[] {
  const now = Date.now();
  const budgetOf = ({ id }: DynamicTable): number => Math.min(SHARED.mostMs, lagMsOf(head, id) * SHARED.share);
  const due = unchained(head).flatMap((table) => {
    const asOf = positionOf(head, table.id, 'refresh')?.asOf ?? 0;
    const dueAt = asOf + timesOf(table.id).waitMs(lagMsOf(head, table.id));
    const isFit =
      dueAt <= now + budgetOf(table) &&
      table.id !== leader.table.id &&
      table.cluster === leader.table.cluster &&
      queues.of(table.id).length === 0 &&
      isBehind(head, table);
    return isFit ? { table, dueAt } : [];
  });
  const companions: Step[] = [];
  let [takesMs, mostMs] = [expectedMs(leader), budgetOf(leader.table)];
  for (const { table, dueAt } of due.sort((a, b) => a.dueAt - b.dueAt)) {
    const step = new Step(table, leader.round, [], leader);
    // A table's first refresh could take any time.
    const [total, most] = [takesMs + (expectedMs(step) || Infinity), Math.min(mostMs, budgetOf(table))];
    if (total > most) continue;
    [takesMs, mostMs] = [total, most];
    companions.push(Object.assign(step, { sharesCommit: true, dueAt: Math.max(dueAt, leader.dueAt) }));
  }
  return companions;
}
