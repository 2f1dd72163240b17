/** Finds the files that a process has open for writing. This works only on Linux, for processes that we may inspect. */
import { readdirSync, readFileSync, readlinkSync, statSync } from 'node:fs';
import { stat } from 'node:fs/promises';
import { basename } from 'node:path';
import { setImmediate as nextTurn } from 'node:timers/promises';

const ACCESS_MODE = 0b11;
const LINKS_IN_A_TURN = 2000;

/** Ignores errors, since processes end and close files during a scan, and some may not be inspected. */
function orNothing<T>(look: () => T): T | undefined {
  try {
    return look();
  } catch {
    return undefined;
  }
}

/** Maps each base name to the /proc links of descriptors open on such a file. Reading /proc never waits for a disk. */
async function descriptors(): Promise<Map<string, string[]>> {
  const found = new Map<string, string[]>();
  let links = 0;
  for (const pid of (orNothing(() => readdirSync('/proc')) ?? []).filter((name) => /^\d+$/.test(name))) {
    for (const fd of orNothing(() => readdirSync(`/proc/${pid}/fd`)) ?? []) {
      if (++links % LINKS_IN_A_TURN === 0) await nextTurn();
      const link = `/proc/${pid}/fd/${fd}`;
      const target = orNothing(() => readlinkSync(link));
      if (target?.startsWith('/') && !found.get(basename(target))?.push(link)) found.set(basename(target), [link]);
    }
  }
  return found;
}

let next: Promise<Map<string, string[]>> | undefined;

/** Concurrent callers share one scan of /proc, which starts only after all of them have asked. */
function sharedScan(): Promise<Map<string, string[]>> {
  next ??= nextTurn().then(() => {
    next = undefined;
    return descriptors();
  });
  return next;
}

function isWriting(link: string): boolean {
  const flags = /^flags:\s*(\d+)/m.exec(readFileSync(link.replace('/fd/', '/fdinfo/'), 'utf8'))?.[1] ?? '0';
  return (parseInt(flags, 8) & ACCESS_MODE) !== 0;
}

export async function openForWriting(paths: readonly string[]): Promise<Set<string>> {
  const open = new Set<string>();
  if (paths.length === 0) return open;
  const byName = await sharedScan();
  for (const path of paths) {
    const writers = byName.get(basename(path))?.filter((link) => orNothing(() => isWriting(link))) ?? [];
    // A writer in a container knows the file by another path, so the files themselves are compared.
    const own = writers.length > 0 ? await stat(path).catch(() => undefined) : undefined;
    const theirs = writers.map((link) => orNothing(() => statSync(link)));
    if (own && theirs.some((each) => each?.ino === own.ino && each.dev === own.dev)) open.add(path);
  }
  return open;
}
