/**
 * Locks on objects, rows, keys and advisory numbers. A request waits only for holders that conflict with it, and a wait
 * that would close a circle fails at once.
 */
import { SqlError } from '../../parser/error.ts';

/** An object's id, or a name written `group/member`. */
export type LockId = number | string;

/** Two requests are compatible only if they have the same mode, and it is not `exclusive`. */
export type LockMode = 'exclusive' | 'shared' | `shared ${string}`;

/** A session or a job. Its locks never conflict with one another, whichever of its transactions owns them. */
export interface Locker {
  /** The process id of a client's session. */
  readonly pid?: number;
  /** The object whose job this is. */
  readonly objectId?: number;
}

export interface LockWait {
  readonly locker: Locker;
  readonly id: LockId;
  /** When the wait began, in milliseconds since 1970. */
  readonly since: number;
  readonly blockers: readonly Locker[];
}

export interface WaitOptions {
  /** By default the owner stands for itself. */
  readonly locker?: Locker;
  readonly signal?: AbortSignal;
  readonly timeoutMs?: number;
  /** The error for a wait that runs out of time. */
  readonly onTimeout?: () => SqlError;
  /** How long the request at first holds back later ones. */
  readonly reserveMs?: number;
}

interface Claim {
  readonly owner: object;
  readonly locker: Locker;
  readonly mode: LockMode;
}

interface Waiter extends Claim {
  readonly id: LockId;
  readonly since: number;
  reserveMs: number;
  reservation?: NodeJS.Timeout;
  /** While it has no reservation: the holders that outlasted the last one. */
  stragglers: readonly Claim[];
  grant(): void;
  giveUp(reason: unknown): void;
}

interface Lock {
  readonly holders: Map<object, Claim>;
  readonly queue: Waiter[];
}

/**
 * A waiter holds back later requests for this long, so that busy holders drain. If some remain, one of them may be idle,
 * so the waiter lets others pass until those have gone. It then tries again for twice as long, and so is never starved.
 */
const RESERVE_MS = 100;

export function conflicts(a: LockMode, b: LockMode): boolean {
  return a === 'exclusive' || a !== b;
}

function blockersOf(lock: Lock | undefined, { locker, mode }: Claim): Claim[] {
  return [...(lock?.holders.values() ?? [])].filter((held) => held.locker !== locker && conflicts(held.mode, mode));
}

/** Whether a request may have the lock now, given the waiters that are ahead of it. */
function isGrantable(lock: Lock, claim: Claim, ahead: readonly Waiter[]): boolean {
  if (blockersOf(lock, claim).length > 0) return false;
  // Those in the queue wait for a holder, so it must not wait behind them.
  if ([...lock.holders.values()].some(({ locker }) => locker === claim.locker)) return true;
  return !ahead.some(({ reservation, mode }) => reservation && conflicts(mode, claim.mode));
}

function groupOf(id: LockId): string | undefined {
  return typeof id === 'string' ? id.slice(0, id.indexOf('/')) : undefined;
}

function timedOut(): SqlError {
  const hint = 'Another transaction holds it. Roll back and try again.';
  return new SqlError('lock_not_available', 'timed out waiting for a lock', { hint });
}

export function describeLocker({ pid }: Locker): string {
  return pid ? `session ${pid}` : 'a background job';
}

export class Locks {
  private readonly locks = new Map<LockId, Lock>();
  private readonly groups = new Map<string, Set<string>>();
  private readonly waiters = new Set<Waiter>();
  private refusal?: SqlError;

  /** With a reason, every wait ends in it, now and later. Without one, locks are granted again. */
  refuse(reason: SqlError | undefined): void {
    this.refusal = reason;
    // The latest goes first, so that a waiter that leaves lets nobody in.
    if (reason) for (const waiter of [...this.waiters].reverse()) waiter.giveUp(reason);
  }

  holds(owner: object, id: LockId, mode: LockMode): boolean {
    const held = this.locks.get(id)?.holders.get(owner)?.mode;
    return held === 'exclusive' || held === mode;
  }

  isExclusive(id: LockId): boolean {
    return [...(this.locks.get(id)?.holders.values() ?? [])].some(({ mode }) => mode === 'exclusive');
  }

  ownersOf(id: LockId): object[] {
    return [...(this.locks.get(id)?.holders.keys() ?? [])];
  }

  /** The members of a group on which a request in this mode would have to wait, the oldest first. */
  contested(group: string, locker: Locker, mode: LockMode): string[] {
    return [...(this.groups.get(group) ?? [])]
      .filter((id) => blockersOf(this.locks.get(id), { owner: locker, locker, mode }).length > 0)
      .map((id) => id.slice(group.length + 1));
  }

