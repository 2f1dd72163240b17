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

/** Queries of the table `docs` that mean something else, or are refused, in a new statement. */
export const LEGACY_QUERIES = {
  paths: `SELECT id, j ->> '$.a.b' AS b, jb -> '$.l[1]' AS l, json_extract_path_text(j, '$.a.b') AS e FROM docs`,
  by_path: `SELECT jb ->> '$.a.b' AS b, count(*) AS n FROM docs GROUP BY 1`,
  casts: `SELECT id, (jb -> 'q')::int AS q, (jb -> 'z')::int AS z, (j ->> 'l')::int[] AS l, place::text AS p FROM docs`,
  inner_lists: 'SELECT id, part[1] AS head, len(part) AS n FROM docs, unnest(lists) AS u(part)',
  unnested: 'SELECT id, unnest(lists) AS part FROM docs',
  ragged: 'SELECT id % 1 AS k, to_json(array_agg(tags ORDER BY id))::text AS all_tags FROM docs GROUP BY 1',
  joined: `SELECT id, tags || 'z' AS tags, len(lists || [[7, 8, 9]]) AS n, len(ARRAY[tags, ['x']]) AS m FROM docs`,
  texts: String.raw`SELECT id, title ~ '\bpump\b' AS is_pump, regexp_replace(title, '(?P<w>\w+)\z', '<\1>') AS marked,
    regexp_replace(title, '\Q.\E|\x{61}', '_', 'g') AS blanked, format('{}:{}', id, code) AS label FROM docs`,
  words: String.raw`SELECT id, word FROM docs, regexp_split_to_table(title, ' \b') AS word`,
  spellings: `SELECT id, (id || ' hours 2 days')::interval AS span, try_cast(id || ' decades' AS interval) AS ages,
    try_cast(title AS date) AS never, (day || ' 14:07:08 Japan')::timestamptz AS moment, (day || 'T14:07:08')::time AS clock FROM docs`,
  by_day: `SELECT (day || ' 14:07:08 MSK')::date AS d, count(*) AS n FROM docs GROUP BY (day || ' 14:07:08 MSK')::date`,
  digits: `SELECT id, round(('0.00123456789012345678' || id)::numeric, 5) AS rate, 6.626e-34 * id AS tiny FROM docs`,
  times: `SELECT id, extract(yearweek FROM day) AS week, extract(hour FROM day) AS h, date_trunc('isoyear', day) AS y,
    date_add(day, interval '1 hour')::text AS later FROM docs`,
};

export function legacyDocument(id, title, tags) {
  const json = `'{"a": {"b": ${id}}, "l": [1, 2], "q": "7", "z": null}'`;
  return `INSERT INTO docs VALUES (${id}, '0${id}', '${title}', ${json}, ${json}, '${tags}', [[1], [2, 3]], {'x': ${id}}, '2024-03-05')`;
}

export const LEGACY_WRITES = [legacyDocument(3, 'the pump', '{c,d,e}'), 'DELETE FROM docs WHERE id = 2'];
