//! The JSON Schema that editors use to complete and check a model file.

use serde_json::{Map, Value as Json, json};

use super::{
    flow,
    vocabulary::{self, Key, Shape},
};
use crate::{EventType, names::NAME_PATTERN};

/// It checks shapes only. Whether names refer to anything is left to `Model::parse`.
pub fn json_schema() -> Json {
    let mut field = object(vocabulary::FIELD);
    field["required"] = json!(["type"]);
    let mut relationship = object(vocabulary::RELATIONSHIP);
    relationship["required"] = json!(["start", "end"]);
    let mut domain = object(vocabulary::DOMAIN);
    domain["properties"]["sources"]["propertyNames"] = json!({"pattern": NAME_PATTERN});
    let mut source = object(vocabulary::SOURCE);
    source["type"] = json!(["object", "null"]);
    let mut model = object(vocabulary::MODEL);
    model["properties"]["domains"]["propertyNames"] = json!({"pattern": NAME_PATTERN});
    let mut schema = json!({
        "$schema": "http://json-schema.org/draft-07/schema#",
        "title": "Crosstie model",
        "type": "object",
        "properties": model["properties"],
        "additionalProperties": false,
        "definitions": {
            "domain": domain,
            "relationship": relationship,
            "field": {"anyOf": [{"enum": vocabulary::words(vocabulary::TYPES)}, field]},
            "rule": {"type": "array", "minItems": 1, "items": definition("condition")},
            "condition": {"anyOf": [{"type": "string"}, object(vocabulary::CONDITION)]},
            "ranking": {"type": "array", "uniqueItems": true, "items": {"type": "string"}},
            "source": source,
            "learned": object(vocabulary::LEARNED),
            "matcher": object(vocabulary::MATCHER),
            "quality": object(vocabulary::QUALITY),
            "approval": object(vocabulary::APPROVAL),
            "retention": object(vocabulary::RETENTION),
            "subscription": object(vocabulary::SUBSCRIPTION),
            "publisher": object(vocabulary::PUBLISHER),
            "events": {
                "type": "object",
                "propertyNames": in_either_case(EventType::NAMED),
                "additionalProperties": in_either_case(vocabulary::ACTIVATIONS),
            },
            "entity_import": object(vocabulary::ENTITY_IMPORT),
            "relationship_import": object(vocabulary::RELATIONSHIP_IMPORT),
            "strategy": in_either_case(vocabulary::STRATEGIES),
            "expression": {"type": "string"},
            "scalar": {"type": ["string", "number", "boolean"]},
        },
    });
    for (name, keys) in flow::vocabulary::OBJECTS {
        schema["definitions"][name] = object(keys);
    }
    let aliases = [
        ("domain_alias", vocabulary::DOMAIN_ALIAS),
        ("field_alias", vocabulary::FIELD_ALIAS),
        ("title_part", vocabulary::TITLE_PART),
    ];
    for (name, keys) in flow::vocabulary::OBJECTS_OR_TEXT.iter().chain(&aliases) {
        schema["definitions"][name] = json!({"anyOf": [{"type": ["string", "null"]}, object(keys)]});
    }
    schema
}

fn in_either_case<T>(choices: &[(&'static str, T)]) -> Json {
    let spellings = choices.iter().flat_map(|(word, _)| [word.to_string(), word.to_uppercase()]);
    json!({"enum": spellings.collect::<Vec<_>>()})
}

fn definition(name: &str) -> Json {
    json!({"$ref": format!("#/definitions/{name}")})
}

fn object(keys: &[Key]) -> Json {
    let properties: Map<_, _> = keys.iter().map(|key| (key.name.to_owned(), property(key))).collect();
    json!({"type": "object", "properties": properties, "additionalProperties": false})
}

fn property(key: &Key) -> Json {
    let scalar = || json!({"type": ["string", "number", "boolean"]});
    let mut schema = match key.shape {
        Shape::Flag => json!({"type": "boolean"}),
        Shape::Text => json!({"type": "string"}),
        Shape::Texts => json!({"type": "array", "items": scalar()}),
        Shape::Scalar => scalar(),
        Shape::Any => json!({}),
        Shape::Count => json!({"type": "integer", "minimum": 1}),
        Shape::Fraction => json!({"type": "number", "exclusiveMinimum": 0, "maximum": 1}),
        Shape::Word(words) => json!({"enum": words()}),
        Shape::One(name) => json!({"allOf": [definition(name)]}),
        Shape::ListOf(name) => json!({"type": "array", "items": definition(name)}),
        Shape::MapOf(name) => json!({"type": "object", "additionalProperties": definition(name)}),
    };
    schema["description"] = key.help.into();
    schema
}
