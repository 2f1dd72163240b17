// What it costs to publish a table as Iceberg.
import { join } from 'node:path';
import { against, bareDuckDb, report } from '../tests/support/measure.mjs';
import { startPenstock } from '../tests/support/penstock.mjs';
import { tempFolder } from '../tests/support/processes.mjs';
import { appended, events, rounds } from './events.mjs';

const ICEBERG = "'table_format' = 'iceberg', 'publish_interval' = '1 day'";

export async function iceberg() {
  const server = await startPenstock({ args: ['--maintenance-interval', '3600'] });
  const [db, bare, folder] = [await server.connect(), await bareDuckDb(), tempFolder()];
  const sizes = { large: 10_000_000, small: 1_000_000 };
  for (const [name, rows] of Object.entries(sizes)) await db.query(`CREATE TABLE ${name} AS ${events(0, rows)}`);
  await bare.run(`CREATE TABLE large AS ${events(0, sizes.large)}`);
  const publish = (name) => db.query(`ALTER TABLE ${name} PUBLISH`);
  const convert = (name) => db.query(`ALTER TABLE ${name} SET PROPERTIES (${ICEBERG})`).then(() => publish(name));

  const whole = await rounds(7, () => db.query("ALTER TABLE large SET PROPERTIES ('table_format' = 'native')"), [
    () => convert('large'),
    () => bare.run(`COPY large TO '${join(folder, 'large.parquet')}'`),
  ]);
  report('publishing 10M rows, over a bare COPY TO', {
    ratio: whole[0] / whole[1],
    atMost: 1.5,
    detail: against(...whole),
  });
  bare.close();

  await convert('small');
  const append = async (round) => {
    for (const [name, rows] of Object.entries(sizes)) await db.query(appended(rows, round).replace('events', name));
  };
  const tail = await rounds(
    21,
    append,
    Object.keys(sizes).map((name) => () => publish(name)),
  );
  report('publishing 10k appended rows, 10M rows over 1M', {
    ratio: tail[0] / tail[1],
    atMost: 1.5,
    detail: against(...tail),
  });

  // Each commit is published by itself, which is the worst case.
  await db.query(`CREATE TABLE busy PROPERTIES (${ICEBERG}) AS ${events(0, 0)}`);
  const counts = [];
  for (let i = 0; i < 1000; i++) {
    await db.query(
      `INSERT INTO busy ${events(i * 100, i * 100 + 100)}${i % 10 === 9 ? `; DELETE FROM busy WHERE event_id = ${i * 50}` : ''}`,
    );
    await publish('busy');
    const [row] = await db.rows(
      "SELECT count(*) FILTER (content = 'DATA'), count(*) FILTER (content = 'MANIFEST') FROM TABLE(table_files('busy'))",
    );
    counts.push(row.map(Number));
  }
  for (const [i, name] of ['data files', 'manifests'].entries()) {
    const [early, late] = [counts.slice(0, 100), counts.slice(100)].map((part) =>
      Math.max(...part.map((row) => row[i])),
    );
    report(`most ${name} up to 1,000 commits, over up to 100`, {
      ratio: late / early,
      atMost: 2,
      detail: `${late} against ${early}`,
    });
  }
}
