//! Makes the JSON Schema that editors use to complete and check a model file.

use serde_json::{Map, Value as Json, json};

use super::{
    keys::{IfAbsent, Key, Section, Shape, sections, words},
    vocabulary,
};
use crate::names::NAME_PATTERN;

/// The schema checks shapes only. Whether names refer to anything is left to `Model::parse`.
pub fn json_schema() -> Json {
    let mut definitions: Json =
        sections()[1..].iter().map(|(section, _)| (section.name, definition(section))).collect();

    // These few checks are finer than the tables of keys can state.
    definitions["field"]["anyOf"][0] = json!({"enum": words(vocabulary::TYPES)});
    definitions["field"]["anyOf"][1]["required"] = json!(["type"]);
    definitions["condition"]["anyOf"][0] = json!({"type": "string"});
    definitions["relationship"]["required"] = json!(["start", "end"]);
    definitions["source"]["type"] = json!(["object", "null"]);
    let domain = &mut definitions["domain"]["properties"];
    domain["sources"]["propertyNames"] = json!({"pattern": NAME_PATTERN});
    domain["match"]["items"]["minItems"] = 1.into();
    domain["rankings"]["additionalProperties"]["uniqueItems"] = true.into();
    let mut model = definition(&vocabulary::MODEL);
    model["properties"]["domains"]["propertyNames"] = json!({"pattern": NAME_PATTERN});

    json!({
        "$schema": "http://json-schema.org/draft-07/schema#",
        "title": "Crosstie model",
        "type": "object",
        "properties": model["properties"],
        "additionalProperties": false,
        "definitions": definitions,
    })
}

fn definition(section: &Section) -> Json {
    let properties: Map<_, _> = section.keys.iter().map(|key| (key.name.to_owned(), property(key))).collect();
    let object = json!({"type": "object", "properties": properties, "additionalProperties": false});
    match section.short_form {
        Some(_) => json!({"anyOf": [{"type": ["string", "null"]}, object]}),
        None => object,
    }
}

fn property(key: &Key) -> Json {
    let mut schema = match key.shape {
        // Draft 7 ignores a description that stands beside `$ref`.
        Shape::Section(_) => json!({"allOf": [schema_of(key.shape)]}),
        shape => schema_of(shape),
    };
    let mut description = key.help.to_owned();
    if let Some(scope) = key.scope {
        description += &format!(" This is only for {}.", scope.phrase);
    }
    if let IfAbsent::Default(default) = key.if_absent {
        description += &format!(" The default is {default}.");
    }
    schema["description"] = description.into();
    schema
}

fn schema_of(shape: Shape) -> Json {
    match shape {
        Shape::Flag => json!({"type": "boolean"}),
        Shape::Text | Shape::Setting | Shape::Secret | Shape::Duration | Shape::Expression | Shape::Path => {
            json!({"type": "string"})
        }
        Shape::Count => json!({"type": "integer", "minimum": 1}),
        Shape::Fraction => json!({"type": "number", "exclusiveMinimum": 0, "maximum": 1}),
        Shape::Scalar(_) => json!({"type": ["string", "number", "boolean"]}),
        Shape::Any(_) => json!({}),
        Shape::Word(words) => json!({"enum": words()}),
        Shape::WordInAnyCase(words) => in_either_case(&words()),
        Shape::WordMap(keys, values) => json!({
            "type": "object",
            "propertyNames": in_either_case(&keys()),
            "additionalProperties": in_either_case(&values()),
        }),
        Shape::Section(section) => json!({"$ref": format!("#/definitions/{}", section.name)}),
        Shape::ListOf(item) => json!({"type": "array", "items": schema_of(*item)}),
        Shape::MapOf(value) => json!({"type": "object", "additionalProperties": schema_of(*value)}),
    }
}

fn in_either_case(words: &[&str]) -> Json {
    let spellings = words.iter().flat_map(|word| [word.to_string(), word.to_uppercase()]);
    json!({"enum": spellings.collect::<Vec<_>>()})
}
