/** The locks that one transaction holds, in the order in which it took them. */

import type { Locker, LockId, LockMode, WaitOptions } from './locks.ts';
import type { Store } from './store.ts';

export class HeldLocks {
  private readonly modes = new Map<LockId, LockMode>();

  constructor(
    private readonly store: Store,
    private readonly owner: object,
  ) {}

  get count(): number {
    return this.modes.size;
  }

  has(id: LockId): boolean {
    return this.modes.has(id);
  }

  /** Whether the lock is held in this mode or a stronger one. */
  covers(id: LockId, mode: LockMode): boolean {
    return this.store.locks.holds(this.owner, id, mode);
  }

  async acquire(id: LockId, mode: LockMode, wait: WaitOptions): Promise<void> {
    await this.store.locks.acquire(this.owner, id, mode, wait);
    this.note(id, mode);
  }

  tryAcquire(id: LockId, mode: LockMode, locker: Locker): boolean {
    const isGranted = this.store.locks.tryAcquire(this.owner, id, mode, locker);
    if (isGranted) this.note(id, mode);
    return isGranted;
  }

  private note(id: LockId, mode: LockMode): void {
    this.modes.set(id, (this.modes.get(id) ?? mode) === mode ? mode : 'exclusive');
  }

  release(id: LockId): void {
    if (this.modes.delete(id)) this.store.locks.release(this.owner, id);
  }

  /** Releases the chosen ones of all but the first `kept` locks. */
  releaseAfter(kept: number, isChosen = (_: LockId): boolean => true): void {
    for (const id of [...this.modes.keys()].slice(kept).filter(isChosen)) this.release(id);
  }

  /** Records which objects a commit had to itself, for a transaction that locks one of them after its snapshot. */
  recordExclusive(version: number): void {
    for (const [id, mode] of this.modes)
      if (mode === 'exclusive' && typeof id === 'number') this.store.lastExclusive.set(id, version);
  }

  /** Records that the locks on rows and keys are about to be released, after a commit that may have succeeded. */
  recordNamed(): void {
    const named = [...this.modes].filter((lock): lock is [string, LockMode] => typeof lock[0] === 'string');
    if (named.length > 0) this.store.releases.note(named, this.store.head.version);
  }
}
