# A wholesaler's CRM, ERP and shop, with the faults that real ones have. `crosstie demo` shows it in the console.
# To run it here, do this for monday.sql, then for tuesday.sql:
#
#   (for s in chamber crm erp shop; do echo "ATTACH '$s.db' AS $s;"; done; cat monday.sql) | sqlite3
#   crosstie apply companies.yaml --repo companies; crosstie sync --repo companies
#   crosstie apply; crosstie sync
domains:
  accounts:
    fields:
      name: {type: text, required: true}
      vat_no: text
      city: text
      credit_limit: decimal
      iban: {type: text, masked: true}
    match:
      - [vat_no]
    rankings:
      name: [register, erp, crm]
    tags:
      key_account: 'credit_limit != null && credit_limit >= 50000.0'
    sources:
      crm:
        channel: changed
        approval: {update: '_before.credit_limit != null && credit_limit != _before.credit_limit'}
      erp: {channel: changed}
  contacts:
    fields:
      name: text
      email: text
      phone: text
      account: {type: reference, to: accounts, enforce_outgoing: true}
    match:
      - [email]
    quality:
      - {require: 'email == null || email.contains("@")', message: The email address has no @}
    sources:
      crm: {channel: changed}
      erp: {channel: changed}
      shop: {channel: changed, creates: false}
      fair: {}
  ownership:
    relationship: {start: accounts, end: accounts}
    fields: {share: integer}
subscriptions:
  register:
    publisher: {repo: companies}
    entities:
      company: {into: accounts, map: {name: legal_name, vat_no: vat_no}}
    relationships:
      owns: {into: ownership, strategy: import_if_start_entity_subscribed}
connections:
  crm: {sql: {url: "sqlite:crm.db"}}
  erp: {sql: {url: "sqlite:erp.db"}}
  shop: {sql: {url: "sqlite:shop.db"}}
flows:
  crm-accounts:
    every: 1m
    domain: accounts
    with: {connection: crm, table: account, key_field: hub_key, missing: delete}
    fields: {name: name, vat_no: vat_no, city: city, credit_limit: credit_limit}
  crm-contacts:
    every: 1m
    domain: contacts
    with: {connection: crm, table: contact, key_field: hub_key, missing: delete}
    fields: {name: name, email: email, phone: phone, account: account_id}
  erp-accounts:
    every: 1m
    domain: accounts
    with: {connection: erp, table: customer, id: customer_no, key_field: hub_key, missing: delete}
    fields: {name: title, vat_no: vat_no, city: town, credit_limit: credit, iban: iban}
  erp-contacts:
    every: 1m
    domain: contacts
    with: {connection: erp, table: person, id: person_no, key_field: hub_key, missing: delete}
    fields: {name: label, email: mail, phone: tel, account: customer_no}
  shop-contacts:
    every: 1m
    domain: contacts
    with: {connection: shop, table: shopper}
    fields: {email: login, phone: mobile}
  orders:
    every: 1m
    from: {connection: shop, table: purchase}
    to: {connection: erp, table: sales_order, id: order_no, key_field: shop_order}
    map: {total: total}
    cross_references:
      - {type: order, filter: not_exist_only}
      - {type: contacts, source_field: shopper_id, filter: exist_only_but_defer, destination_id_field: person_no}
