//! Rewrites the parts of a logical plan for which DataFusion would give a wrong or rounded answer.
//!
//! One pass goes over the plan from its leaves up, before DataFusion's type coercion. It may change
//! an expression's type, as from a date to a timestamp, and then gives the nodes above their new
//! schemas.

mod aggregates;
mod columns;
mod common_type;
mod expressions;
mod nodes;
mod numbers;
mod rules;
mod subqueries;
mod timestamps;

use std::sync::Arc;

use datafusion::{
    common::{
        DFSchema, DFSchemaRef, DataFusionError, Result,
        tree_node::{Transformed, TreeNode},
    },
    execution::SessionState,
    logical_expr::{
        Expr, ExprSchemable, LogicalPlan, MaterializedCteId, MaterializedCtePlan,
        expr_rewriter::NamePreserver, utils::merge_schema,
    },
    optimizer::{AnalyzerRule, analyzer::type_coercion::TypeCoercion},
};
pub use rules::optimiser_rules;
pub use timestamps::SpanOperators;

/// Corrects `plan`, and then has DataFusion optimise it.
pub fn optimise(plan: LogicalPlan, state: &SessionState) -> Result<LogicalPlan> {
    let plan = correct(plan, state)?;
    let optimised = state.optimize(&plan).map_err(|error| {
        use DataFusionError::{Internal, NotImplemented, Plan, SchemaError};
        // If the types are right, such an error speaks of a subquery's plan and not of the statement.
        let is_about_plan = matches!(
            error.find_root(),
            Internal(_) | NotImplemented(_) | Plan(_) | SchemaError(..)
        ) && subqueries::has_subquery(&plan)
            && TypeCoercion::new().analyze(plan.clone(), state.config_options()).is_ok();
        if is_about_plan { subqueries::too_intricate() } else { error }
    })?;
    subqueries::check_decorrelated(&optimised)?;
    Ok(optimised)
}

/// Applies all corrections to `plan`. They must be applied only once.
pub fn correct(plan: LogicalPlan, state: &SessionState) -> Result<LogicalPlan> {
    Pass { state, outer: Vec::new(), ctes: Vec::new() }.plan(plan)
}

struct Pass<'a> {
    state: &'a SessionState,
    /// The corrected schemas of the queries around the current one, the innermost last.
    outer: Vec<DFSchemaRef>,
    /// The corrected schemas of the materialised CTEs so far.
    ctes: Vec<(MaterializedCteId, DFSchemaRef)>,
}

impl Pass<'_> {
    fn plan(&mut self, node: LogicalPlan) -> Result<LogicalPlan> {
        let node = self.inputs(nodes::without_implied_casts(node))?;
        let (schema, names) = (Arc::new(merge_schema(&node.inputs())), NamePreserver::new(&node));
        self.outer.push(schema.clone());
        let node = node.map_subqueries(|subquery| self.plan(subquery).map(Transformed::yes))?.data;
        self.outer.pop();

        let is_grouping = matches!(node, LogicalPlan::Aggregate(_));
        let correct = |expr: Expr| {
            let name = names.save(&expr);
            let expr = expr
                .transform_up(|expr| self.expression(expr, &schema).map(Transformed::yes))?
                .data;
            let is_key = is_grouping && !matches!(expr, Expr::AggregateFunction(_));
            Ok(Transformed::yes(name.restore(if is_key {
                common_type::as_key(expr, &schema)?
            } else {
                expr
            })))
        };
        let node = node.map_expressions(|expr| match expr {
            Expr::GroupingSet(_) => expr.map_children(correct),
            _ => correct(expr),
        })?;
        nodes::correct(node.data, &schema)
    }

    /// Corrects the inputs of `node`, in order. A later one may read what an earlier one gives.
    fn inputs(&mut self, node: LogicalPlan) -> Result<LogicalPlan> {
        let (outer, is_join) = (self.outer.len(), matches!(node, LogicalPlan::Join(_)));
        let mut cte = match &node {
            LogicalPlan::MaterializedCte(MaterializedCtePlan::Cte(cte)) => Some(cte.id),
            _ => None,
        };
        let corrected = node.map_children(|input| {
            let input = self.plan(input)?;
            self.outer.extend(is_join.then(|| input.schema().clone()));
            self.ctes.extend(cte.take().map(|id| (id, input.schema().clone())));
            Ok(Transformed::yes(input))
        });
        self.outer.truncate(outer);
        let mut node = corrected?.data;
        if let LogicalPlan::MaterializedCte(MaterializedCtePlan::Scan(scan)) = &mut node
            && let Some((_, body)) = self.ctes.iter().rfind(|(id, _)| *id == scan.id)
        {
            let types = body.fields().iter().map(|field| field.data_type().clone());
            scan.schema = columns::with_types(&scan.schema, types)?;
        }
        Ok(node)
    }

    /// Corrects the root of `expr`, whose operands have been corrected.
    fn expression(&self, expr: Expr, schema: &DFSchema) -> Result<Expr> {
        let Expr::OuterReferenceColumn(planned, column) = expr else {
            return expressions::correct(expr, schema, self.state);
        };
        let reference = Expr::Column(column.clone());
        let field = self.outer.iter().rev().find_map(|outer| reference.to_field(outer).ok());
        Ok(Expr::OuterReferenceColumn(field.map_or(planned, |(_, field)| field), column))
    }
}
