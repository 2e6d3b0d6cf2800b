//! Shows a destination's rows in a plan: field by field, and with the masked values hidden.

use crosstie_engine::flow::Signature;
use crosstie_hub::{FlowStore, MASK};
use crosstie_model::{
    DecimalSeparator,
    flow::{ChildChange, ChildExtent, ChildRows, Endpoint, FieldMapping, Path, loose_form},
    plain_number,
};
use serde_json::{Map, Value as Json};

use super::FieldChange;

/// The names that lead to one value in a row.
type Steps<'r> = Vec<&'r str>;

pub(super) struct RowViewer {
    store: FlowStore,
    /// Where the system keeps the hub's masked fields. Each has the name of its child rows, if it is in any.
    masked: Vec<(Option<String>, Path)>,
}

impl RowViewer {
    pub fn new(store: &FlowStore) -> Self {
        let mut masked = Vec::new();
        if let (Some(flow), Ok((domain, _))) = (store.flow().as_hub(), store.channel()) {
            let is_masked = |mapping: &&FieldMapping| {
                domain.field_named(&mapping.field).is_some_and(|field| field.masked)
            };
            for mapping in flow.fields.iter().filter(is_masked) {
                match &mapping.rows {
                    Some(rows) => masked.extend(
                        rows.columns
                            .iter()
                            .flat_map(paths_of)
                            .map(|path| (Some(rows.children.clone()), path)),
                    ),
                    None => masked.extend(paths_of(mapping).map(|path| (None, path))),
                }
            }
        }
        Self { store: store.clone(), masked }
    }

    fn endpoint(&self) -> &Endpoint {
        self.store.flow().destination()
    }

    fn children_named(&self, name: &str) -> Option<&ChildRows> {
        self.endpoint().children.iter().find(|rows| rows.name == name)
    }

    /// Whether a row's ID would give away a masked value. `parts` are those of a key that is no field of its own.
    pub fn hides_ids(&self, parts: &[Path]) -> bool {
        let is_in_id = |path: &Path| *path == self.endpoint().id || parts.contains(path);
        self.masked.iter().any(|(children, path)| children.is_none() && is_in_id(path))
    }

    pub fn has_masks(&self) -> bool {
        !self.masked.is_empty()
    }

    /// A refusal from a rehearsal quotes only the values of the columns that it names. If one of those is masked, no
    /// more than its name is told.
    pub fn without_masked_values(&self, refusal: String) -> String {
        let is_named =
            |path: &&Path| refusal.to_lowercase().contains(&format!("`{}`", path.root().to_lowercase()));
        match self.masked.iter().map(|(_, path)| path).find(is_named) {
            Some(path) => format!("`{}` does not take its value, which is masked", path.root()),
            None => refusal,
        }
    }

    pub fn masked(&self, row: &Json) -> Json {
        let mut row = self.masked_in(None, row);
        for rows in &self.endpoint().children {
            for child in row.get_mut(&rows.name).and_then(Json::as_array_mut).into_iter().flatten() {
                *child = self.masked_in(Some(rows), child);
            }
        }
        row
    }

    fn masked_in(&self, rows: Option<&ChildRows>, row: &Json) -> Json {
        let mut row = row.clone();
        for (_, path) in
            self.masked.iter().filter(|(children, _)| children.as_ref() == rows.map(|rows| &rows.name))
        {
            // A path with a position or a condition in it cannot be set, so all that it starts from is hidden.
            let path = if path.is_writable() { path.clone() } else { Path::name(path.root()) };
            if path.value(&row).is_some_and(|value| !is_blank(value)) {
                path.set(&mut row, MASK.into());
            }
        }
        row
    }

    /// The row with only these top-level fields, and with what the flow writes of its children.
    pub fn narrowed(&self, row: &Json, fields: &[String]) -> Json {
        let members = row.as_object().into_iter().flatten();
        let narrow = |(name, value): (&String, &Json)| match (self.children_named(name), value) {
            (Some(rows), Json::Array(children)) => {
                Some((name.clone(), children.iter().map(|child| written_part(rows, child)).collect()))
            }
            _ => (fields.contains(name) && !is_blank(value)).then(|| (name.clone(), value.clone())),
        };
        Json::Object(members.filter_map(narrow).collect())
    }

