use crosstie_hub::{Caller, NewToken, Role};

use crate::support::*;

fn acting_as(client: &Client, name: &str, role: Role, token: impl Fn(NewToken) -> NewToken) -> Client {
    let (hub, (source, domains, unmasked, expires)) = (client.repo.hub(), Default::default());
    let new =
        token(NewToken { name: name.into(), role, repo: "main".into(), source, domains, unmasked, expires });
    let secret = hub.tokens(&Caller::operator("test")).create(&new).unwrap().token.unwrap();
    let mut other = client.clone();
    other.repo = hub.repo(client.repo.name(), hub.authenticate(&secret).unwrap());
    other
}

/// Who may call a route besides an admin: a steward (S), a reader (R), or the source that it is about (O).
fn allowed(method: &str, path: &str) -> &'static str {
    match (method, path) {
        ("POST", "sources/{source}/records/updates") => "S",
        (_, "sources/{source}/records/updates/{request}" | "records/updates/{batch}" | "staging") => "SRO",
        (_, "sources/{source}/staging/{area}/{staged}" | "sources/{source}/channels/query") => "SRO",
        _ if path.starts_with("sources") && path.contains("updates") => "O",
        _ if path == "records" || path.starts_with("staging") || path.starts_with("sources") => "SO",
        ("GET", _) | (_, "records/query" | "records/enddated" | "match" | "quarantine/query") => "SR",
        _ => "S",
    }
}

fn body_for(path: &str) -> String {
    let area = "<sourceId>ERP</sourceId><stagingAreaId>trial</stagingAreaId>";
    match path {
        "records" | "match" | "staging/{area}" => batch("ERP", &[HERON]),
        "records/query" => "<RecordQueryRequest/>".into(),
        "records/enddate" => "<RecordEndDateRequest><recordId>none</recordId></RecordEndDateRequest>".into(),
        "records/enddated/purge" => {
            "<RecordPurgeRequest><recordId>none</recordId></RecordPurgeRequest>".into()
        }
        "sources/{source}/records/updates" => "<RecordSourceUpdateRequest/>".into(),
        "sources/{source}/channels/query" => r#"<Query queryType="PENDING"/>"#.into(),
        "staging" => format!("<StagingQueryRequest>{area}</StagingQueryRequest>"),
        _ if path.starts_with("staging") => format!("<StagingActionRequest>{area}</StagingActionRequest>"),
        _ => String::new(),
    }
}

/// These show each caller only what it may see, and refuse nobody.
const LISTS: [(&str, &str); 2] =
    [("records/updates", "<BatchHistoryQuery/>"), ("transactions", "<TransactionQueryRequest/>")];

#[test]
fn every_route_is_open_to_just_the_roles_that_need_it() {
    on_each_database(|client| {
        client.send("ERP", &[HERON]);
        let source = |name: &str| {
            acting_as(client, name, Role::Source, |new| NewToken { source: Some(name.into()), ..new })
        };
        let callers = [
            ('S', acting_as(client, "steward", Role::Steward, |new| new)),
            ('R', acting_as(client, "reader", Role::Reader, |new| new)),
            ('O', source("ERP")),
            ('-', source("SHOP")),
            (
                '-',
                acting_as(client, "countries", Role::Reader, |new| NewToken {
                    domains: vec!["country".into()],
                    ..new
                }),
            ),
        ];
        for (method, pattern) in crosstie_datahub::routes() {
            let path = pattern.split('/').map(|segment| match segment {
                "{source}" | "{channel}" => "ERP",
                _ if segment.starts_with('{') => "1",
                word => word,
            });
            let route = format!("{method} {}", path.collect::<Vec<_>>().join("/"));
            for (letter, caller) in &callers {
                if let Some((_, query)) = LISTS.iter().find(|(list, _)| *list == pattern) {
                    assert_eq!(
                        caller.post(pattern, query).contains("ERP"),
                        *letter != '-',
                        "{route} as {letter}"
                    );
                    continue;
                }
                let reply = caller.reply(&route, body_for(pattern).as_bytes());
                assert_eq!(
                    reply.status != 403,
                    allowed(method, pattern).contains(*letter),
                    "{route} as {letter}: {}",
                    reply.body
                );
            }
        }
        assert_eq!(texts(&callers[4].1.get("/universes"), "name"), ["country"]);
        callers[2].1.call("GET /universes", "", 403);
    });
}

#[test]
fn a_masked_field_is_neither_shown_nor_searched() {
    on_each_database(|client| {
        let secret = "<iban>PT50secret</iban>";
        client.send(
            "ERP",
            &[
                &format!("{HERON}{secret}"),
                &format!("{NAMELESS}{secret}"),
                &format!("{TERN}{secret}{secret}"),
            ],
        );
        client.send(
            "SHOP",
            &[&format!("<id>1</id><address>{secret}</address>"), &format!("<id>2{secret}</id>")],
        );
        client.call("POST staging/trial", &batch("ERP", &[&format!("{TERN}{secret}")]), 202);
        let reader = acting_as(client, "reader", Role::Reader, |new| new);
        let shown = [
            reader.get("records/G1"),
            reader.get("records/G1/history"),
            reader.post("records/query", "<RecordQueryRequest/>"),
            reader.post("match", &batch("SHOP", &[HERON])),
            reader.post("quarantine/query", ""),
            reader.post("staging", &body_for("staging")),
        ];
        shown.iter().for_each(|reply| {
            assert!(reply.contains("<iban>*****</iban>") && !reply.contains("secret"), "{reply}")
        });
        assert!(
            [1, 2].iter().all(|id| !reader
                .get(&format!("records/updates/{id}?includeEntities=true"))
                .contains("secret"))
        );
        let guess = r#"<QuarantineQueryRequest><filter><field name="IBAN" value="PT"/></filter></QuarantineQueryRequest>"#;
        assert_eq!(attributes(&reader.post("quarantine/query", guess), "totalCount"), ["0"]);
        for guess in [
            "<filter><fieldValue><fieldId>IBAN</fieldId><operator>STARTS_WITH</operator><value>PT</value></fieldValue></filter>",
            "<sort><sortField><fieldId>IBAN</fieldId></sortField></sort>",
        ] {
            reader.call(
                "POST records/query",
                &format!("<RecordQueryRequest>{guess}</RecordQueryRequest>"),
                403,
            );
        }
    });
}
