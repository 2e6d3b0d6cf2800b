//! Brings a DataHub's golden records over with their source links, from the pages of a record query.
//!
//! The old hub is a source like any other, whose IDs are its grids. Its records go in first. Each real source then
//! sends each record that it was linked to, so that the hub knows what it holds and has nothing to tell it.

use std::{
    collections::{BTreeMap, BTreeSet, HashSet},
    path::{Path, PathBuf},
};

use crosstie_hub::{Deployed, Holding, LoadMode, Repo, view::LoadReport};
use crosstie_model::{EntityOp, Field, Raw, RawEntity, Text, shortened};

use crate::{FileError, entity::read_entity, files, layout::Layout, xml::Element};

/// The source that stands for the old hub.
pub const FORMER_HUB: &str = "datahub";

#[derive(Debug, thiserror::Error)]
pub enum MoveError {
    #[error(transparent)]
    File(#[from] FileError),
    #[error(transparent)]
    Hub(#[from] crosstie_hub::Error),
}

/// What one source's entities came to in one domain.
pub struct Step {
    pub domain: String,
    pub source: String,
    pub report: LoadReport,
}

/// Each is a grid, and the source's own ID for it.
type Links = Vec<(Text, Text)>;

/// The files of one universe.
#[derive(Default)]
struct Export<'f> {
    files: Vec<&'f Path>,
    sources: BTreeSet<String>,
    grids: HashSet<Text>,
    /// How many the query found, by its own word.
    expected: usize,
}

/// Every file is read once before anything is stored. Returns the steps, and warnings.
pub fn move_in(repo: &Repo, files: &[PathBuf]) -> Result<(Vec<Step>, Vec<String>), MoveError> {
    let deployed = repo.model()?;
    let mover =
        Mover { repo, deployed: &deployed, layouts: deployed.model.domains.iter().map(Layout::of).collect() };
    let (exports, mut steps, mut warnings) = (mover.survey(files)?, Vec::new(), Vec::new());
    for (&domain, export) in &exports {
        if export.grids.len() < export.expected {
            warnings.push(format!(
                "the files have {} of the {} records of {domain}. A page may be missing",
                export.grids.len(),
                export.expected
            ));
        }
        let entities = export.files.iter().flat_map(|file| flattened(mover.records(file, entity_of)));
        steps.push(mover.load(domain, FORMER_HUB, entities)?);
    }
    let mut unfinished = Vec::new();
    for (&domain, export) in &exports {
        for source in &export.sources {
            let (mut partial, mut unlinked) = (Links::new(), 0);
            let entities = export.files.iter().flat_map(|file| {
                let links = mover.records(file, |_, record| links_of(record, source));
                flattened(links.and_then(|links| {
                    mover.new_links((domain, source), links.concat(), &mut partial, &mut unlinked)
                }))
            });
            steps.push(mover.load(domain, source, entities)?);
            unfinished.push((domain, source, partial));
            let remedy = "their records are in quarantine. Resolve those, and load the files again";
            warnings.extend(
                (unlinked > 0)
                    .then(|| format!("{unlinked} links of {source} in {domain} were not made: {remedy}")),
            );
        }
    }
    // Only now has every source an ID for all that its entities refer to.
    for (domain, source, links) in unfinished.iter().filter(|(.., links)| !links.is_empty()) {
        let entities =
            links.chunks(1000).flat_map(|links| flattened(mover.completed((domain, source), links)));
        // What waited for want of a reference is about to be sent again with it.
        let has_references = |name: &String| {
            deployed
                .model
                .domain_named(domain)
                .and_then(|of| of.field_named(name))
                .is_some_and(Field::has_references)
        };
        for step in steps.iter_mut().filter(|step| step.domain == *domain && step.source == **source) {
            step.report.quarantined.retain(|group| !group.field.as_ref().is_some_and(has_references));
        }
        steps.push(mover.load(domain, source, entities)?);
    }
    Ok((steps, warnings))
}

struct Mover<'m> {
    repo: &'m Repo,
    deployed: &'m Deployed,
    layouts: Vec<Layout<'m>>,
}

