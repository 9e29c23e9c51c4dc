//! Resolves the identifiers that have only one spelling in a whole statement, whatever they name.
//! Names keep their case, but an unquoted identifier may use another. `binder` then resolves by
//! scope the columns that have several spellings.

use std::{collections::BTreeSet, convert::Infallible, ops::ControlFlow};

use datafusion::{
    arrow::datatypes::{DataType, Fields},
    sql::sqlparser::ast::{
        ExcludeSelectItem, Expr, Ident, ObjectName, ObjectNamePart, Query, Select, SelectItem,
        SelectItemQualifiedWildcardKind, Statement, TableAlias, TableFactor, Visit, VisitMut,
        Visitor, VisitorMut,
    },
};
use foldhash::HashMap;

use crate::failure::{Failure, PlanResult};

/// The names of a statement's tables, columns and aliases, keyed by their lower case.
#[derive(Default)]
pub struct CaseResolver {
    all: HashMap<String, BTreeSet<String>>,
}

impl CaseResolver {
    pub fn of(statement: &Statement) -> Self {
        let mut resolver = Self::default();
        let _ = Visit::visit(statement, &mut resolver);
        resolver
    }

    pub fn add_table(&mut self, name: &str, fields: &Fields) {
        self.add(name);
        for field in fields {
            let inner = if let DataType::Struct(inner) = field.data_type() {
                inner
            } else {
                &Fields::empty()
            };
            self.add_table(field.name(), inner);
        }
    }

    pub fn correct(&mut self, statement: &mut Statement) {
        let _ = VisitMut::visit(statement, self);
    }

    fn add(&mut self, name: &str) {
        self.all.entry(name.to_lowercase()).or_default().insert(name.into());
    }

    fn add_alias(&mut self, alias: &TableAlias) {
        self.add(&alias.name.value);
        alias.columns.iter().for_each(|column| self.add(&column.name.value));
    }

    fn resolve(&self, name: &mut Ident) {
        let lower = name.value.to_lowercase();
        match self.all.get(&lower) {
            _ if name.quote_style.is_some() => {}
            Some(known) if known.len() == 1 => name.value = known.iter().cloned().collect(),
            Some(_) => {}
            // DataFusion's own columns, such as those of `information_schema`, are in lower case.
            None if !name.value.chars().any(char::is_lowercase) => name.value = lower,
            None => {}
        }
    }

    fn resolve_all(&self, name: &mut ObjectName) {
        for part in &mut name.0 {
            if let ObjectNamePart::Identifier(part) = part {
                self.resolve(part);
            }
        }
    }
}

impl Visitor for CaseResolver {
    type Break = Infallible;

    fn pre_visit_query(&mut self, query: &Query) -> ControlFlow<Infallible> {
        query
            .with
            .iter()
            .flat_map(|with| &with.cte_tables)
            .for_each(|table| self.add_alias(&table.alias));
        ControlFlow::Continue(())
    }

    fn pre_visit_select(&mut self, select: &Select) -> ControlFlow<Infallible> {
        for item in &select.projection {
            if let SelectItem::ExprWithAlias { alias, .. } = item {
                self.add(&alias.value);
            }
        }
        ControlFlow::Continue(())
    }

    fn pre_visit_table_factor(&mut self, factor: &TableFactor) -> ControlFlow<Infallible> {
        if let TableFactor::Table { alias: Some(alias), .. }
        | TableFactor::Derived { alias: Some(alias), .. }
        | TableFactor::UNNEST { alias: Some(alias), .. }
        | TableFactor::NestedJoin { alias: Some(alias), .. } = factor
        {
            self.add_alias(alias);
        }
        ControlFlow::Continue(())
    }
}

impl VisitorMut for CaseResolver {
    type Break = Infallible;

    fn pre_visit_expr(&mut self, expr: &mut Expr) -> ControlFlow<Infallible> {
        match expr {
            Expr::Identifier(name) => self.resolve(name),
            Expr::CompoundIdentifier(parts) => parts.iter_mut().for_each(|part| self.resolve(part)),
            _ => {}
        }
        ControlFlow::Continue(())
    }

    fn pre_visit_select(&mut self, select: &mut Select) -> ControlFlow<Infallible> {
        for item in &mut select.projection {
            let options = match item {
                SelectItem::QualifiedWildcard(
                    SelectItemQualifiedWildcardKind::ObjectName(table),
                    options,
                ) => {
                    self.resolve_all(table);
                    options
                }
                SelectItem::Wildcard(options) => options,
                _ => continue,
            };
            match &mut options.opt_exclude {
                Some(ExcludeSelectItem::Single(column)) => self.resolve_all(column),
                Some(ExcludeSelectItem::Multiple(columns)) => {
                    columns.iter_mut().for_each(|column| self.resolve_all(column))
                }
                None => {}
            }
            for replacement in options.opt_replace.iter_mut().flat_map(|replace| &mut replace.items)
            {
                self.resolve(&mut replacement.column_name);
            }
        }
        ControlFlow::Continue(())
    }
}

/// The index of the column that `name` stands for.
pub fn find_column<'a>(
    name: &Ident,
    columns: impl Iterator<Item = &'a String>,
) -> PlanResult<usize> {
    let (columns, lower): (Vec<_>, _) = (columns.cloned().collect(), name.value.to_lowercase());
    if let Some(exact) = columns.iter().position(|column| *column == name.value) {
        return Ok(exact);
    }
    let mut alike = (0..columns.len()).filter(|&index| columns[index].to_lowercase() == lower);
    match (alike.next(), alike.next()) {
        (Some(only), None) if name.quote_style.is_none() => Ok(only),
        _ => Err(Failure::unknown_column(&name.value, columns).at(name.span)),
    }
}
