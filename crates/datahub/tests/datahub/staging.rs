use crate::support::*;

const AREA: &str = "<sourceId>ERP</sourceId><stagingAreaId>trial</stagingAreaId>";

fn stage(client: &Client) -> String {
    client.call("POST staging/trial", &batch("ERP", &[HERON, NAMELESS, TERN]), 202)
}

fn query(client: &Client, attributes: &str, criteria: &str) -> String {
    client.post(
        "staging",
        &format!("<StagingQueryRequest {attributes}>{AREA}<filter>{criteria}</filter></StagingQueryRequest>"),
    )
}

fn act(client: &Client, action: &str, criteria: &str) -> String {
    client.post(
        &format!("staging/{action}"),
        &format!("<StagingActionRequest>{AREA}<filter>{criteria}</filter></StagingActionRequest>"),
    )
}

fn staged(client: &Client) -> Vec<String> {
    attributes(&query(client, "", ""), "sourceEntityId")
}

fn names(client: &Client) -> Vec<String> {
    texts(&client.post("records/query", "<RecordQueryRequest/>"), "name")
}

#[test]
fn a_staged_batch_has_a_status_and_changes_nothing() {
    on_each_database(|client| {
        assert!(stage(client).ends_with("/records/updates/1"));
        assert_says(
            &client.get("records/updates/1"),
            "<createdByType>STAGING</createdByType><state>COMPLETED</state>",
        );
        assert_eq!(names(client), [""; 0]);
    });
}

#[test]
fn staged_entities_are_found_and_summed_up() {
    on_each_database(|client| {
        assert_eq!(staged(client), [""; 0]);
        stage(client);
        let cases: [(_, &[_]); 6] = [
            ("<state>COMPLETED.*</state>", &["V-1", "V-2"]),
            ("<state>QUARANTINED.REQUIRED_FIELD</state><state>COMPLETED.NOOP</state>", &["V-9"]),
            ("<createDateRelative>PAST_HOUR</createDateRelative>", &["V-1", "V-9", "V-2"]),
            ("<createdDate><from>2031-05-09T15:00:00</from></createdDate>", &[]),
            ("<sourceEntityIds><sourceEntityId>V-2</sourceEntityId></sourceEntityIds>", &["V-2"]),
            ("<stagedEntryIds><stagedEntryId>4294967296</stagedEntryId></stagedEntryIds>", &["V-1"]),
        ];
        for (criteria, expected) in cases {
            assert_eq!(attributes(&query(client, "", criteria), "sourceEntityId"), expected, "{criteria}");
        }
        let token = attributes(&query(client, r#"limit="2""#, ""), "offsetToken").remove(0);
        for token in [&token, "2"] {
            assert_eq!(
                attributes(&query(client, &format!(r#"offsetToken="{token}""#), ""), "sourceEntityId"),
                ["V-2"]
            );
        }
        assert_xml(
            &query(client, r#"includeRecords="false" includeSummary="true""#, ""),
            r#"<StagingQueryResponse resultCount="0" totalCount="3"><StagingAreaSummary>
            <entityResultSummary name="COMPLETED.CREATED" count="2"/><entityResultSummary name="QUARANTINED.REQUIRED_FIELD" count="1"/>
            </StagingAreaSummary></StagingQueryResponse>"#,
        );
    });
}

#[test]
fn one_staged_entity_keeps_its_id_while_others_leave() {
    on_each_database(|client| {
        stage(client);
        act(client, "delete", "<state>COMPLETED.*</state>");
        assert_xml(
            &client.get("sources/ERP/staging/trial/4294967297"),
            r#"<StagedEntity id="4294967297" sourceEntityId="V-9" createdDate="NOW" state="QUARANTINED.REQUIRED_FIELD">
            <message>`name` is required, and the record would be left without it. Send a value for it.</message>
            <entity><vendor><id>V-9</id><staff>3</staff></vendor></entity></StagedEntity>"#,
        );
        for gone in ["trial/4294967296", "trial/x", "other/4294967297"] {
            client.call(&format!("GET sources/ERP/staging/{gone}"), "", 404);
        }
    });
}

#[test]
fn a_commit_contributes_only_what_was_chosen() {
    on_each_database(|client| {
        stage(client);
        assert_eq!(
            act(client, "commit", "<state>COMPLETED.CREATED</state>"),
            r#"<MdmActionResponse resultCount="2"/>"#
        );
        assert_eq!(
            (names(client), staged(client)),
            (vec!["Heron".into(), "Tern".into()], vec!["V-9".into()])
        );
    });
}

#[test]
fn a_resubmission_is_tried_on_todays_records() {
    on_each_database(|client| {
        stage(client);
        client.send("SHOP", &[HERON]);
        assert_eq!(act(client, "resubmit", ""), r#"<MdmActionResponse resultCount="3"/>"#);
        assert_eq!(attributes(&query(client, "", ""), "state")[0], "COMPLETED.LINKED");
    });
}

#[test]
fn deleted_entities_leave_the_area() {
    on_each_database(|client| {
        stage(client);
        assert_eq!(act(client, "delete", "<sourceEntityIds/>"), r#"<MdmActionResponse resultCount="0"/>"#);
        assert_eq!(act(client, "delete", ""), r#"<MdmActionResponse resultCount="3"/>"#);
        assert!(staged(client).is_empty() && names(client).is_empty());
    });
}

#[test]
fn a_criterion_that_is_blank_or_repeated_never_widens_an_action() {
    on_each_database(|client| {
        stage(client);
        let delete = |filter: &str, status| {
            client.call(
                "POST staging/delete",
                &format!("<StagingActionRequest>{AREA}{filter}</StagingActionRequest>"),
                status,
            )
        };
        delete("<filter><state/></filter>", 400);
        delete("<filter/><filter><state>COMPLETED.NOOP</state></filter>", 400);
        delete(r#"<filter op="OR"><state>QUARANTINED.*</state><createdDate/></filter>"#, 200);
        assert_eq!(staged(client), ["V-1", "V-2"]);
    });
}
