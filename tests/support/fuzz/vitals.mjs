// What a process has used, read from /proc. CPU time, unlike the clock, does not grow with the machine's load.
import { existsSync, readdirSync, readFileSync } from 'node:fs';
import { setTimeout as sleep } from 'node:timers/promises';

const MS_PER_TICK = 10;
const [LOOK_EVERY_MS, ASK_EVERY_MS] = [100, 20];

/** Empty once the process has gone, and on a system without /proc. */
function read(path) {
  try {
    return readFileSync(`/proc/${path}`, 'utf8');
  } catch {
    return '';
  }
}

function cpuMsIn(path) {
  const fields = read(path).split(') ').at(-1).split(' ');
  return (Number(fields[11] ?? 0) + Number(fields[12] ?? 0)) * MS_PER_TICK;
}

const cpuMs = (pid) => cpuMsIn(`${pid}/stat`);

/** The CPU time of the thread that runs the event loop. */
const loopCpuMs = (pid) => cpuMsIn(`${pid}/task/${pid}/stat`);

/** The most bytes that the process has had resident. */
export const peakMemory = (pid) => Number(/VmHWM:\s+(\d+)/.exec(read(`${pid}/status`))?.[1] ?? 0) * 1024;

/** Whether any thread of the process is running, or waiting for a core or the disk. */
function isBusy(pid) {
  const threads = existsSync(`/proc/${pid}/task`) ? readdirSync(`/proc/${pid}/task`) : [];
  return threads.some((thread) => /\) [RD] /.test(read(`${pid}/task/${thread}/stat`)));
}

/**
 * Resolves with a fault once the process has worked, or stood idle, for `limitMs`. Time spent waiting for a core counts as
 * neither. It also resolves if the process has had more than `mostBytes` resident.
 */
export async function overrun(pid, { limitMs, mostBytes }, signal) {
  const began = cpuMs(pid);
  for (let idleMs = 0; ; ) {
    await sleep(LOOK_EVERY_MS, undefined, { signal });
    if (!isBusy(pid)) idleMs += LOOK_EVERY_MS;
    if (peakMemory(pid) > mostBytes) return 'a swollen process';
    if (idleMs > limitMs || cpuMs(pid) - began > limitMs) return 'a hang';
  }
}

/** Asks again and again until `work` settles. Gives the most CPU time that the event loop used before one answer. */
export async function longestTurn(pid, ask, work) {
  let [longest, isOver] = [0, false];
  const settled = Promise.allSettled([work]).then(() => (isOver = true));
  do {
    const began = loopCpuMs(pid);
    await ask();
    longest = Math.max(longest, loopCpuMs(pid) - began);
    await Promise.race([settled, sleep(ASK_EVERY_MS)]);
  } while (!isOver);
  return longest;
}
