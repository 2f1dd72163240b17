/**
 * Group commit. Small INSERTs that arrive while another into the same table is under way wait for it, and then run as
 * one statement with one commit. Each is acknowledged only after that commit. If the group fails, each runs by itself.
 */

import { setImmediate as nextTurn } from 'node:timers/promises';
import { failedWith, present } from '../../parser/error.ts';
import type { Insert } from '../../parser/tree/dml.ts';
import type { Expr, Select } from '../../parser/tree/query.ts';
import type { Statement } from '../../parser/tree/statement.ts';
import { substitute } from '../../parser/tree/walk.ts';
import { isClock } from '../../planner/expressions/clock.ts';
import { isDefault } from '../../planner/writes/columns.ts';
import { valuesOf } from '../../planner/writes/insert.ts';
import { LockTimeout } from '../../storage/transactions/transaction.ts';

const MOST_ROWS = { statement: 20, group: 500 };

/** An INSERT of constants, with the values of its parameters. */
export interface SmallInsert {
  readonly statement: Insert;
  readonly rows: readonly (readonly Expr[])[];
  readonly parameters: readonly Expr[];
}

interface Member extends SmallInsert {
  /** Runs an INSERT as this member's session. It fails rather than wait for a lock, which would hold up the queue. */
  run(statement: Insert, parameters: readonly Expr[]): Promise<unknown>;
  /** Says whether its rows were committed. */
  settle(isCommitted: boolean): void;
  fail(error: unknown): void;
}

/** Whether a value is the same in every session, and cheap. */
function isConstant(expr: Expr, parameters: readonly Expr[]): boolean {
  if (expr.kind === 'cast') return isConstant(expr.operand, parameters);
  // In a group, a parameter that its statement lacks would be another client's.
  if (expr.kind === 'parameter') return parameters[expr.index - 1] !== undefined;
  return expr.kind === 'literal' || isDefault(expr) || (expr.kind === 'call' && isClock(expr.name));
}

/** Undefined for a statement that must run by itself. */
export function smallInsert(statement: Statement, parameters: readonly Expr[]): SmallInsert | undefined {
  if (statement.kind !== 'insert' || statement.conflict || statement.returning || statement.with.length > 0)
    return undefined;
  const rows = statement.source && valuesOf(statement.source);
  const isSmall =
    rows &&
    rows.length <= MOST_ROWS.statement &&
    rows.every((row) => row.every((cell) => isConstant(cell, parameters)));
  return isSmall ? { statement, rows, parameters } : undefined;
}

function combined(members: readonly Member[]): [Insert, Expr[]] {
  const { statement } = present(members[0]);
  const parameters: Expr[] = [];
  const rows = members.flatMap((member) => {
    const offset = parameters.length;
    parameters.push(...member.parameters);
    const renumbered = (part: Expr): Expr | undefined =>
      part.kind === 'parameter' ? { ...part, index: part.index + offset } : undefined;
    return member.rows.map((row) => row.map((cell) => substitute(cell, renumbered)));
  });
  const source = statement.source as Select;
  return [{ ...statement, source: { ...source, from: { ...source.from, kind: 'values', rows } } }, parameters];
}

export class InsertGroups {
  /** By key, the members that wait while a group is under way. */
  private readonly queues = new Map<string, Member[]>();

  /**
   * Gives whether the rows were committed. If not, the caller must run the statement by itself. Statements with the same
   * `session` text must mean the same whichever of their sessions runs them.
   */
  submit(session: string, insert: SmallInsert, run: Member['run']): Promise<boolean> {
    const { target, columns, overriding } = insert.statement;
    const key = JSON.stringify([
      session,
      target.name.path,
      columns?.map(({ name }) => name),
      overriding,
      insert.rows[0]?.length,
    ]);
    return new Promise((settle, fail) => {
      const [member, queue] = [{ ...insert, run, settle, fail }, this.queues.get(key)];
      if (queue) queue.push(member);
      else void this.drain(key, [member]);
    });
  }

  private async drain(key: string, queue: Member[]): Promise<void> {
    this.queues.set(key, queue);
    while (queue.length > 0) {
      let rows = 0;
      const over = queue.findIndex((member) => {
        rows += member.rows.length;
        return rows > MOST_ROWS.group;
      });
      await this.run(queue.splice(0, over < 0 ? queue.length : over));
      // The clients that were just answered get a turn to send their next statements.
      if (queue.length > 0) await nextTurn();
    }
    this.queues.delete(key);
  }

  private async run(members: readonly Member[]): Promise<void> {
    const first = present(members[0]);
    try {
      await (members.length > 1 ? first.run(...combined(members)) : first.run(first.statement, first.parameters));
      for (const member of members) member.settle(true);
    } catch (error) {
      // After a storage failure the rows may have been committed, so they are never inserted again.
      const isFinal = failedWith(error, 'crash_shutdown') || (members.length === 1 && !(error instanceof LockTimeout));
      for (const member of members)
        if (isFinal) member.fail(error);
        else member.settle(false);
    }
  }
}
