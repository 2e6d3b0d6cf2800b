//! Loading a file: choose it, map its columns, and stage it.
//!
//! The server keeps no file between requests, so the browser sends it again for each step.

use std::io::Cursor;

use crosstie_connect::files::{
    ColumnMapping, EntityReader, FilePreview, Input as File, OptionNames, PreviewColumn, ReadOptions,
};
use crosstie_hub::Need;
use crosstie_model::{Domain, Moment, Source};
use maud::{Markup, html};

use super::staging;
use crate::{
    context::PageContext,
    error::{PageError, Result},
    format::truncated,
    navigation::Section,
    params::Upload,
    reply::{PageResult, Reply, Screen},
    ui::{
        values::as_line,
        widgets::{empty, hidden, options, table, text_box_with_hint},
    },
    wording::with_form_labels,
};

const COLUMN_FOR: &str = "column.";
const DECIMAL_SEPARATORS: [(&str, &str); 3] =
    [("", "As the source says"), (".", "Point: 1,234.50"), (",", "Comma: 1.234,50")];
const REPEATS: [(&str, &str); 2] = [("first", "The first stands"), ("last", "The last stands")];

fn targets(context: &PageContext) -> impl Iterator<Item = (&Domain, &Source)> {
    let pairs =
        context.domains().flat_map(|domain| domain.sources.iter().map(move |source| (domain, source)));
    pairs.filter(|(domain, source)| context.deployed.sender(&domain.name, &source.name).is_ok())
}

fn target(context: &PageContext) -> Result<(&Domain, &Source)> {
    let named = context.form.get("target").and_then(|target| target.split_once('/'));
    let (domain, source) =
        named.ok_or_else(|| PageError::invalid("choose which domain and source the file is of"))?;
    Ok(context.deployed.sender(domain, source)?)
}

fn opened(upload: &Upload) -> File {
    File::named(&upload.name, Cursor::new(upload.bytes.clone()))
}

fn read_options(context: &PageContext) -> Result<ReadOptions> {
    fn option<T: std::str::FromStr<Err: std::fmt::Display>>(
        context: &PageContext,
        name: &str,
    ) -> Result<Option<T>> {
        context
            .form
            .get(name)
            .map(str::parse)
            .transpose()
            .map_err(|error| PageError::invalid(format!("{name}: {error}")))
    }
    Ok(ReadOptions {
        encoding: option(context, "encoding")?,
        delimiter: option(context, "separator")?,
        decimal_separator: option(context, "decimal_separator")?,
        option_names: OptionNames {
            decimal_separator: "Reading options › Decimal separator",
            last_repeat: "Reading options › Rows with one ID",
        },
        repeats: option(context, "repeats")?.unwrap_or_default(),
        source: Some(target(context)?.1.clone()),
        sheet: context.form.get("sheet").map(String::from),
        nulls: context
            .form
            .get("nulls")
            .into_iter()
            .flat_map(|texts| texts.split(','))
            .map(|text| text.trim().into())
            .collect(),
        limits: context.console.hub.limits(),
        ..Default::default()
    })
}

/// A hash of the domain and the file's columns. If the user chooses another file, it shows that their mapping
/// no longer applies.
fn layout_digest(domain: &Domain, preview: &FilePreview) -> String {
    let names: Vec<_> = preview.columns.iter().map(|column| &column.name).collect();
    blake3::hash(format!("{} {names:?}", domain.name).as_bytes()).to_string()
}

fn preview<'v>(context: &'v PageContext, upload: &Upload) -> Result<(&'v Domain, FilePreview)> {
    let domain = target(context)?.0;
    Ok((domain, FilePreview::of(opened(upload), domain, &read_options(context)?)?))
}

