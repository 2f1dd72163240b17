-- A dynamic table's time zone is part of its definition. A replacement keeps it, unless it names another.
CREATE TABLE t (ts timestamptz);
INSERT INTO t VALUES ('2026-03-01 20:00+00');
--| INSERT 1
SET TIME ZONE 'Asia/Tokyo';
CREATE DYNAMIC TABLE days AS SELECT ts::date AS day FROM t;
SHOW CREATE TABLE days;
--| sql
--| CREATE DYNAMIC TABLE public.days (day) REFRESH_MODE = AUTO VCLUSTER = 'default' TIME_ZONE = 'Asia/Tokyo' AS SELECT ts::date AS day FROM t
RESET TIME ZONE;
CREATE OR REPLACE DYNAMIC TABLE days AS SELECT ts::date AS day FROM t;
--| NOTICE: the time zone stays Asia/Tokyo, which is not this session's. TIME_ZONE = '...' changes it
SELECT * FROM days;
--| day
--| 2026-03-02
CREATE OR REPLACE DYNAMIC TABLE days AS SELECT ts::date AS day, extract(hour FROM ts)::int AS hour FROM t;
--| NOTICE: the time zone stays Asia/Tokyo, which is not this session's. TIME_ZONE = '...' changes it
SELECT * FROM days;
--| day | hour
--| 2026-03-02 | 5
CREATE OR REPLACE DYNAMIC TABLE days TIME_ZONE = 'UTC' AS SELECT ts::date AS day, extract(hour FROM ts)::int AS hour FROM t;
SELECT * FROM days;
--| day | hour
--| 2026-03-01 | 20
SHOW CREATE TABLE days;
--| sql
--| CREATE DYNAMIC TABLE public.days (day, hour) REFRESH_MODE = AUTO VCLUSTER = 'default' TIME_ZONE = 'UTC' AS SELECT ts::date AS day, extract(hour FROM ts)::int AS hour FROM t
ALTER DYNAMIC TABLE days SET TIME_ZONE = 'Asia/Tokyo';
--| ERROR 0A000: changing a dynamic table's time zone with ALTER is not supported
--| HINT: Use CREATE OR REPLACE with TIME_ZONE, which computes its rows again.
CREATE DYNAMIC TABLE nowhere TIME_ZONE = 'BST' AS FROM t;
--| ERROR 22023 at "TIME_ZONE": TIME_ZONE must be a name such as 'Asia/Kolkata', or hours east of Greenwich such as '5.5'
CREATE DYNAMIC TABLE nowhere TIME_ZONE = '+05:30' AS FROM t;
--| ERROR 22023 at "TIME_ZONE": TIME_ZONE must be a name such as 'Asia/Kolkata', or hours east of Greenwich such as '5.5'

-- A fixed offset is shown in a form that reads back as the same zone.
SET TIME ZONE INTERVAL '+05:30';
CREATE DYNAMIC TABLE east AS SELECT ts::timestamp AS local FROM t;
CREATE OR REPLACE DYNAMIC TABLE days AS SELECT ts::date AS day FROM t;
--| NOTICE: the time zone stays UTC, which is not this session's. TIME_ZONE = '...' changes it
CREATE DYNAMIC TABLE west REFRESH START WITH '2026-01-01' TIME_ZONE = '-8' AS SELECT ts::timestamp AS local FROM t;
RESET TIME ZONE;
CREATE DYNAMIC TABLE again TIME_ZONE = '<+05:30>-05:30' AS SELECT ts::timestamp AS local FROM t;
SELECT name, time_zone FROM sys.dynamic_tables ORDER BY name;
--| name | time_zone
--| again | <+05:30>-05:30
--| days | UTC
--| east | <+05:30>-05:30
--| west | <-08>+08
SELECT * FROM days, east, again, west;
--| day | local | local | local
--| 2026-03-01 | 2026-03-02 01:30:00 | 2026-03-02 01:30:00 | 2026-03-01 12:00:00

-- So is a task's.
CREATE TABLE log (day date);
SET TIME ZONE 'Asia/Tokyo';
CREATE TASK daily SCHEDULE = '1 day' AS INSERT INTO log SELECT ts::date FROM t;
RESET TIME ZONE;
CREATE OR REPLACE TASK daily SCHEDULE = '1 day' AS INSERT INTO log SELECT ts::date FROM t;
--| NOTICE: the time zone stays Asia/Tokyo, which is not this session's. TIME_ZONE = '...' changes it
SELECT statement FROM sys.definitions WHERE name = 'daily';
--| statement
--| CREATE TASK public.daily SCHEDULE = '1 day' VCLUSTER = 'default' TIME_ZONE = 'Asia/Tokyo' AS INSERT INTO log SELECT ts::date FROM t
EXECUTE TASK daily;
--| NOTICE: the task ran: INSERT 0 1
ALTER TASK daily SET TIME_ZONE = 'America/Lima';
EXECUTE TASK daily;
--| NOTICE: the task ran: INSERT 0 1
SELECT day, time_zone FROM log, sys.tasks ORDER BY day;
--| day | time_zone
--| 2026-03-01 | America/Lima
--| 2026-03-02 | America/Lima
CREATE TASK guarded SCHEDULE = '1 day' WHEN 1 = 1 TIME_ZONE = 'Europe/Oslo' AS SELECT 1;
SELECT condition, time_zone FROM sys.tasks WHERE name = 'guarded';
--| condition | time_zone
--| 1 = 1 | Europe/Oslo
