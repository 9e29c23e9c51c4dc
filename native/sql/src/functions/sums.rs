//! `sum` and `avg` of integers, decimals and durations. They add in 128 bits and fail on overflow.
//! DataFusion's wrap around, or add floats.

use std::sync::Arc;

use datafusion::{
    arrow::{
        array::{
            Array, ArrayRef, AsArray, BooleanArray, Decimal128Array, Float64Array, Int64Array,
        },
        buffer::NullBuffer,
        datatypes::{
            DECIMAL128_MAX_PRECISION, DataType, Decimal128Type, Field, FieldRef, Int64Type,
        },
    },
    common::{DataFusionError, Result, ScalarValue, utils::SingleRowListArrayBuilder},
    logical_expr::{
        Accumulator, AggregateUDF, AggregateUDFImpl, EmitTo, GroupsAccumulator, ReversedUDAF,
        Signature, Volatility,
        function::{AccumulatorArgs, StateFieldsArgs},
        utils::AggregateOrderSensitivity,
    },
};
use foldhash::HashMap;
use lancewright_base::Code;

use super::{arithmetic::scaled_ratio, cast_strictly};
use crate::{columns::sql_name, failure::refusal};

/// The type in which totals pass from one stage of an aggregation to the next. They may have more
/// digits than it declares.
const TOTAL: DataType = DataType::Decimal128(DECIMAL128_MAX_PRECISION, 0);

/// The exact `sum` or `avg`, if `name` is one of them and `ty` is a type that they take.
pub fn exact_aggregate(name: &str, ty: &DataType) -> Option<Arc<AggregateUDF>> {
    let is_exact =
        ty.is_integer() || matches!(ty, DataType::Decimal128(..) | DataType::Duration(_));
    (is_exact && matches!(name, "sum" | "avg")).then(|| {
        Arc::new(
            Exact { is_mean: name == "avg", signature: Signature::any(1, Volatility::Immutable) }
                .into(),
        )
    })
}

#[derive(Debug, PartialEq, Eq, Hash)]
struct Exact {
    is_mean: bool,
    signature: Signature,
}

impl Exact {
    fn totals(&self, arguments: &AccumulatorArgs) -> Totals {
        let scale = match arguments.expr_fields[0].data_type() {
            DataType::Decimal128(_, scale) => *scale,
            _ => 0,
        };
        let result = arguments.return_field.data_type().clone();
        Totals { sums: Vec::new(), counts: Vec::new(), is_mean: self.is_mean, scale, result }
    }
}

impl AggregateUDFImpl for Exact {
    fn name(&self) -> &str {
        if self.is_mean { "avg" } else { "sum" }
    }

    fn signature(&self) -> &Signature {
        &self.signature
    }

    fn return_type(&self, given: &[DataType]) -> Result<DataType> {
        Ok(match &given[0] {
            duration @ DataType::Duration(_) => duration.clone(),
            _ if self.is_mean => DataType::Float64,
            DataType::Decimal128(digits, scale) => {
                DataType::Decimal128((digits + 10).min(DECIMAL128_MAX_PRECISION), *scale)
            }
            integer if integer.is_unsigned_integer() => DataType::UInt64,
            _ => DataType::Int64,
        })
    }

    fn state_fields(&self, arguments: StateFieldsArgs) -> Result<Vec<FieldRef>> {
        let field =
            |part, ty| Arc::new(Field::new(format!("{}[{part}]", arguments.name), ty, true));
        Ok(match arguments.is_distinct {
            true => vec![field("values", DataType::new_list(TOTAL, true))],
            false => vec![field("sum", TOTAL), field("count", DataType::Int64)],
        })
    }

    fn accumulator(&self, arguments: AccumulatorArgs) -> Result<Box<dyn Accumulator>> {
        let distinct = arguments.is_distinct.then(HashMap::default);
        Ok(Box::new(Total { sum: 0, count: 0, distinct, finisher: self.totals(&arguments) }))
    }

    fn groups_accumulator_supported(&self, arguments: AccumulatorArgs) -> bool {
        !arguments.is_distinct
    }

    fn create_groups_accumulator(
        &self,
        arguments: AccumulatorArgs,
    ) -> Result<Box<dyn GroupsAccumulator>> {
        Ok(Box::new(self.totals(&arguments)))
    }

    fn order_sensitivity(&self) -> AggregateOrderSensitivity {
        AggregateOrderSensitivity::Insensitive
    }