pub(crate) fn show(context: &PageContext) -> PageResult {
    context.repo.check(Need::Steward)?;
    let lead = html! { "CSV, Excel, JSON or JSON lines. You see what each row would do before anything is changed." };
    let screen = Screen::new(Section::Load, "Load a file").lead(lead);
    if targets(context).next().is_none() {
        return screen
            .with_body(empty("No source takes files", "An admin adds a source to a domain, in the model."));
    }
    let previewed =
        context.upload.as_ref().and_then(|upload| context.ok_or_show_error(preview(context, upload)));
    let choices = targets(context).map(|(domain, source)| {
        (format!("{}/{}", domain.name, source.name), format!("{} from {}", domain.name, source.name))
    });
    let (areas, typed) = (staging::list(context, targets(context))?, |name| context.form.typed(name));
    screen.with_body(html! {
        form.stack method="post" enctype="multipart/form-data" data-upload {
            (context.csrf_field())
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
                        (text_box_with_hint("Encoding", "encoding", typed("encoding"), "utf-8")) (text_box_with_hint("Separator", "separator", typed("separator"), "found by itself"))
                        (text_box_with_hint("Sheet", "sheet", typed("sheet"), "the first")) (text_box_with_hint("Read as empty", "nulls", typed("nulls"), "NULL, n/a"))
                        label { span { "Decimal separator" } select name="decimal_separator" { (options(DECIMAL_SEPARATORS, typed("decimal_separator"))) } }
                        label { span { "Rows with one ID" } select name="repeats" { (options(REPEATS, typed("repeats"))) } }
                    }
                }
            }
            div #mapping { @if let Some((domain, preview)) = &previewed { (mapping(context, domain, preview)) } }
        }
        (areas)
    })
}

fn with_samples(column: &PreviewColumn) -> String {
    let samples: Vec<_> =
        column.samples.iter().map(|sample| truncated(&as_line(&sample.to_json()), 24)).collect();
    format!(
        "{}  ({})",
        truncated(&column.name, 40),
        if samples.is_empty() { "empty".into() } else { samples.join(", ") }
    )
}

fn mapping(context: &PageContext, domain: &Domain, preview: &FilePreview) -> Markup {
    let layout = layout_digest(domain, preview);
    html! {
        section.card.stack {
            h2 { "2. Say which column feeds each field" }
            (hidden("layout", &layout))
            @for warning in &preview.warnings { p.banner.warn { (with_form_labels(warning)) } }
            (table(&["Field", "Column, with its first values"], html! { @for target in &preview.targets {
                @let name = format!("{COLUMN_FOR}{}", target.name);
                @let chosen = context.form.typed(&name).filter(|_| context.form.get("layout") == Some(&layout)).or(target.column.as_deref());
                tr {
                    th scope="row" { (target.name) @if target.name == "id" { small.why { "Its ID in the source" } } }
                    td.wide { select name=(name) aria-label={ "Column for " (target.name) } {
                        option value="" { "None" } (options(preview.columns.iter().map(|column| (&column.name, with_samples(column))), chosen))
                    } }
                }
            } }))
            noscript { p.hint { "Choose the file again, above, before you go on." } }
            div.row { button.primary name="do" value="stage" { "See what it would do" } span.hint { "An empty cell clears its field. A field on None is left alone." } }
        }
    }
}

/// Names a staging area after the file, with only the characters that are allowed, and the time to make it
/// unique.
fn area_for(file: &str, now: Moment) -> String {
    let words: Vec<_> =
        file.split(|letter: char| !letter.is_ascii_alphanumeric()).filter(|word| !word.is_empty()).collect();
    format!("{:.40}-{}", words.join("-"), now.0).trim_start_matches('-').into()
}

pub(crate) fn act(context: &PageContext) -> PageResult {
    context.repo.check(Need::Steward)?;
    let upload = context.upload.as_ref().ok_or_else(|| PageError::invalid("no file came. Choose one"))?;
    if context.pressed_button() != "stage" {
        return show(context);
    }
    let ((domain, preview), source, mut options) =
        (preview(context, upload)?, target(context)?.1, read_options(context)?);
    if context.form.get("layout") != Some(&layout_digest(domain, &preview)) {
        return Err(PageError::invalid("the file or the domain has changed. Check the columns, and go on"));
    }
    for target in preview.targets {
        match context.form.typed(&format!("{COLUMN_FOR}{}", target.name)).filter(|column| !column.is_empty())
        {
            Some(column) if target.name == "id" => options.id_column = Some(column.into()),
            Some(column) => {
                options.mappings.push(ColumnMapping { field: target.name, column: column.into() })
            }
            None if target.name == "id" => {
                return Err(PageError::invalid(
                    "each row needs its ID in the source. Choose a column for `id`",
                ));
            }
            None => options.unfed.push(target.name),
        }
    }
    let area = area_for(&upload.name, context.repo.hub().now());
    let entities = EntityReader::open(opened(upload), domain, &options)?;
    context.repo.staging(&domain.name, &source.name).area(&area).add_all(entities)??;
    Reply::done(
        context.url(&["staging", &domain.name, &source.name, &area]),
        format!("Staged {}. Nothing has been changed yet", upload.name),
    )
}
