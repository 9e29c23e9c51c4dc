"""The Python side of the benchmarks: makes Arrow input, checks results, and runs pylance."""

import json
import subprocess
import sys
import tempfile
from pathlib import Path

import lance
import numpy as np
import pyarrow as pa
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


def make(folder: str, flights: str) -> None:
    tables = {
        "events": read_ndjson(Path(folder, "events.ndjson"), EVENTS),
        "lineitem": lineitem(),
        "flights": pq.read_table(flights),
        "vectors": vectors(),
    }
    plain = pa.csv.WriteOptions(quoting_style="none")
    pa.csv.write_csv(tables["events"], Path(folder, "events.csv"), plain)
    pa.csv.write_csv(
        pa.concat_tables([tables["events"]] * 10), Path(folder, "events-10.csv"), plain
    )
    for name, table in tables.items():
        with pa.ipc.new_file(Path(folder, f"{name}.arrow"), table.schema) as writer:
            writer.write_table(table.combine_chunks())


def check(dataset: str, source: str, access: str = "null") -> None:
    """Fails unless pylance reads exactly the source's rows from the dataset."""
    written = lance.dataset(dataset, storage_options=json.loads(access)).to_table()
    is_arrow = source.endswith(".arrow")
    expected = read_arrow(source) if is_arrow else read_ndjson(source, written.schema)
    if not written.equals(expected):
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


def check_ids(dataset: str, count: str) -> None:
    """Fails unless the dataset's ids count up from 0 to `count`."""
    ids = lance.dataset(dataset).to_table(columns=["id"])["id"].to_numpy()
    if not np.array_equal(ids, np.arange(int(count))):
        sys.exit(f"{dataset} does not hold {count} events")


def contend(source: str, given: str) -> None:
    """Does its work for each path that arrives on stdin, and answers with a line."""
    table, spec = read_arrow(source), json.loads(given)
    if spec["kind"] == "pylance-scan":
        lance.write_dataset(table, spec["input"])
    print("{}", flush=True)
    for line in sys.stdin:
        path = json.loads(line)["path"]
        if spec["kind"] == "parquet":
            pq.write_table(table, path, compression="zstd")
        elif spec["kind"] == "pylance-scan":
            assert lance.dataset(spec["input"]).to_table().num_rows == table.num_rows
        else:
            lance.write_dataset(table, path)
        print("{}", flush=True)


if __name__ == "__main__":
    commands = {
        "make": make,
        "check": check,
        "check-ids": check_ids,
        "check-import": check_import,
        "contend": contend,
    }
    commands[sys.argv[1]](*sys.argv[2:])
