import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { mkdtempSync, realpathSync, rmSync } from 'node:fs';
import { createServer } from 'node:net';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';

const children = new Set();
const folders = [];

/** Ends what this process started, and removes its folders. */
export async function cleanUp() {
  await Promise.all([...children].map((child) => child.stop('SIGKILL')));
  for (const folder of folders.splice(0)) rmSync(folder, { recursive: true, force: true });
}

process.on('exit', () => {
  for (const child of children) child.process.kill('SIGKILL');
});

export function tempFolder() {
  folders.push(realpathSync(mkdtempSync(join(tmpdir(), 'penstock-'))));
  return folders.at(-1);
}

/** Starts a program and gathers what it prints. */
export function launch(command, args, options = {}) {
  const started = spawn(command, args, {
    stdio: ['ignore', 'pipe', 'pipe'],
    ...options,
    env: { ...process.env, ...options.env },
  });
  const exited = once(started, 'close').then(([code]) => {
    children.delete(child);
    child.ended = true;
    return code;
  });
  const child = {
    process: started,
    output: '',
    ended: false,
    exited,
    stop(signal = 'SIGTERM') {
      started.kill(signal);
      return exited;
    },
    /** The first match of a pattern in its output. */
    async prints(pattern) {
      await until(() => pattern.test(child.output) || child.ended, `${command} to print ${pattern}`);
      if (!pattern.test(child.output)) throw new Error(`${command} ended:\n${child.output}`);
      return pattern.exec(child.output);
    },
  };
  for (const stream of [started.stdout, started.stderr]) stream.on('data', (chunk) => (child.output += chunk));
  children.add(child);
  return child;
}

/** Waits until `check` gives something true, and returns that. */
export async function until(check, what = String(check), timeoutMs = 60_000) {
  const deadline = Date.now() + timeoutMs;
  for (;;) {
    const result = await check();
    if (result) return result;
    if (Date.now() > deadline) throw new Error(`timed out waiting for ${what}`);
    await sleep(15);
  }
}

export async function freePort() {
  const server = createServer();
  await once(server.listen(0, '127.0.0.1'), 'listening');
  const { port } = server.address();
  await new Promise((resolve) => server.close(resolve));
  return port;
}
