//! What differs between two versions of a model, in plain words.

use crate::{Domain, Field, FieldType, Model, Source, Text};

impl Model {
    /// One line per change since `earlier`, whose numbering this model was parsed with. There are none
    /// if only comments, layout, spelled-out defaults or the order of domains or sources differ.
    pub fn changes(&self, earlier: &Model) -> Vec<String> {
        let mut plan = Vec::new();
        for domain in &self.domains {
            match earlier.domain_named(&domain.name) {
                Some(old) => {
                    plan.extend(domain.changes(old));
                    if !domain.has_the_aliases_of(old) {
                        plan.push(format!("change the DataHub names of {}", domain.name));
                    }
                }
                None => {
                    plan.push(format!("add domain {}", domain.name));
                    plan.extend(domain.sources.iter().map(|source| attachment(source, domain)));
                }
            }
        }
        let removed = earlier.domains.iter().filter(|old| self.domain_named(&old.name).is_none());
        plan.extend(removed.map(|old| format!("remove domain {}", old.name)));
        let connections = [self, earlier]
            .map(|model| model.connections.iter().map(|one| (&one.name, &one.definition)).collect());
        plan.extend(redefinitions("connection", connections));
        let flows =
            [self, earlier].map(|model| model.flows.iter().map(|one| (&one.name, &one.definition)).collect());
        plan.extend(redefinitions("flow", flows));
        let subscriptions = [self, earlier]
            .map(|model| model.subscriptions.iter().map(|one| (&one.name, &one.definition)).collect());
        plan.extend(redefinitions("subscription", subscriptions));
        plan.extend((self.retention != earlier.retention).then(|| "change the retention of logs".into()));
        plan
    }
}

fn redefinitions(what: &str, [new, old]: [Vec<(&Text, &String)>; 2]) -> Vec<String> {
    let has = |list: &[(&Text, &String)], name: &Text| list.iter().any(|(known, _)| *known == name);
    let changed = new.iter().filter(|one| !old.contains(one));
    let changed = changed.map(|(name, _)| (if has(&old, name) { "change" } else { "add" }, name));
    let removed = old.iter().filter(|(name, _)| !has(&new, name)).map(|(name, _)| ("remove", name));
    changed.chain(removed).map(|(verb, name)| format!("{verb} {what} {name}")).collect()
}

impl Domain {
    /// Whether this is the same domain, defined in the same way. A domain that it refers to coming or
    /// going is a change; what other domains say (such as `referrers`) is not.
    pub fn same_as(&self, earlier: &Domain) -> bool {
        self.id == earlier.id && self.changes(earlier).is_empty()
    }

    fn changes(&self, earlier: &Domain) -> Vec<String> {
        let name = &self.name;
        let mut plan = Vec::new();
        field_changes(name, &self.fields, &earlier.fields, &mut plan);
        let [rules, old_rules] = [self, earlier]
            .map(|domain| domain.rules.iter().map(|rule| rule.description.as_str()).collect::<Vec<_>>());
        if rules != old_rules {
            plan.push(if rules.is_empty() {
                format!("remove the match rules of {name}")
            } else {
                format!("change the match rules of {name} to: {}", rules.join("; then "))
            });
        }
        match [self, earlier].map(|domain| domain.learned.as_ref().map(|rule| &rule.edition)) {
            [new, old] if new == old => {}
            [Some(edition), _] => plan.push(format!("match {name} by the learned matcher {edition}")),
            [None, _] => plan.push(format!("remove the learned matcher of {name}")),
        }
        plan.extend(change(
            &format!("domain {name}"),
            &[
                ("relationship", self.is_relationship() != earlier.is_relationship()),
                ("placeholders", self.placeholders != earlier.placeholders),
                ("learned", self.thresholds != earlier.thresholds),
                ("quality", self.quality != earlier.quality),
                ("tags", self.tags != earlier.tags),
            ],
        ));
        for source in &self.sources {
            match earlier.source_named(&source.name) {
                Some(old) => {
                    plan.extend(change(
                        &format!("source {} of {name}", source.name),
                        &source_options(source, old),
                    ));
                }
                None => plan.push(attachment(source, self)),
            }
        }
        let detached = earlier.sources.iter().filter(|old| self.source_named(&old.name).is_none());
        plan.extend(detached.map(|old| format!("detach source {} from {name}", old.name)));
        if self.default_source != earlier.default_source {
            plan.push(match self.default_source.and_then(|id| self.source(id)) {
                Some(source) => format!("make {} the default source of {name}", source.name),
                None => format!("remove the default source of {name}"),
            });
        }
        plan
    }
}

fn attachment(source: &Source, domain: &Domain) -> String {
    let channel = if source.channel.is_some() { ", with a channel" } else { "" };
    format!("attach source {} to {}{channel}", source.name, domain.name)
}

