//! Who gets in, what they are shown, and what becomes of a form that is refused.

use serde_json::{Value as Json, json};

use super::visitor::Visitor;
use crate::{
    office::{MODEL, Office, callers},
    support::{Project, TOKEN, assert_says, eventually},
};

type Form = &'static [(&'static str, &'static str)];

/// Every page, a visit to it, who may see it, and a form that only a steward, or only an admin, may send there.
#[rustfmt::skip]
const PAGES: &[(&str, &str, &str, Form, &str)] = &[
    ("overview", "", "GASRpq", &[], ""),
    ("records", "", "GASRpq", &[], ""),
    ("records/{domain}", "people", "GASRp", &[], ""),
    ("records/{domain}/export", "people", "GASRp", &[], ""),
    ("records/{domain}/suggestions", "people", "GASRp", &[], ""),
    ("record/{id}", "RECORD", "GASRp", &[("do", "retry"), ("source", "crm"), ("record", "RECORD")], "GAS"),
    ("record/{id}/referrers", "RECORD", "GASRp", &[], ""),
    ("record/{id}/waits/{source}", "RECORD erp", "GASRp", &[("do", "retry"), ("source", "erp"), ("record", "RECORD")], "GAS"),
    ("record/{id}/{action}", "RECORD end-date", "GAS", &[("do", "confirm"), ("version", "99")], "GAS"),
    ("record/{id}/{action}", "RECORD edit", "GAS", &[("field.age", "3"), ("was.age", "")], "GAS"),
    ("record/{id}/{action}", "RECORD split?link=erp/E1", "GAS", &[], "GAS"),
    ("quarantine", "", "GASRpq", &[], ""),
    ("quarantine/{domain}", "people", "GASRp", &[("do", "approve"), ("scope", "all"), ("sure", "true")], "GAS"),
    ("entry/{id}", "ENTRY", "GASRp", &[("do", "approve")], "GAS"),
    ("waiting", "", "GASRpq", &[], ""),
    ("waiting/{tab}", "conflicts", "GASRpq", &[("do", "dismiss"), ("domain", "people"), ("conflict", "0")], "GAS"),
    ("waiting/{tab}", "held", "GASRpq", &[("do", "release"), ("source", "crm"), ("record", "RECORD")], "GAS"),
    ("waiting/{tab}", "pending", "GASRpq", &[("do", "release"), ("source", "crm"), ("record", "RECORD")], "GAS"),
    ("waiting/{tab}", "failed", "GASRpq", &[("do", "release"), ("source", "crm"), ("record", "RECORD")], "GAS"),
    ("waiting/{tab}", "disputed", "GASRpq", &[("do", "release"), ("source", "crm"), ("record", "RECORD")], "GAS"),
    ("waiting/{tab}", "queued", "GASRpq", &[("do", "release"), ("source", "crm"), ("record", "RECORD")], "GAS"),
    ("flows", "", "GASR", &[("do", "run"), ("flow", "feed")], "GAS"),
    ("flows/{flow}", "feed", "GASR", &[("do", "retry"), ("key", "1")], "GAS"),
    ("subscriptions/{name}", "vet", "GASR", &[("do", "subscribe"), ("domain", "animals"), ("record", "0")], "GAS"),
    ("cross-references?type={type}", "people", "GASRp", &[("do", "remove"), ("remove", "C9")], "GAS"),
    ("load", "", "GAS", &[], "GAS"),
    ("staging/{domain}/{source}/{area}", "people crm trial", "GASRp", &[("do", "run")], "GAS"),
    ("batches", "", "GASRpq", &[], ""),
    ("batches/{id}", "1", "GASRp", &[], ""),
    ("model", "", "GAS", &[("do", "plan"), ("base", "2"), ("text", MODEL)], "GA"),
    ("sources", "", "GASRpq", &[("do", "active"), ("domain", "people"), ("source", "crm")], "GAS"),
    ("tokens", "", "GA", &[("do", "create"), ("name", "new"), ("role", "reader")], "GA"),
    ("audit", "", "GA", &[], ""),
];

