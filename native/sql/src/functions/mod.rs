//! The functions that we add to DataFusion's. Those with a space in their name are internal.

mod arithmetic;
mod assign;
mod casts;
mod json;
mod sliding;
mod spans;
mod sums;
mod text;
mod user;
mod vectors;
mod windowed;
mod zones;

use std::{
    fmt,
    hash::{Hash, Hasher},
    sync::Arc,
};

pub use arithmetic::{
    QUOTIENT, checked, checked_negative, checked_shift, comparable, nearest_double, or_default,
    quotient, whole_quotient,
};
pub use assign::{ASSIGNMENT, assignment_cast, is_leaf};
pub use casts::{WRITTEN_CAST, check_pattern, checked_pattern, differs_from_arrow, sql_cast};
use datafusion::{
    arrow::{
        array::{Array, ArrayRef, AsArray, StringViewArray},
        compute::{CastOptions, cast, cast_with_options},
        datatypes::{DataType, Field, FieldRef},
    },
    common::{Result, ScalarValue, internal_err, plan_err},
    logical_expr::{
        ColumnarValue, Expr, ReturnFieldArgs, ScalarFunctionArgs, ScalarUDF, ScalarUDFImpl,
        Signature, TypeSignature, Volatility,
    },
};
pub use json::{AS_TEXT, json_field};
pub use spans::{
    as_duration, as_interval, interval_fields, interval_structs, is_span, length_of, multiple_of,
    nanos_in, places_of, seconds_of,
};
pub use sums::exact_aggregate;
pub use text::FullTextSearch;
pub use user::UserFunction;
pub use windowed::{without_monotonicity, without_subtracting};
pub use zones::in_zone;

pub fn built_in() -> impl Iterator<Item = Arc<ScalarUDF>> {
    json::all()
        .into_iter()
        .chain(vectors::all())
        .chain([text::contains_tokens(), casts::written_cast()])
}

/// Makes a statement's parameter into a function without arguments. Unlike a placeholder it has a
/// type during planning, and the optimiser folds it to a literal.
pub fn parameter(name: &str, column: ArrayRef, field: &Field) -> Result<Arc<ScalarUDF>> {
    let (field, value) = (field.clone(), ScalarValue::try_from_array(&column, 0)?);
    let function = Function::new(name, move |_| Ok(field.clone()), move |_, _| Ok(column.clone()));
    Ok(Function { constant: Some(value), ..function }.shared())
}

/// An identity function, which hides its argument from the optimiser's rewrites.
pub fn opaque(value: Expr) -> Expr {
    Function::like_argument("as is", |given, rows| given[0].to_array(rows)).call([value])
}

/// Casts `values`, and fails for one that the type cannot hold.
pub fn cast_strictly(values: &dyn Array, ty: &DataType) -> Result<ArrayRef> {
    Ok(cast_with_options(values, ty, &CastOptions { safe: false, ..Default::default() })?)
}

/// The value of a literal or a parameter.
pub fn constant_of(expr: &Expr) -> Option<ScalarValue> {
    match expr {
        Expr::Literal(value, _) => Some(value.clone()),
        Expr::ScalarFunction(call) => {
            call.func.inner().downcast_ref::<Function>()?.constant.clone()
        }
        _ => None,
    }
}

type Typing = dyn Fn(&[FieldRef]) -> Result<Field> + Send + Sync;
type Kernel = dyn Fn(&[ColumnarValue], usize) -> Result<ArrayRef> + Send + Sync;

/// A scalar function made from two closures, one that checks argument types and one that computes.
/// Functions are equal if their names are, so names must be unique within a statement.
struct Function {
    name: String,
    signature: Signature,
    returns: Box<Typing>,
    run: Box<Kernel>,
    constant: Option<ScalarValue>,
}

impl Function {
    /// `returns` checks the argument fields and gives the result's field. `run` gets the arguments
    /// and the number of rows.
    fn new(
        name: &str,
        returns: impl Fn(&[FieldRef]) -> Result<Field> + Send + Sync + 'static,
        run: impl Fn(&[ColumnarValue], usize) -> Result<ArrayRef> + Send + Sync + 'static,
    ) -> Self {
        let signature = Signature::one_of(
            vec![TypeSignature::Nullary, TypeSignature::VariadicAny],
            Volatility::Immutable,
        );
        Self {
            name: name.into(),
            signature,
            returns: Box::new(returns),
            run: Box::new(run),
            constant: None,
        }
    }

    /// A function whose result has the type `ty`.
    fn giving(
        name: &str,
        ty: DataType,
        run: impl Fn(&[ColumnarValue], usize) -> Result<ArrayRef> + Send + Sync + 'static,
    ) -> Self {
        Self::new(name, move |_| Ok(Field::new("", ty.clone(), true)), run)
    }

    /// A function whose result has the type of its first argument.
    fn like_argument(
        name: &str,
        run: impl Fn(&[ColumnarValue], usize) -> Result<ArrayRef> + Send + Sync + 'static,
    ) -> Self {
        Self::new(name, |given| Ok(Field::new("", given[0].data_type().clone(), true)), run)
    }

    fn call<const N: usize>(self, arguments: [Expr; N]) -> Expr {
        self.shared().call(arguments.into())
    }

    fn shared(self) -> Arc<ScalarUDF> {
        Arc::new(ScalarUDF::new_from_impl(self))
    }
}

impl ScalarUDFImpl for Function {
    fn name(&self) -> &str {
        &self.name
    }

    fn signature(&self) -> &Signature {
        &self.signature
    }

    fn return_type(&self, _: &[DataType]) -> Result<DataType> {
        internal_err!("return_field_from_args answers this")
    }

    fn return_field_from_args(&self, arguments: ReturnFieldArgs) -> Result<FieldRef> {
        Ok(Arc::new(
            (self.returns)(arguments.arg_fields)?.with_name(&self.name).with_nullable(true),
        ))
    }

    fn invoke_with_args(&self, call: ScalarFunctionArgs) -> Result<ColumnarValue> {
        let is_constant = self.signature.volatility == Volatility::Immutable
            && call.args.iter().all(|argument| matches!(argument, ColumnarValue::Scalar(_)));
        Ok(match is_constant {
            true => {
                ColumnarValue::Scalar(ScalarValue::try_from_array(&(self.run)(&call.args, 1)?, 0)?)
            }
            false => ColumnarValue::Array((self.run)(&call.args, call.number_rows)?),
        })
    }
}

impl PartialEq for Function {
    fn eq(&self, other: &Self) -> bool {
        self.name == other.name
    }
}

impl Eq for Function {}

impl Hash for Function {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.name.hash(state);
    }
}

impl fmt::Debug for Function {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&self.name)
    }
}

/// Returns a result field of type `ty` if `is_right`, else a planning error that shows the
/// function's `usage`.
fn result_if(is_right: bool, ty: DataType, name: &str, usage: &str) -> Result<Field> {
    if is_right {
        Ok(Field::new("", ty, true))
    } else {
        plan_err!("The function '{name}' takes {usage}")
    }
}

fn is_text(field: &Field) -> bool {
    field.data_type().is_string() || field.data_type().is_null()
}

fn texts_of(argument: &ColumnarValue, rows: usize) -> Result<StringViewArray> {
    Ok(cast(&argument.to_array(rows)?, &DataType::Utf8View)?.as_string_view().clone())
}
