CREATE TABLE visits (id int, at timestamptz, day date, page text, seconds smallint, price numeric(8,2), tags text[], props jsonb);
INSERT INTO visits VALUES (1, '2024-03-04 10:01+00', '2024-03-04', '/a?x=1', 300, 9.99, '{new,eu}', '{"os":"mac","n":[1,2]}'), (2, '2024-03-10 23:59+00', '2024-03-10', '/B', 200, 0.50, '{}', '{"os":"win"}'), (3, '2024-04-01 00:00+00', NULL, NULL, NULL, NULL, NULL, NULL);
SELECT at, v.at AT TIME ZONE 'UTC' AS utc FROM visits AS v ORDER BY at;
SELECT seconds * 1000 FROM visits ORDER BY id;
SELECT CAST(date_trunc('week', CAST(at AS timestamp) + interval '1 day') AS date) + interval '-1 day' AS week, count(*) FROM visits GROUP BY 1 ORDER BY 1;
SELECT CAST(extract(dow FROM at) AS integer) + 1 AS dow FROM visits ORDER BY id;
SELECT CAST(trunc(extract(year FROM day)) AS integer) AS y FROM visits ORDER BY id;
SELECT day + (-1 * extract(dow FROM day)) * interval '1 day' AS sunday FROM visits ORDER BY id;
SELECT day - extract(dow FROM day)::int FROM visits ORDER BY id;
SELECT to_timestamp(floor(extract(epoch FROM at) / 3600) * 3600) AS time FROM visits ORDER BY 1;
SELECT (extract(epoch FROM at) * 1000)::bigint FROM visits ORDER BY id;
SELECT extract(epoch FROM max(at) - min(at))::int / 60 FROM visits;
SELECT date_trunc('hour', at) + extract(minute FROM at)::int / 5 * interval '5 min' FROM visits ORDER BY id;
SELECT (date_trunc('month', day) + interval '1 month - 1 day')::date FROM visits ORDER BY id;
SELECT id FROM visits WHERE at >= '2024-03-10T00:00:00.000Z' AND at < to_timestamp('2024-04-01 00:00:00.000000', 'YYYY-MM-DD HH24:MI:SS.US');
SELECT count(*) FROM visits WHERE at > now() - interval '7 days' AND day < current_date - 1;
SELECT count(*) FROM visits WHERE at < now() - '1 day'::interval;
-- differs in error: the only clock is the transaction's
SELECT clock_timestamp() >= now();
-- differs in error: the only clock is the transaction's
SELECT statement_timestamp() >= now();
SELECT current_timestamp(3) IS NULL;
SELECT at::timestamp(3), at::timestamptz(3) FROM visits ORDER BY id;
SELECT d::date, count(id) FROM generate_series((SELECT min(day) FROM visits), '2024-03-05', '1 day') AS d LEFT JOIN visits ON day = d::date GROUP BY 1 ORDER BY 1;
SELECT avg(at - day::timestamptz), sum(at - day::timestamptz) FROM visits;
SELECT make_date(extract(year FROM day)::int, 1, 1) FROM visits ORDER BY id;
SELECT interval '1 hour' * price, interval '1 second' * seconds FROM visits ORDER BY id;
SELECT interval '1 hour' / 2.5;
SELECT '1 day'::interval / count(*) FROM visits;

