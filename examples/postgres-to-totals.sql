-- Mirrors the tables of shop.sql from PostgreSQL, keeps a total for each customer, and sends it back as public.spending.
-- psql -v host="'postgres'" -v port=5432 -v database="'shop'" -v password="'postgres'" -f postgres-to-totals.sql
CREATE STORAGE CONNECTION app TYPE POSTGRES HOST = :host PORT = :port DATABASE = :database USER = 'postgres' PASSWORD = :password;

CREATE PIPE app_in AS
COPY INTO SCHEMA app FROM READ_POSTGRES(CONNECTION => 'app', TABLES => 'public.customers, public.orders');

CREATE DYNAMIC TABLE app.spending TARGET_LAG = '1 second' AS
SELECT c.name, count(*) AS orders, sum(o.amount) AS total
FROM app.orders o JOIN app.customers c ON c.id = o.customer_id GROUP BY c.name;

CREATE SINK app.spending_out FROM app.spending INTO POSTGRES (CONNECTION => 'app', TABLE => 'public.spending');
