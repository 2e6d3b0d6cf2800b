//! Each change as the line that a plan shows for it.

use std::fmt;

use super::{ChangedKey, DomainChange, Edit, FieldChange, ModelChange};

impl fmt::Display for ModelChange {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Domain { name, change, .. } => f.write_str(&in_domain(name, change)),
            Self::Definition { kind, name, edit: Edit::Add } => write!(f, "add {kind} {name}"),
            Self::Definition { kind, name, edit: Edit::Change } => write!(f, "change {kind} {name}"),
            Self::Definition { kind, name, edit: Edit::Remove } => write!(f, "remove {kind} {name}"),
            Self::Retention => f.write_str("change the retention of logs"),
        }
    }
}

fn in_domain(domain: &str, change: &DomainChange) -> String {
    match change {
        DomainChange::Added => format!("add domain {domain}"),
        DomainChange::Removed => format!("remove domain {domain}"),
        DomainChange::Keys(keys) => format!("change domain {domain}: {}", listed(keys)),
        DomainChange::MatchRules(rules) if rules.is_empty() => format!("remove the match rules of {domain}"),
        DomainChange::MatchRules(rules) => {
            format!("change the match rules of {domain} to: {}", rules.join("; then "))
        }
        DomainChange::LearnedMatcher(Some(edition)) => {
            format!("match {domain} by the learned matcher {edition}")
        }
        DomainChange::LearnedMatcher(None) => format!("remove the learned matcher of {domain}"),
        DomainChange::Field { path, change } => in_field(path, change),
        DomainChange::FieldsReordered { path } => format!("reorder the fields of {path}"),
        DomainChange::SourceAttached { source, has_channel } => {
            format!(
                "attach source {source} to {domain}{}",
                if *has_channel { ", with a channel" } else { "" }
            )
        }
        DomainChange::SourceKeys { source, keys } => {
            format!("change source {source} of {domain}: {}", listed(keys))
        }
        DomainChange::SourceDetached { source } => format!("detach source {source} from {domain}"),
        DomainChange::SourcesReordered => {
            format!("reorder the sources of {domain}, which may change whose value wins")
        }
        DomainChange::DefaultSource(Some(source)) => format!("make {source} the default source of {domain}"),
        DomainChange::DefaultSource(None) => format!("remove the default source of {domain}"),
        DomainChange::DataHubNames => format!("change the DataHub names of {domain}"),
    }
}

fn in_field(path: &str, change: &FieldChange) -> String {
    match change {
        FieldChange::Added { type_name } => format!("add field {path} ({type_name})"),
        FieldChange::Removed => format!("remove field {path}"),
        FieldChange::Type { from, to } => format!("change field {path} from {from} to {to}"),
        FieldChange::Required(true) => format!("make field {path} required"),
        FieldChange::Required(false) => format!("make field {path} optional"),
        FieldChange::Masked(true) => format!("mask field {path}"),
        FieldChange::Masked(false) => format!("unmask field {path}"),
        FieldChange::Ranking => format!("change the ranking of {path}"),
        FieldChange::Keys(keys) => format!("change field {path}: {}", listed(keys)),
        FieldChange::Target { domain, exists: true } => format!("connect field {path} and domain {domain}"),
        FieldChange::Target { domain, exists: false } => {
            format!("disconnect field {path} and domain {domain}")
        }
    }
}

fn listed(keys: &[ChangedKey]) -> String {
    keys.iter().map(|key| key.name).collect::<Vec<_>>().join(", ")
}
