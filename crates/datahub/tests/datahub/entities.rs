//! What an entity's elements mean.

use crate::support::*;

#[test]
fn an_absent_field_is_left_alone_and_an_empty_one_cleared() {
    on_each_database(|client| {
        client.send("ERP", &["<id>V-1</id><staff>007</staff><name> Heron </name><address><street>Quay</street><town>Porto</town></address>"]);
        client.send("ERP", &["<id>V-1</id><address><town>Braga</town></address>"]);
        assert_eq!(
            client.fields("G1"),
            "<name>Heron</name><staff>7</staff><address><street>Quay</street><town>Braga</town></address>"
        );
        client.send("ERP", &["<id>V-1</id><staff/><address><street/></address>"]);
        assert_eq!(client.fields("G1"), "<name>Heron</name><address><town>Braga</town></address>");
        assert_eq!(
            client.send("ERP", &["<id>V-1</id><address/>", "<id>V-1</id><name/>"]),
            ["UPDATED", "REQUIRED_FIELD"]
        );
        assert_eq!(client.fields("G1"), "<name>Heron</name>");
    });
}

#[test]
fn a_source_that_is_behind_on_one_member_does_not_undo_it_by_editing_another() {
    on_each_database(|client| {
        let at =
            |street, town| format!("{HERON}<address><street>{street}</street><town>{town}</town></address>");
        client.send("ERP", &[&at("Quay", "Porto")]);
        client.send("SHOP", &[&at("Quay", "Porto")]);
        client.send("ERP", &[&at("Dock", "Porto")]);
        client.send("SHOP", &[&at("Quay", "Braga")]);
        assert_says(&client.fields("G1"), "<street>Dock</street><town>Braga</town>");
    });
}

#[test]
fn members_that_wait_in_quarantine_are_not_lost_to_a_later_part() {
    on_each_database(|client| {
        client.send("ERP", &["<id>V-1</id><address><street>Quay</street></address>"]);
        client.send("ERP", &["<id>V-1</id><name>Heron</name><address><town>Porto</town></address>"]);
        assert_says(&client.fields("G1"), "<street>Quay</street><town>Porto</town>");
    });
}

