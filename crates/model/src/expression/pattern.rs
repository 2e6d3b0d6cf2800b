//! CEL's `matches` function, charged to the budget. Even a short pattern can take seconds to compile or to
//! search with.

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
    /// The present evaluation has been charged for compiling it. Every evaluation is charged, cached or not,
    /// so that its cost does not depend on what ran before.
    is_paid: bool,
}

thread_local! {
    static COMPILED: RefCell<Vec<Pattern>> = RefCell::default();
}

pub(super) fn is_match(text: &str, pattern: &str) -> Result<bool, ExecutionError> {
    COMPILED.with_borrow_mut(|compiled| {
        let index = compiled.iter().position(|known| known.text == pattern).unwrap_or(compiled.len());
        if !compiled.get(index).is_some_and(|known| known.is_paid) {
            spend(steps_to_parse(pattern), 0)?;
            compiled.extend((index == compiled.len()).then(|| compile(pattern)).transpose()?);
            spend(compiled[index].regex.memory_usage() as u64 / 64, 0)?;
            compiled[index].is_paid = true;
        }
        let Pattern { regex, positions, .. } = &compiled[index];
        spend(positions.saturating_mul(text.len() as u64) / 32, 0).map(|()| regex.is_match(text))
    })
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

fn compile(pattern: &str) -> Result<Pattern, ExecutionError> {
    let failed = |cause: &str| {
        // A failure is charged heavily, because it may have come after much work, and `||` lets an expression
        // ignore the error and try again.
        spend(MAX_STEPS / 4, 0).ok();
        ExecutionError::function_error("matches", format!("'{pattern}' is {cause}"))
    };
    let tree = regex_syntax::parse(pattern).map_err(|_| failed("not a valid regex"))?;
    let regex = Regex::builder()
        .build_from_hir(&tree)
        .map_err(|_| failed("too large a regex. Repeat less, or write [a-zA-Z0-9_] for \\w"))?;
    Ok(Pattern { text: pattern.into(), regex, positions: positions_in(&tree), is_paid: false })
}

fn positions_in(tree: &Hir) -> u64 {
    let within = tree.kind().subs().iter().map(positions_in).fold(0, u64::saturating_add);
    match tree.kind() {
        HirKind::Literal(bytes) => bytes.0.len() as u64,
        HirKind::Repetition(times) => within.saturating_mul(times.max.unwrap_or(times.min).max(1).into()),
        _ => within.max(1),
    }
}
