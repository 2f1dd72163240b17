// What the change feed costs its readers and its writers.

import { against, bareDuckDb, report } from '../tests/support/measure.mjs';
import { startPenstock } from '../tests/support/penstock.mjs';
import { appended, CHANGED, events, rounds, scattered } from './events.mjs';

const connect = async () => (await startPenstock({ args: ['--maintenance-interval', '3600'] })).connect();

export async function streams() {
  const db = await connect();
  const sizes = { large: 10_000_000, small: 1_000_000 };
  const on = (name, sql) => sql.replaceAll(/\bevents\b/g, name);
  for (const [name, rows] of Object.entries(sizes)) await db.query(`CREATE TABLE ${name} AS ${events(0, rows)}`);
  for (const [title, change] of [
    ['appended', appended],
    ['scattered', scattered],
  ]) {
    const prepare = async (round) => {
      for (const [name, rows] of Object.entries(sizes)) {
        await db.query(`CREATE OR REPLACE TABLE STREAM ${name}_changes ON TABLE ${name}`);
        await db.query(on(name, change(rows, round)));
      }
    };
    const [large, small] = await rounds(
      9,
      prepare,
      Object.keys(sizes).map((name) => () => db.rows(`SELECT * FROM ${name}_changes`)),
    );
    report(`reading 10k ${title} changes, 10M rows over 1M`, {
      ratio: large / small,
      atMost: 1.5,
      detail: against(large, small),
    });
  }

  await db.query('CREATE TABLE watched (n bigint); CREATE TABLE plain (n bigint)');
  for (let i = 0; i < 100; i++) await db.query(`CREATE TABLE STREAM s${i} ON TABLE watched`);
  const insert = (table) => () => db.query(`INSERT INTO ${table} FROM range(100)`);
  const [watched, plain] = await rounds(1000, () => {}, [insert('watched'), insert('plain')]);
  report('a write to a table with 100 streams, over none', {
    ratio: watched / plain,
    atMost: 1.05,
    detail: against(watched, plain),
  });
}

export async function writes() {
  const ROWS = 10_000_000;
  const [db, bare] = [await connect(), await bareDuckDb()];
  const both = (sql) => [() => db.query(sql), () => bare.run(sql)];
  const everywhere = async (sql) => {
    for (const run of both(sql)) await run();
  };
  await everywhere(`CREATE TABLE events AS ${events(0, ROWS)}`);
  const empty = async () => {
    await db.query('DROP TABLE IF EXISTS copy PURGE');
    await bare.run('DROP TABLE IF EXISTS copy');
    await everywhere('CREATE TABLE copy AS SELECT * FROM events WHERE false');
  };
  const inserted = await rounds(5, empty, both('INSERT INTO copy SELECT * FROM events'));
  report('INSERT of 10M rows from a table, over bare DuckDB', {
    ratio: inserted[0] / inserted[1],
    atMost: 1.2,
    detail: against(...inserted),
  });

  // Four in five changes hit rows spread over the whole table, and the rest are new.
  const changes = (round) =>
    everywhere(`DROP TABLE IF EXISTS changes; CREATE TABLE changes AS SELECT * REPLACE (
      CASE WHEN event_id % 5 = 0 THEN ${ROWS + round * CHANGED} + event_id ELSE event_id * ${ROWS / CHANGED} + ${round} END AS event_id) FROM (${events(0, CHANGED)})`);
  const merged = await rounds(
    9,
    changes,
    both(`MERGE INTO copy t USING changes s ON t.event_id = s.event_id
      WHEN MATCHED AND s.amount < 100 THEN DELETE WHEN MATCHED THEN UPDATE SET amount = s.amount, ts = s.ts
      WHEN NOT MATCHED THEN INSERT VALUES (s.event_id, s.user_id, s.event_type, s.page, s.amount, s.ts)`),
  );
  report('MERGE of 10k changes into 10M rows, over bare DuckDB', {
    ratio: merged[0] / merged[1],
    atMost: 2.5,
    detail: against(...merged),
  });
  bare.close();
}
