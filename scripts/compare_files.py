"""Compares datasets with the files they were imported from. The arguments are pairs of those."""

import json
import math
import sys
from datetime import UTC, datetime, timedelta
from pathlib import Path

import fastavro
import lance
import pyarrow as pa
import pyarrow.parquet as pq

# fastavro leaves these as numbers.
for name, zone in {"timestamp-nanos": UTC, "local-timestamp-nanos": None}.items():
    epoch = datetime(1970, 1, 1, tzinfo=zone)
    fastavro.read.LOGICAL_READERS[f"long-{name}"] = lambda nanos, *_, epoch=epoch: (
        epoch + timedelta(microseconds=nanos // 1000)
    )


def expected_rows(file: Path) -> list[object]:
    if file.suffix == ".parquet":
        return pq.read_table(file).to_pylist()
    if file.suffix == ".stream":
        return pa.ipc.open_stream(file).read_all().to_pylist()
    if file.suffix == ".arrow_file":
        return pa.ipc.open_file(file).read_all().to_pylist()
    if file.suffix == ".lance":
        return lance.dataset(file).to_table().to_pylist()
    if file.suffix == ".avro":
        with file.open("rb") as stream:
            return list(fastavro.reader(stream))
    return json.loads(file.with_suffix(".json").read_text("utf-8"))


def comparable(value: object) -> object:
    """Readers give a map as a dict or as pairs, and UTC under several names."""
    if isinstance(value, dict):
        return comparable(list(value.items()))
    if isinstance(value, list | tuple):
        return [comparable(item) for item in value]
    if isinstance(value, datetime) and value.tzinfo:
        return value.astimezone(UTC)
    return "NaN" if isinstance(value, float) and math.isnan(value) else value


def main(arguments: list[str]) -> None:
    wrong = 0
    for file, dataset in zip(arguments[::2], arguments[1::2], strict=True):
        ours = lance.dataset(dataset).to_table().to_pylist()
        is_same = comparable(ours) == comparable(expected_rows(Path(file)))
        wrong += not is_same
        print("same   " if is_same else "DIFFERS", Path(file).name)
    sys.exit(1 if wrong else 0)


if __name__ == "__main__":
    main(sys.argv[1:])
