CREATE TABLE t (id int PRIMARY KEY, v text, n int DEFAULT 7);
INSERT INTO t VALUES (1, 'a', 1), (2, 'b', 2), (3, 'c', 3), (4, 'd', 4);
--| INSERT 4
CREATE TABLE s (id int, v text);
INSERT INTO s VALUES (1, 'A'), (2, NULL), (3, 'skip'), (5, 'E'), (6, NULL);
--| INSERT 5

-- The first clause that applies acts. An INSERT sees only the source, and a subquery sees the table as it was.
MERGE INTO t USING s ON t.id = s.id
WHEN MATCHED AND s.v IS NULL THEN DELETE
WHEN MATCHED AND s.v = 'skip' THEN DO NOTHING
WHEN MATCHED THEN UPDATE SET t.v = CASE WHEN n > 0 THEN s.v END, n = (SELECT count(*) FROM t)
WHEN NOT MATCHED AND v IS NOT NULL THEN INSERT (id, v) VALUES (id, v);
--| MERGE 3
SELECT * FROM t ORDER BY id;
--| id | v | n
--| 1 | A | 4
--| 3 | c | 3
--| 4 | d | 4
--| 5 | E | 7

-- Only source rows that act count as touching a row twice.
MERGE INTO t AS x USING (VALUES (1, 'p'), (1, 'q')) AS y(id, v) ON x.id = y.id WHEN MATCHED THEN UPDATE SET v = y.v;
--| ERROR 21000: MERGE command cannot affect row a second time
--| HINT: Ensure that not more than one source row acts on any one target row.
MERGE INTO t AS x USING (VALUES (1, 'p'), (1, 'q')) AS y(id, v) ON x.id = y.id WHEN MATCHED AND y.v = 'q' THEN UPDATE SET v = y.v;
--| MERGE 1
WITH y AS (SELECT 9 AS id) MERGE INTO t USING y ON t.id = y.id WHEN NOT MATCHED THEN INSERT VALUES (y.id, 'new', DEFAULT);
--| MERGE 1
SELECT * FROM t ORDER BY id;
--| id | v | n
--| 1 | q | 4
--| 3 | c | 3
--| 4 | d | 4
--| 5 | E | 7
--| 9 | new | 7

-- A failure leaves the target as it was.
MERGE INTO t USING (VALUES (1), (8), (8)) y(id) ON t.id = y.id WHEN MATCHED THEN DELETE WHEN NOT MATCHED THEN INSERT VALUES (id);
--| ERROR 23505: duplicate key value violates unique constraint "t_pkey"
--| DETAIL: Key (id)=(8) already exists.
SELECT count(*) FROM t;
--| count
--| 5
MERGE INTO t USING (SELECT * FROM s WHERE false) s ON t.id = s.id WHEN MATCHED THEN UPDATE SET v = s.nope;
--| ERROR 42703 at "s.nope;": relation "s" does not have a column named "nope"
MERGE INTO t USING s ON t.id = s.id WHEN MATCHED THEN DELETE WHEN MATCHED THEN DO NOTHING;
--| ERROR 42601 at "WHEN": unreachable WHEN clause specified after unconditional WHEN clause
MERGE INTO t USING s ON t.id = s.id WHEN NOT MATCHED THEN DELETE;
--| ERROR 42601 at "DELETE;": syntax error at or near "DELETE"
--| HINT: Expected INSERT.

-- A function that gives no row, or several, must not drop or copy one.
UPDATE t SET v = unnest([]);
--| ERROR 0A000: a set-returning function in an assignment or a MERGE condition is not supported
MERGE INTO t USING s ON t.id = s.id WHEN MATCHED THEN UPDATE SET v = unnest(['a', 'b']);
--| ERROR 0A000: a set-returning function in an assignment or a MERGE condition is not supported

