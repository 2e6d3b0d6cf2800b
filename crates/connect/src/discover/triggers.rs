//! Finds the columns and tables that triggers write to.
//!
//! A flow must not write those too. Say that a trigger lowers a product's stock for each new order line. A
//! flow that copied both the stock and the lines would lower it twice, and would then carry the wrong stock
//! back as an edit.
//!
//! This reads a trigger's words, and is no parser. What it misses is written like any other column.

use super::schema::{Origin, Schema, Table};

/// Marks the columns that triggers set as computed. Returns each table that a trigger inserts into, with the
/// name of the trigger's own table.
pub(super) fn trace(schema: &mut Schema) -> Vec<(usize, String)> {
    let (mut filled, mut computed) = (Vec::new(), Vec::new());
    for (own, table) in schema.tables.iter().enumerate().filter(|(_, table)| table.is_usable()) {
        for trigger in &table.triggers {
            let owned = tokens(&trigger.text);
            let tokens: Vec<_> = owned.iter().map(String::as_str).collect();
            computed.extend(set_in_own_row(table, &tokens).map(|column| (own, column)));
            for (at, &token) in tokens.iter().enumerate() {
                let is_insert =
                    token == "into" && tokens[at.saturating_sub(3)..at].iter().any(is_insert_word);
                let Some((other, rest)) =
                    table_at(schema, &tokens[at + 1..]).filter(|_| is_insert || token == "update")
                else {
                    continue;
                };
                if is_insert {
                    filled.extend((other != own).then(|| (other, table.name.clone())));
                } else {
                    let is_own = other == own;
                    let set = set_by_update(&schema.tables[other], rest, is_own.then_some(&tokens));
                    computed.extend(set.into_iter().map(|column| (other, column)));
                }
            }
        }
    }
    for (table, column) in computed {
        schema.tables[table].columns[column].origin = Origin::Computed("sets it by a trigger");
    }
    filled
}

fn is_insert_word(token: &&str) -> bool {
    ["insert", "replace"].contains(token)
}

/// Lower-case words and single signs, without comments, quotes around names, or the `:` of `:=`.
fn tokens(text: &str) -> Vec<String> {
    let (mut tokens, mut is_in_word) = (Vec::<String>::new(), false);
    let lines = text.lines().map(|line| line.split("--").next().unwrap_or_default());
    for character in lines.flat_map(|line| line.chars().chain([' '])) {
        let is_letter = character.is_alphanumeric() || character == '_';
        match tokens.last_mut() {
            Some(word) if is_letter && is_in_word => word.extend(character.to_lowercase()),
            _ if character.is_whitespace() || "\"`[]:'".contains(character) => {}
            _ => tokens.push(character.to_lowercase().collect()),
        }
        is_in_word = is_letter;
    }
    tokens
}

/// The table that these tokens start by naming, and the tokens after its name.
fn table_at<'t>(schema: &Schema, tokens: &'t [&'t str]) -> Option<(usize, &'t [&'t str])> {
    let (name, rest) = match tokens {
        [_, ".", name, rest @ ..] | [name, rest @ ..] => (name, rest),
        [] => return None,
    };
    Some((schema.tables.iter().position(|table| table.own_name().eq_ignore_ascii_case(name))?, rest))
}

/// The columns that are set by `NEW.name = …`, or by one of PostgreSQL's stock trigger functions.
fn set_in_own_row<'t>(table: &'t Table, tokens: &'t [&'t str]) -> impl Iterator<Item = usize> {
    let starts_statement = |token| [";", ",", "begin", "then", "else", "set"].contains(&token);
    (0..tokens.len()).filter_map(move |at| match tokens[at..] {
        [before, "new", ".", name, "=", ..] if starts_statement(before) => {
            table.column_named(name).filter(|&column| is_always_set(table, column, &tokens[at + 5..], tokens))
        }
        ["moddatetime" | "tsvector_update_trigger", "(", name, ..] => table.column_named(name),
        _ => None,
    })
}

/// The columns that an `UPDATE` sets. `trigger` is the whole trigger, if it updates its own table.
fn set_by_update(table: &Table, statement: &[&str], trigger: Option<&Vec<&str>>) -> Vec<usize> {
    let end = statement.iter().position(|token| *token == ";").unwrap_or(statement.len());
    let Some(start) = statement[..end].iter().take(3).position(|token| *token == "set") else {
        return Vec::new();
    };
    let assigned = |at: usize| match statement[at..end] {
        ["set" | ",", name, "=", ..] => table.column_named(name).filter(|&column| {
            trigger.is_none_or(|trigger| is_always_set(table, column, &statement[at + 3..end], trigger))
        }),
        _ => None,
    };
    (start..end).filter_map(assigned).collect()
}

/// Whether a trigger's value for a column of its own row replaces whatever a user wrote. One that only tidies
/// the user's value, or sets it now and then, leaves a column that users edit.
fn is_always_set(table: &Table, column: usize, value: &[&str], trigger: &[&str]) -> bool {
    let column = &table.columns[column];
    let is_it = |token: &str| column.name.eq_ignore_ascii_case(token);
    let value = value.split(|token| [";", "where"].contains(token)).next().unwrap_or_default();
    let is_counter = value.windows(3).any(|three| is_it(three[0]) && three[1..] == ["+", "1"]);
    let is_conditional = trigger.iter().any(|token| ["if", "when", "case"].contains(token));
    let is_tidied = value.iter().any(|token| is_it(token));
    is_counter
        || !is_tidied
            && (column.kind.is_temporal() || super::names::is_stamp(&column.name) || !is_conditional)
}
