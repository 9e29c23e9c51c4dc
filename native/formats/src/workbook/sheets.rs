//! Chooses the sheet to import.

use calamine::{DataRef, Reader, SheetType, SheetVisible};
use lancewright_file::{Code, Error, Result, Term, phrase};

use super::{FORMAT, Workbook};
use crate::errors::{decoding, excerpt, invalid};

/// A sheet with one column of text is taken for remarks if it has no more cells than this.
const MAX_REMARKS: usize = 20;

/// The most names of sheets in a message.
const MAX_LISTED: usize = 10;

#[derive(PartialEq)]
enum Content {
    Nothing,
    Remarks,
    Table,
}

impl Workbook {
    /// The name of the `wanted` sheet. By default that is the first visible sheet with a value, if
    /// no other may hold a table. Also returns a note on the sheets that this passes over.
    pub fn choose_sheet(&mut self, wanted: Option<&str>) -> Result<(String, Vec<String>)> {
        let all =
            self.xlsx.sheets_metadata().iter().filter(|sheet| sheet.typ == SheetType::WorkSheet);
        let all: Vec<_> =
            all.map(|sheet| (sheet.name.clone(), sheet.visible == SheetVisible::Visible)).collect();
        let Some((first, _)) = all.first() else {
            return Err(invalid("the workbook has no sheet of cells.").at(&self.label, None));
        };
        if let Some(wanted) = wanted {
            let found = all.iter().find(|(name, _)| name.to_lowercase() == wanted.to_lowercase());
            return found.map(|(name, _)| (name.clone(), Vec::new())).ok_or_else(|| {
                let names = listed(all.iter().map(|(name, _)| name));
                let message = format!("it has no sheet {}, only {names}.", excerpt(wanted));
                let remedy = phrase!["name one of those in ", Term::option("sheet")];
                Error::new(Code::NotFound, message).with_remedy(remedy).at(&self.label, None)
            });
        }

        let (mut visible, mut filled) = (Vec::new(), Vec::new());
        for (name, is_visible) in &all {
            let content = self.content_of(name)?;
            filled.extend((content != Content::Nothing).then_some(name));
            visible.extend((content != Content::Nothing && *is_visible).then_some((name, content)));
        }
        let chosen = match &visible[..] {
            [] if filled.is_empty() => first,
            [(only, _)] => only,
            [(table, Content::Table), rest @ ..]
                if rest.iter().all(|(_, later)| *later == Content::Remarks) =>
            {
                table
            }
            _ => {
                let table = visible.iter().find(|(_, content)| *content == Content::Table);
                let example = Term::option("sheet")
                    .set_to(table.map_or(filled[0], |(name, _)| name).as_str());
                let message =
                    format!("the table may be on the sheet {}.", listed(filled.into_iter()));
                let remedy = phrase!["name the sheet, as in ", example];
                return Err(invalid(message).with_remedy(remedy).at(&self.label, None));
            }
        };
        let others = listed(filled.into_iter().filter(|name| *name != chosen));
        let note = (!others.is_empty())
            .then(|| format!("read the sheet {}, and not {others}", excerpt(chosen)));
        Ok((chosen.clone(), note.into_iter().collect()))
    }

    fn content_of(&mut self, sheet: &str) -> Result<Content> {
        let Self { xlsx, label, .. } = self;
        let mut cells = decoding(label, FORMAT, || xlsx.worksheet_cells_reader(sheet))?;
        let (mut texts, mut first_column) = (0, None);
        while let Some(cell) = decoding(label, FORMAT, || cells.next_cell())? {
            let (_, column) = cell.get_position();
            match cell.get_value() {
                DataRef::Empty => {}
                DataRef::String(_) | DataRef::SharedString(_)
                    if *first_column.get_or_insert(column) == column && texts < MAX_REMARKS =>
                {
                    texts += 1
                }
                _ => return Ok(Content::Table),
            }
        }
        Ok(if texts == 0 { Content::Nothing } else { Content::Remarks })
    }
}

fn listed<'a>(names: impl Iterator<Item = &'a String>) -> String {
    let mut names: Vec<_> = names.map(excerpt).collect();
    if names.len() > MAX_LISTED {
        let more = names.split_off(MAX_LISTED - 1).len();
        names.push(format!("{more} more"));
    }
    match names.split_last() {
        Some((last, before @ [_, ..])) => format!("{} or {last}", before.join(", ")),
        _ => names.concat(),
    }
}