fn change(subject: &str, options: &[(&str, bool)]) -> Option<String> {
    let changed: Vec<&str> = options.iter().filter(|(_, differs)| *differs).map(|(name, _)| *name).collect();
    (!changed.is_empty()).then(|| format!("change {subject}: {}", changed.join(", ")))
}

fn field_changes(owner: &str, fields: &[Field], earlier: &[Field], plan: &mut Vec<String>) {
    let among = |field: &Field, others: &[Field]| others.iter().any(|other| other.name == field.name);
    for field in fields {
        let path = format!("{owner}.{}", field.name);
        let Some(old) = earlier.iter().find(|old| old.name == field.name) else {
            plan.push(format!("add field {path} ({})", type_in_words(field)));
            continue;
        };
        let (was, is) = (type_in_words(old), type_in_words(field));
        if was != is {
            plan.push(format!("change field {path} from {was} to {is}"));
        }
        if field.required != old.required {
            plan.push(format!("make field {path} {}", if field.required { "required" } else { "optional" }));
        }
        if field.masked != old.masked {
            plan.push(format!("{} field {path}", if field.masked { "mask" } else { "unmask" }));
        }
        if field.ranking != old.ranking {
            plan.push(format!("change the ranking of {path}"));
        }
        plan.extend(change(&format!("field {path}"), &type_options(&field.kind, &old.kind)));
        match (&field.kind, &old.kind) {
            (FieldType::Group { members, .. }, FieldType::Group { members: old, .. }) => {
                field_changes(&path, members, old, plan);
            }
            (FieldType::Reference(new), FieldType::Reference(old))
                if new.to == old.to && new.target != old.target =>
            {
                let verb = if new.target.is_some() { "connect" } else { "disconnect" };
                plan.push(format!("{verb} field {path} and domain {}", new.to));
            }
            _ => {}
        }
    }
    plan.extend(
        earlier
            .iter()
            .filter(|old| !among(old, fields))
            .map(|old| format!("remove field {owner}.{}", old.name)),
    );
    let kept = fields.iter().filter(|field| among(field, earlier)).map(|field| &field.name);
    if kept.ne(earlier.iter().filter(|old| among(old, fields)).map(|old| &old.name)) {
        plan.push(format!("reorder the fields of {owner}"));
    }
}

fn type_in_words(field: &Field) -> String {
    let list = if field.list { "list of " } else { "" };
    match &field.kind {
        FieldType::Reference(reference) => format!("{list}reference to {}", reference.to),
        kind => format!("{list}{}", kind.name()),
    }
}

fn type_options(new: &FieldType, old: &FieldType) -> Vec<(&'static str, bool)> {
    match (new, old) {
        (FieldType::Text { max_length, pattern }, FieldType::Text { max_length: length, pattern: old }) => {
            vec![("max_length", max_length != length), ("pattern", pattern != old)]
        }
        (FieldType::Enum { values }, FieldType::Enum { values: old }) => vec![("values", values != old)],
        (FieldType::Reference(new), FieldType::Reference(old)) => vec![
            ("enforce_incoming", new.enforce_incoming != old.enforce_incoming),
            ("enforce_outgoing", new.enforce_outgoing != old.enforce_outgoing),
        ],
        (FieldType::Group { key, .. }, FieldType::Group { key: old, .. }) => vec![("key", key != old)],
        _ => Vec::new(),
    }
}

fn source_options(new: &Source, old: &Source) -> Vec<(&'static str, bool)> {
    let format = |source: &Source| source.channel.as_ref().map(|channel| channel.format);
    let mut options = vec![
        ("channel", format(new) != format(old)),
        ("contributes", new.contributes != old.contributes),
        ("multiple_links", new.multiple_links != old.multiple_links),
        ("on_delete", new.on_delete != old.on_delete),
        ("ignore", new.ignore != old.ignore || new.ignore_unknown != old.ignore_unknown),
        ("approval", new.approval != old.approval),
        ("id_key", new.id_key != old.id_key),
        ("timezone", new.locale.timezone.iana_name() != old.locale.timezone.iana_name()),
        ("date_format", new.locale.date_format != old.locale.date_format),
        ("decimal_separator", new.locale.decimal_separator != old.locale.decimal_separator),
    ];
    if let (Some(new), Some(old)) = (&new.channel, &old.channel) {
        options.extend([
            ("exclude", new.exclude != old.exclude),
            ("when", new.when != old.when),
            ("creates", new.creates != old.creates),
            ("deletes", new.deletes != old.deletes),
            ("restores", new.restores != old.restores),
            ("retry_after", new.retry_after != old.retry_after),
        ]);
    }
    options
}
