CREATE TABLE sales (region text, item int, amount numeric(8,2), weight float);
CREATE TABLE items (item int PRIMARY KEY, name text);
INSERT INTO items VALUES (1, 'bolt'), (2, 'nut');
--| INSERT 2
INSERT INTO sales VALUES ('n', 1, 10, 1), ('n', 2, -10, 0.5), (NULL, 1, NULL, 'NaN'), ('s', 1, 5, 1e20), ('s', 1, 5, 1);
--| INSERT 5
CREATE VIEW last AS SELECT refresh_mode, refresh_mode_reason, stats FROM sys.refresh_history ORDER BY start_time DESC, end_time DESC LIMIT 1;

CREATE DYNAMIC TABLE by_region AS
SELECT region, count(*) AS n, count(amount) AS priced, sum(amount) AS total, avg(amount) AS mean, max(amount) AS top,
  count(DISTINCT item) AS items, sum(weight) AS weight FROM sales GROUP BY region;
SELECT * FROM by_region ORDER BY region;
--| region | n | priced | total | mean | top | items | weight
--| n | 2 | 2 | 0.00 | 0 | 10.00 | 2 | 1.5
--| s | 2 | 2 | 10.00 | 5 | 5.00 | 1 | 1e+20
--| NULL | 1 | 0 | NULL | NULL | NULL | 1 | NaN
SELECT * FROM last;
--| refresh_mode | refresh_mode_reason | stats
--| FULL | first refresh | {"rows_inserted":"3","rows_deleted":"0"}
REFRESH DYNAMIC TABLE by_region;
SELECT * FROM last;
--| refresh_mode | refresh_mode_reason | stats
--| NO_DATA | no source changed | {"rows_inserted":"0","rows_deleted":"0"}
CREATE TABLE STREAM region_changes ON TABLE by_region;
--| NOTICE: the stream will not give the rows that public.by_region has now

-- A NULL key matches itself, a sum of 0 is a group, and 1e20 takes nothing with it when it goes.
INSERT INTO sales VALUES (NULL, 2, 3, 1);
--| INSERT 1
DELETE FROM sales WHERE weight = 1e20 OR weight = 'NaN';
--| DELETE 2
REFRESH DYNAMIC TABLE by_region;
SELECT * FROM by_region ORDER BY region;
--| region | n | priced | total | mean | top | items | weight
--| n | 2 | 2 | 0.00 | 0 | 10.00 | 2 | 1.5
--| s | 1 | 1 | 5.00 | 5 | 5.00 | 1 | 1
--| NULL | 1 | 1 | 3.00 | 3 | 3.00 | 1 | 1
SELECT * FROM last;
--| refresh_mode | refresh_mode_reason | stats
--| INCREMENTAL | 3 source rows changed | {"rows_inserted":"2","rows_deleted":"2"}
SELECT __change_type, region, n FROM region_changes ORDER BY region, 1 DESC;
--| __change_type | region | n
--| UPDATE_BEFORE | s | 2
--| UPDATE_AFTER | s | 1
--| UPDATE_BEFORE | NULL | 1
--| UPDATE_AFTER | NULL | 1

-- An emptied group goes, the maximum is found again, and a sum with no values is NULL.
DELETE FROM sales WHERE region = 's' OR amount = 10;
--| DELETE 2
UPDATE sales SET amount = NULL WHERE region IS NULL;
--| UPDATE 1
REFRESH DYNAMIC TABLE by_region;
SELECT * FROM by_region ORDER BY region;
--| region | n | priced | total | mean | top | items | weight
--| n | 1 | 1 | -10.00 | -10 | -10.00 | 1 | 0.5
--| NULL | 1 | 0 | NULL | NULL | NULL | 1 | 1
SELECT * FROM last;
--| refresh_mode | refresh_mode_reason | stats
--| INCREMENTAL | 4 source rows changed | {"rows_inserted":"2","rows_deleted":"3"}

