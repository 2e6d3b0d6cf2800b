//! Parses an expression, and checks every name in it before any record depends on it.

use std::{borrow::Cow, sync::LazyLock};

use cel::{
    ExecutionError, IdedExpr,
    common::ast::{CallExpr, Expr, LiteralValue},
    parser::PrattParser,
};
use regex::{Captures, Regex};

use super::{
    Expression, NumberMode, context, functions,
    rewrite::{children, rewritten},
    without_panic,
};
use crate::{Field, Text, names::shortened};

// The interpreter is recursive, so these limits keep it from overflowing the stack.
const MAX_BYTES: usize = 4096;
const MAX_DEPTH: u16 = 32;
const MAX_NESTED_LOOPS: usize = 3;

/// The prefix of a name that `escape_names` has rewritten in ASCII. It cannot clash with a field's name,
/// since none starts with `_`.
const ESCAPE: &str = "_hex_";

#[derive(Debug, PartialEq, Eq)]
pub(crate) enum CompileError {
    Syntax(String),
    UnknownVariable(String),
    UnknownMember { name: String, known: Vec<Text> },
    UnknownFunction(String),
}

impl Expression {
    pub(crate) fn compile(text: &str, fields: &[Field]) -> Result<Self, Vec<CompileError>> {
        let (tree, used) = compile(text, Some(fields))?;
        let named = |name: &String| fields.iter().find(|field| field.name.as_str() == name).cloned();
        let (program, variables) =
            (rewritten(&tree, NumberMode::Typed), used.iter().filter_map(named).collect());
        Ok(Self { text: text.into(), tree: tree.into(), program: program.into(), variables })
    }
}

/// Returns the syntax tree and the variables that it names. Without `fields`, any variable is allowed.
pub(super) fn compile(
    text: &str,
    fields: Option<&[Field]>,
) -> Result<(IdedExpr, Vec<String>), Vec<CompileError>> {
    let mut tree = parse(text).map_err(|reason| vec![CompileError::Syntax(reason)])?;
    let compares_types = text.contains("type(");
    let mut names = NameChecker {
        fields,
        compares_types,
        used: Vec::new(),
        loops: Vec::new(),
        compile_errors: Vec::new(),
    };
    names.check(&mut tree, 0);
    if names.compile_errors.is_empty() { Ok((tree, names.used)) } else { Err(names.compile_errors) }
}

fn parse(text: &str) -> Result<IdedExpr, String> {
    if text.len() > MAX_BYTES {
        return Err(format!("it is over {MAX_BYTES} bytes long"));
    }
    // The library's default parser is generated code that needs far more stack and time.
    let parsed =
        without_panic(|| PrattParser::new().max_recursion_depth(MAX_DEPTH).parse(&escape_names(text)));
    let reason = |errors: cel::ParseErrors| errors.errors.first().map(|error| shortened(&error.msg, 200));
    parsed
        .ok_or(None)
        .and_then(|parsed| parsed.map_err(reason))
        .map_err(|reason| reason.unwrap_or("it cannot be read".into()))
}

/// Rewrites names such as `größe` in ASCII, because CEL allows nothing else and a field's name may be in any
/// script. String literals are left as they are.
fn escape_names(text: &str) -> Cow<'_, str> {
    static TOKEN: LazyLock<Regex> = LazyLock::new(|| {
        let pattern = r#"(?xs) //[^\n]*
            | [bB]?[rR] (?: """.*?""" | '''.*?''' | "[^"]*" | '[^']*' )
            | """(?:\\.|[^\\])*?""" | '''(?:\\.|[^\\])*?''' | "(?:\\.|[^\\"])*" | '(?:\\.|[^\\'])*'
            | (?<name>\w+)"#;
        Regex::new(pattern).expect("a valid pattern")
    });
    TOKEN.replace_all(text, |token: &Captures| {
        match token.name("name").filter(|name| !name.as_str().is_ascii()) {
            Some(name) => {
                let codes: Vec<_> =
                    name.as_str().chars().map(|letter| format!("{:x}", u32::from(letter))).collect();
                format!("{ESCAPE}{}", codes.join("_"))
            }
            None => token[0].to_owned(),
        }
    })
}

fn unescape(name: &mut String) {
    let letter = |code| char::from_u32(u32::from_str_radix(code, 16).ok()?);
    if let Some(original) = name.strip_prefix(ESCAPE).and_then(|codes| codes.split('_').map(letter).collect())
    {
        *name = original;
    }
}

