//! Gathers what the quoted cells of a chunk show about the program that wrote them. It reads the
//! chunk a second time, so it runs only once a record is in doubt.

use super::{Cells, Dialect};

#[derive(Clone, Copy, Default)]
pub struct QuotingSigns {
    /// Whether a cell has a doubled quote, so that quotes are known to enclose cells.
    pub has_doubled_quote: bool,
    /// Whether a quoted cell has a backslash that is not one of a pair, which Spark never writes.
    pub has_lone_backslash: bool,
    /// Whether a quoted cell of one line has a comma, for which CSV writers add quotes.
    pub has_quoted_comma: bool,
}

impl QuotingSigns {
    /// The signs in `text`, which starts with a record.
    pub fn of(text: &[u8], dialect: Dialect) -> Self {
        let (mut signs, mut at, mut cells) = (Self::default(), 0, Cells::default());
        while at < text.len() {
            at = dialect.read(text, at, &mut cells).1;
            for index in cells.quoted().filter(|_| cells.flaw.is_none()) {
                let cell = cells.text(text, index);
                let mut backslashes = cell.split(|&byte| byte != b'\\');
                signs.has_doubled_quote |= cells.cells[index].had_escapes;
                signs.has_lone_backslash |= backslashes.any(|run| run.len() % 2 == 1);
                signs.has_quoted_comma |= cell.contains(&b',') && !cell.contains(&b'\n');
            }
        }
        signs
    }
}
