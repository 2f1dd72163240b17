CREATE SCHEMA shop;
CREATE SCHEMA shop;
--| ERROR 42P06 at "shop;": schema "shop" already exists
CREATE SCHEMA IF NOT EXISTS shop;
--| NOTICE: schema "shop" already exists, skipping
CREATE TABLE shop.items (id int PRIMARY KEY, name varchar(5) NOT NULL, price numeric(6,2) DEFAULT 1/2 + 1.5, tags ARRAY<STRING> COMMENT 'labels');
DESC shop.items;
--| column_name | data_type | is_nullable | is_key | column_default | comment
--| id | integer | f | t | NULL | NULL
--| name | character varying(5) | f | f | NULL | NULL
--| price | numeric(6,2) | t | f | 1/2 + 1.5 | NULL
--| tags | text[] | t | f | NULL | labels
INSERT INTO shop.items (id, name) VALUES (1, 'bolt'), (2, 'nut');
--| INSERT 2
INSERT INTO shop.items VALUES (3, 'gear', DEFAULT, '{a,b}'), (4, 'cog  ', '9.999', NULL);
--| INSERT 2
INSERT INTO shop.items SELECT 5, 'pin';
--| INSERT 1
SELECT * FROM shop.items ORDER BY id;
--| id | name | price | tags
--| 1 | bolt | 1.50 | NULL
--| 2 | nut | 1.50 | NULL
--| 3 | gear | 1.50 | {a,b}
--| 4 | cog   | 10.00 | NULL
--| 5 | pin | 1.50 | NULL
INSERT INTO shop.items VALUES (1, 'again');
--| ERROR 23505: duplicate key value violates unique constraint "items_pkey"
--| DETAIL: Key (id)=(1) already exists.
INSERT INTO shop.items VALUES (7, 'a'), (7, 'b');
--| ERROR 23505: duplicate key value violates unique constraint "items_pkey"
--| DETAIL: Key (id)=(7) already exists.
INSERT INTO shop.items VALUES (6, NULL);
--| ERROR 23502: null value in column "name" of relation "items" violates not-null constraint
INSERT INTO shop.items VALUES (6, 'too long');
--| ERROR 22001: value too long for type character varying(5)
INSERT INTO shop.items (id, name) VALUES (6);
--| ERROR 42601 at "name)": INSERT has more target columns than expressions
INSERT INTO shop.items SELECT 1, 2, 3, 4, 5;
--| ERROR 42601: INSERT has more expressions than target columns
INSERT INTO shop.items (id, colour) VALUES (6, 'red');
--| ERROR 42703 at "colour)": column "colour" of relation "items" does not exist

-- UPDATE and DELETE, by their own condition and through other rows.
UPDATE shop.items SET id = id + 1, price = price * 2 WHERE id <= 5;
--| UPDATE 5
UPDATE shop.items i SET (name, price) = (upper(i.name), DEFAULT) WHERE i.id = 2;
--| UPDATE 1
UPDATE shop.items SET price = (SELECT sum(price) FROM shop.items) WHERE id IS DISTINCT FROM 2 AND id < 4;
--| UPDATE 1
UPDATE shop.items SET name = v.name FROM (VALUES (4, 'new'), (4, 'new')) v(id, name) WHERE items.id = v.id;
--| UPDATE 1
UPDATE shop.items SET id = 2;
--| ERROR 23505: duplicate key value violates unique constraint "items_pkey"
--| DETAIL: Key (id)=(2) already exists.
UPDATE shop.items SET name = NULL;
--| ERROR 23502: null value in column "name" of relation "items" violates not-null constraint
UPDATE shop.items SET price = 0 WHERE nope = 1;
--| ERROR 42703 at "nope": column "nope" does not exist
DELETE FROM shop.items WHERE id = (SELECT max(id) FROM shop.items);
--| DELETE 1
WITH old AS (SELECT 5 AS id) DELETE FROM shop.items USING old WHERE items.id = old.id;
--| DELETE 1
SELECT * FROM shop.items ORDER BY id;
--| id | name | price | tags
--| 2 | BOLT | 1.50 | NULL
--| 3 | nut | 30.50 | NULL
--| 4 | new | 3.00 | {a,b}

