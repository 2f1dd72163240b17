// Stores 1-retyped.tar.gz: a table of format 1 whose history a retype overwrote, and a dynamic table in a fixed zone.
// Give it the launcher of a built checkout of that release: node tests/formats/make-retyped.mjs PATH
import { archiveFrom } from './earlier-release.mjs';

await archiveFrom(process.argv[2], '1-retyped', async (db) => {
  for (const sql of [
    'CREATE TABLE t (id int PRIMARY KEY, price numeric(10,2), code text)',
    "INSERT INTO t VALUES (1, 1.49, 'n/a')",
    'CREATE BRANCH before',
    'CREATE TABLE STREAM behind ON TABLE t',
    "UPDATE t SET price = 2.75, code = '7'",
    'CREATE TABLE STREAM level ON TABLE t',
    'ALTER TABLE t ALTER price TYPE int, ALTER code TYPE int USING code::int',
    'CREATE BRANCH after',
    'UPDATE t SET price = 4',
    "CREATE TABLE moments AS SELECT timestamptz '2026-03-01 20:00+00' AS ts",
    "SET TIME ZONE INTERVAL '+05:30'",
    'CREATE DYNAMIC TABLE days AS SELECT ts::date AS day FROM moments',
  ])
    await db.query(sql);
});
