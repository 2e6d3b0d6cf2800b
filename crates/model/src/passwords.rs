//! Keeps passwords out of messages that repeat what a person typed.

use std::sync::LazyLock;

use regex::{Captures, Regex};

/// Matches `password=secret` as libpq, JDBC and ODBC write it, and `user:secret@host` with or without a
/// scheme.
const IN_CONNECTION_STRING: &str = r#"(?xi)
      (?:password|passwd|pwd) \s* = \s* ('(?:\\.|[^'\\\n])*' | "[^"\n]*" | \{[^}\n]*\} | \S+)
    | [a-z] :/+ [^\s:/]* : ([^\n]+) @
    | \w : ([^\s/]\S*) @"#;

/// Matches `password: secret`, as YAML and JSON write it.
const IN_MODEL_FILE: &str =
    r#"(?i)(?:password|passwd|pwd)["']?[ \t]*:[ \t]*('[^'\n]*'|"[^"\n]*"|[^\s{\[][^\n,}]*)"#;

/// Replaces each byte of each password with `*`, so that offsets into the text stay valid.
pub fn without_passwords(text: &str) -> String {
    static PATTERN: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(IN_CONNECTION_STRING).expect("a valid pattern"));
    masked(&PATTERN, text)
}

/// Like `without_passwords`, for a model file, whose lines are quoted in errors.
pub(crate) fn model_without_passwords(text: &str) -> String {
    static PATTERN: LazyLock<Regex> = LazyLock::new(|| Regex::new(IN_MODEL_FILE).expect("a valid pattern"));
    masked(&PATTERN, &without_passwords(text))
}

fn masked(pattern: &Regex, text: &str) -> String {
    let mask = |found: &Captures| {
        let (whole, mut shown) = (found.get_match(), found[0].to_owned());
        // `${NAME}` is no secret. It only says where the password is kept.
        let is_variable = |secret: &str| secret.trim_start_matches(['"', '\'']).starts_with("${");
        for secret in found.iter().skip(1).flatten().filter(|secret| !is_variable(secret.as_str())) {
            let start = secret.start() - whole.start();
            shown.replace_range(start..start + secret.len(), &"*".repeat(secret.len()));
        }
        shown
    };
    pattern.replace_all(text, mask).into_owned()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_password_is_hidden_in_every_spelling() {
        for text in [
            "postgres://ada:hunter2@db/hub",
            "postgres:/ada:hunter2@db/hub",
            "postgres://ada:a/b@c hunter2@db/hub",
            "jdbc:postgresql://db/hub?user=ada&password=hunter2",
            "ada:hunter2@tcp(db)/hub",
            "host=db password=hunter2 user=ada",
            "host=db password = 'a \\' hunter2'",
            "Server=db;Pwd={a; hunter2};Uid=ada",
            "PGPASSWORD=hunter2",
        ] {
            let shown = without_passwords(text);
            assert!(!shown.contains("hunter2") && shown.len() == text.len(), "{shown}");
        }
        assert_eq!(model_without_passwords("{password: hunter 2, a: b}"), "{password: ********, a: b}");
    }

    #[test]
    fn other_text_is_left_alone() {
        for text in ["http://127.0.0.1:80/people", "email: ada@x", "postgres://ada:${SECRET}@db", "a=b.db"] {
            assert_eq!(without_passwords(text), text);
        }
    }
}
