# What did not come over from DataHub as it was:
# - vendor.xml:82: the quality step "Verify the address" is left out: it calls a process that is not in the file. Write what that does as quality rules
domains:
  country:
    datahub:
      id: '3b1f7c0e-52aa-4c59-9d10-7e4a1c6b0001'
    fields:
      name: {type: text, required: true}
    match:
      - [name]
    default_source: ERP
    sources:
      ERP: {}
      datahub: {}
  vendor:
    datahub:
      id: '3b1f7c0e-52aa-4c59-9d10-7e4a1c6b0002'
      title: [name, {text: ' / '}, address.town]
    fields:
      name: {type: text, max_length: 80, required: true}
      vatNumber: {type: text, pattern: '[A-Z]{2}[0-9]+', datahub: VAT}
      staff: integer
      since: date
      tier: {type: enum, values: [Gold, Silver, Bronze]}
      iban: {type: text, masked: true}
      country: {type: reference, to: country}
      address:
        type: group
        fields:
          street: {type: text, datahub: STREET}
          town: {type: text, datahub: TOWN}
      depots:
        type: group
        list: true
        key: [code]
        datahub: {id: DEPOT, item: depot, collection: DEPOTS}
        fields:
          code: {type: text, required: true, datahub: CODE}
          docks: {type: integer, datahub: DOCKS}
      brands: {type: text, list: true, datahub: {id: BRAND, item: brand, collection: BRANDS}}
    match:
      - [vatNumber]
      - [address.town, {field: name, similar: jaro_winkler, at_least: 0.9}]
    rankings:
      vatNumber: [ERP, SHOP, PORTAL]
    sources:
      ERP: {channel: changed}
      SHOP: {channel: changed, exclude: [iban]}
      PORTAL: {approval: {create: true, update: 'iban != _before.iban', delete: true}}
      REPORTS: {channel: full, contributes: false, when: 'staff != null && staff >= 100'}
      datahub: {}
    quality:
      - {require: 'name != "Unknown"', message: 'At data quality step ''Real names'': Say who the vendor is'}
    tags:
      Large_vendor: 'staff != null && staff >= 100'
