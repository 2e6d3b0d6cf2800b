//! Limits what one evaluation of an expression may cost.
//!
//! The CEL library has no budget of its own, so `instrument` adds calls that do the counting to each
//! expression. Every value that is read or made is charged by its size. A loop is charged before it starts,
//! and so is any function whose work can be far greater than its arguments. The count depends only on the
//! values, never on time, so an expression fails in the same way on every node.

use std::cell::Cell;

use cel::{
    DeclarationError, Env, ExecutionError, IdedExpr, Value as Cel,
    common::{
        ast::{CallExpr, Expr, LiteralValue, operators},
        types::{CelBytes, CelMap, CelString, DYN_TYPE},
        value::{CowVal, Val},
    },
};

use super::{
    functions::ADDED,
    pattern,
    rewrite::{CallResult, answer, call_library, children, node, wrap},
};

pub(super) const MAX_STEPS: u64 = 1_000_000;
pub(super) const MAX_BYTES: u64 = 32 << 20;
/// Once a search has spent this many steps over all its records, it answers with what it has found so far.
const STEPS_OF_A_SEARCH: u64 = 5_000_000;
const BYTES_A_STEP: u64 = MAX_BYTES / MAX_STEPS;

// A user's expression cannot call these functions, because a name in CEL cannot start with `@`.
const METER: &str = "@meter";
const LOOP: &str = "@loop";
const COSTLY: &str = "@costly";

#[derive(Clone, Copy, Default)]
struct Cost {
    steps: u64,
    bytes: u64,
}

// The library's functions are plain pointers that can carry no state, so the counts belong to the thread.
thread_local! {
    static SPENT: Cell<Cost> = Cell::default();
    static EVER_SPENT: Cell<u64> = Cell::default();
}

/// Tracks what expressions have cost this thread since a search began.
pub struct SearchBudget(u64);

impl SearchBudget {
    pub fn start() -> Self {
        Self(EVER_SPENT.get())
    }

    pub fn is_spent(&self) -> bool {
        EVER_SPENT.get().saturating_sub(self.0) > STEPS_OF_A_SEARCH
    }
}

/// Runs one evaluation. Returns `None` if it went over its budget, even if `||` or `exists` swallowed that
/// error.
pub(super) fn metered<T>(evaluate: impl FnOnce() -> T) -> Option<T> {
    SPENT.take();
    let result = evaluate();
    pattern::end_evaluation();
    let Cost { steps, bytes } = SPENT.get();
    EVER_SPENT.set(EVER_SPENT.get() + steps.min(MAX_STEPS) + bytes.min(MAX_BYTES) / BYTES_A_STEP);
    let is_within = spend(0, 0).is_ok();
    SPENT.take();
    is_within.then_some(result)
}

pub(super) fn spend(steps: u64, bytes: u64) -> Result<(), ExecutionError> {
    let before = SPENT.get();
    let spent = Cost { steps: before.steps.saturating_add(steps), bytes: before.bytes.saturating_add(bytes) };
    SPENT.set(spent);
    match spent.steps <= MAX_STEPS && spent.bytes <= MAX_BYTES {
        true => Ok(()),
        false => Err(ExecutionError::function_error(METER, "over budget")),
    }
}

fn text_in(value: &dyn Val) -> Option<&str> {
    value.downcast_ref::<CelString>().map(|text| text.inner())
}

fn pay_for(value: &dyn Val) -> Result<(), ExecutionError> {
    let bytes =
        text_in(value).map(str::len).or(value.downcast_ref::<CelBytes>().map(|bytes| bytes.inner().len()));
    spend(1, bytes.unwrap_or(0) as u64)?;
    if let Some(map) = value.downcast_ref::<CelMap>() {
        return map.iter().try_for_each(|(key, member)| pay_for(key.inner()).and(pay_for(member.as_ref())));
    }
    let mut items = value.as_iterable().map(|list| list.iter());
    while let Some(item) = items.as_mut().and_then(|items| items.next()) {
        pay_for(item)?;
    }
    Ok(())
}

fn size_of(value: &dyn Val) -> u64 {
    value.as_sizer().map_or(0, |sizer| sizer.size().inner().unsigned_abs())
}

