use crosstie_hub::SourceState;

use crate::support::*;

const CHANNEL: &str = "sources/SHOP/channels/0e7d5c3a-0000-4000-8000-000000000009/updates";

#[test]
fn a_delivery_is_handed_out_again_until_it_is_acknowledged() {
    on_each_database(|client| {
        assert_eq!(client.call("POST sources/SHOP/updates", "", 204), "");
        client.send("ERP", &[&format!("{HERON}<iban>X</iban><address><town>Porto</town></address>"), TERN]);
        let first = client.post("sources/SHOP/updates?limit=1", "");
        assert_xml(
            &first,
            r#"<batch id="1" fmt="DIFF" src="SHOP"><vendor op="CREATE" grid="G1" ts="US-NOW">
            <id/><name>Heron</name><vatNumber>PT501</vatNumber><address><town>Porto</town></address></vendor></batch>"#,
        );
        client.wait_a_minute();
        assert_eq!(client.post("sources/SHOP/updates/", ""), first);
    });
}

#[test]
fn naming_a_delivery_acknowledges_it_and_fetches_the_next() {
    on_each_database(|client| {
        client.send("ERP", &[HERON, TERN]);
        client.post("sources/SHOP/updates?limit=1", "");
        assert_eq!(texts(&client.post("sources/SHOP/updates/1", ""), "name"), ["Tern"]);
        assert_says(&client.call("POST sources/SHOP/updates/1", "", 400), "already been acknowledged");
        for unknown in ["0", "3", "x", "-1", "99999999999999999999"] {
            client.call(&format!("POST sources/SHOP/updates/{unknown}"), "", 404);
        }
        client.call("POST sources/SHOP/updates/2", "", 204);
    });
}

#[test]
fn after_an_acknowledgement_and_an_echo_only_changes_follow() {
    on_each_database(|client| {
        client.send("ERP", &[HERON]);
        let created = client.post("sources/SHOP/updates", "");
        assert_eq!(client.post("sources/SHOP/updates/1/acknowledge", ""), "");
        client.call("POST sources/SHOP/updates/1/acknowledge", "", 400);
        client.call("POST records", &created.replace("<id/>", "<id>s1</id>"), 202);
        client.call("POST sources/SHOP/updates", "", 204);
        client.send("ERP", &["<id>V-1</id><vatNumber/><staff>4</staff>"]);
        assert_xml(
            &client.post("sources/SHOP/updates", ""),
            r#"<batch id="2" fmt="DIFF" src="SHOP">
            <vendor op="UPDATE" grid="G1" ts="US-NOW"><id>s1</id><vatNumber/><staff>4</staff></vendor></batch>"#,
        );
    });
}

#[test]
fn a_full_channel_with_a_filter_gets_whole_records_under_their_grids() {
    on_each_database(|client| {
        client.send("ERP", &[HERON, &format!("{TERN}<staff>100</staff>")]);
        assert_xml(
            &client.post("sources/REPORTS/updates", ""),
            r#"<batch id="1" fmt="FULL" src="REPORTS">
            <vendor op="CREATE" grid="G2" ts="US-NOW"><id>G2</id><name>Tern</name><staff>100</staff></vendor></batch>"#,
        );
        client.send("ERP", &["<id>V-2</id><staff/>"]);
        assert_says(
            &client.post("sources/REPORTS/updates/1", ""),
            "<id>G2</id><name>Tern</name><vatNumber/><staff/>",
        );
    });
}

#[test]
fn only_an_active_source_with_a_channel_is_served() {
    on_each_database(|client| {
        client.repo.intake("vendor", "SHOP").set_state(SourceState::Loading).unwrap();
        assert_says(&client.call("POST sources/SHOP/updates", "", 400), "STRAPPED");
        client.call("POST sources/PORTAL/updates", "", 404);
        client.call("POST sources/TILL/updates", "", 404);
    });
}

#[test]
fn a_channel_is_fetched_by_its_id() {
    on_each_database(|client| {
        client.send("ERP", &[HERON]);
        assert_eq!(client.post(CHANNEL, ""), client.post("sources/SHOP/channels/SHOP/updates", ""));
        client.call("POST sources/SHOP/channels/other/updates", "", 404);
    });
}

#[test]
fn a_channel_by_its_id_acknowledges_and_fetches_at_once() {
    on_each_database(|client| {
        client.send("ERP", &[HERON, TERN]);
        client.post(&format!("{CHANNEL}?limit=1"), "");
        assert_eq!(texts(&client.post(&format!("{CHANNEL}/1"), ""), "name"), ["Tern"]);
    });
}

