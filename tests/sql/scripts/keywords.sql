-- Names that are keywords keep their quotes wherever Penstock writes SQL for them.
CREATE SCHEMA "user";
CREATE TABLE "user"."order" ("select" int CONSTRAINT "primary" PRIMARY KEY, "qualify" text, a text CHECK (a <> 'no'), "end" date);
CREATE INDEX "from" ON "user"."order" ("end");
CREATE VIEW "user"."where" AS SELECT "select" FROM "user"."order";
CREATE DYNAMIC TABLE "user"."table" AS SELECT "qualify", count(*) AS "all" FROM "user"."order" GROUP BY 1;
CREATE TABLE STREAM "user"."in" ON TABLE "user"."order" WITH PROPERTIES ('KEY' = '"select"');
SELECT indexdef FROM pg_indexes WHERE schemaname = 'user' ORDER BY 1;
--| indexdef
--| CREATE INDEX "from" ON "user"."order" USING btree ("end")
--| CREATE UNIQUE INDEX "primary" ON "user"."order" USING btree ("select")
SELECT has_table_privilege('user.order', 'SELECT') AS bare, has_table_privilege('"user"."order"', 'SELECT') AS quoted;
--| bare | quoted
--| t | t
-- A check follows its column, and does not read the new name as the function.
ALTER TABLE "user"."order" RENAME a TO "current_user";
INSERT INTO "user"."order" VALUES (1, 'x', 'no', NULL);
--| ERROR 23514: new row for relation "order" violates check constraint "order_a_check"
ALTER TABLE "user"."order" RENAME TO "group";
SHOW CREATE TABLE "user"."group";
--| sql
--| CREATE TABLE "user"."group" ("select" integer NOT NULL, "qualify" text, "current_user" text, "end" date, CONSTRAINT "primary" PRIMARY KEY ("select"), CONSTRAINT order_a_check CHECK ("current_user" <> 'no'));
--| CREATE INDEX "from" ON "user"."group" USING btree ("end")
SHOW CREATE VIEW "user"."where";
--| sql
--| CREATE VIEW "user"."where" ("select") AS SELECT "select" FROM (SELECT "select" AS "select", "qualify" AS "qualify", "current_user" AS "a", "end" AS "end" FROM "user"."group") AS "order"
SHOW CREATE DYNAMIC TABLE "user"."table";
--| sql
--| CREATE DYNAMIC TABLE "user"."table" ("qualify", "all") REFRESH_MODE = AUTO VCLUSTER = 'default' TIME_ZONE = 'UTC' AS SELECT "qualify", count(*) AS "all" FROM (SELECT "select" AS "select", "qualify" AS "qualify", "current_user" AS "a", "end" AS "end" FROM "user"."group") AS "order" GROUP BY 1
SHOW CREATE TABLE STREAM "user"."in";
--| sql
--| CREATE TABLE STREAM "user"."in" ON TABLE "user"."group" WITH PROPERTIES ('TABLE_STREAM_MODE' = 'STANDARD', 'KEY' = 'select')
SELECT table_name, key FROM sys.streams;
--| table_name | key
--| user.group | select
