//! Finds the columns and tables that triggers write to.
//!
//! A flow must not write those too. Say that a trigger lowers a product's stock for each new order line. A
//! flow that copied both the stock and the lines would lower it twice, and would then carry the wrong stock
//! back as an edit.
//!
//! This reads a trigger's words, and is no parser. What it misses is written like any other column.

use super::schema::{Origin, Schema, Table, Triggered};

/// What a trigger does to a column. `None` is for one that it computes, whatever users write.
type Effect = Option<Triggered>;

/// Marks the columns that triggers set. Returns each table that a trigger inserts into, with the
/// name of the trigger's own table.
pub(super) fn trace(schema: &mut Schema) -> Vec<(usize, String)> {
    let (mut filled, mut effects) = (Vec::new(), Vec::new());
    for (own, table) in schema.tables.iter().enumerate().filter(|(_, table)| table.is_usable()) {
        for trigger in &table.triggers {
            let owned = tokens(&trigger.text);
            let tokens: Vec<_> = owned.iter().map(String::as_str).collect();
            effects.extend(set_in_own_row(table, &tokens).map(|(column, effect)| (own, column, effect)));
            for (at, &token) in tokens.iter().enumerate() {
                let rest = &tokens[at + 1..];
                if token == "update" {
                    effects.extend(set_by_update(schema, rest, (own, &tokens)));
                } else if token == "into" && tokens[at.saturating_sub(3)..at].iter().any(is_insert_word) {
                    let other = table_at(schema, rest).filter(|other| *other != own);
                    filled.extend(other.map(|other| (other, table.name.clone())));
                }
            }
        }
    }
    for (table, column, effect) in effects {
        let table = &mut schema.tables[table];
        match effect {
            Some(how) => table.triggered.push((column, how)),
            None => table.columns[column].origin = Origin::Computed("sets it by a trigger"),
        }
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

/// The table that these tokens start by naming.
fn table_at(schema: &Schema, tokens: &[&str]) -> Option<usize> {
    let ([_, ".", name, ..] | [name, ..]) = tokens else { return None };
    schema.tables.iter().position(|table| table.own_name().eq_ignore_ascii_case(name))
}

/// The columns that are set by `NEW.name = …`, or by one of PostgreSQL's stock trigger functions.
fn set_in_own_row<'t>(table: &'t Table, tokens: &'t [&'t str]) -> impl Iterator<Item = (usize, Effect)> {
    let starts_statement = |token| [";", ",", "begin", "then", "else", "set"].contains(&token);
    (0..tokens.len()).filter_map(move |at| match tokens[at..] {
        [before, "new", ".", name, "=", ..] if starts_statement(before) => {
            let column = table.column_named(name)?;
            let is_always = is_always_set(table, column, &tokens[at + 5..], tokens);
            Some((column, (!is_always).then_some(Triggered::Sometimes)))
        }
        ["moddatetime" | "tsvector_update_trigger", "(", name, ..] => Some((table.column_named(name)?, None)),
        _ => None,
    })
}

/// The tables and columns that an `UPDATE` sets. `rest` follows that word in a trigger on the table `own`.
fn set_by_update(
    schema: &Schema,
    rest: &[&str],
    (own, trigger): (usize, &[&str]),
) -> Vec<(usize, usize, Effect)> {
    let statement = rest.split(|token| [";", "update"].contains(token)).next().unwrap_or_default();
    let Some(set) = statement.iter().position(|token| *token == "set") else { return Vec::new() };
    // The tables may come with `ONLY`, aliases and joins. `UPDATE ON` is the trigger's own event.
    let (head, body) = (&statement[..set], &statement[set + 1..]);
    if matches!(head, ["on" | "of", ..]) {
        return Vec::new();
    }
    let is_named = |at: &usize| {
        head.iter().enumerate().any(|(place, token)| {
            head.get(place + 1) != Some(&".") && schema.tables[*at].own_name().eq_ignore_ascii_case(token)
        })
    };
    let tables = Vec::from_iter((0..schema.tables.len()).filter(is_named));
    let clauses = split_outside_brackets(body, "where");
    let (condition, mut effects) = (clauses.get(1).copied().unwrap_or_default(), Vec::new());
    for assignment in split_outside_brackets(clauses[0], ",") {
        let Some(sign) = assignment.iter().position(|token| *token == "=") else { continue };
        let value = &assignment[sign + 1..];
        for (place, name) in assignment[..sign].iter().enumerate() {
            for &at in tables.iter().filter(|_| assignment[place + 1] != ".") {
                let table = &schema.tables[at];
                let Some(column) = table.column_named(name) else { continue };
                let is_time = table.columns[column].kind.is_temporal();
                let is_constant =
                    !is_time && value.iter().all(|token| token.starts_with(char::is_alphanumeric));
                let effect = match () {
                    () if is_constant && condition.contains(name) => Some(Triggered::Sometimes),
                    () if at == own => {
                        (!is_always_set(table, column, value, trigger)).then_some(Triggered::Sometimes)
                    }
                    () if is_time || value.contains(name) || value.contains(&"select") => None,
                    () => Some(Triggered::FromElsewhere),
                };
                effects.push((at, column, effect));
            }
        }
    }
    effects
}

fn split_outside_brackets<'t>(tokens: &'t [&'t str], separator: &str) -> Vec<&'t [&'t str]> {
    let mut depth = 0;
    let parts = tokens.split(|token| {
        depth += i32::from(*token == "(") - i32::from(*token == ")");
        depth == 0 && *token == separator
    });
    parts.collect()
}

/// Whether a trigger's value for a column of its own row replaces whatever a user wrote. One that only tidies
/// the user's value, or sets it now and then, leaves a column that users edit.
fn is_always_set(table: &Table, column: usize, value: &[&str], trigger: &[&str]) -> bool {
    let column = &table.columns[column];
    let is_it = |token: &str| column.name.eq_ignore_ascii_case(token);
    let value = value.split(|token| [";", "where"].contains(token)).next().unwrap_or_default();
    let is_counter = value.windows(3).any(|three| is_it(three[0]) && ["+", "-"].contains(&three[1]));
    let is_conditional = trigger.iter().any(|token| ["if", "when", "case"].contains(token));
    let is_tidied = value.iter().any(|token| is_it(token));
    is_counter
        || !is_tidied
            && (column.kind.is_temporal() || super::names::is_stamp(&column.name) || !is_conditional)
}
