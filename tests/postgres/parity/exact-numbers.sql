-- Quotients. trim_scale drops the trailing zeros, in which the two servers may differ.
SELECT round(537786.20 - 537786.20 * 12.5 / 100, 2);
SELECT floor(0.29 / 0.01), ceil(0.07 / 0.01), 3.30 / 3 = 1.1;
SELECT trim_scale(12345678901234567.89 / 1);
SELECT trim_scale(avg(x)) FROM (VALUES (9007199254740993::bigint), (9007199254740995)) t (x);
SELECT round(avg(x)) FROM (SELECT 9223372036854775807 AS x FROM generate_series(1, 100)) t;
SELECT trim_scale(avg(CASE WHEN random() < 0.5 THEN 1 END)) FROM generate_series(1, 1000);
SELECT trim_scale(avg(x)) FROM (SELECT 1 AS x WHERE false) t;
SELECT div(9007199254740993::numeric, 1), 30000000000000000001::numeric % 10000000000000000000;
SELECT 10000000000000000000 / 4 = 2500000000000000000, round(factorial(5) / 7, 6);
SELECT mod(-7.5, 2), mod(7, 2), NULL / 1.5, 1.5 * NULL;
SELECT 1::numeric / 0::numeric;
SELECT x / y FROM (VALUES (1::numeric, 0::numeric)) t (x, y);
SELECT div(1.5, 0);
SELECT width_bucket(0.29, 0, 1, 100), width_bucket(0.07, 0.01, 0.11, 10);

-- Products and powers.
SELECT trim_scale(100::numeric * 1::numeric * 1.19::numeric * 1::numeric);
SELECT trim_scale(a * b * c * d * e * f) FROM (VALUES (1999999.99::numeric, 25000::numeric, 1.19::numeric, 0.875::numeric, 1.0834::numeric, 0.5::numeric)) t (a, b, c, d, e, f);
SELECT a * b * c * d * e * f FROM (VALUES (1999999.99::numeric(12,2), 25000, 1.19::numeric(4,2), 0.875::numeric(4,3), 1.0834::numeric(9,4), 0.5::numeric(3,2))) t (a, b, c, d, e, f);
SELECT sum(a * b), round(avg(a * b)) FROM (VALUES (9999999999.99::numeric(12,2), 9999999999.99::numeric(12,2))) t (a, b);
SELECT trim_scale(power(1.1, 2)), trim_scale(2.0 ^ 64), trim_scale(10.0 ^ -3), trim_scale(power(-1.5, 3.0));
SELECT round(1000 * power(1 + rate / 12, months), 2) FROM (VALUES (0.0525, 360), (0.05, -12), (0.1, 0)) t (rate, months);
SELECT round(power(4.0, x), 6) FROM (VALUES (0.5), (2), (-1.5)) t (x);
SELECT power(0.0, -1);
SELECT power(-8.0, 0.5);
SELECT floor(log(10, 1000)), round(sqrt(6.25)), sqrt(6.25)::int, round(stddev_pop(x)) FROM (VALUES (1), (2)) t (x);

SELECT round(stddev(x), 6) FROM (VALUES (1700000000000), (1700000001000), (1700000005000)) t (x);
-- differs in error: a double cannot tell these apart
SELECT stddev(x) FROM (VALUES (9007199254740991), (9007199254740992), (9007199254740993)) t (x);

-- Constants and casts.
SELECT 1.5e3, 1.5e-3, 1e20 + 1, 1e-20 * 2, -12345678901234567890123, 1e300::float8, 1e-300 < 1;
SELECT 0.1234567890123456789012::numeric, '123456789012345678901234'::numeric;
SELECT 123.456::real::numeric, (0.1::float8 + 0.2::float8)::numeric, 1.005::float8::numeric(5,2), round(2.675::float8::numeric, 2);
SELECT 0.1::real = 0.1, 0.1::real * 3, 16777216::real = 16777217, 0.1::real IN (0.1, 0.2);
SELECT round(x, places) = wanted FROM (VALUES (1.005, 2, 1.01), (-15.5, -1, -20), (1.5, 9, 1.5)) t (x, places, wanted);
SELECT round(99.5::numeric(3,1), -2), 0.0000000001 = ANY ('{0.0000000001}'), 0.0 = ANY ('{0.0000000001}');
SELECT 6.626e-34 * n FROM (VALUES (3)) t (n);
-- differs in error: a numeric has 38 digits
SELECT 6.626e-34 / n FROM (VALUES (3)) t (n);
-- differs in error: a numeric has 38 digits
SELECT 1e40 + 1;
-- differs in error: a numeric has 38 digits
SELECT lower('0.1234567890123456789')::numeric;

