import { readdirSync } from 'node:fs';
import fc from 'fast-check';
import { afterAll, expect, test } from 'vitest';
import { sharedKafka } from '../support/kafka-shared.mjs';
import { startPenstock } from '../support/penstock.mjs';
import { cleanUp, until } from '../support/processes.mjs';
import { available } from '../support/programs.mjs';

const KILLS = Number(process.env.KILLS ?? 20);
const STATS =
  'SELECT id % 7 AS bucket, count(*) AS n, count(DISTINCT id % 100) AS kinds, max(id) AS top FROM events GROUP BY 1';
const MERGE = `MERGE INTO replica r USING stats_changes s ON r.bucket = s.bucket
  WHEN MATCHED AND s.__change_type = 'UPDATE_AFTER' THEN UPDATE SET n = s.n, kinds = s.kinds, top = s.top
  WHEN NOT MATCHED AND s.__change_type = 'INSERT' THEN INSERT VALUES (s.bucket, s.n, s.kinds, s.top)`;
const AUDIT = 'INSERT INTO audit SELECT id FROM arrivals';

afterAll(cleanUp);

test.runIf(available('kafka'))(
  'every record lands exactly once, however often the server is killed',
  { timeout: 60_000 + KILLS * 10_000 },
  async () => {
    const kafka = await sharedKafka();
    await kafka.createTopic('crashes', { partitions: 4 });
    let server = await startPenstock({ args: ['--maintenance-interval', '0.4'] });
    const [kept, purged] = [server.folder('kept'), server.folder('purged')];
    await (await server.connect()).query(`
    CREATE TABLE events (id bigint); CREATE TABLE audit (id bigint); CREATE TABLE direct (id bigint);
    CREATE STORAGE CONNECTION k TYPE KAFKA BOOTSTRAP_SERVERS = ['${kafka.address}'];
    CREATE EXTERNAL VOLUME kept LOCATION '${kept.url}'; CREATE EXTERNAL VOLUME purged LOCATION '${purged.url}';
    CREATE DYNAMIC TABLE stats TARGET_LAG = '100 milliseconds' AS ${STATS};
    CREATE DYNAMIC TABLE total TARGET_LAG = '100 milliseconds' AS SELECT sum(n) AS n FROM stats;
    CREATE TABLE STREAM stats_changes ON TABLE stats; CREATE TABLE replica AS SELECT * FROM stats;
    CREATE TABLE STREAM arrivals ON TABLE events WITH PROPERTIES ('TABLE_STREAM_MODE' = 'APPEND_ONLY');
    CREATE PIPE topic AS COPY INTO events FROM READ_KAFKA(CONNECTION => 'k', TOPIC => 'crashes') USING JSON;
    CREATE PIPE kept BATCH_INTERVAL_IN_SECONDS = '0.05' AS COPY INTO events FROM VOLUME kept USING CSV;
    CREATE PIPE purged INGEST_MODE = 'LIST_PURGE' BATCH_INTERVAL_IN_SECONDS = '0.05' AS COPY INTO events FROM VOLUME purged USING JSON`);

    let [sent, broken, attempted] = [0, 0, 0];
    const acknowledged = [];
    const next = (count) => Array.from({ length: count }, () => sent++);
    for (const commits of fc.sample(fc.integer({ min: 1, max: 12 }), { seed: 2, numRuns: KILLS })) {
      const db = await server.connect();
      const goal = acknowledged.length + commits;
      const writing = (async () => {
        for (;;) {
          const id = attempted++;
          await db.query(`INSERT INTO direct VALUES (${id})`);
          acknowledged.push(id);
          await db.query(MERGE);
          await db.query(AUDIT);
        }
      })().catch((error) => error);
      await until(async () => {
        await kafka.produce('crashes', [...next(40).map((id) => ({ id })), `{broken ${broken++}`]);
        if (broken % 8 === 0) kept.put(`${sent}.csv`, next(30).join('\n'));
        if (broken % 8 === 4) purged.put(`${sent}.json`, JSON.stringify(next(30).map((id) => ({ id }))));
        return acknowledged.length >= goal;
      });
      server = await server.restart('SIGKILL');
      expect((await writing).severity).toBeUndefined();
    }

    const db = await server.connect();
    await until(
      async () => Number(await db.value('SELECT n FROM total')) >= sent && readdirSync(purged.path).length === 0,
      'the pipes to catch up',
    ).catch(async (error) => {
      const state =
        await db.text(`SELECT ${sent} AS sent, count(*), (SELECT n FROM total) FROM events; SELECT pipe_name, pipe_status, error_message, offset_lag FROM sys.pipes;
        SELECT name, state, last_error FROM sys.dynamic_tables`);
      throw new Error(
        `${error.message}: ${JSON.stringify(state.map(({ rows }) => rows))} ${readdirSync(purged.path)}\n${server.child.output}`,
      );
    });
    await db.query(`${MERGE}; ${AUDIT}`);
    const differs = (a, b) => db.rows(`((${a}) EXCEPT ALL (${b})) UNION ALL ((${b}) EXCEPT ALL (${a}))`);
    expect(await differs('FROM events', `FROM range(${sent})`)).toEqual([]);
    expect(await differs('FROM audit', 'FROM events')).toEqual([]);
    expect(await differs('FROM stats', STATS)).toEqual([]);
    expect(await differs('FROM replica', STATS)).toEqual([]);
    expect(await db.rows(`SELECT unnest([${acknowledged}]) EXCEPT ALL FROM direct`)).toEqual([]);
    await until(async () => Number(await db.value('SELECT count(*) FROM sys.rejects')) >= broken);
    expect(await db.rows('SELECT count(*), count(DISTINCT raw) FROM sys.rejects')).toEqual([
      [String(broken), String(broken)],
    ]);
    expect(
      await db.rows(
        "SELECT DISTINCT refresh_mode_reason FROM sys.refresh_history WHERE refresh_mode = 'FULL' OR state = 'FAILED'",
      ),
    ).toEqual([['first refresh']]);
    await kafka.disconnect();
  },
);
