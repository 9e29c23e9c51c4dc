//! `CREATE INDEX` and `DROP INDEX`.

use datafusion::sql::sqlparser::ast::{
    CreateIndex, Expr, FunctionArg, FunctionArgExpr, IndexOption, ObjectName, Spanned,
};

use super::{
    Command, Planner, commands::reject_clauses, files::setting_of, identifier_case::find_column,
    table_refs::name_of,
};
use crate::failure::{Failure, PlanResult};

impl Planner {
    pub(super) async fn create_index(&self, create: CreateIndex) -> PlanResult<Command> {
        let mut method = create.using.map(|method| method.to_string());
        let mut has_others = !create.alter_options.is_empty() || create.nulls_distinct.is_some();
        for option in create.index_options {
            match option {
                IndexOption::Using(after_columns) => method = Some(after_columns.to_string()),
                _ => has_others = true,
            }
        }
        let [column] = &create.columns[..] else {
            return Err(Failure::unsupported("An index on several columns"));
        };
        reject_clauses([
            (create.unique, "A UNIQUE index"),
            (create.predicate.is_some(), "A partial index"),
            (!create.include.is_empty(), "INCLUDE"),
            (has_others || create.r#async, "This option of CREATE INDEX"),
        ])?;
        if column.operator_class.is_some() {
            return Err(Failure::unsupported("An operator class")
                .with_remedy("name the distance as in WITH (metric = 'cosine')"));
        }
        let steps = match &column.column.expr {
            Expr::Identifier(name) => std::slice::from_ref(name),
            Expr::CompoundIdentifier(steps) => steps,
            other => return Err(Failure::unsupported("An index on an expression").at(other.span())),
        };
        let table = self.dataset_to_change(&create.table_name).await?;
        let top = find_column(&steps[0], table.fields.iter().map(|field| &field.name))?;
        let inner = steps[1..].iter().map(|step| step.value.clone());

        let setting = |pair: Expr| setting_of(&FunctionArg::Unnamed(FunctionArgExpr::Expr(pair)));
        let options = create.with.into_iter().map(setting).collect::<Option<_>>();
        let usage = || Failure::invalid("WITH takes options such as metric = 'cosine'.");
        Ok(Command::CreateIndex {
            table: table.id,
            name: create.name.as_ref().map(index_name).transpose()?,
            column: [table.fields[top].name.clone()].into_iter().chain(inner).collect(),
            method,
            options: options.ok_or_else(usage)?,
            may_exist: create.if_not_exists,
        })
    }

    pub(super) async fn drop_index(
        &self,
        name: &ObjectName,
        table: Option<ObjectName>,
        may_be_missing: bool,
    ) -> PlanResult<Command> {
        let Some(table) = table else {
            return Err(Failure::invalid("An index's name holds only within its table.")
                .with_remedy("name that too, as in DROP INDEX name ON table"));
        };
        let table = self.dataset_to_change(&table).await?.id;
        Ok(Command::DropIndex { table, name: index_name(name)?, may_be_missing })
    }
}

fn index_name(written: &ObjectName) -> PlanResult<String> {
    reject_clauses([(written.0.len() > 1, "A schema in an index's name")])?;
    Ok(name_of(written)?.name)
}
