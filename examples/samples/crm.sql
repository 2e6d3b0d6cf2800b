CREATE TABLE companies (id INTEGER PRIMARY KEY AUTOINCREMENT, name TEXT NOT NULL UNIQUE, city TEXT);
CREATE TABLE contacts (
    id INTEGER PRIMARY KEY AUTOINCREMENT, email TEXT, full_name TEXT, phone TEXT,
    company_id INTEGER NOT NULL REFERENCES companies
);
CREATE TABLE notes (id INTEGER PRIMARY KEY AUTOINCREMENT, body TEXT);
INSERT INTO companies VALUES (1, 'Harbour Bakery', 'Bergen'), (2, 'Hilltop Dairy', 'Cork');
INSERT INTO contacts VALUES
    (1, 'ana@harbour.example', 'Ana Lima', '555-0101', 1),
    (2, 'bo@hilltop.example', 'Bo Berg', '555-0102', 2),
    (3, 'cy@hilltop.example', 'Cy Doyle', '555-0103', 2);