-- Both sides of a join change at once, equal rows are counted, and REFRESH pulls the table above along.
CREATE DYNAMIC TABLE named AS SELECT name, region FROM sales JOIN items USING (item) WHERE weight > 0;
CREATE DYNAMIC TABLE overall AS SELECT count(*) AS n, min(name) AS first FROM named;
BEGIN;
INSERT INTO sales VALUES ('e', 3, 1, 1), ('e', 3, 2, 1), ('e', 3, 3, 1);
--| INSERT 3
INSERT INTO items VALUES (3, 'gear');
--| INSERT 1
UPDATE items SET name = 'NUT' WHERE item = 2;
--| UPDATE 1
REFRESH DYNAMIC TABLE overall;
--| ERROR 25001: REFRESH DYNAMIC TABLE cannot run inside a transaction block
ROLLBACK;
INSERT INTO sales VALUES ('e', 3, 1, 1), ('e', 3, 2, 1), ('e', 3, 3, 1);
--| INSERT 3
INSERT INTO items VALUES (3, 'gear');
--| INSERT 1
UPDATE items SET name = 'NUT' WHERE item = 2;
--| UPDATE 1
REFRESH DYNAMIC TABLE overall;
DELETE FROM sales WHERE amount = 2;
--| DELETE 1
REFRESH DYNAMIC TABLE overall;
SELECT * FROM named ORDER BY 1, 2;
--| name | region
--| NUT | n
--| NUT | NULL
--| gear | e
--| gear | e
SELECT * FROM overall;
--| n | first
--| 4 | NUT
TRUNCATE sales;
REFRESH DYNAMIC TABLE overall;
SELECT * FROM overall;
--| n | first
--| 0 | NULL
SELECT name, refresh_mode, count(*) FROM sys.refresh_history WHERE name IN ('named', 'overall') GROUP BY ALL ORDER BY ALL;
--| name | refresh_mode | count
--| named | FULL | 1
--| named | INCREMENTAL | 3
--| overall | FULL | 1
--| overall | INCREMENTAL | 3

-- A failed refresh keeps the old rows, and the next one succeeds once the data is mended.
CREATE DYNAMIC TABLE ratio AS SELECT 10 / item AS r FROM items;
INSERT INTO items VALUES (0, 'zero');
--| INSERT 1
REFRESH DYNAMIC TABLE ratio;
--| ERROR 22012: division by zero
SELECT state, error_message FROM sys.refresh_history WHERE name = 'ratio' ORDER BY start_time;
--| state | error_message
--| SUCCEED | NULL
--| FAILED | division by zero
UPDATE items SET item = 10 WHERE item = 0;
--| UPDATE 1
REFRESH DYNAMIC TABLE ratio;
SELECT * FROM ratio ORDER BY r;
--| r
--| 1
--| 3
--| 5
--| 10

-- What cannot be incremental is refreshed in full, says why, and still feeds streams a true difference.
CREATE DYNAMIC TABLE chain AS WITH RECURSIVE r(n) AS (SELECT 1 UNION SELECT item FROM items, r WHERE item = n + 1) SELECT n FROM r;
--| NOTICE: every refresh will be FULL, because the query uses WITH RECURSIVE
CREATE TABLE STREAM chain_changes ON TABLE chain;
--| NOTICE: the stream will not give the rows that public.chain has now
INSERT INTO items VALUES (4, 'cog');
--| INSERT 1
REFRESH DYNAMIC TABLE chain;
SELECT * FROM last;
--| refresh_mode | refresh_mode_reason | stats
--| FULL | the query uses WITH RECURSIVE | {"rows_inserted":"1","rows_deleted":"0"}
SELECT __change_type, n FROM chain_changes;
--| __change_type | n
--| INSERT | 4
CREATE DYNAMIC TABLE dice AS SELECT random() AS r;
--| NOTICE: every refresh will be FULL, because the query uses the volatile function random()
REFRESH DYNAMIC TABLE dice;
SELECT * FROM last;
--| refresh_mode | refresh_mode_reason | stats
--| FULL | the query uses the volatile function random() | {"rows_inserted":"1","rows_deleted":"1"}
CREATE DYNAMIC TABLE bad REFRESH_MODE = INCREMENTAL AS SELECT random() AS r FROM items;
--| ERROR 0A000: the query cannot be refreshed incrementally: it uses the volatile function random()
--| HINT: Use REFRESH_MODE = AUTO.

