// Stores 1-numbers.tar.gz: columns, views and dynamic tables of format 1 whose arithmetic has other types or values now.
// Give it the launcher of a built checkout of that release: node tests/formats/make-numbers.mjs PATH
import { NUMBER_QUERIES } from './contents.mjs';
import { archiveFrom } from './earlier-release.mjs';

await archiveFrom(process.argv[2], '1-numbers', async (db) => {
  await db.query(`CREATE TABLE lines (id int, shop int, price numeric(12,2), qty int, rate numeric);
    INSERT INTO lines VALUES (1, 1, 0.29, 3, 0.01), (2, 1, 537786.20, 1, 0.125), (3, 2, 10, 7, 0.000000001);
    CREATE VIEW means AS SELECT shop, avg(price) AS mean FROM lines GROUP BY shop`);
  for (const [name, query] of Object.entries(NUMBER_QUERIES))
    await db.query(`CREATE DYNAMIC TABLE ${name} TARGET_LAG = '1 second' AS ${query}`);
});
