-- A bucket announces new files on a queue, a pipe loads them, and a dynamic table cleans the rows.
-- psql -v endpoint="'https://s3.amazonaws.com'" -v key_id="'...'" -v secret="'...'" \
--      -v location="'s3://bucket/readings/'" -v queue="'readings'" -f files-to-clean-table.sql
CREATE SCHEMA sensors;
CREATE STORAGE CONNECTION sensor_store TYPE S3 ENDPOINT = :endpoint ACCESS_KEY_ID = :key_id SECRET_ACCESS_KEY = :secret;
CREATE EXTERNAL VOLUME sensors.inbox LOCATION :location USING CONNECTION sensor_store RECURSIVE = true;

CREATE TABLE sensors.raw (device text, celsius text, taken_at timestamp);

CREATE PIPE sensors.loader INGEST_MODE = 'EVENT_NOTIFICATION' AWS_SQS_QUEUE = :queue AS
COPY INTO sensors.raw FROM VOLUME sensors.inbox USING CSV;

CREATE DYNAMIC TABLE sensors.clean TARGET_LAG = '1 second' AS
SELECT DISTINCT lower(trim(device)) AS device, try_cast(celsius AS double precision) AS celsius, taken_at
FROM sensors.raw
WHERE try_cast(celsius AS double precision) BETWEEN -90 AND 60;
