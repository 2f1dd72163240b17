// A role reads a table's past only from when it was granted the table, by every road.
import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { startPenstock } from '../support/penstock.mjs';
import { cleanUp } from '../support/processes.mjs';

const DENIED = { code: '42501', detail: expect.stringContaining('only from when it was granted') };
let server;
let admin;
let count = 0;

const lastWrite = (table) => admin.value(`SELECT max(version) FROM table_history('${table}')`);

/** A table whose card was 'secret' at `version` and `time`, and a role with a schema of its own. */
async function secret(using = '') {
  const [t, role] = [`t${++count}`, `r${count}`];
  await admin.query(`CREATE USER ${role}; CREATE SCHEMA ${role} AUTHORIZATION ${role};
    GRANT CREATE ON DATABASE penstock TO ${role}; CREATE TABLE ${t} (id int, card text) ${using}`);
  await admin.query(`INSERT INTO ${t} VALUES (1, 'secret')`);
  const [version, time] = [await lastWrite(t), await admin.value('SELECT now()')];
  const mask = () => admin.query(`UPDATE ${t} SET card = 'masked'`);
  return { t, role, version, time, mask, db: await server.connect({ user: role }) };
}

beforeAll(async () => {
  server = await startPenstock();
  admin = await server.connect();
});
afterAll(cleanUp);

describe('after a value is masked and the table then granted', () => {
  let given;
  const filled = (sql) => sql.replace(/\{(\w+)\}/g, (_, name) => given[name]);
  beforeAll(async () => {
    given = await secret();
    await admin.query(filled('CREATE BRANCH unwritten'));
    await admin.query(filled('CREATE BRANCH written'));
    await admin.query(filled("INSERT INTO {t} AT BRANCH written VALUES (2, 'other')"));
    await admin.query(
      filled(`CREATE TABLE STREAM news ON TABLE {t}; CREATE VIEW pending AS SELECT card FROM news;
      CREATE VIEW earlier AS SELECT card FROM {t} VERSION AS OF {version}; CREATE VIEW plain AS SELECT card FROM {t}`),
    );
    await given.mask();
    await admin.query(filled('GRANT ALL ON {t}, news, pending, earlier, plain TO {role}'));
    await given.db.query(filled('CREATE BRANCH own AT COMMIT {version}'));
  });

  const READS = [
    'SELECT card FROM {t} VERSION AS OF {version}',
    "SELECT card FROM {t} TIMESTAMP AS OF '{time}'",
    "SELECT card FROM table_changes('{t}', {version})",
    "SELECT card FROM table_changes('{t}', '{time}')",
    'SELECT card FROM news',
    'SELECT card FROM pending',
    'SELECT card FROM earlier',
    'SELECT card FROM {t} AT BRANCH unwritten',
    'SELECT card FROM {t} AT BRANCH written',
    'SELECT card FROM {t} AT BRANCH own',
    "SET LOCAL branch = 'own'; SELECT card FROM plain",
    "SET LOCAL branch = 'written'; SELECT card FROM plain",
  ];
  test.for(READS)('only the owner gets it from %s', async (sql) => {
    expect(await given.db.failure(filled(sql))).toMatchObject(DENIED);
    expect((await admin.rows(filled(sql))).flat()).toContain('secret');
  });

  test.for([
    'RESTORE TABLE {t} TO VERSION AS OF {version}',
    'CREATE TABLE STREAM {role}.s ON TABLE {t} VERSION AS OF {version}',
    'CREATE TEMP TABLE copied AS SELECT * FROM {t} VERSION AS OF {version}',
    'CREATE VIEW {role}.v AS SELECT * FROM {t} VERSION AS OF {version}; SELECT * FROM {role}.v',
    'COPY (SELECT * FROM {t} VERSION AS OF {version}) TO STDOUT',
    'UPDATE {t} AT BRANCH own SET id = 5 RETURNING card',
    'UPDATE {t} AT BRANCH own SET id = 5',
    'DELETE FROM {t} AT BRANCH written WHERE card::int = 1',
    'MERGE INTO {t} AT BRANCH written USING (SELECT 1) s ON card::int = 1 WHEN MATCHED THEN DELETE',
  ])('the role is refused %s', async (sql) => {
    expect(await given.db.failure(filled(sql))).toMatchObject(DENIED);
  });

  test('the role reads the past from the grant on, after a restart and a repeated grant too', async () => {
    const { t, role } = given;
    const masked = await lastWrite(t);
    await admin.query(`UPDATE ${t} SET card = 'later'`);
    await admin.query(`GRANT SELECT ON ${t} TO ${role}`);
    await admin.query(`REVOKE ALL ON ${t} FROM ${role}; GRANT SELECT ON ${t} TO ${role}`);
    server = await server.restart('SIGKILL');
    admin = await server.connect();
    const db = await server.connect({ user: role });
    expect(await db.value(`SELECT card FROM ${t} VERSION AS OF ${masked}`)).toBe('masked');
    expect(await db.failure(filled(READS[0]))).toMatchObject(DENIED);
  });
});

