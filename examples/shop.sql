-- An application's tables, for postgres-to-totals.sql. This file is for PostgreSQL, not for Penstock.
CREATE TABLE customers (id int PRIMARY KEY, name text NOT NULL);
CREATE TABLE orders (id serial PRIMARY KEY, customer_id int NOT NULL REFERENCES customers, amount numeric(10,2) NOT NULL);

INSERT INTO customers VALUES (1, 'acme'), (2, 'globex');
INSERT INTO orders (customer_id, amount) VALUES (1, 20), (1, 5.50), (2, 12);
