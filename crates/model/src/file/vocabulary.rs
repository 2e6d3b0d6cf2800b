//! The keys and words of the model file, apart from those of connections and flows (`flow/vocabulary.rs`).
//!
//! To add a key, add it to its section here, read it in the file that reads that section, mention it on a page of
//! the manual, and run `REWRITE=1 cargo test -p crosstie-model` to renew the JSON Schema and the page of keys.

use super::{
    flow::vocabulary as flow,
    keys::{Key, ManualPage, Scope, Section, Shape, TEXTS, key, words},
};
use crate::{
    Bridges, ChannelFormat, EventType, ImportAction, OnDelete, Similarity, Strategy, locale::DecimalSeparator,
};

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

pub(super) const BRIDGES: &[(&str, Bridges)] = &[("propose", Bridges::Propose), ("merge", Bridges::Merge)];

pub(super) const ACTIVATIONS: &[(&str, bool)] = &[("activate", true), ("ignore", false)];

pub(super) const ACTIONS: &[(&str, ImportAction)] = &[
    ("copy", ImportAction::Copy),
    ("match", ImportAction::Match),
    ("review", ImportAction::Review),
    ("manual", ImportAction::Manual),
];

pub(super) const STRATEGIES: &[(&str, Strategy)] = &[
    ("import_if_entities_subscribed", Strategy::BothEnds),
    ("import_if_start_entity_subscribed", Strategy::Start),
    ("import_if_end_entity_subscribed", Strategy::End),
    ("all", Strategy::All),
];

// The name of each of these scopes is that of its type.
const TEXT_FIELD: Scope = Scope { name: "text", phrase: "the type `text`" };
const ENUM_FIELD: Scope = Scope { name: "enum", phrase: "the type `enum`" };
const REFERENCE_FIELD: Scope = Scope { name: "reference", phrase: "the type `reference`" };
const GROUP_FIELD: Scope = Scope { name: "group", phrase: "the type `group`" };

pub(super) const WITH_CHANNEL: Scope = Scope { name: "channel", phrase: "a source that has a `channel`" };

const MODEL_FILE: ManualPage = ManualPage { title: "The model file", path: "reference/model.md" };
const DATAHUB_API: ManualPage =
    ManualPage { title: "DataHub's Repository API", path: "reference/datahub-api.md" };
const LEARNED_MATCHING: ManualPage =
    ManualPage { title: "Learned matching", path: "guides/learned-matching.md" };
const QUALITY_RULES: ManualPage =
    ManualPage { title: "Quality rules, tags and approvals", path: "guides/quality.md" };
const OPERATIONS: ManualPage = ManualPage { title: "Running a hub", path: "guides/operations.md" };
const EVENTS: ManualPage = ManualPage { title: "Events and relationships", path: "concepts/events.md" };
const REFERENCES: ManualPage = ManualPage { title: "References", path: "concepts/references.md" };
const CHANNELS_GUIDE: ManualPage = ManualPage { title: "Channels", path: "guides/channels.md" };
const SUBSCRIPTIONS: ManualPage = ManualPage { title: "Subscriptions", path: "guides/subscriptions.md" };

const APPROVAL_RULE: &str = "`true`, `false` or an expression";

// Both kinds of import have these keys.
const INTO: Key = key("into", Shape::Text, "The records go to this domain of your own.").required();
const FILTER: Key =
    key("filter", Shape::Expression, "A record is imported only if this holds for the publisher's fields.");
const MAP: Key = key(
    "map",
    Shape::MapOf(&Shape::Text),
    "Only these fields of yours are filled, each from the publisher's field that you name.",
)
.default("each field that the publisher has under the same name");

