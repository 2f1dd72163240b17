CREATE TABLE k (id int PRIMARY KEY, v text);
CREATE TABLE sink (change text, id int, v text);
INSERT INTO k VALUES (1, 'a'), (2, 'b'), (3, 'c'), (4, 'd'), (5, 'e');
--| INSERT 5
CREATE TABLE STREAM std ON TABLE k;
--| NOTICE: the stream will not give the rows that public.k has now
CREATE TABLE STREAM app ON TABLE k WITH PROPERTIES ('TABLE_STREAM_MODE' = 'append_only');
--| NOTICE: the stream will not give the rows that public.k has now
SELECT count(*) FROM std;
--| count
--| 0

-- STANDARD is netted by key. APPEND_ONLY shows each insert as it was committed.
INSERT INTO k VALUES (6, 'inserted'), (7, 'short-lived');
--| INSERT 2
UPDATE k SET v = 'then updated' WHERE id = 6;
--| UPDATE 1
DELETE FROM k WHERE id IN (7, 1, 2);
--| DELETE 3
INSERT INTO k VALUES (1, 'back'), (2, 'b');
--| INSERT 2
UPDATE k SET id = 30 WHERE id = 3;
--| UPDATE 1
UPDATE k SET v = 'x' WHERE id IN (4, 5);
--| UPDATE 2
UPDATE k SET v = 'd' WHERE id = 4;
--| UPDATE 1
DELETE FROM k WHERE id = 5;
--| DELETE 1
SELECT __change_type, __commit_version - min(__commit_version) OVER () AS commit, id, v FROM std ORDER BY id, 1 DESC;
--| __change_type | commit | id | v
--| UPDATE_BEFORE | 0 | 1 | a
--| UPDATE_AFTER | 6 | 1 | back
--| DELETE | 7 | 3 | c
--| DELETE | 8 | 5 | e
--| INSERT | 4 | 6 | then updated
--| INSERT | 7 | 30 | c
SELECT __change_type, id, v FROM app ORDER BY id;
--| __change_type | id | v
--| INSERT | 1 | back
--| INSERT | 2 | b
--| INSERT | 6 | inserted
--| INSERT | 7 | short-lived

-- SELECT leaves the offset, a rollback leaves it, and so does a failed statement.
BEGIN;
INSERT INTO sink SELECT __change_type, id, v FROM std;
--| INSERT 6
SELECT count(*) FROM std;
--| count
--| 6
ROLLBACK;
INSERT INTO sink SELECT __change_type, 1 / (id - 6), v FROM std;
--| ERROR 22012: division by zero
SELECT count(*) FROM std;
--| count
--| 6

WITH unread AS (SELECT * FROM std) INSERT INTO sink VALUES ('unrelated', 0, NULL);
--| INSERT 1

-- A commit moves it, even past rows that the statement filtered out. Other streams stay where they were.
INSERT INTO sink SELECT __change_type, id, v FROM std WHERE id = 6;
--| INSERT 1
SELECT (SELECT count(*) FROM std) AS std, (SELECT count(*) FROM app) AS app;
--| std | app
--| 0 | 4
CREATE TABLE firsts AS SELECT id FROM app;
--| SELECT 4
SELECT count(*) FROM app;
--| count
--| 0

-- A transaction's own writes are in the stream only after its commit.
UPDATE k SET v = 'before' WHERE id = 1;
--| UPDATE 1
BEGIN;
UPDATE k SET v = 'inside' WHERE id = 1;
--| UPDATE 1
INSERT INTO k VALUES (8, 'draft'), (9, 'never committed');
--| INSERT 2
UPDATE k SET v = 'final' WHERE id = 8;
--| UPDATE 1
DELETE FROM k WHERE id = 9;
--| DELETE 1
SELECT __change_type, id, v FROM std ORDER BY 1 DESC;
--| __change_type | id | v
--| UPDATE_BEFORE | 1 | back
--| UPDATE_AFTER | 1 | before
DELETE FROM sink WHERE id IN (SELECT id FROM std);
--| DELETE 0
COMMIT;
SELECT __change_type, id, v FROM std ORDER BY id, 1 DESC;
--| __change_type | id | v
--| UPDATE_BEFORE | 1 | before
--| UPDATE_AFTER | 1 | inside
--| INSERT | 8 | final
SELECT id, v FROM app;
--| id | v
--| 8 | final

