CREATE SCHEMA lake WITH PROPERTIES ('table_format' = 'iceberg');
SET search_path = lake;
CREATE TABLE v (id int, "Big ""I""" int, s smallint, b bigint, n numeric(9, 2), w numeric(38, 9), f double precision, r real, t text, c varchar(5),
  d date, ts timestamp, tz timestamptz, tm time, u uuid, y bytea, ok boolean, j json, jb jsonb, a int[]) PARTITIONED BY (bucket(2, id));
INSERT INTO v VALUES
  (1, 10, 7, 9007199254740993, 2.50, 12345678901234567890.123456789, 0.1, 1.1, 'Straße é😀', 'ab', '2024-01-31', '2024-02-29 23:59:58.123456', '2024-03-31 00:30:00.000001+00', '12:34:56.789012', 'ffffffff-0000-4000-8000-000000000001', '\x00ff5c', true, '{"a": 1}', '{"b": 2}', '{1,2}'),
  (2, 20, -7, -9007199254740993, -2.50, -0.000000001, 'NaN', 'NaN', E' 50%_\\x\n', '', '0001-01-01', '1969-12-31 23:59:59.999999', '1900-01-01 00:00+00', '00:00', '00000000-0000-4000-8000-000000000002', '', false, 'null', '1', '{}'),
  (3, 30, 0, 0, 0.05, 0, '-0', '-Infinity', '', '12', '2021-01-03', '1582-10-10 00:00', '2024-12-31 23:00+00', '23:59:59.999999', '7fffffff-0000-4000-8000-000000000003', 'a', true, '[]', '[]', NULL),
  (4, 40, 32767, 5, 1234567.89, 1.005, 1e300, 3.4e38, 'ǅ İSTANBUL ΟΔΟΣ ', '-3', '9999-12-01', '2021-01-03 12:00', '1970-01-01 00:00+00', '01:00', NULL, NULL, NULL, NULL, NULL, NULL),
  (5, 50, 7, 5, 2.50, 2.675, 2.5, 0.5, 'abc', 'ab', '2024-01-31', '2024-01-31 10:00', NULL, NULL, NULL, NULL, false, NULL, NULL, NULL);
INSERT INTO v (id) VALUES (6);
INSERT INTO v (id, s, b, n, w, f, r, t, c, d, ts, tz, tm, u, y, ok)
SELECT i, h % 2000, h, (h % 100000000) * 0.01, h::numeric(28, 0) * 0.000000001 * (i % 50), h / 1e9 / i, (h % 1000) / 7.0, substr('aB é_%ж😀x1 2', i % 9 + 1, i % 7), (h % 999)::text,
  date '1970-01-01' + (h % 700000)::int, make_timestamp(h % 60000000000000000), make_timestamptz(h % 6000000000000000), make_timestamp(h)::time,
  md5(i::text)::uuid, md5(i::text)::bytea, h > 0
FROM (SELECT i::int AS i, (hash(i) % 2000000000000000000)::bigint - 1000000000000000000 AS h FROM range(7, 400) r(i)) x;
CREATE TABLE letters AS SELECT chr(i::int) AS letter FROM range(1, 131072) r(i)
WHERE i < 4096 AND i NOT IN (411, 612) OR i BETWEEN 7680 AND 7935 OR i BETWEEN 8192 AND 11263 OR i BETWEEN 12288 AND 40959 OR i BETWEEN 44032 AND 55295 OR i BETWEEN 57344 AND 65535 OR i >= 126976;
CREATE TABLE e AS SELECT i::int AS id, nullif(i % 7, 0)::int AS k, (i * 37 % 101)::int AS x, (i * 0.37)::numeric(9, 2) AS amount,
  timestamp '2026-01-01' + to_minutes(i * 45) AS at FROM range(300) r(i);
CREATE VIEW recent AS SELECT * FROM e WHERE id > 250;
