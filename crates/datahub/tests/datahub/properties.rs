use std::cell::Cell;

use crosstie_testkit::for_all;
use proptest::{collection::vec, option, prelude::*};
use serde_json::{Value as Json, json};

use crate::support::*;

const MODEL: &str = "
domains:
  thing:
    fields:
      words: text
      count: integer
      amount: decimal
      flag: boolean
      day: date
      instant: datetime
      hour: time
      größe: {type: enum, values: [S, '<M>']}
      labels: {type: text, list: true}
      place:
        type: group
        fields:
          id: text
          inner: {type: group, fields: {value: text, more: {type: integer, list: true}}}
      lines:
        type: group
        list: true
        fields: {value: text, part: {type: group, fields: {id: text}}, notes: {type: text, list: true}}
    sources: {crm: {}, erp: {channel: changed}}
";

fn text() -> BoxedStrategy<Json> {
    let pieces = prop_oneof![
        any::<char>().prop_map(String::from),
        r#"[<>&"' \t\r\n\x00-\x08]|\]\]>|&amp;|<!--|\[U\+0041\]|\{"a":1\}|\[\]"#
    ];
    vec(pieces, 1..8)
        .prop_map(|pieces| pieces.concat().trim().to_string())
        .prop_filter("blank", |text| !text.is_empty())
        .prop_map(Json::from)
        .boxed()
}

fn spelt(pattern: &'static str) -> BoxedStrategy<Json> {
    pattern.prop_map(Json::from).boxed()
}

fn list(items: BoxedStrategy<Json>) -> BoxedStrategy<Json> {
    vec(items, 1..4).prop_map(Json::from).boxed()
}

