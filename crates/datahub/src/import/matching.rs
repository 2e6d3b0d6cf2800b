//! Converts match rules. A rule may come out stricter than it was, with a note. One that would come out
//! looser is left out whole, since it would link the wrong records.

use crosstie_model::FieldType;
use serde_json::{Value as Json, json};

use super::{
    DomainDraft,
    conditions::{Translated, field, unknown_operator},
    quoted, without_blanks,
};
use crate::{
    layout::{FieldLayout, Layout},
    xml::Element,
};

pub(super) fn rules(draft: &mut DomainDraft, layout: &Layout, root: &Element) -> Vec<Json> {
    let rules = root.all("matchRules/matchRule").into_iter().zip(1..).filter_map(|(element, number)| {
        let mut rule = Rule { layout, is_negated: false, remarks: Vec::new(), repeated: Vec::new() };
        let conditions = rule.group(element).map(|whole| whole.get("all").cloned().unwrap_or(json!([whole])));
        let kept = draft.keep(
            element,
            &format!("match rule {number} is left out"),
            conditions,
            |rule| json!({"match": [rule]}),
        )?;
        rule.remarks.iter().for_each(|remark| draft.note(element, format!("match rule {number} {remark}")));
        Some(kept)
    });
    rules.collect()
}

struct Rule<'r> {
    layout: &'r Layout<'r>,
    /// Whether we are within a NOT, where a stricter condition makes the rule looser.
    is_negated: bool,
    remarks: Vec<String>,
    /// The fields within collections that it names.
    repeated: Vec<&'r FieldLayout<'r>>,
}

enum Input<'r> {
    Incoming(&'r FieldLayout<'r>),
    Existing(&'r FieldLayout<'r>),
    Fixed(String),
}

impl<'r> Rule<'r> {
    fn group(&mut self, group: &Element) -> Translated<Json> {
        let operator = group.attribute("topLevelOperator").or(group.attribute("operator")).unwrap_or("AND");
        self.is_negated ^= operator == "NOT";
        let (mut parts, first) = (Vec::new(), self.repeated.len());
        for element in &group.children {
            let named = self.repeated.len();
            let part = match element.name.as_str() {
                "simpleExpression" => json!(self.field(element)?.path),
                "advancedExpression" => self.comparison(element)?,
                "expressionGroup" => self.group(element)?,
                other => return Err(format!("<{other}> is not known")),
            };
            let (earlier, own) = self.repeated[first..].split_at(named - first);
            let is_beside = |node: &&&FieldLayout| {
                earlier.iter().any(|other| other.field.id == node.field.id && other.path != node.path)
            };
            if let Some(node) = own.iter().find(is_beside).filter(|_| operator == "AND") {
                return Err(format!(
                    "it would match where {} and another field agree in different items",
                    node.path
                ));
            }
            parts.extend((!parts.contains(&part)).then_some(part));
        }
        self.is_negated ^= operator == "NOT";
        match (operator, &parts[..]) {
            (_, []) => Err("it has a group with nothing in it".into()),
            ("AND" | "OR", [only]) => Ok(only.clone()),
            ("NOT", [only]) => Ok(json!({"not": only})),
            ("NOT", _) => Ok(json!({"not": {"any": parts}})),
            ("AND", _) => Ok(json!({"all": parts})),
            ("OR", _) => Ok(json!({"any": parts})),
            (other, _) => Err(unknown_operator(other)),
        }
    }

    fn field(&mut self, owner: &Element) -> Translated<&'r FieldLayout<'r>> {
        let node = field(
            self.layout,
            owner.text_at("fieldUniqueId").or(owner.text_at("fieldUniqueID")).unwrap_or_default(),
        )?;
        self.repeated.extend(node.is_repeated.then_some(node));
        Ok(node)
    }

    fn input(&mut self, expression: &Element, side: &str) -> Translated<Input<'r>> {
        let input = expression.first(side).ok_or_else(|| format!("an expression has no <{side}>"))?;
        match input.text_at("inputType").unwrap_or_default() {
            "INCOMING" => self.field(input).map(Input::Incoming),
            "EXISTING" => self.field(input).map(Input::Existing),
            "STATIC" => Ok(Input::Fixed(input.text_at("value").unwrap_or_default().into())),
            other => Err(format!("the input type {} is not known", quoted(other))),
        }
    }

    fn stricter(&mut self, how: String) -> Translated<()> {
        if self.is_negated {
            return Err(format!("under its NOT it would match too much, since it {how}"));
        }
        self.remarks.push(how);
        Ok(())
    }

    fn comparison(&mut self, expression: &Element) -> Translated<Json> {
        use Input::{Existing, Fixed, Incoming};
        let operator = expression.text_at("ruleOperator").unwrap_or("EQUALS");
        let (ours, theirs) =
            match (self.input(expression, "firstInput")?, self.input(expression, "secondInput")?) {
                (Incoming(ours), Existing(theirs)) | (Existing(theirs), Incoming(ours)) => (ours, theirs),
                (Incoming(node) | Existing(node), Fixed(value))
                | (Fixed(value), Incoming(node) | Existing(node))
                    if ["EQUALS", "STRICT_EQUALS"].contains(&operator) =>
                {
                    self.stricter(format!(
                        "needs {} in {} of both the entity and the record, in any case",
                        quoted(&value),
                        node.path
                    ))?;
                    return Ok(json!({"field": node.path, "equals": value}));
                }
                _ => return Err("it has an expression that does not compare the entity with a record".into()),
            };
        let mut condition =
            json!({"field": ours.path, "against": (ours.path != theirs.path).then_some(&theirs.path)});
        let is_text = matches!(ours.field.kind, FieldType::Text { .. } | FieldType::Enum { .. });
        match operator {
            "EQUALS" => {}
            "STRICT_EQUALS" => condition["case_sensitive"] = json!(is_text.then_some(true)),
            "IS_SIMILAR_TO" => (condition["similar"], condition["at_least"]) = self.similarity(expression)?,
            other => return Err(unknown_operator(other)),
        }
        let condition = without_blanks(condition);
        Ok(if condition == json!({"field": ours.path}) { json!(ours.path) } else { condition })
    }

    fn similarity(&mut self, expression: &Element) -> Translated<(Json, Json)> {
        let method = expression.text_at("similarityAlgorithm").unwrap_or("Jaro-Winkler").to_lowercase();
        let tolerance = expression.text_at("tolerance").map(|text| {
            text.parse::<f64>().map_err(|_| format!("the tolerance {} is no number", quoted(text)))
        });
        let (method, tolerance) =
            (if method.starts_with("jaro") { "jaro_winkler" } else { &method }, tolerance.transpose()?);
        if method != "soundex" {
            return Ok((json!(method), json!(tolerance.unwrap_or(0.85))));
        }
        if tolerance.is_some_and(|signs| signs < 4.0) {
            self.stricter("needs all four signs of the soundex codes to agree".into())?;
        }
        Ok((json!(method), Json::Null))
    }
}
