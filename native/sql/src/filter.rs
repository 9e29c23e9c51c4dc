//! Translates DataFusion predicates to the postfix programs that the core addon's scans evaluate.

use std::collections::BTreeSet;

use datafusion::{
    arrow::datatypes::{DataType, Schema},
    common::ScalarValue,
    logical_expr::{BinaryExpr, Expr, Operator, expr::InList},
};
use serde::Serialize;
use serde_json::{Value, json};

use crate::columns::ADDRESS;

/// The name of the function around a float that is compared. The core has no need of it.
pub const COMPARABLE: &str = "as comparable";

/// The assumed selectivity of an equality and of a range comparison. No column statistics are
/// available.
const EQUAL: f64 = 0.1;
const RANGE: f64 = 0.4;

#[derive(Clone, Debug, Default, Serialize)]
pub struct Filter {
    /// The instructions, as `read/filter.rs` in `lancewright-file` parses them.
    program: Vec<Value>,
    columns: BTreeSet<String>,
    /// The estimated fraction of rows that pass the filter.
    #[serde(skip)]
    pub selectivity: f64,
}

impl Filter {
    /// Translates the conjunction of `predicates`. Returns `None` unless the core can evaluate it
    /// exactly.
    pub fn of<'a>(predicates: impl IntoIterator<Item = &'a Expr>, schema: &Schema) -> Option<Self> {
        let (mut filter, mut count) = (Self { selectivity: 1.0, ..Self::default() }, 0);
        for predicate in predicates {
            filter.selectivity *= filter.push(predicate, schema)?;
            count += 1;
        }
        filter.program.push(json!({ "op": "and", "count": count }));
        Some(filter)
    }

    /// Appends the instructions for `predicate`, and returns its estimated selectivity. Returns
    /// `None` if it is unsupported.
    fn push(&mut self, predicate: &Expr, schema: &Schema) -> Option<f64> {
        match predicate {
            Expr::BinaryExpr(BinaryExpr {
                left,
                op: op @ (Operator::And | Operator::Or),
                right,
            }) => {
                let (a, b) = (self.push(left, schema)?, self.push(right, schema)?);
                let (name, selectivity) =
                    if *op == Operator::And { ("and", a * b) } else { ("or", a + b - a * b) };
                self.program.push(json!({ "op": name, "count": 2 }));
                Some(selectivity)
            }
            Expr::BinaryExpr(BinaryExpr { left, op, right }) => {
                let (column, op, value) = match **left {
                    Expr::Literal(..) => (right, op.swap()?, left),
                    _ => (left, *op, right),
                };
                let (test, is_negated) = match op {
                    Operator::Eq => ("in", false),
                    Operator::NotEq => ("in", true),
                    Operator::Lt => ("lt", false),
                    Operator::GtEq => ("lt", true),
                    Operator::Gt => ("gt", false),
                    Operator::LtEq => ("gt", true),
                    _ => return None,
                };
                self.test(column, test, std::slice::from_ref(value), schema)?;
                let selectivity = self.negate_if(is_negated, EQUAL);
                Some(if test == "in" { selectivity } else { RANGE })
            }
            Expr::InList(InList { expr, list, negated }) => {
                self.test(expr, "in", list, schema)?;
                Some(self.negate_if(*negated, (EQUAL * list.len() as f64).min(RANGE)))
            }
            Expr::IsNull(column) | Expr::IsNotNull(column) => {
                let (path, _) = self.path_of(column, schema)?;
                self.program.push(json!({ "op": "isNull", "path": path }));
                Some(self.negate_if(matches!(predicate, Expr::IsNotNull(_)), EQUAL))
            }
            Expr::Not(inner) => {
                let selectivity = self.push(inner, schema)?;
                Some(self.negate_if(true, selectivity))
            }
            column => {
                self.test(column, "in", &[datafusion::prelude::lit(true)], schema)?;
                Some(RANGE)
            }
        }
    }

    fn negate_if(&mut self, is_negated: bool, selectivity: f64) -> f64 {
        self.program.extend(is_negated.then(|| json!({ "op": "not" })));
        if is_negated { 1.0 - selectivity } else { selectivity }
    }

    fn test(
        &mut self,
        column: &Expr,
        test: &str,
        literals: &[Expr],
        schema: &Schema,
    ) -> Option<()> {
        let (path, ty) = self.path_of(column, schema)?;
        let json_literals = literals.iter().map(|literal| match literal {
            Expr::Literal(value, _) if value.data_type() == *ty => json_literal(value),
            _ => None,
        });
        let (kinds, values): (Vec<_>, Vec<_>) = json_literals.collect::<Option<_>>()?;
        self.program.push(json!({ "op": "test", "path": path, "test": test, "values": { *kinds.first()?: values } }));
        Some(())
    }

    /// The names that lead to a column or to a field inside it, and its type.
    fn path_of<'a>(
        &mut self,
        column: &Expr,
        schema: &'a Schema,
    ) -> Option<(Vec<String>, &'a DataType)> {
        let (path, field) = match column {
            Expr::Column(column) if column.name != ADDRESS => {
                self.columns.insert(column.name.clone());
                (vec![column.name.clone()], schema.field_with_name(&column.name).ok()?)
            }
            Expr::ScalarFunction(call) if call.name() == COMPARABLE => {
                return self.path_of(&call.args[0], schema);
            }
            Expr::ScalarFunction(call) if call.name() == "get_field" => {
                let (mut path, mut ty) = self.path_of(call.args.first()?, schema)?;
                let mut field = None;
                for step in &call.args[1..] {
                    let (DataType::Struct(fields), Expr::Literal(name, _)) = (ty, step) else {
                        return None;
                    };
                    let inner = fields.find(name.try_as_str()??)?.1;
                    path.push(inner.name().clone());
                    (ty, field) = (inner.data_type(), Some(&**inner));
                }
                (path, field?)
            }
            _ => return None,
        };
        // The core holds JSON as JSONB while DataFusion sees text, so extension types are not
        // pushed down.
        field.extension_type_name().is_none().then(|| (path, field.data_type()))
    }
}

/// A literal's kind and JSON value in a filter program. Times and decimals are integers in their
/// unit.
fn json_literal(value: &ScalarValue) -> Option<(&'static str, Value)> {
    use ScalarValue::*;
    let integer = |number: &dyn ToString| ("integers", number.to_string().into());
    Some(match value {
        _ if value.is_null() => return None,
        Utf8(text) | Utf8View(text) => ("strings", json!(text)),
        Binary(bytes) | FixedSizeBinary(_, bytes) => ("bytes", json!(bytes)),
        Float32(Some(number)) => ("floats", f64::from(*number).to_string().into()),
        Float64(Some(number)) => ("floats", number.to_string().into()),
        Decimal128(Some(scaled), ..) => integer(scaled),
        Decimal256(Some(scaled), ..) => integer(scaled),
        UInt64(Some(number)) => integer(number),
        _ if value.data_type().is_integer()
            || value.data_type().is_temporal()
            || matches!(value, Boolean(_)) =>
        {
            integer(&value.cast_to(&DataType::Int64).ok()?)
        }
        _ => return None,
    })
}
