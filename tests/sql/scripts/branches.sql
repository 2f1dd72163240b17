CREATE TABLE orders (id int PRIMARY KEY, status text);
CREATE TABLE notes (body text);
INSERT INTO orders VALUES (1, 'new'), (2, 'new'), (3, 'new');
--| INSERT 3
INSERT INTO notes VALUES ('twice'), ('twice');
--| INSERT 2
CREATE TABLE STREAM changes ON TABLE orders;
--| NOTICE: the stream will not give the rows that public.orders has now
CREATE DYNAMIC TABLE totals AS SELECT status, count(*) AS n FROM orders GROUP BY 1;
CREATE ROLE reader;
GRANT SELECT ON orders TO reader;
CREATE BRANCH audit;
CREATE BRANCH audit;
--| ERROR 42710 at "audit;": branch "audit" already exists
CREATE BRANCH main;
--| ERROR 42710 at "main;": branch "main" already exists
CREATE BRANCH nested AT BRANCH audit;
--| ERROR 0A000 at "audit;": starting from a branch other than main is not supported

-- A branch shows every table as it was when the branch began.
INSERT INTO orders VALUES (4, 'main');
--| INSERT 1
SELECT id FROM orders AT BRANCH audit ORDER BY 1;
--| id
--| 1
--| 2
--| 3
SELECT id FROM orders AT BRANCH missing;
--| ERROR 42704 at "orders": branch "missing" does not exist

-- Main's readers, streams and dynamic tables see nothing of it.
USE BRANCH audit;
INSERT INTO orders VALUES (5, 'branch');
--| INSERT 1
UPDATE orders SET status = 'paid' WHERE id = 1;
--| UPDATE 1
MERGE INTO orders USING (VALUES (2)) s(id) ON orders.id = s.id WHEN MATCHED THEN DELETE;
--| MERGE 1
INSERT INTO orders VALUES (5, 'again');
--| ERROR 23505: duplicate key value violates unique constraint "orders_pkey"
--| DETAIL: Key (id)=(5) already exists.
DELETE FROM notes;
--| DELETE 2
SELECT * FROM orders ORDER BY 1;
--| id | status
--| 1 | paid
--| 3 | new
--| 5 | branch
SELECT * FROM orders AT BRANCH main ORDER BY 1;
--| id | status
--| 1 | new
--| 2 | new
--| 3 | new
--| 4 | main
CREATE TABLE elsewhere (id int);
--| ERROR 0A000: this statement on branch audit is not supported
--| HINT: A branch holds rows, and no definitions or history. Run USE BRANCH main first.
USE BRANCH main;
REFRESH DYNAMIC TABLE totals;
SELECT * FROM totals ORDER BY 1;
--| status | n
--| main | 1
--| new | 3
SELECT __change_type, id FROM changes ORDER BY 2, 1;
--| __change_type | id
--| INSERT | 4
SELECT name, unmerged_tables FROM sys.branches;
--| name | unmerged_tables
--| main | NULL
--| audit | public.orders, public.notes
ALTER TABLE orders ADD COLUMN more int;
--| ERROR 55006: cannot change columns or constraints while there is public.orders AT BRANCH audit
--| HINT: Merge that branch, and drop it.
DROP BRANCH audit;
--| ERROR 55006: branch audit has changes to orders, notes that are not merged
--| HINT: FORCE drops it all the same.

-- A merge is one commit, and can be rolled back.
BEGIN;
MERGE BRANCH audit;
--| MERGE 5
SELECT count(*) FROM notes;
--| count
--| 0
ROLLBACK;
SELECT count(*) FROM notes;
--| count
--| 2
MERGE BRANCH audit INTO main;
--| MERGE 5
SELECT * FROM orders ORDER BY 1;
--| id | status
--| 1 | paid
--| 3 | new
--| 4 | main
--| 5 | branch
SELECT __change_type, id, status FROM changes ORDER BY 2, 1;
--| __change_type | id | status
--| UPDATE_AFTER | 1 | paid
--| UPDATE_BEFORE | 1 | new
--| DELETE | 2 | new
--| INSERT | 4 | main
--| INSERT | 5 | branch
REFRESH DYNAMIC TABLE totals;
SELECT * FROM totals ORDER BY 1;
--| status | n
--| branch | 1
--| main | 1
--| new | 1
--| paid | 1

