CREATE TABLE orders (id int, customer int, total numeric(10,2), placed date, note text);
INSERT INTO orders VALUES (1, 1, 10.50, '2024-01-15', 'first'), (2, 1, 20.00, '2024-02-01', NULL), (3, 2, 5.25, '2024-02-20', 'Gift'), (4, NULL, NULL, NULL, '');
SELECT * FROM orders ORDER BY id;
