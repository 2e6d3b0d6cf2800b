<RecordQueryResponse resultCount="1" totalCount="1">
  <Record recordId="c0a80001-0000-4000-8000-000000000001" createdDate="2021-03-01T09:00:00Z" updatedDate="2021-03-01T09:00:00Z">
    <Fields><country><name>Portugal</name></country></Fields>
    <links><link source="ERP" entityId="PT" establishedDate="2021-03-01T09:00:00Z"/></links>
  </Record>
</RecordQueryResponse>
