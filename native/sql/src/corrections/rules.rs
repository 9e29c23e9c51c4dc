//! DataFusion's optimiser rules, without the rewrites that change a result.

use std::sync::Arc;

use datafusion::{
    common::{Result, tree_node::Transformed},
    logical_expr::{Aggregate, Expr, LogicalPlan},
    optimizer::{
        ApplyOrder, Optimizer, OptimizerConfig, OptimizerRule, push_down_filter::PushDownFilter,
    },
};

pub fn optimiser_rules() -> Vec<Arc<dyn OptimizerRule + Send + Sync>> {
    let mut rules = Optimizer::new().rules;
    for rule in &mut rules {
        if rule.name() == PushDownFilter::new().name() {
            *rule = Arc::new(PushDownFilterToTotals(PushDownFilter::new()));
        }
    }
    rules
}

/// Whether `aggregate` may give a row for no rows, as without `GROUP BY` or with `ROLLUP`.
pub fn is_total(aggregate: &Aggregate) -> bool {
    matches!(aggregate.group_expr[..], [] | [Expr::GroupingSet(_), ..])
}

/// Moves filters down a plan, but not past a total. DataFusion would move a condition without
/// columns there, and the total would then appear although the condition is false.
#[derive(Debug)]
struct PushDownFilterToTotals(PushDownFilter);

impl OptimizerRule for PushDownFilterToTotals {
    fn name(&self) -> &str {
        self.0.name()
    }

    fn apply_order(&self) -> Option<ApplyOrder> {
        self.0.apply_order()
    }

    fn rewrite(
        &self,
        plan: LogicalPlan,
        config: &dyn OptimizerConfig,
    ) -> Result<Transformed<LogicalPlan>> {
        let mut filtered = &plan;
        while let LogicalPlan::Filter(filter) = filtered {
            filtered = &filter.input;
        }
        match filtered {
            LogicalPlan::Aggregate(aggregate) if is_total(aggregate) => Ok(Transformed::no(plan)),
            _ => self.0.rewrite(plan, config),
        }
    }
}
