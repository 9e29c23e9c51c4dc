//! Aggregates over a window's frame that moves. DataFusion subtracts each row as it leaves the
//! frame, which for floats keeps the rounding error of a large value, and any NaN, for good.

use std::{fmt, sync::Arc};

use datafusion::{
    arrow::{
        array::ArrayRef,
        datatypes::{FieldRef, Schema},
    },
    common::{Result, ScalarValue, internal_err},
    logical_expr::{Accumulator, AggregateUDF, function::AccumulatorArgs},
    physical_expr::PhysicalExpr,
};

/// An accumulator of `function` that takes rows back by merging partial results.
pub fn merging_accumulator(
    function: Arc<AggregateUDF>,
    arguments: AccumulatorArgs,
) -> Result<Box<dyn Accumulator>> {
    let AccumulatorArgs { return_field, schema, name, exprs, expr_fields, .. } = arguments;
    let recipe = Recipe {
        function,
        return_field,
        schema: schema.clone(),
        name: name.into(),
        exprs: exprs.into(),
        expr_fields: expr_fields.into(),
    };
    Ok(Box::new(Queue {
        newer: recipe.start()?,
        newer_rows: Vec::new(),
        older: Vec::new(),
        recipe,
    }))
}

/// What it takes to make another accumulator of the wrapped function.
struct Recipe {
    function: Arc<AggregateUDF>,
    return_field: FieldRef,
    schema: Schema,
    name: String,
    exprs: Vec<Arc<dyn PhysicalExpr>>,
    expr_fields: Vec<FieldRef>,
}

impl Recipe {
    fn start(&self) -> Result<Box<dyn Accumulator>> {
        self.function.accumulator(AccumulatorArgs {
            return_field: self.return_field.clone(),
            schema: &self.schema,
            ignore_nulls: false,
            order_bys: &[],
            is_reversed: false,
            name: &self.name,
            is_distinct: false,
            exprs: &self.exprs,
            expr_fields: &self.expr_fields,
        })
    }
}

/// The rows of a frame as a queue of two stacks, so that each row costs a constant time.
struct Queue {
    recipe: Recipe,
    /// The rows that have come since `older` was last filled, and their aggregate.
    newer_rows: Vec<Vec<ArrayRef>>,
    newer: Box<dyn Accumulator>,
    /// For each older row, the state of it and the older rows after it. The oldest row is last.
    older: Vec<Vec<ScalarValue>>,
}

impl Queue {
    fn refill(&mut self) -> Result<()> {
        let mut rest = self.recipe.start()?;
        for columns in self.newer_rows.drain(..).rev() {
            for row in (0..columns[0].len()).rev() {
                rest.update_batch(
                    &columns.iter().map(|column| column.slice(row, 1)).collect::<Vec<_>>(),
                )?;
                self.older.push(rest.state()?);
            }
        }
        self.newer = self.recipe.start()?;
        Ok(())
    }
}

impl Accumulator for Queue {
    fn update_batch(&mut self, columns: &[ArrayRef]) -> Result<()> {
        self.newer_rows.push(columns.into());
        self.newer.update_batch(columns)
    }

    fn retract_batch(&mut self, columns: &[ArrayRef]) -> Result<()> {
        for _ in 0..columns[0].len() {
            if self.older.is_empty() {
                self.refill()?;
            }
            self.older.pop();
        }
        Ok(())
    }

    fn supports_retract_batch(&self) -> bool {
        true
    }

    fn evaluate(&mut self) -> Result<ScalarValue> {
        let mut all = self.recipe.start()?;
        for state in self.older.last().into_iter().chain([&self.newer.state()?]) {
            all.merge_batch(&state.iter().map(ScalarValue::to_array).collect::<Result<Vec<_>>>()?)?;
        }
        all.evaluate()
    }

    fn state(&mut self) -> Result<Vec<ScalarValue>> {
        internal_err!("a window has no partial stage")
    }

    fn merge_batch(&mut self, _: &[ArrayRef]) -> Result<()> {
        internal_err!("a window has no partial stage")
    }

    fn size(&self) -> usize {
        size_of::<Self>()
            + self.older.len() * self.older.first().map_or(0, ScalarValue::size_of_vec)
    }
}

impl fmt::Debug for Queue {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&self.recipe.name)
    }
}
