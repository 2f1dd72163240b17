// The server under test through all its lives, and the loops that keep a client connected to it.
import { appendFileSync } from 'node:fs';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { withoutCredentials } from '../support/clouds.mjs';
import { launchPenstock, startPenstock } from '../support/penstock.mjs';
import { until } from '../support/processes.mjs';

const STATEMENT_LIMIT_MS = 60_000;
const ERROR_LINE = /^\{"level":(?:50|60|"error"|"fatal").*/m;

/** Waits, but no longer than until the signal. */
export const pause = (ms, signal) => sleep(ms, undefined, { signal }).catch(() => {});

export class Target {
  /** Undefined from just before a kill until the next start is ready. */
  server;
  /** How long the last start took. */
  startMs = 0;
  #options;

  /** `fail` is told of whatever goes wrong in the background. */
  constructor(folder, fail) {
    Object.assign(this, { fail, log: join(folder, 'server.log') });
    const args = ['--maintenance-interval', '5', '--memory-limit', '1GB'];
    this.#options = { dataDir: join(folder, 'data'), args, env: withoutCredentials() };
  }

  #watch(child) {
    child.exited.then((code) => {
      appendFileSync(this.log, `${child.output}-- ended by ${child.process.signalCode ?? `exit code ${code}`}\n`);
      if (!child.process.killed) this.fail(new Error('the server ended by itself'));
      const [logged] = ERROR_LINE.exec(child.output) ?? [];
      if (logged) this.fail(new Error(`the server logged an error: ${logged}`));
    });
    return child;
  }

  async start() {
    const began = performance.now();
    this.server = await startPenstock(this.#options);
    this.startMs = performance.now() - began;
    this.#watch(this.server.child);
  }

  async kill() {
    const child = this.server?.child;
    this.server = undefined;
    await child?.stop('SIGKILL');
  }

  /** Starts the server only to kill it. Gives whether the kill came before it was ready. */
  async killWhileStarting(afterMs) {
    const child = this.#watch(launchPenstock(this.#options));
    await sleep(afterMs);
    await child.stop('SIGKILL');
    return !child.output.includes('is ready');
  }

  connect() {
    return this.server.connect({ query_timeout: STATEMENT_LIMIT_MS });
  }

  /** Repeats `step` with a client. The one failure that it passes over is a connection lost to a kill. */
  async repeat(signal, step) {
    while (await until(() => this.server || signal.aborted, 'the server to start', 120_000)) {
      if (signal.aborted) return;
      const { server } = this;
      let db;
      try {
        db = await this.connect();
        while (!signal.aborted) await step(db);
      } catch (error) {
        if (server === this.server || error.severity || error.code === 'ERR_ASSERTION') throw error;
      } finally {
        await db?.end();
      }
    }
  }
}
