-- Grouping, operands that are evaluated once, and functions that give rows.
CREATE TABLE p (a int, b int);
INSERT INTO p VALUES (1, 2), (3, 4);
CREATE TABLE q (b int, c int);
INSERT INTO q VALUES (2, 30), (4, 10), (5, 20), (NULL, 5);
CREATE TABLE e (id int PRIMARY KEY, dept text, sal int, doc jsonb);
INSERT INTO e VALUES (1, 'a', 100, '{"a": 1}'), (2, 'a', 200, NULL), (3, 'b', 50, '[]');
SELECT id, dept FROM e GROUP BY id ORDER BY sal;
SELECT e.*, count(*) FROM e JOIN p ON a <= id GROUP BY e.id HAVING sal > 0 ORDER BY id;
SELECT x.id, upper(dept), (SELECT max(c) FROM q WHERE c < sal) FROM e x GROUP BY 1 ORDER BY 1;
SELECT dept FROM e GROUP BY sal;
SELECT ARRAY(SELECT -id AS sal FROM e ORDER BY sal), EXISTS (SELECT FROM e WHERE sal > a * 100) FROM p;
SELECT count(*) FROM (SELECT CASE floor(random() * 2) WHEN 0 THEN 'a' WHEN 1 THEN 'b' END x FROM generate_series(1, 200)) s WHERE x IS NULL;
SELECT count(*) FROM (SELECT floor(random() * 2) IN (0, 1) x, nullif(floor(random() * 2), 0) y FROM generate_series(1, 200)) s WHERE NOT x OR y = 0;
SELECT count(DISTINCT CASE (random() * 2)::int WHEN 0 THEN 0 WHEN 1 THEN a ELSE -1 END) FROM p, generate_series(1, 200);
SELECT trim_scale(1 / nullif(count(*), 0.0)), 1 / nullif(2, 0::float8), nullif(2, 3::int8) FROM p;
SELECT ~ 1 & 2, 7 & ~1 | 8, ~a + 1, 'a' ~ 'a', NOT 'a' ~ 'b' FROM p;
SELECT (a > 1) = 'on', (a > 1) IN ('y', 'off') FROM (SELECT 2 AS a) s;
SELECT g, u, e FROM generate_series(1, 2) g(n), unnest(ARRAY['a']) u(x), jsonb_array_elements('[1]') e;
-- differs in error: the set would be expanded before the rows are chosen
SELECT DISTINCT ON (dept) dept, generate_series(1, 2) FROM e ORDER BY dept;
SELECT DISTINCT ON (g) generate_series(1, 2) g FROM e ORDER BY g;
SELECT generate_series(1, 20, 0);
SELECT * FROM p, generate_series(1, 5, a) ORDER BY 1, 3;
-- differs in types: char(n) is sent as text
SELECT mode() WITHIN GROUP (ORDER BY dept::char(3)), percentile_disc(0.5) WITHIN GROUP (ORDER BY dept::char(3)) FROM e;