pub(super) static MODEL: Section = Section {
    name: "model",
    title: "The file",
    about: "A model says what a repository keeps, and which systems send and receive it. It is YAML or \
            JSON.",
    short_form: None,
    manual: &[MODEL_FILE],
    keys: &[
        key(
            "$schema",
            Shape::Text,
            "This tells an editor where to find the JSON Schema of this file. The hub ignores it.",
        ),
        key(
            "domains",
            Shape::MapOf(&Shape::Section(&DOMAIN)),
            "These are the kinds of thing that the hub keeps, such as customers and products.",
        ),
        key(
            "connections",
            Shape::MapOf(&Shape::Section(&flow::CONNECTION)),
            "These are the systems that flows read and write. A connection's name is also its name as a \
             source.",
        ),
        key(
            "flows",
            Shape::MapOf(&Shape::Section(&flow::FLOW)),
            "Each flow moves data between a system and the hub, or between two systems.",
        ),
        key(
            "matchers",
            Shape::MapOf(&Shape::Section(&MATCHER)),
            "These are the learned matchers, under the names of their domains. `crosstie learn` writes them \
             for you.",
        ),
        key("retention", Shape::Section(&RETENTION), "This says how long the hub keeps its logs."),
        key(
            "subscriptions",
            Shape::MapOf(&Shape::Section(&SUBSCRIPTION)),
            "Each subscription imports records from another repository, and keeps them up to date.",
        ),
    ],
};

pub(super) static DOMAIN: Section = Section {
    name: "domain",
    title: "Domain",
    about: "A domain is one kind of thing. Sources send entities, and the hub merges those that describe \
            the same thing into one record. A domain with no fields only pairs IDs for direct flows.",
    short_form: None,
    manual: &[MODEL_FILE],
    keys: &[
        key("fields", Shape::MapOf(&Shape::Section(&FIELD)), "These are the fields that a record can have."),
        key(
            "match",
            Shape::ListOf(&Shape::ListOf(&Shape::Section(&CONDITION))),
            "These rules find the record that a new entity belongs to. Each rule is a list of conditions \
             that must all hold. The first rule that finds any record decides.",
        ),
        key(
            "placeholders",
            TEXTS,
            "Match rules treat these texts as empty, so that two people with `n/a` for an email are not \
             taken for one. Your list replaces the usual one.",
        )
        .default("`n/a`, `unknown` and similar fillers"),
        key(
            "learned",
            Shape::Section(&LEARNED),
            "This says which scores of the domain's learned matcher link an entity, and which send it to a \
             steward.",
        ),
        key(
            "rankings",
            Shape::MapOf(&Shape::ListOf(&Shape::Text)),
            "For each field, list its sources with the most trusted first. A source cannot overwrite the \
             value of a more trusted one. The name `\"*\"` ranks every field that is not named.",
        ),
        key(
            "prefer",
            TEXTS,
            "These sources' values win a first link, and edits that cross, with the most preferred first. Unlike a \
             ranking, it never refuses a later edit.",
        ),
        key(
            "sources",
            Shape::MapOf(&Shape::Section(&SOURCE)),
            "These are the systems that send entities to this domain, or receive its records.",
        ),
        key(
            "default_source",
            Shape::Text,
            "When a system that is not a source of this domain refers to one of its records, it uses the \
             IDs of this source.",
        ),
        key(
            "relationship",
            Shape::Section(&RELATIONSHIP),
            "This makes each record join two other records, as an employment joins a person to a company.",
        ),
        key(
            "quality",
            Shape::ListOf(&Shape::Section(&QUALITY)),
            "These rules clean or check each entity before it is matched. They run in order.",
        ),
        key(
            "tags",
            Shape::MapOf(&Shape::Expression),
            "A record shows each tag whose expression holds for its fields. You can list records by tag.",
        ),
        key(
            "datahub",
            Shape::Section(&DOMAIN_ALIAS),
            "This says what clients of the DataHub API call the domain.",
        ),
    ],
};

pub(super) static DOMAIN_ALIAS: Section = Section {
    name: "domain_alias",
    title: "DataHub names of a domain",
    about: "These names matter only to clients of the DataHub API.",
    short_form: Some("Text alone is short for `{id: TEXT}`."),
    manual: &[MODEL_FILE, DATAHUB_API],
    keys: &[
        key("id", Shape::Text, "This is the universe ID that clients put in their URLs.")
            .default("the domain's name"),
        key("element", Shape::Text, "This is the name of the XML element that holds an entity.")
            .default("the domain's name"),
        key(
            "title",
            Shape::ListOf(&Shape::Section(&TITLE_PART)),
            "These fields and texts are joined to make a record's title, as in `[name, {text: ' / '}, \
             address.city]`.",
        )
        .default("the first plain field"),
    ],
};

