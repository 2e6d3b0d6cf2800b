use crosstie_model::{EventType, ImportAction, ImportKind, OnDelete, Strategy};

use crate::{after, errors, model, problems::has_one_problem};

fn with(subscription: &str) -> String {
    format!(
        "domains:
  accounts:
    fields: {{name: text, owner: {{type: reference, to: people}}}}
    match: [[name]]
    rankings: {{name: [registry, crm]}}
    sources: {{crm: {{}}}}
  people: {{fields: {{name: text}}}}
  ownership: {{relationship: {{start: accounts, end: accounts}}}}
  roles: {{relationship: {{start: people, end: accounts}}}}
subscriptions:
  registry: {{{subscription}}}"
    )
}

const LOCAL: &str = "publisher: {repo: companies}";
const COMPANY: &str = "entities: {company: {into: accounts}}";

#[test]
fn a_subscription_is_a_source_of_the_domains_that_it_imports_into() {
    let read = model(&with(&format!(
        "{LOCAL}, {COMPANY}, events: {{ENTITY_DELETED: IGNORE, entity_created: activate}},
    relationships: {{owns: {{into: ownership, strategy: IMPORT_IF_END_ENTITY_SUBSCRIBED}}}}"
    )));
    let subscription = &read.subscriptions[0];
    let kinds: Vec<_> = subscription.imports.iter().map(|import| import.kind).collect();
    assert_eq!(kinds, [ImportKind::Entities(ImportAction::Copy), ImportKind::Relationships(Strategy::End)]);
    assert_eq!((subscription.follows, &subscription.ignored[..]), (true, &[EventType::EntityDeleted][..]));
    let attached =
        read.domains.iter().map(|domain| domain.source_named("registry").map(|source| source.on_delete));
    assert_eq!(Vec::from_iter(attached), [Some(OnDelete::Unlink), None, Some(OnDelete::Unlink), None]);
    // The publisher's IDs would never resolve in `people`.
    assert_eq!(Vec::from_iter(subscription.imports[0].fields.iter().map(|one| one.from.as_str())), ["name"]);
    assert_eq!(
        crate::changes(&read, &after(&read, &with(&format!("{LOCAL}, {COMPANY}")))),
        ["detach source registry from ownership", "change subscription registry"]
    );
}

#[test]
fn a_faulty_subscription_is_refused() {
    let company = |keys: &str| format!("{LOCAL}, entities: {{company: {{into: accounts, {keys}}}}}");
    let beside = |keys: &str| format!("{LOCAL}, {COMPANY}, {keys}");
    for (subscription, words) in [
        (COMPANY.to_string(), "\"publisher\" is missing"),
        (format!("publisher: {{repo: a/b}}, {COMPANY}"), "cannot name a repository"),
        (format!("publisher: {{repo: a, url: 'https://hub.example'}}, {COMPANY}"), "\"token\" is missing"),
        (format!("publisher: {{repo: a, token: '${{T}}'}}, {COMPANY}"), "no meaning without url"),
        (format!("publisher: {{repo: a, url: hub.example, token: '${{T}}'}}, {COMPANY}"), "not a URL"),
        (company("action: merge"), "unknown action"),
        (company("filter: 'country =='"), "not a valid expression"),
        (company("map: {nmae: legal_name}"), "Did you mean \"name\"?"),
        (company("map: {owner: owner}"), "imports nothing"),
        (beside("events: {entity_removed: ignore}"), "unknown event type"),
        (beside("events: {entity_deleted: off}"), "unknown setting"),
        (beside("relationships: {owns: {into: people}}"), "not a relationship domain"),
        (beside("relationships: {owns: {into: nowhere}}"), "unknown domain"),
        (beside("relationships: {owns: {into: ownership, strategy: some}}"), "unknown strategy"),
        (beside("relationships: {owns: {into: ownership, map: {start: end}}}"), "cannot be mapped"),
        (beside("relationships: {leads: {into: roles}}"), "where no entities go"),
        (beside("relationships: {company: {into: ownership}}"), "among the entities too"),
        (
            format!("{LOCAL}, entities: {{company: {{into: accounts}}, owns: {{into: ownership}}}}"),
            "under relationships",
        ),
    ] {
        has_one_problem(&with(&subscription), words);
    }
    let sound = with(&format!("{LOCAL}, {COMPANY}"));
    has_one_problem(&sound.replace("crm: {}", "crm: {}, registry: {channel: full}"), "flows one way");
    has_one_problem(&format!("{sound}\nconnections: {{registry: {{files: {{}}}}}}"), "Rename one of them");
    has_one_problem("subscriptions: {a: {publisher: {repo: b}, entities: {}}}", "nothing to import");
}

#[test]
fn a_token_in_the_model_is_refused_without_being_shown() {
    let text =
        with(&format!("publisher: {{repo: a, url: 'https://hub.example', token: hunter2}}, {COMPANY}"));
    let shown = errors(&text).render("crosstie.yaml", &text);
    assert!(shown.contains("environment variable") && !shown.contains("hunter2"), "{shown}");
}
