//! Makes comparisons and arithmetic that mix decimals and floats exact.

use datafusion::{
    arrow::datatypes::DataType,
    common::{DFSchema, Result, ScalarValue},
    logical_expr::{
        Between, BinaryExpr, Case, Expr, ExprSchemable, Operator, binary_expr,
        expr::InList,
        planner::{ExprPlanner, PlannerResult, RawBinaryExpr},
    },
    prelude::{cast, lit},
    sql::sqlparser::ast,
};

use crate::functions;

/// The functions that compare their arguments or return one of them, and so need them in one type.
const CHOOSING: [&str; 5] = ["coalesce", "nullif", "nvl", "greatest", "least"];

/// Plans binary operators between a decimal and a float. A float literal becomes an exact decimal,
/// as in `price * 1.1`. With any other float, the decimal is cast to a float. DataFusion would
/// instead round the float to 15 decimal places.
#[derive(Debug)]
pub struct MixedNumbers;

impl ExprPlanner for MixedNumbers {
    fn plan_binary_op(
        &self,
        mut both: RawBinaryExpr,
        schema: &DFSchema,
    ) -> Result<PlannerResult<RawBinaryExpr>> {
        // These operators take no numbers, and typing each level of a long chain of them would take
        // quadratic time.
        if matches!(
            both.op,
            ast::BinaryOperator::And | ast::BinaryOperator::Or | ast::BinaryOperator::StringConcat
        ) {
            return Ok(PlannerResult::Original(both));
        }
        let is_mixed = |a: &Expr, b: &Expr| {
            a.get_type(schema).is_ok_and(|ty| ty.is_floating())
                && b.get_type(schema).is_ok_and(|ty| ty.is_decimal())
        };
        let pair = match () {
            () if is_mixed(&both.right, &both.left) => Some((&mut both.right, &mut both.left)),
            () if is_mixed(&both.left, &both.right) => Some((&mut both.left, &mut both.right)),
            () => None,
        };
        if let Some((float, decimal)) = pair {
            match as_decimal(float) {
                Some(exact) => *float = exact,
                None => *decimal = cast(std::mem::take(decimal), DataType::Float64),
            }
        }
        Ok(PlannerResult::Original(both))
    }
}

/// Where operands must share a type, gives constants the type of the others: an exact decimal
/// beside decimals, and the nearest `f32` beside 32-bit floats. Returns whether `expr` changed.
pub fn type_constants(expr: &mut Expr, schema: &DFSchema) -> bool {
    let groups: Vec<Vec<&mut Expr>> = match expr {
        Expr::BinaryExpr(BinaryExpr { left, op, right })
            if op.supports_propagation() && op.negate().is_some() =>
        {
            vec![vec![left, right]]
        }
        Expr::InList(InList { expr, list, .. }) => {
            vec![list.iter_mut().chain([&mut **expr]).collect()]
        }
        Expr::Between(Between { expr, low, high, .. }) => vec![vec![expr, low, high]],
        Expr::ScalarFunction(call) if CHOOSING.contains(&call.name()) => {
            vec![call.args.iter_mut().collect()]
        }
        Expr::Case(Case { expr, when_then_expr, else_expr }) => {
            let (whens, thens): (Vec<_>, Vec<_>) =
                when_then_expr.iter_mut().map(|(when, then)| (&mut **when, &mut **then)).unzip();
            vec![
                whens.into_iter().chain(expr.as_deref_mut()).collect(),
                thens.into_iter().chain(else_expr.as_deref_mut()).collect(),
            ]
        }
        _ => return false,
    };
    groups
        .into_iter()
        .map(|group| type_group(group, schema))
        .filter(|&has_changed| has_changed)
        .count()
        > 0
}

fn type_group(group: Vec<&mut Expr>, schema: &DFSchema) -> bool {
    let types: Vec<_> = group.iter().filter_map(|value| value.get_type(schema).ok()).collect();
    let mut has_changed = false;
    let (has_decimal, has_single) =
        (types.iter().any(DataType::is_decimal), types.contains(&DataType::Float32));
    for value in group.into_iter().filter(|_| has_decimal || has_single) {
        let typed = match functions::constant_of(value) {
            Some(ScalarValue::Utf8(Some(text))) if has_decimal => decimal_of(&text).map(lit),
            Some(ScalarValue::Float64(Some(number))) if !has_decimal => {
                Some(number as f32).filter(|single| single.is_finite()).map(lit)
            }
            _ if has_decimal && value.get_type(schema).is_ok_and(|ty| ty.is_floating()) => {
                as_decimal(value)
            }
            _ => None,
        };
        if let Some(typed) = typed {
            (*value, has_changed) = (typed, true);
        }
    }
    has_changed
}

/// Rewrites a constant, or a sum, difference or product of constants, with decimals in place of its
/// floats.
fn as_decimal(constant: &Expr) -> Option<Expr> {
    match constant {
        Expr::BinaryExpr(BinaryExpr {
            left,
            op: op @ (Operator::Plus | Operator::Minus | Operator::Multiply),
            right,
        }) => Some(binary_expr(as_decimal(left)?, *op, as_decimal(right)?)),
        _ => match functions::constant_of(constant)? {
            whole if whole.data_type().is_integer() => Some(lit(whole)),
            ScalarValue::Float64(Some(number)) => decimal_of(&number.to_string()).map(lit),
            _ => None,
        },
    }
}

/// Parses `text` as a decimal, if it has few enough digits to leave precision for arithmetic.
fn decimal_of(text: &str) -> Option<ScalarValue> {
    const MAX_DIGITS: usize = 24;
    let (whole, fraction) = text.split_once('.').unwrap_or((text, ""));
    let digits = whole.trim_start_matches('-').len() + fraction.len();
    let scaled = format!("{whole}{fraction}").parse().ok().filter(|_| digits <= MAX_DIGITS)?;
    Some(ScalarValue::Decimal128(Some(scaled), digits as u8, fraction.len() as i8))
}