-- Created inside a transaction, it holds that transaction's earlier writes and follows its later ones.
BEGIN;
INSERT INTO items VALUES (20, 'before'), (21, 'undone');
--| INSERT 2
CREATE DYNAMIC TABLE late AS SELECT name FROM items WHERE item >= 20;
INSERT INTO items VALUES (22, 'after');
--| INSERT 1
DELETE FROM items WHERE item = 21;
--| DELETE 1
SELECT * FROM late ORDER BY 1;
--| name
--| before
--| undone
COMMIT;
REFRESH DYNAMIC TABLE late;
SELECT * FROM late ORDER BY 1;
--| name
--| after
--| before
SELECT * FROM last;
--| refresh_mode | refresh_mode_reason | stats
--| INCREMENTAL | 2 source rows changed | {"rows_inserted":"1","rows_deleted":"1"}

INSERT INTO late VALUES ('x');
--| ERROR 42809 at "late": cannot change dynamic table public.late
--| HINT: Its rows follow from its sources. Change those instead.
TRUNCATE late;
--| ERROR 42809 at "late;": cannot change dynamic table public.late
--| HINT: Its rows follow from its sources. Change those instead.
DROP TABLE late;
--| ERROR 42809 at "late;": public.late is a dynamic table, not a table
--| HINT: Use DROP DYNAMIC TABLE.
CREATE DYNAMIC TABLE bad AS SELECT * FROM chain_changes;
--| ERROR 42P17: a dynamic table cannot read a stream
--| HINT: It reads tables, views and other dynamic tables.
CREATE DYNAMIC TABLE bad TARGET_LAG = 'soon' AS SELECT 1 AS a;
--| ERROR 22023 at "TARGET_LAG": TARGET_LAG must be a time from 100 milliseconds to 366 days, such as '1 minute'
CREATE DYNAMIC TABLE bad TARGET_LAGG = '1 minute' AS SELECT 1 AS a;
--| ERROR 22023 at "TARGET_LAGG": unknown option "target_lagg"
--| HINT: Did you mean TARGET_LAG?
CREATE DYNAMIC TABLE bad VCLUSTER = 'big' AS SELECT 1 AS a;
--| ERROR 42704: vcluster "big" does not exist
ALTER DYNAMIC TABLE late SUSPEND;
ALTER DYNAMIC TABLE late SET TARGET_LAG = '1 hour';
SELECT target_lag, is_suspended FROM sys.dynamic_tables WHERE name = 'late';
--| target_lag | is_suspended
--| 1 hour | t
SHOW TABLES WHERE is_dynamic = true LIMIT 2;
--| schema_name | table_name | is_view | is_dynamic
--| public | by_region | f | t
--| public | chain | f | t
DROP TABLE sales;
--| ERROR 2BP01: cannot drop table public.sales because stream public.region_changes, dynamic table public.by_region, dynamic table public.overall, dynamic table public.named depend on it
--| HINT: Use DROP ... CASCADE to drop the dependent objects too.
DROP DYNAMIC TABLE named CASCADE;
--| NOTICE: drop cascades to dynamic table public.overall

-- The date is that of the table's zone. At any hour, one of these two has another than UTC.
CREATE TABLE days AS SELECT current_date + i::int AS day FROM range(-3, 4) r(i);
--| SELECT 7
SET TIME ZONE 'Pacific/Kiritimati';
CREATE DYNAMIC TABLE east REFRESH_MODE = INCREMENTAL AS SELECT day FROM days WHERE day >= current_date;
SELECT min(day) = current_date FROM east;
--| ?column?
--| t
SET TIME ZONE 'Etc/GMT+12';
CREATE DYNAMIC TABLE west REFRESH_MODE = INCREMENTAL AS SELECT day FROM days WHERE day >= current_date;
SELECT min(day) = current_date FROM west;
--| ?column?
--| t
