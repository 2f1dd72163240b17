// Views that mask values or hide rows, and the functions that tell them who is asking.
import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { startPenstock } from '../support/penstock.mjs';
import { cleanUp } from '../support/processes.mjs';

let server;
let admin;
let ann;
let bob;

const codeOf = async (client, sql) => (await client.failure(sql)).code;

beforeAll(async () => {
  server = await startPenstock();
  admin = await server.connect();
  await admin.query(`CREATE ROLE pii; CREATE ROLE staff IN ROLE pii; CREATE USER ann IN ROLE staff; CREATE USER bob;
    CREATE TABLE people (id int, tenant text, email text, n text);
    INSERT INTO people VALUES (1, 'ann', 'a@x', '1'), (2, 'bob', 'b@x', '2'), (3, 'cy', 'classified', 'classified');
    CREATE TABLE teams (name text); INSERT INTO teams VALUES ('pii'), ('bob'); GRANT SELECT ON teams TO PUBLIC;
    CREATE VIEW masked AS SELECT id, CASE WHEN pg_has_role(current_user, 'pii', 'member') THEN email ELSE '***' END AS email FROM people;
    CREATE VIEW outer_masked AS SELECT * FROM masked;
    CREATE VIEW mine AS SELECT * FROM people WHERE upper(reverse(tenant)) = upper(reverse(current_user));
    CREATE VIEW outer_mine AS SELECT id, n FROM mine;
    CREATE VIEW joined AS SELECT p.* FROM people p JOIN teams t ON t.name = p.tenant;
    CREATE VIEW teamed AS SELECT * FROM people WHERE tenant IN (SELECT name FROM teams);
    CREATE VIEW of_tenant AS SELECT id FROM people WHERE tenant = current_setting('app.tenant');
    CREATE VIEW who AS SELECT current_user AS a, session_user AS b, current_role AS c, user AS d;
    CREATE VIEW may AS SELECT has_table_privilege('people', 'select') AS reads, has_schema_privilege('public', 'create') AS makes;
    GRANT SELECT ON masked, outer_masked, mine, outer_mine, joined, teamed, of_tenant, who, may TO PUBLIC`);
  [ann, bob] = await Promise.all(['ann', 'bob'].map((user) => server.connect({ user })));
});
afterAll(cleanUp);

