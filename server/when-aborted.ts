/** Waits for `work`, or fails as soon as the signal is aborted. The work itself goes on. */
export function whenAborted(signal: AbortSignal | undefined, work: Promise<unknown>): Promise<unknown> {
  return new Promise((resolve, reject) => {
    const abort = (): void => reject(signal?.reason);
    if (signal?.aborted) abort();
    signal?.addEventListener('abort', abort);
    work.then(resolve, reject).finally(() => signal?.removeEventListener('abort', abort));
  });
}

/** Like AbortSignal.timeout, which Node 20 collects, unfired, if only AbortSignal.any refers to it. */
export async function withDeadline<T>(ms: number | undefined, work: (late: AbortSignal) => Promise<T>): Promise<T> {
  const late = new AbortController();
  const timer = ms === undefined ? undefined : setTimeout(() => late.abort(), ms);
  return work(late.signal).finally(() => clearTimeout(timer));
}
