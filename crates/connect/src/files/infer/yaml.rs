//! Writing the inferred model as a person would.

use std::ptr;

use crosstie_model::DecimalSeparator;

use super::{
    Inferred, Load, SOURCE,
    dates::Dates,
    keys::{self, SampleColumn},
    naming::{self, IdLikeness, UniqueNames},
    numbers::Numbers,
    profile::{MAX_COLUMNS, Profile, Shape},
    sample::Sample,
    scalar::Scalar,
};
use crate::{
    files::{
        ColumnMapping, ComposedId, ReadOptions,
        names::{counted, normalized_name},
    },
    yaml::{self, comment, indented, section},
};

const PREAMBLE: &str = "\
# A Crosstie model, inferred from sample files. Check the types, references and match rules,
# see what would change with `crosstie plan`, and deploy it with `crosstie apply`.
domains:";

pub(super) fn write(samples: &[Sample], ids: &[Option<SampleColumn>], options: &ReadOptions) -> Inferred {
    let (mut blocks, mut loads, mut warnings) = (Vec::new(), Vec::new(), Vec::new());
    for (sample, id) in samples.iter().zip(ids) {
        let mut writer = DomainWriter {
            sample,
            ids,
            options,
            date_format: None,
            decimal_separator: None,
            warnings: sample.warnings.clone(),
        };
        let (lines, load) = writer.domain(id.map(|id| id.profile));
        blocks.push(indented(lines).collect::<Vec<_>>().join("\n"));
        loads.push(load);
        warnings
            .extend(writer.warnings.iter().map(|warning| format!("{}: {warning}", sample.path.display())));
    }
    Inferred { model: format!("{PREAMBLE}\n{}\n", blocks.join("\n\n")), loads, warnings }
}

struct DomainWriter<'a> {
    sample: &'a Sample,
    ids: &'a [Option<SampleColumn<'a>>],
    options: &'a ReadOptions,
    /// The format of the first column that needs one. A source has only one for all its columns.
    date_format: Option<&'static str>,
    decimal_separator: Option<char>,
    warnings: Vec<String>,
}