describe('a view answers for the querying session', () => {
  test.for(['masked', 'outer_masked'])('%s shows a value only to members', async (view) => {
    const sql = `SELECT email FROM ${view} WHERE id = 1`;
    // The second round takes the shortcut for small queries.
    for (let round = 0; round < 2; round++)
      expect([await ann.value(sql), await bob.value(sql), await admin.value(sql)]).toEqual(['a@x', '***', 'a@x']);
  });

  test('a prepared statement follows SET ROLE, membership and settings', async () => {
    const db = await server.connect();
    const run = async (name, text) => (await db.text(text, [], { name })).rows.flat();
    const email = () => run('email', 'SELECT email FROM masked WHERE id = 1');
    await db.query('CREATE ROLE temp_worker IN ROLE pii; SET ROLE temp_worker');
    expect(await email()).toEqual(['a@x']);
    await admin.query('REVOKE pii FROM temp_worker');
    expect(await email()).toEqual(['***']);
    expect(await db.rows('SELECT * FROM who')).toEqual([['temp_worker', 'penstock', 'temp_worker', 'temp_worker']]);
    for (const [tenant, id] of [
      ['ann', '1'],
      ['bob', '2'],
    ]) {
      await db.query("SELECT set_config('app.tenant', $1, false)", [tenant]);
      expect(await run('ids', 'SELECT id FROM of_tenant')).toEqual([id]);
    }
    expect(await db.rows("BEGIN; SET LOCAL app.tenant = 'cy'; SELECT id FROM of_tenant")).toEqual([['3']]);
    expect(await db.rows('COMMIT; SELECT id FROM of_tenant')).toEqual([['2']]);
  });

  test('a message that fails takes back its role and its settings', async () => {
    const db = await server.connect();
    await db.query("SET app.tenant = 'ann'");
    expect(await codeOf(db, "SET ROLE bob; SET app.tenant = 'bob'; SELECT 1 / 0; RESET ROLE")).toBe('22012');
    expect(await db.rows('SELECT current_user, id FROM of_tenant')).toEqual([['penstock', '1']]);
    await db.query("SET app.tenant = 'bob'; SELECT 1");
    expect(await codeOf(db, 'SELECT 1 / 0')).toBe('22012');
    expect(await db.value('SELECT id FROM of_tenant')).toBe('2');
  });

  test('a local setting holds for the rest of its own statement', async () => {
    const db = await server.connect();
    await db.query("SET app.tenant = 'ann'");
    const sql = "WITH s AS (SELECT set_config('app.tenant', 'bob', true)) SELECT id FROM s, of_tenant";
    expect([await db.value(sql), await db.value('SELECT id FROM of_tenant')]).toEqual(['2', '1']);
  });

  test('a setting that was never set is an error, or NULL if that is asked for', async () => {
    expect(await codeOf(ann, 'SELECT * FROM of_tenant')).toBe('42704');
    expect(await ann.value("SELECT current_setting('app.tenant', true)")).toBeNull();
  });

  test("privileges are the reader's, and not the owner's", async () => {
    expect([await bob.rows('SELECT * FROM may'), await admin.rows('SELECT * FROM may')]).toEqual([
      [['f', 'f']],
      [['t', 't']],
    ]);
  });

  test('a role can come from a column', async () => {
    const sql = "SELECT name FROM teams WHERE pg_has_role(name, 'member')";
    expect([await ann.rows(sql), await bob.rows(sql)]).toEqual([[['pii']], [['bob']]]);
    expect(await codeOf(admin, "SELECT pg_has_role(tenant, 'member') FROM people")).toBe('42704');
  });

  test.for([
    ["pg_has_role('nobody', 'pii', 'member')", '42704'],
    ["pg_has_role('nobody', 'usage')", '42704'],
    ["pg_has_role('pii', 'owner')", '22023'],
    ["has_table_privilege('nobody', 'people', 'select')", '42704'],
    ["has_table_privilege('nothing', 'select')", '42P01'],
    ["has_column_privilege('people', 'nothing', 'select')", '42703'],
    ["has_schema_privilege('nothing', 'usage')", '3F000'],
    ["has_database_privilege('nothing', 'connect')", '3D000'],
    ["has_function_privilege('nothing()', 'execute')", '42883'],
  ])('%s is an error', async ([call, code]) => {
    expect(await codeOf(admin, `SELECT ${call}`)).toBe(code);
    await admin.query(`CREATE OR REPLACE VIEW asking AS SELECT ${call} AS answer FROM people`);
    expect(await codeOf(admin, 'SELECT * FROM asking')).toBe(code);
  });
});

test('a function of the session gives the true answer or none', async () => {
  expect(
    await bob.rows('SELECT inet_client_addr(), inet_client_port(), inet_server_addr(), inet_server_port()'),
  ).toEqual([['127.0.0.1', String(bob.connection.stream.localPort), '127.0.0.1', String(server.port)]]);
  for (const call of [
    'inet_client_addr()',
    'txid_current()',
    'pg_table_is_visible(1)',
    'obj_description(1)',
    "has_sequence_privilege('s', 'usage')",
  ])
    expect(await codeOf(admin, `CREATE VIEW standing_in AS SELECT ${call} AS answer FROM people`)).toBe('0A000');
  for (const sql of [
    'SELECT "user"',
    'SELECT "current_user" FROM teams',
    'SELECT 1 FROM teams WHERE "current_schema" = name',
  ])
    expect(await codeOf(bob, sql)).toBe('42703');
  expect(await bob.rows('SELECT "user" FROM (SELECT 1 AS "user") s UNION SELECT 2 ORDER BY "user"')).toEqual([
    ['1'],
    ['2'],
  ]);
});

