//! Detects where the rows of a JSON file are.

use lancewright_file::{Error, Term, phrase};

use super::{
    Splitter, end_of_value, skip_spaces,
    splitter::{ambiguous, read_key},
};
use crate::{
    errors::{excerpt, invalid},
    options::Format,
    text::{Located, find_any},
};

/// How many objects deep an array of rows is looked for.
const MAX_SEARCH_DEPTH: usize = 4;

pub enum Layout {
    /// One record to a line.
    Lines,
    Values(Splitter),
    /// More text is needed to tell.
    Unknown,
}

/// An object's keys, each with the text from its value on.
type Members<'a> = Vec<(String, &'a [u8])>;

/// Detects the layout from the `head` of a file. `at` is the user's path to an array of records.
pub fn sniff(head: &[u8], is_whole: bool, format: Format, at: Option<&str>) -> Located<Layout> {
    let values = |path: &str, must_be_alone| Ok(Layout::Values(Splitter::new(path, must_be_alone)));
    let start = skip_spaces(head, 0);
    match (at, head.get(start)) {
        (Some(path), _) if !path.is_empty() => return values(path, false),
        (_, Some(b'[')) => return values("", false),
        (_, None) if format == Format::Json && is_whole => {
            return Err((0, invalid("the file is empty, which is no JSON.")));
        }
        (_, Some(b'{')) => {}
        _ => return if format == Format::Json { values("", false) } else { Ok(Layout::Lines) },
    }

    let end = end_of_value(head, start, is_whole);
    let is_alone = end.is_none_or(|end| skip_spaces(head, end) == head.len());
    let line_end = find_any(head, start, *b"\n\r\r");
    let next_line = head.get(skip_spaces(head, line_end));
    // A malformed first line still counts as newline-delimited JSON if another record follows it.
    let is_lines = match end {
        Some(end) if end <= line_end => !head[end..line_end].trim_ascii_start().starts_with(b"{"),
        _ => {
            matches!(next_line, None | Some(b'{'))
                && !head[..line_end].trim_ascii_end().ends_with(b"[")
        }
    };
    if is_lines && (format == Format::Ndjson || (!is_alone && next_line.is_some())) {
        return Ok(Layout::Lines);
    }
    if at.is_some() || format == Format::Ndjson || !is_alone {
        return values("", false);
    }

    let members = members_of(&head[start..]);
    let is_geojson = members
        .iter()
        .any(|(key, value)| key == "type" && value.starts_with(b"\"FeatureCollection\""));
    match (&members[..], path_to_rows(&members, MAX_SEARCH_DEPTH)) {
        _ if is_geojson => values("features", false),
        // An API returns an empty array for no results.
        ([(key, value)], _) if matches!(first_item(value), Some(b'{' | b']')) => values(key, true),
        (_, Some(path)) => Err((start, ambiguous(&path))),
        // The object is one row only if all of it says so.
        _ if !is_whole => Ok(Layout::Unknown),
        _ if holds_table(&members) => Err((start, table_or_row(&members[0].0))),
        _ => values("", false),
    }
}

/// The keys that lead to the first array of objects, with dots between them.
fn path_to_rows(members: &Members, depth: usize) -> Option<String> {
    let own = members.iter().find(|(_, value)| first_item(value) == Some(b'{'));
    own.map(|(key, _)| key.clone()).or_else(|| {
        members.iter().filter(|_| depth > 1).find_map(|(key, value)| {
            Some(format!("{key}.{}", path_to_rows(&members_of(value), depth - 1)?))
        })
    })
}

/// Whether an object's members look like the columns or the rows of a table, as pandas writes them.
fn holds_table(members: &Members) -> bool {
    let is_array = |key: &str| members.iter().any(|(name, value)| name == key && value[0] == b'[');
    let all_start = |bracket: u8| members.iter().all(|(_, value)| value[0] == bracket);
    let Some((_, first)) = members.first() else { return false };
    if all_start(b'{') {
        let keys = members_of(first);
        let Some((key, _)) = keys.first() else { return false };
        return match members.get(1) {
            Some((_, second)) => members_of(second).iter().any(|(other, _)| other == key),
            None => key.bytes().all(|byte| byte.is_ascii_digit()),
        };
    }
    let are_columns = || {
        let length = count_items(first);
        length > 1 && members.iter().all(|(_, value)| count_items(value) == length)
    };
    (is_array("columns") && is_array("data")) || (all_start(b'[') && are_columns())
}

fn table_or_row(key: &str) -> Error {
    let key = excerpt(key);
    invalid(format!(
        "the object may be one row, or a whole table whose parts have keys such as {key}."
    ))
    .with_remedy("save a table as an array of objects, as pandas does with orient='records'")
    .with_remedy(phrase!["pass ", Term::option("at").set_to(""), " for one row"])
}

/// The members of the object with which `text` starts, as far as `text` goes.
fn members_of(text: &[u8]) -> Members<'_> {
    let (mut members, mut at) = (Vec::new(), 0);
    while text.starts_with(b"{")
        && let Ok(Some((key, value))) = read_key(text, at + 1)
    {
        members.push((key, &text[value..]));
        let Some(comma) = comma_after(text, value) else { break };
        at = comma;
    }
    members
}

/// The first byte inside the array with which `text` starts.
fn first_item(text: &[u8]) -> Option<u8> {
    text.strip_prefix(b"[")?.trim_ascii_start().first().copied()
}

/// The length of the array with which `text` starts. An empty one counts as 1.
fn count_items(text: &[u8]) -> usize {
    let first = (first_item(text) != Some(b']')).then_some(0);
    let next = |&at: &usize| comma_after(text, skip_spaces(text, at + 1));
    std::iter::successors(first, next).count().max(1)
}

/// The offset of the comma that follows the value at `start`.
fn comma_after(text: &[u8], start: usize) -> Option<usize> {
    let after = skip_spaces(text, end_of_value(text, start, false)?);
    (text.get(after) == Some(&b',')).then_some(after)
}
