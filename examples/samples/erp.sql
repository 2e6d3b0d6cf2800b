CREATE TABLE Company (CompanyNo INTEGER PRIMARY KEY AUTOINCREMENT, Name TEXT NOT NULL, City TEXT, CreditLimit NUMERIC);
CREATE TABLE Contact (
    ContactNo INTEGER PRIMARY KEY AUTOINCREMENT, Mail TEXT, Name TEXT, Tel TEXT,
    CompanyNo INTEGER NOT NULL REFERENCES Company
);
INSERT INTO Company VALUES (501, 'Hilltop Dairy', 'Cork', 5000), (502, 'Cedar Works', 'Graz', 800);
INSERT INTO Contact VALUES
    (901, 'bo@hilltop.example', 'Bo Berg', '555-0177', 501),
    (902, 'di@cedar.example', 'Di Huber', '555-0104', 502);
