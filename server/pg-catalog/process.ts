/** Keeps the catalog process: starts it at first need, gives it one question at a time, and stops it when idle. */

import { type ChildProcess, fork } from 'node:child_process';
import { once } from 'node:events';
import pLimit from 'p-limit';
import { SqlError } from '../../parser/error.ts';
import { whenAborted, withDeadline } from '../when-aborted.ts';
import type { CatalogRequest, CatalogResponse } from './child.ts';

const QUERY_MS = 30_000;
const STDERR_KEPT = 500;

/** One run of the process. `applied` is what its mirror holds. */
interface RunningProcess<State> {
  readonly child: ChildProcess;
  readonly died: Promise<never>;
  applied?: State;
}

export class CatalogProcess<State> {
  private readonly inTurn = pLimit(1);
  private running?: RunningProcess<State>;
  private idle?: NodeJS.Timeout;
  private closed = false;

  constructor(private readonly idleMs: number) {}

  private async start(): Promise<RunningProcess<State>> {
    if (this.closed) throw new SqlError('admin_shutdown', 'the server is stopping');
    // V8's optimizing compiler would double the child's memory and the time that it takes to start.
    const child = fork(new URL('./child.js', import.meta.url), {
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
          new SqlError('io_error', 'the process that answers catalog queries has stopped', {
            detail: stderr || undefined,
            hint: 'Try again.',
          }),
        );
      };
      child.on('close', fail).on('error', fail);
    });
    died.catch(() => {});
    const running = { child, died };
    this.running = running;
    await Promise.race([once(child, 'message'), died]);
    return running;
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
