// The TPC-H schema and its 22 queries with their validation parameters. The data follows the specification's sizes,
// keys and value ranges but comes from hashes, not from dbgen, so these are not TPC-H results.
const pick = (values, n) => `[${values.map((value) => `'${value}'`)}][1 + ${n}]`;
const roll = (key, salt, sides) => `(hash(hash(${key})::hugeint + ${salt}) % ${sides})::int`;
const any = (values, key, salt) => pick(values.split(','), roll(key, salt, values.split(',').length));
const money = (key, salt) => `((${roll(key, salt, 1099999)} - 99999) * 0.01)::decimal(15,2)`;

const NATIONS =
  'ALGERIA,ARGENTINA,BRAZIL,CANADA,EGYPT,ETHIOPIA,FRANCE,GERMANY,INDIA,INDONESIA,IRAN,IRAQ,JAPAN,JORDAN,KENYA,MOROCCO,MOZAMBIQUE,PERU,CHINA,ROMANIA,SAUDI ARABIA,VIETNAM,RUSSIA,UNITED KINGDOM,UNITED STATES';
const COLOURS = ['green', 'forest', ...Array.from({ length: 38 }, (_, i) => `shade${i}`)].join();

/** Statements that both Penstock and DuckDB run to the same effect. */
export function tpchData(scale) {
  const [suppliers, parts, customers, orders] = [10_000, 200_000, 150_000, 1_500_000].map((n) => Math.round(n * scale));
  const supplierOf = (part, n) =>
    `((${part} + ${n} * (${suppliers >> 2} + (${part} - 1) // ${suppliers})) % ${suppliers} + 1)::int`;
  const price = (part) => `((90000 + (${part} // 10) % 20001 + 100 * (${part} % 1000)) * 0.01)`;
  const keys = (from, to) => `FROM (SELECT range::int AS k FROM range(${from}, ${to}))`;
  const phone = (nation) => `(10 + ${nation}) || '-' || (1000000 + ${roll('k', 9, 8999999)})`;
  const ordered = `date '1992-01-01' + ${roll('k', 1, 2406)}`;
  const ordersBetween = (
    from,
    to,
  ) => `SELECT k AS o_orderkey, 3 * ${roll('k', 2, Math.floor(customers / 3))} + 1 + k % 2 AS o_custkey,
    CASE WHEN ${ordered} < date '1995-04-01' THEN 'F' ELSE 'O' END AS o_orderstatus, (${roll('k', 3, 50000000)} * 0.01)::decimal(15,2) AS o_totalprice,
    ${ordered} AS o_orderdate, ${any('1-URGENT,2-HIGH,3-MEDIUM,4-NOT SPECIFIED,5-LOW', 'k', 4)} AS o_orderpriority, 0 AS o_shippriority,
    md5(k::text) || CASE WHEN ${roll('k', 5, 100)} = 0 THEN ' special packing requests' ELSE ' as usual' END AS o_comment ${keys(from, to)}`;
  const linesBetween = (
    from,
    to,
  ) => `SELECT k AS l_orderkey, p AS l_partkey, ${supplierOf('p', roll('i', 1, 4))} AS l_suppkey, n::int AS l_linenumber,
    q::decimal(15,2) AS l_quantity, (q * ${price('p')})::decimal(15,2) AS l_extendedprice, (${roll('i', 2, 11)} * 0.01)::decimal(15,2) AS l_discount,
    (${roll('i', 3, 9)} * 0.01)::decimal(15,2) AS l_tax, CASE WHEN shipped > date '1995-06-01' THEN 'N' ELSE ${any('R,A', 'i', 4)} END AS l_returnflag,
    CASE WHEN shipped > date '1995-06-17' THEN 'O' ELSE 'F' END AS l_linestatus, shipped AS l_shipdate, ${ordered} + 30 + ${roll('i', 5, 61)} AS l_commitdate,
    shipped + 1 + ${roll('i', 6, 30)} AS l_receiptdate, ${any('DELIVER IN PERSON,COLLECT COD,NONE,TAKE BACK RETURN', 'i', 7)} AS l_shipinstruct,
    ${any('REG AIR,AIR,RAIL,SHIP,TRUCK,MAIL,FOB', 'i', 8)} AS l_shipmode
    FROM (SELECT *, 1 + ${roll('i', 9, parts)} AS p, 1 + ${roll('i', 10, 50)} AS q, ${ordered} + 1 + ${roll('i', 11, 121)} AS shipped
      FROM (SELECT k, n, k::bigint * 8 + n AS i FROM (SELECT k, unnest(range(1, 2 + ${roll('k', 6, 7)})) AS n ${keys(from, to)})))`;
  const tables = {
    region: `SELECT k AS r_regionkey, ${pick(['AFRICA', 'AMERICA', 'ASIA', 'EUROPE', 'MIDDLE EAST'], 'k')} AS r_name ${keys(0, 5)}`,
    nation: `SELECT k AS n_nationkey, ${pick(NATIONS.split(','), 'k')} AS n_name, [0,1,1,1,4,0,3,3,2,2,4,4,2,4,0,0,0,1,2,3,4,2,3,3,1][k + 1] AS n_regionkey ${keys(0, 25)}`,
    supplier: `SELECT k AS s_suppkey, 'Supplier#' || k AS s_name, md5(k::text) AS s_address, k % 25 AS s_nationkey, ${phone('k % 25')} AS s_phone,
      ${money('k', 1)} AS s_acctbal, CASE WHEN ${roll('k', 2, 2000)} = 0 THEN 'Customer has Complaints' ELSE 'none' END AS s_comment ${keys(1, suppliers + 1)}`,
    customer: `SELECT k AS c_custkey, 'Customer#' || k AS c_name, md5(k::text) AS c_address, ${roll('k', 1, 25)} AS c_nationkey, ${phone(roll('k', 1, 25))} AS c_phone,
      ${money('k', 2)} AS c_acctbal, ${any('AUTOMOBILE,BUILDING,FURNITURE,MACHINERY,HOUSEHOLD', 'k', 3)} AS c_mktsegment, repeat(md5(k::text), 2) AS c_comment ${keys(1, customers + 1)}`,
    part: `SELECT k AS p_partkey, ${any(COLOURS, 'k', 1)} || ' ' || ${any(COLOURS, 'k', 2)} AS p_name, 'Manufacturer#' || (1 + ${roll('k', 3, 5)}) AS p_mfgr,
      'Brand#' || (1 + ${roll('k', 3, 5)}) || (1 + ${roll('k', 4, 5)}) AS p_brand, ${any('STANDARD,SMALL,MEDIUM,LARGE,ECONOMY,PROMO', 'k', 5)} || ' ' ||
      ${any('ANODIZED,BURNISHED,PLATED,POLISHED,BRUSHED', 'k', 6)} || ' ' || ${any('TIN,NICKEL,BRASS,STEEL,COPPER', 'k', 7)} AS p_type, 1 + ${roll('k', 8, 50)} AS p_size,
      ${any('SM,LG,MED,JUMBO,WRAP', 'k', 9)} || ' ' || ${any('CASE,BOX,BAG,JAR,PKG,PACK,CAN,DRUM', 'k', 10)} AS p_container ${keys(1, parts + 1)}`,
    partsupp: `SELECT k AS ps_partkey, ${supplierOf('k', 'n')} AS ps_suppkey, 1 + ${roll('k * 4 + n', 1, 9999)} AS ps_availqty,
      (1 + ${roll('k * 4 + n', 2, 99900)} * 0.01)::decimal(15,2) AS ps_supplycost FROM (SELECT k, unnest([0, 1, 2, 3]) AS n ${keys(1, parts + 1)})`,
    orders: ordersBetween(1, orders + 1),
    lineitem: linesBetween(1, orders + 1),
  };
  return {
    create: Object.entries(tables).map(([name, query]) => `CREATE TABLE ${name} AS ${query}`),
    /** Like the specification's refresh functions: new orders come and the oldest go, together `share` of them. */
    change(round, share) {
      const half = Math.round((orders * share) / 2);
      const [from, to] = [orders + 1 + round * half, orders + 1 + (round + 1) * half];
      return `INSERT INTO orders ${ordersBetween(from, to)}; INSERT INTO lineitem ${linesBetween(from, to)};
        DELETE FROM orders WHERE o_orderkey <= ${(round + 1) * half}; DELETE FROM lineitem WHERE l_orderkey <= ${(round + 1) * half}`;
    },
  };
}

