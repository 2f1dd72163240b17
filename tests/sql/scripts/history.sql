-- Time travel by version. Versions count the database's commits, so they are the same in every run.
CREATE TABLE t (id int PRIMARY KEY, v text);
INSERT INTO t VALUES (1, 'a'), (2, 'b');
--| INSERT 2
UPDATE t SET v = 'A' WHERE id = 1;
--| UPDATE 1
BEGIN;
INSERT INTO t VALUES (3, 'draft');
--| INSERT 1
UPDATE t SET v = 'c' WHERE id = 3;
--| UPDATE 1
DELETE FROM t WHERE id = 2;
--| DELETE 1
SELECT * FROM t VERSION AS OF 3 ORDER BY id;
--| id | v
--| 1 | A
--| 2 | b
COMMIT;
UPDATE t SET v = v WHERE id = 1;
--| UPDATE 1
SELECT version, total_rows, "user", operation, rows_inserted, rows_deleted FROM table_history('t');
--| version | total_rows | user | operation | rows_inserted | rows_deleted
--| 5 | 2 | penstock | UPDATE | 1 | 1
--| 4 | 2 | penstock | DELETE | 0 | 1
--| 4 | 3 | penstock | UPDATE | 1 | 1
--| 4 | 3 | penstock | INSERT_INTO | 1 | 0
--| 3 | 2 | penstock | UPDATE | 1 | 1
--| 2 | 2 | penstock | INSERT_INTO | 2 | 0
--| 1 | 0 | penstock | CREATE | 0 | 0
SELECT * FROM t VERSION AS OF 1;
--| id | v
SELECT old.id, old.v, now.v FROM t VERSION AS OF 1 + 1 old LEFT JOIN public.t TIMESTAMP AS OF now() AS now USING (id) ORDER BY 1;
--| id | v | v
--| 1 | a | A
--| 2 | b | NULL
SELECT count(*) FROM t VERSION AS OF (SELECT max(version) - 2 FROM table_history('t')), t AS other;
--| count
--| 4
SELECT * FROM t VERSION AS OF 99;
--| ERROR 22023: version 99 is in the future
--| HINT: The latest is 5.
SELECT * FROM t VERSION AS OF NULL;
--| ERROR 22004: the version to read public.t at is NULL
SELECT * FROM t TIMESTAMP AS OF '3000-01-01';
--| ERROR 22023: 3000-01-01 00:00:00.000+00 is in the future
SELECT * FROM t VERSION AS OF id;
--| ERROR 42703: column "id" does not exist
CREATE VIEW second AS SELECT * FROM t VERSION AS OF 2;
SELECT * FROM second ORDER BY id;
--| id | v
--| 1 | a
--| 2 | b
SELECT * FROM second VERSION AS OF 2;
--| ERROR 42809 at "second": view second has no history to read AS OF
CREATE DYNAMIC TABLE frozen AS SELECT * FROM second;
--| ERROR 42P17: a dynamic table cannot read a table AS OF a past moment
--| HINT: It reads tables, views and other dynamic tables.

-- table_changes, netted and step by step.
SELECT __change_type, __commit_version, id, v FROM table_changes('t', 2) ORDER BY id, 2;
--| __change_type | __commit_version | id | v
--| UPDATE_BEFORE | 2 | 1 | a
--| UPDATE_AFTER | 5 | 1 | A
--| DELETE | 4 | 2 | b
--| INSERT | 4 | 3 | c
SELECT __change_type, __commit_version, id, v FROM table_changes('t', 1, 3) ORDER BY id, 2;
--| __change_type | __commit_version | id | v
--| INSERT | 3 | 1 | A
--| INSERT | 2 | 2 | b
SELECT __change_type, __commit_version, id, v FROM table_changes('t', 1, now(), map('TABLE_STREAM_MODE', 'ORIGINAL'));
--| __change_type | __commit_version | id | v
--| INSERT | 2 | 1 | a
--| INSERT | 2 | 2 | b
--| UPDATE_BEFORE | 2 | 1 | a
--| UPDATE_AFTER | 3 | 1 | A
--| DELETE | 4 | 2 | b
--| INSERT | 4 | 3 | c
--| UPDATE_BEFORE | 3 | 1 | A
--| UPDATE_AFTER | 5 | 1 | A
SELECT * FROM table_changes('t', 3, 2);
--| ERROR 22023: the changes asked for end before they start
SELECT * FROM table_changes('t');
--| ERROR 22023 at "table_changes('t');": table_changes takes a table's name in quotes, and one or two times or versions
--| HINT: Write table_changes('t', from [, to] [, map('TABLE_STREAM_MODE', 'ORIGINAL')]).

