// Stores 1-spellings.tar.gz: SQL of format 1, in each kind of object, with JSON paths as keys, casts of jsonb and \b in patterns.
// Give it the launcher of a built checkout of that release: node tests/formats/make-spellings.mjs PATH
import { readdirSync } from 'node:fs';
import { join } from 'node:path';
import { putFile } from './contents.mjs';
import { archiveFrom } from './earlier-release.mjs';

await archiveFrom(process.argv[2], '1-spellings', async (db, root) => {
  await db.query(String.raw`CREATE TABLE docs (id int, title text, j json CHECK (j ->> '$.a.b' <> 'banned'));
    INSERT INTO docs VALUES (1, 'a pump', '{"a": {"b": "x"}, "l": [1, 2], "c d": 3}');
    CREATE VIEW parts AS SELECT id, j->>'$.a.b' AS b, j -> '$.l[1]' AS l, j ->> '$."c d"' AS c, json_extract_path_text(j, '$.l[0]') AS f,
      title ~ '\bpump\b' AS is_pump, regexp_replace(title, '\ba', '$.\\b') AS marked FROM docs;
    CREATE DYNAMIC TABLE counts AS SELECT j ->> '$.a.b' AS b, count(*) AS n FROM docs GROUP BY 1;
    CREATE TABLE amounts (j jsonb); INSERT INTO amounts VALUES ('{"n": 1.5}');
    CREATE DYNAMIC TABLE total AS SELECT sum((j -> 'n')::int) AS whole, sum((j->'$.n')::numeric(9,1)) AS exact,
      count(j -> 'n')::int AS present FROM amounts;
    CREATE TABLE copies (id int, b text);
    CREATE TASK copier SCHEDULE = 'USING CRON 0 0 1 1 * UTC' AS INSERT INTO copies SELECT id, j ->> '$.a.b' FROM docs;
    ALTER TASK copier SUSPEND;
    CREATE VOLUME inbox; COPY INTO VOLUME inbox FROM docs FILE_FORMAT = (TYPE = CSV); REMOVE VOLUME inbox REGEXP '.*'`);
  const managed = join(root, 'data', 'volumes', '.managed');
  putFile(join(managed, readdirSync(managed)[0]), 'first.json', '{"id": 10, "j": {"a": {"b": "y"}}}');
  await db.query(
    `CREATE PIPE loader AS COPY INTO copies FROM (SELECT id, j ->> '$.a.b' FROM VOLUME inbox (id int, j json) USING JSON)`,
  );
  await db.query('ALTER PIPE loader REFRESH');
});