-- Equal rows, and columns named like the hidden ones.
CREATE TABLE odd (__write int, __born int, "penstock:born" int, c2 int, "it's ""x""" text);
INSERT INTO odd VALUES (1, 2, 3, 4, 'a'), (1, 2, 3, 4, 'a');
--| INSERT 2
INSERT INTO odd DEFAULT VALUES;
--| INSERT 1
UPDATE odd SET __write = __born + "penstock:born" WHERE c2 IN (SELECT 4);
--| UPDATE 2
DELETE FROM odd WHERE __write IS NULL;
--| DELETE 1
SELECT * FROM odd;
--| __write | __born | penstock:born | c2 | it's "x"
--| 5 | 2 | 3 | 4 | a
--| 5 | 2 | 3 | 4 | a
TRUNCATE odd;
SELECT count(*) FROM odd;
--| count
--| 0

CREATE TABLE copy AS SELECT id, sum(id) AS total, NULL AS nothing FROM shop.items GROUP BY id;
--| SELECT 3
DESC copy;
--| column_name | data_type | is_nullable | is_key | column_default | comment
--| id | integer | t | f | NULL | NULL
--| total | bigint | t | f | NULL | NULL
--| nothing | text | t | f | NULL | NULL
CREATE TABLE twice AS SELECT 1, 2;
--| ERROR 42701: column "?column?" specified more than once
--| HINT: Give each column a name of its own.
CREATE TABLE bad (a int DEFAULT b);
--| ERROR 0A000 at "a": a column or a subquery in a DEFAULT expression is not supported
CREATE TABLE bad (a int, PRIMARY KEY (b));
--| ERROR 42703 at "b));": column "b" of relation "bad" does not exist
CREATE TABLE bad (a int REFERENCES shop.items);
--| ERROR 0A000 at "REFERENCES": REFERENCES is not supported
CREATE TABLE bad (a int) PROPERTIES ('data_retention_day' = '1');
--| ERROR 22023 at "'data_retention_day'": unknown option "data_retention_day"
--| HINT: Did you mean DATA_RETENTION_DAYS?
CREATE TABLE hinted (a int) CLUSTERED BY (a) INTO 4 BUCKETS COMMENT 'kept' PROPERTIES ('data_retention_days' = '1');
--| NOTICE: CLUSTERED BY has no effect in Penstock
SELECT comment, data_retention_days FROM sys.tables WHERE table_name = 'hinted';
--| comment | data_retention_days
--| kept | 1

-- A view keeps what its names meant.
SET search_path = shop, public;
CREATE VIEW cheap AS SELECT id FROM items WHERE price < 2;
RESET search_path;
CREATE VIEW public.cheaper AS SELECT * FROM shop.cheap;
SELECT * FROM cheaper;
--| id
--| 2
CREATE OR REPLACE VIEW shop.cheap AS SELECT id, name FROM shop.items WHERE price >= 2 ORDER BY id;
SELECT * FROM cheaper;
--| id
--| 3
--| 4
CREATE OR REPLACE VIEW shop.cheap AS SELECT name FROM shop.items;
--| ERROR 42P16: cannot drop, rename or retype view column "id"
--| HINT: Drop the view and create it again.
CREATE OR REPLACE VIEW shop.cheap AS SELECT id, 'x'::varchar AS name FROM cheaper;
--| ERROR 42P17 at "shop.cheap": view shop.cheap would depend on itself
INSERT INTO cheaper VALUES (1);
--| ERROR 42809 at "cheaper": cannot change view public.cheaper
SHOW TABLES IN shop;
--| schema_name | table_name | is_view | is_dynamic
--| shop | cheap | t | f
--| shop | items | f | f
SHOW VIEWS LIKE '%er';
--| schema_name | table_name | definition
--| public | cheaper | SELECT * FROM shop.cheap
SHOW SCHEMAS;
--| schema_name
--| public
--| shop

-- Dropping.
DROP TABLE shop.items;
--| ERROR 2BP01: cannot drop table shop.items because view public.cheaper, view shop.cheap depend on it
--| HINT: Use DROP ... CASCADE to drop the dependent objects too.
DROP TABLE cheaper;
--| ERROR 42809 at "cheaper;": public.cheaper is a view, not a table
--| HINT: Use DROP VIEW.
DROP SCHEMA shop;
--| ERROR 2BP01: cannot drop schema shop because view public.cheaper, view shop.cheap, table shop.items depend on it
--| HINT: Use DROP ... CASCADE to drop the dependent objects too.
DROP SCHEMA shop CASCADE;
--| NOTICE: drop cascades to view public.cheaper
--| NOTICE: drop cascades to view shop.cheap
--| NOTICE: drop cascades to table shop.items
DROP TABLE IF EXISTS shop.items, odd;
--| NOTICE: relation "shop.items" does not exist, skipping
SHOW TABLES;
--| schema_name | table_name | is_view | is_dynamic
--| public | copy | f | f
--| public | hinted | f | f
