//! Resolves the names in the expressions of one clause.

use std::ops::ControlFlow;

use datafusion::sql::sqlparser::ast::{AccessExpr, Expr, Ident, Query, VisitMut, VisitorMut};

use super::{Binder, frame::matching};
use crate::{
    failure::{Failure, PlanResult},
    plan::expressions::take,
};

pub struct Names<'a, 'b> {
    binder: &'a mut Binder<'b>,
    aliases: &'a [String],
    /// The tables' columns that need their table's name, because an alias would hide them.
    hidden: &'a [String],
    /// How many subqueries lie around the current node. Those are bound when they are entered.
    depth: usize,
    /// The steps of the field accesses around the current node, which are put aside because they
    /// look like columns.
    steps: Vec<Vec<(usize, Expr)>>,
}

impl<'a, 'b> Names<'a, 'b> {
    pub fn new(binder: &'a mut Binder<'b>, aliases: &'a [String], hidden: &'a [String]) -> Self {
        Self { binder, aliases, hidden, depth: 0, steps: Vec::new() }
    }

    pub fn bind(mut self, node: &mut impl VisitMut) -> PlanResult<()> {
        node.visit(&mut self).break_value().map_or(Ok(()), Err)
    }

    fn resolve(&self, expr: &mut Expr) -> PlanResult<()> {
        for (level, frame) in self.binder.frames.iter().rev().enumerate() {
            match expr {
                Expr::Identifier(name) => {
                    let is_alias = level == 0
                        && !matching(name, self.aliases.iter().map(String::as_str)).is_empty();
                    let found = frame
                        .find(name)
                        .or_else(|failure| if is_alias { Ok(None) } else { Err(failure) })?;
                    match found.map(|index| &frame.visible[index]) {
                        Some(column) if column.is_shared || self.hidden.contains(&column.name) => {
                            *expr = column.value.clone()
                        }
                        Some(column) => name.value.clone_from(&column.name),
                        None if is_alias => _ = names_output(expr, self.aliases),
                        None if frame.is_complete() => continue,
                        None => {}
                    }
                }
                Expr::CompoundIdentifier(parts) => {
                    let [table, column, ..] = &mut parts[..] else { break };
                    if let Some(relation) = frame.relation(table) {
                        table.value.clone_from(&relation.name);
                        respell(column, relation.columns.as_deref().unwrap_or_default());
                    } else if let Ok(Some(index)) = frame.find(table) {
                        table.value.clone_from(&frame.visible[index].name);
                    } else {
                        continue;
                    }
                }
                _ => {}
            }
            break;
        }
        Ok(())
    }
}

impl VisitorMut for Names<'_, '_> {
    type Break = Box<Failure>;

    fn pre_visit_query(&mut self, query: &mut Query) -> ControlFlow<Self::Break> {
        self.depth += 1;
        if self.depth == 1
            && let Err(failure) = self.binder.query(query)
        {
            return ControlFlow::Break(failure);
        }
        ControlFlow::Continue(())
    }

    fn post_visit_query(&mut self, _: &mut Query) -> ControlFlow<Self::Break> {
        self.depth -= 1;
        ControlFlow::Continue(())
    }

    fn pre_visit_expr(&mut self, expr: &mut Expr) -> ControlFlow<Self::Break> {
        if let Expr::CompoundFieldAccess { access_chain, .. } = expr {
            let steps =
                access_chain.iter_mut().enumerate().filter_map(|(at, access)| match access {
                    AccessExpr::Dot(step) => Some((at, take(step))),
                    AccessExpr::Subscript(_) => None,
                });
            self.steps.push(steps.collect());
        }
        ControlFlow::Continue(())
    }

    fn post_visit_expr(&mut self, expr: &mut Expr) -> ControlFlow<Self::Break> {
        if let Expr::CompoundFieldAccess { access_chain, .. } = expr {
            for (at, step) in self.steps.pop().unwrap_or_default() {
                access_chain[at] = AccessExpr::Dot(step);
            }
        } else if self.depth == 0
            && let Err(failure) = self.resolve(expr)
        {
            return ControlFlow::Break(failure);
        }
        ControlFlow::Continue(())
    }
}

/// Whether `expr` is the name of one of `outputs`. If so, it is spelled as that one is.
pub fn names_output(expr: &mut Expr, outputs: &[String]) -> bool {
    let Expr::Identifier(name) = expr else { return false };
    respell(name, outputs)
}

/// Spells `name` as the one of `known` that it stands for. Returns whether there is exactly one.
fn respell(name: &mut Ident, known: &[String]) -> bool {
    let [only] = matching(name, known.iter().map(String::as_str))[..] else { return false };
    name.value.clone_from(&known[only]);
    true
}
