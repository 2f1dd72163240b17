/** Keeps the catalog process: starts it at first need, gives it one question at a time, and stops it when idle. */

import { type ChildProcess, fork } from 'node:child_process';
import { createHash } from 'node:crypto';
import { once } from 'node:events';
import { existsSync } from 'node:fs';
import { mkdir, rm } from 'node:fs/promises';
import { dirname, join } from 'node:path';
import pLimit from 'p-limit';
import { diskFull } from '../../parser/engine-error.ts';
import { SqlError } from '../../parser/error.ts';
import { VERSION } from '../version.ts';
import { whenAborted, withDeadline } from '../when-aborted.ts';
import type { CatalogRequest, CatalogResponse } from './child.ts';
import { OVERLAY } from './overlay.ts';

const QUERY_MS = 30_000;
const STDERR_KEPT = 500;

/** One run of the process. `applied` is what its mirror holds. */
interface RunningProcess<State> {
  readonly child: ChildProcess;
  readonly died: Promise<never>;
  applied?: State;
}

export class CatalogProcess<State> {
  private readonly image: string;
  private readonly inTurn = pLimit(1);
  private running?: RunningProcess<State>;
  private idle?: NodeJS.Timeout;
  private closed = false;

  constructor(
    dataDir: string,
    private readonly idleMs: number,
  ) {
    const edition = createHash('sha256')
      .update(VERSION + OVERLAY)
      .digest('hex')
      .slice(0, 12);
    this.image = join(dataDir, 'cache', `pg-catalog-${edition}.tgz`);
  }

  private spawn(task: 'build' | 'serve'): RunningProcess<State> {
    if (this.closed) throw new SqlError('admin_shutdown', 'the server is stopping');
    // V8's optimizing compiler would double the child's memory and the time that it takes to start.
    const child = fork(new URL('./child.js', import.meta.url), [task, this.image], {
      execArgv: ['--liftoff-only'],
      env: {},
      serialization: 'advanced',
      stdio: ['ignore', 'ignore', 'pipe', 'ipc'],
    });
    let stderr = '';
    child.stderr?.on('data', (text: Buffer) => {
      stderr = (stderr + text).slice(-STDERR_KEPT);
    });
    const died = new Promise<never>((_, reject) => {
      const fail = (): void => {
        if (this.running?.child === child) this.running = undefined;
        reject(
          diskFull(stderr) ??
            new SqlError('io_error', 'the process that answers catalog queries has stopped', {
              detail: stderr || undefined,
              hint: 'Try again.',
            }),
        );
      };
      child.on('close', fail).on('error', fail);
    });
    died.catch(() => {});
    this.running = { child, died };
    return this.running;
  }

  /** The image is a cache, and is built again if it does not load. */
  private async start(): Promise<RunningProcess<State>> {
    const isKept = existsSync(this.image);
    if (!isKept) {
      await rm(dirname(this.image), { recursive: true, force: true });
      await mkdir(dirname(this.image));
      const { child, died } = this.spawn('build');
      await died.catch((error: unknown) => child.exitCode === 0 || Promise.reject(error));
    }
    const running = this.spawn('serve');
    try {
      await Promise.race([once(running.child, 'message'), running.died]);
      return running;
    } catch (error) {
      if (!isKept || this.closed) throw error;
      await rm(this.image, { force: true });
      return this.start();
    }
  }

  private stop(): Promise<unknown> | undefined {
    const { running } = this;
    this.running = undefined;
    running?.child.kill('SIGKILL');
    return running?.died.catch(() => {});
  }

  /** `compose` is given what the mirror holds, and says what it will hold. Only killing the process can stop a query. */
  async ask(
    signal: AbortSignal,
    compose: (applied: State | undefined) => [CatalogRequest, State],
  ): Promise<CatalogResponse> {
    const answered = this.inTurn(async () => {
      signal.throwIfAborted();
      clearTimeout(this.idle);
      try {
        const running = this.running ?? (await this.start());
        signal.throwIfAborted();
        const [question, state] = compose(running.applied);
        running.applied = state;
        running.child.send(question);
        const reply = Promise.race([once(running.child, 'message'), running.died]);
        await withDeadline(QUERY_MS + 20 * question.changes.length, (late) =>
          whenAborted(AbortSignal.any([signal, late]), reply),
        ).catch((error: unknown) => {
          void this.stop();
          throw error instanceof SqlError
            ? error
            : new SqlError('query_canceled', `a catalog query may take ${QUERY_MS / 1000} seconds at most`);
        });
        return (await reply)[0] as CatalogResponse;
      } finally {
        this.idle = setTimeout(() => this.stop(), this.idleMs).unref();
      }
    });
    await whenAborted(signal, answered);
    return answered;
  }

  async close(): Promise<void> {
    this.closed = true;
    await this.stop();
  }
}
