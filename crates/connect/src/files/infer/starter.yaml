# A Crosstie model. Edit it, see what would change with `crosstie plan`, and deploy it with `crosstie apply`.
domains:
  accounts:
    fields:
      name: {type: text, required: true}
      tax_id: text
    # An entity joins the record that meets every condition of any one rule.
    match:
      - [tax_id]
    # A source with a channel is sent what the others change.
    sources:
      crm: {channel: changed}
      erp: {channel: changed}

  contacts:
    fields:
      email: text
      first_name: text
      last_name: text
      account: {type: reference, to: accounts}
    match:
      - [email]
      - [first_name, last_name, account]
    # Where sources disagree, the first one listed wins.
    rankings:
      account: [erp, crm]
    sources:
      crm: {channel: changed}
      erp: {channel: changed}
