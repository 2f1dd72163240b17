// Runs each file in scripts/ on a server of its own. A statement ends with a semicolon at the end of a line, and the
// lines after it that start with "--|" are what it must give. RECORD=1 writes them instead.
import { readdirSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { afterAll, expect, test } from 'vitest';
import { startPenstock } from '../support/penstock.mjs';
import { cleanUp } from '../support/processes.mjs';

const FOLDER = join(import.meta.dirname, 'scripts');

async function outputOf(client, text, queryMode) {
  const lines = [];
  try {
    const { command, rowCount, fields, rows } = await client.text(text, undefined, { queryMode });
    if (fields.length > 0)
      lines.push(
        ...[fields.map((field) => field.name), ...rows].map((row) => row.map((cell) => cell ?? 'NULL').join(' | ')),
      );
    else if (rowCount !== null) lines.push(`${command} ${rowCount}`);
  } catch (error) {
    const near = error.position ? ` at "${text.slice(error.position - 1).match(/^\S*/)[0]}"` : '';
    lines.push(`ERROR ${error.code}${near}: ${error.message}`);
    if (error.hint) lines.push(`HINT: ${error.hint}`);
    if (error.detail && error.code !== '42883') lines.push(`DETAIL: ${error.detail}`);
  }
  const notices = client.notices.splice(0).map((notice) => `${notice.severity}: ${notice.message}`);
  return [...notices, ...lines].flatMap((line) => line.split('\n')).map((line) => `--| ${line}`.trimEnd());
}

async function run(script, queryMode) {
  const server = await startPenstock();
  const client = await server.connect();
  const transcript = [];
  let statement = [];
  for (const line of script.split('\n').filter((each) => !each.startsWith('--|'))) {
    transcript.push(line);
    if (!line.startsWith('--')) statement.push(line);
    if (line.startsWith('--') || !line.endsWith(';')) continue;
    transcript.push(...(await outputOf(client, statement.join('\n'), queryMode)));
    statement = [];
  }
  await server.child.stop();
  return transcript.join('\n');
}

afterAll(cleanUp);

for (const name of readdirSync(FOLDER)) {
  test.for(['simple', 'extended'])(`${name}, by the %s protocol`, async (queryMode) => {
    const path = join(FOLDER, name);
    const transcript = await run(readFileSync(path, 'utf8'), queryMode);
    if (process.env.RECORD && queryMode === 'simple') writeFileSync(path, transcript);
    expect(transcript).toBe(readFileSync(path, 'utf8'));
  });
}
