// What Penstock adds to a query that it sends to Trino, on a coordinator and one worker.
import { isDeepStrictEqual } from 'node:util';
import { against, report, timed } from '../tests/support/measure.mjs';
import { startPenstock } from '../tests/support/penstock.mjs';
import { TPCH_QUERIES, tpchData } from '../tests/support/tpch.mjs';
import { withTrino } from '../tests/support/trino.mjs';
import { rounds } from './events.mjs';

const SCALE = 0.3;

/** The one thing that Trino spells otherwise. */
const respelled = (query) => query.replace(/interval '(\d+) ([a-z]+?)s?'/g, "interval '$1' $2");

export async function trino() {
  const server = await startPenstock({ args: ['--maintenance-interval', '3600'] });
  const [local, big] = [await server.connect(), await server.connect()];
  await local.query("ALTER SCHEMA public SET PROPERTIES ('table_format' = 'iceberg')");
  for (const sql of tpchData(SCALE).create) await local.query(sql);
  const cluster = await withTrino(local, { hasWorker: true, memory: '4g', isQuick: false });
  await big.query('USE VCLUSTER big');
  // This pass also warms Trino up.
  for (const [i, query] of TPCH_QUERIES.entries())
    if (!isDeepStrictEqual(await big.rows(query), await local.rows(query)))
      throw new Error(`query ${i + 1} has other rows on Trino`);
  const totals = [0, 0, 0];
  for (const query of TPCH_QUERIES) {
    const times = await rounds(3, () => {}, [() => big.rows(query), () => cluster.rows(respelled(query))]);
    for (const [i, time] of [...times, await timed(() => local.rows(query))].entries()) totals[i] += time;
  }
  const [through, straight, here] = totals;
  report(`TPC-H at scale ${SCALE} through Penstock, over Trino`, {
    ratio: through / straight,
    atMost: 1.2,
    detail: against(through, straight),
  });
  report('the same, over the default vcluster', { ratio: through / here, detail: against(through, here) });
}
