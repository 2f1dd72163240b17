// pyiceberg as an outside reader, and the check that it gets what SELECT gets.
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { createInterface } from 'node:readline';
import { fileURLToPath } from 'node:url';
import { expect } from 'vitest';
import { launch, tempFolder } from './processes.mjs';
import { findProgram } from './programs.mjs';

const SCRIPT = fileURLToPath(new URL('../clients/programs/with_pyiceberg.py', import.meta.url));
const sorted = (rows) => rows.map((row) => JSON.stringify(row)).sort();

/** `settings` are added to those of every catalog that it opens. */
export function startPyiceberg(settings = {}, env = {}) {
  const child = launch(findProgram('pyiceberg'), [SCRIPT], { stdio: 'pipe', env });
  const lines = createInterface(child.process.stdout)[Symbol.asyncIterator]();
  const out = join(tempFolder(), 'rows.parquet');
  let files = 0;

  async function ask(server, { catalog, ...request } = {}) {
    const all = { catalog: { uri: `${server.http}/iceberg`, ...settings, ...catalog }, ...request };
    child.process.stdin.write(`${JSON.stringify(all)}\n`);
    const answer = JSON.parse((await lines.next()).value ?? JSON.stringify({ error: child.output }));
    if (answer.error) throw new Error(answer.error);
    return answer;
  }

  /** The rows come back through a volume, so that both sides are printed alike. */
  async function stage(server, db, table, request) {
    const answer = await ask(server, { table: table.includes('.') ? table : `public.${table}`, out, ...request });
    const [folder, file] = [server.folder('read'), `${++files}.parquet`];
    folder.put(file, readFileSync(out));
    await db.query(`CREATE EXTERNAL VOLUME IF NOT EXISTS public.read LOCATION '${folder.url}'`);
    return { answer, query: `SELECT * FROM VOLUME public.read USING PARQUET FILES ('${file}')` };
  }

  async function read(server, db, table, request) {
    const { answer, query } = await stage(server, db, table, request);
    return { ...answer, rows: await db.rows(query) };
  }

  return {
    ask,
    stage,
    read,
    stop: () => child.stop(),
    async agrees(server, db, table, { query = `SELECT * FROM ${table}`, ...request } = {}) {
      const answer = await read(server, db, table, request);
      expect(sorted(answer.rows)).toEqual(sorted(await db.rows(query)));
      return answer;
    },
  };
}
