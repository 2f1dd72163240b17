// Real clients against one server, with a password. The programs under programs/ make their own assertions.
import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { Readable } from 'node:stream';
import { text } from 'node:stream/consumers';
import { pipeline } from 'node:stream/promises';
import copyStreams from 'pg-copy-streams';
import Cursor from 'pg-cursor';
import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { startPenstock } from '../support/penstock.mjs';
import { cleanUp, launch, tempFolder } from '../support/processes.mjs';
import { available, findProgram, PYTHON } from '../support/programs.mjs';

const CLIENTS = join(import.meta.dirname, 'programs');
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

// These tools are not run. Each case is the kind of thing that one sends when it connects or looks around.
describe('statements in the manner of', () => {
  test.each([
    [
      'DBeaver',
      `SET application_name = 'browser'; SELECT current_schema(), session_user; SHOW search_path;
       SELECT c.relname, pg_get_partkeydef(c.oid), d.description FROM pg_catalog.pg_class c
       LEFT JOIN pg_catalog.pg_description d ON d.objoid = c.oid AND d.classoid = 'pg_class'::regclass
       WHERE c.oid = 'people'::regclass`,
      [['people', null, 'Customers']],
    ],
    [
      'Metabase',
      `SET SESSION CHARACTERISTICS AS TRANSACTION ISOLATION LEVEL READ UNCOMMITTED; SET SESSION TIMEZONE TO 'UTC';
       SELECT TRUE AS "_" FROM "shop"."orders" WHERE 1 <> 1 LIMIT 0;
       SELECT relname, n_live_tup FROM "pg_catalog"."pg_stat_user_tables"
       WHERE has_any_column_privilege('analyst', relid, 'select')`,
      [['orders', '3']],
    ],
    [
      'Grafana',
      `SELECT current_setting('server_version_num')::int / 100; SELECT 1 FROM pg_extension WHERE extname = 'timescaledb';
       SELECT floor(extract(epoch FROM placed) / 86400) * 86400 AS "time", count(*) FROM shop.orders
       WHERE placed BETWEEN '2024-01-01T00:00:00Z' AND '2024-01-01T23:59:59.999Z' GROUP BY 1`,
      [['1704067200', '2']],
    ],
    [
      'Tableau',
      `CREATE LOCAL TEMPORARY TABLE "#filter" ("id" INTEGER) ON COMMIT PRESERVE ROWS; INSERT INTO "#filter" VALUES (2);
       SELECT name INTO TEMPORARY TABLE "#chosen" FROM people JOIN "#filter" USING (id);
       BEGIN; DECLARE "rows" CURSOR WITH HOLD FOR SELECT * FROM "#chosen"; COMMIT; FETCH 2048 IN "rows"`,
      [['Bo']],
    ],
    [
      'Npgsql',
      `SET SESSION AUTHORIZATION DEFAULT; RESET ALL; CLOSE ALL; UNLISTEN *; SELECT pg_advisory_unlock_all();
       DISCARD SEQUENCES; DISCARD TEMP; SELECT character_set_name FROM INFORMATION_SCHEMA.character_sets;
       SELECT t.oid, t.typelem, p.proname FROM pg_type t JOIN pg_proc p ON p.oid = t.typreceive WHERE typname = '_int4'`,
      [['1007', '23', 'array_recv']],
    ],
    [
      'dbt',
      `BEGIN; CREATE SCHEMA IF NOT EXISTS "models";
       CREATE TABLE "penstock"."models"."names__tmp" AS (SELECT name::text FROM people);
       DROP TABLE IF EXISTS "penstock"."models"."names" CASCADE;
       ALTER TABLE "penstock"."models"."names__tmp" RENAME TO "names";
       SELECT table_name, data_type FROM "penstock".INFORMATION_SCHEMA.columns WHERE table_schema = 'models'`,
      [['names', 'text']],
    ],
    [
      'Superset',
      `SELECT DATE_TRUNC('day', placed) AS placed, SUM(amount) FROM shop.orders
       WHERE placed >= TO_TIMESTAMP('2024-01-02 00:00:00.000000', 'YYYY-MM-DD HH24:MI:SS.US')
       GROUP BY DATE_TRUNC('day', placed)`,
      [['2024-01-02 00:00:00+00', '5.00']],
    ],
  ])('%s', async (_, script, rows) => {
    const client = await server.connect({ password });
    expect(await client.rows(script).finally(() => client.end())).toEqual(rows);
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

// The first two need only Debian's Python, which any of its drivers brings.
for (const [name, ...needs] of [
  ['terminal', 'psql', 'psycopg2'],
  ['odbc', 'isql', 'psqlodbcw.so', 'psycopg2'],
  ['psycopg2', 'psycopg2'],
  ['psycopg', 'psycopg'],
  ['asyncpg', 'asyncpg'],
  ['sqlalchemy', 'sqlalchemy', 'psycopg2'],
])
  test.runIf(available(...needs))(`with_${name}.py`, () => passes(PYTHON, ['-B', '-m', 'unittest', `with_${name}`]));
