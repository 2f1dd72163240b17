// Stores 1-guesses.tar.gz: pipes of format 1 that have skipped, passed over, inferred and guessed, which its migration
// must carry over. Give it the launcher of a built checkout of that release: node tests/formats/make-guesses.mjs PATH
import { execFileSync } from 'node:child_process';
import { readdirSync, rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { connect } from '../support/penstock.mjs';
import { cleanUp, launch, tempFolder } from '../support/processes.mjs';
import { putFile } from './contents.mjs';

try {
  const root = tempFolder();
  const server = launch(process.execPath, [process.argv[2], 'serve', '--data-dir', join(root, 'data'), '--port', '0']);
  const db = await connect(Number((await server.prints(/psql -h \S+ -p (\d+)/))[1]));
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
  await server.stop();
  for (const name of ['cache', 'staging']) rmSync(join(root, 'data', name), { recursive: true, force: true });
  writeFileSync(join(root, 'made.json'), `${JSON.stringify({ time: new Date() })}\n`);
  const archive = join(import.meta.dirname, '1-guesses.tar.gz');
  execFileSync('tar', [
    '-czf',
    archive,
    '--sort=name',
    '--owner=0',
    '--group=0',
    '--numeric-owner',
    '--format=posix',
    '-C',
    root,
    'made.json',
    'data',
  ]);
} finally {
  await cleanUp();
}
