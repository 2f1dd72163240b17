-- Rows as values, window functions, and aggregates other than sums and averages.
CREATE TABLE p (a int, b int);
INSERT INTO p VALUES (1, 2), (3, 4);
CREATE TABLE q (b int, c int);
INSERT INTO q VALUES (2, 30), (4, 10), (5, 20), (NULL, 5);
-- differs in types: a table's row has the type record
SELECT p FROM p ORDER BY p DESC;
-- differs in types: a table's row has the type record
SELECT array_agg(p ORDER BY a), min(a) FROM p;
-- differs in types: a table's row has the type record
SELECT r FROM (SELECT p AS r FROM p) s;
SELECT p::text, md5(p::text), CAST(p.* AS text) FROM p;
SELECT ROW(p.*, 5), ROW(p.*)::text FROM p;
SELECT (p).a, to_json(p.*), row_to_json(p) FROM p;
SELECT s IS NULL, s IS NOT NULL, s.* IS NULL FROM (SELECT NULL::int a, NULL::int b UNION ALL SELECT 1, NULL) s ORDER BY a;
SELECT count(s), count(s.*), count(DISTINCT s) FROM p LEFT JOIN (SELECT 1 AS z) s ON z = a;
SELECT s, s IS NULL, to_json(s), *, s.* FROM p LEFT JOIN (SELECT 1 AS z) s ON z = a ORDER BY a;
SELECT to_json(s) FROM p LEFT JOIN LATERAL (SELECT NULL::int AS z WHERE a = 1) s ON true ORDER BY a;
SELECT *, to_json(p), to_json(q) FROM p FULL JOIN q USING (b) ORDER BY c;
SELECT * FROM (SELECT *, to_json(p) FROM p NATURAL RIGHT JOIN q) s ORDER BY c;
SELECT c, jsonb_agg(p), jsonb_agg(p) FILTER (WHERE p IS NOT NULL) FROM q LEFT JOIN p ON p.b = q.b GROUP BY c ORDER BY c;
SELECT c, (SELECT to_jsonb(p)) FROM q LEFT JOIN p ON p.b = q.b ORDER BY c;
-- differs in types: a table's row has the type record
SELECT p, count(*) FROM p GROUP BY p ORDER BY 1;
SELECT x = y, x < y, x IS DISTINCT FROM y FROM (SELECT 1 AS a, 2 AS b) x, (SELECT 2 AS b, 1 AS a) y;
SELECT x = y FROM q x JOIN q y USING (c) ORDER BY c;
SELECT p = ROW(1, 2) FROM p;
SELECT (a, b) > (SELECT 1, 2), (a, b) = (SELECT b - 1, b FROM q WHERE c = 10), (a, b) <> (SELECT 1, NULL::int) FROM p;
SELECT (a, b) <= (SELECT b, c FROM q WHERE false) FROM p;
SELECT (1, 2) BETWEEN (1, NULL::int) AND (2, 2), (1, 2) BETWEEN (0, 5) AND (1, 2);
SELECT (a, b) IN (SELECT 1, 2), (a, b) NOT IN (SELECT c, b FROM q) FROM p;
-- differs in error: a row is compared with a subquery only as IN does it
SELECT (1, 2) < ANY (SELECT 1, NULL::int);
-- differs in error: a struct cannot have two fields of one name
SELECT to_json(s) FROM (SELECT 1 AS a, 2 AS a) s;
SELECT lag(date '2024-01-01', 1, timestamp '2024-01-01 10:00') OVER (ORDER BY c) FROM q ORDER BY c;
SELECT lag(ARRAY[c], 1, '{0}') OVER (ORDER BY c), lead(c > 5, 1, 'off') OVER (ORDER BY c) FROM q ORDER BY c;
SELECT nth_value(c, 0) OVER () FROM q;
SELECT ntile(a) OVER (PARTITION BY a ORDER BY c) FROM p, q ORDER BY a, c;
SELECT string_agg(x, NULL), string_agg(x, y ORDER BY x DESC) FROM (VALUES ('a', '-'), ('b', NULL), (NULL, '+'), ('c', '*')) v(x, y);
SELECT string_agg(x, NULL), string_agg(x, '\x00'), string_agg(DISTINCT x, ',' ORDER BY x DESC) FROM (VALUES ('\x01'::bytea), ('\xfe')) v(x);
SELECT var_pop('nan'::float8), var_samp('nan'::float8), stddev_pop('inf'::float8), corr(1, 1);
SELECT stddev(x), covar_pop(x, 1), regr_sxx(x, 1), regr_slope(1, x) FROM (VALUES (1::float8), ('inf')) v(x);
SELECT percentile_disc(0.07) WITHIN GROUP (ORDER BY n), percentile_disc(ARRAY[0, 0.5, NULL]) WITHIN GROUP (ORDER BY n DESC) FROM generate_series(1, 100) n;
SELECT percentile_cont(0.25) WITHIN GROUP (ORDER BY n * interval '1 hour'), percentile_cont(ARRAY[0.5, 1]) WITHIN GROUP (ORDER BY n) FROM generate_series(1, 4) n;
SELECT percentile_cont(-0.5) WITHIN GROUP (ORDER BY c) FROM q;
SELECT percentile_cont(NULL::float8[]) WITHIN GROUP (ORDER BY c), percentile_disc(NULL::float8[]) WITHIN GROUP (ORDER BY c) FROM q;

SELECT r IS NULL, r IS NOT NULL FROM (SELECT ROW(NULL::int, NULL::int) AS r UNION ALL SELECT ROW(1, NULL::int)) s ORDER BY 1;
SELECT r IS NULL FROM (SELECT s AS r FROM (SELECT NULL::int a) s) t;
-- differs in error: DuckDB would pair the fields by name
SELECT x FROM (SELECT 1 a, 2 b) x UNION ALL SELECT y FROM (SELECT 3 b, 4 a) y;
SELECT variance(x) = 0.0001, round(var_pop(x), 18) FROM (VALUES (100000000.01), (100000000.02), (100000000.03)) v(x);
SELECT round(variance(c) OVER (ORDER BY c), 12), round(var_pop(b) FILTER (WHERE c > 5) OVER (ORDER BY c), 12) FROM q ORDER BY c;
SELECT variance(a), var_pop(a) FROM p WHERE false;
