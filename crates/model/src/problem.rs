//! What is wrong with a model file, and where.

use std::{fmt, ops::Range};

use annotate_snippets::{AnnotationKind, Level, Renderer, Snippet};
use serde::Serialize;

use crate::passwords::model_without_passwords;

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct ModelProblem {
    /// Counted from one.
    pub line: usize,
    /// In characters, counted from one.
    pub column: usize,
    /// Such as `domains.people.match[0]`. It is empty for a problem with the file as a whole.
    pub path: String,
    pub message: String,
    pub remedy: String,
    #[serde(skip)]
    pub(crate) bytes: Option<Range<usize>>,
}

impl ModelProblem {
    pub fn headline(&self) -> String {
        if self.path.is_empty() { self.message.clone() } else { format!("{}: {}", self.path, self.message) }
    }

    fn render(&self, file_name: &str, text: &str) -> String {
        let Some((start, marked)) =
            self.bytes.clone().and_then(|bytes| Some((bytes.start, text.get(bytes)?)))
        else {
            return format!("error: {file_name}: {self}");
        };
        let first_line = marked.lines().next().unwrap_or_default();
        let mark = AnnotationKind::Primary.span(start..start + first_line.len());
        let report = Level::ERROR
            .primary_title(self.headline())
            .element(Snippet::source(text).path(file_name).annotation(mark))
            .element(Level::HELP.message(&self.remedy));
        Renderer::plain().render(&[report])
    }
}

/// One text for each different warning. Twenty flows that draw the same one would otherwise bury the others.
pub(crate) fn without_repeats(warnings: &[ModelProblem]) -> Vec<String> {
    let mut alike: Vec<(&ModelProblem, Vec<&str>)> = Vec::new();
    for warning in warnings {
        let is_alike =
            |first: &ModelProblem| (&first.message, &first.remedy) == (&warning.message, &warning.remedy);
        match alike.iter_mut().find(|(first, _)| is_alike(first)) {
            Some((_, others)) => others.push(&warning.path),
            None => alike.push((warning, Vec::new())),
        }
    }
    let text = |(first, others): (&ModelProblem, Vec<&str>)| match others.is_empty() {
        true => first.to_string(),
        false => format!("{first} The same goes for {}.", others.join(", ")),
    };
    alike.into_iter().map(text).collect()
}

impl fmt::Display for ModelProblem {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "line {}, column {}: {}. {}", self.line, self.column, self.headline(), self.remedy)
    }
}

/// A location in the model file. It is kept for a problem that can only be found later, such as a field that
/// a publisher turns out not to have.
#[derive(Clone, Debug)]
pub struct FileLocation(pub(crate) ModelProblem);

impl FileLocation {
    pub fn problem(&self, message: impl Into<String>, remedy: impl Into<String>) -> ModelProblem {
        ModelProblem { message: message.into(), remedy: remedy.into(), ..self.0.clone() }
    }
}

/// Every problem of a model file, at least one, in the order of the file.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ModelErrors(pub(crate) Vec<ModelProblem>);

impl ModelErrors {
    /// Returns `None` if there are no problems.
    pub fn of(mut problems: Vec<ModelProblem>) -> Option<Self> {
        problems.sort_by_key(|problem| (problem.line, problem.column));
        (!problems.is_empty()).then_some(Self(problems))
    }

    pub fn problems(&self) -> &[ModelProblem] {
        &self.0
    }

    /// Shows each problem with the line of `text` that it is about, for a terminal.
    pub fn render(&self, file_name: &str, text: &str) -> String {
        let text = &model_without_passwords(without_byte_order_mark(text));
        self.0.iter().map(|problem| problem.render(file_name, text)).collect::<Vec<_>>().join("\n\n")
    }
}

impl fmt::Display for ModelErrors {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0.iter().map(ToString::to_string).collect::<Vec<_>>().join("\n"))
    }
}

impl std::error::Error for ModelErrors {}

pub(crate) fn without_byte_order_mark(text: &str) -> &str {
    text.strip_prefix('\u{feff}').unwrap_or(text)
}
