//! The operator that reads a host's table, in partitions.

use std::{
    fmt,
    ops::Range,
    sync::{
        Arc,
        atomic::{AtomicU32, Ordering::Relaxed},
    },
};

use datafusion::{
    arrow::{
        array::{Array, RecordBatch, RecordBatchOptions, StructArray},
        compute::cast,
        datatypes::SchemaRef,
    },
    common::{Result, Statistics, tree_node::TreeNodeRecursion},
    execution::{SendableRecordBatchStream, TaskContext},
    physical_expr::{EquivalenceProperties, PhysicalExpr},
    physical_plan::{
        DisplayAs, DisplayFormatType, ExecutionPlan, Partitioning, PlanProperties,
        execution_plan::{Boundedness, EmissionType},
        metrics::{BaselineMetrics, ExecutionPlanMetricsSet, MetricsSet},
        statistics::StatisticsArgs,
        stream::RecordBatchStreamAdapter,
    },
};
use futures::{TryStreamExt, stream};

use super::slices::slice;
use crate::{
    failure::external_error,
    host::{Host, Request, Scan},
};

static NEXT_CURSOR: AtomicU32 = AtomicU32::new(0);

#[derive(Debug)]
pub struct HostScan {
    host: Host,
    scan: Scan,
    statistics: Statistics,
    /// The table and the filter, for `EXPLAIN`.
    label: (String, String),
    properties: Arc<PlanProperties>,
    metrics: ExecutionPlanMetricsSet,
}

impl HostScan {
    pub fn new(
        host: Host,
        scan: Scan,
        schema: SchemaRef,
        statistics: Statistics,
        label: (String, String),
    ) -> Self {
        let properties = Arc::new(PlanProperties::new(
            EquivalenceProperties::new(schema),
            Partitioning::UnknownPartitioning(scan.parts),
            EmissionType::Incremental,
            Boundedness::Bounded,
        ));
        Self { host, scan, statistics, label, properties, metrics: ExecutionPlanMetricsSet::new() }
    }
}

impl ExecutionPlan for HostScan {
    fn name(&self) -> &str {
        "ScanExec"
    }

    fn properties(&self) -> &Arc<PlanProperties> {
        &self.properties
    }

    fn children(&self) -> Vec<&Arc<dyn ExecutionPlan>> {
        Vec::new()
    }

    fn apply_expressions(
        &self,
        _: &mut dyn FnMut(&Arc<dyn PhysicalExpr>) -> Result<TreeNodeRecursion>,
    ) -> Result<TreeNodeRecursion> {
        Ok(TreeNodeRecursion::Continue)
    }

    fn with_new_children(
        self: Arc<Self>,
        _: Vec<Arc<dyn ExecutionPlan>>,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        Ok(self)
    }

    fn statistics_from_inputs(
        &self,
        _: &[Arc<Statistics>],
        args: &StatisticsArgs,
    ) -> Result<Arc<Statistics>> {
        let mut statistics = self.statistics.clone();
        if args.partition().is_some() && self.scan.parts > 1 {
            let selectivity = 1.0 / self.scan.parts as f64;
            statistics.num_rows = statistics.num_rows.with_estimated_selectivity(selectivity);
            statistics.total_byte_size =
                statistics.total_byte_size.with_estimated_selectivity(selectivity);
        }
        Ok(Arc::new(statistics))
    }

    fn metrics(&self) -> Option<MetricsSet> {
        Some(self.metrics.clone_inner())
    }

    fn execute(&self, part: usize, context: Arc<TaskContext>) -> Result<SendableRecordBatchStream> {
        let cursor = Cursor {
            host: self.host.clone(),
            id: NEXT_CURSOR.fetch_add(1, Relaxed),
            unopened: Some(Scan { part, ..self.scan.clone() }),
        };
        let (schema, step) = (self.schema(), context.session_config().batch_size());
        let metrics = BaselineMetrics::new(&self.metrics, part);
        let batches =
            stream::try_unfold(cursor, Cursor::next).map_ok(move |rows| {
                metrics.record_output(rows.len());
                let schema = schema.clone();
                let starts = (0..rows.len()).step_by(step);
                stream::iter(starts.map(move |start| {
                    batch_of(&rows, start..rows.len().min(start + step), &schema)
                }))
            });
        Ok(Box::pin(RecordBatchStreamAdapter::new(self.schema(), batches.try_flatten())))
    }
}

impl DisplayAs for HostScan {
    fn fmt_as(&self, format: DisplayFormatType, f: &mut fmt::Formatter) -> fmt::Result {
        let schema = self.schema();
        let columns: Vec<_> = schema.fields().iter().map(|field| field.name().as_str()).collect();
        let (table, filter) = &self.label;
        let mut facts = vec![
            format!("table={table}"),
            format!("partitions={}", self.scan.parts),
            format!("columns=[{}]", columns.join(", ")),
        ];
        facts.extend((!filter.is_empty()).then(|| format!("filter={filter}")));
        facts.extend(self.scan.limit.map(|limit| format!("limit={limit}")));
        match format {
            DisplayFormatType::TreeRender => f.write_str(&facts.join("\n")),
            _ => write!(f, "{}: {}", self.name(), facts.join(", ")),
        }
    }
}

/// An open scan in the host. Dropping the cursor closes the scan.
struct Cursor {
    host: Host,
    id: u32,
    unopened: Option<Scan>,
}

impl Cursor {
    async fn next(mut self) -> Result<Option<(StructArray, Self)>> {
        let scan = self.unopened.take();
        let request = Request::Read { cursor: self.id, scan: scan.as_ref() };
        Ok(self
            .host
            .exchange(request, None)
            .await
            .map_err(external_error)?
            .map(|rows| (rows, self)))
    }
}

impl Drop for Cursor {
    fn drop(&mut self) {
        if self.unopened.is_none() {
            drop(self.host.send(Request::Close { cursor: self.id }, None));
        }
    }
}

fn batch_of(all: &StructArray, rows: Range<usize>, schema: &SchemaRef) -> Result<RecordBatch> {
    let columns = all.columns().iter().zip(schema.fields());
    let columns =
        columns.map(|(column, field)| cast(&slice(column, rows.clone())?, field.data_type()));
    let options = RecordBatchOptions::new().with_row_count(Some(rows.len()));
    Ok(RecordBatch::try_new_with_options(
        schema.clone(),
        columns.collect::<Result<_, _>>()?,
        &options,
    )?)
}
