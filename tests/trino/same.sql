-- Each line gives on Trino what it gives here: names, types and values. One that is no query is selected from v.
id, "Big ""I""", s, b, n, w, f, r, t, c, d, ts, tz, tm, u, y, ok, j
NULL, 'x', 1, 1.50, 1e3, true, date '2024-01-01' + 1, '\xff'::bytea, upper('ß'), to_char(date '2024-01-01', 'Mon'), current_user
s + 1, s * 2, -s, id / 2, -id / 2, s % 3, b + id, b / 2, abs(s), sign(n), mod(b, 7)
n + 1, n * n, n - w, n * 0.333, n / 3, n / id, w / 7, n % 2, -n, w * 0.5, 7 / 2 * n
f + 1, f * 2, f / 4, f - n, r * 0.5, r + f, abs(f), floor(f), ceil(r), sqrt(id), isnan(f), f + b
round(n), round(n, 1), round(w, 2), trunc(n, 1), trunc(w), floor(n), ceil(n), round(id), round(n / 3, 2), (n / 7)::numeric(12, 4), round(n, 4)
n::int, w::numeric(30, 2), id::numeric(5, 1), w::float8, n::float8, b::float8, r::float8, id::real, ok::int, id::boolean, s::bigint
(b::float8 / 7)::numeric, (w * 1000000)::float8, (b * 0.1)::numeric(18, 1)::float8, b::numeric(38, 0)::float8, (b::numeric(38, 0) * -abs(b))::float8, (n * 0.000000000000000000000123)::float8
id::text, n::text, w::text, d::text, u::text, ok::text, (' ' || id)::int, j::text, nullif(nullif(c, 'ab'), '')::int, t::varchar(3)
f = f, f <> f, f < 1, f > 1e308, f <= r, f >= 'NaN', f <= 'NaN', f = 0, f IN ('NaN', 2.5), f BETWEEN 1 AND 'NaN', f IS DISTINCT FROM r, r = 1.1
n = 2.5, n > id, w < b, b = 9007199254740993, n IN (2.5, NULL), id NOT IN (1, 2), id BETWEEN 1.5 AND 3, n = '2.501', s < 100000, id = '2'
t < 'a', t > c, t = '', c IS NULL, c IS NOT DISTINCT FROM 'ab', u > '80000000-0000-0000-0000-000000000000', y = '', y > 'a', tm > '12:00', ok < true
ok AND NULL, ok OR id > 3, NOT ok, ok IS TRUE, ok IS NOT FALSE, (id, s) < (3, 1), (id, c) IN ((1, 'ab'), (3, 'x'))
CASE WHEN s = 0 THEN NULL ELSE 14 / s END, CASE WHEN id < 0 THEN 1 / 0 ELSE 1 END, CASE id WHEN 1 THEN n WHEN 2 THEN 1 ELSE w END, coalesce(c, t, 'none'), coalesce(s, f), nullif(s, 7), nullif(f, 'NaN')
greatest(s, id), least(n, 1, NULL), greatest(t, c), least(d, '2022-01-01'), num_nulls(u, y)
t || c, c || id, concat(t, id, c), length(t), char_length(c), octet_length(t), lower(t), upper(t), md5(t)
substring(t, 2), substring(t FROM 2 FOR 3), substr(t, id - 3, 4), substr(t, 50), left(t, 8), left(t, -2), left(t, -50), right(t, 2), right(t, -2), right(t, 0), right(t, 50)
strpos(t, '😀'), position('' IN t), starts_with(t, 'Str'), replace(t, 'a', 'xx'), replace(t, '', 'x'), trim(t), ltrim(t), rtrim(t), btrim(t, 'Sa😀')
split_part(t, ' ', 2), lpad(t, s % 9, 'é0'), rpad(c, 4), concat_ws('-', t, id, c), ends_with(t, '😀'), if(ok, s, n), ts::text, to_char(ts, 'YYYY-MM-DD HH24:MI:SS'), to_char(d, 'Dy Mon YY'), strftime(tz, '%A %B %j %I %p %%')
SELECT s % 3, string_agg(t, ', ' ORDER BY f DESC, id), string_agg(c, '' ORDER BY id) FILTER (WHERE id = 6) FROM v GROUP BY 1 ORDER BY 1
t LIKE '%é_', t LIKE '%\%\_\\%', t NOT LIKE 'a%', t LIKE '%x_', t LIKE c || '%', t ILIKE '%istanbul%', t NOT ILIKE 'ABC', t LIKE '%#%%' ESCAPE '#'
t ~ 'x$', t ~ 'x.$', t ~ '^\w+$', t !~ '\d{2}', t ~ '^[^a-c\d]+\s', t ~ '(ab|St)[cr]?', t SIMILAR TO '(a|S)%', t ~ 'é.$'
extract(year FROM d), extract(month FROM ts), extract(dow FROM d), extract(isodow FROM ts), extract(doy FROM d), extract(week FROM d), extract(isoyear FROM d), extract(quarter FROM tz)
extract(hour FROM tz), extract(minute FROM ts), extract(second FROM ts), extract(epoch FROM ts), extract(epoch FROM tz), date_part('day', d), date_part('second', ts), year(d)
date_trunc('month', ts), date_trunc('week', ts), date_trunc('day', tz), date_trunc('minute', ts), date_trunc('second', ts), date_trunc('quarter', d), date_trunc('year', tz)
date_trunc('hour', tz), date_trunc('minute', tz), date_trunc('second', tz), date_part('year', tz), extract(year FROM tz), to_char(tz, 'YYYY-MM-DD HH24'), d::text, tz::time, tz - interval '1 mon 2 days 3 hours'
d + 1, 1 + d, d + interval '1 year', d - date '2000-01-01', ts + interval '1 month 1 day 1.5 seconds', ts - interval '1 year', tz + interval '36 hours', ts + '1 day'
ts::date, tz::date, d::timestamp, ts::timestamptz, tz::timestamp, ts::time, d < ts, ts < tz, d = '2024-01-31', tz >= '2024-03-31 02:30+02', ts < now(), d < current_date
SELECT count(*) FILTER (WHERE f > 0), min(r), max(f) FILTER (WHERE id <> 2), max(d), min(ts) FROM v WHERE ts < '1970-01-01' OR f > 1 OR d >= '2024-01-31'
SELECT id FROM v WHERE f > 1e10 ORDER BY id
SELECT id FROM v WHERE ts::date = '1969-12-31' OR date_trunc('day', tz) = '1900-01-01' OR extract(year FROM d) = 1 ORDER BY id
SELECT id FROM v ORDER BY f DESC NULLS LAST, id LIMIT 3
SELECT id, rank() OVER (ORDER BY f DESC), max(f) OVER (ORDER BY id) FROM v ORDER BY id
SELECT letter, lower(letter), upper(letter), trim(letter), length(letter) FROM letters ORDER BY 1
SELECT count(*), count(t), count(DISTINCT s), sum(s), sum(b), sum(n), sum(w), avg(s), avg(n), avg(w), min(f), max(f), max(r), min(t), max(t), min(u), max(tz), bool_and(ok), bool_or(ok) FROM v
SELECT count(*), sum(x), avg(amount), max(at), min(x::float8) FROM e WHERE id < 0
SELECT k, count(*) FILTER (WHERE x > 50), sum(DISTINCT x), round(avg(amount), 2), sum(x::float8), avg(x::float8) FROM e GROUP BY k HAVING count(*) > 1 ORDER BY k DESC
SELECT x % 3 AS m, k, count(*), grouping(k) FROM e GROUP BY ROLLUP (m, k) ORDER BY 1, 2, 4, 3
SELECT date_trunc('day', at) AS day, sum(amount) FROM e GROUP BY ALL ORDER BY day
SELECT f, count(*) FROM (SELECT f FROM v UNION ALL SELECT r FROM v UNION ALL SELECT 0) x WHERE f <> 0 GROUP BY f ORDER BY f
SELECT count(DISTINCT f) FROM (SELECT f FROM v UNION ALL SELECT 0) x
SELECT id FROM v ORDER BY f DESC, id
SELECT id FROM v ORDER BY t NULLS FIRST, id
SELECT id FROM v ORDER BY u, y, id
SELECT x FROM e ORDER BY x * -1, id LIMIT 2 + 3 OFFSET 4
SELECT id FROM e LIMIT 0
SELECT DISTINCT k FROM e ORDER BY 1
SELECT DISTINCT ON (k) k, id FROM e ORDER BY k, x DESC, id
SELECT * EXCLUDE (at), x + 1 AS z, z * 2 FROM recent ORDER BY id
SELECT id, row_number() OVER w, rank() OVER (ORDER BY k), lag(x, 2, 0) OVER w, lead(at) OVER w, sum(amount) OVER w, ntile(4) OVER w FROM e WINDOW w AS (PARTITION BY k ORDER BY id) ORDER BY id
SELECT id, sum(x) OVER (ORDER BY id ROWS BETWEEN 2 PRECEDING AND 1 FOLLOWING), count(*) FILTER (WHERE x > 9) OVER (ORDER BY x RANGE 5 PRECEDING), last_value(x) OVER (ORDER BY id), avg(x) OVER (), cume_dist() OVER (ORDER BY x) FROM recent ORDER BY id
SELECT k, id FROM e QUALIFY row_number() OVER (PARTITION BY k ORDER BY x, id) <= 2 ORDER BY 2
SELECT * FROM (SELECT id, s FROM v) a FULL JOIN (SELECT id, k FROM e WHERE id BETWEEN 4 AND 8) b USING (id) ORDER BY id
SELECT v.id, count(e.id) FROM v LEFT JOIN e ON e.k = v.id AND e.x > v.s GROUP BY 1 ORDER BY 1
SELECT a.id, b.id FROM v a JOIN v b ON a.f = b.f ORDER BY 1
SELECT v.id, m.x FROM v, LATERAL (SELECT x FROM e WHERE id = v.id + 1) m ORDER BY 1
SELECT id, (SELECT count(*) FROM e WHERE k = v.s), s IN (SELECT k FROM e), EXISTS (SELECT 1 FROM e WHERE x = b), id > ALL (SELECT k FROM e WHERE k < 4), s <> ANY (SELECT k FROM e), s = ALL (SELECT k FROM e WHERE k < 4) FROM v ORDER BY id
SELECT id FROM v WHERE s NOT IN (SELECT k FROM e)
SELECT id FROM v WHERE id IN (SELECT k FROM e) AND NOT EXISTS (SELECT 1 FROM e WHERE k = v.id AND x = 100) ORDER BY id
WITH a AS (SELECT k FROM e WHERE id < 30), b AS (SELECT k FROM recent WHERE x < 30) (FROM a EXCEPT ALL FROM b) UNION ALL (FROM a INTERSECT FROM b) ORDER BY 1
SELECT id, NULL AS n FROM v UNION SELECT 2.5, n FROM v ORDER BY 1, 2
SELECT name, count(*) FROM e JOIN (VALUES (1, 'one'), (2, 'it''s'), (3, NULL)) names(k, name) USING (k) GROUP BY 1 ORDER BY 1
SELECT sum(x) FROM (SELECT x FROM e ORDER BY id DESC LIMIT 7) last
WITH ranked AS (SELECT id FROM e ORDER BY x DESC, id) SELECT * FROM (FROM ranked) q LIMIT 20
SELECT id, n::numeric * w, (n / 7) * (id / 3.0), n / 524288, id / 1048576.0, n / 7 / 11, round(w / 7, 2), div(n, 0.3), power(n, 2), round(n::float8::numeric, 1) FROM v WHERE abs(w) < 1e9 ORDER BY id
(id::float8 / 13)::numeric, (id::float8 * 1000003 / 17)::numeric, (id::real + 1000.125::real)::numeric, (id::float8 / 7)::numeric(9, 2), round(sqrt(id * 1.0), 3)