test.for([
  ['to PUBLIC', '', 'GRANT SELECT ON {t} TO PUBLIC'],
  ['with its schema', '', 'GRANT SELECT ON ALL TABLES IN SCHEMA public TO {role}'],
  ['by membership', 'CREATE ROLE g{t}; GRANT SELECT ON {t} TO g{t}', 'GRANT g{t} TO {role}'],
  [
    'by its group joining another',
    'CREATE ROLE g{t}; CREATE ROLE h{t}; GRANT h{t} TO {role}; GRANT SELECT ON {t} TO g{t}',
    'GRANT g{t} TO h{t}',
  ],
  ['by membership of its owner', 'CREATE ROLE g{t}; ALTER TABLE {t} OWNER TO g{t}', 'GRANT g{t} TO {role}'],
  [
    'by membership and SET ROLE',
    'CREATE ROLE g{t}; GRANT SELECT ON {t} TO g{t}',
    'GRANT g{t} TO {role}',
    'SET ROLE g{t}',
  ],
])('a table granted %s has no earlier past', async ([, before, grant, first = '']) => {
  const { t, role, version, mask, db } = await secret();
  const filled = (sql) => sql.replaceAll('{t}', t).replaceAll('{role}', role);
  await admin.query(filled(before));
  await mask();
  await admin.query(filled(grant));
  const masked = await lastWrite(t);
  await admin.query(`DELETE FROM ${t}`);
  await db.query(filled(first));
  expect(await db.failure(`SELECT card FROM ${t} VERSION AS OF ${version}`)).toMatchObject(DENIED);
  expect(await db.value(`SELECT card FROM ${t} VERSION AS OF ${masked}`)).toBe('masked');
});

test.for([
  ['GRANT SELECT ON {t} TO {role}', 'REVOKE SELECT ON {t} FROM {role}'],
  ['GRANT g{t} TO {role}', 'REVOKE g{t} FROM {role}'],
])('%s after a REVOKE starts afresh', async (statements) => {
  const { t, role, mask, db } = await secret();
  const [grant, revoke] = statements.map((sql) => sql.replaceAll('{t}', t).replaceAll('{role}', role));
  await admin.query(`CREATE ROLE g${t}; GRANT SELECT ON ${t} TO g${t}; ${grant}`);
  await db.query(`CREATE TABLE STREAM ${role}.s ON TABLE ${t} WITH PROPERTIES ('TABLE_STREAM_MODE' = 'APPEND_ONLY')`);
  await admin.query(revoke);
  await admin.query(`INSERT INTO ${t} VALUES (2, 'meanwhile')`);
  const version = await lastWrite(t);
  await mask();
  await admin.query(grant);
  for (const from of [`${t} VERSION AS OF ${version}`, `${role}.s`])
    expect(await db.failure(`SELECT card FROM ${from}`)).toMatchObject(DENIED);
  await admin.query(`CREATE TABLE consumed_${t} AS SELECT id FROM ${role}.s`);
  await admin.query(`INSERT INTO ${t} VALUES (3, 'open')`);
  expect(await db.rows(`SELECT card FROM ${role}.s`)).toEqual([['open']]);
});

