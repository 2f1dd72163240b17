/** Runs a task on its schedule, after its parent, or when one of its streams has new data. */

import { explain, present, SqlError } from '../../../parser/error.ts';
import { parseStoredExpr } from '../../../parser/queries/queries.ts';
import { cast, select } from '../../../parser/tree/build.ts';
import type { Task } from '../../../storage/catalog/objects.ts';
import { type JobRun, recordRun, SKIPPED, type Trigger } from '../../../storage/records/runs.ts';
import { positionOf } from '../../../storage/transactions/snapshot.ts';
import type { Store } from '../../../storage/transactions/store.ts';
import { type Transaction, transact } from '../../../storage/transactions/transaction.ts';
import type { OpenSession, StatementRunner } from '../../execution/context.ts';
import { hasData } from '../../execution/scans/changes.ts';
import { Settings } from '../../execution/settings.ts';
import type { Job } from '../../scheduler/scheduler.ts';
import { turnAfter } from './schedule.ts';
import { taskStatement } from './statement.ts';

export class TaskJob implements Job {
  /** When a task with a schedule is next due. All the runs that it has missed become one run. */
  private due?: number;
  /** `pendingChanges` at the last run. The task runs again only when that differs, so it cannot spin. */
  private seenChanges?: string;
  private wasSkipped = false;
  readonly healsByRequest = true;

  constructor(
    private readonly store: Store,
    private readonly openSession: OpenSession,
    private readonly task: Task,
    private readonly isSuspended: boolean,
  ) {
    const ranAt = positionOf(store.head, task.id, 'task')?.ranAt ?? 0;
    this.due = task.schedule && turnAfter(task, task.schedule, Math.max(ranAt, task.modifiedAt));
  }

  private get parentSuccesses(): number {
    return positionOf(this.store.head, this.task.parentId, 'task')?.successes ?? 0;
  }

  /** A text that changes whenever the task's streams do. It is empty if none of them has data. */
  private get pendingChanges(): string {
    const { head } = this.store;
    const streams = this.task.dependsOn
      .flatMap((id) => head.catalog.find(id) ?? [])
      .filter((each) => each.kind === 'stream');
    const waiting = streams.filter((stream) => hasData(head, stream));
    return waiting
      .map(({ id, tableId }) => JSON.stringify([head.lastChange.get(tableId), head.positions.get(id)]))
      .join();
  }

  nextRun(): number | undefined {
    const { task, pendingChanges } = this;
    if (this.isSuspended) return undefined;
    if (task.schedule) return this.due;
    if (task.parentId === undefined) return pendingChanges && pendingChanges !== this.seenChanges ? 0 : undefined;
    return this.parentSuccesses > (positionOf(this.store.head, task.id, 'task')?.followed ?? 0) ? 0 : undefined;
  }

  async run(signal: AbortSignal): Promise<void> {
    const { task, pendingChanges } = this;
    this.due = task.schedule && turnAfter(task, task.schedule, Date.now());
    await this.attempt('SYSTEM_SCHEDULED', signal);
    this.seenChanges = pendingChanges;
  }

  async perform(_: unknown, signal: AbortSignal): Promise<string> {
    return `the task ${(await this.attempt('MANUAL', signal)) ?? 'was skipped, as its condition is not true'}`;
  }

  private async meetsCondition(session: StatementRunner, signal: AbortSignal): Promise<boolean> {
    if (this.task.condition === undefined) return true;
    const query = select([cast(await parseStoredExpr(this.task.condition), 'BOOLEAN')]);
    const rows = present((await session.execute({ kind: 'query', query }, [], signal)).rows);
    return rows
      .next()
      .then((chunk) => chunk?.getColumnVector(0).getItem(0) === true)
      .finally(rows.close);
  }

  /** Returns a summary, or undefined if skipped. A write commits with its history row, so no child task misses it. */
  private async attempt(trigger: Trigger, signal: AbortSignal): Promise<string | undefined> {
    const { store, task } = this;
    const [startedAt, followed] = [Date.now(), this.parentSuccesses];
    const warnings: string[] = [];
    const record = async (
      transaction: Transaction,
      outcome: Pick<JobRun, 'mode' | 'error' | 'errorCode'>,
    ): Promise<void> => {
      await transaction.prepare(() => ({ locks: [] }));
      if (transaction.catalog.find(task.id) !== task)
        throw new SqlError('query_canceled', 'the task was changed meanwhile');
      const { successes } = present(positionOf(transaction.snapshot, task.id, 'task'));
      const succeeded = outcome.mode !== undefined && outcome.mode !== SKIPPED;
      transaction.setPosition(task.id, {
        kind: 'task',
        ranAt: startedAt,
        successes: successes + Number(succeeded),
        followed,
      });
      recordRun(transaction, {
        objectId: task.id,
        startedAt,
        trigger,
        reason: warnings.join('\n') || undefined,
        ...outcome,
      });
    };
    const recordAlone = (outcome: Parameters<typeof record>[1]) =>
      transact(store, {}, (transaction) => record(transaction, outcome));
    const settings = Object.entries(task.settings).reduce(
      (all, [name, value]) => all.with(name, value),
      new Settings(),
    );
    const session = this.openSession({
      login: task.owner,
      objectId: task.id,
      settings,
      pastSince: task.pastSince,
      notice: ({ severity, message }) => severity === 'WARNING' && warnings.push(message),
    });
    let isRecorded = false;
    session.beforeCommit = async (transaction, { tag }) => {
      await record(transaction, { mode: tag });
      isRecorded = true;
    };
    try {
      if (!(await this.meetsCondition(session, signal))) {
        // A task that is skipped many times in a row records only the first.
        if (!this.wasSkipped || trigger === 'MANUAL' || task.parentId !== undefined)
          await recordAlone({ mode: SKIPPED });
        this.wasSkipped = true;
        return undefined;
      }
      this.wasSkipped = false;
      const { tag, rows } = await session.execute(await taskStatement(task.statement), [], signal);
      let count = 0;
      try {
        for (let chunk = await rows?.next(); chunk; chunk = await rows?.next()) count += chunk.rowCount;
      } finally {
        rows?.close();
      }
      const mode = tag ?? `SELECT ${count}`;
      if (!isRecorded) await recordAlone({ mode });
      return [`ran: ${mode}`, ...warnings].join('. ');
    } catch (error) {
      // If even this cannot be stored, the run's own error is the one to report.
      if (!signal.aborted)
        await Promise.allSettled([
          recordAlone({ error: explain(error), errorCode: error instanceof SqlError ? error.code : 'XX000' }),
        ]);
      throw error instanceof SqlError
        ? new SqlError(error.condition, error.message, { ...error.fields, at: undefined })
        : error;
    }
  }
}
