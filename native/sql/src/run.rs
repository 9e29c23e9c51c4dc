//! Optimises and runs a logical plan, and converts its rows to the Arrow types that the core addon
//! uses.

use std::sync::Arc;

use datafusion::{
    arrow::{
        array::{AsArray, RecordBatch, StructArray},
        datatypes::{DataType, Decimal128Type, Decimal256Type, Fields},
    },
    common::{DataFusionError, config::ConfigNonZeroUsize, tree_node::TreeNodeRecursion},
    datasource::source_as_provider,
    execution::SessionState,
    logical_expr::LogicalPlan,
    physical_plan::{
        ExecutionPlan, execute_stream,
        joins::HashJoinExec,
        statistics::{StatisticsArgs, StatisticsContext},
    },
};
use futures::{
    StreamExt, TryStreamExt,
    stream::{self, BoxStream},
};
use lancewright_base::{Code, Result, types::Field};

use crate::{
    columns::nullable_type,
    corrections::optimise,
    failure::{Failure, PlanResult, from_datafusion},
    functions::{cast_strictly, interval_fields, interval_structs},
    table::HostTable,
};

/// The target size limit of a batch, both inside DataFusion and in the results.
const BATCH_BYTES: usize = 8 << 20;

/// The number of batches that must fit the memory limit, because each operator in each partition
/// holds some.
const BATCHES_PER_LIMIT: usize = 128;

/// The approximate ratio of a hash join's memory to the size of its build side.
const HASH_OVERHEAD: usize = 3;

pub struct Execution {
    pub fields: Vec<Field>,
    state: SessionState,
    logical: LogicalPlan,
    physical: Arc<dyn ExecutionPlan>,
}

impl Execution {
    pub async fn new(
        mut state: SessionState,
        plan: LogicalPlan,
        memory: usize,
    ) -> PlanResult<Self> {
        let logical = optimise(plan.clone(), &state)?;
        let typed = plan.schema().fields().iter().zip(logical.schema().fields());
        let fields = typed.map(|(named, typed)| {
            let ty = match typed.data_type() {
                DataType::Interval(_) => DataType::Struct(interval_fields()),
                other => other.clone(),
            };
            let field = Field::from_arrow(&(**named).clone().with_data_type(ty));
            let field = field.map_err(|ty| {
                let message =
                    format!("Column {:?} holds {ty}, which has no type here.", named.name());
                Failure::new(Code::Unsupported, message).with_remedy("CAST it to VARCHAR")
            })?;
            Ok(Field::new(field.name, nullable_type(&field.ty)))
        });
        let fields = fields.collect::<PlanResult<_>>()?;

        let execution = &mut state.config_mut().options_mut().execution;
        let batch_bytes = BATCH_BYTES.min(memory / BATCHES_PER_LIMIT);
        let batch_rows = (batch_bytes / widest_row(&logical)?).clamp(1, execution.batch_size.get());
        execution.batch_size = ConfigNonZeroUsize::try_new(batch_rows)?;
        if is_order_preserving(&logical) {
            execution.target_partitions = 1;
        }
        let physical = state.query_planner().create_physical_plan(&logical, &state).await?;
        let mut execution = Self { fields, state, logical, physical };
        if build_side_bytes(&execution.physical)
            .is_some_and(|bytes| bytes.saturating_mul(HASH_OVERHEAD) > memory)
        {
            execution.join_by_sorting().await?;
        }
        Ok(execution)
    }

