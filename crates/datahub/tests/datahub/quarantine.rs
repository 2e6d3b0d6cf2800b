use crate::support::*;

const BY_TRANSACTION: &str = "quarantine/t1-2";
const BY_ENTITY: &str = "quarantine/sources/ERP/entities/V-3";

/// V-3 waits as a possible duplicate of V-1.
fn duplicate(client: &Client) {
    assert_eq!(client.send("ERP", &[HERON, TERN, &HERON.replace("V-1", "V-3")])[2], "POSSIBLE_DUPLICATE");
}

fn query(client: &Client, attributes: &str, filter: &str) -> String {
    client.post(
        "quarantine/query",
        &format!("<QuarantineQueryRequest {attributes}>{filter}</QuarantineQueryRequest>"),
    )
}

fn resolutions(client: &Client) -> Vec<String> {
    texts(&query(client, r#"type="RESOLVED""#, ""), "resolution")
}

#[test]
fn entries_are_found_newest_first_by_any_criterion() {
    on_each_database(|client| {
        duplicate(client);
        client.wait_a_minute();
        client.send(
            "SHOP",
            &[NAMELESS, "<id>s2</id><name>Unknown</name>", "<id>s3</id>", "<id>s3</id><name>Gull</name>"],
        );
        let cases: [(_, _, &[_]); 10] = [
            ("", "", &["s2", "V-9", "V-3"]),
            ("", "<sourceId>SHOP</sourceId>", &["s2", "V-9"]),
            ("", "<sourceId>SHOP</sourceId><sourceEntityId>V-9</sourceEntityId>", &["V-9"]),
            ("", "<cause>ENRICH_ERROR</cause><cause>POSSIBLE_DUPLICATE</cause>", &["s2", "V-3"]),
            ("", "<createdDate><to>2031-05-09T14:04:00Z</to></createdDate>", &["V-3"]),
            ("", r#"<field name="NAME" value="her"/>"#, &["V-3"]),
            (r#"type="ALL""#, "", &["s3", "s2", "V-9", "V-3"]),
            (r#"type="ALL""#, "<endDate><from>2031-05-09T14:04:00Z</from></endDate>", &["s3"]),
            (r#"type="RESOLVED""#, "<resolution>SUPERSEDED</resolution>", &["s3"]),
            (r#"type="RESOLVED""#, "<resolution>USER_IGNORE</resolution>", &[]),
        ];
        for (kind, criteria, expected) in cases {
            assert_eq!(
                attributes(&query(client, kind, &format!("<filter>{criteria}</filter>")), "sourceEntityId"),
                expected,
                "{criteria}"
            );
        }
        let either = r#"<filter op="OR"><sourceId>ERP</sourceId><cause>ENRICH_ERROR</cause></filter>"#;
        assert_eq!(attributes(&query(client, "", either), "sourceEntityId"), ["s2", "V-3"]);
        let token = attributes(&query(client, r#"limit="1""#, ""), "offsetToken").remove(0);
        let second = query(client, &format!(r#"limit="1" offsetToken="{token}" includeData="false""#), "");
        assert_says(&second, r#"resultCount="1" totalCount="3""#);
        assert_says(&second, "<fields>name</fields></QuarantineEntry>");
        client.call(
            "POST quarantine/query",
            "<QuarantineQueryRequest><filter><cause>BAD</cause></filter></QuarantineQueryRequest>",
            400,
        );
    });
}

#[test]
fn an_entitys_open_entry_is_read_with_what_was_sent() {
    on_each_database(|client| {
        duplicate(client);
        let entry = client.get(BY_ENTITY);
        assert_says(
            &entry,
            r#"<QuarantineEntry transactionId="t1-2" sourceId="ERP" sourceEntityId="V-3" createdDate="NOW" entityId="V-3">"#,
        );
        assert_says(
            &entry,
            "<matchRule>1</matchRule><entity><vendor><id>V-3</id><name>Heron</name><vatNumber>PT501</vatNumber>",
        );
        assert!(!client.get(&format!("{BY_ENTITY}?includeData=false")).contains("<entity>"));
        client.call("GET quarantine/sources/ERP/entities/V-1", "", 404);
    });
}

#[test]
fn an_approval_applies_the_entity() {
    on_each_database(|client| {
        duplicate(client);
        client.call(&format!("POST {BY_TRANSACTION}/approve"), "", 400);
        client.send("PORTAL", &["<id>p1</id><name>Gull</name>"]);
        assert_xml(
            &client.post("quarantine/t2-0/approve?baseValueUpdate=true", ""),
            r#"<ApprovalResponse resolution="USER_APPROVED"><success>true</success>
            <transaction id="t2-0" updatedDate="2031-05-09T14:03:22.417Z" state="COMPLETED" stateDetail="CREATED"/></ApprovalResponse>"#,
        );
        for nothing_waits in ["quarantine/t2-0", "quarantine/t9-0", "/universes/country/quarantine/t1-2"] {
            client.call(&format!("POST {nothing_waits}/approve"), "", 404);
        }
    });
}

fn closes(entry: &str, action: &str, resolution: &str) {
    on_each_database(|client| {
        duplicate(client);
        assert_eq!(client.post(&format!("{entry}/{action}"), ""), "");
        assert_eq!(resolutions(client), [resolution]);
        client.call("GET records/sources/ERP/entities/V-3", "", 404);
    });
}

#[test]
fn an_entry_is_rejected_by_its_transaction() {
    closes(BY_TRANSACTION, "reject", "USER_REJECTED");
}

#[test]
fn an_entry_is_rejected_by_its_entity() {
    closes(BY_ENTITY, "reject", "USER_REJECTED");
}

#[test]
fn an_entry_is_deleted_by_its_transaction() {
    closes(BY_TRANSACTION, "delete", "USER_IGNORE");
}

#[test]
fn an_entry_is_deleted_by_its_entity() {
    closes(BY_ENTITY, "delete", "USER_IGNORE");
}

fn creates_a_duplicate(entry: &str) {
    on_each_database(|client| {
        duplicate(client);
        let reply = client.post(&format!("{entry}/createDuplicate"), "");
        assert!(
            reply.starts_with("<MatchResolveResponse") && reply.contains(r#"stateDetail="CREATED""#),
            "{reply}"
        );
        assert_eq!(attributes(&client.get("records/sources/ERP/entities/V-3"), "grid"), ["G3"]);
    });
}

#[test]
fn a_duplicate_is_created_by_its_transaction() {
    creates_a_duplicate(BY_TRANSACTION);
}

#[test]
fn a_duplicate_is_created_by_its_entity() {
    creates_a_duplicate(BY_ENTITY);
}

fn restores(entry: &str) {
    on_each_database(|client| {
        let sent = [
            "<id>V-3</id><name>Tern</name>",
            r#"<vendor op="DELETE"><id>V-3</id></vendor>"#,
            "<id>V-3</id><name>Gull</name>",
        ];
        assert_eq!(client.send("ERP", &sent)[2], "RECORD_ALREADY_ENDDATED");
        assert!(client.post(&format!("{entry}/restore"), "").starts_with("<QuarantineRestoreResponse"));
        assert_eq!(texts(&client.post("records/query", "<RecordQueryRequest/>"), "name"), ["Gull"]);
        assert_eq!(resolutions(client), ["RESTORED"]);
    });
}

#[test]
fn an_entrys_record_is_restored_by_its_transaction() {
    restores(BY_TRANSACTION);
}

#[test]
fn an_entrys_record_is_restored_by_its_entity() {
    restores(BY_ENTITY);
}
