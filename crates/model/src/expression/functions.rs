//! The functions that Crosstie adds to CEL's own. Where CEL's extension libraries have the same function, it has
//! their name and meaning here.
//!
//! Each gives null for null, so that an empty field stays empty without a test for it.

use base64::{
    Engine, alphabet,
    engine::{DecodePaddingMode, GeneralPurpose, GeneralPurposeConfig},
    prelude::{BASE64_STANDARD, BASE64_URL_SAFE},
};
use cel::{
    DeclarationError, Env, ExecutionError, Value as Cel,
    common::{
        ast::{CallExpr, Expr, LiteralValue},
        types::DYN_TYPE,
        value::CowVal,
    },
};

use super::{
    formula, pattern,
    rewrite::{CallResult, answer, node},
    times,
};

/// A user's expression cannot call this itself, because a name in CEL cannot start with `@`.
pub(super) const ADDED: &str = "@added";

struct Function {
    name: &'static str,
    parameters: &'static [&'static str],
    /// It is given one value for each parameter, of which the first is not null.
    call: fn(&[Cel]) -> Result<Cel, String>,
}

const FUNCTIONS: &[Function] = &[
    Function {
        name: "regex.replace",
        parameters: &["text", "pattern", "replacement"],
        call: |given| Ok(pattern::replace(text(&given[0])?, text(&given[1])?, text(&given[2])?)?.into()),
    },
    Function {
        name: "base64.encode",
        parameters: &["text"],
        call: |given| Ok(BASE64_STANDARD.encode(bytes(&given[0])?).into()),
    },
    Function {
        name: "base64.encodeUrl",
        parameters: &["text"],
        call: |given| Ok(BASE64_URL_SAFE.encode(bytes(&given[0])?).into()),
    },
    Function { name: "base64.decode", parameters: &["text"], call: |given| decode_base64(&given[0]) },
    Function { name: "base64.decodeUrl", parameters: &["text"], call: |given| decode_base64(&given[0]) },
    Function {
        name: "json.encode",
        parameters: &["value"],
        call: |given| {
            Ok(formula::to_json(&given[0]).ok_or("JSON cannot hold this value")?.to_string().into())
        },
    },
    Function {
        name: "json.decode",
        parameters: &["text"],
        call: |given| {
            let parsed = serde_json::from_slice(bytes(&given[0])?);
            parsed.map(|json| formula::to_cel(&json)).map_err(|error| format!("this is not JSON: {error}"))
        },
    },
    Function {
        name: "time.fromEpoch",
        parameters: &["count", "unit"],
        call: |given| times::from_epoch(&given[0], text(&given[1])?),
    },
    Function {
        name: "time.toEpoch",
        parameters: &["time", "unit"],
        call: |given| times::to_epoch(&given[0], text(&given[1])?),
    },
    Function { name: "time.fromParts", parameters: &["parts"], call: |given| times::from_parts(&given[0]) },
    Function { name: "time.latest", parameters: &["times"], call: |given| times::latest(&given[0]) },
];

pub(super) fn declare(env: &mut Env) -> Result<(), DeclarationError> {
    (2..=4).try_for_each(|count: usize| {
        let any = (0..count).map(|_| DYN_TYPE).collect();
        env.add_overload(ADDED, &count.to_string(), any, |given| evaluate(&given))
    })
}

/// The parser takes `base64.encode(a)` for a method of a variable `base64`. This turns it into
/// `@added("base64.encode", a)`, and leaves any other call alone. The error says how to call the function.
pub(super) fn resolve(call: &mut CallExpr) -> Result<(), String> {
    let Some(Expr::Ident(namespace)) = call.target.as_ref().map(|target| &target.expr) else { return Ok(()) };
    let name = format!("{namespace}.{}", call.func_name);
    let Some(function) = FUNCTIONS.iter().find(|function| function.name == name) else { return Ok(()) };
    if call.args.len() == function.parameters.len() {
        (call.func_name, call.target) = (ADDED.into(), None);
        call.args.insert(0, node(Expr::Literal(LiteralValue::String(name.into()))));
    } else if call.func_name != "replace" || call.args.len() != 2 {
        // With two arguments, it is CEL's own `replace`, on a field that is called `regex`.
        return Err(format!("write {name}({})", function.parameters.join(", ")));
    }
    Ok(())
}

fn evaluate<'b, 'v>(given: &[CowVal<'b, 'v>]) -> CallResult<'b, 'v> {
    let values = given.iter().map(|value| value.as_ref().try_into()).collect::<Result<Vec<Cel>, _>>()?;
    let function = FUNCTIONS.iter().find(|function| text(&values[0]) == Ok(function.name));
    // The check of an expression's names calls each function with nothing but nulls.
    let Some(function) = function.filter(|_| values[1] != Cel::Null) else { return answer(Cel::Null) };
    answer(
        (function.call)(&values[1..])
            .map_err(|cause| ExecutionError::function_error(function.name, cause))?,
    )
}

fn text(value: &Cel) -> Result<&str, String> {
    match value {
        Cel::String(text) => Ok(text),
        other => Err(format!("it needs text, and was given {}", other.type_of())),
    }
}

fn bytes(value: &Cel) -> Result<&[u8], String> {
    if let Cel::Bytes(bytes) = value { Ok(bytes) } else { text(value).map(str::as_bytes) }
}

/// Takes either alphabet, with or without padding and line breaks.
fn decode_base64(value: &Cel) -> Result<Cel, String> {
    const LENIENT: GeneralPurpose = GeneralPurpose::new(
        &alphabet::STANDARD,
        GeneralPurposeConfig::new().with_decode_padding_mode(DecodePaddingMode::Indifferent),
    );
    let standard = text(value)?.replace(['\r', '\n'], "").replace('-', "+").replace('_', "/");
    LENIENT.decode(standard).map(Cel::from).map_err(|_| "this is not base64".into())
}
