/** A sample pipeline that keeps moving: generated files, a pipe, two dynamic tables and a stream. */

import { randomInt, randomUUID } from 'node:crypto';
import { mkdir, readFile, rename, utimes, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import type { Logger } from 'pino';
import { parseScript } from '../parser/parse.ts';
import { quoteText } from '../parser/quote.ts';
import type { Statement } from '../parser/tree/statement.ts';
import { ADMINISTRATOR } from '../storage/catalog/catalog.ts';
import { SETTLE_MS, volumesPath } from '../storage/connectors/files/folder.ts';
import type { Server } from './server.ts';

const FILE_EVERY_MS = 1000;
const EVENT_TYPES = ['view', 'view', 'view', 'view', 'click', 'click', 'cart', 'purchase'];
const PAGES = ['/', '/search', '/pumps', '/valves', '/turbines', '/checkout'];

export const DEMO_QUERIES = [
  'SELECT * FROM demo.per_minute ORDER BY minute DESC, event_type LIMIT 8;',
  'SELECT * FROM demo.totals;',
  'SELECT * FROM demo.totals_changes;',
  'SHOW DYNAMIC TABLE REFRESH HISTORY LIMIT 3;',
];

function event(): string {
  const type = EVENT_TYPES[randomInt(EVENT_TYPES.length)];
  const amount = type === 'purchase' ? randomInt(500, 20_000) / 100 : null;
  return JSON.stringify({
    event_id: randomUUID(),
    user_id: randomInt(1, 500),
    event_type: type,
    page: PAGES[randomInt(PAGES.length)],
    amount,
    ts: new Date(),
  });
}

/** The file is complete before it gets its name, and is dated so that the pipe need not wait to see that. */
async function writeEvents(folder: string): Promise<void> {
  const path = join(folder, `events-${Date.now()}.json`);
  const settled = new Date(Date.now() - SETTLE_MS);
  await writeFile(`${path}.part`, Array.from({ length: randomInt(20, 80) }, event).join('\n'));
  await utimes(`${path}.part`, settled, settled);
  await rename(`${path}.part`, path);
}

/** Creates whatever of the sample is missing and starts feeding it. Returns the function that stops the feed. */
export async function startDemo(server: Server, log: Logger): Promise<() => void> {
  const folder = join(volumesPath(server.dataDir), 'demo');
  await mkdir(folder, { recursive: true });
  const script = await readFile(new URL(import.meta.resolve('#examples/demo.sql')), 'utf8');
  const session = server.openSession({ login: ADMINISTRATOR });
  for (const statement of (await parseScript(script.replace(':folder', () => quoteText(`file://${folder}`))))
    .statements) {
    await session.execute(statement as Statement, [], new AbortController().signal);
  }
  await writeEvents(folder);
  const timer = setInterval(
    () => writeEvents(folder).catch((error: unknown) => log.warn({ err: error }, 'could not write a sample file')),
    FILE_EVERY_MS,
  );
  return () => clearInterval(timer);
}
