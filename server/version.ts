import { createRequire } from 'node:module';

export const VERSION: string = createRequire(import.meta.url)('#package').version;

/** The release of Postgres whose behaviour clients should assume. */
export const POSTGRES_VERSION = '15.0';

export const VERSION_TEXT = `PostgreSQL ${POSTGRES_VERSION} (Penstock ${VERSION})`;
