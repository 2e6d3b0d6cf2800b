//! Writes a document that any parser reads back as the same text.

use super::{
    Element,
    characters::{is_allowed, placeholder},
};

impl Element {
    pub fn to_document(&self) -> String {
        let mut out = String::from("<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n");
        self.write(&mut out);
        out + "\n"
    }

    fn write(&self, out: &mut String) {
        out.extend(["<", &self.name]);
        for (name, value) in &self.attributes {
            out.extend([" ", name, "=\""]);
            escape(value, &['"', '\t', '\n'], out);
            out.push('"');
        }
        if self.content.is_empty() && self.children.is_empty() {
            return out.push_str("/>");
        }
        out.push('>');
        escape(&self.content, &[], out);
        self.children.iter().for_each(|child| child.write(out));
        out.extend(["</", &self.name, ">"]);
    }
}

/// A parser turns a bare carriage return into a line feed, and a tab or line feed in an attribute into a
/// space. Those are written as character references so that they survive.
fn escape(text: &str, also: &[char], out: &mut String) {
    for c in text.chars() {
        match c {
            '&' => out.push_str("&amp;"),
            '<' => out.push_str("&lt;"),
            '>' => out.push_str("&gt;"),
            _ if c == '\r' || also.contains(&c) => out.push_str(&format!("&#{};", u32::from(c))),
            _ if is_allowed(c) => out.push(c),
            _ => out.push_str(&placeholder(c)),
        }
    }
}