-- A value keeps its decimals beside a sum, whose type has few.
CREATE TABLE mixed AS SELECT sum(x) AS total, 0.125::numeric AS rate FROM (VALUES (1.50)) t (x);
SELECT trim_scale(CASE WHEN total > 0 THEN rate ELSE total END), trim_scale(coalesce(rate, total)), trim_scale(least(rate, total)) FROM mixed;
SELECT trim_scale((ARRAY[rate, total])[1]), trim_scale((ARRAY[total] || rate)[2]), trim_scale((array_append(ARRAY[total], rate))[2]) FROM mixed;
SELECT trim_scale(x) FROM (SELECT total AS x FROM mixed UNION ALL SELECT NULL UNION ALL SELECT rate FROM mixed) t ORDER BY 1;
SELECT trim_scale(x) FROM mixed, LATERAL (VALUES (total), (rate)) t (x) ORDER BY 1;
SELECT 1.501::numeric IN (SELECT total FROM mixed), total IN (SELECT 1.501::numeric) FROM mixed;
SELECT ARRAY[1.501::numeric] = ARRAY[total], (1.501::numeric, 1) IN (SELECT total, 1 FROM mixed) FROM mixed;
SELECT trim_scale(x) FROM (SELECT rate AS x FROM mixed) a FULL JOIN (SELECT total AS x FROM mixed) b USING (x) ORDER BY 1;
SELECT trim_scale(lag(total, 1, rate) OVER ()) FROM mixed;
SELECT trim_scale(lag(a, 1, 0.5) OVER (ORDER BY a)) FROM (VALUES (1), (3)) t (a);
WITH RECURSIVE loan (month, balance) AS (SELECT 0, 1000.00 UNION ALL SELECT month + 1, balance * 1.005 FROM loan WHERE month < 4)
SELECT month, trim_scale(balance) FROM loan;

-- Plain numeric keeps what it is given.
CREATE TABLE rates (rate numeric, rates numeric[]);
INSERT INTO rates VALUES (0.000000000123, '{0.000000000123}'), ('0.930066191781', ARRAY[1e-18]), (99999999999999999999.999999999999999999, NULL);
SELECT * FROM rates;

-- Series.
SELECT count(*), sum(i), min(i / 2) = 0.5 FROM generate_series(1, 1e3) i;
SELECT * FROM generate_series(0, 1, 0.25) WITH ORDINALITY t (x, n) WHERE x > 0;
SELECT trim_scale(generate_series(1::numeric, 0, -0.4));
SELECT count(*) FROM generate_series(0.5, 0.4);
SELECT generate_series(0.5, 1, 0);

-- Expressions over a key of GROUP BY.
CREATE TABLE lines (price numeric(12,2), qty int, weight float8, note text);
INSERT INTO lines VALUES (10, 3, 1.005, '0.0012345678901234567'), (10, 3, 2.675, '100e-20'), (1.15, 1, 1e15, '0e-30');
SELECT round(price / qty, 2), count(*) FROM lines GROUP BY price / qty HAVING price / qty * 2 > 0 ORDER BY 1;
SELECT trim_scale(price / 100), trim_scale(price / 100 * 2) FROM lines GROUP BY price / 100 ORDER BY 1;
SELECT qty::numeric AS amount, trim_scale(qty::numeric / 2) FROM lines GROUP BY 1 ORDER BY 1;
SELECT round(weight::numeric, 2) FROM lines GROUP BY weight::numeric ORDER BY 1;

-- Rounding that was asked for.
SELECT round(note::numeric, 4), note::numeric::numeric(10,4), trim_scale(note::numeric(38,18)) FROM lines ORDER BY 3;
SELECT trim_scale(note::numeric) FROM lines WHERE note LIKE '%e%' ORDER BY 1;
SELECT weight::numeric(20,2), (weight / 7)::numeric(20,2), (weight / 7)::real::numeric(20,2) FROM lines ORDER BY 1;
SELECT round(coalesce(price * power(1.21, 0.5), 0), 2)::text, round(12345678901234.56 * power(1.0, 0.5), 2) FROM lines WHERE qty = 1;
CREATE TABLE declared (x numeric(38,18));
INSERT INTO declared VALUES (0.01::float8 / 700), ('0.1234567890123456789');
SELECT trim_scale(x) FROM declared;
CREATE TABLE opened AS SELECT 0.00 AS amount;
UPDATE opened SET amount = 125.50 RETURNING amount;
SELECT trim_scale(lag(price, 1, '0.005') OVER ()) FROM lines WHERE qty = 1;

-- Operands that no one type holds.
SELECT round(100.00 / 1.0834567812345678901234567891, 14), trim_scale(a / b) FROM (VALUES (1.5::numeric(38,30), 3::numeric(38,30))) t (a, b);
SELECT trim_scale(a / b) FROM (VALUES (5000000000000000000000::numeric(38,0), 1e18::numeric)) t (a, b);
SELECT n < 1e20, -1e25 < n, n = 1e20 FROM (VALUES (99999999999999999999.9::numeric)) t (n);
SELECT price * 1e6 > 1150000.00000000000000000000000000001, price >= 1.1499999999999999999999999999999999, price = 1.1500000000000000000000000000000000 FROM lines ORDER BY price;

-- Edges.
SELECT power(a, b) FROM (VALUES (-1::numeric, 12345678901234567.89::numeric)) t (a, b);
SELECT -('-32768'::int2);
SELECT width_bucket(1.5, 2, 3, NULL::int);
