/** Waits for `work`, or fails as soon as the signal is aborted. The work itself goes on. */
export function whenAborted(signal: AbortSignal | undefined, work: Promise<unknown>): Promise<unknown> {
  return new Promise((resolve, reject) => {
    const abort = (): void => reject(signal?.reason);
    if (signal?.aborted) abort();
    signal?.addEventListener('abort', abort);
    work.then(resolve, reject).finally(() => signal?.removeEventListener('abort', abort));
  });
}
