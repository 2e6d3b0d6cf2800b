use crate::support::*;

fn ids(root: &str, grids: &[&str]) -> String {
    format!(
        "<{root}>{}</{root}>",
        grids.iter().map(|grid| format!("<recordId>{grid}</recordId>")).collect::<String>()
    )
}

#[test]
fn an_end_dated_record_is_deleted_in_its_sources() {
    on_each_database(|client| {
        client.send("ERP", &[HERON]);
        assert_xml(
            &client.post("records/G1/enddate", ""),
            "<RecordEndDateResponse><result><recordId>G1</recordId><success>true</success></result></RecordEndDateResponse>",
        );
        assert_xml(
            &client.post("sources/ERP/updates", ""),
            r#"<batch id="1" fmt="DIFF" src="ERP"><vendor op="DELETE" grid="G1" ts="US-NOW" enddate="US-NOW"><id>V-1</id></vendor></batch>"#,
        );
        assert_says(
            &client.post("records/G1/enddate", ""),
            "<success>false</success><message>record G1 is end-dated",
        );
    });
}

#[test]
fn many_records_are_end_dated_by_their_ids_or_by_a_filter() {
    on_each_database(|client| {
        client.send("ERP", &[HERON, TERN, "<id>V-3</id><name>Gull</name>"]);
        assert_eq!(
            texts(&client.post("records/enddate", &ids("RecordEndDateRequest", &["G1", "G9"])), "success"),
            ["true", "false"]
        );
        let filtered =
            |criteria| format!("<RecordEndDateRequest><filter>{criteria}</filter></RecordEndDateRequest>");
        let tern =
            "<fieldValue><fieldId>NAME</fieldId><operator>EQUALS</operator><value>Tern</value></fieldValue>";
        assert_eq!(client.call("POST records/enddate", &filtered(tern), 202), "");
        for all_or_none in [
            filtered(""),
            filtered("<createdDate/>"),
            ids("RecordEndDateRequest", &[]),
            ids("RecordEndDateRequest", &["G3"; 101]),
        ] {
            client.call("POST records/enddate", &all_or_none, 400);
        }
        assert_eq!(texts(&client.post("records/query", "<RecordQueryRequest/>"), "name"), ["Gull"]);
    });
}

#[test]
fn only_an_end_dated_record_is_purged() {
    on_each_database(|client| {
        client.send("ERP", &[HERON]);
        assert_eq!(texts(&client.post("records/G1/purge", ""), "success"), ["false"]);
        client.post("records/G1/enddate", "");
        assert_says(
            &client.post("records/G1/purge", ""),
            "<RecordPurgeResponse><result><recordId>G1</recordId><success>true",
        );
        client.call("GET records/G1", "", 404);
    });
}

#[test]
fn each_record_of_a_purge_has_its_own_result() {
    on_each_database(|client| {
        client.send("ERP", &[HERON, TERN]);
        client.post("records/G2/enddate", "");
        assert_eq!(
            texts(
                &client.post("records/enddated/purge", &ids("RecordPurgeRequest", &["G1", "G2"])),
                "success"
            ),
            ["false", "true"]
        );
    });
}

#[test]
fn a_record_is_restored_by_one_of_its_entities() {
    on_each_database(|client| {
        client.send("ERP", &[HERON]);
        client.call("POST records/sources/ERP/entities/V-1/restore", "", 400);
        client.call("POST records/sources/ERP/entities/V-2/restore", "", 404);
        client.send("ERP", &[r#"<vendor op="DELETE"><id>V-1</id></vendor>"#]);
        assert_eq!(client.post("records/sources/ERP/entities/V-1/restore", ""), "");
        assert_eq!(attributes(&client.post("sources/ERP/updates", ""), "op"), ["RESTORE"]);
    });
}

#[test]
fn a_source_is_unlinked_unless_it_is_the_last() {
    on_each_database(|client| {
        client.send("ERP", &[HERON]);
        client.send("SHOP", &[HERON]);
        client.call("DELETE records/G1/sources/REPORTS/unlink", "", 403);
        client.call("DELETE records/G1/sources/SHOP/unlink?entityID=other", "", 404);
        client.call("DELETE records/G1/sources/SHOP/unlink?entityId=V-1", "", 200);
        client.call("DELETE records/G1/sources/ERP/unlink", "", 403);
        assert_eq!(attributes(&client.get("records/G1/meta"), "source"), ["ERP", "REPORTS"]);
        assert!(client.call("DELETE records/G2/sources/ERP/unlink", "", 404).starts_with("<errors>"));
    });
}

#[test]
fn a_swapped_id_takes_over_the_link_after_what_was_already_sent() {
    on_each_database(|client| {
        client.send("ERP", &[HERON, TERN]);
        client.call("POST sources/ERP/entities/V-1/swap/V-2", "", 400);
        client.send("ERP", &[NAMELESS]);
        client.call("POST sources/ERP/entities/V-1/swap/V-9", "", 400);
        client.call("POST sources/ERP/entities/V-8/swap/V-7", "", 400);
        client.reply("POST records", batch("ERP", &["<id>V-1</id><staff>5</staff>"]).as_bytes());
        client.post("sources/ERP/entities/V-1/swap/N%2F1", "");
        assert_says(&client.get("records/sources/ERP/entities/N%2F1"), "<staff>5</staff>");
        client.call("GET records/sources/ERP/entities/V-1", "", 404);
        assert_eq!(client.send("ERP", &["<id>N/1</id><staff>6</staff>"]), ["UPDATED"]);
    });
}

#[test]
fn an_update_in_flight_to_the_old_id_is_sent_again_to_the_new() {
    on_each_database(|client| {
        client.send("ERP", &[HERON]);
        client.send("SHOP", &[&format!("{HERON}<staff>5</staff>")]);
        assert_says(&client.post("sources/ERP/updates", ""), "<id>V-1</id><staff>5</staff>");
        client.post("sources/ERP/entities/V-1/swap/N-1", "");
        assert_says(&client.post("sources/ERP/updates/1", ""), "<id>N-1</id><staff>5</staff>");
    });
}

#[test]
fn references_follow_a_swapped_id() {
    on_each_database(|client| {
        client.call(
            "POST /universes/country/records",
            r#"<batch src="ERP"><country><id>PT</id><name>Portugal</name></country></batch>"#,
            202,
        );
        client.send("ERP", &[&format!("{HERON}<country>PRT</country>")]);
        client.post("/universes/country/sources/ERP/entities/PT/swap/PRT", "");
        client.send("ERP", &[&format!("{TERN}<country>PT</country>")]);
        assert_eq!(texts(&client.post("sources/SHOP/updates", ""), "country"), ["PRT", "PRT"]);
    });
}
