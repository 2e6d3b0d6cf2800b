<?xml version="1.0" encoding="UTF-8"?>
<mdm:GetModelResponse xmlns:mdm="http://mdm.api.platform.boomi.com/">
  <mdm:id>3b1f7c0e-52aa-4c59-9d10-7e4a1c6b0002</mdm:id>
  <mdm:version>7</mdm:version>
  <mdm:name>Vendor</mdm:name>
  <mdm:fields>
    <mdm:field name="name" uniqueId="NAME" type="STRING" required="true" repeatable="false" maxLength="80"/>
    <mdm:field name="vatNumber" uniqueId="VAT" type="STRING" required="false" repeatable="false" regex="[A-Z]{2}[0-9]+"/>
    <mdm:field name="staff" uniqueId="STAFF" type="INTEGER" required="false" repeatable="false"/>
    <mdm:field name="since" uniqueId="SINCE" type="DATE" required="false" repeatable="false"/>
    <mdm:field name="tier" uniqueId="TIER" type="ENUMERATION" required="false" repeatable="false">
      <mdm:value>Gold</mdm:value>
      <mdm:value>Silver</mdm:value>
      <mdm:value>Bronze</mdm:value>
    </mdm:field>
    <mdm:field name="iban" uniqueId="IBAN" type="STRING" required="false" repeatable="false" masked="ALL"/>
    <mdm:field name="country" uniqueId="COUNTRY" type="REFERENCE" required="false" repeatable="false"
               referenceUniverseId="3b1f7c0e-52aa-4c59-9d10-7e4a1c6b0001"
               incomingReferenceIntegrity="false" outgoingReferenceIntegrity="false"/>
    <mdm:fieldGroup name="address" uniqueId="ADDRESS" required="false" repeatable="false">
      <mdm:field name="street" uniqueId="STREET" type="STRING" required="false" repeatable="false"/>
      <mdm:field name="town" uniqueId="TOWN" type="STRING" required="false" repeatable="false"/>
    </mdm:fieldGroup>
    <mdm:fieldGroup name="depot" uniqueId="DEPOT" required="false" repeatable="true"
                    collectionTag="depots" collectionUniqueId="DEPOTS" identifyBy="KEY" collectionKeys="CODE">
      <mdm:field name="code" uniqueId="CODE" type="STRING" required="true" repeatable="false"/>
      <mdm:field name="docks" uniqueId="DOCKS" type="INTEGER" required="false" repeatable="false"/>
    </mdm:fieldGroup>
    <mdm:field name="brand" uniqueId="BRAND" type="STRING" required="false" repeatable="true"
               collectionTag="brands" collectionUniqueId="BRANDS" identifyBy="KEY"/>
  </mdm:fields>
  <mdm:sources>
    <mdm:source id="ERP" type="Both" allowMultipleLinks="false" default="false">
      <mdm:outbound>
        <mdm:channelUpdatesFields>Changed</mdm:channelUpdatesFields>
        <mdm:sendCreates>true</mdm:sendCreates>
      </mdm:outbound>
    </mdm:source>
    <mdm:source id="SHOP" type="Both" allowMultipleLinks="false" default="false">
      <mdm:outbound>
        <mdm:channelUpdatesFields>Changed</mdm:channelUpdatesFields>
        <mdm:sendCreates>true</mdm:sendCreates>
        <mdm:excludedFields><mdm:excludedField uniqueId="IBAN"/></mdm:excludedFields>
      </mdm:outbound>
    </mdm:source>
    <mdm:source id="PORTAL" type="Contribute" allowMultipleLinks="false" default="false">
      <mdm:inbound>
        <mdm:createApproval required="true"/>
        <mdm:endDateApproval required="true"/>
        <mdm:updateApprovalFields><mdm:updateApprovalField uniqueId="IBAN"/></mdm:updateApprovalFields>
      </mdm:inbound>
    </mdm:source>
    <mdm:source id="REPORTS" type="Accept" allowMultipleLinks="false" default="false">
      <mdm:outbound>
        <mdm:channelUpdatesFields>All</mdm:channelUpdatesFields>
        <mdm:sendCreates>true</mdm:sendCreates>
        <mdm:sendFilter scope="Creates"><mdm:tags><mdm:tag name="Large vendor"/></mdm:tags></mdm:sendFilter>
      </mdm:outbound>
    </mdm:source>
    <mdm:sourceRankings>
      <mdm:sourceRanking>
        <mdm:uniqueId>VAT</mdm:uniqueId>
        <mdm:sourceId rank="2">SHOP</mdm:sourceId>
        <mdm:sourceId rank="1">ERP</mdm:sourceId>
        <mdm:sourceId rank="3">PORTAL</mdm:sourceId>
      </mdm:sourceRanking>
    </mdm:sourceRankings>
  </mdm:sources>
  <mdm:dataQualitySteps>
    <mdm:step name="Real names" type="BUSINESS_RULE">
      <mdm:businessRule>
        <mdm:inputs><mdm:input key="1" type="Field" alias="name" fieldUniqueId="NAME"/></mdm:inputs>
        <mdm:conditions topLevelOperator="AND">
          <mdm:condition operator="NOT_EQUAL">
            <mdm:firstInput type="Field" key="1"/>
            <mdm:secondInput type="Static" value="Unknown" key="0"/>
          </mdm:condition>
        </mdm:conditions>
        <mdm:errorMessage>Say who the vendor is</mdm:errorMessage>
      </mdm:businessRule>
    </mdm:step>
    <mdm:step name="Verify the address" type="PROCESS" processId="8d0c2f7a-0000-4000-8000-00000000000a"/>
  </mdm:dataQualitySteps>
  <mdm:recordTitle>
    <mdm:titleParameters>
      <mdm:parameter uniqueId="NAME"/>
      <mdm:parameter staticConstant=" / "/>
      <mdm:parameter uniqueId="TOWN"/>
    </mdm:titleParameters>
  </mdm:recordTitle>
  <mdm:matchRules>
    <mdm:matchRule topLevelOperator="AND">
      <mdm:simpleExpression><mdm:fieldUniqueId>VAT</mdm:fieldUniqueId></mdm:simpleExpression>
    </mdm:matchRule>
    <mdm:matchRule topLevelOperator="AND">
      <mdm:simpleExpression><mdm:fieldUniqueId>TOWN</mdm:fieldUniqueId></mdm:simpleExpression>
      <mdm:advancedExpression>
        <mdm:ruleOperator>IS_SIMILAR_TO</mdm:ruleOperator>
        <mdm:similarityAlgorithm>Jaro-Winkler</mdm:similarityAlgorithm>
        <mdm:tolerance>0.9</mdm:tolerance>
        <mdm:firstInput><mdm:inputType>INCOMING</mdm:inputType><mdm:fieldUniqueId>NAME</mdm:fieldUniqueId></mdm:firstInput>
        <mdm:secondInput><mdm:inputType>EXISTING</mdm:inputType><mdm:fieldUniqueId>NAME</mdm:fieldUniqueId></mdm:secondInput>
      </mdm:advancedExpression>
    </mdm:matchRule>
  </mdm:matchRules>
  <mdm:tags>
    <mdm:tag name="Large vendor">
      <mdm:businessRule>
        <mdm:inputs><mdm:input key="1" type="Field" alias="staff" fieldUniqueId="STAFF"/></mdm:inputs>
        <mdm:conditions topLevelOperator="AND">
          <mdm:condition operator="GREATER_OR_EQUAL">
            <mdm:firstInput type="Field" key="1"/>
            <mdm:secondInput type="Static" value="100" key="0"/>
          </mdm:condition>
        </mdm:conditions>
      </mdm:businessRule>
    </mdm:tag>
  </mdm:tags>
</mdm:GetModelResponse>
