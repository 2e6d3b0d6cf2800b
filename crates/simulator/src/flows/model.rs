//! The model that joins a plan's systems.

use serde_json::{Value as Json, json};

use super::{
    Misbehaviour,
    plan::{ApiProfile, CreateRecovery, KEY_PARTS, NAMES, Plan, Role, SHOP, Table, TableKind},
};

/// What the operator has changed in the model so far.
#[derive(Clone, Copy, Debug, Default)]
pub struct Revision {
    pub renames: u32,
    pub has_field_c: bool,
}

impl Revision {
    pub fn flow(self, table: Table) -> String {
        if self.renames == 0 { table.to_string() } else { format!("{table}-{}", self.renames) }
    }

    /// The text fields that users edit and the hub keeps in step.
    pub fn fields(self) -> &'static [&'static str] {
        if self.has_field_c { &["a", "b", "c"] } else { &["a", "b"] }
    }
}

impl Plan {
    pub fn model(&self, revision: Revision) -> Json {
        let connection = |name| (name, json!({"http": {"base_url": "http://127.0.0.1"}}));
        let domain = |kind: TableKind| (kind.name(), self.domain(kind, revision));
        let flow = |table: Table| {
            let flow =
                if table.kind == TableKind::Orders { self.direct_flow(table) } else { self.hub_flow(table) };
            (revision.flow(table), flow)
        };
        json!({
            "domains": self.hub_kinds().map(domain).collect::<Json>(),
            "connections": NAMES.into_iter().map(connection).collect::<Json>(),
            "flows": self.destinations().into_iter().map(flow).collect::<Json>(),
        })
    }

    fn domain(&self, kind: TableKind, revision: Revision) -> Json {
        let source = |profile: &ApiProfile| {
            let channel = if profile.sends_full { "full" } else { "changed" };
            json!({"channel": channel, "contributes": profile.role == Role::Contributes})
        };
        let sources: Json = NAMES.into_iter().zip(self.profiles.iter().map(source)).collect();
        let mut fields: Json = ["tag"].iter().chain(revision.fields()).map(|&name| (name, "text")).collect();
        if let Some(parent) = kind.parent().filter(|parent| self.kinds.contains(parent)) {
            fields["parent"] =
                json!({"type": "reference", "to": parent.name(), "enforce_outgoing": self.enforces});
        }
        self.lay_out(&mut fields);
        let rules = if self.has_rule { json!([["tag"]]) } else { json!([]) };
        json!({"fields": fields, "match": rules, "sources": sources})
    }

    fn hub_flow(&self, table: Table) -> Json {
        let (profile, kind) = (self.profiles[table.system], table.kind.name());
        let mut with = self.writing(table);
        with["reread"] = profile.rereads.then(|| format!("GET /{kind}/{{id}}")).into();
        if profile.role == Role::Contributes {
            extend(&mut with, self.reading(table));
            let own = json!({
                "missing": "delete",
                "modified": profile.has_modified.then_some("changed"),
                "reconcile_every": "1h",
            });
            extend(&mut with, own);
        }
        with["id"] = self.has_key_of_parts(table).then_some(&KEY_PARTS[..]).into();
        if self.has_in(table.system, Misbehaviour::SoftDelete) {
            let (deactivate, reactivate) = (json!({"inactive": true}), json!({"inactive": false}));
            let soft = json!({"deleted": "inactive", "delete": null, "deactivate": deactivate, "reactivate": reactivate});
            extend(&mut with, soft);
        }
        if self.has_in(table.system, Misbehaviour::MergeInto) {
            extend(&mut with, json!({"deleted": "inactive", "merged_into": "survivor"}));
        }
        json!({"domain": kind, "with": with, "fields": self.mapping(table)})
    }

    fn direct_flow(&self, to: Table) -> Json {
        let mut from = self.reading(Table { system: SHOP, ..to });
        from["deleted"] = "inactive".into();
        let contact = json!({
            "type": "contacts",
            "source_field": "parent",
            "filter": "exist_only_but_defer",
            "destination_id_field": "buyer",
        });
        json!({
            "from": from,
            "to": self.writing(to),
            "map": {"tag": "tag", "a": "a", "b": "b", "parent": "buyer"},
            "cross_references": [{"type": "order"}, contact],
        })
    }

    fn reading(&self, table: Table) -> Json {
        let since = self.profiles[table.system]
            .is_incremental
            .then(|| json!({"field": "changed", "param": "since", "overlap": "0s"}));
        json!({"connection": table.source(), "get": format!("/{}", table.kind.name()), "since": since})
    }

    fn writing(&self, table: Table) -> Json {
        let (profile, kind) = (self.profiles[table.system], table.kind.name());
        let mut calls = json!({
            "connection": table.source(),
            "create": format!("POST /{kind}"),
            "update": format!("PATCH /{kind}/{{id}}"),
            "delete": format!("DELETE /{kind}/{{id}}"),
            "key_field": profile.has_key_field.then_some("key"),
        });
        match profile.create_recovery {
            CreateRecovery::LookUp(lag) => {
                calls["find"] = json!({"get": format!("/{kind}?key={{key}}"), "lag": format!("{lag}s")});
            }
            CreateRecovery::Idempotent => calls["idempotent"] = true.into(),
            CreateRecovery::Nothing => {}
        }
        calls
    }
}

pub fn extend(object: &mut Json, more: Json) {
    if let (Json::Object(object), Json::Object(more)) = (object, more) {
        object.extend(more);
    }
}
