//! Deciding which column feeds which field. A JSON object's keys count as its columns.

use crosstie_model::{Domain, Field, FieldType, Text};

use super::{
    ComposedId, ReadError, ReadOptions,
    names::{DIRECTIVES, column_key, quoted, suggestion},
};

/// Something that a column can feed: the ID, a directive, a field or a member of a group.
pub(super) struct Target {
    /// Its dotted path, such as `address.city`.
    pub name: String,
    key: String,
    pub field: Option<Field>,
    /// The column that the user named for it.
    chosen: Option<String>,
}

impl Target {
    fn new(name: String, field: Option<&Field>) -> Self {
        Self { key: column_key(&name), name, field: field.cloned(), chosen: None }
    }

    fn option(&self) -> String {
        if self.name == "id" { "--id ".into() } else { format!("--map {}=", self.name) }
    }
}

/// A target, and the index of the column that feeds it.
pub(super) type Pair<'a> = (&'a Target, usize);

pub(super) struct Targets {
    /// The ID comes first, unless it is composed.
    list: Vec<Target>,
    /// The names of all targets, including those that the user has chosen to leave without a column.
    all_names: Vec<String>,
    pub composed_id: Option<ComposedId>,
}

impl Targets {
    pub fn new(domain: &Domain, options: &ReadOptions) -> Result<Self, ReadError> {
        let reserved = ["id"].into_iter().chain(DIRECTIVES);
        let mut targets = Self {
            list: reserved.map(|name| Target::new(name.into(), None)).collect(),
            all_names: Vec::new(),
            composed_id: options.composed_id.clone(),
        };
        targets.add_fields("", &domain.fields);
        targets.list[0].chosen = options.id_column.clone();
        for mapping in &options.mappings {
            let target = targets.named(&mapping.field, domain)?;
            if let Some(other) = target.chosen.replace(mapping.column.clone()) {
                let cause = format!("`{}` is given both `{other}` and `{}`", target.name, mapping.column);
                return Err(ReadError::columns(cause, "Name one column for it"));
            }
        }
        targets.all_names = targets.list.iter().map(|target| target.name.clone()).collect();
        if options.composed_id.is_some() && targets.list.remove(0).chosen.is_some() {
            return Err(ReadError::columns("the ID is given in two ways", "Leave out --map id=COLUMN"));
        }
        targets.list.retain(|target| target.name == "id" || !options.unfed.contains(&target.name));
        Ok(targets)
    }

    fn add_fields(&mut self, prefix: &str, fields: &[Field]) {
        for field in fields {
            self.list.push(Target::new(format!("{prefix}{}", field.name), Some(field)));
            if let (FieldType::Group { members, .. }, false) = (&field.kind, field.list) {
                self.add_fields(&format!("{prefix}{}.", field.name), members);
            }
        }
    }

    fn named(&mut self, name: &str, domain: &Domain) -> Result<&mut Target, ReadError> {
        let key = column_key(name);
        let exact = self.list.iter().position(|target| target.name == name);
        let Some(index) = exact.or_else(|| self.list.iter().position(|target| target.key == key)) else {
            let fields = self.list.iter().filter(|target| target.field.is_some());
            let names: Vec<_> = fields.map(|target| target.name.as_str()).collect();
            let cause = format!("--map names the field `{name}`, which `{}` does not have", domain.name);
            return Err(ReadError::columns(cause, suggestion(name, &names)));
        };
        Ok(&mut self.list[index])
    }

    pub fn iter(&self) -> impl Iterator<Item = &Target> {
        self.list.iter()
    }

    pub fn recognises(&self, name: &str) -> bool {
        let key = column_key(name);
        let is_chosen = |chosen: &String| chosen == name || (!key.is_empty() && column_key(chosen) == key);
        self.composed_id.iter().flat_map(ComposedId::parts).any(is_chosen)
            || self
                .list
                .iter()
                .any(|target| target.key == key || target.chosen.as_ref().is_some_and(is_chosen))
    }

    /// Checks that one of the columns holds the ID.
    pub fn require_id(&self, names: &[Text]) -> Result<(), ReadError> {
        if let Some(composed) = &self.composed_id {
            return composed.require(names);
        }
        if self.list[0].chosen.is_some() {
            return require(&self.list[0], names);
        }
        if names.iter().any(|name| column_key(name) == "id") {
            return Ok(());
        }
        let cause = format!("no column is named `id`; the columns are {}", quoted(names));
        Err(ReadError::columns(
            cause,
            "Name the one that identifies each entity with --id COLUMN. If none does, pass --id-from-row",
        ))
    }

