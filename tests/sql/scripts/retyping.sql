-- A retype that changes values is a write. A stream shows old and new values under a type that holds both.
CREATE TABLE t (id int PRIMARY KEY, price numeric(10,2), note text);
INSERT INTO t VALUES (1, 1.49, 'a'), (2, 2, 'b'), (3, 0, 'c'), (4, NULL, 'd');
--| INSERT 4
CREATE TABLE marks AS SELECT 'start' AS name, max(version) AS version FROM table_history('t');
--| SELECT 1
CREATE TABLE replica AS SELECT id, price::numeric AS price FROM t;
--| SELECT 4
CREATE TABLE STREAM s ON TABLE t;
--| NOTICE: the stream will not give the rows that public.t has now
CREATE TABLE STREAM appended ON TABLE t WITH PROPERTIES ('TABLE_STREAM_MODE' = 'APPEND_ONLY');
--| NOTICE: the stream will not give the rows that public.t has now
CREATE DYNAMIC TABLE notes REFRESH_MODE = INCREMENTAL AS SELECT id, note FROM t;
CREATE BRANCH early;
INSERT INTO t VALUES (5, 0.05, 'e');
--| INSERT 1
ALTER TABLE t ALTER price TYPE bigint USING price * 100;
SELECT operation, rows_inserted, rows_deleted FROM table_history('t') LIMIT 1;
--| operation | rows_inserted | rows_deleted
--| ALTER | 3 | 3
SELECT __change_type, id, price, pg_typeof(price) FROM s ORDER BY id, 1 DESC;
--| __change_type | id | price | pg_typeof
--| UPDATE_BEFORE | 1 | 1.49 | numeric
--| UPDATE_AFTER | 1 | 149 | numeric
--| UPDATE_BEFORE | 2 | 2 | numeric
--| UPDATE_AFTER | 2 | 200 | numeric
--| INSERT | 5 | 5 | numeric
SELECT id, price FROM appended;
--| id | price
--| 5 | 0.05
MERGE INTO replica r USING (SELECT * FROM s WHERE __change_type <> 'UPDATE_BEFORE') s ON r.id = s.id
  WHEN MATCHED THEN UPDATE SET price = s.price WHEN NOT MATCHED THEN INSERT VALUES (s.id, s.price);
--| MERGE 3
SELECT * FROM replica ORDER BY id;
--| id | price
--| 1 | 149
--| 2 | 200
--| 3 | 0
--| 4 | NULL
--| 5 | 5
UPDATE t SET price = 150 WHERE id = 1;
--| UPDATE 1
SELECT __change_type, price, pg_typeof(price) FROM s ORDER BY price;
--| __change_type | price | pg_typeof
--| UPDATE_BEFORE | 149 | bigint
--| UPDATE_AFTER | 150 | bigint
REFRESH DYNAMIC TABLE notes;
SELECT count(*) FROM notes;
--| count
--| 5

-- The past gives each value as it was, or an error if the query needs one that the type cannot hold.
SELECT * FROM t VERSION AS OF (SELECT version FROM marks);
--| ERROR 0A000: column "price" had a value that its present type cannot hold: change it back to numeric(10,2) to read or restore it
SELECT * FROM t VERSION AS OF (SELECT version FROM marks) WHERE id > 1 ORDER BY id;
--| id | price | note
--| 2 | 2 | b
--| 3 | 0 | c
--| 4 | NULL | d
SELECT id, note FROM t VERSION AS OF (SELECT version FROM marks) ORDER BY id;
--| id | note
--| 1 | a
--| 2 | b
--| 3 | c
--| 4 | d
SELECT count(*) FROM t VERSION AS OF (SELECT version FROM marks) WHERE price IS NULL;
--| ERROR 0A000: column "price" had a value that its present type cannot hold: change it back to numeric(10,2) to read or restore it
SELECT price FROM table_changes('t', (SELECT version FROM marks));
--| ERROR 0A000: column "price" had a value that its present type cannot hold: change it back to numeric(10,2) to read or restore it
SELECT __change_type, id FROM table_changes('t', (SELECT version FROM marks)) ORDER BY id, 1 DESC;
--| __change_type | id
--| UPDATE_BEFORE | 1
--| UPDATE_AFTER | 1
--| UPDATE_BEFORE | 2
--| UPDATE_AFTER | 2
--| INSERT | 5
SELECT price FROM t AT BRANCH early;
--| ERROR 0A000: column "price" had a value that its present type cannot hold: change it back to numeric(10,2) to read or restore it
DELETE FROM t AT BRANCH early;
--| ERROR 0A000: column "price" had a value that its present type cannot hold: change it back to numeric(10,2) to read or restore it
RESTORE TABLE t TO VERSION AS OF (SELECT version FROM marks);
--| ERROR 0A000: column "price" had a value that its present type cannot hold: change it back to numeric(10,2) to read or restore it
DROP TABLE t CASCADE;
--| NOTICE: drop cascades to stream public.s
--| NOTICE: drop cascades to stream public.appended
--| NOTICE: drop cascades to dynamic table public.notes
UNDROP TABLE t;
SELECT price FROM t VERSION AS OF (SELECT version FROM marks);
--| ERROR 0A000: column "price" had a value that its present type cannot hold: change it back to numeric(10,2) to read or restore it

