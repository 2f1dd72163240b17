import { conflicts, type LockMode } from './locks.ts';

/**
 * When each named lock was last released. A transaction that gets a lock after taking its snapshot asks here whether the
 * last holder may have committed something that the snapshot lacks.
 */
const PRUNE_ABOVE = 1000;
const MOST_KEPT = 200_000;

export class Releases {
  /** By lock, in the order of release: the newest version at a release in each mode. */
  private readonly versions = new Map<string, { readonly last: number; readonly byMode: Map<LockMode, number> }>();
  /** Releases up to this version have been forgotten. */
  private forgotten = 0;

  /** `oldestSnapshot` gives the oldest version that any transaction may still ask about. */
  constructor(private readonly oldestSnapshot: () => number) {}

  note(locks: Iterable<readonly [id: string, mode: LockMode]>, version: number): void {
    for (const [id, mode] of locks) {
      const byMode = this.versions.get(id)?.byMode ?? new Map();
      this.versions.delete(id);
      this.versions.set(id, { last: version, byMode: byMode.set(mode, version) });
    }
    if (this.versions.size <= PRUNE_ABOVE) return;
    const oldest = this.oldestSnapshot();
    for (const [id, { last }] of this.versions) {
      if (last > oldest && this.versions.size <= MOST_KEPT) break;
      this.forgotten = Math.max(this.forgotten, last);
      this.versions.delete(id);
    }
  }

  /** Whether a holder that conflicts with `mode` may have released the lock after `version`. */
  isAfter(id: string, mode: LockMode, version: number): boolean {
    const releases = [...(this.versions.get(id)?.byMode ?? [])];
    return this.forgotten > version || releases.some(([held, at]) => at > version && conflicts(held, mode));
  }
}