SELECT CAST(sum(seconds) AS double precision) / nullif(count(*), 0) FROM visits;
SELECT sum(CASE WHEN price > 1 THEN 1 ELSE 0 END), sum(price * seconds) FROM visits;
-- differs in rows: all values of a column have the same number of decimals
SELECT coalesce(sum(price), 0) FROM visits WHERE false;
-- differs in rows: all values of a column have the same number of decimals
SELECT coalesce(price, 0) FROM visits ORDER BY id;
SELECT round(CAST(avg(seconds) AS numeric), 2) FROM visits;
SELECT round(sum(price) / sum(seconds) * 100, 3) FROM visits;
SELECT ceil(count(*) / 2.0)::int FROM visits;
SELECT width_bucket(price, 0, 10, 4) AS bucket, count(*) FROM visits GROUP BY bucket ORDER BY 1;
SELECT CAST(page AS varchar(3)) || '' FROM visits ORDER BY id;
SELECT md5(CAST(coalesce(CAST(id AS text), '') || '-' || coalesce(CAST(at AS text), '') || CAST(price AS text) AS text)) FROM visits ORDER BY id;
SELECT lower(page) LIKE '%' || 'b' || '%' FROM visits ORDER BY id;
SELECT substring(page, 1, 1234), split_part(page, '?', 1), substring(page FROM '\?(.*)') FROM visits ORDER BY id;
SELECT left(page, length(page) - 1), repeat('*', id), lpad(id::text, id + 1, '0') FROM visits ORDER BY id;
SELECT repeat('*', count(*)::int), chr(64 + count(*)::int) FROM visits;
SELECT string_agg(id::text, ',' ORDER BY id), string_agg(DISTINCT page, ',' ORDER BY page) FROM visits;
SELECT (array_agg(page ORDER BY id))[1], array_to_string(array_agg(id ORDER BY id), '-'), array_length(array_agg(id), 1) FROM visits;
SELECT array_agg(DISTINCT 4 - id) FROM visits;
SELECT string_agg(DISTINCT (4 - id)::text, ',') FROM visits;
SELECT id FROM visits WHERE 'eu' = ANY (tags);
SELECT id FROM visits WHERE NOT 'eu' = ANY (tags);
SELECT id FROM visits WHERE tags = '{}';
SELECT id, tags[id], tags[array_upper(tags, 1)], cardinality(tags) FROM visits ORDER BY id;
SELECT tag, count(*) FROM visits, unnest(tags) AS tag GROUP BY tag ORDER BY tag;
SELECT unnest(tags) AS tag, count(*) FROM visits GROUP BY 1 ORDER BY 1;
SELECT id, t.n FROM visits LEFT JOIN LATERAL jsonb_array_elements(props -> 'n') AS t(n) ON true ORDER BY 1, 2;
SELECT (props #>> ARRAY['os']::text[])::text AS os FROM visits ORDER BY id;
SELECT id FROM visits WHERE props ->> 'os' IN ('mac', 'bsd');
SELECT id FROM visits WHERE props -> 'os' IN ('"win"');
SELECT CASE WHEN id = 1 THEN props ELSE '{"b":1,"a":1}' END FROM visits ORDER BY id;
SELECT CASE jsonb_typeof(props -> 'n') WHEN 'array' THEN jsonb_array_length(props -> 'n') ELSE 0 END FROM visits ORDER BY id;
SELECT 'os: ' || (props ->> 'os'), props::text LIKE '%"os": "mac"%' FROM visits ORDER BY id;
SELECT lag(props) OVER (ORDER BY id), array_agg(props) OVER (ORDER BY id) FROM visits ORDER BY id;
SELECT to_jsonb(v) FROM visits AS v ORDER BY id;
SELECT row_to_json(v.*) FROM visits AS v ORDER BY id;
SELECT coalesce(json_agg(v.* ORDER BY id), '[]') FROM visits AS v;
SELECT (SELECT coalesce(json_agg(json_build_array(id, page)), '[]'::json) FROM visits WHERE id = v.id) AS nested FROM visits AS v ORDER BY id;
SELECT jsonb_build_object('a', jsonb_build_object('b', jsonb_build_object('c', jsonb_agg(jsonb_build_object('id', id) ORDER BY id)))) FROM visits;
-- differs in error: a function in FROM takes no column definitions
SELECT * FROM jsonb_to_recordset('[{"a":1}]') AS t(a int);
-- differs in error: there is no text search
SELECT to_tsvector('a') IS NULL;
-- differs in error: there are no network types
SELECT '10.0.0.1'::inet;
SELECT '12'::numeric(5,1) * 2, '1e3'::float8, '0x1F'::text;
-- differs in error: a whole number may be written with an exponent or underscores
SELECT '1e2'::int;
-- differs in error: a whole number may be written with an exponent or underscores
SELECT '1_000'::int;
SELECT 10::numeric % 3;
-- differs in types, rows: roots, powers and statistics are doubles
SELECT power(2, 0.5);
-- differs in types, rows: roots, powers and statistics are doubles
SELECT log(2, 8);
SELECT 0::float8 ^ -1;
-- differs in error: a double overflows to infinity
SELECT exp(1000);
-- differs in error: a double overflows to infinity
SELECT 1e308::float8 * 10;
SELECT 'a' || 1 + 2;
SELECT N'abc' = 'abc';
-- differs in types: bit is sent as bit varying
SELECT B'101';
SELECT (SELECT 1 WHERE false) IS NULL;
-- differs in error: a select list cannot be empty
SELECT FROM visits WHERE false;
SELECT id name FROM visits ORDER BY 1;
-- differs in error: there is no ORDER BY with USING
SELECT id FROM visits ORDER BY id USING >;
-- differs in error: there are no hypothetical-set aggregates
SELECT rank(2) WITHIN GROUP (ORDER BY id) FROM visits;
SELECT corr(id, seconds), regr_count(id, seconds) FROM visits;
