//! Configures DataFusion's session state.

use std::{
    path::PathBuf,
    sync::{Arc, LazyLock},
};

use datafusion::{
    arrow::datatypes::{DataType, Field, FieldRef},
    common::Result,
    execution::{
        SessionState, SessionStateBuilder, SessionStateDefaults, runtime_env::RuntimeEnvBuilder,
    },
    logical_expr::planner::TypePlanner,
    prelude::SessionConfig,
    sql::sqlparser::ast,
};
use lancewright_base::{Code, runtime};
use serde::Deserialize;

use crate::{
    catalog::{CATALOG, ROOT},
    corrections::{SpanOperators, optimiser_rules},
    failure::refusal,
    functions, memory,
};

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Limits {
    pub memory: usize,
    pub spill_directory: PathBuf,
}

/// The least memory for each partition, which needs room for several batches.
const MIN_PARTITION_BYTES: usize = 16 << 20;

/// Four times DataFusion's default, which spreads the cost of each batch further. A statement over
/// wide rows or with little memory gets smaller ones.
const MAX_BATCH_ROWS: usize = 32_768;

/// The session state that every statement starts with a copy of.
static TEMPLATE: LazyLock<SessionState> = LazyLock::new(|| {
    let mut config = SessionConfig::new()
        .with_batch_size(MAX_BATCH_ROWS)
        .with_default_catalog_and_schema(CATALOG, ROOT)
        .with_create_default_catalog_and_schema(false)
        .with_information_schema(true);
    let options = config.options_mut();
    // Names keep their case, as JavaScript's do. `plan::identifier_case` resolves those written in
    // another case.
    options.sql_parser.enable_ident_normalization = false;
    options.sql_parser.collect_spans = true;
    // This keeps the order of a view or of `fts` in a query that only projects its rows.
    options.sql_parser.enable_subquery_sort_elimination = false;
    options.execution.time_zone = "UTC".parse().ok();
    // That check compares field metadata, which marks JSON columns and which some operators drop.
    options.execution.skip_physical_aggregate_schema_check = true;
    // With `SELECT -id AS id … GROUP BY t.id ORDER BY 1 LIMIT 1`, top-k aggregation mistakes the
    // alias for the grouping column, and keeps the wrong groups.
    options.optimizer.enable_topk_aggregation = false;
    // Our scans get their filters at planning time, and cannot use dynamic ones.
    options.optimizer.enable_dynamic_filter_pushdown = false;
    options.optimizer.enable_join_dynamic_filter_pushdown = false;

    let mut functions = SessionStateDefaults::default_scalar_functions();
    functions.extend(functions::built_in());
    SessionStateBuilder::new()
        .with_config(config)
        .with_expr_planners(vec![Arc::new(SpanOperators)])
        .with_type_planner(Arc::new(MoreTypes))
        .with_optimizer_rules(optimiser_rules())
        .with_default_features()
        .with_scalar_functions(functions)
        .build()
});

/// Makes the session state of one statement, with its own memory pool and its own value of `now()`.
pub fn begin(limits: &Limits) -> Result<SessionState> {
    let environment = RuntimeEnvBuilder::new()
        .with_memory_pool(Arc::new(memory::Pool::new(limits.memory)))
        .with_temp_file_path(&limits.spill_directory)
        .with_max_temp_directory_size(u64::MAX)
        .build_arc()?;
    let mut state = SessionStateBuilder::new_from_existing(TEMPLATE.clone())
        .with_runtime_env(environment)
        .build();
    let execution = &mut state.config_mut().options_mut().execution;
    execution.target_partitions =
        (limits.memory / MIN_PARTITION_BYTES).clamp(1, runtime::threads());
    // Each partition of a sort reserves this much memory for merging its spill files.
    let reserve = limits.memory / 16 / execution.target_partitions;
    execution.sort_spill_reservation_bytes = execution.sort_spill_reservation_bytes.min(reserve);
    state.mark_start_execution();
    // `now()` is truncated to milliseconds, so that it fits a JavaScript `Date` and a millisecond
    // column.
    let now = &mut state.execution_props_mut().query_execution_start_time;
    *now = now.map(|now| {
        now - std::time::Duration::from_nanos((now.timestamp_subsec_nanos() % 1_000_000).into())
    });
    Ok(state)
}

pub fn function_names(state: &SessionState) -> impl Iterator<Item = &String> {
    let scalar = state.scalar_functions().keys().chain(state.higher_order_functions().keys());
    scalar.chain(state.aggregate_functions().keys()).chain(state.window_functions().keys())
}

pub fn is_built_in(function: &str) -> bool {
    function_names(&TEMPLATE).any(|name| name == function)
}

/// Adds the SQL type names that DataFusion lacks.
#[derive(Debug)]
struct MoreTypes;

impl TypePlanner for MoreTypes {
    fn plan_type_field(&self, ty: &ast::DataType) -> Result<Option<FieldRef>> {
        use ast::DataType as Sql;
        let plain = |ty| Some(Arc::new(Field::new("", ty, true)));
        Ok(match ty {
            Sql::JSON | Sql::JSONB => Some(Arc::new(functions::json_field(""))),
            // DataFusion would keep only the type of the text, so that nothing checked it.
            Sql::Map(key, value, _)
                if [key, value].iter().any(|it| matches!(***it, Sql::JSON | Sql::JSONB)) =>
            {
                let remedy = "use JSON for the whole map, or TEXT inside it";
                return Err(refusal(Code::Unsupported, "A MAP of JSON is not supported.", remedy));
            }
            Sql::Blob(_) | Sql::Binary(None) | Sql::Varbinary(_) => plain(DataType::Binary),
            _ => None,
        })
    }
}
