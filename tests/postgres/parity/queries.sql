CREATE TABLE orders (id int, customer int, total numeric(10,2), placed date, note text);
INSERT INTO orders VALUES (1, 1, 10.50, '2024-01-15', 'first'), (2, 1, 20.00, '2024-02-01', NULL), (3, 2, 5.25, '2024-02-20', 'Gift'), (4, NULL, NULL, NULL, '');
CREATE TABLE customers (name text, customer int, code varchar(5));
INSERT INTO customers VALUES ('Ann', 1, 'a'), ('Bo', 2, 'b'), ('Cy', 3, NULL);
SELECT * FROM orders ORDER BY id;
-- differs in types: varchar is sent as text
SELECT code FROM customers ORDER BY 1;
SELECT total FROM orders ORDER BY total DESC;
SELECT total FROM orders ORDER BY total NULLS FIRST LIMIT 2 OFFSET 1;
SELECT id FROM orders ORDER BY id OFFSET 1 ROW FETCH FIRST 2 ROWS ONLY;
SELECT id FROM orders ORDER BY id LIMIT ALL;
SELECT id FROM orders LIMIT -1;
SELECT DISTINCT customer FROM orders ORDER BY 1;
SELECT DISTINCT ON (customer) customer, id FROM orders ORDER BY customer, placed DESC;
SELECT id AS Foo, id AS "Bar", id + 1, -id, id::text, CASE WHEN id > 1 THEN 1 END FROM orders WHERE id = 1;

SELECT count(*), count(total), sum(id), sum(total), min(placed), max(note) FROM orders;
SELECT sum(id::bigint), sum(id::float8), sum(id::real) FROM orders;
-- differs in rows: a quotient has 18 decimals
SELECT avg(total) FROM orders;
SELECT avg(id::float8) FROM orders;
SELECT round(avg(total), 2), round(avg(id), 1) FROM orders;
SELECT avg(total)::numeric(10,1) FROM orders;
SELECT round(100.0 * count(total) / nullif(count(*), 0), 2) FROM orders;
SELECT sum(id) / count(*) FROM orders;
SELECT sum(id), count(*), array_agg(id) FROM orders WHERE false;
SELECT count(*) FILTER (WHERE total > 6), count(DISTINCT customer) FROM orders;
SELECT string_agg(note, ', ' ORDER BY id), array_agg(customer ORDER BY id DESC) FROM orders;
SELECT bool_and(id > 0), bool_or(id > 3), every(id > 1), bit_or(id) FROM orders;
SELECT stddev(id::float8), var_pop(id::float8) FROM orders;
-- differs in types: roots, powers and statistics are doubles
SELECT stddev(id) FROM orders;
SELECT percentile_cont(0.25) WITHIN GROUP (ORDER BY total) FROM orders;
SELECT percentile_cont(0.25) WITHIN GROUP (ORDER BY id DESC) FROM orders;
SELECT percentile_cont(ARRAY[0.25, 0.5]) WITHIN GROUP (ORDER BY id) FROM orders;
SELECT percentile_disc(0.5) WITHIN GROUP (ORDER BY total) FROM orders;
SELECT percentile_disc(0.5) WITHIN GROUP (ORDER BY id) FROM orders;
SELECT mode() WITHIN GROUP (ORDER BY customer) FROM orders;
SELECT mode() WITHIN GROUP (ORDER BY id DESC) FROM orders;

SELECT customer, sum(total) FROM orders GROUP BY 1 HAVING count(*) > 1;
SELECT customer, grouping(customer), count(*) FROM orders GROUP BY ROLLUP (customer) ORDER BY 2, 1;
SELECT date_trunc('month', placed) AS month, sum(total) FROM orders GROUP BY date_trunc('month', placed) ORDER BY 1;
SELECT to_char(placed + 1, 'Mon YYYY') AS m, count(*) FROM orders GROUP BY to_char(placed + 1, 'Mon YYYY') ORDER BY 1;
SELECT initcap(note), count(*) FROM orders GROUP BY note ORDER BY 1;
SELECT to_char(sum(total), 'FM999.00') FROM orders;
SELECT max(placed) - min(placed) FROM orders;
SELECT extract(month FROM placed) AS m, count(*) FROM orders GROUP BY m ORDER BY m;

SELECT id, row_number() OVER w, rank() OVER w, ntile(2) OVER w, lag(total) OVER w FROM orders WINDOW w AS (ORDER BY id) ORDER BY id;
SELECT id, sum(total) OVER (PARTITION BY customer ORDER BY id), sum(id) OVER () FROM orders ORDER BY id;
SELECT id, first_value(id) OVER (ORDER BY total DESC), percent_rank() OVER (ORDER BY id) FROM orders ORDER BY id;
SELECT id, count(*) OVER (ORDER BY placed RANGE BETWEEN interval '20 days' PRECEDING AND CURRENT ROW) FROM orders ORDER BY id;
SELECT id, round(avg(total) OVER (ORDER BY id), 2) FROM orders ORDER BY id;
SELECT id, placed - lag(placed) OVER (ORDER BY id) FROM orders ORDER BY id;

SELECT * FROM orders JOIN (SELECT name, customer FROM customers) AS c USING (customer) ORDER BY id;
SELECT * FROM (SELECT id, customer FROM orders) AS o FULL JOIN (SELECT name, customer FROM customers) AS c USING (customer) ORDER BY id, name;
SELECT * FROM (SELECT name, customer FROM customers) AS c NATURAL LEFT JOIN orders ORDER BY name, id;
SELECT * FROM orders AS a JOIN orders AS b USING (customer, id) ORDER BY id;
SELECT name, o.id FROM customers AS c LEFT JOIN LATERAL (SELECT id FROM orders WHERE customer = c.customer ORDER BY id DESC LIMIT 1) AS o ON true ORDER BY 1;
SELECT name FROM customers WHERE customer NOT IN (SELECT customer FROM orders);
SELECT name FROM customers AS c WHERE NOT EXISTS (SELECT 1 FROM orders WHERE customer = c.customer);
SELECT (SELECT max(id) FROM orders), EXISTS (SELECT 1);
SELECT (SELECT id FROM orders);
SELECT id FROM orders WHERE (customer, id) > (1, 1) ORDER BY id;
SELECT id FROM orders WHERE (customer, id) IN (SELECT 1, 2);
SELECT id FROM orders WHERE total > '10.499' ORDER BY id;
-- differs in error: there is no BETWEEN SYMMETRIC
SELECT id FROM orders WHERE id BETWEEN SYMMETRIC 3 AND 2 ORDER BY id;
SELECT customer FROM orders INTERSECT SELECT customer FROM customers ORDER BY 1;
SELECT customer FROM orders EXCEPT ALL SELECT customer FROM customers ORDER BY 1;

WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 3) SELECT * FROM n;
WITH big AS MATERIALIZED (SELECT * FROM orders WHERE total > 6) SELECT count(*) FROM big;
VALUES (1, 'a'), (2, NULL);
TABLE orders ORDER BY id;
SELECT missing FROM orders;
SELECT * FROM missing;
SELECT x.id FROM orders;
SELECT customer FROM orders, customers;
SELECT id, count(*) FROM orders;
SELECT id FROM orders WHERE count(*) > 1;
SELECT id FROM orders WHERE rank() OVER () = 1;
SELECT missing(1);
SELECT upper(1);
SELECT 1::missing;
SELECT 1 +;
SELECT note + 1 FROM orders;
SELECT id FROM orders WHERE note = 1;
SELECT 1 UNION SELECT 1, 2;
SELECT date '2024-03-05'::int;
