-- The pipeline that `penstock serve --demo` keeps moving.
-- To run it yourself: psql -v folder="'file:///a/folder/under/a/volume/root'" -f demo.sql
CREATE SCHEMA IF NOT EXISTS demo;

CREATE TABLE IF NOT EXISTS demo.events (
  event_id   STRING,
  user_id    BIGINT,
  event_type STRING,
  page       STRING,
  amount     DECIMAL(10, 2),
  ts         TIMESTAMP
);

CREATE EXTERNAL VOLUME IF NOT EXISTS demo.inbox LOCATION :folder;

CREATE PIPE IF NOT EXISTS demo.load_events INGEST_MODE = 'LIST_PURGE' BATCH_INTERVAL_IN_SECONDS = '0.5'
AS COPY INTO demo.events FROM VOLUME demo.inbox USING JSON;

CREATE DYNAMIC TABLE IF NOT EXISTS demo.per_minute TARGET_LAG = '1 second' AS
SELECT date_trunc('minute', ts) AS minute, event_type,
       count(*) AS events, count(DISTINCT user_id) AS users, sum(amount) AS revenue
FROM demo.events
GROUP BY 1, 2;

CREATE DYNAMIC TABLE IF NOT EXISTS demo.totals TARGET_LAG = '1 second' AS
SELECT event_type, sum(events) AS events, sum(revenue) AS revenue
FROM demo.per_minute
GROUP BY event_type;

CREATE TABLE STREAM IF NOT EXISTS demo.totals_changes ON TABLE demo.totals;
