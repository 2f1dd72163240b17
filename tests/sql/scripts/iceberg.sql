-- What Iceberg cannot hold is refused, whenever it would come in.
CREATE TABLE t (id int, wait interval) USING ICEBERG;
--| ERROR 0A000: column "wait" cannot be in an Iceberg table: Iceberg has no type for interval
--| HINT: Store it as text or as a number.
CREATE TABLE t (id int, waits struct(a interval[])) USING ICEBERG;
--| ERROR 0A000: column "waits" cannot be in an Iceberg table: Iceberg has no type for interval
--| HINT: Store it as text or as a number.
CREATE TABLE plain (id int, wait interval);
ALTER TABLE plain SET PROPERTIES ('table_format' = 'iceberg');
--| ERROR 0A000: column "wait" cannot be in an Iceberg table: Iceberg has no type for interval
--| HINT: Store it as text or as a number.
CREATE DYNAMIC TABLE d PROPERTIES ('table_format' = 'iceberg') AS SELECT wait FROM plain;
--| ERROR 0A000: column "wait" cannot be in an Iceberg table: Iceberg has no type for interval
--| HINT: Store it as text or as a number.
CREATE TEMPORARY TABLE t (id int) USING ICEBERG;
--| ERROR 0A000: a temporary Iceberg table is not supported
CREATE TABLE t (id int) USING DELTA;
--| ERROR 42601 at "DELTA;": syntax error at or near "DELTA"
--| HINT: Expected ICEBERG.

CREATE TABLE t (id int, x double) USING ICEBERG PARTITIONED BY (nope);
--| ERROR 42703: column "nope" named in PARTITIONED BY does not exist
CREATE TABLE t (id int, x double) USING ICEBERG PARTITIONED BY (day(id));
--| ERROR 42P16: column "id" cannot be partitioned by day, as it is int in Iceberg
CREATE TABLE t (id int, x double) USING ICEBERG PARTITIONED BY (x);
--| ERROR 42P16: column "x" cannot be partitioned by identity, as it is double in Iceberg
CREATE TABLE t (id int, x double) USING ICEBERG PARTITIONED BY (bucket(0, id));
--| ERROR 42P16: PARTITIONED BY: bucket needs a positive number
--| HINT: Write a column, year(c), month(c), day(c), hour(c), bucket(n, c) or truncate(n, c).
CREATE TABLE t (id int) USING ICEBERG LOCATION '/etc';
--| ERROR 22023 at "LOCATION": LOCATION is written '@volume/path', with no ?, # or %
CREATE TABLE t (id int) USING ICEBERG LOCATION '@nowhere/x';
--| ERROR 42704: volume "nowhere" does not exist
CREATE TABLE t (id int) USING ICEBERG PROPERTIES ('publish_interval' = 'soon');
--| ERROR 22023 at "'publish_interval'": PUBLISH_INTERVAL must be a time from 100 milliseconds to a day, such as '1 minute'
CREATE TABLE t (id int) PROPERTIES ('publish_interval' = '1 minute');
--| ERROR 22023 at "'publish_interval'": PUBLISH_INTERVAL applies only to a table whose 'table_format' is 'iceberg'
CREATE TABLE t (id int) PROPERTIES ('table_fromat' = 'iceberg');
--| ERROR 22023 at "'table_fromat'": unknown option "table_fromat"
--| HINT: Did you mean TABLE_FORMAT?

CREATE TABLE t (id int, ts timestamp) USING ICEBERG PARTITIONED BY (days(ts), bucket(id, 4));
SHOW CREATE TABLE t;
--| sql
--| CREATE TABLE public.t (id integer, ts timestamp without time zone) PROPERTIES ('table_format' = 'iceberg', 'partitioned_by' = 'day(ts), bucket(4, id)')
ALTER TABLE t ADD COLUMN wait interval;
--| ERROR 0A000: column "wait" cannot be in an Iceberg table: Iceberg has no type for interval
--| HINT: Store it as text or as a number.
ALTER TABLE t DROP COLUMN ts;
--| ERROR 2BP01: cannot drop or retype a column that the table is partitioned by
--| HINT: First change the property 'partitioned_by'.
INSERT INTO t VALUES (34, '2026-01-02 03:04');
--| INSERT 1
ALTER TABLE t PUBLISH;
SELECT table_name, state, lag, last_error, partitioned_by, data_files FROM sys.iceberg_tables;
--| table_name | state | lag | last_error | partitioned_by | data_files
--| t | CURRENT | 00:00:00 | NULL | day(ts), bucket(4, id) | 1
SELECT content, partition, record_count FROM TABLE(table_files('t')) ORDER BY 1;
--| content | partition | record_count
--| DATA | ts_day=2026-01-02/id_bucket=3 | 1
--| MANIFEST | NULL | 0
SELECT * FROM t AT SNAPSHOT '1';
--| ERROR 42704: public.t has no such snapshot
--| HINT: sys.iceberg_snapshots lists those that it has.
BEGIN;
OPTIMIZE TABLE t;
--| ERROR 25001: OPTIMIZE TABLE cannot run inside a transaction block
ROLLBACK;
OPTIMIZE TABLE plain;
--| ERROR 42809 at "plain;": public.plain is not an Iceberg table
--| HINT: Other tables need no upkeep. ALTER TABLE ... SET PROPERTIES ('table_format' = 'iceberg') converts one.
OPTIMIZE TABLE t (TARGET_FILE_SIZE = 1);
--| ERROR 22023 at "TARGET_FILE_SIZE": unknown option "target_file_size"
--| HINT: Did you mean TARGET_FILE_SIZE_MB?
OPTIMIZE TABLE t REWRITE DATA FOR PARTITIONS nope = 1;
--| ERROR 42703 at "nope": column "nope" does not exist
--| HINT: Candidate bindings: "id"
VACUUM TABLE t EXPIRE SNAPSHOTS retain_last = 0;
--| ERROR 22023 at "retain_last": RETAIN_LAST must be a number from 1 to 1000000
VACUUM TABLE t EXPIRE SNAPSHOTS older_than = 'never';
--| ERROR 22007: invalid input syntax for type timestamp with time zone: "never"
CREATE TASK nightly SCHEDULE = '1 DAY' AS OPTIMIZE TABLE t;
EXECUTE TASK nightly;
--| NOTICE: the task ran: OPTIMIZE TABLE

-- A schema's default holds for the tables made in it afterwards.
CREATE SCHEMA lake WITH PROPERTIES ('table_format' = 'iceberg');
CREATE TABLE lake.a (id int);
CREATE TABLE lake.b AS SELECT 1 AS id;
--| SELECT 1
CREATE TABLE lake.c (wait interval) PROPERTIES ('table_format' = 'native');
ALTER SCHEMA lake SET PROPERTIES ('table_format' = 'native');
CREATE TABLE lake.d (id int);
SELECT table_name FROM sys.iceberg_tables WHERE schema_name = 'lake' ORDER BY 1;
--| table_name
--| a
--| b

CREATE ROLE stranger;
SET ROLE stranger;
SELECT count(*) FROM sys.iceberg_files;
--| count
--| 0
SELECT count(*) FROM TABLE(table_snapshot('t'));
--| ERROR 42501 at "table_snapshot('t'));": permission denied for table t
--| HINT: Role stranger needs SELECT on it, which its owner, penstock, can GRANT.
VACUUM TABLE t EXPIRE SNAPSHOTS;
--| ERROR 42501: must be owner of table t