-- RESTORE is a write that streams see.
CREATE TABLE STREAM s ON TABLE t;
--| NOTICE: the stream will not give the rows that public.t has now
RESTORE TABLE t TO VERSION AS OF 2;
SELECT * FROM t ORDER BY id;
--| id | v
--| 1 | a
--| 2 | b
SELECT __change_type, id, v FROM s ORDER BY id, 1 DESC;
--| __change_type | id | v
--| UPDATE_BEFORE | 1 | A
--| UPDATE_AFTER | 1 | a
--| INSERT | 2 | b
--| DELETE | 3 | c
RESTORE TABLE t TO VERSION AS OF 5;
SELECT * FROM t ORDER BY id;
--| id | v
--| 1 | A
--| 3 | c
SELECT count(*) FROM s;
--| count
--| 0

-- Streams that start in the past, or with the rows that are there.
CREATE TABLE STREAM since ON TABLE t VERSION AS OF 3;
SELECT __change_type, id FROM since ORDER BY id;
--| __change_type | id
--| DELETE | 2
--| INSERT | 3
CREATE TABLE STREAM whole ON TABLE t WITH PROPERTIES ('SHOW_INITIAL_ROWS' = 'TRUE');
UPDATE t SET v = 'later' WHERE id = 3;
--| UPDATE 1
ALTER TABLE t ADD COLUMN extra int DEFAULT 7;
SELECT name, backlog_rows, stale_after > now() + interval '6 days' AS lasts, system$stream_has_data('whole') FROM sys.streams WHERE name = 'whole';
--| name | backlog_rows | lasts | system$stream_has_data
--| whole | 4 | t | t
CREATE TABLE copy AS SELECT id, v, extra FROM whole;
--| SELECT 2
SELECT * FROM copy ORDER BY id;
--| id | v | extra
--| 1 | A | 7
--| 3 | c | 7
SELECT __change_type, id, v, extra FROM whole ORDER BY 1 DESC;
--| __change_type | id | v | extra
--| UPDATE_BEFORE | 3 | c | 7
--| UPDATE_AFTER | 3 | later | 7
BEGIN;
INSERT INTO t VALUES (8, 'own');
--| INSERT 1
CREATE TABLE STREAM at_once ON TABLE t WITH PROPERTIES ('SHOW_INITIAL_ROWS' = 'TRUE');
INSERT INTO t VALUES (9, 'after');
--| INSERT 1
CREATE TABLE first AS SELECT id FROM at_once;
--| SELECT 3
COMMIT;
SELECT (SELECT array_agg(id ORDER BY id) FROM first) AS first, (SELECT array_agg(id) FROM at_once) AS next;
--| first | next
--| {1,3,8} | {9}

-- A stream's own key, which need not be unique.
CREATE TABLE loose (k int, v text);
INSERT INTO loose VALUES (1, 'a'), (2, 'b'), (2, 'c');
--| INSERT 3
CREATE TABLE STREAM keyed ON TABLE loose WITH PROPERTIES ('KEY' = 'K');
--| NOTICE: the stream will not give the rows that public.loose has now
DELETE FROM loose;
--| DELETE 3
INSERT INTO loose VALUES (1, 'a'), (2, 'x');
--| INSERT 2
SELECT __change_type, k, v FROM keyed ORDER BY v;
--| __change_type | k | v
--| UPDATE_BEFORE | 2 | b
--| DELETE | 2 | c
--| UPDATE_AFTER | 2 | x
ALTER TABLE loose DROP COLUMN k;
--| ERROR 2BP01: cannot drop column "k" of public.loose because stream public.keyed depends on it
--| HINT: Replace or drop those first.
SHOW CREATE TABLE STREAM keyed;
--| sql
--| CREATE TABLE STREAM public.keyed ON TABLE public.loose WITH PROPERTIES ('TABLE_STREAM_MODE' = 'STANDARD', 'KEY' = 'k')
CREATE TABLE STREAM bad ON TABLE loose WITH PROPERTIES ('KEY' = 'nope');
--| ERROR 22023 at "'KEY'": KEY names "nope", which is not a column of loose

-- UNDROP brings back the rows and their history.
DROP TABLE t CASCADE;
--| NOTICE: drop cascades to view public.second
--| NOTICE: drop cascades to stream public.s
--| NOTICE: drop cascades to stream public.since
--| NOTICE: drop cascades to stream public.whole
--| NOTICE: drop cascades to stream public.at_once
CREATE TABLE t (other int);
SELECT table_name FROM sys.dropped_tables;
--| table_name
--| t
UNDROP TABLE t;
--| ERROR 42P07 at "t;": relation "t" already exists
--| HINT: Rename it, and then undrop the old one.
ALTER TABLE t RENAME TO usurper;
UNDROP TABLE t;
SELECT count(*) AS now, (SELECT count(*) FROM t VERSION AS OF 2) AS before FROM t;
--| now | before
--| 4 | 2
INSERT INTO t VALUES (1);
--| ERROR 23505: duplicate key value violates unique constraint "t_pkey"
--| DETAIL: Key (id)=(1) already exists.
SELECT operation FROM table_history('t') LIMIT 1;
--| operation
--| UNDROP
DROP TABLE usurper PURGE;
UNDROP TABLE usurper;
--| ERROR 42P01 at "usurper;": no table "usurper" was dropped within its retention
--| HINT: SHOW TABLES HISTORY lists those that were.
