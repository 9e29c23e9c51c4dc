//! A table whose rows the host supplies.

mod filter;
mod scan;
mod slices;

use std::sync::Arc;

use async_trait::async_trait;
use datafusion::{
    arrow::datatypes::{self as arrow, DataType, Schema, SchemaRef},
    catalog::{Session, TableProvider},
    common::{DFSchema, Result, Statistics, stats::Precision},
    logical_expr::{Expr, TableProviderFilterPushDown, TableType},
    physical_plan::ExecutionPlan,
};
pub use filter::Filter;
use lancewright_base::types::{Field, Kind, Type};

use self::scan::HostScan;
use crate::host::{Described, Host, Scan, Size};

/// The name of the row address column, which comes last in the target of an `UPDATE` or `DELETE`.
pub const ADDRESS: &str = "_rowaddr";

/// The fewest rows for which another scan partition is worthwhile.
const MIN_PART_ROWS: usize = 16_384;

/// The assumed size of a variable-width value.
const TYPICAL_BYTES: usize = 32;

#[derive(Debug)]
pub struct HostTable {
    host: Host,
    table: Described,
    schema: SchemaRef,
}

impl HostTable {
    pub fn new(host: Host, table: Described, with_addresses: bool) -> Self {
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

    fn statistics_of(
        &self,
        schema: &Schema,
        filter: Option<&Filter>,
        limit: Option<usize>,
    ) -> Statistics {
        let mut statistics = Statistics::new_unknown(schema);
        let Some(Size { rows, .. }) = self.table.size else { return statistics };
        let share = filter.map_or(1.0, |filter| filter.share);
        let rows = ((rows as f64 * share).ceil() as usize).min(limit.unwrap_or(usize::MAX));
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
        projection: Option<&Vec<usize>>,
        filters: &[Expr],
        limit: Option<usize>,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        let mut columns =
            projection.cloned().unwrap_or_else(|| (0..self.schema.fields().len()).collect());
        let schema = Arc::new(self.schema.project(&columns)?);
        let with_addresses = columns.contains(&self.table.fields.len());
        columns.retain(|&column| column < self.table.fields.len());

        let filter = Filter::of(filters, &self.schema).filter(|_| !filters.is_empty());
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

/// The Arrow field for a column inside DataFusion. Strings become `Utf8View`, on which DataFusion
/// is fastest.
pub fn column_of(name: &str, ty: &Type) -> arrow::Field {
    let field = Field::new(name, loosened(ty)).to_arrow();
    match field.data_type() {
        DataType::Utf8 => field.with_data_type(DataType::Utf8View),
        _ => field,
    }
}

/// Makes `ty` and its nested fields nullable, as in the core's arrays. The keys of maps and the
/// items of vectors stay non-nullable.
pub fn loosened(ty: &Type) -> Type {
    let inner = |ty: &Type| Box::new(loosened(ty));
    let kind = match &ty.kind {
        Kind::Vector { size, item } => {
            Kind::Vector { size: *size, item: Box::new(Type { nullable: false, ..loosened(item) }) }
        }
        Kind::List { item } => Kind::List { item: inner(item) },
        Kind::Map { key, value } => Kind::Map {
            key: Box::new(Type { nullable: false, ..loosened(key) }),
            value: inner(value),
        },
        Kind::Struct { fields } => Kind::Struct {
            fields: fields
                .iter()
                .map(|field| Field::new(&field.name, loosened(&field.ty)))
                .collect(),
        },
        leaf => leaf.clone(),
    };
    Type { kind, nullable: true, large: ty.large }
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
