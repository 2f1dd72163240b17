-- A change between values that compare equal reaches streams and dynamic tables.
CREATE TABLE t (id int PRIMARY KEY, x float8, span interval, list real[]);
INSERT INTO t VALUES (1, 0, '1 mon', '{0}'), (2, 5, '1 day', '{5}');
--| INSERT 2
CREATE TABLE other AS SELECT 1 AS id, interval '720 hours' AS span;
--| SELECT 1
CREATE TABLE STREAM s ON TABLE t;
--| NOTICE: the stream will not give the rows that public.t has now
CREATE DYNAMIC TABLE plain REFRESH_MODE = INCREMENTAL AS SELECT x, list FROM t;
CREATE DYNAMIC TABLE keyed REFRESH_MODE = INCREMENTAL AS SELECT id, x FROM t;
CREATE DYNAMIC TABLE whole REFRESH_MODE = FULL AS SELECT x, span FROM t;
CREATE DYNAMIC TABLE by_span REFRESH_MODE = INCREMENTAL AS SELECT span, count(*) AS n FROM t GROUP BY span;
CREATE DYNAMIC TABLE by_x REFRESH_MODE = INCREMENTAL AS SELECT x::text AS shown, sum(id) AS n FROM t GROUP BY x;
CREATE DYNAMIC TABLE different REFRESH_MODE = INCREMENTAL AS SELECT DISTINCT x, span, list FROM t;
CREATE DYNAMIC TABLE least REFRESH_MODE = INCREMENTAL AS SELECT min(x) AS x, max(span) AS span FROM t;
CREATE DYNAMIC TABLE top REFRESH_MODE = INCREMENTAL AS SELECT x, span FROM t ORDER BY x LIMIT 1;
CREATE DYNAMIC TABLE ranked REFRESH_MODE = INCREMENTAL AS SELECT x, span, count(*) OVER (PARTITION BY span) AS n FROM t;
CREATE DYNAMIC TABLE joined REFRESH_MODE = INCREMENTAL AS SELECT t.span, x, other.id FROM t LEFT JOIN other ON t.span = other.span;
CREATE DYNAMIC TABLE shared REFRESH_MODE = INCREMENTAL AS SELECT span FROM t INTERSECT SELECT span FROM other;
CREATE DYNAMIC TABLE everything AS
  SELECT 'plain' AS name, concat_ws(' ', x, list) AS shown FROM plain UNION ALL SELECT 'keyed', x::text FROM keyed
  UNION ALL SELECT 'whole', concat_ws(' ', x, span) FROM whole UNION ALL SELECT 'by_span', concat_ws(' ', span, n) FROM by_span
  UNION ALL SELECT 'by_x', shown FROM by_x UNION ALL SELECT 'different', concat_ws(' ', x, span, list) FROM different
  UNION ALL SELECT 'least', concat_ws(' ', x, span) FROM least UNION ALL SELECT 'top', concat_ws(' ', x, span) FROM top
  UNION ALL SELECT 'ranked', concat_ws(' ', x, span) FROM ranked UNION ALL SELECT 'joined', concat_ws(' ', x, span, id) FROM joined
  UNION ALL SELECT 'shared', span::text FROM shared;
UPDATE t SET x = '-0', list = ARRAY['-0'::real] WHERE id = 1;
--| UPDATE 1
SELECT __change_type, x FROM s ORDER BY 1 DESC;
--| __change_type | x
--| UPDATE_BEFORE | 0
--| UPDATE_AFTER | -0
REFRESH DYNAMIC TABLE everything;
SELECT name, string_agg(shown, '; ' ORDER BY shown) FROM everything GROUP BY name ORDER BY name;
--| name | string_agg
--| by_span | 1 day 1; 1 mon 1
--| by_x | -0; 5
--| different | -0 1 mon {-0}; 5 1 day {5}
--| joined | -0 1 mon 1; 5 1 day
--| keyed | -0; 5
--| least | -0 1 mon
--| plain | -0 {-0}; 5 {5}
--| ranked | -0 1 mon; 5 1 day
--| shared | 1 mon
--| top | -0 1 mon
--| whole | -0 1 mon; 5 1 day
UPDATE t SET span = '30 days' WHERE id = 1;
--| UPDATE 1
REFRESH DYNAMIC TABLE everything;
SELECT name, string_agg(shown, '; ' ORDER BY shown) FROM everything GROUP BY name ORDER BY name;
--| name | string_agg
--| by_span | 1 day 1; 30 days 1
--| by_x | -0; 5
--| different | -0 30 days {-0}; 5 1 day {5}
--| joined | -0 30 days 1; 5 1 day
--| keyed | -0; 5
--| least | -0 30 days
--| plain | -0 {-0}; 5 {5}
--| ranked | -0 30 days; 5 1 day
--| shared | 30 days
--| top | -0 30 days
--| whole | -0 30 days; 5 1 day

-- A group shows the key of a row that it still has.
INSERT INTO t VALUES (3, 0, '1 mon', '{0}');
--| INSERT 1
INSERT INTO other VALUES (2, '720 hours');
--| INSERT 1
REFRESH DYNAMIC TABLE everything;
DELETE FROM t WHERE id = 1;
--| DELETE 1
REFRESH DYNAMIC TABLE everything;
SELECT name, string_agg(shown, '; ' ORDER BY shown) FROM everything GROUP BY name ORDER BY name;
--| name | string_agg
--| by_span | 1 day 1; 1 mon 1
--| by_x | 0; 5
--| different | 0 1 mon {0}; 5 1 day {5}
--| joined | 0 1 mon 1; 0 1 mon 2; 5 1 day
--| keyed | 0; 5
--| least | 0 1 mon
--| plain | 0 {0}; 5 {5}
--| ranked | 0 1 mon; 5 1 day
--| shared | 1 mon
--| top | 0 1 mon
--| whole | 0 1 mon; 5 1 day
