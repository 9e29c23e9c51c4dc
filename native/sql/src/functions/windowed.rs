//! Wraps DataFusion's aggregates for use over a window. A wrapped one makes no claim to be
//! monotonic: DataFusion would leave out a sort by a running `min`, `max` or `count`, although nulls
//! and partitions break their order.

use std::sync::Arc;

use datafusion::{
    arrow::datatypes::{DataType, FieldRef},
    common::{Result, ScalarValue},
    logical_expr::{
        Accumulator, AggregateUDF, AggregateUDFImpl, ReversedUDAF, Signature,
        function::{AccumulatorArgs, StateFieldsArgs},
    },
};

use super::sliding::merging_accumulator;

/// `function`, which must not depend on the order of its rows, without its claim to be monotonic.
pub fn without_monotonicity(function: Arc<AggregateUDF>) -> Arc<AggregateUDF> {
    Arc::new(Windowed { function, merges: false }.into())
}

/// `function` for a moving frame. It merges partial results instead of subtracting, so its state
/// must be small.
pub fn without_subtracting(function: Arc<AggregateUDF>) -> Arc<AggregateUDF> {
    Arc::new(Windowed { function, merges: true }.into())
}

#[derive(Debug, PartialEq, Eq, Hash)]
struct Windowed {
    function: Arc<AggregateUDF>,
    merges: bool,
}

impl AggregateUDFImpl for Windowed {
    fn name(&self) -> &str {
        self.function.name()
    }

    fn signature(&self) -> &Signature {
        self.function.signature()
    }

    fn coerce_types(&self, given: &[DataType]) -> Result<Vec<DataType>> {
        self.function.coerce_types(given)
    }

    fn return_type(&self, given: &[DataType]) -> Result<DataType> {
        self.function.return_type(given)
    }

    fn return_field(&self, given: &[FieldRef]) -> Result<FieldRef> {
        self.function.return_field(given)
    }

    fn default_value(&self, ty: &DataType) -> Result<ScalarValue> {
        self.function.default_value(ty)
    }

    fn state_fields(&self, arguments: StateFieldsArgs) -> Result<Vec<FieldRef>> {
        self.function.state_fields(arguments)
    }

    fn accumulator(&self, arguments: AccumulatorArgs) -> Result<Box<dyn Accumulator>> {
        self.function.accumulator(arguments)
    }

    fn create_sliding_accumulator(
        &self,
        arguments: AccumulatorArgs,
    ) -> Result<Box<dyn Accumulator>> {
        match self.merges {
            true => merging_accumulator(self.function.clone(), arguments),
            false => self.function.create_sliding_accumulator(arguments),
        }
    }

    fn reverse_expr(&self) -> ReversedUDAF {
        if self.merges { ReversedUDAF::NotSupported } else { ReversedUDAF::Identical }
    }
}
