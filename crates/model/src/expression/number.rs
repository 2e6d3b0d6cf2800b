//! Exact arithmetic for expressions. CEL's own is in binary floating point, where `19.99 * 100` is
//! 1998.9999999999998.
//!
//! A number passes through an expression as a CEL int or double wherever that prints as exactly the number:
//! the double that prints as 19.99 stands for 19.99. Any other number, such as a third, passes as a
//! [`Fraction`].

use std::sync::Arc;

use cel::{Value as Cel, common::ast::operators, objects::Opaque};
use num_bigint::BigInt;
use num_rational::BigRational;
use num_traits::{Signed, ToPrimitive, Zero};

use super::budget;
use crate::input::number::{MAX_DIGITS, canonical};

/// This is enough for the longest decimal that a field can hold. A larger result becomes a double, since each
/// further operation on it would be slower than the last.
const MAX_BITS: u64 = 4 * MAX_DIGITS as u64;

/// A number that no int or double represents exactly.
#[derive(Debug, PartialEq, Eq)]
struct Fraction(BigRational);

impl Opaque for Fraction {
    fn runtime_type_name(&self) -> &str {
        "number"
    }
}

/// How whole numbers behave.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum NumberMode {
    /// A domain's fields have types, so an integer is CEL's int and `7 / 2` is 3.
    Typed,
    /// A flow's item has no types. So 10 and 10.0 are the same number, `7 / 2` is 3.5, and so is `"7" / 2`.
    Untyped,
}

impl NumberMode {
    /// None if the text is no number.
    pub fn read(self, text: &str) -> Option<Cel> {
        match text.parse() {
            Ok(whole) if self == Self::Untyped => Some(Cel::Int(whole)),
            _ => parse(text).map(|number| self.value(number)),
        }
    }

    fn value(self, number: BigRational) -> Cel {
        if self == Self::Untyped
            && number.is_integer()
            && let Some(whole) = number.to_i64()
        {
            return Cel::Int(whole);
        }
        match number.to_f64() {
            Some(double) if parse(&double.to_string()).as_ref() == Some(&number) => Cel::Float(double),
            _ => Cel::Opaque(Arc::new(Fraction(number))),
        }
    }

    /// Returns `None` where CEL's own operator should answer: for anything but numbers, for two typed
    /// integers, and for a division by zero.
    pub fn calculate(self, operator: &str, left: &Cel, right: &Cel) -> Option<Cel> {
        let is_int = |value: &Cel| matches!(value, Cel::Int(_) | Cel::UInt(_));
        if self == Self::Typed && is_int(left) && is_int(right) {
            return None;
        }
        // `+` joins texts, so it never takes one for a number.
        let operand = |value: &Cel| match value {
            Cel::String(text) if self == Self::Untyped && operator != operators::ADD => parse_plain(text),
            other => exact(other),
        };
        let (left, right) = (operand(left)?, operand(right)?);
        let result = match operator {
            operators::ADD => left + right,
            operators::SUBSTRACT => left - right,
            operators::MULTIPLY => left * right,
            _ if right.is_zero() => return None,
            operators::DIVIDE => left / right,
            _ => left % right,
        };
        Some(match result.numer().bits().max(result.denom().bits()) {
            ..=MAX_BITS => self.value(result),
            _ => Cel::Float(result.to_f64()?),
        })
    }
}

fn parse(text: &str) -> Option<BigRational> {
    let plain = canonical(text, None).ok()?;
    let (whole, fraction) = plain.split_once('.').unwrap_or((&plain, ""));
    let scale = BigInt::from(10).pow(fraction.len() as u32);
    Some(BigRational::new([whole, fraction].concat().parse().ok()?, scale))
}

/// Parses only what CEL's `double()` would, so `1,000` is no number.
pub(super) fn parse_plain(text: &str) -> Option<BigRational> {
    text.trim().parse::<f64>().ok().and_then(|_| parse(text.trim()))
}

fn fraction(value: &Cel) -> Option<&BigRational> {
    let Cel::Opaque(opaque) = value else { return None };
    opaque.downcast_ref::<Fraction>().map(|fraction| &fraction.0)
}

/// Returns the exact value of a number, and charges the budget by the square of its length, as the work on it
/// grows. If that spends the budget, the next charge reports it.
pub(super) fn exact(value: &Cel) -> Option<BigRational> {
    let number = match value {
        Cel::Int(whole) => Some(BigInt::from(*whole).into()),
        Cel::UInt(whole) => Some(BigInt::from(*whole).into()),
        Cel::Float(double) => parse(&double.to_string()),
        other => fraction(other).cloned(),
    };
    number
        .inspect(|number| _ = budget::spend((number.numer().bits() + number.denom().bits()).pow(2) / 2048, 0))
}

/// A fraction's digits: all of them if they end, and otherwise those of the nearest double.
pub(super) fn digits(value: &Cel) -> Option<String> {
    let number = fraction(value)?;
    // A denominator made of twos and fives divides ten to the power of its length in bits.
    let places = number.denom().bits() as usize;
    let scaled = number.abs() * BigInt::from(10).pow(places as u32);
    if !scaled.is_integer() {
        return number.to_f64().map(|double| double.to_string());
    }
    let all = format!("{:0>width$}", scaled.to_integer().to_string(), width = places + 1);
    let (whole, decimals) = all.split_at(all.len() - places);
    let sign = if number.is_negative() { "-" } else { "" };
    Some(format!("{sign}{whole}.{}", decimals.trim_end_matches('0')).trim_end_matches('.').into())
}

/// Applies a conversion such as `int()`, or the minus sign. Returns `None` where the library gets it right by
/// itself.
pub(super) fn convert(function: &str, value: &Cel) -> Option<Cel> {
    match (function, value) {
        ("double", Cel::String(text)) => parse_plain(text).map(|number| NumberMode::Typed.value(number)),
        ("double", Cel::Int(_) | Cel::Opaque(_)) => {
            exact(value).map(|number| NumberMode::Typed.value(number))
        }
        ("int", _) => fraction(value)?.to_integer().to_i64().map(Cel::Int),
        ("uint", _) => fraction(value)?.to_integer().to_u64().map(Cel::UInt),
        ("string", _) => digits(value).map(Cel::from),
        (operators::NEGATE, _) => fraction(value).map(|number| NumberMode::Typed.value(-number)),
        _ => None,
    }
}

/// The value with the nearest double for each fraction, for a function that knows only CEL's own types.
pub(super) fn approximate(value: &Cel) -> Cel {
    match value {
        Cel::List(items) => items.iter().map(approximate).collect::<Vec<_>>().into(),
        other => fraction(other).and_then(ToPrimitive::to_f64).map_or_else(|| other.clone(), Cel::Float),
    }
}

/// Compares two numbers if at least one is a fraction, which the library cannot do.
pub(super) fn compare(left: &Cel, right: &Cel) -> Option<std::cmp::Ordering> {
    fraction(left).or(fraction(right))?;
    Some(exact(left)?.cmp(&exact(right)?))
}