describe("a member does not reach its role's earlier past", () => {
  /** The role's group has read the table from the start, and owns the schema `{g}` and its table `loot`. */
  async function lateMember(before = '') {
    const given = await secret();
    const filled = (sql) => sql.replace(/\{(\w+)\}/g, (_, name) => ({ ...given, g: `g${given.t}` })[name]);
    await admin.query(
      filled(`CREATE ROLE {g}; GRANT SELECT ON {t} TO {g}; CREATE SCHEMA {g} AUTHORIZATION {g};
      CREATE TABLE {g}.loot (card text); ALTER TABLE {g}.loot OWNER TO {g}; ${before}`),
    );
    await given.mask();
    await admin.query(filled('GRANT {g} TO {role}'));
    return { db: given.db, filled };
  }
  const EARLY = 'SELECT card FROM {t} VERSION AS OF {version}';
  const TASK = `TASK {g}.job AS INSERT INTO {g}.loot ${EARLY}`;

  test.for([
    ['', `SET ROLE {g}; CREATE ${TASK}`],
    ['', `CREATE ${TASK}; ALTER TASK {g}.job OWNER TO {g}`],
    ['CREATE TASK {g}.job AS SELECT 1; ALTER TASK {g}.job OWNER TO {g}', `CREATE OR REPLACE ${TASK}`],
  ])('through a task: %s %s', async ([before, define]) => {
    const { db, filled } = await lateMember(before);
    await db.query(filled(define));
    expect(await db.failure(filled('EXECUTE TASK {g}.job'))).toMatchObject(DENIED);
    await admin.query(filled(`CREATE OR REPLACE ${TASK}`));
    await admin.query(filled('EXECUTE TASK {g}.job'));
    expect(await admin.rows(filled('SELECT card FROM {g}.loot'))).toEqual([['secret']]);
  });

  test('through a view that it was granted earlier', async () => {
    const { db, filled } = await lateMember(
      "CREATE VIEW {g}.v AS SELECT text '' AS card; ALTER VIEW {g}.v OWNER TO {g}; GRANT SELECT ON {g}.v TO {role}",
    );
    await db.query(filled(`CREATE OR REPLACE VIEW {g}.v AS ${EARLY}`));
    expect(await db.failure(filled('SELECT card FROM {g}.v'))).toMatchObject(DENIED);
  });

  test('by taking over its table, until a superuser hands that over', async () => {
    const { db, filled } = await lateMember('ALTER TABLE {t} OWNER TO {g}');
    await db.query(filled('ALTER TABLE {t} OWNER TO {role}'));
    expect(await db.failure(filled(EARLY))).toMatchObject({ ...DENIED, hint: expect.stringContaining('A superuser') });
    await admin.query(filled('ALTER TABLE {t} OWNER TO {role}'));
    expect(await db.value(filled(EARLY))).toBe('secret');
  });
});

test('a stream and a branch from before the grant are open if the table has only gained rows', async () => {
  const { t, role, db } = await secret();
  await admin.query('CREATE BRANCH harmless');
  await admin.query(`CREATE TABLE STREAM s${t} ON TABLE ${t}`);
  await admin.query(`INSERT INTO ${t} VALUES (2, 'new')`);
  await admin.query(`GRANT SELECT ON ${t}, s${t} TO ${role}`);
  expect([await db.rows(`SELECT id FROM s${t}`), await db.rows(`SELECT id FROM ${t} AT BRANCH harmless`)]).toEqual([
    [['2']],
    [['1']],
  ]);
});

test('an Iceberg snapshot from before the grant is neither read nor listed by the catalog', async () => {
  const { t, role, mask, db } = await secret("USING ICEBERG TBLPROPERTIES ('publish_interval' = '1 hour')");
  const metadata = async (user) => {
    const headers = { authorization: `Basic ${btoa(`${user}:`)}` };
    const response = await fetch(`${server.http}/iceberg/v1/namespaces/public/tables/${t}`, { headers });
    return (await response.json()).metadata;
  };
  await admin.query(`ALTER TABLE ${t} PUBLISH`);
  const early = (await metadata('penstock'))['current-snapshot-id'];
  await mask();
  await admin.query(`GRANT SELECT ON ${t} TO ${role}`);
  const [current, ...others] = (await metadata(role)).snapshots.map((each) => each['snapshot-id']);
  expect(others).toEqual([]);
  expect(await db.value(`SELECT card FROM ${t} AT SNAPSHOT '${current}'`)).toBe('masked');
  expect(await db.failure(`SELECT card FROM ${t} AT SNAPSHOT '${early}'`)).toMatchObject(DENIED);
  expect(await admin.value(`SELECT card FROM ${t} AT SNAPSHOT '${early}'`)).toBe('secret');
});
