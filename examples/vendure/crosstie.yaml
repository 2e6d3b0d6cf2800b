# Vendure's orders and their lines, kept in step with SQLite tables. Make those with: sqlite3 local.db < schema.sql
# A sale that is entered in the tables becomes a draft order, and the lines of a draft can be edited on either side.
#
# In Vendure, add "api-key" to authOptions.tokenMethod, and create an API key whose role may read the catalogue and
# manage orders. VENDURE_KEY is that key, and VENDURE_URL is the server, such as https://shop.example.
# docs/guides/vendure.md explains each part of this file.

domains:
  variants:
    fields: {sku: text, name: text}
    match:
      - [sku]
    sources:
      vendure: {}
      local: {channel: changed}
  orders:
    fields:
      code: text
      state: text
      lines:
        type: group
        list: true
        key: [variant]
        fields: {variant: {type: reference, to: variants}, quantity: integer}
    sources:
      vendure: {channel: changed}
      local: {channel: changed, ignore: [code, state]}

connections:
  vendure:
    http:
      base_url: "${VENDURE_URL}"
      auth: {header: {name: vendure-api-key, value: "${VENDURE_KEY}"}}
      # GraphQL reports a failure with the status 200.
      error: $.errors[*].message
  local:
    sql: {url: "sqlite:local.db"}

flows:
  vendure-variants:
    every: 5m
    domain: variants
    with:
      connection: vendure
      post: /admin-api
      body:
        query: >-
          query ($skip: Int) {
            productVariants(options: {take: 100, skip: $skip, sort: {id: ASC}}) { totalItems items { id sku name } }
          }
        variables: {skip: "{page}"}
      items: $.data.productVariants.items
      total: $.data.productVariants.totalItems
      page: {offset: skip}

  vendure-orders:
    every: 1m
    domain: orders
    with:
      connection: vendure
      # An active order is still a customer's cart, and is left out. Removing a line from a draft does not change its
      # updatedAt, so every draft is read each time.
      post: /admin-api
      body:
        query: >-
          query ($since: DateTime, $skip: Int) {
            orders(options: {
              filter: {active: {eq: false}, _and: [{_or: [{updatedAt: {after: $since}}, {state: {eq: "Draft"}}]}]},
              take: 100, skip: $skip, sort: {id: ASC}
            }) { totalItems items { id code state updatedAt lines { id quantity productVariant { id } } } }
          }
        variables: {since: "{since}", skip: "{page}"}
      items: $.data.orders.items
      total: $.data.orders.totalItems
      page: {offset: skip}
      since: {field: updatedAt, start: "1970-01-01T00:00:00Z", overlap: 60s}
      reconcile_every: 1h
      missing: delete
      reread:
        call: POST /admin-api
        body:
          query: "query ($id: ID!) { order(id: $id) { id code state lines { id quantity productVariant { id } } } }"
          variables: {id: "{id}"}
        answer: $.data.order
      create:
        call: POST /admin-api
        body: {query: "mutation { createDraftOrder { id } }"}
        answer: $.data.createDraftOrder
      delete:
        call: POST /admin-api
        body:
          query: "mutation ($id: ID!) { deleteDraftOrder(orderId: $id) { message } }"
          variables: {id: "{id}"}
        error: $.data.deleteDraftOrder.message
    fields:
      code: {in: code}
      state: {in: state}
      lines:
        fields: {variant: productVariant.id, quantity: quantity}
        rows:
          at: lines
          touches_parent: true
          deleted_with_parent: true
          create:
            call: POST /admin-api
            body:
              query: >-
                mutation ($order: ID!, $line: AddItemToDraftOrderInput!) {
                  result: addItemToDraftOrder(orderId: $order, input: $line) { ... on ErrorResult { message } }
                }
              variables: {order: "{parent}", line: {productVariantId: "{productVariant.id}", quantity: "{quantity}"}}
            error: $.data.result.message
          update:
            call: POST /admin-api
            body:
              query: >-
                mutation ($order: ID!, $line: AdjustDraftOrderLineInput!) {
                  result: adjustDraftOrderLine(orderId: $order, input: $line) { ... on ErrorResult { message } }
                }
              variables: {order: "{parent}", line: {orderLineId: "{id}", quantity: "{quantity}"}}
            error: $.data.result.message
          delete:
            call: POST /admin-api
            body:
              query: >-
                mutation ($order: ID!, $line: ID!) {
                  result: removeDraftOrderLine(orderId: $order, orderLineId: $line) { ... on ErrorResult { message } }
                }
              variables: {order: "{parent}", line: "{id}"}
            error: $.data.result.message

  local-items:
    every: 5m
    domain: variants
    with: {connection: local, table: item, key_field: hub_key}

  local-sales:
    every: 1m
    domain: orders
    with: {connection: local, table: sale, key_field: hub_key, missing: delete}
    fields:
      "*": same
      lines:
        rows: {table: sale_line, parent: sale_id}
        fields: {variant: item_id, quantity: quantity}
