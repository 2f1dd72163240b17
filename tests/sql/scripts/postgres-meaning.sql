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
--| t | 2 | 1.500000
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
--| {"a b","NULL",NULL,"","q\""} | {"n":1,"s":"x","l":[1.5]} | {"k":true} | {{1},{2,3}} | \x00ff | ünïcödé beyond twelve bytes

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

-- An argument that a rewrite needs several times is still evaluated once.
SELECT count(*) FILTER (WHERE substring('ab', CASE WHEN random() < 0.5 THEN 0 ELSE 2 END, 2) NOT IN ('a', 'b')) AS substrings,
  count(*) FILTER (WHERE to_char(date '2024-01-01' + 31 * (random() < 0.5)::int, 'Mon MM') NOT IN ('Jan 01', 'Feb 02')) AS dates
  FROM generate_series(1, 1000);
--| substrings | dates
--| 0 | 0

-- Singdata's forms and DuckDB's functions take jsonb as they take json.
SELECT j['a']::string AS a, j['n'][0]::int AS n, get_json_object(j, '$.a') AS got, json_keys(j) AS keys, get_json_object(j, '$.n[1]') AS path,
  coalesce(NULL::jsonb, parse_json('{"b":1,"a":2}')) AS mixed, regexp_full_match('ab', 'a.') AS whole
  FROM (SELECT '{"a":"x","n":[1,2]}'::jsonb AS j);
--| a | n | got | keys | path | mixed | whole
--| x | 1 | x | {a,n} | 2 | {"a": 2, "b": 1} | t
SELECT format('{}!', 1);
--| ERROR 0A000 at "format('{}!',": format with braces for its values is not supported
--| HINT: Write %s for each value, or use printf.
SELECT '{"a":"x"}'::jsonb AS j, j ->> 'a' AS earlier, list_transform([j], lambda e: e ->> 'a') AS each;
--| j | earlier | each
--| {"a": "x"} | x | {x}

-- The rewrites hold inside dynamic tables, which still refresh incrementally.
CREATE VIEW last AS SELECT refresh_mode, refresh_mode_reason, stats FROM sys.refresh_history ORDER BY start_time DESC, end_time DESC LIMIT 1;
CREATE TABLE events (id int, seen timestamp, body jsonb);
INSERT INTO events VALUES (1, '2024-01-05 10:07', '{"kind":"Buy","tags":["a","b"],"price":2.01}'), (2, '2024-02-01 10:20', '{"kind":"look","tags":[]}');
--| INSERT 2
CREATE DYNAMIC TABLE monthly REFRESH_MODE = INCREMENTAL AS
  SELECT to_char(seen + interval '1 day', 'FMMonth YYYY') AS month, body -> 'tags' AS tags, count(*) AS n,
    round(avg((body ->> 'price')::numeric(6,2)) / 2, 2) AS half, jsonb_agg(id ORDER BY id) AS ids
  FROM events WHERE body ->> 'kind' ~* '^buy' AND body @> '{"tags":["a"]}'
  GROUP BY to_char(seen + interval '1 day', 'FMMonth YYYY'), body -> 'tags';
CREATE DYNAMIC TABLE tagged REFRESH_MODE = INCREMENTAL AS
  SELECT id, date_bin('15 minutes', seen, timestamp '2000-01-01') AS bin, tag, step, field.key, body - 'tags' AS rest
  FROM events, jsonb_array_elements_text(body -> 'tags') AS tag, generate_series(1, 1) AS step, jsonb_each(body) AS field
  WHERE field.key SIMILAR TO 'k%';
INSERT INTO events VALUES (3, '2024-01-09 23:59', '{"price": 2.01, "tags": ["a", "b"], "kind": "buy"}');
--| INSERT 1
UPDATE events SET body = body || '{"kind":"buy","tags":["a"]}' WHERE id = 2;
--| UPDATE 1
REFRESH DYNAMIC TABLE monthly;
SELECT * FROM last;
--| refresh_mode | refresh_mode_reason | stats
--| INCREMENTAL | 3 source rows changed | {"rows_inserted":"2","rows_deleted":"1"}
SELECT * FROM monthly ORDER BY month;
--| month | tags | n | half | ids
--| February 2024 | ["a"] | 1 | NULL | [2]
--| January 2024 | ["a", "b"] | 2 | 1.01 | [1, 3]
DELETE FROM events WHERE id = 1;
--| DELETE 1
REFRESH DYNAMIC TABLE tagged;
SELECT * FROM last;
--| refresh_mode | refresh_mode_reason | stats
--| INCREMENTAL | 4 source rows changed | {"rows_inserted":"3","rows_deleted":"2"}
SELECT * FROM tagged ORDER BY id, tag;
--| id | bin | tag | step | key | rest
--| 2 | 2024-02-01 10:15:00 | a | 1 | kind | {"kind": "buy"}
--| 3 | 2024-01-09 23:45:00 | a | 1 | kind | {"kind": "buy", "price": 2.01}
--| 3 | 2024-01-09 23:45:00 | b | 1 | kind | {"kind": "buy", "price": 2.01}

-- An ENUM sorts in its declared order, and a whole number may be written in another base.
SELECT m < 'happy', m BETWEEN 'sad' AND 'happy', enum_first(m), enum_last(m), enum_range(m), 0x10, 0b11, 0o17
FROM (SELECT 'ok'::ENUM('sad', 'ok', 'happy') AS m);
--| ?column? | ?column? | enum_first | enum_last | enum_range | ?column? | ?column? | ?column?
--| t | t | sad | happy | {sad,ok,happy} | 16 | 3 | 15

-- date_add is Singdata's with a number of days, and PostgreSQL 16's with an interval.
SELECT date_add('2024-01-31', -1) AS before, date_add(timestamp '2024-01-31 10:00', 1) AS after, date_add(date '2024-01-31', interval '1 mon') AS later;
--| before | after | later
--| 2024-01-30 | 2024-02-01 | 2024-02-29 00:00:00+00
SELECT date_add('2024-10-27 00:00+02', '1 day', 'Europe/Paris') AS added, date_subtract('2024-10-28 00:00+01', '1 day', 'Europe/Paris') AS taken;
--| added | taken
--| 2024-10-27 23:00:00+00 | 2024-10-26 22:00:00+00
-- TRY_CAST reads a date as CAST does.
SELECT try_cast(v AS date) AS day FROM (VALUES ('12/11/10'), ('2/30/24'), ('2024-02-30'), ('soon')) AS t(v) WHERE try_cast(v AS date) IS NOT NULL;
--| day
--| 2010-12-11

-- A refresh tells apart the outer intervals that compare equal.
CREATE TABLE spans (id int, span interval);
CREATE DYNAMIC TABLE due AS SELECT id, (SELECT date '2024-01-31' + a.span FROM spans b WHERE b.id = 1) AS day FROM spans a;
INSERT INTO spans VALUES (1, '1 mon'), (2, '30 days');
--| INSERT 2
REFRESH DYNAMIC TABLE due;
SELECT * FROM due ORDER BY id;
--| id | day
--| 1 | 2024-02-29 00:00:00
--| 2 | 2024-03-01 00:00:00