pub(super) static TITLE_PART: Section = Section {
    name: "title_part",
    title: "Part of a title",
    about: "A part of a record's title is either a fixed text or a field's value.",
    short_form: Some("For a value, write the field's name alone, such as `address.city`."),
    manual: &[MODEL_FILE],
    keys: &[key("text", Shape::Text, "This text appears in the title as it is, usually between two values.")
        .required()],
};

pub(super) static FIELD_ALIAS: Section = Section {
    name: "field_alias",
    title: "DataHub names of a field",
    about: "These names matter only to clients of the DataHub API.",
    short_form: Some("Text alone is short for `{id: TEXT}`."),
    manual: &[MODEL_FILE, DATAHUB_API],
    keys: &[
        key("id", Shape::Text, "This is the field's unique ID, by which queries name it.")
            .default("the field's path in capitals, such as `ADDRESS.CITY`"),
        key("element", Shape::Text, "This is the name of the XML element that holds the field.")
            .default("the field's name"),
        key("item", Shape::Text, "If the field is a list, this is the name of the XML element of each item.")
            .default("`item`"),
        key(
            "collection",
            Shape::Text,
            "If the field is a list, this is the unique ID of the list as a whole.",
        )
        .default("the field's `id`"),
    ],
};

pub(super) static LEARNED: Section = Section {
    name: "learned",
    title: "Score thresholds",
    about: "A learned matcher scores an entity against each likely record, in bits. At 0, they are as \
            likely to be the same thing as not. A threshold may be from -10 to 1000.",
    short_form: None,
    manual: &[LEARNED_MATCHING],
    keys: &[
        key(
            "link_from",
            Shape::Scalar("a number"),
            "An entity is linked to a record that scores at least this.",
        )
        .default("`2`"),
        key(
            "review_from",
            Shape::Scalar("a number"),
            "An entity whose best score is at least this, but below `link_from`, waits for a steward. Below \
             this it makes a new record.",
        )
        .default("`-2`, or `link_from` if that is lower"),
        key(
            "bridges",
            Shape::Word(|| words(BRIDGES)),
            "An entity may show that two records are one thing. `propose` leaves it to a steward to merge \
             them, and `merge` lets the hub do so where that is safe.",
        )
        .default("`propose`"),
    ],
};

pub(super) static MATCHER: Section = Section {
    name: "matcher",
    title: "Learned matcher",
    about: "`crosstie learn` writes this. Do not edit it by hand.",
    short_form: None,
    manual: &[LEARNED_MATCHING],
    keys: &[
        key(
            "fields",
            TEXTS,
            "These are the fields that the matcher compares, in the order in which it was fitted.",
        )
        .required(),
        key("fit", Shape::Text, "This holds what the matcher has learned, in base64.").required(),
    ],
};

pub(super) static QUALITY: Section = Section {
    name: "quality",
    title: "Quality rule",
    about: "A quality rule either cleans an entity with `set`, or checks it with `require`. Its expressions \
            see the entity's fields.",
    short_form: None,
    manual: &[QUALITY_RULES],
    keys: &[
        key(
            "set",
            Shape::MapOf(&Shape::Expression),
            "Each field that is named here gets the value of its expression, as in `{email: \
             'email.lowerAscii()'}`.",
        ),
        key("require", Shape::Expression, "An entity for which this does not hold is quarantined."),
        key("message", Shape::Text, "A steward sees this message when `require` does not hold."),
    ],
};

pub(super) static APPROVAL: Section = Section {
    name: "approval",
    title: "Approval",
    about: "A change that needs approval waits in quarantine until a steward accepts it. Write `true` to \
            hold every such change, or an expression to hold those for which it is true.",
    short_form: None,
    manual: &[QUALITY_RULES],
    keys: &[
        key(
            "create",
            Shape::Scalar(APPROVAL_RULE),
            "This holds an entity that would make a new record. The expression sees the new record's \
             fields.",
        )
        .default("`false`"),
        key(
            "update",
            Shape::Scalar(APPROVAL_RULE),
            "This holds an entity that would change a record. The expression sees the fields as they would \
             be, and the present ones under `_before`.",
        )
        .default("`false`"),
        key(
            "delete",
            Shape::Scalar(APPROVAL_RULE),
            "This holds a delete. The expression sees the record's fields.",
        )
        .default("`false`"),
    ],
};

