-- What a name means where several things have it.
CREATE TABLE p (a int, b int);
INSERT INTO p VALUES (1, 2), (3, 4);
CREATE TABLE q (b int, c int);
INSERT INTO q VALUES (2, 30), (4, 10), (5, 20), (NULL, 5);
SELECT (SELECT z FROM (SELECT a AS b) x, (SELECT b AS z) y) FROM p;
SELECT (SELECT z FROM (SELECT a AS b) x, LATERAL (SELECT b AS z) y) FROM p;
SELECT (SELECT z FROM (SELECT a AS b) x, LATERAL (VALUES (b)) y(z)) FROM p;
SELECT (SELECT z FROM (SELECT 9 AS b) x, (VALUES (b)) y(z)) FROM p;
SELECT (SELECT z FROM (SELECT 9 AS b) x JOIN (SELECT b AS z UNION SELECT b) y ON true) FROM p;
SELECT (SELECT z FROM (SELECT 9 AS b) x, unnest(ARRAY[b]) z) FROM p;
SELECT (SELECT count(*) FROM p x, (SELECT 1) y JOIN (SELECT 2) z ON a = 1) FROM p;
SELECT (SELECT z FROM (SELECT 9 AS b) x, (SELECT b AS z) y) FROM p FULL JOIN q USING (b) ORDER BY 1;
-- differs in error: a hidden sibling has the same alias and column
SELECT (SELECT z FROM (SELECT 9 AS b) p, (SELECT p.b) y(z)) FROM p;
SELECT (SELECT max((SELECT q.b FROM p q WHERE q.a = p.a))) FROM p;
SELECT (SELECT sum(a + (SELECT max(c) FROM q WHERE q.b = p.b)) FROM q LIMIT 1) FROM p;
SELECT (SELECT max((SELECT q.b)) FROM q) FROM p;
SELECT (SELECT max((SELECT 1)) FROM q) FROM p;
SELECT (SELECT count(*) FILTER (WHERE EXISTS (SELECT 1 FROM q WHERE q.b > p.b + 1))) FROM p;
SELECT a, (SELECT avg((SELECT p.b)) = 2) FROM p GROUP BY a ORDER BY (SELECT min((SELECT -p.b)));
SELECT (SELECT json_agg((SELECT p.b))) FROM p;
SELECT (SELECT b * -1 AS a WHERE a * -1 < p.a) FROM p;
SELECT (SELECT c AS a FROM q WHERE a = 1 ORDER BY a LIMIT 1) FROM p;
SELECT (SELECT x FROM (SELECT 10 AS a, a + 1 AS x) s) FROM p;
SELECT (SELECT c / 100 AS a FROM q GROUP BY a) FROM p;
SELECT (SELECT 7 AS a UNION SELECT 6 ORDER BY a LIMIT 1) FROM p;
SELECT (SELECT q FROM q LIMIT 1) FROM (SELECT 7 AS q) s;
SELECT (SELECT a FROM (SELECT 9 AS "A") s) FROM p;
SELECT "A", a FROM (SELECT 9 AS "A") s, p;
-- differs in error: two columns of one subquery differ only in case
SELECT "A" FROM (SELECT 1 AS a, 2 AS "A") s;
SELECT a FROM (SELECT 1 AS a, 2 AS a) s;
SELECT a AS x, b AS x FROM p ORDER BY x;
SELECT a, p.a FROM p ORDER BY a;
SELECT a AS "X", -b AS x FROM p ORDER BY "X";
SELECT -a AS "A" FROM p ORDER BY a;
SELECT p.b, q.c FROM p JOIN q ON p.b = q.b ORDER BY b;
SELECT p.* FROM p JOIN q ON p.b = q.b ORDER BY b;
SELECT * FROM q JOIN p USING (b) ORDER BY b;
WITH w(b) AS (SELECT 9) SELECT (SELECT z FROM w, (SELECT b AS z) y) FROM p;
UPDATE p SET a = (SELECT z FROM (SELECT 9 AS b) x, (SELECT b - 1 AS z) y) RETURNING a;

-- Outer intervals that compare equal are still different values.
CREATE TABLE spans (id int, span interval);
INSERT INTO spans VALUES (1, '1 mon'), (2, '30 days'), (3, '720 hours'), (4, NULL);
SELECT *, (SELECT date '2024-01-31' + span FROM p WHERE a = 1), (SELECT s.span::text) FROM spans s ORDER BY id;
-- differs in types: a table's row has the type record
SELECT s, s.*, d FROM spans s, LATERAL (SELECT date '2024-01-31' + s.span AS d FROM p WHERE a = 1) x ORDER BY id;
SELECT id, max(d) FROM spans, generate_series(timestamp '2024-01-31', '2024-03-15', span) d GROUP BY id ORDER BY id;
SELECT count(*) FROM (SELECT * FROM spans) s WHERE EXISTS (SELECT 1 FROM p WHERE date '2024-01-31' + span < date '2024-03-01');
SELECT (SELECT span = '30 days'), count(*) FROM spans GROUP BY span ORDER BY 2;
SELECT to_json(s), (SELECT span::text) FROM p LEFT JOIN spans s ON id = a * 2 ORDER BY a;
UPDATE spans SET id = (SELECT extract(day FROM date '2024-01-31' + span) FROM p WHERE a = 1) WHERE id < 3 RETURNING *;
-- differs in error: names that differ only in case are one name in a join
SELECT * FROM (SELECT 1 AS "B") s NATURAL JOIN p ORDER BY 2;
SELECT a AS "A", -b AS a FROM p UNION SELECT 0, 100 ORDER BY a;
-- differs in error: DuckDB gives that name to the second a
SELECT a_1 FROM (SELECT 1 AS a, 2 AS a, 3 AS a_1) s;
SELECT upper(d) AS d FROM (VALUES ('a'), ('B')) s(d) ORDER BY d COLLATE "C";

-- A copy of a group key reads the FROM, though a result column has the same name.
SELECT -b AS x, max(c) AS b FROM q GROUP BY -b HAVING -b < -2 ORDER BY -b;
SELECT b / 2, -max(b) AS b FROM q GROUP BY 1 HAVING b / 2 > 0 ORDER BY b / 2;
SELECT b / 2 AS b, count(*) FROM q GROUP BY b / 2 HAVING b / 2 > 1;
-- differs in error: DuckDB cannot plan a WITH that reads an outer column here
SELECT * FROM p, LATERAL (WITH w AS (SELECT x.a AS c, p.a AS d FROM p x WHERE b < a)
  SELECT * FROM (SELECT p.a AS a, x.c AS b FROM q x CROSS JOIN q y) v WHERE (SELECT count(*) FROM w) >= 0) s;

CREATE TABLE public.shadowed AS SELECT 1 AS x;
SELECT (SELECT max(public.shadowed.x) FROM public.shadowed) FROM public.shadowed;
-- differs in error: DuckDB would read the alias
SELECT (SELECT public.shadowed.x FROM (SELECT 5 AS x) shadowed) FROM public.shadowed;
-- differs in error: DuckDB would read the table
WITH RECURSIVE early AS (SELECT * FROM shadowed), shadowed AS (SELECT 2 AS x) SELECT * FROM early;
