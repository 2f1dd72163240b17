-- Any SELECT that DuckDB can run goes through our tree and back.
CREATE TABLE s (city text, year int, sales int);
INSERT INTO s VALUES ('a', 2020, 1), ('a', 2021, 2), ('b', 2020, 4), ('b', 2021, 8);
--| INSERT 4
SELECT city, sum(sales) FROM s GROUP BY ALL ORDER BY ALL DESC;
--| city | sum
--| b | 12
--| a | 3
SELECT city, year, sum(sales), grouping(city, year) FROM s GROUP BY ROLLUP (city, year) HAVING sum(sales) > 4 ORDER BY 3;
--| city | year | sum | grouping
--| b | 2021 | 8 | 0
--| b | NULL | 12 | 1
--| NULL | NULL | 15 | 3
SELECT count(*) FROM s GROUP BY ();
--| count
--| 4
SELECT DISTINCT ON (city) city, sales FROM s ORDER BY city, sales DESC;
--| city | sales
--| a | 2
--| b | 8
SELECT city FROM s WINDOW w AS (ORDER BY sales DESC) QUALIFY rank() OVER w = 1;
--| city
--| b
SELECT sum(sales) OVER (ORDER BY sales ROWS BETWEEN 1 PRECEDING AND 1 FOLLOWING EXCLUDE CURRENT ROW) AS around,
  lag(nullif(sales, 2) IGNORE NULLS) OVER (ORDER BY sales) AS earlier,
  count(*) FILTER (WHERE year = 2020) OVER (ORDER BY sales RANGE 2 PRECEDING) AS near FROM s ORDER BY sales;
--| around | earlier | near
--| 2 | NULL | 1
--| 5 | 1 | 1
--| 10 | 1 | 1
--| 4 | 4 | 0
SELECT * EXCLUDE (year) REPLACE (sales / 2 AS sales) RENAME (city AS town) FROM s ORDER BY 2 LIMIT 2 OFFSET 1;
--| town | sales
--| a | 1
--| b | 2
SELECT max(COLUMNS('^(y|s)')) FROM s;
--| year | sales
--| 2021 | 8
FROM s SELECT sales ORDER BY 1 LIMIT 50%;
--| sales
--| 1
--| 2
SELECT * FROM s PIVOT (sum(sales) FOR year IN (2020, 2021 AS next)) ORDER BY city;
--| city | 2020 | next
--| a | 1 | 2
--| b | 4 | 8
PIVOT s ON year USING sum(sales);
--| ERROR 0A000 at "PIVOT": this form of query is not supported
--| HINT: PIVOT needs its values listed: PIVOT t ON c IN (...).
SELECT * FROM (SELECT 1 AS a, NULL AS b) UNPIVOT INCLUDE NULLS (v FOR k IN (a, b AS second));
--| k | v
--| a | 1
--| second | NULL
SELECT city FROM s EXCEPT ALL SELECT 'a' INTERSECT SELECT 'a' ORDER BY 1;
--| city
--| a
--| b
--| b
SELECT 1 AS a UNION ALL BY NAME SELECT 2 AS b ORDER BY a;
--| a | b
--| 1 | NULL
--| NULL | 2
SELECT x.city, y.top FROM (SELECT DISTINCT city FROM s) x, LATERAL (SELECT max(sales) AS top FROM s WHERE city = x.city) y ORDER BY 1;
--| city | top
--| a | 2
--| b | 8
SELECT count(*) FROM s a, s b JOIN s c USING (city) LEFT JOIN s d ON false;
--| count
--| 32
SELECT count(*) FROM s a ANTI JOIN (VALUES ('a')) v(city) USING (city) NATURAL JOIN s;
--| count
--| 2
SELECT t, sales FROM (VALUES (3)) v(t) ASOF JOIN s ON t >= sales;
--| t | sales
--| 3 | 2
SELECT * FROM unnest(['x', 'y']) WITH ORDINALITY AS u(v, n);
--| v | n
--| x | 1
--| y | 2
SELECT sales FROM s WHERE sales > ALL (SELECT sales FROM s WHERE city = 'a') AND sales NOT IN (8) AND year BETWEEN 1 AND 3000;
--| sales
--| 4
SELECT list_transform([1, 2], lambda x: x * 2) AS l, [1, 2, 3][2:] AS tail, [1, 2, 3][:-:2] AS odd, ({'a': 1}).a, city.upper(), TRY('x'::int), [x + 1 FOR x IN [1]] AS c FROM s ORDER BY city LIMIT 1;
--| l | tail | odd | a | upper | try | c
--| {2,4} | {2,3} | {1,3} | 1 | A | NULL | {2}
SELECT ARRAY(SELECT sales FROM s ORDER BY 1) AS all, string_agg(DISTINCT city, ',' ORDER BY city DESC) FROM s;
--| all | string_agg
--| {1,2,4,8} | b,a
SELECT 'a' = 'A' COLLATE nocase AS same, CAST([1] AS ARRAY<BIGINT>) AS a, CAST({'x': 1} AS STRUCT<x: STRING>) AS s, 1 - -1 AS two, -(-1) AS one, 2 ^ 3 AS eight;
--| same | a | s | two | one | eight
--| t | {1} | {"x":"1"} | 2 | 1 | 8
SELECT count(*) FROM s TABLESAMPLE reservoir(2 ROWS) REPEATABLE (1);
--| count
--| 2
SELECT column_name, max FROM (SUMMARIZE s);
--| column_name | max
--| city | b
--| year | 2021
--| sales | 8

-- A CTE hides a table of its name only in its own query, never inside a view.
CREATE VIEW total (amount) AS SELECT sum(sales) FROM s;
WITH s AS (SELECT 0 AS sales) SELECT amount, sales FROM total, s;
--| amount | sales
--| 15 | 0

-- Errors point into the text as the client sent it, and the connection lives on.
SELECT 'é', nope FROM s;
--| ERROR 42703 at "nope": column "nope" does not exist
--| HINT: Candidate bindings: "sales"
SELECT city FROM nowhere;
--| ERROR 42P01 at "nowhere;": relation "nowhere" does not exist
SELECT nothing(city) FROM s;
--| ERROR 42883 at "nothing(city)": Scalar Function with name nothing does not exist!
SELECT city, FROM s WHERE WHERE 1;
--| ERROR 42601 at "WHERE": syntax error at or near "WHERE"
SELECT (1;
--| ERROR 42601 at "1;": syntax error at or near "1"
SELECT 'open;
--| ERROR 42601 at "'open;": unterminated quoted string
SELEC 1;
--| ERROR 42601 at "SELEC": syntax error at or near "SELEC"
SELECT 'x'::int;
--| ERROR 22P02 at "::int;": Could not convert string 'x' to INT32
SELECT 1::money;
--| ERROR 42704 at "money;": type "money" does not exist
SELECT city, sales FROM s GROUP BY city;
--| ERROR 42803 at "sales": column "sales" must appear in the GROUP BY clause or must be part of an aggregate function.
--| DETAIL: Either add it to the GROUP BY list, or use ANY_VALUE("sales") if the exact value of "sales" is not important.