impl Office {
    fn secret(&self, name: &str, grant: Json) -> String {
        self.token(name, grant).replace("Bearer ", "")
    }

    fn admin(&self) -> Visitor {
        Visitor::with_token(&self.node, TOKEN)
    }
}

#[test]
fn every_page_and_form_lets_through_just_the_roles_that_it_should_and_shows_them_nothing_masked() {
    let mut listed: Vec<_> =
        PAGES.iter().map(|page| (page.0.split('?').next().unwrap(), !page.4.is_empty())).collect();
    listed.dedup();
    assert_eq!(listed, crosstie_console::paths().collect::<Vec<_>>());
    Project::on_each_database(|project| {
        let office = Office::open(project);
        let mut visitors = Vec::new();
        for (letter, grant) in callers() {
            let secret = office.secret(&format!("caller-{}", letter as u8), grant.clone());
            if grant["role"] == "source" {
                let refused = Visitor::stranger(&office.node).post("/console/sign-in", &[("token", &secret)]);
                assert_eq!((refused.status(), refused.header("set-cookie")), (403, ""));
            } else {
                visitors.push((letter, Visitor::with_token(&office.node, &secret)));
            }
        }
        let (stranger, mut pages_with_secrets) = (Visitor::stranger(&office.node), 0);
        for &(pattern, arguments, readers, form, senders) in PAGES {
            let page = office.fill(pattern, arguments);
            let form: Vec<_> = form
                .iter()
                .map(|&(name, value)| (name, if value == "RECORD" { &office.record } else { value }))
                .collect();
            assert_says(stranger.get(&page).header("location"), &["/console/sign-in?next="]);
            assert_eq!(
                stranger.post(&page, &form).status(),
                if senders.is_empty() { 405 } else { 401 },
                "{page}"
            );
            for (letter, visitor) in &visitors {
                let (shown, sent) = (visitor.get(&page), visitor.post(&page, &form));
                let expected: &[_] = if readers.contains(*letter) { &[200, 303] } else { &[403] };
                assert!(expected.contains(&shown.status()), "{letter} at {page}: {}", shown.text());
                assert!(
                    senders.is_empty() || (sent.status() == 403) != senders.contains(*letter),
                    "{letter} to {page}: {}",
                    sent.text()
                );
                assert!(sent.status() < 500, "{letter} to {page}: {}", sent.text());
                let shows_secret = shown.text().contains("Secret") || sent.text().contains("Secret");
                assert!(
                    !shows_secret || "GA".contains(*letter),
                    "{letter} at {page}: {}{}",
                    shown.text(),
                    sent.text()
                );
                pages_with_secrets += usize::from(shows_secret && *letter == 'A');
                assert_says(
                    shown.header("content-security-policy"),
                    &["default-src 'none'", "frame-ancestors 'none'"],
                );
            }
        }
        assert!(pages_with_secrets >= 10, "{pages_with_secrets}");
        assert!(!office.node.log().contains("Secret"));
    });
}

#[test]
fn a_form_from_another_site_or_session_does_nothing() {
    let office = Office::open(Project::on("crosstie.db"));
    let (mut visitor, pause) = (office.admin(), [("do", "paused"), ("domain", "people"), ("source", "crm")]);
    let state =
        || office.node.client.ok("GET R/status", "")["domains"]["people"]["sources"]["crm"]["state"].clone();
    for from in [
        ("sec-fetch-site", "cross-site"),
        ("sec-fetch-site", "same-site"),
        ("origin", "http://elsewhere.example"),
        ("origin", "null"),
    ] {
        assert_eq!(visitor.post_with(from, "sources", &pause).status(), 403, "{from:?}");
        assert_eq!(
            visitor.post_with(from, "/console/sign-in", &[("token", TOKEN)]).status(),
            403,
            "{from:?}"
        );
    }
    let own = visitor.proof.clone();
    for proof in [String::new(), office.admin().proof] {
        visitor.proof = proof;
        assert_eq!(visitor.post("sources", &pause).status(), 403);
    }
    assert_eq!(state(), "active");
    visitor.proof = own;
    assert_eq!(visitor.post("sources", &pause).status(), 303);
    assert_eq!(state(), "paused");
    assert_eq!(visitor.get("/v1/repos/main/status").status(), 401, "the API takes no cookie");
}

