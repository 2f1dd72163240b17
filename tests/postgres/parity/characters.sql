-- char(n): where its blanks show, and where they do not count.
SELECT 'a '::char(3) = 'a', 'a'::char(3) = 'a  ', 'a'::char(3) = 'a '::text, 'a'::char(3) = 'a '::varchar(4), 'a '::bpchar = 'a', 'a'::char(2) = 'a'::char(5), 'a '::char(3) IN ('a ', 'b'), 'a'::char(3) < 'a ', 'a'::char(3) BETWEEN 'a ' AND 'b';
-- differs in types: char(n) is sent as text
SELECT 'a'::char(3), 'abcd'::char(3), 'ab'::char, 'a '::bpchar, 12::char(4), NULL::char(2), ''::char(2), 'é'::character(2), 'a'::char(3)::char(5), 'a'::char(3)::text, 'a'::char(3)::varchar(5), 'a'::char(3)::bpchar, true::char(5);
-- differs in types: char(n) is sent as text
SELECT char 'abc' AS a, bpchar 'a ' = 'a' AS b;
-- differs in types: char(n) is sent as text
SELECT char(3) 'a';
CREATE TABLE c (id int, c char(3), d char(5) DEFAULT 'x ', v varchar(5), t text, a char(2)[], PRIMARY KEY (c));
-- differs in types: char(n) is sent as text
INSERT INTO c VALUES (1, 'a', 'a ', 'a ', 'a ', '{a,"b "}'), (2, 'ab ', NULL, 'ab', 'ab', NULL), (3, 'abc   ', 'q', NULL, NULL, ARRAY['z']) RETURNING *;
INSERT INTO c (id, c) VALUES (4, 'abcd');
INSERT INTO c (id, c, a) VALUES (4, 'k', '{abc}');
INSERT INTO c (id, c) VALUES (4, 'a ');
-- differs in types: char(n) is sent as text
INSERT INTO c (id, c) VALUES (5, 'a ') ON CONFLICT (c) DO UPDATE SET id = 11 RETURNING id, c, d;
-- differs in types: char(n) is sent as text
SELECT * FROM c ORDER BY c;
-- differs in types: char(n) is sent as text
SELECT c.* FROM c ORDER BY 2 DESC LIMIT 2;
SELECT c = d, c = v, c = t, v = c, c <> 'a ', c IS DISTINCT FROM 'a ', CASE c WHEN 'a ' THEN 1 END, (c, id) = ('a ', 11) FROM c ORDER BY id;
SELECT id FROM c WHERE c IN (SELECT v FROM c) ORDER BY 1;
SELECT id FROM c WHERE v IN (SELECT c FROM c) ORDER BY 1;
-- differs in types: char(n) is sent as text
SELECT 'a ' IN (SELECT c FROM c), 'a ' = (SELECT min(d) FROM c), (SELECT min(d) FROM c);
SELECT length(c), char_length(c), octet_length(c), bit_length(c), c || '|', concat(c, '|'), concat_ws('|', c, d), format('%s|%L', c, c), quote_literal(c), upper(c), md5(c), lpad(c, 4, '*'), reverse(c), pg_typeof(c)::text, ascii(c) FROM c ORDER BY id;
SELECT c LIKE 'a', c LIKE 'a%', c LIKE 'a__', c LIKE '%b', c NOT LIKE 'a  ', c ILIKE 'A  ', c ~ 'a$', c ~ ' $', c SIMILAR TO 'a', c LIKE 'a' ESCAPE '#', 'a' LIKE c, regexp_replace(c, '$', 'x'), c LIKE ANY (ARRAY['a', 'ab_']) FROM c ORDER BY id;
SELECT to_json(c), to_jsonb(d), json_build_array(c)::jsonb, row_to_json(x) FROM (SELECT c, d, id FROM c) x ORDER BY id;
-- differs in types: char(n) is sent as text
SELECT min(c), max(d), array_agg(c ORDER BY c), string_agg(c, ',' ORDER BY c), jsonb_agg(c ORDER BY c), count(DISTINCT d), array_agg(c ORDER BY c)::text FROM c;
-- differs in types: char(n) is sent as text
SELECT coalesce(d, 'n/a'), coalesce(d, c), coalesce(d, t), coalesce(t, d), coalesce(d, '') = 'a ', CASE WHEN id > 2 THEN c ELSE 'x' END, nullif(c, 'a '), greatest(c, 'aa'), lag(c) OVER (ORDER BY id), ARRAY[c, c] FROM c ORDER BY id;
SELECT coalesce(t, d) FROM c ORDER BY id;
-- differs in types: char(n) is sent as text
SELECT coalesce(d, 'n/a'), count(*) FROM c GROUP BY coalesce(d, 'n/a') ORDER BY 1;
-- differs in error: strings of several lengths share a column
SELECT coalesce(d, c), count(*) FROM c GROUP BY coalesce(d, c) ORDER BY 1;
-- differs in error: strings of several lengths share a column
SELECT x FROM (SELECT coalesce(d, c) AS x FROM c) q ORDER BY 1;
-- differs in types: char(n) is sent as text
SELECT c, length(c), count(*) FROM c GROUP BY 1 ORDER BY c.c;
-- differs in types: char(n) is sent as text
SELECT c AS k, count(*) FROM c GROUP BY k HAVING c <> 'a ' ORDER BY k;
-- differs in types: char(n) is sent as text
SELECT c, count(*) FROM c GROUP BY ROLLUP (c) ORDER BY c;
-- differs in types: char(n) is sent as text
SELECT DISTINCT d FROM c ORDER BY d;
-- differs in types: char(n) is sent as text
SELECT DISTINCT ON (d) d, c FROM c ORDER BY d, c;
-- differs in types: char(n) is sent as text
WITH w AS (SELECT * FROM c), u(k) AS (SELECT c FROM w) SELECT k, k = 'a ' FROM u ORDER BY 1;
-- differs in types: char(n) is sent as text
WITH RECURSIVE r(k, n) AS (SELECT c, 1 FROM c UNION ALL SELECT k, n + 1 FROM r WHERE n < 2) SELECT * FROM r ORDER BY 1, 2;
-- differs in types: char(n) is sent as text
SELECT * FROM c, LATERAL (SELECT c.d AS e) l ORDER BY id;
-- differs in types: char(n) is sent as text
SELECT * FROM c x JOIN c y USING (c) ORDER BY c;
-- differs in types: char(n) is sent as text
SELECT c FROM c x FULL JOIN c y USING (c) ORDER BY c;
-- differs in types: char(n) is sent as text
SELECT c FROM c UNION SELECT 'zz' ORDER BY 1;
-- differs in error: strings of several lengths share a column
SELECT c FROM c UNION SELECT d FROM c ORDER BY 1;
-- differs in types: char(n) is sent as text
SELECT c FROM c EXCEPT SELECT 'a' ORDER BY 1;
-- differs in types: char(n) is sent as text
SELECT * FROM (VALUES ('a'::char(2)), ('b')) v;
-- differs in types: char(n) is sent as text
SELECT a, a[1], a[1:1], a::text, 'a ' = ANY(a), array_to_string(a, '|'), a::text[] FROM c ORDER BY id;
-- differs in types: char(n) is sent as text
SELECT u FROM c, unnest(a) u ORDER BY 1;
-- differs in types: char(n) is sent as text
SELECT unnest(a) FROM c ORDER BY 1;
-- differs in types: char(n) is sent as text
SELECT '{a,bcd}'::char(2)[], ARRAY['a']::char(2)[];
-- differs in types: a table's row is sent as a record
SELECT x FROM c x ORDER BY id;
SELECT x::text FROM c x ORDER BY id;
SELECT ROW(c, 1) FROM c ORDER BY id;
CREATE VIEW cv AS SELECT c, d FROM c;
-- differs in types: char(n) is sent as text
SELECT *, c = 'a ' FROM cv ORDER BY 1;
CREATE TABLE c2 AS SELECT c, upper(d) AS d, 'q'::char(2) AS e FROM c;
-- differs in types: char(n) is sent as text
SELECT *, c = 'a ' FROM c2 ORDER BY 1;
-- differs in types: varchar is sent as text
UPDATE c SET t = c, v = d WHERE c = 'ab ' RETURNING t, v;
-- differs in types: char(n) is sent as text
UPDATE c SET d = t WHERE id = 11 RETURNING d, length(d);
-- differs in types: char(n) is sent as text
DELETE FROM c WHERE c = '  ' RETURNING c;
DROP VIEW cv;
ALTER TABLE c ALTER t TYPE char(4);
-- differs in types: char(n) is sent as text
SELECT t, t = 'a', d FROM c ORDER BY id;
SELECT count(*) FROM (SELECT c FROM c UNION SELECT 'a ' UNION SELECT v FROM c) q WHERE c <> 'z';
-- differs in types: char(n) is sent as text
SELECT c, 1.5 FROM c WHERE id < 20 UNION SELECT c, 1/3.0 FROM c WHERE false ORDER BY 1;
SELECT ','::text AS x UNION ALL SELECT ''::char(3);
SELECT ARRAY['a'::char(3), 'a']::text AS x;
SELECT ARRAY(SELECT c FROM c ORDER BY 1)::text AS x;
-- differs in error: a star cannot be spelled out over two columns of one name
SELECT * FROM (SELECT c, 1 AS x, 2 AS x FROM c) q;
