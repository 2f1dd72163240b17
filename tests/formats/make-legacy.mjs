// Stores 1-legacy.tar.gz: views, dynamic tables, a task, a pipe, a check and a default of format 1, whose SQL means something
// else in a new statement. answers.json has what that release's views gave once the test's own writes were made.
// Give it the launcher of a built checkout of that release: node tests/formats/make-legacy.mjs PATH
import { readdirSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { LEGACY_QUERIES, LEGACY_WRITES, legacyDocument, putFile } from './contents.mjs';
import { archiveFrom } from './earlier-release.mjs';

await archiveFrom(process.argv[2], '1-legacy', async (db, root) => {
  await db.query(`CREATE TABLE docs (id int, code text, title text, j json, jb jsonb, tags text[], lists int[][], place struct(x int), day date);
    ${legacyDocument(1, 'a pump v1.2', '{a}')}; ${legacyDocument(2, 'pumps', '{a,b}')};
    CREATE TABLE copies (id int, b text, label text DEFAULT format('no. {}', 7), code text CHECK (code = 1 OR code = 2), price numeric);
    INSERT INTO copies (id, price) VALUES (0, 1.25);
    CREATE TASK copier SCHEDULE = 'USING CRON 0 0 1 1 * UTC' WHEN (SELECT min(code) FROM docs) = 1 AS
      INSERT INTO copies (id, b, code) SELECT id, j ->> '$.a.b', code FROM docs JOIN (SELECT 1 AS code) USING (code) WHERE code IN (1, 2);
    ALTER TASK copier SUSPEND;
    CREATE TABLE visits (id int, "user" text, seen text); INSERT INTO visits VALUES (1, 'ann', NULL);
    CREATE TASK marker AS MERGE INTO visits USING docs ON docs.code = visits.id
      WHEN MATCHED THEN UPDATE SET seen = format('{} {}', user, j ->> '$.a.b');
    CREATE VOLUME inbox; COPY INTO VOLUME inbox FROM copies FILE_FORMAT = (TYPE = CSV); REMOVE VOLUME inbox REGEXP '.*'`);
  const managed = join(root, 'data', 'volumes', '.managed');
  putFile(join(managed, readdirSync(managed)[0]), 'first.json', '{"id": 10, "code": "01", "j": {"a": {"b": "x"}}}');
  await db.query(`CREATE PIPE loader AS COPY INTO copies (id, b) FROM
    (SELECT id, j ->> '$.a.b' FROM VOLUME inbox (id int, code text, j json) USING JSON WHERE code = 1)`);
  await db.query('ALTER PIPE loader REFRESH');
  for (const [name, query] of Object.entries(LEGACY_QUERIES)) {
    await db.query(`CREATE VIEW ${name}_view AS ${query}`);
    await db.query(`CREATE DYNAMIC TABLE ${name} REFRESH_MODE = INCREMENTAL AS ${query}`);
  }
  const answers = {};
  await db.query(`BEGIN; ${LEGACY_WRITES.join('; ')}`);
  for (const name of Object.keys(LEGACY_QUERIES)) answers[name] = await db.rows(`FROM ${name}_view ORDER BY ALL`);
  await db.query('ROLLBACK');
  writeFileSync(join(root, 'data', 'answers.json'), JSON.stringify(answers));
});
