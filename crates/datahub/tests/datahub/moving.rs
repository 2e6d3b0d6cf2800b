use std::{fs, path::PathBuf};

use crosstie_datahub::migrate_records;

use crate::support::*;

fn pages() -> [PathBuf; 2] {
    ["records/vendors.xml", "records/countries.xml"].map(example)
}

#[test]
fn records_come_over_with_their_links_and_no_source_is_told_what_it_knows() {
    on_each_database(|client| {
        assert_eq!(migrate_records(&client.repo, &pages()).unwrap().1, [""; 0]);
        assert_eq!(
            attributes(&client.get("records/G1/meta"), "entityId"),
            ["c0a80002-0000-4000-8000-000000000001", "V-1", "heron", "s-71", "G1"]
        );
        assert_says(&client.get("records/G1?includeReferenceTitle=true"), r#"recordTitle="Portugal""#);
        assert_eq!(client.fields("G2"), "<name>Heron Corks</name><address><town>Porto</town></address>");
        client.call("POST sources/ERP/updates", "", 204);
        client.call("POST sources/SHOP/updates", "", 204);

        assert_eq!(client.send("SHOP", &["<id>s-71</id><name>Heron Ltd</name><country/>"]), ["UPDATED"]);
        migrate_records(&client.repo, &pages()).unwrap();
        assert_says(
            &client.post("sources/ERP/updates", ""),
            "<id>V-1</id><name>Heron Ltd</name><country/></vendor>",
        );
    });
}

#[test]
fn records_that_refer_to_each_other_come_over_too() {
    let fields = "{name: text, partner: {type: reference, to: person, enforce_incoming: true, enforce_outgoing: true}}";
    let client = Client::of(
        &format!(
            "domains: {{person: {{fields: {fields}, sources: {{datahub: {{}}, crm: {{channel: changed}}}}}}}}"
        ),
        "person",
    );
    let record = |own, other| {
        let fields =
            format!("<Fields><person><name>{own}</name><partner>{other}</partner></person></Fields>");
        format!(
            r#"<Record recordId="{own}">{fields}<links><link source="crm" entityId="c{own}"/></links></Record>"#
        )
    };
    let file = tempfile::NamedTempFile::new().unwrap();
    fs::write(
        &file,
        format!(
            r#"<RecordQueryResponse totalCount="3">{}{}</RecordQueryResponse>"#,
            record(1, 2),
            record(2, 1)
        ),
    )
    .unwrap();
    assert_eq!(
        migrate_records(&client.repo, &[file.path().into()]).unwrap().1,
        ["the files have 2 of the 3 records of person. A page may be missing"]
    );
    assert_eq!(texts(&client.get("records/sources/crm/entities/c1"), "partner"), ["bbbbc-2"]);
    client.call("POST sources/crm/updates", "", 204);
}

#[test]
fn one_unfit_file_stops_the_move_before_anything_is_stored() {
    let vendors = fs::read_to_string(&pages()[0]).unwrap();
    let cases = [
        (vendors.replace("links>", "ties>"), "line 2: the record has no <links>"),
        (vendors.replace("vendor>", "seller>"), "no domain takes <seller>"),
        (vendors.replace("</name>", "</name><iban>*****</iban>"), "line 5: <iban> is masked"),
        (vendors.replace("SHOP", "TILL"), "has no source `TILL`"),
        (vendors.replace("</RecordQueryResponse>", ""), "the document ends"),
        ("<error><message>No.</message></error>".into(), "its root is <error>"),
    ];
    on_each_database(|client| {
        for (text, cause) in &cases {
            let file = tempfile::NamedTempFile::new().unwrap();
            fs::write(&file, text).unwrap();
            assert_says(
                &migrate_records(&client.repo, &[pages()[1].clone(), file.path().into()])
                    .err()
                    .unwrap()
                    .to_string(),
                cause,
            );
        }
        assert_eq!(attributes(&client.get("/universes"), "activeRecords"), ["0", "0"]);
    });
}

#[test]
fn loading_again_leaves_alone_the_links_that_were_undone_since() {
    on_each_database(|client| {
        migrate_records(&client.repo, &pages()).unwrap();
        client.call("DELETE records/G1/sources/PORTAL/unlink", "", 200);
        client.call("DELETE records/G2/sources/SHOP/unlink", "", 200);
        client.call("DELETE records/G2/sources/ERP/unlink", "", 403);
        client.post("sources/ERP/entities/V-1/swap/N-1", "");
        let everything = || {
            client.post("records/query", r#"<RecordQueryRequest includeSourceLinks="true"/>"#)
                + &client.post("quarantine/query", "")
        };
        let before = everything();
        migrate_records(&client.repo, &pages()).unwrap();
        assert_eq!(everything(), before);
    });
}
