import { SqlError } from '../../parser/error.ts';

export type LockMode = 'shared' | 'exclusive';

interface Waiter {
  readonly owner: object;
  readonly mode: LockMode;
  readonly grant: () => void;
  readonly giveUp: (reason: unknown) => void;
}

interface Lock {
  readonly holders: Map<object, LockMode>;
  readonly queue: Waiter[];
}

interface WaitOptions {
  readonly signal?: AbortSignal;
  readonly timeoutMs?: number;
}

/** Readers-writer locks by id, granted in the order asked. */
export class Locks {
  private readonly locks = new Map<number, Lock>();
  private refusal?: SqlError;

  /** With a reason, every wait for a lock fails with it, now and later. With undefined, locks are granted again. */
  refuse(reason: SqlError | undefined): void {
    this.refusal = reason;
    if (!reason) return;
    // Waiters are failed from the back of the queue, so that removing one never grants the lock to the next.
    for (const { queue } of this.locks.values()) for (const waiter of queue.toReversed()) waiter.giveUp(reason);
  }

  holds(owner: object, id: number, mode: LockMode): boolean {
    const held = this.locks.get(id)?.holders.get(owner);
    return held === 'exclusive' || held === mode;
  }

  isExclusive(id: number): boolean {
    return [...(this.locks.get(id)?.holders.values() ?? [])].includes('exclusive');
  }

  async acquire(owner: object, id: number, mode: LockMode, { signal, timeoutMs }: WaitOptions = {}): Promise<void> {
    if (this.holds(owner, id, mode)) return;
    signal?.throwIfAborted();
    if (this.refusal) throw this.refusal;
    const lock: Lock = this.locks.get(id) ?? { holders: new Map(), queue: [] };
    this.locks.set(id, lock);
    await new Promise<void>((resolve, reject) => {
      const settle = (): void => {
        clearTimeout(timer);
        signal?.removeEventListener('abort', onAbort);
      };
      const giveUp = (reason: unknown): void => {
        settle();
        lock.queue.splice(lock.queue.indexOf(waiter), 1);
        this.grantWaiting(id, lock);
        reject(reason);
      };
      const onAbort = (): void => giveUp(signal?.reason);
      const onTimeout = (): void => {
        const hint = 'Another transaction holds it. Roll back and try again.';
        giveUp(new SqlError('lock_not_available', 'timed out waiting for a lock', { hint }));
      };
      const timer = timeoutMs === undefined ? undefined : setTimeout(onTimeout, timeoutMs);
      const grant = (): void => {
        settle();
        resolve();
      };
      const waiter = { owner, mode, grant, giveUp };
      signal?.addEventListener('abort', onAbort);
      // Those in the queue wait for this owner, so it must not wait behind them for a stronger mode.
      if (lock.holders.has(owner)) lock.queue.unshift(waiter);
      else lock.queue.push(waiter);
      this.grantWaiting(id, lock);
    });
  }

  release(owner: object, id: number): void {
    const lock = this.locks.get(id);
    if (lock?.holders.delete(owner)) this.grantWaiting(id, lock);
  }

  private grantWaiting(id: number, lock: Lock): void {
    for (let next = lock.queue[0]; next; next = lock.queue[0]) {
      const { owner, mode } = next;
      const blocked = [...lock.holders].some(
        ([holder, held]) => holder !== owner && (held === 'exclusive' || mode === 'exclusive'),
      );
      if (blocked) return;
      lock.queue.shift();
      lock.holders.set(owner, mode);
      next.grant();
    }
    if (lock.holders.size === 0) this.locks.delete(id);
  }
}