pub(super) static RETENTION: Section = Section {
    name: "retention",
    title: "Retention",
    about: "Each key takes a period of an hour or more, such as `36h`, `90d` or `52w`, or the word \
            `forever`.",
    short_form: None,
    manual: &[OPERATIONS],
    keys: &[
        key(
            "batches",
            Shape::Text,
            "Finished batches are kept this long, with their transactions and idempotency keys.",
        )
        .default("`90d`"),
        key("deliveries", Shape::Text, "Deliveries are kept this long once they are acknowledged.")
            .default("`30d`"),
        key("quarantine", Shape::Text, "Quarantine entries are kept this long once they are resolved.")
            .default("`90d`"),
        key(
            "events",
            Shape::Text,
            "Events stay in the feed this long. A subscriber that falls further behind has to catch up \
             again.",
        )
        .default("`90d`"),
        key("audit", Shape::Text, "Entries of the audit log are kept this long.").default("`forever`"),
    ],
};

pub(super) static RELATIONSHIP: Section = Section {
    name: "relationship",
    title: "Relationship",
    about: "The domain gets two required reference fields, `start` and `end`, before its own fields.",
    short_form: None,
    manual: &[EVENTS],
    keys: &[
        key("start", Shape::Text, "This is the domain that the field `start` refers to.").required(),
        key("end", Shape::Text, "This is the domain that the field `end` refers to.").required(),
    ],
};

pub(super) static FIELD: Section = Section {
    name: "field",
    title: "Field",
    about: "A field holds one value of a record, or a list of values.",
    short_form: Some("A type alone, as in `email: text`, is short for `{type: text}`."),
    manual: &[MODEL_FILE, REFERENCES],
    keys: &[
        key("type", Shape::Word(|| words(TYPES)), "This is the kind of value that the field holds.")
            .required(),
        key("list", Shape::Flag, "The field holds several values, in order.").default("`false`"),
        key(
            "required",
            Shape::Flag,
            "A record must have a value here. A member of a group is required only when the group is not \
             empty.",
        )
        .default("`false`"),
        key("max_length", Shape::Count, "A value may have at most this many characters.")
            .only_for(TEXT_FIELD),
        key("pattern", Shape::Text, "The whole value must match this regular expression.")
            .only_for(TEXT_FIELD),
        key("values", TEXTS, "These are the values that the field allows.").required().only_for(ENUM_FIELD),
        key("to", Shape::Text, "This is the domain whose records the field refers to.")
            .required()
            .only_for(REFERENCE_FIELD),
        key(
            "enforce_incoming",
            Shape::Flag,
            "An entity is quarantined until the hub knows the record that it refers to.",
        )
        .default("`false`")
        .only_for(REFERENCE_FIELD),
        key(
            "enforce_outgoing",
            Shape::Flag,
            "A record is held back from a destination until that has the record that it refers to. This is \
             always so for a required field.",
        )
        .default("`false`")
        .only_for(REFERENCE_FIELD),
        key(
            "fields",
            Shape::MapOf(&Shape::Section(&FIELD)),
            "These are the group's members, such as the street and the city of an address.",
        )
        .required()
        .only_for(GROUP_FIELD),
        key(
            "key",
            TEXTS,
            "In a list of groups, these members identify an item, so that a source can change single items.",
        )
        .only_for(GROUP_FIELD),
        key("prefer", TEXTS, "This is like the domain's `prefer`, and goes before it for this field."),
        key(
            "masked",
            Shape::Flag,
            "The field's values are hidden from those who lack the right to see them. A group is masked \
             whole.",
        )
        .default("`false`"),
        key(
            "datahub",
            Shape::Section(&FIELD_ALIAS),
            "This says what clients of the DataHub API call the field.",
        ),
    ],
};

