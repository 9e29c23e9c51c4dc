//! Checks a workbook's zip archive before it is parsed. `calamine` holds whole parts in memory, and
//! stops reading a part before the point at which its checksum is compared.

use std::io::{BufReader, Read};

use lancewright_file::{Error, Result};
use memchr::memmem;
use zip::ZipArchive;

use super::FORMAT;
use crate::{
    errors::{damaged, decoding, limit_exceeded, unsupported},
    input::{MAX_EXPANSION, Window},
};

/// A workbook may unpack to `MAX_EXPANSION` times its size, plus this.
const ALLOWANCE: u64 = 256 << 20;

/// The limits on the parts that stay in memory.
const PART_LIMITS: [(&str, u64); 2] = [("sharedstrings.xml", 1 << 30), ("styles.xml", 32 << 20)];

const STEP_BYTES: u64 = 256 << 10;

/// At least the length of the longest text that is searched for.
const OVERLAP_BYTES: usize = 32;

/// The parts that mark other documents in a zip archive.
const OTHER_DOCUMENTS: [(&str, &str); 3] = [
    ("xl/workbook.bin", "a binary workbook (.xlsb)"),
    ("META-INF/manifest.xml", "an OpenDocument file"),
    ("Index/Document.iwa", "a Numbers document"),
];

/// What the parts' bytes show. A flag may be set without cause, and then only costs a pass over the
/// sheet.
#[derive(Default)]
pub struct Archive {
    /// The most bytes that a sheet's rows may take.
    pub limit: u64,
    pub has_formulas: bool,
    pub has_merged_cells: bool,
    /// Whether the writer asked for all formulas to be calculated when the workbook is opened.
    pub awaits_calculation: bool,
}

impl Archive {
    pub async fn check(file: &Window, label: &str) -> Result<Self> {
        let mut zip =
            decoding(label, FORMAT, || ZipArchive::new(BufReader::new(file.reader_at(0))))?;
        let mut found =
            Self { limit: file.range.end * MAX_EXPANSION + ALLOWANCE, ..Self::default() };
        let (mut total, mut has_sheets) = (0u64, false);
        for index in 0..zip.len() {
            let part = decoding(label, FORMAT, || zip.by_index_raw(index))?;
            let (name, size) = (String::from_utf8_lossy(part.name_raw()), part.size());
            if let Some((_, what)) = OTHER_DOCUMENTS.iter().find(|(mark, _)| name == *mark) {
                let error = unsupported(format!("the file is {what}."));
                return Err(error.with_remedy("save it as .xlsx").at(label, None));
            }
            let name = name.to_lowercase();
            has_sheets |= name.contains("workbook") || name.contains("worksheets");
            total = total.saturating_add(size);
            for (part, limit) in PART_LIMITS {
                if name.ends_with(part) && size > limit {
                    let message =
                        format!("its part {part} is larger than the limit of {} MiB.", limit >> 20);
                    return Err(limit_exceeded(message)
                        .with_remedy("save the sheet as CSV")
                        .at(label, None));
                }
            }
        }
        if !has_sheets {
            let error = unsupported("the file is a zip archive, but no workbook.");
            return Err(error.with_remedy("unpack it").at(label, None));
        }
        if total > found.limit {
            return Err(too_large(label));
        }

        let mut bytes = Vec::new();
        for index in 0..zip.len() {
            let mut part = decoding(label, FORMAT, || zip.by_index(index))?;
            let mut left = part.size();
            loop {
                bytes.drain(..bytes.len().saturating_sub(OVERLAP_BYTES));
                let read = || part.by_ref().take(STEP_BYTES).read_to_end(&mut bytes);
                let length = decoding(label, FORMAT, read)? as u64;
                if length == 0 {
                    break;
                }
                let overrun = || damaged(label, FORMAT, "a part is larger than its header says");
                left = left.checked_sub(length).ok_or_else(overrun)?;
                found.observe(&bytes);
                tokio::task::coop::consume_budget().await;
            }
        }
        Ok(found)
    }

    fn observe(&mut self, xml: &[u8]) {
        let has =
            |texts: &[&str]| texts.iter().any(|text| memmem::find(xml, text.as_bytes()).is_some());
        self.has_formulas |= has(&["</f>", ":f>"]);
        self.has_merged_cells |= has(&["mergeCell"]);
        self.awaits_calculation |= has(&["fullCalcOnLoad=\"1\"", "fullCalcOnLoad=\"true\""]);
    }
}

pub fn too_large(label: &str) -> Error {
    let message = format!(
        "the workbook unpacks to more than the limit of {} MiB plus {MAX_EXPANSION} times its size.",
        ALLOWANCE >> 20
    );
    limit_exceeded(message).with_remedy("save the sheet as CSV").at(label, None)
}
