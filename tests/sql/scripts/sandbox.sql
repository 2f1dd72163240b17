-- No statement, function or relation reaches the server's files, hidden tables or settings.
CREATE TABLE t (a int);
SELECT * FROM read_blob('penstock.duckdb');
--| ERROR 42501 at "read_blob('penstock.duckdb');": the table function read_blob is not available
--| HINT: Files are read from a volume: SELECT * FROM VOLUME name USING CSV.
SELECT * FROM 'secret.key';
--| ERROR 42P01 at "'secret.key';": relation "secret.key" does not exist
SELECT * FROM query('FROM meta.objects');
--| ERROR 42501 at "query('FROM": the table function query is not available
SELECT * FROM query_table('meta.objects');
--| ERROR 42501 at "query_table('meta.objects');": the table function query_table is not available
SELECT * FROM t WHERE a IN (SELECT 1 FROM t, LATERAL duckdb_tables());
--| ERROR 42501 at "LATERAL": the table function duckdb_tables is not available
SELECT * FROM (DESCRIBE FROM glob('*'));
--| ERROR 42501 at "glob('*'));": the table function glob is not available
SELECT * FROM meta.objects;
--| ERROR 42P01 at "meta.objects;": relation "meta.objects" does not exist
SELECT * FROM data.t2;
--| ERROR 42P01 at "data.t2;": relation "data.t2" does not exist
SELECT * FROM duckdb_tables;
--| ERROR 42P01 at "duckdb_tables;": relation "duckdb_tables" does not exist
SELECT table_schema, table_name FROM information_schema.tables WHERE table_schema !~ '^(pg_catalog|information_schema)$';
--| table_schema | table_name
--| public | t
CREATE TABLE leak AS SELECT * FROM information_schema.tables;
--| ERROR 0A000 at "information_schema.tables;": reading information_schema in this statement is not supported
--| HINT: Query the catalog by itself, or use the views in the schema sys.
WITH x AS (SELECT 1) SELECT * FROM __cte1;
--| ERROR 42P01 at "__cte1;": relation "__cte1" does not exist
SELECT __write FROM t;
--| ERROR 42703 at "__write": column "__write" does not exist
--| HINT: Candidate bindings: "a"
DELETE FROM t WHERE __write > 0;
--| ERROR 42703 at "__write": column "__write" does not exist
DELETE FROM t WHERE rowid = 0;
--| ERROR 42703 at "rowid": column "rowid" does not exist
SELECT current_setting('allowed_directories');
--| ERROR 42704: unrecognized configuration parameter "allowed_directories"
SELECT ('allowed_directories').current_setting();
--| ERROR 42704: unrecognized configuration parameter "allowed_directories"
WITH w AS (DELETE FROM t) SELECT 1;
--| ERROR 0A000: a data-modifying statement in WITH is not supported
WITH w AS (COPY t TO 'out.csv') SELECT 1;
--| ERROR 0A000: a data-modifying statement in WITH is not supported
COPY t TO 'penstock.duckdb';
--| ERROR 42501 at "'penstock.duckdb';": COPY cannot use the server's files or programs
--| HINT: Use psql's \copy for a file of your own, or COPY INTO for one in a volume.
ATTACH 'other.db';
--| ERROR 0A000 at "ATTACH": ATTACH is not supported
INSTALL httpfs;
--| ERROR 0A000 at "INSTALL": INSTALL is not supported
PRAGMA database_list;
--| ERROR 0A000 at "PRAGMA": PRAGMA is not supported
CALL checkpoint();
--| ERROR 0A000 at "CALL": CALL is not supported
SET enable_external_access = true;
--| ERROR 42704: unrecognized configuration parameter "enable_external_access"
CREATE MACRO m() AS 1;
--| ERROR 0A000 at "MACRO": CREATE MACRO is not supported
DELETE FROM sys.rejects;
--| ERROR 42501 at "sys.rejects;": system views cannot be changed
CREATE TABLE sys.mine (a int);
--| ERROR 42501 at "sys.mine": the schema name "sys" is reserved
SELECT error('penstock:crash_shutdown:made up');
--| ERROR 22000: penstock:crash_shutdown:made up
SELECT error('database has been invalidated');
--| ERROR 22000: database has been invalidated
