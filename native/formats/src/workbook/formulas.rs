//! Refuses a sheet whose formulas have no results. A spreadsheet stores each formula's last result,
//! but libraries that write workbooks store nothing, or 0.

use calamine::DataRef;
use lancewright_file::{Error, Result};

use super::{FORMAT, Workbook, cell_name};
use crate::errors::{decoding, invalid};

impl Workbook {
    pub async fn check_calculated(&mut self, sheet: &str, first_row: u32) -> Result<()> {
        let Self { xlsx, archive, label } = self;
        if !archive.has_formulas {
            return Ok(());
        }
        let mut cells = decoding(label, FORMAT, || xlsx.worksheet_cells_reader(sheet))?;
        let (mut first_zero, mut has_result) = (None, false);
        while let Some(cell) = decoding(label, FORMAT, || cells.next_cell_with_formula_metadata())?
        {
            match cell.value {
                _ if cell.formula.is_none() || cell.pos.0 < first_row => {}
                DataRef::Empty => return Err(uncalculated(cell.pos, label)),
                DataRef::Float(0.0) => _ = first_zero.get_or_insert(cell.pos),
                DataRef::DateTime(time) if time.as_f64() == 0.0 => {
                    _ = first_zero.get_or_insert(cell.pos)
                }
                _ => has_result = true,
            }
            tokio::task::coop::consume_budget().await;
        }
        match first_zero {
            Some(position) if archive.awaits_calculation && !has_result => {
                Err(uncalculated(position, label))
            }
            _ => Ok(()),
        }
    }
}

fn uncalculated(position: (u32, u32), label: &str) -> Error {
    invalid(format!("the formula in cell {} has never been calculated.", cell_name(position)))
        .with_remedy("open the workbook in a spreadsheet, recalculate it and save it")
        .at(label, Some(u64::from(position.0) + 1))
}