pub(super) fn declare(env: &mut Env) -> Result<(), DeclarationError> {
    let any = |count| (0..count).map(|_| DYN_TYPE).collect();
    env.add_overload(METER, "any", any(1), |mut given| {
        pay_for(given[0].as_ref()).map(|()| given.swap_remove(0))
    })?;
    env.add_overload(LOOP, "any", any(2), |mut given| {
        let Cel::UInt(steps_a_turn) = given[1].as_ref().try_into()? else {
            unreachable!("`weave` writes a number")
        };
        spend(size_of(given[0].as_ref()).saturating_mul(steps_a_turn), 0).map(|()| given.swap_remove(0))
    })?;
    (2..=5).try_for_each(|count| {
        env.add_overload(COSTLY, &count.to_string(), any(count), |given| costly(&given))
    })
}

/// Charges for a costly function, and then calls it. The first argument is the function's name, and the
/// second is the value that it is called on.
fn costly<'b, 'v>(given: &[CowVal<'b, 'v>]) -> CallResult<'b, 'v> {
    let text = |index: usize| given.get(index).and_then(|value| text_in(value.as_ref())).unwrap_or_default();
    let length = |index| text(index).len() as u64;
    let found = || text(1).matches(text(2)).count() as u64;
    let are_two_texts = given.len() == 3 && given.iter().all(|value| text_in(value.as_ref()).is_some());
    match text(0) {
        "matches" if are_two_texts => return answer(Cel::Bool(pattern::is_match(text(1), text(2))?)),
        "replace" => spend(0, found().saturating_mul(length(3)))?,
        "split" => spend(found(), 0)?,
        "join" => spend(0, size_of(given[1].as_ref()).saturating_mul(length(2)))?,
        // For `indexOf` and the like, the library compares the whole needle at each position of the text.
        _ => spend(length(1).saturating_mul(length(2)) / 1024, 0)?,
    }
    answer(call_library(text(0), Some(&given[1]), &given[2..])?)
}

/// Adds the calls that charge the budget to an expression.
pub(super) fn instrument(tree: &mut IdedExpr) {
    if instrument_within(tree) {
        wrap(METER, tree);
    }
}

/// Instruments a node's children, and says whether the node's own value must be charged. In `item.lines[0]`
/// only the last step is, since the earlier steps copy nothing.
fn instrument_within(tree: &mut IdedExpr) -> bool {
    match &mut tree.expr {
        // Names that start with `@` are the accumulators of loops. They must stay unwrapped, or the library
        // would no longer see that a loop only appends to its list.
        Expr::Ident(name) => return !name.starts_with('@'),
        Expr::Select(select) => {
            instrument_within(&mut select.operand);
            return !select.test;
        }
        Expr::Call(call) if call.func_name == operators::INDEX && call.args.len() == 2 => {
            instrument_within(&mut call.args[0]);
            instrument(&mut call.args[1]);
            return true;
        }
        _ => children(tree).into_iter().for_each(instrument),
    }
    match &mut tree.expr {
        Expr::Comprehension(each) => {
            let steps = node(Expr::Literal(LiteralValue::UInt(steps_in(&mut each.loop_step).into())));
            wrap(LOOP, &mut each.iter_range);
            if let Expr::Call(call) = &mut each.iter_range.expr {
                call.args.push(steps);
            }
            false
        }
        Expr::Call(call) => {
            let is_function = call.func_name.starts_with(char::is_alphabetic) || call.func_name == ADDED;
            redirect_if_costly(call);
            is_function
        }
        _ => false,
    }
}

fn redirect_if_costly(call: &mut CallExpr) {
    let is_costly =
        ["replace", "split", "join", "matches", "indexOf", "lastIndexOf"].contains(&call.func_name.as_str());
    if is_costly && (1..=4).contains(&(call.args.len() + usize::from(call.target.is_some()))) {
        let name = std::mem::replace(&mut call.func_name, COSTLY.into());
        let name = node(Expr::Literal(LiteralValue::String(name.into())));
        call.args.splice(..0, [name].into_iter().chain(call.target.take().map(|target| *target)));
    }
}

fn steps_in(tree: &mut IdedExpr) -> u64 {
    let literal = match &tree.expr {
        Expr::Literal(LiteralValue::String(text)) => text.inner().len(),
        Expr::Literal(LiteralValue::Bytes(bytes)) => bytes.inner().len(),
        _ => 0,
    };
    1 + literal as u64 / BYTES_A_STEP + children(tree).into_iter().map(steps_in).sum::<u64>()
}
