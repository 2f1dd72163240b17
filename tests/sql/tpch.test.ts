import { afterAll, expect, test } from 'vitest';
import { startPenstock } from '../support/penstock.mjs';
import { cleanUp } from '../support/processes.mjs';
import { TPCH_QUERIES, tpchData } from '../support/tpch.mjs';

afterAll(cleanUp);

test('all 22 TPC-H queries refresh incrementally, and equal their queries', async () => {
  const db = await (await startPenstock()).connect();
  const data = tpchData(0.02);
  await db.query(data.create.join(';'));
  for (const [i, query] of TPCH_QUERIES.entries())
    await db.query(`CREATE DYNAMIC TABLE q${i + 1} REFRESH_MODE = INCREMENTAL AS ${query}`);
  const others = `UPDATE part SET p_size = 15, p_brand = 'Brand#23' WHERE p_partkey % 37 = 0; DELETE FROM supplier WHERE s_suppkey % 31 = 0;
    UPDATE partsupp SET ps_availqty = ps_availqty * 2 WHERE ps_partkey % 11 = 0; UPDATE customer SET c_acctbal = 9000 WHERE c_custkey % 13 = 0;
    UPDATE lineitem SET l_quantity = 50, l_receiptdate = l_commitdate WHERE l_orderkey % 50 = 0; UPDATE nation SET n_regionkey = 3 WHERE n_name = 'CHINA'`;
  for (const change of [data.change(0, 0.05), `${data.change(1, 0.05)}; ${others}`]) {
    await db.query(change);
    for (const [i, query] of TPCH_QUERIES.entries()) {
      const sorted = async (text) => (await db.rows(text)).map(String).sort();
      const rows = await sorted(`REFRESH DYNAMIC TABLE q${i + 1}; SELECT * FROM q${i + 1}`);
      expect(rows, `query ${i + 1}`).toEqual(await sorted(query));
      expect(rows.length, `query ${i + 1}`).toBeGreaterThan(0);
    }
  }
  expect(
    await db.rows(
      "SELECT count(*) FILTER (refresh_mode = 'FULL'), count(DISTINCT name) FILTER (refresh_mode = 'INCREMENTAL') FROM sys.refresh_history",
    ),
  ).toEqual([['22', '22']]);
});
