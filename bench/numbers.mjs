// Exact arithmetic over 10M rows: division against PostgreSQL, and sums and products against DuckDB's own operators.
import { DISABLED_OPTIMIZERS } from '../dist/storage/engine/engine.js';
import { against, bareDuckDb, report } from '../tests/support/measure.mjs';
import { startPenstock } from '../tests/support/penstock.mjs';
import { startPostgres } from '../tests/support/services.mjs';
import { rounds } from './events.mjs';

const [PRICE, RATE] = ['i % 1000003 * 0.01 + 1', 'i % 9973 * 0.01 + 0.5'];
const FILL = `CREATE TABLE lines AS SELECT (${PRICE})::numeric(12,2) AS price, (${RATE})::numeric(12,2) AS rate,
  (${PRICE})::numeric AS plain_price, (${RATE})::numeric AS plain_rate FROM generate_series(1, 10000000) AS t (i)`;

export async function numbers() {
  const db = await (await startPenstock({ args: ['--maintenance-interval', '3600'] })).connect();
  const postgres = await (await startPostgres()).connect();
  const bare = await bareDuckDb({ disabled_optimizers: DISABLED_OPTIMIZERS });
  await db.query(FILL);
  await postgres.query(FILL);
  await postgres.query('VACUUM ANALYZE lines');
  await bare.run(`${FILL}; CHECKPOINT`);
  const compare = async (title, value, count, other, atMost) => {
    const sql = `SELECT sum(${value}) FROM lines`;
    const [ours, theirs] = await rounds(count, () => {}, [() => db.rows(sql), () => other(sql)]);
    report(title, { ratio: ours / theirs, atMost, detail: against(ours, theirs) });
  };
  await compare('division of numeric(12,2), over PostgreSQL', 'price / rate', 5, postgres.rows, 1);
  await compare('division of plain numeric, over PostgreSQL', 'plain_price / plain_rate', 5, postgres.rows, 1);
  await compare('product of plain numeric, over PostgreSQL', 'plain_price * plain_rate', 5, postgres.rows);
  await compare('sum of numeric(12,2), over bare DuckDB', 'price', 25, bare.run);
  await compare('sum of its products, over bare DuckDB', 'price * (1 - rate) * (1 + rate)', 25, bare.run);
  bare.close();
}
