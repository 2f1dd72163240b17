/** Notices a PostgreSQL that hangs with its connections open. The work goes on until the caller closes its connection. */
import { setTimeout as sleep } from 'node:timers/promises';
import { SqlError } from '../../../../parser/error.ts';
import type { Endpoint } from '../../../../storage/catalog/objects.ts';
import type { Connectors } from '../../../../storage/connectors/connectors.ts';

const SILENCE_MS = 10_000;

/** Runs `check` every SILENCE_MS for as long as `work` lasts, and fails if it does. */
function watched<T>(work: Promise<T>, check: (ended: AbortSignal) => Promise<void>): Promise<T> {
  const ended = new AbortController();
  const watch = async (): Promise<never> => {
    for (;;) {
      await sleep(SILENCE_MS, undefined, { signal: ended.signal });
      await check(ended.signal);
    }
  };
  return Promise.race([work, watch()]).finally(() => ended.abort());
}

/** For a request that takes a healthy server no time. */
export function promptly<T>(work: Promise<T>): Promise<T> {
  return watched(work, async () => {
    throw new SqlError('connection_failure', `PostgreSQL has not answered for ${SILENCE_MS / 1000} seconds`);
  });
}

/** A large batch can take any time, so only a second connection tells a busy server from one that hangs. */
export function whileAlive<T>(work: Promise<T>, connectors: Connectors, endpoint: Endpoint): Promise<T> {
  return watched(work, async (signal) => {
    try {
      (await connectors.postgres(endpoint, { signal })).close();
    } catch (error) {
      const { PostgresError } = await import('../../../../storage/connectors/postgres/client.ts');
      // A refusal, as for too many connections, is an answer too.
      if (!(error instanceof PostgresError)) throw error;
    }
  });
}
