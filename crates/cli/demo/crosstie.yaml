domains:
  accounts:
    fields:
      name: {type: text, required: true}
      tax_id: text
    match:
      - [tax_id]
    rankings:
      name: [erp, crm]
    sources:
      crm: {channel: changed}
      erp: {channel: changed}
  contacts:
    fields:
      email: text
      phone: text
      account: {type: reference, to: accounts, enforce_outgoing: true}
    match:
      - [email]
    rankings:
      phone: [crm, erp]
    sources:
      crm: {channel: changed}
      erp: {channel: changed}
