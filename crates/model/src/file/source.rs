//! Reads how a source is attached to a domain.

use std::{collections::BTreeSet, time::Duration};

use jiff::{SignedDuration, tz::TimeZone};

use super::{
    field::DeclaredFields,
    governance,
    reader::{Entry, Options, Reader, YamlValue},
    vocabulary,
};
use crate::{
    Channel, Expression, Field, FieldId, FieldType, Locale, OnDelete, Source, SourceId, Text,
    expression::CompileError,
    locale,
    names::{nearest, quoted},
};

const DEFAULT_RETRY: Duration = Duration::from_secs(5);
const MAX_RETRY_DELAY: Duration = Duration::from_hours(24);

pub(super) fn read(
    reader: &mut Reader,
    declared: &DeclaredFields,
    id: SourceId,
    entry: &Entry,
    is_subscription: bool,
) -> Source {
    let options = reader.options(&entry.value, &vocabulary::SOURCE).unwrap_or_default();
    if is_subscription {
        let unfit = ["channel", "contributes", "id_key", "decimal_separator"];
        reader.forbid(&options, &unfit, "for a subscription, whose data flows one way and comes from a hub");
    }
    let contributes = reader.flag(&options, "contributes").unwrap_or(true);
    if !contributes && options.get("channel").is_none() {
        reader.warn(
            &entry.key,
            "this source neither contributes nor receives",
            "Give it a channel, or remove it.",
        );
    }
    let (ignore, ignore_unknown) =
        options.get("ignore").map(|yaml| ignored(reader, declared, yaml)).unwrap_or_default();
    let on_delete =
        options.get("on_delete").and_then(|yaml| reader.word(yaml, "action", vocabulary::ON_DELETE));
    Source {
        id,
        name: entry.name.into(),
        contributes,
        multiple_links: reader.flag(&options, "multiple_links").unwrap_or(false),
        on_delete: on_delete.unwrap_or(if is_subscription { OnDelete::Unlink } else { OnDelete::EndDate }),
        is_subscription,
        ignore,
        ignore_unknown,
        unordered: options.get("unordered").map(|yaml| unordered(reader, declared, yaml)).unwrap_or_default(),
        id_key: options.get("id_key").and_then(|yaml| expression(reader, &entity_id(), yaml)),
        locale: Locale {
            timezone: options
                .get("timezone")
                .and_then(|yaml| timezone(reader, yaml))
                .unwrap_or(TimeZone::UTC),
            date_format: options.get("date_format").and_then(|yaml| date_format(reader, yaml)),
            decimal_separator: options
                .get("decimal_separator")
                .and_then(|yaml| reader.word(yaml, "separator", vocabulary::SEPARATORS)),
        },
        channel: channel(reader, declared, &options),
        approval: governance::approval(reader, declared, &options),
    }
}

fn channel(reader: &mut Reader, declared: &DeclaredFields, options: &Options) -> Option<Channel> {
    let excluded = options.get("exclude").map(|yaml| reader.texts(yaml)).unwrap_or_default();
    let mut exclude: Vec<_> =
        excluded.iter().filter_map(|(name, yaml)| Some(declared.find(reader, name, yaml)?.id)).collect();
    exclude.sort();
    let when = options.get("when").and_then(|yaml| expression(reader, declared, yaml));
    let creates = reader.flag(options, "creates").unwrap_or(true);
    let deletes = reader.flag(options, "deletes").unwrap_or(true);
    let restores = reader.flag(options, "restores").unwrap_or(true);
    let retry_after =
        options.get("retry_after").and_then(|yaml| delay(reader, yaml)).unwrap_or(DEFAULT_RETRY);
    let Some(format) = options.get("channel") else {
        for idle in vocabulary::SOURCE
            .names_in(vocabulary::WITH_CHANNEL)
            .into_iter()
            .filter_map(|name| options.entry(name))
        {
            reader.warn(
                &idle.key,
                "this has no effect without a channel",
                "Add channel: changed, or remove it.",
            );
        }
        return None;
    };
    let format = reader.word(format, "channel", vocabulary::CHANNELS)?;
    Some(Channel { format, exclude, when, creates, deletes, restores, retry_after })
}

