//! DataFusion's optimiser rules, without the rewrites that change a result.

use std::sync::Arc;

use datafusion::{
    common::{NullEquality, Result, tree_node::Transformed},
    logical_expr::{
        Aggregate, Expr, JoinType, LogicalPlan, Operator, binary_expr, utils::conjunction,
    },
    optimizer::{
        ApplyOrder, Optimizer, OptimizerConfig, OptimizerRule,
        eliminate_cross_join::EliminateCrossJoin, push_down_filter::PushDownFilter,
    },
};

pub fn optimiser_rules() -> Vec<Arc<dyn OptimizerRule + Send + Sync>> {
    let mut rules = Optimizer::new().rules;
    for rule in &mut rules {
        if rule.name() == PushDownFilter::new().name() {
            *rule = Arc::new(PushDownFilterToTotals(PushDownFilter::new()));
        }
    }
    let at = rules.iter().position(|rule| rule.name() == EliminateCrossJoin::new().name());
    rules.insert(at.unwrap_or(0), Arc::new(ConstantKeysToFilter));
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

/// Moves the keys of an inner join of which one side has been simplified to a constant into the
/// join's filter. `EliminateCrossJoin` would drop them.
#[derive(Debug)]
struct ConstantKeysToFilter;

impl OptimizerRule for ConstantKeysToFilter {
    fn name(&self) -> &str {
        "constant_keys_to_filter"
    }

    fn apply_order(&self) -> Option<ApplyOrder> {
        Some(ApplyOrder::BottomUp)
    }

    fn rewrite(
        &self,
        mut plan: LogicalPlan,
        _: &dyn OptimizerConfig,
    ) -> Result<Transformed<LogicalPlan>> {
        let mut has_moved = false;
        if let LogicalPlan::Join(join) = &mut plan
            && join.join_type == JoinType::Inner
        {
            let op = match join.null_equality {
                NullEquality::NullEqualsNothing => Operator::Eq,
                NullEquality::NullEqualsNull => Operator::IsNotDistinctFrom,
            };
            let is_constant = |(left, right): &mut (Expr, Expr)| {
                !left.any_column_refs() || !right.any_column_refs()
            };
            let moved: Vec<_> = (join.on.extract_if(.., is_constant))
                .map(|(left, right)| binary_expr(left.unalias(), op, right.unalias()))
                .collect();
            has_moved = !moved.is_empty();
            join.filter = conjunction(join.filter.take().into_iter().chain(moved));
        }
        Ok(Transformed::new_transformed(plan, has_moved))
    }
}
