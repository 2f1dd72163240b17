-- jsonb compares, sorts and groups by value. Of equal values a group may show any, so those are shown by their size.
CREATE TABLE ranked (id int, body jsonb);
INSERT INTO ranked SELECT n, t::jsonb FROM unnest(ARRAY['1.0', '1.00', '1', '10', '9', '-1', '-10', '-1.5', '-1.55', '0', '0.0', '0.05', '-0.05', '100.10',
  '99999999999999.99', '99999999999999.98', '1e30', 'null', 'true', 'false', '""', '"a"', '"a b"', '"a\n"', '"1.0"', '"1"', '[]', '[1]', '[1.0]', '[2]', '[[]]',
  '[{}]', '[null]', '[1, 1]', '[[1, 2], 0]', '[[3], 9]', '[[3], [[1, 1], 2]]', '[[3], [[9], 2]]', '[[[5, 5]], [1]]', '[[[5, 5]], []]', '{}', '{"b": 1}', '{"aa": 1}',
  '{"a": 1.50, "b": [2.0]}', '{"b": [2], "a": 0, "a": 1.5}', '{"a": "[{", "b": 1}', '{"a": {"z": 1}}', '{"a": {"a": 1, "b": 1}}', '{"a": 10}', '{"a": 9}', '{"a": 9.0}', NULL])
  WITH ORDINALITY AS given(t, n);
CREATE TABLE others (body jsonb, tag text);
INSERT INTO others VALUES ('1.000', 'one'), ('[2.00]', 'two'), ('{"a": 10.0}', 'ten'), ('7.50', 'none'), ('1.000', 'one');

SELECT * FROM ranked ORDER BY body, id;
SELECT * FROM ranked ORDER BY 2 DESC, 1 LIMIT 7 OFFSET 1;
SELECT id FROM ranked ORDER BY body -> 'a' NULLS FIRST, id;
SELECT body -> 'a' AS a, id FROM ranked ORDER BY a DESC NULLS LAST, id LIMIT 9;
SELECT id FROM ranked ORDER BY ARRAY[body], id;
SELECT id FROM ranked ORDER BY (body, id);
SELECT id, jsonb_array_elements('[10, 9.0, "a"]') AS e FROM ranked WHERE id < 3 ORDER BY e, -id;
SELECT a.id, count(*) FILTER (WHERE a.body = b.body), count(*) FILTER (WHERE a.body <> b.body), count(*) FILTER (WHERE a.body < b.body),
  count(*) FILTER (WHERE a.body >= b.body), count(*) FILTER (WHERE a.body IS NOT DISTINCT FROM b.body) FROM ranked AS a, ranked AS b GROUP BY 1 ORDER BY 1;
SELECT id, body = '1.000', '1.000' = body, body IN ('1.0', '[2.0]'), body NOT IN ('9', NULL), body BETWEEN '2' AND '11', body -> 'a' > '9', body = ANY ('{1.0,true}'),
  body = ANY (ARRAY['1.0'::jsonb]), body < ALL (ARRAY['10', '9.5']::jsonb[]), CASE body WHEN '1' THEN 'one' END, (body, id) = ('1', 2), (body, id) < ('9.0', 5) FROM ranked ORDER BY id;
SELECT id, nullif(body, '1.0'), greatest(body, '9.5'), least(body, '9.5', NULL) FROM ranked ORDER BY id;
SELECT id FROM ranked WHERE body IN (SELECT body FROM others) ORDER BY id;
SELECT id FROM ranked WHERE (body, 'one') IN (SELECT body, tag FROM others) ORDER BY id;
SELECT id FROM ranked WHERE body NOT IN (SELECT body FROM others) AND body > ANY (SELECT body FROM others) ORDER BY id;
SELECT id, tag FROM ranked JOIN others ON ranked.body = others.body ORDER BY id;
SELECT id, tag FROM ranked JOIN others USING (body) ORDER BY id;
SELECT id, tag FROM ranked NATURAL FULL JOIN others ORDER BY id, tag;
SELECT ARRAY['1.0'::jsonb] = ARRAY['1'::jsonb], ARRAY['1.0'::jsonb] @> '{1}', array_position(ARRAY['2', '1.0']::jsonb[], '1'),
  array_remove(ARRAY['2.0', '1.0', NULL]::jsonb[], '1'), array_remove(ARRAY['2.0', NULL]::jsonb[], NULL), array_replace(ARRAY['2.0', '1.0']::jsonb[], '1', '3.0');

