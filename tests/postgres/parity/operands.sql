-- Values of different types that meet, and operators that belong to no one type.
CREATE TABLE p (a int, b int);
INSERT INTO p VALUES (1, 2), (3, 4);
CREATE TABLE q (b int, c int);
INSERT INTO q VALUES (2, 30), (4, 10), (5, 20), (NULL, 5);
SELECT '01'::text = 1;
SELECT a FROM p WHERE a::text IN (1, 2);
SELECT a FROM p WHERE a = ANY ('{1,2}') AND a IN ('1', 2) AND a IN (SELECT NULL::int UNION SELECT 1);
SELECT 1 FROM p JOIN (SELECT '1'::text AS a) t USING (a);
SELECT a / 2, * FROM p JOIN (SELECT 1.0::float8 AS a) t USING (a);
SELECT 10 UNION SELECT '9' UNION SELECT '010' ORDER BY 1;
SELECT '2024-3-5', 'x' UNION SELECT date '2024-03-05', 'x';
SELECT '{"b":1,"a":2}' UNION SELECT '{"a":2,"b":1}'::jsonb;
SELECT * FROM (VALUES (ARRAY[1]), ('{2,3}')) v;
SELECT 'ye'::bool, 'tr'::bool, 'of'::bool, x::bool FROM (VALUES (' Fal ')) v(x);
SELECT 1 << 32, -1 << 1, 1 << 31, 1::int2 << 15, 1::int8 << 63, 3 << -1, -8 >> 33, 8 >> 32, 8 >> -1, -8 >> 1, -8::int2 >> 17, b << a FROM p;
SELECT count(*) FROM q TABLESAMPLE BERNOULLI (100);
SELECT count(*) FROM q TABLESAMPLE SYSTEM (100.0) REPEATABLE (1);
SELECT count(*) FROM q TABLESAMPLE BERNOULLI (0);
SELECT sind(30), sind(-210), cosd(60), cosd(90), tand(45), tand(90), tand(180), cotd(0), cotd(135), asind(0.5), acosd(-0.5), atand(1), atan2d(1, -1), cosd(1e300::float8);
SELECT 1.5::float8::varbit;
SELECT date '2024-03-05'::int;
SELECT @ -3, ~1, +2, 'ab' ^@ 'a', 5 & 3, 5 | 3;
-- differs in error: PostgreSQL reads these from version 16 on
SELECT 0x10, 0b11, 0o17, 0xFF_FF;
-- differs in error: the operator has no rule
SELECT 'a' ~<~ 'b';
-- differs in error: a string that is no value of the column's type makes the column text
SELECT 1 UNION SELECT 'total' ORDER BY 1;
-- differs in error: a string that is no value of the column's type makes the column text
SELECT date '2024-03-05' UNION SELECT 'total' ORDER BY 1;

-- differs in error: the grammar would apply the prefix last
SELECT @ -1 | 4;
