//! Finds the table references in a statement, and rewrites each to a name that DataFusion can look
//! up.

use std::{collections::BTreeMap, ops::ControlFlow};

use datafusion::{
    arrow::datatypes::{DataType, TimeUnit},
    common::ScalarValue,
    sql::sqlparser::{
        ast::{
            Expr, FunctionArg, FunctionArgExpr, Ident, ObjectName, ObjectNamePart, Query, Spanned,
            Statement, TableAlias, TableFactor, Value, VisitMut, VisitorMut,
        },
        tokenizer::Span,
    },
};

use lancewright_base::{Term, phrase};

use super::{
    Planner,
    files::{files_of, table_name},
};
use crate::{
    catalog::{INFORMATION_SCHEMA, ROOT, namespace_of, schema_name},
    failure::{Failure, PlanResult},
    host::{AsOf, Files, Name},
};

/// The internal name of the table that an `UPDATE` or `DELETE` changes. Its NUL character keeps it
/// apart from users' names.
pub const TARGET: &str = "\0target";

pub struct TableRef {
    pub name: Name,
    pub span: Span,
    pub at: Option<AsOf>,
    /// For a call of `fts`: the column to search, and the query.
    pub search: Option<(Ident, String)>,
    /// The files to read, if the reference is to files and not to a table.
    pub files: Option<Files>,
}

/// A statement's table references, by the schema and table names that they were rewritten to.
pub struct TableRefs(pub BTreeMap<(String, String), TableRef>);

impl TableRefs {
    pub fn take(statement: &mut Statement, planner: &Planner) -> PlanResult<Self> {
        let mut finder = TableRefFinder { planner, found: BTreeMap::new(), cte_names: Vec::new() };
        match statement.visit(&mut finder) {
            ControlFlow::Continue(()) => Ok(Self(finder.found)),
            ControlFlow::Break(failure) => Err(failure),
        }
    }
}

pub fn name_of(written: &ObjectName) -> PlanResult<Name> {
    let parts =
        written.0.iter().map(|part| part.as_ident().filter(|part| part.quote_style != Some('\'')));
    let parts: Option<Vec<_>> = parts.collect();
    let Some((last, before)) = parts.as_ref().and_then(|parts| parts.split_last()) else {
        let identifier = Term::method("identifier").spelt("identifier(name)");
        return Err(Failure::invalid("A string is no name.")
            .with_remedy(phrase!["pass a name as ", identifier])
            .with_remedy("write it in double quotes")
            .at(written.span()));
    };
    let before: Vec<_> = before.iter().map(|part| part.value.as_str()).collect();
    Ok(Name {
        namespace: namespace_of(&before),
        name: last.value.clone(),
        is_exact: last.quote_style.is_some(),
    })
}

pub fn quoted(name: &str) -> Ident {
    Ident::with_quote('"', name)
}

/// Gives a table the alias `name` unless it has one, so that its original name still works after it
/// is rewritten.
pub fn alias_unless_given(alias: &mut Option<TableAlias>, name: &str) {
    alias.get_or_insert_with(|| TableAlias {
        explicit: true,
        name: quoted(name),
        columns: Vec::new(),
        at: None,
    });
}

struct TableRefFinder<'a> {
    planner: &'a Planner,
    found: BTreeMap<(String, String), TableRef>,
    /// The names of the CTEs seen so far.
    cte_names: Vec<String>,
}

impl VisitorMut for TableRefFinder<'_> {
    type Break = Box<Failure>;

    fn pre_visit_query(&mut self, query: &mut Query) -> ControlFlow<Self::Break> {
        let tables = query.with.iter().flat_map(|with| &with.cte_tables);
        self.cte_names.extend(tables.map(|table| table.alias.name.value.clone()));
        ControlFlow::Continue(())
    }

    fn pre_visit_table_factor(&mut self, factor: &mut TableFactor) -> ControlFlow<Self::Break> {
        self.factor(factor).err().map_or(ControlFlow::Continue(()), ControlFlow::Break)
    }
}