-- A later merge brings only what is new.
MERGE BRANCH audit;
--| MERGE 0
UPDATE orders AT BRANCH audit SET status = 'shipped' WHERE id = 5;
--| UPDATE 1
MERGE BRANCH audit;
--| MERGE 1
SELECT * FROM orders ORDER BY 1;
--| id | status
--| 1 | paid
--| 3 | new
--| 4 | main
--| 5 | shipped

-- A conflict names its row or key, and nothing is merged.
INSERT INTO notes AT BRANCH audit VALUES ('held back');
--| INSERT 1
UPDATE orders AT BRANCH audit SET status = 'ours' WHERE id = 3;
--| UPDATE 1
UPDATE orders SET status = 'theirs' WHERE id = 3;
--| UPDATE 1
MERGE BRANCH audit;
--| ERROR 23000: cannot merge public.orders AT BRANCH audit: both sides changed the row (id)=(3)
--| HINT: Nothing was merged. Undo the change on one side, or start a new branch.
UPDATE orders SET status = 'new' WHERE id = 3;
--| UPDATE 1
INSERT INTO orders AT BRANCH audit VALUES (4, 'ours');
--| INSERT 1
MERGE BRANCH audit;
--| ERROR 23000: cannot merge public.orders AT BRANCH audit: both sides changed the key (id)=(4)
--| HINT: Nothing was merged. Undo the change on one side, or start a new branch.
SELECT count(*) FROM notes;
--| count
--| 0
DELETE FROM orders AT BRANCH audit WHERE id = 4;
--| DELETE 1
MERGE BRANCH audit;
--| MERGE 2
SELECT * FROM notes;
--| body
--| held back

-- A role needs on a branch what it needs on main. This one had its grant before the branch began.
SET ROLE reader;
SELECT count(*) FROM orders AT BRANCH audit;
--| count
--| 3
SELECT count(*) FROM notes AT BRANCH audit;
--| ERROR 42501 at "notes": permission denied for table notes
--| HINT: Role reader needs SELECT on it, which its owner, penstock, can GRANT.
DELETE FROM orders AT BRANCH audit;
--| ERROR 42501 at "orders": permission denied for table orders
--| HINT: Role reader needs DELETE on it, which its owner, penstock, can GRANT.
MERGE BRANCH audit;
--| ERROR 42501: must be owner of branch audit
DROP BRANCH audit FORCE;
--| ERROR 42501: must be owner of branch audit
RESET ROLE;

CREATE VIEW frozen AS SELECT * FROM orders AT BRANCH audit;
--| ERROR 0A000 at "orders": AT BRANCH or AT SNAPSHOT in a stored query is not supported
DROP BRANCH main;
--| ERROR 42809 at "main;": main cannot be dropped
DROP BRANCH audit;
DROP BRANCH IF EXISTS audit FORCE;
--| NOTICE: branch "audit" does not exist, skipping
ALTER TABLE orders ADD COLUMN more int;

-- Both sides number their rows from one counter.
CREATE TABLE tickets (id serial, side text);
CREATE BRANCH desk;
TRUNCATE tickets AT BRANCH desk RESTART IDENTITY;
--| ERROR 0A000 at "tickets": RESTART IDENTITY on a branch is not supported
--| HINT: A branch takes its numbers from the same counter as main.
INSERT INTO tickets AT BRANCH desk (side) VALUES ('branch');
--| INSERT 1
INSERT INTO tickets (side) VALUES ('main');
--| INSERT 1
MERGE BRANCH desk;
--| MERGE 1
SELECT * FROM tickets ORDER BY 1;
--| id | side
--| 1 | branch
--| 2 | main

-- The fault is in the rows that the branch started with, and not in the new one.
CREATE TABLE loose AS SELECT NULL::int AS id;
--| SELECT 1
CREATE BRANCH early;
DELETE FROM loose;
--| DELETE 1
ALTER TABLE loose ALTER id SET NOT NULL;
INSERT INTO loose AT BRANCH early VALUES (1);
--| ERROR 23502: cannot write to public.loose AT BRANCH early
--| HINT: Start a new branch.
--| DETAIL: Its rows break a constraint that main has gained since: null value in column "id" of relation "loose" violates not-null constraint.
