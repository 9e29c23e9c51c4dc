//! Files that a statement reads by their names: `FROM 'a.csv'`, `read_csv(…)` and its like.

use datafusion::sql::sqlparser::ast::{
    BinaryOperator, Expr, FunctionArg, FunctionArgExpr, Ident, Value,
};

use crate::{
    failure::{Failure, PlanResult},
    host::Files,
    syntax::Setting,
};

/// The table functions that read files, with the format of each.
const READERS: [(&str, &str); 6] = [
    ("read_csv", "csv"),
    ("read_csv_auto", "csv"),
    ("read_json", "json"),
    ("read_json_auto", "json"),
    ("read_ndjson", "json"),
    ("read_parquet", "parquet"),
];

/// The files that a call of the table function `name` reads, or `None` if it is another function.
pub fn files_of(name: &str, arguments: &[FunctionArg]) -> PlanResult<Option<Files>> {
    let Some((reader, format)) =
        READERS.iter().find(|(reader, _)| name.eq_ignore_ascii_case(reader))
    else {
        return Ok(None);
    };
    let usage = || {
        Failure::invalid(format!(
            "{reader} takes a path or a list of paths, and then options such as header = true."
        ))
    };
    let [FunctionArg::Unnamed(FunctionArgExpr::Expr(paths)), options @ ..] = arguments else {
        return Err(usage());
    };
    let paths = match paths {
        Expr::Array(list) if !list.elem.is_empty() => &list.elem[..],
        path => std::slice::from_ref(path),
    };
    let path_of = |path: &Expr| match path {
        Expr::Value(literal) => literal.value.clone().into_string(),
        _ => None,
    };
    Ok(Some(Files {
        locations: paths.iter().map(path_of).collect::<Option<_>>().ok_or_else(usage)?,
        format: Some((*format).into()),
        options: options.iter().map(setting_of).collect::<Option<_>>().ok_or_else(usage)?,
        columns: Vec::new(),
    }))
}

/// The name under which a query can refer to files: the first one's, without folders and extensions.
pub fn table_name(files: &Files) -> &str {
    let name = files.locations[0].trim_end_matches('/').rsplit(['/', '\\']).next();
    name.and_then(|name| name.split('.').find(|part| !part.is_empty())).unwrap_or("files")
}

/// An option that is given as `name = literal`, or as a named argument.
pub fn setting_of(argument: &FunctionArg) -> Option<Setting> {
    let (name, value): (&Ident, _) = match argument {
        FunctionArg::Named { name, arg: FunctionArgExpr::Expr(value), .. } => (name, value),
        FunctionArg::Unnamed(FunctionArgExpr::Expr(Expr::BinaryOp {
            left,
            op: BinaryOperator::Eq | BinaryOperator::Assignment,
            right,
        })) if let Expr::Identifier(name) = &**left => (name, &**right),
        _ => return None,
    };
    let Expr::Value(literal) = value else { return None };
    let text = match &literal.value {
        Value::Number(..) | Value::Boolean(_) => literal.to_string(),
        other => other.clone().into_string()?,
    };
    Some(Setting(name.value.clone(), Some(text)))
}
