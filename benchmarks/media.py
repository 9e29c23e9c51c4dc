"""pylance's side of random access and blobs: contends, and checks our blobs."""

import hashlib
import json
import random
import sys
from collections.abc import Callable
from typing import Any

import lance
import pyarrow as pa
from in_place import ROWS, stored

BLOBS, BLOB_BYTES = 500, 1_000_000


def noise(seed: int) -> bytes:
    return hashlib.shake_128(str(seed).encode()).digest(BLOB_BYTES)


def blobs() -> pa.Table:
    files = lance.blob_array([noise(seed) for seed in range(BLOBS)])
    return pa.table({"id": pa.array(range(BLOBS), pa.int32()), "file": files})


def work_of(spec: dict[str, Any]) -> Callable[[str], object]:
    if spec["work"] == "write":
        table = blobs()
        return lambda path: lance.write_dataset(table, path)
    dataset = lance.write_dataset(stored() if spec["work"] == "take" else blobs(), spec["input"])

    def take(_: str) -> None:
        for _call in range(spec["calls"]):
            offsets = random.choices(range(ROWS), k=spec["rows"])
            assert dataset.take(offsets)["id"][-1].as_py() == offsets[-1]

    def read(_: str) -> None:
        for file in lance.dataset(spec["input"]).take_blobs("file", indices=list(range(BLOBS))):
            assert len(file.read()) == BLOB_BYTES

    return take if spec["work"] == "take" else read


def contend(given: str) -> None:
    """Does the work for each path that arrives on stdin, and answers with a line."""
    work = work_of(json.loads(given))
    print("{}", flush=True)
    for line in sys.stdin:
        work(json.loads(line)["path"])
        print("{}", flush=True)


def check(path: str) -> None:
    files = lance.dataset(path).take_blobs("file", indices=list(range(BLOBS)))
    if any(file.read() != noise(seed) for seed, file in enumerate(files)):
        sys.exit(f"{path} does not hold the right blobs")


if __name__ == "__main__":
    {"contend": contend, "check": check}[sys.argv[1]](sys.argv[2])
