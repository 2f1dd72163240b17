// Random writers, consumers and restarts against a model in memory. SEED and RUNS widen it.
import fc from 'fast-check';
import { afterAll, expect, test } from 'vitest';
import { startPenstock } from '../support/penstock.mjs';
import { cleanUp, until } from '../support/processes.mjs';

const [WRITERS, KEYS] = [3, 6];
const writer = fc.nat(WRITERS - 1);
const key = fc.nat(KEYS - 1);
const steps = fc.array(
  fc.oneof(
    {
      weight: 24,
      arbitrary: fc.record({
        kind: fc.constantFrom('put', 'put', 'add', 'delete', 'rekey'),
        writer,
        key,
        value: fc.nat(2),
      }),
    },
    { weight: 9, arbitrary: fc.record({ kind: fc.constantFrom('COMMIT', 'COMMIT', 'COMMIT', 'ROLLBACK'), writer }) },
    {
      weight: 5,
      arbitrary: fc.record({ kind: fc.constantFrom('consume', 'consume twice', 'consume in vain', 'subscribe late') }),
    },
    { weight: 1, arbitrary: fc.record({ kind: fc.constantFrom('SIGKILL', 'SIGTERM') }) },
  ),
  { minLength: 60, maxLength: 60 },
);

const merge = (
  replica,
) => `MERGE INTO ${replica} r USING (FROM ${replica}_changes WHERE __change_type <> 'UPDATE_BEFORE') c ON r.k = c.k
  WHEN MATCHED AND c.__change_type = 'DELETE' THEN DELETE WHEN MATCHED THEN UPDATE SET * WHEN NOT MATCHED THEN INSERT *`;
const LOG =
  "INSERT INTO log SELECT k, v, CASE WHEN __change_type IN ('INSERT', 'UPDATE_AFTER') THEN 1 ELSE -1 END FROM log_changes";
const sorted = (rows) => [...rows].map(String).sort();

/** Each writer has keys of its own, so its transaction's effect does not depend on the others'. */
function written({ kind, writer, key, value }, rows) {
  const [k, next] = [key, (key + 1) % KEYS].map((each) => each * WRITERS + writer);
  if (kind === 'delete') return rows.delete(k) && `DELETE FROM t WHERE k = ${k}`;
  if (kind === 'add')
    return rows.has(k) && rows.set(k, rows.get(k) + value) && `UPDATE t SET v = v + ${value} WHERE k = ${k}`;
  if (kind === 'rekey')
    return (
      rows.has(k) &&
      !rows.has(next) &&
      rows.set(next, rows.get(k)).delete(k) &&
      `UPDATE t SET k = ${next} WHERE k = ${k}`
    );
  return rows.set(k, value) && `INSERT INTO t VALUES (${k}, ${value}) ON CONFLICT (k) DO UPDATE SET v = excluded.v`;
}

afterAll(cleanUp);

const RUNS = Number(process.env.RUNS ?? 6);
test('every replica converges, and every past version reads back exactly', { timeout: RUNS * 30_000 }, async () => {
  let server = await startPenstock({ args: ['--maintenance-interval', '0.3'] });
  let run = 0;
  const property = fc.asyncProperty(steps, async (script) => {
    const schema = `run${run++}`;
    const connect = () =>
      Promise.all(Array.from({ length: WRITERS + 2 }, () => server.connect({ options: `-c search_path=${schema}` })));
    let [db, rival, ...writers] = await connect();
    await db.query(
      `CREATE SCHEMA ${schema}; CREATE TABLE t (k int PRIMARY KEY, v int); CREATE TABLE log (k int, v int, weight int); CREATE TABLE STREAM log_changes ON TABLE t`,
    );
    const replicas = [];
    const follow = async (name, properties = '') => {
      await db.query(
        `CREATE TABLE ${name} (k int, v int); CREATE TABLE STREAM ${name}_changes ON TABLE t ${properties}`,
      );
      replicas.push(name);
    };
    await follow('by_task');
    await follow('by_hand');
    await db.query(`CREATE TASK sync WHEN SYSTEM$STREAM_HAS_DATA('by_task_changes') AS ${merge('by_task')}`);
    const committed = writers.map(() => new Map());
    let open = [];
    const past = [];
    const state = () => sorted(committed.flatMap((rows) => [...rows]));
    for (const step of script) {
      const { kind, writer } = step;
      if (kind.startsWith('SIG')) {
        server = await server.restart(kind);
        [[db, rival, ...writers], open] = [await connect(), []];
      } else if (kind === 'consume') await db.query(`${merge('by_hand')}; ${LOG}`);
      else if (kind === 'consume twice') await Promise.all([db.query(LOG), rival.query(LOG)]);
      else if (kind === 'consume in vain') await db.query(`BEGIN; ${LOG}; ${merge('by_hand')}; ROLLBACK`);
      else if (kind === 'subscribe late')
        await follow(`late${replicas.length}`, "WITH PROPERTIES ('SHOW_INITIAL_ROWS' = 'TRUE')");
      else if (kind !== 'COMMIT' && kind !== 'ROLLBACK') {
        if (!open[writer]) await writers[writer].query('BEGIN');
        open[writer] ??= new Map(committed[writer]);
        await writers[writer].query(written(step, open[writer]) || 'SELECT 1');
      } else if (open[writer]) {
        await writers[writer].query(kind);
        if (kind === 'COMMIT') committed[writer] = open[writer];
        open[writer] = undefined;
        const [[version, time]] = await db.rows("SELECT max(version), now() FROM table_history('t')");
        past.push({ version, time, rows: state() });
      }
    }
    for (const name of replicas.slice(1)) for (let round = 0; round < 2; round++) await db.query(merge(name));
    await db.query(LOG);
    await until(async () => (await db.value("SELECT SYSTEM$STREAM_HAS_DATA('by_task_changes')")) === 'f');
    for (const name of ['t', ...replicas]) expect(sorted(await db.rows(`FROM ${name}`)), name).toEqual(state());
    expect(sorted(await db.rows('SELECT k, v, sum(weight) FROM log GROUP BY k, v HAVING sum(weight) <> 0'))).toEqual(
      sorted(state().map((row) => `${row},1`)),
    );
    for (const { version, time, rows } of past) {
      expect(sorted(await db.rows(`FROM t VERSION AS OF ${version}`))).toEqual(rows);
      expect(sorted(await db.rows('FROM t TIMESTAMP AS OF $1', [time]))).toEqual(rows);
      const stepped = `SELECT k, v FROM (SELECT k, v, 1 AS weight FROM t VERSION AS OF ${version} UNION ALL
        SELECT k, v, CASE WHEN __change_type IN ('INSERT', 'UPDATE_AFTER') THEN 1 ELSE -1 END FROM table_changes('t', ${version}, map('TABLE_STREAM_MODE', 'ORIGINAL'))) GROUP BY k, v HAVING sum(weight) <> 0`;
      expect(sorted(await db.rows(stepped))).toEqual(state());
    }
    await Promise.all([rival, ...writers].map((client) => client.end()));
    const middle = past[past.length >> 1];
    if (middle)
      expect(sorted(await db.rows(`RESTORE TABLE t TO VERSION AS OF ${middle.version}; FROM t`))).toEqual(middle.rows);
    await db.end();
  });
  await fc.assert(property, { seed: Number(process.env.SEED ?? 6), numRuns: RUNS, endOnFailure: true });
});