impl TableRefFinder<'_> {
    fn factor(&mut self, factor: &mut TableFactor) -> PlanResult<()> {
        let TableFactor::Table { name: written, alias, args, .. } = factor else {
            return Ok(());
        };
        let span = written.span();
        let files = match (&written.0[..], &args) {
            // A parameter may hold anyone's text, and was more likely meant as a table's name.
            ([ObjectNamePart::Identifier(path)], None)
                if path.quote_style == Some('\'')
                    && !self.planner.0.texts.contains(&path.value) =>
            {
                let locations = vec![path.value.clone()];
                Some(Files { locations, format: None, options: Vec::new(), columns: Vec::new() })
            }
            (_, Some(args)) => {
                files_of(&written.to_string(), &args.args).map_err(|failure| failure.at(span))?
            }
            _ => None,
        };
        if let Some(files) = files {
            let name =
                Name { namespace: Vec::new(), name: table_name(&files).into(), is_exact: true };
            let key = format!("{}#{}", name.name, self.found.len() + 1);
            alias_unless_given(alias, &name.name);
            (*written, *args) = (vec![Ident { span, ..quoted(&key) }].into(), None);
            let table_ref = TableRef { name, span, at: None, search: None, files: Some(files) };
            self.found.insert((ROOT.into(), key), table_ref);
            return Ok(());
        }
        let (at, search) = match args.as_ref().map(|args| &args.args[..]) {
            None => (None, None),
            Some([FunctionArg::Named { name, arg: FunctionArgExpr::Expr(value), .. }]) => {
                (Some(self.version(&name.value, value).map_err(|failure| failure.at(span))?), None)
            }
            Some(arguments) if written.to_string().eq_ignore_ascii_case("fts") => {
                let usage = || {
                    Failure::invalid(
                        "fts takes a table, one of its columns and a text to look for.",
                    )
                    .at(span)
                };
                let (table, column, query) = search_of(arguments).ok_or_else(usage)?;
                *written = table;
                (None, Some((column, query)))
            }
            Some(_) => {
                *written = vec![Ident::with_span(span, written.to_string().to_lowercase())].into();
                return Ok(());
            }
        };
        if args.take().is_some() {
            alias_unless_given(alias, &name_of(written)?.name);
        }
        self.record(written, at, search)
    }

    fn record(
        &mut self,
        written: &mut ObjectName,
        at: Option<AsOf>,
        search: Option<(Ident, String)>,
    ) -> PlanResult<()> {
        let (span, mut name) = (written.span(), name_of(written)?);
        let is_bare = written.0.len() == 1;
        if is_bare && !name.is_exact && !self.cte_names.contains(&name.name) {
            let common =
                self.cte_names.iter().find(|common| common.eq_ignore_ascii_case(&name.name));
            name.name = common.cloned().unwrap_or(name.name);
        }
        let (schema, table) = match (&name.namespace[..], &at, &search) {
            ([schema], None, None) if schema.eq_ignore_ascii_case(INFORMATION_SCHEMA) => {
                (INFORMATION_SCHEMA.into(), name.name.to_lowercase())
            }
            (namespace, None, None) => (schema_name(namespace), name.name.clone()),
            (namespace, ..) => {
                (schema_name(namespace), format!("{}#{}", name.name, self.found.len() + 1))
            }
        };
        let parts = [schema.as_str(), &table].map(|part| Ident { span, ..quoted(part) });
        *written = parts[usize::from(is_bare && schema == ROOT)..].to_vec().into();
        self.found.entry((schema, table)).or_insert(TableRef {
            name,
            span,
            at,
            search,
            files: None,
        });
        Ok(())
    }

    fn version(&self, kind: &str, value: &Expr) -> PlanResult<AsOf> {
        let value = match value {
            Expr::Value(literal) => match &literal.value {
                Value::Number(digits, _) => digits.parse::<i64>().ok().map(ScalarValue::from),
                Value::SingleQuotedString(text) => Some(text.as_str().into()),
                Value::Placeholder(name) => self
                    .planner
                    .0
                    .parameters
                    .get(name)
                    .and_then(|(value, _)| ScalarValue::try_from_array(value, 0).ok()),
                _ => None,
            },
            _ => None,
        };
        let instant = DataType::Timestamp(TimeUnit::Millisecond, Some("UTC".into()));
        match (&kind.to_lowercase()[..], value) {
            ("version", Some(ScalarValue::Int64(Some(version @ 1..)))) => {
                Ok(AsOf::Version(version as u64))
            }
            ("version", Some(ScalarValue::Utf8(Some(tag)))) => Ok(AsOf::Tag(tag)),
            ("timestamp", Some(time))
                if !time.data_type().is_numeric()
                    && let ScalarValue::TimestampMillisecond(Some(time), _) =
                        time.cast_to(&instant)? =>
            {
                Ok(AsOf::Time(time))
            }
            _ => Err(Failure::invalid(
                "VERSION AS OF takes a version's number or a tag, and TIMESTAMP AS OF a time.",
            )),
        }
    }
}

/// Reads the arguments of `fts(table, column, query)`. The table and the column may be identifiers
/// or strings.
fn search_of(arguments: &[FunctionArg]) -> Option<(ObjectName, Ident, String)> {
    let expressions = arguments.iter().map(|argument| match argument {
        FunctionArg::Unnamed(FunctionArgExpr::Expr(expr)) => Some(expr),
        _ => None,
    });
    let [table, column, query] = expressions.collect::<Option<Vec<_>>>()?[..] else { return None };
    let text = |expr: &Expr| match expr {
        Expr::Value(literal) => literal.value.clone().into_string(),
        _ => None,
    };
    let name = |expr: &Expr| match expr {
        Expr::Identifier(name) => Some(name.clone()),
        other => Some(Ident::with_span(other.span(), text(other)?)),
    };
    let table = match table {
        Expr::CompoundIdentifier(parts) => parts.clone(),
        Expr::Identifier(name) => vec![name.clone()],
        other => text(other)?.split('.').map(|part| Ident::with_span(other.span(), part)).collect(),
    };
    Some((table.into(), name(column)?, text(query)?))
}