-- A type that holds the old values brings them back, through any number of others.
ALTER TABLE t ALTER price TYPE boolean USING price > 0, ALTER price TYPE numeric(12,3) USING price::int;
SELECT id, price FROM t AT BRANCH early ORDER BY id;
--| id | price
--| 1 | 1.490
--| 2 | 2.000
--| 3 | 0.000
--| 4 | NULL
RESTORE TABLE t TO VERSION AS OF (SELECT version FROM marks);
SELECT id, price FROM t ORDER BY id;
--| id | price
--| 1 | 1.490
--| 2 | 2.000
--| 3 | 0.000
--| 4 | NULL
DROP BRANCH early;

-- One that changes no value sends nothing, and leaves the past readable.
CREATE TABLE same (n int, d numeric(6,2), r real, code text, day date, list int[], doc json, word varchar(3));
INSERT INTO same VALUES (0, 0, 0, '0', '2020-01-01', '{0}', '0', 'a');
--| INSERT 1
UPDATE same SET n = 1, d = 0.1, r = 0.1, code = '12', list = '{1,NULL}', doc = '{"a": 1}';
--| UPDATE 1
CREATE TABLE STREAM quiet ON TABLE same;
--| NOTICE: the stream will not give the rows that public.same has now
ALTER TABLE same ALTER n TYPE text, ALTER d TYPE float8, ALTER r TYPE float8, ALTER code TYPE int USING code::int,
  ALTER day TYPE timestamptz, ALTER list TYPE bigint[], ALTER doc TYPE jsonb, ALTER word TYPE text;
SELECT system$stream_has_data('quiet');
--| system$stream_has_data
--| f
SELECT n, d, r, code, day, list, word FROM same VERSION AS OF (SELECT max(version) - 1 FROM table_history('same'));
--| n | d | r | code | day | list | word
--| 0 | 0 | 0 | 0 | 2020-01-01 00:00:00+00 | {0} | a

-- Without USING, only the rows that the cast alters are sent. A rollback leaves no trace.
CREATE TABLE codes (id int, code text, amount numeric(6,2), at timestamp);
INSERT INTO codes VALUES (1, '007', 1, '2026-01-01 12:00'), (2, '12', 2.5, NULL), (3, 'n/a', 3, NULL);
--| INSERT 3
INSERT INTO marks SELECT 'codes', max(version) FROM table_history('codes');
--| INSERT 1
CREATE TABLE STREAM recoded ON TABLE codes;
--| NOTICE: the stream will not give the rows that public.codes has now
BEGIN;
ALTER TABLE codes ALTER amount TYPE int;
ROLLBACK;
ALTER TABLE codes ALTER code TYPE int USING code::int;
--| ERROR 22P02: Could not convert string 'n/a' to INT32
SELECT count(*) FROM recoded;
--| count
--| 0
BEGIN;
DELETE FROM codes WHERE id = 3;
--| DELETE 1
ALTER TABLE codes ALTER code TYPE int USING code::int, ALTER amount TYPE int;
UPDATE codes SET code = 8 WHERE id = 1;
--| UPDATE 1
COMMIT;
SELECT __change_type, id, code, amount FROM recoded ORDER BY id, 1 DESC;
--| __change_type | id | code | amount
--| UPDATE_BEFORE | 1 | 007 | 1
--| UPDATE_AFTER | 1 | 8 | 1
--| UPDATE_BEFORE | 2 | 12 | 2.5
--| UPDATE_AFTER | 2 | 12 | 3
--| DELETE | 3 | n/a | 3
RESTORE TABLE codes TO VERSION AS OF (SELECT version FROM marks WHERE name = 'codes');
--| ERROR 0A000: column "code" had a value that its present type cannot hold: change it back to text to read or restore it
CREATE TABLE consumed AS SELECT id FROM recoded;
--| SELECT 5
SET TIME ZONE 'Asia/Tokyo';
ALTER TABLE codes ALTER at TYPE timestamptz;
SELECT __change_type, id, at FROM recoded ORDER BY id, 1 DESC;
--| __change_type | id | at
--| UPDATE_BEFORE | 1 | 2026-01-01 12:00:00
--| UPDATE_AFTER | 1 | 2026-01-01 12:00:00+09
RESET TIME ZONE;

