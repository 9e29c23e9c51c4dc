//! Functions that extract values from JSON columns or JSON text. They build no values outside the
//! requested path.

use std::{borrow::Cow, collections::BTreeMap, sync::Arc};

use datafusion::{
    arrow::{
        array::{
            Array, ArrayRef, AsArray, BooleanArray, Float64Array, Int64Array, StringViewArray,
        },
        compute::cast,
        datatypes::{DataType, Field, FieldRef, Int64Type},
    },
    common::{Result, exec_datafusion_err},
    logical_expr::{ColumnarValue, ScalarUDF},
};
use lancewright_base::types::Kind;
use serde_json::{Value, value::RawValue};

use super::{Function, is_text, result_if, texts_of};
use crate::columns::column_of;

/// The name of an internal function that returns its argument as text without the JSON extension
/// type.
pub const AS_TEXT: &str = "as text";

const MAX_SHOWN: usize = 80;

pub fn json_field(name: &str) -> Field {
    column_of(name, &Kind::Json.into())
}

pub fn all() -> Vec<Arc<ScalarUDF>> {
    let plain = |ty| Field::new("", ty, true);
    vec![
        getter::<StringViewArray, _>("json_get", json_field(""), |json| json.map(String::from)),
        getter::<StringViewArray, _>("json_extract", json_field(""), |json| json.map(String::from)),
        getter::<StringViewArray, _>("json_get_string", plain(DataType::Utf8View), |json| {
            Some(text_of(json?)?.into_owned())
        }),
        getter::<Int64Array, _>("json_get_int", plain(DataType::Int64), |json| {
            integer_of(&text_of(json?)?)
        }),
        getter::<Float64Array, _>("json_get_float", plain(DataType::Float64), |json| {
            text_of(json?)?.parse::<f64>().ok()
        }),
        getter::<BooleanArray, _>("json_get_bool", plain(DataType::Boolean), |json| {
            text_of(json?)?.parse::<bool>().ok()
        }),
        getter::<BooleanArray, _>("json_exists", plain(DataType::Boolean), |json| {
            Some(json.is_some())
        }),
        getter::<Int64Array, _>("json_array_length", plain(DataType::Int64), |json| {
            Some(items_of(json?)?.len() as i64)
        }),
        array_contains(),
        Function::new(
            AS_TEXT,
            move |_| Ok(plain(DataType::Utf8View)),
            |text, rows| Ok(Arc::new(texts_of(&text[0], rows)?)),
        )
        .shared(),
    ]
}

/// Makes a function `name(json, step, …)`. `read` converts the JSON at the end of the steps, or
/// `None` if there is none.
fn getter<A: Array + FromIterator<Option<T>> + 'static, T: 'static>(
    name: &'static str,
    result: Field,
    read: fn(Option<&str>) -> Option<T>,
) -> Arc<ScalarUDF> {
    let returns = move |arguments: &[FieldRef]| {
        result_if(
            is_json_path(arguments),
            DataType::Null,
            name,
            "JSON, then keys, indexes or a path",
        )
        .map(|_| result.clone())
    };
    Function::new(name, returns, move |arguments, rows| {
        let json_path = JsonPath::new(arguments, rows)?;
        let values = (0..rows).map(|row| Ok(json_path.follow(row)?.and_then(read)));
        Ok(Arc::new(values.collect::<Result<A>>()?) as ArrayRef)
    })
    .shared()
}

fn array_contains() -> Arc<ScalarUDF> {
    const NAME: &str = "json_array_contains";
    let returns = |arguments: &[FieldRef]| {
        let is_right = arguments.split_last().is_some_and(|(value, json_path)| {
            is_json_path(json_path) && !value.data_type().is_nested()
        });
        result_if(
            is_right,
            DataType::Boolean,
            NAME,
            "JSON, then keys, indexes or a path, then a value",
        )
    };
    Function::new(NAME, returns, |arguments, rows| {
        let (json_path, value) = arguments.split_at(arguments.len() - 1);
        let (json_path, values) = (JsonPath::new(json_path, rows)?, texts_of(&value[0], rows)?);
        let is_string = value[0].data_type().is_string();
        let contains = |json: Option<&str>, value: &str| {
            let is_value = |item: &&RawValue| match serde_json::from_str(item.get()) {
                Ok(Value::String(text)) => is_string && text == value,
                Ok(Value::Number(number)) if number.is_f64() || value.contains('.') => {
                    !is_string && number.as_f64() == value.parse().ok()
                }
                _ => !is_string && item.get() == value,
            };
            json.and_then(items_of).is_some_and(|items| items.iter().any(is_value))
        };
        let found = values.iter().enumerate().map(|(row, value)| {
            Ok(json_path.follow(row)?.zip(value).map(|(json, value)| contains(json, value)))
        });
        Ok(Arc::new(found.collect::<Result<BooleanArray>>()?) as ArrayRef)
    })
    .shared()
}

