//! What `rows`, `values` and `default` may say, and which writes turn a parent's children into the wanted ones.

use crosstie_model::flow::{ChildChange, ChildRows, loose_form};
use crosstie_testkit::for_all;
use proptest::{collection::vec, prelude::*};
use serde_json::{Value as Json, json};

use crate::{model, problems::has_one_problem};

const LINES: &str = "rows: {table: line, parent: sale}";

fn with_fields(fields: &str) -> String {
    format!(
        "domains:
  sales:
    fields:
      email: text
      phone: text
      state: {{type: enum, values: [open, paid]}}
      lines: {{type: group, list: true, key: [sku], fields: {{sku: text, quantity: integer}}}}
      notes: {{type: group, list: true, fields: {{sku: text, quantity: integer}}}}
    match: [[email]]
    sources: {{erp: {{channel: changed}}}}
connections: {{erp: {{sql: {{url: 'sqlite:erp.db'}}}}}}
flows: {{it: {{domain: sales, with: {{connection: erp, table: sale}}, fields: {{{fields}}}}}}}"
    )
}

#[test]
fn a_mapping_that_would_lose_or_mix_up_values_is_refused() {
    for (fields, words) in [
        (format!("lines: {{{LINES}, fields: {{quantity: qty}}}}"), "a part of the list's key"),
        (format!("lines: {{{LINES}, fields: {{sku: sale}}}}"), "also decides which rows these are"),
        (format!("lines: {{{LINES}, fields: {{sku: a, quantity: a}}}}"), "two fields write `a`"),
        (format!("lines: {{{LINES}, fields: {{sku: {{{LINES}}}}}}}"), "within a child row"),
        (format!("lines: {{{LINES}}}, notes: {{{LINES}}}"), "could belong both to this and to lines"),
        (format!("email: {{{LINES}, field: a}}, phone: {{{LINES}, field: a}}"), "two fields write `a`"),
        (format!("notes: {{{LINES}, fields: {{sku: sku}}}}"), "without a key an edit"),
        ("lines: {rows: {table: line}}".into(), "parent"),
        ("lines: {fields: {sku: item}}".into(), "without rows"),
        ("lines: {default: x}".into(), "for a list or a group"),
        ("state: {values: {open: O, paid: P, shut: S}}".into(), "shut"),
        ("email: {values: {a: []}}".into(), "has no code"),
        ("email: {values: {a: A}, out: email}".into(), "beside out"),
        ("'*': other".into(), "same"),
    ] {
        has_one_problem(&with_fields(&fields), words);
    }
}

#[test]
fn a_value_of_an_enum_that_has_no_code_is_warned_of() {
    let warnings = model(&with_fields("state: {values: {open: O}}")).warnings;
    assert!(
        matches!(&warnings[..], [only] if only.contains("paid") && only.contains("no code")),
        "{warnings:?}"
    );
}

fn children_of(field: &str) -> ChildRows {
    model(&with_fields(&format!("{field}: {{{LINES}}}"))).flows[0].as_hub().unwrap().with.children[0].clone()
}

fn applied(existing: &[Json], changes: Vec<ChildChange>) -> Vec<Json> {
    let mut rows: Vec<_> = existing.iter().cloned().map(Some).collect();
    for change in changes {
        match change {
            ChildChange::Delete { row } => drop(rows[row].take().unwrap()),
            ChildChange::Update { row, fields } => {
                rows[row]
                    .as_mut()
                    .unwrap()
                    .as_object_mut()
                    .unwrap()
                    .extend(fields.as_object().unwrap().clone());
            }
            ChildChange::Create { fields } => rows.push(Some(fields)),
        }
    }
    rows.into_iter().flatten().collect()
}

#[test]
fn the_changes_give_the_wanted_rows_and_leave_alone_each_row_that_is_wanted_already() {
    let rows =
        || vec((0..4u8, 0..3u8).prop_map(|(sku, quantity)| json!({"sku": sku, "quantity": quantity})), 0..6);
    let sorted = |mut rows: Vec<Json>| {
        rows.sort_by_key(Json::to_string);
        rows
    };
    for children in ["lines", "notes"].map(children_of) {
        for_all(500, (rows(), rows()), |(existing, wanted)| {
            let changes = children.changes(&existing, &wanted, &|_, value| loose_form(value));
            let mut unmet = wanted.clone();
            let kept = existing
                .iter()
                .filter_map(|row| Some(unmet.remove(unmet.iter().position(|one| one == row)?)))
                .count();
            let touched =
                changes.iter().filter(|change| !matches!(change, ChildChange::Create { .. })).count();
            assert_eq!(touched, existing.len() - kept);
            assert_eq!(sorted(applied(&existing, changes)), sorted(wanted));
        });
    }
}

#[test]
fn a_blank_row_is_neither_deleted_nor_made_again() {
    let (children, blank) = (children_of("notes"), [json!({"sku": null, "quantity": null})]);
    for wanted in [&blank[..], &[]] {
        assert_eq!(children.changes(&blank, wanted, &|_, value| loose_form(value)), []);
    }
}
