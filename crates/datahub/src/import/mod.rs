//! Converts DataHub's model files into a `crosstie.yaml`, with a note for everything that is left out or
//! changed.

mod conditions;
mod draft;
mod fields;
mod functions;
mod grammar;
mod matching;
mod names;
mod rules;
mod sources;
mod yaml;

use std::{
    fmt,
    path::{Path, PathBuf},
};

use crosstie_model::shortened;
use draft::DomainDraft;
use serde_json::{Map, Value as Json, json};

use crate::{FORMER_HUB, FileError, files, layout::Layout, vocabulary::hub_name, xml::Element};

const ROOTS: &[&str] = &["GetModelResponse", "CreateModelRequest", "UpdateModelRequest"];

pub struct Imported {
    pub yaml: String,
    pub domains: Vec<String>,
    pub notes: Vec<Note>,
}

/// Something that was left out, or that works in another way.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Note {
    pub file: String,
    pub line: usize,
    pub message: String,
}

impl fmt::Display for Note {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}: {}", self.file, self.line, self.message)
    }
}

/// One file, and the name that its domain gets.
struct Universe {
    file: PathBuf,
    root: Element,
    domain: String,
}

/// Models that refer to each other must be given together. `with_records` adds the source that
/// [`crate::migrate_records`] needs.
pub fn import_models(files: &[PathBuf], with_records: bool) -> Result<Imported, FileError> {
    let mut universes = Vec::new();
    for file in files {
        universes.push(read(file, &universes)?);
    }
    let (mut domains, mut notes) = (Map::new(), Vec::new());
    for universe in &universes {
        let mut draft = DomainDraft::new(universe, &universes);
        let domain =
            translate(&mut draft, with_records).map_err(|cause| FileError::new(&universe.file, cause))?;
        domains.insert(universe.domain.clone(), domain);
        notes.extend(draft.into_notes());
    }
    let heading = (!notes.is_empty()).then(|| "What did not come over from DataHub as it was:".to_string());
    let remarks = heading.into_iter().chain(notes.iter().map(|note| format!("- {note}")));
    Ok(Imported {
        domains: domains.keys().cloned().collect(),
        yaml: yaml::document(remarks, &json!({"domains": domains})),
        notes,
    })
}

fn read(file: &Path, earlier: &[Universe]) -> Result<Universe, FileError> {
    let unfit = |cause: String| Err(FileError::new(file, cause));
    let root = files::read(file, ROOTS, "Give one model, as the Platform API's Get Model returns it")?;
    let Some(name) = root.text_at("name") else {
        return unfit("the model has no <name>. Give it one".into());
    };
    if let Some(twin) =
        earlier.iter().find(|other| other.root.text_at("id").is_some_and(|id| root.text_at("id") == Some(id)))
    {
        return unfit(format!("{} has the same <id>. Give one version of each model", twin.file.display()));
    }
    let wanted =
        Some(hub_name(name).to_lowercase()).filter(|name| !name.is_empty()).unwrap_or("model".into());
    let domain = names::unused(&wanted, |name| earlier.iter().any(|other| other.domain == name));
    Ok(Universe { file: file.into(), root, domain })
}

fn translate(draft: &mut DomainDraft, with_records: bool) -> Result<Json, String> {
    let Universe { root, domain: name, .. } = draft.universe;
    grammar::note_unknown(draft, root);
    let fields = fields::all(draft, root);
    draft.base.insert("fields".into(), fields.into());
    let model = draft.parse(&json!({}))?;
    let layout = Layout::of(model.domain_named(name).ok_or("it makes no domain")?);

    rules::note_ambiguities(draft, &layout, root);
    let tags = rules::tags(draft, &layout, root);
    let mut sources = sources::all(draft, &layout, root, &tags);
    if with_records {
        sources.entry(FORMER_HUB).or_insert(json!({}));
    }
    let default_source = sources::default(draft, root, &sources);
    let domain = without_blanks(json!({
        "datahub": alias(draft, &layout),
        "fields": draft.base["fields"],
        "match": matching::rules(draft, &layout, root),
        "rankings": sources::rankings(draft, &layout, root, &sources),
        "default_source": default_source,
        "sources": sources,
        "quality": rules::quality(draft, &layout, root),
        "tags": tags.iter().filter_map(|tag| Some((tag.name.clone(), tag.condition.clone()?.into()))).collect::<Map<_, _>>(),
    }));
    draft.parse(&domain).map(|_| domain)
}

fn alias(draft: &mut DomainDraft, layout: &Layout) -> Json {
    let Universe { root, domain, .. } = draft.universe;
    let label = root.text_at("name").unwrap_or_default();
    let element = names::root_element(label);
    if element != label.to_lowercase() {
        draft.note(root, format!("entities are taken to be <{element}>. If clients send another element, set it as datahub.element"));
    }
    if root.text_at("id").is_none() {
        draft.note(
            root,
            format!(
                "the file has no <id>, so the universe goes by `{domain}`. To keep your URLs, set datahub.id"
            ),
        );
    }
    without_blanks(json!({
        "id": root.text_at("id"),
        "element": Some(element).filter(|element| element != domain && !element.is_empty()),
        "title": rules::title(draft, layout, root),
    }))
}

/// Removes the keys whose values are null or empty.
fn without_blanks(mut map: Json) -> Json {
    if let Json::Object(map) = &mut map {
        map.retain(|_, value| !value.is_null() && *value != json!([]) && *value != json!({}));
    }
    map
}

fn quoted(label: &str) -> String {
    format!("\"{}\"", shortened(label, 100))
}