-- With no key, rows are netted by identity. A stream created inside a transaction starts at that statement.
BEGIN;
CREATE TABLE bag (v text);
INSERT INTO bag VALUES ('same'), ('same');
--| INSERT 2
CREATE TABLE STREAM bag_changes ON TABLE bag;
--| NOTICE: the stream will not give the rows that public.bag has now
INSERT INTO bag VALUES ('later');
--| INSERT 1
COMMIT;
UPDATE bag SET v = v;
--| UPDATE 3
SELECT __change_type, v FROM bag_changes;
--| __change_type | v
--| INSERT | later
TRUNCATE bag;
SELECT __change_type, v FROM bag_changes;
--| __change_type | v
--| DELETE | same
--| DELETE | same

-- MERGE warns of changes that it consumed and did nothing with.
MERGE INTO sink USING std s ON sink.id = s.id WHEN NOT MATCHED AND s.__change_type = 'INSERT' THEN INSERT VALUES ('new', s.id, s.v);
--| WARNING: MERGE consumed 1 stream row on which no clause acted
--| MERGE 1

SELECT name, table_name, mode FROM sys.streams ORDER BY name;
--| name | table_name | mode
--| app | public.k | APPEND_ONLY
--| bag_changes | public.bag | STANDARD
--| std | public.k | STANDARD
DESC std;
--| column_name | data_type | is_nullable | is_key | column_default | comment
--| __change_type | text | t | f | NULL | NULL
--| __commit_version | bigint | t | f | NULL | NULL
--| __commit_timestamp | timestamp with time zone | t | f | NULL | NULL
--| id | integer | t | f | NULL | NULL
--| v | text | t | f | NULL | NULL
DELETE FROM std;
--| ERROR 42809 at "std;": cannot change stream public.std
--| HINT: Its rows follow from its sources. Change those instead.
CREATE TABLE STREAM bad ON TABLE std;
--| ERROR 42809 at "std;": public.std is a stream, not a table
CREATE TABLE STREAM bad ON TABLE k WITH PROPERTIES ('TABLE_STREAM_MODE' = 'ALL');
--| ERROR 22023 at "'TABLE_STREAM_MODE'": TABLE_STREAM_MODE must be one of STANDARD, APPEND_ONLY
DROP TABLE k;
--| ERROR 2BP01: cannot drop table public.k because stream public.std, stream public.app depend on it
--| HINT: Use DROP ... CASCADE to drop the dependent objects too.
DROP TABLE STREAM std;
DROP TABLE k CASCADE;
--| NOTICE: drop cascades to stream public.app

-- A dynamic table that passes on its source's primary key is netted by that key.
CREATE TABLE stock (sku text PRIMARY KEY, n int);
INSERT INTO stock VALUES ('a', 1), ('b', 2), ('c', 3);
--| INSERT 3
CREATE DYNAMIC TABLE in_stock AS SELECT n * 2 AS halves, sku FROM stock WHERE n > 0;
CREATE TABLE STREAM stock_moves ON TABLE in_stock;
--| NOTICE: the stream will not give the rows that public.in_stock has now
UPDATE stock SET n = n - 1 WHERE sku < 'c';
--| UPDATE 2
REFRESH DYNAMIC TABLE in_stock;
SELECT __change_type, sku, halves FROM stock_moves ORDER BY 2, 1 DESC;
--| __change_type | sku | halves
--| DELETE | a | 2
--| UPDATE_BEFORE | b | 4
--| UPDATE_AFTER | b | 2
