//! Rewrites our extensions of SQL expressions to ones that DataFusion supports, and checks the
//! names of functions.

use std::{mem, ops::ControlFlow};

use datafusion::{
    execution::SessionState,
    sql::sqlparser::ast::{
        AccessExpr, BinaryOperator, CastKind, DataType, ExactNumberInfo, Expr, Function,
        FunctionArg, FunctionArgExpr, FunctionArgumentList, FunctionArguments, Ident,
        ObjectNamePart, Spanned, Statement, Subscript, TypedString, UnaryOperator, Value, VisitMut,
        VisitorMut,
    },
};
use foldhash::HashSet;

use super::{Planner, table_refs::quoted};
use crate::{
    failure::{Failure, PlanResult},
    functions::{AS_TEXT, WRITTEN_CAST},
    session::function_names,
    syntax::{ARROW, DISTINCT, LONG_ARROW},
};

const MAX_DECIMAL_DIGITS: usize = 76;

const RANKINGS: [&str; 4] = ["row_number", "rank", "dense_rank", "ntile"];

pub fn rewrite(
    statement: &mut Statement,
    planner: &Planner,
    state: &SessionState,
) -> PlanResult<()> {
    let known = function_names(state).map(String::as_str).chain(["unnest"]).collect();
    statement
        .visit(&mut Rewriter { planner, state, known, arrays: 0 })
        .break_value()
        .map_or(Ok(()), Err)
}

struct Rewriter<'a> {
    planner: &'a Planner,
    state: &'a SessionState,
    known: HashSet<&'a str>,
    /// The number of array literals around the current expression. Numbers in them are vector
    /// items, and stay floats.
    arrays: usize,
}

impl VisitorMut for Rewriter<'_> {
    type Break = Box<Failure>;

    fn pre_visit_expr(&mut self, expr: &mut Expr) -> ControlFlow<Self::Break> {
        restore_operator(expr);
        spelt_operands(expr).into_iter().for_each(keep_places);
        self.arrays += usize::from(matches!(expr, Expr::Array(_)));
        if let Some(expanded) = compare_rows(expr) {
            *expr = expanded;
        }
        match expr {
            Expr::TypedString(TypedString { data_type, value, .. }) => {
                let (data_type, text) = (data_type.clone(), Box::new(Expr::Value(value.clone())));
                *expr = Expr::Cast { kind: CastKind::Cast, expr: text, data_type, format: None };
            }
            // PostgreSQL and DuckDB read it as a power, and DataFusion as an exclusive or.
            Expr::BinaryOp { op: BinaryOperator::BitwiseXor, .. } => {
                let failure = Failure::unsupported("The operator ^")
                    .with_remedy("write power(a, b)")
                    .with_remedy("write a XOR b for the bits");
                return ControlFlow::Break(failure.at(expr.span()));
            }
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
            Expr::Cast { expr, data_type: DataType::Decimal(_) | DataType::Numeric(_), .. } => {
                as_text(expr)
            }
            // `BETWEEN` becomes two comparisons, so that each bound is coerced separately.
            Expr::Between { expr: value, negated, low, high }
                if matches!(**value, Expr::Identifier(_) | Expr::CompoundIdentifier(_)) =>
            {
                let compared = |op, bound| {
                    Box::new(Expr::BinaryOp {
                        left: value.clone(),
                        op,
                        right: Box::new(take(bound)),
                    })
                };
                let (left, right) =
                    (compared(BinaryOperator::GtEq, low), compared(BinaryOperator::LtEq, high));
                let both = Expr::BinaryOp { left, op: BinaryOperator::And, right };
                *expr = if *negated {
                    Expr::UnaryOp { op: UnaryOperator::Not, expr: Box::new(both) }
                } else {
                    both
                };
            }
            // DataFusion takes `list[1].name` only as `list[1]['name']`.
            Expr::CompoundFieldAccess { access_chain, .. } => {
                for access in access_chain
                    .iter_mut()
                    .skip_while(|access| matches!(access, AccessExpr::Dot(_)))
                {
                    if let AccessExpr::Dot(Expr::Identifier(name)) = access {
                        let index =
                            Expr::value(Value::SingleQuotedString(mem::take(&mut name.value)));
                        *access = AccessExpr::Subscript(Subscript::Index { index });
                    }
                }
            }
            Expr::SimilarTo { .. } => {
                return ControlFlow::Break(
                    Failure::unsupported("SIMILAR TO")
                        .with_remedy("use LIKE, or ~ with a regular expression")
                        .at(expr.span()),
                );
            }
            Expr::Function(function) => {
                reclaim_null_treatment(function);
                let is_aggregated = function.filter.is_some()
                    || function.null_treatment.is_some()
                    || function.over.is_some()
                    || matches!(&function.args, FunctionArguments::List(list) if list.duplicate_treatment.is_some());
                if let [ObjectNamePart::Identifier(name)] = &mut function.name.0[..] {
                    if let Err(failure) = self.check_function(name) {
                        return ControlFlow::Break(failure);
                    } else if is_aggregated
                        && self.state.scalar_functions().contains_key(&name.value)
                    {
                        let problem = format!(
                            "{:?} is no aggregate, so it takes no DISTINCT, FILTER, IGNORE NULLS or OVER.",
                            name.value
                        );
                        return ControlFlow::Break(Failure::invalid(problem).at(name.span));
                    }
                }
            }
            _ if self.arrays == 0 => keep_digits(expr),
            _ => {}
        }
        ControlFlow::Continue(())
    }

    fn post_visit_expr(&mut self, expr: &mut Expr) -> ControlFlow<Self::Break> {
        use DataType::{BigInt, JSON, JSONB};
        match expr {
            Expr::Array(_) => self.arrays -= 1,
            // DataFusion's casts neither set nor clear the JSON extension type, so functions do
            // that.
            Expr::Cast { data_type: JSON | JSONB, .. } => {
                *expr = call("json_get", vec![marked(expr)])
            }
            Expr::Cast { data_type, .. } if is_text(data_type) => {
                *expr = call(AS_TEXT, vec![marked(expr)])
            }
            Expr::Cast { .. } => *expr = marked(expr),
            // DataFusion's are unsigned, and would become decimals beside a signed integer.
            Expr::Function(Function { name, over: Some(_), .. })
                if RANKINGS.contains(&&name.to_string()[..]) =>
            {
                let (ranking, data_type) = (Box::new(take(expr)), BigInt(None));
                *expr = Expr::Cast { kind: CastKind::Cast, expr: ranking, data_type, format: None };
            }
            _ => {}
        }
        ControlFlow::Continue(())
    }
}

