-- A day's edits.

UPDATE erp.customer SET town = 'Amersfoort' WHERE customer_no = 501;
-- This one needs approval.
UPDATE crm.account SET credit_limit = 40000 WHERE id = 4;
-- These two cross.
UPDATE crm.contact SET phone = '555-0140' WHERE id = 4;
UPDATE erp.person SET tel = '555-0141' WHERE mail = 'desk@cedar.example';

INSERT INTO shop.purchase VALUES ('W-1004', 'u-17', 310);
