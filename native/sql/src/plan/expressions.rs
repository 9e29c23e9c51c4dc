//! Turns our additions to expressions into what DataFusion knows, and checks functions' names.

use std::{mem, ops::ControlFlow};

use datafusion::{
    execution::SessionState,
    sql::sqlparser::ast::{
        BinaryOperator, CastKind, DataType, ExactNumberInfo, Expr, Function, FunctionArg,
        FunctionArgExpr, FunctionArgumentList, FunctionArguments, Ident, ObjectNamePart, Statement,
        UnaryOperator, Value, visit_expressions_mut,
    },
};
use foldhash::HashSet;

use super::{Planner, mentions::quoted};
use crate::{
    failure::{Failure, Planned},
    functions::AS_TEXT,
    session::function_names,
    syntax::{ARROW, LONG_ARROW},
};

const MAX_DECIMAL_DIGITS: usize = 76;

pub fn rewrite(statement: &mut Statement, planner: &Planner, state: &SessionState) -> Planned<()> {
    let known: HashSet<_> = function_names(state).map(String::as_str).chain(["unnest"]).collect();
    // Children come first, so an arrow's function has been seen by the time its parent is.
    let outcome = visit_expressions_mut(statement, |expr| {
        restore_arrow(expr);
        match expr {
            Expr::Value(literal) if let Value::Placeholder(name) = &literal.value => {
                *expr = call(name, Vec::new())
            }
            Expr::BinaryOp {
                left,
                op: op @ (BinaryOperator::Arrow | BinaryOperator::LongArrow),
                right,
            } => {
                let name =
                    if *op == BinaryOperator::Arrow { "json_get" } else { "json_get_string" };
                *expr = call(name, vec![take(left), take(right)]);
            }
            Expr::BinaryOp { left, right, .. } => {
                [left, right].into_iter().for_each(|operand| keep_digits(operand))
            }
            Expr::Cast { expr, data_type: DataType::Decimal(_) | DataType::Numeric(_), .. } => {
                as_text(expr)
            }
            // A cast neither sets nor clears the mark of JSON.
            Expr::Cast { data_type: DataType::JSON | DataType::JSONB, .. } => {
                *expr = call("json_get", vec![take(expr)])
            }
            Expr::Cast {
                data_type:
                    DataType::Varchar(_) | DataType::Text | DataType::String(_) | DataType::Char(_),
                ..
            } => {
                *expr = call(AS_TEXT, vec![take(expr)]);
            }
            Expr::InList { expr: value, list, negated }
                if list.len() == 1 && is_list(&list[0], planner) =>
            {
                let has = call("array_has", vec![take(&mut list[0]), take(value)]);
                *expr = negated_if(*negated, has);
            }
            Expr::InList { list, .. } => list.iter_mut().for_each(keep_digits),
            // As two comparisons, its bounds are typed by what they are compared with.
            Expr::Between { expr: value, negated, low, high }
                if matches!(**value, Expr::Identifier(_) | Expr::CompoundIdentifier(_)) =>
            {
                let compared = |op, bound: &mut Expr| {
                    keep_digits(bound);
                    Box::new(Expr::BinaryOp {
                        left: value.clone(),
                        op,
                        right: Box::new(take(bound)),
                    })
                };
                let (left, right) =
                    (compared(BinaryOperator::GtEq, low), compared(BinaryOperator::LtEq, high));
                *expr =
                    negated_if(*negated, Expr::BinaryOp { left, op: BinaryOperator::And, right });
            }
            Expr::Function(function) => {
                if let [ObjectNamePart::Identifier(name)] = &mut function.name.0[..]
                    && let Err(failure) = check_function(name, &known, planner)
                {
                    return ControlFlow::Break(failure);
                }
            }
            _ => {}
        }
        ControlFlow::Continue(())
    });
    outcome.break_value().map_or(Ok(()), Err)
}

pub fn call(name: &str, arguments: Vec<Expr>) -> Expr {
    let args = arguments
        .into_iter()
        .map(|argument| FunctionArg::Unnamed(FunctionArgExpr::Expr(argument)))
        .collect();
    Expr::Function(Function {
        name: vec![quoted(name)].into(),
        uses_odbc_syntax: false,
        parameters: FunctionArguments::None,
        args: FunctionArguments::List(FunctionArgumentList {
            duplicate_treatment: None,
            args,
            clauses: Vec::new(),
        }),
        filter: None,
        null_treatment: None,
        over: None,
        within_group: Vec::new(),
    })
}