test('set_config changes nothing from a place that may not be evaluated', async () => {
  const call = "set_config('app.unset', 'x', false)";
  for (const sql of [
    `SELECT ${call} FROM teams WHERE false`,
    `SELECT CASE WHEN false THEN ${call} END`,
    `SELECT coalesce('a', ${call})`,
  ])
    expect(await codeOf(bob, sql)).toBe('0A000');
  expect(await bob.value("SELECT current_setting('app.unset', true)")).toBeNull();
});

test.for([
  'SELECT * FROM outer_masked',
  'SELECT * FROM outer_mine',
  'SELECT * FROM of_tenant',
  'SELECT id, session_user AS u FROM people',
  "SELECT id FROM people WHERE has_table_privilege('people', 'select')",
])('a dynamic table refuses %s', async (query) => {
  expect(await admin.failure(`CREATE DYNAMIC TABLE refused AS ${query}`)).toMatchObject({
    code: '0A000',
    message: expect.stringContaining('in a dynamic table'),
  });
});

describe.for(['mine', 'outer_mine', 'joined', 'teamed'])(
  "a reader's expression never meets a row that %s hides",
  (v) => {
    beforeAll(() => bob.query('CREATE TEMP TABLE IF NOT EXISTS own AS SELECT 2 AS k'));

    test.for([
      `SELECT id FROM ${v} WHERE n::int = 2`,
      `SELECT n::int FROM ${v}`,
      `SELECT sum(n::int) FROM ${v} WHERE id > 0`,
      `SELECT id FROM ${v} WHERE 1 / (id - 3) < 5`,
      `SELECT id FROM ${v} ORDER BY n::int LIMIT 1`,
      `SELECT id FROM (SELECT id, n::int AS k FROM ${v}) s WHERE k = 2`,
      `WITH s AS (SELECT * FROM ${v}) SELECT id FROM s WHERE n::int = 2`,
      `SELECT n FROM ${v} GROUP BY n HAVING n::int = 2`,
      `SELECT id FROM ${v} JOIN own ON n::int = k`,
      `SELECT k FROM own WHERE EXISTS (SELECT 1 FROM ${v} WHERE n::int = k)`,
      `SELECT id FROM ${v} WHERE n::int = 2 UNION SELECT 2`,
      `UPDATE own SET k = id FROM ${v} WHERE n::int = 2 RETURNING k`,
      `MERGE INTO own USING ${v} s ON s.n::int = 2 WHEN MATCHED THEN UPDATE SET k = id; SELECT k FROM own`,
      `MERGE INTO own USING (SELECT * FROM ${v}) s ON s.n::int = 2 WHEN MATCHED THEN UPDATE SET k = id; SELECT k FROM own`,
    ])('%s', async (sql) => {
      expect(await bob.rows(sql)).toEqual([['2']]);
    });
  },
);

test('a dynamic table over a view that hides rows from its owner still refreshes incrementally', async () => {
  await admin.query(`CREATE SCHEMA bobs AUTHORIZATION bob;
    CREATE VIEW early AS SELECT * FROM people WHERE id < 3; GRANT SELECT ON early TO bob`);
  await bob.query(
    "CREATE DYNAMIC TABLE bobs.total REFRESH_MODE = INCREMENTAL AS SELECT sum(n::int) AS n FROM early WHERE tenant <> 'x'",
  );
  await admin.query("INSERT INTO people VALUES (0, 'di', 'd@x', '10'), (4, 'di', 'classified', 'classified')");
  expect(await bob.value('REFRESH DYNAMIC TABLE bobs.total; SELECT n FROM bobs.total')).toBe('13');
});
