CREATE TABLE orders (id int8 PRIMARY KEY, cents int8 NOT NULL);
CREATE TABLE invoices (order_id int8 NOT NULL, cents int8 NOT NULL);
CREATE TABLE commits (token text PRIMARY KEY);