  get waits(): LockWait[] {
    return [...this.waiters].map((waiter) => {
      const blockers = new Set(blockersOf(this.locks.get(waiter.id), waiter).map(({ locker }) => locker));
      return { locker: waiter.locker, id: waiter.id, since: waiter.since, blockers: [...blockers] };
    });
  }

  /** Takes the lock if that needs no wait. */
  tryAcquire(owner: object, id: LockId, mode: LockMode, locker: Locker = owner): boolean {
    if (this.holds(owner, id, mode)) return true;
    if (this.refusal) throw this.refusal;
    const [claim, lock] = [{ owner, locker, mode }, this.locks.get(id) ?? this.create(id)];
    if (!isGrantable(lock, claim, lock.queue)) return false;
    this.hold(lock, claim);
    return true;
  }

  async acquire(owner: object, id: LockId, mode: LockMode, options: WaitOptions = {}): Promise<void> {
    const { locker = owner as Locker, signal, timeoutMs, onTimeout = timedOut, reserveMs = RESERVE_MS } = options;
    if (this.holds(owner, id, mode)) return;
    signal?.throwIfAborted();
    if (this.tryAcquire(owner, id, mode, locker)) return;
    if (timeoutMs === 0) throw onTimeout();
    const lock = this.locks.get(id) ?? this.create(id);
    this.refuseDeadlock(lock, { owner, locker, mode });
    await new Promise<void>((resolve, reject) => {
      const leave = (): void => {
        for (const each of [timer, waiter.reservation]) clearTimeout(each);
        signal?.removeEventListener('abort', onAbort);
        lock.queue.splice(lock.queue.indexOf(waiter), 1);
        this.waiters.delete(waiter);
      };
      const waiter: Waiter = {
        ...{ owner, locker, mode, id, since: Date.now(), reserveMs, stragglers: [] },
        grant: () => resolve(leave()),
        giveUp: (reason) => {
          leave();
          this.grantWaiting(id, lock);
          reject(reason);
        },
      };
      const onAbort = (): void => waiter.giveUp(signal?.reason);
      const timer = timeoutMs === undefined ? undefined : setTimeout(() => waiter.giveUp(onTimeout()), timeoutMs);
      signal?.addEventListener('abort', onAbort);
      lock.queue.push(waiter);
      this.waiters.add(waiter);
      this.reserve(lock, waiter);
    });
  }

  release(owner: object, id: LockId): void {
    const lock = this.locks.get(id);
    if (lock?.holders.delete(owner)) this.grantWaiting(id, lock);
  }

  private create(id: LockId): Lock {
    const [lock, group] = [{ holders: new Map(), queue: [] }, groupOf(id)];
    this.locks.set(id, lock);
    if (group !== undefined) this.groups.set(group, (this.groups.get(group) ?? new Set()).add(String(id)));
    return lock;
  }

  private hold(lock: Lock, { owner, locker, mode }: Claim): void {
    lock.holders.set(owner, { owner, locker, mode: lock.holders.has(owner) ? 'exclusive' : mode });
  }

  private reserve(lock: Lock, waiter: Waiter): void {
    waiter.reservation = setTimeout(() => {
      waiter.reservation = undefined;
      waiter.reserveMs *= 2;
      waiter.stragglers = blockersOf(lock, waiter);
      this.grantWaiting(waiter.id, lock);
    }, waiter.reserveMs);
  }

  /** A circle can close only when someone starts to wait, so that is when it is looked for. */
  private refuseDeadlock(lock: Lock, claim: Claim): void {
    const reached = new Set(blockersOf(lock, claim).map(({ locker }) => locker));
    for (const locker of reached)
      for (const waiter of this.waiters)
        for (const next of waiter.locker === locker ? blockersOf(this.locks.get(waiter.id), waiter) : []) {
          if (next.locker === claim.locker)
            throw new SqlError('deadlock_detected', 'deadlock detected', {
              detail: `This statement would wait for a lock that cannot be released while ${describeLocker(locker)} waits for one of its own.`,
              hint: 'Roll back and try again. Transactions that take their locks in the same order do not deadlock.',
            });
          reached.add(next.locker);
        }
  }

  private grantWaiting(id: LockId, lock: Lock): void {
    const ahead: Waiter[] = [];
    for (const waiter of [...lock.queue]) {
      if (isGrantable(lock, waiter, ahead)) {
        this.hold(lock, waiter);
        waiter.grant();
        continue;
      }
      if (!waiter.reservation && !waiter.stragglers.some(({ owner }) => lock.holders.has(owner)))
        this.reserve(lock, waiter);
      ahead.push(waiter);
    }
    if (lock.holders.size > 0 || lock.queue.length > 0) return;
    const group = groupOf(id) ?? '';
    this.locks.delete(id);
    if (this.groups.get(group)?.delete(String(id)) && this.groups.get(group)?.size === 0) this.groups.delete(group);
  }
}
