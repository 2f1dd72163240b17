// Real clients against one server, with a password. The programs under clients/ make their own assertions.
import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { Readable } from 'node:stream';
import { text } from 'node:stream/consumers';
import { pipeline } from 'node:stream/promises';
import copyStreams from 'pg-copy-streams';
import Cursor from 'pg-cursor';
import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { startPenstock } from './support/penstock.mjs';
import { cleanUp, launch, tempFolder } from './support/processes.mjs';
import { available, findProgram, PYTHON } from './support/programs.mjs';

const CLIENTS = join(import.meta.dirname, 'clients');
const password = 'open sesame';

let server;
let db;
let env;
beforeAll(async () => {
  server = await startPenstock({ env: { PENSTOCK_PASSWORD: password } });
  db = await server.connect({ password });
  await db.query(readFileSync(join(CLIENTS, 'shop.sql'), 'utf8'));
  await db.query('REFRESH DYNAMIC TABLE shop.totals');
  env = {
    PGHOST: '127.0.0.1',
    PGPORT: String(server.port),
    PGUSER: 'penstock',
    PGDATABASE: 'penstock',
    PGPASSWORD: password,
    PSQL: findProgram('psql'),
    ODBC_DRIVER: findProgram('psqlodbcw.so'),
  };
});
afterAll(cleanUp);

async function passes(command, args) {
  const child = launch(command, args, { cwd: CLIENTS, env });
  expect(await child.exited, child.output).toBe(0);
  expect(child.output).toMatch(/^Ran [1-9]\d* tests/m);
}

describe.runIf(available('psql'))('psql', () => {
  const psql = (script) => server.psql(script, env);

  test.each([
    ['\\d', 'public|headcount|materialized view|penstock\npublic|numbers|table|penstock\npublic|people|table|penstock'],
    ['\\dt shop.*', 'shop|orders|table|penstock\nshop|totals|table|penstock'],
    ['\\dv shop.*', 'shop|large|view|penstock'],
    ['\\dm', 'public|headcount|materialized view|penstock'],
    ['\\di shop.*', 'shop|orders_pkey|index|penstock|orders'],
    ['\\dn', 'public|penstock\nshop|penstock'],
    ['\\du analyst', 'analyst|Cannot login|{}'],
    ['\\df', ''],
    ['\\df upper', /^pg_catalog\|upper\|text\|text\|func$/m],
    ['\\l', /^penstock\|penstock\|UTF8\|/],
    ['\\dp shop.orders', /^analyst=r\/penstock/m],
    ['\\dt+ people', /\|[1-9]\d* (bytes|kB)\|Customers$/],
    ['\\sv shop.large', /amount > 100/],
    ['SELECT id, balance FROM people \\gdesc', 'id|integer\nbalance|numeric(10,2)'],
  ])('%s', async (command, shown) => {
    expect(await psql(command)).toEqual(typeof shown === 'string' ? shown : expect.stringMatching(shown));
  });

  test('\\d+ shows columns, defaults and keys', async () => {
    const shown = await psql('\\t off\n\\d+ people');
    expect(shown).toContain('name|character varying(40)||not null|');
    expect(shown).toContain('balance|numeric(10,2)|||0|');
    expect(await psql('\\t off\n\\a\n\\d+ people')).toContain('"people_pkey" PRIMARY KEY, btree (id)');
  });

  test('\\copy goes both ways', async () => {
    const [from, to] = ['from', 'to'].map((name) => join(tempFolder(), name));
    for (const [options, data] of [
      ['', '1\t\\N\n2\ta\\tb\\\\N\\n\n3\t\n'],
      ['CSV HEADER', 'id,v\n1,\n2,"a,""b""\nc"\n3,""\n'],
    ]) {
      writeFileSync(from, data);
      const shown = await psql(`CREATE TEMP TABLE t (id int, v text);
        \\copy t FROM '${from}' ${options}
        \\copy (SELECT * FROM t ORDER BY id) TO '${to}' ${options}
        SELECT id FROM t WHERE v IS NULL`);
      expect([shown, readFileSync(to, 'utf8')]).toEqual(['CREATE TABLE\nCOPY 3\nCOPY 3\n1', data]);
    }
  });
});

describe('node-postgres', () => {
  test('pg-cursor reads in pages, and can stop early', async () => {
    const cursor = db.query(new Cursor('SELECT n FROM numbers WHERE n >= $1 ORDER BY n', [10], { rowMode: 'array' }));
    expect(await cursor.read(2)).toEqual([[10], [11]]);
    expect((await cursor.read(3000)).at(-1)).toEqual([3011]);
    await cursor.close();
    const short = db.query(new Cursor('SELECT name FROM people ORDER BY id'));
    expect([await short.read(5), await short.read(5)]).toEqual([[{ name: 'Ada' }, { name: 'Bo' }], []]);
  });

  test('pg-copy-streams may split a row anywhere', async () => {
    const data = '1\té🌊\\t\\\\\\n\n2\t\\N\n3\t\\\\N\n4\t\n';
    await db.query('CREATE TEMP TABLE copied (id int, v text)');
    const sink = db.query(copyStreams.from('COPY copied FROM STDIN'));
    await pipeline(Readable.from([...Buffer.from(data)].map((byte) => Buffer.of(byte))), sink);
    expect(sink.rowCount).toBe(4);
    expect((await db.rows('SELECT v FROM copied ORDER BY id')).flat()).toEqual(['é🌊\t\\\n', null, '\\N', '']);
    expect(await text(db.query(copyStreams.to('COPY (SELECT * FROM copied ORDER BY id) TO STDOUT')))).toBe(data);
  });
});

test.runIf(available('javac', 'postgresql.jar'))('pgjdbc', () =>
  passes(findProgram('java'), [
    '-XX:TieredStopAtLevel=1',
    '-Duser.timezone=America/New_York',
    '-Dfile.encoding=UTF-8',
    '-cp',
    findProgram('postgresql.jar'),
    'WithJdbc.java',
  ]),
);

for (const [name, ...needs] of [
  ['terminal', 'psql', 'psycopg2'],
  ['odbc', 'isql', 'psqlodbcw.so', 'psycopg2'],
  ['psycopg2', 'psycopg2'],
  ['psycopg', 'psycopg'],
  ['asyncpg', 'asyncpg'],
  ['sqlalchemy', 'sqlalchemy', 'psycopg2'],
])
  test.runIf(available(...needs))(`with_${name}.py`, () => passes(PYTHON, ['-B', '-m', 'unittest', `with_${name}`]));
