//! Parses a `Link` header, by RFC 8288.

pub(super) struct Link<'h> {
    pub target: &'h str,
    /// The values of `rel`, separated by spaces.
    relations: &'h str,
}

impl Link<'_> {
    pub fn has_relation(&self, name: &str) -> bool {
        self.relations.split_whitespace().any(|relation| relation.eq_ignore_ascii_case(name))
    }
}

/// Returns `None` if any part is malformed, since that part may be the one about the next page.
pub(super) fn parse(header: &str) -> Option<Vec<Link<'_>>> {
    let (mut links, mut rest) = (Vec::new(), header);
    loop {
        rest = rest.trim_start_matches([' ', '\t', ',']);
        if rest.is_empty() {
            return Some(links);
        }
        let (target, after) = rest.strip_prefix('<')?.split_once('>')?;
        let mut relations = None;
        rest = after.trim_start();
        while let Some(parameter) = rest.strip_prefix(';') {
            let (name, after) = token(parameter, &['=', ';', ',']);
            let (value, after) = after.strip_prefix('=').map_or(Some(("", after)), value_of)?;
            if name.eq_ignore_ascii_case("rel") {
                relations.get_or_insert(value.trim_matches('\''));
            }
            rest = after.trim_start();
        }
        links.push(Link { target: target.trim(), relations: relations? });
    }
}

fn token<'h>(text: &'h str, ends: &[char]) -> (&'h str, &'h str) {
    let (token, rest) = text.split_at(text.find(ends).unwrap_or(text.len()));
    (token.trim(), rest)
}

/// A quoted value, such as a title, may hold `,`, `;` and `<`.
fn value_of(text: &str) -> Option<(&str, &str)> {
    let Some(quoted) = text.trim_start().strip_prefix('"') else { return Some(token(text, &[';', ','])) };
    let mut is_escaped = false;
    let end = quoted.find(|character| {
        let closes = character == '"' && !is_escaped;
        is_escaped = character == '\\' && !is_escaped;
        closes
    })?;
    Some((&quoted[..end], &quoted[end + 1..]))
}
