SELECT 7 / 2;
SELECT -7 / 2;
SELECT 7 % 3;
SELECT -7 % 3;
SELECT 1 / 0;
SELECT 1.0 / 0;
SELECT 1 % 0;
SELECT 1::float8 / 0;
SELECT 7::float8 / 2;
-- differs in rows: a quotient has 18 decimals
SELECT 1.0 / 3;
SELECT 2 ^ 10;
SELECT 5.5 % 2;
SELECT 1.5 * 1.25;
SELECT 1.5 + 1;
SELECT 0.1 + 0.2;
SELECT 0.1::float8 + 0.2::float8;

SELECT 2147483647 + 1;
SELECT 2147483647::bigint + 1;
SELECT 9223372036854775807 + 1;
SELECT 32767::smallint + 1::smallint;
SELECT 32767::smallint + 1;
SELECT 100000 * 100000;
SELECT -2147483648;
SELECT 2147483648;
SELECT abs(-2147483647 - 1);
SELECT 1e3;

SELECT 2.5::int;
SELECT 3.5::int;
SELECT (-2.5)::int;
SELECT 2.5::float8::int;
SELECT 3.5::float8::int;
SELECT (5 / 2.0)::int;
SELECT 40000::smallint;
SELECT 3000000000::int;
SELECT '3000000000'::int;
SELECT '12'::int;
SELECT ' 12 '::int;
SELECT '1.5'::int;
SELECT 'abc'::int;
SELECT ''::int;
SELECT lower('1.5')::int;
SELECT lower('15')::bigint;

SELECT 1.005::numeric(10,2);
SELECT 12345.6::numeric(5,2);
SELECT '1.50'::numeric(6,2);
SELECT 1.23456::numeric;
SELECT 0.1234567891::numeric;
-- differs in rows: plain numeric shows no trailing zeros
SELECT 1.50::numeric;
-- differs in error: numeric has no NaN
SELECT 'NaN'::numeric;
SELECT 16777217::float;
SELECT 16777217::real;
SELECT 'NaN'::float8 = 'NaN'::float8;
SELECT 'Infinity'::float8;
SELECT 1e20::float8;

SELECT round(2.5);
SELECT round(-2.5);
SELECT round(2.5::float8);
SELECT round(3.5::float8);
SELECT round(2.345, 2);
SELECT round(2.5, 3);
SELECT round(1234.5, -2);
SELECT round(7);
SELECT round(7, 2);
SELECT round(10.0 / 4, 2);
SELECT round(2.01 / 2, 2);
SELECT round(100.0 * 1 / 3, 1);
SELECT round(5 / 2.0);
SELECT (2.01 / 2)::numeric(10,2);
SELECT round(1.23456::numeric, 2);

SELECT trunc(2.789);
SELECT trunc(2.789, 1);
SELECT trunc(-2.7::float8);
SELECT ceil(2.1);
SELECT ceiling(-2.1);
SELECT floor(-2.1);
SELECT floor(2.9::float8);
SELECT floor(7);
SELECT sign(-2.5);
SELECT sign(3);
SELECT abs(-4);
SELECT abs(-4.50);
SELECT @ -5;
SELECT |/ 16;
SELECT ||/ 27;

SELECT mod(9, 4);
SELECT div(9, 4);
SELECT div(-9.5, 2);
SELECT power(2, 3);
SELECT power(2::float8, 0.5);
SELECT sqrt(16);
-- differs in types, rows: roots, logarithms and statistics are doubles
SELECT sqrt(2.0);
SELECT sqrt(-1);
SELECT cbrt(27);
SELECT exp(1);
SELECT ln(1);
SELECT ln(0);
SELECT ln(-1);
SELECT log(100);
SELECT log10(1000);
SELECT pi();
SELECT degrees(pi());
SELECT radians(180);
SELECT sin(0);
SELECT atan2(1, 1);
SELECT sind(30);
SELECT cosd(60);
SELECT gcd(12, 18);
SELECT lcm(4, 6);
SELECT factorial(5);
SELECT trim_scale(1.500);

SELECT 5 & 3;
SELECT 5 | 3;
SELECT 5 # 3;
SELECT ~5;
SELECT 1 << 4;
SELECT 256 >> 2;
SELECT random() < 1;

SELECT width_bucket(5.35, 0.024, 10.06, 5);
SELECT width_bucket(-1, 0, 10, 5);
SELECT width_bucket(10, 0, 10, 5);
SELECT width_bucket(3, 10, 0, 5);
SELECT width_bucket(NULL::int, 0, 10, 5);
SELECT width_bucket(1, 0, 10, 0);
SELECT width_bucket(5, ARRAY[1, 4, 9]);

SELECT greatest(1, NULL, 3);
SELECT least(1, NULL, 3);
SELECT greatest(NULL::int, NULL);
SELECT greatest('a', 'b');
SELECT least(1.5, 2.5);
SELECT coalesce(NULL, 2);
SELECT nullif(1, 1);
SELECT nullif(2, 1);
SELECT num_nulls(1, NULL, NULL);
SELECT num_nonnulls(1, NULL);

SELECT true::int;
SELECT 1::boolean;
SELECT 'yes'::boolean;
SELECT 'off'::boolean;
SELECT ' t '::boolean;
SELECT 'maybe'::boolean;
SELECT lower('ON')::boolean;
SELECT true::text;
SELECT NULL::boolean IS UNKNOWN;
SELECT NULL IS NOT TRUE;
SELECT true AND NULL;
SELECT false AND NULL;
SELECT true;

SELECT 1.0::float8::text;
SELECT 1.5::float8::text;
SELECT 'Infinity'::float8::text;
SELECT 1.5::numeric::text;
SELECT 100::numeric::text;
SELECT 1.50::text;
SELECT 12::text;

SELECT pg_typeof(1)::text;
SELECT pg_typeof(1.5)::text;
SELECT pg_typeof(now())::text;
SELECT pg_typeof('a'::text)::text;
SELECT pg_typeof(ARRAY[1])::text;
SELECT pg_typeof('{}'::jsonb)::text;
SELECT pg_typeof(1::float8)::text;
-- differs in types: regtype and void are sent as text
SELECT pg_typeof(1);
-- differs in types: regtype and void are sent as text
SELECT pg_sleep(0.01);
