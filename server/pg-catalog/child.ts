/** The catalog process: a real Postgres, PGlite, whose files are all in memory. It starts from the build's image. */
import { readFileSync } from 'node:fs';
import { gunzipSync } from 'node:zlib';
import { PGlite } from '@electric-sql/pglite';
import { messageOf } from '../../parser/error.ts';
import { ADMINISTRATOR, DATABASE } from '../../storage/catalog/catalog.ts';
import { IMAGE } from './image.ts';

export interface CatalogRequest {
  /** Scripts that bring the mirror up to date. One that fails does not stop the rest. */
  readonly changes: readonly string[];
  /** Begins the transaction that `messages` run in. */
  readonly preamble: string;
  readonly messages: Uint8Array;
}

export interface CatalogResponse {
  readonly messages?: Uint8Array;
  /** A mirror table that the query read, as if it had rows. */
  readonly misread?: string;
  readonly faults: readonly string[];
}

/** Finds a mirror table that the query read. Reading its rows locks it, while reading its definition does not. */
const MISREAD = `SELECT relname FROM pg_catalog.pg_locks JOIN pg_catalog.pg_class ON oid = relation
  WHERE relation >= 16384 AND relkind IN ('r', 'v', 'm') LIMIT 1`;

async function answer(postgres: PGlite, { changes, preamble, messages }: CatalogRequest): Promise<CatalogResponse> {
  const faults: string[] = [];
  for (const change of changes) await postgres.exec(change).catch((error: unknown) => faults.push(messageOf(error)));
  try {
    await postgres.exec(preamble);
    const answered = Uint8Array.from(await postgres.execProtocolRaw(messages));
    // This check fails only if the query did, and then there are no rows to withhold.
    const locked = await postgres.query<{ relname: string }>(MISREAD).catch(() => undefined);
    return { messages: answered, misread: locked?.rows[0]?.relname, faults };
  } catch (error) {
    return { faults: [...faults, messageOf(error)] };
  } finally {
    await postgres.exec('ROLLBACK');
  }
}

async function main(): Promise<void> {
  const postgres = await PGlite.create({
    // PGlite would unpack the image in small pieces, which takes longer.
    loadDataDir: new Blob([gunzipSync(readFileSync(IMAGE), { chunkSize: 2 ** 20 })], { type: 'application/x-tar' }),
    username: ADMINISTRATOR,
    database: DATABASE,
    // In the mode for upgrades (-b), the OID of each new object can be chosen.
    startParams: [
      ...PGlite.defaultStartParams,
      '-b',
      '-c',
      'shared_buffers=8MB',
      '-c',
      'max_locks_per_transaction=512',
    ],
  });
  process.on('message', (question: CatalogRequest) =>
    answer(postgres, question).then((reply) => process.send?.(reply), fail),
  );
  process.send?.({ faults: [] });
}

function fail(error: unknown): never {
  process.stderr.write(messageOf(error));
  process.exit(1);
}

process.on('disconnect', () => process.exit(0));
main().catch(fail);
