//! Reads match rules.

use super::{
    field::DeclaredFields,
    reader::{Options, Reader, YamlValue},
    tree::Content,
    vocabulary,
};
use crate::{
    Condition, Field, FieldPath, FieldType, Locale, MatchRule, Placeholders, Raw, Similarity, Value,
    input::scalar,
    names::{quoted, shown},
};

pub(super) fn read(
    reader: &mut Reader,
    declared: &DeclaredFields,
    placeholders: &Placeholders,
    yaml: &YamlValue,
) -> Option<MatchRule> {
    // `match: [a, b]` could mean both or either, and a wrong guess merges the wrong records.
    if !matches!(yaml.node.content, Content::List(_)) {
        let remedy = "Put each rule in its own brackets: [[a, b]] needs both, and [[a], [b]] either.";
        return reader.fail(yaml, "a rule is a list of conditions", remedy);
    }
    let rule = RuleReader { reader, declared, placeholders }.joined(yaml, "and", Condition::All)?;
    if !finds_candidates(&rule.condition) {
        let message = "this rule has no condition to look candidates up by, so it compares each entity with every record";
        reader.warn(yaml, message, "Add a field that must be equal, or one that must be similar.");
    }
    Some(rule)
}

/// Whether an index can find the records for which the condition may hold.
fn finds_candidates(condition: &Condition) -> bool {
    match condition {
        Condition::Same { .. } | Condition::Similar { .. } => true,
        Condition::Equals { .. } | Condition::Not(_) => false,
        Condition::All(parts) => parts.iter().any(finds_candidates),
        Condition::Any(parts) => parts.iter().all(finds_candidates),
    }
}

/// Reads a rule, and describes it in words. A description must leave nothing out, because `plan` compares two
/// rules by their descriptions.
struct RuleReader<'a> {
    reader: &'a mut Reader,
    declared: &'a DeclaredFields,
    placeholders: &'a Placeholders,
}

/// One side of a comparison.
#[derive(Clone)]
struct Operand<'a> {
    name: String,
    path: FieldPath,
    kind: &'a FieldType,
}

impl Operand<'_> {
    fn is_text(&self) -> bool {
        matches!(self.kind, FieldType::Text { .. } | FieldType::Enum { .. })
    }

    fn compares_with(&self, other: &Self) -> bool {
        match (self.kind, other.kind) {
            (FieldType::Reference(ours), FieldType::Reference(theirs)) => ours.to == theirs.to,
            (ours, theirs) => ours.name() == theirs.name() || (self.is_text() && other.is_text()),
        }
    }
}

impl<'a> RuleReader<'a> {
    fn joined(
        &mut self,
        yaml: &YamlValue,
        word: &str,
        join: fn(Vec<Condition>) -> Condition,
    ) -> Option<MatchRule> {
        let parts: Vec<_> = self.reader.list(yaml)?.iter().map(|part| self.condition(part)).collect();
        let mut parts: Vec<_> = parts.into_iter().collect::<Option<_>>()?;
        if parts.len() <= 1 {
            return parts.pop().or_else(|| {
                self.reader.fail(yaml, "there is no condition here", "Add one, or remove the list.")
            });
        }
        let description = parts.iter().map(bracketed).collect::<Vec<_>>().join(&format!(" {word} "));
        Some(MatchRule {
            confirm: parts.iter().flat_map(|part| part.confirm.clone()).collect(),
            condition: join(parts.into_iter().map(|part| part.condition).collect()),
            description,
        })
    }

    fn condition(&mut self, yaml: &YamlValue) -> Option<MatchRule> {
        if yaml.node.scalar().is_some() {
            return self.comparison(yaml, yaml, &Options::default());
        }
        let options = self.reader.options(yaml, &vocabulary::CONDITION)?;
        // A null usually counts as an absent key. Here `{field: a, equals: null}` would then silently become
        // the condition that `a` is equal on both sides.
        if let Some(blank) = options.entries().iter().find(|entry| entry.value.node.is_null()) {
            let message = format!("{} has no value, and an empty value never matches", quoted(blank.name));
            return self.reader.fail(&blank.key, message, "Give it one, or remove it.");
        }
        let mut rule = self.test(yaml, &options)?;
        let listed = options.get("confirm").map(|yaml| self.reader.texts(yaml)).unwrap_or_default();
        if !listed.is_empty() {
            let names = Vec::from_iter(listed.iter().map(|(name, _)| *name));
            rule.description += &format!(" (confirmed by {})", names.join(", "));
        }
        rule.confirm.extend(listed.iter().filter_map(|(_, yaml)| Some(self.operand(yaml)?.path)));
        Some(rule)
    }

    fn test(&mut self, yaml: &YamlValue, options: &Options) -> Option<MatchRule> {
        let Some(connective) = ["all", "any", "not"].iter().find_map(|name| options.entry(name)) else {
            let field = self.reader.need(yaml, options, "field", "email")?;
            return self.comparison(yaml, field, options);
        };
        self.allow_only(options, connective.name, &[]);
        match connective.name {
            "all" => self.joined(&connective.value, "and", Condition::All),
            "any" => self.joined(&connective.value, "or", Condition::Any),
            _ => self.condition(&connective.value).map(|inner| MatchRule {
                description: format!("not {}", bracketed(&inner)),
                condition: Condition::Not(Box::new(inner.condition)),
                confirm: inner.confirm,
            }),
        }
    }

