-- Division.
SELECT 7/2 AS a, -7/2 AS b, 7.0/2 AS c, 7::float/2 AS d, interval '1 day'/2 AS e, 7 % 2 AS f;
--| a | b | c | d | e | f
--| 3 | -3 | 3.5 | 3.5 | 12:00:00 | 1
SELECT 1/0;
--| ERROR 22012: division by zero
SELECT 1.0/0;
--| ERROR 22012: division by zero
CREATE TABLE n (i int, b bigint, d numeric(6,2), v interval);
INSERT INTO n VALUES (1, 1, 1.5, '3 hours'), (2, 2, 2.25, '1 day'), (NULL, NULL, NULL, NULL);
--| INSERT 3
SELECT sum(i)/count(i) AS ints, sum(b)/count(b) AS bigs, max(v)/2 AS half, typeof(sum(i)) AS t FROM n;
--| ints | bigs | half | t
--| 1 | 1.5 | 12:00:00 | BIGINT
SELECT (SELECT n.v/2 + max(m.v)/4 FROM n m) AS correlated FROM n WHERE i = 2;
--| correlated
--| 18:00:00
WITH RECURSIVE r(x) AS (SELECT interval '8 hours' UNION ALL SELECT x/2 FROM r WHERE x > '2 hours') SELECT x FROM r;
--| x
--| 08:00:00
--| 04:00:00
--| 02:00:00

-- NULL sorts last, and first when descending.
SELECT i FROM n ORDER BY i DESC;
--| i
--| NULL
--| 2
--| 1
SELECT array_agg(i ORDER BY i) AS up, array_agg(i ORDER BY i DESC) AS down FROM n;
--| up | down
--| {1,2,NULL} | {NULL,2,1}
SELECT i, row_number() OVER (ORDER BY i DESC) FROM n ORDER BY 2;
--| i | row_number
--| NULL | 1
--| 2 | 2
--| 1 | 3

-- Case folding and column names.
SELECT count(*), 1+1, 1 AS Foo, 2 AS "Bar", 3 AS `Baz`, max(I), 1::int, max(i)::text, CASE WHEN true THEN 1 END FROM N;
--| count | ?column? | foo | Bar | Baz | max | int4 | max | case
--| 3 | 2 | 1 | 2 | 3 | 2 | 1 | 2 | 1
SELECT (SELECT max(i) FROM n), EXISTS (SELECT 1), coalesce(1, 2), ARRAY[1], current_user, current_database();
--| max | exists | coalesce | array | current_user | current_database
--| 2 | t | 1 | {1} | penstock | penstock
VALUES (1, 'a');
--| column1 | column2
--| 1 | a
SELECT * FROM generate_series(1, 2) g, unnest(ARRAY['x']);
--| g | unnest
--| 1 | x
--| 2 | x
SELECT generate_series(1, 2);
--| generate_series
--| 1
--| 2
CREATE TABLE "Mixed" ("A b" int);
SELECT * FROM mixed;
--| ERROR 42P01 at "mixed;": relation "mixed" does not exist
--| HINT: Did you mean public."Mixed"?
SELECT public."Mixed"."A b" FROM penstock.public."Mixed";
--| A b

-- Other silent differences.
SELECT 16777217::float AS f, 16777217::real AS r, 1.23456::numeric AS n, 'abcd'::varchar(2) AS v;
--| f | r | n | v
--| 16777217 | 1.6777216e+07 | 1.23456 | ab
SELECT 'a_b' LIKE 'a\_b' AS yes, 'axb' LIKE 'a\_b' AS no, 'A_B' NOT ILIKE 'a\_b' AS neither;
--| yes | no | neither
--| t | f | f
SELECT length('\x4142'::bytea::text) > 0 AS any, octet_length('\x4142'::bytea) AS bytes, extract(second FROM timestamp '2020-01-01 00:00:01.5') AS s;
--| any | bytes | s
--| t | 2 | 1.5
SELECT '{1,NULL,3}'::int[] AS a, 2 = ANY('{1,2}') AS found, 3 = ANY('{}') AS empty, '{"a b",c}'::text[] AS t;
--| a | found | empty | t
--| {1,NULL,3} | t | f | {"a b",c}
SELECT parse_json('{"a":"x"}')['a']::string AS unquoted, ('{"a":"x"}'::json -> 'a')::text AS quoted, parse_json('{oops') AS bad;
--| unquoted | quoted | bad
--| x | "x" | NULL
SELECT E'a\tb\u00e9' AS e, $q$it's$q$ AS d, 'one'
  'two' AS joined;
