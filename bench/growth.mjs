// Each dimension of a statement at a usual size and at ten times that: its time and memory must grow no faster.

import { writeFileSync } from 'node:fs';
import { setTimeout as sleep } from 'node:timers/promises';
import { against, median, report, residentMb, timed } from '../tests/support/measure.mjs';
import { startPenstock } from '../tests/support/penstock.mjs';
import { until } from '../tests/support/processes.mjs';
import { startPostgres } from '../tests/support/services.mjs';

const MAX_RATIO = 12;
const RUNS = 3;
/** A case is stopped, and counts as missed, once one step takes this long or the server grows this large. */
const CAP = { ms: 30_000, mb: 3000 };
/** Less added memory than this counts as this much, as the collector's timing alone moves the peak by that. */
const NOISE_MB = 32;

const repeated = (count, part, between = ', ') => Array.from({ length: count }, (_, i) => part(i)).join(between);
const nested = (count, around, core) => (count === 0 ? core : around(nested(count - 1, around, core), count));

const ROWS_TABLE = 'CREATE TABLE t (id int, amount numeric(12,2), name text)';
const HUNDRED_ROWS = 'CREATE TABLE t AS SELECT i::int AS id, i::int AS v FROM generate_series(1, 100) g(i)';
const insertOf = (rows, run) =>
  `INSERT INTO t VALUES ${repeated(rows, (i) => `(${run * rows + i}, ${i % 1000}.5, 'name ${i}')`)}`;

/** A case of one statement. `statement` gives the arguments of a query, which differ by `run` so that no cache helps. */
function statementCase(table, statement) {
  return async ({ db }, size) => {
    await db.query(table);
    return (run) => {
      const args = [statement(size, run)].flat();
      return timed(() => db.query(...args));
    };
  };
}

function nestingCase(around) {
  return statementCase(HUNDRED_ROWS, (size, run) => `SELECT ${nested(size, around, `v + ${run}`)} FROM t`);
}

const joinOf = (type, size, run) =>
  `SELECT j0.id + ${run} AS id, j${size}.v FROM t j0 ${repeated(size, (i) => `${type} JOIN t j${i + 1} ON j${i + 1}.id = j${i}.id`, ' ')}`;

/** Times the building of a dynamic table, and a refresh in which every input of its joins has changed. */
function dynamicCase(type) {
  return async ({ db }, size) => {
    await db.query(HUNDRED_ROWS);
    return (run) =>
      timed(async () => {
        await db.query(`CREATE DYNAMIC TABLE d${run} REFRESH_MODE = INCREMENTAL AS ${joinOf(type, size, run)}`);
        await db.query('UPDATE t SET v = v + 1 WHERE id = 1');
        await db.query(`REFRESH DYNAMIC TABLE d${run}`);
      });
  };
}

async function columnsCase({ db }, size) {
  const columns = repeated(size, (i) => `c${i} ${['int', 'text', 'numeric(12,2)'][i % 3]}`);
  await db.query(`CREATE TABLE a (${columns}); CREATE TABLE b (${columns}); INSERT INTO a (c0) VALUES (1), (2)`);
  return (run) => timed(() => db.query(`INSERT INTO b SELECT * FROM a WHERE c0 > -${run}`));
}

/** Times one more file, in a folder whose `size` files have loaded. */
async function pipeCase({ db, server }, size) {
  const [name, refresh] = [`files${size}`, () => db.query('ALTER PIPE p REFRESH')];
  const folder = server.folder(name);
  for (let i = 0; i < size; i++) folder.put(`${i}.csv`, `${i}\n`);
  await db.query(`CREATE TABLE t (id int); CREATE EXTERNAL VOLUME v LOCATION '${folder.url}';
    CREATE PIPE p BATCH_INTERVAL_IN_SECONDS = 0.05 AS COPY INTO t FROM VOLUME v USING CSV`);
  await refresh();
  await refresh();
  return (run) => {
    folder.put(`new${run}.csv`, `${-1 - run}\n`);
    return timed(() => until(() => db.value(`SELECT 1 FROM t WHERE id = ${-1 - run}`)));
  };
}

