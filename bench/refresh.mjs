// REFRESH through the wire, against recomputing the query in bare DuckDB on the same rows.
import { startPenstock } from '../tests/support/penstock.mjs';
import { bareDuckDb, median, report, timed } from './measure.mjs';

const ROWS = 10_000_000;
const CHANGED = 10_000;
const ROUNDS = 9;
const QUERY = `SELECT date_trunc('minute', ts) AS minute, event_type, count(*) AS event_cnt, count(DISTINCT user_id) AS uv FROM events GROUP BY 1, 2`;

/** A hundred events a second, of five types, from 200,000 users. */
const events = (from, to) => `SELECT 'e' || i AS event_id, (hash(i) % 200000)::bigint AS user_id,
  ['view', 'click', 'cart', 'buy', 'leave'][1 + (hash(i + 1) % 5)::int] AS event_type, '/page/' || (i % 100) AS page,
  timestamp '2026-01-01' + to_milliseconds(i * 10) AS ts FROM range(${from}, ${to}) r(i)`;

export async function refresh() {
  const server = await startPenstock();
  const [db, bare] = [await server.connect(), await bareDuckDb()];
  const both = async (sql) => [await db.query(sql), await bare.run(sql)];
  await both(`CREATE TABLE events AS ${events(0, ROWS)}`);
  await db.query(`CREATE DYNAMIC TABLE stats AS ${QUERY}`);
  const [ours, theirs] = [[], []];
  for (let round = 0; round < ROUNDS; round++) {
    await both(`INSERT INTO events ${events(ROWS + round * CHANGED, ROWS + (round + 1) * CHANGED)}`);
    ours.push(await timed(() => db.query('REFRESH DYNAMIC TABLE stats')));
    theirs.push(await timed(() => bare.run(QUERY)));
  }
  if ((await db.rows(`(FROM stats EXCEPT ALL ${QUERY}) UNION ALL (${QUERY} EXCEPT ALL FROM stats)`)).length > 0)
    throw new Error('wrong rows');
  const detail = `${median(ours).toFixed(1)} ms against ${median(theirs).toFixed(0)} ms`;
  report('refresh: per-minute distinct users, 10k appended', {
    ratio: median(theirs) / median(ours),
    atLeast: 30,
    detail,
  });
  bare.close();
}
