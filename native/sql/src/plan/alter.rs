//! `ALTER TABLE`.

use datafusion::sql::sqlparser::ast::{
    AlterColumnOperation, AlterTable, AlterTableOperation, ColumnDef, DropBehavior, Ident,
};
use lancewright_base::types::{Field, Kind, Type};

use super::{
    Command, Planner,
    commands::{Alteration, reject_clauses},
    identifier_case::find_column,
};
use crate::{
    failure::{Failure, PlanResult},
    host::TableInfo,
};

impl Planner {
    pub(super) async fn alter_table(&self, alter: AlterTable) -> PlanResult<Command> {
        let has_options =
            alter.location.is_some() || alter.on_cluster.is_some() || alter.table_type.is_some();
        reject_clauses([
            (alter.if_exists, "ALTER TABLE IF EXISTS"),
            (has_options, "An option of ALTER TABLE"),
        ])?;
        let table = self.dataset_to_change(&alter.name).await?;
        let mut all = None;
        for operation in alter.operations {
            let next = self.alteration(&table, operation).await?;
            all = Some(match all {
                None => next,
                Some(earlier) => combined(earlier, next)?,
            });
        }
        let change = all.ok_or_else(|| Failure::invalid("ALTER TABLE needs a change."))?;
        Ok(Command::AlterTable { table: table.id, change })
    }

    async fn alteration(
        &self,
        table: &TableInfo,
        operation: AlterTableOperation,
    ) -> PlanResult<Alteration> {
        let stored = |name: &Ident| -> PlanResult<String> {
            Ok(table.fields[find_column(name, table.fields.iter().map(|field| &field.name))?]
                .name
                .clone())
        };
        Ok(match operation {
            AlterTableOperation::AddColumn {
                if_not_exists,
                column_def,
                column_position: None,
                ..
            } => {
                let (span, existing) = (column_def.name.span, stored(&column_def.name));
                let mut columns = self.declared(vec![column_def]).await?;
                match existing {
                    Ok(_) if if_not_exists => columns.clear(),
                    // The host refuses a name that is taken. A struct would be merged into its namesake.
                    Ok(name) => {
                        columns = vec![Field::new(
                            name,
                            Type { kind: Kind::Null, ..columns[0].ty.clone() },
                        )]
                    }
                    Err(_) if columns.iter().all(|column| column.ty.nullable) => {}
                    Err(_) => {
                        let failure =
                            Failure::unsupported("A new column that is NOT NULL").at(span);
                        return Err(failure.with_remedy(
                            "add it, UPDATE it, and then use ALTER COLUMN ... SET NOT NULL",
                        ));
                    }
                }
                Alteration::Add { columns }
            }
            AlterTableOperation::DropColumn { column_names, if_exists, drop_behavior, .. } => {
                reject_clauses([(drop_behavior == Some(DropBehavior::Cascade), "CASCADE")])?;
                let found =
                    column_names.iter().map(stored).filter(|name| name.is_ok() || !if_exists);
                Alteration::Drop { columns: found.collect::<PlanResult<_>>()? }
            }
            AlterTableOperation::RenameColumn { old_column_name, new_column_name } => {
                // Another column's name in other letters is taken too, which the host then reports.
                let column = stored(&old_column_name)?;
                let taken = stored(&new_column_name).ok().filter(|other| *other != column);
                Alteration::Alter {
                    column,
                    name: Some(taken.unwrap_or(new_column_name.value)),
                    ty: None,
                    nullable: None,
                }
            }
            AlterTableOperation::AlterColumn { column_name, op } => {
                let column = stored(&column_name)?;
                let (ty, nullable) = match op {
                    AlterColumnOperation::SetNotNull => (None, Some(false)),
                    AlterColumnOperation::DropNotNull => (None, Some(true)),
                    AlterColumnOperation::SetDataType { data_type, using: None, .. } => {
                        let declared =
                            ColumnDef { name: column_name, data_type, options: Vec::new() };
                        (
                            self.declared(vec![declared])
                                .await?
                                .pop()
                                .map(|field| Type { nullable: false, ..field.ty }),
                            None,
                        )
                    }
                    AlterColumnOperation::SetDataType { .. } => {
                        return Err(Failure::unsupported("USING")
                            .with_remedy("add a column, UPDATE it, and drop the old one"));
                    }
                    _ => return Err(Failure::unsupported("A column's default or generated value")),
                };
                Alteration::Alter { column, name: None, ty, nullable }
            }
            _ => {
                return Err(Failure::unsupported(
                    "An ALTER TABLE that does not add, drop, rename or alter a column",
                ));
            }
        })
    }
}

/// Two changes as one, so that the statement is one commit.
fn combined(first: Alteration, second: Alteration) -> PlanResult<Alteration> {
    use Alteration::*;
    Ok(match (first, second) {
        (Add { columns }, Add { columns: more })
            if more.iter().all(|new| columns.iter().all(|old| old.name != new.name)) =>
        {
            Add { columns: [columns, more].concat() }
        }
        (Drop { columns }, Drop { columns: more }) => Drop { columns: [columns, more].concat() },
        (
            Alter { column, name: None, ty, nullable },
            Alter { column: same, name, ty: later, nullable: last },
        ) if column == same && (ty.is_none() || later.is_none()) => {
            Alter { column, name, ty: later.or(ty), nullable: last.or(nullable) }
        }
        _ => {
            return Err(Failure::unsupported("This mix of changes in one ALTER TABLE")
                .with_remedy("make a statement of each"));
        }
    })
}
