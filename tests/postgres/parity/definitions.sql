-- ALTER TABLE.
CREATE TABLE a (id int, name text, qty text, note text);
INSERT INTO a VALUES (1, 'x', '10', NULL), (2, 'x', '20', NULL);
ALTER TABLE a ADD PRIMARY KEY (name);
ALTER TABLE ONLY a ADD CONSTRAINT a_id PRIMARY KEY (id);
INSERT INTO a (id) VALUES (1);
INSERT INTO a (id) VALUES (NULL);
ALTER TABLE a ADD UNIQUE (name);
ALTER TABLE a ALTER qty TYPE int USING qty::int + id, ALTER COLUMN note SET DEFAULT 'none';
ALTER TABLE a ADD CHECK (qty > 15);
ALTER TABLE a ADD CONSTRAINT positive CHECK (qty > 0);
ALTER TABLE a ADD CONSTRAINT positive CHECK (qty > 1);
ALTER TABLE a RENAME qty TO amount;
INSERT INTO a (id, amount) VALUES (3, 0);
INSERT INTO a (id, amount) VALUES (3, 1) RETURNING *;
ALTER TABLE a ALTER note SET NOT NULL;
ALTER TABLE a ALTER id DROP NOT NULL;
ALTER TABLE a ALTER amount SET NOT NULL, ALTER note DROP DEFAULT;
INSERT INTO a (id) VALUES (4);
ALTER TABLE a ALTER amount DROP NOT NULL;
INSERT INTO a (id) VALUES (4) RETURNING *;
ALTER TABLE a ALTER id TYPE bigint;
INSERT INTO a (id) VALUES (4);
ALTER TABLE a ADD COLUMN code text UNIQUE, ADD COLUMN level int NOT NULL DEFAULT 1 CHECK (level < 5);
UPDATE a SET code = 'same';
UPDATE a SET level = 5;
ALTER TABLE a DROP COLUMN code, DROP COLUMN level;
ALTER TABLE a DROP CONSTRAINT positive;
ALTER TABLE a DROP CONSTRAINT positive;
ALTER TABLE a DROP CONSTRAINT IF EXISTS positive;
ALTER TABLE a DROP CONSTRAINT a_id;
INSERT INTO a (id, amount) VALUES (1, -1);
SELECT * FROM a ORDER BY id, amount;
BEGIN;
INSERT INTO a (id) VALUES (9);
ALTER TABLE a ADD UNIQUE (amount);
INSERT INTO a (id, amount) VALUES (10, 1);
ROLLBACK;
INSERT INTO a (id, amount) VALUES (10, 1);
CREATE SCHEMA elsewhere;
CREATE VIEW av AS SELECT count(*) AS n FROM a;
ALTER TABLE a SET SCHEMA elsewhere;
ALTER SCHEMA elsewhere RENAME TO moved;
SELECT n, (SELECT count(*) FROM moved.a) FROM av;
ALTER TABLE av RENAME TO counted;

CREATE TABLE docs (doc text, plain jsonb CHECK (plain ? 'id'), tag text CHECK (tag ~ '^[a-z]+$' AND substring(tag, 1, length(tag)) <> 'no'));
INSERT INTO docs VALUES ('{"b":1,"a":2}', '{"id":1}', 'yes');
INSERT INTO docs VALUES (NULL, '{}', 'yes');
INSERT INTO docs VALUES (NULL, NULL, 'no');
UPDATE docs SET plain = plain || '{"x":1}' RETURNING plain;
ALTER TABLE docs ALTER doc TYPE jsonb USING doc::jsonb;
SELECT doc FROM docs;
ALTER TABLE docs ALTER doc TYPE text;
SELECT doc FROM docs;

CREATE TABLE named ("date" date CHECK ("date" > date '2000-01-01' AND CAST("date" AS date) < '3000-01-01'));
ALTER TABLE named RENAME "date" TO d;
INSERT INTO named VALUES ('1999-01-01');

-- COMMENT ON.
COMMENT ON TABLE moved.a IS 'it''s a table';
COMMENT ON COLUMN moved.a.name IS 'who';
COMMENT ON VIEW counted IS 'a view';
COMMENT ON COLUMN counted.n IS 'how many';
COMMENT ON SCHEMA moved IS 'a schema';
SELECT obj_description('moved.a'::regclass), col_description('moved.a'::regclass, 2), obj_description('counted'::regclass), col_description('counted'::regclass, 1), obj_description('moved'::regnamespace);
COMMENT ON TABLE moved.a IS NULL;
SELECT obj_description('moved.a'::regclass);
COMMENT ON COLUMN moved.a.nope IS 'x';
COMMENT ON TABLE nope IS 'x';

-- The catalog.
CREATE TABLE typed (a smallint, b int NOT NULL, c bigint, d real, e float8, f numeric(10,2), g numeric, h text, i varchar(5), j boolean, k date, l time, m timestamp, n timestamptz, o interval, p uuid, q bytea, r json, s jsonb, t int[], u text[], PRIMARY KEY (b, a));
SELECT column_name, data_type, udt_name, is_nullable, character_maximum_length, numeric_precision, numeric_scale FROM information_schema.columns WHERE table_name = 'typed' ORDER BY ordinal_position;
SELECT attname, format_type(atttypid, atttypmod), attnotnull FROM pg_attribute WHERE attrelid = 'typed'::regclass AND attnum > 0 ORDER BY attnum;
SELECT conname, contype, conkey, pg_get_constraintdef(oid) FROM "pg_catalog"."pg_constraint" WHERE conrelid = 'typed'::regclass;
SELECT to_regclass('typed'), to_regclass('nope'), to_regtype('int4'), parse_ident('"A".b'), current_schemas(false);
SELECT 'nope'::regclass;
SELECT has_table_privilege('typed', 'SELECT'), pg_table_is_visible('moved.a'::regclass);

-- Temporary tables.
CREATE TABLE shadow (a int);
CREATE TEMP TABLE shadow (b text);
INSERT INTO shadow VALUES ('mine') RETURNING *;
SELECT * FROM pg_temp.shadow;
CREATE TEMPORARY VIEW tv AS SELECT * FROM shadow;
SELECT relpersistence FROM pg_class WHERE oid = 'shadow'::regclass;
DROP TABLE shadow;
DROP TABLE shadow CASCADE;
SELECT * FROM shadow;
SELECT 1 AS one INTO TEMPORARY TABLE picked FROM generate_series(1, 2);
SELECT one INTO kept FROM picked WHERE one = 1;
CREATE LOCAL TEMPORARY TABLE "#lasting" (a int) ON COMMIT PRESERVE ROWS;
BEGIN;
CREATE TEMP TABLE brief (a int) ON COMMIT DROP;
INSERT INTO brief VALUES (1);
COMMIT;
SELECT * FROM brief;
CREATE TABLE bad (a int) ON COMMIT DROP;
CREATE TEMP TABLE moved.bad (a int);
DISCARD TEMP;
SELECT * FROM picked;
SELECT * FROM kept;

-- Materialized views.
-- differs in tag: it is CREATE MATERIALIZED VIEW, with no count
CREATE MATERIALIZED VIEW mv AS SELECT count(*) AS n FROM kept WITH DATA;
INSERT INTO kept VALUES (2);
SELECT * FROM mv;
REFRESH MATERIALIZED VIEW mv;
SELECT * FROM mv;
INSERT INTO mv VALUES (1);
SELECT matviewname, ispopulated FROM pg_matviews WHERE schemaname = current_schema;
DROP TABLE kept;
DROP MATERIALIZED VIEW mv;
