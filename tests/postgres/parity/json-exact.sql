-- Digits, spaces and repeated keys, when a document is taken apart or changed.
CREATE TABLE exact (id int, raw json, body jsonb);
INSERT INTO exact (id, raw) VALUES
  (1, '{"a":99999999999999.99,"b":1.50,"c":123456789012345678901234567890,"d":1e400,"e":-0,"f":-0.00,"g":1E-7,"h":"1.50"}'),
  (2, ' { "a" : [ 1.10 , {"b": 2.500} ] , "b" : {"a": 0.10, "b" :0.30000000000000001} , "c":null } '),
  (3, '{"a":1,"b":{"a":1.0,"a":2.0},"a":"last","\u0062":{"a":3.00},"h":"\u00e9\/\u001F\\u001F"}'),
  (4, '{"$.a":1,"/a":2,"a.b":3,"*":4,"":5,"0":6,"~0":7,"a\"b":8,"é":9.0,"$":10,"-1":11,"a_b":1.20,"😀":12}'),
  (5, '[1.50, "a", [2.50,  3], {"a": 1.0e2}, null]'), (6, '1.50'), (7, ' "a" '), (8, 'null'), (9, NULL), (10, '{}'), (11, '[]'),
  (12, '{"x":{"a":1.10},"y":"\"a\": 7.0","z":"a","a":2.20,"user_id":0,"u":{"user_id":1.0}}');
