<?xml version="1.0" encoding="UTF-8"?>
<mdm:GetModelResponse xmlns:mdm="http://mdm.api.platform.boomi.com/">
  <mdm:id>3b1f7c0e-52aa-4c59-9d10-7e4a1c6b0001</mdm:id>
  <mdm:version>2</mdm:version>
  <mdm:name>Country</mdm:name>
  <mdm:fields>
    <mdm:field name="name" uniqueId="NAME" type="STRING" required="true" repeatable="false"/>
  </mdm:fields>
  <mdm:sources>
    <mdm:source id="ERP" type="Contribute" allowMultipleLinks="false" default="true"/>
  </mdm:sources>
  <mdm:matchRules>
    <mdm:matchRule topLevelOperator="AND">
      <mdm:simpleExpression><mdm:fieldUniqueId>NAME</mdm:fieldUniqueId></mdm:simpleExpression>
    </mdm:matchRule>
  </mdm:matchRules>
</mdm:GetModelResponse>
