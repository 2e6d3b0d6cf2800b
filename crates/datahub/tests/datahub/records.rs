use crate::support::*;

/// Ash, Birch, cedar and Dogwood, made a minute apart. Ash is the last to change.
fn plant(client: &Client) {
    let vendors = [
        (
            "ERP",
            "<id>1</id><name>Ash</name><staff>9</staff><since>2020-01-01</since><tier>Gold</tier><country>XX</country>",
        ),
        (
            "ERP",
            "<id>2</id><name>Birch</name><staff>100</staff><since>2021-06-30</since><tier>Silver</tier><brands><brand>b1</brand></brands>",
        ),
        ("SHOP", "<id>3</id><name>cedar</name><staff>100</staff><address><town>Porto</town></address>"),
        (
            "SHOP",
            "<id>4</id><name>Dogwood</name><depots><depot><code>A</code></depot><depot><code>B</code></depot></depots>",
        ),
        ("ERP", "<id>1</id><staff>10</staff>"),
    ];
    for (source, vendor) in vendors {
        client.send(source, &[vendor]);
        client.wait_a_minute();
    }
}

fn request(attributes: &str, children: &str) -> String {
    format!("<RecordQueryRequest {attributes}>{children}</RecordQueryRequest>")
}

/// The first letters of the names.
fn initials(page: &str) -> String {
    texts(page, "name").iter().map(|name| name[..1].to_uppercase()).collect()
}

fn field(id: &str, operator: &str, values: &[&str]) -> String {
    let values: String = values.iter().map(|value| format!("<value>{value}</value>")).collect();
    format!("<fieldValue><fieldId>{id}</fieldId><operator>{operator}</operator>{values}</fieldValue>")
}

fn sort(keys: &[(&str, &str)]) -> String {
    let key = |(id, way): &(&str, &str)| {
        format!("<sortField><fieldId>{id}</fieldId><direction>{way}</direction></sortField>")
    };
    format!("<sort>{}</sort>", keys.iter().map(key).collect::<String>())
}

#[test]
fn a_query_shows_the_fields_of_its_view_with_titles_and_links() {
    on_each_database(|client| {
        client.send("ERP", &[&format!("{HERON}<address><street>Quay</street><town>Porto</town></address>")]);
        assert_xml(
            &client.post(
                "records/query",
                &request(
                    r#"limit="1000" offsetToken="" includeSourceLinks="true""#,
                    "<view><fieldId>TOWN</fieldId><fieldId>VAT</fieldId></view>",
                ),
            ),
            r#"<RecordQueryResponse resultCount="1" totalCount="1">
            <Record recordId="G1" createdDate="NOW" updatedDate="NOW" recordTitle="Heron / Porto">
              <Fields><vendor><vatNumber>PT501</vatNumber><address><town>Porto</town></address></vendor></Fields>
              <links>
                <link source="ERP" entityId="V-1" establishedDate="NOW"/>
                <link source="REPORTS" entityId="G1" establishedDate="NOW"/>
              </links>
            </Record></RecordQueryResponse>"#,
        );
    });
}

