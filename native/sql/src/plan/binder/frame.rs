//! The columns that a `FROM` clause makes visible, and how a join combines them.

use datafusion::sql::sqlparser::ast::{BinaryOperator, Expr, Ident};

use crate::{
    failure::{Failure, PlanResult},
    plan::{expressions::call, outputs::written_name, table_refs::quoted},
};

/// A table of a `FROM` clause.
#[derive(Clone)]
pub struct Relation {
    pub name: String,
    /// `None` if only DataFusion can tell them, as for a table function.
    pub columns: Option<Vec<String>>,
}

/// A column that a name alone, or `*`, stands for.
#[derive(Clone)]
pub struct Visible {
    pub name: String,
    pub value: Expr,
    /// Whether `USING` or `NATURAL` has made it of a column from each side.
    pub is_shared: bool,
}

#[derive(Clone, Default)]
pub struct Frame {
    pub relations: Vec<Relation>,
    /// In the order of `*`.
    pub visible: Vec<Visible>,
}

/// The sides of a join whose rows are all in its result. They give a shared column its value.
#[derive(Clone, Copy)]
pub enum Preserved {
    Left,
    Right,
    Both,
}

impl Relation {
    pub fn visible(&self) -> Vec<Visible> {
        let column = |name: &String| Visible {
            name: name.clone(),
            value: Expr::CompoundIdentifier(vec![quoted(&self.name), quoted(name)]),
            is_shared: false,
        };
        self.columns.iter().flatten().map(column).collect()
    }
}

impl Frame {
    pub fn of(relation: Relation) -> Self {
        Self { visible: relation.visible(), relations: vec![relation] }
    }

    /// Whether all of its columns are known.
    pub fn is_complete(&self) -> bool {
        self.relations.iter().all(|relation| relation.columns.is_some())
    }

    pub fn extend(&mut self, other: Self) {
        self.relations.extend(other.relations);
        self.visible.extend(other.visible);
    }

    pub fn relation(&self, name: &Ident) -> Option<&Relation> {
        let found = matching(name, self.relations.iter().map(|relation| relation.name.as_str()));
        found.first().map(|&index| &self.relations[index])
    }

    /// The index in `visible` of the column `name`. Fails if there are several.
    pub fn find(&self, name: &Ident) -> PlanResult<Option<usize>> {
        match matching(name, self.visible.iter().map(|column| column.name.as_str()))[..] {
            [] => Ok(None),
            [only] => Ok(Some(only)),
            _ => Err(Failure::ambiguous_column(&name.value).at(name.span)),
        }
    }

    /// The names of the columns that a `NATURAL` join with `right` shares.
    pub fn common_names(&self, right: &Self) -> Vec<Ident> {
        let names = self.visible.iter().map(|column| Ident::new(&column.name));
        names.filter(|name| !matches!(right.find(name), Ok(None))).collect()
    }

    /// Joins `right` by the columns `names`, and returns the join's condition. As in standard SQL,
    /// each pair becomes one column, and those come first.
    pub fn join_using(
        &mut self,
        mut right: Self,
        names: &[Ident],
        preserved: Preserved,
    ) -> PlanResult<Option<Expr>> {
        let (mut shared, mut equalities) = (Vec::new(), Vec::new());
        for name in names {
            let (a, b) = (self.take(name)?, right.take(name)?);
            equalities.push(Expr::BinaryOp {
                left: Box::new(a.value.clone()),
                op: BinaryOperator::Eq,
                right: Box::new(b.value.clone()),
            });
            let value = match preserved {
                Preserved::Left => a.value,
                Preserved::Right => b.value,
                Preserved::Both => call("coalesce", vec![a.value, b.value]),
            };
            shared.push(Visible { name: a.name, value, is_shared: true });
        }
        self.visible.splice(..0, shared);
        self.extend(right);
        Ok(equalities.into_iter().reduce(|left, right| Expr::BinaryOp {
            left: Box::new(left),
            op: BinaryOperator::And,
            right: Box::new(right),
        }))
    }

    fn take(&mut self, name: &Ident) -> PlanResult<Visible> {
        let Some(index) = self.find(name)? else {
            let known = self.visible.iter().map(|column| written_name(&column.name).into());
            return Err(Failure::unknown_column(&name.value, known.collect()).at(name.span));
        };
        Ok(self.visible.remove(index))
    }
}

/// The positions of the names that `name` stands for: the identical ones or, if there are none and
/// it has no quotes, those that differ from it in case.
pub fn matching<'a>(name: &Ident, known: impl Iterator<Item = &'a str> + Clone) -> Vec<usize> {
    let positions = |is_match: &dyn Fn(&str) -> bool| -> Vec<usize> {
        known.clone().enumerate().filter(|(_, other)| is_match(other)).map(|(at, _)| at).collect()
    };
    let exact = positions(&|other| other == name.value);
    if !exact.is_empty() || name.quote_style.is_some() {
        return exact;
    }
    let lower = name.value.to_lowercase();
    positions(&|other| other.to_lowercase() == lower)
}
