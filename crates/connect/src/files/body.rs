//! Reading the body of a batch that was sent over HTTP.

use crosstie_model::{Domain, Limits, Locale, RawEntity};
use foldhash::HashSet;

use super::{
    Limit, ReadError, ReadErrorKind, ReadOptions,
    columns::Targets,
    decode::TextStream,
    delimited::DelimitedRows,
    json::Objects,
    layout::{Layout, UnknownMembers, check_id},
    numbers::{DecimalMarks, NumberFields},
    table::{HeaderPosition, Rows, Table},
};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum BodyFormat {
    Json,
    JsonLines,
    Csv,
}

/// Returns every entity in the body, or fails as a whole. Unknown names and missing IDs are left for the hub
/// to quarantine, so that one such entity does not fail the batch.
pub fn read_body(
    bytes: &[u8],
    format: BodyFormat,
    (domain, locale): (&Domain, &Locale),
    limits: &Limits,
) -> Result<Vec<RawEntity>, ReadError> {
    if bytes.len() > limits.body_bytes {
        return Err(ReadError::over(Limit::BodyBytes, "the body", limits.body_bytes, "Send smaller batches"));
    }
    let text = TextStream::new(Box::new(bytes), None);
    let entities = match format {
        BodyFormat::Json => Objects::array(text, *limits).and_then(|objects| read_objects(objects, limits)),
        BodyFormat::JsonLines => read_objects(Objects::lines(text, *limits), limits),
        BodyFormat::Csv => read_rows(text, (domain, locale), limits),
    };
    // The usual remedies name options of the command line, which an HTTP client does not have.
    entities.map_err(|error| match error.kind {
        ReadErrorKind::Undecodable => ReadError { remedy: "Send the body as UTF-8".into(), ..error },
        ReadErrorKind::Columns => {
            ReadError { remedy: "Give each field one column, of its name".into(), ..error }
        }
        _ => error,
    })
}

fn read_objects(mut objects: Objects, limits: &Limits) -> Result<Vec<RawEntity>, ReadError> {
    let (mut entities, mut values) = (Vec::new(), 0);
    while let Some(object) = objects.read()? {
        let entity = check_id(RawEntity(object.members), limits);
        entity
            .and_then(|entity| add(&mut entities, &mut values, entity, limits))
            .map_err(|error| error.at(object.line))?;
    }
    Ok(entities)
}

fn read_rows(
    text: TextStream,
    (domain, locale): (&Domain, &Locale),
    limits: &Limits,
) -> Result<Vec<RawEntity>, ReadError> {
    let targets = Targets::new(domain, &ReadOptions::default())?;
    let rows = DelimitedRows::open(text, None, *limits, &|name| targets.recognises(name))?;
    let mut table = Table::open(Rows::Delimited(Box::new(rows)), HeaderPosition::FirstRow)?;
    let layout = plan(&targets, &table, limits).map_err(|error| table.at_header(error))?;
    let number_fields =
        NumberFields::of(if locale.decimal_separator().is_some() { &[] } else { &domain.fields });
    let mut marks = DecimalMarks::new(None, table.has_semicolons(), "the source's decimal_separator");
    let (mut entities, mut values) = (Vec::new(), 0);
    while table.advance()? {
        if let Some(column) = table.unnamed_columns().next() {
            let cause = format!("column {column} has a value but no name");
            return Err(ReadError::unreadable(cause, "Name it in the header").at(table.line()));
        }
        let entity = layout.build(&|column| table.value(column, &[]), &mut UnknownMembers::Keep);
        let mut entity = entity.map_err(|error| error.at(table.line()))?;
        number_fields.each_cell(&mut entity, &mut |field, cell| {
            marks.note(field, cell, table.line());
        });
        add(&mut entities, &mut values, entity, limits).map_err(|error| error.at(table.line()))?;
    }
    for entity in &mut entities {
        number_fields.each_cell(entity, &mut |field, cell| marks.settle(field, cell));
    }
    Ok(entities)
}

/// Adds an entity, within the limits on a body. `values` is the running count over all its entities.
fn add(
    entities: &mut Vec<RawEntity>,
    values: &mut usize,
    mut entity: RawEntity,
    limits: &Limits,
) -> Result<(), ReadError> {
    let over = |limit, allowed| Err(ReadError::over(limit, "the body", allowed, "Send smaller batches"));
    *values += entity.values();
    if entities.len() == limits.body_entities {
        return over(Limit::BodyEntities, limits.body_entities);
    }
    if *values > limits.body_values {
        return over(Limit::BodyValues, limits.body_values);
    }
    entity.0.shrink_to_fit();
    entities.push(entity);
    Ok(())
}

fn plan(targets: &Targets, table: &Table, limits: &Limits) -> Result<Layout, ReadError> {
    let pairs = targets.pair(table.names())?;
    let mut layout = Layout::new(targets, &pairs, *limits);
    let mut kept = HashSet::default();
    for (column, name) in table.names().iter().enumerate() {
        if name.is_empty() || pairs.iter().any(|&(_, used)| used == column) {
            continue;
        }
        if !kept.insert(name) {
            return Err(ReadError::unreadable(format!("two columns are named `{name}`"), "Remove one"));
        }
        layout.keep(name.clone(), column);
    }
    Ok(layout)
}
