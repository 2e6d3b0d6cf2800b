//! Inferring a model from sample files. Each file is read once, to its end, in bounded memory.

mod dates;
mod distinct;
mod keys;
pub(crate) mod naming;
mod numbers;
mod profile;
mod sample;
mod scalar;
mod yaml;

use std::path::{Path, PathBuf};

use super::{ColumnMapping, ComposedId, ReadError, ReadOptions};
use naming::UniqueNames;
use sample::Sample;

/// All the files get this one source. A reference holds a source's own ID, so files that refer to each other
/// must share their source.
const SOURCE: &str = "files";

#[derive(Clone, Debug)]
pub struct Inferred {
    /// The text of a `crosstie.yaml`.
    pub model: String,
    /// One for each file, in the order given.
    pub loads: Vec<Load>,
    pub warnings: Vec<String>,
}

/// What `crosstie load` needs to be told about a sample file.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Load {
    pub path: PathBuf,
    pub domain: String,
    pub source: String,
    /// This is `None` if no one column is the ID, and `composed_id` then says what is.
    pub id_column: Option<String>,
    pub composed_id: Option<ComposedId>,
    /// The `--map` options, for the columns that would not find their fields by name.
    pub mappings: Vec<ColumnMapping>,
    /// The options with which the sample was read.
    pub flags: Vec<String>,
}

impl Load {
    /// The command that loads the file, quoted for a shell.
    pub fn command(&self) -> String {
        let mut words = vec![self.domain.clone(), self.source.clone(), self.path.display().to_string()];
        words.extend(
            self.id_column
                .iter()
                .filter(|column| *column != "id")
                .flat_map(|column| ["--id".into(), column.clone()]),
        );
        words.extend(self.composed_id.iter().flat_map(ComposedId::flags));
        for ColumnMapping { field, column } in &self.mappings {
            words.extend(["--map".into(), format!("{field}={column}")]);
        }
        let words: Vec<_> = words.into_iter().chain(self.flags.clone()).map(shell_word).collect();
        format!("crosstie load {}", words.join(" "))
    }
}

fn shell_word(word: String) -> String {
    let is_plain = word.chars().all(|c| c.is_alphanumeric() || "_-./=".contains(c));
    if is_plain { word } else { format!("'{}'", word.replace('\'', r"'\''")) }
}

#[derive(Clone, Debug, thiserror::Error)]
#[error("{}: {error}", path.display())]
pub struct SampleError {
    pub path: PathBuf,
    pub error: ReadError,
}

/// A model with one domain for each file, or a starter model if there are none.
pub fn infer_model(paths: &[impl AsRef<Path>], options: &ReadOptions) -> Result<Inferred, SampleError> {
    if paths.is_empty() {
        return Ok(Inferred {
            model: include_str!("starter.yaml").into(),
            loads: Vec::new(),
            warnings: Vec::new(),
        });
    }
    let mut domains = UniqueNames::default();
    let mut samples = Vec::new();
    for path in paths.iter().map(AsRef::as_ref) {
        let domain = naming::domain_name(&path.file_stem().unwrap_or_default().to_string_lossy());
        let sample = Sample::read(path, domains.claim(domain), options);
        samples.push(sample.map_err(|error| SampleError { path: path.into(), error })?);
    }
    let choose = |sample| keys::choose_id(sample, &samples).filter(|_| options.composed_id.is_none());
    Ok(yaml::write(&samples, &Vec::from_iter(samples.iter().map(choose)), options))
}
