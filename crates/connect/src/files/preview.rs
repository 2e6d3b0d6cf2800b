//! A first look at a file, for someone who is about to map its columns.

use crosstie_model::{Domain, Raw, Text};

use super::{Input, ReadError, ReadOptions, columns::Targets, contents::Contents};

const ROWS_READ: usize = 200;
const SAMPLES: usize = 3;
const MAX_COLUMNS: usize = 1000;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct FilePreview {
    pub columns: Vec<PreviewColumn>,
    /// The ID, each field and each member of a group, and any directive that the file has.
    pub targets: Vec<MappingTarget>,
    pub warnings: Vec<String>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct PreviewColumn {
    pub name: Text,
    /// Its first few different values.
    pub samples: Vec<Raw>,
}

/// Something that a column can feed.
#[derive(Clone, Debug, PartialEq)]
pub struct MappingTarget {
    /// Its dotted path, such as `address.city`.
    pub name: String,
    /// The column that would feed it by name, if there is one.
    pub column: Option<Text>,
}

impl FilePreview {
    pub fn of(input: Input, domain: &Domain, options: &ReadOptions) -> Result<Self, ReadError> {
        let (targets, mut preview) = (Targets::new(domain, options)?, Self::default());
        match Contents::open(input, options, &|name| targets.recognises(name))? {
            Contents::Table(mut table) => {
                let names = table.names().to_vec();
                names.iter().for_each(|name| preview.note(name, Raw::Null));
                for _ in 0..ROWS_READ {
                    if !table.advance()? {
                        break;
                    }
                    // A cell that cannot be read matters only if its column is then mapped.
                    for (column, name) in names.iter().enumerate().take(MAX_COLUMNS) {
                        preview.note(name, table.value(column, &options.nulls).unwrap_or(Raw::Null));
                    }
                }
                preview.warnings = table.warnings();
            }
            Contents::Objects(mut objects) => {
                for object in std::iter::from_fn(|| objects.read().transpose()).take(ROWS_READ) {
                    object?.members.into_iter().for_each(|(name, value)| preview.note(&name, value));
                }
            }
        }
        let names: Vec<_> = preview.columns.iter().map(|column| column.name.clone()).collect();
        // Where the names are ambiguous, the person decides.
        let pairs = targets.pair(&names).unwrap_or_default();
        for target in targets.iter() {
            let column =
                pairs.iter().find(|(fed, _)| fed.name == target.name).map(|&(_, at)| names[at].clone());
            if target.field.is_some() || target.name == "id" || column.is_some() {
                preview.targets.push(MappingTarget { name: target.name.clone(), column });
            }
        }
        Ok(preview)
    }

    fn note(&mut self, name: &Text, value: Raw) {
        let is_new = |columns: &[PreviewColumn]| columns.iter().all(|column| column.name != *name);
        if !name.is_empty() && self.columns.len() < MAX_COLUMNS && is_new(&self.columns) {
            self.columns.push(PreviewColumn { name: name.clone(), samples: Vec::new() });
        }
        if let Some(PreviewColumn { samples, .. }) =
            self.columns.iter_mut().find(|column| column.name == *name)
            && samples.len() < SAMPLES
            && !value.is_blank()
            && !samples.contains(&value)
        {
            samples.push(value);
        }
    }
}
