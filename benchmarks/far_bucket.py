"""pylance's side of the far bucket: makes the input, contends, and checks what both sides left."""

import json
import resource
import sys
from collections.abc import Callable
from datetime import timedelta
from typing import TypedDict

import lance
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

APPEND_ROWS = 10


class Server(TypedDict):
    storageOptions: dict[str, str]


class Spec(TypedDict):
    rows: int
    rowsPerFile: int
    appends: int
    wantedId: int
    deletedStatus: int
    events: str
    input: str
    far: Server


def inputs(spec: Spec) -> dict[str, pa.Table]:
    """The upsert has one row for every hundred: half replace rows from all over, half are new."""
    events = pa.ipc.open_file(pa.memory_map(spec["events"])).read_all()
    rows, changed = spec["rows"], spec["rows"] // 100
    end = rows + spec["appends"] * APPEND_ROWS
    replaced = np.random.default_rng(1).choice(rows, changed // 2, replace=False)
    ids = pa.array(np.concatenate([replaced, np.arange(end, end + changed // 2)]), pa.int32())
    return {
        "stored": events.slice(0, rows),
        "appended": events.slice(rows, end - rows),
        "changes": events.slice(end, changed).set_column(0, "id", ids),
    }


def make(given: str) -> None:
    spec: Spec = json.loads(given)
    for name, table in inputs(spec).items():
        with pa.ipc.new_file(f"{spec['input']}-{name}.arrow", table.schema) as writer:
            writer.write_table(table)


def check(given: str, *urls: str) -> None:
    """Fails unless each dataset has the right rows, in one fragment of its only version."""
    spec: Spec = json.loads(given)
    stored, appended, changes = inputs(spec).values()
    kept = stored.filter(~pc.field("id").isin(changes["id"]))
    rows = pa.concat_tables([kept, appended, changes])
    expected = rows.filter(pc.field("status") != spec["deletedStatus"]).sort_by("id")
    for url in urls:
        dataset = lance.dataset(url, storage_options=spec["far"]["storageOptions"])
        is_tidy = len(dataset.get_fragments()) == 1 and len(dataset.versions()) == 1
        if not (is_tidy and dataset.to_table().sort_by("id").equals(expected)):
            sys.exit(f"{url} does not hold the right rows")


def change(dataset: lance.LanceDataset, step: str, spec: Spec, tables: dict[str, pa.Table]) -> None:
    if step == "scan":
        assert dataset.to_table().num_rows == spec["rows"]
    elif step == "find":
        found = dataset.to_table(filter=f"id = {spec['wantedId']}")
        assert found["id"].to_pylist() == [spec["wantedId"]]
    elif step == "append":
        for start in range(0, tables["appended"].num_rows, APPEND_ROWS):
            dataset.insert(tables["appended"].slice(start, APPEND_ROWS))
    elif step == "upsert":
        merge = dataset.merge_insert("id").when_matched_update_all().when_not_matched_insert_all()
        merge.execute(tables["changes"])
    elif step == "delete":
        dataset.delete(f"status = {spec['deletedStatus']}")
    elif step == "compact":
        dataset.optimize.compact_files()
    else:
        dataset.cleanup_old_versions(timedelta(0))


def contend(given: str, events: str) -> None:
    """Takes each step that arrives on stdin, and answers with a line."""
    spec: Spec = json.loads(given) | {"events": events}
    tables, access = inputs(spec), spec["far"]["storageOptions"]
    print("{}", flush=True)
    for request in map(json.loads, sys.stdin):
        url, step = request["path"], request["step"]
        if step == "write":
            size = spec["rowsPerFile"]
            lance.write_dataset(
                tables["stored"], url, max_rows_per_file=size, storage_options=access
            )
        elif step == "open":
            dataset = lance.dataset(url, storage_options=access)
        else:
            change(dataset, step, spec, tables)
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
        print(json.dumps({"peakRss": peak * (1 if sys.platform == "darwin" else 1024)}), flush=True)


if __name__ == "__main__":
    commands: dict[str, Callable[..., None]] = {"make": make, "check": check, "contend": contend}
    commands[sys.argv[1]](*sys.argv[2:])
