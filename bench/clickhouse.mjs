// ClickHouse, in this process, as a peer. It is large, so it is installed only when this runs.
import { execFileSync } from 'node:child_process';
import { existsSync } from 'node:fs';
import { createRequire } from 'node:module';
import { join } from 'node:path';
import { against, bareDuckDb, report } from '../tests/support/measure.mjs';
import { startPenstock } from '../tests/support/penstock.mjs';
import { tempFolder } from '../tests/support/processes.mjs';
import { TOOLS } from '../tests/support/programs.mjs';
import { CHANGED, checkRefreshed, events, QUERIES, rounds } from './events.mjs';
import { sample, TABLE, volume } from './files.mjs';

const ROWS = 10_000_000;
const FORMATS = { csv: 'CSVWithNames', json: 'JSONEachRow', parquet: 'Parquet' };
const LOADED =
  'id Int64, user_id Int32, event_type String, page String, amount Decimal(10,2), score Float64, ts DateTime64(6)';
/** For each query: what its view stores, by which keys, and how that is read. */
const VIEWS = {
  distinct_users: [
    'toStartOfMinute(ts) AS minute, event_type, countState() AS n, uniqExactState(user_id) AS uv',
    'minute, event_type',
    'countMerge(n), uniqExactMerge(uv)',
  ],
  count_and_sum: ['page, countState() AS n, sumState(amount) AS total', 'page', 'countMerge(n), sumMerge(total)'],
};

function openChdb() {
  const home = `${TOOLS}-chdb`;
  if (!existsSync(join(home, 'node_modules', 'chdb')))
    execFileSync('npm', ['install', '--prefix', home, '--ignore-scripts', '--no-audit', '--no-fund', 'chdb@3.4.0'], {
      stdio: 'ignore',
    });
  const { Session } = createRequire(join(home, 'index.js'))('chdb');
  const session = new Session(tempFolder());
  return { run: (sql) => session.query(sql, 'TSV'), close: () => session.cleanup() };
}

async function loading(server, db, peer, bare) {
  for (const [format, theirs] of Object.entries(FORMATS)) {
    const folder = server.folder(format);
    await bare.run(`COPY (${sample(1_000_000)}) TO '${folder.path}/all.${format}'`);
    await volume(db, `one_${format}`, folder);
    const empty = async () => {
      await db.query(`DROP TABLE IF EXISTS t; CREATE TABLE t ${TABLE}`);
      peer.run(
        `CREATE OR REPLACE TABLE t (${LOADED}) ENGINE = MergeTree ORDER BY tuple() SETTINGS fsync_after_insert = 1`,
      );
    };
    const times = await rounds(5, empty, [
      () => db.query(`COPY INTO t FROM VOLUME one_${format} USING ${format}`),
      () => peer.run(`INSERT INTO t SELECT * FROM file('${folder.path}/all.${format}', ${theirs}, '${LOADED}')`),
    ]);
    if (Number(peer.run('SELECT count() FROM t')) !== Number(await db.value('SELECT count(*) FROM t')))
      throw new Error('the loads differ');
    report(`1M rows of ${format}, time over ClickHouse`, { ratio: times[0] / times[1], detail: against(...times) });
  }
}

/** Its view is kept up by the insert and finished by the read, so both sides are timed from the insert to the last row read. */
async function aggregating(db, peer, bare) {
  const file = join(tempFolder(), 'events.parquet');
  await bare.run(`COPY (${events(0, ROWS + 9 * CHANGED)}) TO '${file}'`);
  const their = (from, to) => `SELECT * FROM file('${file}') WHERE event_id >= ${from} AND event_id < ${to}`;
  for (const [name, [stored, keys, read]] of Object.entries(VIEWS)) {
    await db.query(`DROP TABLE IF EXISTS events CASCADE; CREATE TABLE events AS ${events(0, ROWS)}`);
    await db.query(`CREATE DYNAMIC TABLE ${name} AS ${QUERIES[name]}`);
    peer.run('DROP VIEW IF EXISTS totals');
    peer.run(`CREATE OR REPLACE TABLE events (event_id Int64, user_id Int64, event_type String, page Int32, amount Int32, ts DateTime64(6))
      ENGINE = MergeTree ORDER BY tuple() SETTINGS fsync_after_insert = 1`);
    peer.run(
      `CREATE MATERIALIZED VIEW totals ENGINE = AggregatingMergeTree ORDER BY (${keys}) SETTINGS fsync_after_insert = 1
        AS SELECT ${stored} FROM events GROUP BY ${keys}`,
    );
    peer.run(`INSERT INTO events ${their(0, ROWS)}`);
    peer.run('OPTIMIZE TABLE totals FINAL');
    const stage = async (round) => {
      const range = [ROWS + round * CHANGED, ROWS + (round + 1) * CHANGED];
      await db.query(`DROP TABLE IF EXISTS batch; CREATE TABLE batch AS ${events(...range)}`);
      peer.run(`CREATE OR REPLACE TABLE batch ENGINE = Memory AS ${their(...range)}`);
    };
    const times = await rounds(9, stage, [
      () => db.rows(`INSERT INTO events FROM batch; REFRESH DYNAMIC TABLE ${name}; FROM ${name}`),
      () => [
        peer.run('INSERT INTO events SELECT * FROM batch'),
        peer.run(`SELECT ${keys}, ${read} FROM totals GROUP BY ${keys}`),
      ],
    ]);
    await checkRefreshed(db, name, QUERIES[name]);
    report(`${name}: insert and read, time over ClickHouse`, { ratio: times[0] / times[1], detail: against(...times) });
  }
}

export async function clickhouse() {
  const [server, peer, bare] = [
    await startPenstock({ args: ['--maintenance-interval', '3600'] }),
    openChdb(),
    await bareDuckDb(),
  ];
  const db = await server.connect();
  console.log(`ClickHouse ${peer.run('SELECT version()').trim()}`);
  await loading(server, db, peer, bare);
  await aggregating(db, peer, bare);
  peer.close();
  bare.close();
}
