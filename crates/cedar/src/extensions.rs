//! The extension functions of evaluation, which differ from Cedar's in two ways.
//!
//! - A decimal has unlimited range and precision, so that a claim or an argument keeps its exact
//!   value. A literal still has Cedar's syntax and range.
//! - `like` is a function that takes linear time and does not copy its operand.

#![expect(clippy::result_large_err, reason = "Cedar defines the error type of a function")]

use std::cmp::Ordering;
use std::sync::{Arc, LazyLock};

use cedar_policy_core::ast::{
    CallStyle, Expr, Extension, ExtensionFunction, ExtensionOutputValue, ExtensionValue, Literal,
    Name, Pattern, PatternElem, RepresentableExtensionValue, RestrictedExpr, Value, ValueKind,
};
use cedar_policy_core::entities::SchemaType;
use cedar_policy_core::evaluator::EvaluationError;
use cedar_policy_core::extensions::{Extensions, datetime, ipaddr};

use crate::number::Number;

static DECIMAL_NAME: LazyLock<Name> = LazyLock::new(|| parse_name("decimal"));
/// Cedar's parser rejects a call of this name, so only [`build_like_call`] can produce such a call.
static LIKE_NAME: LazyLock<Name> = LazyLock::new(|| parse_name("matchesSegments"));

#[expect(clippy::expect_used, reason = "the function names are distinct constants")]
pub(crate) static EXTENSIONS: LazyLock<Extensions<'static>> = LazyLock::new(|| {
    static DEFINITIONS: LazyLock<[Extension; 4]> = LazyLock::new(|| {
        [ipaddr::extension(), datetime::extension(), define_decimal(), define_like()]
    });
    Extensions::specific_extensions(&*DEFINITIONS).expect("no function is defined twice")
});

type FunctionResult = Result<ExtensionOutputValue, EvaluationError>;

#[derive(Clone, Debug, Eq, Ord, PartialEq, PartialOrd)]
struct ExactDecimal(Number);

impl ExtensionValue for ExactDecimal {
    fn typename(&self) -> Name {
        DECIMAL_NAME.clone()
    }

    fn supports_operator_overloading(&self) -> bool {
        false
    }

    fn canonical_repr(&self) -> (Name, Vec<RestrictedExpr>) {
        (self.typename(), vec![RestrictedExpr::val(self.0.to_string())])
    }
}

/// Builds the decimal for `literal`, a valid JSON number or Cedar decimal.
pub(crate) fn build_decimal(literal: &str) -> Value {
    let decimal = Arc::new(ExactDecimal(Number::parse(literal)));
    let operands = vec![RestrictedExpr::val(literal)];
    let value = RepresentableExtensionValue::new(decimal, DECIMAL_NAME.clone(), operands);
    Value { value: ValueKind::ExtensionValue(Arc::new(value)), loc: None }
}

/// Builds the equivalent of `text like pattern`. The operands of the call are `text` and the literal
/// segments between the wildcards.
pub(crate) fn build_like_call(text: Expr, pattern: &Pattern) -> Expr {
    let mut operands = vec![text];
    for segment in pattern.get_elems().split(|element| *element == PatternElem::Wildcard) {
        let characters = segment.iter().filter_map(|element| match element {
            PatternElem::Char(character) => Some(character),
            PatternElem::Wildcard => None,
        });
        operands.push(Expr::val(characters.collect::<String>()));
    }
    Expr::call_extension_fn(LIKE_NAME.clone(), operands)
}

fn define_decimal() -> Extension {
    let decimal_type = || SchemaType::Extension { name: DECIMAL_NAME.clone() };
    let constructor = ExtensionFunction::unary(
        DECIMAL_NAME.clone(),
        CallStyle::FunctionStyle,
        Box::new(|operand| {
            validate_operands(&DECIMAL_NAME, std::slice::from_ref(operand))?;
            Ok(build_decimal(as_string(operand).unwrap_or_default()).into())
        }),
        decimal_type(),
        SchemaType::String,
    );
    let define_comparison = |name, is_accepted: fn(Ordering) -> bool| {
        let name = parse_name(name);
        ExtensionFunction::binary(
            name.clone(),
            CallStyle::MethodStyle,
            Box::new(move |left, right| {
                let ordering = expect_decimal(&name, left)?.cmp(&expect_decimal(&name, right)?);
                Ok(Value::from(is_accepted(ordering)).into())
            }),
            SchemaType::Bool,
            (decimal_type(), decimal_type()),
        )
    };
    let functions = [
        constructor,
        define_comparison("lessThan", Ordering::is_lt),
        define_comparison("lessThanOrEqual", Ordering::is_le),
        define_comparison("greaterThan", Ordering::is_gt),
        define_comparison("greaterThanOrEqual", Ordering::is_ge),
    ];
    Extension::new(DECIMAL_NAME.clone(), functions, [])
}

fn define_like() -> Extension {
    let function = ExtensionFunction::variadic(
        LIKE_NAME.clone(),
        CallStyle::FunctionStyle,
        Box::new(evaluate_like),
        SchemaType::Bool,
        (SchemaType::String, SchemaType::String),
    );
    Extension::new(LIKE_NAME.clone(), [function], [])
}

fn evaluate_like(text: &Value, segments: &[Value]) -> FunctionResult {
    if as_string(text).is_none() {
        // The constructor fails with the same type error as `like`: it expects a string.
        validate_operands(&DECIMAL_NAME, std::slice::from_ref(text))?;
    }
    let segments = segments.iter().filter_map(as_string);
    let is_match = as_string(text).and_then(|text| match_segments(text, segments)).is_some();
    Ok(Value::from(is_match).into())
}

/// Returns `Some` if `text` consists of `segments`, in order, with any text between them.
fn match_segments<'a>(
    text: &str,
    mut segments: impl DoubleEndedIterator<Item = &'a str>,
) -> Option<()> {
    let rest = text.strip_prefix(segments.next()?)?;
    let Some(suffix) = segments.next_back() else { return rest.is_empty().then_some(()) };
    let rest = rest.strip_suffix(suffix)?;
    segments.try_fold(rest, |rest, segment| Some(rest.split_once(segment)?.1)).map(drop)
}

/// Returns the number in `operand`, or the type error of Cedar's built-in method `method_name`.
fn expect_decimal<'a>(
    method_name: &Name,
    operand: &'a Value,
) -> Result<Option<&'a Number>, EvaluationError> {
    if let ValueKind::ExtensionValue(value) = operand.value_kind()
        && let Some(ExactDecimal(number)) = value.value().as_any().downcast_ref()
    {
        return Ok(Some(number));
    }
    validate_operands(method_name, &[operand.clone(), operand.clone()]).map(|()| None)
}

/// Calls Cedar's built-in function `name` to obtain its error, since the error constructors are
/// private. A method must not receive an [`ExactDecimal`], which it would fail to downcast.
fn validate_operands(name: &Name, operands: &[Value]) -> Result<(), EvaluationError> {
    Extensions::all_available().func(name)?.call(operands).map(drop)
}

fn as_string(value: &Value) -> Option<&str> {
    if let ValueKind::Lit(Literal::String(text)) = value.value_kind() { Some(text) } else { None }
}

#[expect(clippy::expect_used, reason = "every name is a constant identifier")]
fn parse_name(name: &'static str) -> Name {
    Name::parse_unqualified_name(name).expect("the name is an identifier")
}
