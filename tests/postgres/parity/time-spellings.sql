SELECT date '12/11/10', date '1/8/1999', date '08-Jan-99', date '1999-Jan-08', date '990108', date '1999.008', date 'J2451187';
SELECT date '99-01-08';
SELECT date '13/01/2024';
SELECT date '0000-01-01';
SELECT date 'January 8, 99 BC', date '2024-03-05 +02', date '2024-03-05 24:00';
SELECT '2026-12-30 06:41:00.000 +00:00'::timestamptz, '2026-12-30 06:41:00.000 -0800'::timestamptz;
SELECT timestamptz 'Tue, 05 Mar 2024 14:07:09 GMT', timestamptz 'Tue Mar 05 14:07:09 2024 PST', timestamptz '20240305T140709Z';
SELECT timestamptz '2024-07-02 09:00 BST', timestamptz '2024-07-02 09:00 GMT+2', timestamptz '2024-11-03 01:30 America/New_York';
SELECT timestamptz '2012-07-02 09:00 MSK', timestamptz '2024-07-02 09:00 MSK';
SELECT timestamptz '2024-07-02 09:00 Nowhere';
SELECT timestamp '0500-01-01 00:00:00 BC', timestamp '0500-01-01 00:00:00 BC'::text, date '0044-03-15 BC'::text;
SELECT to_json(timestamp '0500-01-01 00:00:00 BC'), to_json(date '0044-03-15 BC');
SELECT timestamp '2024-03-05 2:07 PM', timestamp '2024-03-05 12:00 am', timestamp '2024-12-31 23:59:60';
SELECT timestamp '2024-03-05 14:07:09.9999999', time '18:10:33.9999999', time '040506', time '4:05 pm', time 'allballs';
SELECT timetz '04:05 PST', timetz '04:05:06+5', timetz '040506-0830';
SELECT timestamp 'today 10:00' = current_date + time '10:00', current_date > 'Yesterday';
SELECT date '2010-12-11' = '12/11/10', date '2010-12-11' - '12/10/10', '12/12/10' - date '2010-12-11';
SELECT date '2024-03-05' IN ('March 5, 2024', '1/1/1'), time '14:00' = '2:00 PM', interval '49 hours' = '01:00:00 2 days';
SELECT coalesce(NULL::date, '12/11/10'), '{12/11/10,"Jan 8 1999"}'::date[], date('12/11/10');
SELECT * FROM generate_series('12/11/10'::timestamp, '12/13/10', '1 d') AS days(day);

SELECT interval '01:00:00 2 days', interval '1.5 months', interval '1.5 years', interval '0.5 weeks', interval '90';
SELECT interval '@ 1 year 2 mons -3 days 04:05:06 ago', interval '-1-2 +3 -4:05:06', interval '1h30m', interval '1:30.5';
SELECT interval 'P1.5Y2M3W', interval 'P0001-02-03T04:05:06', interval 'PT-1.5S';
SELECT interval '1 day 2 days';
SELECT (interval '14 months 3 days')::interval year, CAST(interval '1 day 02:03:04.56' AS interval hour to minute);
SELECT interval '1-2' year to month, interval '1 2' day to hour, interval '1:2' minute to second, interval '1.5' second;
SELECT interval '1.5' day, '3'::interval hour, interval '1.256' second(2), interval(1) '1.25 s';
SELECT '2024-03-05 14:07:09.5678'::timestamptz(3), timestamp(1) '1999-03-05 14:07:09.25', '1999-03-05 14:07:09.5'::timestamp(0);
SELECT time(0) '23:59:59.5', timetz '10:00:00.55+02'::timetz(1), timestamp(2) with time zone '2024-03-05 14:07:09.567+02';
SELECT localtimestamp(0) = localtimestamp::timestamp(0), current_timestamp(3) = now()::timestamptz(3);

CREATE TABLE written (id int, v text);
INSERT INTO written VALUES (1, '2024-03-05'), (2, '12/11/10'), (3, 'March 5, 2024 2:07 PM'), (4, '2026-12-30 06:41:00.000 +00:00'),
  (5, '2024-07-02 09:00:00 BST'), (6, '0500-01-01 00:00:00 BC'), (7, 'Infinity'), (8, NULL), (9, '05-Mar-24'),
  (10, '2024-03-05T14:07:09.1234567Z'), (11, 'Tue, 05 Mar 2024 14:07:09 GMT'), (12, '20240305T140709-0800'),
  (13, '2024-11-03 01:30 America/New_York');
SELECT v::date, v::timestamp, v::timestamptz, v::timestamptz(2) FROM written ORDER BY id;
SELECT v::date AS day, count(*) FROM written GROUP BY v::date ORDER BY 1;
SELECT (v || 'x')::date FROM written WHERE id = 2;
-- differs in error: text that is not a constant is refused as a whole, and not for one field
SELECT replace(v, '2024', '99')::date FROM written WHERE id = 1;
SELECT v::interval FROM (VALUES ('3 days'), ('1.5 hours'), ('1 year 2 mons -3 days +04:05:06.5'), ('P1Y2M3DT4H5M6.5S'), ('PT90M'),
  ('90'), ('1-2'), ('3 04:05'), ('1h30m'), ('@ 2 weeks ago'), ('1.2 months'), ('01:00:00 2 days'), (NULL)) AS t(v);
SELECT v::time, v::timetz FROM (VALUES ('14:07:09'), ('2:07 pm'), ('140709+0530'), ('24:00'), ('09:00 EST')) AS t(v);

CREATE TABLE stored (d date, t timestamptz, i interval, s timestamp(0));
INSERT INTO stored VALUES ('12/11/10', '2026-12-30 06:41:00.000 +00:00', '01:00:00 2 days', '1999-12-31 23:59:58.5');
INSERT INTO stored (d) VALUES ('99-01-08');
SELECT * FROM stored;
UPDATE stored SET d = 'Jan 8, 1999', t = '0044-03-15 12:00 BC', i = 'P1W' WHERE d = '12/11/2010' RETURNING *;

SELECT v::timestamptz, v::timestamp, v::date FROM (VALUES ('2024-03-05 23:59:59.999999501 -0800'), ('2024-03-05T14:07:09.123456499Z'),
  ('2024-03-05 14:07:09 UTC'), ('2024-03-05T14:07'), ('2024-03-05T14:07:09.1234565+0530')) AS t(v);
SELECT d FROM stored UNION ALL SELECT '12/11/10' ORDER BY 1;
SELECT * FROM (VALUES ('12/11/10', 'a1'), (date '2024-01-01', '2')) AS v(d, t);
