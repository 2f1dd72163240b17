// Sends each file in parity/ to a real PostgreSQL and to Penstock, on one connection to each, and compares the answers.
// A statement ends with a semicolon at the end of a line. A known difference is marked on the line above it:
//   -- differs in types, rows: the reason
// The statement must then differ in exactly those aspects, so a mark cannot outlive its cause or hide another one.
import { readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { isDeepStrictEqual } from 'node:util';
import { afterAll, beforeAll, expect, test } from 'vitest';
import { startPenstock } from '../support/penstock.mjs';
import { cleanUp } from '../support/processes.mjs';
import { startPostgres } from '../support/services.mjs';

const FOLDER = join(import.meta.dirname, 'parity');
const ASPECTS = ['names', 'types', 'rows', 'tag'] as const;

type Server = Pick<Awaited<ReturnType<typeof startPenstock>>, 'connect'>;
type Client = Awaited<ReturnType<Server['connect']>>;
type Answer = Partial<Record<(typeof ASPECTS)[number] | 'error' | 'message', unknown>>;

interface Case {
  readonly sql: string;
  readonly line: number;
  readonly differs: readonly string[];
}

function casesIn(script: string): Case[] {
  const cases: Case[] = [];
  let lines: string[] = [];
  let differs: string[] = [];
  for (const [index, line] of script.split('\n').entries()) {
    differs = /^-- differs in ([a-z, ]+): \S/.exec(line)?.[1]?.split(', ') ?? differs;
    if (!line || line.startsWith('--')) continue;
    lines.push(line);
    if (!line.endsWith(';')) continue;
    cases.push({ sql: lines.join('\n'), line: index + 2 - lines.length, differs });
    [lines, differs] = [[], []];
  }
  expect(lines, 'text after the last semicolon').toEqual([]);
  return cases;
}

async function answerOf(client: Client, sql: string): Promise<Answer> {
  try {
    const { command, rowCount, fields, rows } = await client.text(sql);
    return {
      names: fields.map((field: { name: string }) => field.name),
      types: fields.map((field: { dataTypeID: number }) => field.dataTypeID),
      rows,
      tag: [command, rowCount],
    };
  } catch (error) {
    const { code, message } = error as { code?: string; message: string };
    if (!code) throw error;
    return { error: code, message };
  }
}

function differences(ours: Answer, theirs: Answer): string[] {
  if (ours.error !== theirs.error) return ['error'];
  return ASPECTS.filter((aspect) => !isDeepStrictEqual(ours[aspect], theirs[aspect]));
}

function shown(answer: Answer, aspects: readonly string[]): string {
  if (answer.error) return `${answer.error} ${answer.message}`;
  const wanted = ASPECTS.filter((aspect) => aspects.includes(aspect));
  return JSON.stringify(wanted.length > 0 ? wanted.map((aspect) => answer[aspect]) : answer.rows);
}

let postgres: Server;
let penstock: Server;

beforeAll(async () => {
  [postgres, penstock] = await Promise.all([startPostgres(), startPenstock()]);
});
afterAll(cleanUp);

test.for(readdirSync(FOLDER))('%s', async (name) => {
  const clients = await Promise.all([penstock.connect(), postgres.connect()]);
  const schema = `"parity ${name}"`;
  for (const client of clients) await client.query(`CREATE SCHEMA ${schema}; SET search_path = ${schema}`);
  const faults: string[] = [];
  for (const { sql, line, differs } of casesIn(readFileSync(join(FOLDER, name), 'utf8'))) {
    const [ours, theirs] = await Promise.all([answerOf(clients[0], sql), answerOf(clients[1], sql)]);
    const found = differences(ours, theirs);
    if (isDeepStrictEqual(found.toSorted(), differs.toSorted())) continue;
    faults.push(
      `${name}:${line} differs in [${found}], marked [${differs}]: ${sql}`,
      `  Penstock: ${shown(ours, found)}`,
      `  Postgres: ${shown(theirs, found)}`,
    );
  }
  await Promise.all(clients.map((client) => client.end()));
  if (faults.length > 0) expect.fail(faults.join('\n'));
});
