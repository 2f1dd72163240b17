CREATE TABLE src (id int PRIMARY KEY, g text, n int, spare text NOT NULL DEFAULT '1');
INSERT INTO src VALUES (1, 'a', 1), (2, 'a', 2), (3, 'b', 0);
--| INSERT 3
CREATE DYNAMIC TABLE mid AS SELECT g, sum(n) AS total, count(*) AS c FROM src GROUP BY g;
CREATE DYNAMIC TABLE tip AS SELECT sum(total) AS everything FROM mid;
CREATE TABLE STREAM changes ON TABLE mid;
--| NOTICE: the stream will not give the rows that public.mid has now
CREATE VIEW runs AS SELECT name, refresh_mode, refresh_mode_reason FROM sys.refresh_history ORDER BY start_time, end_time;

-- The same query with a new lag rebuilds nothing.
CREATE OR REPLACE DYNAMIC TABLE mid TARGET_LAG = '1 day' AS select g, SUM(n) as total,  count(*) as c from src group by g;
SELECT target_lag, (SELECT count(*) FROM runs) AS runs FROM sys.dynamic_tables WHERE name = 'mid';
--| target_lag | runs
--| 1 day | 2

-- A failure, a cycle, or the loss of a used column leaves the old table.
CREATE OR REPLACE DYNAMIC TABLE mid AS SELECT g, sum(10 / n) AS total, 1 AS extra FROM src GROUP BY g;
--| ERROR 22012: division by zero
CREATE OR REPLACE DYNAMIC TABLE mid AS SELECT 'x' AS g, everything::bigint AS total FROM tip;
--| ERROR 42P17 at "mid": dynamic table public.mid would depend on itself
CREATE OR REPLACE DYNAMIC TABLE mid AS SELECT g, max(g) AS total FROM src GROUP BY g;
--| ERROR 2BP01: cannot drop or retype column "total" of public.mid because dynamic table public.tip depends on it
--| HINT: Replace or drop those first.
SELECT * FROM mid ORDER BY g;
--| g | total | c
--| a | 3 | 2
--| b | 0 | 1

-- A new query reaches dependents as a difference, and they go on incrementally.
CREATE OR REPLACE DYNAMIC TABLE mid AS SELECT g, sum(n * n) AS total FROM src GROUP BY g;
SELECT __change_type, g, total FROM changes ORDER BY 1 DESC;
--| __change_type | g | total
--| UPDATE_BEFORE | a | 3
--| UPDATE_AFTER | a | 5
CREATE OR REPLACE DYNAMIC TABLE mid AS SELECT max(n) AS top, g, sum(n * n) AS total FROM src GROUP BY g;
INSERT INTO src VALUES (4, 'b', 3);
--| INSERT 1
REFRESH DYNAMIC TABLE tip;
SELECT * FROM mid, tip ORDER BY g;
--| top | g | total | everything
--| 2 | a | 5 | 14
--| 3 | b | 9 | 14