pub(super) static CONDITION: Section = Section {
    name: "condition",
    title: "Match condition",
    about: "A condition compares an arriving entity with a record. It has either a `field`, or one of \
            `all`, `any` and `not`. An empty value never matches.",
    short_form: Some("A field's name alone means that its values must be equal."),
    manual: &[MODEL_FILE],
    keys: &[
        key(
            "field",
            Shape::Text,
            "This is the entity's field to compare, or a member of a group such as `address.city`.",
        ),
        key("against", Shape::Text, "This is the record's field to compare it with.")
            .default("the same as `field`"),
        key("case_sensitive", Shape::Flag, "Two texts are equal only if their letter case agrees too.")
            .default("`false`"),
        key(
            "or_empty",
            Shape::Flag,
            "The condition also holds if neither the entity nor the record has a value.",
        )
        .default("`false`"),
        key(
            "confirm",
            TEXTS,
            "If the entity and the record differ in one of these fields, a steward must confirm the rule's \
             match. A flow's first read is exempt.",
        ),
        key("similar", Shape::Word(|| words(SIMILARITIES)), "The texts need only be alike, by this measure."),
        key(
            "at_least",
            Shape::Fraction,
            "The texts must be at least this alike, where 1 is equal. Every `similar` but `soundex` needs \
             it.",
        ),
        key(
            "equals",
            Shape::Scalar("a value"),
            "The entity and the record must both have this value in the field.",
        ),
        key("all", Shape::ListOf(&Shape::Section(&CONDITION)), "Every one of these conditions must hold."),
        key("any", Shape::ListOf(&Shape::Section(&CONDITION)), "At least one of these conditions must hold."),
        key("not", Shape::Section(&CONDITION), "This condition must not hold."),
    ],
};

pub(super) static SOURCE: Section = Section {
    name: "source",
    title: "Source",
    about: "A source is a system, as one domain sees it. It may send entities, receive changes through a \
            channel, or do both.",
    short_form: None,
    manual: &[MODEL_FILE, CHANNELS_GUIDE],
    keys: &[
        key(
            "channel",
            Shape::Word(|| words(CHANNELS)),
            "The source receives the changes to records. `changed` sends it only the fields that differ \
             from what it has, and `full` sends all of them. Without a channel it receives nothing.",
        ),
        key(
            "contributes",
            Shape::Flag,
            "The source sends entities. Write `false` for a system that only receives, such as a warehouse.",
        )
        .default("`true`"),
        key(
            "multiple_links",
            Shape::Flag,
            "Several of the source's entities may be linked to one record, as when it has duplicates of its \
             own.",
        )
        .default("`false`"),
        key(
            "on_delete",
            Shape::Word(|| words(ON_DELETE)),
            "This says what a delete from the source does. `end_date` ends the record for every system. \
             `unlink` drops only this source's link, unless that is the last one that contributes.",
        )
        .default("`end_date`, or `unlink` for a subscription"),
        key(
            "ignore",
            TEXTS,
            "These names are dropped from the source's entities, whether or not they are fields of the \
             domain.",
        ),
        key(
            "unordered",
            TEXTS,
            "The source does not keep the order of the items in these lists, so another order is no change. A \
             list that a flow keeps in `rows` need not be named.",
        ),
        key(
            "id_key",
            Shape::Expression,
            "This turns `id` into the form in which the source's IDs are compared, such as \
             `id.lowerAscii()` for a system that ignores case.",
        ),
        key(
            "timezone",
            Shape::Text,
            "The source's times that name no zone are in this IANA zone, such as `Europe/Paris`.",
        )
        .default("`UTC`"),
        key(
            "date_format",
            Shape::Text,
            "The source writes dates in this format, such as `DD/MM/YYYY` or `%d/%m/%Y`. Write `seconds` or \
             `milliseconds` for a count since 1970. ISO 8601 is always understood.",
        ),
        key(
            "decimal_separator",
            Shape::Word(|| words(SEPARATORS)),
            "The source writes this mark before the decimals of a number that it sends as text. Without it, \
             a number such as `1,234` is refused as ambiguous.",
        ),
        key("exclude", TEXTS, "These fields are never sent to the source.").only_for(WITH_CHANNEL),
        key(
            "when",
            Shape::Expression,
            "A record is created in the source only if this holds for its fields.",
        )
        .only_for(WITH_CHANNEL),
        key("creates", Shape::Flag, "The source is asked to create the records that it lacks.")
            .default("`true`")
            .only_for(WITH_CHANNEL),
        key("deletes", Shape::Flag, "The source is asked to delete the records that have been end-dated.")
            .default("`true`")
            .only_for(WITH_CHANNEL),
        key(
            "restores",
            Shape::Flag,
            "When a deleted record comes back, the source is asked to restore it under its old ID, and not \
             to create it again. With a hub flow, this is so exactly if the flow has `deactivate`.",
        )
        .default("`true`")
        .only_for(WITH_CHANNEL),
        key(
            "retry_after",
            Shape::Text,
            "A request that has failed waits this long, up to `24h`, before it is sent again. The wait \
             grows with each further failure.",
        )
        .default("`5s`")
        .only_for(WITH_CHANNEL),
        key(
            "approval",
            Shape::Section(&APPROVAL),
            "This says which of the source's changes wait for a steward.",
        ),
    ],
};

