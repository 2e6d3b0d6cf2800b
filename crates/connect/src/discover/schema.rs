//! What a database's catalog says of its tables, in terms that are the same for every kind of database.

use super::sample::Sample;

pub(crate) struct Schema {
    /// The name that the user gave to the connection.
    pub connection: String,
    pub tables: Vec<Table>,
}

#[derive(Default)]
pub(crate) struct Table {
    /// As a flow names it: with its schema, unless the database finds it without.
    pub name: String,
    pub columns: Vec<Column>,
    /// Here and below, a column is given by its position in `columns`.
    pub primary_key: Vec<usize>,
    pub unique_keys: Vec<Vec<usize>>,
    pub foreign_keys: Vec<ForeignKey>,
    pub triggers: Vec<Trigger>,
    /// The columns that users edit and that a trigger sets too.
    pub triggered: Vec<(usize, Triggered)>,
    pub access: Access,
    pub sample: Sample,
}

/// What a flow can do with a table. The texts give the reason.
#[derive(Clone, Default, PartialEq)]
pub(crate) enum Access {
    #[default]
    Full,
    ReadOnly(String),
    None(String),
}

#[derive(Clone)]
pub(crate) struct ForeignKey {
    pub columns: Vec<usize>,
    pub table: String,
    /// The columns that it refers to. It is empty if they are the table's primary key and were not named.
    pub targets: Vec<String>,
}

pub(crate) struct Trigger {
    /// Its SQL, with that of the function that it calls.
    pub text: String,
}

/// How a trigger sets a column that it does not compute.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Triggered {
    /// It tidies a value, or replaces only certain ones.
    Sometimes,
    /// A write to another table replaces whatever the column holds.
    FromElsewhere,
}

pub(crate) struct Column {
    pub name: String,
    pub kind: Kind,
    /// The most characters that it holds, if that is limited.
    pub length: Option<u64>,
    pub not_null: bool,
    pub origin: Origin,
}

/// Where a column's value comes from.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Origin {
    /// An insert must give it, or else it is null.
    Given,
    /// It has a constant default.
    Default,
    /// A counter or a function makes one for a new row, unless the insert gives it.
    Generated,
    /// The database sets it, whatever a write says. The text says how, as in "it is a generated column".
    Computed(&'static str),
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Kind {
    Text,
    Uuid,
    Json,
    Integer,
    Decimal,
    Boolean,
    /// MySQL's `tinyint(1)`, which is its boolean and also a small number.
    Flag,
    Date,
    DateTime,
    /// A date and time that the database converts to the session's zone.
    Instant,
    Time,
    Enum(Vec<String>),
    /// MySQL's `SET`.
    Set,
    Array(Box<Kind>),
    Binary,
    /// A SQLite column whose declared type says nothing, so that its values must.
    Untyped,
    /// It has the name of the type.
    Unsupported(String),
}

impl Kind {
    pub fn is_temporal(&self) -> bool {
        matches!(self, Self::Date | Self::DateTime | Self::Instant)
    }
}

impl Column {
    /// Whether an insert that leaves it out is refused.
    pub fn is_required(&self) -> bool {
        self.not_null && self.origin == Origin::Given
    }

    pub fn is_generated(&self) -> bool {
        matches!(self.origin, Origin::Generated | Origin::Computed(_))
    }
}

impl Table {
    /// SQLite and MySQL take a name in any case, and a foreign key there may spell it differently.
    pub fn column_named(&self, name: &str) -> Option<usize> {
        let exact = self.columns.iter().position(|column| column.name == name);
        exact.or_else(|| self.columns.iter().position(|column| column.name.eq_ignore_ascii_case(name)))
    }

    /// The primary key, and then the other unique keys.
    pub fn keys(&self) -> impl Iterator<Item = &Vec<usize>> {
        [&self.primary_key].into_iter().chain(&self.unique_keys).filter(|key| !key.is_empty())
    }

    pub fn names_of(&self, columns: &[usize]) -> Vec<String> {
        columns.iter().map(|&column| self.columns[column].name.clone()).collect()
    }

    /// The name without its schema.
    pub fn own_name(&self) -> &str {
        self.name.split_once('.').map_or(&self.name, |(_, own)| own)
    }

    pub fn is_usable(&self) -> bool {
        !matches!(self.access, Access::None(_))
    }
}

impl Schema {
    pub fn table_named(&self, name: &str) -> Option<usize> {
        let exact = self.tables.iter().position(|table| table.name == name);
        exact.or_else(|| self.tables.iter().position(|table| table.name.eq_ignore_ascii_case(name)))
    }

    /// The table that a foreign key refers to, and the columns there.
    pub fn target_of(&self, key: &ForeignKey) -> Option<(usize, Vec<usize>)> {
        let at = self.table_named(&key.table)?;
        let table = &self.tables[at];
        let columns = match key.targets.is_empty() {
            true => table.primary_key.clone(),
            false => key.targets.iter().map(|name| table.column_named(name)).collect::<Option<_>>()?,
        };
        (columns.len() == key.columns.len()).then_some((at, columns))
    }
}
