// The objects under test.
//
//   topic, folder, bucket --pipes--> events --> by_source, by_slot --> totals (the diamond), and latest
//   a client's transactions --> accounts --stream, MERGE task--> replica
//
// `exposure` joins the two halves. `events` and `replica` are published to the bucket as Iceberg.

export const SLOTS = 200;
export const OPENING_BALANCE = 1000;
export const ICEBERG_TABLES = ['events', 'replica'];

export const DYNAMIC_TABLES = {
  by_source: 'SELECT source, count(*) AS n, sum(amount) AS amount, max(seq) AS newest FROM events GROUP BY source',
  by_slot: `SELECT slot, count(*) AS n, sum(amount) AS amount, count(DISTINCT amount % 10) AS kinds, min(seq) AS oldest
    FROM events GROUP BY slot`,
  totals: `SELECT a.n AS left_rows, b.n AS right_rows, a.amount AS left_amount, b.amount AS right_amount, newest
    FROM (SELECT sum(n) AS n, sum(amount) AS amount, max(newest) FILTER (source = 'topic') AS newest FROM by_source) a,
      (SELECT sum(n) AS n, sum(amount) AS amount FROM by_slot) b`,
  latest: 'SELECT * FROM events QUALIFY row_number() OVER (PARTITION BY source, slot ORDER BY seq DESC) = 1',
  exposure: `SELECT id, balance, n FROM accounts LEFT JOIN by_slot ON slot = id % ${SLOTS}`,
};

const published = (name, seconds) =>
  `LOCATION '@lake/${name}' PROPERTIES ('publish_interval' = '${seconds} seconds', 'snapshots_kept' = '10')`;

export async function createPipeline(db, { brokerAddresses, bucketConnection, folderUrl }) {
  await db.query(`
    CREATE STORAGE CONNECTION broker TYPE KAFKA BOOTSTRAP_SERVERS = ['${brokerAddresses.join("', '")}'];
    CREATE STORAGE CONNECTION store ${bucketConnection};
    CREATE EXTERNAL VOLUME folder LOCATION '${folderUrl}';
    CREATE EXTERNAL VOLUME bucket LOCATION 's3://lake/inbox/' USING CONNECTION store;
    CREATE EXTERNAL VOLUME lake LOCATION 's3://lake/tables/' USING CONNECTION store;

    CREATE TABLE events (source text, seq bigint, slot int, amount int, note text)
      USING ICEBERG ${published('events', 5)};
    CREATE PIPE topic BATCH_INTERVAL_IN_SECONDS = '0.5' AS COPY INTO events
      FROM READ_KAFKA(CONNECTION => 'broker', TOPIC => 'events', GROUP_ID => 'soak') USING JSON;
    CREATE PIPE folder BATCH_INTERVAL_IN_SECONDS = '1' DEDUPE_LOOKBACK_PERIOD = 0 AS COPY INTO events
      FROM VOLUME folder USING CSV ON_ERROR = CONTINUE;
    CREATE PIPE bucket INGEST_MODE = 'LIST_PURGE' BATCH_INTERVAL_IN_SECONDS = '1' DEDUPE_LOOKBACK_PERIOD = 0
      AS COPY INTO events FROM VOLUME bucket USING JSON;

    CREATE TABLE accounts (id bigint PRIMARY KEY, balance bigint, turn bigint);
    INSERT INTO accounts SELECT range, ${OPENING_BALANCE}, 0 FROM range(${SLOTS});
    CREATE TABLE replica (id bigint, balance bigint, turn bigint)
      USING ICEBERG PARTITIONED BY (bucket(2, id)) ${published('replica', 3)};
    INSERT INTO replica SELECT * FROM accounts`);
  await db.query(`
    CREATE TABLE STREAM changes ON TABLE accounts;
    CREATE TASK sync WHEN SYSTEM$STREAM_HAS_DATA('changes') AS
    MERGE INTO replica r USING (SELECT * FROM changes WHERE __change_type <> 'UPDATE_BEFORE') c ON r.id = c.id
    WHEN MATCHED AND c.__change_type = 'DELETE' THEN DELETE
    WHEN MATCHED AND c.__change_type = 'UPDATE_AFTER' THEN UPDATE SET *
    WHEN NOT MATCHED AND c.__change_type = 'INSERT' THEN INSERT *`);
  for (const [name, query] of Object.entries(DYNAMIC_TABLES))
    await db.query(`CREATE DYNAMIC TABLE ${name} TARGET_LAG = '3 seconds' REFRESH_MODE = INCREMENTAL AS ${query}`);
}

export async function shortenRetention(db, seconds) {
  const days = (seconds / 86_400).toFixed(6);
  for (const table of ['events', 'accounts', 'replica', 'ods.accounts', 'ods.entries', 'ods.tape'])
    await db.query(
      `ALTER TABLE ${table} SET PROPERTIES ('data_retention_days' = '${days}', 'reject_retention_days' = '${days}')`,
    );
}
