//! The functions `matches` and `regex.replace`, charged to the budget. Even a short pattern can take seconds
//! to compile or to search with.

use std::cell::RefCell;

use cel::ExecutionError;
use regex_automata::meta::Regex;
use regex_syntax::hir::{Hir, HirKind};

use super::budget::{MAX_STEPS, spend};

/// Each thread caches up to this many compiled patterns, in up to this much memory.
const MAX_KEPT: usize = 16;
const KEPT_BYTES: usize = 2 << 20;
/// To ignore case in a class such as `[\S]`, the library looks at each of its million characters.
const STEPS_TO_FOLD: u64 = 20_000;
/// A class such as `\pL` is a list of hundreds of ranges.
const STEPS_OF_AN_ESCAPE: u64 = 200;

struct Pattern {
    text: String,
    regex: Regex,
    /// How many states of the pattern a search may have to track at once. The work for each byte of text
    /// grows with this.
    positions: u64,
    /// The most bytes that a match can have.
    max_length: usize,
    /// The present evaluation has been charged for compiling it. Every evaluation is charged, cached or not,
    /// so that its cost does not depend on what ran before.
    is_paid: bool,
}

thread_local! {
    static COMPILED: RefCell<Vec<Pattern>> = RefCell::default();
}

pub(super) fn is_match(text: &str, pattern: &str) -> Result<bool, ExecutionError> {
    let found = with_pattern(pattern, text, |pattern| Ok(pattern.regex.is_match(text)));
    found.map_err(|cause| ExecutionError::function_error("matches", cause))
}

/// Replaces every match. In the replacement, `\0` to `\9` stand for the match and its groups, and `\\` for a
/// backslash.
pub(super) fn replace(text: &str, pattern: &str, replacement: &str) -> Result<String, String> {
    with_pattern(pattern, text, |Pattern { regex, positions, max_length, .. }| {
        let pieces = pieces_of(replacement, regex.captures_len())?;
        let (mut result, mut end) = (String::new(), 0);
        for captures in regex.captures_iter(text) {
            let Some(found) = captures.get_match() else { continue };
            result += &text[end..found.start()];
            end = found.end();
            // To be sure that a match is the longest, a search may have to look at all the rest of the text.
            let looked_ahead = (text.len() - end).min(*max_length) as u64;
            charge(1 + pieces.len() as u64 + positions.saturating_mul(looked_ahead) / 256, 0)?;
            for piece in &pieces {
                let added = match *piece {
                    Piece::Text(literal) => literal,
                    Piece::Group(group) => captures.get_group(group).map_or("", |span| &text[span.range()]),
                };
                charge(0, added.len() as u64)?;
                result += added;
            }
        }
        Ok(result + &text[end..])
    })
}

enum Piece<'r> {
    Text(&'r str),
    Group(usize),
}

fn pieces_of(replacement: &str, groups: usize) -> Result<Vec<Piece<'_>>, String> {
    let (mut pieces, mut rest) = (Vec::new(), replacement);
    while let Some((literal, escaped)) = rest.split_once('\\') {
        let piece = match escaped.bytes().next() {
            Some(b'\\') => Piece::Text("\\"),
            Some(digit @ b'0'..=b'9') => match usize::from(digit - b'0') {
                group if group < groups => Piece::Group(group),
                group => return Err(format!("the pattern has no group {group}")),
            },
            _ => return Err("in the replacement, a backslash needs a digit or a backslash after it".into()),
        };
        pieces.extend([Piece::Text(literal), piece]);
        rest = &escaped[1..];
    }
    pieces.push(Piece::Text(rest));
    Ok(pieces)
}

/// Charges for compiling the pattern and for one pass over the text, and then runs the search.
fn with_pattern<T>(
    pattern: &str,
    text: &str,
    search: impl FnOnce(&Pattern) -> Result<T, String>,
) -> Result<T, String> {
    COMPILED.with_borrow_mut(|compiled| {
        let index = compiled.iter().position(|known| known.text == pattern).unwrap_or(compiled.len());
        if !compiled.get(index).is_some_and(|known| known.is_paid) {
            charge(steps_to_parse(pattern), 0)?;
            compiled.extend((index == compiled.len()).then(|| compile(pattern)).transpose()?);
            charge(compiled[index].regex.memory_usage() as u64 / 64, 0)?;
            compiled[index].is_paid = true;
        }
        charge(compiled[index].positions.saturating_mul(text.len() as u64) / 32, 0)?;
        search(&compiled[index])
    })
}

fn charge(steps: u64, bytes: u64) -> Result<(), String> {
    spend(steps, bytes).map_err(|error| error.to_string())
}

pub(super) fn end_evaluation() {
    COMPILED.with_borrow_mut(|compiled| {
        compiled.iter_mut().for_each(|pattern| pattern.is_paid = false);
        let bytes: usize =
            compiled.iter().map(|pattern| pattern.regex.memory_usage() + pattern.text.len()).sum();
        if bytes > KEPT_BYTES || compiled.len() > MAX_KEPT {
            compiled.clear();
        }
    });
}

fn steps_to_parse(pattern: &str) -> u64 {
    let pairs = || pattern.chars().zip(pattern.chars().skip(1));
    let escapes =
        pairs().filter(|&(first, second)| first == '\\' && "pPwWsSdD".contains(second)).count() as u64;
    let ignores_case = pattern
        .split("(?")
        .skip(1)
        .any(|rest| rest.split([':', ')', '<']).next().is_some_and(|flags| flags.contains('i')));
    let wide_ranges =
        pairs().filter(|&pair| matches!(pair, ('-', '\\' | '\u{80}'..) | ('[' | ':', '^'))).count() as u64;
    let folded = if ignores_case { escapes + wide_ranges } else { 0 };
    pattern.len() as u64 * 10 + escapes * STEPS_OF_AN_ESCAPE + folded * STEPS_TO_FOLD
}

fn compile(pattern: &str) -> Result<Pattern, String> {
    let failed = |cause: &str| {
        // A failure is charged heavily, because it may have come after much work, and `||` lets an expression
        // ignore the error and try again.
        spend(MAX_STEPS / 4, 0).ok();
        format!("'{pattern}' is {cause}")
    };
    let tree = regex_syntax::parse(pattern).map_err(|_| failed("not a valid regex"))?;
    let regex = Regex::builder()
        .build_from_hir(&tree)
        .map_err(|_| failed("too large a regex. Repeat less, or write [a-zA-Z0-9_] for \\w"))?;
    let max_length = tree.properties().maximum_len().unwrap_or(usize::MAX);
    Ok(Pattern { text: pattern.into(), regex, positions: positions_in(&tree), max_length, is_paid: false })
}

fn positions_in(tree: &Hir) -> u64 {
    let within = tree.kind().subs().iter().map(positions_in).fold(0, u64::saturating_add);
    match tree.kind() {
        HirKind::Literal(bytes) => bytes.0.len() as u64,
        HirKind::Repetition(times) => within.saturating_mul(times.max.unwrap_or(times.min).max(1).into()),
        _ => within.max(1),
    }
}