UPDATE exact SET body = raw::jsonb;
SELECT * FROM exact ORDER BY id;
SELECT raw::text::jsonb, to_jsonb(raw), to_json(body), body::json, jsonb_build_array(raw) FROM exact ORDER BY id;
SELECT raw ->> 'a', raw ->> 'b', raw ->> 'c', raw ->> 'd', raw ->> 'e', raw ->> 'f', raw ->> 'g', raw ->> 'h', raw ->> 'user_id' FROM exact ORDER BY id;
SELECT raw -> 'a', raw -> 'b', raw -> 'c', raw -> 'd', raw -> 'e', raw -> 'f', raw -> 'g', raw -> 'h' FROM exact ORDER BY id;
SELECT body ->> 'a', body ->> 'b', body ->> 'c', body ->> 'd', body ->> 'e', body ->> 'f', body ->> 'g', body ->> 'h', body ->> 'user_id' FROM exact ORDER BY id;
SELECT body -> 'a', body -> 'b', body -> 'c', body -> 'd', body -> 'e', body -> 'f', body -> 'g', body -> 'h' FROM exact ORDER BY id;
SELECT raw -> 'b' ->> 'a', raw -> 'b' -> 'b', raw -> 'a' -> 1 ->> 'b', raw -> 'a' ->> -2, raw -> 2 -> 0, raw -> 2, raw ->> 0, raw -> -1, raw -> '0' FROM exact ORDER BY id;
SELECT body -> 'b' ->> 'a', body -> 'b' -> 'b', body -> 'a' -> 1 ->> 'b', body -> 'a' ->> -2, body -> 2 -> 0, body ->> 0, body -> -1, body -> '0' FROM exact ORDER BY id;
SELECT raw #> '{a,1,b}', raw #>> '{0}', raw #>> '{-1}', raw #> '{}', raw #>> '{}', raw #> '{b,NULL}', raw #> '{+2,01}' FROM exact ORDER BY id;
SELECT body #> '{a,1,b}', body #>> '{0}', body #>> '{-1}', body #> '{}', body #>> '{}', body #> '{b,NULL}', body #> '{+2,01}' FROM exact ORDER BY id;
SELECT body['b']['a'], body[0], body['0'], body[-1], body['$.a'], body[id - 5] FROM exact ORDER BY id;
SELECT raw ->> '$.a', raw ->> '/a', raw ->> 'a.b', raw ->> '*', raw ->> '', raw ->> '~0', raw ->> 'a"b', raw ->> 'é', raw ->> '$', raw ->> 'a_b', raw ->> '😀', raw ->> '$[0]' FROM exact ORDER BY id;
SELECT body -> '$.a', body -> '/a', body -> 'a.b', body -> '*', body -> '', body -> '~0', body -> 'a"b', body -> 'é', body -> '$', body -> 'a_b', body -> '''' FROM exact ORDER BY id;
SELECT json_extract_path_text(raw, '$.a'), json_extract_path(raw, '/a'), jsonb_extract_path_text(body, 'b', 'a') FROM exact ORDER BY id;
SELECT raw -> k, raw ->> k, body -> k, body ->> k, body ? k, raw #> ARRAY[k], body #>> ARRAY[k, 'a']
  FROM exact, unnest(ARRAY['a', 'b', '$.a', '/a', '*', '', '0', '-1', 'a"b', NULL]) WITH ORDINALITY AS keys(k, n) ORDER BY id, n;
SELECT raw -> i, raw ->> i, body -> i, body ->> i FROM exact, generate_series(-6, 5) AS i ORDER BY id, i;
SELECT (body ->> 'a')::numeric(20,2), (body -> 'a')::numeric(20,2), (raw ->> 'a')::numeric(20,2), (body -> 'b')::int, (body -> 'b')::float8, (body -> 'c')::numeric(38,0) FROM exact WHERE id = 1;
SELECT (body -> 'h')::int FROM exact WHERE id = 1;
SELECT body::boolean FROM exact WHERE id = 8;
SELECT '2.5'::jsonb::int, '-2.5'::jsonb::int, '9007199254740993.4'::jsonb::bigint;
SELECT id, e.* FROM exact, json_each(raw) WITH ORDINALITY AS e WHERE id < 5 ORDER BY id, ordinality;
SELECT e.* FROM (SELECT * FROM exact WHERE json_typeof(raw) = 'object') AS t, json_each_text(raw) WITH ORDINALITY AS e ORDER BY id, ordinality;
SELECT e.* FROM (SELECT * FROM exact WHERE jsonb_typeof(body) = 'object') AS t, jsonb_each(body) WITH ORDINALITY AS e ORDER BY id, ordinality;
SELECT e.* FROM (SELECT * FROM exact WHERE jsonb_typeof(body) = 'object') AS t, jsonb_each_text(body) WITH ORDINALITY AS e ORDER BY id, ordinality;
SELECT json_array_elements(raw), json_array_elements_text(raw), jsonb_array_elements(body), jsonb_array_elements_text(body) FROM exact WHERE id IN (5, 11);
SELECT json_typeof(raw), jsonb_typeof(body), jsonb_typeof(body -> 'd'), json_typeof(raw -> 'c') FROM exact ORDER BY id;
SELECT json_strip_nulls(raw), jsonb_strip_nulls(body), jsonb_pretty(body) FROM exact ORDER BY id;
SELECT jsonb_pretty('{"a":[],"b":[{},"[]"]}');
SELECT json_agg(raw ORDER BY id), jsonb_agg(raw ORDER BY id), jsonb_object_agg(id % 3, body -> 'b' ORDER BY id) FROM exact;
SELECT a.body || b.body, a.body @> b.body FROM exact AS a, exact AS b ORDER BY a.id, b.id;
SELECT body - 'b', body - '{*,"",$.a,NULL,a}'::text[], body #- '{2,-1}', body #- '{-9}' FROM exact WHERE id NOT IN (6, 7, 8) ORDER BY id;
SELECT lower(t)::jsonb FROM (VALUES ('[1e3, 1.5e-3, -0, -0.0, -0.5, 0e5, 12.50e1, 1.0e+1, -1e-2, 0.001e2]'), ('-0'), ('[-0]'), ('null')) AS v(t);
SELECT to_jsonb(1e-30::float8), jsonb_build_array(1e20::float8), jsonb_build_object(lower('A'), 1.50, lower('a'), 2.50);
SELECT lower('NaN')::json;
SELECT lower('[1,]')::jsonb;
-- differs in error: both refuse it
SELECT lower('"\u0000"')::jsonb;
SELECT lower('"\\u0000#1"')::jsonb;

SELECT '[1.0]'::jsonb @> '[1.00]', '{"a":[100]}'::jsonb @> '{"a":[1e2]}', '[99999999999999.99]'::jsonb @> '[99999999999999.98]', '1.50'::jsonb @> '1.5';
SELECT '["1.0"]'::jsonb @> '["1"]', '[10]'::jsonb @> '[1]', '[123456789012345678901234567890]'::jsonb @> '[123456789012345678901234567891]', '[123456789012345678901234567890]'::jsonb @> '[123456789012345678901234567890.0]';
SELECT lower('[[[[[[{"a":1,"b":2}]]]]]]')::jsonb @> lower('[[[[[[{"b":2.0}]]]]]]')::jsonb, '{"a":{"b":1}}'::jsonb @> '{"b":1}', '[[1]]'::jsonb @> '1', '1'::jsonb @> '[1]', '[-1]'::jsonb @> '[18446744073709551615]';

SELECT jsonb_set('[1,2]', ARRAY[i::text], '0.50'), jsonb_set('{"a":[1.10,2]}', ARRAY['a', i::text], '{"b":1}', false), jsonb_set('[]', ARRAY[i::text], '0'),
  jsonb_insert('[1,2]', ARRAY[i::text], '0.50'), jsonb_insert('{"a":[1.10,2]}', ARRAY['a', i::text], '[0]', true), '[1,2]'::jsonb - i, '[1,2]'::jsonb #- ARRAY[i::text]
  FROM generate_series(-4, 3) AS i ORDER BY i;
SELECT jsonb_set('[1,2]', '{-9}', '0'), jsonb_set('{"a":1}', '{}', '2'), jsonb_set('{"a":1}', '{a,b}', '2'), jsonb_set('{"a":1}', '{a}', '2', NULL), jsonb_set('{"a":1}', NULL, '2');
SELECT jsonb_set('{"a":1}', ARRAY[k], 'null'), jsonb_insert('{"a":{}}', ARRAY['a', k], '1.0'), jsonb_set('{"a":1}', ARRAY[k], '2') #- ARRAY[k], jsonb_set('{"a":1}', ARRAY[k], '2') - k
  FROM unnest(ARRAY['$.a', '/a', 'a.b', '*', '', '-', '0', '~1']) AS k;
SELECT jsonb_set('1', '{a}', '2');
SELECT jsonb_set('[1]', '{a}', '2');
SELECT jsonb_set('[1]', '{-}', '2');
SELECT jsonb_set('{"a":{}}', '{a,NULL}', '2');
SELECT jsonb_set('{"a":{}}', '{b,NULL}', '2');
SELECT jsonb_insert('{"a":1}', '{a}', '2');
SELECT '[1]'::jsonb #- '{a}';
SELECT 'null'::jsonb #- '{a}';
SELECT '{}'::jsonb - 0;
SELECT 'true'::jsonb - 0;
SELECT '{"a":1}'::jsonb - NULL::text, '{"a":1}'::jsonb ?& ARRAY['a', NULL], '{"a":1}'::jsonb ?| ARRAY[NULL];

SELECT json_object('{a,1,b,NULL}'), jsonb_object('{{b,1},{a,2}}'), json_object('{a,b}', '{1,2}'), jsonb_object(ARRAY['a', 'a'], ARRAY['1', '2']), json_object('{}');
SELECT json_object('{a,1,b}');
SELECT array_to_json(ARRAY[1.50, 2.25], true), array_to_json(ARRAY[1], false), row_to_json(ROW(1, 'a', ARRAY[1, 2]), true);
SELECT to_json(E'\x1f\\u001F'::text), to_json(ARRAY[E'\x0b']), json_build_object(E'\x1b', 1, lower(E'\x1b'), 2), json_object_agg(E'\x1f', 1);
SELECT jsonb_exists('{"$.a":1}', '$.a'), jsonb_exists_any('["a"]', '{a,b}'), jsonb_exists_all('["a"]', '{a,b}');
