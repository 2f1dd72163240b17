/** Repeats work while the tab is in view. */

function pause(milliseconds: number, signal: AbortSignal, wakes: EventTarget): Promise<void> {
  return new Promise((resolve) => {
    const over = new AbortController();
    const end = (): void => {
      clearTimeout(timer);
      over.abort();
      resolve();
    };
    const timer = setTimeout(end, milliseconds);
    signal.addEventListener('abort', end, { signal: over.signal });
    document.addEventListener('visibilitychange', end, { signal: over.signal });
    wakes.addEventListener('wake', end, { signal: over.signal });
  });
}

/**
 * Runs `work` again `milliseconds` after each run ends, so two never overlap. `work` must not throw. The function that
 * is returned starts the next run without the wait.
 */
export function poll(milliseconds: number, signal: AbortSignal, work: () => Promise<void>): () => void {
  const wakes = new EventTarget();
  let isWanted = false;
  void (async () => {
    while (!signal.aborted) {
      isWanted = false;
      if (!document.hidden) await work();
      if (!isWanted) await pause(milliseconds, signal, wakes);
    }
  })();
  return () => {
    isWanted = true;
    wakes.dispatchEvent(new Event('wake'));
  };
}
