//! Reads quality rules, tags, approvals and retention.

use std::time::Duration;

use jiff::{Span, SpanRelativeTo};

use super::{
    check_name,
    field::DeclaredFields,
    named,
    reader::{Options, Reader, YamlValue},
    source::expression,
    vocabulary,
};
use crate::{
    Approval, ApprovalRule, BEFORE, Field, FieldId, FieldType, QualityRule, Retention, Tag, names::quoted,
};

pub(super) fn quality(reader: &mut Reader, declared: &DeclaredFields, domain: &Options) -> Vec<QualityRule> {
    let items = domain.get("quality").and_then(|yaml| reader.list(yaml)).unwrap_or_default();
    items.iter().filter_map(|yaml| quality_rule(reader, declared, yaml)).flatten().collect()
}

/// A `set` of several fields becomes one rule for each.
fn quality_rule(
    reader: &mut Reader,
    declared: &DeclaredFields,
    yaml: &YamlValue,
) -> Option<Vec<QualityRule>> {
    let options = reader.options(yaml, &vocabulary::QUALITY)?;
    match (options.get("set"), options.get("require"), options.get("message")) {
        (Some(set), None, None) => {
            let rules = named(reader, Some(set)).into_iter().filter_map(|entry| {
                let field = declared.find(reader, entry.name, &entry.key)?;
                if !field.key().is_empty() {
                    let message = "a list with a key may arrive in parts, so it cannot be set";
                    return reader.fail(&entry.key, message, "Check it with require instead.");
                }
                let value = expression(reader, declared, &entry.value)?;
                if let Some(masked) = value.masked_field().filter(|_| !field.masked) {
                    let message = format!(
                        "this is made of {}, which is masked, and is open to all",
                        quoted(&masked.name)
                    );
                    reader.warn(&entry.key, message, "Mask it too, unless that is meant.");
                }
                Some(QualityRule::Set { field: field.id, value })
            });
            Some(rules.collect())
        }
        (None, Some(require), message) => {
            let message = message.and_then(|yaml| reader.text(yaml)).map(Into::into);
            Some(vec![QualityRule::Require { condition: expression(reader, declared, require)?, message }])
        }
        _ if options.has_unknown_key => None,
        _ => reader.fail(
            yaml,
            "a quality rule either sets or requires",
            "Write {set: {FIELD: EXPRESSION}}, or {require: EXPRESSION, message: TEXT}.",
        ),
    }
}

pub(super) fn tags(reader: &mut Reader, declared: &DeclaredFields, domain: &Options) -> Vec<Tag> {
    let tags = named(reader, domain.get("tags")).into_iter().filter_map(|entry| {
        check_name(reader, &entry, "tag");
        Some(Tag { name: entry.name.into(), condition: expression(reader, declared, &entry.value)? })
    });
    tags.collect()
}

pub(super) fn approval(reader: &mut Reader, declared: &DeclaredFields, source: &Options) -> Approval {
    let Some(options) = source.get("approval").and_then(|yaml| reader.options(yaml, &vocabulary::APPROVAL))
    else {
        return Approval::default();
    };
    let mut with_before = declared.clone();
    let before = FieldType::Group { members: declared.fields.clone(), key: Vec::new() };
    with_before.add(BEFORE, Some(Field::plain(FieldId(0), BEFORE, before)));
    let mut gate = |name, variables| match options.get(name) {
        None => ApprovalRule::Never,
        Some(yaml) => match yaml.node.plain().map(str::to_ascii_lowercase).as_deref() {
            Some("true") => ApprovalRule::Always,
            Some("false") => ApprovalRule::Never,
            _ => expression(reader, variables, yaml).map_or(ApprovalRule::Never, ApprovalRule::When),
        },
    };
    Approval {
        create: gate("create", declared),
        update: gate("update", &with_before),
        delete: gate("delete", declared),
    }
}

pub(super) fn retention(reader: &mut Reader, model: &Options) -> Retention {
    let options = model.get("retention").and_then(|yaml| reader.options(yaml, &vocabulary::RETENTION));
    let (options, default) = (options.unwrap_or_default(), Retention::default());
    let mut kept = |name, default| options.get(name).map_or(default, |yaml| period(reader, yaml));
    Retention {
        batches: kept("batches", default.batches),
        deliveries: kept("deliveries", default.deliveries),
        quarantine: kept("quarantine", default.quarantine),
        events: kept("events", default.events),
        audit: kept("audit", default.audit),
    }
}

/// Returns `None` for `forever`. Less than an hour is refused, so that `6m` is not mistaken for six months,
/// and so that a client has time to read its results.
fn period(reader: &mut Reader, yaml: &YamlValue) -> Option<Duration> {
    let text = reader.text(yaml).filter(|&text| text != "forever")?;
    let length = text.parse().and_then(|span: Span| span.to_duration(SpanRelativeTo::days_are_24_hours()));
    let length = length.ok().and_then(|length| Duration::try_from(length).ok());
    length.filter(|&length| length >= Duration::from_hours(1)).or_else(|| {
        let message = format!("{} is not a period of an hour or more", quoted(text));
        reader.fail(yaml, message, "Write it like 36h, 90d or 52w, or as forever.")
    })
}