--| e | d | joined
--| a	bé | it's | onetwo

-- Values in Postgres's text.
SELECT true, 1e20::float8, 1e-7::float8, 0.1::real, 'NaN'::float8, '-Infinity'::float8, (-9223372036854775808)::bigint, -0.05::numeric(12,2);
--| ?column? | float8 | float8 | float4 | float8 | float8 | int8 | ?column?
--| t | 1e+20 | 1e-07 | 0.1 | NaN | -Infinity | -9223372036854775808 | -0.05
SELECT date '0001-01-01', date '2024-02-29', date '12345-01-01', 'infinity'::date, date '0001-01-01' - 1 AS bc;
--| date | date | date | date | bc
--| 0001-01-01 | 2024-02-29 | 12345-01-01 | infinity | 0001-12-31 BC
SELECT timestamp '1969-12-31 23:59:59.5', timestamp '1500-01-01 00:00:00.000001', timestamptz '2024-01-01 10:00+02', '-infinity'::timestamp, time '01:02:03.4';
--| timestamp | timestamp | timestamptz | timestamp | time
--| 1969-12-31 23:59:59.5 | 1500-01-01 00:00:00.000001 | 2024-01-01 08:00:00+00 | -infinity | 01:02:03.4
SELECT interval '14 months 3 days 4 hours 0.5 seconds', interval '-1 day' + interval '1 hour', interval '0', interval '-90 minutes';
--| interval | ?column? | interval | interval
--| 1 year 2 mons 3 days 04:00:00.5 | -1 days +01:00:00 | 00:00:00 | -01:30:00
SELECT ARRAY['a b', 'NULL', NULL, '', 'q"'], {'n': 1, 's': 'x', 'l': [1.5]}, MAP {'k': true}, [[1], [2, 3]], '\x00ff'::bytea, 'ünïcödé beyond twelve bytes';
--| array | struct_pack | map | array | bytea | ?column?
--| {"a b","NULL",NULL,"","q\""} | {"n":1,"s":"x","l":[1.5]} | {"k":true} | [[1],[2,3]] | \x00ff | ünïcödé beyond twelve bytes

-- A string takes its meaning from where it stands, and is not rounded to fit.
CREATE TABLE priced (id int, price numeric(10,2), b bytea, l int[], "current_date" int);
INSERT INTO priced SELECT 2, 1.01, '\x4142', '{1,2}', 5;
--| INSERT 1
SELECT price > '1.005' AS above, price = '1.005' AS same, price < '1e9' AS below, id IN ('1.5') AS rounded, price = ANY('{1.005}') AS listed,
  price BETWEEN '1.011' AND '2' AS within, b = '\x4142' AS bytes, l = '{1,2}' AS list, "current_date" FROM priced;
--| above | same | below | rounded | listed | within | bytes | list | current_date
--| t | f | t | f | f | f | t | t | 5
INSERT INTO priced (id) VALUES ('3.7');
--| ERROR 22P02: invalid input syntax for type integer: "3.7"
SELECT extract(minute FROM timestamp '2024-01-01 03:45') / 60 AS hours, round(7) / 2 AS half, '2024-01-01 10:00:00 PM'::timestamp AS evening;
--| hours | half | evening
--| 0.75 | 3.5 | 2024-01-01 22:00:00
