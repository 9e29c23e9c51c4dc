//! Round trips of whole data files, through the writer and both decoders.

use std::sync::Arc;

use arrow_array::{
    Array, ArrayRef, BooleanArray, Decimal128Array, FixedSizeListArray, Float32Array, Int64Array,
    LargeBinaryArray, ListArray, StringArray, cast::AsArray,
};
use arrow_buffer::{NullBuffer, OffsetBuffer};
use futures::TryStreamExt;
use lance_core::datatypes as lance;
use lance_file::{datatypes::Fields, format::pb};
use lancewright_testing::{Rng, check, pick};
use prost::Message;

use crate::{
    Compression, Result, Schema,
    arrays::{Batch, conform, item_of, struct_of},
    read::{self, Fragment, LocalSource, Query, ScanOptions, StoredFile},
    runtime,
    write::{Budget, Folder, Format, Settings, Writer},
};

/// A random array whose lists and structs are nested up to `depth` deep.
fn array(rng: &mut Rng, rows: usize, depth: u8) -> ArrayRef {
    // Nulls in only the later rows give pages that differ in whether they have any.
    let (first_null, one_in) = (pick(rng, &[0, rows / 2, rows, rows]), pick(rng, &[1, 3, 40]));
    let is_mostly_null = rng.u8(..4) == 0;
    let is_valid = |row| match is_mostly_null {
        true => rng.u16(..u16::from(one_in) * 12) == 0,
        false => row < first_null || rng.u8(..one_in) > 0,
    };
    let nulls: NullBuffer = (0..rows).map(is_valid).collect();
    let (kind, shift) = (
        if depth > 0 && rng.u8(..4) > 0 { rng.u8(6..8) } else { rng.u8(..6) },
        pick(rng, &[0, 40, 62]),
    );
    let numbers: Vec<_> =
        nulls.iter().map(|is_valid| is_valid.then(|| rng.i64(..) >> shift)).collect();
    let numbers = numbers.into_iter();
    match kind {
        0 => Arc::new(numbers.collect::<Int64Array>()),
        1 => Arc::new(numbers.map(|number| Some(number? % 2 == 0)).collect::<BooleanArray>()),
        2 => Arc::new(numbers.map(|number| Some(number?.into())).collect::<Decimal128Array>()),
        3 => Arc::new(
            numbers.map(|number| Some(format!("value é {}", number?))).collect::<StringArray>(),
        ),
        4 => {
            let repeats = pick(rng, &[1, 40, if rows < 500 { 600 } else { 2 }]);
            Arc::new(
                numbers
                    .map(|number| Some(number?.to_le_bytes().repeat(repeats)))
                    .collect::<LargeBinaryArray>(),
            )
        }
        5 => {
            let size = pick(rng, &[3, 64]);
            let items = Float32Array::from_iter_values((0..rows * size).map(|_| rng.f32()));
            Arc::new(FixedSizeListArray::new(
                item_of(&items),
                size as i32,
                Arc::new(items),
                Some(nulls),
            ))
        }
        6 => {
            let lengths = pick(rng, &[0..1, 0..4, 1..3]);
            let offsets = OffsetBuffer::<i32>::from_lengths(
                numbers.map(|number| number.map_or(0, |_| rng.usize(lengths.clone()))),
            );
            let items = array(rng, offsets[rows] as usize, depth - 1);
            Arc::new(ListArray::new(item_of(&items), offsets, items, Some(nulls)))
        }
        _ => Arc::new(columns(rng, rows, depth - 1, Some(nulls))),
    }
}

fn columns(rng: &mut Rng, rows: usize, depth: u8, nulls: Option<NullBuffer>) -> Batch {
    let columns = (0..rng.usize(1..3)).map(|index| (format!("c{index}"), array(rng, rows, depth)));
    struct_of(columns.collect(), nulls, rows).expect("arrays of one length")
}

fn schema_of(batch: &Batch) -> Schema {
    let stored = lance::Schema::try_from(&arrow_schema::Schema::new(batch.fields().clone()));
    let fields = Fields::from(&stored.expect("types that Lance has")).0;
    Schema::decode(&pb::Schema { fields, ..Default::default() }.encode_to_vec())
        .expect("a valid schema")
}

