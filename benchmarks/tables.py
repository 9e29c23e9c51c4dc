"""The Python side of the benchmarks: makes Arrow input, checks results, and runs pylance."""

import json
import subprocess
import sys
import tempfile
from pathlib import Path

import lance
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.json
import pyarrow.parquet as pq

EVENTS = pa.schema(
    {
        "id": pa.int32(),
        "ts": pa.float64(),
        "user": pa.string(),
        "url": pa.string(),
        "status": pa.int32(),
        "latency": pa.float64(),
        "ok": pa.bool_(),
        "country": pa.string(),
    }
)


def read_arrow(path: str) -> pa.Table:
    with pa.OSFile(path) as file:
        return pa.ipc.open_file(file).read_all()


def read_ndjson(path: str | Path, schema: pa.Schema) -> pa.Table:
    """pyarrow's parser lacks vectors, so those are parsed as lists."""
    fields = [
        field.with_type(pa.list_(field.type.value_type))
        if pa.types.is_fixed_size_list(field.type)
        else field
        for field in schema
    ]
    options = pa.json.ParseOptions(explicit_schema=pa.schema(fields))
    return pa.json.read_json(path, parse_options=options).cast(schema)


def lineitem() -> pa.Table:
    generator = Path(sys.executable).with_name("tpchgen-cli")
    with tempfile.TemporaryDirectory() as folder:
        arguments = ["parquet", "-s", "0.2", "--tables=lineitem", f"--output-dir={folder}"]
        subprocess.run([generator, *arguments], check=True)
        table = pq.read_table(Path(folder, "lineitem.parquet"))
    # The generator asks for string views, which pylance would have to convert first.
    plain = [f.with_type(pa.string()) if f.type == pa.string_view() else f for f in table.schema]
    return table.cast(pa.schema(plain))


def vectors() -> pa.Table:
    values = np.random.default_rng(1).random(100_000 * 768, dtype=np.float32)
    return pa.table({"vector": pa.FixedSizeListArray.from_arrays(values, 768)})


def with_ids(table: pa.Table, ids: np.ndarray) -> pa.Table:
    return table.set_column(0, "id", pa.array(ids, pa.int32()))


def repeated(events: pa.Table, copies: int) -> pa.Table:
    """So many copies of the events, with ids that count on."""
    return with_ids(pa.concat_tables([events] * copies), np.arange(events.num_rows * copies))