    /// The names of the fields that a create gives. Each of its child rows counts once.
    pub fn filled_fields(&self, payload: &Json) -> Vec<String> {
        let filled = self.leaves(payload).into_iter().filter(|(_, value)| !is_blank(value));
        let names = filled.flat_map(|(steps, value)| {
            let times = self.children_named(steps[0]).map_or(1, |rows| child_changes(rows, &[], value).len());
            std::iter::repeat_n(steps.join("."), times)
        });
        names.collect()
    }

    /// What writing this payload changes in a row. `old` is None if the row cannot be read.
    pub fn changes(&self, old: Option<&Json>, payload: &Json) -> Vec<FieldChange> {
        let mut changes = Vec::new();
        let (shown_old, shown_new) = (old.map(|old| self.masked(old)), self.masked(payload));
        for (steps, new) in self.leaves(payload) {
            let held = old.map(|old| at(old, &steps));
            match (self.children_named(steps[0]), held.and_then(Json::as_array)) {
                (Some(rows), Some(held)) => self.add_child_changes(rows, held, new, &mut changes),
                _ if held.is_some_and(|held| is_same(held, new)) => {}
                _ => changes.push(FieldChange {
                    field: steps.join("."),
                    child: None,
                    old: shown_old.as_ref().map(|old| shown_at(old, &steps)).unwrap_or_default(),
                    is_old_known: old.is_some(),
                    new: shown_at(&shown_new, &steps),
                }),
            }
        }
        changes
    }

    /// What deleting this row loses. It must have been [narrowed](Self::narrowed).
    pub fn losses(&self, row: &Json) -> Vec<FieldChange> {
        let shown = self.masked(row);
        let filled = self.leaves(&shown).into_iter().filter(|(_, value)| !is_blank(value));
        let lost = |(steps, old): (Steps, &Json)| FieldChange {
            field: steps.join("."),
            child: None,
            old: old.clone(),
            is_old_known: true,
            new: Json::Null,
        };
        filled.map(lost).collect()
    }

    fn add_child_changes(
        &self,
        rows: &ChildRows,
        held: &[Json],
        wanted: &Json,
        changes: &mut Vec<FieldChange>,
    ) {
        let shown = |row: &Json| self.masked_in(Some(rows), &written_part(rows, row));
        let whole =
            |old, new| FieldChange { field: rows.name.clone(), child: None, old, is_old_known: true, new };
        for change in child_changes(rows, held, wanted) {
            match change {
                ChildChange::Delete { row } => changes.push(whole(shown(&held[row]), Json::Null)),
                ChildChange::Create { fields } => changes.push(whole(Json::Null, shown(&fields))),
                ChildChange::Update { row, fields } => {
                    let (old, new) = (shown(&held[row]), self.masked_in(Some(rows), &fields));
                    let differing = self
                        .leaves(&fields)
                        .into_iter()
                        .filter(|(steps, new)| !is_same(at(&held[row], steps), new));
                    changes.extend(differing.map(|(steps, _)| FieldChange {
                        field: format!("{}.{}", rows.name, steps.join(".")),
                        child: label_of(rows, &old),
                        ..whole(shown_at(&old, &steps), shown_at(&new, &steps))
                    }));
                }
            }
        }
    }

