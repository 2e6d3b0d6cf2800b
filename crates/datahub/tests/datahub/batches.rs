use crosstie_hub::SourceState;

use crate::support::*;

#[test]
fn a_batch_is_answered_with_the_url_of_its_status() {
    on_each_database(|client| {
        let reply =
            client.reply("POST records?returnApplicationErrors=true", batch("ERP", &[HERON]).as_bytes());
        let url = format!("https://hub.test/mdm/universes/{VENDORS}/records/updates/1");
        assert_eq!((reply.status, &reply.body), (202, &url));
        assert!(reply.headers.contains(&("location", url)));
        assert_eq!(texts(&client.get("records/updates/1"), "state"), ["PARSED"]);
        assert_eq!(texts(&client.get("records/updates/1"), "state"), ["COMPLETED"]);
    });
}

#[test]
fn a_sender_that_waits_waits_for_its_earlier_batches_too() {
    on_each_database(|client| {
        client.reply("POST records", batch("ERP", &[HERON]).as_bytes());
        assert_eq!(client.send("ERP", &[HERON, "<id>V-1</id><staff>4</staff>"]), ["NOOP", "UPDATED"]);
    });
}

#[test]
fn a_status_counts_the_outcomes_and_can_list_them() {
    on_each_database(|client| {
        client.call("POST records", &batch("ERP", &[HERON, NAMELESS]), 202);
        assert_xml(
            &client.get("records/updates/1?includeEntities=true"),
            r#"<batch><batchId>1</batchId><source>ERP</source><createdByType>API</createdByType><state>COMPLETED</state>
            <createdAt>NOW</createdAt><updatedAt>NOW</updatedAt><parseStart>NOW</parseStart><parseEnd>NOW</parseEnd>
            <enrichStart>NOW</enrichStart><enrichEnd>NOW</enrichEnd>
            <incorporateStart>NOW</incorporateStart><incorporateEnd>NOW</incorporateEnd><endedAt>NOW</endedAt>
            <entityCount>2</entityCount><quarantinedCount>1</quarantinedCount><createdCount>1</createdCount>
            <deletedCount>0</deletedCount><updatedCount>0</updatedCount>
            <entities>
              <entity id="1"><createdAt>NOW</createdAt><updatedAt>NOW</updatedAt><state>COMPLETED</state>
                <stateDetail>CREATED</stateDetail><sourceEntityId>V-1</sourceEntityId><recordId>G1</recordId>
                <transactionId>t1-0</transactionId></entity>
              <entity id="2"><createdAt>NOW</createdAt><updatedAt>NOW</updatedAt><state>QUARANTINED</state>
                <stateDetail>REQUIRED_FIELD</stateDetail>
                <message>`name` is required, and the record would be left without it. Send a value for it.</message>
                <sourceEntityId>V-9</sourceEntityId><transactionId>t1-1</transactionId></entity>
            </entities></batch>"#,
        );
        assert!(!client.get("records/updates/1").contains("<entities>"));
        client.call("GET records/updates/2", "", 404);
        client.call("GET /universes/country/records/updates/1", "", 404);
    });
}

