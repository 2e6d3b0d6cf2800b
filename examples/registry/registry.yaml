# The publisher: a company registry that one team curates. crosstie.yaml beside it says how to run both.
domains:
  company:
    fields: {legal_name: text, tax_id: text, country: text}
    sources: {chamber: {}}
  owns:
    relationship: {start: company, end: company}
    fields: {share: integer}
    sources: {chamber: {}}