/// Some of these members, and at least one.
fn group(members: Vec<(&'static str, BoxedStrategy<Json>)>) -> BoxedStrategy<Json> {
    let members: Vec<_> = members
        .into_iter()
        .map(|(name, values)| option::of(values.prop_map(move |value| (name, value))))
        .collect();
    members
        .prop_map(|members| Json::from_iter(members.into_iter().flatten()))
        .prop_filter("empty", |group| *group != json!({}))
        .boxed()
}

fn fields() -> BoxedStrategy<Json> {
    let integer = || any::<i64>().prop_map(Json::from).boxed();
    group(vec![
        ("words", text()),
        ("count", integer()),
        ("amount", spelt(r"-?[1-9][0-9]{0,30}(\.[0-9]{0,20}[1-9])?")),
        ("flag", any::<bool>().prop_map(Json::from).boxed()),
        ("day", spelt("[1-9][0-9]{3}-0[1-9]-1[0-9]")),
        ("instant", spelt(r"[1-9][0-9]{3}-0[1-9]-1[0-9]T1[0-9]:[0-5][0-9]:[0-5][0-9](\.[0-9]{0,5}[1-9])?Z")),
        ("hour", spelt("1[0-9]:[0-5][0-9]:[0-5][0-9]")),
        ("größe", spelt("S|<M>")),
        ("labels", list(text())),
        (
            "place",
            group(vec![("id", text()), ("inner", group(vec![("value", text()), ("more", list(integer()))]))]),
        ),
        (
            "lines",
            list(group(vec![
                ("value", text()),
                ("part", group(vec![("id", text())])),
                ("notes", list(text())),
            ])),
        ),
    ])
}

/// Written here, and read back by another parser, so that the two directions cannot share a mistake.
fn xml_of(value: &Json) -> String {
    let sign = |c: char| match c {
        '\t' | '\n' | '\r' | '<' | '>' | '&' => format!("&#x{:x};", u32::from(c)),
        '\0'..' ' | '\u{fffe}' | '\u{ffff}' => format!("[U+{:04X}]", u32::from(c)),
        _ => c.into(),
    };
    match value {
        Json::Object(members) => {
            members.iter().map(|(name, value)| format!("<{name}>{}</{name}>", xml_of(value))).collect()
        }
        Json::Array(items) => items.iter().map(|item| format!("<item>{}</item>", xml_of(item))).collect(),
        Json::String(text) => text.chars().map(sign).collect(),
        other => other.to_string(),
    }
}

/// The depth, the name and the text of each element within the entity, but for its ID.
fn outline(xml: &str) -> Vec<(usize, String, String)> {
    let document = roxmltree::Document::parse(xml).unwrap();
    let entity = document.descendants().find(|node| node.has_tag_name("thing")).unwrap();
    let within =
        entity.children().skip(1).flat_map(|field| field.descendants()).filter(|node| node.is_element());
    let depth = |node: roxmltree::Node| node.ancestors().take_while(|above| *above != entity).count();
    within
        .map(|node| (depth(node), node.tag_name().name().into(), node.text().unwrap_or_default().into()))
        .collect()
}

#[test]
fn any_entity_survives_the_trip_in_as_xml_and_out_again() {
    let (client, count) = (Client::of(MODEL, "thing"), Cell::new(0));
    for_all(300, (text(), fields()), |(id, fields)| {
        count.set(count.get() + 1);
        let id = json!(format!("{} {}", count.get(), id.as_str().unwrap()));
        let sent =
            format!(r#"<batch src="crm"><thing><id>{}</id>{}</thing></batch>"#, xml_of(&id), xml_of(&fields));
        assert_eq!(client.reply("POST records?async=false", sent.as_bytes()).status, 202);

        let record = client.repo.records("thing").linked("crm", id.as_str().unwrap()).unwrap();
        assert_eq!(Json::from(record.fields), fields);
        assert_eq!(outline(&client.reply(&format!("GET records/{}", record.id), b"").body), outline(&sent));
        let delivery = client.reply("POST sources/erp/updates", b"").body;
        assert_eq!(outline(&delivery), outline(&sent));
        client.call(&format!("POST sources/erp/updates/{}", attributes(&delivery, "id")[0]), "", 204);
    });
}

/// The text, with a few pieces cut out and others put in.
fn damaged(text: String) -> impl Strategy<Value = String> {
    let piece = r#"|<|>|</|/>|&|"|=|:|é|<a>|<id/>|&#0;|<!\[CDATA\[|<!--|<\?| op="x"|-1|true"#;
    vec((0..text.len(), 0..12_usize, piece), 1..4).prop_map(move |edits| {
        edits.into_iter().fold(text.clone(), |mut text, (at, cut, piece)| {
            text.replace_range(text.floor_char_boundary(at)..text.floor_char_boundary(at + cut), &piece);
            text
        })
    })
}

#[test]
fn a_damaged_batch_is_refused_or_taken_and_can_then_be_shown() {
    let client = Client::of(MODEL, "thing");
    let sound = r#"<batch src="crm"><thing grid=""><id>1</id><labels><item op="UPSERT">a &amp; b</item></labels>
        <place><inner><value>x</value></inner></place><lines><item><part><id>2</id></part></item></lines></thing></batch>"#;
    for_all(1500, damaged(sound.into()), |text| {
        let status = client.reply("POST records?async=false", text.as_bytes()).status;
        assert!([202, 400, 404].contains(&status), "{status}");
    });
    assert_eq!(client.reply("POST quarantine/query", br#"<QuarantineQueryRequest type="ALL"/>"#).status, 200);
}

#[test]
fn whatever_is_made_of_a_damaged_model_can_be_deployed() {
    let (folder, imported) = (tempfile::tempdir().unwrap(), Cell::new(0));
    let files = [example("country.xml"), folder.path().join("vendor.xml")];
    for_all(400, damaged(std::fs::read_to_string(example("vendor.xml")).unwrap()), |text| {
        std::fs::write(&files[1], text).unwrap();
        match crosstie_datahub::import_models(&files, false) {
            Ok(model) => {
                imported.set(imported.get() + 1);
                assert_eq!(Client::of(&model.yaml, "").reply("GET /universes", b"").status, 200);
            }
            Err(error) => assert!(
                ["line ", "<name>", "its root"].iter().any(|place| error.to_string().contains(place)),
                "{error}"
            ),
        }
    });
    assert!(imported.get() > 10, "{imported:?}");
}