pub(super) static SUBSCRIPTION: Section = Section {
    name: "subscription",
    title: "Subscription",
    about: "A subscription imports records from another repository, its publisher. It is a source, under \
            its own name, of each domain that it imports into.",
    short_form: None,
    manual: &[SUBSCRIPTIONS],
    keys: &[
        key("publisher", Shape::Section(&PUBLISHER), "This is the repository to import from.").required(),
        key(
            "follow",
            Shape::Flag,
            "The subscription imports all that exists, and then follows the publisher's events. With \
             `false`, it acts only on the events that you post to it.",
        )
        .default("`true`"),
        key(
            "events",
            Shape::WordMap(|| words(EventType::NAMED), || words(ACTIVATIONS)),
            "The subscription does not act on the types of event that you set to `ignore`.",
        )
        .default("`activate` for every type"),
        key(
            "entities",
            Shape::MapOf(&Shape::Section(&ENTITY_IMPORT)),
            "These are the domains to import, under the names that the publisher has for them.",
        )
        .required(),
        key(
            "relationships",
            Shape::MapOf(&Shape::Section(&RELATIONSHIP_IMPORT)),
            "These are the relationship domains to import, under the names that the publisher has for them.",
        ),
    ],
};

pub(super) static PUBLISHER: Section = Section {
    name: "publisher",
    title: "Publisher",
    about: "A publisher is a repository in this hub or in another.",
    short_form: None,
    manual: &[SUBSCRIPTIONS],
    keys: &[
        key("repo", Shape::Text, "This is the repository's name.").required(),
        key("url", Shape::Setting, "This is the address of the hub that has the repository.")
            .default("this hub"),
        key(
            "token",
            Shape::Secret,
            "This is a reader's token for that hub. It is required with `url`, and refused without it.",
        ),
    ],
};

pub(super) static ENTITY_IMPORT: Section = Section {
    name: "entity_import",
    title: "Import of entities",
    about: "This says what becomes of the records of one of the publisher's domains.",
    short_form: None,
    manual: &[SUBSCRIPTIONS],
    keys: &[
        INTO,
        key(
            "action",
            Shape::Word(|| words(ACTIONS)),
            "`copy` links each record to a match here, or else creates one. `match` imports it only if a \
             record here matches. `review` also has a steward approve that match. `manual` imports only the \
             records that you ask for.",
        )
        .default("`copy`"),
        FILTER,
        MAP,
    ],
};

pub(super) static RELATIONSHIP_IMPORT: Section = Section {
    name: "relationship_import",
    title: "Import of relationships",
    about: "This says what becomes of the records of one of the publisher's relationship domains.",
    short_form: None,
    manual: &[SUBSCRIPTIONS],
    keys: &[
        INTO,
        key(
            "strategy",
            Shape::WordInAnyCase(|| words(STRATEGIES)),
            "A relationship is imported once both its ends have been, once its start has, once its end has, \
             or always. An end that is still missing is imported with it.",
        )
        .default("`import_if_entities_subscribed`"),
        FILTER,
        MAP,
    ],
};