impl DomainWriter<'_> {
    fn domain(&mut self, id: Option<&Profile>) -> (Vec<String>, Load) {
        let sample = self.sample;
        self.warn_of_gaps(id);
        let (mut fields, mut rules, mut mappings) = (Vec::new(), Vec::new(), Vec::new());
        let mut names = UniqueNames::default();
        for column in sample.columns() {
            let is_id = id.is_some_and(|id| ptr::eq(id, column));
            let spelling = normalized_name(&column.name);
            if is_id && spelling == "id" && sample.columns().len() > 1 {
                continue;
            }
            let name = names.claim(naming::field_name(&column.name));
            let Some(lines) = self.field(&name, column, is_id) else { continue };
            fields.extend(lines);
            if keys::is_match_key(column) {
                rules.push(format!("- [{}]", yaml::scalar(&name)));
            }
            let namesakes =
                sample.columns().iter().filter(|other| normalized_name(&other.name) == spelling).count();
            if name != column.name.as_str() && (normalized_name(&name) != spelling || namesakes > 1) {
                mappings.push(ColumnMapping { field: name, column: column.name.to_string() });
            }
        }
        let load = Load {
            path: sample.path.clone(),
            domain: sample.domain.clone(),
            source: SOURCE.into(),
            id_column: id.map(|id| id.name.to_string()),
            mappings,
            composed_id: id.is_none().then(|| self.options.composed_id.clone().unwrap_or(ComposedId::Row)),
            flags: self.options.flags(),
        };
        let mut body = section("fields:", fields);
        if rules.is_empty() {
            body.push(
                "# With a match rule, such as `match: [[name, postcode]]`, other sources find these records."
                    .into(),
            );
        } else {
            body.push(
                "# Unique in the file, so an equal value from another source means the same thing.".into(),
            );
            body.extend(section("match:", rules));
        }
        let settings = [
            self.date_format.map(|format| format!("date_format: {format}")),
            self.decimal_separator.map(|mark| format!("decimal_separator: \"{mark}\"")),
        ];
        let settings = Vec::from_iter(settings.into_iter().flatten()).join(", ");
        body.extend(section("sources:", vec![format!("{SOURCE}: {{{settings}}}")]));
        let mut lines =
            vec![comment(&format!("{}: {}", counted(sample.rows as usize, "row"), load.command()))];
        lines.extend(section(&format!("{}:", yaml::scalar(&sample.domain)), body));
        (lines, load)
    }

    fn warn_of_gaps(&mut self, id: Option<&Profile>) {
        match id {
            None if self.options.composed_id.is_some() => {}
            None => self.warnings.push(
                "No column has a different value in every row, so each row's ID is a digest of its values, and an edited row \
                 is a new entity. If several columns together identify a row, pass --id for each."
                    .into(),
            ),
            Some(id) if id.values.has_repeats => self.warnings.push(format!(
                "The ID column `{}` repeats values. A later row updates the earlier one with its ID.",
                id.name
            )),
            Some(id)
                if self.sample.chosen_id.is_none()
                    && naming::id_likeness(&id.name, &self.sample.domain) == IdLikeness::None =>
            {
                let cause = "is taken for the ID only because no two rows share a value";
                self.warnings.push(format!(
                    "`{}` {cause}. If it can repeat or change, name another with --id.",
                    id.name
                ));
            }
            Some(_) => {}
        }
        if self.sample.profiles.has_overflowed {
            self.warnings.push(format!("Only the first {MAX_COLUMNS} columns and members became fields."));
        }
    }

    /// Returns the field's lines of YAML, or `None` if no field could hold the column.
    fn field(&mut self, name: &str, profile: &Profile, is_id: bool) -> Option<Vec<String>> {
        let name = yaml::scalar(name);
        let list = if profile.is_list { ", list: true" } else { "" };
        let scalar = match profile.shape() {
            Shape::Scalar(scalar) => scalar,
            Shape::Group => return self.group(&name, profile),
            Shape::Unfit(reason) => return self.leave_out(profile, reason),
        };
        if !is_id && let Some(domain) = keys::target(SampleColumn { sample: self.sample, profile }, self.ids)
        {
            return Some(vec![format!("{name}: {{type: reference, to: {}{list}}}", yaml::scalar(domain))]);
        }
        // In a file with semicolons, a load refuses `1.250` unless the source declares its decimal separator.
        let needs_separator =
            scalar == Scalar::Decimal && self.sample.has_semicolons && profile.numbers.has_marks;
        let scalar = if (scalar == Scalar::Text || needs_separator) && !is_id && profile.filled > 0 {
            self.number_type(profile).unwrap_or_else(|| self.dates_or_text(profile))
        } else {
            scalar
        };
        let is_label = scalar == Scalar::Integer && (is_id || naming::is_label(&profile.name));
        let kind = if is_label { Scalar::Text } else { scalar }.name();
        let note = if profile.filled == 0 { "  # empty in every row" } else { "" };
        let definition = if profile.is_list { format!("{{type: {kind}{list}}}") } else { kind.into() };
        Some(vec![format!("{name}: {definition}{note}")])
    }

    /// Returns `None` if the column has no amounts, or if they could be misread, since a source has one
    /// separator for all its columns.
    fn number_type(&mut self, profile: &Profile) -> Option<Scalar> {
        use DecimalSeparator::{Comma, Point};
        let doubt = match profile.numbers.verdict(self.sample.has_semicolons) {
            _ if naming::is_label(&profile.name) => return None,
            Numbers::No => return None,
            Numbers::Whole => return Some(Scalar::Decimal),
            Numbers::With(own)
                if !self
                    .sample
                    .profiles
                    .need(if own == Point { Comma } else { Point }, self.sample.has_semicolons) =>
            {
                self.decimal_separator = Some(if own == Point { '.' } else { ',' });
                return Some(Scalar::Decimal);
            }
            Numbers::With(_) => "they are not written like those of another column",
            Numbers::InDoubt => "none shows that its point or comma marks decimals",
        };
        self.warnings.push(format!(
            "`{}` has numbers, and is left as text, because {doubt}. To read them, make it a decimal and set the source's decimal_separator.",
            profile.name
        ));
        None
    }

    fn dates_or_text(&mut self, profile: &Profile) -> Scalar {
        let doubt = match profile.dates.verdict() {
            Dates::No => return Scalar::Text,
            Dates::Plain(scalar) => return scalar,
            Dates::InFormat(scalar, format) if *self.date_format.get_or_insert(format) == format => {
                return scalar;
            }
            Dates::InFormat(..) => "they are not written like those of an earlier column",
            Dates::InDoubt => "none shows whether the day or the month comes first",
        };
        self.warnings.push(format!(
            "`{}` has dates, and is left as text, because {doubt}. To read them, make it a date and set the source's date_format.",
            profile.name
        ));
        Scalar::Text
    }

    fn group(&mut self, name: &str, profile: &Profile) -> Option<Vec<String>> {
        if profile.members.has_overflowed {
            return self.leave_out(profile, "it has too many different keys");
        }
        let mut fields = Vec::new();
        for member in &profile.members.columns {
            let lines = match naming::member_name(&member.name) {
                Some(name) => self.field(&name, member, false),
                None => self.leave_out(member, "no name can be made of it"),
            };
            fields.extend(lines.into_iter().flatten());
        }
        if fields.is_empty() {
            return self.leave_out(profile, "it has no members");
        }
        let mut body = vec!["type: group".into()];
        body.extend(profile.is_list.then(|| "list: true".into()));
        body.extend(section("fields:", fields));
        Some(section(&format!("{name}:"), body))
    }

    fn leave_out(&mut self, profile: &Profile, reason: &str) -> Option<Vec<String>> {
        self.warnings.push(format!("`{}` is left out, because {reason}.", profile.name));
        None
    }
}