def changes(events: pa.Table, copies: int) -> pa.Table:
    """One row for every hundred: half replace rows from all over the dataset, and half are new."""
    rows, random = events.num_rows * copies, np.random.default_rng(1)
    ids = np.concatenate(
        [random.choice(rows, rows // 200, replace=False), rows + np.arange(rows // 200)]
    )
    return with_ids(events.slice(0, len(ids)), random.permutation(ids))


def blobs() -> pa.Table:
    random = np.random.default_rng(1)
    return pa.table({"blob": [random.bytes(1 << 20) for _ in range(200)]})


def make(folder: str, flights: str, *shapes: str) -> None:
    tables = {
        "events": read_ndjson(Path(folder, "events.ndjson"), EVENTS),
        "lineitem": lineitem(),
        "flights": pq.read_table(flights),
        "vectors": vectors(),
        "blobs": blobs(),
        **{name: pa.json.read_json(Path(folder, f"{name}.ndjson")) for name in shapes},
    }
    plain = pa.csv.WriteOptions(quoting_style="none")
    pa.csv.write_csv(tables["events"], Path(folder, "events.csv"), plain)
    pa.csv.write_csv(
        pa.concat_tables([tables["events"]] * 10), Path(folder, "events-10.csv"), plain
    )
    for copies in (1, 10):
        tables[f"changes-{copies}"] = changes(tables["events"], copies)
    for name, table in tables.items():
        with pa.ipc.new_file(Path(folder, f"{name}.arrow"), table.schema) as writer:
            writer.write_table(table.combine_chunks())
    with pa.ipc.new_file(Path(folder, "one-row-batches.arrow"), EVENTS) as writer:
        writer.write_table(tables["events"].slice(0, 20_000), max_chunksize=1)


def check(dataset: str, source: str, access: str = "null") -> None:
    """Fails unless pylance reads exactly the source's rows from the dataset."""
    written = lance.dataset(dataset, storage_options=json.loads(access)).to_table()
    is_arrow = source.endswith(".arrow")
    expected = read_arrow(source) if is_arrow else read_ndjson(source, written.schema)
    if not written.equals(expected):
        sys.exit(f"{dataset} does not hold the rows of {source}")


def as_json(value: object, data_type: pa.DataType) -> object:
    """A value as the services' NDJSON spells it, where a null field is left out."""
    if pa.types.is_struct(data_type):
        present = (field for field in data_type if value[field.name] is not None)
        return {field.name: as_json(value[field.name], field.type) for field in present}
    if pa.types.is_map(data_type):
        return dict(value)
    if pa.types.is_timestamp(data_type):
        return value.isoformat(timespec="milliseconds").replace("+00:00", "Z")
    if pa.types.is_date(data_type):
        return value.isoformat()
    return json.loads(value) if isinstance(data_type, pa.JsonType) else value


def check_rows(dataset: str, source: str) -> None:
    """Fails unless pylance reads as many rows as the NDJSON has, and every 37th is the same."""
    written, lines = lance.dataset(dataset).to_table(), Path(source).read_text().splitlines()
    rows = written.take(np.arange(0, written.num_rows, 37)).to_pylist()
    sample = [as_json(row, pa.struct(written.schema)) for row in rows]
    if written.num_rows != len(lines) or sample != [json.loads(line) for line in lines[::37]]:
        sys.exit(f"{dataset} does not hold the rows of {source}")


def check_import(dataset: str, source: str, copies: str) -> None:
    """Fails unless the dataset holds the source's values so many times."""
    written = lance.dataset(dataset)
    table = read_arrow(source)
    wider = {pa.int32(): pa.int64(), pa.large_string(): pa.string()}
    expected = table.cast(pa.schema([f.with_type(wider.get(f.type, f.type)) for f in table.schema]))
    last = written.to_table(offset=expected.num_rows * (int(copies) - 1))
    if not last.equals(expected):
        sys.exit(f"{dataset} does not hold the rows of {source}")


def check_ids(dataset: str, count: str, access: str) -> None:
    """Fails unless the dataset's ids count up from 0 to `count`."""
    written = lance.dataset(dataset, storage_options=json.loads(access))
    ids = written.to_table(columns=["id"])["id"].to_numpy()
    if not np.array_equal(ids, np.arange(int(count))):
        sys.exit(f"{dataset} does not hold {count} events")


def check_upkeep(dataset: str, source: str, given: str) -> None:
    """Fails unless the dataset holds what an upsert or a compaction of the events must leave."""
    events, spec, written = read_arrow(source), json.loads(given), lance.dataset(dataset)
    if "fragments" in spec:
        expected = events.slice(0, spec["fragments"] * spec["rows"])
        is_right = len(written.get_fragments()) == 1 and written.to_table().equals(expected)
    else:
        new, before = changes(events, spec["copies"]), repeated(events, spec["copies"])
        kept = before.filter(~pc.field("id").isin(new["id"]))
        is_right = written.to_table().equals(pa.concat_tables([kept, new]))
    if not is_right:
        sys.exit(f"{dataset} does not hold the right rows")


def contend(source: str, given: str) -> None:
    """Does its work for each path that arrives on stdin, and answers with a line."""
    table, spec = read_arrow(source), json.loads(given)
    if spec["kind"] == "pylance-scan":
        lance.write_dataset(table, spec["input"])
    elif spec["kind"] == "pylance-upsert":
        lance.write_dataset(repeated(table, spec["copies"]), spec["input"])
        table = changes(table, spec["copies"])
    elif spec["kind"] == "pylance-compact":
        rows = table.slice(0, spec["fragments"] * spec["rows"])
        lance.write_dataset(rows, spec["input"], max_rows_per_file=spec["rows"])
    print("{}", flush=True)
    for line in sys.stdin:
        path = json.loads(line)["path"]
        if spec["kind"] == "parquet":
            pq.write_table(table, path, compression="zstd")
        elif spec["kind"] == "pylance-scan":
            assert lance.dataset(spec["input"]).to_table().num_rows == table.num_rows
        elif spec["kind"] == "pylance-upsert":
            merge = lance.dataset(path).merge_insert("id")
            merge.when_matched_update_all().when_not_matched_insert_all().execute(table)
        elif spec["kind"] == "pylance-compact":
            assert (
                lance.dataset(path).optimize.compact_files().fragments_removed == spec["fragments"]
            )
        else:
            lance.write_dataset(table, path)
        print("{}", flush=True)


if __name__ == "__main__":
    commands = {
        "make": make,
        "check": check,
        "check-ids": check_ids,
        "check-import": check_import,
        "check-rows": check_rows,
        "check-upkeep": check_upkeep,
        "contend": contend,
    }
    commands[sys.argv[1]](*sys.argv[2:])