#[test]
fn the_history_lists_batches_newest_first() {
    on_each_database(|client| {
        for source in ["ERP", "SHOP", "ERP"] {
            client.send(source, &[HERON]);
            client.wait_a_minute();
        }
        let ids = |query: &str| {
            texts(
                &client.post("records/updates", &format!("<BatchHistoryQuery>{query}</BatchHistoryQuery>")),
                "batchId",
            )
        };
        assert_eq!(ids(""), ["3", "2", "1"]);
        assert_eq!(ids("<sourceId>ERP</sourceId><state>COMPLETED</state>"), ["3", "1"]);
        assert_eq!(
            ids("<fromDate>2031-05-09T14:04:22Z</fromDate><toDate>2031-05-09T14:04:22Z</toDate>"),
            ["2"]
        );
        assert_eq!(ids("<state>ERRORED</state>"), [""; 0]);

        let first = client.post("records/updates", r#"<BatchHistoryQuery limit="2"/>"#);
        let token = &attributes(&first, "offsetToken")[0];
        assert_xml(
            &client
                .post("records/updates", &format!(r#"<BatchHistoryQuery limit="2" offsetToken="{token}"/>"#)),
            r#"<BatchHistoryResponse resultCount="1" totalCount="3"><batch><batchId>1</batchId><source>ERP</source>
            <state>COMPLETED</state><createdAt>NOW</createdAt><endedAt>NOW</endedAt></batch></BatchHistoryResponse>"#,
        );
    });
}

#[test]
fn a_cancelled_batch_changes_nothing() {
    on_each_database(|client| {
        client.repo.intake("vendor", "ERP").set_state(SourceState::Paused).unwrap();
        client.call("POST records", &batch("ERP", &[HERON]), 202);
        client.call("POST sources/ERP/cancelPendingBatches", "", 202);
        client.repo.intake("vendor", "ERP").set_state(SourceState::Active).unwrap();
        assert_eq!(client.send("ERP", &[TERN]), ["CREATED"]);
        assert_eq!(texts(&client.get("records/updates/1"), "state"), ["CANCELED"]);
        client.call("GET records/sources/ERP/entities/V-1", "", 404);
    });
}

#[test]
fn a_transaction_follows_an_entity_through_quarantine() {
    on_each_database(|client| {
        client.send("PORTAL", &[HERON, TERN, NAMELESS]);
        client.wait_a_minute();
        client.post("quarantine/t1-0/approve", "");
        client.post("quarantine/t1-1/delete", "");
        let query = |attributes: &str, criteria: &str| {
            client.post(
                "transactions",
                &format!("<TransactionQueryRequest {attributes}>{criteria}</TransactionQueryRequest>"),
            )
        };
        assert_eq!(attributes(&query("", ""), "state"), ["COMPLETED", "DELETED", "QUARANTINED"]);
        assert_eq!(
            attributes(&query("", "<endFromDate>2031-05-09T14:04:00</endFromDate>"), "id"),
            ["t1-0", "t1-1"]
        );
        assert_eq!(
            attributes(&query("", "<startFromDate>2031-05-09T14:04:00Z</startFromDate>"), "id"),
            [""; 0]
        );
        assert_eq!(attributes(&query(r#"offsetToken="2""#, ""), "id"), ["t1-2"]);
        let token = attributes(&query(r#"limit="1""#, ""), "offsetToken").remove(0);
        assert_eq!(attributes(&query(&format!(r#"offsetToken="{token}""#), ""), "id"), ["t1-1", "t1-2"]);
        assert_xml(
            &query(
                r#"includeEvents="true""#,
                "<sourceId>PORTAL</sourceId><sourceEntityId>V-1</sourceEntityId>",
            ),
            r#"<TransactionQueryResponse resultCount="1" totalCount="1">
            <Transaction id="t1-0" sourceId="PORTAL" sourceEntityId="V-1" startDate="NOW" endDate="2031-05-09T14:04:22Z"
                state="COMPLETED" stateDetail="CREATED">
              <event eventType="SUBMIT" eventDate="NOW"><data1>PORTAL</data1><data2>V-1</data2></event>
              <event eventType="QUARANTINE" eventDate="NOW"><data1>REQUIRES_APPROVAL</data1></event>
              <event eventType="COMPLETE" eventDate="2031-05-09T14:04:22Z"><data1>CREATED</data1><data2>G1</data2></event>
            </Transaction></TransactionQueryResponse>"#,
        );
    });
}

#[test]
fn a_match_preview_says_what_would_be_found_and_stores_nothing() {
    on_each_database(|client| {
        let town = "<address><town>Porto</town></address>";
        client.send("ERP", &[&format!("{HERON}{town}")]);
        assert_xml(
            &client.post("match", &batch("SHOP", &[&format!("<id>s1</id><name>Herons</name>{town}"), TERN])),
            r#"<MatchEntitiesResponse>
            <MatchResult status="SUCCESS" matchRule="address.town and name similar by jaro_winkler (at least 0.9)">
              <entity><vendor><id>s1</id><name>Herons</name><address><town>Porto</town></address></vendor></entity>
              <match>
                <vendor><id>G1</id><name>Heron</name><vatNumber>PT501</vatNumber><address><town>Porto</town></address></vendor>
                <fuzzyMatchDetails><field>name</field><first>HERONS</first><second>HERON</second><method>jarowinkler</method>
                  <matchStrength>0.966667</matchStrength><threshold>0.9</threshold></fuzzyMatchDetails>
              </match>
            </MatchResult>
            <MatchResult status="SUCCESS"><entity><vendor><id>V-2</id><name>Tern</name></vendor></entity></MatchResult>
            </MatchEntitiesResponse>"#,
        );
        let own = client.post(
            "match",
            &batch("ERP", &[HERON, &HERON.replace("V-1", "V-3"), "<id>V-4</id><staff>many</staff>"]),
        );
        assert_eq!(attributes(&own, "status"), ["ALREADY_LINKED", "SUCCESS", "FAILED_TO_RUN"]);
        assert_eq!(texts(&own, "duplicate").len(), 1);
        assert_eq!(attributes(&client.get(""), "activeRecords"), ["1"]);
        client.call("POST match", &batch("ERP", &[]), 400);
    });
}

#[test]
fn ten_matches_are_too_many_to_list_unless_a_sample_is_asked_for() {
    on_each_database(|client| {
        for number in 0..10 {
            client.send(
                "ERP",
                &[&format!(r#"<vendor op="CREATE">{}</vendor>"#, HERON.replace("V-1", &number.to_string()))],
            );
        }
        for (path, listed) in [("match", 0), ("match?ambiguousMatchSampleSize=3", 3)] {
            let found = client.post(path, &batch("SHOP", &[HERON]));
            assert_eq!(
                (attributes(&found, "status"), texts(&found, "match").len()),
                (vec!["TOO_MANY_MATCHES".into()], listed)
            );
        }
    });
}
