//! Finds the names of a select list's columns, and makes them distinct.

use datafusion::sql::sqlparser::ast::{
    ExcludeSelectItem, Expr, Ident, SelectItem, SelectItemQualifiedWildcardKind,
    WildcardAdditionalOptions,
};
use foldhash::HashSet;

use super::frame::{Frame, Visible, matching};
use crate::{
    failure::{Failure, PlanResult},
    plan::{outputs::repeated_name, table_refs::quoted},
};

/// Returns the names of the columns that `items` give, or `None` if they are not all known.
///
/// A `*` is spelled out where DataFusion would expand it wrongly or refuse it: over a shared column
/// of a join, and where a name occurs twice.
pub fn name_columns(items: &mut Vec<SelectItem>, frame: &Frame) -> PlanResult<Option<Vec<String>>> {
    let columns: Vec<_> =
        items.iter().map(|item| columns_of(item, frame)).collect::<PlanResult<_>>()?;
    let is_complete = columns.iter().all(Option::is_some);
    let has_shared = frame.visible.iter().any(|column| column.is_shared);
    let mut seen = HashSet::default();
    let is_distinct = columns.iter().flatten().flatten().all(|column| seen.insert(&column.name));

    let (mut names, mut seen) = (Vec::new(), HashSet::default());
    for (item, columns) in std::mem::take(items).into_iter().zip(columns) {
        let Some(columns) = columns else {
            if has_shared && matches!(item, SelectItem::Wildcard(_)) {
                let failure =
                    Failure::unsupported("This kind of * over a join with USING or NATURAL");
                return Err(failure.with_remedy("list the columns"));
            }
            items.push(item);
            continue;
        };
        if is_distinct && !has_shared && !matches!(item, SelectItem::UnnamedExpr(_)) {
            names.extend(columns.into_iter().map(|column| column.name));
            items.push(item);
            continue;
        }
        for Visible { mut name, value, .. } in columns {
            if !seen.insert(name.clone()) {
                name = repeated_name(&name, names.len());
            }
            items.push(SelectItem::ExprWithAlias { expr: value, alias: quoted(&name) });
            names.push(name);
        }
    }
    Ok(is_complete.then_some(names))
}

fn columns_of(item: &SelectItem, frame: &Frame) -> PlanResult<Option<Vec<Visible>>> {
    let one = |name: &Ident, value: &Expr| {
        vec![Visible { name: name.value.clone(), value: value.clone(), is_shared: false }]
    };
    Ok(match item {
        SelectItem::ExprWithAlias { expr, alias } => Some(one(alias, expr)),
        SelectItem::UnnamedExpr(expr) => last_name(expr).map(|name| one(name, expr)),
        SelectItem::Wildcard(options) if frame.is_complete() && !frame.relations.is_empty() => {
            with_options(frame.visible.clone(), options)?
        }
        SelectItem::QualifiedWildcard(
            SelectItemQualifiedWildcardKind::ObjectName(name),
            options,
        ) if let [table] = &name.0[..]
            && let Some(relation) = table.as_ident().and_then(|table| frame.relation(table))
            && relation.columns.is_some() =>
        {
            with_options(relation.visible(), options)?
        }
        _ => None,
    })
}

/// The last part of a name, such as `id` of `t.id`.
pub fn last_name(expr: &Expr) -> Option<&Ident> {
    match expr {
        Expr::Identifier(name) => Some(name),
        Expr::CompoundIdentifier(parts) => parts.last(),
        Expr::Nested(inner) => last_name(inner),
        _ => None,
    }
}

/// Applies `EXCLUDE`, `EXCEPT` and `REPLACE`. Returns `None` for any other option.
fn with_options(
    mut columns: Vec<Visible>,
    options: &WildcardAdditionalOptions,
) -> PlanResult<Option<Vec<Visible>>> {
    let excluded = match &options.opt_exclude {
        Some(ExcludeSelectItem::Single(name)) => std::slice::from_ref(name),
        Some(ExcludeSelectItem::Multiple(names)) => names,
        None => &[],
    };
    if options.opt_ilike.is_some()
        || options.opt_rename.is_some()
        || options.opt_alias.is_some()
        || excluded.iter().any(|name| name.0.len() > 1)
    {
        return Ok(None);
    }
    let find = |name: &Ident, columns: &[Visible]| {
        let names = columns.iter().map(|column| column.name.as_str());
        let found = matching(name, names.clone());
        match found.is_empty() {
            true => Err(Failure::unknown_column(&name.value, names.map(String::from).collect())
                .at(name.span)),
            false => Ok(found),
        }
    };
    let excepted = options
        .opt_except
        .iter()
        .flat_map(|except| [&except.first_element].into_iter().chain(&except.additional_elements));
    for name in excluded.iter().filter_map(|name| name.0[0].as_ident()).chain(excepted) {
        for index in find(name, &columns)?.into_iter().rev() {
            columns.remove(index);
        }
    }
    for replacement in options.opt_replace.iter().flat_map(|replace| &replace.items) {
        for index in find(&replacement.column_name, &columns)? {
            columns[index].value = replacement.expr.clone();
        }
    }
    Ok(Some(columns))
}
