CREATE TABLE t (a int PRIMARY KEY);
BEGIN;
INSERT INTO t VALUES (1);
--| INSERT 1
CREATE TABLE u AS SELECT * FROM t;
--| SELECT 1
SET application_name = 'inside';
SELECT * FROM u;
--| a
--| 1
ROLLBACK;
SELECT count(*) FROM t;
--| count
--| 0
SELECT * FROM u;
--| ERROR 42P01 at "u;": relation "u" does not exist
SHOW application_name;
--| application_name
--|

-- After an error nothing runs, and COMMIT commits nothing.
BEGIN;
INSERT INTO t VALUES (1);
--| INSERT 1
INSERT INTO t VALUES (1);
--| ERROR 23505: duplicate key value violates unique constraint "t_pkey"
--| DETAIL: Key (a)=(1) already exists.
SELECT 1;
--| ERROR 25P02: current transaction is aborted, commands ignored until end of transaction block
COMMIT;
SELECT count(*) FROM t;
--| count
--| 0
BEGIN;
INSERT INTO t VALUES (1);
--| INSERT 1
SELEC 1;
--| ERROR 42601 at "SELEC": syntax error at or near "SELEC"
COMMIT;
SELECT count(*) FROM t;
--| count
--| 0

START TRANSACTION ISOLATION LEVEL READ COMMITTED;
BEGIN;
--| WARNING: there is already a transaction in progress
INSERT INTO t VALUES (1);
--| INSERT 1
DELETE FROM t;
--| DELETE 1
INSERT INTO t VALUES (1), (2);
--| INSERT 2
UPDATE t SET a = 3 - a;
--| UPDATE 2
CREATE TABLE u (a int);
DROP TABLE u;
CREATE TABLE u (b text);
END;
SELECT * FROM t ORDER BY a;
--| a
--| 1
--| 2
SELECT * FROM u;
--| b
COMMIT;
--| WARNING: there is no transaction in progress
BEGIN READ ONLY;
DELETE FROM t;
--| ERROR 25006: cannot write in a read-only transaction
ROLLBACK;

SET statement_timeout = '50ms';
SELECT count(*) FROM range(100000000000) WHERE hash(range) = 0;
--| ERROR 57014: canceling statement due to statement timeout
RESET ALL;
SET TIME ZONE 'Mars/Olympus';
--| ERROR 22023: invalid value for parameter "TimeZone": "Mars/Olympus"
SET threads = 1;
--| ERROR 42704: unrecognized configuration parameter "threads"
SHOW server_version;
--| server_version
--| 15.0

-- A statement can time out while it waits for an open cursor's rows to be set aside.
BEGIN;
DECLARE endless CURSOR FOR SELECT i FROM range(100000000000000) r(i) WHERE i < 3000000 OR hash(i) = 0;
FETCH 1 FROM endless;
--| i
--| 0
SET LOCAL statement_timeout = '200ms';
SELECT 1;
--| ERROR 57014: canceling statement due to statement timeout
ROLLBACK;
