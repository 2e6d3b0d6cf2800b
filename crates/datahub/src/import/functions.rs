//! Translates the functions of a business rule. Those that count, format or read the clock have no
//! translation.

use super::{
    conditions::{Kind, Term, Translated, field},
    quoted,
    yaml::literal,
};
use crate::{layout::Layout, xml::Element};

/// DataHub has been seen to export other functions under these names.
pub(super) const MISEXPORTED: &[&str] = &["MathSubtract", "LeftTrim"];

struct Call<'c> {
    layout: &'c Layout<'c>,
    function: &'c Element,
}

/// `output` picks one part of a split.
pub(super) fn call(layout: &Layout, function: &Element, output: Option<&str>) -> Translated<Term> {
    let call = Call { layout, function };
    let name = function.attribute("type").unwrap_or_default();
    let arithmetic = |sign, operand| {
        let (first, second) = (call.named("Value")?, call.named(operand)?);
        numeric(&[&first, &second], format!("({} {sign} {})", number(&first)?, number(&second)?))
    };
    let of_number = |argument, formula: fn(&str) -> String| {
        let term = call.named(argument)?;
        numeric(&[&term], formula(&number(&term)?))
    };
    match name {
        "MathAdd" => arithmetic('+', "Value to Add"),
        "MathSubtract" => arithmetic('-', "Value to Subtract"),
        "MathMultiply" => arithmetic('*', "Value to Multiply"),
        "MathDivide" => arithmetic('/', "Value to Divide"),
        "MathAbsoluteValue" => of_number("Original String", |x| format!("({x} < 0.0 ? 0.0 - {x} : {x})")),
        "MathFloor" => {
            of_number("Value", |x| format!("(double(int({x})) - (double(int({x})) > {x} ? 1.0 : 0.0))"))
        }
        "MathCeil" | "MathCeiling" => {
            of_number("Value", |x| format!("(double(int({x})) + (double(int({x})) < {x} ? 1.0 : 0.0))"))
        }
        _ => call.on_text(name, output).map(Term::of_text),
    }
}

fn number(term: &Term) -> Translated {
    term.number().ok_or_else(|| "it calculates with something that is no number".into())
}

fn numeric(inputs: &[&Term], cel: String) -> Translated<Term> {
    Ok(Term::Computed {
        cel,
        kind: Kind::Decimal,
        nullable: inputs.iter().flat_map(|term| term.nullable()).cloned().collect(),
    })
}

impl Call<'_> {
    fn argument(&self, input: &Element) -> Translated<Term> {
        match input.attribute("uniqueId") {
            Some(id) => Term::of_field(field(self.layout, id)?),
            None => Ok(Term::Fixed(input.exact_attribute("default").unwrap_or_default().into())),
        }
    }

    /// The argument with this name. One that is not given is empty text.
    fn named(&self, name: &str) -> Translated<Term> {
        let input =
            self.function.all("inputs/input").into_iter().find(|input| input.attribute("name") == Some(name));
        input.map_or(Ok(Term::Fixed(String::new())), |input| self.argument(input))
    }

    fn fixed(&self, name: &str) -> Translated {
        match self.named(name)? {
            Term::Fixed(text) => Ok(text),
            Term::Computed { .. } => Err(format!("its {} is a field", quoted(name))),
        }
    }

    /// The text to search for. DataHub does not document whether it is a regular expression, so it is
    /// translated only if that makes no difference.
    fn searched(&self, name: &str) -> Translated {
        let text = self.fixed(name)?;
        let may_be_pattern = text.is_empty() || text.contains(|c| r"\.[]{}()*+?^$|".contains(c));
        if may_be_pattern {
            Err(format!("{} may be a regular expression", quoted(&text)))
        } else {
            Ok(literal(&text))
        }
    }

    fn on_text(&self, name: &str, output: Option<&str>) -> Translated {
        let (text, length) = (self.named("Original String")?.text(), self.fixed("Fix to Length")?);
        let length = Some(length.trim())
            .filter(|length| !length.is_empty())
            .or(self.function.attribute("fixToLength"));
        let delimiter = self
            .function
            .exact_attribute("delimiter")
            .or(self.function.exact_attribute("value"))
            .unwrap_or_default();
        Ok(match (name, length.filter(|&length| length != "0").map(str::parse::<u32>)) {
            ("WhiteSpaceTrim", _) => format!("{text}.trim()"),
            ("StringToLower", _) => format!("{text}.lowerAscii()"),
            ("StringToUpper", _) => format!("{text}.upperAscii()"),
            ("LeftTrim", Some(Ok(kept))) => {
                format!("(size({text}) > {kept} ? {text}.substring(size({text}) - {kept}) : {text})")
            }
            ("RightTrim", Some(Ok(kept))) => {
                format!("(size({text}) > {kept} ? {text}.substring(0, {kept}) : {text})")
            }
            ("StringAppend", None) => format!("({text} + {})", self.named("Char to Append")?.text()),
            ("StringPrepend", None) => format!("({} + {text})", self.named("Char to Prepend")?.text()),
            ("StringRemove", _) => format!("{text}.replace({}, \"\")", self.searched("String to Remove")?),
            ("StringReplace", _) => {
                format!(
                    "{text}.replace({}, {})",
                    self.searched("String to Search")?,
                    self.named("String to Replace")?.text()
                )
            }
            ("StringConcat", None) => {
                let parts = self
                    .function
                    .all("inputs/input")
                    .into_iter()
                    .map(|input| Ok(self.argument(input)?.text()));
                format!(
                    "[{}].join({})",
                    parts.collect::<Translated<Vec<_>>>()?.join(", "),
                    literal(delimiter)
                )
            }
            ("StringSplit", None) if !delimiter.is_empty() => {
                let index = self
                    .function
                    .all("outputs/output")
                    .iter()
                    .position(|one| output.is_none() || one.attribute("name") == output);
                let index = index.ok_or_else(|| {
                    format!("its split has no output {}", quoted(output.unwrap_or_default()))
                })?;
                let parts = format!("{text}.split({})", literal(delimiter));
                format!("(size({parts}) > {index} ? {parts}[{index}] : \"\")")
            }
            (_, Some(_)) => {
                return Err(format!("the function {} has no translation with a fixed length", quoted(name)));
            }
            (_, None) => return Err(format!("the function {} has no translation", quoted(name))),
        })
    }
}
