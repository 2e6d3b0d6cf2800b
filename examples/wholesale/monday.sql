-- Four systems, as they are before the first sync.

CREATE TABLE chamber.company (id TEXT PRIMARY KEY, legal_name TEXT, vat_no TEXT);
CREATE TABLE chamber.holding (id TEXT PRIMARY KEY, owner TEXT, owned TEXT, share INTEGER);
INSERT INTO chamber.company VALUES
  ('K1', 'Alder Foods B.V.', 'NL8101'), ('K2', 'Alder Bakeries B.V.', 'NL8102'), ('K3', 'Juniper Hotels N.V.', 'NL8110');
INSERT INTO chamber.holding VALUES ('H1', 'K1', 'K2', 100), ('H2', 'K3', 'K1', 25);

CREATE TABLE crm.account (id INTEGER PRIMARY KEY AUTOINCREMENT, name, vat_no, city, credit_limit, hub_key);
CREATE TABLE crm.contact (id INTEGER PRIMARY KEY AUTOINCREMENT, name, email, phone, account_id INTEGER, hub_key);
INSERT INTO crm.account (id, name, vat_no, city, credit_limit) VALUES
  (1, 'Alder Foods', 'NL8101', 'Utrecht', NULL),
  (2, 'Birch Catering', 'DE2203', 'Bremen', 12000),
  (3, 'Cedar Delicatessen', 'FR4404', 'Lille', NULL),
  (4, 'Elm Street Grocers', 'IE5505', 'Cork', 8000),
  (5, 'Hazel Organic Markets and Farm Shops Cooperative', 'BE6606', 'Ghent', 20000),
  -- Entered twice.
  (6, 'Birch Catering GmbH', 'DE2203', 'Bremerhaven', 12000),
  -- The ERP takes no customer without a VAT number.
  (7, 'Linden Canteens', NULL, 'Graz', 5000),
  (8, 'Maple Fine Wines', 'PT7708', 'Porto', 'ten thousand'),
  (9, NULL, 'ES9909', 'Bilbao', NULL),
  -- The ERP has it too, under the right number, so no rule can match the two.
  (10, 'Rowan Restaurants', 'DK3211', 'Aarhus', NULL);
INSERT INTO crm.contact (id, name, email, phone, account_id) VALUES
  (1, 'Alder purchasing', 'purchasing@alder.example', '555-0101', 1),
  (2, 'Alder accounts payable', 'invoices@alder.example', '555-0102', 1),
  (3, 'Birch kitchen', 'kitchen@birch.example', '555-0103', 2),
  (4, 'Cedar front desk', 'desk@cedar.example', '555-0104', 3),
  (5, 'Elm Street orders', 'orders@elm.example', '555-0105', 4),
  (6, 'Birch events team', 'events@birch.example', '555-0106', 6),
  (7, 'Linden head office', 'office@linden.example', '555-0107', 7),
  (8, 'Hazel goods inward', 'goods.hazel.example', '555-0108', 5),
  (9, 'Rowan reservations', 'tables@rowan.example', '555-0109', 10);

CREATE TABLE erp.customer (
  customer_no INTEGER PRIMARY KEY AUTOINCREMENT, title, vat_no NOT NULL, town, credit, iban, hub_key
);
CREATE TABLE erp.person (
  person_no INTEGER PRIMARY KEY AUTOINCREMENT, label, mail, tel, customer_no INTEGER NOT NULL REFERENCES customer, hub_key
);
CREATE TABLE erp.sales_order (order_no INTEGER PRIMARY KEY AUTOINCREMENT, person_no INTEGER REFERENCES person, total, shop_order);
-- It cuts long names short.
CREATE TRIGGER erp.short_titles AFTER INSERT ON customer BEGIN
  UPDATE customer SET title = substr(title, 1, 32) WHERE customer_no = new.customer_no;
END;
INSERT INTO erp.customer (customer_no, title, vat_no, town, credit, iban) VALUES
  (501, 'ALDER FOODS', 'NL8101', 'Utrecht', 75000, 'NL00 TEST 0000 0001 01'),
  (502, 'Cedar Delicatessen SARL', 'FR4404', 'Lille', 15000, 'FR00 TEST 0000 0004 04'),
  (503, 'Rowan Restaurants ApS', 'DK3121', 'Aarhus', 60000, 'DK00 TEST 0000 0031 21'),
  (504, 'Spruce Ship Supplies', 'NO1212', 'Bergen', 30000, NULL),
  (505, 'Willow Tea Rooms', 'GB1313', 'York', 4000, NULL);
INSERT INTO erp.person (person_no, label, mail, tel, customer_no) VALUES
  (9001, 'Alder purchasing', 'purchasing@alder.example', NULL, 501),
  (9002, 'Rowan accounts', 'accounts@rowan.example', '555-0111', 503),
  (9003, 'Spruce stores', 'stores@spruce.example', '555-0112', 504),
  (9004, 'Willow tea buyer', 'tea@willow.example', '555-0113', 505);

CREATE TABLE shop.shopper (id TEXT PRIMARY KEY, login, mobile);
CREATE TABLE shop.purchase (id TEXT PRIMARY KEY, shopper_id, total);
INSERT INTO shop.shopper VALUES
  ('u-17', 'purchasing@alder.example', NULL), ('u-23', 'orders@elm.example', NULL), ('u-31', 'events@birch.example', NULL);
INSERT INTO shop.purchase VALUES ('W-1001', 'u-17', 1280.5), ('W-1002', 'u-23', 96), ('W-1003', 'u-31', 455.2);