-- NOT MATCHED BY SOURCE, stars and RETURNING.
CREATE TABLE mirror (id int PRIMARY KEY, v text, n serial);
INSERT INTO mirror (id, v) VALUES (1, 'same'), (2, 'old'), (3, 'gone'), (4, 'kept'), (5, 'doomed');
--| INSERT 5
MERGE INTO mirror m USING (VALUES (1, 'same', 'x'), (2, 'new', 'y'), (5, NULL, 'w'), (6, 'fresh', 'z')) s(id, v, why) ON m.id = s.id
WHEN MATCHED AND s.v IS NULL THEN DELETE
WHEN MATCHED AND m.v = s.v THEN DO NOTHING
WHEN MATCHED THEN UPDATE SET *
WHEN NOT MATCHED BY TARGET THEN INSERT *
WHEN NOT MATCHED BY SOURCE AND m.id = 3 THEN DELETE
WHEN NOT MATCHED BY SOURCE THEN UPDATE SET v = v || '!'
RETURNING merge_action(), m.*, why;
--| merge_action | id | v | n | why
--| UPDATE | 2 | new | 2 | y
--| DELETE | 5 | doomed | 5 | w
--| INSERT | 6 | fresh | 6 | z
--| DELETE | 3 | gone | 3 | NULL
--| UPDATE | 4 | kept! | 4 | NULL
SELECT * FROM mirror ORDER BY id;
--| id | v | n
--| 1 | same | 1
--| 2 | new | 2
--| 4 | kept! | 4
--| 6 | fresh | 6
MERGE INTO mirror m USING (SELECT 2 AS id WHERE false) s ON m.id = s.id WHEN MATCHED THEN DELETE RETURNING *;
--| id | id | v | n
MERGE INTO mirror m USING (SELECT 2 AS id) s ON m.id = s.id WHEN MATCHED THEN UPDATE SET *;
--| ERROR 42703 at "UPDATE": the source has no column "v" for the star to take
--| HINT: Name the columns instead.
MERGE INTO mirror m USING (SELECT 2 AS k) s ON m.id = s.k WHEN NOT MATCHED BY SOURCE AND s.k = 1 THEN DELETE;
--| ERROR 42P01 at "s.k": Referenced table "s" not found!
--| DETAIL: Candidate tables: "m"
MERGE INTO mirror m USING (SELECT 2 AS id WHERE false) s ON m.id = s.id WHEN NOT MATCHED BY SOURCE THEN DELETE;
--| MERGE 4

-- A whole row has the table's columns and no others.
CREATE TABLE twin (id int, v text);
INSERT INTO twin VALUES (1, 'a'), (2, 'b'), (4, 'c');
--| INSERT 3
MERGE INTO twin m USING (VALUES (1, 'a'), (2, 'x'), (3, 'y')) s(id, v) ON m.id = s.id
WHEN MATCHED AND m IS DISTINCT FROM s THEN UPDATE SET v = row_to_json(m.*)::text
WHEN NOT MATCHED THEN INSERT VALUES (s.id, (SELECT to_json(s)));
--| MERGE 2
UPDATE twin m SET v = to_json(m)::text || list_transform([1], lambda m: m + 1)::text WHERE id = 4;
--| UPDATE 1
UPDATE twin v SET v = v || v WHERE id = 1;
--| UPDATE 1
SELECT * FROM twin ORDER BY id;
--| id | v
--| 1 | aa
--| 2 | {"id":2,"v":"b"}
--| 3 | {"id":3,"v":"y"}
--| 4 | {"id":4,"v":"c"}{2}

CREATE TABLE numbered (id int GENERATED ALWAYS AS IDENTITY);
MERGE INTO numbered n USING twin m ON n.id = m.id WHEN NOT MATCHED THEN INSERT (id) OVERRIDING SYSTEM VALUE VALUES (m.id * 10);
--| MERGE 4
SELECT sum(id) FROM numbered;
--| sum
--| 100
MERGE INTO numbered n USING twin a JOIN twin b ON a.id = b.id ON n.id = a.id WHEN MATCHED THEN DELETE;
--| ERROR 0A000 at "JOIN": a join as the source of MERGE is not supported
--| HINT: Write it as a subquery with an alias.

CREATE TASK broken AS SELECT * FROM nowhere;
--| ERROR 42P01 at "nowhere;": relation "nowhere" does not exist
CREATE TASK broken AS TRUNCATE nowhere;
--| ERROR 42P01 at "nowhere;": relation "nowhere" does not exist
