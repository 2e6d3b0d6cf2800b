-- AUTOINCREMENT, so that a new row never takes the ID of a deleted one.
CREATE TABLE item (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    sku TEXT NOT NULL,
    name TEXT,
    hub_key TEXT UNIQUE
);

CREATE TABLE sale (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    code TEXT,
    state TEXT,
    hub_key TEXT UNIQUE
);

CREATE TABLE sale_line (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    sale_id INTEGER NOT NULL REFERENCES sale (id),
    item_id INTEGER NOT NULL REFERENCES item (id),
    quantity INTEGER NOT NULL
);
