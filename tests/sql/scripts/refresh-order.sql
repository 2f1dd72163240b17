-- A refresh finds a subquery's old value again, whatever order the rows now lie in.
CREATE TABLE o (id int);
CREATE TABLE items (id int, k int, amount float8, w text);
INSERT INTO o VALUES (1);
--| INSERT 1
INSERT INTO items VALUES (1, 1, 0.1, 'a'), (1, 1, 0.2, 'b'), (1, 3, 0.3, 'c');
--| INSERT 3
CREATE DYNAMIC TABLE summed REFRESH_MODE = INCREMENTAL AS SELECT max((SELECT sum(amount) FROM items WHERE items.id = o.id)) AS m FROM o;
CREATE DYNAMIC TABLE tied REFRESH_MODE = INCREMENTAL AS
SELECT (SELECT w FROM items WHERE items.id = o.id ORDER BY k LIMIT 1) AS w, count(*) FROM o GROUP BY 1;
CREATE DYNAMIC TABLE listed REFRESH_MODE = INCREMENTAL AS
SELECT (SELECT string_agg(w, '') FROM items WHERE items.id = o.id) AS w, count(*) FROM o GROUP BY 1;
CREATE DYNAMIC TABLE numbered REFRESH_MODE = INCREMENTAL AS
SELECT w, f, n, count(*) FROM o, LATERAL (SELECT w, first_value(w) OVER (ORDER BY k) AS f, row_number() OVER (ORDER BY k) AS n FROM items WHERE items.id = o.id) GROUP BY ALL;
CREATE DYNAMIC TABLE nearest REFRESH_MODE = INCREMENTAL AS SELECT w, count(*) FROM o ASOF JOIN items ON o.id = items.id AND o.id >= items.k GROUP BY 1;
CREATE DYNAMIC TABLE every AS
SELECT 'summed' AS name, m::text AS value FROM summed UNION ALL SELECT 'tied', w || count FROM tied UNION ALL SELECT 'listed', w || count FROM listed
UNION ALL SELECT 'numbered', w || f || n || count FROM numbered UNION ALL SELECT 'nearest', w || count FROM nearest;
UPDATE items SET k = k WHERE w = 'a';
--| UPDATE 1
REFRESH DYNAMIC TABLE every;
DELETE FROM items WHERE w = 'a';
--| DELETE 1
UPDATE items SET amount = 0;
--| UPDATE 2
REFRESH DYNAMIC TABLE every;
SELECT * FROM every ORDER BY 1, 2;
--| name | value
--| listed | bc1
--| nearest | b1
--| numbered | bb11
--| numbered | cb21
--| summed | 0
--| tied | b1
DELETE FROM o;
--| DELETE 1
REFRESH DYNAMIC TABLE every;
SELECT * FROM every ORDER BY 1, 2;
--| name | value
--| summed | NULL

-- A query that leans on the order of a view or a subquery is refreshed in full, and no other is.
CREATE TABLE s (id int);
INSERT INTO s VALUES (1), (2), (3);
--| INSERT 3
CREATE VIEW descending AS SELECT id FROM s ORDER BY id DESC;
CREATE DYNAMIC TABLE highest AS SELECT * FROM descending LIMIT 1;
--| NOTICE: every refresh will be FULL, because the query uses LIMIT over an ordered subquery, with no ORDER BY of its own
CREATE DYNAMIC TABLE any_of AS SELECT any_value(id) FROM (SELECT * FROM descending WHERE id > 0);
--| NOTICE: every refresh will be FULL, because the query uses any_value() over an ordered subquery, with no ORDER BY of its own
CREATE DYNAMIC TABLE previous AS SELECT id, lag(id) OVER () FROM descending;
--| NOTICE: every refresh will be FULL, because the query uses lag() over an ordered subquery, with no ORDER BY of its own
CREATE DYNAMIC TABLE one_each AS SELECT DISTINCT ON (id % 2) id FROM descending;
--| NOTICE: every refresh will be FULL, because the query uses DISTINCT ON over an ordered subquery, with no ORDER BY of its own
SELECT * FROM highest, any_of;
--| id | any_value
--| 3 | 3
CREATE DYNAMIC TABLE unaffected REFRESH_MODE = INCREMENTAL AS WITH unused AS (SELECT id FROM s ORDER BY id) SELECT id % 2 AS odd, array_agg(id) FROM s GROUP BY 1;

-- A key may start with a byte-order mark.
CREATE TABLE marked (s text);
INSERT INTO marked VALUES (chr(65279) || 'a');
--| INSERT 1
CREATE DYNAMIC TABLE by_mark REFRESH_MODE = INCREMENTAL AS SELECT s, median(length(s)) AS m, count(*) FROM marked GROUP BY s;
INSERT INTO marked VALUES (chr(65279) || 'a'), ('b');
--| INSERT 2
REFRESH DYNAMIC TABLE by_mark;
SELECT m, count FROM by_mark ORDER BY 1;
--| m | count
--| 1 | 1
--| 2 | 2

-- IN compares whole rows, and a cutoff may be a subquery.
CREATE TABLE pairs (a int, b int);
CREATE DYNAMIC TABLE paired REFRESH_MODE = INCREMENTAL AS
SELECT id, (id, id + 1) IN (SELECT a, b FROM pairs) AS found FROM s WHERE (id, 0) NOT IN (SELECT a, b FROM pairs);
INSERT INTO pairs VALUES (1, 2), (2, 2), (3, 0);
--| INSERT 3
REFRESH DYNAMIC TABLE paired;
SELECT * FROM paired ORDER BY 1;
--| id | found
--| 1 | t
--| 2 | f
CREATE DYNAMIC TABLE recent REFRESH_MODE = INCREMENTAL AS
WITH cutoff AS (SELECT current_date - 3 AS since) SELECT id FROM s WHERE current_date - id > (SELECT since FROM cutoff);
SELECT * FROM recent ORDER BY 1;
--| id
--| 1
--| 2

-- A table on its own clock names the one above it that nothing refreshes.
CREATE DYNAMIC TABLE waiting TARGET_LAG = DOWNSTREAM AS SELECT count(*) AS n FROM s;
CREATE DYNAMIC TABLE hourly REFRESH INTERVAL 1 HOUR AS SELECT n FROM waiting;
INSERT INTO s VALUES (4);
--| INSERT 1
SELECT state, held_back_by FROM sys.dynamic_tables WHERE name = 'hourly';
--| state | held_back_by
--| BLOCKED | dynamic table public.waiting
ALTER DYNAMIC TABLE waiting SUSPEND;
CREATE DYNAMIC TABLE mixed AS SELECT n, (SELECT count(*) FROM s) FROM waiting;
--| WARNING: public.waiting could not be refreshed first, so the new table shows it at an earlier moment than its other sources
ALTER DYNAMIC TABLE hourly SET TARGET_LAG = '99999999999999 days';
--| ERROR 22023 at "TARGET_LAG": TARGET_LAG must be a time from 100 milliseconds to 366 days, such as '1 minute'
ALTER DYNAMIC TABLE hourly SET TARGET_LAG = NONE;
SHOW CREATE DYNAMIC TABLE hourly;
--| sql
--| CREATE DYNAMIC TABLE public.hourly (n) REFRESH_MODE = AUTO VCLUSTER = 'default' TIME_ZONE = 'UTC' AS SELECT n FROM waiting
