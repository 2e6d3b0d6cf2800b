use crate::support::*;

#[test]
fn the_list_has_each_universe_under_a_bare_tag() {
    on_each_database(|client| {
        let list = client.get("/universes?repositoryId=other");
        assert_eq!(list.matches("<universe>").count(), 2);
        assert_eq!(texts(&list, "id"), ["3b1f7c0e-52aa-4c59-9d10-7e4a1c6b0001", VENDORS]);
    });
}

#[test]
fn a_descriptor_has_the_counts_the_sources_the_fields_and_the_rules() {
    on_each_database(|client| {
        client.send("ERP", &[HERON, NAMELESS]);
        let universe = client.get("");
        assert_eq!(universe, client.get("/universes/vendor"));
        let parts = [
            r#"<stats asOf="2031-05-09T14:03:22.417Z" activeRecords="1" enddatedRecords="0" quarantinedRecords="1">"#,
            r#"sourceCode="SHOP" pendingBatchUpdates="0" pendingBatchRecords="0" pendingChannelDeliveries="1""#,
            r#"allowContribute="false"><channel id="REPORTS" primary="true" state="STRAPPED" updateType="FULL"/>"#,
            r#"<layout idXPath="/vendor/id"><model name="vendor"><element name="name" prettyName="name" uniqueId="NAME" type="STRING""#,
            r#"collectionTag="depots" collectionPrettyName="depots" collectionUniqueId="DEPOTS" collectionMatchType="KEY""#,
            r#"<field xpath="/vendor/address/town" prettyName="town" uniqueId="TOWN" type="STRING" required="false" titleField="true""#,
            r#"uniqueId="DEPOTS" prettyName="depots" type="COLLECTION" collectionMatchType="KEY"><matchKey>CODE</matchKey>"#,
            r#"operator="IS_SIMILAR_TO"><input xsi:type="UniqueIdRuleInput" type="INCOMING" uniqueId="NAME"/>"#,
            r#"stepType="BUSINESS_RULES""#,
        ];
        parts.iter().for_each(|part| assert_says(&universe, part));
        assert_eq!(
            attributes(&texts(&universe, "xsd")[0], "name")[..4],
            ["vendor", "id", "name", "vatNumber"]
        );
    });
}