#[test]
fn each_criterion_finds_its_records() {
    let cases = [
        (field("NAME", "EQUALS", &["Birch"]), "B"),
        (field("NAME", "EQUALS", &["birch"]), "B"),
        (field("NAME", "NOT_EQUALS", &["Birch"]), "ACD"),
        (field("NAME", "CONTAINS", &["D"]), "CD"),
        (field("NAME", "STARTS_WITH", &["Dog"]), "D"),
        (field("NAME", "ENDS_WITH", &["h"]), "AB"),
        (field("STAFF", "EQUALS", &["100"]), "BC"),
        (field("STAFF", "GREATER_THAN", &["10"]), "BC"),
        (field("STAFF", "GREATER_THAN_EQUAL", &["10"]), "ABC"),
        (field("STAFF", "LESS_THAN", &["100"]), "A"),
        (field("STAFF", "LESS_THAN_EQUAL", &["9"]), ""),
        (field("STAFF", "IS_NULL", &[]), "D"),
        (field("TOWN", "IS_NOT_NULL", &[]), "C"),
        (field("SINCE", "BETWEEN", &["2020-01-02", "2021-06-30"]), "B"),
        (field("TIER", "EQUALS", &["Gold", "Silver"]), "AB"),
        (field("TIER", "IS_INVALID", &[]), ""),
        (field("CODE", "EQUALS", &["B"]), "D"),
        (field("BRAND", "STARTS_WITH", &["b"]), "B"),
        (field("STAFF", "EQUALS", &["100"]) + &field("TIER", "IS_NULL", &[]), "C"),
        (
            "<createdDate><from>2031-05-09T14:04:22Z</from><to>2031-05-09T14:05:22Z</to></createdDate>"
                .into(),
            "BC",
        ),
        ("<updatedDate><from>2031-05-09T14:06:00Z</from><to/></updatedDate>".into(), "AD"),
        ("<tags><tagName>Large vendor</tagName></tags>".into(), "BC"),
        ("<creatingSourceId>SHOP</creatingSourceId>".into(), "CD"),
        ("<sourceLink><sourceId>SHOP</sourceId><linkType>NOT_LINKED</linkType></sourceLink>".into(), "AB"),
        (
            "<unresolvedReference><fieldId>COUNTRY</fieldId><sourceId>@all</sourceId></unresolvedReference>"
                .into(),
            "A",
        ),
        (
            "<unresolvedReference><fieldId>COUNTRY</fieldId><sourceId>SHOP</sourceId></unresolvedReference>"
                .into(),
            "",
        ),
        (
            field("NAME", "EQUALS", &["Ash"])
                + "<recordIds><recordId>G4</recordId><recordId>G2</recordId><recordId>?</recordId></recordIds>",
            "BD",
        ),
    ];
    on_each_database(|client| {
        plant(client);
        let found = |filter: String| initials(&client.post("records/query", &request("", &filter)));
        for (criteria, expected) in &cases {
            assert_eq!(found(format!("<filter>{criteria}</filter>")), *expected, "{criteria}");
        }
        assert_eq!(found(format!(r#"<filter op="OR">{}{}</filter>"#, cases[0].0, cases[4].0)), "BD");
    });
}

#[test]
fn pages_follow_the_order_that_was_asked_for() {
    let cases: [(&[_], _); 5] = [
        (&[], "ABCD"),
        (&[("@createdDate", "DESC")], "DCBA"),
        (&[("@updatedDate", "ASC")], "BCDA"),
        (&[("NAME", "DESC")], "DCBA"),
        (&[("STAFF", "DESC"), ("NAME", "DESC")], "CBAD"),
    ];
    on_each_database(|client| {
        plant(client);
        for (keys, expected) in cases {
            let (mut found, mut token) = (String::new(), Some(String::new()));
            while let Some(given) = token {
                let page = client.post(
                    "records/query",
                    &request(&format!(r#"limit="1" offsetToken="{given}""#), &sort(keys)),
                );
                assert_eq!(attributes(&page, "totalCount"), ["4"]);
                found += &initials(&page);
                token = attributes(&page, "offsetToken").pop();
            }
            assert_eq!(found, expected, "{keys:?}");
        }
        let token =
            attributes(&client.post("records/query", &request(r#"limit="1""#, "")), "offsetToken").remove(0);
        client.call(
            "POST records/query",
            &request(&format!(r#"offsetToken="{token}""#), &sort(cases[3].0)),
            400,
        );
    });
}

#[test]
fn a_page_holds_no_more_than_two_hundred() {
    on_each_database(|client| {
        let vendors: Vec<_> =
            (0..201).map(|number| format!("<id>{number}</id><name>n{number}</name>")).collect();
        client.send("ERP", &vendors.iter().map(String::as_str).collect::<Vec<_>>());
        assert_says(
            &client.post("records/query", &request(r#"limit="1000""#, "")),
            r#"resultCount="200" totalCount="201" offsetToken"#,
        );
        assert_eq!(texts(&client.post("sources/SHOP/updates?limit=1000", ""), "name").len(), 200);
    });
}

#[test]
fn a_query_that_cannot_be_meant_is_refused() {
    let filters = [
        (field("name", "EQUALS", &["x"]), "no field has the unique ID 'name'"),
        (field("", "EQUALS", &["x"]), "needs a <fieldId>"),
        (field("NAME", "LIKE", &["x"]), "an operator cannot be 'LIKE'"),
        (field("NAME", "BETWEEN", &["a", "b"]), "cannot apply BETWEEN"),
        (field("CODE", "IS_NULL", &[]), "cannot apply IS_NULL"),
        (field("NAME", "EQUALS", &["a", "b"]), "EQUALS takes 1"),
        (field("NAME", "EQUALS", &[" "]), "has 0 values"),
        (field("STAFF", "EQUALS", &["many"]), "staff"),
        ("<createdDate><from>yesterday</from></createdDate>".into(), "Write it like"),
        ("<tags><tagName>Small</tagName></tags>".into(), "has no tag `Small`"),
        ("<sourceLink><sourceId>ERP</sourceId><linkType>SOME</linkType></sourceLink>".into(), "linkType"),
        ("<recordIds/>".into(), "Give it 1 to 100"),
        ("<fieldvalue/>".into(), "is not known"),
    ];
    let others = [
        (request("", &sort(&[("NAME", "UP")])), "a direction"),
        (request("", &sort(&[("COUNTRY", "ASC")])), "cannot sort"),
        (request("", "<view><fieldId>COLOUR</fieldId></view>"), "COLOUR"),
        (request(r#"offsetToken="0""#, ""), "no token"),
        (request(r#"limit="0""#, ""), "1 to 200"),
        (request(r#"xmlns="urn:x""#, ""), "xmlns"),
    ];
    on_each_database(|client| {
        let filtered = filters
            .iter()
            .map(|(filter, cause)| (request("", &format!("<filter>{filter}</filter>")), *cause));
        for (body, cause) in filtered.chain(others.clone()) {
            assert_says(&texts(&client.call("POST records/query", &body, 400), "message")[0], cause);
        }
    });
}

#[test]
fn a_record_is_read_by_its_grid() {
    on_each_database(|client| {
        client.send("ERP", &[TERN]);
        assert_xml(
            &client.get("records/G1"),
            r#"<vendor grid="G1" source="ERP" createddate="US-NOW" updateddate="US-NOW"><id>G1</id><name>Tern</name></vendor>"#,
        );
        client.wait_a_minute();
        client.post("records/G1/enddate", "");
        assert_xml(
            &client.get("records/G1"),
            r#"<vendor grid="G1" source="ERP" version="1" startdate="US-NOW" transactionId="t1-0"
                enddate="05-09-2031T14:04:22.417+0000" enddatesource="*MDM*"><id>G1</id><name>Tern</name></vendor>"#,
        );
        assert!(client.call("GET records/G2", "", 404).starts_with("<errors><error>"));
    });
}

#[test]
fn a_record_is_read_by_any_id_that_a_source_has_for_it() {
    on_each_database(|client| {
        client.send("ERP", &["<id>a/b c@d:é%+</id><name>Tern</name>"]);
        assert_eq!(
            client.get("records/sources/ERP/entities/a%2Fb%20c%40d:%C3%A9%25+"),
            client.get("records/G1")
        );
        client.call("GET records/sources/SHOP/entities/1", "", 404);
    });
}

#[test]
fn the_history_has_a_period_for_each_version() {
    on_each_database(|client| {
        client.send("ERP", &[TERN]);
        client.wait_a_minute();
        client.send("SHOP", &[r#"<vendor grid="G1"><id>s1</id><name>Gull</name></vendor>"#]);
        assert_xml(
            &client.get("records/G1/history"),
            r#"<RecordHistoryResponse resultCount="2" totalCount="2" grid="G1">
            <vendor grid="G1" source="ERP" version="1" startdate="US-NOW" transactionId="t1-0"
                enddate="05-09-2031T14:04:22.417+0000" enddatesource="SHOP"><id>G1</id><name>Tern</name></vendor>
            <vendor grid="G1" source="SHOP" version="2" startdate="05-09-2031T14:04:22.417+0000" transactionId="t2-0">
                <id>G1</id><name>Gull</name></vendor>
            </RecordHistoryResponse>"#,
        );
        let first = client.get("records/G1/history?latestFirst=true&limit=1");
        let second = client.get(&format!(
            "records/G1/history?latestFirst=true&offsetToken={}",
            attributes(&first, "offsetToken")[0]
        ));
        assert_eq!([first, second].map(|page| initials(&page)), ["G", "T"]);
        assert!(client.call("GET records/G2/history", "", 404).starts_with("<errors>"));
    });
}

#[test]
fn the_metadata_has_the_links_and_the_end_date() {
    on_each_database(|client| {
        client.send("ERP", &[TERN, r#"<vendor op="DELETE"><id>V-2</id></vendor>"#]);
        assert_xml(
            &client.get("records/G1/meta"),
            r#"<Record recordId="G1" endDate="NOW"><links><link source="ERP" entityId="V-2" establishedDate="NOW"/>
            <link source="REPORTS" entityId="G1" establishedDate="NOW"/></links></Record>"#,
        );
    });
}

#[test]
fn end_dated_records_have_a_list_of_their_own() {
    on_each_database(|client| {
        client.send("ERP", &[HERON, TERN, r#"<vendor op="DELETE"><id>V-2</id></vendor>"#]);
        assert_xml(
            &client.post("records/enddated?limit=5", "<RecordQueryRequest/>"),
            r#"<RecordQueryResponse resultCount="1" totalCount="1">
            <Record recordId="G2"><Fields><vendor><name>Tern</name></vendor></Fields></Record></RecordQueryResponse>"#,
        );
        assert_eq!(initials(&client.post("records/query", &request("", ""))), "H");
    });
}
