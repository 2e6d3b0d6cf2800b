//! An ID that no single column holds: one that is made of several columns, or of the whole row.

use crosstie_model::{Raw, Text, flow::join_key};
use ring::digest::{Context, SHA256};

use super::{
    ReadError,
    names::{DIRECTIVES, column_key, suggestion},
};

const DIGEST_BYTES: usize = 16;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum ComposedId {
    /// The values of these columns, joined as a flow joins the parts of a key.
    Parts(Vec<String>),
    /// A digest of the row.
    Row,
}

/// The columns that make a composed ID, among those of one header or one JSON object.
pub(super) enum IdColumns {
    /// A JSON object may lack a part.
    Parts(Vec<Option<usize>>),
    /// In the order of their names, so that the order in the file changes no ID.
    Row(Vec<(String, usize)>),
}

impl ComposedId {
    /// Checks that every part has a column.
    pub(super) fn require(&self, names: &[Text]) -> Result<(), ReadError> {
        let Some(part) = self.parts().iter().find(|part| position(part, names).is_none()) else {
            return Ok(());
        };
        let cause = format!("--id {part} names a column that the file does not have");
        Err(ReadError::columns(cause, suggestion(part, &Vec::from_iter(names.iter().map(Text::as_str)))))
    }

    pub(super) fn parts(&self) -> &[String] {
        if let Self::Parts(parts) = self { parts } else { &[] }
    }

    pub(super) fn columns(&self, names: &[Text]) -> IdColumns {
        match self {
            Self::Parts(parts) => IdColumns::Parts(parts.iter().map(|part| position(part, names)).collect()),
            Self::Row => {
                let named = names.iter().enumerate().filter(|(_, name)| !name.is_empty());
                let mut columns: Vec<_> = named.map(|(column, name)| (column_key(name), column)).collect();
                // A row with `_op: delete` must have the ID that it had without.
                columns.retain(|(key, _)| !DIRECTIVES.contains(&key.as_str()));
                columns.sort();
                IdColumns::Row(columns)
            }
        }
    }

    /// The words with which `load` is asked for it.
    pub(super) fn flags(&self) -> Vec<String> {
        match self {
            Self::Parts(parts) => parts.iter().flat_map(|part| ["--id".into(), part.clone()]).collect(),
            Self::Row => vec!["--id-from-row".into()],
        }
    }
}

fn position(part: &str, names: &[Text]) -> Option<usize> {
    let key = column_key(part);
    let exact = names.iter().position(|name| name.as_str() == part);
    exact.or_else(|| names.iter().position(|name| !key.is_empty() && column_key(name) == key))
}

impl IdColumns {
    pub fn parts(&self) -> impl Iterator<Item = usize> {
        if let Self::Parts(parts) = self { &parts[..] } else { &[] }.iter().flatten().copied()
    }

    /// A part may be blank, as a product's variant often is. If all are, the row has no ID, and this gives null.
    pub fn id(&self, value: &impl Fn(usize) -> Result<Raw, ReadError>) -> Result<Raw, ReadError> {
        match self {
            Self::Parts(columns) => {
                let part = |column: &Option<usize>| {
                    column.map_or(Ok(String::new()), |column| Ok(text_of(&value(column)?)))
                };
                let parts: Vec<_> = columns.iter().map(part).collect::<Result<_, ReadError>>()?;
                Ok(if parts.iter().all(String::is_empty) {
                    Raw::Null
                } else {
                    Raw::Text(join_key(&parts).into())
                })
            }
            Self::Row(columns) => {
                let mut digest = Context::new(&SHA256);
                for (name, column) in columns {
                    // An empty cell counts for nothing, so a new column changes only the rows that fill it.
                    let text = text_of(&value(*column)?);
                    for piece in [name, &text].into_iter().filter(|_| !text.is_empty()) {
                        digest.update(&(piece.len() as u64).to_be_bytes());
                        digest.update(piece.as_bytes());
                    }
                }
                let hex: String = digest.finish().as_ref()[..DIGEST_BYTES]
                    .iter()
                    .map(|byte| format!("{byte:02x}"))
                    .collect();
                Ok(Raw::Text(hex.into()))
            }
        }
    }
}

/// The same text for a value, whether a cell or JSON holds it.
fn text_of(value: &Raw) -> String {
    match value {
        Raw::Null => String::new(),
        Raw::Bool(flag) => flag.to_string(),
        Raw::Number(text) | Raw::Text(text) => text.trim().into(),
        Raw::List(items) if items.is_empty() => String::new(),
        Raw::List(items) => serde_json::Value::from_iter(items.iter().map(text_of)).to_string(),
        Raw::Object(members) => {
            let mut members: Vec<_> =
                members.iter().map(|(name, member)| (name.as_str(), text_of(member))).collect();
            members.sort();
            serde_json::Value::from_iter(members).to_string()
        }
    }
}
