//! Tells whether two names mean the same, and what a name says of its column.

pub(super) use crate::files::naming::{
    UniqueNames, domain_name, field_name, identifies_across_systems, words,
};

/// Each word, and the one that it is taken for.
const SYNONYMS: [(&str, &str); 22] = [
    ("mail", "email"),
    ("emailaddress", "email"),
    ("tel", "phone"),
    ("telephone", "phone"),
    ("phonenumber", "phone"),
    ("zip", "postcode"),
    ("zipcode", "postcode"),
    ("postalcode", "postcode"),
    ("surname", "lastname"),
    ("familyname", "lastname"),
    ("givenname", "firstname"),
    ("forename", "firstname"),
    ("fullname", "name"),
    ("qty", "quantity"),
    ("desc", "description"),
    ("descr", "description"),
    ("addr", "address"),
    ("no", "number"),
    ("nr", "number"),
    ("num", "number"),
    ("people", "person"),
    ("children", "child"),
];
const IDENTIFIER_WORDS: [&str; 13] = [
    "id",
    "key",
    "code",
    "sku",
    "no",
    "nr",
    "num",
    "number",
    "ref",
    "reference",
    "slug",
    "username",
    "login",
];
const SECRET_WORDS: [&str; 15] = [
    "password",
    "passwd",
    "pass",
    "pwd",
    "pw",
    "passphrase",
    "passcode",
    "passwordhash",
    "passhash",
    "pwhash",
    "secret",
    "token",
    "apikey",
    "privatekey",
    "credentials",
];
/// A whole number under such a name stands for a person or for another row.
const ROLE_WORDS: [&str; 8] =
    ["owner", "author", "creator", "assignee", "user", "parent", "manager", "supervisor"];

/// The name without regard to case, underscores or spaces.
pub(super) fn plain(name: &str) -> String {
    words(name).concat()
}

/// What the singular and the plural of a word have in common. It need not be a word itself.
pub(super) fn stem(word: &str) -> String {
    let word = synonym(word);
    if let Some(start) = word.strip_suffix("ies").or(word.strip_suffix("ie")) {
        return format!("{start}y");
    }
    let word = word.strip_suffix('s').unwrap_or(word);
    let is_hissed = |start: &&str| ["s", "x", "ch", "sh"].iter().any(|end| start.ends_with(end));
    word.strip_suffix('e').filter(is_hissed).unwrap_or(word).trim_end_matches('s').into()
}

/// The name with each word as its stem.
pub(super) fn stems(name: &str) -> Vec<String> {
    words(name).iter().map(|word| stem(word)).collect()
}

fn synonym(word: &str) -> &str {
    SYNONYMS.iter().find(|(other, _)| *other == word).map_or(word, |(_, usual)| usual)
}

/// What is left of a column's name without its table's name, abbreviations and plurals. In a table of
/// customers, `customer_name`, `FullName` and `name` all give the same.
pub(super) fn gist(column: &str, table: &str) -> String {
    let (mut own, table) = (words(column), stems(table));
    let repeats_table = |word: &String| table.contains(&stem(word)) || stem(word) == table.concat();
    let repeated = own.iter().take_while(|word| repeats_table(word) || *word == "is").count();
    own.drain(..repeated.min(own.len().saturating_sub(1)));
    // `created_at`, `created_on` and `created` are the same.
    if own.len() > 1 && own.last().is_some_and(|last| ["at", "on"].contains(&last.as_str())) {
        own.pop();
    }
    // `e_mail` is one word, whose second half must not be spelt out again.
    stem(&own.iter().map(|word| if word == "mail" { word } else { synonym(word) }).collect::<String>())
}

/// What a name such as `billing_address_id` says that it refers to, as stems.
pub(super) fn referred_to(column: &str) -> Option<Vec<String>> {
    let mut own = words(column);
    let last = own.pop()?;
    // `customerid` is often written as one word.
    own.extend(Some(last.strip_suffix("id")?.to_owned()).filter(|start| !start.is_empty()));
    (!own.is_empty()).then(|| own.iter().map(|word| stem(word)).collect())
}

/// Whether a whole number under this name is likely to be the ID of some row, as in `created_by`.
pub(super) fn suggests_reference(column: &str) -> bool {
    match &Vec::from_iter(words(column).iter().map(String::as_str))[..] {
        [_, .., "id" | "by" | "fk"]
        | ["id" | "fk", _, ..]
        | [.., "assigned" | "reports" | "belongs", "to"] => true,
        [.., last] => {
            ROLE_WORDS.contains(last)
                || last.strip_suffix("id").is_some_and(|start| ROLE_WORDS.contains(&start))
        }
        [] => false,
    }
}

/// Whether the column holds what a thing is called.
pub(super) fn is_name(column: &str) -> bool {
    let name = plain(column);
    name.ends_with("name") || name == "title"
}

/// Whether the name is of a column that sorts rows into a few classes, for which each system has its own codes.
pub(super) fn is_classification(column: &str) -> bool {
    const WORDS: [&str; 10] =
        ["status", "state", "stage", "type", "kind", "class", "tier", "level", "priority", "gender"];
    words(column).last().is_some_and(|last| WORDS.contains(&last.as_str()))
}

/// Whether the name is of a code or a number by which people know one thing.
pub(super) fn is_identifier(column: &str) -> bool {
    let own = words(column);
    let is_shared =
        |word: &String| ["zip", "postal", "post", "phone", "tel", "house"].contains(&word.as_str());
    own.last().is_some_and(|last| IDENTIFIER_WORDS.contains(&last.as_str())) && !own.iter().any(is_shared)
}

pub(super) fn is_secret(column: &str) -> bool {
    words(column).iter().chain([&plain(column)]).any(|word| SECRET_WORDS.contains(&word.as_str()))
}

/// Whether a time under this name tells when the row was written, which differs between two copies.
pub(super) fn is_stamp(column: &str) -> bool {
    let name = plain(column);
    ["creat", "updat", "modif", "insert", "changed"].iter().any(|part| name.contains(part))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_plural_has_the_stem_of_its_singular() {
        let pairs = "address addresses status statuses category categories movie movies warehouse warehouses \
                     box boxes batch batches cache caches menu menus person people invoice invoices";
        for pair in Vec::from_iter(pairs.split_whitespace()).chunks(2) {
            assert_eq!(stem(pair[0]), stem(pair[1]));
        }
        assert_ne!(stem("plan"), stem("plane"));
    }

    #[test]
    fn a_column_may_repeat_its_table_or_be_abbreviated() {
        for (one, other) in [("CustomerName", "full_name"), ("e_mail", "mail"), ("is_active", "Active")] {
            assert_eq!(gist(one, "customers"), gist(other, "client"));
        }
        assert_ne!(gist("billing_city", "customers"), gist("city", "customers"));
    }
}
