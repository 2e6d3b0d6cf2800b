<RecordQueryResponse resultCount="2" totalCount="2">
  <Record recordId="c0a80002-0000-4000-8000-000000000001" createdDate="2021-03-02T09:00:00Z" updatedDate="2024-06-11T15:20:00Z">
    <Fields>
      <vendor>
        <name>Heron Cork</name>
        <vatNumber>PT501</vatNumber>
        <country>c0a80001-0000-4000-8000-000000000001</country>
        <address><town>Porto</town></address>
        <depots><depot><code>N1</code><docks>4</docks></depot></depots>
      </vendor>
    </Fields>
    <links>
      <link source="ERP" entityId="V-1" establishedDate="2021-03-02T09:00:00Z"/>
      <link source="SHOP" entityId="s-71" establishedDate="2021-03-02T09:05:00Z"/>
      <link source="PORTAL" entityId="heron" establishedDate="2023-10-19T11:00:00Z"/>
    </links>
  </Record>
  <Record recordId="c0a80002-0000-4000-8000-000000000002" createdDate="2022-01-10T08:00:00Z" updatedDate="2022-01-10T08:00:00Z">
    <Fields><vendor><name>Heron Corks</name><address><town>Porto</town></address></vendor></Fields>
    <links>
      <link source="ERP" entityId="V-2" establishedDate="2022-01-10T08:00:00Z"/>
      <link source="SHOP" entityId="s-94" establishedDate="2022-01-10T08:05:00Z"/>
    </links>
  </Record>
</RecordQueryResponse>