SELECT count(DISTINCT body), count(DISTINCT body -> 'a'), count(DISTINCT (body, id > 1)) FROM ranked;
SELECT min(id), count(*), jsonb_typeof(body) FROM ranked GROUP BY body ORDER BY body;
SELECT body, body ->> 'a', count(*) FROM ranked AS r GROUP BY r.body HAVING count(*) = 1 AND body > '5' ORDER BY 1;
SELECT (body -> 'a')::text::numeric::float8, count(*) FROM ranked WHERE id > 48 GROUP BY body -> 'a' ORDER BY 1;
SELECT body -> 'a' AS a, count(*), rank() OVER (ORDER BY body -> 'a') FROM ranked WHERE id > 45 AND id <> 50 GROUP BY a ORDER BY a;
SELECT body -> 'a' ->> 'z', count(*) FROM ranked GROUP BY body -> 'a' ORDER BY 1, 2;
SELECT *, count(*) FROM others GROUP BY body, tag ORDER BY body;
SELECT jsonb_build_object('b', body, 'n', count(*)), (SELECT count(*) FROM ranked WHERE ranked.body = others.body) FROM others GROUP BY body ORDER BY body;
SELECT body, tag, grouping(body), count(*) FROM others GROUP BY ROLLUP (tag, body) ORDER BY 1, 2;
SELECT jsonb_array_elements('[10, 9, 10.0]') AS e, count(*) FROM others GROUP BY 1 ORDER BY 1;
SELECT body -> 'a', body -> 'a' ->> 0, count(*) FROM others GROUP BY CUBE (body -> 'a') ORDER BY 1, 3;
SELECT id + length(body::text) FROM ranked GROUP BY body;
SELECT count(*) FROM (SELECT DISTINCT body FROM ranked) AS t;
SELECT DISTINCT * FROM others ORDER BY body DESC LIMIT 3;
SELECT DISTINCT o.body -> 'a', tag FROM others AS o ORDER BY o.body -> 'a', o.tag;
SELECT DISTINCT jsonb_array_elements('[10, 9.0, 10]') ORDER BY 1;
SELECT DISTINCT ON (body) id, body FROM ranked ORDER BY body, id DESC;
SELECT id, rank() OVER (ORDER BY body), count(*) OVER (PARTITION BY body) FROM ranked ORDER BY id;
SELECT array_agg(id ORDER BY body DESC, id), jsonb_agg(body ORDER BY body, id) FROM ranked;
SELECT cardinality(array_agg(DISTINCT body)), jsonb_array_length(jsonb_agg(DISTINCT body)) FROM ranked;
SELECT jsonb_agg(DISTINCT body), array_agg(DISTINCT body ORDER BY body DESC), json_agg(DISTINCT body) FILTER (WHERE false) FROM others;

SELECT count(*) FROM (SELECT body FROM ranked UNION SELECT body FROM others) AS t;
SELECT body, 1 FROM others UNION SELECT '10.0'::jsonb, 1 UNION SELECT '9'::jsonb, 2 ORDER BY body DESC LIMIT 4;
SELECT body FROM others UNION ALL SELECT '10.0'::jsonb ORDER BY 1;
SELECT jsonb_typeof(body) FROM (SELECT body FROM others INTERSECT SELECT body FROM ranked) AS t ORDER BY body;
SELECT jsonb_typeof(body) FROM (SELECT body FROM others INTERSECT ALL SELECT body FROM ranked) AS t ORDER BY body;
SELECT body FROM others EXCEPT SELECT body FROM ranked;
SELECT jsonb_typeof(body) FROM (SELECT body FROM ranked WHERE id < 5 EXCEPT ALL SELECT body FROM others) AS t ORDER BY body;
WITH o AS (SELECT body FROM others) SELECT id, (SELECT count(*) FROM (SELECT body FROM o UNION SELECT r.body) AS t) FROM ranked AS r WHERE id < 5 ORDER BY id;
WITH RECURSIVE walk(node) AS (SELECT '[[1.0], [1]]'::jsonb UNION SELECT e FROM walk, jsonb_array_elements(CASE jsonb_typeof(node) WHEN 'array' THEN node END) AS e) SELECT count(*) FROM walk;

UPDATE ranked SET id = -id WHERE body = '1';
DELETE FROM ranked USING others WHERE ranked.body = others.body AND id > 0;
MERGE INTO others USING (SELECT '7.5'::jsonb AS body) AS s ON others.body = s.body WHEN MATCHED THEN UPDATE SET tag = 'seen';
