//! How decimals and floats are compared and computed with.

use datafusion::{
    arrow::datatypes::DataType,
    common::{DFSchema, Result, ScalarValue},
    logical_expr::{
        BinaryExpr, Expr, ExprSchemable, Operator, binary_expr,
        planner::{ExprPlanner, PlannerResult, RawBinaryExpr},
    },
    prelude::{cast, lit},
    sql::sqlparser::ast,
};

use crate::functions;

/// Where a decimal meets a float, a literal becomes an exact decimal, as in `price * 1.1`. With any
/// other float the decimal becomes one. DataFusion would round the float to 15 places.
#[derive(Debug)]
pub struct MixedNumbers;

impl ExprPlanner for MixedNumbers {
    fn plan_binary_op(
        &self,
        mut both: RawBinaryExpr,
        schema: &DFSchema,
    ) -> Result<PlannerResult<RawBinaryExpr>> {
        // Typing each level of a long chain anew would take quadratic time.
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

/// A constant, or a sum, difference or product of some, with decimals in place of its floats.
fn as_decimal(constant: &Expr) -> Option<Expr> {
    match constant {
        Expr::BinaryExpr(BinaryExpr {
            left,
            op: op @ (Operator::Plus | Operator::Minus | Operator::Multiply),
            right,
        }) => Some(binary_expr(as_decimal(left)?, *op, as_decimal(right)?)),
        _ => match functions::constant_of(constant)? {
            whole if whole.data_type().is_integer() => Some(lit(whole)),
            float => decimal_of(float).map(lit),
        },
    }
}

/// The decimal that a float's shortest form spells, if that leaves room to compute with.
fn decimal_of(value: ScalarValue) -> Option<ScalarValue> {
    const MAX_DIGITS: usize = 20;
    let ScalarValue::Float64(Some(number)) = value else { return None };
    let text = number.to_string();
    let (whole, fraction) = text.split_once('.').unwrap_or((&text, ""));
    let digits = whole.trim_start_matches('-').len() + fraction.len();
    let scaled = format!("{whole}{fraction}").parse().ok().filter(|_| digits <= MAX_DIGITS)?;
    Some(ScalarValue::Decimal128(Some(scaled), digits as u8, fraction.len() as i8))
}
