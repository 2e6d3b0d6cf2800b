# A sales team takes the Dutch companies of a registry, and whatever those own, into its own accounts.
#
#   crosstie apply registry.yaml --repo companies
#   crosstie load company chamber companies.csv --repo companies
#   crosstie load owns chamber ownerships.csv --repo companies
#   crosstie apply
#   crosstie load accounts crm accounts.csv
#   crosstie sync
#   crosstie records list accounts
domains:
  accounts:
    fields: {name: text, tax_id: text, manager: text}
    match: [[tax_id]]
    rankings: {name: [registry, crm]}
    sources: {crm: {channel: changed}}
  ownership:
    relationship: {start: accounts, end: accounts}
    fields: {share: integer}
subscriptions:
  registry:
    publisher: {repo: companies}
    entities:
      company: {into: accounts, filter: 'country == "NL"', map: {name: legal_name, tax_id: tax_id}}
    relationships:
      owns: {into: ownership, strategy: import_if_start_entity_subscribed}
