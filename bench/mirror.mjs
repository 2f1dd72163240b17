// A mirror of pgbench's tables, beside PostgreSQL's own logical subscriber and Debezium. Each works while the others rest.

import { setTimeout as sleep } from 'node:timers/promises';
import { startDebezium } from '../tests/support/debezium.mjs';
import { against, percentile, report, residentMb, timed } from '../tests/support/measure.mjs';
import { startPenstock } from '../tests/support/penstock.mjs';
import { launch, until } from '../tests/support/processes.mjs';
import { available, findProgram } from '../tests/support/programs.mjs';
import { startPostgres } from '../tests/support/services.mjs';

/** Each unit of scale has 100,000 accounts. */
const SCALE = Number(process.env.MIRROR_SCALE ?? 50);
const ROWS = SCALE * 100_000;
const TRANSACTIONS = SCALE * 4000;
const STEADY = { seconds: Number(process.env.LAG_SECONDS ?? 60), perSecond: 1000 };
const PATIENCE_MS = 1_200_000;
const DIGEST = `SELECT count(*), sum(abalance), sum(aid::bigint * abalance), (SELECT sum(bbalance) FROM pgbench_branches),
  (SELECT sum(tbalance) FROM pgbench_tellers), (SELECT count(*) FROM pgbench_history) FROM pgbench_accounts`;

/** pgbench's own transaction, made in the server, which takes a fraction of the time. */
const BACKLOG = `DO $$ DECLARE a int; b int; t int; d int; BEGIN FOR i IN 1..${TRANSACTIONS} LOOP
  a := 1 + floor(random() * ${ROWS}); b := 1 + floor(random() * ${SCALE}); t := 1 + floor(random() * ${SCALE * 10}); d := random() * 10000 - 5000;
  UPDATE pgbench_accounts SET abalance = abalance + d WHERE aid = a; UPDATE pgbench_tellers SET tbalance = tbalance + d WHERE tid = t;
  UPDATE pgbench_branches SET bbalance = bbalance + d WHERE bid = b; INSERT INTO pgbench_history VALUES (t, b, a, d, now());
  COMMIT; END LOOP; END $$`;

async function pgbench({ port }, ...args) {
  const child = launch(findProgram('pgbench'), [
    '-h',
    '127.0.0.1',
    '-p',
    String(port),
    '-U',
    'postgres',
    ...args,
    'postgres',
  ]);
  if ((await child.exited) !== 0) throw new Error(child.output);
  return child.output;
}

async function checkEqual(copy, source) {
  if (String(await copy.rows(DIGEST)) !== String(await source.rows(DIGEST)))
    throw new Error('a copy differs from the source');
}

/** A peer copies the tables, rests while a backlog grows, and then catches up. */
async function subscriber(postgres, source) {
  const own = await startPostgres('max_wal_size=8GB');
  await pgbench(own, '-i', '-I', 'dtp');
  const db = await own.connect();
  return {
    async copy() {
      await db.query(
        `CREATE SUBSCRIPTION peer CONNECTION 'host=127.0.0.1 port=${postgres.port} user=postgres' PUBLICATION peers`,
      );
      await until(
        async () =>
          (await sleep(50).then(() =>
            db.value("SELECT bool_and(srsubstate IN ('s', 'r')) FROM pg_subscription_rel"),
          )) === 't',
        'its copy',
        PATIENCE_MS,
      );
    },
    rest: () => db.query('ALTER SUBSCRIPTION peer DISABLE'),
    /** Its launcher may take seconds to start a worker, and those are not counted. */
    async catchUp() {
      const end = await source.value('SELECT pg_current_wal_lsn()');
      await db.query('ALTER SUBSCRIPTION peer ENABLE');
      await until(() => db.value('SELECT pid FROM pg_stat_subscription WHERE relid IS NULL'));
      const isDone = `SELECT write_lsn >= '${end}' FROM pg_stat_replication WHERE application_name = 'peer'`;
      return timed(() =>
        until(async () => (await sleep(50).then(() => source.value(isDone))) === 't', 'its backlog', PATIENCE_MS),
      );
    },
    async stop() {
      await checkEqual(db, source);
      await db.query('DROP SUBSCRIPTION peer');
      await own.stop('SIGQUIT');
    },
  };
}

/** The time from Debezium's first event to its last. It only counts them, and neither serializes nor stores any. */
async function debezium(postgres, mode, events) {
  const settings = { 'snapshot.mode': mode, 'max.batch.size': 8192, 'max.queue.size': 32_768 };
  const connector = startDebezium(postgres, { settings, tuning: ['-Xmx1g', '-XX:+UseParallelGC'] });
  const { firstAt, lastAt } = await connector.reaches(events, PATIENCE_MS);
  await connector.stop();
  return lastAt - firstAt;
}

