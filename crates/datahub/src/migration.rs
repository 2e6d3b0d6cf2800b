//! Loads DataHub's golden records and their source links, from saved pages of a record query.
//!
//! The old hub is treated as one more source, whose entity IDs are its grids. Its records are loaded first.
//! Then, for each link, the real source is made to send the record's values under its own ID. The hub so
//! learns that the source holds them already, and sends it nothing.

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
pub enum MigrationError {
    #[error(transparent)]
    File(#[from] FileError),
    #[error(transparent)]
    Hub(#[from] crosstie_hub::Error),
}

/// The result of loading one source's entities into one domain.
pub struct MigrationStep {
    pub domain: String,
    pub source: String,
    pub report: LoadReport,
}

/// Pairs of a grid and the source's own ID for that record.
type Links = Vec<(Text, Text)>;

/// The files of one universe.
#[derive(Default)]
struct Export<'f> {
    files: Vec<&'f Path>,
    sources: BTreeSet<String>,
    grids: HashSet<Text>,
    /// The query's `totalCount`, which shows whether a page is missing.
    expected: usize,
}

/// Checks every file before it stores anything. Returns the steps and any warnings.
pub fn migrate_records(
    repo: &Repo,
    files: &[PathBuf],
) -> Result<(Vec<MigrationStep>, Vec<String>), MigrationError> {
    let deployed = repo.model()?;
    let migration = Migration {
        repo,
        deployed: &deployed,
        layouts: deployed.model.domains.iter().map(Layout::of).collect(),
    };
    let (exports, mut steps, mut warnings) = (migration.scan_files(files)?, Vec::new(), Vec::new());
    for (&domain, export) in &exports {
        if export.grids.len() < export.expected {
            warnings.push(format!(
                "the files have {} of the {} records of {domain}. A page may be missing",
                export.grids.len(),
                export.expected
            ));
        }
        let entities = export.files.iter().flat_map(|file| flattened(migration.records(file, entity_of)));
        steps.push(migration.load(domain, FORMER_HUB, entities)?);
    }
    let mut unfinished = Vec::new();
    for (&domain, export) in &exports {
        for source in &export.sources {
            let (mut partial, mut unlinked) = (Links::new(), 0);
            let entities = export.files.iter().flat_map(|file| {
                let links = migration.records(file, |_, record| links_of(record, source));
                flattened(links.and_then(|links| {
                    migration.new_links((domain, source), links.concat(), &mut partial, &mut unlinked)
                }))
            });
            steps.push(migration.load(domain, source, entities)?);
            unfinished.push((domain, source, partial));
            let remedy = "their records are in quarantine. Resolve those, and load the files again";
            warnings.extend(
                (unlinked > 0)
                    .then(|| format!("{unlinked} links of {source} in {domain} were not made: {remedy}")),
            );
        }
    }
    // An entity spells its references in its source's own IDs, and some of those were not linked yet when it
    // was sent. All are now, so send those entities again.
    for (domain, source, links) in unfinished.iter().filter(|(.., links)| !links.is_empty()) {
        let entities =
            links.chunks(1000).flat_map(|links| flattened(migration.completed((domain, source), links)));
        // An entity that was quarantined for lack of a reference is about to be sent with it, so drop it from
        // the earlier report.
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
        steps.push(migration.load(domain, source, entities)?);
    }
    Ok((steps, warnings))
}

struct Migration<'m> {
    repo: &'m Repo,
    deployed: &'m Deployed,
    layouts: Vec<Layout<'m>>,
}

impl<'m> Migration<'m> {
    fn scan_files<'f>(&self, files: &'f [PathBuf]) -> Result<BTreeMap<&'m str, Export<'f>>, MigrationError> {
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
                return Err(file_error(
                    file,
                    "it has records of several universes. Give each reply a file of its own".into(),
                ));
            }
        }
        Ok(exports)
    }

    fn layout_of(&self, file: &Path, record: &Element) -> Result<&Layout<'m>, MigrationError> {
        let refuse = |cause: String| Err(file_error(file, format!("line {}: {cause}", record.line)));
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

    fn records<T>(
        &self,
        file: &Path,
        take: impl Fn(&Layout, &Element) -> T,
    ) -> Result<Vec<T>, MigrationError> {
        page(file)?.children.iter().map(|record| Ok(take(self.layout_of(file, record)?, record))).collect()
    }

    /// The entities that make these links. A link that exists or has been undone is skipped, so that loading
    /// the files again does not override a steward or a later edit.
    fn new_links(
        &self,
        (domain, source): (&str, &str),
        links: Links,
        partial: &mut Links,
        unlinked: &mut u64,
    ) -> Result<Vec<RawEntity>, MigrationError> {
        let entities = self
            .repo
            .records(domain)
            .holdings(source, FORMER_HUB, &links)?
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

    fn completed(
        &self,
        (domain, source): (&str, &str),
        links: &[(Text, Text)],
    ) -> Result<Vec<RawEntity>, MigrationError> {
        let holdings = self.repo.records(domain).holdings(source, FORMER_HUB, links)?.into_iter();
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
        entities: impl Iterator<Item = Result<RawEntity, MigrationError>> + Send,
    ) -> Result<MigrationStep, MigrationError> {
        let loaded = self.repo.intake(domain, source).load(entities, LoadMode::Commit, &mut |_| ())?;
        loaded.unreadable.map_or(
            Ok(MigrationStep { domain: domain.into(), source: source.into(), report: loaded.report }),
            Err,
        )
    }
}

/// Refuses an export in which DataHub masked a value. Its `***` would be stored, and sent to other systems in
/// place of the real one.
fn check_unmasked(file: &Path, layout: &Layout, record: &Element) -> Result<(), MigrationError> {
    fn has_stars(element: &Element) -> bool {
        element.content.contains("***") || element.children.iter().any(has_stars)
    }
    let masked = layout.nodes.iter().filter(|node| node.field.masked);
    match masked.filter_map(|node| fields_of(record)?.first(&node.element)).find(|field| has_stars(field)) {
        Some(Element { line, name, .. }) => Err(file_error(
            file,
            format!("line {line}: <{name}> is masked. Query with credentials that see it"),
        )),
        None => Ok(()),
    }
}

fn fields_of(record: &Element) -> Option<&Element> {
    record.first("Fields")?.children.first()
}

/// The entity is a forced create, so that two records that DataHub kept apart stay apart even if they match.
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

fn flattened<T>(items: Result<Vec<T>, MigrationError>) -> Vec<Result<T, MigrationError>> {
    items.map_or_else(|error| vec![Err(error)], |items| items.into_iter().map(Ok).collect())
}

fn page(file: &Path) -> Result<Element, FileError> {
    files::read(file, &["RecordQueryResponse"], "Give each reply to a record query as it came")
}

fn file_error(file: &Path, cause: String) -> MigrationError {
    FileError::new(file, cause).into()
}
