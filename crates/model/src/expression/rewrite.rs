//! Rewrites an expression so that some of its calls go through our own functions before they reach the CEL
//! library.
//!
//! The library's operators and functions cannot be replaced, and some need correcting. Its arithmetic is in
//! binary floating point (see `number`), and three of its time functions depart from the CEL specification.

use std::sync::LazyLock;

use cel::{
    DeclarationError, Env, ExecutionError, IdedExpr, Value as Cel,
    common::{
        ast::{CallExpr, EntryExpr, Expr, LiteralValue, operators},
        types::{DYN_TYPE, LIST_TYPE},
        value::{CowVal, Val},
    },
};
use regex::Regex;

use super::{
    budget, context,
    number::{self, NumberMode},
};

// A user's expression cannot call these functions, because a name in CEL cannot start with `@`.
const TYPED_CALL: &str = "@typed_call";
const UNTYPED_CALL: &str = "@untyped_call";
const APPROXIMATE: &str = "@approximate";
const MILLISECONDS_PORTION: &str = "@milliseconds_portion";

/// A call through here takes about as long as this many of the library's own steps.
const STEPS_OF_A_CALL: u64 = 8;

pub(super) const ARITHMETIC: [&str; 5] =
    [operators::ADD, operators::SUBSTRACT, operators::MULTIPLY, operators::DIVIDE, operators::MODULO];
const COMPARISONS: [&str; 6] = [
    operators::EQUALS,
    operators::NOT_EQUALS,
    operators::LESS,
    operators::LESS_EQUALS,
    operators::GREATER,
    operators::GREATER_EQUALS,
];
const CONVERSIONS: [&str; 7] =
    ["double", "int", "uint", "string", "timestamp", "duration", operators::NEGATE];

pub(super) type CallResult<'b, 'v> = Result<CowVal<'b, 'v>, ExecutionError>;

pub(super) fn declare(env: &mut Env) -> Result<(), DeclarationError> {
    for arguments in [vec![DYN_TYPE, DYN_TYPE], vec![DYN_TYPE, DYN_TYPE, DYN_TYPE]] {
        let id = arguments.len().to_string();
        let same = arguments.iter().map(|kind| kind.to_owned()).collect();
        env.add_overload(TYPED_CALL, &id, same, |given| call(NumberMode::Typed, &given))?;
        env.add_overload(UNTYPED_CALL, &id, arguments, |given| call(NumberMode::Untyped, &given))?;
    }
    env.add_overload(APPROXIMATE, "list", vec![LIST_TYPE], |given| {
        answer(number::approximate(&given[0].as_ref().try_into()?))
    })?;
    env.add_overload(MILLISECONDS_PORTION, "any", vec![DYN_TYPE], |given| {
        match given[0].as_ref().try_into()? {
            Cel::Duration(length) => {
                answer(Cel::Duration(length - chrono::Duration::seconds(length.num_seconds())))
            }
            other => answer(other),
        }
    })
}

/// Returns the expression in the form in which it is evaluated. For example, `a * b` becomes
/// `@typed_call("_*_", a, b)`.
pub(super) fn rewritten(tree: &IdedExpr, mode: NumberMode) -> IdedExpr {
    let mut tree = tree.clone();
    rewrite(&mut tree, mode);
    budget::instrument(&mut tree);
    tree
}

fn rewrite(node: &mut IdedExpr, mode: NumberMode) {
    children(node).into_iter().for_each(|child| rewrite(child, mode));
    let Expr::Call(call) = &mut node.expr else { return };
    // A call with a list, a string or null among its arguments is not about numbers. `map` and `filter` also
    // append to their result with such a `+`, which must stay fast.
    let has_other_type = call.args.iter().any(|argument| {
        matches!(argument.expr, Expr::List(_) | Expr::Literal(LiteralValue::String(_) | LiteralValue::Null))
    });
    match (call.func_name.as_str(), &mut call.target, &mut call.args[..]) {
        ("format", Some(_), [values]) => wrap(APPROXIMATE, values),
        ("getMilliseconds", Some(target), []) => wrap(MILLISECONDS_PORTION, target),
        (name, None, [_, _]) if has_other_type && (name == operators::ADD || COMPARISONS.contains(&name)) => {
        }
        (name, None, [_, _]) if ARITHMETIC.contains(&name) || COMPARISONS.contains(&name) => {
            redirect(call, mode)
        }
        (name, None, [_]) if CONVERSIONS.contains(&name) => redirect(call, mode),
        _ => {}
    }
}

pub(super) fn children(node: &mut IdedExpr) -> Vec<&mut IdedExpr> {
    match &mut node.expr {
        Expr::Select(select) => vec![&mut select.operand],
        Expr::Call(call) => call.target.as_deref_mut().into_iter().chain(&mut call.args).collect(),
        Expr::List(list) => list.elements.iter_mut().collect(),
        Expr::Map(map) => (map.entries.iter_mut())
            .flat_map(|entry| match &mut entry.expr {
                EntryExpr::MapEntry(entry) => vec![&mut entry.key, &mut entry.value],
                EntryExpr::StructField(field) => vec![&mut field.value],
            })
            .collect(),
        Expr::Comprehension(each) => vec![
            &mut each.iter_range,
            &mut each.accu_init,
            &mut each.loop_cond,
            &mut each.loop_step,
            &mut each.result,
        ],
        Expr::Ident(_) | Expr::Literal(_) | Expr::Struct(_) | Expr::Unspecified => Vec::new(),
    }
}