    fn reverse_expr(&self) -> ReversedUDAF {
        ReversedUDAF::Identical
    }
}

/// The sum and the count of each group.
#[derive(Debug)]
struct Totals {
    sums: Vec<i128>,
    counts: Vec<i64>,
    is_mean: bool,
    /// The scale of the values, if they are decimals.
    scale: i8,
    result: DataType,
}

impl Totals {
    /// Adds each row's value and count to its group, but for the rows that are null in `nulls`.
    fn add(
        &mut self,
        values: &[i128],
        count_of: impl Fn(usize) -> i64,
        nulls: Option<&NullBuffer>,
        groups: &[usize],
        size: usize,
    ) -> Result<()> {
        self.sums.resize(size, 0);
        self.counts.resize(size, 0);
        let mut has_overflowed = false;
        let mut add = |row: usize| {
            let group = groups[row];
            let (sum, overflows) = self.sums[group].overflowing_add(values[row]);
            self.sums[group] = sum;
            self.counts[group] += count_of(row);
            has_overflowed |= overflows;
        };
        match nulls {
            Some(nulls) => nulls.valid_indices().for_each(&mut add),
            None => (0..values.len()).for_each(&mut add),
        }
        if has_overflowed { Err(self.overflow()) } else { Ok(()) }
    }

    fn finish(&self, sums: Vec<i128>, counts: &[i64]) -> Result<ArrayRef> {
        let nulls = Some(counts.iter().map(|&count| count > 0).collect::<NullBuffer>())
            .filter(|nulls| nulls.null_count() > 0);
        let with_counts =
            || sums.iter().zip(counts).map(|(&sum, &count)| (sum, i128::from(count.max(1))));
        if self.result == DataType::Float64 {
            let means =
                with_counts().map(|(sum, count)| scaled_ratio(sum, count, -i32::from(self.scale)));
            return Ok(Arc::new(Float64Array::new(means.collect(), nulls)));
        }
        let rounded = |(sum, count): (i128, i128)| sum / count + sum % count * 2 / count;
        let totals = if self.is_mean { with_counts().map(rounded).collect() } else { sums.into() };
        let totals = Decimal128Array::new(totals, nulls);
        match self.result {
            DataType::Decimal128(digits, _) => {
                totals.validate_decimal_precision(digits).map_err(|_| self.overflow())?;
                Ok(Arc::new(totals.with_data_type(self.result.clone())))
            }
            _ => {
                let integer =
                    if self.result.is_integer() { &self.result } else { &DataType::Int64 };
                let integers = cast_strictly(&totals.with_data_type(TOTAL), integer)
                    .map_err(|_| self.overflow())?;
                cast_strictly(&integers, &self.result)
            }
        }
    }

    fn overflow(&self) -> DataFusionError {
        let (limit, wider) = match &self.result {
            ty if ty.is_integer() => (sql_name(ty), "DECIMAL(38, 0)"),
            DataType::Duration(_) => ("a duration".into(), "BIGINT and then to DOUBLE"),
            _ => ("38 digits".into(), "DOUBLE"),
        };
        refusal(
            Code::InvalidValue,
            format!("A sum is too large for {limit}."),
            &format!("CAST its values to {wider}"),
        )
    }
}

impl GroupsAccumulator for Totals {
    fn update_batch(
        &mut self,
        given: &[ArrayRef],
        groups: &[usize],
        filter: Option<&BooleanArray>,
        size: usize,
    ) -> Result<()> {
        let values = widened(&given[0])?;
        self.add(values.values(), |_| 1, nulls_of(&values, filter).as_ref(), groups, size)
    }

    fn merge_batch(&mut self, states: &[ArrayRef], groups: &[usize], size: usize) -> Result<()> {
        let (sums, counts) =
            (states[0].as_primitive::<Decimal128Type>(), states[1].as_primitive::<Int64Type>());
        self.add(sums.values(), |row| counts.value(row), sums.nulls(), groups, size)
    }

    fn state(&mut self, emit: EmitTo) -> Result<Vec<ArrayRef>> {
        let sums = Decimal128Array::from(emit.take_needed(&mut self.sums)).with_data_type(TOTAL);
        Ok(vec![Arc::new(sums), Arc::new(Int64Array::from(emit.take_needed(&mut self.counts)))])
    }

    fn convert_to_state(
        &self,
        given: &[ArrayRef],
        filter: Option<&BooleanArray>,
    ) -> Result<Vec<ArrayRef>> {
        let values = widened(&given[0])?;
        let sums = Decimal128Array::new(values.values().clone(), nulls_of(&values, filter));
        Ok(vec![
            Arc::new(sums.with_data_type(TOTAL)),
            Arc::new(Int64Array::from_value(1, values.len())),
        ])
    }

