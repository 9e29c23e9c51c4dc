//! A table whose rows the host supplies.

mod scan;
mod slices;

use std::{collections::BTreeSet, sync::Arc};

use async_trait::async_trait;
use datafusion::{
    arrow::datatypes::{self as arrow, DataType, Schema, SchemaRef},
    catalog::{Session, TableProvider},
    common::{DFSchema, Result, Statistics, stats::Precision},
    logical_expr::{Expr, TableProviderFilterPushDown, TableType, lit, utils::conjunction},
    physical_plan::{ExecutionPlan, filter::FilterExecBuilder},
};

use self::scan::HostScan;
use crate::{
    columns::{ADDRESS, column_of},
    filter::Filter,
    host::{Host, Scan, Size, TableInfo},
};

/// The fewest rows for which another scan partition is worthwhile.
const MIN_PART_ROWS: usize = 16_384;

/// The assumed size of a variable-width value.
const TYPICAL_BYTES: usize = 32;

#[derive(Debug)]
pub struct HostTable {
    host: Host,
    table: TableInfo,
    schema: SchemaRef,
}

impl HostTable {
    pub fn new(host: Host, table: TableInfo, with_addresses: bool) -> Self {
        let columns = table
            .fields
            .iter()
            .map(|field| column_of(&field.name, &field.ty).with_nullable(field.ty.nullable));
        let address = with_addresses.then(|| arrow::Field::new(ADDRESS, DataType::UInt64, false));
        let schema = Arc::new(Schema::new(columns.chain(address).collect::<Vec<_>>()));
        Self { host, table, schema }
    }

    /// Estimates the bytes of one row of `columns`, from their types and the table's stored size.
    pub fn row_bytes(&self, columns: &DFSchema) -> usize {
        let stored = self.table.size.map_or(0, |Size { rows, bytes }| bytes / rows.max(1));
        let may_be_long =
            columns.fields().iter().any(|field| field.data_type().primitive_width().is_none());
        width_of(columns.as_arrow()).max(if may_be_long { stored } else { 0 })
    }

    /// Scans with `filters` of which the core cannot evaluate some. The optimiser may rewrite a filter
    /// to such a form after the table has accepted it.
    async fn scan_then_filter(
        &self,
        state: &dyn Session,
        columns: &[usize],
        filters: &[Expr],
    ) -> Result<Arc<dyn ExecutionPlan>> {
        let is_pushed = |filter: &Expr| Filter::of([filter], &self.schema).is_some();
        let (pushed, rest): (Vec<_>, Vec<_>) = filters.iter().cloned().partition(is_pushed);
        let mut read = BTreeSet::from_iter(columns.iter().copied());
        for column in rest.iter().flat_map(Expr::column_refs) {
            read.insert(self.schema.index_of(&column.name)?);
        }
        let read = Vec::from_iter(read);
        let rows = self.scan(state, Some(&read), &pushed, None).await?;
        let predicate = conjunction(rest).unwrap_or(lit(true));
        let predicate = state.create_physical_expr(predicate, &rows.schema().try_into()?)?;
        let kept = columns.iter().map(|column| read.partition_point(|other| other < column));
        let filter =
            FilterExecBuilder::new(predicate, rows).apply_projection(Some(kept.collect()))?;
        Ok(Arc::new(filter.build()?))
    }

    fn statistics_of(
        &self,
        schema: &Schema,
        filter: Option<&Filter>,
        limit: Option<usize>,
    ) -> Statistics {
        let mut statistics = Statistics::new_unknown(schema);
        let Some(Size { rows, .. }) = self.table.size else { return statistics };
        let selectivity = filter.map_or(1.0, |filter| filter.selectivity);
        let rows = ((rows as f64 * selectivity).ceil() as usize).min(limit.unwrap_or(usize::MAX));
        // Each partition applies the limit separately, so the row count is inexact with a limit.
        let is_exact = filter.is_none() && limit.is_none();
        statistics.num_rows =
            if is_exact { Precision::Exact(rows) } else { Precision::Inexact(rows) };
        statistics.total_byte_size = Precision::Inexact(rows.saturating_mul(width_of(schema)));
        statistics
    }
}

#[async_trait]
impl TableProvider for HostTable {
    fn schema(&self) -> SchemaRef {
        self.schema.clone()
    }

    fn table_type(&self) -> TableType {
        TableType::Base
    }

    fn statistics(&self) -> Option<Statistics> {
        Some(self.statistics_of(&self.schema, None, None))
    }

    fn supports_filters_pushdown(
        &self,
        filters: &[&Expr],
    ) -> Result<Vec<TableProviderFilterPushDown>> {
        let support =
            |&filter: &&Expr| match self.table.size.and(Filter::of([filter], &self.schema)) {
                Some(_) => TableProviderFilterPushDown::Exact,
                None => TableProviderFilterPushDown::Unsupported,
            };
        Ok(filters.iter().map(support).collect())
    }

    async fn scan(
        &self,
        state: &dyn Session,
        projection: Option<&[usize]>,
        filters: &[Expr],
        limit: Option<usize>,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        let mut columns =
            projection.map_or_else(|| (0..self.schema.fields().len()).collect(), <[usize]>::to_vec);
        let filter = Filter::of(filters, &self.schema);
        if filter.is_none() {
            return self.scan_then_filter(state, &columns, filters).await;
        }
        let schema = Arc::new(self.schema.project(&columns)?);
        let with_addresses = columns.contains(&self.table.fields.len());
        columns.retain(|&column| column < self.table.fields.len());

        let filter = filter.filter(|_| !filters.is_empty());
        let statistics = self.statistics_of(&schema, filter.as_ref(), limit);
        let rows = self.table.size.map_or(0, |size| size.rows);
        let parts = (rows / MIN_PART_ROWS).clamp(1, state.config().target_partitions());
        let scan =
            Scan { table: self.table.id, columns, with_addresses, filter, limit, part: 0, parts };
        let filters: Vec<_> = filters.iter().map(ToString::to_string).collect();
        let label = (self.table.label.clone(), filters.join(" AND "));
        Ok(Arc::new(HostScan::new(self.host.clone(), scan, schema, statistics, label)))
    }
}

fn width_of(schema: &Schema) -> usize {
    fn width(ty: &DataType) -> usize {
        match ty {
            DataType::FixedSizeList(item, size) => width(item.data_type()) * *size as usize,
            DataType::Struct(fields) => fields.iter().map(|field| width(field.data_type())).sum(),
            other => other.primitive_width().unwrap_or(TYPICAL_BYTES),
        }
    }
    schema.fields().iter().map(|field| width(field.data_type())).sum()
}