/// Writes `batch` to one file, and checks that both decoders read it back.
async fn round_trip(batch: Batch, format: Format, memory_limit: usize, fsync: bool) -> Result<()> {
    let (folder, schema) = (tempfile::tempdir().expect("a temporary folder"), schema_of(&batch));
    let batch = conform(&(Arc::new(batch) as ArrayRef), &schema.root)?.array.as_struct().clone();
    let leaves = schema.stored.fields_pre_order().filter(|field| field.children.is_empty());
    let fields: Vec<_> = leaves.map(|field| field.id).collect();
    let settings = Settings {
        destinations: vec![Arc::new(Folder { path: folder.path().into(), fsync })],
        name_prefix: String::new(),
        format,
        max_rows: usize::MAX,
        max_bytes: 1 << 40,
        budget: Arc::new(Budget::new(memory_limit, format.compression)),
    };
    let writer = Writer::new(settings, Arc::new(schema));
    writer.push(batch.clone())?;
    let written = writer.finish().await?.remove(0);
    let path = folder.path().join(&written.name);
    assert_eq!(path.metadata().expect("the file exists").len(), written.bytes);

    // Without checksums, the Lance crates decode every column.
    for has_checksums in [false, true] {
        let file = StoredFile {
            label: written.name.clone(),
            source: Box::new(LocalSource::new(path.clone())),
            size: written.bytes,
            has_checksums,
            blob_origin: None,
            fields: fields.clone(),
            columns: (0..fields.len() as i32).collect(),
        };
        let fragment =
            Fragment { id: 0, files: vec![file], physical_rows: written.rows, deletions: None };
        let options = ScanOptions { as_stored: true, with_addresses: false };
        let query = Query::new(schema_of(&batch), batch.num_columns(), None, options);
        let mut row = 0;
        for read in
            read::scan(Arc::new(query), fragment, 0..usize::MAX).try_collect::<Vec<_>>().await?
        {
            assert!(
                read == batch.slice(row, read.len()),
                "rows from {row} of {}",
                batch.data_type()
            );
            row += read.len();
        }
        assert_eq!(row, batch.len());
    }
    Ok(())
}

#[test]
fn nested_columns_come_back_from_both_decoders() {
    check(400, |rng| {
        let rows = pick(rng, &[1, 2, 100, 1500, 6000, 10_000]);
        let batch = columns(rng, rows, 3, None);
        let compression = pick(rng, &[Compression::None, Compression::Fast, Compression::Small]);
        let format = Format::new(pick(rng, &["2.1", "2.2"]), compression).expect("a known version");
        let (data_type, memory_limit) =
            (batch.data_type().clone(), pick(rng, &[1 << 20, 256 << 20]));
        let task = runtime::spawn(round_trip(batch, format, memory_limit, rng.u8(..10) == 0));
        futures::executor::block_on(task).unwrap_or_else(|error| panic!("{error} for {data_type}"));
    });
}

#[test]
fn long_values_beside_nulls_come_back_at_any_depth() {
    let values = |length: usize| -> ArrayRef {
        let value = |row: u8| (row != 3).then(|| [row, 1, 2, 3].repeat(length / 4));
        Arc::new((0..20).map(value).collect::<LargeBinaryArray>())
    };
    let in_struct =
        |array, nulls| struct_of(vec![("x".into(), array)], nulls, 20).expect("20 rows");
    for compression in [Compression::None, Compression::Fast, Compression::Small] {
        for (version, length) in [("2.1", 5000), ("2.2", 5000), ("2.2", 40_000)] {
            let (offsets, nulls) =
                (OffsetBuffer::from_lengths([1; 20]), (0..20).map(|row| row != 5).collect());
            let lists = ListArray::new(item_of(&values(length)), offsets, values(length), None);
            let structs = in_struct(values(length), Some(nulls));
            for column in [values(length), Arc::new(structs), Arc::new(lists)] {
                let format = Format::new(version, compression).expect("a known version");
                let task =
                    runtime::spawn(round_trip(in_struct(column, None), format, 256 << 20, false));
                futures::executor::block_on(task).expect("a readable file");
            }
        }
    }
}