-- A branch that started before a retype conflicts on the rows that it changed.
CREATE TABLE cents (id int PRIMARY KEY, n int);
INSERT INTO cents VALUES (1, 1), (2, 0);
--| INSERT 2
CREATE BRANCH old;
ALTER TABLE cents ALTER n TYPE bigint USING n * 100;
UPDATE cents AT BRANCH old SET n = n + 1 RETURNING *;
--| id | n
--| 2 | 1
--| 1 | 2
MERGE BRANCH old;
--| ERROR 23000: cannot merge public.cents AT BRANCH old: both sides changed the row (id)=(1)
--| HINT: Nothing was merged. Undo the change on one side, or start a new branch.
DROP BRANCH old FORCE;

-- A new column does not stand in for the past of a dropped one that had its name.
INSERT INTO marks SELECT 'cents', max(version) FROM table_history('cents');
--| INSERT 1
ALTER TABLE cents DROP n, ADD n int DEFAULT 9;
SELECT n FROM cents VERSION AS OF (SELECT version FROM marks WHERE name = 'cents');
--| ERROR 0A000: column "n" of "cents" cannot be read as of version 34: the column of that name has been dropped since. Rename the new one to read or restore the rest
SELECT id FROM cents VERSION AS OF (SELECT version FROM marks WHERE name = 'cents') ORDER BY id;
--| id
--| 1
--| 2
SELECT * FROM cents TIMESTAMP AS OF now() ORDER BY id;
--| id | n
--| 1 | 9
--| 2 | 9
RESTORE TABLE cents TO VERSION AS OF (SELECT version FROM marks WHERE name = 'cents');
--| ERROR 0A000: column "n" of "cents" cannot be read as of version 34: the column of that name has been dropped since. Rename the new one to read or restore the rest
ALTER TABLE cents RENAME n TO m;

-- A default that is not a constant is sent, and RESTORE leaves it with its row.
CREATE TABLE STREAM tokens ON TABLE cents;
--| NOTICE: the stream will not give the rows that public.cents has now
DELETE FROM cents WHERE id = 2;
--| DELETE 1
ALTER TABLE cents ADD token uuid NOT NULL DEFAULT gen_random_uuid();
SELECT __change_type, id, token = (SELECT token FROM cents) AS is_live FROM tokens ORDER BY id, 1 DESC;
--| __change_type | id | is_live
--| UPDATE_BEFORE | 1 | NULL
--| UPDATE_AFTER | 1 | t
--| DELETE | 2 | NULL
CREATE TABLE given AS FROM cents;
--| SELECT 1
RESTORE TABLE cents TO VERSION AS OF (SELECT version FROM marks WHERE name = 'cents');
SELECT id, cents.token = given.token AS is_kept FROM cents LEFT JOIN given USING (id) ORDER BY id;
--| id | is_kept
--| 1 | t
--| 2 | NULL

-- A dynamic table's column is retyped by replacing its query.
CREATE TABLE sales (g text, amount numeric(6,2));
INSERT INTO sales VALUES ('a', 1.25), ('b', 2);
--| INSERT 2
CREATE DYNAMIC TABLE totals PROPERTIES ('data_retention_days' = '1') AS SELECT g, sum(amount)::numeric(8,2) AS total FROM sales GROUP BY g;
CREATE TABLE STREAM total_changes ON TABLE totals;
--| NOTICE: the stream will not give the rows that public.totals has now
CREATE OR REPLACE DYNAMIC TABLE totals REFRESH_MODE = INCREMENTAL PROPERTIES ('data_retention_days' = '1') AS SELECT g, sum(amount)::int AS total FROM sales GROUP BY g;
SELECT __change_type, g, total FROM total_changes ORDER BY 1 DESC;
--| __change_type | g | total
--| UPDATE_BEFORE | a | 1.25
--| UPDATE_AFTER | a | 1
SELECT * FROM totals VERSION AS OF (SELECT min(version) FROM table_history('totals'));
--| ERROR 0A000: column "total" had a value that its present type cannot hold: change it back to numeric(8,2) to read or restore it
INSERT INTO sales VALUES ('a', 1);
--| INSERT 1
REFRESH DYNAMIC TABLE totals;
SELECT * FROM totals ORDER BY g;
--| g | total
--| a | 2
--| b | 2

-- A number becomes the text that a client saw, or keeps its type.
CREATE TABLE spelled (n numeric, x float8);
INSERT INTO spelled VALUES (30, 'Infinity');
--| INSERT 1
CREATE BRANCH numbers;
DELETE FROM spelled;
--| DELETE 1
ALTER TABLE spelled ALTER n TYPE text, ALTER x TYPE text;
SELECT n FROM spelled AT BRANCH numbers;
--| n
--| 30
SELECT x FROM spelled AT BRANCH numbers;
--| ERROR 0A000: column "x" had a value that its present type cannot hold: change it back to double precision to read or restore it
