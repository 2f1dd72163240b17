// What make.mjs and the test of its archives must agree on. Archives are kept for ever, so only add to this.
import { mkdirSync, utimesSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';

export const PASSWORD = 'kept-since-format-1';

/** A pipe knows a topic by its records' times, and a file by its own. Tar keeps whole seconds. */
const LONG_AGO = new Date('2020-01-01T00:00:00Z');

/** Offsets 0 to 3 are loaded before the archive is made. */
export const LOADED_RECORDS = [
  '{"id": 1, "kind": "view", "amount": 10}',
  '{"id": 2, "kind": "view", "amount": 20}',
  '{"id": 3, "kind": "buy", "amount": 3000000000}',
  '{"id": 4, "kind": "buy", "amount": 40}',
];

export async function produce(kafka, values) {
  await kafka.createTopic('events', { partitions: 4 });
  await kafka.send(
    'events',
    values.map((value) => ({ value, partition: 0, timestamp: LONG_AGO.getTime() })),
  );
}

export function putFile(folder, name, text) {
  mkdirSync(dirname(join(folder, name)), { recursive: true });
  writeFileSync(join(folder, name), text);
  utimesSync(join(folder, name), LONG_AGO, LONG_AGO);
}

export const DYNAMIC_TABLES = {
  by_kind:
    'SELECT kind, count(*) AS n, count(DISTINCT amount) AS amounts, avg(amount) AS mean FROM events GROUP BY kind',
  latest: 'SELECT status, id FROM orders QUALIFY row_number() OVER (PARTITION BY status ORDER BY id DESC) = 1',
  joined: `SELECT o.status, sum(e.amount) AS total, max(k.n) AS most
    FROM orders o LEFT JOIN events e USING (id) LEFT JOIN by_kind k USING (kind) GROUP BY 1`,
};

export const NUMBER_QUERIES = {
  shops:
    'SELECT shop, avg(price) AS mean, sum(price * qty) AS revenue, sum(price / qty) AS unit FROM lines GROUP BY shop',
  steps:
    'SELECT id, floor(price / 0.01) AS cents, price * rate AS fee, qty::numeric AS amount, 1e3 AS thousand FROM lines',
  halves: 'SELECT price / 2 AS half, count(*) AS n FROM lines GROUP BY 1',
  over_view: 'SELECT max(mean) AS most FROM means',
  over_table: 'SELECT sum(revenue) AS revenue, min(mean) AS least FROM shops',
};

/** The source of format 2's mirror, as it was when the archive was made. */
export const SHOP = `CREATE TABLE items (id int PRIMARY KEY, price numeric(6,2)); INSERT INTO items VALUES (1, 1.50), (2, 2.50)`;
