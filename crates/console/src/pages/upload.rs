//! Loading a file: choose it, map its columns, and stage it. The hub keeps no file: the browser sends it for each step.

use std::io::Cursor;

use crosstie_connect::files::{
    ColumnMapping, EntityReader, FilePreview, Input as File, OptionNames, PreviewColumn, ReadOptions,
};
use crosstie_hub::Need;
use crosstie_model::{Domain, Moment, Source};
use maud::{Markup, html};

use super::staging;
use crate::{
    frame::Section,
    input::Upload,
    reply::{Reply, Result, Trouble},
    values::as_line,
    visit::Visit,
    widgets::{empty, hidden, hinted_box, options, table},
    words::{clipped, in_the_forms_terms},
};

const COLUMN_FOR: &str = "column.";
const DECIMAL_SEPARATORS: [(&str, &str); 3] =
    [("", "As the source says"), (".", "Point: 1,234.50"), (",", "Comma: 1.234,50")];
const REPEATS: [(&str, &str); 2] = [("first", "The first stands"), ("last", "The last stands")];

fn targets(visit: &Visit) -> impl Iterator<Item = (&Domain, &Source)> {
    let pairs = visit.domains().flat_map(|domain| domain.sources.iter().map(move |source| (domain, source)));
    pairs.filter(|(domain, source)| visit.deployed.sender(&domain.name, &source.name).is_ok())
}

fn target(visit: &Visit) -> Result<(&Domain, &Source)> {
    let named = visit.form.get("target").and_then(|target| target.split_once('/'));
    let (domain, source) =
        named.ok_or_else(|| Trouble::invalid("choose which domain and source the file is of"))?;
    Ok(visit.deployed.sender(domain, source)?)
}

fn opened(upload: &Upload) -> File {
    File::named(&upload.name, Cursor::new(upload.bytes.clone()))
}

fn reading(visit: &Visit) -> Result<ReadOptions> {
    fn option<T: std::str::FromStr<Err: std::fmt::Display>>(visit: &Visit, name: &str) -> Result<Option<T>> {
        visit
            .form
            .get(name)
            .map(str::parse)
            .transpose()
            .map_err(|error| Trouble::invalid(format!("{name}: {error}")))
    }
    Ok(ReadOptions {
        encoding: option(visit, "encoding")?,
        delimiter: option(visit, "separator")?,
        decimal_separator: option(visit, "decimal_separator")?,
        option_names: OptionNames {
            decimal_separator: "Reading options › Decimal separator",
            last_repeat: "Reading options › Rows with one ID",
        },
        repeats: option(visit, "repeats")?.unwrap_or_default(),
        source: Some(target(visit)?.1.clone()),
        sheet: visit.form.get("sheet").map(String::from),
        nulls: visit
            .form
            .get("nulls")
            .into_iter()
            .flat_map(|texts| texts.split(','))
            .map(|text| text.trim().into())
            .collect(),
        limits: visit.console.hub.limits(),
        ..Default::default()
    })
}

/// Choices of columns hold only for the columns and the domain that they were made for.
fn layout_of(domain: &Domain, survey: &FilePreview) -> String {
    let names: Vec<_> = survey.columns.iter().map(|column| &column.name).collect();
    blake3::hash(format!("{} {names:?}", domain.name).as_bytes()).to_string()
}

fn survey<'v>(visit: &'v Visit, upload: &Upload) -> Result<(&'v Domain, FilePreview)> {
    let domain = target(visit)?.0;
    Ok((domain, FilePreview::of(opened(upload), domain, &reading(visit)?)?))
}