function reportRates(what, count, ours, theirs) {
  const rates = [ours, theirs].map((ms) => `${Math.round(count / ms)}k a second`);
  report(`mirror: ${what}, rate over Debezium's`, { ratio: theirs / ours, detail: rates.join(' against ') });
}

async function steadyLag(postgres, db) {
  await db.query(`CREATE DYNAMIC TABLE totals TARGET_LAG = '500 milliseconds' AS
    SELECT * FROM (SELECT sum(abalance) AS held FROM pgbench_accounts) a, (SELECT sum(delta) AS moved, max(mtime) AS newest FROM pgbench_history) h`);
  const running = pgbench(
    postgres,
    '-n',
    '-M',
    'prepared',
    '-c',
    '8',
    '-R',
    String(STEADY.perSecond),
    '-T',
    String(STEADY.seconds),
  );
  const [ages, end] = [[], Date.now() + STEADY.seconds * 1000];
  for (await sleep(2000); Date.now() < end; await sleep(50 + Math.random() * 100)) {
    const [[age, isWhole]] = await db.rows('SELECT epoch_ms(now()) - epoch_ms(newest), held = moved FROM totals');
    if (isWhole !== 't') throw new Error('the dynamic table shows part of a transaction');
    ages.push(Number(age));
  }
  const rate = Math.round(Number(/tps = ([\d.]+)/.exec(await running)[1]));
  report("mirror: a dynamic table's age at the 99th percentile, in s", {
    ratio: percentile(ages, 0.99) / 1000,
    atMost: 1,
    detail: `median ${percentile(ages, 0.5)} ms; ${rate} transactions/s for ${STEADY.seconds} s`,
  });
  await db.query('DROP DYNAMIC TABLE totals');
}

export async function mirror() {
  if (!available('initdb', 'pgbench')) return console.log('mirror: skipped, as PostgreSQL is not installed');
  const postgres = await startPostgres('wal_level=logical', 'max_wal_size=8GB');
  await pgbench(postgres, '-i', '-I', 'dtGvp', '-s', String(SCALE));
  const source = await postgres.connect();
  await source.query(
    'ALTER TABLE pgbench_history REPLICA IDENTITY FULL; CREATE PUBLICATION peers FOR ALL TABLES; CHECKPOINT',
  );
  const server = await startPenstock({ args: ['--memory-limit', '1GB'] });
  const db = await server.connect();
  await db.query(`CREATE STORAGE CONNECTION bench ${postgres.connection()}`);
  const refresh = () => db.query('ALTER PIPE p REFRESH');
  const peer = await subscriber(postgres, source);

  const copy = await timed(async () => {
    await db.query(
      "CREATE PIPE p AS COPY INTO SCHEMA public FROM READ_POSTGRES(CONNECTION => 'bench', TABLES => 'public.*')",
    );
    await refresh();
  });
  await db.query('ALTER PIPE p SUSPEND');
  const theirCopy = await timed(peer.copy);
  await peer.rest();
  report(`mirror: first copy of ${ROWS} rows, over a subscriber's`, {
    ratio: copy / theirCopy,
    atMost: 1,
    detail: against(copy, theirCopy),
  });

  const hasDebezium = available('debezium');
  if (hasDebezium) reportRates('rows copied', ROWS, copy, await debezium(postgres, 'initial', ROWS + SCALE * 11));

  await source.query('SET synchronous_commit = off');
  await source.query(BACKLOG);
  await source.query('CHECKPOINT');
  const backlog = await timed(() => db.query('ALTER PIPE p RESUME').then(refresh));
  await checkEqual(db, source);
  const theirBacklog = await peer.catchUp();
  await peer.stop();
  report(`mirror: backlog of ${TRANSACTIONS} transactions, likewise`, {
    ratio: backlog / theirBacklog,
    atMost: 1,
    detail: against(backlog, theirBacklog),
  });

  if (hasDebezium) {
    reportRates('transactions', TRANSACTIONS, backlog, await debezium(postgres, 'no_data', 4 * TRANSACTIONS));
    await until(() => source.query("SELECT pg_drop_replication_slot('debezium')").catch(() => false));
  }

  await steadyLag(postgres, db);

  const update = await timed(() => source.query('UPDATE pgbench_accounts SET abalance = abalance + 1'));
  const large = await timed(refresh);
  await checkEqual(db, source);
  report(`mirror: one update of ${ROWS} rows, over the source's`, {
    ratio: large / update,
    detail: `${against(large, update)}; at most ${Math.round(residentMb(server.child, 'VmHWM'))} MB under a limit of 1 GB`,
  });
}
