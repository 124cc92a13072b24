-- A made-up tea shop.

CREATE TABLE products (
    id INTEGER PRIMARY KEY,
    name TEXT NOT NULL,
    origin TEXT NOT NULL,
    price INTEGER NOT NULL
);

CREATE TABLE orders (
    id INTEGER PRIMARY KEY,
    product_id INTEGER NOT NULL REFERENCES products (id),
    city TEXT NOT NULL,
    ordered_on DATE NOT NULL,
    amount INTEGER NOT NULL
);

INSERT INTO products VALUES
    (1, 'Sejak green', 'Korea', 24),
    (2, 'Roasted barley', 'Korea', 7),
    (3, 'First flush', 'India', 31),
    (4, 'Masala chai', 'India', 12),
    (5, 'Iron goddess', 'China', 19),
    (6, 'Rooibos', 'South Africa', 9);

INSERT INTO orders VALUES
    (1, 1, 'Seoul', '2026-10-02', 48),
    (2, 3, 'London', '2026-10-05', 93),
    (3, 2, 'Busan', '2026-10-09', 70),
    (4, 4, 'Toronto', '2026-10-14', 36),
    (5, 5, 'Seoul', '2026-10-21', 57),
    (6, 1, 'Busan', '2026-10-28', 72),
    (7, 6, 'London', '2026-11-03', 45),
    (8, 3, 'Toronto', '2026-11-08', 124),
    (9, 2, 'Seoul', '2026-11-12', 21),
    (10, 5, 'Busan', '2026-11-19', 95),
    (11, 4, 'London', '2026-11-26', 24),
    (12, 6, 'Seoul', '2026-12-01', 18),
    (13, 1, 'Toronto', '2026-12-07', 24),
    (14, 3, 'Busan', '2026-12-13', 62),
    (15, 4, 'Seoul', '2026-12-18', 60);
