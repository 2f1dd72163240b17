// Stores 1-guesses.tar.gz: pipes of format 1 that have skipped, passed over, inferred and guessed, which its migration
// must carry over. Give it the launcher of a built checkout of that release: node tests/formats/make-guesses.mjs PATH
import { readdirSync } from 'node:fs';
import { join } from 'node:path';
import { putFile } from './contents.mjs';
import { archiveFrom } from './earlier-release.mjs';

await archiveFrom(process.argv[2], '1-guesses', async (db, root) => {
  await db.query(`CREATE VOLUME inbox; CREATE TABLE prices (id smallint, price numeric(10,3), day date); CREATE TABLE codes (id int);
    ALTER TABLE codes SET PROPERTIES ('schema_evolution' = 'true'); CREATE TABLE named (a int, b int)`);
  const managed = join(root, 'data', 'volumes', '.managed');
  const put = (file, contents) => putFile(join(managed, readdirSync(managed)[0]), file, contents);
  const refresh = async () => {
    for (const pipe of ['prices', 'codes', 'named']) await db.query(`ALTER PIPE ${pipe} REFRESH`);
  };
  await db.query(`CREATE PIPE prices AS COPY INTO prices FROM '@inbox/prices' FILE_FORMAT 'csv' (ON_ERROR 'continue');
    CREATE PIPE codes AS COPY INTO codes FROM VOLUME inbox USING CSV SUBDIRECTORY 'codes';
    CREATE PIPE named AS COPY INTO named FROM VOLUME inbox (x, y) USING JSON SUBDIRECTORY 'named'`);
  put('prices/a', 'id,price,day\n1,"1.204,5",25/03/2026\n70000,1.234,03/04/2026\n');
  put('codes/good', 'id,zip\n1,10001\n');
  put('codes/bad', 'id,zip\nx,1\n');
  await refresh();
  put('codes/good', 'id,zip\n22,10002\n');
  await refresh();
});
