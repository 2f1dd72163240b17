// The table and the four queries that the refresh benchmarks share.
import { median, timed } from '../tests/support/measure.mjs';

export const CHANGED = 10_000;

/** A hundred events a second, of five types, from 200,000 users, on 8,000 pages. */
export const events = (from, to) => `SELECT i AS event_id, (hash(i) % 200000)::bigint AS user_id,
  ['view', 'click', 'cart', 'buy', 'leave'][1 + (hash(i + 1) % 5)::int] AS event_type, (hash(i + 2) % 8000)::int AS page,
  (hash(i + 3) % 1000)::int AS amount, timestamp '2026-01-01' + to_milliseconds(i * 10) AS ts FROM range(${from}, ${to}) r(i)`;

export const USERS = `SELECT i AS user_id, 'country ' || (hash(i) % 50) AS country FROM range(200000) r(i)`;

export const QUERIES = {
  distinct_users: `SELECT date_trunc('minute', ts) AS minute, event_type, count(*) AS event_cnt, count(DISTINCT user_id) AS uv FROM events GROUP BY 1, 2`,
  count_and_sum: 'SELECT page, count(*) AS n, sum(amount) AS total FROM events GROUP BY page',
  join_then_count: 'SELECT country, count(*) AS n FROM events JOIN users USING (user_id) GROUP BY country',
  latest_per_key:
    'SELECT user_id, ts, amount FROM (SELECT *, row_number() OVER (PARTITION BY user_id ORDER BY ts DESC) AS place FROM events) ranked WHERE place = 1',
};

export const appended = (rows, round) =>
  `INSERT INTO events ${events(rows + round * CHANGED, rows + (round + 1) * CHANGED)}`;

/** Updates and deletes, half and half, spread evenly over the table. */
export function scattered(rows, round, changed = CHANGED) {
  const step = Math.round((2 * rows) / changed);
  return `UPDATE events SET amount = amount + 1, user_id = (user_id + 1) % 200000 WHERE event_id % ${step} = ${2 * round};
    DELETE FROM events WHERE event_id % ${step} = ${2 * round + 1}`;
}

/**
 * Makes a change and then times each piece of work, round after round. Gives the median for each. The order shifts each
 * round, or the same work would always meet the cold caches after the change, and the same one the engine's checkpoint.
 */
export async function rounds(count, change, works) {
  const times = works.map(() => []);
  for (let round = 0; round < count; round++) {
    await change(round);
    for (const i of works.keys()) {
      const next = (i + round) % works.length;
      times[next].push(await timed(works[next]));
    }
  }
  return times.map(median);
}

export async function checkRefreshed(db, name, query) {
  if (
    (await db.rows(`(FROM ${name} EXCEPT ALL (${query})) UNION ALL ((${query}) EXCEPT ALL FROM ${name}) LIMIT 1`))
      .length > 0
  )
    throw new Error(`${name} has wrong rows`);
}
