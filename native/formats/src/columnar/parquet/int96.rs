//! Chooses the unit of INT96 timestamps. They count nanoseconds in any year, but 64 bits hold
//! nanoseconds only from 1678 to 2261, and the `parquet` crate wraps around past that.

use std::{slice, sync::Arc};

use arrow_schema::TimeUnit;
use lancewright_file::{Error, Result};
use parquet::{
    column::reader::ColumnReaderImpl,
    data_type::{Int96, Int96Type},
    file::{metadata::RowGroupMetaData, serialized_reader::SerializedPageReader},
};

use super::{FORMAT, bytes_of, pages};
use crate::{
    errors::{decoding, excerpt, unsupported},
    input::Seekable,
};

const ROWS_PER_STEP: usize = 8192;

/// Reads the INT96 column `leaf` of `groups`. Its unit is microseconds, unless a value has
/// nanoseconds.
pub async fn unit_of(
    file: &Seekable,
    groups: &[&RowGroupMetaData],
    leaf: usize,
    label: &str,
) -> Result<TimeUnit> {
    let (mut has_nanos, mut is_far) = (false, false);
    for group in groups {
        let (column, rows) = (group.column(leaf), group.num_rows().max(0) as usize);
        let window = file.window(bytes_of(slice::from_ref(column), label)?).await?;
        let step = pages::batch_rows(&window, slice::from_ref(column), rows, label)?;
        let pages = decoding(label, FORMAT, || {
            SerializedPageReader::new(Arc::new(window), column, rows, None)
        })?;
        let mut reader =
            ColumnReaderImpl::<Int96Type>::new(column.column_descr_ptr(), Box::new(pages));
        loop {
            let (mut defined, mut repeated, mut times) = (Vec::new(), Vec::new(), Vec::new());
            let (.., levels) = decoding(label, FORMAT, || {
                let step = step.clamp(1, ROWS_PER_STEP);
                reader.read_records(step, Some(&mut defined), Some(&mut repeated), &mut times)
            })?;
            if levels == 0 {
                break;
            }
            has_nanos |= times.iter().any(|time| nanos_of_day(time) % 1000 != 0);
            is_far |= times.iter().any(|time| time.to_nanos().div_euclid(1000) != time.to_micros());
            tokio::task::coop::consume_budget().await;
        }
        if has_nanos && is_far {
            let path = column.column_path();
            let message = format!(
                "column {} has both nanoseconds and times outside the years 1678 to 2261, and no timestamp type holds both.",
                excerpt(path.string())
            );
            let error = unsupported(message).with_remedy("save it with microseconds");
            return Err(Error { path: path.parts()[..1].to_vec(), ..error }.at(label, None));
        }
    }
    Ok(if has_nanos { TimeUnit::Nanosecond } else { TimeUnit::Microsecond })
}

fn nanos_of_day(time: &Int96) -> i64 {
    i64::from(time.data()[1]) << 32 | i64::from(time.data()[0])
}
