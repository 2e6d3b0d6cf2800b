# The company register that the wholesaler subscribes to. crosstie.yaml beside it says how to run both.
domains:
  company:
    fields: {legal_name: text, vat_no: text}
    sources: {chamber: {}}
  owns:
    relationship: {start: company, end: company}
    fields: {share: integer}
    sources: {chamber: {}}
connections:
  chamber: {sql: {url: "sqlite:chamber.db"}}
flows:
  companies: {domain: company, with: {connection: chamber, table: company}}
  holdings:
    domain: owns
    with: {connection: chamber, table: holding}
    fields: {start: owner, end: owned, share: share}
