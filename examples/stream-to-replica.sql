-- Each commit to a table triggers a task that merges the changes into a replica.
-- psql -f stream-to-replica.sql
CREATE SCHEMA shop;
CREATE TABLE shop.orders (id bigint PRIMARY KEY, status text, amount numeric(10,2));
CREATE TABLE shop.replica AS SELECT * FROM shop.orders WITH NO DATA;

CREATE TABLE STREAM shop.order_changes ON TABLE shop.orders WITH PROPERTIES ('SHOW_INITIAL_ROWS' = 'TRUE');

CREATE TASK shop.sync WHEN SYSTEM$STREAM_HAS_DATA('shop.order_changes') AS
MERGE INTO shop.replica r
USING (SELECT * FROM shop.order_changes WHERE __change_type <> 'UPDATE_BEFORE') c ON r.id = c.id
WHEN MATCHED AND c.__change_type = 'DELETE' THEN DELETE
WHEN MATCHED THEN UPDATE SET *
WHEN NOT MATCHED AND c.__change_type <> 'DELETE' THEN INSERT *;