const NET = 'l_extendedprice * (1 - l_discount)';
const within = (column, start, span) =>
  `${column} >= date '${start}' AND ${column} < date '${start}' + interval '${span}'`;
const EUROPE =
  "s_suppkey = ps_suppkey AND s_nationkey = n_nationkey AND n_regionkey = r_regionkey AND r_name = 'EUROPE'";
const GERMAN =
  "FROM partsupp, supplier, nation WHERE ps_suppkey = s_suppkey AND s_nationkey = n_nationkey AND n_name = 'GERMANY'";
const CODES = "substring(c_phone FROM 1 FOR 2) IN ('13', '31', '23', '29', '30', '18', '17')";
const shipment = (
  brand,
  containers,
  quantity,
  size,
) => `(p_partkey = l_partkey AND p_brand = 'Brand#${brand}' AND p_container IN (${containers})
  AND l_quantity >= ${quantity} AND l_quantity <= ${quantity} + 10 AND p_size BETWEEN 1 AND ${size} AND l_shipmode IN ('AIR', 'AIR REG') AND l_shipinstruct = 'DELIVER IN PERSON')`;

export const TPCH_QUERIES = [
  `SELECT l_returnflag, l_linestatus, sum(l_quantity) AS sum_qty, sum(l_extendedprice) AS sum_base_price, sum(${NET}) AS sum_disc_price,
    sum(${NET} * (1 + l_tax)) AS sum_charge, avg(l_quantity) AS avg_qty, avg(l_extendedprice) AS avg_price, avg(l_discount) AS avg_disc, count(*) AS count_order
   FROM lineitem WHERE l_shipdate <= date '1998-12-01' - interval '90 days' GROUP BY l_returnflag, l_linestatus ORDER BY l_returnflag, l_linestatus`,
  `SELECT s_acctbal, s_name, n_name, p_partkey, p_mfgr, s_address, s_phone, s_comment FROM part, supplier, partsupp, nation, region
   WHERE p_partkey = ps_partkey AND p_size = 15 AND p_type LIKE '%BRASS' AND ${EUROPE}
    AND ps_supplycost = (SELECT min(ps_supplycost) FROM partsupp, supplier, nation, region WHERE p_partkey = ps_partkey AND ${EUROPE})
   ORDER BY s_acctbal DESC, n_name, s_name, p_partkey LIMIT 100`,
  `SELECT l_orderkey, sum(${NET}) AS revenue, o_orderdate, o_shippriority FROM customer, orders, lineitem
   WHERE c_mktsegment = 'BUILDING' AND c_custkey = o_custkey AND l_orderkey = o_orderkey AND o_orderdate < date '1995-03-15' AND l_shipdate > date '1995-03-15'
   GROUP BY l_orderkey, o_orderdate, o_shippriority ORDER BY revenue DESC, o_orderdate LIMIT 10`,
  `SELECT o_orderpriority, count(*) AS order_count FROM orders WHERE ${within('o_orderdate', '1993-07-01', '3 months')}
    AND EXISTS (SELECT * FROM lineitem WHERE l_orderkey = o_orderkey AND l_commitdate < l_receiptdate) GROUP BY o_orderpriority ORDER BY o_orderpriority`,
  `SELECT n_name, sum(${NET}) AS revenue FROM customer, orders, lineitem, supplier, nation, region
   WHERE c_custkey = o_custkey AND l_orderkey = o_orderkey AND l_suppkey = s_suppkey AND c_nationkey = s_nationkey AND s_nationkey = n_nationkey
    AND n_regionkey = r_regionkey AND r_name = 'ASIA' AND ${within('o_orderdate', '1994-01-01', '1 year')} GROUP BY n_name ORDER BY revenue DESC`,
  `SELECT sum(l_extendedprice * l_discount) AS revenue FROM lineitem
   WHERE ${within('l_shipdate', '1994-01-01', '1 year')} AND l_discount BETWEEN 0.06 - 0.01 AND 0.06 + 0.01 AND l_quantity < 24`,
  `SELECT supp_nation, cust_nation, l_year, sum(volume) AS revenue FROM (
    SELECT n1.n_name AS supp_nation, n2.n_name AS cust_nation, extract(year FROM l_shipdate) AS l_year, ${NET} AS volume
    FROM supplier, lineitem, orders, customer, nation n1, nation n2
    WHERE s_suppkey = l_suppkey AND o_orderkey = l_orderkey AND c_custkey = o_custkey AND s_nationkey = n1.n_nationkey AND c_nationkey = n2.n_nationkey
     AND ((n1.n_name = 'FRANCE' AND n2.n_name = 'GERMANY') OR (n1.n_name = 'GERMANY' AND n2.n_name = 'FRANCE'))
     AND l_shipdate BETWEEN date '1995-01-01' AND date '1996-12-31') AS shipping GROUP BY supp_nation, cust_nation, l_year ORDER BY supp_nation, cust_nation, l_year`,
  `SELECT o_year, sum(CASE WHEN nation = 'BRAZIL' THEN volume ELSE 0 END) / sum(volume) AS mkt_share FROM (
    SELECT extract(year FROM o_orderdate) AS o_year, ${NET} AS volume, n2.n_name AS nation FROM part, supplier, lineitem, orders, customer, nation n1, nation n2, region
    WHERE p_partkey = l_partkey AND s_suppkey = l_suppkey AND l_orderkey = o_orderkey AND o_custkey = c_custkey AND c_nationkey = n1.n_nationkey
     AND n1.n_regionkey = r_regionkey AND r_name = 'AMERICA' AND s_nationkey = n2.n_nationkey
     AND o_orderdate BETWEEN date '1995-01-01' AND date '1996-12-31' AND p_type = 'ECONOMY ANODIZED STEEL') AS all_nations GROUP BY o_year ORDER BY o_year`,
  `SELECT nation, o_year, sum(amount) AS sum_profit FROM (
    SELECT n_name AS nation, extract(year FROM o_orderdate) AS o_year, ${NET} - ps_supplycost * l_quantity AS amount FROM part, supplier, lineitem, partsupp, orders, nation
    WHERE s_suppkey = l_suppkey AND ps_suppkey = l_suppkey AND ps_partkey = l_partkey AND p_partkey = l_partkey AND o_orderkey = l_orderkey
     AND s_nationkey = n_nationkey AND p_name LIKE '%green%') AS profit GROUP BY nation, o_year ORDER BY nation, o_year DESC`,
  `SELECT c_custkey, c_name, sum(${NET}) AS revenue, c_acctbal, n_name, c_address, c_phone, c_comment FROM customer, orders, lineitem, nation
   WHERE c_custkey = o_custkey AND l_orderkey = o_orderkey AND ${within('o_orderdate', '1993-10-01', '3 months')} AND l_returnflag = 'R' AND c_nationkey = n_nationkey
   GROUP BY c_custkey, c_name, c_acctbal, c_phone, n_name, c_address, c_comment ORDER BY revenue DESC LIMIT 20`,
  `SELECT ps_partkey, sum(ps_supplycost * ps_availqty) AS value ${GERMAN} GROUP BY ps_partkey
   HAVING sum(ps_supplycost * ps_availqty) > (SELECT sum(ps_supplycost * ps_availqty) * 0.0001 ${GERMAN}) ORDER BY value DESC`,
  `SELECT l_shipmode, sum(CASE WHEN o_orderpriority = '1-URGENT' OR o_orderpriority = '2-HIGH' THEN 1 ELSE 0 END) AS high_line_count,
    sum(CASE WHEN o_orderpriority <> '1-URGENT' AND o_orderpriority <> '2-HIGH' THEN 1 ELSE 0 END) AS low_line_count FROM orders, lineitem
   WHERE o_orderkey = l_orderkey AND l_shipmode IN ('MAIL', 'SHIP') AND l_commitdate < l_receiptdate AND l_shipdate < l_commitdate
    AND ${within('l_receiptdate', '1994-01-01', '1 year')} GROUP BY l_shipmode ORDER BY l_shipmode`,
  `SELECT c_count, count(*) AS custdist FROM (SELECT c_custkey, count(o_orderkey) FROM customer LEFT OUTER JOIN orders
    ON c_custkey = o_custkey AND o_comment NOT LIKE '%special%requests%' GROUP BY c_custkey) AS c_orders (c_custkey, c_count)
   GROUP BY c_count ORDER BY custdist DESC, c_count DESC`,
  `SELECT 100.00 * sum(CASE WHEN p_type LIKE 'PROMO%' THEN ${NET} ELSE 0 END) / sum(${NET}) AS promo_revenue FROM lineitem, part
   WHERE l_partkey = p_partkey AND ${within('l_shipdate', '1995-09-01', '1 month')}`,
  `WITH revenue (supplier_no, total_revenue) AS (SELECT l_suppkey, sum(${NET}) FROM lineitem WHERE ${within('l_shipdate', '1996-01-01', '3 months')} GROUP BY l_suppkey)
   SELECT s_suppkey, s_name, s_address, s_phone, total_revenue FROM supplier, revenue
   WHERE s_suppkey = supplier_no AND total_revenue = (SELECT max(total_revenue) FROM revenue) ORDER BY s_suppkey`,
  `SELECT p_brand, p_type, p_size, count(DISTINCT ps_suppkey) AS supplier_cnt FROM partsupp, part
   WHERE p_partkey = ps_partkey AND p_brand <> 'Brand#45' AND p_type NOT LIKE 'MEDIUM POLISHED%' AND p_size IN (49, 14, 23, 45, 19, 3, 36, 9)
    AND ps_suppkey NOT IN (SELECT s_suppkey FROM supplier WHERE s_comment LIKE '%Customer%Complaints%')
   GROUP BY p_brand, p_type, p_size ORDER BY supplier_cnt DESC, p_brand, p_type, p_size`,
  `SELECT sum(l_extendedprice) / 7.0 AS avg_yearly FROM lineitem, part WHERE p_partkey = l_partkey AND p_brand = 'Brand#23' AND p_container = 'MED BOX'
    AND l_quantity < (SELECT 0.2 * avg(l_quantity) FROM lineitem WHERE l_partkey = p_partkey)`,
  `SELECT c_name, c_custkey, o_orderkey, o_orderdate, o_totalprice, sum(l_quantity) FROM customer, orders, lineitem
   WHERE o_orderkey IN (SELECT l_orderkey FROM lineitem GROUP BY l_orderkey HAVING sum(l_quantity) > 300) AND c_custkey = o_custkey AND o_orderkey = l_orderkey
   GROUP BY c_name, c_custkey, o_orderkey, o_orderdate, o_totalprice ORDER BY o_totalprice DESC, o_orderdate LIMIT 100`,
  `SELECT sum(${NET}) AS revenue FROM lineitem, part WHERE ${shipment(12, "'SM CASE', 'SM BOX', 'SM PACK', 'SM PKG'", 1, 5)}
    OR ${shipment(23, "'MED BAG', 'MED BOX', 'MED PKG', 'MED PACK'", 10, 10)} OR ${shipment(34, "'LG CASE', 'LG BOX', 'LG PACK', 'LG PKG'", 20, 15)}`,
  `SELECT s_name, s_address FROM supplier, nation WHERE s_suppkey IN (SELECT ps_suppkey FROM partsupp
    WHERE ps_partkey IN (SELECT p_partkey FROM part WHERE p_name LIKE 'forest%') AND ps_availqty > (SELECT 0.5 * sum(l_quantity) FROM lineitem
     WHERE l_partkey = ps_partkey AND l_suppkey = ps_suppkey AND ${within('l_shipdate', '1994-01-01', '1 year')}))
    AND s_nationkey = n_nationkey AND n_name = 'CANADA' ORDER BY s_name`,
  `SELECT s_name, count(*) AS numwait FROM supplier, lineitem l1, orders, nation
   WHERE s_suppkey = l1.l_suppkey AND o_orderkey = l1.l_orderkey AND o_orderstatus = 'F' AND l1.l_receiptdate > l1.l_commitdate
    AND EXISTS (SELECT * FROM lineitem l2 WHERE l2.l_orderkey = l1.l_orderkey AND l2.l_suppkey <> l1.l_suppkey)
    AND NOT EXISTS (SELECT * FROM lineitem l3 WHERE l3.l_orderkey = l1.l_orderkey AND l3.l_suppkey <> l1.l_suppkey AND l3.l_receiptdate > l3.l_commitdate)
    AND s_nationkey = n_nationkey AND n_name = 'SAUDI ARABIA' GROUP BY s_name ORDER BY numwait DESC, s_name LIMIT 100`,
  `SELECT cntrycode, count(*) AS numcust, sum(c_acctbal) AS totacctbal FROM (SELECT substring(c_phone FROM 1 FOR 2) AS cntrycode, c_acctbal FROM customer
    WHERE ${CODES} AND c_acctbal > (SELECT avg(c_acctbal) FROM customer WHERE c_acctbal > 0.00 AND ${CODES})
     AND NOT EXISTS (SELECT * FROM orders WHERE o_custkey = c_custkey)) AS custsale GROUP BY cntrycode ORDER BY cntrycode`,
];
