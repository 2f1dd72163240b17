// Follows the README and each page under docs/ from top to bottom, on a server of its own.
//   ```sql     is run. A statement ends with a semicolon at the end of a line.
//   ```output  is what psql shows for the last statement before it, where "..." stands for anything. A SELECT is
//              repeated until it gives that, as pipes and refreshes take a moment. Any error not shown fails the page.
//   ```sh      is not run, except that a here-document given to `cat >` or `kcat -P` is delivered.
//   ```pgsql   is like sql, but is run on PostgreSQL.
//   ```text    holds grammar.
// The folder, broker, PostgreSQL, S3 server and API below stand for the test's own.

import { readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { afterAll, expect, onTestFinished, test } from 'vitest';
import { startApi } from '../support/apis.mjs';
import { startKafka } from '../support/kafka.mjs';
import { LAUNCHER, startPenstock } from '../support/penstock.mjs';
import { cleanUp, launch } from '../support/processes.mjs';
import { available } from '../support/programs.mjs';
import { startPostgres, startS3 } from '../support/services.mjs';

const FOLDER = '/tmp/penstock-files';
const BROKER = '127.0.0.1:9092';
const S3 = /TYPE S3\s+ENDPOINT = '.*?' ACCESS_KEY_ID = '.*?' SECRET_ACCESS_KEY = '.*?'/g;

const POSTGRES = /TYPE POSTGRES\s+HOST = '.*?' PORT = \d+ DATABASE = '.*?' USER = '.*?'/g;
const API = /TYPE \w+\s+BASE_URL = '.*?' API_KEY = '.*?'/g;

const ROOT = join(import.meta.dirname, '../..');
const PAGES = [
  'README.md',
  'CONTRIBUTING.md',
  ...readdirSync(join(ROOT, 'docs'))
    .filter((name) => name.endsWith('.md'))
    .map((name) => `docs/${name}`),
];
const read = (page) => readFileSync(join(ROOT, page), 'utf8');

function blocksOf(page) {
  return [...read(page).matchAll(/^```(\w*)\n(.*?)\n```$/gms)].map(([, language, text]) => ({ language, text }));
}

/** The cells of the Markdown table rows whose first cell starts with `start`. */
function tableRows(text, start = '') {
  const rows = text.split('\n').filter((line) => line.startsWith(`| ${start}`));
  return rows.map((row) => row.split(/(?<!\\)\|/).slice(1, -1));
}

function codeIn(cell) {
  return [...cell.matchAll(/`(.*?)`/g)].map(([, code]) => code.replaceAll('\\|', '|'));
}

/** Drops psql's padding, and the rule under its header. */
function unaligned(text) {
  return text.replace(/^-[-+]*\n/m, '').replace(/ *(\||^|$) */gm, '$1');
}

function patternOf(shown) {
  const parts = unaligned(shown).split('...');
  return new RegExp(`^${parts.map((part) => part.replace(/[\\^$.*+?()[\]{}|]/g, '\\$&')).join('.*')}$`, 's');
}

async function outputOf(client, statement) {
  client.notices.length = 0;
  const lines = await client.text(statement).then(
    ({ fields, rows }) =>
      fields.length > 0 ? [fields.map((field) => field.name), ...rows].map((row) => row.join('|')) : [],
    ({ message, hint }) => [`ERROR:  ${message}`, ...(hint ? [`HINT:  ${hint}`] : [])],
  );
  return unaligned([...client.notices.map((notice) => `${notice.severity}:  ${notice.message}`), ...lines].join('\n'));
}

async function runSql(client, script, shown) {
  const statements = script.split(/(?<=;)\n+/);
  const last = shown === undefined ? undefined : statements.pop();
  for (const statement of statements) expect(await outputOf(client, statement), statement).not.toMatch(/^ERROR:/m);
  if (last?.startsWith('SELECT'))
    await expect.poll(() => outputOf(client, last), { timeout: 30_000, message: last }).toMatch(patternOf(shown));
  else if (last) expect(await outputOf(client, last), last).toMatch(patternOf(shown));
}

async function deliver(script, folder, kafka) {
  const [, command, contents] = /^(.*) <<'EOF'\n(.*)\nEOF$/s.exec(script) ?? [];
  if (command?.startsWith(`cat > ${FOLDER}/`)) folder.put(command.split(FOLDER)[1], `${contents}\n`);
  else if (command?.startsWith('kcat -P')) await kafka.send(/-t (\S+)/.exec(command)[1], messagesIn(contents, command));
}

/** With `-K '|' -Z`, a line starts with its key, and one that has no more is a tombstone. */
function messagesIn(contents, command) {
  return contents.split('\n').map((line) => {
    const [, key, value] = (command.includes("-K '|' -Z") && /^(.*?)\|(.*)$/.exec(line)) || [];
    return key ? { key, value: value || null } : { value: line };
  });
}

afterAll(cleanUp);

for (const page of PAGES) {
  const blocks = blocksOf(page);
  const sql = blocks.flatMap(({ language, text }) => (language === 'sql' ? [text] : [])).join('\n');
  if (!sql) continue;
  const [usesKafka, usesS3, usesPostgres] = [sql.includes(BROKER), sql.search(S3) >= 0, sql.search(POSTGRES) >= 0];
  const programs = [usesKafka && 'kafka', usesS3 && 'minio', usesPostgres && 'initdb'].filter(Boolean);

  test.runIf(available(...programs))(page, async () => {
    const [server, kafka, s3, postgres] = await Promise.all([
      startPenstock(),
      usesKafka ? startKafka() : undefined,
      usesS3 ? startS3() : undefined,
      usesPostgres ? startPostgres('wal_level=logical') : undefined,
    ]);
    onTestFinished(() => Promise.all([server.child.stop(), kafka?.stop(), s3?.stop(), postgres?.stop()]));
    const api = sql.search(API) >= 0 ? await startApi() : undefined;
    const [clients, folder] = [
      { sql: await server.connect(), pgsql: await postgres?.connect() },
      server.folder('files'),
    ];
    for (const [i, { language, text }] of blocks.entries()) {
      if (language === 'sh') await deliver(text, folder, kafka);
      if (!Object.hasOwn(clients, language)) continue;
      const script = text
        .replaceAll(FOLDER, folder.path)
        .replaceAll(BROKER, kafka?.address)
        .replace(S3, s3?.connection)
        .replace(POSTGRES, postgres?.connection())
        .replace(API, api?.connection);
      await runSql(clients[language], script, blocks[i + 1]?.language === 'output' ? blocks[i + 1].text : undefined);
    }
  });
}

test('the system views have the columns listed', async () => {
  const client = await (await startPenstock()).connect();
  const views = tableRows(read('docs/sql.md'), '`sys.');
  expect(views).not.toEqual([]);
  for (const [view, , columns] of views) {
    const common = view.includes('†') ? ['creator', 'created_time', 'last_modified_time', 'comment'] : [];
    const { fields } = await client.query(`SELECT * FROM ${codeIn(view)[0]}`);
    expect([view, ...codeIn(columns), ...common]).toEqual([view, ...fields.map((field) => field.name)]);
  }
});

test('the differences from Postgres are as listed', async () => {
  const client = await (await startPenstock()).connect();
  const cases = tableRows(read('docs/postgres.md').split('\n## ')[1]).slice(2);
  expect(cases).not.toEqual([]);
  for (const [, example, value] of cases)
    expect((await client.value(`SELECT ${codeIn(example)[0]}`)) ?? 'NULL', example).toBe(codeIn(value)[0]);
});

test('every flag is listed with its variable', async () => {
  const help = launch(process.execPath, [LAUNCHER, 'serve', '--help']);
  await help.exited;
  const listed = tableRows(read('docs/server.md'), '`--').flatMap(([flag, variable]) => [
    codeIn(flag)[0].split(' ')[0],
    ...codeIn(variable),
  ]);
  expect(listed).toEqual(help.output.match(/(?<=^ {2})--[\w-]+|(?<=env:\s+)\w+/gm));
});