/// Reads `ignore`, and returns the fields among it and the other names. Both are sorted, so that reordering
/// them is no change to the model.
fn ignored(reader: &mut Reader, declared: &DeclaredFields, yaml: &YamlValue) -> (Vec<FieldId>, Vec<Text>) {
    let (mut fields, mut others) = (Vec::new(), Vec::new());
    for (name, yaml) in reader.texts(yaml) {
        let is_member = name.split_once('.').is_some_and(|(group, _)| declared.named(group).is_some());
        if name == "id" {
            reader.error(&yaml, "an entity's id cannot be ignored", "Remove it from the list.");
        } else if is_member || declared.named(name).is_some() {
            fields.extend(declared.find(reader, name, &yaml).map(|field| field.id));
        } else {
            others.push(name.into());
        }
    }
    fields.sort();
    others.sort();
    (fields, others)
}

fn unordered(reader: &mut Reader, declared: &DeclaredFields, yaml: &YamlValue) -> BTreeSet<FieldId> {
    let lists = reader.texts(yaml).into_iter().filter_map(|(name, yaml)| {
        match declared.find(reader, name, &yaml)? {
            field if field.list => Some(field.id),
            _ => reader.fail(
                &yaml,
                format!("{} is not a list, so it has no order", quoted(name)),
                "Remove it here.",
            ),
        }
    });
    lists.collect()
}

/// The variables of an `id_key`, which has only `id`.
fn entity_id() -> DeclaredFields {
    let kind = FieldType::Text { max_length: None, pattern: None };
    let mut variables = DeclaredFields::default();
    variables.add("id", Some(Field::plain(FieldId(0), "id", kind)));
    variables
}

pub(super) fn expression(
    reader: &mut Reader,
    variables: &DeclaredFields,
    yaml: &YamlValue,
) -> Option<Expression> {
    let compiled = Expression::compile(reader.text(yaml)?, &variables.fields);
    compiled.map_err(|compile_errors| report_compile_errors(reader, yaml, compile_errors, variables)).ok()
}

pub(super) fn report_compile_errors(
    reader: &mut Reader,
    yaml: &YamlValue,
    compile_errors: Vec<CompileError>,
    variables: &DeclaredFields,
) {
    for error in compile_errors {
        match error {
            CompileError::Syntax(reason) => {
                reader.error(
                    yaml,
                    format!("not a valid expression: {reason}"),
                    "Write CEL, like 'age != null && age >= 18'.",
                );
            }
            CompileError::UnknownVariable(name) if variables.is_broken(&name) => {}
            CompileError::UnknownVariable(name) => {
                reader.unknown(
                    yaml,
                    "variable",
                    &name,
                    variables.fields.iter().map(|field| field.name.as_str()),
                );
            }
            CompileError::UnknownMember { name, known } => {
                reader.unknown(yaml, "member", &name, known.iter().map(Text::as_str))
            }
            CompileError::UnknownFunction(name) => {
                let remedy =
                    "Use one of CEL's standard or string functions, like size, startsWith or lowerAscii.";
                reader.error(yaml, format!("unknown function {}", quoted(&name)), remedy);
            }
        }
    }
}

pub(super) fn timezone(reader: &mut Reader, yaml: &YamlValue) -> Option<TimeZone> {
    let name = reader.text(yaml)?;
    let zones = locale::timezones();
    zones.get(name).ok().filter(|zone| !zone.is_unknown()).or_else(|| {
        let known: Vec<String> = zones.available().map(|zone| zone.to_string()).collect();
        let remedy = match nearest(name, known.iter().map(String::as_str)) {
            Some(near) => format!("Did you mean {}?", quoted(near)),
            None => "Use an IANA name, like Europe/Paris.".into(),
        };
        reader.fail(yaml, format!("unknown time zone {}", quoted(name)), remedy)
    })
}

fn date_format(reader: &mut Reader, yaml: &YamlValue) -> Option<String> {
    let text = reader.text(yaml)?;
    locale::date_format(text).or_else(|| {
        let remedy =
            "Give a year, a month and a day, like DD/MM/YYYY or %d/%m/%Y. A time after it needs no format.";
        reader.fail(yaml, format!("{} is not a date format", quoted(text)), remedy)
    })
}

fn delay(reader: &mut Reader, yaml: &YamlValue) -> Option<Duration> {
    let text = reader.text(yaml)?;
    let delay = text.parse::<SignedDuration>().ok().and_then(|delay| Duration::try_from(delay).ok());
    delay.filter(|delay| *delay <= MAX_RETRY_DELAY).or_else(|| {
        reader.fail(
            yaml,
            format!("{} is not a duration of up to 24h", quoted(text)),
            "Write it like 500ms, 5s or 2m.",
        )
    })
}
