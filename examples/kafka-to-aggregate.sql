-- A Kafka topic feeds a table, and a dynamic table keeps counts for each minute.
-- psql -v brokers="'127.0.0.1:9092'" -f kafka-to-aggregate.sql
CREATE SCHEMA clicks;
CREATE STORAGE CONNECTION click_brokers TYPE KAFKA BOOTSTRAP_SERVERS = [:brokers];

CREATE TABLE clicks.events (user_id bigint, event_type text, ts timestamp);

CREATE PIPE clicks.loader AS
COPY INTO clicks.events FROM READ_KAFKA(CONNECTION => 'click_brokers', TOPIC => 'clicks') USING JSON;

CREATE DYNAMIC TABLE clicks.per_minute TARGET_LAG = '1 second' AS
SELECT date_trunc('minute', ts) AS minute, event_type, count(*) AS events, count(DISTINCT user_id) AS users
FROM clicks.events
GROUP BY 1, 2;
