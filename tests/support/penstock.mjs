// A real server in a child process, and clients of it.
import { execFile } from 'node:child_process';
import { mkdirSync, renameSync, utimesSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { fileURLToPath } from 'node:url';
import pg from 'pg';
import { launch, tempFolder } from './processes.mjs';
import { findProgram } from './programs.mjs';

export const LAUNCHER = fileURLToPath(new URL('../../server/penstock.cjs', import.meta.url));
const AS_TEXT = { getTypeParser: () => (text) => text };

/** A node-postgres client. `rows` and `value` give Postgres's text, unconverted. */
export async function connect(port, options = {}) {
  const client = new pg.Client({ host: '127.0.0.1', port, user: 'penstock', database: 'penstock', ...options });
  client.notices = [];
  client.on('notice', (notice) => client.notices.push(notice)).on('error', (error) => (client.lastError ??= error));
  client.text = (text, values, more) => client.query({ text, values, rowMode: 'array', types: AS_TEXT, ...more });
  client.rows = async (text, values) => [await client.text(text, values)].flat().at(-1).rows;
  client.value = async (text, values) => (await client.rows(text, values))[0]?.[0];
  client.failure = (text, values) =>
    client.query(text, values).then(
      () => Promise.reject(new Error(`expected to fail: ${text}`)),
      (error) => error,
    );
  await client.connect();
  return client;
}

/** A query's rows as text, in an order that does not depend on the server. */
export async function sortedRows(client, query) {
  return (await client.rows(query)).map((row) => JSON.stringify(row)).sort();
}

/** Does not wait for the server to be ready. */
export function launchPenstock({ dataDir, args = [], env = {}, launcher = LAUNCHER }) {
  return launch(process.execPath, [launcher, 'serve', '--data-dir', dataDir, '--port', '0', ...args], { env });
}

export async function startPenstock({ dataDir = tempFolder(), args = [], env = {}, launcher } = {}) {
  const child = launchPenstock({ dataDir, args, env, launcher });
  const port = Number((await child.prints(/psql -h \S+ -p (\d+)/))[1]);
  return {
    child,
    dataDir,
    port,
    http: (await child.prints(/"http":"(.*?)"/))[1],
    connect: (options) => connect(port, options),
    async restart(signal = 'SIGTERM') {
      await child.stop(signal);
      return startPenstock({ dataDir, args, env, launcher });
    },
    /** A folder that a volume may read, and a way to put a finished file in it. */
    folder(name) {
      const path = join(dataDir, 'volumes', name);
      mkdirSync(path, { recursive: true });
      const put = (file, contents) => {
        const [draft, past] = [join(dataDir, 'draft'), new Date(Date.now() - 10_000)];
        mkdirSync(dirname(join(path, file)), { recursive: true });
        writeFileSync(draft, contents);
        utimesSync(draft, past, past);
        renameSync(draft, join(path, file));
      };
      return { path, url: `file://${path}`, put };
    },
    /** Types a script into psql, and gives what it printed. */
    psql(script, variables) {
      const args = [
        '-X',
        '-At',
        '-v',
        'ON_ERROR_STOP=1',
        '-h',
        '127.0.0.1',
        '-p',
        String(port),
        '-U',
        'penstock',
        'penstock',
      ];
      return new Promise((resolve, reject) => {
        const psql = execFile(
          findProgram('psql'),
          args,
          { env: { ...process.env, ...variables } },
          (error, stdout, stderr) => (error ? reject(new Error(stderr)) : resolve(stdout.trim())),
        );
        psql.stdin.end(script);
      });
    },
  };
}
