// Three clients write to a real PostgreSQL at random, while its tables are altered and either server is killed. Every read
// of the mirror, and of a dynamic table over it, must see whole transactions. SEED and EVENTS choose another run.
import { afterAll, expect, test } from 'vitest';
import { alteration, BANK, BANK_TABLES, totalsIn, transactAtRandom } from '../support/bank.mjs';
import { LOGICAL } from '../support/mirrors.mjs';
import { sortedRows, startPenstock } from '../support/penstock.mjs';
import { cleanUp, until } from '../support/processes.mjs';
import { available } from '../support/programs.mjs';
import { seeded } from '../support/random.mjs';
import { startPostgres } from '../support/services.mjs';

const SEED = Number(process.env.SEED ?? 1);
const EVENTS = Number(process.env.EVENTS ?? 24);

afterAll(cleanUp);

test.runIf(available('initdb'))(
  'a mirror shows whole transactions, once',
  { timeout: 60_000 + EVENTS * 20_000 },
  async () => {
    const random = seeded(SEED);
    const postgres = await startPostgres(...LOGICAL, 'deadlock_timeout=20ms');
    let server = await startPenstock();
    const [counts, faults] = [{ transactions: 0, reads: 0, kills: 0 }, []];
    let isDone = false;

    /** Repeats work on a connection, and opens another when its server has been killed. */
    async function repeat(open, work) {
      while (!isDone) {
        const client = await until(() => open().catch(() => undefined));
        try {
          while (!isDone) await work(client);
        } catch (error) {
          if (error.code?.length === 5 && !/^(57P|EPIPE)/.test(error.code)) faults.push(error);
        }
        await client.end();
      }
    }
    const once = async (open, sql) => {
      const client = await open();
      return client.rows(sql).finally(() => client.end());
    };
    const [here, there] = [(sql) => once(() => server.connect(), sql), (sql) => once(postgres.connect, sql)];
    const alter = (sql) =>
      until(() => there(sql).catch((error) => (error.code === '40P01' ? undefined : Promise.reject(error))));
    const copy = (tables) =>
      `COPY OVERWRITE SCHEMA ods FROM READ_POSTGRES(CONNECTION => 'bank', TABLES => '${tables}')`;

    await there(`${BANK}; CREATE TABLE extra (id int PRIMARY KEY); INSERT INTO extra VALUES (1)`);
    const writers = [random.fork(), random.fork(), random.fork()].map((own) =>
      repeat(postgres.connect, async (client) => {
        await transactAtRandom(client, own);
        counts.transactions++;
      }),
    );
    await until(() => counts.transactions > 50);
    await here(`CREATE STORAGE CONNECTION bank ${postgres.connection()}`);
    await here(
      `CREATE PIPE p AS ${copy(BANK_TABLES)}; CREATE DYNAMIC TABLE totals TARGET_LAG = '200 ms' AS ${totalsIn('ods')}`,
    );
    const reader = repeat(
      () => server.connect(),
      async (client) => {
        for (const totals of await client.rows(`${totalsIn('ods')} UNION ALL TABLE totals`))
          if (new Set(totals).size > 1) faults.push(`the totals differ: ${totals}`);
        // A copy would mend a row that was lost or applied twice, and so hide it.
        faults.push(
          ...(await client.rows(
            "SELECT last_copy_reason FROM sys.mirrored_tables WHERE last_copy_reason LIKE '%lacked%'",
          )),
        );
        counts.reads++;
      },
    );

    const events = {
      alter: (n) => alter(alteration(random, n)),
      async killPenstock() {
        server = await server.restart('SIGKILL');
        counts.kills++;
      },
      async killPostgres() {
        await postgres.stop('SIGQUIT');
        await postgres.start();
        counts.kills++;
      },
      changeTables: () => here(`ALTER PIPE p AS ${copy(random.chance(0.5) ? [...BANK_TABLES, 'extra'] : BANK_TABLES)}`),
      async dropColumn(n) {
        await alter(`ALTER TABLE accounts ADD d${n} int DEFAULT 1`);
        await refresh('REFRESH');
        await alter(`ALTER TABLE accounts DROP d${n}`);
        await refresh('RESYNC');
      },
    };
    /** The pipe's first request after the source has crashed may find its connection gone. */
    const refresh = (action) =>
      here(`ALTER PIPE p ${action}`).catch((error) =>
        error.code === '08006' ? here(`ALTER PIPE p ${action}`) : Promise.reject(error),
      );
    const mix = [events.alter, events.alter, events.alter, events.alter, events.killPenstock, ...Object.values(events)];
    for (let n = 1; n <= EVENTS && faults.length === 0; n++) {
      await random.pick(mix)(n);
      const [transactions, reads] = [
        counts.transactions + random.between(0, 150),
        counts.reads + random.between(1, 10),
      ];
      await until(() => faults.length > 0 || (counts.transactions >= transactions && counts.reads >= reads));
      if (random.chance(0.4)) await refresh('REFRESH');
    }
    isDone = true;
    await Promise.all([...writers, reader]);
    expect(faults).toEqual([]);

    await refresh('REFRESH');
    const [db, source] = [await server.connect(), await postgres.connect()];
    for (const table of BANK_TABLES)
      expect(await sortedRows(db, `TABLE ods.${table}`), table).toEqual(await sortedRows(source, `TABLE ${table}`));
    await db.query('REFRESH DYNAMIC TABLE totals');
    expect(await db.rows('TABLE totals')).toEqual(await source.rows(totalsIn('public')));
    console.log(`seed ${SEED}: ${counts.transactions} transactions, ${counts.reads} reads, ${counts.kills} kills`);
  },
);