impl Rewriter<'_> {
    fn check_function(&self, name: &mut Ident) -> PlanResult<()> {
        if self.known.contains(name.value.as_str()) {
            return Ok(());
        }
        let lower = name.value.to_lowercase();
        let failure = if self.known.contains(lower.as_str()) {
            name.value = lower;
            return Ok(());
        } else if self.planner.0.functions.iter().any(|function| function.name() == lower) {
            Failure::invalid(format!(
                "Only this connection has the function {:?}, so only a TEMPORARY view can call it.",
                name.value
            ))
        } else {
            let mut names: Vec<_> = self
                .known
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
}

/// In `lag(abs(x) IGNORE NULLS)` the parser gives the clause to `abs`, where DataFusion would drop it.
fn reclaim_null_treatment(function: &mut Function) {
    let FunctionArguments::List(list) = &mut function.args else { return };
    let Some(FunctionArg::Unnamed(FunctionArgExpr::Expr(argument))) = list.args.last_mut() else {
        return;
    };
    let mut last = argument;
    while let Expr::BinaryOp { right: inner, .. } | Expr::UnaryOp { expr: inner, .. } = last {
        last = inner;
    }
    if let Expr::Function(Function { null_treatment, over: None, .. }) = last
        && function.null_treatment.is_none()
    {
        function.null_treatment = null_treatment.take();
    }
}

/// Wraps a cast in the function [`WRITTEN_CAST`].
fn marked(cast: &mut Expr) -> Expr {
    let Expr::Cast { kind, data_type, .. } = &*cast else { return take(cast) };
    let target = format!(
        "{}{data_type}",
        if matches!(kind, CastKind::Cast | CastKind::DoubleColon) { "" } else { "or null " }
    );
    call(WRITTEN_CAST, vec![take(cast), Expr::value(Value::SingleQuotedString(target))])
}

/// Rewrites a comparison of rows, such as `(a, b) < (1, 2)`, to comparisons of their items.
/// DataFusion would take two nulls for equal.
fn compare_rows(expr: &Expr) -> Option<Expr> {
    use BinaryOperator::*;
    let binary = |left: Expr, op, right: Expr| Expr::BinaryOp {
        left: Box::new(left),
        op,
        right: Box::new(right),
    };
    let compare = |left: &Expr, op: &BinaryOperator, right: &Expr| {
        let (Expr::Tuple(left), Expr::Tuple(right)) = (left, right) else { return None };
        let mut pairs = left.iter().cloned().zip(right.iter().cloned()).rev();
        let (a, b) = pairs.next().filter(|_| left.len() == right.len())?;
        Some(pairs.fold(binary(a, op.clone(), b), |rest, (a, b)| {
            let tied = |rest| binary(binary(a.clone(), Eq, b.clone()), And, rest);
            match op {
                Eq => tied(rest),
                NotEq => binary(binary(a, NotEq, b), Or, rest),
                Lt | LtEq => binary(binary(a.clone(), Lt, b.clone()), Or, tied(rest)),
                _ => binary(binary(a.clone(), Gt, b.clone()), Or, tied(rest)),
            }
        }))
    };
    match expr {
        Expr::BinaryOp { left, op: op @ (Eq | NotEq | Lt | LtEq | Gt | GtEq), right } => {
            compare(left, op, right)
        }
        Expr::InList { expr: row, list, negated } => {
            let mut tests: Vec<_> =
                list.iter().map(|item| compare(row, &Eq, item)).collect::<Option<_>>()?;
            // Pairing the tests keeps the tree shallow, however long the list is.
            while tests.len() > 1 {
                let mut rest = tests.into_iter();
                tests =
                    std::iter::from_fn(|| rest.by_ref().take(2).reduce(|a, b| binary(a, Or, b)))
                        .collect();
            }
            let any = tests.pop()?;
            Some(if *negated {
                Expr::UnaryOp { op: UnaryOperator::Not, expr: Box::new(any) }
            } else {
                any
            })
        }
        _ => None,
    }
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

/// Restores an operator that the tokeniser replaced; see `syntax::ARROW` and `syntax::DISTINCT`.
pub fn restore_operator(expr: &mut Expr) {
    if let Expr::BinaryOp { left, op, right } = expr
        && *op == DISTINCT.1
    {
        *expr = Expr::IsDistinctFrom(Box::new(take(left)), Box::new(take(right)));
    } else if let Expr::AtTimeZone { timestamp, time_zone } = expr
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

/// Turns a numeric literal into a string, so that a cast to an exact type does not pass through a
/// float.
pub fn as_text(expr: &mut Expr) {
    if let Some(digits) = digits_of(expr) {
        *expr = Expr::value(Value::SingleQuotedString(digits));
    }
}

/// Turns a numeric literal into a decimal if a float would lose some of its digits.
fn keep_digits(expr: &mut Expr) {
    let Some(text) = digits_of(expr) else { return };
    let shortest = text.parse::<f64>().map(|number| number.to_string()).unwrap_or_default();
    let significant = |digits: &str| digits.replace(['-', '.'], "").trim_matches('0').to_owned();
    let is_kept = text.parse::<i64>().is_ok()
        || text.parse::<u64>().is_ok()
        || significant(&shortest) == significant(&text);
    if !is_kept {
        as_decimal(expr, text);
    }
}

/// Turns a literal such as `1.50` into a decimal, whose text has every place that was written.
fn keep_places(expr: &mut Expr) {
    if let Some(text) = digits_of(expr).filter(|text| text.contains('.')) {
        as_decimal(expr, text);
    }
}

/// Replaces `expr` by the number `text` as a decimal, unless no decimal has enough digits.
fn as_decimal(expr: &mut Expr, text: String) {
    let digits = text.bytes().filter(u8::is_ascii_digit).count();
    let places = text.split_once('.').map_or(0, |(_, fraction)| fraction.len());
    if digits <= MAX_DECIMAL_DIGITS {
        let size = ExactNumberInfo::PrecisionAndScale(digits as u64, places as i64);
        *expr = Expr::Cast {
            kind: CastKind::Cast,
            data_type: DataType::Decimal(size),
            expr: Box::new(Expr::value(Value::SingleQuotedString(text))),
            format: None,
        };
    }
}

/// The operands that `expr` turns into text.
fn spelt_operands(expr: &mut Expr) -> Vec<&mut Expr> {
    match expr {
        Expr::Cast { expr, data_type, .. } => {
            Vec::from_iter(is_text(data_type).then_some(&mut **expr))
        }
        Expr::BinaryOp { left, op: BinaryOperator::StringConcat, right } => vec![left, right],
        Expr::Function(Function { name, args: FunctionArguments::List(list), .. })
            if matches!(&name.to_string().to_lowercase()[..], "concat" | "concat_ws") =>
        {
            let values = list.args.iter_mut().filter_map(|argument| match argument {
                FunctionArg::Unnamed(FunctionArgExpr::Expr(value)) => Some(value),
                _ => None,
            });
            values.collect()
        }
        _ => Vec::new(),
    }
}

fn is_text(data_type: &DataType) -> bool {
    use DataType::*;
    matches!(data_type, Varchar(_) | Text | String(_) | Char(_))
}

/// The text of a numeric literal with its sign, unless it has an exponent.
fn digits_of(expr: &Expr) -> Option<String> {
    match expr {
        Expr::Value(literal) if let Value::Number(digits, _) = &literal.value => {
            (!digits.contains(['e', 'E'])).then(|| digits.clone())
        }
        Expr::UnaryOp { op: UnaryOperator::Minus, expr } if matches!(**expr, Expr::Value(_)) => {
            Some(format!("-{}", digits_of(expr)?))
        }
        Expr::UnaryOp { op: UnaryOperator::Plus, expr } | Expr::Nested(expr) => digits_of(expr),
        _ => None,
    }
}
