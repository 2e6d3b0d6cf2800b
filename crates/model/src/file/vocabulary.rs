//! Every key and word of the model file. The reader and the JSON Schema both work from these tables.

use crate::{Action, Bridges, ChannelFormat, OnDelete, Similarity, Strategy, spelling::DecimalSeparator};

pub(super) struct Key {
    pub name: &'static str,
    pub shape: Shape,
    pub help: &'static str,
}

#[derive(Clone, Copy)]
pub(super) enum Shape {
    Flag,
    Text,
    Texts,
    Scalar,
    Any,
    Count,
    Fraction,
    Word(fn() -> Vec<&'static str>),
    /// The rest name a definition in the schema.
    One(&'static str),
    ListOf(&'static str),
    MapOf(&'static str),
}

pub(super) const fn key(name: &'static str, shape: Shape, help: &'static str) -> Key {
    Key { name, shape, help }
}

pub(super) fn words<T>(choices: &[(&'static str, T)]) -> Vec<&'static str> {
    choices.iter().map(|(word, _)| *word).collect()
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum TypeName {
    Text,
    Integer,
    Decimal,
    Boolean,
    Date,
    DateTime,
    Time,
    Enum,
    Reference,
    Group,
}

pub(super) const TYPES: &[(&str, TypeName)] = &[
    ("text", TypeName::Text),
    ("integer", TypeName::Integer),
    ("decimal", TypeName::Decimal),
    ("boolean", TypeName::Boolean),
    ("date", TypeName::Date),
    ("datetime", TypeName::DateTime),
    ("time", TypeName::Time),
    ("enum", TypeName::Enum),
    ("reference", TypeName::Reference),
    ("group", TypeName::Group),
];

/// What other tools call the types. These are only ever suggested.
pub(super) const TYPE_SYNONYMS: &[(&str, &str)] = &[
    ("string", "text"),
    ("str", "text"),
    ("varchar", "text"),
    ("long", "integer"),
    ("bigint", "integer"),
    ("number", "decimal"),
    ("numeric", "decimal"),
    ("float", "decimal"),
    ("double", "decimal"),
    ("timestamp", "datetime"),
    ("object", "group"),
];

/// The options that only one type takes.
pub(super) const TYPE_OPTIONS: &[(&str, &str)] = &[
    ("max_length", "text"),
    ("pattern", "text"),
    ("values", "enum"),
    ("to", "reference"),
    ("enforce_incoming", "reference"),
    ("enforce_outgoing", "reference"),
    ("fields", "group"),
    ("key", "group"),
];

pub(super) const SIMILARITIES: &[(&str, Similarity)] = &[
    ("jaro_winkler", Similarity::JaroWinkler),
    ("levenshtein", Similarity::Levenshtein),
    ("bigram", Similarity::Bigram),
    ("trigram", Similarity::Trigram),
    ("soundex", Similarity::Soundex),
];

pub(super) const CHANNELS: &[(&str, ChannelFormat)] =
    &[("changed", ChannelFormat::Changed), ("full", ChannelFormat::Full)];

pub(super) const ON_DELETE: &[(&str, OnDelete)] =
    &[("end_date", OnDelete::EndDate), ("unlink", OnDelete::Unlink)];

pub(super) const SEPARATORS: &[(&str, DecimalSeparator)] =
    &[(".", DecimalSeparator::Point), (",", DecimalSeparator::Comma)];

pub(super) const MODEL: &[Key] = &[
    key("$schema", Shape::Text, "Where an editor finds this schema. The hub ignores it."),
    key("domains", Shape::MapOf("domain"), "The kinds of thing that the hub keeps, by name."),
    key(
        "connections",
        Shape::MapOf("connection"),
        "The systems that flows reach, by their names as sources.",
    ),
    key("flows", Shape::MapOf("flow"), "What moves data in and out, by name."),
    key("matchers", Shape::MapOf("matcher"), "What `crosstie learn` has fitted, by domain."),
    key("retention", Shape::One("retention"), "How long the logs keep what is finished."),
    key("subscriptions", Shape::MapOf("subscription"), "What is taken from other repositories, by name."),
];

pub(super) const DOMAIN: &[Key] = &[
    key("fields", Shape::MapOf("field"), "The fields of a record, by name."),
    key("match", Shape::ListOf("rule"), "Rules that find an entity's record. The first to find any decides."),
    key("placeholders", Shape::Texts, "Texts that match nothing, in place of the usual ones such as n/a."),
    key("learned", Shape::One("learned"), "What the scores of the domain's learned matcher lead to."),
    key(
        "rankings",
        Shape::MapOf("ranking"),
        "Each field's sources, most trusted first. \"*\" ranks the rest.",
    ),
    key("sources", Shape::MapOf("source"), "The systems that contribute or receive, by name."),
    key("default_source", Shape::Text, "Whose IDs a source that is not attached here uses in references."),
    key("relationship", Shape::One("relationship"), "Gives the required reference fields start and end."),
    key("quality", Shape::ListOf("quality"), "Rules that clean or check an entity before it is matched."),
    key("tags", Shape::MapOf("expression"), "Labels for records, each with a CEL expression of the fields."),
    key("datahub", Shape::One("domain_alias"), "What DataHub's clients call it: its universe ID, or a map."),
];

pub(super) const DOMAIN_ALIAS: &[Key] = &[
    key("id", Shape::Text, "Its universe ID. The default is its name."),
    key("element", Shape::Text, "The element of an entity. The default is its name."),
    key("title", Shape::ListOf("title_part"), "The fields and texts that make up a record's title."),
];

pub(super) const TITLE_PART: &[Key] = &[key("text", Shape::Text, "What stands between values.")];

pub(super) const FIELD_ALIAS: &[Key] = &[
    key("id", Shape::Text, "Its unique ID. The default is its name in capitals."),
    key("element", Shape::Text, "Its element. The default is its name."),
    key("item", Shape::Text, "For a list: the element of each item. The default is item."),
    key("collection", Shape::Text, "For a list: the ID of the whole, if that is another."),
];

pub(super) const BRIDGES: &[(&str, Bridges)] = &[("propose", Bridges::Propose), ("merge", Bridges::Merge)];

pub(super) const LEARNED: &[Key] = &[
    key("link_from", Shape::Scalar, "The score, in bits, from which an entity is linked."),
    key(
        "review_from",
        Shape::Scalar,
        "The score from which it waits for a steward instead of making a record.",
    ),
    key(
        "bridges",
        Shape::Word(|| words(BRIDGES)),
        "What becomes of two records that an entity shows to be one.",
    ),
];

pub(super) const MATCHER: &[Key] = &[
    key("fields", Shape::Texts, "What it compares, in the order in which it was fitted."),
    key("fit", Shape::Text, "Its weights and keys."),
];

pub(super) const QUALITY: &[Key] = &[
    key("set", Shape::MapOf("expression"), "Fields, each with a CEL expression that gives its value."),
    key("require", Shape::Text, "A CEL expression that must hold, or the entity is quarantined."),
    key("message", Shape::Text, "What to tell the steward when it does not."),
];

pub(super) const APPROVAL: &[Key] = &[
    key("create", Shape::Scalar, "True, or a CEL expression of the new record's fields."),
    key("update", Shape::Scalar, "True, or a CEL expression of the fields as they would be, and of _before."),
    key("delete", Shape::Scalar, "True, or a CEL expression of the record's fields."),
];

pub(super) const RETENTION: &[Key] = &[
    key("batches", Shape::Text, "For batches and their transactions. The default is 90d."),
    key("deliveries", Shape::Text, "For acknowledged deliveries. The default is 30d."),
    key("quarantine", Shape::Text, "For resolved entries. The default is 90d."),
    key("events", Shape::Text, "For the event feed. The default is 90d."),
    key("audit", Shape::Text, "For the audit log. The default is forever."),
];

pub(super) const RELATIONSHIP: &[Key] = &[
    key("start", Shape::Text, "The domain that the field start refers to."),
    key("end", Shape::Text, "The domain that the field end refers to."),
];

pub(super) const FIELD: &[Key] = &[
    key("type", Shape::Word(|| words(TYPES)), "What the field holds."),
    key("list", Shape::Flag, "Whether it holds several values, in order."),
    key("required", Shape::Flag, "Whether a record, or a group that is not empty, must have a value here."),
    key("max_length", Shape::Count, "For text: the most characters."),
    key("pattern", Shape::Text, "For text: a regular expression that the whole value must match."),
    key("values", Shape::Texts, "For an enum: the values that it allows."),
    key("to", Shape::Text, "For a reference: the domain that it refers to."),
    key("enforce_incoming", Shape::Flag, "For a reference: quarantine an entity until its target is known."),
    key(
        "enforce_outgoing",
        Shape::Flag,
        "For a reference: hold a request until the destination has the target.",
    ),
    key("fields", Shape::MapOf("field"), "For a group: its members, by name."),
    key("key", Shape::Texts, "For a list of groups: the members that identify an item."),
    key("masked", Shape::Flag, "Whether its values are hidden from those who lack the right to see them."),
    key("datahub", Shape::One("field_alias"), "What DataHub's clients call it: its unique ID, or a map."),
];

pub(super) const CONDITION: &[Key] = &[
    key("field", Shape::Text, "The entity's field, or a member such as address.city."),
    key("against", Shape::Text, "The record's field to compare it with, if not the same one."),
    key("case_sensitive", Shape::Flag, "Whether text must agree in case too."),
    key("similar", Shape::Word(|| words(SIMILARITIES)), "How to compare text that need not be equal."),
    key("at_least", Shape::Fraction, "The least similarity that counts."),
    key("equals", Shape::Scalar, "A value that both the entity and the record must hold."),
    key("all", Shape::ListOf("condition"), "Holds if all of these do."),
    key("any", Shape::ListOf("condition"), "Holds if any of these does."),
    key("not", Shape::One("condition"), "Holds if this does not."),
];

pub(super) const SOURCE: &[Key] = &[
    key(
        "channel",
        Shape::Word(|| words(CHANNELS)),
        "Send it the fields that changed, or all. Without this, nothing.",
    ),
    key("contributes", Shape::Flag, "Whether it sends entities. The default is true."),
    key("multiple_links", Shape::Flag, "Whether several of its entities may link to one record."),
    key("on_delete", Shape::Word(|| words(ON_DELETE)), "What its delete does. The default is end_date."),
    key("ignore", Shape::Texts, "Names to drop from its entities, whether or not they are fields."),
    key("id_key", Shape::Text, "A CEL expression of id: the form in which its IDs are compared."),
    key("timezone", Shape::Text, "The IANA zone of its datetimes that have none. The default is UTC."),
    key(
        "date_format",
        Shape::Text,
        "How it writes dates, such as DD/MM/YYYY or %d/%m/%Y, or the seconds or milliseconds since 1970.",
    ),
    key(
        "decimal_separator",
        Shape::Word(|| words(SEPARATORS)),
        "What marks decimals in numbers that it sends as text.",
    ),
    key("exclude", Shape::Texts, "Fields to keep off its channel."),
    key("when", Shape::Text, "A CEL expression of the fields: which records are created there."),
    key("creates", Shape::Flag, "Whether it is sent creates. The default is true."),
    key("deletes", Shape::Flag, "Whether it is sent deletes. The default is true."),
    key("restores", Shape::Flag, "Whether it is sent restores rather than new creates. The default is true."),
    key("retry_after", Shape::Text, "How long a failed request first waits. The default is 5s."),
    key("approval", Shape::One("approval"), "Which of its changes wait for a steward."),
];

pub(super) const ACTIVATIONS: &[(&str, bool)] = &[("activate", true), ("ignore", false)];

pub(super) const ACTIONS: &[(&str, Action)] = &[
    ("copy", Action::Copy),
    ("match", Action::Match),
    ("review", Action::Review),
    ("manual", Action::Manual),
];

pub(super) const STRATEGIES: &[(&str, Strategy)] = &[
    ("import_if_entities_subscribed", Strategy::BothEnds),
    ("import_if_start_entity_subscribed", Strategy::Start),
    ("import_if_end_entity_subscribed", Strategy::End),
    ("all", Strategy::All),
];

pub(super) const SUBSCRIPTION: &[Key] = &[
    key("publisher", Shape::One("publisher"), "The repository that it reads."),
    key(
        "follow",
        Shape::Flag,
        "Whether it follows the feed, or only takes posted events. The default is true.",
    ),
    key("events", Shape::One("events"), "The types of event to ignore. All others are activated."),
    key(
        "entities",
        Shape::MapOf("entity_import"),
        "The publisher's domains to import, by their names there.",
    ),
    key("relationships", Shape::MapOf("relationship_import"), "Likewise, its relationship domains."),
];

pub(super) const PUBLISHER: &[Key] = &[
    key("repo", Shape::Text, "Its name."),
    key("url", Shape::Text, "The address of its hub, if that is not this one."),
    key("token", Shape::Text, "A reader's token for that hub, as ${NAME}."),
];

const INTO: Key = key("into", Shape::Text, "The domain here that its records go to.");
const FILTER: Key =
    key("filter", Shape::Text, "A CEL expression of the publisher's fields: which to import.");
const MAP: Key = key("map", Shape::MapOf("expression"), "Each field here, with the publisher's name for it.");

pub(super) const ENTITY_IMPORT: &[Key] = &[
    INTO,
    key("action", Shape::Word(|| words(ACTIONS)), "How a record comes in. The default is copy."),
    FILTER,
    MAP,
];

pub(super) const RELATIONSHIP_IMPORT: &[Key] = &[
    INTO,
    key("strategy", Shape::One("strategy"), "Which ends must be subscribed. The default is both."),
    FILTER,
    MAP,
];