impl<'m> Mover<'m> {
    fn survey<'f>(&self, files: &'f [PathBuf]) -> Result<BTreeMap<&'m str, Export<'f>>, MoveError> {
        let mut exports: BTreeMap<&str, Export> = BTreeMap::new();
        for file in files {
            let (page, mut domains) = (page(file)?, BTreeSet::new());
            for record in &page.children {
                let layout @ Layout { domain, .. } = self.layout_of(file, record)?;
                check_unmasked(file, layout, record)?;
                let export = exports.entry(&domain.name).or_default();
                for link in record.all("links/link") {
                    let (_, source) =
                        self.deployed.source(&domain.name, link.attribute("source").unwrap_or_default())?;
                    export.sources.extend(source.contributes.then(|| source.name.to_string()));
                }
                export.grids.extend(record.attribute("recordId").map(Text::from));
                export.expected = export
                    .expected
                    .max(page.attribute("totalCount").and_then(|count| count.parse().ok()).unwrap_or(0));
                export.files.extend(domains.insert(domain.id).then_some(file.as_path()));
            }
            if domains.len() > 1 {
                return Err(unfit(
                    file,
                    "it has records of several universes. Give each reply a file of its own".into(),
                ));
            }
        }
        Ok(exports)
    }

    fn layout_of(&self, file: &Path, record: &Element) -> Result<&Layout<'m>, MoveError> {
        let refuse = |cause: String| Err(unfit(file, format!("line {}: {cause}", record.line)));
        let (Some(entity), Some(_)) = (fields_of(record), record.attribute("recordId")) else {
            return refuse(
                "this is no <Record> with a recordId and <Fields>. Give the reply as it came".into(),
            );
        };
        if record.first("links").is_none() {
            return refuse("the record has no <links>. Query with includeSourceLinks=\"true\"".into());
        }
        let name = shortened(&entity.name, 64);
        match self.layouts.iter().filter(|layout| layout.element == entity.name).collect::<Vec<_>>()[..] {
            [layout] if layout.domain.source_named(FORMER_HUB).is_some() => Ok(layout),
            [layout] => refuse(format!(
                "`{}` has no source `{FORMER_HUB}`. Add `{FORMER_HUB}: {{}}` to its sources",
                layout.domain.name
            )),
            [] => refuse(format!("no domain takes <{name}>. Import its model, or set its datahub.element")),
            _ => refuse(format!(
                "several domains take <{name}>. Give all but one another datahub.element for now"
            )),
        }
    }

    fn records<T>(&self, file: &Path, take: impl Fn(&Layout, &Element) -> T) -> Result<Vec<T>, MoveError> {
        page(file)?.children.iter().map(|record| Ok(take(self.layout_of(file, record)?, record))).collect()
    }

    /// A link that exists, or has been undone, is left alone: someone may have had their say since.
    fn new_links(
        &self,
        into: (&str, &str),
        links: Links,
        partial: &mut Links,
        unlinked: &mut u64,
    ) -> Result<Vec<RawEntity>, MoveError> {
        let entities = self
            .repo
            .records(into.0)
            .holdings(into.1, FORMER_HUB, &links)?
            .into_iter()
            .zip(links)
            .filter_map(|(holding, link)| {
                *unlinked += u64::from(matches!(holding, Holding::NoRecord));
                let Holding::Entity { entity, is_linked: false, is_whole } = holding else { return None };
                partial.extend((!is_whole).then_some(link));
                Some(entity)
            });
        Ok(entities.collect())
    }

    fn completed(&self, into: (&str, &str), links: &[(Text, Text)]) -> Result<Vec<RawEntity>, MoveError> {
        let holdings = self.repo.records(into.0).holdings(into.1, FORMER_HUB, links)?.into_iter();
        Ok(holdings
            .filter_map(
                |holding| if let Holding::Entity { entity, .. } = holding { Some(entity) } else { None },
            )
            .collect())
    }

    fn load(
        &self,
        domain: &str,
        source: &str,
        entities: impl Iterator<Item = Result<RawEntity, MoveError>> + Send,
    ) -> Result<Step, MoveError> {
        let loaded = self.repo.intake(domain, source).load(entities, LoadMode::Commit, &mut |_| ())?;
        loaded
            .unreadable
            .map_or(Ok(Step { domain: domain.into(), source: source.into(), report: loaded.report }), Err)
    }
}

/// The stars would be stored, and then sent to other systems in place of the value.
fn check_unmasked(file: &Path, layout: &Layout, record: &Element) -> Result<(), MoveError> {
    fn has_stars(element: &Element) -> bool {
        element.content.contains("***") || element.children.iter().any(has_stars)
    }
    let masked = layout.nodes.iter().filter(|node| node.field.masked);
    match masked.filter_map(|node| fields_of(record)?.first(&node.element)).find(|field| has_stars(field)) {
        Some(Element { line, name, .. }) => {
            Err(unfit(file, format!("line {line}: <{name}> is masked. Query with credentials that see it")))
        }
        None => Ok(()),
    }
}

fn fields_of(record: &Element) -> Option<&Element> {
    record.first("Fields")?.children.first()
}

/// It is a record of its own whatever it matches, as it was there.
fn entity_of(layout: &Layout, record: &Element) -> RawEntity {
    let mut entity = fields_of(record).map(|fields| read_entity(layout, fields)).unwrap_or_default();
    entity.set("id", Raw::Text(record.attribute("recordId").unwrap_or_default().into()));
    entity.set_op(EntityOp::Create);
    entity
}

fn links_of(record: &Element, source: &str) -> Links {
    let own = record.all("links/link").into_iter().filter(|link| link.attribute("source") == Some(source));
    own.filter_map(|link| Some((record.attribute("recordId")?.into(), link.attribute("entityId")?.into())))
        .collect()
}

fn flattened<T>(items: Result<Vec<T>, MoveError>) -> Vec<Result<T, MoveError>> {
    items.map_or_else(|error| vec![Err(error)], |items| items.into_iter().map(Ok).collect())
}

fn page(file: &Path) -> Result<Element, FileError> {
    files::read(file, &["RecordQueryResponse"], "Give each reply to a record query as it came")
}

fn unfit(file: &Path, cause: String) -> MoveError {
    FileError::new(file, cause).into()
}