#[test]
fn a_session_ends_with_signing_out_or_with_its_token_and_loses_no_typing() {
    Project::on_each_database(|project| {
        let office = Office::open(project);
        let secret = office.secret("steward", json!({"role": "steward", "repo": "main"}));
        let mut visitor = Visitor::stranger(&office.node);
        assert_eq!(visitor.post("/console/sign-in", &[("token", "a guess")]).status(), 401);
        let welcome =
            visitor.post("/console/sign-in", &[("token", &secret), ("next", "//elsewhere.example")]);
        assert_says(welcome.header("set-cookie"), &["HttpOnly", "SameSite=Lax", "Path=/console"]);
        assert!(!welcome.header("set-cookie").contains(&secret));
        assert_eq!(welcome.header("location"), "/console");
        visitor.keep_session(&welcome);

        visitor.post("/console/sign-out", &[]);
        let turned_away =
            visitor.post(&format!("record/{}/edit", office.record), &[("field.age", "41"), ("was.age", "")]);
        assert_eq!(turned_away.status(), 401);
        let (next, draft) = (turned_away.carries("next"), turned_away.carries("draft"));
        let back =
            visitor.post("/console/sign-in", &[("token", &secret), ("next", &next), ("draft", &draft)]);
        assert_eq!(back.carries("field.age"), "41");

        visitor.keep_session(&back);
        assert_eq!(visitor.get("overview").status(), 200);
        office.node.client.ok("DELETE /v1/tokens/steward", "");
        assert_eq!(visitor.get("overview").status(), 303);
    });
}

