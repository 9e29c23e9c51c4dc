//! Recognises text that a spreadsheet would run as a formula when it opens a CSV file.

use lancewright_file::{Error, Term, phrase};

use crate::errors::{excerpt, invalid};

/// The signs that can start a formula. East Asian editions of Excel also take their wide forms.
const EQUALS: [char; 2] = ['=', '＝'];
const PLUS_MINUS: [char; 4] = ['+', '-', '＋', '－'];
const AT: [char; 2] = ['@', '＠'];
const OPENING: [char; 2] = ['(', '（'];

/// Whether a spreadsheet would compute something from `cell`. A sign before plain words or a phone
/// number does not count, because such text calls nothing and reads no other cell.
pub fn would_run(cell: &[u8]) -> bool {
    let starts_formula = signed_text(cell).is_some_and(|(sign, rest)| match sign {
        _ if EQUALS.contains(&sign) => rest.contains(|c: char| c.is_alphanumeric() || c == '"'),
        _ if AT.contains(&sign) => reaches_out(rest),
        _ => reaches_out(rest) || is_calculation(rest),
    });
    starts_formula || inner_formulas(cell).next().is_some()
}

/// `cell` with a `'` before each place where a formula could start, or `None` if it has no such
/// place. This takes any text that starts with a sign, a tab or a line end.
pub fn disarmed(cell: &[u8]) -> Option<Vec<u8>> {
    let first = cell.iter().find(|&&byte| byte != b' ');
    let is_armed = signed_text(cell).is_some() || matches!(first, Some(b'\t' | b'\r' | b'\n'));
    let (mut inert, mut from) = (Vec::new(), 0);
    for at in is_armed.then_some(0).into_iter().chain(inner_formulas(cell)) {
        inert.extend_from_slice(&cell[from..at]);
        inert.push(b'\'');
        from = at;
    }
    (!inert.is_empty()).then(|| [&inert, &cell[from..]].concat())
}

pub fn refusal(cell: &[u8], column: &str) -> Error {
    let message = match cell == column.as_bytes() {
        true => format!("A spreadsheet would run the column name {} as a formula.", excerpt(cell)),
        false => format!(
            "A spreadsheet would run {} in column {} as a formula.",
            excerpt(cell),
            excerpt(column)
        ),
    };
    let escape = |escapes: bool| Term::option("escapeFormulas").set_to(escapes);
    let error = invalid(message)
        .with_remedy(phrase!["pass ", escape(true), " to put ' before such text"])
        .with_remedy(phrase!["pass ", escape(false), " to write it as it is"])
        .with_remedy(phrase!["write a workbook with ", Term::option("format").set_to("xlsx")]);
    Error { path: vec![column.into()], ..error }
}

/// The sign that `cell` starts with after any blanks, and the text that follows it.
pub fn signed_text(cell: &[u8]) -> Option<(char, &str)> {
    if cell.first()?.is_ascii_alphanumeric() {
        return None;
    }
    let is_blank = |c: char| c.is_whitespace() || c.is_control() || c == '\u{feff}';
    let mut text = str::from_utf8(cell).ok()?.trim_start_matches(is_blank).chars();
    let sign = text.next()?;
    let is_sign = EQUALS.contains(&sign) || PLUS_MINUS.contains(&sign) || AT.contains(&sign);
    is_sign.then_some((sign, text.as_str()))
}

/// The offsets of formulas that start a cell of their own in a spreadsheet that expects another
/// delimiter. It then ignores our quotes, and splits at its delimiter and at line ends.
fn inner_formulas(cell: &[u8]) -> impl Iterator<Item = usize> {
    const BREAKS: &[u8] = b",;\t\r\n";
    let starts =
        || memchr::memchr_iter(b'=', cell).filter(|&at| at > 0 && BREAKS.contains(&cell[at - 1]));
    // A formula's text can hold further breaks, so one that reaches out arms every start.
    let is_armed =
        starts().next().is_some_and(|at| str::from_utf8(&cell[at..]).is_ok_and(reaches_out));
    starts().take_while(move |_| is_armed)
}

/// Whether `text` calls a function, or refers to another sheet, file or program.
fn reaches_out(text: &str) -> bool {
    let is_in_name = |c: char| c.is_alphanumeric() || c == '.' || c == '_';
    let ends_in_name =
        |before: &str| before.chars().rev().take_while(|&c| is_in_name(c)).any(char::is_alphabetic);
    // A remark in brackets follows a space. So may a call, which does harm only if it is given text.
    let has_call = text.match_indices(OPENING).any(|(at, bracket)| {
        let (before, after) = (&text[..at], &text[at + bracket.len()..]);
        ends_in_name(before) || (ends_in_name(before.trim_end()) && may_give_text(after))
    });
    let has_link = text.match_indices('!').any(|(at, _)| {
        text[..at].ends_with('\'')
            || text[at + 1..].starts_with(|c: char| c.is_alphanumeric() || c == '$' || c == '\'')
    });
    has_call || has_link || text.split_once('|').is_some_and(|(_, topic)| topic.contains('!'))
}

/// Whether the arguments that start `text` hold a string, another call or a cell reference.
fn may_give_text(text: &str) -> bool {
    let end = text.find(|c| c == ')' || OPENING.contains(&c)).unwrap_or(text.len());
    let is_columns = |word: &str| {
        let letters = |part: &str| is_column(&part.replace('$', ""));
        word.split_once(':').is_some_and(|(first, last)| letters(first) && letters(last))
    };
    let mut words = text[..end].split(|c: char| !c.is_alphanumeric() && c != '$' && c != ':');
    text[..end].contains('"')
        || text[end..].starts_with(OPENING)
        || words.any(|word| is_columns(word) || word.split(':').any(is_reference))
}

fn is_reference(word: &str) -> bool {
    let word = word.replace('$', "");
    let column = word.trim_end_matches(|c: char| c.is_ascii_digit());
    is_column(column) && (1..=7).contains(&(word.len() - column.len()))
}

fn is_column(word: &str) -> bool {
    (1..=3).contains(&word.len()) && word.chars().all(|c| c.is_ascii_alphabetic())
}

/// Whether `text` has only numbers, cell references and operators, and is neither one number nor
/// digits that are grouped as in a phone number.
fn is_calculation(text: &str) -> bool {
    const OPERATORS: [char; 7] = ['+', '*', '^', '&', '=', '<', '>'];
    let is_number = |word: &str| word.chars().all(|c| c.is_ascii_digit() || ".,%".contains(c));
    let is_break = |c: char| OPERATORS.contains(&c) || "-/():".contains(c);
    let mut words = text.split(is_break).map(str::trim).filter(|word| !word.is_empty());
    let has_operator = words.clone().nth(1).is_some() && text.contains(OPERATORS);
    words.clone().all(|word| is_number(word) || is_reference(word))
        && (has_operator || words.any(is_reference))
}

#[cfg(test)]
mod tests {
    use lancewright_testing::{check, pick};

    use super::*;

    #[test]
    fn disarmed_text_never_runs() {
        let pieces =
            ["=", "+", "-", "@", "＝", " ", "\t", "\n", ";", "(", "A1", "f", "|", "!", "\"", "2"];
        check(50_000, |rng| {
            let cell: String = (0..rng.usize(..7)).map(|_| pick(rng, &pieces)).collect();
            let inert = disarmed(cell.as_bytes()).unwrap_or_else(|| cell.clone().into());
            assert!(!would_run(&inert), "{cell:?}");
        });
    }
}
