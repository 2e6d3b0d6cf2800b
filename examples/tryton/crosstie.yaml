# Tryton's parties, with their email, phone and address, kept in step with one flat SQLite table.
# Make that with: sqlite3 local.db < schema.sql
#
# In Tryton, activate the module party, and give a user an application of the type "REST API". TRYTON_KEY is its
# key. TRYTON_URL is the server with the name of its database, such as https://erp.example/erp.
# docs/guides/tryton.md explains each part of this file.

domains:
  parties:
    fields: {name: text, email: text, phone: text, street: text, postal_code: text, city: text}
    match:
      - [email]
    sources:
      tryton: {channel: changed}
      local: {channel: changed}

connections:
  tryton:
    http:
      base_url: "${TRYTON_URL}/rest/model"
      auth: {bearer: "${TRYTON_KEY}"}
      # This is {"active_test":false} in base64. Without it, Tryton leaves out what is archived.
      headers: {X-Tryton-Context: eyJhY3RpdmVfdGVzdCI6ZmFsc2V9}
      # Tryton answers for a deleted row with this web page.
      gone: "body.contains('The requested URL was not found on the server')"
  local:
    sql: {url: "sqlite:local.db"}

flows:
  tryton-parties:
    every: 1m
    domain: parties
    with:
      connection: tryton
      # Each f names a field, s is the size of a page, and o is [["id","ASC"]] in base64.
      get: "/party.party?s=500&o=W1siaWQiLCJBU0MiXV0=&f=name&f=active&f=create_date&f=write_date\
        &f=contact_mechanisms.type&f=contact_mechanisms.value&f=contact_mechanisms.active\
        &f=contact_mechanisms.create_date&f=contact_mechanisms.write_date\
        &f=addresses.street&f=addresses.postal_code&f=addresses.city&f=addresses.active\
        &f=addresses.create_date&f=addresses.write_date"
      page: {offset: p}
      reread: "GET /party.party/{id}?f=name&f=active\
        &f=contact_mechanisms.type&f=contact_mechanisms.value&f=contact_mechanisms.active\
        &f=addresses.street&f=addresses.postal_code&f=addresses.city&f=addresses.active"
      # A party has changed when it, or one of its contact mechanisms or addresses, was last created or written.
      since:
        field: >-
          time.latest(([item] + contact_mechanisms + addresses)
            .map(row, time.fromParts(row.write_date != null ? row.write_date : row.create_date)))
        param: d
        format: "%Y-%m-%d %H:%M:%S"
        send: >-
          base64.encodeUrl(json.encode(['OR'] + ['', 'contact_mechanisms.', 'addresses.']
            .map(row, ['OR', [row + 'create_date', '>=', since], [row + 'write_date', '>=', since]])))
        overlap: 60s
      # A row that is deleted leaves no time behind, so only a complete read shows that.
      reconcile_every: 1h
      missing: delete
      create: POST /party.party
      update: PUT /party.party/{id}
      partial_updates: true
      # A party that an invoice names cannot be deleted, so the flow archives instead.
      deleted: "active in [false, 0]"
      deactivate: {active: false}
      reactivate: {active: true}
    fields:
      name: name
      email:
        field: value
        rows:
          at: contact_mechanisms
          where: {type: email, active: true}
          parent: party
          touches_parent: true
          create: POST /party.contact_mechanism
          update: PUT /party.contact_mechanism/{id}
          delete: DELETE /party.contact_mechanism/{id}
      phone:
        field: value
        rows:
          at: contact_mechanisms
          where: {type: phone, active: true}
          parent: party
          touches_parent: true
          create: POST /party.contact_mechanism
          update: PUT /party.contact_mechanism/{id}
          delete: DELETE /party.contact_mechanism/{id}
      street:
        rows: &address
          at: addresses
          where: {active: true}
          parent: party
          touches_parent: true
          create: POST /party.address
          update: PUT /party.address/{id}
          delete: DELETE /party.address/{id}
      postal_code: {rows: *address}
      city: {rows: *address}

  local-parties:
    every: 1m
    domain: parties
    with:
      connection: local
      table: party
      key_field: hub_key
      missing: delete
      deleted: archived
      deactivate: {archived: 1}
      reactivate: {archived: 0}