pub fn take(expr: &mut Expr) -> Expr {
    mem::replace(expr, Expr::value(Value::Null))
}

fn negated_if(is_negated: bool, expr: Expr) -> Expr {
    if is_negated { Expr::UnaryOp { op: UnaryOperator::Not, expr: Box::new(expr) } } else { expr }
}

/// Undoes what `syntax::ARROW` describes.
pub fn restore_arrow(expr: &mut Expr) {
    if let Expr::AtTimeZone { timestamp, time_zone } = expr
        && let Expr::Function(Function { name, args: FunctionArguments::List(list), .. }) =
            &mut **time_zone
        && let [ObjectNamePart::Identifier(name)] = &name.0[..]
        && let [FunctionArg::Unnamed(FunctionArgExpr::Expr(step))] = &mut list.args[..]
    {
        let op = match &name.value[..] {
            ARROW => BinaryOperator::Arrow,
            LONG_ARROW => BinaryOperator::LongArrow,
            _ => return,
        };
        *expr = Expr::BinaryOp { left: Box::new(take(timestamp)), op, right: Box::new(take(step)) };
    }
}

/// Makes a string of a number that is bound for a decimal, so that it is never a float.
pub fn as_text(expr: &mut Expr) {
    if let Some(digits) = digits_of(expr) {
        *expr = Expr::value(Value::SingleQuotedString(digits));
    }
}

/// Makes a decimal of a number with more digits than a float keeps.
fn keep_digits(expr: &mut Expr) {
    let Some(text) = digits_of(expr) else { return };
    let (whole, fraction) =
        text.trim_start_matches('-').split_once('.').unwrap_or((text.trim_start_matches('-'), ""));
    let shortest = text.parse::<f64>().map(|number| number.abs().to_string()).unwrap_or_default();
    let significant = |digits: &str| digits.replace('.', "").trim_matches('0').to_owned();
    let is_kept = text.parse::<i64>().is_ok()
        || text.parse::<u64>().is_ok()
        || significant(&shortest) == significant(&format!("{whole}{fraction}"));
    let digits = whole.len() + fraction.len();
    if !is_kept && digits <= MAX_DECIMAL_DIGITS {
        *expr = Expr::Cast {
            kind: CastKind::Cast,
            data_type: DataType::Decimal(ExactNumberInfo::PrecisionAndScale(
                digits as u64,
                fraction.len() as i64,
            )),
            expr: Box::new(Expr::value(Value::SingleQuotedString(text))),
            array: false,
            format: None,
        };
    }
}

/// The text of a number without an exponent.
fn digits_of(expr: &Expr) -> Option<String> {
    match expr {
        Expr::Value(literal) if let Value::Number(digits, _) = &literal.value => {
            (!digits.contains(['e', 'E'])).then(|| digits.clone())
        }
        Expr::UnaryOp { op: UnaryOperator::Minus, expr } if matches!(**expr, Expr::Value(_)) => {
            Some(format!("-{}", digits_of(expr)?))
        }
        _ => None,
    }
}

/// Whether this is the call of a parameter that holds an array.
fn is_list(expr: &Expr, planner: &Planner) -> bool {
    let Expr::Function(function) = expr else { return false };
    let parameter =
        function.name.0[0].as_ident().and_then(|name| planner.0.parameters.get(&name.value));
    parameter.is_some_and(|(value, _)| value.data_type().is_list())
}

fn check_function(name: &mut Ident, known: &HashSet<&str>, planner: &Planner) -> Planned<()> {
    if known.contains(name.value.as_str()) || [ARROW, LONG_ARROW].contains(&name.value.as_str()) {
        return Ok(());
    }
    let lower = name.value.to_lowercase();
    let failure = if known.contains(lower.as_str()) {
        name.value = lower;
        return Ok(());
    } else if planner.0.functions.iter().any(|function| function.name() == lower) {
        Failure::invalid(format!(
            "Only this connection has the function {:?}, so only a TEMPORARY view can call it.",
            name.value
        ))
    } else {
        let mut names: Vec<_> = known
            .iter()
            .filter(|name| !name.contains(['$', ' ']))
            .map(|&name| name.to_owned())
            .collect();
        names.sort_unstable();
        Failure::invalid(format!("There is no function {:?}.", name.value))
            .among(&name.value, names)
    };
    Err(failure.at(name.span))
}