/** Each has a name, a usual size, and a function that prepares a size and returns one that times a run. */
const DIMENSIONS = [
  ['rows of VALUES', 10_000, statementCase(ROWS_TABLE, insertOf)],
  [
    'parameters',
    5000,
    statementCase(ROWS_TABLE, (size, run) => [
      `INSERT INTO t (id, name) VALUES (${run}, ''), ${repeated(size / 2, (i) => `($${2 * i + 1}, $${2 * i + 2})`)}`,
      Array.from({ length: size }, (_, i) => i),
    ]),
  ],
  [
    'items of = ANY($1)',
    20_000,
    statementCase(HUNDRED_ROWS, (size, run) => [
      'SELECT count(*) FROM t WHERE id = ANY($1)',
      [Array.from({ length: size }, (_, i) => i + run)],
    ]),
  ],
  ['columns of INSERT ... SELECT', 100, columnsCase],
  ['inner joins in a query', 5, statementCase(HUNDRED_ROWS, (size, run) => joinOf('INNER', size, run))],
  ['inner joins in a dynamic table', 5, dynamicCase('INNER')],
  ['full joins in a dynamic table', 5, dynamicCase('FULL')],
  ['nested NULLIF', 5, nestingCase((inner, i) => `nullif(${inner}, ${i})`)],
  ['nested COALESCE', 5, nestingCase((inner, i) => `coalesce(${inner}, ${i})`)],
  ['nested CASE', 5, nestingCase((inner, i) => `CASE ${inner} WHEN ${i} THEN 0 WHEN 0 THEN 1 ELSE id END`)],
  [
    'nested subqueries',
    5,
    statementCase(HUNDRED_ROWS, (size, run) =>
      nested(size, (inner) => `SELECT id, v + 1 AS v FROM (${inner}) s`, `SELECT id, v + ${run} AS v FROM t`),
    ),
  ],
  ["a pipe's loaded files", 1000, pipeCase],
];

/** Runs one step. It kills the server and throws if the step passes a cap. */
async function capped({ child }, work, ms = CAP.ms) {
  const [deadline, pending] = [performance.now() + ms, work()];
  const ended = pending.then(
    () => true,
    () => true,
  );
  while (!(await Promise.race([ended, sleep(50)]))) {
    const isLate = performance.now() > deadline;
    if (!isLate && residentMb(child) < CAP.mb) continue;
    await child.stop('SIGKILL');
    throw new Error(isLate ? `stopped after ${ms / 1000} s` : `stopped at ${CAP.mb} MB`);
  }
  return pending;
}

/** A new server for each size, so that memory which an earlier run freed cannot hide what this one needs. */
async function measure(prepare, size) {
  const server = await startPenstock({ args: ['--memory-limit', '1GB', '--maintenance-interval', '3600'] });
  try {
    const db = await server.connect();
    // The first statements of a server load its code, which would count against the usual size.
    await db.query('CREATE TABLE warm (id int); INSERT INTO warm VALUES (1); SELECT count(*) FROM warm');
    const run = await capped(server, () => prepare({ db, server }, size), 4 * CAP.ms);
    // Linux resets the peak when it is sent a 5.
    writeFileSync(`/proc/${server.child.process.pid}/clear_refs`, '5');
    const [before, times] = [residentMb(server.child), []];
    for (let i = 0; i < RUNS; i++) times.push(await capped(server, () => run(i)));
    return { ms: median(times), mb: Math.max(0, residentMb(server.child, 'VmHWM') - before) };
  } catch (error) {
    return { failure: `${size}: ${error.message.split('\n')[0].slice(0, 80)}` };
  } finally {
    await server.child.stop('SIGKILL');
  }
}

async function againstPostgres(ours, rows) {
  const name = `${rows} rows of VALUES, against PostgreSQL`;
  if (ours.failure) return report(name, { ratio: Infinity, atMost: 3, detail: ours.failure });
  const peer = await startPostgres();
  const [db, times] = [await peer.connect(), []];
  const run = await statementCase(ROWS_TABLE, insertOf)({ db }, rows);
  for (let i = 0; i < RUNS; i++) times.push(await run(i));
  await peer.stop();
  report(name, { ratio: ours.ms / median(times), atMost: 3, detail: against(ours.ms, median(times)) });
}

export async function growth() {
  for (const [i, [dimension, size, prepare]] of DIMENSIONS.entries()) {
    const name = `${dimension}, ${size} to ${10 * size}`;
    const usual = await measure(prepare, size);
    const large = usual.failure ? usual : await measure(prepare, 10 * size);
    if (large.failure) report(name, { ratio: Infinity, atMost: MAX_RATIO, detail: large.failure });
    else {
      report(`${name}: time`, { ratio: large.ms / usual.ms, atMost: MAX_RATIO, detail: against(large.ms, usual.ms) });
      report(`${name}: memory`, {
        ratio: Math.max(large.mb, NOISE_MB) / Math.max(usual.mb, NOISE_MB),
        atMost: MAX_RATIO,
        detail: `${large.mb.toFixed(0)} MB against ${usual.mb.toFixed(0)} MB`,
      });
    }
    if (i === 0) await againstPostgres(large, 10 * size);
  }
}