    fn evaluate(&mut self, emit: EmitTo) -> Result<ArrayRef> {
        let (sums, counts) = (emit.take_needed(&mut self.sums), emit.take_needed(&mut self.counts));
        self.finish(sums, &counts)
    }

    fn size(&self) -> usize {
        self.sums.capacity() * size_of::<i128>() + self.counts.capacity() * size_of::<i64>()
    }
}

/// The sum and the count of one group, or of a window's frame.
#[derive(Debug)]
struct Total {
    sum: i128,
    count: i64,
    /// For `DISTINCT`, how often each value occurs.
    distinct: Option<HashMap<i128, i64>>,
    finisher: Totals,
}

impl Total {
    /// Adds `values` if `sign` is 1, and takes them away if it is -1.
    fn change(&mut self, values: &ArrayRef, sign: i64) -> Result<()> {
        for value in widened(values)?.iter().flatten() {
            if let Some(distinct) = &mut self.distinct {
                let times = distinct.entry(value).or_default();
                *times += sign;
                match (*times, sign) {
                    (0, _) => _ = distinct.remove(&value),
                    (1, 1) => {}
                    _ => continue,
                }
            }
            self.add(if sign < 0 { -value } else { value }, sign)?;
        }
        Ok(())
    }

    fn add(&mut self, sum: i128, count: i64) -> Result<()> {
        self.sum = self.sum.checked_add(sum).ok_or_else(|| self.finisher.overflow())?;
        self.count += count;
        Ok(())
    }
}

impl Accumulator for Total {
    fn update_batch(&mut self, given: &[ArrayRef]) -> Result<()> {
        self.change(&given[0], 1)
    }

    fn retract_batch(&mut self, given: &[ArrayRef]) -> Result<()> {
        self.change(&given[0], -1)
    }

    fn supports_retract_batch(&self) -> bool {
        true
    }

    fn state(&mut self) -> Result<Vec<ScalarValue>> {
        let total = |value| ScalarValue::Decimal128(Some(value), DECIMAL128_MAX_PRECISION, 0);
        let Some(distinct) = &self.distinct else {
            return Ok(vec![total(self.sum), self.count.into()]);
        };
        let values =
            Decimal128Array::from_iter_values(distinct.keys().copied()).with_data_type(TOTAL);
        Ok(vec![SingleRowListArrayBuilder::new(Arc::new(values)).build_list_scalar()])
    }

    fn merge_batch(&mut self, states: &[ArrayRef]) -> Result<()> {
        if self.distinct.is_some() {
            return states[0]
                .as_list::<i32>()
                .iter()
                .flatten()
                .try_for_each(|values| self.change(&values, 1));
        }
        let (sums, counts) =
            (states[0].as_primitive::<Decimal128Type>(), states[1].as_primitive::<Int64Type>());
        sums.iter()
            .zip(counts)
            .filter_map(|(sum, count)| sum.zip(count))
            .try_for_each(|(sum, count)| self.add(sum, count))
    }

    fn evaluate(&mut self) -> Result<ScalarValue> {
        ScalarValue::try_from_array(&self.finisher.finish(vec![self.sum], &[self.count])?, 0)
    }

    fn size(&self) -> usize {
        size_of::<Self>()
            + self
                .distinct
                .as_ref()
                .map_or(0, |distinct| distinct.capacity() * size_of::<(i128, i64)>())
    }
}

/// Integers, decimals or durations as their counts in 128 bits.
fn widened(values: &ArrayRef) -> Result<Decimal128Array> {
    Ok(match values.data_type() {
        DataType::Decimal128(..) => values.as_primitive().clone(),
        DataType::UInt64 => cast_strictly(values, &TOTAL)?.as_primitive().clone(),
        _ => cast_strictly(values, &DataType::Int64)?.as_primitive::<Int64Type>().unary(i128::from),
    })
}

/// Marks as null the rows that are null, or that do not pass an aggregate's `FILTER`.
fn nulls_of(values: &dyn Array, filter: Option<&BooleanArray>) -> Option<NullBuffer> {
    let passing = filter.and_then(|filter| {
        NullBuffer::union(Some(&NullBuffer::new(filter.values().clone())), filter.nulls())
    });
    NullBuffer::union(values.nulls(), passing.as_ref())
}