-- Changing a source's columns breaks nothing, or is refused.
CREATE DYNAMIC TABLE star AS SELECT * FROM (SELECT id, n FROM src) s WHERE id = 4;
ALTER TABLE src ADD COLUMN total int NOT NULL DEFAULT 7;
ALTER TABLE src ADD COLUMN IF NOT EXISTS total int;
--| NOTICE: column "total" already exists, skipping
ALTER TABLE src ADD COLUMN needed int NOT NULL;
--| ERROR 23502: null value in column "needed" of relation "src" violates not-null constraint
ALTER TABLE src DROP COLUMN n;
--| ERROR 2BP01: cannot drop column "n" of public.src because dynamic table public.mid, dynamic table public.star depend on it
--| HINT: Replace or drop those first.
ALTER TABLE src ALTER COLUMN g TYPE int;
--| ERROR 2BP01: cannot retype column "g" of public.src because dynamic table public.mid depends on it
--| HINT: Replace or drop those first.
ALTER TABLE src ALTER COLUMN spare TYPE int;
SELECT spare + total AS eight FROM src WHERE id = 1;
--| eight
--| 8
ALTER TABLE src DROP COLUMN spare;
ALTER TABLE src RENAME COLUMN n TO amount;
ALTER TABLE src RENAME TO source;
ALTER DYNAMIC TABLE mid RENAME TO middle;
ALTER DYNAMIC TABLE middle RENAME TO tip;
--| ERROR 42P07 at "tip;": relation "tip" already exists
ALTER DYNAMIC TABLE tip RENAME COLUMN everything TO grand;
ALTER DYNAMIC TABLE tip CHANGE COLUMN grand COMMENT 'of all';
ALTER DYNAMIC TABLE tip ADD COLUMN more int;
--| ERROR 42809: the columns of public.tip come from its query
--| HINT: Use CREATE OR REPLACE DYNAMIC TABLE.
ALTER DYNAMIC TABLE tip SET TARGET_LAG = '2 days';
INSERT INTO source VALUES (5, 'c', 10);
--| INSERT 1
REFRESH DYNAMIC TABLE tip;
SELECT * FROM tip;
--| grand
--| 114
SELECT * FROM runs;
--| name | refresh_mode | refresh_mode_reason
--| middle | FULL | first refresh
--| tip | FULL | first refresh
--| middle | FULL | the query was replaced
--| middle | FULL | the query was replaced
--| middle | INCREMENTAL | 1 source row changed
--| tip | INCREMENTAL | 8 source rows changed
--| star | FULL | first refresh
--| middle | INCREMENTAL | 1 source row changed
--| tip | INCREMENTAL | 1 source row changed
SHOW CREATE TABLE source;
--| sql
--| CREATE TABLE public.source (id integer NOT NULL, g text, amount integer, total integer NOT NULL DEFAULT 7, CONSTRAINT src_pkey PRIMARY KEY (id))
SHOW CREATE DYNAMIC TABLE tip;
--| sql
--| CREATE DYNAMIC TABLE public.tip (grand COMMENT 'of all') TARGET_LAG = '2 days' REFRESH_MODE = AUTO VCLUSTER = 'default' TIME_ZONE = 'UTC' AS SELECT sum(total) AS everything FROM public.middle AS "mid"
SHOW CREATE DYNAMIC TABLE middle;
--| sql
--| CREATE DYNAMIC TABLE public.middle (top, g, total) REFRESH_MODE = AUTO VCLUSTER = 'default' TIME_ZONE = 'UTC' AS SELECT max(n) AS top, g, sum(n * n) AS total FROM (SELECT "id" AS "id", "g" AS "g", "amount" AS "n" FROM public.source) AS "src" GROUP BY g
SHOW CREATE TABLE STREAM changes;
--| sql
--| CREATE TABLE STREAM public.changes ON TABLE public.middle WITH PROPERTIES ('TABLE_STREAM_MODE' = 'STANDARD')

-- Columns may change in a transaction that also writes rows.
BEGIN;
CREATE TABLE young (a int);
INSERT INTO young VALUES (1), (2);
--| INSERT 2
DELETE FROM young WHERE a = 2;
--| DELETE 1
ALTER TABLE young ADD COLUMN b int DEFAULT 5;
UPDATE young SET b = b + a;
--| UPDATE 1
COMMIT;
SELECT * FROM young;
--| a | b
--| 1 | 6

-- Clusters, and the forms of a REFRESH clause.
CREATE VCLUSTER etl VCLUSTER_SIZE = 4 MAX_CONCURRENCY = 2 COMMENT 'small';
--| NOTICE: VCLUSTER_SIZE has no effect in Penstock
USE VCLUSTER nowhere;
--| ERROR 42704: vcluster "nowhere" does not exist
USE VCLUSTER etl;
CREATE DYNAMIC TABLE timed REFRESH START WITH timestamp '2999-01-01' + INTERVAL 1 HOUR INTERVAL '1 6' DAY TO HOUR AS SELECT id FROM source;
SHOW CREATE DYNAMIC TABLE timed;
--| sql
--| CREATE DYNAMIC TABLE public.timed (id) REFRESH START WITH '2999-01-01T01:00:00.000Z' INTERVAL '1 day 6 hour' REFRESH_MODE = AUTO VCLUSTER = 'etl' TIME_ZONE = 'UTC' AS SELECT id FROM source
INSERT INTO source VALUES (6);
--| INSERT 1
SELECT current_vcluster(), state, next_run FROM sys.dynamic_tables WHERE name = 'timed';
--| current_vcluster | state | next_run
--| etl | PENDING | 2999-01-01 01:00:00+00
ALTER VCLUSTER etl SUSPEND;
SELECT state, held_back_by FROM sys.dynamic_tables WHERE name = 'timed';
--| state | held_back_by
--| BLOCKED | vcluster etl
SHOW VCLUSTERS;
--| name | state | max_concurrency | running_jobs | comment | type
--| default | RUNNING | 8 | 0 | NULL | LOCAL
--| etl | SUSPENDED | 2 | 0 | small | LOCAL
DROP VCLUSTER etl;
--| ERROR 2BP01: cannot drop vcluster etl because dynamic table public.timed depends on it
--| HINT: With FORCE they move to the default vcluster.
DROP VCLUSTER etl FORCE;
DROP VCLUSTER default;
--| ERROR 0A000: dropping the default vcluster is not supported
SELECT virtual_cluster, state FROM sys.dynamic_tables WHERE name = 'timed';
--| virtual_cluster | state
--| default | PENDING
