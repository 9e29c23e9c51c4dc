//! User-defined functions, which JavaScript computes one batch at a time.

use std::sync::Arc;

use datafusion::{
    arrow::{
        array::StructArray,
        compute::cast,
        datatypes::{self as arrow, Fields},
    },
    common::plan_err,
    logical_expr::{ScalarUDF, Volatility},
};
use lancewright_base::{
    Error,
    types::{Field, Type},
};
use serde::Deserialize;

use super::{Function, assign::CastTarget};
use crate::{
    columns::{column_of, nullable_type},
    failure::external_error,
    host::{Host, Request},
};

#[derive(Deserialize)]
pub struct UserFunction {
    pub name: String,
    args: Vec<Type>,
    returns: Type,
}

impl UserFunction {
    pub fn calling(self, host: Host) -> Arc<ScalarUDF> {
        let Self { name, args, returns } = self;
        let fields: Fields = args
            .iter()
            .enumerate()
            .map(|(index, ty)| Field::new(index.to_string(), nullable_type(ty)).to_arrow())
            .collect();
        let target = |(index, field): (usize, &arrow::FieldRef)| CastTarget {
            label: format!("Argument {} of '{name}'", index + 1),
            column: None,
            ty: field.data_type().clone(),
        };
        let targets: Arc<[_]> = fields.iter().enumerate().map(target).collect();
        let result = column_of("", &returns);

        let (function, expected, typed) = (name.clone(), targets.clone(), result.clone());
        let returns = move |given: &[arrow::FieldRef]| {
            if given.len() != expected.len() {
                return plan_err!(
                    "The function '{function}' takes {} argument{}, but is given {}",
                    expected.len(),
                    if expected.len() == 1 { "" } else { "s" },
                    given.len()
                );
            }
            expected
                .iter()
                .zip(given)
                .try_for_each(|(target, given)| target.check(given.data_type()))?;
            Ok(typed.clone())
        };
        let function = name.clone();
        let mut function = Function::new(&name, returns, move |arguments, rows| {
            let columns = targets
                .iter()
                .zip(arguments)
                .map(|(target, argument)| target.convert(&argument.to_array(rows)?));
            let arguments = StructArray::try_new_with_length(
                fields.clone(),
                columns.collect::<Result<_, _>>()?,
                None,
                rows,
            )?;
            let calling = host.exchange(Request::Call { function: &function }, Some(arguments));
            // DataFusion evaluates expressions synchronously. `block_in_place` moves this thread's
            // other tasks elsewhere while it waits.
            let results = tokio::task::block_in_place(|| futures::executor::block_on(calling));
            let results = results
                .and_then(|results| results.ok_or_else(Error::closed))
                .map_err(external_error)?;
            Ok(cast(results.column(0), result.data_type())?)
        });
        // A user's function may not be deterministic, so its calls must not be folded or shared.
        function.signature.volatility = Volatility::Volatile;
        function.shared()
    }
}
