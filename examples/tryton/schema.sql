-- AUTOINCREMENT, so that a new row never takes the ID of a deleted one.
CREATE TABLE party (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    name TEXT,
    email TEXT,
    phone TEXT,
    street TEXT,
    postal_code TEXT,
    city TEXT,
    archived INTEGER NOT NULL DEFAULT 0,
    hub_key TEXT UNIQUE
);