    /// Checks that every column that the user named is there.
    pub fn require_chosen(&self, names: &[Text]) -> Result<(), ReadError> {
        self.list.iter().try_for_each(|target| require(target, names))
    }

    /// Pairs targets with columns, in the order of the targets.
    pub fn pair(&self, names: &[Text]) -> Result<Vec<Pair<'_>>, ReadError> {
        let keys: Vec<_> = names.iter().map(|name| column_key(name)).collect();
        let mut pairs: Vec<Pair> = Vec::new();
        for target in &self.list {
            let wanted = target.chosen.as_ref().unwrap_or(&target.name);
            let mut columns: Vec<_> = (0..names.len()).filter(|&at| names[at].as_str() == wanted).collect();
            if columns.is_empty() {
                let key = column_key(wanted);
                columns.extend((0..names.len()).filter(|&at| !key.is_empty() && keys[at] == key));
                if target.chosen.is_none() {
                    columns.retain(|&at| !self.has_closer_field(target, &names[at]));
                    check_one_field(target, &columns, names, &pairs)?;
                }
            }
            let group = pairs.iter().find(|(other, _)| is_member(&target.name, &other.name));
            match (&columns[..], group) {
                ([], _) => {}
                (&[column], None) => pairs.push((target, column)),
                (&[first, second, ..], _) | (&[second], Some(&(_, first))) => {
                    let cause = format!(
                        "columns {} (`{}`) and {} (`{}`) both feed `{}`",
                        first + 1,
                        names[first],
                        second + 1,
                        names[second],
                        target.name
                    );
                    let remedy = format!("Rename or remove one, or choose with {}COLUMN", target.option());
                    return Err(ReadError::columns(cause, remedy));
                }
            }
        }
        Ok(pairs)
    }

    /// Whether a column that resembles `target` belongs to another field: the one that it names
    /// exactly, or, between `home_city` and `home.city`, the one that agrees with it about the dot.
    fn has_closer_field(&self, target: &Target, column: &str) -> bool {
        let agrees = |name: &str| name.contains('.') == column.contains('.');
        self.list.iter().any(|other| {
            other.field.is_some()
                && other.key == target.key
                && other.chosen.as_ref().is_none_or(|chosen| chosen == column)
                && (other.name == column || (agrees(&other.name) && !agrees(&target.name)))
        })
    }

    /// The groups of which some members have a column and others none, at any depth.
    pub fn partial_groups(&self, pairs: &[Pair]) -> Vec<&str> {
        let is_built = |group: &str| pairs.iter().any(|(fed, _)| is_member(&fed.name, group));
        let is_fed = |name: &str| pairs.iter().any(|(fed, _)| fed.name == name || is_member(name, &fed.name));
        let lacks_a_member = |group: &str| {
            self.all_names.iter().any(|name| is_member(name, group) && !is_fed(name) && !is_built(name))
        };
        self.all_names
            .iter()
            .map(String::as_str)
            .filter(|name| is_built(name) && lacks_a_member(name))
            .collect()
    }
}

fn is_member(name: &str, group: &str) -> bool {
    name.strip_prefix(group).is_some_and(|rest| rest.starts_with('.'))
}

fn require(target: &Target, names: &[Text]) -> Result<(), ReadError> {
    let Some(chosen) = &target.chosen else { return Ok(()) };
    let key = column_key(chosen);
    if names.iter().any(|name| name.as_str() == chosen || (!key.is_empty() && column_key(name) == key)) {
        return Ok(());
    }
    let names: Vec<_> = names.iter().map(Text::as_str).collect();
    let cause = format!("{}{chosen} names a column that the file does not have", target.option());
    Err(ReadError::columns(cause, suggestion(chosen, &names)))
}

/// Refuses a column that resembles two fields and is the name of neither.
fn check_one_field(
    target: &Target,
    columns: &[usize],
    names: &[Text],
    pairs: &[Pair],
) -> Result<(), ReadError> {
    let is_rival =
        |(other, column): &&Pair| other.field.is_some() && other.chosen.is_none() && columns.contains(column);
    let Some((other, column)) = pairs.iter().find(is_rival) else { return Ok(()) };
    let cause = format!("the column `{}` could feed `{}` or `{}`", names[*column], other.name, target.name);
    Err(ReadError::columns(cause, "Give it the exact name of one of them"))
}