    /// The values by which a create is compared with existing rows. Those that the flow itself adds are left out.
    pub fn signature(&self, row: &Json) -> Signature {
        let endpoint = self.endpoint();
        let constants = endpoint.on_create.iter().map(|(path, _)| path);
        let added: Vec<_> = constants.chain(&endpoint.key_field).map(Path::as_str).collect();
        let mut values = Vec::new();
        for (steps, value) in self.leaves(row) {
            match self.children_named(steps[0]) {
                Some(rows @ ChildRows { extent: ChildExtent::First, .. }) => {
                    let written =
                        rows.written.iter().filter_map(|path| Some((path, path.value(value.get(0)?)?)));
                    values.extend(written.map(|(path, value)| (format!("{}.{path}", rows.name), value)));
                }
                Some(_) => {}
                None => values.push((steps.join("."), value)),
            }
        }
        Signature::of(values.into_iter().filter(|(name, _)| !added.contains(&name.as_str())))
    }

    /// Each value of a row. An API's nested fields are written one by one, but a column that holds JSON is replaced
    /// whole.
    fn leaves<'r>(&self, row: &'r Json) -> Vec<(Steps<'r>, &'r Json)> {
        fn walk<'r>(
            members: &'r Map<String, Json>,
            steps: &Steps<'r>,
            descends: bool,
            found: &mut Vec<(Steps<'r>, &'r Json)>,
        ) {
            for (name, value) in members {
                let steps = [&steps[..], &[name.as_str()]].concat();
                match value {
                    Json::Object(inner) if descends && !inner.is_empty() => {
                        walk(inner, &steps, descends, found)
                    }
                    _ => found.push((steps, value)),
                }
            }
        }
        let (descends, mut found) = (!self.endpoint().capabilities().has_typed_columns, Vec::new());
        row.as_object().into_iter().for_each(|members| walk(members, &Vec::new(), descends, &mut found));
        found
    }
}

/// The system's fields that a mapping reads or writes.
fn paths_of(mapping: &FieldMapping) -> impl Iterator<Item = Path> {
    let read = mapping.inbound.iter().flat_map(|formula| match formula.as_field() {
        Some(path) => vec![path.clone()],
        None => formula.variables().map(Path::name).collect(),
    });
    read.chain(mapping.outbound.iter().map(|(path, _)| path.clone()))
}

fn child_changes(rows: &ChildRows, held: &[Json], wanted: &Json) -> Vec<ChildChange> {
    rows.changes(held, wanted.as_array().map_or(&[], Vec::as_slice), &|_, value| loose_form(value))
}

fn written_part(rows: &ChildRows, child: &Json) -> Json {
    let mut part = Json::Object(Map::new());
    for (path, value) in rows.written.iter().filter_map(|path| Some((path, path.get(child)?))) {
        path.set(&mut part, value.clone());
    }
    part
}

/// Such as `sku=CAP`. A row that has no key is known by its first field.
fn label_of(rows: &ChildRows, child: &Json) -> Option<String> {
    let ChildExtent::All { key } = &rows.extent else { return None };
    let fields = if key.is_empty() { rows.written.get(..1)? } else { key };
    let parts =
        fields.iter().map(|path| format!("{path}={}", path.value(child).map(loose_form).unwrap_or_default()));
    Some(Vec::from_iter(parts).join(", "))
}

fn at<'r>(row: &'r Json, steps: &Steps) -> &'r Json {
    steps.iter().fold(row, |value, step| &value[step])
}

/// The value in a masked row. A mask on the way stands for all that lies under it, and a blank is shown as null.
fn shown_at(row: &Json, steps: &Steps) -> Json {
    let value = steps.iter().fold(row, |value, step| if *value == MASK { value } else { &value[step] });
    if is_blank(value) { Json::Null } else { value.clone() }
}

fn is_blank(value: &Json) -> bool {
    value.is_null() || value.as_str() == Some("") || value.as_array().is_some_and(Vec::is_empty)
}

/// A system may give a number back as text, with zeros after the point.
fn is_same(held: &Json, new: &Json) -> bool {
    let number = |value| plain_number(&loose_form(value), DecimalSeparator::Point);
    let may_be_number = held.is_number() || new.is_number();
    is_blank(held) && is_blank(new)
        || loose_form(held) == loose_form(new)
        || may_be_number && number(held).is_some() && number(held) == number(new)
}