pub(super) fn node(expr: Expr) -> IdedExpr {
    IdedExpr { id: 0, expr }
}

pub(super) fn wrap(function: &str, inner: &mut IdedExpr) {
    let args = vec![std::mem::replace(inner, node(Expr::Unspecified))];
    *inner = node(Expr::Call(CallExpr { func_name: function.into(), target: None, args }));
}

fn redirect(call: &mut CallExpr, mode: NumberMode) {
    let ours = if mode == NumberMode::Typed { TYPED_CALL } else { UNTYPED_CALL };
    let name = std::mem::replace(&mut call.func_name, ours.into());
    call.args.insert(0, node(Expr::Literal(LiteralValue::String(name.into()))));
}

pub(super) fn answer<'b, 'v>(value: Cel) -> CallResult<'b, 'v> {
    Box::<dyn Val>::try_from(value).map(CowVal::Owned)
}

/// Evaluates a redirected call. The first argument is the name of the original function.
fn call<'b, 'v>(mode: NumberMode, given: &[CowVal<'b, 'v>]) -> CallResult<'b, 'v> {
    budget::spend(STEPS_OF_A_CALL, 0)?;
    let arguments = &given[1..];
    let Cel::String(name) = given[0].as_ref().try_into()? else { unreachable!("`redirect` writes a name") };
    // A type, as in `type(age) == int`, cannot be converted to a value. It is no number, so null can stand in
    // for it here.
    let values: Vec<_> =
        arguments.iter().map(|value| value.as_ref().try_into().unwrap_or(Cel::Null)).collect();
    let ours = match (name.as_str(), &values[..]) {
        ("timestamp", [value]) => Some(timestamp(value, arguments)?),
        ("duration", [Cel::String(text)]) => check_duration(text).map(|()| None)?,
        (function, [value]) => number::convert(function, value),
        (operator, [left, right]) if ARITHMETIC.contains(&operator) => mode.calculate(operator, left, right),
        (operator, [left, right]) => number::compare(left, right).map(|order| {
            Cel::Bool(match operator {
                operators::EQUALS => order.is_eq(),
                operators::NOT_EQUALS => order.is_ne(),
                operators::LESS => order.is_lt(),
                operators::LESS_EQUALS => order.is_le(),
                operators::GREATER => order.is_gt(),
                _ => order.is_ge(),
            })
        }),
        _ => None,
    };
    answer(ours.map_or_else(|| call_library(&name, None, arguments), Ok)?)
}

pub(super) fn call_library(
    function: &str,
    target: Option<&CowVal>,
    arguments: &[CowVal],
) -> Result<Cel, ExecutionError> {
    let (mut context, mut args) = (context(), Vec::new());
    for (name, value) in ["a", "b", "c", "d"].into_iter().zip(target.into_iter().chain(arguments)) {
        context.add_variable_as_val(name, value.clone_as_boxed());
        args.push(node(Expr::Ident(name.into())));
    }
    let target = target.map(|_| Box::new(args.remove(0)));
    context.resolve(&node(Expr::Call(CallExpr { func_name: function.into(), target, args })))
}

/// The library keeps the offset that a time was written with, so that `getHours()` of 23:30-05:00 would be
/// 23. The specification says 4, the hour in UTC. Seconds may have a fraction, as `millis / 1000` has.
fn timestamp(value: &Cel, arguments: &[CowVal]) -> Result<Cel, ExecutionError> {
    if let Cel::Float(seconds) = number::approximate(value) {
        let at = chrono::DateTime::from_timestamp_micros((seconds * 1e6).round() as i64);
        let at = at.filter(|at| seconds.is_finite() && (1..=9999).contains(&chrono::Datelike::year(at)));
        let out_of_range = || ExecutionError::function_error("timestamp", "timestamp out of range");
        return at.map(|at| Cel::Timestamp(at.fixed_offset())).ok_or_else(out_of_range);
    }
    Ok(match call_library("timestamp", None, arguments)? {
        Cel::Timestamp(at) => Cel::Timestamp(at.to_utc().fixed_offset()),
        other => other,
    })
}

/// The library stops at the first thing that it cannot read, so that `1h30` would be one hour.
fn check_duration(text: &str) -> Result<(), ExecutionError> {
    static DURATION: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"^[-+]?(?:0|(?:(?:\d+\.?\d*|\.\d+)(?:h|ms|m|s|us|ns))+)$").expect("a valid pattern")
    });
    match DURATION.is_match(text) {
        true => Ok(()),
        false => Err(ExecutionError::function_error("duration", "write it like 1h30m or 2.5s")),
    }
}