#[test]
fn an_edit_of_a_record_that_has_changed_is_refused_and_kept() {
    let office = Office::open(Project::on("crosstie.db"));
    let (visitor, page) = (office.admin(), format!("record/{}/edit", office.record));
    let (route, seen) = (format!("D/records/{}", office.record), visitor.get(&page).carries("version"));
    office.node.client.ok(&format!("PATCH {route}"), json!({"fields": {"name": "Anna"}}));
    let edit = |version: &str| {
        let typed = [("field.name", "Ana"), ("was.name", "Ana"), ("field.age", "41"), ("was.age", "")];
        visitor.post(&page, &[&typed[..], &[("do", "confirm"), ("version", version)]].concat())
    };
    let refused = edit(&seen);
    assert_eq!(refused.status(), 412);
    assert_says(refused.text(), &[r#"value="41""#, r#"value="Anna""#]);
    assert_eq!(edit(&refused.carries("version")).status(), 303);
    let fields = &office.node.client.ok(&format!("GET {route}"), "")["fields"];
    assert_eq!([&fields["name"], &fields["age"]], [&json!("Anna"), &json!(41)]);
}

#[test]
fn records_are_sorted_and_exported_as_they_were_searched() {
    Project::on_each_database(|project| {
        let node = project.serve();
        let people = (0..120)
            .map(|number| json!({"id": number, "name": format!("=P{number:03}"), "age": number * 7 % 120}));
        node.client.ok("POST S/crm/batches?wait=true", Json::from_iter(people));
        let (visitor, mut ages) = (Visitor::with_token(&node, TOKEN), Vec::new());
        let mut next = Some("records/people?filter=age+%3E%3D+10&sort=age&down=true".to_string());
        while let Some(page) = next {
            let shown = visitor.get(&page);
            ages.extend(
                shown
                    .text()
                    .split("<bdi class=\"value\">")
                    .filter_map(|rest| rest.split('<').next()?.parse::<u32>().ok()),
            );
            next = shown
                .text()
                .split_once("\" rel=\"next\"")
                .map(|(before, _)| before.rsplit('"').next().unwrap().replace("&amp;", "&"));
        }
        assert_eq!(ages, (10..120).rev().collect::<Vec<_>>());

        let export = visitor.get("records/people/export?filter=age+%3D%3D+7");
        assert_eq!(export.text().lines().count(), 2);
        assert_says(export.text(), &[",'=P001,7,"]);
        assert_says(
            visitor.get("records/people?filter=shoe+%3E+1").text(),
            &["role=\"alert\"", "value=\"shoe &gt; 1\""],
        );
    });
}

#[test]
fn a_model_is_applied_only_as_it_was_planned() {
    let office = Office::open(Project::on("crosstie.db"));
    let (visitor, smaller) =
        (office.admin(), MODEL.replace(", pet: {type: reference, to: pets, masked: true}", ""));
    let base = visitor.get("model").carries("base");
    let send = |text: &str, more: &[(&str, &str)]| {
        visitor.post("model", &[&[("base", base.as_str()), ("text", text)], more].concat())
    };
    assert_says(
        send("domains: {people: {fields: {name: txet}}}", &[("do", "plan")]).text(),
        &["role=\"alert\"", "{name: txet}}}</textarea>"],
    );

    let plan = send(&smaller, &[("do", "plan")]);
    assert_says(plan.text(), &["This loses data"]);
    let (planned, allowed) = (plan.carries("planned"), ("allow_data_loss", "true"));
    assert_eq!(send(&smaller, &[("do", "apply"), ("planned", &planned)]).status(), 422);
    assert_eq!(
        send(&smaller.replace("age: integer, ", ""), &[("do", "apply"), ("planned", &planned), allowed])
            .status(),
        422
    );
    assert_eq!(visitor.get("model").carries("base"), base);
    assert_eq!(send(&smaller, &[("do", "apply"), ("planned", &planned), allowed]).status(), 303);
    assert!(!visitor.get("records/people").text().contains("sort=pet"));
    assert_eq!(
        send(MODEL, &[("do", "plan")]).status(),
        412,
        "it was edited from a version that has been replaced"
    );
}

#[test]
fn a_file_as_people_save_it_loads_like_a_clean_one_and_a_broken_one_stages_nothing() {
    let project = Project::on("crosstie.db");
    let node = project.serve();
    let visitor = Visitor::with_token(&node, TOKEN);
    let stage = |file: &[u8], encoding| {
        let mut form = vec![("target", "people/crm"), ("encoding", encoding)];
        let read = visitor.upload(&form, "people.csv", file);
        let layout = if read.status() == 200 { read.carries("layout") } else { return read };
        form.extend([("do", "stage"), ("layout", &layout), ("column.id", "No"), ("column.name", "Name")]);
        visitor.upload(&form, "people.csv", file)
    };
    let western = b"Our people\r\n\r\nNo;Name;Note\r\n1;Zo\xeb;x\r\n;;\r\n2;Ben;y\r\n";
    assert_says(stage(western, "").text(), &["role=\"alert\"", "Reading options › Encoding"]);
    assert_says(stage(b"No,Name\n1,Ana\n2,\"Ben\n", "").text(), &["role=\"alert\"", "Line 3"]);
    assert!(!visitor.get("load").text().contains("not yet committed"));

    let staged = stage(western, "windows-1252");
    assert_eq!(visitor.post(staged.header("location"), &[("do", "commit")]).status(), 303);
    eventually(|| (project.json("status")["domains"]["people"]["records"] == 2).then_some(()));
    assert_eq!(node.client.ok("GET S/crm/entities/1", "")["fields"]["name"], "Zoë");
}
