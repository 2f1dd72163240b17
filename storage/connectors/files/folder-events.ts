/** Learns from the kernel which names have changed in some folders, so that a listing need not look at the others. */
import { type FSWatcher, watch } from 'node:fs';
import { statfs } from 'node:fs/promises';
import { setImmediate as nextTurn } from 'node:timers/promises';

/**
 * The file systems on which every write passes through this kernel, by their magic numbers: ext2 to ext4, XFS, Btrfs,
 * ZFS, F2FS, tmpfs and overlayfs. A network or FUSE mount gives no event for a write from elsewhere.
 */
const LOCAL_TYPES = [0xef53, 0x58465342, 0x9123683e, 0x2fc12fc1, 0xf2f52010, 0x01021994, 0x794c7630];

/** Linux queues 16,384 events for a process, and Node does not report an overflow. Half that many at once count as one. */
const MAX_BURST = 8192;

let burst = 0;
let overflows = 0;

function countEvent(): void {
  if (burst++ === 0)
    setImmediate(() => {
      burst = 0;
    });
  if (burst === MAX_BURST) overflows++;
}

export class FolderEvents {
  private readonly watchers = new Map<string, FSWatcher>();
  private readonly overflowsAtStart = overflows;
  private changed = new Set<string>();
  private isClosed = process.platform !== 'linux';

  /** False once a change may have gone unreported. */
  get isComplete(): boolean {
    return !this.isClosed && overflows === this.overflowsAtStart;
  }

  /** Starts to report the names in one folder, each after `prefix`. Call it before reading the folder. */
  async add(folder: string, prefix: string): Promise<void> {
    const system = this.isClosed ? undefined : await statfs(folder).catch(() => undefined);
    if (this.isClosed || !system || !LOCAL_TYPES.includes(system.type)) return this.close();
    try {
      const watcher = watch(folder, { persistent: false }, (_, name) => {
        countEvent();
        // A name that is not UTF-8 cannot be looked up again.
        if (!name || name.includes('\ufffd')) this.close();
        else this.changed.add(prefix + name);
      });
      this.watchers.get(prefix)?.close();
      this.watchers.set(
        prefix,
        watcher.on('error', () => this.close()),
      );
    } catch {
      this.close();
    }
  }

  /** Takes the names that have changed since the last call, up to this moment. */
  async take(): Promise<Set<string>> {
    // Only the second turn is sure to follow a poll of the kernel's queue.
    await nextTurn();
    await nextTurn();
    const { changed } = this;
    this.changed = new Set();
    // A folder that has moved or gone gives no event for the files in it.
    if ([...changed].some((path) => this.watchers.has(`${path}/`))) this.close();
    return changed;
  }

  close(): void {
    this.isClosed = true;
    for (const watcher of this.watchers.values()) {
      watcher.close();
      // Closing queues an event too, which Node does not report, and which can crowd out those of other pipes.
      countEvent();
    }
    this.watchers.clear();
  }
}
