/** Postgres's advisory locks: numbers that applications lock, for a session or for a transaction. */

import { concurrentUpdate, SqlError } from '../../parser/error.ts';
import { cast, form, NULL, text } from '../../parser/tree/build.ts';
import type { Call, Expr, Query } from '../../parser/tree/query.ts';
import { mapInTurn } from '../../parser/tree/walk.ts';
import { ADVISORY } from '../../planner/binder/functions.ts';
import { columnNameOf } from '../../planner/expressions/column-names.ts';
import type { Locker, LockMode } from '../../storage/transactions/locks.ts';
import type { Store } from '../../storage/transactions/store.ts';
import { Transaction } from '../../storage/transactions/transaction.ts';
import type { Notice } from '../execution/context.ts';
import type { TransactionControl } from './control.ts';

const MOST_HELD = 10_000;

interface AdvisoryCall {
  readonly call: Call;
  readonly isTry: boolean;
  readonly isForTransaction: boolean;
  readonly verb: string;
  readonly mode: 'shared' | 'exclusive';
  /** The arguments, cast to their types. */
  readonly keys: readonly Expr[];
}

function advisoryCall(expr: Expr): AdvisoryCall | undefined {
  const [, isTry, xact, verb, shared] = (expr.kind === 'call' && ADVISORY.exec(expr.name)) || [];
  if (!verb || expr.kind !== 'call') return undefined;
  const { args, name, at } = expr;
  const isSound = verb === 'unlock_all' ? args.length === 0 && !shared : args.length === 1 || args.length === 2;
  if (!isSound || (verb !== 'lock' && (isTry || xact)))
    throw new SqlError('undefined_function', `function ${name} does not take these arguments`, { at });
  const keys = args.map((arg) => cast(arg, args.length === 1 ? 'BIGINT' : 'INTEGER'));
  return {
    call: expr,
    isTry: Boolean(isTry),
    isForTransaction: Boolean(xact),
    verb,
    mode: shared ? 'shared' : 'exclusive',
    keys,
  };
}

/** The query with each of its advisory calls replaced, in order. Any call that is left is refused by the binder. */
async function replacingCalls(query: Query, answer: (call: AdvisoryCall) => Expr | Promise<Expr>): Promise<Query> {
  if (query.kind !== 'select' || query.from || query.where || query.with?.length || query.limit || query.offset)
    return query;
  const replaced = async (expr: Expr): Promise<Expr> => {
    const call = advisoryCall(expr.kind === 'cast' ? expr.operand : expr);
    return !call ? expr : expr.kind === 'cast' ? { ...expr, operand: await answer(call) } : answer(call);
  };
  const items = await mapInTurn(query.items, async (item) => {
    const expr = await replaced(item.expr);
    return expr === item.expr ? item : { expr, alias: item.alias ?? columnNameOf(item.expr) };
  });
  return items.every((item, i) => item === query.items[i]) ? query : { ...query, items };
}

/** The functions that give `void` give an empty text. */
function resultType({ isTry, verb }: AdvisoryCall): string {
  return isTry || verb === 'unlock' ? 'BOOLEAN' : 'VARCHAR';
}

/** For describing a query: it has the same parameters and result types, and locks nothing. */
export function withoutAdvisoryCalls(query: Query): Promise<Query> {
  return replacingCalls(query, (call) => {
    const none = cast(NULL, resultType(call));
    return call.keys.length > 0
      ? form('CASE', ...call.keys.flatMap((key) => [form('IS NULL', key), none]), none)
      : none;
  });
}

export class AdvisoryLocks {
  /** A session-level lock is owned by one of these, as it may be held in both modes at once. */
  private readonly counts = { shared: new Map<string, number>(), exclusive: new Map<string, number>() };

  constructor(
    private readonly store: Store,
    private readonly locker: Locker,
    private readonly control: TransactionControl,
    private readonly notice: (notice: Notice) => void,
  ) {}

  /** Makes a query's advisory calls, and gives the query with their results. `evaluate` gives the values of expressions. */
  answered(query: Query, signal: AbortSignal, evaluate: (keys: readonly Expr[]) => Promise<unknown[]>): Promise<Query> {
    return replacingCalls(query, async (call) => {
      const keys = call.keys.length > 0 ? await evaluate(call.keys) : [];
      if (keys.includes(null)) return cast(NULL, resultType(call));
      const id = `advisory/${keys.join(' ')}`;
      const result =
        call.verb === 'lock'
          ? await this.lock(call, id, signal)
          : call.verb === 'unlock'
            ? this.unlock(id, call.mode)
            : this.unlockAll();
      return cast(text(resultType(call) === 'BOOLEAN' ? String(result) : ''), resultType(call));
    });
  }

  private async lock(
    { isTry, isForTransaction, mode }: AdvisoryCall,
    id: string,
    signal: AbortSignal,
  ): Promise<boolean> {
    const { store, control, locker, counts } = this;
    if (counts[mode].size + (control.block?.advisoryLocks.size ?? 0) >= MOST_HELD)
      throw new SqlError('program_limit_exceeded', `a session can hold at most ${MOST_HELD} advisory locks`);
    // A session's lock is first taken by a transaction, which knows how to wait, and then handed over.
    const taker =
      isForTransaction && control.block
        ? control.transactionFor(signal)
        : new Transaction(store, control.optionsFor(signal));
    try {
      if (isTry && !taker.tryAcquire(id, mode)) return false;
      await taker.acquire(id, mode);
      await this.seePreviousHolder(id, mode, signal);

      if (!isForTransaction && store.locks.tryAcquire(counts[mode], id, mode, locker))
        counts[mode].set(id, (counts[mode].get(id) ?? 0) + 1);
    } finally {
      if (taker !== control.block?.transaction) await taker.end();
    }
    if (isForTransaction) control.block?.advisoryLocks.add(id);
    return true;
  }

  /** The statements that follow a lock must see what its last holder committed. */
  private async seePreviousHolder(id: string, mode: LockMode, signal: AbortSignal): Promise<void> {
    const { block } = this.control;
    if (!block?.isReadCommitted || !this.store.releases.isAfter(id, mode, block.transaction.snapshot.version)) return;
    const transaction = this.control.transactionFor(signal);
    await block.prepareRestart();
    if (!block.canRestart) throw concurrentUpdate({ hint: 'Take the lock at the start of the transaction.' });
    await block.redo.restart(transaction.mark());
  }

  private release(id: string, mode: 'shared' | 'exclusive'): void {
    this.counts[mode].delete(id);
    this.store.releases.note([[id, mode]], this.store.head.version);
    this.store.locks.release(this.counts[mode], id);
  }

  private unlock(id: string, mode: 'shared' | 'exclusive'): boolean {
    const count = this.counts[mode].get(id) ?? 0;
    if (count > 1) this.counts[mode].set(id, count - 1);
    else if (count === 1) this.release(id, mode);
    else
      this.notice({
        severity: 'WARNING',
        code: '01000',
        message: `you don't own a lock of type ${mode === 'shared' ? 'ShareLock' : 'ExclusiveLock'}`,
      });
    return count > 0;
  }

  /** Releases the session-level locks. */
  unlockAll(): void {
    for (const mode of ['shared', 'exclusive'] as const)
      for (const id of [...this.counts[mode].keys()]) this.release(id, mode);
  }
}
