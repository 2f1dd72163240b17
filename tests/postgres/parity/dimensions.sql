-- Arrays of several dimensions, the text of arrays and rows, and bit strings.
CREATE TABLE m (id int, a int[][], t text[][], o text[], s text);
INSERT INTO m VALUES (1, '{{1,2},{3,4}}', '{{a,"b c"},{NULL,"x\"y"}}', '{a,b}', '{{1,2},{3,NULL}}'), (2, ARRAY[[5],[6],[7]], ARRAY[['{']], '{}', '{}'), (3, NULL, NULL, NULL, NULL), (4, '{}', '{}', '{NULL}', '{ {1} , {2} }');
SELECT * FROM m ORDER BY id;
SELECT a::text, t::text, a::text[], a::numeric[], s::int[][] FROM m ORDER BY id;
-- differs in error: text that is not a constant must have the dimensions of the type
SELECT s::int[] FROM m ORDER BY id;
SELECT a[1][2], a[2][1], a[0][1], a[-1][1], a[1][-1], a[id][id] FROM m ORDER BY id;
-- differs in error: one subscript of two is refused, not NULL
SELECT a[1] FROM m ORDER BY id;
SELECT a[1:1], a[2:], a[:1][2:], a[1:2][1:1], a[1:2][2], a[2][1:1], a[5:6], a[1:2][5:6], a[-1:1][-3:1], a[NULL:1], a[1:2][id:id] FROM m ORDER BY id;
SELECT o[1], o[0:1], o[-1:1], o[2:1], o[NULL:1], o[NULL], o[:], o[5:] FROM m ORDER BY id;
SELECT array_length(a,1), array_length(a,2), array_length(a,3), array_dims(a), array_ndims(a), cardinality(a), array_upper(a,2), array_lower(a,2) FROM m ORDER BY id;
SELECT id, unnest(a) FROM m ORDER BY 1,2;
SELECT id, u, n FROM m, unnest(t) WITH ORDINALITY x(u, n) ORDER BY 1,3;
SELECT 3 = ANY(a), 0 < ALL(a), a @> '{1,4}', a @> ARRAY[4], a && '{{6},{9}}', a <@ ARRAY[1,2,3,4], ARRAY[[1,3]] <@ a FROM m ORDER BY id;
SELECT 3 = ANY('{{1,2},{3,4}}'), 'b' = ANY('{{a},{b}}'), 3 = ANY(ARRAY[[1,2],[3,4]]);
SELECT a || a, a || '{}', a || '{}'::int[], a || NULL::int[], array_cat(a, a) FROM m ORDER BY id;
SELECT a || ARRAY[9,9], ARRAY[0,0] || a, a || '{8,8}', a || '{{8,8}}' FROM m WHERE id = 1;
SELECT a || ARRAY[9] FROM m WHERE id = 1;
-- differs in error: the error is that of an array of another shape
SELECT a || 9 FROM m WHERE id = 1;
-- differs in error: the error is a refusal
SELECT array_append(a, 9) FROM m WHERE id = 1;
SELECT array_position(a, 3) FROM m WHERE id = 1;
SELECT array_remove(a, 3) FROM m WHERE id = 1;
SELECT array_replace(a, 3, 9), array_replace(t, NULL, 'n'), array_to_string(a, ','), array_to_string(t, ',', '*'), to_json(a), to_jsonb(t), array_to_json(a) FROM m ORDER BY id;
SELECT trim_array(a, 1), trim_array(a, 2) FROM m WHERE id = 1;
SELECT a = '{{1,2},{3,4}}', a = ARRAY[[1,2],[3,4]], a <> a FROM m ORDER BY id;
SELECT a = '{1,2,3,4}' FROM m ORDER BY id;
SELECT o = '{{a},{b}}' FROM m ORDER BY id;
SELECT id FROM m ORDER BY a, id;
SELECT ARRAY[[1,9],[1,1]] < ARRAY[[1],[10]], ARRAY[[1],[2]] < ARRAY[[1,1]];
SELECT ARRAY[[1],[2,3]];
SELECT ARRAY[ARRAY[1], NULL];
SELECT ARRAY[ARRAY[]::int[], ARRAY[]::int[]];
SELECT ARRAY[o, o] FROM m ORDER BY id;
SELECT ARRAY[[[1,2]],[[3,4]]], ARRAY[['a',NULL]]::text, ARRAY[[1,2]]::text[], ARRAY[[1.5]]::int[];
SELECT array_agg(ARRAY[id, id] ORDER BY id) FROM m;
SELECT array_agg(o) FROM m;
SELECT array_agg(ARRAY[id]) OVER (ORDER BY id) FROM m ORDER BY id;
SELECT ARRAY(SELECT ARRAY[id] FROM m ORDER BY id);
SELECT array_fill(7, ARRAY[2,3]), array_fill('a'::text, '{2}'), array_fill(1, '{0,2}'), array_fill(1, ARRAY[2], ARRAY[1]), array_fill(1, '{}');
-- differs in error: the lower bound is always 1
SELECT array_fill(1, ARRAY[2], ARRAY[0]);
SELECT array_fill(id, ARRAY[id, 2]) FROM m ORDER BY id;
SELECT '[1:2]={1,2}'::int[];
-- differs in error: the lower bound is always 1
SELECT '[0:1]={1,2}'::int[];
SELECT '{{1},2}'::int[];
SELECT '{a,{b}}'::text[];
SELECT '{{a},{b,c}}'::text[];
SELECT '{a,}'::text[];
-- differs in types: varchar is sent as text
SELECT '{t,no}'::bool[], '{"\\x01"}'::bytea[], ARRAY['abc','d']::varchar(2)[], '{abc}'::varchar(2)[], ARRAY[1.5::float8, 1e15, 'nan']::text[], ARRAY[true]::text[];
SELECT array_prepend(1, ARRAY[2]), array_prepend(1, NULL::int[]), array_prepend('a', '{b}'), array_append(NULL, 1), array_append(ARRAY[1], '2'), array_cat(NULL::int[], NULL), array_cat('{1}', ARRAY[2]);
SELECT array_position(ARRAY[1,2,1], 1, -2), array_position(ARRAY[1,NULL], NULL), array_positions(ARRAY[1,NULL], NULL), array_remove(ARRAY['a'], 'a');
SELECT ARRAY['a'] || 'b';
SELECT ROW(1, 'a'), ROW(1, NULL, '', 'a b', 'q"\', true, 1.5::float8), ROW(1,'a')::text, ROW(ARRAY[1,2], ROW(1,'x y'))::text;
SELECT ROW(ARRAY[1,2], ROW(1,'x y'));
SELECT ARRAY[ROW(1,'a')];
SELECT array_agg(ROW(id, s) ORDER BY id) FROM m;
SELECT m::text, md5(m::text), concat(m), m || 'x' FROM m ORDER BY id;
-- differs in types: a table's row is sent as a record
SELECT m FROM m ORDER BY id;
SET TimeZone = 'Asia/Kolkata';
SELECT ARRAY[timestamptz '2024-01-01 00:00+00', '1500-01-01 00:00+00', 'infinity'], timestamptz '2400-01-01 00:00+00', ROW(timestamptz '2024-01-01 00:00+00');
SELECT 1e15::float8::text, (-1234567890123456::float8)::text, 1e16::float8::text, 16777216::float4::text, 1e6::float4::text, 123456.7::float4::text, 1e-5::float8::text, 0.0001::float8::text, 1.5e15::float4::text, 1e20::float4::text, '-0'::float8::text, 1234567.5::float4::text, 1e-5::float4::text, 0.0001::float4::text;
SELECT 'a'::text || '\x01fe'::bytea, '\x01'::bytea || 'a', '\x01'::bytea || '\x02', B'10' || '1', B'10' || B'01', B'10' || 'x'::text;
-- differs in types: bit is sent as bit varying
SELECT 5::bit(4), (-1)::bit(40), 5::bit, '101'::bit, '101'::bit(5), B'101'::bit(2), B'1010'::int, ('x' || substr(md5('a'), 1, 8))::bit(32)::int, ('x' || md5('a'))::bit(64)::bigint, 'xff'::varbit AS v, bit '101';
-- differs in types: bit is sent as bit varying
SELECT X'1F', X'1F'::int, length(X'1F');
SELECT B'1' < B'01', B'0' < B'00', B'11' > B'100';
-- differs in error: a bit string has at least one digit
SELECT B'';
CREATE TABLE b (x bit(3), y varbit, z bit);
INSERT INTO b VALUES ('101', '1', '1'), (B'001', B'0011', B'0');
INSERT INTO b VALUES ('1', '1', '1');
INSERT INTO b (x) SELECT y FROM b;
-- differs in types: bit is sent as bit varying
SELECT *, x::int, length(x), x || y, x = '101', x & '110' FROM b ORDER BY y;
SELECT x FROM (VALUES (ARRAY[[1,9],[1,1]]), (ARRAY[[1],[10]]), (NULL)) v(x) ORDER BY x;
SELECT min(x), max(x), array_agg(x[1][2] ORDER BY x DESC) FROM (VALUES (ARRAY[[1,9],[1,1]]), (ARRAY[[1],[10]]), (NULL)) v(x);
SELECT DISTINCT x FROM (VALUES (ARRAY[[1,9],[1,1]]), (ARRAY[[1],[10]]), (ARRAY[[1],[10]])) v(x) ORDER BY 1;
SELECT x, count(*) FROM (VALUES (ARRAY[[1,9],[1,1]]), (ARRAY[[1],[10]])) v(x) GROUP BY x ORDER BY x;
SELECT ARRAY[[1,9],[1,1]] AS x UNION SELECT ARRAY[[1],[10]] ORDER BY 1;
SELECT (B'1010' >> n)::text, (B'1010' << n)::text, right('abc', n) FROM (VALUES (-1), (2), (9), (-2147483648), (NULL)) v(n);
-- differs in error: only the comparison operators rank arrays of several dimensions
SELECT greatest(ARRAY[[1,9],[1,1]], '{{1},{10}}');
SELECT greatest('01'::varbit, '1010')::text AS a, least(B'1', B'011', NULL)::text AS b;
