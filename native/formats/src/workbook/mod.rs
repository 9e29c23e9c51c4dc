//! Reads Excel workbooks.

/// The number of 1 January 1970 in a workbook that counts from 1900.
pub const DAYS_BEFORE_1970: i64 = 25_569;

/// A sheet has no time zones. A number format that shows this text marks a time as UTC.
pub const UTC_MARK: &str = "\"UTC\"";

/// The number formats with which an export marks empty cells that are more than a missing value:
/// the empty string, and the first cell of a row of nulls. Neither changes what a spreadsheet shows.
pub const EMPTY_TEXT_FORMAT: &str = "\"\"@";
pub const NULL_ROW_FORMAT: &str = "\"\"General";