#[test]
fn a_channel_by_its_id_only_acknowledges() {
    on_each_database(|client| {
        client.send("ERP", &[HERON]);
        client.post(CHANNEL, "");
        client.post(&format!("{CHANNEL}/1/acknowledge"), "");
        client.call(&format!("POST {CHANNEL}"), "", 204);
    });
}

fn propagate(client: &Client, attributes: &str, chosen: &str) -> String {
    client.call(
        "POST sources/ERP/records/updates",
        &format!("<RecordSourceUpdateRequest {attributes}>{chosen}</RecordSourceUpdateRequest>"),
        202,
    )
}

#[test]
fn propagated_records_are_sent_again() {
    on_each_database(|client| {
        client.send(
            "ERP",
            &[HERON, TERN, "<id>V-3</id><name>Gull</name>", r#"<vendor op="DELETE"><id>V-3</id></vendor>"#],
        );
        let filter =
            "<filter><fieldValue><fieldId>VAT</fieldId><operator>IS_NULL</operator></fieldValue></filter>";
        let cases: [(_, _, &[_]); 4] = [
            ("", "<recordId>G1</recordId>", &["G1"]),
            ("", filter, &["G2"]),
            ("", "", &["G1", "G2"]),
            (r#"recordStatus="END_DATED""#, "", &["G3"]),
        ];
        for ((status, chosen, sent), number) in cases.into_iter().zip(1..) {
            assert_eq!(propagate(client, status, chosen), number.to_string());
            assert_eq!(attributes(&client.post("sources/ERP/updates", ""), "grid"), sent);
            client.call(&format!("POST sources/ERP/updates/{number}"), "", 204);
        }
    });
}

#[test]
fn a_propagation_reports_the_records_that_it_could_not_send() {
    on_each_database(|client| {
        client.send("ERP", &[HERON]);
        propagate(client, "", "<recordId>G1</recordId><recordId>G7</recordId>");
        assert_xml(
            &client.get("sources/ERP/records/updates/1"),
            r#"<ChannelUpdatesStatus totalCount="2" successCount="1" errorCount="1"><startDate>NOW</startDate><endDate>NOW</endDate>
            <status>COMPLETED_WITH_ERRORS</status><erroredUpdates><recordId>G7</recordId></erroredUpdates></ChannelUpdatesStatus>"#,
        );
        client.call("GET sources/ERP/records/updates/two", "", 400);
    });
}

#[test]
fn a_propagation_is_over_before_it_could_be_cancelled() {
    on_each_database(|client| {
        propagate(client, "", "");
        assert_says(&client.call("DELETE sources/ERP/records/updates/1", "", 400), "is complete");
    });
}

#[test]
fn a_delete_on_a_full_channel_has_the_records_fields_and_the_time_of_the_change() {
    on_each_database(|client| {
        client.send("ERP", &[&format!("{TERN}<staff>100</staff>")]);
        client.post("sources/REPORTS/updates", "");
        client.send("ERP", &[r#"<vendor op="DELETE"><id>V-2</id></vendor>"#]);
        client.wait_a_minute();
        assert_xml(
            &client.post("sources/REPORTS/updates/1", ""),
            r#"<batch id="2" fmt="FULL" src="REPORTS"><vendor op="DELETE" grid="G1" ts="US-NOW" enddate="US-NOW">
            <id>G1</id><name>Tern</name><staff>100</staff></vendor></batch>"#,
        );
    });
}

#[test]
fn a_channels_pending_and_delivered_requests_are_listed() {
    on_each_database(|client| {
        client.send("ERP", &[HERON, TERN, "<id>V-3</id><name>Gull</name>"]);
        client.post("sources/SHOP/updates?limit=2", "");
        client.post("sources/SHOP/updates/1/acknowledge", "");
        let query =
            |attributes: &str| client.post("sources/SHOP/channels/query", &format!("<Query {attributes}/>"));
        assert_eq!(attributes(&query(r#"queryType="PENDING""#), "grid"), ["G3"]);
        let first = query(r#"queryType="HISTORY" limit="1""#);
        let second =
            query(&format!(r#"queryType="HISTORY" offsetToken="{}""#, attributes(&first, "offsetToken")[0]));
        assert_eq!([first, second].map(|page| attributes(&page, "grid")), [["G1"], ["G2"]]);
        assert_says(&client.call("POST sources/SHOP/channels/query", "", 400), "queryType");
    });
}