struct NameChecker<'f> {
    fields: Option<&'f [Field]>,
    /// The expression calls `type(...)`. Only then is a word such as `list` taken for one of CEL's types,
    /// rather than for a mistyped field.
    compares_types: bool,
    used: Vec<String>,
    /// The variables of each enclosing `all`, `exists`, `map` or `filter`.
    loops: Vec<Vec<String>>,
    compile_errors: Vec<CompileError>,
}

impl<'f> NameChecker<'f> {
    fn note(&mut self, error: CompileError) {
        if !self.compile_errors.contains(&error) {
            self.compile_errors.push(error);
        }
    }

    /// Checks a node and its children. Returns the field or member that the node stands for, if it is one.
    fn check(&mut self, node: &mut IdedExpr, depth: u16) -> Option<&'f Field> {
        if depth > MAX_DEPTH || self.loops.len() > MAX_NESTED_LOOPS {
            self.note(CompileError::Syntax("it is nested too deeply".into()));
            return None;
        }
        match &mut node.expr {
            Expr::Ident(name) => {
                unescape(name);
                return self.variable(name);
            }
            Expr::Select(select) => {
                unescape(&mut select.field);
                let group = self.check(&mut select.operand, depth + 1)?;
                return self.member(group, &select.field);
            }
            Expr::Comprehension(each) => {
                self.check(&mut each.iter_range, depth + 1);
                let bound = [&mut each.iter_var, &mut each.accu_var].into_iter().chain(&mut each.iter_var2);
                self.loops.push(
                    bound
                        .map(|name| {
                            unescape(name);
                            name.clone()
                        })
                        .collect(),
                );
                for part in [&mut each.accu_init, &mut each.loop_cond, &mut each.loop_step, &mut each.result]
                {
                    self.check(part, depth + 1);
                }
                self.loops.pop();
                return None;
            }
            Expr::Call(call) => {
                unescape(&mut call.func_name);
                if let Err(usage) = functions::resolve(call) {
                    self.note(CompileError::Syntax(usage));
                    return None;
                }
                if !is_function(call) {
                    self.note(CompileError::UnknownFunction(call.func_name.clone()));
                }
            }
            Expr::List(_) | Expr::Map(_) | Expr::Literal(_) => {}
            Expr::Struct(_) | Expr::Unspecified => {
                self.note(CompileError::Syntax("there are no message types to build".into()));
            }
        }
        for child in children(node) {
            self.check(child, depth + 1);
        }
        None
    }

    fn variable(&mut self, name: &str) -> Option<&'f Field> {
        if self.loops.iter().flatten().any(|bound| bound == name) {
            return None;
        }
        let field = self.fields.and_then(|fields| fields.iter().find(|field| field.name.as_str() == name));
        if field.is_none() && self.compares_types && is_declared(Expr::Ident(name.into())) {
            return None;
        }
        if field.is_none() && self.fields.is_some() {
            self.note(CompileError::UnknownVariable(name.into()));
        } else if self.used.iter().all(|used| used != name) {
            self.used.push(name.into());
        }
        field
    }

    fn member(&mut self, group: &'f Field, name: &str) -> Option<&'f Field> {
        let member = group.member(name);
        if group.list || group.members().is_empty() {
            let hint = if group.list {
                "is a list: use exists or all to look at its items"
            } else {
                "has no members"
            };
            self.note(CompileError::Syntax(format!("{} {hint}", group.name)));
        } else if member.is_none() {
            let known = group.members().iter().map(|member| member.name.clone()).collect();
            self.note(CompileError::UnknownMember { name: name.into(), known });
        }
        member
    }
}

/// Whether CEL has this function. The library cannot list its functions, so the call is tried with null
/// arguments.
fn is_function(call: &CallExpr) -> bool {
    let null = IdedExpr { id: 0, expr: Expr::Literal(LiteralValue::Null) };
    is_declared(Expr::Call(CallExpr {
        func_name: call.func_name.clone(),
        target: call.target.as_ref().map(|_| Box::new(null.clone())),
        args: vec![null; call.args.len()],
    }))
}

fn is_declared(expr: Expr) -> bool {
    let tried = without_panic(|| context().resolve(&IdedExpr { id: 0, expr }));
    !matches!(tried, Some(Err(ExecutionError::UndeclaredReference(_))))
}
