//! Makes `docs/reference/model-keys.md`, the manual's page of every key of the model file.

use super::keys::{IfAbsent, Key, Section, Shape, sections};

/// The page, in Markdown.
pub fn key_reference() -> String {
    let sections = sections();
    let mut page = String::from(include_str!("key_reference.md"));
    for (section, path) in &sections {
        let about = [Some(section.about), section.short_form].into_iter().flatten().collect::<Vec<_>>();
        let manual = section.manual.iter().map(|page| format!("[{}](../{})", page.title, page.path));
        page += &format!("\n## {}\n\n{}\n\n", section.title, about.join(" "));
        page += &format!("- Location: {}\n", location(section, path, &sections));
        page += &format!("- Explained in: {}\n", manual.collect::<Vec<_>>().join(", "));
        page += &tables(section);
    }
    page
}

/// Its first path, and every key that leads to it if there are several.
fn location(section: &Section, path: &str, sections: &[(&Section, String)]) -> String {
    let leads_here = |key: &&Key| key.shape.section().is_some_and(|(inner, _)| inner.name == section.name);
    let uses = sections.iter().filter_map(|(parent, _)| {
        let keys: Vec<_> = parent.keys.iter().filter(leads_here).map(|key| key.name).collect();
        (!keys.is_empty()).then_some((*parent, keys))
    });
    let uses: Vec<_> = uses.collect();
    match &uses[..] {
        [] => "the top of the file".into(),
        [(parent, keys)] if keys.len() == 1 => format!("`{path}`, in {}", link(parent)),
        _ => {
            let uses = uses.iter().map(|(parent, keys)| format!("{} in {}", one_of(keys), link(parent)));
            format!("{}; for example `{path}`", uses.collect::<Vec<_>>().join("; "))
        }
    }
}

/// One table of the keys that always apply, and one for each scope.
fn tables(section: &Section) -> String {
    let mut scopes = vec![None];
    for key in section.keys {
        if !scopes.contains(&key.scope) {
            scopes.push(key.scope);
        }
    }
    let mut text = String::new();
    for scope in scopes {
        if let Some(scope) = scope {
            text += &format!("\nOnly for {}:\n", scope.phrase);
        }
        text += "\n| key | takes | default | meaning |\n| --- | --- | --- | --- |\n";
        text.extend(section.keys.iter().filter(|key| key.scope == scope).map(row));
    }
    text
}

fn row(key: &Key) -> String {
    let default = match key.if_absent {
        IfAbsent::Nothing => "",
        IfAbsent::Refused => "**required**",
        IfAbsent::Default(default) => default,
    };
    format!("| `{}` | {} | {default} | {} |\n", key.name, takes(key.shape), key.help)
}

fn takes(shape: Shape) -> String {
    match shape {
        Shape::Flag => "`true` or `false`".into(),
        Shape::Text => "text".into(),
        Shape::Setting => "a setting".into(),
        Shape::Secret => "a secret".into(),
        Shape::Duration => "a duration".into(),
        Shape::Expression => "an expression".into(),
        Shape::Path => "a path".into(),
        Shape::Count => "a whole number above 0".into(),
        Shape::Fraction => "a number above 0 and up to 1".into(),
        Shape::Scalar(phrase) | Shape::Any(phrase) => phrase.into(),
        Shape::Word(words) | Shape::WordInAnyCase(words) => one_of(&words()),
        Shape::WordMap(keys, values) => format!("a map from {}, to {}", one_of(&keys()), one_of(&values())),
        Shape::Section(section) => link(section),
        Shape::ListOf(Shape::ListOf(item)) => format!("a list of lists of {}", takes(**item)),
        Shape::ListOf(item) => format!("a list of {}", takes(*item)),
        Shape::MapOf(value) => format!("a map from each name to {}", takes(*value)),
    }
}

fn link(section: &Section) -> String {
    format!("[{}](#{})", section.title, section.title.to_lowercase().replace(' ', "-"))
}

fn one_of(words: &[&str]) -> String {
    match words {
        [others @ .., last] if !others.is_empty() => format!("`{}` or `{last}`", others.join("`, `")),
        _ => format!("`{}`", words.concat()),
    }
}