    fn allow_only(&mut self, options: &Options, form: &str, companions: &[&str]) {
        let is_allowed = |name| [form, "confirm"].contains(&name) || companions.contains(&name);
        for entry in options.entries().iter().filter(|entry| !is_allowed(entry.name)) {
            let message = format!("\"{}\" does not go with \"{form}\"", entry.name);
            self.reader.error(&entry.key, message, "Remove it, or make it a condition of its own.");
        }
    }

    fn comparison(&mut self, yaml: &YamlValue, field: &YamlValue, options: &Options) -> Option<MatchRule> {
        let field = self.operand(field);
        if let Some(value) = options.get("equals") {
            self.allow_only(options, "equals", &["field"]);
            return self.equals(field?, value);
        }
        let against = options.get("against").map_or_else(|| field.clone(), |yaml| self.operand(yaml));
        let (field, against) = (field?, against?);
        if !field.compares_with(&against) {
            let message = format!("{} and {} can never be equal", quoted(&field.name), quoted(&against.name));
            return self.reader.fail(
                yaml,
                message,
                "Compare fields of one type, or references to one domain.",
            );
        }
        let mut description = field.name.clone();
        if against.name != field.name {
            description += &format!(" against {}", against.name);
        }
        let for_text = ["similar", "case_sensitive"].iter().find_map(|name| options.entry(name));
        if let Some(entry) = for_text.filter(|_| !field.is_text()) {
            let message =
                format!("\"{}\" only applies to text, and {} is not", entry.name, quoted(&field.name));
            return self.reader.fail(&entry.key, message, "Remove it.");
        }
        let (field, against) = (field.path, against.path);
        let condition = if let Some(similar) = options.get("similar") {
            self.allow_only(options, "similar", &["field", "against", "at_least"]);
            let method = self.reader.word(similar, "similarity", vocabulary::SIMILARITIES)?;
            description += &format!(" similar by {}", similar.node.scalar()?);
            let at_least = if method == Similarity::Soundex && options.get("at_least").is_none() {
                1.0
            } else {
                let at_least = self.reader.need(yaml, options, "at_least", "0.9")?;
                self.reader.fraction(at_least)?
            };
            if at_least < 1.0 {
                description += &format!(" (at least {at_least})");
            }
            Condition::Similar { field, against, method, at_least }
        } else {
            if let Some(entry) = options.entry("at_least") {
                self.reader.error(
                    &entry.key,
                    "\"at_least\" needs \"similar\"",
                    "Add it, like similar: jaro_winkler.",
                );
            }
            let case_sensitive = self.reader.flag(options, "case_sensitive").unwrap_or(false);
            if case_sensitive {
                description += " (case-sensitive)";
            }
            let both_empty = Condition::Equals { field: field.clone(), value: Value::Empty };
            let same = Condition::Same { field, against, case_sensitive };
            if self.reader.flag(options, "or_empty").unwrap_or(false) {
                self.allow_only(options, "or_empty", &["field", "case_sensitive"]);
                description += " or both without";
                Condition::Any(vec![same, both_empty])
            } else {
                same
            }
        };
        Some(MatchRule { condition, confirm: Vec::new(), description })
    }

    fn equals(&mut self, field: Operand, yaml: &YamlValue) -> Option<MatchRule> {
        let text = self.reader.text(yaml)?;
        if field.path.reference.is_some() {
            let message = "a reference has no fixed value: each source has its own ID for the target";
            return self.reader.fail(
                yaml,
                message,
                "Name the field alone, to compare the records that it refers to.",
            );
        }
        match scalar::read(field.kind, &Raw::Text(text.into()), &Locale::default()) {
            Ok(Value::Empty) => self.reader.fail(yaml, "an empty value never matches", "Give a value."),
            Ok(value) => Some(MatchRule {
                description: format!("{} equal to {}", field.name, value.to_plain_json()),
                condition: Condition::Equals { field: field.path, value },
                confirm: Vec::new(),
            }),
            Err(reason) => {
                let message = format!("{} cannot hold this value", quoted(&field.name));
                self.reader.fail(yaml, message, format!("{} {reason}", quoted(text)))
            }
        }
    }

    fn operand(&mut self, yaml: &YamlValue) -> Option<Operand<'a>> {
        let name = self.reader.text(yaml)?;
        let mut steps = name.split('.');
        let mut field: &Field = self.declared.find(self.reader, steps.next()?, yaml)?;
        let mut path = FieldPath::to(field, self.placeholders);
        for step in steps {
            if field.members().is_empty() {
                let message = format!("{} is not a group", quoted(&field.name));
                return self.reader.fail(yaml, message, format!("Remove .{} from it.", shown(step)));
            }
            let Some(member) = field.member(step) else {
                self.reader.unknown(
                    yaml,
                    "member",
                    step,
                    field.members().iter().map(|member| member.name.as_str()),
                );
                return None;
            };
            field = member;
            path.members.push(field.name.clone());
            path.many |= field.list;
        }
        if let Some(first) = field.members().first() {
            let remedy = format!("Name one of its members, like {}.{}.", shown(name), shown(&first.name));
            return self.reader.fail(yaml, format!("{} is a group", quoted(name)), remedy);
        }
        if let FieldType::Reference(reference) = &field.kind {
            path.reference = Some(reference.clone());
        }
        Some(Operand { name: name.into(), path, kind: &field.kind })
    }
}

fn bracketed(part: &MatchRule) -> String {
    match part.condition {
        Condition::All(_) | Condition::Any(_) => format!("({})", part.description),
        _ => part.description.clone(),
    }
}
