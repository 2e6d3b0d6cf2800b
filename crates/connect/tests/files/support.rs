use std::{io::Cursor, sync::LazyLock};

use crosstie_connect::files::{EntityReader, Input, ReadError, ReadOptions};
use crosstie_model::{Domain, DomainId, Model, Numbering};
use serde_json::Value as Json;

pub fn model(text: &str) -> Model {
    let mut count = 0;
    let mut next_domain = || {
        count += 1;
        DomainId(count)
    };
    Model::parse(text, &Numbering::default(), &mut next_domain)
        .unwrap_or_else(|error| panic!("{error:?}\n{text}"))
}

pub static PEOPLE: LazyLock<Domain> = LazyLock::new(|| {
    let text = "
domains:
  people:
    fields:
      email: text
      name: text
      age: integer
      seen: datetime
      labels: {type: text, list: true}
      address: {type: group, fields: {street: text, city: text}}
    sources: {crm: {}}
";
    model(text).domains.remove(0)
});

/// Everything that reading some input gives.
#[derive(Debug)]
pub struct Outcome {
    entities: Vec<Json>,
    pub lines: Vec<u64>,
    pub warnings: Vec<String>,
    error: Option<ReadError>,
}

impl Outcome {
    #[track_caller]
    pub fn entities(&self) -> Json {
        assert_eq!(self.error, None);
        self.entities.clone().into()
    }

    /// Checks that reading gave this many entities, and then an error with all these words.
    #[track_caller]
    pub fn fails_after(&self, entities: usize, words: &[&str]) -> &ReadError {
        let error = self.error.as_ref().unwrap_or_else(|| panic!("no error: {self:?}"));
        assert_eq!(self.entities.len(), entities, "{error}");
        for word in words {
            assert!(error.to_string().contains(word), "`{word}` is not in: {error}");
        }
        error
    }
}

pub fn read(bytes: impl AsRef<[u8]>) -> Outcome {
    read_with(bytes, &ReadOptions::default())
}

pub fn read_with(bytes: impl AsRef<[u8]>, options: &ReadOptions) -> Outcome {
    read_input(stream(bytes), &PEOPLE, options)
}

pub fn stream(bytes: impl AsRef<[u8]>) -> Input {
    Input::stream(Cursor::new(bytes.as_ref().to_vec()))
}

pub fn read_input(input: Input, domain: &Domain, options: &ReadOptions) -> Outcome {
    let mut outcome = Outcome { entities: Vec::new(), lines: Vec::new(), warnings: Vec::new(), error: None };
    let mut reader = match EntityReader::open(input, domain, options) {
        Ok(reader) => reader,
        Err(error) => return Outcome { error: Some(error), ..outcome },
    };
    while let Some(item) = reader.next() {
        assert_eq!(outcome.error, None, "an error is the last item");
        match item {
            Ok(entity) => {
                outcome.entities.push(entity.to_json());
                outcome.lines.push(reader.line());
            }
            Err(error) => outcome.error = Some(error),
        }
    }
    Outcome { warnings: reader.warnings(), ..outcome }
}

pub fn with_id(column: &str) -> ReadOptions {
    ReadOptions { id_column: Some(column.into()), ..ReadOptions::default() }
}

pub fn with_map(mapping: &str) -> ReadOptions {
    ReadOptions { mappings: vec![mapping.parse().unwrap()], ..ReadOptions::default() }
}

pub fn with_null(text: &str) -> ReadOptions {
    ReadOptions { nulls: vec![text.into()], ..ReadOptions::default() }
}
