//! Who gets in, and what they are shown.

use serde_json::{Value as Json, json};

use super::visitor::Visitor;
use crate::{
    office::{MODEL, Office, callers},
    support::{Project, TOKEN, assert_says},
};

type Form = &'static [(&'static str, &'static str)];

/// Every page, a visit to it, who may see it, and a form that only a steward, or only an admin, may send there.
/// Who may see it is a letter for each caller, as `office::callers` gives them.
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

    pub(super) fn admin(&self) -> Visitor {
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