    pub fn rows(mut self) -> BoxStream<'static, Result<StructArray>> {
        let fields: Fields = self.fields.iter().map(|field| field.to_arrow()).collect();
        let starting = async move {
            loop {
                let batches = execute_stream(self.physical.clone(), self.state.task_ctx())?;
                let (first, rest) = batches.into_future().await;
                // Hash joins build their tables before the first row is produced, so a retry at
                // this point repeats no row.
                let is_exhausted = |error: &DataFusionError| {
                    matches!(error.find_root(), DataFusionError::ResourcesExhausted(_))
                };
                if !matches!(&first, Some(Err(error)) if is_exhausted(error) && self.may_sort_instead())
                {
                    return Ok::<_, DataFusionError>(stream::iter(first).chain(rest));
                }
                drop(rest);
                self.join_by_sorting().await?;
            }
        };
        let pieces = move |batch| {
            let fields = fields.clone();
            stream::iter(split_by_size(batch)).map(move |piece| in_layout(&piece, &fields))
        };
        stream::once(starting)
            .try_flatten()
            .map_ok(pieces)
            .try_flatten()
            .map_err(|error| from_datafusion(&error))
            .boxed()
    }

    fn may_sort_instead(&self) -> bool {
        self.state.config_options().optimizer.prefer_hash_join
            && build_side_bytes(&self.physical).is_some()
    }

    /// Plans the query again with sort-merge joins, which can spill to disk. DataFusion's hash join
    /// cannot.
    async fn join_by_sorting(&mut self) -> Result<(), DataFusionError> {
        let options = self.state.config_mut().options_mut();
        options.optimizer.prefer_hash_join = false;
        // With one partition, DataFusion would choose a hash join regardless.
        options.execution.target_partitions = options.execution.target_partitions.max(2);
        self.physical =
            self.state.query_planner().create_physical_plan(&self.logical, &self.state).await?;
        Ok(())
    }
}

/// Whether `plan` only scans, projects and limits. Such a plan runs in one partition, so that its
/// rows keep their order. Its scans still decode in parallel.
fn is_order_preserving(plan: &LogicalPlan) -> bool {
    use LogicalPlan::*;
    matches!(
        plan,
        TableScan(_)
            | Projection(_)
            | SubqueryAlias(_)
            | Limit(_)
            | Values(_)
            | Unnest(_)
            | EmptyRelation(_)
            | Explain(_)
            | Analyze(_)
    ) && plan.inputs().into_iter().all(is_order_preserving)
}

fn widest_row(plan: &LogicalPlan) -> PlanResult<usize> {
    let mut widest = 1;
    plan.apply_with_subqueries(|node| {
        if let LogicalPlan::TableScan(scan) = node
            && let Some(table) = source_as_provider(&scan.source)?.downcast_ref::<HostTable>()
        {
            widest = widest.max(table.row_bytes(&scan.projected_schema));
        }
        Ok(TreeNodeRecursion::Continue)
    })?;
    Ok(widest)
}

/// The estimated size of the largest build side among the plan's hash joins, or `None` if it has
/// none.
fn build_side_bytes(plan: &Arc<dyn ExecutionPlan>) -> Option<usize> {
    let own = plan.downcast_ref::<HashJoinExec>().map(|join| {
        let statistics =
            StatisticsContext::new().compute(&**join.left(), &StatisticsArgs::new()).ok();
        statistics.and_then(|known| known.total_byte_size.get_value().copied()).unwrap_or(0)
    });
    plan.children().into_iter().map(build_side_bytes).fold(own, Option::max)
}

/// Splits a batch by the size of its strings. String views can share bytes, so a small batch may
/// expand to more text than one array holds.
fn split_by_size(batch: RecordBatch) -> impl Iterator<Item = RecordBatch> {
    let mut pending = vec![batch];
    std::iter::from_fn(move || {
        loop {
            let batch = pending.pop()?;
            let texts = batch.columns().iter().filter_map(|column| column.as_string_view_opt());
            let bytes: usize =
                texts.flat_map(|text| text.lengths()).map(|length| length as usize).sum();
            match batch.num_rows() {
                0 => {}
                rows if rows == 1 || bytes <= BATCH_BYTES => return Some(batch),
                rows => pending
                    .extend([batch.slice(rows / 2, rows - rows / 2), batch.slice(0, rows / 2)]),
            }
        }
    })
}

fn in_layout(batch: &RecordBatch, fields: &Fields) -> Result<StructArray, DataFusionError> {
    let columns = batch.columns().iter().zip(fields).map(|(column, field)| {
        match column.data_type() {
            DataType::Interval(_) => return interval_structs(column),
            // Arrow's arithmetic fails only beyond 128 or 256 bits, which hold a digit more than a decimal may have.
            DataType::Decimal128(digits, _) => {
                column.as_primitive::<Decimal128Type>().validate_decimal_precision(*digits)?
            }
            DataType::Decimal256(digits, _) => {
                column.as_primitive::<Decimal256Type>().validate_decimal_precision(*digits)?
            }
            _ => {}
        }
        cast_strictly(column, field.data_type())
    });
    Ok(StructArray::try_new_with_length(
        fields.clone(),
        columns.collect::<Result<_, _>>()?,
        None,
        batch.num_rows(),
    )?)
}