pub(crate) fn show(visit: &Visit) -> Result {
    visit.repo.check(Need::Steward)?;
    let lead = html! { "CSV, Excel, JSON or JSON lines. You see what each row would do before anything is changed." };
    let screen = Section::Load.screen("Load a file").lead(lead);
    if targets(visit).next().is_none() {
        return screen
            .showing(empty("No source takes files", "An admin adds a source to a domain, in the model."));
    }
    let surveyed = visit.upload.as_ref().and_then(|upload| visit.tolerate(survey(visit, upload)));
    let choices = targets(visit).map(|(domain, source)| {
        (format!("{}/{}", domain.name, source.name), format!("{} from {}", domain.name, source.name))
    });
    let (areas, typed) = (staging::list(visit, targets(visit))?, |name| visit.form.typed(name));
    screen.showing(html! {
        form.stack method="post" enctype="multipart/form-data" data-upload {
            (visit.proof())
            section.card.stack {
                h2 { "1. Choose a file" }
                div.filters {
                    label { span { "It holds" } select name="target" data-submit { (options(choices, typed("target"))) } }
                    label.grow { span { "File" } input type="file" name="file" required data-submit; }
                    button name="do" value="read" { "Read its columns" }
                }
                details {
                    summary { "Reading options" }
                    div.filters {
                        (hinted_box("Encoding", "encoding", typed("encoding"), "utf-8")) (hinted_box("Separator", "separator", typed("separator"), "found by itself"))
                        (hinted_box("Sheet", "sheet", typed("sheet"), "the first")) (hinted_box("Read as empty", "nulls", typed("nulls"), "NULL, n/a"))
                        label { span { "Decimal separator" } select name="decimal_separator" { (options(DECIMAL_SEPARATORS, typed("decimal_separator"))) } }
                        label { span { "Rows with one ID" } select name="repeats" { (options(REPEATS, typed("repeats"))) } }
                    }
                }
            }
            div #mapping { @if let Some((domain, survey)) = &surveyed { (mapping(visit, domain, survey)) } }
        }
        (areas)
    })
}

fn with_samples(column: &PreviewColumn) -> String {
    let samples: Vec<_> =
        column.samples.iter().map(|sample| clipped(&as_line(&sample.to_json()), 24)).collect();
    format!(
        "{}  ({})",
        clipped(&column.name, 40),
        if samples.is_empty() { "empty".into() } else { samples.join(", ") }
    )
}

fn mapping(visit: &Visit, domain: &Domain, survey: &FilePreview) -> Markup {
    let layout = layout_of(domain, survey);
    html! {
        section.card.stack {
            h2 { "2. Say which column feeds each field" }
            (hidden("layout", &layout))
            @for warning in &survey.warnings { p.banner.warn { (in_the_forms_terms(warning)) } }
            (table(&["Field", "Column, with its first values"], html! { @for target in &survey.targets {
                @let name = format!("{COLUMN_FOR}{}", target.name);
                @let chosen = visit.form.typed(&name).filter(|_| visit.form.get("layout") == Some(&layout)).or(target.column.as_deref());
                tr {
                    th scope="row" { (target.name) @if target.name == "id" { small.why { "Its ID in the source" } } }
                    td.wide { select name=(name) aria-label={ "Column for " (target.name) } {
                        option value="" { "None" } (options(survey.columns.iter().map(|column| (&column.name, with_samples(column))), chosen))
                    } }
                }
            } }))
            noscript { p.hint { "Choose the file again, above, before you go on." } }
            div.row { button.primary name="do" value="stage" { "See what it would do" } span.hint { "An empty cell clears its field. A field on None is left alone." } }
        }
    }
}

/// An area's name may have only some characters, and is never used twice.
fn area_for(file: &str, now: Moment) -> String {
    let words: Vec<_> =
        file.split(|letter: char| !letter.is_ascii_alphanumeric()).filter(|word| !word.is_empty()).collect();
    format!("{:.40}-{}", words.join("-"), now.0).trim_start_matches('-').into()
}

pub(crate) fn act(visit: &Visit) -> Result {
    visit.repo.check(Need::Steward)?;
    let upload = visit.upload.as_ref().ok_or_else(|| Trouble::invalid("no file came. Choose one"))?;
    if visit.pressed() != "stage" {
        return show(visit);
    }
    let ((domain, survey), source, mut options) = (survey(visit, upload)?, target(visit)?.1, reading(visit)?);
    if visit.form.get("layout") != Some(&layout_of(domain, &survey)) {
        return Err(Trouble::invalid("the file or the domain has changed. Check the columns, and go on"));
    }
    for target in survey.targets {
        match visit.form.typed(&format!("{COLUMN_FOR}{}", target.name)).filter(|column| !column.is_empty()) {
            Some(column) if target.name == "id" => options.id_column = Some(column.into()),
            Some(column) => {
                options.mappings.push(ColumnMapping { field: target.name, column: column.into() })
            }
            None if target.name == "id" => {
                return Err(Trouble::invalid(
                    "each row needs its ID in the source. Choose a column for `id`",
                ));
            }
            None => options.unfed.push(target.name),
        }
    }
    let area = area_for(&upload.name, visit.repo.hub().now());
    visit.repo.staging(&domain.name, &source.name).area(&area).add_all(EntityReader::open(
        opened(upload),
        domain,
        &options,
    )?)??;
    Reply::done(
        visit.url(&["staging", &domain.name, &source.name, &area]),
        format!("Staged {}. Nothing has been changed yet", upload.name),
    )
}