#[test]
fn a_collection_is_replaced_whole_unless_its_items_carry_an_op() {
    on_each_database(|client| {
        let after = |sent: &str| {
            client.send("ERP", &[&format!("{TERN}{sent}")]);
            client.fields("G1").replace("<name>Tern</name>", "")
        };
        let two =
            "<depots><depot><code>A</code><docks>1</docks></depot><depot><code>B</code></depot></depots>";
        assert_eq!(after(two), two);
        assert_eq!(after("<depots><depot/><depot><code/></depot></depots>"), two);
        assert_eq!(
            after(
                r#"<depots><depot op="DELETE"><code>A</code></depot><depot op="UPSERT"><code>C</code></depot></depots>"#
            ),
            "<depots><depot><code>B</code></depot><depot><code>C</code></depot></depots>"
        );
        assert_eq!(
            after("<depots/><brands><brand>x</brand><brand>y</brand></brands>"),
            "<brands><brand>x</brand><brand>y</brand></brands>"
        );
        assert_eq!(
            after(r#"<brands><brand op="DELETE">x</brand><brand op="UPSERT">z</brand></brands>"#),
            "<brands><brand>y</brand><brand>z</brand></brands>"
        );
    });
}

#[test]
fn a_bad_entity_is_quarantined_alone_under_datahubs_cause() {
    let cases = [
        ("<name>Tern</name>", "PARSE_FAILURE"),
        ("<id>1</id><id>2</id><name>Tern</name>", "PARSE_FAILURE"),
        ("<id>3</id><name>Tern</name><colour>red</colour>", "PARSE_FAILURE"),
        ("<id>4</id><name>Tern</name><name>Gull</name>", "PARSE_FAILURE"),
        ("<id>5</id><name>Tern</name><town>Porto</town>", "PARSE_FAILURE"),
        ("<id>6</id><name><b>Tern</b></name>", "PARSE_FAILURE"),
        ("<id>7</id><name>Tern</name><_op>delete</_op>", "PARSE_FAILURE"),
        ("<id>8</id><name>Tern</name><address>Porto</address>", "PARSE_FAILURE"),
        ("<id>9</id><name>Tern</name><brands><depot>x</depot></brands>", "PARSE_FAILURE"),
        (
            r#"<id>10</id><name>Tern</name><brands><brand op="UPSERT">x</brand><brand>y</brand></brands>"#,
            "PARSE_FAILURE",
        ),
        (r#"<id>11</id><name>Tern</name><brands><brand op="MOVE">x</brand></brands>"#, "PARSE_FAILURE"),
        ("<id>12</id><name>Tern</name><staff>many</staff>", "FIELD_FORMAT_ERROR"),
        ("<id>13</id><name>Tern</name><vatNumber>501</vatNumber>", "FIELD_FORMAT_ERROR"),
        ("<id>14</id><name>Tern</name><depots><depot><docks>1</docks></depot></depots>", "REQUIRED_FIELD"),
        (
            "<id>15</id><name>Tern</name><depots><depot><code>A</code></depot><depot><code>A</code></depot></depots>",
            "DUPLICATE_KEY",
        ),
        ("<id>16</id><name>Unknown</name>", "ENRICH_ERROR"),
        (HERON, "CREATED"),
        ("<id>17</id><name>Twin</name><vatNumber>PT501</vatNumber>", "POSSIBLE_DUPLICATE"),
    ];
    on_each_database(|client| {
        assert_eq!(client.send("ERP", &cases.map(|(sent, _)| sent)), cases.map(|(_, detail)| detail));
        let entry = |id| client.get(&format!("quarantine/sources/ERP/entities/{id}"));
        assert_says(&entry(4), "<vendor><id>4</id><name>Tern</name><name>Gull</name></vendor>");
        assert_says(&entry(4), "name (repeated)");
        assert_eq!(texts(&entry(16), "reason"), ["At data quality step 'Real names': Say who the vendor is"]);
    });
}

#[test]
fn an_op_creates_regardless_or_deletes_and_a_grid_links() {
    on_each_database(|client| {
        let twin =
            r#"<vendor op="CREATE"><id>V-2</id><name>Twin</name><vatNumber>PT501</vatNumber></vendor>"#;
        assert_eq!(
            client.send("ERP", &[HERON, twin, r#"<vendor op="DELETE"><id>V-1</id></vendor>"#]),
            ["CREATED", "CREATED", "DELETED"]
        );
        assert_eq!(
            client.send("SHOP", &[r#"<vendor grid="G2"><id>s1</id><staff>2</staff></vendor>"#]),
            ["LINKED_WITH_UPDATE"]
        );
        assert_eq!(client.send("PORTAL", &[r#"<vendor grid="G2"><id>p1</id></vendor>"#]), ["LINKED"]);
        assert_eq!(
            client.send(
                "PORTAL",
                &[
                    "<id>p1</id><staff>3</staff>",
                    "<id>p1</id><iban>X</iban>",
                    r#"<vendor op="DELETE"><id>p1</id></vendor>"#
                ]
            ),
            ["UPDATED", "REQUIRES_UPDATE_APPROVAL", "REQUIRES_END_DATE_APPROVAL"]
        );
    });
}

#[test]
fn a_reference_goes_in_as_the_sources_id_and_is_read_as_a_grid() {
    on_each_database(|client| {
        client.send("ERP", &[&format!("{TERN}<country>PT</country>")]);
        assert_eq!(client.fields("G1"), "<name>Tern</name>");
        client.call(
            "POST /universes/country/records",
            r#"<batch src="ERP"><country><id>PT</id><name>Portugal</name></country></batch>"#,
            202,
        );
        assert_eq!(client.fields("G1"), "<name>Tern</name><country>bbbbc-1</country>");
        assert_says(
            &client.get("records/G1?includeReferenceTitle=true"),
            r#"<country recordTitle="Portugal">"#,
        );
        assert_says(&client.post("sources/SHOP/updates", ""), "<country>PT</country>");
    });
}

#[test]
fn a_character_that_xml_cannot_hold_goes_out_as_a_stand_in_and_its_echo_is_no_edit() {
    on_each_database(|client| {
        let entity = serde_json::json!({"id": "a\"<\u{1}>", "name": "A\u{0}\u{ffff} & <b>\r\n]]>"})
            .as_object()
            .unwrap()
            .clone()
            .into();
        let submission =
            crosstie_hub::Submission { entities: vec![entity], is_awaited: true, ..Default::default() };
        client.repo.intake("vendor", "ERP").submit(submission).unwrap();
        let name = "<name>A[U+0000][U+FFFF] &amp; &lt;b&gt;&#13;\n]]&gt;</name>";
        assert_eq!(client.fields("G1"), name);
        assert_eq!(attributes(&client.get("records/G1/meta"), "entityId")[0], "a\"<[U+0001]>");
        assert_eq!(client.send("ERP", &[&format!("<id>a\"&lt;[U+0001]></id>{name}")]), ["NOOP"]);
    });
}

#[test]
fn a_model_that_was_not_imported_is_served_under_its_own_names() {
    let model = "domains: {3pl: {fields: {1st: text, labels: {type: text, list: true}}, sources: {crm: {}}}}";
    let client = Client::of(model, "3pl");
    let fields = "<_1st>a</_1st><labels><item>x</item></labels>";
    client.call("POST records", &format!(r#"<batch src="crm"><_3pl><id>1</id>{fields}</_3pl></batch>"#), 202);
    let filter = "<filter><fieldValue><fieldId>LABELS</fieldId><operator>EQUALS</operator><value>x</value></fieldValue></filter>";
    assert_says(
        &client.post("records/query", &format!("<RecordQueryRequest>{filter}</RecordQueryRequest>")),
        fields,
    );
}

#[test]
fn edits_to_different_members_are_no_conflict_and_to_the_same_one_are() {
    on_each_database(|client| {
        let conflicts = || client.repo.monitor().status().unwrap().domains["vendor"].conflicts;
        let send = |source, members| client.send(source, &[&format!("{HERON}<address>{members}</address>")]);
        send("ERP", "<street>Quay</street><town>Porto</town>");
        send("SHOP", "<street>Quay</street><town>Porto</town>");
        send("ERP", "<street>Dock</street>");
        send("SHOP", "<town>Braga</town>");
        assert_eq!(conflicts(), 0);
        send("SHOP", "<street>Pier</street>");
        assert_eq!(conflicts(), 1);
    });
}

#[test]
fn a_source_that_is_behind_on_one_item_does_not_undo_it_by_editing_another() {
    on_each_database(|client| {
        let send = |source, docks: [u8; 2]| {
            let item = |(code, docks)| {
                format!(r#"<depot op="UPSERT"><code>{code}</code><docks>{docks}</docks></depot>"#)
            };
            client.send(
                source,
                &[&format!(
                    "{HERON}<depots>{}</depots>",
                    ['A', 'B'].into_iter().zip(docks).map(item).collect::<String>()
                )],
            );
        };
        send("ERP", [1, 1]);
        send("SHOP", [1, 1]);
        send("ERP", [2, 1]);
        send("SHOP", [1, 3]);
        assert_eq!(texts(&client.get("records/G1"), "docks"), ["2", "3"]);
    });
}

#[test]
fn changing_one_part_gives_no_right_to_overwrite_another_unlisted() {
    let depot = |code, docks| {
        format!(r#"<depots><depot op="UPSERT"><code>{code}</code><docks>{docks}</docks></depot></depots>"#)
    };
    let address = |members| format!("<address>{members}</address>");
    let two_depots =
        "<depots><depot><code>A</code></depot><depot><code>B</code></depot></depots>".to_string();
    let stories = [
        [two_depots, depot('A', 1), depot('B', 2), depot('A', 3)],
        ["<street>Quay</street><town>Porto</town>", "<town/>", "<street/>", "<town>Braga</town>"]
            .map(address),
    ];
    for [start, theirs, beside, over] in &stories {
        on_each_database(|client| {
            let send = |source, fields| {
                client.send(source, &[&format!("{HERON}{fields}")]);
                client.repo.monitor().status().unwrap().domains["vendor"].conflicts
            };
            let before =
                [send("ERP", start), send("SHOP", start), send("ERP", theirs), send("SHOP", beside)][3];
            assert_eq!(send("SHOP", over), before + 1, "{over}");
        });
    }
}