fn is_json_path(arguments: &[FieldRef]) -> bool {
    arguments.split_first().is_some_and(|(json, steps)| {
        is_text(json) && steps.iter().all(|step| is_text(step) || step.data_type().is_integer())
    })
}

enum Step<'a> {
    Key(&'a str),
    /// An array index. A negative one counts from the end.
    Index(i64),
}

/// The arguments of a JSON function: the documents, and one array for each step of the path.
struct JsonPath {
    documents: StringViewArray,
    steps: Vec<ArrayRef>,
}

impl JsonPath {
    fn new(arguments: &[ColumnarValue], rows: usize) -> Result<Self> {
        let steps = arguments[1..].iter().map(|step| {
            let ty =
                if step.data_type().is_integer() { DataType::Int64 } else { DataType::Utf8View };
            Ok(cast(&step.to_array(rows)?, &ty)?)
        });
        Ok(Self { documents: texts_of(&arguments[0], rows)?, steps: steps.collect::<Result<_>>()? })
    }

    /// Follows the path in one row. The outer `None` means that an argument is null, and the inner
    /// `None` that the document lacks the path.
    fn follow(&self, row: usize) -> Result<Option<Option<&str>>> {
        if self.documents.is_null(row) || self.steps.iter().any(|step| step.is_null(row)) {
            return Ok(None);
        }
        let mut steps = Vec::new();
        for step in &self.steps {
            match step.as_string_view_opt().map(|keys| keys.value(row)) {
                None => steps.push(Step::Index(step.as_primitive::<Int64Type>().value(row))),
                Some(path) if path == "$" || path.starts_with("$.") || path.starts_with("$[") => {
                    push_path(&path[1..], &mut steps).ok_or_else(|| {
                        exec_datafusion_err!(
                            "{} is not a JSON path of keys and indexes, such as '$.items[0].name'",
                            shown(path)
                        )
                    })?;
                }
                Some(key) => steps.push(Step::Key(key)),
            }
        }
        let document = self.documents.value(row);
        let json: &RawValue = serde_json::from_str(document)
            .map_err(|cause| exec_datafusion_err!("{} is not JSON: {cause}", shown(document)))?;
        Ok(Some(steps.into_iter().try_fold(json.get(), take_step)))
    }
}

fn take_step<'a>(json: &'a str, step: Step) -> Option<&'a str> {
    let index = match step {
        Step::Key(key) if json.starts_with('{') => {
            return Some(
                serde_json::from_str::<BTreeMap<String, &RawValue>>(json).ok()?.get(key)?.get(),
            );
        }
        Step::Key(key) => key.parse().ok()?,
        Step::Index(index) => index,
    };
    let items = items_of(json)?;
    let index = if index < 0 { index + items.len() as i64 } else { index };
    Some(items.get(usize::try_from(index).ok()?)?.get())
}

/// Parses a sequence of `.key`, `."key"`, `['key']` and `[0]`, and appends it to `steps`.
fn push_path<'a>(mut path: &'a str, steps: &mut Vec<Step<'a>>) -> Option<()> {
    while !path.is_empty() {
        let mut quoted = [(".\"", "\""), ("[\"", "\"]"), ("['", "']")].into_iter();
        let step;
        (step, path) = if let Some((rest, close)) =
            quoted.find_map(|(open, close)| Some((path.strip_prefix(open)?, close)))
        {
            rest.split_once(close).map(|(key, rest)| (Step::Key(key), rest))?
        } else if let Some(rest) = path.strip_prefix('[') {
            let (index, rest) = rest.split_once(']')?;
            (Step::Index(index.trim().parse().ok()?), rest)
        } else {
            let rest = path.strip_prefix('.')?;
            let (key, rest) = rest.split_at(rest.find(['.', '[']).unwrap_or(rest.len()));
            (!matches!(key, "" | "*")).then_some((Step::Key(key), rest))?
        };
        steps.push(step);
    }
    Some(())
}

fn items_of(json: &str) -> Option<Vec<&RawValue>> {
    json.starts_with('[').then(|| serde_json::from_str(json).ok())?
}

/// The text of a JSON value: a string without its quotes, `None` for null, and any other value as
/// written.
fn text_of(json: &str) -> Option<Cow<'_, str>> {
    match json {
        "null" => None,
        _ if json.starts_with('"') => serde_json::from_str::<String>(json).ok().map(Cow::Owned),
        _ => Some(json.into()),
    }
}

/// Parses an integer, also in forms such as `1.0` and `1e3`. Returns `None` for a fraction.
fn integer_of(text: &str) -> Option<i64> {
    const MAX_EXACT: f64 = (1u64 << 53) as f64;
    let whole = || {
        text.parse::<f64>().ok().filter(|number| number.fract() == 0.0 && number.abs() < MAX_EXACT)
    };
    text.parse().ok().or_else(|| Some(whole()? as i64))
}

fn shown(text: &str) -> String {
    format!("{:?}", text.chars().take(MAX_SHOWN).collect::<String>())
}
